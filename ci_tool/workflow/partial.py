"""Tells why a pass of a plan would not stand for its whole workflow. Such a pass is shown as "Partly Tested"."""

from collections.abc import Sequence

from ci_tool.base import suites
from ci_tool.config.runners import suspect_key
from ci_tool.config.settings import Settings, runner_key
from ci_tool.config.stages import WorkflowStage
from ci_tool.workflow.plan import PlannedStage
from ci_tool.workflow.stage_files import canonical_suite_name

# A planned stage may differ from a required one in these keys. It may have more suites, a higher `min_passed`, a higher
# level or a comparison of speed, which are compared on their own. The other keys do not change what is tested.
_KEYS_THAT_MAY_DIFFER = {
    "suites",
    "min_passed",
    "level",
    "compare_speed",
    "speed_threshold",
    "shards",
    "compile_shards",
    "runner",
    "container_cache",
    "timeout_minutes",
}


def partial_reasons(planned_stages: Sequence[PlannedStage], required: Sequence[WorkflowStage]) -> list[str]:
    """Name the required stages that do not run in full, and any stage that runs below its level."""
    by_name = {planned.stage.name: planned for planned in planned_stages}
    reasons = []

    incomplete = [stage.name for stage in required if not _runs_in_full(stage, by_name.get(stage.name))]
    if incomplete:
        reasons.append(f"{', '.join(incomplete)} not run in full")

    lowered = []
    for stage in [*required, *(planned.stage for planned in planned_stages)]:
        planned = by_name.get(stage.name)
        if planned and not planned.capabilities.covers(stage.demanded_level):
            lowered.append(stage.name)
    if lowered:
        reasons.append(f"{', '.join(dict.fromkeys(lowered))} at a lower level")
    return reasons


def mistaken_runner_reasons(
    without_runner: Sequence[WorkflowStage], settings: Settings, project_stages: Sequence[WorkflowStage]
) -> list[str]:
    """Name the stages that seem to lack a runner only through a slip in config.yaml."""
    reasons = []
    for stage in without_runner:
        key = suspect_key(stage, settings, project_stages)
        if key:
            reasons.append(
                f"{stage.name} has no runner, and the key {key} in config.yaml may be meant for {runner_key(stage)}"
            )
    return reasons


def _runs_in_full(required: WorkflowStage, planned: PlannedStage | None) -> bool:
    """Whether the planned stage runs all that the required one does, in the same way.

    They can differ under --post-merge, where a stage of post-merge stands in for pre-merge's of the same name.
    """
    if planned is None:
        return False
    stage = planned.stage
    return (
        len(planned.indexes) == stage.shards
        and stage.model_dump(exclude=_KEYS_THAT_MAY_DIFFER) == required.model_dump(exclude=_KEYS_THAT_MAY_DIFFER)
        and _suites_of(stage) >= _suites_of(required)
        and stage.min_passed >= required.min_passed
        and _compares_speed_as(stage, required)
    )


def _compares_speed_as(stage: WorkflowStage, required: WorkflowStage) -> bool:
    if not required.compare_speed:
        return True
    return stage.compare_speed and stage.speed_threshold == required.speed_threshold


def _suites_of(stage: WorkflowStage) -> set[str]:
    names = {canonical_suite_name(suite) for suite in stage.suites}
    if suites.ALL in names:
        return names.union(suites.IN_ALL) - {suites.ALL}
    return names
