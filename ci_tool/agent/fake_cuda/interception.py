"""Sees every call of torch, runs it on the CPU, and passes the marks of its arguments on to its result.

All of a test's work with torch goes through here, so a call without marked tensors must stay fast.
"""

from __future__ import annotations

import re
import sys
import threading
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from .. import uncomputed_reads
from ..needs_gpu import reads
from ..needs_gpu.errors import NeedsGpu
from ..timing.stopwatch import stopwatch
from . import autocasting, custom_ops, generators, integers, operations, tensors, timed_calls
from .tensors import ON_DEVICE, UNCOMPUTED, among, has_mark

_DESCRIPTIONS = frozenset({"get_device", "is_shared", "__repr__"})  # methods whose answers depend on the device
# The end of a tensor's repr, before which torch names the device: an optional dtype, an optional gradient, and `)`.
_END_OF_REPR = re.compile(r"(, dtype=[\w.]+)?(, \w*grad\w*=\S+)?\)$")


def install() -> None:
    """Switch the imitated device on for this thread, for each later one, and inside custom operators."""
    _FakeDeviceMode().__enter__()
    custom_ops.install(_FakeDeviceMode)

    # Torch function modes belong to one thread. A profile hook is the public way into each new one.
    def enter_thread(*_: object) -> None:
        sys.setprofile(None)
        _FakeDeviceMode().__enter__()

    threading.setprofile(enter_thread)


