"""The waiver that a report shows works as it is pasted, and covers nothing else."""

import html
import re

import pytest
import yaml

from harness import tiny_suites, wheels

FILE = ".ci-tool/waivers.yaml"
TESTS = """
def test_ok(): pass
@pytest.mark.parametrize("case", ["a*[b]", 'it\\'s "é"'])
def test_gone(case): flashinfer.end_forward()
def test_other(): flashinfer.begin_forward()
def test_crash(): os.abort()
def test_guessed(): raise RuntimeError("the numbers are not close")
"""


def waivers_in(text):
    return re.findall(r"(?m)^  - \{cause: .*\}$", text)


@pytest.fixture
def paste(tool):
    """A function that appends lines to a file with the layout that `init` writes."""
    lines = ["version: 1", "waivers:", "  # - test: an example"]

    def paste(*more):
        lines.extend(more)
        tool.write(FILE, "\n".join(lines) + "\n")

    return paste


def test_each_waiver_covers_its_own_cause_and_together_they_pass(run, tool, paste):
    args = (tool.suite_folder("own", TESTS), "--reruns", "0")
    tool.env |= {"COLUMNS": "30", "TTY_COMPATIBLE": "1", "NO_COLOR": "1"}
    red = run(*args).expect(1, "own/test_it.py::test_gone[a*[b]]")
    shown = waivers_in(red.stdout)
    assert len(shown) == len(red.report["failures"]) == 4
    assert waivers_in((red.out / "report.md").read_text()) == shown
    page = html.unescape(re.sub("</?pre[^>]*>", "\n", (red.out / "report.html").read_text()))
    assert waivers_in(page) == shown
    causes = [failure["cause"] for failure in red.report["failures"]]
    assert all(f"cause {cause}" in red.stdout for cause in causes)

    paste(shown[0])
    assert [failure["cause"] for failure in run(*args).expect(1).report["failures"]] == causes[1:]
    paste(*shown[1:], "  - {cause: 0123456789ab, expires: 2999-01-01, reason: stale}")
    tool("check").expect(0)
    green = run(*args).expect(0, "covered")
    assert [use["status"] for use in green.report["waivers"]] == ["used"] * 4 + ["unproven"]


@pytest.mark.slow
def test_the_waiver_of_a_crash_that_is_named_after_its_output_is_for_that_pair(run, tool, paste):
    code = "def test_ok(): pass\ndef test_it():\n os.write(2, os.environ['SAYS'].encode() + b'\\n')\n os.abort()"
    args = (tool.suite_folder("own", code), "--reruns", "0", "--retries", "0")
    tool.env["SAYS"] = "RuntimeError: CUDA error: an illegal memory access was encountered"
    red = run(*args).expect(1)
    assert red.report["failures"][0]["category"] != "crash"
    paste(*waivers_in(red.stdout))
    assert run(*args).expect(0).report["waivers"][0]["status"] == "used"
    tool.env["SAYS"] = "AttributeError: module 'flashinfer' has no attribute 'rope'"
    run(*args).expect(1)


@pytest.mark.slow
def test_a_workflow_passes_with_the_waivers_of_its_source_its_tests_and_its_command(tool, paste, tmp_path):
    tool.write("app/a.py", "import flashinfer\nflashinfer.gone()")
    tool.suite_folder("own", "def test_ok(): pass\ndef test_gone(): flashinfer.gone()")
    stages = [
        {"name": "Source", "impact": "app"},
        {"name": "Own", "suites": ["own"], "min_passed": 2},
        {"name": "Script", "command": "python -c 'import flashinfer; flashinfer.lost()'"},
    ]
    tool.write(".ci-tool/workflows/pre-merge.yaml", yaml.dump({"stages": stages}))
    wheel = wheels.flashinfer("0.7.0").save(tmp_path)
    args = ("run", "--workflow", "pre-merge", "--disable-fail-fast", "--flashinfer", wheel, "--reruns", "0")
    red = tool(*args).expect(1)
    assert red.report["failures"][0]["tests"] == ["own/test_it.py::test_gone"]
    paste(*waivers_in(red.stdout))
    tool(*args).expect(0)


@pytest.mark.slow
def test_a_red_night_leads_with_the_projects_tests_and_its_waivers_cover_every_witness(tool, paste, tmp_path):
    uses = "import flashinfer\ndef test_ok(): flashinfer.launch()\ndef test_gone(): flashinfer.gone()\n"
    uses += "def test_odd(): flashinfer.odd()\n"
    tiny_suites.install_suites(tool, rope=uses)
    tool.suite_folder("own", uses)
    tool.write("app/a.py", "import flashinfer\nflashinfer.gone()")
    stages = [
        {"name": "Suites", "suites": ["rope"]},
        {"name": "Own", "suites": ["own"]},
        {"name": "Source", "impact": "app"},
    ]
    tool.write(".ci-tool/workflows/pre-merge.yaml", yaml.dump({"stages": stages}))
    old = tiny_suites.wheel("0.6.0", on_import="def gone(): ...\ndef odd(): ...").save(tmp_path)
    new = tiny_suites.wheel("0.7.0", on_import="def odd(): raise KeyError('odd')").save(tmp_path)
    args = ("run", "--workflow", "pre-merge", "--disable-fail-fast", "--flashinfer", new, "--baseline", old)

    red = tool(*args, "--reruns", "0").expect(1)
    assert len(red.report["failures"]) == 2
    for failure in red.report["failures"]:
        own, built_in = failure["tests"]
        assert own.startswith("own/")
        assert own in failure["repro"]
        bug_report = (red.out / failure["bug_report"]).read_text()
        assert built_in in bug_report
        assert "own/" not in bug_report
    paste(*waivers_in(red.stdout))
    tool(*args).expect(0)


@pytest.mark.parametrize(
    ("code", "reason"),
    [("from flashinfer import gone", "no test ran"), ("def test_it(): open('weights.bin')", "no test passed")],
)
def test_no_waiver_is_shown_where_none_would_give_a_true_pass(run, tool, code, reason):
    red = run(tool.suite_folder("own", code), "--reruns", "0")
    red.expect(1, f"none would give a true pass, since {reason} in stage own")
    assert not waivers_in(red.stdout + (red.out / "report.md").read_text())


def test_the_waiver_for_a_lost_keyword_leaves_the_functions_other_keywords(tool, paste, tmp_path):
    tool.write("app/a.py", "import flashinfer\nflashinfer.f(a=1)\nflashinfer.f(b=1)")
    tool.write(".ci-tool/workflows/pre-merge.yaml", yaml.dump({"stages": [{"name": "Source", "impact": "app"}]}))
    old = wheels.flashinfer("0.6.0", "def f(a=0, b=0): ...").save(tmp_path)
    new = wheels.flashinfer("0.7.0", "def f(): ...").save(tmp_path)
    args = ("run", "--workflow", "pre-merge", "--flashinfer", new, "--baseline", old)
    paste(waivers_in(tool(*args).expect(1).stdout)[0])
    assert [failure["frame"] for failure in tool(*args).expect(1).report["failures"]] == ["app/a.py:3"]
