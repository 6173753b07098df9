"""Links the cause ids of scheme 1 to today's, by what was stored about each failure.

An id of scheme 1 hashed the advice and the owner, and was the same for every wrong kernel. So one old id may live on
as several new ones, its successors, and several old ids as one. `cause_matching.py` compares an old cause with a new.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass

from pydantic import BaseModel

from ci_tool.history.cause_matching import KERNEL_CATEGORIES, CauseFacts, is_same_failure
from ci_tool.history.places import TestsByPlace
from ci_tool.history.results import results_in
from ci_tool.history.stand_ins import function_of
from ci_tool.report.model import Failure, Report, Text
from ci_tool.triage.identity import plain_message

_LONGEST_STACK = 2000

# By new id, the tests of one old cause that now count as that id's.
Successors = dict[str, frozenset[str]]


class CauseTrace(BaseModel):
    """What a report or an issue says about one cause. Plans and tracking issues store it."""

    cause: Text  # its id
    category: Text
    evidence: list[Text]  # an issue may quote several failures
    frames: list[Text] = []
    stack: Text = ""  # only its end
    site: Text | None = None  # as in `Failure`
    tests: list[Text] = []  # or the names that stand in for them


@dataclass(frozen=True)
class MigratedReports:
    """Reports whose cause ids are as current as they can be made."""

    reports: list[Report]  # in the order in which they were given
    has_old_ids: bool  # some failure of scheme 1 has no successor, and has kept its id


def trace_of(failure: Failure, tests: TestsByPlace) -> CauseTrace:
    """Return the trace of a failure, given its entry in `ResultsByPlace.by_failure`."""
    # Not validated, since masking the text again for each failure of a long history would be slow.
    return CauseTrace.model_construct(
        cause=failure.cause,
        category=failure.category,
        evidence=[part.evidence for part in failure.each_part],
        frames=[part.frame for part in failure.each_part if part.frame],
        stack=stack_tail(failure.stack or ""),
        site=failure.site,
        tests=sorted(set().union(*tests.values())),
    )


def stack_tail(stack: str) -> str:
    """Return as much of a stack's end as a trace keeps."""
    return stack[-_LONGEST_STACK:]


def link_causes(old: Iterable[CauseTrace], new: Iterable[CauseTrace]) -> dict[str, Successors]:
    """For each old id that lives on among the new traces, return the ids that continue it."""
    old_causes = _facts_by_id(old)
    if not old_causes:
        return {}
    new_causes = _facts_by_id(new)
    # Comparing every pair would be too slow for a long history, so only causes with a search key in common are.
    new_ids_by_key = defaultdict(set)
    for new_cause in new_causes.values():
        for key in new_cause.search_keys_as_new():
            new_ids_by_key[key].add(new_cause.id)

    links = {}
    for old_cause in old_causes.values():
        new_ids = {new_id for key in old_cause.search_keys_as_old() for new_id in new_ids_by_key.get(key, ())}
        similar = [new_causes[new_id] for new_id in sorted(new_ids)]
        successors = [new_cause for new_cause in similar if is_same_failure(old_cause, new_cause)]
        if successors:
            links[old_cause.id] = _assign_tests(old_cause.tests, successors)
    return links


def divide_tests(old_id: str, tests: Set[str], successors: Successors) -> dict[str, frozenset[str]]:
    """Divide the tests of one old failure by the id that each now has. Those that no successor takes keep the old."""
    shares = {new_id: taken & tests for new_id, taken in successors.items()}
    not_taken = frozenset(tests).difference(*shares.values())
    shares[old_id] = shares.get(old_id, frozenset()) | not_taken
    return {cause: share for cause, share in shares.items() if share}


def ids_in(report: Report, causes: Sequence[str | CauseTrace]) -> set[str]:
    """Return the ids that these causes have in the report. A current one is given as its id, an old one as a trace."""
    ids = {cause for cause in causes if isinstance(cause, str)}
    traces = [cause for cause in causes if isinstance(cause, CauseTrace)]
    for successors in link_causes(traces, _traces_in([report])).values():
        ids.update(successors)
    return ids


def migrate_reports(reports: Sequence[Report]) -> MigratedReports:
    """Give the failures in reports of scheme 1 the ids that continue them in the other reports."""
    old = [report for report in reports if report.cause_scheme == 1]
    new = [report for report in reports if report.cause_scheme != 1]
    links = link_causes(_traces_in(old), _traces_in(new))
    migrated = [_with_new_ids(report, links) for report in reports]
    new_ids = {new_id for successors in links.values() for new_id in successors}
    ids_in_old_reports = {
        failure.cause for report in migrated if report.cause_scheme == 1 for failure in report.failures
    }
    return MigratedReports(migrated, has_old_ids=not ids_in_old_reports <= new_ids)


def _with_new_ids(report: Report, links: Mapping[str, Successors]) -> Report:
    """Return the report with each old failure split among its successors."""
    if report.cause_scheme != 1 or not any(failure.cause in links for failure in report.failures):
        return report
    failures = []
    for failure, tests_by_place in zip(report.failures, results_in(report).by_failure, strict=True):
        names: set[str] = set().union(*tests_by_place.values())
        for cause, share in divide_tests(failure.cause, names, links.get(failure.cause, {})).items():
            tests = [test for test in failure.tests if test in share]
            failures.append(failure.model_copy(deep=True, update={"cause": cause, "tests": tests}))
    return report.model_copy(update={"failures": failures})


def _traces_in(reports: Iterable[Report]) -> Iterator[CauseTrace]:
    for report in reports:
        yield from map(trace_of, report.failures, results_in(report).by_failure)


def _facts_by_id(traces: Iterable[CauseTrace]) -> dict[str, CauseFacts]:
    """Return what all the traces of each id say together."""
    traces_by_id = defaultdict(list)
    for trace in traces:
        traces_by_id[trace.cause].append(trace)
    return {cause: _joined(same_id) for cause, same_id in traces_by_id.items()}


def _joined(traces: Sequence[CauseTrace]) -> CauseFacts:
    return CauseFacts(
        id=traces[0].cause,
        category=traces[0].category,
        has_site=any(trace.site is not None or trace.category in KERNEL_CATEGORIES for trace in traces),
        messages={plain_message(line) for trace in traces for line in trace.evidence},
        frames={frame for trace in traces for frame in trace.frames},
        stacks={trace.stack for trace in traces},
        tests={test for trace in traces for test in trace.tests},
    )


def _assign_tests(tests: Set[str], successors: Sequence[CauseFacts]) -> Successors:
    """Share out the tests of an old cause. Each successor takes those that it has too.

    Any other test goes with the rest of its function, or else to the first successor that has no site.
    """
    shares = {successor.id: successor.test_names & tests for successor in successors}
    id_by_function = {function_of(test): new_id for new_id, share in shares.items() for test in share}
    id_without_site = next((successor.id for successor in successors if not successor.has_site), None)
    for test in set(tests).difference(*shares.values()):
        new_id = id_by_function.get(function_of(test), id_without_site)
        if new_id:
            shares[new_id].add(test)
    return {new_id: frozenset(share) for new_id, share in shares.items()}
