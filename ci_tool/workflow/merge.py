"""Makes one report of the shards' reports. Anything that is missing, or belongs to another run, rules out a pass.

`merge_checks.py` decides which reports count and what is missing, and `merge_totals.py` adds up those that count.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from ci_tool.base.errors import ExitCode
from ci_tool.history.migration import migrate_reports
from ci_tool.report.model import ErrorInfo, Report
from ci_tool.workflow.merge_checks import (
    ExpectedRun,
    cuda_disagreements,
    missing_shards,
    reason_to_refuse,
    stage_problems,
)
from ci_tool.workflow.merge_totals import ReportToMerge, add_up
from ci_tool.workflow.plan import Plan

_DEFAULT_HINT = "See those shards' jobs, and run them again."
_PLAN_IS_UNKNOWN = "these reports do not list their plan's shards, so a lost stage shows only with --plan"


def merge(
    parts: Sequence[ReportToMerge], plan: Plan | None, *, unreadable: Sequence[str] = (), excused: Collection[str] = ()
) -> Report:
    """Return the merged report, with its verdict. `unreadable` has a message for each report that could not be read.

    Without a plan, the newest reports say what to expect. Of two reports that cannot both count, the older is refused.
    `excused` names the planned shards that need no report, since -k has left them no test.
    """
    newest_first = sorted(parts, key=lambda part: part.report.started.timestamp(), reverse=True)
    expected = ExpectedRun.of(plan, [part.report for part in newest_first])
    expected = replace(expected, shards=[shard for shard in expected.shards if shard.name not in excused])
    problems = list(unreadable)  # the reasons why something was not tested

    accepted: list[ReportToMerge] = []
    for part in newest_first:
        reason = reason_to_refuse(part.report, expected, [newer.report for newer in accepted])
        if reason:
            problems.append(f"the report of {part.name} is refused: {reason}")
        else:
            accepted.append(part)
    position_in_plan = {shard.name: position for position, shard in enumerate(expected.shards)}
    accepted.sort(key=lambda part: (position_in_plan.get(part.name, 0), part.folder))
    problems += [_describe_error(part) for part in accepted if part.report.verdict == "error"]

    merged = _combine(accepted, plan, expected)
    if plan:
        disagreements = cuda_disagreements(plan, [part.report for part in accepted])
        merged = merged.model_copy(update={"warnings": [*disagreements, *merged.warnings]})
    missing = missing_shards(merged.shards, expected)
    if missing:
        merged = merged.model_copy(update={"shards": [*merged.shards, *missing]})
        problems.append(f"no report from {', '.join(shard.name for shard in missing)}")
    problems += stage_problems(merged)
    if not parts and not problems:
        problems.append("there is no report to merge")
    return _with_verdict(merged, [part.report for part in accepted], problems)


def _describe_error(part: ReportToMerge) -> str:
    if part.report.error:
        return f"{part.name}: {part.report.error.message}"
    return f"{part.name}: it has no verdict"


def _combine(parts: Sequence[ReportToMerge], plan: Plan | None, expected: ExpectedRun) -> Report:
    """Return the report of the whole run, as yet without a verdict."""
    header = _header(parts, plan, expected)
    # Reports of an older ci-tool name the same causes by other ids.
    migrated = migrate_reports([part.report for part in parts])
    if migrated.has_old_ids:
        header = header.model_copy(update={"cause_scheme": 1})
    parts = [ReportToMerge(report, part.folder) for report, part in zip(migrated.reports, parts, strict=True)]
    return add_up(header, parts, expected)


def _header(parts: Sequence[ReportToMerge], plan: Plan | None, expected: ExpectedRun) -> Report:
    """Return what the merged report says of the run as it was planned."""
    header = Report(
        candidate=expected.wheel, commit=expected.commit, plan_id=expected.plan_id, planned_shards=expected.shards
    )
    if plan:
        fields = {
            "spec": plan.spec,
            "workflow": plan.workflow,
            "partial": plan.partial,
            "warnings": plan.warnings,
            "skipped_versions": plan.skipped_versions,
        }
        return header.model_copy(update=fields)
    # A report with several shards was merged before, and that merge has already said what it could not know.
    was_merged_before = any(len(part.report.shards) > 1 for part in parts)
    if expected.plan_id and not expected.shards and not was_merged_before:
        return header.model_copy(update={"partial": [_PLAN_IS_UNKNOWN]})
    return header


def _with_verdict(merged: Report, reports: Sequence[Report], problems: Sequence[str]) -> Report:
    """Decide: one shard that failed makes a fail, and otherwise one problem makes an error."""
    if any(report.verdict == "fail" for report in reports):
        warnings = [*merged.warnings, *(f"Not tested: {problem}" for problem in problems)]
        return merged.model_copy(update={"verdict": "fail", "exit_code": ExitCode.FAILED, "warnings": warnings})
    if not problems:
        return merged.model_copy(update={"verdict": "pass", "exit_code": ExitCode.PASSED})

    exit_code = ExitCode.CANNOT_TEST
    hint = _DEFAULT_HINT
    for report in reports:
        if report.error:  # the first shard with an error knows best what to do
            hint = report.error.hint
            if report.exit_code == ExitCode.USAGE:
                exit_code = ExitCode.USAGE
            break
    error = ErrorInfo(message="; ".join(problems), hint=hint)
    return merged.model_copy(update={"verdict": "error", "exit_code": exit_code, "error": error})
