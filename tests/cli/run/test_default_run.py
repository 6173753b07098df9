"""With no GPU and nothing named: the default suites at the host level, then smoke on the emulator."""

import json
from xml.etree import ElementTree

import pytest

from ci_tool.base.machine import Machine, inspect_machine
from harness import tiny_suites
from harness.tiny_suites import wheel
from harness.tool import CAVEAT, EMULATED

pytestmark = pytest.mark.skipif(inspect_machine() != Machine(), reason="this machine has an NVIDIA device")
SCALE = "rope/test_rope.py::test_scale"
BREAKS_AT_HOST = "if level == 'host': raise AttributeError(\"module 'flashinfer' has no attribute 'x'\")"

# The stand-in for torch is too small to be given a fake device, so the emulator's runs go without torch.
TORCH_ONLY_ON_THE_GPU = """
import os, sys
if os.environ.get("CI_TOOL_LEVEL") == "gpu":
    sys.path.append({folder!r})
"""
MEETS_A_LIMIT = "raise __import__('ci_tool_plugin.needs_gpu.errors').needs_gpu.errors.NeedsGpu('no timing')"


@pytest.fixture
def machine(tool):
    return tiny_suites.install(tool)


@pytest.fixture
def run(tool, machine, tmp_path):
    return lambda tested, *args, **env: tool("run", "--flashinfer", tested.save(tmp_path / "wheels"), *args, **env)


@pytest.fixture
def bisect(tool, machine, index):
    def bisect(values, *args, command="bisect"):
        index.publish(*(wheel(str(number), value=value) for number, value in enumerate(values, 1)), root="/whl")
        return tool(command, "--index-url", f"{index.url}/whl/", "--reruns", "0", *args)

    return bisect


def places(report):
    return [(stage["name"], stage["level"], stage["arch"]) for stage in report["stages"]]


def test_both_levels_are_in_one_report(run, tool):
    headline = (
        "passed rope, paged-attention and imports at level host (arch 9.0a), and smoke at level emulate (arch 8.0)"
    )
    result = run(wheel()).expect(0, headline, EMULATED, "2 kernel launches emulated, and 4 only recorded")
    report = result.report
    assert places(report) == [
        ("rope", "host", "9.0a"),
        ("paged-attention", "host", "9.0a"),
        ("imports", "host", "9.0a"),
        ("smoke", "emulate", "8.0"),
    ]
    stated = [report[name] for name in ("level", "arch", "numbers_checked", "kernels_run")]
    assert stated == ["emulate", "8.0", True, False]
    assert [log for log in report["logs"] if "probe" in log] == ["logs/probe.log", "logs/probe-2.log"]
    for name in ("report.md", "report.html", "junit.xml"):
        text = (result.out / name).read_text().replace("\\_", "_")
        assert (EMULATED in text, CAVEAT in text) == (True, False), name
    tool("doctor").expect(0, "auto gives host", "smoke suite at emulate")


@pytest.mark.parametrize(
    ("env", "advice"),
    [
        ({"CXX": "no-such-c++"}, "Install g++"),
        ({"CXX": "false"}, "cannot build the emulator"),
        ({"CUDA_HOME": "/nowhere"}, "Install the CUDA toolkit"),
        ({"NVCC_REFUSAL": "error: unsupported GNU version!"}, "unsupported GNU version"),
    ],
)
def test_a_machine_that_cannot_build_stays_at_host(run, env, advice):
    result = run(wheel(value="2"), **env).expect(
        0, "passed at level host (arch 9.0a)", CAVEAT, "not run on the", advice
    )
    assert (result.report["level"], result.report["numbers_checked"]) == ("host", False)


def test_a_failure_at_host_ends_the_run(run):
    report = run(wheel(fault=BREAKS_AT_HOST), "--reruns", "0").expect(1, "failed at level host (arch 9.0a)").report
    assert {stage["level"] for stage in report["stages"]} == {"host"}
    assert "--level host --arch 9.0a" in report["failures"][0]["repro"]


@pytest.mark.slow
def test_without_fail_fast_the_emulator_runs_after_a_failure(run):
    report = run(wheel(fault=BREAKS_AT_HOST), "--reruns", "0", "--disable-fail-fast").expect(1).report
    assert {stage["level"] for stage in report["stages"]} == {"host", "emulate"}


def test_no_pass_is_on_disk_while_the_emulator_runs(run, tool):
    copy = f"if level == 'emulate': os.system('cp {tool.folder}/ci-tool-out/report.json {tool.folder}/seen.json')"
    run(wheel(fault=copy)).expect(0)
    assert json.loads((tool.folder / "seen.json").read_text())["verdict"] == "error"


