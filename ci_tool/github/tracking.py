"""Keeps one issue for each cause: opened when the cause is first seen, updated, and closed once its tests pass."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ci_tool.base.text import plural
from ci_tool.config.settings import IssueRoutes
from ci_tool.github import issue_text, old_issues
from ci_tool.github.issue_state import IssueState, RunStamp
from ci_tool.github.model import Issue
from ci_tool.github.repository import Repository
from ci_tool.github.routing import Router
from ci_tool.history.aliases import symptom_ids
from ci_tool.history.migration import CauseTrace, link_causes, trace_of
from ci_tool.history.places import TestsByPlace
from ci_tool.history.results import ResultsByPlace, results_in
from ci_tool.report.model import Failure, Report

_LABEL = "ci-tool"
_MOST_NEW_ISSUES = 10  # in one run


class _Occurrence(NamedTuple):
    """A failure of this run, and its tests by the place in which they failed."""

    failure: Failure
    tests: TestsByPlace


@dataclass
class _TrackingIssue:
    """An issue that ci-tool has opened."""

    issue: Issue
    state: IssueState  # from its hidden comment
    occurrences: list[_Occurrence] = field(default_factory=list)  # of its cause, in this run
    duplicate_of: "_TrackingIssue | None" = None  # set if this run shows that it has the cause of another open issue

    @property
    def other_ids(self) -> list[str]:
        """The ids under which its cause may be listed, besides the one that it was opened for."""
        return [*self.state.heirs, *symptom_ids(old_issues.quoted_evidence(self.issue))]


def track(report: Report, repository: Repository, run_url: str, routes: IssueRoutes | None = None) -> list[str]:
    """Bring the issues up to date with a run, and return a line for each thing that was done."""
    if report.candidate is None:
        return []
    results = results_in(report)
    occurrences = [
        _Occurrence(failure, tests) for failure, tests in zip(report.failures, results.by_failure, strict=True)
    ]
    issues = _read_issues(repository, "all")
    new_causes = _assign_to_issues(occurrences, issues)

    router = Router(repository, routes or IssueRoutes())
    writer = _IssueWriter(repository, router, report=report, results=results, run_url=run_url)
    messages = writer.open_issues(new_causes, issues)
    writer.choose_duplicates(issues)
    # A duplicate is closed only once the other issue has stored what it takes over.
    for tracked in sorted(issues, key=lambda tracked: tracked.duplicate_of is not None):
        message = writer.update_issue(tracked)
        if message:
            messages.append(message)
    return messages


def bisected_causes(repository: Repository) -> list[str | CauseTrace]:
    """Return the causes whose open issues name the first bad wheel, so that no later night looks for it again.

    An id of scheme 1 comes with its trace, since the ids that continue it are not known before the run.
    """
    causes: list[str | CauseTrace] = []
    for tracked in _read_issues(repository, "open"):
        state = tracked.state
        if state.bisection and not state.bisection.untested:
            causes.append(state.origin or state.cause)
            causes += tracked.other_ids
    return causes


def _read_issues(repository: Repository, which: Literal["open", "all"]) -> list[_TrackingIssue]:
    """Fetch the tracking issues, oldest first. An issue that has only the label is someone else's."""
    issues = []
    for issue in sorted(repository.issues(_LABEL, which), key=lambda issue: issue.number):
        state = IssueState.from_body(issue.body)
        if state is None:
            continue
        if state.cause_scheme == 1 and not state.origin:
            old_issues.complete_state(state, issue)
        issues.append(_TrackingIssue(issue, state))
    return issues


def _assign_to_issues(occurrences: Sequence[_Occurrence], issues: Sequence[_TrackingIssue]) -> list[list[_Occurrence]]:
    """Add each occurrence to the issues of its cause. Return the occurrences of each cause that has no issue yet."""
    occurrences_by_cause = defaultdict(list)
    for occurrence in occurrences:
        occurrences_by_cause[occurrence.failure.cause].append(occurrence)
    issues_by_cause = _issues_by_cause(issues, occurrences)

    new_causes = []
    for cause, cause_occurrences in occurrences_by_cause.items():
        ids = {cause}.union(*(occurrence.failure.ids for occurrence in cause_occurrences))
        numbers = {tracked.issue.number for each in ids for tracked in issues_by_cause.get(each, ())}
        if not numbers:
            new_causes.append(cause_occurrences)
            continue
        for tracked in _issues_to_update([tracked for tracked in issues if tracked.issue.number in numbers]):
            tracked.occurrences += cause_occurrences
    return new_causes


