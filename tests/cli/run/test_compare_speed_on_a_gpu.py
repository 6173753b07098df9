"""`run --compare-speed` at the gpu level, on a stand-in card whose kernels say how long they take."""

import shutil
from pathlib import Path

import pytest

from harness import virtual_gpu, wheels
from harness.kernels import Machine

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("c++"), reason="there is no C++ compiler")]

# This follows the code of the tiny torch that passes the probe.
TORCH = """
import virtual_gpu
card = virtual_gpu.VirtualGpu()
vars(card).update(vars(cuda))
globals().update(card.as_torch())
"""
WHEEL = """
import torch
from ci_tool_plugin import events
from ci_tool_plugin.timing.stopwatch import stopwatch
def plan(): stopwatch.add(1)
def launch(seconds):
    torch.cuda.spend({host})
    torch.cuda.allocate({memory})
    torch.cuda.launch(seconds)
    torch.cuda.allocate(-{memory})
    events.count_launch()
def decode(): launch({decode})
def prefill(): launch({prefill})
"""
TESTS = """
import flashinfer, pytest
@pytest.mark.parametrize("name", ["plan", "decode", "prefill"])
def test_it(timed, name): timed(name, getattr(flashinfer, name))
"""


def test_kernels_are_held_to_five_percent(tool, tmp_path):
    machine = Machine(tool)
    machine.add_gpus()
    tool.write("fake/torch.py", (tool.folder / "fake/torch.py").read_text() + TORCH)
    tool.write("fake/virtual_gpu.py", Path(virtual_gpu.__file__).read_text())
    tool.write("test_it.py", TESTS)
    old = wheels.flashinfer("0.6.0", WHEEL.format(host=50e-6, memory=1000, decode=100e-6, prefill=1000e-6))
    new = wheels.flashinfer("0.7.0", WHEEL.format(host=900e-6, memory=3000, decode=104e-6, prefill=1080e-6))

    result = machine.run("--compare-speed", "--baseline", old.save(tmp_path / "old"), wheel=new, level="gpu")

    result.expect(1, "slower in its kernels")
    assert result.causes == [("slowdown", "upstream")]
    assert result.outcomes == {"test_it[plan]": "passed", "test_it[decode]": "passed", "test_it[prefill]": "failed"}
    plan, _, prefill = (test["measurements"] for test in result.report["tests"])
    assert [(each["quantity"], each["comparison"]["result"]) for each in plan] == [("host-time", "within-threshold")]
    assert {each["quantity"]: (each["value"], each["baseline"]) for each in prefill} == {
        "kernel-time": pytest.approx((1080e-6, 1000e-6)),
        "peak-memory": (3000, 1000),
    }
