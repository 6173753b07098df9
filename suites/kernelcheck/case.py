"""One test case's random inputs, and the comparison of a kernel's output with its reference."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import pytest
import torch

from .agent import kernels_run, note_compared, note_wrong_form, note_wrong_values

SMALLEST_FP16 = 2.0**-24  # near 0, the error of a rounding is no longer relative
# The first line of an error with which FlashInfer refuses a dtype.
_ABOUT_A_DTYPE = re.compile(r"dtype|data.type|float32", re.IGNORECASE)


def has_bf16() -> bool:
    """Return whether the current GPU, real or imitated, computes in bfloat16."""
    return bool(torch.cuda.get_device_capability() >= (8, 0))


def roundoff(dtype: torch.dtype) -> float:
    """Return the largest relative error of one rounding to `dtype`."""
    return float(torch.finfo(dtype).eps) / 2


def int32(values: Iterable[int]) -> torch.Tensor:
    """Return a CPU tensor of the dtype that FlashInfer wants for indices."""
    return torch.tensor(list(values), dtype=torch.int32)


def indptr(lengths: Iterable[int]) -> torch.Tensor:
    """Return where each of several joined sequences starts, followed by their total length."""
    return int32(itertools.accumulate(lengths, initial=0))


@dataclass(frozen=True)
class Expected:
    """A reference result, and how far from it each element of a correct kernel's output may lie."""

    value: torch.Tensor
    bound: torch.Tensor | float = 0.0  # 0 asks for the very value

    def __getitem__(self, index: object) -> Expected:
        """Return what to expect of a part of the result."""
        return Expected(self.value[index], torch.as_tensor(self.bound).expand(self.value.shape)[index])

    def rounded_to(self, dtype: torch.dtype) -> Expected:
        """Return what to expect of a kernel that clamps this result to a narrow dtype's range, and rounds it."""
        limits = torch.finfo(dtype)
        value = self.value.float().clamp(limits.min, limits.max)
        # The steps grow with the value, down to that between two subnormal numbers.
        rounding = roundoff(dtype) * (value.abs() + self.bound).clamp(min=limits.smallest_normal)
        return Expected(value, self.bound + rounding)


@dataclass(frozen=True)
class Reference:
    """The shape of a result, and a function for the rest of what to expect. That is called only where kernels run."""

    shape: Sequence[int]
    compute: Callable[[], Expected]


