"""Reads from the run of a failure's tests on one wheel whether that wheel is good or bad. No I/O."""

from collections.abc import Sequence
from typing import NamedTuple

from ci_tool.base.categories import NO_KERNEL
from ci_tool.bisect.search import Answer
from ci_tool.report.model import Failure, Report, TestResult
from ci_tool.run.experiments import skips
from ci_tool.run.experiments.sameness import difference
from ci_tool.run.test_id import TestItem, parse_key


class Judgement(NamedTuple):
    """What one run says about its wheel."""

    answer: Answer
    reason: str | None = None  # for a skip, and for any answer about a slowdown


def answer(failure: Failure, tests: Sequence[str], report: Report) -> Judgement:
    """Judge a wheel by the report of a trial on it.

    `tests` are the public ids of the failed tests that the search follows. A failure outside any test has none. A wheel
    is good only if those tests pass on it. If they fail in another way, it is skipped.
    """
    followed = set(tests)
    other = same_cause_in(report, failure, tests)
    if other:
        return _compare(failure, other)
    # A failure may be a test that skips itself on the bad wheel. With no baseline, it stays a skip in the report.
    if any(test.id in followed and skips.evidence_of(test.detail) == failure.evidence for test in report.tests):
        return Judgement("bad")

    results = _results_for(tests, report)
    for result in results:
        if result.outcome == "needs-gpu" and not result.accepted and result.id in followed:
            return Judgement("skip", f"{result.id} needs a GPU: {result.detail}")
    if _shows_that_it_is_gone(failure, tests, results, report):
        return Judgement("good")
    return Judgement("skip", why_nothing_was_shown(report))


def same_cause_in(report: Report, failure: Failure, tests: Sequence[str]) -> Failure | None:
    """Return how a trial shows the failure's cause in any of these tests. Having no baseline, it may use an alias."""
    for entry in report.failures:
        for other in entry.each_part:
            if other.ids & failure.ids and (not tests or set(tests).intersection(other.tests)):
                return other
    return None


def why_nothing_was_shown(report: Report) -> str:
    """Return the reason to skip a wheel whose report shows neither that the failure is there nor that it is gone."""
    if report.failures:
        other = report.failures[0]
        return f"it fails otherwise, with {other.category}: {other.evidence}"
    if report.error:
        return report.error.message
    return "none of the failing tests passed or failed"


def _results_for(tests: Sequence[str], report: Report) -> list[TestResult]:
    """Return the results of these tests, or all if none is named. A file that was not imported stands for its tests."""
    if not tests:
        return report.tests
    prefixes = tuple(f"{test}::" for test in tests)
    return [result for result in report.tests if result.id in tests or result.id.startswith(prefixes)]


def _shows_that_it_is_gone(failure: Failure, tests: Sequence[str], results: list[TestResult], report: Report) -> bool:
    """Whether a report that lacks the failure's cause has run what it takes to show it. `results` are of `tests`."""
    # A script that fails outside its tests is listed as a test with its job's name. Once it passes, it is not listed.
    are_whole_jobs = set(tests) <= {job.name for job in report.stages}
    if are_whole_jobs and report.verdict == "pass":
        return True
    outcomes = {result.outcome for result in results}
    if not any(result.stands_for_a_pass for result in results):
        return False
    follows_single_tests = any(isinstance(parse_key(test), TestItem) for test in tests)
    # A job is checked for kernel launches only if none of its tests has failed.
    if follows_single_tests or failure.category == NO_KERNEL:
        return outcomes.isdisjoint({"failed", "not-run"})
    # The failure of a file or a process kept all its tests from running, so it is gone once any of them passes.
    return True


def _compare(failure: Failure, other: Failure) -> Judgement:
    """Judge a wheel that has the failure's cause. It is bad if any of the tests fails in the same way on both."""
    if (failure.level, failure.arch) != (other.level, other.arch):  # which changes the numbers and the stacks
        return Judgement("bad")
    differences = [
        difference(old, new)
        for test, records in other.records.items()
        for old in records
        for new in failure.records.get(test, ())
    ]
    if differences and all(differences):
        return Judgement("skip", f"it fails {differences[0]}: {other.evidence}")
    return Judgement("bad")
