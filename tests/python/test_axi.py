"""The ports against cocotbext-axi, in Icarus Verilog."""

import importlib

import pytest
from cocotb_tools.check_results import get_results
from cocotb_tools.runner import get_runner
from support import ROOT, report


@pytest.mark.parametrize(("module", "count"), [("axi_streaming", 1), ("axi_systolic", 2)])
def test_ports(module, count, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "src/driver/templates")
    for name, value in {"HWGEN_CASE": tmp_path, "COCOTB_LOG_LEVEL": "ERROR", "GPI_LOG_LEVEL": "ERROR"}.items():
        monkeypatch.setenv(name, str(value))
    importlib.import_module(module).write_case(tmp_path)
    runner, rtl, top = get_runner("icarus"), tmp_path / "design/rtl", report(tmp_path / "design")["top"]
    runner.build(sources=sorted(rtl.glob("*.v")), hdl_toplevel=top, build_dir=tmp_path / "build")
    assert get_results(runner.test(test_module=module, hdl_toplevel=top, test_dir=rtl)) == (count, 0)
