"""The GPU's timer, on a card whose clock only the test moves."""

import itertools
import sys
import types

import pytest

from ci_tool.agent import events
from ci_tool.agent.executors import native
from ci_tool.agent.timing import gpu, host, stopwatch
from harness.virtual_gpu import VirtualGpu

KERNEL = 30e-6  # seconds, with a cold cache


@pytest.fixture
def card(monkeypatch):
    card = VirtualGpu()
    monkeypatch.setitem(sys.modules, "torch", types.SimpleNamespace(**card.as_torch()))
    monkeypatch.setattr(events, "launch_count", lambda: card.log.count("kernel"))
    monkeypatch.setattr(host, "calibrate", lambda: None)  # it is for an imitated device
    for module in (gpu, host, stopwatch):
        monkeypatch.setattr(module, "perf_counter", lambda: card.now)
    return card


def test_each_call_comes_after_a_flush_and_between_two_events(card):
    gpu.measure(lambda: card.launch(KERNEL))
    for_the_memory, *timed = card.log
    one_call = ["spin", "flush", "record", "kernel", "record", "wait"]
    assert for_the_memory == "kernel"
    assert timed == one_call * timed.count("kernel")
    assert timed.count("kernel") > 100


@pytest.mark.parametrize(
    "host_seconds",
    [[0], [20e-6], [2e-3], [30e-3], [20e-6, 20e-3, 20e-3]],
    ids=["none", "quick", "slow", "very-slow", "mostly-disturbed"],
)
def test_the_hosts_time_before_and_between_the_launches_does_not_count(card, host_seconds):
    delays = itertools.cycle(host_seconds)

    def call():
        delay = next(delays)
        for _ in range(2):
            card.spend(delay / 2)
            card.launch(KERNEL)

    # The second kernel finds its inputs in the cache.
    assert gpu.measure(call)["kernel-time"] == pytest.approx(1.4 * KERNEL)


@pytest.mark.parametrize(
    "kernel_seconds",
    [
        lambda number, now: 1e-4 if now < 0.05 else 4e-3,  # so many calls that they would not pass for outliers
        lambda number, now: 12e-3 if number % 10 == 0 else 4e-3,  # another process has the card now and then
    ],
    ids=["warm-up", "outliers"],
)
def test_what_is_not_typical_does_not_count(card, kernel_seconds):
    numbers = itertools.count()
    measured = gpu.measure(lambda: card.launch(kernel_seconds(next(numbers), card.now)))
    assert measured["kernel-time"] == pytest.approx(4e-3)


def test_a_slow_first_call_does_not_count_among_few(card):
    times = itertools.chain([1, 9], itertools.repeat(1))
    assert gpu.measure(lambda: card.launch(next(times)))["kernel-time"] == pytest.approx(1)
    assert card.log.count("kernel") < 15


def test_a_call_that_waits_for_the_device_is_timed_with_the_gap_that_it_leaves(card):
    def call():
        card.synchronize()
        card.spend(10e-6)
        card.launch(KERNEL)

    assert gpu.measure(call)["kernel-time"] == pytest.approx(10e-6 + KERNEL)


def test_the_peak_is_of_what_the_call_itself_allocates(card):
    card.allocate(9000)
    card.allocate(-2000)

    def call():
        card.allocate(300)
        card.launch(KERNEL)
        card.allocate(-300)

    assert gpu.measure(call) == {"kernel-time": pytest.approx(KERNEL), "peak-memory": 300}


def test_a_call_without_a_kernel_is_timed_on_the_host_until_the_device_is_done(card):
    def plan():
        card.spend(100e-6)
        card._sleep(40_000)  # as a copy of 20 microseconds would

    assert gpu.measure(plan) == {"host-time": pytest.approx(120e-6)}


def test_without_torch_there_is_only_the_host(card, monkeypatch):
    monkeypatch.delitem(sys.modules, "torch")
    assert gpu.measure(lambda: card.spend(100e-6)) == {"host-time": pytest.approx(100e-6)}


def test_nothing_of_the_agent_is_around_a_plan():
    loaded = types.SimpleNamespace(plan=lambda: None, run=lambda: None)
    module = native._CountingModule("decode", loaded)
    assert module.plan is loaded.plan
    assert module.run is not loaded.run
