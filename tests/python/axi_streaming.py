"""A design with DMA ports and writable weights between cocotbext-axi's stream and register models, with pauses."""

import os
from pathlib import Path

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles
from cocotbext.axi import AxiLiteBus, AxiLiteMaster, AxiResp, AxiStreamBus, AxiStreamSink, AxiStreamSource
from hwgen_driver import Design
from support import hwgen, pauses, save_cnn, save_frames, simulated

SIGNATURE, WORDS, LOADED, DATA = 0x0, 0x4, 0x8, 0xC


def write_case(folder):
    for name, seed in (("first", 1), ("second", 2)):
        save_cnn(folder / f"{name}.onnx", seed)
    save_frames(folder / "x.npy", [3, 5, 5])
    hwgen(folder, "build first.onnx -o design --bus-width 128 --writable-weights --multipliers 8 --clock 50")
    hwgen(folder, "build second.onnx -o reloaded --for-engine design")


@cocotb.test(timeout_time=200_000)
async def frames_and_weights_pass_the_ports(dut):
    folder = Path(os.environ["HWGEN_CASE"])
    clocking = {"clock": dut.aclk, "reset": dut.aresetn, "reset_active_level": False}
    source = AxiStreamSource(AxiStreamBus.from_prefix(dut, "s_axis"), **clocking)
    sink = AxiStreamSink(AxiStreamBus.from_prefix(dut, "m_axis"), **clocking)
    host = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axil"), **clocking)
    write, read = host.write_if, host.read_if
    for seed, channel in enumerate((source, sink, write.aw_channel, write.w_channel, write.b_channel, read.r_channel)):
        channel.set_pause_generator(pauses(seed))
    Clock(dut.aclk, 2).start(start_high=False)

    async def reset():
        dut.aresetn.value = 0
        await ClockCycles(dut.aclk, 4)
        dut.aresetn.value = 1

    async def check(name):
        frames, wanted = Design(folder / name).frames, simulated(folder, name)
        for frame in frames["s_axis"].pack(np.load(folder / "x.npy")):
            await source.send(bytes(frame[:75]))
        # The sink ends a frame at TLAST, and keeps the bytes that TKEEP marks.
        received = [list((await sink.recv()).tdata) for _ in wanted]
        assert [len(frame) for frame in received] == [11] * 3
        assert np.array_equal(frames["m_axis"].unpack(np.pad(received, [(0, 0), (0, 5)]))[0], wanted)
        return wanted

    await reset()
    first = await check("design")
    _, _, signature, count, *words = np.fromfile(folder / "reloaded/weights.bin", "<u4").tolist()
    assert [await host.read_dword(address) for address in (SIGNATURE, WORDS, LOADED)] == [signature, count, 0]

    async def response(address, word=0, size=4):
        return (await host.write(address, word.to_bytes(4, "little")[:size])).resp

    assert [await response(DATA, 7) for _ in range(5)] == [AxiResp.OKAY] * 5
    refused = [await response(SIGNATURE), await response(DATA, size=2), (await host.read(DATA, 4)).resp]
    assert refused == [AxiResp.SLVERR] * 3 and await host.read_dword(LOADED) == 5
    await host.write_dword(LOADED, 0)
    assert {await response(DATA, word) for word in words} == {AxiResp.OKAY}
    assert await response(DATA) == AxiResp.SLVERR and await host.read_dword(LOADED) == count
    assert not np.allclose(await check("reloaded"), first, atol=0.5)
    await reset()
    await check("reloaded")
