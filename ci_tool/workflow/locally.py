"""Runs a workflow's shards one after another on this machine."""

import functools
from pathlib import Path

from ci_tool.base.errors import CannotTest
from ci_tool.base.machine import inspect_machine
from ci_tool.base.progress import Progress
from ci_tool.config.settings import load_settings
from ci_tool.report.finalize import run_and_report
from ci_tool.report.model import Report
from ci_tool.report.output import Output
from ci_tool.report.output_files import SHARDS
from ci_tool.run.context import requested_arch
from ci_tool.run.keywords import NoTestMatches
from ci_tool.run.request import RunRequest
from ci_tool.workflow.flags import StageFilter
from ci_tool.workflow.merge import merge
from ci_tool.workflow.merge_totals import ReportToMerge
from ci_tool.workflow.narrowing import narrow_to_suites
from ci_tool.workflow.placement import OnThisMachine
from ci_tool.workflow.plan import Plan, Shard
from ci_tool.workflow.plan_inputs import set_rules_and_waivers, set_wheel
from ci_tool.workflow.planning import make_plan
from ci_tool.workflow.shard import run_shard


def plan_locally(name: str | None, stage_filter: StageFilter, request: RunRequest) -> Plan:
    """Return the plan of the selected stages that this machine can run, as yet without a wheel."""
    level = None if request.tests.level == "auto" else request.tests.level
    placement = OnThisMachine(inspect_machine(), level, requested_arch(request))
    config = request.config.folder
    plan = make_plan(name, stage_filter, config, load_settings(config), placement)
    if request.tests.keywords:
        narrow_to_suites(plan)
    return plan


def run_workflow(plan: Plan, request: RunRequest, output: Output, progress: Progress) -> Report:
    """Choose the wheel, run each shard, and return their merged report."""
    set_rules_and_waivers(plan, request.config.folder, rules=request.config.rules, waivers=request.config.waivers)
    set_wheel(plan, request.wheel, progress)
    outputs: dict[Path, Output] = {}  # of the shards that have started, by their folder within `output`
    unmatched: set[str] = set()  # the shards that -k has left no test

    def merged_report() -> Report:
        parts = [ReportToMerge(started.report, folder) for folder, started in outputs.items()]
        return merge([part for part in parts if part.name not in unmatched], plan, excused=unmatched)

    def run_one(shard: Shard, shard_output: Output) -> Report:
        try:
            return run_shard(plan, shard, request, shard_output, progress)
        except NoTestMatches:
            unmatched.add(shard.name)
            raise

    output.follow(merged_report)  # an interrupted run keeps the shards that ended
    for shard in plan.shards:
        progress.say("stage", shard.name)
        folder = Path(SHARDS, shard.name)
        shard_output = Output(output.folder / folder, Report())
        outputs[folder] = shard_output
        report = run_and_report(shard_output, functools.partial(run_one, shard, shard_output))
        if plan.fail_fast and report.verdict != "pass" and shard.name not in unmatched:
            break
    if request.tests.keywords and len(unmatched) == len(plan.shards):
        raise NoTestMatches(request.tests.keywords)
    merged = merged_report()
    if request.speed.compare_speed and merged.verdict == "pass":
        _require_a_comparison(merged)
    return merged


def _require_a_comparison(merged: Report) -> None:
    """Raise if --compare-speed has compared nothing. No shard can tell, since any one of them may have no workload."""
    if not any(measurement.comparison for test in merged.tests for measurement in test.measurements):
        raise CannotTest(
            "speed was not compared: no stage has run a test with a workload to its end",
            "Select a stage that has one, or leave out --compare-speed.",
        )
