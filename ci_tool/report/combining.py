"""Combines failures into one entry, and orders the entries, so that the project's own tests come first."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from ci_tool.base.suites import is_built_in_case
from ci_tool.report.failure_record import FailureRecord
from ci_tool.report.model import BuiltInExample, Failure, Script


def in_order(failures: Iterable[Failure]) -> list[Failure]:
    """Return the entries as a report lists them: blocking ones first, then the project's own, then the largest."""
    return sorted(failures, key=lambda failure: (not failure.blocking, _rank(failure), -len(failure.tests)))


def combined(failures: Sequence[Failure]) -> Failure:
    """Return the failure that makes the best example for the project, with what all of them were seen in.

    Among equally good examples, it takes the largest slowdown, or else the first.
    """
    example = min(failures, key=lambda failure: (_rank(failure), -_ratio_of(failure)))
    tests = _unique(failure.tests for failure in (example, *failures))
    records: dict[str, list[FailureRecord]] = defaultdict(list)
    for failure in failures:
        for test, occurrences in failure.records.items():
            records[test] += occurrences
    can_be_waived = all(failure.waiver_causes for failure in failures)
    obstacles = (failure.why_no_waiver for failure in failures if failure.why_no_waiver)
    fields = {
        "tests": sorted(tests, key=is_built_in_case),
        "records": dict(records),
        "shards": _unique(failure.shards for failure in failures),
        "stages": _unique(failure.stages for failure in failures),
        "shows_when_timed": all(failure.shows_when_timed for failure in failures),
        "waiver_causes": _unique(failure.waiver_causes for failure in failures) if can_be_waived else [],
        "why_no_waiver": next(obstacles, None),
        "built_in_example": None if _is_built_in(example) else _built_in_example(failures),
        "script": best_script(failure.script for failure in failures),
    }
    return example.model_copy(update=fields)


def for_upstream(failure: Failure) -> Failure:
    """Return the failure as its built-in cases show it, if it has any. Upstream cannot run the project's tests."""
    if failure.parts:
        of_the_entry = {"comparison": failure.comparison, "bisection": failure.bisection, "script": failure.script}
        failure = failure.parts[0].model_copy(update=of_the_entry)
    if failure.built_in_example is None:
        return failure
    cases = [test for test in failure.tests if is_built_in_case(test)]
    return failure.model_copy(update={**dict(failure.built_in_example), "tests": cases, "built_in_example": None})


def best_script(scripts: Iterable[Script | None]) -> Script | None:
    """Return the script for failures that are listed as one: the first with code, or else the first of all."""
    return min(filter(None, scripts), key=lambda script: script.code is None, default=None)


def _rank(failure: Failure) -> int:
    if not failure.tests:  # a line of the project's source, or a whole job
        return 1
    if _is_built_in(failure):
        return 2
    return 0


def _ratio_of(failure: Failure) -> float:
    """Return how many times as long a slowdown takes, and 0 for any other failure."""
    if failure.measurement and failure.measurement.comparison:
        return failure.measurement.comparison.ratio
    return 0


def _is_built_in(failure: Failure) -> bool:
    return bool(failure.tests) and all(map(is_built_in_case, failure.tests))


def _built_in_example(failures: Sequence[Failure]) -> BuiltInExample | None:
    for failure in failures:
        if failure.built_in_example:
            return failure.built_in_example
        if _is_built_in(failure):
            return BuiltInExample.model_validate(failure, from_attributes=True)
    return None


def _unique(lists: Iterable[list[str]]) -> list[str]:
    return list(dict.fromkeys(text for texts in lists for text in texts))
