"""Reduces a report to the little that a history needs, so that a year of them fits in memory."""

import contextlib
import dataclasses
import datetime
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ci_tool.base.errors import CannotTest
from ci_tool.history.aliases import CurrentIds
from ci_tool.history.migration import CauseTrace, Successors, divide_tests, link_causes, trace_of
from ci_tool.history.model import RunInfo
from ci_tool.history.places import TestsByPlace
from ci_tool.history.results import ResultsByPlace, results_in
from ci_tool.history.speed import Ratios, Workload
from ci_tool.history.stand_ins import is_a_test
from ci_tool.history.wheel_order import NO_DATE, Channel, WheelAge, wheel_age
from ci_tool.report.level_summary import verdict_levels
from ci_tool.report.model import Failure, Report, WheelInfo, level_named

_DATE = re.compile(r"(?<!\d)\d{4}-\d\d-\d\d(?!\d)")  # 2026-12-01, with no further digit on either side
_NIGHTLY_SPEC = re.compile(r"^nightly|\.dev\d{8}", re.IGNORECASE)  # the word, or a nightly's version


@dataclass(frozen=True)
class SharedValues:
    """Maps each value to itself. Most nights pass the same tests, so their digests can share one copy."""

    sets: dict[frozenset[str], frozenset[str]] = field(default_factory=dict)
    workloads: dict[Workload, Workload] = field(default_factory=dict)

    def sets_of(self, by_place: TestsByPlace) -> TestsByPlace:
        """Return the same tests, in the shared copies of their sets."""
        return {place: self.sets.setdefault(tests, tests) for place, tests in by_place.items()}


@dataclass(frozen=True)
class FailureDigest:
    """One failure of one run."""

    cause: str  # its id, which `with_current_cause_ids` may have replaced
    failure: Failure  # without its tests, its stack and its parts
    tests: TestsByPlace  # those that have to pass before it is over
    trace: CauseTrace  # for linking its id with those of another cause scheme
    baseline: str | None  # of a slowdown, the version that it was seen against

    @property
    def is_infrastructure(self) -> bool:
        """Whether the machine or the network failed, which says nothing against the wheel."""
        return self.failure.owner == "infrastructure"


@dataclass(frozen=True)
class RunDigest:
    """What is kept of one report."""

    info: RunInfo  # the part that goes into the history's JSON
    path: Path  # of the report, resolved
    started: datetime.datetime  # in UTC
    wheel: WheelInfo | None
    age: WheelAge
    plan_id: str | None
    shard: str | None  # its name, if this is the report of a single shard
    merged_shards: frozenset[str]  # the names of the shards whose reports were merged into this one
    merged_folders: frozenset[Path]  # the output folders of the runs that were merged into this one
    passed_on_a_gpu: bool
    gpus: list[str]  # the types or names of its cards
    waived: int  # how many tests
    cause_scheme: int
    failures: list[FailureDigest]
    results: ResultsByPlace
    ratios: Ratios

    def has_older_wheel_than(self, other: "RunDigest") -> bool:
        """Compare two runs of one channel. A run that never got a wheel is not the older one."""
        return self.wheel is not None and self.age < other.age


def digest_report(report: Report, path: Path, shared: SharedValues) -> RunDigest:
    """Return the digest of the report that was read from `path`. Raises `CannotTest` if it has no date."""
    started = _start_time(report, path)
    results = results_in(report)
    passed = shared.sets_of(results.passed)
    has_a_gpu_pass = any(place.level.on_gpu and any(map(is_a_test, tests)) for place, tests in passed.items())
    info = _run_info(report, path, started)
    return RunDigest(
        info=info,
        path=path.resolve(),
        started=started,
        wheel=report.candidate,
        age=_age(report),
        plan_id=report.plan_id,
        shard=report.shards[0].name if report.is_single_shard else None,
        merged_shards=frozenset(shard.name for shard in report.shards if shard.verdict),
        merged_folders=_merged_folders(report, path),
        passed_on_a_gpu=report.verdict == "pass" and report.kernels_run and has_a_gpu_pass,
        gpus=_gpus(report),
        waived=report.counts["waived"],
        cause_scheme=report.cause_scheme,
        failures=[_digest_failure(*each, report) for each in zip(report.failures, results.by_failure, strict=True)],
        results=dataclasses.replace(results, passed=passed, passed_timed=shared.sets_of(results.passed_timed)),
        ratios=Ratios(report, info, shared.workloads),
    )


