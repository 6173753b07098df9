"""Refuses an option that the rest of the command line leaves without effect.

Most functions here return the reason for each option that would have no effect, by the name of its parameter. Only
an option that was typed is then refused, because a variable or a workflow sets its value for many commands at once.
"""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import click

from ci_tool.base import redact
from ci_tool.base.errors import UsageError
from ci_tool.base.levels import LEVELS, Level
from ci_tool.base.machine import inspect_machine
from ci_tool.base.spec import parse_spec
from ci_tool.base.text import read_text
from ci_tool.base.wheel_options import WheelOptions
from ci_tool.cli.options import was_typed
from ci_tool.config.project import rule_files, waiver_files
from ci_tool.run.default_run import names_nothing
from ci_tool.run.jobs import plan_jobs
from ci_tool.run.request import NO_BASELINE, ConfigOptions, RunRequest
from ci_tool.workflow.plan import Plan
from ci_tool.workflow.plan_secrets import withhold_in_file

# The parameters that a stage has no use for if it installs nothing and only reads source.
_ONLY_FOR_TESTS = (
    "accept_needs_gpu",
    "arch",
    "bisect",
    "compare_speed",
    "constraints",
    "cuda",
    "extra",
    "jobs",
    "kernels",
    "prebuilt",
    "require_kernels",
    "requirements",
    "speed_threshold",
    "test_timeout",
    "torch_index_url",
)


def refuse_if_typed(reasons: Mapping[str, str]) -> None:
    """Raise a UsageError for the first of these parameters that the command line gives."""
    for parameter in click.get_current_context().command.params:
        if parameter.name in reasons and was_typed(parameter.name):
            flag = parameter.opts[-1]
            raise UsageError(f"{flag} has no effect: {reasons[parameter.name]}", f"Leave out {flag}.")


def ineffective_for_wheel(wheel: WheelOptions) -> dict[str, str]:
    """Return the options that this spec has no use for."""
    spec = parse_spec(wheel.flashinfer)
    if spec.kind == "nightly" and not spec.is_exact:
        return {}
    return {"stale_days": "only the spec `nightly` can be stale"}


def ineffective_for_run(request: RunRequest) -> dict[str, str]:
    """Return the options that a run without a workflow has no use for."""
    levels = _levels_allowed_by(request)
    # Inspecting the machine takes time, and matters only for --kernels and --jobs. A run that names no tests has a use
    # for both on any machine, since without a GPU it adds the smoke suite at emulate.
    has_build_options = request.kernels.store or request.kernels.jobs
    if request.tests.level == "auto" and has_build_options and not names_nothing(request):
        levels = [inspect_machine().auto_level]
    return _ineffective_at(levels, request.policy.baseline) | _ineffective_without_a_workflow(request)


def ineffective_for_bisect(request: RunRequest) -> dict[str, str]:
    """Return the options that a bisection has no use for. Under `--level auto` it may use any level."""
    reasons = {"stale_days": "a bisection takes nightlies of any age"}
    return (
        reasons | _ineffective_at(_levels_allowed_by(request), baseline=None) | _ineffective_without_a_workflow(request)
    )


def ineffective_for_workflow(plan: Plan, request: RunRequest) -> dict[str, str]:
    """Return the options that no stage of the plan has a use for, so that all shards can share one command line."""
    testing_stages = [planned for planned in plan.stages if not planned.stage.impact]
    if not testing_stages:
        return dict.fromkeys(_ONLY_FOR_TESTS, "the stages only read source")
    if request.tests.level == "auto":
        levels = [planned.capabilities for planned in testing_stages]
    else:
        levels = [LEVELS[request.tests.level]]
    reasons = _ineffective_at(levels, request.policy.baseline or plan.baseline)
    if not request.speed.compare_speed and not any(planned.stage.compare_speed for planned in testing_stages):
        reasons["speed_threshold"] = "it is for --compare-speed, and no stage has compare_speed"
    return reasons


