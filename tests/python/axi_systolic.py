"""The systolic engine between cocotbext-axi's memory and its AXI4-Lite master, with random pauses."""

import json
import os
from pathlib import Path
from typing import Any

import cocotb
import numpy as np
import onnx
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, RisingEdge
from cocotbext.axi import AddressSpace, AxiBus, AxiLiteBus, AxiLiteMaster, AxiResp, AxiSlave, MemoryRegion
from support import hwgen, pauses

CONTROL, STATUS, CYCLES, ENGINE, BASES = 0x00, 0x04, 0x08, 0x0C, 0x10
BUSY, DONE, FAILED = 1, 2, 4
# Each region starts shortly before the end of a page, which the memory checks that no burst crosses.
REGIONS = {"program": 0x0FC8, "input": 0x4E08, "output": 0x8FF8, "work": 0xCF00}
MEMORY_BYTES = 0x10000
SHAPE = [1, 8, 12, 26]


class System:
    def __init__(self, dut: Any) -> None:
        self.dut, self.folder = dut, Path(os.environ["HWGEN_CASE"])
        self.report = json.loads((self.folder / "design/report.json").read_text())
        self.memory, space = MemoryRegion(MEMORY_BYTES), AddressSpace(2**32)
        space.register_region(self.memory, 0)
        clocking = {"clock": dut.aclk, "reset": dut.aresetn, "reset_active_level": False}
        slave = AxiSlave(AxiBus.from_prefix(dut, "m_axi"), target=space, **clocking)
        self.host = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axil"), **clocking)
        for seed, side in enumerate((slave, self.host)):
            write, read = side.write_if, side.read_if
            channels = write.aw_channel, write.w_channel, write.b_channel, read.ar_channel, read.r_channel
            for index, channel in enumerate(channels):
                channel.set_pause_generator(pauses(8 * seed + index))
        dut.aresetn.value = 0
        Clock(dut.aclk, 2).start(start_high=False)

    async def reset(self) -> None:
        self.dut.aresetn.value = 0
        await ClockCycles(self.dut.aclk, 4)
        self.dut.aresetn.value = 1

    async def start(self, **moved: int) -> None:
        words = (self.folder / "input.hex").read_text().split()
        await self.memory.write(0, bytes(MEMORY_BYTES))
        await self.memory.write(REGIONS["program"], (self.folder / "design/program.bin").read_bytes())
        await self.memory.write(REGIONS["input"], b"".join(bytes.fromhex(word)[::-1] for word in words))
        for index, base in enumerate((REGIONS | moved).values()):
            await self.host.write_dword(BASES + 4 * index, base)
        await self.host.write_dword(CONTROL, 1)

    async def finish(self) -> int:
        if not self.dut.irq.value:
            await RisingEdge(self.dut.irq)
        return int(await self.host.read_dword(STATUS))

    async def check_output(self) -> None:
        data = await self.memory.read(REGIONS["output"], self.report["region_bytes"]["output"])
        size = self.report["ports"][1]["width"] // 8
        words = [data[start : start + size][::-1].hex() for start in range(0, len(data), size)]
        (self.folder / "output.hex").write_text("\n".join(words))
        hwgen(self.folder, "decode design . -o own.npy")
        wanted = np.load(self.folder / "wanted.npy")
        assert wanted.std() > 5
        assert np.array_equal(np.load(self.folder / "own.npy"), wanted)


@cocotb.test(timeout_time=200_000)
async def a_run_after_a_reset_in_mid_run_gives_the_references_bits(dut: Any) -> None:
    system = System(dut)
    await system.reset()
    await system.start()
    await ClockCycles(dut.aclk, 700)
    await system.reset()
    assert await system.host.read_dword(STATUS) == 0
    assert await system.host.read_dword(ENGINE) == system.report["signature"]
    await system.start()
    assert await system.host.read_dword(STATUS) == BUSY
    assert (await system.host.write(BASES, bytes(4))).resp == AxiResp.SLVERR
    assert await system.finish() == DONE
    await system.check_output()
    assert await system.host.read_dword(CYCLES) > system.report["macs"] // system.report["multipliers"]
    await system.host.write_dword(STATUS, 0)
    assert not dut.irq.value


@cocotb.test(timeout_time=200_000)
async def a_bus_error_stops_the_run_and_spoils_no_later_one(dut: Any) -> None:
    system = System(dut)
    await system.reset()
    for region in ("program", "input", "output"):
        await system.start(**{region: MEMORY_BYTES - 8})
        assert await system.finish() == DONE | FAILED, region
    await system.start()
    assert await system.finish() == DONE
    await system.check_output()


def write_case(folder: Path) -> None:
    """A pointwise convolution with sparse weights, whose input and output each take several bursts."""
    numbers = np.random.default_rng(1)
    weights = numbers.integers(-128, 128, (4, 8, 1, 1)) * (numbers.random((4, 8, 1, 1)) < 0.4)
    constants: dict[str, Any] = {"w": weights.astype(np.int8), "one": np.float32(1), "zero": np.int8(0)}
    constants["scale"] = np.float32(256)
    node = onnx.helper.make_node("QLinearConv", ["x", "one", "zero", "w", "one", "zero", "scale", "zero"], ["y"])
    x = onnx.helper.make_tensor_value_info("x", onnx.TensorProto.INT8, SHAPE)
    y = onnx.helper.make_tensor_value_info("y", onnx.TensorProto.INT8, [1, 4, *SHAPE[2:]])
    tensors = [onnx.numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]
    graph = onnx.helper.make_graph([node], "case", [x], [y], tensors)
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)]), folder / "model.onnx")
    np.save(folder / "x.npy", numbers.integers(-128, 128, SHAPE, np.int8))
    hwgen(folder, "build model.onnx -o design --arch systolic --array 4x4 --scratchpad 16 --clock 50")
    hwgen(folder, "encode design --inputs x.npy -o .")
    hwgen(folder, "sim design --inputs x.npy --outputs wanted.npy --engine reference")
