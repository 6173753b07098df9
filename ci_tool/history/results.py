"""Decides whether a run shows that an earlier failure is over.

It does if each test that failed has passed, in a place where the failure would have shown. `ci-tool history` and the
tracking issues share this rule, which docs/history.md describes.
"""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import PurePosixPath

from ci_tool.history.jobs import JobIndex
from ci_tool.history.places import TestPlace, TestsByPlace
from ci_tool.history.stand_ins import IMPORT, file_of, function_of, whole_stage
from ci_tool.history.timed import timed_results_in
from ci_tool.report.model import Report, TestResult


@dataclass(frozen=True)
class ResultsByPlace:
    """What one report shows about each test, and where."""

    passed: TestsByPlace  # at the first try, and in every rerun
    # The names that pass only when timed. Noise changes them from night to night, so they are kept apart from `passed`,
    # which the nights of a history can then share.
    passed_timed: TestsByPlace
    failed: TestsByPlace  # including the waived tests, and those that passed only at a later try
    waived: TestsByPlace
    by_failure: list[TestsByPlace]  # the tests of each of the report's failures, in their order
    baselines: Mapping[TestPlace, frozenset[str]]  # the versions with which speed was compared
    stages: frozenset[str | None]  # including those whose shards gave no report
    has_every_stage: bool  # false for a single shard, and for a run that is Partly Tested

    def still_failing(self, tests: Set[str], failed_at: TestPlace) -> frozenset[str]:
        """Given tests that once failed in a place, return those that this run does not show to pass there.

        The caller makes sure that this run's wheel is not older than the one that failed.
        """
        passed = self._select(self.passed, tests, failed_at) | self._select(self.passed_timed, tests, failed_at)
        failed = self._select(self.failed, tests, failed_at)
        return frozenset(tests - (passed - failed))

    def waived_among(self, tests: Set[str], failed_at: TestPlace) -> set[str]:
        """Given tests that once failed in a place, return those whose failure this run waives there."""
        return self._select(self.waived, tests, failed_at)

    def other_baselines(self, failed: TestsByPlace, seen_against: str | None) -> set[str]:
        """Return the baselines against which this run passes any of a slowdown's names, apart from its own.

        Such a baseline may have the slowdown itself. `seen_against` is None for other failures, which have none.
        """
        if seen_against is None:
            return set()
        passed_at = [place for place, names in failed.items() if self.still_failing(names, place) != names]
        versions: set[str] = set()
        for place, compared_with in self.baselines.items():
            if any(self._counts(place, failed_at) and place.level == failed_at.level for failed_at in passed_at):
                versions |= compared_with
        return versions - {seen_against}

    def _select(self, with_outcome: TestsByPlace, tests: Set[str], failed_at: TestPlace) -> set[str]:
        """Return those of the tests that had an outcome in any place that counts for a failure at `failed_at`."""
        selected: set[str] = set()
        for place, names in with_outcome.items():
            if self._counts(place, failed_at):
                selected |= names & tests
        return selected

    def _counts(self, place: TestPlace, failed_at: TestPlace) -> bool:
        """Return whether this run's results in a place say anything about a failure at `failed_at`."""
        # Stages differ in more than their GPU, so another stage counts only once the one that failed is gone.
        is_stage_gone = self.has_every_stage and failed_at.stage not in self.stages
        stage_counts = is_stage_gone or failed_at.stage in (None, place.stage)
        return stage_counts and place.could_show(failed_at)


def results_in(report: Report) -> ResultsByPlace:
    """Sort a report's tests by outcome and place."""
    jobs = JobIndex(report)
    by_failure = [_frozen(jobs.tests_of(failure)) for failure in report.failures]
    failed = jobs.ids_by_place(test for test in report.tests if _has_failed(test))
    waived = jobs.ids_by_place(test for test in report.tests if test.outcome == "waived")
    timed = timed_results_in(report, jobs)
    for tests in [*by_failure, _frozen(timed.failed)]:
        for place, names in tests.items():
            failed[place] |= names
    for place, waived_names in timed.waived.items():
        waived[place] |= waived_names
    return ResultsByPlace(
        passed=_frozen(_passed_names(report, jobs)),
        passed_timed=_frozen(timed.passed),
        failed=_frozen(failed),
        waived=_frozen(waived),
        by_failure=by_failure,
        baselines=_frozen(timed.baselines),
        stages=frozenset(place.stage for places in jobs.places.values() for place in places),
        has_every_stage=not report.partial and not report.is_single_shard,
    )


