"""Follows each cause from run to run, choosing the runs that its timeline has to see."""

import bisect
import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ci_tool.history.digest import FailureDigest, RunDigest
from ci_tool.history.model import CauseHistory
from ci_tool.history.places import TestPlace, TestsByPlace
from ci_tool.history.timeline import CauseTimeline

_MOST_URGENT_FIRST = ("open", "unproven", "over")
# A cause's timeline sees this many runs after each failure and after its end, and then only those that can change it.
# Following each to the last night would make both the work and the output grow with causes times nights.
_RUNS_FOLLOWED = 50


@dataclass(frozen=True)
class FollowedCauses:
    """What became of the causes in a series of runs."""

    causes: list[CauseHistory]  # the open ones first, and among equals those that were seen last
    uncleared_by_wheel: dict[str, CauseHistory]  # by version, a cause that the wheel has not been shown to be free of


def follow_causes(runs: Sequence[RunDigest]) -> FollowedCauses:
    """Follow every cause through the runs, which come oldest first.

    A pass of a release says nothing about a nightly, so each channel has its own causes.
    """
    runs_by_channel = defaultdict(list)
    for run in runs:
        runs_by_channel[run.info.channel].append(run)
    causes = []
    uncleared_by_wheel = {}
    for channel_runs in runs_by_channel.values():
        for timeline in _ChannelRuns(channel_runs).timelines():
            cause = timeline.to_history()
            causes.append(cause)
            for wheel in timeline.uncleared_wheels:
                uncleared_by_wheel[wheel] = cause
    causes.sort(key=lambda cause: (_MOST_URGENT_FIRST.index(cause.status), -cause.last_seen.night.toordinal()))
    return FollowedCauses(causes, uncleared_by_wheel)


class _ChannelRuns:
    """The runs of one channel, the oldest first. A run is known by its position among them."""

    def __init__(self, runs: Sequence[RunDigest]) -> None:
        self._runs = runs
        self._pinnable_wheels = {run.info.wheel for run in runs if run.passed_on_a_gpu}

    def timelines(self) -> Iterator[CauseTimeline]:
        """Yield the finished timeline of each cause."""
        by_cause: dict[str, dict[int, list[FailureDigest]]] = defaultdict(lambda: defaultdict(list))
        for position, run in enumerate(self._runs):
            for failure in run.failures:
                by_cause[failure.cause][position].append(failure)
        for failures_by_position in by_cause.values():
            yield self._follow(failures_by_position)

    def _follow(self, failures: dict[int, list[FailureDigest]]) -> CauseTimeline:
        """Return the timeline of one cause, given its failures by the positions of their runs."""
        failed_positions = list(failures)
        first = failed_positions[0]
        timeline = CauseTimeline(self._runs[first], failures[first], self._pinnable_wheels)
        for run in self._earlier_runs_of_newer_wheels(first):
            timeline.add_run_without_it(run)

        position = first + 1
        followed_until = first + _RUNS_FOLLOWED
        while position < len(self._runs):
            run = self._runs[position]
            if position in failures:
                timeline.add_failed_run(run, failures[position])
                followed_until = position + _RUNS_FOLLOWED
            else:
                was_over = timeline.is_over
                timeline.add_run_without_it(run)
                if timeline.is_over and not was_over:
                    followed_until = position + _RUNS_FOLLOWED

            if position < followed_until:
                position += 1
            else:
                # Jump to the next run that can change anything.
                relevant = [failed_positions, *self._positions_that_pass(timeline.not_yet_passed)]
                position = self._next_position(position, relevant)
        timeline.note_later_run(self._runs[-1])
        return timeline

    def _earlier_runs_of_newer_wheels(self, position: int) -> list[RunDigest]:
        """Return the recent runs that tested a newer nightly than this run did, as when an old night is run again."""
        run = self._runs[position]
        if run.info.channel != "nightly":
            return []  # a project stays on a release while its own code changes, so an earlier pass is the older result
        recent = self._runs[max(0, position - _RUNS_FOLLOWED) : position]
        return [other for other in recent if run.has_older_wheel_than(other)]

    def _next_position(self, position: int, sorted_lists: Iterable[list[int]]) -> int:
        """Return the first later position in any of these lists, or else the end of the runs."""
        nearest = len(self._runs)
        for positions in sorted_lists:
            index = bisect.bisect_right(positions, position)
            if index < len(positions):
                nearest = min(nearest, positions[index])
        return nearest

    def _positions_that_pass(self, failed_tests: TestsByPlace) -> Iterator[list[int]]:
        """For each of these tests, yield the positions of the runs that passed it where its failure would show."""
        for failed_at, tests in failed_tests.items():
            for place, positions_by_test in self._passes.items():
                if place.could_show(failed_at):
                    yield from (positions_by_test[test] for test in tests if test in positions_by_test)

    @functools.cached_property
    def _passes(self) -> dict[TestPlace, dict[str, list[int]]]:
        """By place, and for each test that has ever failed, the positions of the runs in which it passed there."""
        ever_failed = {test for run in self._runs for tests in run.results.failed.values() for test in tests}
        passes: dict[TestPlace, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for position, run in enumerate(self._runs):
            for place, tests in (*run.results.passed.items(), *run.results.passed_timed.items()):
                for test in tests & ever_failed:
                    passes[place][test].append(position)
        return passes