def ineffective_beside_plan(plan: Plan, request: RunRequest) -> dict[str, str]:
    """Return the options that a stored plan overrules. One that agrees with the plan is not among them."""
    reasons = {"stale_days": "the plan has chosen the wheel", "keywords": "the plan has chosen the tests"}
    if plan.candidate and not _names_the_planned_wheel(request.wheel.flashinfer, plan):
        reasons["flashinfer"] = f"the plan has chosen FlashInfer {plan.candidate.version}"
    if request.policy.gate != plan.gate:
        reasons["gate"] = f"the plan's gate is {plan.gate}"
    for name, paths in _files_by_parameter(request.config).items():
        for path in paths:
            if not _is_in_plan(path, plan):
                reasons[name] = f"a shard takes its rules and waivers from the plan, which was made without {path}"
    return reasons


def ineffective_for_matrix() -> dict[str, str]:
    """Return the options that `plan --matrix` has no use for unless it also writes the plan."""
    return dict.fromkeys(("flashinfer", "index_url", "rules", "waivers"), "only the plan of --out holds it")


def ineffective_for_impact(specs: Sequence[str]) -> dict[str, str]:
    """Return the options that `impact` has no use for, given the specs of --from and --to."""
    kinds = {parse_spec(spec).kind for spec in specs}
    reasons = {}
    if "pinned" not in kinds:
        reasons["project"] = "neither --from nor --to is `pinned`"
    if kinds <= {"wheel", "installed"}:
        reasons["index_url"] = "neither --from nor --to is looked up in an index"
    return reasons


def _ineffective_without_a_workflow(request: RunRequest) -> dict[str, str]:
    reasons = {}
    if request.tests.accept_needs_gpu and not any(job.accepts_needs_gpu for job in plan_jobs(request)):
        reasons["accept_needs_gpu"] = "it is for your own tests, and this run has only built-in suites"
    if not request.speed.compare_speed:
        reasons["speed_threshold"] = "it is for --compare-speed"
    return reasons


def _levels_allowed_by(request: RunRequest) -> list[Level]:
    if request.tests.level == "auto":
        return list(LEVELS.values())
    return [LEVELS[request.tests.level]]


def _ineffective_at(levels: Collection[Level], baseline: str | None) -> dict[str, str]:
    """Return the options that have no use at any of these levels, or with this baseline."""
    reasons: dict[str, str] = {}
    if not any(level.builds for level in levels):
        reasons |= dict.fromkeys(("kernels", "jobs"), "this run is at the host level, which builds no kernel")
    if all(level.emulates for level in levels):
        reasons["prebuilt"] = "upstream's kernels hold machine code and no PTX, so they cannot be used at emulate"
    if all(level.computes for level in levels):
        reasons["accept_needs_gpu"] = "it is for the levels at which no kernel runs, host and compile"
    if baseline == NO_BASELINE:
        reasons["bisect"] = "it searches from the baseline on, and this run has none"
        reasons["compare_speed"] = "it needs a baseline, and this run has none"
    return reasons


def _names_the_planned_wheel(spec_text: str, plan: Plan) -> bool:
    assert plan.candidate
    spec = parse_spec(spec_text)
    if spec.url:  # a plan holds it without its credentials and its `#sha256=`
        return redact.url(spec.url).partition("#")[0] == plan.candidate.url
    return spec_text == plan.spec or str(spec.version) == plan.candidate.version


def _files_by_parameter(config: ConfigOptions) -> dict[str, Sequence[Path]]:
    """Return the files of rules and waivers that each parameter names."""
    files: dict[str, Sequence[Path]] = {"rules": config.rules, "waivers": config.waivers}
    if config.folder:
        files["config"] = [*rule_files(config.folder, ()), *waiver_files(config.folder, ())]
    return files


def _is_in_plan(path: Path, plan: Plan) -> bool:
    """Whether the plan holds this file's text, under whatever name."""
    planned_texts = {*plan.rules.values(), *plan.waivers.values()}
    text = read_text(path)
    return text in planned_texts or withhold_in_file(text) in planned_texts
