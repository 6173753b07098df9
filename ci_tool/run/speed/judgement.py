"""Decides from pairs of timings whether a workload has become slower. No I/O."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from ci_tool.report.model import SpeedComparison, SpeedResult

_ERROR_RATE = 0.05  # the chance that any interval of a round misses its true ratio


class Pair(NamedTuple):
    """What two processes that ran one after the other have measured."""

    candidate: float
    baseline: float


def compare(pairs: Sequence[Pair], *, threshold: float, workloads: int) -> SpeedComparison:
    """Judge one of a round's workloads by two pairs or more.

    The interval is Student's for the mean logarithm of the pairs' ratios. It is widened by Bonferroni's rule for the
    number of workloads.
    """
    from scipy import stats  # slow to import

    logarithms = [math.log(pair.candidate / pair.baseline) for pair in pairs]
    quantile = stats.t.isf(_ERROR_RATE / workloads / 2, df=len(pairs) - 1)
    margin = math.exp(quantile * stats.sem(logarithms))  # as a factor
    ratio = math.exp(statistics.fmean(logarithms))
    low = ratio / margin
    high = ratio * margin
    return SpeedComparison(
        result=_result(ratio, low, high, threshold),
        ratio=ratio,
        low=low,
        high=high,
        threshold=threshold,
        smallest_change=max(margin, high) - 1,
        processes=len(pairs),
    )


def after_a_fresh_round(first: SpeedComparison, second: SpeedComparison | None) -> SpeedComparison:
    """Return what holds of a slowdown that has been timed again. The second round's figures are free of selection."""
    if second and second.result == "slowdown":
        return second
    latest = second or first
    smallest_change = max(first.smallest_change, latest.smallest_change)
    return latest.model_copy(update={"result": "could-not-tell", "smallest_change": smallest_change})


def _result(ratio: float, low: float, high: float, threshold: float) -> SpeedResult:
    limit = 1 + threshold
    if ratio > limit and low > 1:
        return "slowdown"
    if ratio < 1 / limit and high < 1:
        return "faster"
    if high <= limit:
        return "within-threshold"
    return "could-not-tell"