def with_current_cause_ids(runs: Sequence[RunDigest]) -> list[RunDigest]:
    """Return the runs, with each failure under the id that continues it in the newer reports."""
    runs = _without_scheme_1(runs)
    ids = CurrentIds(digest.failure for run in reversed(runs) for digest in run.failures)

    def renamed(digest: FailureDigest) -> FailureDigest:
        return dataclasses.replace(digest, cause=ids.of(digest.cause, digest.failure.evidence))

    return [dataclasses.replace(run, failures=list(map(renamed, run.failures))) for run in runs]


def _without_scheme_1(runs: Sequence[RunDigest]) -> list[RunDigest]:
    """Return the runs, with the failures of cause scheme 1 under the ids that continue them in the newer reports."""
    if all(run.cause_scheme == 1 for run in runs):
        return list(runs)
    old_traces = [failure.trace for run in runs if run.cause_scheme == 1 for failure in run.failures]
    new_traces = [failure.trace for run in runs if run.cause_scheme != 1 for failure in run.failures]
    links = link_causes(old_traces, new_traces)

    def migrated(run: RunDigest) -> RunDigest:
        if run.cause_scheme != 1:
            return run
        parts = [part for failure in run.failures for part in _split(failure, links.get(failure.cause, {}))]
        return dataclasses.replace(run, failures=parts)

    return [migrated(run) for run in runs]


def _split(failure: FailureDigest, successors: Successors) -> Iterator[FailureDigest]:
    """Yield a copy of an old failure for each id that some of its tests now have."""
    tests_by_cause: dict[str, TestsByPlace] = defaultdict(dict)
    for place, tests in failure.tests.items():
        for cause, share in divide_tests(failure.cause, tests, successors).items():
            tests_by_cause[cause][place] = share
    for cause, tests_by_place in tests_by_cause.items():
        yield dataclasses.replace(failure, cause=cause, tests=tests_by_place)


def _run_info(report: Report, path: Path, started: datetime.datetime) -> RunInfo:
    return RunInfo(
        file=str(path),
        night=started.date(),
        channel=_channel(report),
        wheel=report.candidate.version if report.candidate else None,
        verdict=report.verdict,
        level=report.level,
        verdict_levels=verdict_levels(report),
        kernels_run=report.kernels_run,
        kernels_emulated=report.launches_emulated > 0,
        numbers_checked=report.numbers_checked,
        partly_tested=bool(report.partial) or report.is_single_shard,
        error=report.error.message if report.error else None,
    )


def _digest_failure(failure: Failure, tests: TestsByPlace, report: Report) -> FailureDigest:
    brief = failure.model_copy(update={"tests": [], "stack": None, "parts": []})
    return FailureDigest(
        cause=failure.cause,
        failure=brief,
        tests=tests,
        trace=trace_of(failure, tests),
        baseline=report.baseline_of(failure.measurement) if failure.measurement else None,
    )


def _merged_folders(report: Report, path: Path) -> frozenset[Path]:
    # A job's log is FOLDER/logs/NAME.log, where FOLDER is empty unless the job came from a merged run.
    folders = {Path(job.log).parent.parent for job in report.stages} - {Path()}
    return frozenset((path.parent / folder).resolve() for folder in folders)


def _gpus(report: Report) -> list[str]:
    """Return the GPU types of the shards that ran on one, or else the cards of the report's machine."""
    gpus = [shard.gpu for shard in report.shards if shard.gpu and level_named(shard.level).on_gpu]
    if not gpus and report.environment:
        gpus = report.environment.gpus
    return list(dict.fromkeys(gpus))


def _start_time(report: Report, path: Path) -> datetime.datetime:
    """Return the report's own time in UTC, or else the last date in its path, or else the date of its nightly."""
    with contextlib.suppress(ValueError, OverflowError):  # the date is impossible
        if "started" in report.model_fields_set:
            zone = report.started.tzinfo or datetime.UTC
            return report.started.replace(tzinfo=zone).astimezone(datetime.UTC)
        dates_in_path = _DATE.findall(str(path))
        day = datetime.date.fromisoformat(dates_in_path[-1]) if dates_in_path else _age(report).built
        if day != NO_DATE:
            return datetime.datetime.combine(day, datetime.time(), datetime.UTC)
    raise CannotTest("it does not say when it ran", "Put the date in its name.")


def _age(report: Report) -> WheelAge:
    if report.candidate is None:
        return wheel_age("0")
    return wheel_age(report.candidate.version)


def _channel(report: Report) -> Channel:
    if report.candidate:
        return _age(report).channel
    # With no wheel and no spec, it is a workflow whose plan never came: most likely the nightly one.
    if not report.spec or _NIGHTLY_SPEC.search(report.spec):
        return "nightly"
    return "release"
