"""The report, from which every output is drawn.

Its JSON form is public, and described in docs/report.md, so the names and the order of the fields must stay. The JSON
says "stage" for a job: one suite or command of a run. Only `ShardInfo.stage` means a stage of a workflow.
"""

import datetime
import re
from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, BaseModel, Field, computed_field

from ci_tool import __version__
from ci_tool.agent.protocol import Quantity
from ci_tool.base.errors import ExitCode
from ci_tool.base.gate import Gate
from ci_tool.base.levels import HOST, LEVELS, Level, LevelName
from ci_tool.base.text import safe
from ci_tool.report.failure_record import FailureRecord


def _safe_unless_hash(value: str) -> str:
    return value if re.fullmatch("[0-9a-f]{7,64}", value) else safe(value)


# Text from outside ci-tool. Its secrets are masked whenever a report is validated.
Text = Annotated[str, AfterValidator(safe)]
# A hash by which reports are matched. It is never masked, even if a variable that looks like a secret contains it.
Digest = Annotated[str, AfterValidator(_safe_unless_hash)]
Outcome = Literal["passed", "failed", "skipped", "needs-gpu", "waived", "not-run"]
Comparison = Literal["regression", "pre-existing", "flaky", "order-dependent"]
Verdict = Literal["pass", "fail", "error"]
SpeedResult = Literal["slowdown", "within-threshold", "faster", "could-not-tell"]
Unit = Literal["seconds", "bytes", "instructions"]
UNITS: dict[Quantity, Unit] = {
    "host-time": "seconds",
    "kernel-time": "seconds",
    "peak-memory": "bytes",
    "instructions": "instructions",
    "memory-traffic": "bytes",
}
# If a waiver has different statuses in the parts of a run, the first of these holds for the whole run.
_WAIVER_PRECEDENCE = ("expired", "used", "unproven", "unneeded", "out-of-scope", "idle")


def level_named(name: LevelName | None) -> Level:
    """Return the level of this name. A run that reached no level counts as one at the lowest."""
    return LEVELS[name] if name else HOST


def highest_level(names: Iterable[LevelName | None]) -> LevelName | None:
    """Return the level that covers all the others, or None if no level is named."""
    highest = None
    for name in names:
        if name and LEVELS[name].covers(level_named(highest)):
            highest = name
    return highest


class WheelInfo(BaseModel, frozen=True):
    """One FlashInfer wheel."""

    version: Text
    url: Text
    sha256: Digest | None = None
    commit: Digest | None = None  # the FlashInfer commit that it was built from
    nightly_date: datetime.date | None = None  # None for a release
    age_days: int | None = None  # of a nightly, at the time of the run


class SkippedVersion(BaseModel, frozen=True):
    """A version that was passed over when the candidate was chosen."""

    version: Text
    reason: Text


class EnvironmentInfo(BaseModel, frozen=True):
    """The Python environment and the machine in which the candidate was tested."""

    python: Text  # the version, as are `torch`, `cuda`, `nvcc` and `driver`
    executable: Text  # the path of the environment's Python
    reused: bool  # the environment came from the cache
    layered_over: Text | None = None  # with --layer, the interpreter whose packages lie underneath
    torch: Text | None = None
    cuda: Text | None = None
    nvcc: Text | None = None
    driver: Text | None = None
    gpus: list[Text] = []  # the name of each card
    packages: dict[Text, Text] = {}  # versions by name


class StageInfo(BaseModel, frozen=True):
    """How one job ran."""

    name: Text  # in a workflow, the shard's name
    log: Text  # a path, relative to the report
    exit_status: int | None = None  # of its last process; None if that did not end by itself
    recorder_reached: bool = False  # the agent was loaded in at least one of its processes
    flashinfer_imported: bool = False
    kernel_launches: int = 0  # only recorded, emulated or on a GPU, according to `level`
    modules: list[Text] = []  # the kernel modules that it loaded
    restarts: int = 0  # how often it was started again to run its remaining tests
    level: LevelName | None = None  # None stands for the report's
    arch: Text | None = None  # None stands for the report's
    collection: Digest | None = None  # a hash of all the tests that the shards divide, on which they must agree
    gpus: int | None = None  # how many GPUs its tests were spread over, if they were


