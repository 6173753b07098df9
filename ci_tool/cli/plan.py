"""`ci-tool plan`, which shows or stores the shards that a workflow would run."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ci_tool.base.levels import LEVELS, LevelName
from ci_tool.cli.config_options import rules_options, waivers_option, workflow_option
from ci_tool.cli.options import was_typed
from ci_tool.cli.wheel_options import parse_wheel_options, spec_options, with_default_spec
from ci_tool.workflow.flags import stage_filter_options, take_stage_filter

if TYPE_CHECKING:
    from ci_tool.workflow.plan import Plan


@click.command("plan", short_help="List the shards that a workflow would run.")
@workflow_option
@stage_filter_options
@spec_options
@click.option("--level", type=click.Choice(list(LEVELS)), help="Run every stage at this level.")
@rules_options
@waivers_option
@click.option("--matrix", is_flag=True, help="Print a GitHub Actions matrix of the shards that have a runner.")
@click.option("--json", "as_json", is_flag=True, help="Print the plan as JSON.")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Choose the wheel, and write the plan to this file for `run --plan`. It has the shards that have a runner.",
)
def plan_command(
    *,
    workflow: str | None,
    level: LevelName | None,
    config: Path | None,
    rules: tuple[Path, ...],
    waivers: tuple[Path, ...],
    matrix: bool,
    as_json: bool,
    out: Path | None,
    **values: Any,
) -> None:
    """List the shards that a workflow and the selection flags give, in the order in which they run.

    A workflow is a list of stages, and a shard is one machine's share of a stage's tests.
    """
    from ci_tool.cli.ineffective_options import ineffective_for_matrix, refuse_if_typed
    from ci_tool.config.settings import load_settings
    from ci_tool.github.step_outputs import write_job_outputs
    from ci_tool.workflow.placement import OnAnyRunners, OnProjectRunners
    from ci_tool.workflow.plan_inputs import set_plan_inputs, set_rules_and_waivers
    from ci_tool.workflow.planning import make_plan

    stage_filter = take_stage_filter(values)
    wheel = parse_wheel_options(values)
    if matrix:
        refuse_if_typed({"as_json": "--matrix prints the matrix, and not the plan"})
    if matrix and not out:
        refuse_if_typed(ineffective_for_matrix())
    settings = load_settings(config)
    # What is handed to CI has only the stages that have a runner. A listing shows them all.
    placement = OnProjectRunners(settings, level) if matrix or out else OnAnyRunners(level)
    plan = make_plan(workflow, stage_filter, config, settings, placement)
    # A listing needs no network, unless it is asked about a wheel.
    if out or was_typed("flashinfer") or was_typed("index_url"):
        set_plan_inputs(plan, with_default_spec(wheel, plan.spec), settings, config, rules=rules, waivers=waivers)
    elif rules or waivers:
        set_rules_and_waivers(plan, config, rules=rules, waivers=waivers)
    if out:
        plan.save(out)
        write_job_outputs(plan)
    _show(plan, as_matrix=matrix, as_json=as_json)


def _show(plan: "Plan", *, as_matrix: bool, as_json: bool) -> None:
    from ci_tool.base.progress import Progress
    from ci_tool.workflow.listing import list_shards, plan_as_json

    progress = Progress()
    for warning in plan.warnings:
        progress.say("warning", warning)
    if as_matrix:
        click.echo(json.dumps({"include": plan.matrix()}))
    elif as_json:
        click.echo(plan_as_json(plan))
    else:
        click.echo(list_shards(plan))
