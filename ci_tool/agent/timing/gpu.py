"""Measures a call on a real GPU: the time of its kernels, by CUDA events and with a cold L2 cache, and its memory.

An event takes the time at which the device reaches it. A device that is idle reaches the first event at once, and then
waits for the host to launch the kernel. So it is kept busy until the call and both events are in its queue.
"""

from __future__ import annotations

import statistics
import sys
from collections.abc import Callable
from time import perf_counter
from typing import Any, NamedTuple

from .. import events
from ..protocol import Quantity
from . import host

# For how many cycles the device may be kept busy. At 2 GHz these go from a quarter of a millisecond to 64 ms.
_HEAD_STARTS = [500_000 << doublings for doublings in range(9)]
_FLUSHED_CACHE_SIZES = 2  # the cache does not strictly evict its oldest line, so its own size would not be enough

# These are on the wall clock.
_WARM_UP_SECONDS = 0.05  # for the card's clocks to rise
_TIMING_SECONDS = 0.2
_FEWEST_SAMPLES = 8


class _Sample(NamedTuple):
    """One timed call."""

    seconds: float
    was_queued_ahead: bool  # the device had not reached the first event when the call returned


def measure(call: Callable[[], object]) -> dict[Quantity, float]:
    """Return the quantities of one call, which has been made once already."""
    torch: Any = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return {"host-time": host.seconds_for(call)}
    launches_before = events.launch_count()
    peak_memory = _peak_memory(torch, call)
    if events.launch_count() == launches_before:
        return {"host-time": _seconds_until_done(torch, call)}
    return {"kernel-time": _KernelTimer(torch, call).seconds(), "peak-memory": peak_memory}


def _peak_memory(torch: Any, call: Callable[[], object]) -> int:
    """Return the most bytes that torch has allocated during a call, beyond those that it had allocated before."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    call()
    return int(torch.cuda.max_memory_allocated() - before)


def _seconds_until_done(torch: Any, call: Callable[[], object]) -> float:
    """Return the time of a call on the host, with whatever it leaves to the device, such as a copy or a graph."""

    def call_and_wait() -> None:
        call()
        torch.cuda.synchronize()

    return host.seconds_for(call_and_wait)


class _KernelTimer:
    """Times the kernels that a call launches on the current stream."""

    def __init__(self, torch: Any, call: Callable[[], object]) -> None:
        self._cuda = torch.cuda
        self._call = call
        cache_size = self._cuda.get_device_properties(self._cuda.current_device()).L2_cache_size
        self._flush_buffer = torch.empty(_FLUSHED_CACHE_SIZES * cache_size, dtype=torch.uint8, device="cuda")

    def seconds(self) -> float:
        """Return the time of one call."""
        self._samples(_HEAD_STARTS[0], _WARM_UP_SECONDS, fewest=1)
        samples = self._samples(self._head_start(), _TIMING_SECONDS, fewest=_FEWEST_SAMPLES)
        # The others hold some of the host's time. They are all that there is of a call that waits for the device.
        queued_ahead = [sample for sample in samples if sample.was_queued_ahead]
        return _mean_of_the_middle_half([sample.seconds for sample in queued_ahead or samples])

    def _head_start(self) -> int:
        """Return for how many cycles to keep the device busy: twice as many as the host has been seen to need."""
        for cycles in _HEAD_STARTS:
            if self._sample(cycles).was_queued_ahead:
                return 2 * cycles
        return _HEAD_STARTS[0]  # the call waits for the device, so that no head start helps

    def _samples(self, head_start: int, seconds: float, *, fewest: int) -> list[_Sample]:
        deadline = perf_counter() + seconds
        samples: list[_Sample] = []
        while len(samples) < fewest or perf_counter() < deadline:
            samples.append(self._sample(head_start))
        return samples

    def _sample(self, head_start: int) -> _Sample:
        start = self._cuda.Event(enable_timing=True)
        end = self._cuda.Event(enable_timing=True)
        self._cuda._sleep(head_start)  # a kernel that spins. torch has no public function for that
        self._flush_buffer.zero_()
        start.record()
        self._call()
        end.record()
        was_queued_ahead = not start.query()
        self._cuda.synchronize()
        return _Sample(start.elapsed_time(end) / 1000, was_queued_ahead)


def _mean_of_the_middle_half(times: list[float]) -> float:
    """Leave out the outliers. A median would move in the ticks of the events' clock, and a short kernel has few."""
    quarter = len(times) // 4
    return statistics.fmean(sorted(times)[quarter : len(times) - quarter])