def _has_failed(test: TestResult) -> bool:
    """Return whether the test failed at any try, even if it passed in the end or is waived."""
    if test.stands_for_a_pass:
        return test.retries > 0 or "failed" in test.reruns
    return test.outcome in ("failed", "waived")


def _is_clean_pass(test: TestResult) -> bool:
    return test.stands_for_a_pass and not _has_failed(test)


def _passed_names(report: Report, jobs: JobIndex) -> dict[TestPlace, set[str]]:
    """Return the tests that passed, and the stand-in names that passed with them."""
    # A job that could not test shows nothing, even with tests that passed.
    tests = [test for test in report.tests if jobs.verdict_of(test.stage) != "error"]
    passed = jobs.ids_by_place(_passes_in_every_place(tests, jobs))
    not_passed = jobs.ids_by_place(test for test in tests if not _is_clean_pass(test))
    incomplete_stages = _incomplete_stages(report, jobs)
    failed_stages = _stages_without_a_pass(tests, jobs)

    for place, names in passed.items():
        stand_ins = _imported_paths(names)
        if place.stage not in incomplete_stages:
            stand_ins |= _functions_and_files(names) - _functions_and_files(not_passed[place])
            if place.stage not in failed_stages:
                stand_ins.add(whole_stage(place.stage))
        names.update(stand_ins)

    # A test that ran shows that the wheel was imported, however it ended.
    for place in jobs.ids_by_place(test for test in tests if test.stands_for_a_pass or _has_failed(test)):
        passed[place].add(IMPORT)
    return passed


def _passes_in_every_place(tests: Sequence[TestResult], jobs: JobIndex) -> list[TestResult]:
    """Return the clean passes that hold wherever their job ran.

    A test names only its job. If jobs of that name ran in several places, it has to have passed that many times.
    """
    passes = [test for test in tests if _is_clean_pass(test)]
    times_passed = Counter((test.stage, test.id) for test in passes)
    times_needed = {job: len(jobs.places_of(job)) for job in {test.stage for test in passes}}
    return [test for test in passes if times_passed[test.stage, test.id] >= times_needed[test.stage]]


def _incomplete_stages(report: Report, jobs: JobIndex) -> set[str]:
    """Return the stages of which the report lacks some tests, since a shard could not test or is not in it."""
    stages = {shard.stage for shard in report.shards if jobs.verdict_of(shard.name) == "error"}
    if report.is_single_shard and report.shards[0].count > 1:
        stages.add(report.shards[0].stage)
    return stages


def _stages_without_a_pass(tests: Sequence[TestResult], jobs: JobIndex) -> set[str | None]:
    """Return the stages that have a job whose verdict is not a pass."""
    all_jobs = {test.stage for test in tests} | jobs.places.keys()
    return {place.stage for job in all_jobs if jobs.verdict_of(job) != "pass" for place in jobs.places_of(job)}


def _functions_and_files(tests: Set[str]) -> set[str]:
    functions = {function_of(test) for test in tests}
    return functions | {file_of(function) for function in functions}


def _imported_paths(tests: Set[str]) -> set[str]:
    """Return the files and folders that pytest imported to reach these tests.

    One that pytest cannot import fails under its own path, so that path has to count as passed later.
    """
    files = {test.partition("::")[0] for test in tests}
    return files | {str(folder) for file in files for folder in PurePosixPath(file).parents}


def _frozen(tests: Mapping[TestPlace, Set[str]]) -> TestsByPlace:
    # The ids are interned, since a history would otherwise hold a copy of each for every night.
    return {place: frozenset(map(sys.intern, names)) for place, names in tests.items()}