def test_wrong_numbers_are_rerun_and_compared_on_the_emulator(run, tool, tmp_path):
    baseline = wheel("0.5.0", value="1 if (level, arch) == ('emulate', '8.0') else 3").save(tmp_path)
    result = run(wheel(value="2"), "--reruns", "1", "--baseline", baseline)
    result.expect(1, "failed at level emulate (arch 8.0)", "on the same emulator", "(arch 9.0a): 5 passed")
    (failure,) = result.report["failures"]
    assert (result.causes, failure["comparison"]) == ([("numerical-mismatch", "upstream")], "regression")
    assert failure["advice"].startswith("The new wheel causes this")
    assert (failure["stages"], failure["level"], failure["arch"]) == (["smoke"], "emulate", "8.0")
    assert [test["reruns"] for test in result.report["tests"] if test["id"] == SCALE] == [[], ["failed"]]
    bug = (result.out / "bug-report.md").read_text()
    assert ("sm_80 kernels ran on an emulator" in bug, CAVEAT in bug) == (True, False)
    assert places(tool.reproduce(failure).expect(1).report) == [(SCALE, "emulate", "8.0")]


def test_a_baseline_that_needs_a_gpu_proves_nothing(run, tmp_path):
    baseline = wheel("0.5.0", fault=MEETS_A_LIMIT).save(tmp_path)
    result = run(wheel(value="2"), "--reruns", "0", "--baseline", baseline, "--gate", "regressions").expect(1, "Open:")
    assert [failure["comparison"] for failure in result.report["failures"]] == [None]
    assert not (result.out / "bug-report.md").exists()


@pytest.mark.slow
def test_a_timeout_on_the_emulator_is_not_given_to_upstream(run, tool, tmp_path):
    slow = wheel(fault="__import__('time').sleep(600)")
    options = ("--level", "emulate", "--suite", SCALE, "--test-timeout", "3", "--reruns", "0", "--retries", "0")
    result = run(slow, *options, "--baseline", wheel("0.5.0").save(tmp_path)).expect(1, "on the same emulator")
    assert [(one["category"], one["comparison"]) for one in result.report["failures"]] == [("timeout", "regression")]
    assert result.causes == [("timeout", "unknown")]
    assert not (result.out / "bug-report.md").exists()


def test_wrong_numbers_are_nobodys_until_a_baseline_passes(run, tmp_path):
    options = ("--level", "emulate", "--suite", SCALE, "--reruns", "0")
    assert run(wheel(value="2"), *options).expect(1).causes == [("numerical-mismatch", "unknown")]
    shared = run(wheel(value="2"), *options, "--baseline", wheel("0.5.0", value="2").save(tmp_path)).expect(1)
    assert (shared.causes, shared.comparisons) == ([("numerical-mismatch", "unknown")], {"test_scale": "pre-existing"})


def test_flaky_numbers_on_the_emulator_do_not_get_through_the_gate(run, tool):
    test = "import os\ndef test_a(): assert os.environ['CI_TOOL_ATTEMPT'] != 'test', 'Tensor-likes are not close!'"
    options = ("--level", "emulate", "--reruns", "1", "--gate", "regressions", "--suite", tool.write("test_a.py", test))
    assert run(wheel(), *options).expect(1).comparisons == {"test_a": "flaky"}


def test_a_waiver_for_one_arch_does_not_reach_the_other(run, tool):
    waiver = f"- {{test: '{SCALE}', category: api-break, gpu: 9.0a, reason: known, expires: 2999-01-01}}"
    broken = wheel(fault=BREAKS_AT_HOST.replace("level == 'host'", "True"))
    report = run(broken, "--reruns", "0", "--waivers", tool.write("waivers.yaml", waiver)).expect(1).report
    outcomes = {test["stage"]: test["outcome"] for test in report["tests"] if test["id"] == SCALE}
    assert outcomes == {"rope": "waived", "smoke": "failed"}
    assert [(use["status"], use["tests"]) for use in report["waivers"]] == [("used", [SCALE])]


def test_a_failure_let_through_at_host_does_not_hide_that_test_in_smoke(run, tmp_path):
    baseline = wheel("0.5.0", fault=BREAKS_AT_HOST).save(tmp_path)
    options = ("--reruns", "0", "--gate", "regressions", "--baseline", baseline)
    result = run(wheel(value="2", fault=BREAKS_AT_HOST), *options).expect(1, "failed at level emulate")
    seen = [(one["category"], one["level"], one["blocking"], one["tests"]) for one in result.report["failures"]]
    assert seen == [("numerical-mismatch", "emulate", True, [SCALE]), ("api-break", "host", False, [SCALE])]
    junit = ElementTree.parse(result.out / "junit.xml")
    endings = {suite.get("name"): [one.tag for one in suite.findall("testcase/*")] for suite in junit.getroot()}
    assert endings == {"rope": ["skipped"], "paged-attention": [], "imports": [], "smoke": ["failure"]}


