"""Finds what the other shards of a plan have bisected, from their reports near this shard's output folder."""

import contextlib
from pathlib import Path

from ci_tool.base.errors import CannotTest
from ci_tool.report.reading import read_report
from ci_tool.workflow.plan import Plan, Shard

# A folder beside the shard's own holds one report, or else a folder for each, as downloaded artifacts do.
_REPORTS = ("*/report.json", "*/*/report.json")


def bisected_by_others(plan: Plan, shard: Shard, out: Path) -> set[str]:
    """Return the ids of the causes that have a bisection in another shard's report."""
    plan_id = plan.id
    causes: set[str] = set()
    files = (file for pattern in _REPORTS for file in out.resolve().parent.glob(pattern))
    for file in files:
        with contextlib.suppress(CannotTest, OSError):  # at worst, a cause is bisected again
            report = read_report(file) if file.is_file() else None
            # This shard's report from an earlier attempt is about to be replaced, and its bisections with it.
            if report and report.plan_id == plan_id and report.is_single_shard and report.shards[0].name != shard.name:
                causes.update(cause for failure in report.failures if failure.bisection for cause in failure.ids)
    return causes
