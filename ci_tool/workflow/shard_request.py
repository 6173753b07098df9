"""Combines a plan, one of its stages and the command line into the request for a shard's run."""

import dataclasses
from pathlib import Path

from ci_tool.base import redact
from ci_tool.base.errors import UsageError
from ci_tool.base.wheel_options import WheelOptions
from ci_tool.config.stages import WorkflowStage
from ci_tool.run.request import Policy, RunRequest, ShardOptions, SpeedOptions, TestOptions
from ci_tool.workflow.plan import Plan, Shard
from ci_tool.workflow.plan_secrets import restore_baseline


def request_for_shard(plan: Plan, shard: Shard, command_line: RunRequest, *, deadline: float) -> RunRequest:
    """Return the run that a shard stands for.

    The plan settles the wheel and the gate. The command line adds to the stage's lists of packages, and otherwise
    wins over the stage.
    """
    stage = shard.stage
    request = RunRequest(
        wheel=_wheel_options(plan, shard, command_line.wheel),
        tests=_test_options(stage, command_line.tests),
        kernels=dataclasses.replace(command_line.kernels, prebuilt=command_line.kernels.prebuilt or stage.prebuilt),
        config=command_line.config,
        policy=_policy(plan, command_line.policy, command_line.config.folder),
        speed=_speed_options(plan, stage, command_line.speed),
        shard=_shard_options(plan, shard, deadline),
    )
    if command_line.tests.level == "auto":
        return request.at_level(shard.planned.level)
    return request.at_level(command_line.tests.level)


def _wheel_options(plan: Plan, shard: Shard, given: WheelOptions) -> WheelOptions:
    assert plan.candidate
    stage = shard.stage
    for name in (*stage.requirements, *stage.constraints):
        if not Path(name).is_file():
            raise UsageError(f"stage {stage.name} names {name}, which does not exist", "Correct the workflow.")

    spec = plan.exact_spec
    # A plan holds a wheel's URL without its password. The command line may give the same URL with it.
    if "://" in given.flashinfer and redact.url(given.flashinfer) == plan.exact_spec:
        spec = given.flashinfer
    project = given.project
    if project is None and plan.pin_file:
        project = Path(plan.pin_file)

    return dataclasses.replace(
        given,
        flashinfer=spec,
        sha256=plan.candidate.sha256,
        index_url=given.index_url or plan.index_url,
        project=project,
        python=given.python or stage.python,
        layer=given.layer or stage.layer,
        cuda=given.cuda or shard.planned.cuda,
        torch=given.torch or stage.torch,
        extra=(*stage.extra, *given.extra),
        requirements=(*map(Path, stage.requirements), *given.requirements),
        constraints=(*map(Path, stage.constraints), *given.constraints),
    )


def _test_options(stage: WorkflowStage, given: TestOptions) -> TestOptions:
    return TestOptions(
        arch=given.arch or stage.target_arch,
        suites=stage.suites,
        keywords=given.keywords,
        command=stage.command,
        logs=stage.logs,
        require_kernels=given.require_kernels or stage.require_kernels,
        flashinfer_optional=given.flashinfer_optional or stage.flashinfer_optional,
        accept_needs_gpu=given.accept_needs_gpu or stage.accept_needs_gpu,
        test_timeout=given.test_timeout or stage.test_timeout,
    )


def _policy(plan: Plan, given: Policy, config: Path | None) -> Policy:
    return dataclasses.replace(
        given,
        baseline=given.baseline or restore_baseline(plan.baseline, plan.workflow, config),
        gate=plan.gate,
        bisect=given.bisect or plan.bisect,
    )


def _speed_options(plan: Plan, stage: WorkflowStage, given: SpeedOptions) -> SpeedOptions:
    gpu_stage = plan.gpu_stage_of(stage)
    if gpu_stage:  # this stage only builds the modules that the other one will time
        return _speed_options(plan, gpu_stage, given).without_timing()
    return SpeedOptions(
        compare_speed=given.compare_speed or stage.compare_speed,
        speed_threshold=given.speed_threshold or stage.speed_threshold,
        is_required=given.compare_speed,
    )


def _shard_options(plan: Plan, shard: Shard, deadline: float) -> ShardOptions:
    stage = shard.stage
    gpu_stage = plan.gpu_stage_of(stage)
    return ShardOptions(
        name=shard.name,
        workflow=plan.workflow,
        index=shard.index,
        count=stage.shards,
        deals_own_tests=shard.planned.deals_own_tests,
        gpu=stage.gpu,
        gpus=stage.gpus,
        pytest_args=stage.pytest_args,
        deadline=deadline,
        stands_alone=_can_be_given_as_options(stage),
        rules=plan.rules,
        waivers=plan.waivers,
        bisected=tuple(plan.bisected),
        gpu_stage=gpu_stage.name if gpu_stage else None,
    )


def _can_be_given_as_options(stage: WorkflowStage) -> bool:
    """Whether the options of `run` can say all that the stage does, so that a repro needs no workflow."""
    if stage.setup or stage.env or stage.pytest_args:
        return False
    # A command may choose its work by CI_TOOL_SHARD, which only a workflow sets.
    return not (stage.command and stage.shards > 1)
