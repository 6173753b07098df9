"""Keeps track of which CPU tensors stand for the device's, and which hold values that no kernel computed.

Both facts are marks: attributes of a tensor's storage, so that all its views share them. With the first, FlashInfer's
own device checks run unpatched. With the second, a test that fails on values which no kernel computed can be told
from one that fails for a real reason.

The functions before `has_mark` may be called from anywhere. Those from there on are for `interception`, which runs
while torch has switched the imitated device off. They are faster, because they do not switch it off themselves.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils import _device as default_device

from ..needs_gpu import reads
from ..needs_gpu.errors import NeedsGpu
from . import custom_ops, written
from .answers import UnknownAttribute

ON_DEVICE = "_ci_tool_on_device"
UNCOMPUTED = "_ci_tool_uncomputed"  # a kernel should have written it, or it comes from such a tensor
_BLANK = "_ci_tool_blank"  # made by a function such as `empty` or `zeros`, and given no data since
_FLASHINFERS = "_ci_tool_flashinfers"  # FlashInfer made it as a blank
_UNINITIALISED = "_ci_tool_uninitialised"  # made by `empty`, and neither filled nor given data since
_EXPORTED = "_ci_tool_exported"  # its address was taken, so a kernel can get it without getting the tensor
_PICKED_FROM = "_ci_tool_picked_from"  # a copy that stands for a view has the viewed tensor here

DEVICE = torch.device("cuda", 0)
_PROPERTIES = {"device": DEVICE, "is_cuda": True, "is_cpu": False}  # what a tensor on the device says of itself
_FILL_LIMIT = 16 << 20  # bytes. Larger buffers are pools and workspaces, and filling them would commit their memory

_pinned_storages: weakref.WeakSet[Any] = weakref.WeakSet()
captured: list[torch.Tensor] | None = None  # what the CUDA graph that is being captured writes


class _Roles(NamedTuple):
    """What is known of the tensors around one launch, by the ids of their storages."""

    inputs: set[int]
    outputs: set[int]
    named_as_outputs: set[int]
    is_flashinfers_call: bool


def is_cuda(device: object) -> bool:
    """Return whether `device` names the imitated device. Raise NeedsGpu if it names a second GPU."""
    if isinstance(device, bool) or not isinstance(device, (int, str, torch.device)):
        return False
    if isinstance(device, int):
        parsed = torch.device("cuda", device)
    else:
        parsed = torch.device(device)
    if parsed.type == "cuda" and parsed.index:
        raise NeedsGpu(f"there is one device without a GPU, and {parsed} was asked for")
    return bool(parsed.type == "cuda")


def reported_device() -> torch.device:
    """Return the device that a marked tensor says it is on."""
    return _PROPERTIES["device"]


def is_on_device(value: object) -> bool:
    """Return whether a value is a tensor on the imitated device."""
    with torch._C.DisableTorchFunction():
        return isinstance(value, torch.Tensor) and has_mark(value, ON_DEVICE)


def is_device_storage(storage: object) -> bool:
    """Return whether a storage stands for device memory."""
    return hasattr(storage, ON_DEVICE)


def is_pinned_address(address: int) -> bool:
    """Return whether an address of the host lies in a tensor that a GPU could reach."""
    return any(0 <= address - storage.data_ptr() < storage.nbytes() for storage in _pinned_storages)


def is_uncomputed(tensor: torch.Tensor) -> bool:
    """Return whether a tensor holds values that a recorded kernel should have written, or that come from such."""
    with torch._C.DisableTorchFunction():
        return has_mark(tensor, UNCOMPUTED)


def new_tensors_get_marks() -> bool:
    """Return whether new tensors get their marks. They do not where torch has no mode on, as in a backward pass."""
    return custom_ops.device_mode_is_on()


def involves_the_device(func: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    """Return whether a call of torch takes a tensor that is on the device, or makes one."""
    name = getattr(func, "__name__", "")
    with torch._C.DisableTorchFunction():
        if name == "cuda" or any(map(is_on_device, among((args, kwargs)))):
            return True
        return bool(redirect_to_cpu(func, name, list(args), dict(kwargs)))


def mark_uncomputed(values: object) -> None:
    """Mark all tensors among nested values as holding what no kernel computed."""
    with torch._C.DisableTorchFunction():
        for tensor in among(values):
            _note_uncomputed_write(tensor)


def mark_launch(arguments: object, *, inputs: Sequence[object] = (), outputs: Sequence[object] = ()) -> None:
    """Mark the tensors that a kernel which did not run may have written.

    `inputs` and `outputs` are those arguments that the kernel itself shows to be only read, or to be written.
    """
    with torch._C.DisableTorchFunction():
        call = written.present_call()
        roles = _Roles(
            inputs=_storage_ids((call.inputs, inputs)),
            outputs=_storage_ids((call.outputs, outputs)),
            named_as_outputs=_storage_ids(call.named_as_outputs),
            is_flashinfers_call=bool(call.variables),
        )
        # A kernel in CuTe DSL may be given only addresses. The tensors are then in FlashInfer's variables.
        held = [value for value in call.variables if isinstance(value, torch.Tensor)]
        exported = [tensor for tensor in among((held, call.named_as_outputs)) if has_mark(tensor, _EXPORTED)]
        for tensor in among((arguments, exported)):
            if _is_written(tensor, roles):
                _note_uncomputed_write(tensor)
                mark_written_through(tensor)


def among(value: object) -> Iterator[torch.Tensor]:
    """Yield the tensors in nested arguments or results."""
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (list, tuple, dict)):
        items = value.values() if isinstance(value, dict) else value
        for item in items:
            if not isinstance(item, (int, float)):  # a long list of numbers would cost a generator for each
                yield from among(item)


# The functions below need the imitated device switched off.


def has_mark(tensor: torch.Tensor, mark: str) -> bool:
    """Return whether a tensor has a mark such as `ON_DEVICE` or `UNCOMPUTED`."""
    return hasattr(_storage(tensor), mark)


def has_any_mark(tensor: torch.Tensor) -> bool:
    """Return whether a tensor is on the device or uncomputed. Otherwise it is a plain CPU tensor."""
    storage = _storage(tensor)
    return hasattr(storage, ON_DEVICE) or hasattr(storage, UNCOMPUTED)


def get_attribute(getter: Any, tensor: torch.Tensor) -> Any:
    """Return an attribute as a GPU would report it. `getter` is the `__get__` of its descriptor."""
    name = getattr(getter.__self__, "__name__", None) or getter.__self__.fget.__name__
    if not has_mark(tensor, ON_DEVICE):
        return getter(tensor)
    if name in _PROPERTIES:
        return _PROPERTIES[name]
    if name == "__cuda_array_interface__":
        raise UnknownAttribute("another library cannot use a tensor's device memory without a GPU")
    value = getter(tensor)
    if name == "grad" and value is not None:  # no mode was on in the backward pass that made it
        _mark(value, ON_DEVICE)
    return value


def redirect_to_cpu(func: Any, name: str, args: list[Any], kwargs: dict[str, Any]) -> bool | None:
    """Replace the GPU by the CPU in the arguments of a call, and return where its result belongs.

    That is True for the imitated device, False for another, and None if the result goes where the inputs are.
    """
    if name == "cpu":
        return False
    if name == "type_as":
        return any(has_mark(tensor, ON_DEVICE) for tensor in among((args[1:], kwargs)))
    if name == "to" and len(args) > 1:
        if isinstance(args[1], torch.Tensor):
            return has_mark(args[1], ON_DEVICE)
        if isinstance(args[1], (int, str, torch.device)):
            if not is_cuda(args[1]):
                return False
            args[1] = "cpu"
            return True

    device = kwargs.get("device")
    if device is None and default_device.CURRENT_DEVICE is not None and func in default_device._device_constructors():
        device = default_device.CURRENT_DEVICE  # as set by `torch.set_default_device` or `with torch.device(...)`
    if device is None:
        if name == "tensor" and not (args and isinstance(args[0], torch.Tensor)):
            return False  # `torch.tensor([...])` is on the CPU, wherever the elements of the list are
        return None
    if not is_cuda(device):
        return False
    kwargs["device"] = "cpu"
    return True


def with_new_memory(result: object, inputs: list[torch.Tensor]) -> list[torch.Tensor]:
    """Return the tensors in the result of a call that are not its inputs or views of them."""
    input_storages = [_storage(tensor) for tensor in inputs]
    return [tensor for tensor in among(result) if not any(_storage(tensor) is storage for storage in input_storages)]


def mark_on_device(tensor: torch.Tensor) -> None:
    """Make a tensor, and all its views, say that they are on the GPU."""
    _mark(tensor, ON_DEVICE)


def mark_blank(tensor: torch.Tensor, *, initialised: bool) -> None:
    """Mark a new tensor that holds no data yet, and so is likely to become a kernel's output."""
    _mark(tensor, _BLANK)
    if reads.is_flashinfer_calling():
        _mark(tensor, _FLASHINFERS)
    if initialised:
        return
    _mark(tensor, _UNINITIALISED)
    if tensor.nbytes <= _FILL_LIMIT and tensor.dtype != torch.uint8:
        # Leftover memory would let a check of a kernel's output pass or fail by luck.
        byte = 0xFF if tensor.is_floating_point() else 0  # all ones is NaN
        # A storage's own `fill_` is a hundred times slower.
        torch.empty(0, dtype=torch.uint8, device="cpu").set_(tensor.detach().untyped_storage()).fill_(byte)