class _FakeDeviceMode(TorchFunctionMode):
    """torch calls this in place of each of its functions, and switches it off until it returns."""

    def __torch_function__(self, func: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
        if not stopwatch.is_running:
            return _intercept(func, args, kwargs, is_timed=False)
        stopwatch.stop(timed_calls.interception_seconds)
        try:
            return _intercept(func, args, kwargs, is_timed=True)
        finally:
            stopwatch.start()


def _intercept(func: Any, args: Any, kwargs: Any, *, is_timed: bool) -> Any:
    """Do what a function of torch would do on a machine with a GPU."""
    name = getattr(func, "__name__", "")
    if name == "__get__":
        return tensors.get_attribute(func, args[0])
    kwargs = dict(kwargs or {})
    if name == "_parse_to":  # how a module reads the arguments of `to`
        return func(*args, **kwargs)
    if func is torch.device:
        return _make_device(args, kwargs)
    if name in _DESCRIPTIONS and has_mark(args[0], ON_DEVICE):
        return _describe(func, name, args)
    if name == "type" and len(args) == 1 and not kwargs and has_mark(args[0], ON_DEVICE):
        return func(*args).replace("torch.", "torch.cuda.")
    if name == "pin_memory":
        return _pin(args[0])
    if name == "is_pinned":
        return tensors.is_in_pinned_memory(args[0])
    if name in ("data_ptr", "__dlpack__"):
        tensors.mark_exported(args[0])
    if name == "record_stream":
        return None
    if name == "cuda":
        return _move_to_device(args, kwargs, is_timed=is_timed)
    return _call(func, name, list(args), kwargs, is_timed=is_timed)


def _make_device(args: Any, kwargs: dict[str, Any]) -> torch.device:
    if len(args) == 1 and isinstance(args[0], int):  # torch would ask the driver what kind of device that is
        return torch.device("cuda", args[0])
    return torch.device(*args, **kwargs)


def _describe(method: Any, name: str, args: Any) -> Any:
    """Answer one of `_DESCRIPTIONS` for a tensor on the device."""
    if name == "get_device":
        return 0
    if name == "is_shared":
        return True
    return _END_OF_REPR.sub(r", device='cuda:0'\g<0>", method(*args), count=1)


def _pin(tensor: torch.Tensor) -> torch.Tensor:
    if tensors.is_in_pinned_memory(tensor):
        return tensor
    return _call(torch.clone, "clone", [tensor], {"pin_memory": True})


def _move_to_device(args: Any, kwargs: dict[str, Any], *, is_timed: bool) -> torch.Tensor:
    """Do `tensor.cuda(...)` as `tensor.to(...)`."""
    if len(args) > 1:
        device = args[1]
    else:
        device = kwargs.pop("device", None)
    return _call(torch.Tensor.to, "to", [args[0], device or tensors.DEVICE], kwargs, is_timed=is_timed)


def _call(func: Any, name: str, args: list[Any], kwargs: dict[str, Any], *, is_timed: bool = False) -> Any:
    """Run an ordinary function of torch on the CPU, and mark what it makes or changes. The arguments are edited."""
    pin_memory = kwargs.pop("pin_memory", None)
    inputs = list(among((args, kwargs)))
    to_device = tensors.redirect_to_cpu(func, name, args, kwargs)
    is_the_hosts_work = not to_device and not pin_memory and not any(map(tensors.has_any_mark, inputs))
    if is_timed:
        func = timed_calls.counted(func, is_the_hosts_work=is_the_hosts_work)
    if is_the_hosts_work:  # as for a CPU reference
        return func(*args, **kwargs)

    if to_device is None:
        on_device = any(has_mark(tensor, ON_DEVICE) for tensor in inputs)
    else:
        on_device = to_device
    sources = among(operations.value_sources(name, args, kwargs))
    uncomputed = [tensor for tensor in sources if has_mark(tensor, UNCOMPUTED)]
    has_unknown_shape = integers.decide_the_shape(name, args, kwargs)
    if on_device and _a_gpu_may_refuse(name, inputs):
        reads.note(reads.unchecked_calls, name)

    try:
        if on_device:
            autocasting.widen(name, args)
            with generators.drawing(name, kwargs):
                result = func(*args, **kwargs)
        else:
            result = func(*args, **kwargs)
    except (AssertionError, IndexError, RuntimeError, ValueError, OverflowError) as error:
        if (uncomputed and operations.refused_a_value(name, error)) or integers.caused(error, name, args, kwargs):
            raise NeedsGpu(f"{name} was given values that a kernel would have computed") from error
        if on_device and operations.is_missing_on_the_cpu(error):
            first_sentence = str(error).partition(". ")[0]
            raise NeedsGpu(f"torch cannot do this {name} on the CPU: {first_sentence}") from error
        raise

    _note_any_read(name, args, uncomputed, has_unknown_shape=has_unknown_shape)
    if name in ("__getitem__", "select", "narrow") and uncomputed and _is_an_unknown_view(result, name, args, kwargs):
        result = tensors.copy_of_unknown_view(result)
    if pin_memory:
        tensors.mark_pinned(result)
    if to_device is not None and "out" not in kwargs and _missed_a_copy(name, result, inputs, to_device=to_device):
        result = result.clone()

    new = tensors.with_new_memory(result, inputs)
    if on_device:
        _put_on_device(new, name)
    changed = _note_changes(name, args, kwargs)
    if (
        uncomputed or has_unknown_shape or (on_device and tensors.captured is not None)
    ):  # a capture only records its work
        tensors.mark_uncomputed(new + changed)
    return result


def _note_any_read(name: str, args: list[Any], uncomputed: list[torch.Tensor], *, has_unknown_shape: bool) -> None:
    """Note that the host has learned something from uncomputed values, if this call tells it any."""
    if uncomputed and _is_a_read(name, args):
        uncomputed_reads.note_read(name, tuple(uncomputed[0].shape))
    elif has_unknown_shape and name != "__setitem__":
        uncomputed_reads.note_read(name, shape=())


def _is_an_unknown_view(result: torch.Tensor, name: str, args: list[Any], kwargs: dict[str, Any]) -> bool:
    """Return whether an uncomputed index picked a view of known values, as in `probs[row, tokens[row]]`."""
    is_a_view = not tensors.with_new_memory(result, args[:1])
    return is_a_view and not has_mark(result, UNCOMPUTED) and integers.pick_the_elements(name, args, kwargs)


def _missed_a_copy(name: str, result: Any, inputs: list[torch.Tensor], *, to_device: bool) -> bool:
    """Return whether a move between host and device kept its memory, because torch saw the CPU on both sides."""
    if inputs:
        return result is inputs[0] and has_mark(result, ON_DEVICE) != to_device
    return to_device and name in ("as_tensor", "asarray")  # the result may share a numpy array's memory


def _put_on_device(new: list[torch.Tensor], name: str) -> None:
    for tensor in new:
        tensors.mark_on_device(tensor)
        if operations.makes_a_blank(name):
            tensors.mark_blank(tensor, initialised="empty" not in name)


def _note_changes(name: str, args: list[Any], kwargs: dict[str, Any]) -> list[torch.Tensor]:
    """Return the tensors that a call changed in place, and clear the marks of the values that it overwrote."""
    changed = list(among(operations.changed_in_place(name, args, kwargs)))
    for tensor in changed:
        if operations.overwrites(name, args, kwargs):
            tensors.mark_overwritten(tensor)
        if any(source is not tensor for source in among(operations.value_sources(name, args, kwargs))):
            tensors.mark_holding_data(tensor)
        tensors.mark_written_through(tensor)
    return changed


def _is_a_read(name: str, args: list[Any]) -> bool:
    """Return whether a call with uncomputed arguments turns their values into Python's, or into a shape."""
    if name == "equal":  # tensors of different shapes are unequal whatever they hold
        return len({tensor.shape for tensor in among(args)}) <= 1
    if name == "where":  # with one argument, it is `nonzero`
        return len(args) == 1
    return operations.reads_values(name) or name.startswith("_assert")


def _a_gpu_may_refuse(name: str, inputs: list[torch.Tensor]) -> bool:
    """Return whether a call on the device mixes its memory with the host's. Here they are the same, so it succeeds."""
    if name in ("copy_", "to", "__getitem__", "__setitem__"):
        return False
    if name in ("numpy", "__array__"):
        return True
    return any(tensor.ndim and not has_mark(tensor, ON_DEVICE) for tensor in inputs)  # a GPU accepts a host's scalar
