"""Takes turns until the workloads' times are clear, and makes measurements of them."""

import statistics
from collections import Counter
from collections.abc import Sequence

from ci_tool.agent.protocol import Quantity
from ci_tool.report.model import UNITS, Measurement
from ci_tool.run.experiments.job_tests import JobTest
from ci_tool.run.speed.judgement import Pair, compare
from ci_tool.run.speed.turns import Turn, Turns

_FEWEST_TURNS = 4
_MOST_TURNS = 8
_SHORTEST_TIME = 1e-9  # what is left of a very quick call may be less than nothing


def slowdowns_among(measurements: Sequence[Measurement]) -> list[Measurement]:
    """Return the measurements whose result is a slowdown."""
    return [measurement for measurement in measurements if measurement.result == "slowdown"]


class TimingRound:
    """All the turns of some tests. A test takes no more once it is clear, or has not run on both wheels."""

    def __init__(self, tests: Sequence[JobTest], threshold: float, retries: int = 0) -> None:
        self.turns: dict[JobTest, list[Turn]] = {test: [] for test in tests}
        self._threshold = threshold
        self._retries = retries
        self._retries_used: Counter[JobTest] = Counter()

    def run(self, turns: Turns) -> None:
        """Take all the turns that are needed."""
        while tests := self._waiting():
            for test, turn in turns.take(tests).items():
                self._add(test, turn)

    def run_and_confirm(self, turns: Turns) -> "TimingRound":
        """Do as `run` does, and return a second round for the tests that seem slower.

        A test begins its second round as soon as its first is over. It so shares the imports of the unclear tests.
        """
        second = TimingRound([], self._threshold, self._retries)
        while tests := [*self._waiting(), *second._waiting()]:
            for test, turn in turns.take(tests).items():
                round_ = second if test in second.turns else self
                round_._add(test, turn)
            for test in self.turns:
                if not self._needs_a_turn(test) and slowdowns_among(self.measurements(test)):
                    second.turns.setdefault(test, [])
        return second

    def measurements(self, test: JobTest) -> list[Measurement]:
        """Return each quantity of each of a test's workloads."""
        names = dict.fromkeys(name for turn in self.turns[test] for name in turn.candidate.values)
        return [self._measurement(test, name, quantity) for name, quantity in names]

    def _waiting(self) -> list[JobTest]:
        return [test for test in self.turns if self._needs_a_turn(test)]

    def _add(self, test: JobTest, turn: Turn) -> None:
        """Keep a turn, unless the machine has spoilt it and it may be taken again."""
        if self._retries_used[test] < self._retries and any(timing.result.is_the_machines_fault for timing in turn):
            self._retries_used[test] += 1
        else:
            self.turns[test].append(turn)

    def _needs_a_turn(self, test: JobTest) -> bool:
        taken = self.turns[test]
        if not taken:
            return True
        if len(taken) == _MOST_TURNS or not (taken[-1].candidate.values and taken[-1].baseline.values):
            return False
        if len(taken) < _FEWEST_TURNS:
            return True
        return any(measurement.result == "could-not-tell" for measurement in self.measurements(test))

    def _measurement(self, test: JobTest, name: str, quantity: Quantity) -> Measurement:
        key = (name, quantity)
        unit = UNITS[quantity]
        turns = [turn for turn in self.turns[test] if key in turn.candidate.values]
        alone = Measurement(name=name, quantity=quantity, unit=unit, value=turns[0].candidate.values[key])
        pairs = [
            Pair(turn.candidate.values[key], turn.baseline.values[key]) for turn in turns if key in turn.baseline.values
        ]
        if len(pairs) < _FEWEST_TURNS:
            return alone
        if not alone.is_a_time:
            value, baseline = map(statistics.median, zip(*pairs, strict=True))
            return alone.model_copy(update={"value": value, "baseline": baseline})
        pairs = [Pair(max(new, _SHORTEST_TIME), max(old, _SHORTEST_TIME)) for new, old in pairs]
        value, baseline = map(statistics.geometric_mean, zip(*pairs, strict=True))  # whose ratio is the pairs' mean
        comparison = compare(pairs, threshold=self._threshold, workloads=self._count_times())
        return alone.model_copy(update={"value": value, "baseline": baseline, "comparison": comparison})

    def _count_times(self) -> int:
        """Return how many times the round compares."""
        firsts = [turns[0] for turns in self.turns.values() if turns]
        shared = [key for turn in firsts for key in turn.candidate.values if key in turn.baseline.values]
        return max(sum(1 for _, quantity in shared if UNITS[quantity] == "seconds"), 1)