def _issues_by_cause(
    issues: Sequence[_TrackingIssue], occurrences: Sequence[_Occurrence]
) -> dict[str, list[_TrackingIssue]]:
    """List each issue under its cause's ids, and an issue of scheme 1 also under the ids that continue it."""
    old_traces = [tracked.state.origin for tracked in issues if tracked.state.origin]
    new_traces = (trace_of(failure, tests) for failure, tests in occurrences)
    new_ids_by_old_id = link_causes(old_traces, new_traces)

    issues_by_cause: dict[str, list[_TrackingIssue]] = {}
    for tracked in issues:
        state = tracked.state
        for cause in {state.cause, *tracked.other_ids, *new_ids_by_old_id.get(state.cause, ())}:
            issues_by_cause.setdefault(cause, []).append(tracked)
    return issues_by_cause


def _issues_to_update(issues: Sequence[_TrackingIssue]) -> list[_TrackingIssue]:
    """Choose among the issues of one cause: all that are open, or else the last that was fixed, or else the last."""
    open_issues = [tracked for tracked in issues if tracked.issue.is_open]
    if open_issues:
        return open_issues
    fixed_issues = [tracked for tracked in issues if tracked.issue.was_fixed]
    if fixed_issues:
        return [fixed_issues[-1]]
    return [issues[-1]]


def _sole_root_cause(tracked: _TrackingIssue) -> str | None:
    """Return the issue's only cause in this run, if that joins failures which may have had an issue each."""
    failures = [occurrence.failure for occurrence in tracked.occurrences]
    causes = {failure.cause for failure in failures}
    if len(causes) == 1 and any(failure.aliases or failure.parts for failure in failures):
        return causes.pop()
    return None


