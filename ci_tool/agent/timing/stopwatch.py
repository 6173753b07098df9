"""A clock that stands still while the agent works, so that it shows only the time of the code under test."""

from __future__ import annotations

import threading
from time import perf_counter


class Stopwatch(threading.local):
    """Adds up the laps between `start` and `stop`. Each thread has its own, which stands still at first.

    `with stopwatch.paused` and `with stopwatch.running` set its state for a block, and can be nested.
    """

    def __init__(self) -> None:
        self.is_running = False
        self.paused = _Paused(self)
        self.running = _Running(self)
        self._lap_began = 0.0
        self._seconds = 0.0  # of the laps that have ended

    def start(self) -> None:
        """Begin a lap."""
        self.is_running = True
        self._lap_began = perf_counter()

    def stop(self, overhead: float = 0.0) -> None:
        """End the lap, and take off `overhead`: the seconds that the agent has spent in it all the same."""
        self._seconds += perf_counter() - self._lap_began - overhead
        self.is_running = False

    def add(self, seconds: float) -> None:
        """Count some time that has passed while it stood still."""
        self._seconds += seconds

    def read(self) -> float:
        """Return the seconds so far."""
        if self.is_running:
            return self._seconds + perf_counter() - self._lap_began
        return self._seconds


# These two are classes because contextlib's helpers take several times as long, and part of that would be counted.


class _Paused:
    def __init__(self, stopwatch: Stopwatch) -> None:
        self._stopwatch = stopwatch
        self._was_running: list[bool] = []  # before each open block

    def __enter__(self) -> None:
        was_running = self._stopwatch.is_running
        if was_running:
            self._stopwatch.stop()
        self._was_running.append(was_running)

    def __exit__(self, *_: object) -> None:
        if self._was_running.pop():
            self._stopwatch.start()


class _Running:
    def __init__(self, stopwatch: Stopwatch) -> None:
        self._stopwatch = stopwatch
        self._was_running: list[bool] = []  # before each open block

    def __enter__(self) -> None:
        self._was_running.append(self._stopwatch.is_running)
        if not self._stopwatch.is_running:
            self._stopwatch.start()

    def __exit__(self, *_: object) -> None:
        if not self._was_running.pop():
            self._stopwatch.stop()


stopwatch = Stopwatch()
read = stopwatch.read  # pytest-benchmark takes its clock by a dotted name
