"""What the agent measures of a workload on a real GPU. Every test must pass on a card that nothing else is using."""

import time

import flashinfer
import pytest
import torch
import triton.testing
from ci_tool_plugin.timing.gpu import measure


def rope(tokens):
    """Return a call that rotates this many tokens into new tensors, and the bytes of those."""
    q = torch.randn(tokens, 32, 128, dtype=torch.float16, device="cuda")
    k = torch.randn(tokens, 8, 128, dtype=torch.float16, device="cuda")
    positions = torch.arange(tokens, dtype=torch.int32, device="cuda")

    def call():
        return flashinfer.apply_rope_pos_ids(q, k, positions)

    call()
    return call, q.nbytes + k.nbytes


def test_a_long_kernel_takes_as_long_as_triton_says():
    call, _ = rope(32768)
    seconds = triton.testing.do_bench(call, return_mode="median") / 1000
    assert measure(call)["kernel-time"] == pytest.approx(seconds, rel=0.1)


def test_a_slow_host_does_not_show_in_a_short_kernel():
    call, _ = rope(256)
    delayed = measure(lambda: (time.sleep(0.002), call()))
    assert delayed["kernel-time"] == pytest.approx(measure(call)["kernel-time"], rel=0.25)


def test_the_peak_is_the_size_of_the_outputs():
    call, size = rope(32768)
    assert measure(call)["peak-memory"] == pytest.approx(size, rel=0.01)


def test_work_that_is_not_flashinfers_is_waited_for():
    measured = measure(lambda: torch.cuda._sleep(20_000_000))  # no card does that many cycles in 5 ms
    assert list(measured) == ["host-time"]
    assert measured["host-time"] > 0.005
