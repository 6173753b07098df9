"""The script in bug-report.md, with tiny wheels. tests/proof/test_bug_scripts.py has real ones."""

import pytest

from harness import kernels, tiny_suites
from harness.bug_reports import script_in

# The second case has a state that no script can see.
CASES = """
import os, flashinfer
def test_crash():
    flashinfer.launch()
    flashinfer.scale()
def test_with_a_hidden_state():
    os.environ["STATE"] = "1"
    flashinfer.scale()
"""
FAULT = "1 / 0 if 'STATE' in os.environ else os.abort()"


def bug_reports(result):
    """Return the text of each failure's bug report, by the name of its first test."""
    failures = result.report["failures"]
    return {each["tests"][0].rpartition("::")[2]: (result.out / each["bug_report"]).read_text() for each in failures}


def test_only_a_script_that_shows_the_failure_is_given(run, tool, tmp_path):
    tiny_suites.install_suites(tool, rope=CASES)
    good, bad = tiny_suites.wheel("1"), tiny_suites.wheel("2", fault=FAULT)
    options = ("--suite", "rope", "-k", "crash or hidden", "--baseline", good.save(tmp_path))
    reports = bug_reports(run(*options, wheel=bad).expect(1))
    assert "no standalone script. The one that ci-tool made did not fail as" in reports["test_with_a_hidden_state"]
    assert "```python" not in reports["test_with_a_hidden_state"]
    assert "```sh\nci-tool run" in reports["test_with_a_hidden_state"]

    assert "It failed on 2 as the case does, and passed on 1." in reports["test_crash"]
    command = ("--", "python", tool.write("repro.py", script_in(reports["test_crash"])))
    assert run(*command, wheel=bad).expect(1).report["failures"][0]["category"] == "crash"
    run(*command, wheel=good).expect(0)


@pytest.mark.slow
def test_a_script_that_fails_on_the_baseline_too_is_not_given(run, tool, tmp_path):
    """The case calls what only the new wheel has."""
    case = "import flashinfer\ndef test_it():\n    flashinfer.launch()\n    getattr(flashinfer, 'new', int)()"
    tiny_suites.install_suites(tool, rope=case)
    bad = tiny_suites.wheel("2", on_import="def new(): 1 / 0")
    result = run("--suite", "rope", "--baseline", tiny_suites.wheel("1").save(tmp_path), wheel=bad).expect(1)
    assert "did not pass on the version that works" in bug_reports(result)["test_it"]


@pytest.mark.slow
def test_a_broken_recording_changes_no_verdict(run, tool, tmp_path):
    tiny_suites.install_suites(tool)
    fault = "open(os.environ.get('CI_TOOL_STEPS', os.devnull), 'a').write('junk'); 1 / 0"
    options = ("--suite", "rope", "--baseline", tiny_suites.wheel("1").save(tmp_path))
    result = run(*options, wheel=tiny_suites.wheel("2", fault=fault)).expect(1, "No script could be made")
    assert "ci-tool met an error" in bug_reports(result)["test_scale"]


@pytest.mark.slow
def test_a_wheel_that_does_not_import(run, tmp_path):
    bad = tiny_suites.wheel("2", on_import="from .moved import name")
    result = run("--suite", "rope", "--baseline", tiny_suites.wheel("1").save(tmp_path), wheel=bad).expect(1)
    assert script_in((result.out / "bug-report.md").read_text()) == "import flashinfer\n"


@pytest.mark.slow
def test_a_module_that_does_not_compile(tool, tmp_path):
    case = "from flashinfer.jit.core import JitSpec\ndef test_it(): JitSpec('rope').build_and_load().get_value()"
    tiny_suites.install_suites(tool, rope=case)
    kernels.Machine(tool)
    good = kernels.buildable().save(tmp_path)
    bad = kernels.buildable("0.6.1", rope=f"int first = stride;\n{kernels.SOURCE}").save(tmp_path)
    options = ("run", "--level", "compile", "--reruns", "0", "--flashinfer")
    reports = bug_reports(tool(*options, bad, "--baseline", good, "--suite", "rope").expect(1))
    command = ("--", "python", tool.write("repro.py", script_in(reports["test_it"])))
    assert tool(*options, bad, *command).expect(1).causes == [("jit-compile-error", "upstream")]
    tool(*options, good, *command).expect(0)
