"""What a job has shown so far: a `JobRun` has a `Result` for each test, and a failed test has one `Fault` or more."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

from ci_tool.agent.protocol import Quantity, UnprovenMark
from ci_tool.base.gate import Gate
from ci_tool.base.involvement import involves_flashinfer
from ci_tool.base.levels import Level
from ci_tool.report.failure_record import FailureRecord
from ci_tool.report.model import Measurement, Outcome, Script
from ci_tool.run.attribution import Attribution
from ci_tool.run.execution import pytests
from ci_tool.run.jobs import TestJob
from ci_tool.run.test_id import KERNEL_DUTY, PROCESS, JobProcess, PytestId, TestFile, TestId, TestItem
from ci_tool.triage.finding import Finding
from ci_tool.triage.rules.schema import Owner


@dataclass(frozen=True)
class Fault:
    """One failure of a test or a process. A test has several if its subtests or its teardown fail too."""

    finding: Finding  # as triage gave it. `owner` and `advice` take the attribution into account
    stack: str = ""
    # Where it happened, beyond the stack: the phase, the subtest, the round of a loop, the step of a script.
    place: tuple[str, ...] = ()
    details: str = ""  # the values that it compared, and the errors of other processes that it may stem from
    is_indirect: bool = False  # its evidence is a guessed line of a log, or tells only that something else has failed
    # The number of the script's step that it ended. It is None for a step in the background, and 0 for a pytest that
    # another Python process started.
    step: int | None = None
    launched_kernels: bool = False  # the test had launched a kernel by then
    is_waived: bool = False
    # Its finding is an error in a log, which is too little for a waiver. What happened to the process is then given
    # beside it, if that tells anything.
    is_named_after_a_log: bool = False
    ending: Finding | None = None
    is_a_skip: bool = False  # the test skipped itself, and does not on the baseline
    shows_when_timed: bool = False  # only --compare-speed shows it
    measurement: Measurement | None = None  # of a slowdown
    script: Script | None = None  # for its bug report. Only one fault of a cause has this
    attribution: Attribution = field(default_factory=Attribution)

    @property
    def owner(self) -> Owner:
        """Who has to act."""
        return self.attribution.owner or self.finding.owner

    @property
    def advice(self) -> str:
        """What they have to do."""
        return self.attribution.advice or self.finding.advice

    @property
    def waivable_as(self) -> Finding | None:
        """The finding that a waiver has to match, or None if none can cover it."""
        if self.is_named_after_a_log:
            return self.ending
        return self.finding

    @property
    def is_worth_a_retry(self) -> bool:
        """Whether running it again can help. It cannot once the baseline has put the fault down to the wheel."""
        return self.finding.retry and self.attribution.owner != "upstream"

    @property
    def record(self) -> FailureRecord:
        """The parts that tell whether another failure is the same one."""
        return FailureRecord(
            category=self.finding.category,
            evidence=self.finding.evidence,
            stack=self.stack,
            place=self.place,
            details=self.details,
            is_indirect=self.is_indirect,
        )

    @property
    def involves_flashinfer(self) -> bool:
        """Whether it is upstream's, or FlashInfer appears in its stack or its message."""
        if self.owner == "upstream":
            return True
        return involves_flashinfer(self.finding.evidence, self.finding.frame, f"{self.stack}\n{self.details}")

    def blocks(self, gate: Gate) -> bool:
        """Whether it fails the run. Under the gate `regressions` it does unless it is known not to be new."""
        if self.is_waived:
            return False
        return gate == "all" or self.attribution.is_new is not False


@dataclass
class Result:
    """How one test fared in one run of its job, and in the experiments that followed."""

    outcome: Outcome = "not-run"
    seconds: float = 0.0
    detail: str | None = None  # the evidence of its first fault, or why it was skipped or needs a GPU
    faults: list[Fault] = field(default_factory=list)  # of a failed or waived test, with the waived ones last
    process: int = 0  # which of the job's processes ran it: 0, or the number of the restart
    tolerance_used: float | None = None  # its worst error divided by the tolerance
    is_expected_failure: bool = False  # it is marked as one, or called `xfail`
    skipped_subtests: list[str] = field(default_factory=list)  # the reasons, in a test that passed
    reached_its_kernels: bool = False  # it needs a GPU, and had launched a kernel of FlashInfer by then
    is_accepted: bool = False  # and --accept-needs-gpu lets that stand in for a pass

    # The experiments fill these in.
    is_examined: bool = False  # they have taken it up, and do not do so twice
    retries: int = 0  # the number of the retry that gave this result
    reruns: list[Outcome] = field(default_factory=list)  # its outcomes when it ran again alone
    on_baseline: Outcome | None = None
    gets_further_on_baseline: bool = False  # than the limit that it met here. See `experiments/limits.py`
    set_aside: "Result | None" = None  # the failure of an unproven case, which counts as skipped
    measurements: list[Measurement] = field(default_factory=list)  # of its workloads

    def with_faults(self, faults: Iterable[Fault]) -> Self:
        """Return a copy that has failed in just these ways. It is waived only if each of them is."""
        ordered = sorted(faults, key=lambda fault: fault.is_waived)
        outcome: Outcome = "waived" if ordered[0].is_waived else "failed"
        return replace(self, outcome=outcome, detail=ordered[0].finding.evidence, faults=ordered, is_accepted=False)

    @property
    def unwaived(self) -> list[Fault]:
        """The faults that no waiver covers."""
        return [fault for fault in self.faults if not fault.is_waived]

    @property
    def is_the_machines_fault(self) -> bool:
        """Whether it failed, and only through the infrastructure."""
        return {fault.owner for fault in self.unwaived} == {"infrastructure"}

    def blocks(self, gate: Gate) -> bool:
        """Whether any of its faults fails the run."""
        return any(fault.blocks(gate) for fault in self.faults)