class _IssueWriter:
    """Writes the results of one run into issues. Its methods return lines that say what they did."""

    def __init__(
        self, repository: Repository, router: Router, *, report: Report, results: ResultsByPlace, run_url: str
    ) -> None:
        assert report.candidate
        self._repository = repository
        self._router = router
        self._report = report
        self._results = results
        self._run_url = run_url
        self._run_reference = issue_text.run_reference(report, run_url)
        run_id = run_url.rpartition("/")[2]
        self._run = RunStamp(
            wheel=report.candidate.version,
            workflow=report.workflow,
            run=int(run_id) if run_id.isdecimal() else None,
            started=report.started,
        )

    def open_issues(self, new_causes: Sequence[Sequence[_Occurrence]], issues: Sequence[_TrackingIssue]) -> list[str]:
        """Open an issue for each new cause, unless any issue tells of a later run that had a newer wheel."""
        if not new_causes:
            return []
        known_runs = [run for tracked in issues for run in tracked.state.latest]
        if any(self._run.is_overtaken_by(run) for run in known_runs):
            return [f"No issue for {plural(len(new_causes), 'cause')}, since a later run has tested a newer wheel"]
        messages = [self._open(occurrences) for occurrences in new_causes[:_MOST_NEW_ISSUES]]
        if len(new_causes) > _MOST_NEW_ISSUES:
            messages.append(f"No issue yet for {plural(len(new_causes) - _MOST_NEW_ISSUES, 'more cause')}")
        return messages

    def choose_duplicates(self, issues: Sequence[_TrackingIssue]) -> None:
        """Where several open issues have one root cause, have the oldest take over from the others."""
        oldest_by_cause: dict[str, _TrackingIssue] = {}
        for tracked in issues:
            cause = _sole_root_cause(tracked)
            if cause is None or not tracked.issue.is_open or tracked.state.has_newer_result_than(self._run):
                continue
            oldest = oldest_by_cause.setdefault(cause, tracked)
            if oldest is not tracked:
                oldest.state.take_over(tracked.state)
                tracked.duplicate_of = oldest

    def update_issue(self, tracked: _TrackingIssue) -> str | None:
        """Rewrite, reopen or close an issue, as this run calls for. Return None if the run has no news for it."""
        if not tracked.occurrences and not tracked.issue.is_open:
            return None
        if tracked.duplicate_of:
            return self._close_duplicate(tracked.issue, of=tracked.duplicate_of.issue)
        self._recover_closing_run(tracked)
        if tracked.state.has_newer_result_than(self._run):
            return f"Left {tracked.issue.url} as it is, since it has a newer result"
        if tracked.occurrences:
            return self._record_recurrence(tracked)
        return self._remove_passed_tests(tracked)

    def _close_duplicate(self, issue: Issue, *, of: Issue) -> str:
        comment = (
            f"Duplicate of #{of.number}\n\n"
            f"That issue now tracks these tests too. Their one cause is still there with {self._run_reference}"
        )
        self._repository.create_comment(issue.number, comment)
        self._repository.close_as_duplicate(issue.number)
        return f"Closed {issue.url} as a duplicate of {of.url}"

    def _recover_closing_run(self, tracked: _TrackingIssue) -> None:
        """Add the run that closed an issue of scheme 1 to its state. Only a comment tells which run that was."""
        issue = tracked.issue
        if not issue.was_fixed or any(run.started for run in tracked.state.latest):
            return
        for comment in self._repository.comments(issue.number):
            if comment.author == issue.author:
                tracked.state.latest += old_issues.linked_runs(comment.body)

    def _open(self, occurrences: Sequence[_Occurrence]) -> str:
        first_failure = occurrences[0].failure
        state = IssueState(
            cause=first_failure.cause,
            cause_scheme=self._report.cause_scheme,
            first_wheel=self._run.wheel,
            first_date=self._report.started.date(),
        )
        self._record(state, occurrences)
        body = self._body(state, occurrences)
        issue = self._repository.create_issue(issue_text.title(first_failure), body, [_LABEL])
        if self._router.route(issue, state, [failure for failure, _ in occurrences]):
            self._repository.edit_issue(issue.number, self._body(state, occurrences))
        return f"Opened {issue.url}"

    def _record_recurrence(self, tracked: _TrackingIssue) -> str:
        """Rewrite an issue whose cause this run has, and reopen it if it was closed as fixed."""
        issue = tracked.issue
        state = tracked.state
        if issue.was_fixed:
            # The cause is back after a fix, so the old places and the old first bad wheel no longer apply.
            state.sightings = []
            state.bisection = None
            state.baseline = None
            state.other_baselines = []
        state.record_baselines(self._results, self._run)
        state.sightings = state.still_failing(self._results, self._run)
        self._record(state, tracked.occurrences)
        if issue.is_open or issue.was_fixed:
            self._router.route(issue, state, [failure for failure, _ in tracked.occurrences])
        self._repository.edit_issue(issue.number, self._body(state, tracked.occurrences))
        if not issue.was_fixed:
            return f"Updated {issue.url}"
        self._repository.reopen_issue(issue.number)
        self._repository.create_comment(issue.number, f"It is back with {self._run_reference}")
        return f"Reopened {issue.url}"

    def _remove_passed_tests(self, tracked: _TrackingIssue) -> str | None:
        """Take the tests that have passed off an open issue, and close it if none is left."""
        issue = tracked.issue
        state = tracked.state
        old_sightings = state.sightings
        remaining = state.still_failing(self._results, self._run)
        if remaining == old_sightings:
            return None
        state.record_baselines(self._results, self._run)
        if remaining:  # an issue that is about to be closed keeps its last table
            state.sightings = remaining
        state.record_run(self._run)
        self._repository.edit_issue(issue.number, issue_text.body_with_new_state(issue.body, old_sightings, state))
        if remaining:
            return f"Updated {issue.url}"
        self._repository.create_comment(issue.number, issue_text.closing_comment(state, self._run_reference))
        self._repository.close_issue(issue.number)
        return f"Closed {issue.url}"

    def _record(self, state: IssueState, occurrences: Sequence[_Occurrence]) -> None:
        """Store this run and its failures in an issue's state."""
        state.record_run(self._run)
        for failure, tests in occurrences:
            state.record_failed_tests(tests, self._run, self._report.started.date())
            state.heirs += sorted(failure.ids - {state.cause, *state.heirs})
            if failure.measurement and not state.baseline:
                state.baseline = self._report.baseline_of(failure.measurement)
            if failure.bisection:
                # The steps of the search would only take up room.
                state.bisection = failure.bisection.model_copy(update={"steps": []})

    def _body(self, state: IssueState, occurrences: Sequence[_Occurrence]) -> str:
        failures = [occurrence.failure for occurrence in occurrences]
        return issue_text.body(state, failures, report=self._report, run_url=self._run_url)