class KernelCounts(BaseModel, frozen=True):
    """How a run got its kernel modules."""

    built: int = 0  # compiled in this run
    reused: int = 0  # taken from the kernel store
    prebuilt: int = 0  # taken from FlashInfer's packages of compiled kernels
    failed: int = 0  # did not compile
    objects_built: int = 0  # of the modules that were built
    objects_reused: int = 0  # the same
    compilers: list[Text] = []  # the compilers that built them
    not_compiled: list[Text] = []  # the names of the modules that ci-tool made no attempt to build

    def plus(self, other: "KernelCounts | None") -> "KernelCounts":
        """Return the counts of both runs together."""
        other = other or KernelCounts()
        return KernelCounts(
            built=self.built + other.built,
            reused=self.reused + other.reused,
            prebuilt=self.prebuilt + other.prebuilt,
            failed=self.failed + other.failed,
            objects_built=self.objects_built + other.objects_built,
            objects_reused=self.objects_reused + other.objects_reused,
            compilers=sorted({*self.compilers, *other.compilers}),
            not_compiled=sorted({*self.not_compiled, *other.not_compiled}),
        )


class ShardInfo(BaseModel, frozen=True):
    """One part of a workflow's stage, which runs as a CI job of its own."""

    name: Text
    stage: Text
    index: int  # from 1 to `count`
    count: Annotated[int, Field(le=256)]  # how many shards the stage has
    gpu: Text | None = None  # the GPU type that the stage asks for
    min_passed: int = 0  # how many tests have to pass in all shards of the stage together
    flashinfer_optional: bool = False  # the stage may pass without importing FlashInfer
    verdict: Verdict | None = None  # set by a merge, and only if the shard's report was there
    level: LevelName | None = None  # the one that it reached; in `planned_shards`, the one that it has to reach
    arch: Text | None = None


class SpeedComparison(BaseModel, frozen=True):
    """How a workload's time on the candidate compares with that on the baseline."""

    result: SpeedResult
    ratio: float  # the candidate's time divided by the baseline's
    low: float  # this and `high` bound the ratio's confidence interval
    high: float
    threshold: float  # the change that counts, as a share: 0.1 is 10%
    smallest_change: float  # the smallest slowdown that these timings would have shown, as a share
    processes: int  # how many of each wheel it comes from


class Measurement(BaseModel, frozen=True):
    """One quantity of one workload of a test, for a single call."""

    name: Text  # the workload's
    quantity: Quantity
    unit: Unit
    value: float
    baseline: float | None = None  # None if the workload did not run there
    comparison: SpeedComparison | None = None  # only of a time that has a baseline
    baseline_version: Text | None = None  # set by a merge, whose parts may differ in it; None stands for the report's

    @property
    def is_a_time(self) -> bool:
        """Whether it can make a slowdown. Counts and memory are only shown."""
        return self.unit == "seconds"

    @property
    def result(self) -> SpeedResult | None:
        """What its comparison has shown, if it has one."""
        return self.comparison.result if self.comparison else None

    @property
    def rules_out_a_slowdown(self) -> bool:
        """Whether it is evidence that the candidate is not slower by more than the threshold."""
        return self.result in ("within-threshold", "faster")


def rule_out_a_slowdown(measurements: Iterable[Measurement]) -> bool:
    """Return whether there are times among these, and each is known to be within the threshold or faster."""
    times = [measurement for measurement in measurements if measurement.is_a_time]
    return bool(times) and all(time.rules_out_a_slowdown for time in times)


