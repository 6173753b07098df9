"""The state that a tracking issue keeps in a hidden comment at its end: its cause, and where and when that was seen.

The comment holds these models as compressed JSON, so the names of their fields are a stored format.

A *sighting* is one place in which the cause still fails. The *cause scheme* is the way in which cause ids are hashed.
An issue's *heirs* are the other ids that it tracks: those that continue an id of scheme 1, and its cause's aliases.
"""

import base64
import binascii
import datetime
import re
import zlib
from collections.abc import Callable
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from ci_tool.base.levels import LevelName
from ci_tool.history.migration import CauseTrace
from ci_tool.history.places import TestPlace, TestsByPlace
from ci_tool.history.results import ResultsByPlace
from ci_tool.history.stand_ins import file_of, function_of, needs_timing, whole_stage
from ci_tool.history.wheel_order import Channel, wheel_age
from ci_tool.report.model import Bisection, level_named

HIDDEN_COMMENT_START = "<!-- ci-tool-cause "
_HIDDEN_COMMENT = re.compile(HIDDEN_COMMENT_START + r"(?P<packed>[A-Za-z0-9+/=]+) -->")
_LONGEST_PACKED = 30_000  # characters, which leaves over half of an issue for its text
_LARGEST_UNPACKED = 20_000_000  # bytes
_NO_GPU = "none"


class RunStamp(BaseModel):
    """Identifies a run well enough to tell which of two results is the newer."""

    wheel: str  # the candidate's version
    workflow: str | None = None  # None where it is not known
    run: int | None = None  # GitHub's id. It rises from run to run, and a re-run keeps it along with its old commit
    started: datetime.datetime | None = None  # tells the attempts of one run apart

    @property
    def channel(self) -> Channel:
        """Whether the wheel is a nightly or a release."""
        return wheel_age(self.wheel).channel

    def is_in_series_of(self, other: "RunStamp") -> bool:
        """Whether both are of one workflow and channel. The runs of two workflows may overlap in any order."""
        return self.channel == other.channel and other.workflow in (None, self.workflow)

    def is_overtaken_by(self, other: "RunStamp") -> bool:
        """Whether the other is both a later run and a newer wheel. A new run may test an old wheel on purpose."""
        if not (self.run and other.run and self.is_in_series_of(other)):
            return False
        return self.run < other.run and wheel_age(self.wheel) < wheel_age(other.wheel)

    def is_older_than(self, other: "RunStamp") -> bool:
        """Whether this has the older wheel of one channel, or is the earlier run or attempt of one series."""
        if self.channel == other.channel and wheel_age(self.wheel) < wheel_age(other.wheel):
            return True
        if not self.is_in_series_of(other):
            return False
        if self.run and other.run and self.run != other.run:
            return self.run < other.run
        if self.started is None or other.started is None:
            return False
        return self.started.timestamp() < other.started.timestamp()


class FailingPlace(BaseModel):
    """One place in which the cause has failed tests that have not passed since. It is a row of the issue's table."""

    channel: Channel
    gpu: str  # the GPU type, or "none"
    level: LevelName
    arch: str | None = None  # issues of cause scheme 1 do not have it
    stage: str  # empty where the report names none
    wheel: str  # the newest that showed the cause here
    date: datetime.date  # of the run that tested that wheel
    tests: list[str]  # ids, or the names of `history/stand_ins.py`. With none, the whole stage has to pass

    @property
    def place(self) -> TestPlace:
        """The same place, in the form in which a report's results give it."""
        gpu = None if self.gpu == _NO_GPU else self.gpu
        return TestPlace(level=level_named(self.level), arch=self.arch, gpu=gpu, stage=self.stage or None)

    @property
    def not_yet_passed(self) -> frozenset[str]:
        """What has to pass here before the issue can be closed."""
        return frozenset(self.tests or [whole_stage(self.stage)])

    def is_replaced_by(self, new: "FailingPlace") -> bool:
        """Whether both are the same place. An unknown arch matches any."""
        if (self.channel, self.gpu, self.level, self.stage) != (new.channel, new.gpu, new.level, new.stage):
            return False
        return self.arch in (None, new.arch)


