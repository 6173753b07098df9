"""What the agent measures of a workload at the emulate level. Every test must pass there."""

import flashinfer
import pytest
import torch
import triton
import triton.language as tl
import tvm_ffi
from ci_tool_plugin.emulator import executor, kernel
from ci_tool_plugin.timing import stopwatch as stopwatch_module
from ci_tool_plugin.timing.plugin import _measure as measure
from ci_tool_plugin.timing.stopwatch import stopwatch

QO_HEADS = 4
KV_HEADS = 2
HEAD_DIM = 128


def rope(tokens):
    """Return a call that rotates this many tokens in place."""
    q = torch.randn(tokens, QO_HEADS, HEAD_DIM, dtype=torch.bfloat16, device="cuda")
    k = torch.randn(tokens, KV_HEADS, HEAD_DIM, dtype=torch.bfloat16, device="cuda")
    positions = torch.arange(tokens, dtype=torch.int32, device="cuda")
    return lambda: flashinfer.apply_rope_pos_ids_inplace(q, k, positions)


@triton.jit
def fill(pointer):
    tl.store(pointer, 1.0)


def test_ropes_bytes_follow_from_its_tensors():
    """Each element is read for itself, read for its partner in the rotation, and written."""
    tokens = 64
    heads = tokens * (QO_HEADS + KV_HEADS)
    threads = heads * HEAD_DIM // 8  # each has 8 elements, and reads its token's position
    measured = measure(rope(tokens))
    assert measured["memory-traffic"] == 3 * heads * HEAD_DIM * torch.bfloat16.itemsize + threads * 4
    assert measure(rope(2 * tokens))["instructions"] == 2 * measured["instructions"]


def test_what_cannot_be_counted_has_only_a_time():
    x = torch.zeros(1, device="cuda")
    rotate = rope(8)
    assert list(measure(lambda: x + 1)) == ["host-time"]
    assert list(measure(lambda: (rotate(), fill[(1,)](x)))) == ["host-time"]


class Clock:
    """Stands still, except inside the functions that `slow_down` has changed."""

    def __init__(self, monkeypatch):
        self.now = 0
        self._monkeypatch = monkeypatch
        monkeypatch.setattr(stopwatch_module, "perf_counter", lambda: self.now)

    def advance(self, seconds):
        self.now += seconds

    def slow_down(self, owner, name):
        original = getattr(owner, name)

        def slow(*args, **kwargs):
            self.advance(1000)
            return original(*args, **kwargs)

        self._monkeypatch.setattr(owner, name, slow)


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


def seconds_on_the_stopwatch(call):
    before = stopwatch.read()
    with stopwatch.running:
        call()
    return stopwatch.read() - before


def test_native_code_counts_only_while_the_stopwatch_runs(clock):
    clock.slow_down(executor, "to_dlpack")
    module = executor.LoadedModule(type("Module", (), {"plan": tvm_ffi.convert(lambda _: clock.advance(7))}))
    x = torch.zeros(1, device="cuda")
    before = stopwatch.read()
    module.plan(x)
    assert stopwatch.read() == before
    assert seconds_on_the_stopwatch(lambda: module.plan(x)) == pytest.approx(7, abs=0.5)


@pytest.mark.parametrize("work", ["kernel", "graph", "triton", "address"])
def test_the_emulators_work_does_not_count(clock, work):
    x = torch.zeros(1, device="cuda")
    rotate = rope(8)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        rotate()
    clock.slow_down(kernel.PtxKernel, "launch")
    clock.slow_down(executor.addresses, "of_tensor")
    call = {"kernel": rotate, "graph": graph.replay, "triton": lambda: fill[(1,)](x), "address": x.data_ptr}[work]
    started = clock.now
    assert seconds_on_the_stopwatch(call) == pytest.approx(0, abs=0.5)
    assert clock.now > started
