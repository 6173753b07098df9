"""Makes a plan of the selected stages that can run, and refuses a selection that comes to nothing."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ci_tool.base import redact
from ci_tool.base.arches import can_imitate
from ci_tool.base.errors import CannotTest, UsageError
from ci_tool.config.runners import all_stages, check_runners
from ci_tool.config.settings import Settings
from ci_tool.config.stages import WorkflowStage
from ci_tool.workflow.flags import StageFilter
from ci_tool.workflow.partial import mistaken_runner_reasons, partial_reasons
from ci_tool.workflow.placement import Placement, at_level
from ci_tool.workflow.plan import Plan, PlannedStage
from ci_tool.workflow.plan_secrets import remember_secrets
from ci_tool.workflow.selection import Selection, StageCatalog, load_catalog, select_shards
from ci_tool.workflow.stage_files import runs_built_in_tests, shadowed_suite


def make_plan(
    name: str | None, stage_filter: StageFilter, config: Path | None, settings: Settings, placement: Placement
) -> Plan:
    """Return the plan for a workflow, as yet without a wheel. `name` is the value of --workflow."""
    catalog = load_catalog(name, config, post_merge=stage_filter.post_merge)
    workflow = catalog.workflow
    for stage in catalog.stages.values():
        remember_secrets(stage)
    redact.remember_url(workflow.baseline or "")
    selection = select_shards(catalog, stage_filter)

    project_stages = []  # of all the workflows, since any of them may be what a runner is for
    if placement.uses_runners and settings.runners:
        project_stages = [*catalog.stages.values(), *all_stages(config)]
        check_runners(config, project_stages)

    selected = [stage for stage in catalog.stages.values() if selection.indexes_of(stage)]
    # A GPU stage that is moved to a lower level still runs after those that never needed a GPU.
    selected.sort(key=lambda stage: stage.needs_gpu)
    left_out = _stages_left_out(selected, selection, placement)
    planned_stages = []
    for stage in selected:
        if stage.name not in left_out:
            planned_stages += _plan_stage(stage, selection.indexes_of(stage), settings, placement)
    _check_not_empty(planned_stages, stage_filter, left_out)
    _check_each_term(planned_stages, selection, left_out)

    required = _required_stages(catalog, left_out)
    partial = []
    if placement.uses_runners:  # a project need not own every GPU that a workflow names
        without_runner = [stage for stage in required if placement.obstacle(stage)]
        required = [stage for stage in required if stage not in without_runner]
        partial = mistaken_runner_reasons(without_runner, settings, project_stages)

    return Plan(
        workflow=name if name and Path(name).is_file() else workflow.name,
        fail_fast=workflow.fail_fast and not stage_filter.disable_fail_fast,
        gate=workflow.gate,
        bisect=workflow.bisect,
        spec=workflow.flashinfer,
        baseline=workflow.baseline,
        stages=planned_stages,
        partial=[*partial, *partial_reasons(planned_stages, required)],
        warnings=[*left_out.values(), *_shadowing_warnings(planned_stages)],
    )


def _stages_left_out(selected: Sequence[WorkflowStage], selection: Selection, placement: Placement) -> dict[str, str]:
    """Return a warning for each stage that cannot run, by its name. Raise if a flag names such a stage exactly."""
    warnings = {}
    for stage in selected:
        obstacle = placement.obstacle(stage) or _emulator_obstacle(at_level(stage, placement.level_of(stage)))
        if obstacle is None:
            continue
        if selection.names_exactly(stage):
            raise CannotTest(f"stage {stage.name} cannot run: {obstacle}", "Choose other stages.")
        warnings[stage.name] = f"{stage.name} is left out: {obstacle}."
    return warnings


def _emulator_obstacle(stage: WorkflowStage) -> str | None:
    """Return why a stage that --level has moved to the emulator cannot run there, on any machine."""
    if not can_imitate(stage.demanded_level, stage.target_arch):
        return f"it is for arch {stage.target_arch}, and only sm_80 is emulated"
    if stage.demanded_level.emulates and stage.gpus > 1:
        return f"it needs {stage.gpus} GPUs, and only one is emulated"
    return None


def _plan_stage(
    stage: WorkflowStage, indexes: list[int], settings: Settings, placement: Placement
) -> list[PlannedStage]:
    """Return the stage with its level and its runner. If its kernels are built first, that stage comes before it."""
    level = placement.level_of(stage)
    runner = settings.runner_for(at_level(stage, level))
    planned = PlannedStage(stage=stage, indexes=indexes, level=level, runner=runner.labels, cuda=stage.cuda)
    if not placement.uses_runners or stage.impact:
        return [planned]
    planned.cuda = stage.cuda or runner.cuda
    if not (stage.compile_first and planned.capabilities.on_gpu):
        return [planned]
    compile_stage = _plan_compile_stage(planned, settings)
    planned.cuda = compile_stage.cuda  # which its own runner may have stated
    return [compile_stage, planned]


def _plan_compile_stage(on_gpu: PlannedStage, settings: Settings) -> PlannedStage:
    """Return the stage that builds kernels on CPU runners for the selected shards of a GPU stage."""
    stage = on_gpu.stage
    is_selected_in_part = len(on_gpu.indexes) < stage.shards
    if is_selected_in_part and stage.compile_shards is None and not runs_built_in_tests(stage):
        # The project's own tests are then dealt alike at every level, so each selected shard can be built for alone.
        count = stage.shards
        indexes = on_gpu.indexes
    else:
        # These tests are dealt by their modules, so any compile shard may build for any GPU shard.
        count = stage.compile_shards or 1
        indexes = list(range(1, count + 1))
    compile_stage = stage.compile_stage(count)
    runner = settings.runner_for(compile_stage)
    cuda = on_gpu.cuda or runner.cuda
    return PlannedStage(
        stage=compile_stage,
        indexes=indexes,
        level="compile",
        runner=runner.labels,
        cuda=cuda,
        deals_own_tests=stage.compile_shards is not None,
    )


def _check_not_empty(
    planned_stages: Sequence[PlannedStage], stage_filter: StageFilter, left_out: Mapping[str, str]
) -> None:
    """Raise if no stage is planned, or if multi-GPU stages were asked for and none is."""
    what = "stage"
    if stage_filter.add_multi_gpu_test or stage_filter.only_multi_gpu_test:
        what = "multi-GPU stage"
        planned_stages = [planned for planned in planned_stages if planned.stage.gpus > 1]
    if planned_stages:
        return
    if left_out:
        raise CannotTest(f"no {what} of this selection can run", " ".join(left_out.values()))
    raise UsageError(f"no {what} is selected", "`ci-tool plan` lists a workflow's stages.")


def _check_each_term(planned_stages: Sequence[PlannedStage], selection: Selection, left_out: Mapping[str, str]) -> None:
    """Raise unless each name, pattern and GPU type that was given has brought a stage into the plan."""
    planned_names = {planned.stage.name for planned in planned_stages}
    for term in selection.terms:
        if term.stages & planned_names:
            continue
        warnings = [warning for name, warning in left_out.items() if name in term.stages]
        if warnings:
            raise CannotTest(f"no stage of {term} can run", " ".join(warnings))
        raise UsageError(f"the rest of the selection leaves no stage for {term}", "Drop it, or widen the selection.")


def _required_stages(catalog: StageCatalog, left_out: Mapping[str, str]) -> list[WorkflowStage]:
    """Return what a full pass stands for: the workflow's demands, and any other selected stage that cannot run."""
    required_names = {stage.name for stage in catalog.required}
    return [*catalog.required, *(catalog.stages[name] for name in left_out if name not in required_names)]


def _shadowing_warnings(planned_stages: Sequence[PlannedStage]) -> list[str]:
    """Return a warning for each suite name under which the project's tests replace built-in ones."""
    warnings = []
    for suite in dict.fromkeys(suite for planned in planned_stages for suite in planned.stage.suites):
        shadowed = shadowed_suite(suite)
        if shadowed:
            warnings.append(f"The suite {shadowed.message}. {shadowed.hint}")
    return warnings
