"""The history, from which the page and the summary are drawn.

Its JSON form is public, and described in docs/history.md, so the names and the order of the fields must stay.
"""

import datetime
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, computed_field

from ci_tool.agent.protocol import Quantity
from ci_tool.base.levels import LevelName
from ci_tool.history.wheel_order import Channel
from ci_tool.report.model import Comparison, SpeedResult, Text, Verdict, WheelInfo

# "unproven" means that there are later runs, which neither have the cause nor show that its tests pass.
CauseStatus = Literal["open", "unproven", "over"]
# What the runs of one night showed about one cause. "mixed" is both a failure and a pass, and "unproven" is neither.
NightResult = Literal["failed", "passed", "mixed", "unproven"]


class RunInfo(BaseModel):
    """When one report's run took place, on which wheel, and how it ended."""

    file: Text
    night: datetime.date  # the day on which it started, in UTC
    channel: Channel
    wheel: str | None  # the candidate's version; None if the run ended before it had one
    verdict: Verdict
    level: LevelName | None  # the highest that it reached
    verdict_levels: list[LevelName]  # those at which it failed, or all that its pass rests on
    kernels_run: bool  # on a GPU
    kernels_emulated: bool
    numbers_checked: bool  # either of those two
    partly_tested: bool  # also true for the report of a single shard
    error: str | None  # why it could not test


class NightAndWheel(BaseModel):
    """When a run took place, and with which version."""

    night: datetime.date
    wheel: str | None


class FirstBadWheel(BaseModel):
    """What a bisection has found. The fields are those of a report's `Bisection`."""

    first_bad: str
    last_good: str
    untested: list[str]


class CauseHistory(BaseModel):
    """One cause in one channel.

    The fields from `category` to `emulated` are those of its failure on the newest wheel. An episode, which the JSON
    calls a spell, lasts from a failure until all the tests that failed have passed.
    """

    cause: str  # its id
    channel: Channel
    category: str
    owner: str
    evidence: str
    site: str | None
    advice: str
    repro: str
    comparison: Comparison | None
    emulated: bool
    status: CauseStatus
    first_seen: NightAndWheel  # its first failure ever
    began: NightAndWheel  # of its latest episode: the first bad wheel if that is known, and else `first_failed`
    last_seen: NightAndWheel
    ended: NightAndWheel | None  # the run that ended its latest episode
    spells: int  # how many episodes it has had
    failed_runs: int
    tested_runs: int  # the runs that had it, or showed it to be over
    nights: dict[datetime.date, NightResult]  # for as long as it was followed
    shows_when_timed: bool  # only a run with --compare-speed can end it
    baseline: str | None  # of a slowdown, the version against which its latest episode began
    # The other versions against which its workload has passed in that episode. They may have the slowdown themselves.
    other_baselines: list[str]
    first_failed: NightAndWheel  # the first failure of its latest episode
    bisection: FirstBadWheel | None  # of that episode

    @computed_field  # type: ignore[prop-decorator]
    @property
    def lasted_nights(self) -> int:
        """The nights from the beginning of its latest episode to its last failure, counting both."""
        return (self.last_seen.night - self.began.night).days + 1


class FlakyTest(BaseModel):
    """A test that fails now and then for one cause."""

    test: str
    cause: str
    category: str  # of its latest failure
    failed_runs: int
    tested_runs: int  # the runs that ran it where that failure could show
    last_failed: datetime.date

    @computed_field  # type: ignore[prop-decorator]
    @property
    def rate(self) -> float:
        """The share of those runs in which it failed."""
        return round(self.failed_runs / self.tested_runs, 4)


@dataclass(frozen=True, slots=True)  # a year has tens of thousands, and a model would be several times as large
class NightRatio:
    """How a workload compared with its baseline in one run. The fields from `result` on are `SpeedComparison`'s."""

    night: datetime.date
    wheel: str | None
    baseline: str  # the version
    result: SpeedResult
    ratio: float
    low: float
    high: float
    threshold: float
    smallest_change: float


class WorkloadHistory(BaseModel):
    """The ratios of one workload in one channel and place."""

    channel: Channel
    stage: str | None  # the workflow's stage; in a plain run, the job
    level: LevelName | None  # None if merged runs had a job of that name in several places
    arch: str | None
    gpu: str | None
    test: str
    name: str
    quantity: Quantity
    nights: list[NightRatio]  # one for each run that compared it, the oldest first


class NightRange(BaseModel):
    """One night, or several in a row."""

    first: datetime.date
    last: datetime.date

    @computed_field  # type: ignore[prop-decorator]
    @property
    def nights(self) -> int:
        """How many there are, counting both ends."""
        return (self.last - self.first).days + 1


class RecommendedPin(WheelInfo, frozen=True):
    """The best wheel of one channel, with the run in which it passed."""

    channel: Channel
    night: datetime.date
    gpus: list[str]  # the types or names of that run's cards
    waived: int  # how many of its tests were waived


class RejectedWheel(BaseModel):
    """A wheel that passed on a GPU and is newer than the best of its channel, but whose pass does not count."""

    version: str
    reason: str


class SkippedFile(BaseModel):
    """A file or a folder that gave no report."""

    file: Text
    reason: Text


class History(BaseModel):
    """What a series of reports shows."""

    schema_version: Literal[1] = 1
    first_night: datetime.date
    last_night: datetime.date
    pin: RecommendedPin | None  # the wheel to pin
    other_pin: RecommendedPin | None  # the best of the other channel
    passed_over: list[RejectedWheel]
    causes: list[CauseHistory]  # the open ones first
    flaky: list[FlakyTest]  # the highest rate first
    speed: list[WorkloadHistory]  # those that were timed last come first
    missing: list[NightRange]  # the nights between the first and the last that have no report
    runs: list[RunInfo]  # the oldest first
    skipped: list[SkippedFile]
