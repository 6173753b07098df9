"""Adds up the contents of the reports that a merge has accepted."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from ci_tool.base.gate import Gate
from ci_tool.base.levels import LevelName
from ci_tool.report.combining import in_order
from ci_tool.report.model import (
    Failure,
    KernelCounts,
    Measurement,
    Report,
    ShardInfo,
    StageInfo,
    StepTime,
    WheelInfo,
    combine_waiver_uses,
    highest_level,
)
from ci_tool.run.joining import join
from ci_tool.workflow.merge_checks import ExpectedRun

_T = TypeVar("_T")


@dataclass(frozen=True)
class ReportToMerge:
    """The report of a shard, of a run without a workflow, or of an earlier merge."""

    report: Report
    folder: Path  # which holds it and its logs, relative to the merged report's folder

    @property
    def name(self) -> str:
        """What messages call it: its shards, or else its folder."""
        return ", ".join(shard.name for shard in self.report.shards) or str(self.folder)


def add_up(header: Report, parts: Sequence[ReportToMerge], expected: ExpectedRun) -> Report:
    """Return the header with the shards, jobs, tests and failures of all the parts."""
    reports = [_with_baseline_versions(part.report) for part in parts]
    level = highest_level(report.level for report in reports)
    ranked = _most_telling_first(reports, level)
    fields = {
        "started": min((report.started for report in reports), default=header.started),
        "level": level,
        "arch": _common_arch(reports, level),
        "gate": expected.gate or _loosest_gate(reports),
        # A report has room for only one of each of these.
        "candidate": _with_wheel_commit(header.candidate, ranked),
        "spec": header.spec or _first(report.spec for report in ranked),
        "workflow": header.workflow or _first(report.workflow for report in ranked),
        "environment": _first(report.environment for report in ranked),
        "baseline": _first(report.baseline for report in ranked),
        "changes": _first(report.changes for report in ranked),
        # These are gathered from all.
        "shards": [shard for report in reports for shard in _shards_with_results(report, expected)],
        "stages": [job for part in parts for job in _jobs_of(part)],
        "tests": [test for report in reports for test in report.tests],
        "failures": _merge_failures(reports),
        "waivers": combine_waiver_uses(report.waivers for report in reports),
        "kernels": _total_kernels(reports),
        "steps": _total_steps(reports),
        "warnings": _unique(report.warnings for report in (header, *reports)),
        "partial": _unique(report.partial for report in (header, *reports)),
        "conflicts": _unique(report.conflicts for report in reports),
    }
    return header.model_copy(update=fields)


def _with_baseline_versions(report: Report) -> Report:
    """Return the report with its baseline's version in each measurement, since another part may have had another."""
    if not report.baseline:
        return report

    def named(measurement: Measurement) -> Measurement:
        return measurement.model_copy(update={"baseline_version": report.baseline_of(measurement)})

    tests = [test.model_copy(update={"measurements": list(map(named, test.measurements))}) for test in report.tests]
    failures = [
        failure.model_copy(update={"measurement": failure.measurement and named(failure.measurement)})
        for failure in report.failures
    ]
    return report.model_copy(update={"tests": tests, "failures": failures})


def _most_telling_first(reports: Sequence[Report], highest: LevelName | None) -> list[Report]:
    """Put those that failed first, then those at the highest level, and last those that reached no level."""
    return sorted(reports, key=lambda report: (report.verdict != "fail", report.level != highest, report.level is None))


def _common_arch(reports: Sequence[Report], level: LevelName | None) -> str | None:
    """Return the arch of the reports at this level, or None if they differ."""
    arches = {report.arch for report in reports if report.level == level}
    return arches.pop() if len(arches) == 1 else None


def _loosest_gate(reports: Sequence[Report]) -> Gate:
    if any(report.gate == "regressions" for report in reports):
        return "regressions"
    return "all"


def _with_wheel_commit(candidate: WheelInfo | None, reports: Sequence[Report]) -> WheelInfo | None:
    """Return the wheel with FlashInfer's commit, which a run that has imported it may know and a plan may not."""
    if candidate is None:
        return None
    # A report that ended in an error is accepted whichever wheel it names.
    commit = _first(report.candidate.commit for report in reports if report.candidate and report.verdict != "error")
    return candidate.model_copy(update={"commit": commit or candidate.commit})


def _shards_with_results(report: Report, expected: ExpectedRun) -> list[ShardInfo]:
    """Return a report's shards, each with its verdict. What the plan says of a shard overrules its own report."""
    if len(report.shards) != 1:  # an earlier merge has filled them in, or the run had no workflow
        return report.shards
    [reported] = report.shards
    planned = expected.shard(reported.name) or reported
    fields = {
        "verdict": report.verdict,
        "level": report.level,
        "arch": report.arch,
        # The shard's command line may have had --flashinfer-optional.
        "flashinfer_optional": planned.flashinfer_optional or reported.flashinfer_optional,
    }
    return [planned.model_copy(update=fields)]


def _jobs_of(part: ReportToMerge) -> list[StageInfo]:
    """Return a report's jobs, each with its own level and arch, and a path to its log from the merged report."""
    report = part.report
    jobs = []
    for job in report.stages:
        fields = {
            "log": str(part.folder / job.log),
            "level": job.level or report.level,
            "arch": job.arch or report.arch,
        }
        jobs.append(job.model_copy(update=fields))
    return jobs


def _merge_failures(reports: Sequence[Report]) -> list[Failure]:
    """Return one entry for each cause, whichever shards have seen it."""
    return in_order(join(_with_origin(failure, report) for report in reports for failure in report.failures))


def _with_origin(failure: Failure, report: Report) -> Failure:
    """Return the failure with the names of the shards and the jobs in which it was seen."""
    shards = failure.shards
    if len(report.shards) == 1:
        shards = [report.shards[0].name]
    parts = [_with_origin(part, report) for part in failure.parts]
    return failure.model_copy(update={"shards": shards, "stages": failure.stages or shards, "parts": parts})


def _total_kernels(reports: Sequence[Report]) -> KernelCounts | None:
    total = None
    for report in reports:
        if report.kernels:
            total = report.kernels.plus(total)
    return total


def _total_steps(reports: Sequence[Report]) -> list[StepTime]:
    seconds: dict[str, float] = defaultdict(float)
    for report in reports:
        for step in report.steps:
            seconds[step.name] += step.seconds
    return [StepTime(name=name, seconds=round(total, 3)) for name, total in seconds.items()]


def _first(values: Iterable[_T | None]) -> _T | None:
    """Return the first value that is set."""
    return next(filter(None, values), None)


def _unique(lists: Iterable[list[str]]) -> list[str]:
    """Return the texts of all the lists in order, each once."""
    return list(dict.fromkeys(text for texts in lists for text in texts))
