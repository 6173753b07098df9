"""Measures how long a call takes on the host, without the agent's own work."""

from __future__ import annotations

import sys
from collections.abc import Callable
from time import perf_counter

from ..settings import EXECUTION
from .stopwatch import stopwatch

# These are on the wall clock, so the agent's work counts towards them.
_BATCH_SECONDS = 0.004  # long enough to take in what happens only once in several calls
_WARM_UP_SECONDS = 0.02
_TIMING_SECONDS = 0.2
_FEWEST_BATCHES = 5


def seconds_for(call: Callable[[], object]) -> float:
    """Return the time of one call, which has been made once already."""
    calibrate()
    _time_a_batch(call, _WARM_UP_SECONDS)
    deadline = perf_counter() + _TIMING_SECONDS
    times: list[float] = []
    while len(times) < _FEWEST_BATCHES or perf_counter() < deadline:
        times.append(_time_a_batch(call, _BATCH_SECONDS))
    return min(times)  # other work on the machine can only add to a time


def calibrate() -> None:
    """Learn how long it takes to get from a call of torch into the imitated device, if there is one."""
    if EXECUTION.on_gpu or "torch" not in sys.modules:
        return
    from ..fake_cuda import timed_calls

    timed_calls.calibrate()


def _time_a_batch(call: Callable[[], object], seconds: float) -> float:
    """Repeat a call for this long, and return its mean time."""
    deadline = perf_counter() + seconds
    before = stopwatch.read()
    calls = 0
    while not calls or perf_counter() < deadline:
        stopwatch.start()
        try:
            call()
        finally:
            stopwatch.stop()
        calls += 1
    return (stopwatch.read() - before) / calls
