"""Records the suites' own work on tensors: their inputs, their references, and what they do with results."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from ..fake_cuda.operations import changed_in_place
from ..protocol import Step
from . import stand_ins
from .recorder import Draft, Known, Recorder, has_new_memory, is_tensor
from .source import Source

_NAMESPACES = {"torch": torch, "torch.nn.functional": torch.nn.functional, "torch.special": torch.special}
# By the name of the method that torch reports for each.
_OPERATORS = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "pow": "{0} ** {1}",
    "remainder": "{0} % {1}",
    "matmul": "{0} @ {1}",
    "lt": "{0} < {1}",
    "le": "{0} <= {1}",
    "gt": "{0} > {1}",
    "ge": "{0} >= {1}",
    "__eq__": "{0} == {1}",
    "__floordiv__": "{0} // {1}",
    "__and__": "{0} & {1}",
    "__or__": "{0} | {1}",
    "__iand__": "{0} &= {1}",
    "__ior__": "{0} |= {1}",
    "__lshift__": "{0} << {1}",
    "__rshift__": "{0} >> {1}",
    "__rsub__": "{1} - {0}",
    "__rdiv__": "{1} / {0}",
    "__rpow__": "{1} ** {0}",
}
_WORTH_REPLACING = 150  # characters, which is more than a plain constructor such as `zeros` takes
_BLANKS = ("empty_like", "zeros_like")


class OperationMode(TorchFunctionMode):
    """torch calls this in place of each of its functions, and switches it off until it returns."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(self, func: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self._recorder.is_paused:
            return func(*args, **kwargs)
        with self._recorder.paused():
            return self._record(func, args, kwargs)

    def _record(self, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        recorder = self._recorder
        name = getattr(func, "__name__", "")
        try:
            result = func(*args, **kwargs)
        except Exception:  # as when a result has the wrong shape, or a GPU reports an earlier kernel's fault
            draft = recorder.draft()
            recorder.begin(recorder.step("torch", _code(func, name, args, kwargs, draft.source), draft))
            raise
        changed = [changed_in_place(name, list(args), kwargs), kwargs.get("generator")]
        changed_places = self._places_of(changed)
        if not changed_places and not _has_a_tensor(result):  # a size or a value, which later steps have written out
            return result

        draft = recorder.draft()
        with self._replaceable(args[1]) if name == "copy_" and is_tensor(args[1]) else contextlib.nullcontext():
            code = _code(func, name, args, kwargs, draft.source)
        step = recorder.step("torch", code, draft)
        step["changes"] = sorted(changed_places)
        if is_tensor(result) and has_new_memory(result):
            self._add_stand_ins(step, name, result, draft)
        recorder.write(step, result=result, draft=draft)
        return result

    @contextlib.contextmanager
    def _replaceable(self, tensor: torch.Tensor) -> Iterator[None]:
        """Name a tensor by a step of its own, whose stand-in can then replace all the writes that have filled it."""
        recorder = self._recorder
        original = recorder.known(tensor)
        draft = recorder.draft()
        step = recorder.step("torch", draft.source.value(tensor), draft)
        self._add_stand_ins(step, "", tensor, draft)
        recorder.write(step)
        if original is None or not step.keys() & {"exact", "similar"}:
            yield
            return
        recorder.remember(tensor, Known(step["id"], length=recorder.length_of(step, draft.used)))
        yield
        recorder.remember(tensor, original)

    def _places_of(self, values: Any) -> set[str]:
        if isinstance(values, (list, tuple)):
            return {place for value in values for place in self._places_of(value)}
        known = self._recorder.known(values)
        return set(known.places if known else ())

    def _add_stand_ins(self, step: Step, name: str, result: torch.Tensor, draft: Draft) -> None:
        """Offer the constructors that are shorter than the steps which they would replace."""
        recorder = self._recorder
        # Values must not be read while a graph is captured.
        if recorder.blocks or recorder.given_to_flashinfer.intersection(step["reads"]):
            return
        length = math.inf if "obstacle" in step else recorder.length_of(step, draft.used)
        exact = None
        if name in _BLANKS:
            exact = stand_ins.blank(name.removesuffix("_like"), result)
        elif (
            result.is_cuda or step["changes"]
        ):  # the host's other steps are plainer than their values, as they share much
            exact = stand_ins.by_value(result)
        if exact and len(exact) < length:
            step["exact"] = exact
        elif length > _WORTH_REPLACING and (similar := stand_ins.by_form(result)):
            step["similar"] = similar


def _has_a_tensor(result: object) -> bool:
    return is_tensor(result) or (isinstance(result, (tuple, list)) and any(map(is_tensor, result[:1])))


def _code(func: Any, name: str, args: Sequence[Any], kwargs: dict[str, Any], source: Source) -> str:
    """Return a call of torch as one would write it."""
    for prefix, namespace in _NAMESPACES.items():
        if vars(namespace).get(name) is func:
            return f"{prefix}.{name}({source.arguments(args, kwargs)})"
    if not args or not is_tensor(args[0]):
        return source.value(func)  # which notes the obstacle
    tensor = source.value(args[0])
    if name == "__get__":
        return f"{tensor}.{func.__self__.__name__}"
    if name == "__getitem__":
        return f"{tensor}[{source.index(args[1])}]"
    if name == "__setitem__":
        return f"{tensor}[{source.index(args[1])}] = {source.value(args[2])}"
    if name in _OPERATORS and len(args) == 2 and not kwargs:
        return _OPERATORS[name].format(tensor, f"({source.value(args[1])})")
    return f"{tensor}.{name}({source.arguments(args[1:], kwargs)})"
