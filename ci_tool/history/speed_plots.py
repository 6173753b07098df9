"""Lays out the plots of the history's page, in which each workload's ratios run from night to night."""

import datetime
import itertools
from collections import defaultdict
from dataclasses import dataclass

from ci_tool.history.model import History, NightRange, NightRatio, WorkloadHistory
from ci_tool.history.wheel_order import Channel
from ci_tool.report.pages.speed import RatioAxis

# The page would otherwise grow with workloads times nights. The JSON has them all.
_MOST_NIGHTS = 45
_MOST_WORKLOADS = 100


@dataclass(frozen=True)
class WorkloadPlot:
    """The recent ratios of one workload."""

    workload: WorkloadHistory
    ratios: list[NightRatio]  # the oldest first
    axis: RatioAxis

    @property
    def with_a_new_baseline(self) -> list[NightRatio]:
        """The ratios whose baseline is not that of the ratio before."""
        return [later for earlier, later in itertools.pairwise(self.ratios) if later.baseline != earlier.baseline]


@dataclass(frozen=True)
class SpeedPlots:
    """The plots of a page, which all cover the same nights."""

    nights: NightRange
    by_stage: dict[tuple[Channel, str | None], list[WorkloadPlot]]  # by channel and stage
    left_out: int  # how many workloads have no plot

    def position(self, night: datetime.date, *, shift: float = 0) -> float:
        """Return how far along a plot a night lies, in percent. `shift` is in nights."""
        return round(100 * ((night - self.nights.first).days + 0.5 + shift) / self.nights.nights, 1)


def speed_plots(history: History) -> SpeedPlots | None:
    """Return the plots of the last nights on which speed was compared, or None if it never was."""
    if not history.speed:
        return None
    first = min(workload.nights[0].night for workload in history.speed)
    last = max(workload.nights[-1].night for workload in history.speed)
    if (last - first).days >= _MOST_NIGHTS:
        first = last - datetime.timedelta(days=_MOST_NIGHTS - 1)
    shown = [workload for workload in history.speed if workload.nights[-1].night >= first][:_MOST_WORKLOADS]
    by_stage = defaultdict(list)
    for workload in shown:
        ratios = [ratio for ratio in workload.nights if ratio.night >= first]
        # One noisy night must not flatten the others, so the axis need not hold the intervals.
        axis = RatioAxis.that_fits([point for each in ratios for point in (each.ratio, 1 + each.threshold)])
        by_stage[workload.channel, workload.stage].append(WorkloadPlot(workload, ratios, axis))
    return SpeedPlots(NightRange(first=first, last=last), by_stage, left_out=len(history.speed) - len(shown))
