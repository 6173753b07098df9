"""Says how much of a call of torch counts towards a workload's time on the host."""

from __future__ import annotations

import math
from collections.abc import Callable
from time import perf_counter
from typing import Any

import torch

from ..timing.stopwatch import stopwatch
from . import custom_ops

# With a GPU, the host only hands an operation over. Whatever the CPU takes beyond this stands for the card's work.
_LONGEST_HAND_OVER = 10e-6
_CALIBRATION_CALLS = 100
_CALIBRATION_ROUNDS = 50

interception_seconds = 0.0  # what torch adds to each call in order to pass it to the imitated device


def counted(func: Any, *, is_the_hosts_work: bool) -> Callable[..., Any]:
    """Return a function that calls `func` while the stopwatch is stopped, and adds the host's share of its time."""

    longest = math.inf if is_the_hosts_work else _LONGEST_HAND_OVER

    def count_native_code(*args: Any, **kwargs: Any) -> Any:
        started = perf_counter()
        result = func(*args, **kwargs)
        stopwatch.add(min(perf_counter() - started, longest))
        return result

    def count_python_code(*args: Any, **kwargs: Any) -> Any:
        with stopwatch.running:  # the calls that it makes stop it again
            return func(*args, **kwargs)

    if custom_ops.is_in_python(func):
        return count_python_code
    return count_native_code


def calibrate() -> None:
    """Set `interception_seconds`, by reading a tensor's attribute with the imitated device on and off."""
    global interception_seconds
    interception_seconds = 0.0
    tensor = torch.empty(1)
    intercepted = _seconds_for_a_read(tensor)
    with torch._C.DisableTorchFunction():
        plain = _seconds_for_a_read(tensor)
    interception_seconds = max(intercepted - plain, 0.0)


def _seconds_for_a_read(tensor: torch.Tensor) -> float:
    times = []
    for _ in range(_CALIBRATION_ROUNDS):
        before = stopwatch.read()
        with stopwatch.running:
            for _ in range(_CALIBRATION_CALLS):
                tensor.dtype  # noqa: B018
        times.append(stopwatch.read() - before)
    return min(times) / _CALIBRATION_CALLS
