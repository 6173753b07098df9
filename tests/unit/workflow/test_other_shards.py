"""Which reports spare a shard its bisection."""

import json

import pytest

from ci_tool.workflow.other_shards import bisected_by_others
from ci_tool.workflow.plan import Plan
from harness import reports

STAGE = {"name": "S", "suites": ["a"], "shards": 2}
PLAN = Plan(workflow="nightly", stages=[{"stage": STAGE, "indexes": [1, 2], "level": "host"}])


@pytest.mark.parametrize(
    ("folder", "shard", "plan_id", "bisection", "causes"),
    [
        ("S-1", "S-1", PLAN.id, {}, {"c1", "alias"}),
        ("downloaded/shard-S-1", "S-1", PLAN.id, {}, {"c1", "alias"}),
        ("S-1", "S-1", PLAN.id, None, set()),
        ("S-1", "S-1", "a" * 64, {}, set()),
        ("first-attempt", "S-2", PLAN.id, {}, set()),
    ],
)
def test_only_a_bisection_by_another_shard_of_this_plan_counts(tmp_path, folder, shard, plan_id, bisection, causes):
    failure = reports.failure(aliases=["alias"], bisection=bisection)
    report = reports.report(1, failure, plan_id=plan_id, shards=[PLAN.shard(shard).info().model_dump()])
    for name, text in {folder: json.dumps(report), "damaged": "{"}.items():
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "report.json").write_text(text)
    assert bisected_by_others(PLAN, PLAN.shard("S-2"), tmp_path / "out") == causes
