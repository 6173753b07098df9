"""Holds what a function returned against the outputs that its template declares.

A template also lists outputs that are written in place, or returned only on request, and it leaves some sizes open.
Only what it determines is checked.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kernelcheck.agent import note_wrong_form

_ON_REQUEST = {"lse", "new_state"}  # templates do not always mark these as optional

# Where a template says otherwise than its function's documentation, in every release that has it.
_WRONG_DTYPES = {
    "nvfp4_kv_quantize": "sf",
    "top_k_sampling_from_probs": "samples",
    "top_k_top_p_sampling_from_probs": "samples",
    "top_p_sampling_from_probs": "samples",
    "trtllm_batch_decode_with_kv_cache_mla": "output",
    "trtllm_prefill_with_kv_cache_mla": "output",
}
_WRONG_SHAPES = {"selective_state_update", "silu_and_mul_scaled_nvfp4_experts_quantize"}


@dataclass(frozen=True)
class Declared:
    """One output of a template, for the arguments of one call. None stands for what the template leaves open."""

    name: str
    shape: tuple[int | None, ...] | None
    dtype: str | None
    must_be_returned: bool


def declared_outputs(function_name: str, template: Any, arguments: Mapping[str, Any]) -> list[Declared]:
    """Return the outputs of a template for a call with these arguments."""
    sizes = _sizes_of_axes(template, arguments)
    declared = []
    for name, output in template.outputs.items():
        shape = tuple(sizes.get(axis) for axis in getattr(output, "dim_names", ()))
        # A buffer of scales is often declared as flat, whatever its rank.
        is_shape_open = all(size is None for size in shape) or function_name in _WRONG_SHAPES
        is_dtype_open = _WRONG_DTYPES.get(function_name) == name
        is_in_place = (output.param or name) in arguments
        declared.append(
            Declared(
                name,
                shape=None if is_shape_open else shape,
                dtype=None if is_dtype_open else _declared_dtype(output, arguments),
                must_be_returned=not (output.optional or is_in_place or name in _ON_REQUEST),
            )
        )
    return declared


def find_mismatch(function_name: str, returned: Sequence[Any], declared: Sequence[Declared]) -> str | None:
    """Return how the values that a function returned differ from the declared outputs, or None if they do not."""
    for position, output in enumerate(declared):
        value: Any = returned[position] if position < len(returned) else None
        name = f"the output {output.name} of {function_name}"
        if value is None and output.must_be_returned:
            return f"{name} is missing: got {len(returned)} of the {len(declared)} that its template declares"
        if _is_tensor(value) and not _has_form(value, output):
            actual = (tuple(value.shape), _dtype_name(value))
            claim = f"{name} has the wrong shape or dtype"
            note_wrong_form(claim, value, output.shape, output.dtype and f"torch.{output.dtype}")
            return f"{claim}: expected {(output.shape, output.dtype)}, got {actual}"
    return None


def _has_form(tensor: Any, output: Declared) -> bool:
    if output.dtype not in (None, _dtype_name(tensor)):
        return False
    if output.shape is None:
        return True
    if len(output.shape) != len(tensor.shape):
        return False
    return all(size in (None, actual) for size, actual in zip(output.shape, tensor.shape, strict=True))


def _sizes_of_axes(template: Any, arguments: Mapping[str, Any]) -> dict[str, int]:
    """Return the size of each axis on which the input tensors agree."""
    seen: dict[str, set[int]] = {}
    for name, declared in template.inputs.items():
        value: Any = arguments.get(declared.param or name)
        index = getattr(declared, "tuple_idx", None)
        if index is not None and isinstance(value, (tuple, list)):
            value = value[index]
        axes = getattr(declared, "dim_names", ())
        if _is_tensor(value) and len(value.shape) == len(axes):
            for axis, size in zip(axes, value.shape, strict=True):
                seen.setdefault(axis, set()).add(size)
    return {axis: sizes.pop() for axis, sizes in seen.items() if len(sizes) == 1}


def _declared_dtype(output: Any, arguments: Mapping[str, Any]) -> str | None:
    model = arguments.get(getattr(output, "dtype_from", None) or "")
    if _is_tensor(model):
        return _dtype_name(model)
    return output.dtype and str(output.dtype)


def _is_tensor(value: Any) -> bool:
    return hasattr(type(value), "shape")


def _dtype_name(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")
