"""Stand-ins for the built-in suites and for a wheel with kernels, to test the default run without torch or builds."""

import shutil
import sys

from ci_tool.base import suites
from ci_tool.base.resources import SUITES

from . import emulator, kernels, wheels

# The real CLI, told only that the built-in suites are in another folder.
_CLI = """
import pathlib
import ci_tool.base.resources
ci_tool.base.resources.SUITES = pathlib.Path({folder!r})
from ci_tool.cli import main
main()
"""
# The wheel's code. Both functions count as launches, and `scale` returns what the test is to check.
_KERNELS = """
import os
def scale():
    from ci_tool_plugin import events
    events.count_launch()
    level, arch = os.environ["CI_TOOL_LEVEL"], os.environ.get("CI_TOOL_ARCH")
    {fault}
    return {value}
def launch():
    from ci_tool_plugin import events
    events.count_launch()
"""
# The `rope` suite.
TESTS = """
import os, flashinfer, pytest
@pytest.mark.smoke
def test_scale():
    value = flashinfer.scale()
    if os.environ["CI_TOOL_LEVEL"] != "host" and value != 1:
        raise AssertionError("Tensor-likes are not close!")
@pytest.mark.smoke
def test_sound(): flashinfer.launch()
def test_not_in_smoke(): flashinfer.launch()
"""


def wheel(version="0.6.0", *, value="1", fault="", on_import=""):
    """Return a wheel whose kernel computes the expression `value`, which should be 1.

    `fault` is a line of code in that kernel, and sees `level` and `arch`. `on_import` is code at the end of the module.
    """
    return wheels.flashinfer(version, _KERNELS.format(value=value, fault=fault) + on_import)


def install_suites(tool, **code):
    """Give the CLI tiny built-in suites. Each keyword replaces the tests of the suite of that name."""
    folder = tool.folder.parent / "tiny-suites"
    code = {"rope": TESTS, "imports": "import flashinfer\ndef test_it(): pass\n"} | code
    for name in suites.BY_NAME:
        stem = name.partition("-")[0]
        (folder / name).mkdir(parents=True)
        launches = f"import flashinfer\ndef test_{stem}(): flashinfer.launch()\n"
        (folder / name / f"test_{stem}.py").write_text(code.get(name, launches))
    shutil.copy(SUITES / "run_script.py", folder)
    (folder / "pytest.ini").write_text("[pytest]\nmarkers =\n smoke\n unproven\n")
    tool.program = [sys.executable, "-c", _CLI.format(folder=str(folder))]


def install(tool):
    """Give the CLI these suites, an nvcc and the emulator, and return the `kernels.Machine`."""
    install_suites(tool)
    emulator.preinstall(tool)
    return kernels.Machine(tool)