def mark_overwritten(tensor: torch.Tensor) -> None:
    """Take a tensor's values as known again, unless it is a view of only a part of its storage."""
    storage = _storage(tensor)
    if isinstance(storage, torch.UntypedStorage) and tensor.nbytes == storage.nbytes():
        vars(storage).pop(UNCOMPUTED, None)
        vars(storage).pop(_UNINITIALISED, None)


def mark_holding_data(tensor: torch.Tensor) -> None:
    """Note that another tensor's values were written into this one, as when a page table is filled in."""
    for mark in (_BLANK, _UNINITIALISED):
        vars(_storage(tensor)).pop(mark, None)


def mark_exported(tensor: torch.Tensor) -> None:
    """Note that a tensor's address was taken."""
    _mark(tensor, _EXPORTED)


def copy_of_unknown_view(view: torch.Tensor) -> torch.Tensor:
    """Return a copy of a view that an uncomputed index picked. The view could not have a mark of its own."""
    copy = view.clone()
    setattr(_storage(copy), _PICKED_FROM, view)
    return copy


def mark_written_through(tensor: torch.Tensor) -> None:
    """After a write to what `copy_of_unknown_view` gave, mark the viewed tensor. A GPU would have written elsewhere."""
    view = getattr(_storage(tensor), _PICKED_FROM, None)
    if view is not None:
        _note_uncomputed_write(view)
        mark_written_through(view)


