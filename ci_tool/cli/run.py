"""`ci-tool run`, which tests a wheel: with suites and a command, with a workflow, or as one shard of a plan."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from ci_tool.base.errors import UsageError
from ci_tool.base.gate import Gate
from ci_tool.cli.config_options import workflow_option
from ci_tool.cli.errors import to_error
from ci_tool.cli.grouped_help import Example
from ci_tool.cli.options import was_typed
from ci_tool.cli.testing_command import TestingCommand
from ci_tool.cli.testing_options import parse_request, testing_options, with_project_settings
from ci_tool.cli.wheel_options import wheel_options, with_default_spec
from ci_tool.run.keywords import check_expression
from ci_tool.run.request import Policy, RunRequest
from ci_tool.workflow.flags import StageFilter, stage_filter_options, take_stage_filter

if TYPE_CHECKING:
    from ci_tool.base.progress import Progress
    from ci_tool.report.model import Report
    from ci_tool.report.output import Output

# These selection flags also make sense for plain suites, so they alone do not call for a workflow.
_FLAGS_FOR_ANY_RUN = ("add_multi_gpu_test", "disable_fail_fast")
_EXAMPLES = (
    Example("Test the newest release with the built-in suites.", "ci-tool run"),
    Example("Run your own tests on the newest nightly.", "ci-tool run --flashinfer nightly --suite tests/"),
    Example(
        "Fail only for what is new since 0.6.13.", "ci-tool run --suite tests/ --baseline 0.6.13 --gate regressions"
    ),
    Example("Run any command, and read its log too.", "ci-tool run --log server.log -- bash ci/serve.sh"),
    Example("Run the stages of a workflow on this machine.", "ci-tool run --workflow nightly --flashinfer nightly"),
)


@click.command(cls=TestingCommand, examples=_EXAMPLES, short_help="Resolve, install, test and triage a wheel.")
@wheel_options
@testing_options
@click.option(
    "-k",
    "keywords",
    metavar="EXPRESSION",
    help="Run only the tests of the suites whose names match, as in pytest: -k 'decode and not fp16'.",
)
@workflow_option
@stage_filter_options
@click.option(
    "--plan",
    "plan_file",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Run one shard of this plan, which `ci-tool plan --out` wrote.",
)
@click.option("--shard", metavar="NAME", help="The shard of --plan to run, such as H100-1.")
@click.option(
    "--baseline",
    metavar="SPEC|none",
    help="The wheel on which failed tests run again, to tell regressions from older failures.  "
    "[default: the project's pin, or the one that a version bump replaces; else release for a nightly]",
)
@click.option(
    "--gate",
    type=click.Choice(get_args(Gate)),
    default=Policy.gate,
    show_default=True,
    help="Which failures fail the run. With regressions, those that the baseline has too are let through, "
    "and so are flaky ones that do not point at the wheel. A failure that could not be compared still counts.",
)
@click.option("--bisect", is_flag=True, help="Find the first bad wheel of each regression.")
def run(
    *, out: Path | None, as_json: bool, workflow: str | None, plan_file: Path | None, shard: str | None, **values: Any
) -> int:
    """Install a FlashInfer wheel in an environment of its own, test it, and name the cause of each failure.

    The tests are suites, a COMMAND after `--`, or the stages of a workflow.
    """
    from ci_tool.base.progress import Progress
    from ci_tool.cli.reporting import record_and_show
    from ci_tool.report.model import Report
    from ci_tool.report.output import Output

    output = Output(out, Report())
    progress = Progress()

    # The flags are checked inside `work`, so that a mistake in them is written to the report like any other error.
    def work() -> Report:
        stage_filter = _take_stage_filter(values)
        request = parse_request(values | {flag: getattr(stage_filter, flag) for flag in _FLAGS_FOR_ANY_RUN})
        if request.tests.keywords is not None:
            check_expression(request.tests.keywords)
        wants_workflow = bool(workflow) or _selects_stages(stage_filter)
        if wants_workflow or plan_file:
            _refuse_named_tests(request)
        if plan_file or shard:
            if not (plan_file and shard) or workflow or stage_filter != StageFilter():
                raise UsageError("--plan goes with --shard, and with no other selection", "Give those two alone.")
            return _run_shard(plan_file, shard, request, output, progress)
        if wants_workflow:
            return _run_workflow(workflow, stage_filter, request, output, progress)
        return _run_without_workflow(request, output, progress)

    # A shard leaves the annotations to the job that merges its report.
    return record_and_show(output, work, as_json=as_json, annotate=plan_file is None).exit_code


def _take_stage_filter(values: dict[str, Any]) -> StageFilter:
    try:
        return take_stage_filter(values)
    except click.UsageError as error:  # a report would show click's own error as a bug in ci-tool
        raise to_error(error) from None


def _selects_stages(stage_filter: StageFilter) -> bool:
    """Whether a flag is given that only a workflow can serve."""
    return any(value for flag, value in dataclasses.asdict(stage_filter).items() if flag not in _FLAGS_FOR_ANY_RUN)


def _refuse_named_tests(request: RunRequest) -> None:
    tests = request.tests
    if tests.suites or tests.command or tests.logs:
        raise UsageError("a workflow's stages name their own suites and commands", "Drop --suite, --log and `--`.")


def _run_shard(plan_file: Path, name: str, request: RunRequest, output: "Output", progress: "Progress") -> "Report":
    from ci_tool.cli.ineffective_options import ineffective_beside_plan, ineffective_for_workflow, refuse_if_typed
    from ci_tool.workflow.plan import Plan
    from ci_tool.workflow.shard import run_shard

    plan = Plan.load(plan_file)
    shard = plan.shard(name)
    refuse_if_typed(ineffective_for_workflow(plan, request) | ineffective_beside_plan(plan, request))
    return run_shard(plan, shard, request, output, progress)


def _run_workflow(
    name: str | None, stage_filter: StageFilter, request: RunRequest, output: "Output", progress: "Progress"
) -> "Report":
    from ci_tool.cli.ineffective_options import ineffective_for_wheel, ineffective_for_workflow, refuse_if_typed
    from ci_tool.workflow.locally import plan_locally, run_workflow

    request = with_project_settings(request)
    plan = plan_locally(name, stage_filter, request)
    request = dataclasses.replace(request, wheel=with_default_spec(request.wheel, plan.spec))
    refuse_if_typed(ineffective_for_wheel(request.wheel) | ineffective_for_workflow(plan, request))
    if was_typed("gate"):  # its default must not overrule the workflow
        plan.gate = request.policy.gate
    return run_workflow(plan, request, output, progress)


def _run_without_workflow(request: RunRequest, output: "Output", progress: "Progress") -> "Report":
    from ci_tool.bisect.bisection import run_and_bisect
    from ci_tool.cli.ineffective_options import ineffective_for_run, ineffective_for_wheel, refuse_if_typed

    refuse_if_typed(ineffective_for_wheel(request.wheel) | ineffective_for_run(request))
    return run_and_bisect(with_project_settings(request), output, progress)
