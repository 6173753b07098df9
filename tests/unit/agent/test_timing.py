"""The stopwatch and the host's timer, on a clock that only the test moves."""

import threading

import pytest

from ci_tool.agent.timing import host, stopwatch


class Clock:
    def __init__(self):
        self.now = 0.0

    def __call__(self):
        return self.now

    def advance(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(stopwatch, "perf_counter", clock)
    monkeypatch.setattr(host, "perf_counter", clock)
    return clock


def test_blocks_nest(clock):
    watch = stopwatch.Stopwatch()
    clock.advance(1000)
    with watch.running:
        clock.advance(1)
        with watch.paused:
            clock.advance(1000)
            with watch.paused:
                clock.advance(1000)
            clock.advance(1000)
            with watch.running:
                clock.advance(2)
        clock.advance(4)
        assert watch.read() == 7
    with watch.paused:
        pass
    clock.advance(1000)
    assert watch.read() == 7


def test_another_thread_does_not_stop_it(clock):
    watch = stopwatch.Stopwatch()

    def pause():
        with watch.paused:
            clock.advance(3)

    with watch.running:
        thread = threading.Thread(target=pause)
        thread.start()
        thread.join()
    assert watch.read() == 3


@pytest.mark.parametrize(
    ("extra_for_call", "expected"),
    [
        (lambda number: 0, 100e-6),
        (lambda number: 0.015 * (number == 0), 100e-6),  # a warm-up
        (lambda number: 0.01 * (number % 100 == 99), 100e-6),  # another process, now and then
        (lambda number: 100e-6 * (number % 4 == 0), 120e-6),  # every fourth call, or 3 in a batch of 15
    ],
)
def test_the_time_of_a_call_leaves_out_the_agent_and_disturbances(clock, extra_for_call, expected):
    calls = []

    def call():
        clock.advance(100e-6 + extra_for_call(len(calls)))
        calls.append(None)
        with stopwatch.stopwatch.paused:
            clock.advance(150e-6)

    assert host.seconds_for(call) == pytest.approx(expected, rel=0.001)
