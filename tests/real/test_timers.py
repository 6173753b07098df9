"""The timers of the emulate and gpu levels, on a real wheel."""

import os
import shutil

import pytest

from harness.tool import ROOT


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("c++"), reason="there is no C++ compiler, and no wheel brings one")
def test_on_the_emulator(real_tool, real_wheel):
    sample = shutil.copy(ROOT / "tests/samples/timed_on_the_emulator.py", real_tool.folder)
    options = ("--level", "emulate", "--reruns", "0", "--baseline", "none")
    result = real_tool("run", "--flashinfer", real_wheel, *options, "--suite", sample).expect(0)
    assert list(result.outcomes.values()) == ["passed"] * 7


@pytest.mark.skipif(os.environ.get("CI_TOOL_TEST_ON_GPU") != "1", reason="it needs a GPU and CI_TOOL_TEST_ON_GPU=1")
def test_on_a_card(real_tool, real_wheel):
    sample = shutil.copy(ROOT / "tests/samples/timed_on_a_card.py", real_tool.folder)
    options = ("--level", "gpu", "--reruns", "0", "--baseline", "none")
    result = real_tool("run", "--flashinfer", real_wheel, *options, "--suite", sample).expect(0)
    assert list(result.outcomes.values()) == ["passed"] * 4
