"""The stage key `compare_speed`, and --compare-speed beside a workflow."""

import shutil

import pytest

from harness import speed
from harness.kernels import Machine, buildable

UNIT = {"name": "Unit", "suites": ["test_it.py"]}
WORKFLOW = ("--workflow", "pre-merge")


@pytest.fixture(autouse=True)
def _write_the_workloads(tool):
    tool.write("test_it.py", speed.TESTS)


def test_without_a_baseline_the_key_warns_and_the_option_is_refused(run, write_stages):
    write_stages(UNIT | {"compare_speed": True})
    run(*WORKFLOW, wheel=speed.wheel("0.7.0")).expect(0, "speed was not compared")
    run(*WORKFLOW, "--compare-speed").expect(2, "--compare-speed needs a baseline")


def test_a_threshold_needs_a_stage_that_compares(run, write_stages):
    write_stages(UNIT)
    run(*WORKFLOW, "--speed-threshold", "5").expect(2, "no stage has compare_speed")


@pytest.mark.slow
def test_a_stage_fails_for_a_slowdown_and_its_repro_shows_it(run, tool, write_stages, tmp_path):
    # Only the workflow can set this variable, and only one of the shards gets a workload.
    write_stages(UNIT | {"compare_speed": True, "speed_threshold": 2, "env": {"SECONDS_TO_PLAN": "1.05"}, "shards": 2})
    slower = speed.wheel("0.7.0", plan="float(os.environ['SECONDS_TO_PLAN'])")
    result = run(*WORKFLOW, "--baseline", speed.wheel("0.6.0").save(tmp_path / "old"), wheel=slower).expect(1)
    [failure] = result.report["failures"]
    assert failure["category"] == "slowdown"
    assert tool.reproduce(failure).expect(1).report["failures"][0]["cause"] == failure["cause"]


@pytest.mark.slow
def test_the_option_needs_a_workload_in_some_shard(run, write_stages, tmp_path):
    write_stages(UNIT | {"shards": 2})
    options = (*WORKFLOW, "--compare-speed", "--baseline", speed.wheel("0.6.0").save(tmp_path / "old"))
    wheel = speed.wheel("0.7.0")
    result = run(*options, wheel=wheel).expect(0, "In Unit-2, speed was not compared")
    assert speed.results(result.report) == {"plan": "within-threshold", "run": "within-threshold"}
    result = run(*options, "--stage-list", "Unit-2", wheel=wheel).expect(3, "no stage has run a test with a workload")
    assert result.report["verdict"] == "error"


USES_MODULES = """
import flashinfer, os, pytest
def test_rope(timed):
    flashinfer.module("rope").get_value()
    with open("attempts", "a") as file: print(os.environ["CI_TOOL_ATTEMPT"], file=file)
    from ci_tool_plugin.timing.stopwatch import stopwatch
    timed("rope", stopwatch.add, 1)
def test_page(): flashinfer.module("page").plan(1)
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("c++"), reason="there is no C++ compiler")
def test_a_compile_stage_hands_over_the_baselines_modules_and_times_nothing(tool, write_stages, tmp_path):
    machine = Machine(tool)
    tool.write("test_it.py", USES_MODULES)
    write_stages(UNIT | {"gpu": "H100", "runner": "card", "compile_first": True, "compare_speed": True})
    wheel = buildable("0.7.0", offset=2).save(tmp_path / "new")
    tool("plan", "--flashinfer", wheel, "--out", "plan.json").expect(0)

    def shard(name, baseline, **env):
        options = ["--baseline", baseline.save(tmp_path / "old"), "--kernels", "store"]
        return tool("run", "--plan", "plan.json", "--shard", name, *options, **env)

    old = buildable("0.6.0")
    shard("Unit-compile-1", old).expect(0)
    assert (tool.folder / "attempts").read_text().split() == ["test", "baseline"]
    assert machine.compiles == 3  # both of the candidate's modules, and the baseline's rope

    machine.add_gpus()
    no_compilers = {"CUDA_HOME": str(tool.folder / "none"), "CXX": "no-such-c++"}
    result = shard("Unit-1", old, **no_compilers).expect(0)
    assert speed.results(result.report) == {"rope": "within-threshold"}
    assert "may be the compilers'" not in result.text

    not_handed_over = buildable("0.6.1", offset=3)
    result = shard("Unit-1", not_handed_over, **no_compilers).expect(
        0, "speed was not compared", "cannot be built here"
    )
    assert result.report["failures"] == []
    machine.install_nvcc("13.1")
    shard("Unit-1", not_handed_over).expect(0, "The baseline's modules come from nvcc 13.1")
