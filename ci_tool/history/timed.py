"""Decides what a run shows about the failures that only --compare-speed finds.

A plain pass says nothing about those. So they are recorded under names of their own, which pass only if the test was
timed. See `stand_ins.py`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from ci_tool.history.jobs import JobIndex
from ci_tool.history.places import TestPlace
from ci_tool.history.stand_ins import speed_of, when_timed
from ci_tool.report.model import Report, TestResult


def _by_place() -> dict[TestPlace, set[str]]:
    return defaultdict(set)


@dataclass(frozen=True)
class TimedResults:
    """The names that stand for timed tests and their workloads, by outcome and place."""

    passed: dict[TestPlace, set[str]] = field(default_factory=_by_place)
    failed: dict[TestPlace, set[str]] = field(default_factory=_by_place)  # including the waived
    waived: dict[TestPlace, set[str]] = field(default_factory=_by_place)
    baselines: dict[TestPlace, set[str]] = field(default_factory=_by_place)  # the versions that were compared with


def timed_results_in(report: Report, jobs: JobIndex) -> TimedResults:
    """Sort what the timing of a report's tests has shown."""
    results = TimedResults()
    passes: Counter[tuple[str, TestPlace, str]] = Counter()  # by job, place and name
    for test in report.tests:
        if not test.measurements:
            continue
        compared = [measurement for measurement in test.measurements if measurement.comparison]
        for place in jobs.places_of(test.stage):
            results.baselines[place].update(map(report.baseline_of, compared))
            passes.update((test.stage, place, name) for name in _passed_names(test, place))
            slower = {speed_of(test.id, each, place.level) for each in compared if each.result == "slowdown"}
            if slower:
                results.failed[place] |= slower
            if test.outcome == "waived":
                results.waived[place] |= {when_timed(test.id), *slower}

    for (job, place, name), count in passes.items():
        # A test names only its job. If jobs of that name ran in several places, it has to have passed in each.
        if jobs.verdict_of(job) != "error" and count >= len(jobs.places_of(job)):
            results.passed[place].add(name)
    return results


def _passed_names(test: TestResult, place: TestPlace) -> Iterator[str]:
    # A workload speaks for itself, even if its test has failed for another that is slower.
    for measurement in test.measurements:
        if measurement.rules_out_a_slowdown:
            yield speed_of(test.id, measurement, place.level)
    # A test that needs a GPU is timed too. Only a comparison shows that its workloads were repeated turn after turn.
    was_repeated = any(measurement.comparison for measurement in test.measurements)
    if was_repeated and test.outcome in ("passed", "needs-gpu") and not test.retries:
        yield when_timed(test.id)
