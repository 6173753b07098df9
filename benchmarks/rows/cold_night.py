"""The rows on how long the compile jobs of the built-in workflows take with an empty store."""

import json
from collections.abc import Iterator

from ci_tool.base.resources import WORKFLOWS
from ci_tool.config.stages import WorkflowStage
from ci_tool.config.workflows import load_workflow
from ci_tool.run.kernels.dealing import deal, modules_by_test
from ci_tool.run.kernels.recorded_calls import Recording
from rows.bench import Bench, Row, Side, at_most, check
from rows.object_costs import cost_of, record_run

_CORES = 2  # of GitHub's runner for a private repository


def compile_jobs(bench: Bench) -> Iterator[Row]:
    """Compare the longest job of each compile stage with its time limit. A row that repeats another is left out."""
    stages = {}
    for path in sorted(WORKFLOWS.glob("*.yaml")):
        for stage in load_workflow(str(path), config=None).stages:
            if stage.compile_first:
                stages[stage.name, stage.suites, stage.compile_shards, stage.timeout_minutes] = stage
    rows = [_row(bench, stages[work]) for work in sorted(stages)]
    yield from {row.markdown(): row for row in rows}.values()


def _row(bench: Bench, stage: WorkflowStage) -> Row:
    arch = stage.target_arch
    assert arch
    recording = _record_stage(bench, stage)
    shards = stage.compile_shards or 1
    longest = max(_cpu_minutes_of_each_shard(recording, shards, arch))
    cost = cost_of(recording.recipes.values(), arch)
    work = f"{cost.measured:.0f} measured and {cost.estimated:.0f} estimated CPU-minutes of work"
    label = f"The longest of {shards} jobs of `{stage.name}-compile`, which has {work}"
    return at_most(Side(label, longest / _CORES, "min"), Side("Its limit", stage.timeout_minutes, "min"), times=0.5)


def _record_stage(bench: Bench, stage: WorkflowStage) -> Recording:
    """Run the stage's tests in one shard. That takes a workflow, since no flag gives arguments to pytest."""
    keys = stage.model_dump(include={"name", "suites", "pytest_args", "gpu", "compare_speed"})
    workflow = bench.folder / "stage.yaml"
    workflow.write_text(json.dumps({"stages": [keys]}))
    return record_run(bench, "--workflow", workflow)


def _cpu_minutes_of_each_shard(recording: Recording, shards: int, arch: str) -> Iterator[float]:
    """Deal the tests as a run does, by its estimates, and add up what their modules cost."""
    needs = modules_by_test(recording)
    dealt = deal(needs, shards)
    check("the tests that were dealt", len(dealt), expected=len(needs))
    for shard in range(1, shards + 1):
        names = {module.name for test in dealt if dealt[test] == shard for module in needs[test]}
        yield cost_of([recipe for recipe in recording.recipes.values() if recipe.name in names], arch).total
