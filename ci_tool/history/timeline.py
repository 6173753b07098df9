"""Tracks one cause in one channel, as each run in turn changes what is known about it.

An episode lasts from a failure until all the tests that failed have passed. A cause that comes back starts another.
Runs arrive in the order in which they ran, which need not be the order of their wheels.
"""

import datetime
from collections.abc import Sequence, Set

from ci_tool.history import onset
from ci_tool.history.digest import FailureDigest, RunDigest
from ci_tool.history.model import CauseHistory, CauseStatus, FirstBadWheel, NightAndWheel, NightResult
from ci_tool.history.places import TestsByPlace


class CauseTimeline:
    """What the runs so far show about one cause."""

    def __init__(self, first_run: RunDigest, failures: Sequence[FailureDigest], pinnable: Set[str | None]) -> None:
        """Start at the run that first had the cause. `pinnable` has the versions that ever passed on a GPU."""
        self._pinnable = pinnable
        self._latest_failure = failures[0]  # on the newest wheel that had the cause
        self._status: CauseStatus = "open"

        self._first_seen = first_run
        self._last_seen = first_run
        self._began = first_run  # the first failure of the latest episode
        self._ended: RunDigest | None = None  # the run that ended that episode
        self._bisection: FirstBadWheel | None = None  # of that episode
        self._earlier_end: RunDigest | None = None  # the run that ended the episode before it
        # Of the runs that had the cause or were shown to be free of it, the one with the newest wheel.
        self._newest = first_run

        self._episodes = 1
        self._failed_runs = 0
        self._tested_runs = 0
        self._nights: dict[datetime.date, NightResult] = {}

        # The tests that have failed in the latest episode.
        self._failed_in_episode: TestsByPlace = {}
        # Those of them that have not passed since. The episode ends when none is left.
        self.not_yet_passed: TestsByPlace = {}
        # By version, the tests that have to pass with that very wheel before it may be pinned.
        self._not_yet_passed_with: dict[str | None, TestsByPlace] = {}

        # Only for a slowdown. A baseline other than the episode's first may have it too, and would then hide it.
        self._baseline = failures[0].baseline
        self._other_baselines: set[str] = set()  # those against which any of its workloads has passed
        self._baseline_by_slower_wheel: dict[str | None, str | None] = {}

        self.add_failed_run(first_run, failures)

    @property
    def is_over(self) -> bool:
        """Whether all the tests of the latest episode have passed."""
        return self._ended is not None

    @property
    def uncleared_wheels(self) -> list[str]:
        """The pinnable wheels that had this cause, or came while it lasted, and were not shown to be free of it."""
        return [wheel for wheel, tests in self._not_yet_passed_with.items() if wheel and tests]

    def add_failed_run(self, run: RunDigest, failures: Sequence[FailureDigest]) -> None:
        """Take in a run that has this cause, with those of its failures that have the cause's id."""
        self._failed_runs += 1
        self._tested_runs += 1
        self._mark_night(run, "failed")
        failed = _union(*(failure.tests for failure in failures))
        wheel = run.info.wheel
        if wheel in self._pinnable and not all(failure.is_infrastructure for failure in failures):
            self._not_yet_passed_with[wheel] = _union(self._not_yet_passed_with.get(wheel, {}), failed)
            self._baseline_by_slower_wheel.setdefault(wheel, failures[0].baseline)

        if run.has_older_wheel_than(self._newest):
            if self.is_over:
                return  # someone ran a wheel from before the fix again
            # What a newer wheel has passed stays passed, so only tests that are new to this episode are added.
            self.not_yet_passed = _union(self.not_yet_passed, _difference(failed, self._failed_in_episode))
        else:
            if self.is_over:
                self._begin_episode(run, failures[0])
            self._latest_failure = failures[0]
            self._strike_off_passes(run)
            self.not_yet_passed = _union(self.not_yet_passed, failed)
            self._update_newest(run)
        self._failed_in_episode = _union(self._failed_in_episode, failed)
        self._take_bisection(failures)
        self._last_seen = run
        self._status = "open"

    def add_run_without_it(self, run: RunDigest) -> None:
        """Take in a run that does not have this cause. That ends the cause only if the run passed its tests."""
        self._clear_tests_for_wheel(run)
        if run.has_older_wheel_than(self._newest):
            return  # an older wheel says nothing about a fix
        self._strike_off_passes(run)
        if self.not_yet_passed:
            self._nights.setdefault(run.info.night, "unproven")
            self.note_later_run(run)
            return
        if not self.is_over:
            self._ended = run
            self._status = "over"
        elif _still_failing(self._failed_in_episode, run):
            return  # it ended earlier, and this run did not pass all its tests, so it does not count as a test of it
        elif not run.results.other_baselines(self._failed_in_episode, self._baseline):
            self._other_baselines = set()  # it has now passed against its own baseline too
        self._tested_runs += 1
        self._mark_night(run, "passed")
        self._update_newest(run)

    def note_later_run(self, run: RunDigest) -> None:
        """Call the cause unproven if this run is of a later night than its last failure, and it is not over."""
        is_later = run.info.night > self._last_seen.info.night and not run.has_older_wheel_than(self._newest)
        if is_later and not self.is_over:
            self._status = "unproven"

    def to_history(self) -> CauseHistory:
        """Return the cause as the history's JSON has it."""
        failure = self._latest_failure.failure
        return CauseHistory(
            cause=self._latest_failure.cause,
            channel=self._first_seen.info.channel,
            category=failure.category,
            owner=failure.owner,
            evidence=failure.evidence,
            site=failure.site,
            advice=failure.advice,
            repro=failure.repro,
            comparison=failure.comparison,
            emulated=failure.is_emulated,
            status=self._status,
            first_seen=_night_and_wheel(self._first_seen),
            began=onset.beginning(_night_and_wheel(self._began), self._bisection),
            last_seen=_night_and_wheel(self._last_seen),
            ended=_night_and_wheel(self._ended) if self._ended else None,
            spells=self._episodes,
            failed_runs=self._failed_runs,
            tested_runs=self._tested_runs,
            nights=dict(sorted(self._nights.items())),
            shows_when_timed=failure.shows_when_timed,
            baseline=self._baseline,
            other_baselines=sorted(self._other_baselines),
            first_failed=_night_and_wheel(self._began),
            bisection=self._bisection,
        )

    def _begin_episode(self, run: RunDigest, failure: FailureDigest) -> None:
        self._episodes += 1
        self._began = run
        self._bisection = None
        self._earlier_end = self._ended
        self._ended = None
        self._failed_in_episode = {}
        self._baseline = failure.baseline
        self._other_baselines = set()

    def _take_bisection(self, failures: Sequence[FailureDigest]) -> None:
        """Date the episode by these failures' bisection, and hold the cause against the wheels that it implicates."""
        if self._bisection and not self._bisection.untested:
            return
        found = onset.first_bad_wheel(failures, first_failed=self._began, earlier_end=self._earlier_end)
        if found is None:
            return
        self._bisection = found
        # Their own passes came before the bisection, which has tried the project's tests as they are now.
        for wheel in onset.implicated_wheels(found, self._began, self._pinnable):
            self._not_yet_passed_with[wheel] = _union(self._not_yet_passed_with.get(wheel, {}), self._failed_in_episode)
            self._baseline_by_slower_wheel.setdefault(wheel, self._baseline)

    def _strike_off_passes(self, run: RunDigest) -> None:
        self._other_baselines |= run.results.other_baselines(self.not_yet_passed, self._baseline)
        self.not_yet_passed = _still_failing(self.not_yet_passed, run)

    def _clear_tests_for_wheel(self, run: RunDigest) -> None:
        """Strike off what this run has passed from the tests that its wheel has to pass before it may be pinned."""
        wheel = run.info.wheel
        if wheel not in self._pinnable:
            return
        if wheel in self._not_yet_passed_with:
            to_pass = self._not_yet_passed_with[wheel]
        elif self._latest_failure.is_infrastructure or run.has_older_wheel_than(self._began):
            return  # nothing suggests that this wheel has the cause
        elif self._ended and run.has_older_wheel_than(self._ended):
            to_pass = self._failed_in_episode  # the fix came with a newer wheel than this
        else:
            to_pass = self.not_yet_passed
        not_passed = _still_failing(to_pass, run)
        if run.results.other_baselines(to_pass, self._baseline_by_slower_wheel.get(wheel)):
            not_passed = to_pass  # this very wheel was slower, and a change of the baseline has not made it faster
        # A waiver is the project's own word that the wheel may be used with this failure.
        self._not_yet_passed_with[wheel] = _without_empty_places(
            {place: tests - run.results.waived_among(tests, place) for place, tests in not_passed.items()}
        )

    def _update_newest(self, run: RunDigest) -> None:
        if run.age >= self._newest.age:
            self._newest = run

    def _mark_night(self, run: RunDigest, result: NightResult) -> None:
        """Record a failure or a pass for the run's night. A night that has both is mixed."""
        earlier = self._nights.get(run.info.night, "unproven")
        if earlier in (result, "unproven"):
            self._nights[run.info.night] = result
        else:
            self._nights[run.info.night] = "mixed"


def _still_failing(failed: TestsByPlace, run: RunDigest) -> TestsByPlace:
    """Return those of the failed tests that the run does not show to pass."""
    return _without_empty_places({place: run.results.still_failing(tests, place) for place, tests in failed.items()})


def _union(*parts: TestsByPlace) -> TestsByPlace:
    joined: TestsByPlace = {}
    for part in parts:
        for place, tests in part.items():
            joined[place] = joined.get(place, frozenset()) | tests
    return _without_empty_places(joined)


def _difference(whole: TestsByPlace, part: TestsByPlace) -> TestsByPlace:
    return {place: tests - part.get(place, frozenset()) for place, tests in whole.items()}


def _without_empty_places(by_place: TestsByPlace) -> TestsByPlace:
    """Drop the places that have no tests, so that the mapping is false once no test is left."""
    return {place: tests for place, tests in by_place.items() if tests}


def _night_and_wheel(run: RunDigest) -> NightAndWheel:
    return NightAndWheel(night=run.info.night, wheel=run.info.wheel)