class TestResult(BaseModel, frozen=True):
    """How one test ended in one job."""

    id: Text  # as pytest writes it
    stage: Text  # the job's name
    outcome: Outcome
    seconds: float = 0.0
    detail: Text | None = None  # the evidence of a failure, or the reason for a skip
    stack: Text | None = None  # only of a crash or a hang; an exception's is kept with its `Failure`
    retries: int = 0  # how often it was tried again after a fault of the machine
    reruns: list[Outcome] = []  # its outcomes when it ran again alone
    on_baseline: Outcome | None = None  # None unless it also ran on the baseline
    tolerance_used: float | None = None  # its worst error divided by the tolerance
    accepted: bool = False  # it needs a GPU, and --accept-needs-gpu has let it stand in for a pass
    measurements: list[Measurement] = []  # of its workloads, with --compare-speed

    @property
    def stands_for_a_pass(self) -> bool:
        """Whether it has passed, or is accepted. Only levels that compute nothing accept a test."""
        return self.outcome == "passed" or (self.outcome == "needs-gpu" and self.accepted)


class PackageChange(BaseModel, frozen=True):
    """A package whose version differs between the environments of the two wheels."""

    name: Text
    baseline: Text | None  # the version, or None if the package is absent
    candidate: Text | None


class Changes(BaseModel, frozen=True):
    """What changed from the baseline to the candidate."""

    commits: Text | None = None  # a link to the FlashInfer commits between them
    packages: list[PackageChange] = []
    packages_known: bool = True  # false if one of the wheels could not be installed


class BisectStep(BaseModel, frozen=True):
    """How one wheel of a bisection was judged."""

    version: Text
    result: Literal["good", "bad", "skip"]
    reason: Text | None = None  # why it got that result
    level: LevelName | None = None
    numbers_checked: bool = False  # kernels ran and computed values
    runs: int = 0  # how often the wheel was tested
    seconds: float = 0.0
    folder: Text | None = None  # where its report is


class Bisection(BaseModel, frozen=True):
    """The search for the first wheel that has a failure."""

    last_good: Text | None = None  # a version, as is `first_bad`
    first_bad: Text | None = None
    untested: list[Text] = []  # skipped wheels between the two, any of which may be the first bad one
    cause: Digest | None = None  # this, `category` and `evidence` are those of the `Failure` that is searched for
    category: Text | None = None
    evidence: Text | None = None
    level: LevelName | None = None  # where the search ran
    arch: Text | None = None
    wheels: int = 0  # how many there were to search
    changes: Changes | None = None  # from the last good wheel to the first bad one
    api_changes: list[Text] = []  # the changes of FlashInfer's API between those two that bear on the failure
    notes: list[Text] = []  # limits of the result, as sentences
    steps: list[BisectStep] = []


class BuiltInExample(BaseModel, frozen=True):
    """How a built-in case shows a cause whose example is the project's own. The fields mean what `Failure`'s do."""

    evidence: Text
    frame: Text | None = None
    stack: Text | None = None
    repro: Text
    level: LevelName | None = None
    arch: Text | None = None


class Action(BaseModel, frozen=True):
    """What one party can do about a failure."""

    party: Literal["upstream", "project"]
    advice: Text
    lines: list[Text] = []  # the project's lines that have to change, each as "file:line"


class Script(BaseModel, frozen=True):
    """A program that shows a built-in case's failure with only torch and FlashInfer, or the reason for having none."""

    code: Text | None = None  # it has failed on the candidate as the case did, and has passed on the baseline
    obstacle: Text | None = None  # why there is no code
    test: Text | None = None  # the case that it was made from; null if FlashInfer cannot be imported
    level: LevelName | None = None  # where it was tried
    arch: Text | None = None
    baseline: Text | None = None  # the version on which it was tried