class Measured(NamedTuple):
    """Names one quantity of one workload."""

    test: TestId
    name: str
    quantity: Quantity


class AbortReason(NamedTuple):
    """Why a job was not run to its end."""

    message: str
    hint: str  # what to do about it


@dataclass(eq=False)  # two runs are never the same one, and a run can be the key of a dict
class JobRun:
    """One run of a job, over all the processes that its restarts take. It is filled in while they run."""

    job: TestJob
    log: Path
    level: Level  # the one that it has reached. At the compile level that is HOST until its modules are built
    arch: str | None = None
    results: dict[TestId, Result] = field(default_factory=dict)  # in the order of their collection
    warnings: list[str] = field(default_factory=list)
    abort_reason: AbortReason | None = None
    is_unsaved: bool = False  # it has changed since the last checkpoint

    exit_status: int | None = None  # of its last process. None if that did not end by itself
    restarts: int = 0  # how often it was started again to run its remaining tests
    steps: int = 0  # how many steps, as `exits.py` counts them, its command had the last time that it ran
    may_hide_a_status: bool = False  # a pytest had hooks that can fail it for reasons of their own
    agent_reached: bool = False  # the agent ran in at least one of its processes
    flashinfer_imported: bool = False
    kernel_launches: int = 0
    modules: set[str] = field(default_factory=set)  # the kernel modules that it used
    collection: str | None = None  # a hash of all the tests that were divided, if it ran only a share of them
    gpus: int | None = None  # how many GPUs its tests were divided among, if they were
    leftovers: dict[TestId, str] = field(default_factory=dict)  # a file of an earlier attempt, by who used it
    unproven: dict[TestId, UnprovenMark] = field(default_factory=dict)  # see `experiments/unproven.py`
    with_workloads: set[TestId] = field(default_factory=set)  # the tests that have something to time
    measured: dict[Measured, float] = field(default_factory=dict)  # only in an attempt for timing

    @property
    def missed_the_wheel(self) -> bool:
        """Whether it had to import FlashInfer, and did not."""
        return self.job.requires_import and not self.flashinfer_imported

    @property
    def has_unexplained_status(self) -> bool:
        """Whether it ended badly, and no failure says why."""
        return self.exit_status != 0 and not any(result.faults or result.set_aside for result in self.results.values())

    @property
    def has_ended_cleanly(self) -> bool:
        """Whether it ran to its end with no error, even if pytest found no test to run."""
        return self.exit_status in (pytests.OK, pytests.NO_TESTS_COLLECTED) and not self.abort_reason

    @property
    def ended_count(self) -> int:
        """How many of its tests have an outcome."""
        return len(self.results) - len(self.with_outcome("not-run"))

    def with_outcome(self, *outcomes: Outcome) -> list[TestId]:
        """Return the tests that have any of these outcomes."""
        return [test for test, result in self.results.items() if result.outcome in outcomes]

    def faults_of(self, test: TestId) -> list[Fault]:
        """Return a test's faults. There are none if it has no result."""
        return self.results.get(test, Result()).faults

    def name_of(self, test: TestId) -> str:
        """Return what a waiver has to name: the test's public id, or for a failure outside any test, the job."""
        if isinstance(test, PytestId):
            return self.job.public_id(test)
        return self.job.name

    def is_listed(self, test: TestId) -> bool:
        """Whether a result is among the report's tests. A suite's own process is there only to show a limit."""
        if isinstance(test, JobProcess):
            return self.job.kind == "command" or self.results[test].outcome == "needs-gpu"
        return isinstance(test, PytestId)

    def listed_id(self, test: TestId) -> str | None:
        """Return the id under which the report lists a result, or None if it does not."""
        return self.name_of(test) if self.is_listed(test) else None

    def result_of(self, test: TestId) -> Result:
        """Return how something that failed in another run of this job fared in this one.

        A file, the process and the duty to launch kernels get a result only when something is wrong with them. Without
        one, they have passed if tests ran in their place.
        """
        if test in self.results:
            return self.results[test]
        if isinstance(test, TestItem):
            return Result("not-run")
        if isinstance(test, TestFile):
            return _passed_if_any_ran(result for other, result in self.results.items() if test.contains(other))
        if test == PROCESS:
            failed = self.with_outcome("failed", "waived")
            if failed:  # the command has not passed, whichever test has failed
                return self.results[failed[0]]
            if self.exit_status != 0 or self.abort_reason:
                return Result("not-run")
        if test == KERNEL_DUTY and not self.kernel_launches:
            return Result("not-run")
        return _passed_if_any_ran(self.results.values())

    def leftover_for(self, test: TestId) -> str | None:
        """Return a file of an earlier attempt that may have swayed a test's outcome.

        The test may have used it itself, its file on import, or the process outside all tests. For the process, the
        leftover of any test counts.
        """
        if test == PROCESS:
            return next(iter(self.leftovers.values()), None)
        users: list[TestId] = [PROCESS]
        if isinstance(test, PytestId):
            users = [test, TestFile(test.path), PROCESS]
        return next((self.leftovers[user] for user in users if user in self.leftovers), None)


def _passed_if_any_ran(results: Iterable[Result]) -> Result:
    if any(result.outcome not in ("skipped", "not-run") for result in results):
        return Result("passed")
    return Result("not-run")