class IssueState(BaseModel):
    """All that ci-tool knows about the cause of one tracking issue."""

    version: Literal[1] = 1
    cause: str  # the id for which the issue was opened
    cause_scheme: int = 1  # as in a report
    origin: CauseTrace | None = None  # for an id of scheme 1, what the issue said before it was rewritten
    heirs: list[str] = []
    first_wheel: str  # the version with which the cause was first seen
    first_date: datetime.date
    bisection: Bisection | None = None  # kept, so that the first bad wheel is looked for only once
    sightings: list[FailingPlace] = []
    latest: list[RunStamp] = []  # the last run of each channel and workflow that changed the issue
    # Of a slowdown: the version that it was first seen against, and the others against which a workload has passed.
    baseline: str | None = None
    other_baselines: list[str] = []
    # The names that config.yaml has had the issue given, in lower case. People may have removed them since.
    given_assignees: list[str] = []
    given_labels: list[str] = []

    @classmethod
    def from_body(cls, body: str) -> Self | None:
        """Read the state from an issue's text. Return None if the hidden comment is missing or damaged."""
        packed = _last_packed_state(body)
        if packed is None:
            return None
        try:
            unpacked = zlib.decompressobj().decompress(base64.b64decode(packed), _LARGEST_UNPACKED)
            return cls.model_validate_json(unpacked)
        except (binascii.Error, zlib.error, ValidationError):
            return None

    def hidden_comment(self) -> str:
        """Pack the state into an HTML comment.

        If there are too many tests to list, it names their functions, their files or only their stages, and those then
        have to pass as a whole.
        """
        packed = self._packed()
        for group_of in (function_of, file_of, _no_group):
            if len(packed) <= _LONGEST_PACKED:
                break
            packed = self._with_tests_grouped(group_of)._packed()
        return f"{HIDDEN_COMMENT_START}{packed} -->"

    def has_newer_result_than(self, run: RunStamp) -> bool:
        """Whether the issue already tells of a newer wheel or a later run."""
        failing_wheels = [RunStamp(wheel=sighting.wheel) for sighting in self.sightings]
        return any(run.is_older_than(known) for known in self.latest + failing_wheels)

    def still_failing(self, results: ResultsByPlace, run: RunStamp) -> list[FailingPlace]:
        """Return the sightings without the tests that have passed in this run, and without those left empty."""
        remaining = []
        for sighting in self.sightings:
            tests = sighting.not_yet_passed
            if sighting.channel == run.channel:
                tests = results.still_failing(tests, sighting.place)
            if tests == sighting.not_yet_passed:
                remaining.append(sighting)
            elif tests:
                remaining.append(sighting.model_copy(update={"tests": sorted(tests)}))
        return remaining

    def record_baselines(self, results: ResultsByPlace, run: RunStamp) -> None:
        """Note the baselines against which this run passes a slowdown, if they may have it themselves."""
        failed = {row.place: row.not_yet_passed for row in self.sightings if row.channel == run.channel}
        self.other_baselines = sorted({*self.other_baselines, *results.other_baselines(failed, self.baseline)})

    def record_run(self, run: RunStamp) -> None:
        """Store the run as the latest of its series."""
        self.latest = [known for known in self.latest if not run.is_in_series_of(known)]
        self.latest.append(run)

    def record_failed_tests(self, failed: TestsByPlace, run: RunStamp, date: datetime.date) -> None:
        """Add the tests to those that have to pass in each place, and move those places to the end of the table."""
        for place, tests in failed.items():
            new = FailingPlace(
                channel=run.channel,
                gpu=place.gpu or _NO_GPU,
                level=place.level.name,
                arch=place.arch,
                stage=place.stage or "",
                wheel=run.wheel,
                date=date,
                tests=[],
            )
            self._add_sighting(new, tests)

    def take_over(self, other: Self) -> None:
        """Track all that another issue of the same cause does: its ids, its past, and the tests that have to pass."""
        self.heirs = sorted({*self.heirs, other.cause, *other.heirs} - {self.cause})
        if other.first_date < self.first_date:
            self.first_date, self.first_wheel = other.first_date, other.first_wheel
        if not self.bisection or (self.bisection.untested and other.bisection):
            self.bisection = other.bisection
        sightings = sorted([*self.sightings, *other.sightings], key=lambda sighting: sighting.date)
        self.sightings = []
        for sighting in sightings:
            self._add_sighting(sighting, sighting.not_yet_passed)

    def _add_sighting(self, new: FailingPlace, tests: frozenset[str]) -> None:
        earlier_tests = [old.not_yet_passed for old in self.sightings if old.is_replaced_by(new)]
        self.sightings = [old for old in self.sightings if not old.is_replaced_by(new)]
        self.sightings.append(new.model_copy(update={"tests": sorted(tests.union(*earlier_tests))}))

    def _packed(self) -> str:
        return base64.b64encode(zlib.compress(self.model_dump_json().encode(), 9)).decode()

    def _with_tests_grouped(self, group_of: Callable[[str], str | None]) -> Self:
        """Return a copy that names the groups of the tests in place of the tests."""

        def groups(tests: list[str]) -> list[str]:
            return [group for group in dict.fromkeys(map(group_of, tests)) if group]

        copy = self.model_copy()
        copy.sightings = [row.model_copy(update={"tests": groups(row.tests)}) for row in self.sightings]
        if self.origin:
            copy.origin = self.origin.model_copy(update={"tests": groups(self.origin.tests)})
        return copy


def _no_group(test: str) -> str | None:
    """Drop the test, since a sighting that names none stands for its whole stage. A stage passes without timing."""
    return file_of(test) if needs_timing(test) else None


def _last_packed_state(body: str) -> str | None:
    # The hidden comment need not be the last line, since someone may have added notes below it.
    for line in reversed(body.splitlines()):
        match = _HIDDEN_COMMENT.fullmatch(line)
        if match:
            return match["packed"]
    return None