class Failure(BaseModel, frozen=True):
    """One cause of failure, with all the tests that failed for it."""

    cause: Digest  # an id that is the same in every run of one `Report.cause_scheme`
    category: Text  # one of triage's, such as `api-break`
    owner: Text  # who has to act
    is_guess: bool = False  # the category comes from loose wording, so waivers treat it as `unknown`
    evidence: Text  # the line that best says what went wrong
    advice: Text  # what to do about it
    frame: Text | None = None  # the file, line and function in which it happened
    site: Text | None = None  # the kernels or the test function, if the evidence alone fits other failures too
    tests: list[Text] = []  # their ids, the project's own first; empty for a failure outside any test
    comparison: Comparison | None = None  # what the reruns and the baseline showed
    comparison_note: Text | None = None  # the same in words, or why nothing was shown
    repro: Text  # the command that reproduces it
    retry: bool = False  # another try may get past it
    stack: Text | None = None
    blocking: bool = True  # false if the gate lets it through
    bug_report: Text | None = None  # the name of the file with a report for FlashInfer's tracker
    script: Script | None = None  # for that report
    shards: list[Text] = []  # the names of the shards that had it
    stages: list[Text] = []  # the jobs that had it; empty if it came before any job, and in cause scheme 1
    level: LevelName | None = None  # where it was seen; of several shards, where `repro` runs
    arch: Text | None = None
    bisection: Bisection | None = None
    shows_when_timed: bool = False  # only --compare-speed shows it, so a pass without that says nothing about it
    measurement: Measurement | None = None  # of a slowdown, the one that its evidence quotes
    built_in_example: BuiltInExample | None = None  # for upstream, which cannot run the project's tests
    waiver_causes: list[Digest] = []  # what a waiver's `cause` has to list; empty if no waiver would do
    why_no_waiver: Text | None = None  # the reason for that, unless the wheel could not even be started
    aliases: list[Digest] = []  # of a change to FlashInfer's API, the other ids that it has or had
    actions: list[Action] = []  # one for each party at most, upstream's first. If there is none, `advice` says it all
    # If the cause showed in several ways or to several owners, each of those. Upstream's comes first.
    parts: list["Failure"] = []
    # Each time that it happened, by test id, or under "" outside any test. They are left out of the JSON, so only the
    # run's own bisection can use them.
    records: dict[str, list[FailureRecord]] = Field(default_factory=dict, exclude=True)

    @property
    def ids(self) -> set[str]:
        """Its id and its aliases."""
        return {self.cause, *self.aliases}

    @property
    def each_part(self) -> list["Failure"]:
        """Its parts, or else the failure itself."""
        return self.parts or [self]

    @property
    def owners(self) -> list[str]:
        """Its owner, and those of its other parts."""
        return list(dict.fromkeys([self.owner, *(part.owner for part in self.parts)]))

    @property
    def is_emulated(self) -> bool:
        """Whether it was seen on the emulator."""
        return level_named(self.level).emulates

    @property
    def job_names(self) -> list[str]:
        """The jobs that had it. In an older report they are known only by their shards, or not at all."""
        return self.stages or self.shards

    def failed_among(self, tests: Iterable[TestResult]) -> list[TestResult]:
        """Return the results that failed for this cause. A test of the same id in another job is left out."""
        ids = set(self.tests)
        jobs = self.job_names
        failed = [test for test in tests if test.outcome == "failed" and test.id in ids]
        return [test for test in failed if not jobs or test.stage in jobs]


class WaiverUse(BaseModel, frozen=True):
    """One waiver, and what became of it in this run."""

    where: Text  # where it is written, which also tells it from other waivers
    test: Text  # its pattern for test ids
    category: Text  # `*` if it goes by its causes alone
    reason: Text
    expires: datetime.date
    status: Literal["used", "expired", "unneeded", "unproven", "out-of-scope", "idle"]  # see docs/waivers.md
    tests: list[Text] = []  # the ids of the tests that it matched
    cause: list[Digest] = []  # the ids of the causes that it names, if any


def combine_waiver_uses(parts: Iterable[list[WaiverUse]]) -> list[WaiverUse]:
    """Return one entry for each waiver, given the entries of each shard or level of a run."""
    combined: dict[str, WaiverUse] = {}
    for uses in parts:
        for use in uses:
            earlier = combined.get(use.where, use)
            status = min(earlier.status, use.status, key=_WAIVER_PRECEDENCE.index)
            tests = list(dict.fromkeys(earlier.tests + use.tests))
            combined[use.where] = earlier.model_copy(update={"status": status, "tests": tests})
    return list(combined.values())


class ErrorInfo(BaseModel, frozen=True):
    """The error that kept a run from judging the wheel."""

    message: Text
    hint: Text  # what to try next


class StepTime(BaseModel, frozen=True):
    """The time that one step of a run took, such as `install`."""

    name: Text
    seconds: float


