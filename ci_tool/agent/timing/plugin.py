"""The pytest plugin that finds a test's workloads and, in an attempt for timing, measures them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Generator
from typing import Any

import pytest

from .. import events, process_role, protocol
from ..emulator import counts
from ..protocol import EnvVar, Quantity
from ..settings import AT_START, EXECUTION
from . import gpu, host
from .stopwatch import stopwatch

IS_TIMING = AT_START.get(EnvVar.ATTEMPT) == "timing"
_BENCHMARK = "benchmark"  # pytest-benchmark's fixture, and the name of the workload that it times


class Workloads:
    """Offers the fixture `timed`, and reads the results of pytest-benchmark."""

    def __init__(self, config: pytest.Config) -> None:
        if IS_TIMING and hasattr(config.option, "benchmark_timer"):
            _configure_pytest_benchmark(config.option)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionstart(self, session: Any) -> None:
        """Offer `timed`, unless another plugin has a fixture of that name, which this one would replace."""
        everywhere = session if pytest.version_tuple >= (8, 1) else ""  # an older pytest takes the node's id
        if not session._fixturemanager.getfixturedefs("timed", everywhere):  # there is no public way to ask
            session.config.pluginmanager.register(_TimedFixture())

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: Any) -> Generator[None, Any, None]:
        """Report what pytest-benchmark has measured in a test."""
        benchmark: Any = getattr(item, "funcargs", {}).get(_BENCHMARK)
        if not type(benchmark).__module__.startswith("pytest_benchmark"):  # a project may have a fixture of that name
            yield
            return
        _report_found()
        if not IS_TIMING:
            yield
            return
        host.calibrate()
        with stopwatch.running:
            yield
        if benchmark.stats and not benchmark.has_error and _leaves_out_the_agent(benchmark):
            _report(_BENCHMARK, "host-time", benchmark.stats["min"])


class _TimedFixture:
    """A plugin with only the fixture `timed`."""

    @pytest.fixture
    def timed(self) -> Callable[..., Any]:
        """Call `timed(name, function, *args, **kwargs)` to name a workload for ci-tool's --compare-speed."""
        names: set[str] = set()

        def time_workload(name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            if not isinstance(name, str) or not callable(function):
                raise TypeError("`timed` takes the workload's name, and then the function to call")
            if name in names:
                raise ValueError(f"this test has two workloads with the name {name!r}")
            names.add(name)
            call = functools.partial(function, *args, **kwargs)
            _report_found()  # first, so that a call which needs a GPU is known not to have been compared
            result = call()  # which builds and imports whatever it needs
            if IS_TIMING:
                with stopwatch.paused:  # it is running if the test uses pytest-benchmark too
                    quantities = _measure(call)
                for quantity, value in quantities.items():
                    _report(name, quantity, value)
            return result

        return time_workload


def _measure(call: Callable[[], object]) -> dict[Quantity, float]:
    """Return what this level can measure of a call."""
    if EXECUTION.on_gpu:
        return gpu.measure(call)
    if not EXECUTION.computes:
        return {"host-time": host.seconds_for(call)}
    # The count comes first, so that it is of the same call in every process, with the same random numbers.
    with counts.counting() as counted:
        call()
    return {"host-time": host.seconds_for(call), **counted.quantities()}


def _configure_pytest_benchmark(options: Any) -> None:
    options.benchmark_enable = True
    options.benchmark_skip = False
    if EXECUTION.on_gpu:
        return
    options.benchmark_timer = f"{__package__}.stopwatch.read"
    # It repeats a call until that clock shows this time, and the agent's work in between takes many times as long.
    options.benchmark_max_time = 0 if EXECUTION.computes else 0.02
    options.benchmark_min_rounds = 5 if EXECUTION.computes else 25


def _leaves_out_the_agent(benchmark: Any) -> bool:
    """Return false if a mark has given the test a clock that counts the recorder's or the emulator's time."""
    return EXECUTION.on_gpu or benchmark.stats.options["timer"] == stopwatch.read


def _report_found() -> None:
    events.emit(protocol.WorkloadFound(kind="workload-found", test=process_role.current_test()))


def _report(name: str, quantity: Quantity, value: float) -> None:
    test = process_role.current_test()
    events.emit(
        protocol.WorkloadMeasured(kind="workload-measured", test=test, name=name, quantity=quantity, value=value)
    )
