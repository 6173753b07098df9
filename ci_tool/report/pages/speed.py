"""Lays out the plots of --compare-speed: each ratio with its interval, on a logarithmic axis."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from ci_tool.report.model import Report, SpeedResult
from ci_tool.report.speed import RESULT_WORDS, Measured, measured_in

# By result, the CSS class that gives its colour, which is also the key of its sign.
RESULT_STATES: dict[SpeedResult, str] = {
    "slowdown": "failed",
    "could-not-tell": "unproven",
    "within-threshold": "passed",
    "faster": "passed",
}
# An axis ends at one of these ratios, and at its inverse. Anything wider would squeeze 1 and the threshold together.
_AXIS_ENDS = (1.25, 1.5, 2, 4)


@dataclass(frozen=True)
class RatioAxis:
    """A logarithmic axis with 1 in its middle."""

    highest: float

    @classmethod
    def that_fits(cls, ratios: Sequence[float]) -> Self:
        """Return the narrowest axis that has all these ratios, or else the widest."""
        axes = [cls(end) for end in _AXIS_ENDS]
        return next((axis for axis in axes if all(map(axis.has, ratios))), axes[-1])

    @property
    def lowest(self) -> float:
        """The ratio at its start."""
        return 1 / self.highest

    def has(self, ratio: float) -> bool:
        """Return whether a ratio lies between the ends."""
        return self.lowest <= ratio <= self.highest

    def position(self, ratio: float) -> float:
        """Return how far along a ratio lies, in percent. One beyond an end is put on that end."""
        on_the_axis = max(self.lowest, min(ratio, self.highest))
        return round(50 + 50 * math.log(on_the_axis, self.highest), 1)


@dataclass(frozen=True)
class StagePlot:
    """The measurements of one stage."""

    stage: str
    axis: RatioAxis
    # By the baseline's version and what was timed. The most urgent come first.
    compared: dict[tuple[str, str], list[Measured]]
    not_compared: list[Measured]  # the times without a baseline
    counts: list[Measured]


def stage_plots(report: Report) -> list[StagePlot]:
    """Return a plot for each stage that has measurements. All have the same axis."""
    measured = measured_in(report)
    comparisons = [each.comparison for each in measured if each.measurement.comparison]
    points = [point for each in comparisons for point in (each.ratio, 1 + each.threshold)]
    # One noisy workload must not squeeze the others, so its interval may run off the axis.
    points += [end for each in comparisons if each.result != "could-not-tell" for end in (each.low, each.high)]
    axis = RatioAxis.that_fits(points)
    plots = {each.stage: StagePlot(each.stage, axis, defaultdict(list), [], []) for each in measured}
    for each in sorted(measured, key=_urgency):
        plot = plots[each.stage]
        if not each.measurement.is_a_time:
            plot.counts.append(each)
        elif each.measurement.comparison:
            plot.compared[each.baseline, each.what_was_timed].append(each)
        else:
            plot.not_compared.append(each)
    return list(plots.values())


def _urgency(measured: Measured) -> tuple[int, float]:
    comparison = measured.measurement.comparison
    if not comparison:
        return len(RESULT_WORDS), 0
    return list(RESULT_WORDS).index(comparison.result), -comparison.ratio
