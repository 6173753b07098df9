"""One test case's random inputs, and the comparison of a kernel's output with its reference."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterable
from dataclasses import dataclass

import torch


def kernels_run() -> bool:
    """False at ci-tool's host level, where launches are only recorded."""
    return not getattr(sys.modules.get("ci_tool_plugin.recorder"), "HOST", False)


def roundoff(dtype: torch.dtype) -> float:
    """The largest relative error of one rounding to `dtype`."""
    return float(torch.finfo(dtype).eps) / 2


def int32(values: Iterable[int]) -> torch.Tensor:
    return torch.tensor(list(values), dtype=torch.int32)


def indptr(lengths: Iterable[int]) -> torch.Tensor:
    return int32(itertools.accumulate(lengths, initial=0))


@dataclass(frozen=True)
class Expected:
    """A reference result, and how far from it each element of a correct kernel's output may lie."""

    value: torch.Tensor
    bound: torch.Tensor | float = 0.0


class Case:
    def __init__(self, dtype: torch.dtype, seed: int) -> None:
        self.dtype = dtype
        self.seed = seed
        self._generator = torch.Generator().manual_seed(seed)

    def randn(self, *shape: int, std: float = 1.0) -> torch.Tensor:
        return (torch.randn(shape, generator=self._generator, dtype=torch.float32) * std).to(self.dtype)

    def randint(self, high: int, count: int) -> torch.Tensor:
        return torch.randint(high, (count,), generator=self._generator)

    def randperm(self, count: int) -> torch.Tensor:
        return torch.randperm(count, generator=self._generator)

    def check(self, name: str, actual: torch.Tensor, expected: Expected, dtype: torch.dtype | None = None) -> None:
        """Fail unless `actual` has the expected shape and dtype and, where kernels run, values."""
        __tracebackhide__ = True
        wanted = (tuple(expected.value.shape), dtype or self.dtype)
        if (found := (tuple(actual.shape), actual.dtype)) != wanted:
            raise AssertionError(f"{name} has the wrong shape or dtype: expected {wanted}, got {found}")
        if not kernels_run():
            return
        got, value = actual.cpu().float(), expected.value.float()
        bound = torch.as_tensor(expected.bound, dtype=torch.float32).expand_as(value)
        error = (got - value).abs()
        wrong = ~(error <= bound)  # written so that NaN is wrong
        if not wrong.any():
            return
        excess = torch.where(wrong, (error - bound).nan_to_num(nan=torch.inf, posinf=torch.inf), -1.0)
        worst = tuple(int(index) for index in torch.unravel_index(excess.argmax(), value.shape))
        count = int(wrong.sum())
        raise AssertionError(
            f"{name} differs from its reference: {count} of {wrong.numel()} elements ({count / wrong.numel():.2%}) "
            f"out of tolerance, {int(got.isnan().sum())} NaN; worst at {worst}: got {got[worst]:.6g}, "
            f"expected {value[worst]:.6g} +/- {bound[worst]:.2g}; shape {wanted[0]}, {wanted[1]}, seed {self.seed}"
        )