class Case:
    """Draws a test's inputs from its own seed, and checks its results. Tests get one from the `case` fixture."""

    def __init__(self, dtype: torch.dtype, seed: int) -> None:
        self.dtype = dtype
        self.seed = seed
        self.tolerances_used: list[float] = []  # for each check, its worst error as a share of the bound
        self._generator = torch.Generator().manual_seed(seed)

    @property
    def other_dtype(self) -> torch.dtype:
        """The other half precision, where the GPU has both."""
        if self.dtype is torch.float16 and has_bf16():
            return torch.bfloat16
        return torch.float16

    def in_other_dtype(self) -> Case:
        """Return a case with the same seed in the other half precision. Its checks count as this one's."""
        other = Case(self.other_dtype, self.seed)
        other.tolerances_used = self.tolerances_used
        return other

    def randn(self, *shape: int, std: float = 1.0) -> torch.Tensor:
        """Draw normally distributed values in the case's dtype."""
        return (torch.randn(shape, generator=self._generator, dtype=torch.float32) * std).to(self.dtype)

    def rand(self, *shape: int) -> torch.Tensor:
        """Draw values from 0 to 1 in fp32."""
        return torch.rand(shape, generator=self._generator, dtype=torch.float32)

    def randint(self, high: int, count: int) -> torch.Tensor:
        """Draw `count` integers from 0 to `high`, which is left out."""
        return torch.randint(high, (count,), generator=self._generator)

    def randbytes(self, *shape: int) -> torch.Tensor:
        """Draw a tensor of uint8."""
        count = math.prod(shape)
        words = torch.randint(-(2**63), 2**63 - 1, (count // 8 + 1,), generator=self._generator)  # 8 times as fast
        return words.view(torch.uint8)[:count].view(shape)

    def randperm(self, count: int) -> torch.Tensor:
        """Draw an order of the integers below `count`."""
        return torch.randperm(count, generator=self._generator)

    def check_form(
        self, name: str, actual: torch.Tensor, shape: Sequence[int], dtype: torch.dtype | None = None
    ) -> None:
        """Fail unless a result has this shape and dtype.

        `name` opens the message, which triage recognises by its wording. `dtype` is the case's own by default.
        """
        __tracebackhide__ = True
        expected_form = (tuple(shape), dtype or self.dtype)
        actual_form = (tuple(actual.shape), actual.dtype)
        if actual_form != expected_form:
            claim = f"{name} has the wrong shape or dtype"
            note_wrong_form(claim, actual, *expected_form)
            raise AssertionError(f"{claim}: expected {expected_form}, got {actual_form}")

    def check(
        self, name: str, actual: torch.Tensor, expected: Expected | Reference, dtype: torch.dtype | None = None
    ) -> None:
        """Check a result as `check_form` does and, where kernels run, compare its values too."""
        __tracebackhide__ = True
        shape = expected.shape if isinstance(expected, Reference) else expected.value.shape
        self.check_form(name, actual, shape, dtype)
        note_compared(actual)
        if not kernels_run():
            return
        if isinstance(expected, Reference):
            expected = expected.compute()
            if expected.value.shape != actual.shape:  # it would be broadcast
                raise ValueError(f"the reference for {name} has the shape {tuple(expected.value.shape)}, not {shape}")
        comparison = _Comparison(actual, expected)
        if actual.numel():
            self.tolerances_used.append(comparison.tolerance_used())
        if comparison.is_wrong.any():
            claim = f"{name} differs from its reference"
            note_wrong_values(claim, actual, expected.value, expected.bound, comparison.excess())
            raise AssertionError(
                f"{claim}: {comparison.describe()}; shape {tuple(actual.shape)}, {actual.dtype}, seed {self.seed}"
            )

    def check_exactly(self, name: str, actual: torch.Tensor, expected: torch.Tensor) -> None:
        """Compare a result that FlashInfer computes in plain torch. That needs no kernel, so every level does it."""
        __tracebackhide__ = True
        self.check_form(name, actual, expected.shape, expected.dtype)
        note_compared(actual, at_every_level=True)
        comparison = _Comparison(actual, Expected(expected))
        if comparison.is_wrong.any():
            claim = f"{name} differs from its reference"
            note_wrong_values(claim, actual, expected, 0.0, comparison.excess())
            raise AssertionError(f"{claim}: {comparison.describe()}; seed {self.seed}")

    def refused_or_right(self, name: str, call: Callable[[], torch.Tensor], expected: Expected | Reference) -> None:
        """Check a call with dtypes that FlashInfer need not support. It may refuse them, but not give wrong numbers."""
        __tracebackhide__ = True
        try:
            actual = call()
        except (ValueError, TypeError, RuntimeError) as error:
            if _ABOUT_A_DTYPE.search(str(error).partition("\n")[0]):
                return
            raise
        self.check(name, actual, expected)
        if not kernels_run():
            pytest.skip("the call was accepted, and only a kernel that runs can tell whether its numbers are right")


class _Comparison:
    """The error of each element of a result, on the CPU."""

    def __init__(self, actual: torch.Tensor, expected: Expected) -> None:
        # fp32 would take two large integers for the same.
        wide = torch.float32 if actual.is_floating_point() else torch.float64
        self._actual = actual.cpu().to(wide)
        self._expected = expected.value.to(wide)
        self._bound = torch.as_tensor(expected.bound, dtype=wide).expand_as(self._expected)
        is_equal = self._actual == self._expected  # as a correct infinity is, whose difference is NaN
        self._error = torch.where(is_equal, 0.0, (self._actual - self._expected).abs())
        # A bound that is relative to an infinity is infinite too, and must not let every value through.
        is_close = self._error.isfinite() & (self._error <= self._bound)
        self.is_wrong = ~(is_equal | is_close)

    def tolerance_used(self) -> float:
        """Return the largest error as a share of its bound. An exact element uses none, even of a bound of 0."""
        shares = torch.where(self._error == 0, 0.0, self._error / self._bound)
        return float(_nan_as_infinity(shares).max())

    def excess(self) -> torch.Tensor:
        """Return how far each wrong element is beyond its bound, and -1 for the others."""
        return torch.where(self.is_wrong, _nan_as_infinity(self._error - self._bound), -1.0)

    def describe(self) -> str:
        """Say how many elements are wrong, and show the one that is furthest beyond its bound."""
        excess = self.excess()
        worst = tuple(int(index) for index in torch.unravel_index(excess.argmax(), excess.shape))
        wrong_count = int(self.is_wrong.sum())
        total = self.is_wrong.numel()
        return (
            f"{wrong_count} of {total} elements ({wrong_count / total:.2%}) out of tolerance, "
            f"{int(self._actual.isnan().sum())} NaN; worst at {worst}: got {self._actual[worst]:.6g}, "
            f"expected {self._expected[worst]:.6g} +/- {self._bound[worst]:.2g}"
        )


def _nan_as_infinity(values: torch.Tensor) -> torch.Tensor:
    return values.nan_to_num(nan=torch.inf, posinf=torch.inf)