class Report(BaseModel, frozen=True):
    """All that one run found, or all that the shards of a workflow found together."""

    schema_version: Literal[1] = 1
    cause_scheme: int = 2  # how the ids in `failures` were made; a stored report that does not say has scheme 1
    tool_version: str = __version__
    started: datetime.datetime = Field(default_factory=lambda: datetime.datetime.now(datetime.UTC))
    verdict: Verdict = "error"  # the default is what a run that is killed leaves behind
    exit_code: ExitCode = ExitCode.CANNOT_TEST
    error: ErrorInfo | None = None  # only with the verdict "error"
    level: LevelName | None = None  # the highest that was reached; None if FlashInfer was never imported
    arch: Text | None = None  # the GPU architecture at that level, real or imitated
    workflow: Text | None = None  # its name, if the run belongs to one
    plan_id: Digest | None = None  # the hash of that workflow's plan
    commit: Digest | None = None  # of the user's project
    partial: list[Text] = []  # the reasons why the run is Partly Tested
    shards: list[ShardInfo] = []  # those that this report is about
    planned_shards: list[ShardInfo] = []  # all those of the plan
    spec: Text | None = None  # the wheel as the user asked for it, such as "nightly"
    candidate: WheelInfo | None = None  # the wheel under test
    baseline: WheelInfo | None = None  # the wheel that it was compared with, if any
    changes: Changes | None = None
    gate: Gate = "all"  # which failures fail the run
    skipped_versions: list[SkippedVersion] = []
    conflicts: list[Text] = []  # requirements that cannot all be met, as sentences
    warnings: list[Text] = []
    failures: list[Failure] = []  # the blocking ones first, and among them the project's own
    waivers: list[WaiverUse] = []
    environment: EnvironmentInfo | None = None
    stages: list[StageInfo] = []  # the jobs
    kernels: KernelCounts | None = None  # None at the host level
    steps: list[StepTime] = []  # a name can occur more than once
    logs: list[str] = []  # the log files of this run, which the next run in the folder removes
    tests: list[TestResult] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def counts(self) -> dict[str, int]:
        """The number of tests with each outcome."""
        outcomes = Counter(test.outcome for test in self.tests)
        return {outcome: outcomes[outcome] for outcome in get_args(Outcome)}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def kernel_launches(self) -> int:
        """The number of launches in all jobs, including those that were only recorded."""
        return sum(job.kernel_launches for job in self.stages)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def kernels_run(self) -> bool:
        """Whether any kernel ran on a GPU. The emulator does not count."""
        return self.launches_on_a_gpu > 0

    @computed_field  # type: ignore[prop-decorator]
    @property
    def numbers_checked(self) -> bool:
        """Whether any kernel computed values, on a GPU or on the emulator."""
        return self.kernels_run or self.launches_emulated > 0

    @property
    def accepted_count(self) -> int:
        """The number of tests that need a GPU, and were accepted for having reached their kernels."""
        return sum(1 for test in self.tests if test.outcome == "needs-gpu" and test.accepted)

    @property
    def launches_emulated(self) -> int:
        """The number of launches that ran on the emulator."""
        return sum(job.kernel_launches for job in self.stages if self.level_of(job).emulates)

    @property
    def launches_on_a_gpu(self) -> int:
        """The number of launches that ran on a real card."""
        return sum(job.kernel_launches for job in self.stages if self.level_of(job).on_gpu)

    @property
    def is_single_shard(self) -> bool:
        """Whether this is the report that one shard wrote. Only a merge gives shards their verdicts."""
        return len(self.shards) == 1 and not self.shards[0].verdict

    def level_of(self, job: StageInfo) -> Level:
        """Return the level at which a job ran, which is the report's unless the job names one."""
        return level_named(job.level or self.level)

    def baseline_of(self, measurement: Measurement) -> str:
        """Return the version of the wheel that a measurement was compared with."""
        if measurement.baseline_version:
            return measurement.baseline_version
        return self.baseline.version if self.baseline else "the baseline"

    def sanitised(self) -> Self:
        """Return a copy that is masked anew, since a secret may have become known after its text was added."""
        return self.model_validate(self.model_dump())