def mark_pinned(tensor: torch.Tensor) -> None:
    """Remember that a GPU could reach this tensor of the host."""
    _pinned_storages.add(_storage(tensor))


def is_in_pinned_memory(tensor: torch.Tensor) -> bool:
    """Return whether `mark_pinned` was called for this tensor, or for another view of its storage."""
    return _storage(tensor) in _pinned_storages


def _is_written(tensor: torch.Tensor, roles: _Roles) -> bool:
    """Decide for one tensor that a kernel can reach. Integers count only on evidence, since most are its indices."""
    storage_id = id(_storage(tensor))
    if storage_id in roles.outputs or has_mark(tensor, _UNINITIALISED):
        return True
    if tensor.is_floating_point():
        return storage_id not in roles.inputs
    if storage_id in roles.named_as_outputs:
        return True
    # FlashInfer's callers make lengths and offsets with `zeros` and `full` too, so their blanks are no evidence.
    is_made_for_the_call = has_mark(tensor, _FLASHINFERS) or not roles.is_flashinfers_call
    return has_mark(tensor, _BLANK) and is_made_for_the_call and storage_id not in roles.inputs


def _storage_ids(values: object) -> set[int]:
    return {id(_storage(tensor)) for tensor in among(values)}


def _note_uncomputed_write(tensor: torch.Tensor) -> None:
    """Mark a tensor as uncomputed. A graph that is being captured will do so again at each replay."""
    _mark(tensor, UNCOMPUTED)
    if captured is not None:
        captured.append(tensor)


def _mark(tensor: torch.Tensor, mark: str) -> None:
    setattr(_storage(tensor), mark, True)


def _storage(tensor: torch.Tensor) -> object:
    """Return the object that carries a tensor's marks."""
    while torch._C._functorch.is_functorch_wrapped_tensor(tensor):  # as inside `torch.vmap`
        tensor = torch._C._functorch.get_unwrapped(tensor)
    try:
        return tensor.untyped_storage()
    except RuntimeError:  # sparse tensors have none
        return tensor
