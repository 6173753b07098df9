"""Applies the waivers to a run, says what became of each, and finds the one that a failure would need."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from ci_tool.base.categories import SLOWDOWN
from ci_tool.base.levels import Level
from ci_tool.config.waivers import ANY, Waiver, WaiverScope
from ci_tool.report.model import WaiverUse, rule_out_a_slowdown
from ci_tool.run.api_changes import ApiChanges, ids_of_the_change
from ci_tool.run.execution.completeness import incomplete_reason
from ci_tool.run.execution.results import Fault, JobRun, Result
from ci_tool.run.test_id import PROCESS, TestId
from ci_tool.triage.finding import Finding
from ci_tool.triage.identity import cause_id
from ci_tool.triage.rules.loading import Rules
from ci_tool.triage.rules.schema import UNKNOWN

# Takes a test's public id, or for a failure outside any test the job's name, and says whether its failure is waived.
IsWaived = Callable[[str, Finding], bool]


class NamedResult(NamedTuple):
    """A result, with the name that a waiver's `test` is compared with."""

    name: str
    result: Result


class WaiverOffer(NamedTuple):
    """The ids that a waiver has to name, or else why none would do."""

    causes: list[str]
    why_none: str | None = None


def offer_waiver(faults: Sequence[tuple[JobRun, Fault]]) -> WaiverOffer:
    """Return what it takes to let these faults through, so that their jobs can pass."""
    causes = []
    for _, fault in faults:
        if fault.owner == "infrastructure":
            return WaiverOffer([], "the machine failed, so these tests have not judged the wheel")
        if fault.waivable_as is None:
            return WaiverOffer([], "only a log ties this error to the command's failure")
        causes.append(cause_id(*fault.waivable_as.cause))
    for run in dict.fromkeys(run for run, _ in faults):
        # A script runs again past its waived tests, and its later steps may make up for what it lacks now.
        may_go_on = run.job.is_script and not run.abort_reason and not run.faults_of(PROCESS)
        reason = incomplete_reason(run)
        if reason and not may_go_on:
            return WaiverOffer([], reason.message)
    return WaiverOffer(list(dict.fromkeys(causes)))


@dataclass(frozen=True)
class WaiverSet:
    """The project's waivers, as they apply to one wheel at one level."""

    waivers: Sequence[Waiver]
    scope: WaiverScope
    level: Level
    rules: Rules  # they tell which level a category needs in order to show
    api_changes: ApiChanges = field(default_factory=dict)  # those that the failures have been traced to so far

    def is_waived(self, name: str, finding: Finding) -> bool:
        """Whether a waiver that has not expired covers this failure of the test or the job with this name."""
        return any(not waiver.is_expired and self._covers(waiver, name, finding) for waiver in self.waivers)

    def apply_again(self, run: JobRun) -> None:
        """Waive the faults that a waiver names only by their change to the API, which was not known when they came."""
        for test in run.with_outcome("failed"):
            result = run.results[test]
            faults = [self._judged_again(run, test, fault) for fault in result.faults]
            if faults != result.faults:
                run.results[test] = result.with_faults(faults)

    def uses(self, runs: Sequence[JobRun]) -> list[WaiverUse]:
        """Return what became of each waiver in these runs."""
        if not self.waivers:  # naming thousands of tests takes time
            return []
        results = [NamedResult(run.name_of(test), result) for run in runs for test, result in run.results.items()]
        return [self.use(waiver, results) for waiver in self.waivers]

    def use(self, waiver: Waiver, results: Sequence[NamedResult]) -> WaiverUse:
        """Return what became of one waiver, given the results of all tests."""
        named = [entry for entry in results if waiver.matches_test(entry.name)]
        covered = [
            name
            for name, result in named
            for fault in result.faults
            if fault.is_waived or waiver.is_expired
            if fault.waivable_as and self._covers(waiver, name, fault.waivable_as)
        ]
        status = self._status(waiver, named, has_covered_a_failure=bool(covered))
        return WaiverUse(where=waiver.where, status=status, tests=list(dict.fromkeys(covered)), **waiver.model_dump())

    def _judged_again(self, run: JobRun, test: TestId, fault: Fault) -> Fault:
        # Where only the output tells of an error, it may hold others that were not looked for.
        may_hide_others = fault.is_named_after_a_log or (test == PROCESS and fault.step is None)
        if may_hide_others or not self.is_waived(run.name_of(test), fault.finding):
            return fault
        return replace(fault, is_waived=True)

    def _covers(self, waiver: Waiver, name: str, finding: Finding) -> bool:
        category = UNKNOWN if finding.is_guess else finding.category
        ids = {cause_id(*finding.cause), *ids_of_the_change(finding.evidence, self.api_changes)}
        return (
            waiver.matches_failure(ids, category, finding.evidence)
            and waiver.matches_test(name)
            and waiver.applies_to(self.scope)
        )

    def _status(
        self, waiver: Waiver, named: Sequence[NamedResult], *, has_covered_a_failure: bool
    ) -> Literal["used", "expired", "unneeded", "unproven", "out-of-scope", "idle"]:
        if waiver.is_expired:
            return "expired"
        if has_covered_a_failure:
            return "used"
        if not waiver.applies_to(self.scope):
            return "out-of-scope"
        if not named:
            return "idle"
        outcomes = {entry.result.outcome for entry in named} - {"skipped"}
        if outcomes == {"passed"} and self._could_have_shown(waiver, named):
            return "unneeded"
        return "unproven"

    def _could_have_shown(self, waiver: Waiver, named: Sequence[NamedResult]) -> bool:
        # An id alone tells neither which tests had the failure, nor at which level it shows.
        if waiver.cause and ANY in (waiver.test, waiver.category):
            return False
        if waiver.category == SLOWDOWN:
            return rule_out_a_slowdown(measurement for entry in named for measurement in entry.result.measurements)
        return self.level.covers(self.rules.level_needed(waiver.category))
