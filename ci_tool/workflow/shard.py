"""Runs one shard of a plan: checks the commit, sets the stage's variables, runs its setup, and then its tests."""

import contextlib
import functools
import os
import shlex
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from ci_tool.base.errors import CannotTest, UsageError
from ci_tool.base.levels import LEVELS
from ci_tool.base.process import describe_exit, stream
from ci_tool.base.progress import Progress
from ci_tool.bisect.bisection import run_and_bisect
from ci_tool.report.model import Report
from ci_tool.report.output import Output
from ci_tool.run.context import requested_arch
from ci_tool.run.request import RunRequest
from ci_tool.workflow.other_shards import bisected_by_others
from ci_tool.workflow.plan import Plan, Shard
from ci_tool.workflow.plan_inputs import checked_out_commit
from ci_tool.workflow.plan_secrets import remember_secrets, restore_secrets
from ci_tool.workflow.shard_request import request_for_shard

# These variables say where the other programs that a run starts keep their caches.
_OTHER_CACHES = (
    "XDG_CACHE_HOME",
    "PIP_CACHE_DIR",
    "CUDA_CACHE_PATH",
    "TRITON_CACHE_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "TORCH_EXTENSIONS_DIR",
)


def run_shard(plan: Plan, shard: Shard, command_line: RunRequest, output: Output, progress: Progress) -> Report:
    """Run one shard, and return its report. `command_line` holds the options that were given beside the plan."""
    shard = _with_secrets(shard, plan, command_line)
    stage = shard.stage

    identity = _identity(plan, shard, command_line)
    output.follow(lambda: identity)  # so that even a mistake in --arch is reported in this shard's name
    header = identity.model_copy(update={"partial": [*plan.partial, *_partial_reasons(shard, command_line)]})
    output.follow(lambda: header)
    _check_commit(plan, header.commit)

    deadline = time.monotonic() + stage.timeout_minutes * 60
    position = {"CI_TOOL_SHARD": str(shard.index), "CI_TOOL_SHARDS": str(stage.shards)}
    with _cache_variables(plan) as caches, _setting_variables(stage.env | caches | position):
        if stage.setup:
            _run_setup(shard, output, progress, deadline=deadline)
        request = request_for_shard(plan, shard, command_line, deadline=deadline)
        if stage.impact:
            from ci_tool.workflow.impact_stage import run_impact  # which other stages need not load

            fail_on = stage.fail_on or "breaks"
            return run_impact(Path(stage.impact), request, output, progress, header=header, fail_on=fail_on)
        by_others = functools.partial(bisected_by_others, plan, shard, output.folder)
        return run_and_bisect(request, output, progress, header=header, bisected_elsewhere=by_others)


def _with_secrets(shard: Shard, plan: Plan, command_line: RunRequest) -> Shard:
    """Return the shard with the secrets that a stored plan leaves out, and mask those from now on."""
    stage = restore_secrets(shard.stage, plan.workflow, command_line.config.folder)
    remember_secrets(stage)
    return Shard(planned=shard.planned.model_copy(update={"stage": stage}), index=shard.index)


def _identity(plan: Plan, shard: Shard, command_line: RunRequest) -> Report:
    """Return what the shard's report says however it ends: which part of which plan it is."""
    info = shard.info()
    if command_line.tests.flashinfer_optional:
        info = info.model_copy(update={"flashinfer_optional": True})
    return Report(
        workflow=plan.workflow,
        plan_id=plan.id,
        shards=[info],
        planned_shards=plan.planned_shards(),
        gate=plan.gate,
        warnings=list(plan.warnings),
        commit=checked_out_commit(),
    )


def _partial_reasons(shard: Shard, command_line: RunRequest) -> Iterator[str]:
    """Yield each way in which the command line makes the shard test less than was planned."""
    if shard.stage.impact:
        return
    level = command_line.tests.level
    if level != "auto" and not LEVELS[level].covers(shard.planned.capabilities):
        yield f"{shard.name} at a lower level"
    arch = requested_arch(command_line)
    planned_arch = shard.stage.target_arch
    if arch and planned_arch and arch != planned_arch:
        yield f"{shard.stage.name} as arch {arch}, and not {planned_arch}"


def _check_commit(plan: Plan, commit: str | None) -> None:
    if not plan.commit or commit == plan.commit:
        return
    checkout = f"commit {commit}" if commit else "no git checkout"
    raise CannotTest(f"the plan is for commit {plan.commit}, and this folder is {checkout}", "Check that commit out.")


@contextlib.contextmanager
def _cache_variables(plan: Plan) -> Iterator[dict[str, str]]:
    """Give the variables that move a pull request's caches into a temporary folder. Other plans need none.

    A later nightly job on this runner must not use files that a pull request's code could have changed.
    """
    if not plan.is_pull_request:
        yield {}
        return
    names = list(_OTHER_CACHES)
    if os.environ.get("UV_CACHE_DIR"):  # otherwise uv's store lies within ci-tool's cache
        names.append("UV_CACHE_DIR")
    with tempfile.TemporaryDirectory(dir=os.environ.get("RUNNER_TEMP"), ignore_cleanup_errors=True) as folder:
        variables = {"CI_TOOL_CACHE_DIR": os.environ.get("CI_TOOL_PULL_REQUEST_CACHE_DIR") or folder}
        yield variables | {name: f"{folder}/{name.lower()}" for name in names}


@contextlib.contextmanager
def _setting_variables(variables: Mapping[str, str]) -> Iterator[None]:
    """Set variables in this very process, so that they also hold for uv and for the search for the CUDA toolkit."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def _run_setup(shard: Shard, output: Output, progress: Progress, *, deadline: float) -> None:
    """Run the stage's `setup` command, and raise unless it succeeds in time."""
    argv = shard.stage.setup
    log = output.log("setup")
    if not shutil.which(argv[0]):
        raise UsageError(f"the setup of {shard.name} needs {argv[0]!r}, which was not found", "Correct the workflow.")
    progress.say("setup", shlex.join(argv))
    status = stream(
        argv,
        env=os.environ,
        cwd=Path.cwd(),
        log=log,
        keep_going=lambda: time.monotonic() < deadline,
        echo=progress.echo,
    )
    if status is None:
        raise CannotTest(f"the setup of {shard.name} ran past the stage's time limit", f"Read {log}.")
    if status != 0:
        raise CannotTest(f"the setup of {shard.name} {describe_exit(status)}", f"Read {log}.")
