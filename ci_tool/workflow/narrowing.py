"""Fits a plan to `run -k`, which runs only some of its tests."""

from ci_tool.base.errors import UsageError
from ci_tool.workflow.plan import Plan, PlannedStage


def narrow_to_suites(plan: Plan) -> None:
    """Keep only the stages that have tests to select from, each as one shard that may pass with any number of them."""
    with_suites = [planned for planned in plan.stages if planned.stage.suites]
    if not with_suites:
        raise UsageError("-k has no effect: no selected stage has suites", "Leave out -k.")
    others = [planned.stage.name for planned in plan.stages if not planned.stage.suites]
    plan.warnings += [f"{name} is left out: -k selects only among suites." for name in others]
    plan.stages = [_as_one_shard(planned) for planned in with_suites]


def _as_one_shard(planned: PlannedStage) -> PlannedStage:
    stage = planned.stage
    changes = {"shards": 1, "min_passed": 0, "timeout_minutes": stage.timeout_minutes * stage.shards}
    return planned.model_copy(update={"stage": stage.model_copy(update=changes), "indexes": [1]})
