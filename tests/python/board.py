"""A Verilated design behind the methods of PYNQ's DMA, MMIO and buffers, and C programs that run on it."""

import contextlib
import ctypes
import importlib.util
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from support import report

HERE = Path(__file__).parent
C_FLAGS = ["-std=c99", "-O2", "-Wall", "-Wextra", "-Wconversion", "-pedantic", "-Werror", "-fsanitize=undefined"]
# As GCC does by default, where the processor can.
C_FLAGS += ["-march=native", "-ffp-contract=fast"]
C_START = """
#include <stdio.h>
#include "board.h"
#define HWGEN_WRITE(base, offset, value) ((void)(base), board_write(offset, value))
#define HWGEN_READ(base, offset) ((void)(base), board_read(offset))
#define REQUIRE(holds) if (!(holds)) return __LINE__
#define GET(array) (fread(array, sizeof array, 1, stdin) == 1)
#define PUT(array) fwrite(array, sizeof array, 1, stdout)
"""


def driver_of(design):
    spec = importlib.util.spec_from_file_location("hwgen_driver", design / "driver/hwgen_driver.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def run_c(design, body, given, board=None, macros=""):
    """Compiles `body` as main, with the design's header. Returns what it writes."""
    (header,), source = (design / "driver").glob("*.h"), design.parent / "main.c"
    source.write_text(f'{C_START}{macros}\n#include "{header}"\nint main(void) {{\n{body}\nreturn 0;\n}}\n')
    program, libraries = source.with_suffix(""), [board.library] if board else []
    subprocess.run(
        ["cc", *C_FLAGS, "-fno-sanitize-recover", "-I", HERE, source, *libraries, "-lm", "-o", program], check=True
    )
    subprocess.run(["c++", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "-x", "c++", header], check=True)
    return subprocess.run([program], input=given, stdout=subprocess.PIPE, cwd=design / "rtl", check=True).stdout


class Buffer(np.ndarray):
    def flush(self):
        pass

    invalidate = flush


class Channel:
    """As PYNQ's. `polls` can hold what each look at `idle` raises in turn, or None."""

    def __init__(self, start, wait, is_idle, most_bytes):
        self.start, self.wait, self.is_idle, self._max_size, self.polls = start, wait, is_idle, most_bytes, []

    def transfer(self, buffer):
        assert buffer.size <= self._max_size and self.is_idle()
        self.start(ctypes.c_void_p(buffer.ctypes.data), ctypes.c_size_t(buffer.size))

    @property
    def idle(self):
        if self.polls and (raised := self.polls.pop(0)):
            raise raised
        return self.is_idle()


class Board:
    def __init__(self, design, most_bytes=1 << 14):
        built, objects = report(design), design.parent / "objects"
        sizes = [port["width"] // 8 for port in built["ports"]]
        macros = (
            f"-DWORD_BYTES={sizes[0]}" if built["kind"] == "systolic" else "-DIN_BYTES={} -DOUT_BYTES={}".format(*sizes)
        )
        if memory := built.get("external_memory"):
            macros += f" -DWORD_BYTES={memory['port_bits'] // 8}"
        flags = [
            "-CFLAGS",
            f"-fPIC {macros}{' -DKEEP' * ('bus_width' in built)}",
            "-LDFLAGS",
            "-shared -Wl,-Bsymbolic",
            "-j",
            "2",
        ]
        command = "verilator --cc --exe --build --prefix Vdesign -Wno-lint --x-initial unique -o board.so".split()
        levels = ["-MAKEFLAGS", "OPT_FAST=-O0 OPT_GLOBAL=-O0 VM_PARALLEL_BUILDS=0"]
        sources = [*sorted((design / "rtl").glob("*.v")), HERE / "board.cpp"]
        subprocess.run(
            [*command, *flags, *levels, "--top-module", built["top"], "--Mdir", objects, *sources], check=True
        )
        self.library = objects / "board.so"
        self.calls = calls = ctypes.CDLL(str(self.library))
        calls.board_read.restype, calls.board_memory.restype = ctypes.c_uint32, ctypes.POINTER(ctypes.c_uint8)
        with contextlib.chdir(design / "rtl"):
            calls.board_open()
        self.memory, self.used = np.ctypeslib.as_array(calls.board_memory(), (1 << 20,)), 0x1000

        self.mmio = SimpleNamespace(
            read=calls.board_read, write=lambda at, word: calls.board_write(at, ctypes.c_uint32(word))
        )
        self.dma = SimpleNamespace(
            sendchannel=Channel(calls.board_send, calls.board_sent, calls.board_send_is_idle, most_bytes),
            recvchannel=Channel(calls.board_receive, calls.board_received, calls.board_receive_is_idle, most_bytes),
        )
        self.parts = {"dma": self.dma, "mmio": self.mmio, "allocate": self.allocate}

    def allocate(self, shape, dtype):
        buffer = self.memory[self.used : self.used + shape[0]].view(dtype).view(Buffer)
        buffer.physical_address, self.used = self.used, self.used + -(-shape[0] // 64) * 64
        return buffer
