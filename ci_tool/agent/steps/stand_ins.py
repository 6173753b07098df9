"""Writes one short constructor that can take the place of all the steps that made a tensor."""

from __future__ import annotations

import torch

from .source import Source

_MOST_INTEGERS = 100
_MOST_FLOATS = 8
_SAMPLE = 4096  # elements, which tell what kind of data a tensor holds
_LARGEST_INDEX = 1 << 28  # a larger integer is several narrow numbers, packed together
_INTEGERS = (torch.int32, torch.int64, torch.int16, torch.int8, torch.uint8, torch.bool)
_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_FP8 = (torch.float8_e4m3fn, torch.float8_e5m2)


def by_value(tensor: torch.Tensor) -> str | None:
    """Return a constructor with the very values of a small tensor, such as a page table."""
    most = 0
    if tensor.dtype in _INTEGERS:
        most = _MOST_INTEGERS
    elif tensor.dtype in _FLOATS:
        most = _MOST_FLOATS
    if not 0 < tensor.numel() <= most or not tensor.is_contiguous():
        return None
    with torch._C.DisableTorchFunction():  # or the imitated device would note a read
        values = tensor.tolist()
    return f"torch.tensor({Source().value(values)}, dtype={tensor.dtype}{_device(tensor)})"


def by_form(tensor: torch.Tensor) -> str | None:
    """Return a constructor of other, random data in the same form. Indices have none, since they must be valid."""
    if not tensor.is_contiguous() or not tensor.numel():
        return None
    shape = tuple(tensor.shape)
    if tensor.dtype is torch.uint8:
        return f"torch.randint(256, {shape}, dtype=torch.uint8{_device(tensor)})"
    if tensor.dtype in _FP8:
        return f"torch.randn({shape}{_device(tensor)}).to({tensor.dtype})"
    if tensor.dtype in _FLOATS:
        lowest, _ = _range_of_a_sample(tensor)
        function = "randn" if lowest < 0 else "rand"  # probabilities and scales have to stay positive
        return f"torch.{function}({shape}, dtype={tensor.dtype}{_device(tensor)})"
    if tensor.dtype in (torch.int32, torch.int64) and shape and _range_of_a_sample(tensor)[1] > _LARGEST_INDEX:
        in_bytes = (*shape[:-1], shape[-1] * tensor.element_size())
        return f"torch.randint(256, {in_bytes}, dtype=torch.uint8{_device(tensor)}).view({tensor.dtype})"
    return None


def blank(function: str, tensor: torch.Tensor) -> str | None:
    """Return the call of `empty` or `zeros` that gives what its `_like` form gave."""
    if not tensor.is_contiguous():
        return None
    return f"torch.{function}({tuple(tensor.shape)}, dtype={tensor.dtype}{_device(tensor)})"


def _range_of_a_sample(tensor: torch.Tensor) -> tuple[float, float]:
    with torch._C.DisableTorchFunction():
        sample = tensor.view(-1)[:: 1 + tensor.numel() // _SAMPLE]
        return sample.min().item(), sample.max().item()


def _device(tensor: torch.Tensor) -> str:
    if not tensor.is_cuda:
        return ""
    if tensor.device.index:
        return f", device='{tensor.device}'"
    return ", device='cuda'"
