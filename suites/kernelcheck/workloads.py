"""Inputs and marks for the workloads, which each suite has in its `test_speed.py` for `--compare-speed`.

A workload has the shapes of a serving engine, and nothing checks its results. So its inputs are drawn on the device,
and where no kernel runs they are left unwritten. A test has one workload, so that a slowdown fails that test alone.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import pytest
import torch

from .agent import is_emulated, is_on_a_gpu, kernels_run
from .case import Case, has_bf16
from .launches import launch_into
from .marks import in_dtypes
from .wrappers import WORKSPACE_BYTES, cleared_workspace

Size = TypeVar("Size")

# The requests in a step of decoding, and the tokens in a chunk of prefill.
DECODE_REQUESTS = 64
PREFILL_TOKENS = 4096
# How many tokens each of those requests has so far, from 200 to 3,098. Most end inside a page.
DECODE_LENGTHS = [200 + 46 * request for request in range(DECODE_REQUESTS)]


def workload_marks() -> list[pytest.MarkDecorator]:
    """Return the marks that every workload has."""
    marks = [in_dtypes(torch.bfloat16 if has_bf16() else torch.float16)]
    if is_on_a_gpu():
        marks.append(pytest.mark.unproven("no card has been seen to run it at this size", kernels_only=True))
    return marks


def sized(serving: Size, *, emulated: Size) -> Size:
    """Return the size of a batch. The emulator would take minutes over that of a serving engine."""
    return emulated if is_emulated() else serving


def normal(case: Case, *shape: int, std: float = 1.0, dtype: torch.dtype | None = None) -> torch.Tensor:
    """Return normally distributed values on the device, by default in the case's dtype."""
    dtype = dtype or case.dtype
    if not kernels_run():
        return torch.empty(shape, dtype=dtype, device="cuda")
    drawn_dtype = case.dtype if dtype.itemsize == 1 else dtype  # torch cannot draw FP8
    values = torch.empty(shape, dtype=drawn_dtype, device="cuda")
    return values.normal_(std=std, generator=_generator(case)).to(dtype)


def random_bytes(case: Case, *shape: int) -> torch.Tensor:
    """Return a tensor of uint8 on the device. Each byte is a pair of valid FP4 numbers."""
    values = torch.empty(shape, dtype=torch.uint8, device="cuda")
    if kernels_run():
        values.random_(generator=_generator(case))
    return values


def scratch_buffer() -> torch.Tensor:
    """Return a workspace for an attention kernel."""
    if kernels_run():
        return cleared_workspace()
    return torch.empty(WORKSPACE_BYTES, dtype=torch.uint8, device="cuda")


def time_kernels(
    timed: Callable[..., Any], name: str, function: Callable[..., Any], /, *args: Any, **options: Any
) -> None:
    """Check that a call of FlashInfer launches a kernel, and make it a workload. `timed` is ci-tool's fixture."""
    __tracebackhide__ = True
    launch_into((), function, *args, **options)  # which results it writes is for the other cases to check
    timed(name, function, *args, **options)


def _generator(case: Case) -> torch.Generator:
    """Return a generator on the device. Its seed comes from the case, so both wheels get the same inputs."""
    return torch.Generator("cuda").manual_seed(int(case.randint(2**31, 1)))