def test_a_wheel_that_cannot_be_imported_as_sm_80(run):
    broken = wheel(on_import="if os.environ['CI_TOOL_ARCH'] == '8.0': import absent")
    report = run(broken).expect(1, "failed at level emulate (arch 8.0)", CAVEAT).report
    assert "--level emulate --arch 8.0" in report["failures"][0]["repro"]
    assert report["counts"]["passed"] == 5


def test_bisect_finds_wrong_numbers_with_nothing_named(bisect):
    result = bisect("122", "--good", "1", "--bad", "3").expect(0, "at level emulate", EMULATED, "2 is the first bad")
    assert CAVEAT not in result.text
    found = result.report["failures"][0]["bisection"]
    assert (found["arch"], [step["result"] for step in found["steps"]]) == ("8.0", ["bad", "good", "bad"])
    trial = json.loads((result.out / found["steps"][1]["folder"] / "report.json").read_text())
    assert places(trial) == [("smoke", "emulate", "8.0")]


def test_bisect_takes_a_named_suite_to_the_emulator_if_host_shows_nothing(bisect):
    found = bisect("12", "--good", "1", "--bad", "2", "--suite", "rope", "--json").expect(0).json
    steps = [(step["version"], step["level"], step["result"]) for step in found["steps"]]
    assert steps == [("2", "host", "good"), ("2", "emulate", "bad"), ("1", "emulate", "good")]


@pytest.mark.slow
def test_bisect_finds_a_bad_address_and_skips_a_wheel_that_needs_a_gpu(tool, machine, index):
    faults = {"3": MEETS_A_LIMIT, "4": "raise RuntimeError('CUDA error: an illegal memory access was encountered')"}
    faulty = [wheel(name, fault=f"if level == 'emulate': {fault}") for name, fault in faults.items()]
    url = index.publish(wheel("1"), wheel("2"), *faulty)
    found = tool("bisect", "--index-url", url, "--good", "1", "--bad", "4", "--reruns", "0", "--json").expect(0).json
    assert (found["category"], found["level"]) == ("illegal-memory-access", "emulate")
    assert (found["last_good"], found["untested"], found["first_bad"]) == ("2", ["3"], "4")


@pytest.mark.slow
def test_run_bisects_a_regression_of_the_smoke_stage(bisect):
    result = bisect("1122", "--baseline", "1", "--bisect", command="run").expect(1, "compared on an emulator")
    found = result.report["failures"][0]["bisection"]
    assert (found["first_bad"], found["level"]) == ("3", "emulate")


@pytest.mark.parametrize(
    ("values", "good", "level"),
    [
        (["1", "2", "2"], ["--good", "1"], "emulate"),
        # Only the card shows the fault.
        (["1", "1 if arch else 2", "1 if arch else 2"], ["--good", "1"], "gpu"),
        # On the emulator every wheel is wrong, for another reason.
        (["3 if arch else 1", "2", "2"], ["--good", "1"], "gpu"),
        (["3 if arch else 1", "2", "2"], [], "gpu"),
    ],
)
@pytest.mark.slow
def test_bisect_leaves_a_gpu_only_if_the_emulator_tells_the_ends_apart(bisect, tool, machine, values, good, level):
    machine.add_gpus()
    tool.write("site/sitecustomize.py", TORCH_ONLY_ON_THE_GPU.format(folder=str(tool.folder / "fake")))
    tool.env["PYTHONPATH"] = "site"
    found = bisect(values, *good, "--bad", "3", "--suite", "rope", "--jobs", "1", "--json").expect(0).json
    assert (found["first_bad"], found["level"]) == ("2", level)
    assert found["arch"] == {"emulate": "8.0", "gpu": "9.0a"}[level]
    emulated = {step["result"] for step in found["steps"] if step["level"] == "emulate"}
    assert emulated
    assert "skip" not in emulated


def test_a_workflow_with_an_emulate_stage_on_this_machine(run, tool):
    stages = "stages: [{name: Host, suites: [rope]}, {name: Emulate, suites: [smoke], level: emulate, shards: 2}]"
    workflow = ("--workflow", tool.write("both.yaml", stages))
    run(wheel(), *workflow).expect(0, "at level host (arch 9.0a), and at level emulate (arch 8.0)", EMULATED)
    run(wheel(), *workflow, "--arch", "10.0a").expect(0, "Partly Tested", "Emulate is left out: --arch is 10.0a")
    run(wheel(), *workflow, CXX="no-such-c++").expect(0, "Partly Tested", "Emulate is left out", "C++ compiler")
