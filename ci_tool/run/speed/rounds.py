"""Takes turns until the workloads' times are clear, and makes measurements of them."""

import statistics
from collections.abc import Sequence

from ci_tool.agent.protocol import Quantity
from ci_tool.report.model import UNITS, Measurement
from ci_tool.run.experiments.job_tests import JobTest
from ci_tool.run.speed.judgement import Pair, compare
from ci_tool.run.speed.turns import Turn, Turns

_FEWEST_TURNS = 4
_MOST_TURNS = 8
_SHORTEST_TIME = 1e-9  # what is left of a very quick call may be less than nothing


class TimingRound:
    """All the turns of some tests. A test takes no more once it is clear, or has not run on both wheels."""

    def __init__(self, tests: Sequence[JobTest], threshold: float, retries: int = 0) -> None:
        self.turns: dict[JobTest, list[Turn]] = {test: [] for test in tests}
        self._threshold = threshold
        self._retries_left = dict.fromkeys(tests, retries)

    def run(self, turns: Turns) -> None:
        """Take all the turns that are needed. One that the machine has spoilt is taken again."""
        while tests := [test for test in self.turns if self._needs_a_turn(test)]:
            for test, turn in turns.take(tests).items():
                if self._retries_left[test] and any(timing.result.is_the_machines_fault for timing in turn):
                    self._retries_left[test] -= 1
                else:
                    self.turns[test].append(turn)

    def measurements(self, test: JobTest) -> list[Measurement]:
        """Return each quantity of each of a test's workloads."""
        names = dict.fromkeys(name for turn in self.turns[test] for name in turn.candidate.values)
        return [self._measurement(test, name, quantity) for name, quantity in names]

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
