"""Records the suites' calls, attributes, imports and `with` blocks, where they concern FlashInfer or torch's state."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import inspect
import pkgutil
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from ..protocol import EnvVar, StepKind
from ..settings import AT_START
from . import source
from .recorder import Draft, Known, Recorder, is_a_definition, is_flashinfers_module, is_plain, is_tensor

# The functions of torch that make no tensor, and that a script may need.
_TORCH_SETTINGS = ("manual_seed", "cuda.manual_seed", "set_default_dtype", "cuda.set_device")
_TORCH_OBJECTS = ("Generator", "cuda.CUDAGraph", "cuda.Event", "cuda.Stream", "cuda.current_stream")
_TORCH_CONTEXTS = ("cuda.device", "cuda.graph", "cuda.stream")
_WORD = re.compile(r"(?!Tensor)[A-Z][a-z]+")  # of a class's name
_GLOBAL_STATE = "flashinfer"  # the place for all that FlashInfer keeps outside its objects


@functools.cache
def shared_watcher() -> Watcher:
    """Return this process's watcher. From the first call on, torch's operations are recorded too."""
    recorder = Recorder(Path(AT_START[EnvVar.STEPS]))
    watcher = Watcher(recorder)
    if importlib.util.find_spec("torch"):
        from .operations import OperationMode

        OperationMode(recorder).__enter__()
        watcher.watch_torch()
    return watcher


class Watcher:
    """The rewritten suites call its methods. Each does just what the original code did."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        # What to call in place of some functions that are not FlashInfer's, by their ids.
        self._replacements: dict[int, Callable[..., Any]] = {
            id(getattr): self._getattr,
            id(importlib.import_module): functools.partial(self._import_by_name, importlib.import_module),
            id(pkgutil.resolve_name): functools.partial(self._import_by_name, pkgutil.resolve_name),
        }

    def watch_torch(self) -> None:
        """Record torch's settings, and its generators, streams and graphs."""
        for name in (*_TORCH_SETTINGS, *_TORCH_OBJECTS, *_TORCH_CONTEXTS):
            function = pkgutil.resolve_name(f"torch:{name}")
            kind: StepKind = "setting" if name in _TORCH_SETTINGS else "torch"
            called = _with_a_new_manager(function) if name in _TORCH_CONTEXTS else function
            self._replacements[id(function)] = functools.partial(self._call, kind, called, Known(f"torch.{name}"))

    def callee(self, function: Any) -> Any:
        """Return what to call in place of a function: itself, or one that records the call."""
        if self.recorder.is_paused:
            return function
        if id(function) in self._replacements:
            return self._replacements[id(function)]
        if getattr(function, "__func__", None) is pytest.MonkeyPatch.setenv:
            return functools.partial(self._set_variable, function)
        known = self.recorder.find(function)
        if known:
            return functools.partial(self._call, "flashinfer" if known.is_flashinfers else "torch", function, known)
        if type(function) is functools.partial:
            return functools.partial(self.callee(function.func), *function.args, **function.keywords)
        return function

    def attribute(self, owner: object, name: str) -> Any:
        """Return an attribute, and remember where it comes from."""
        recorder = self.recorder
        if recorder.is_paused or is_tensor(owner) or (known := recorder.known(owner)) is None:
            return getattr(owner, name)
        draft = recorder.draft()
        code = source.attribute(draft.source.value(owner), name)
        try:
            with recorder.paused():
                value = getattr(owner, name)
        except BaseException:
            recorder.begin(recorder.step("lookup", code, draft))
            raise
        if is_a_definition(value):
            recorder.remember(value, Known(code, known.places, known.is_flashinfers))
        elif not is_plain(value):
            step = recorder.step("lookup", code, draft)
            step["names"][step["id"]] = name
            recorder.write(step, result=value, draft=draft)
        return value

    def assign(self, owner: object, name: str, value: object) -> None:
        """Set an attribute."""
        recorder = self.recorder
        setattr(owner, name, value)
        known = recorder.known(owner)
        if recorder.is_paused or known is None or not known.is_flashinfers:
            return
        draft = recorder.draft()
        code = f"{source.attribute(draft.source.value(owner), name)} = {self._value_or_partial(value, draft)}"
        step = recorder.step("lookup", code, draft)
        step["changes"] = sorted(known.places or [_GLOBAL_STATE])
        recorder.hold(known.places, step["reads"])
        recorder.write(step)

    def context(self, manager: Any) -> Any:
        """Return what a `with` is to enter."""
        known = self.recorder.known(manager)
        if self.recorder.is_paused or known is None:
            return manager
        return self._block(manager, known)

    def before_import(self, module: str, name: str) -> None:
        """Try a `from module import name`. If it fails, the statement itself will raise the error."""
        if self.recorder.is_paused:
            return
        step = self.recorder.import_step(module, name)
        self.recorder.begin(step)
        with contextlib.suppress(Exception), self.recorder.paused():
            self.recorder.write(step, result=getattr(__import__(module, fromlist=[name]), name))

    def _call(self, kind: StepKind, function: Any, known: Known, /, *args: Any, **kwargs: Any) -> Any:
        """Record a call, which may change all that it can reach."""
        recorder = self.recorder
        with recorder.paused():
            draft = recorder.draft()
            draft.used.append(known)
            step = recorder.step(kind, f"{known.code}({draft.source.arguments(args, kwargs)})", draft)
            step["changes"] = step["reads"]
            if kind == "flashinfer":
                step["reads"] = [*step["reads"], _GLOBAL_STATE]
                step["parameters"] = self._parameters(function, args, kwargs)
            recorder.begin(step)
            result = function(*args, **kwargs)
            if kind == "flashinfer" and result is None and not step["changes"]:
                step["changes"] = [_GLOBAL_STATE]  # it has nothing else that it could be for
            if words := _WORD.findall(type(result).__name__):  # `wrapper`, unless the case has a name for it
                step["names"][step["id"]] = words[-1].lower()
            recorder.hold(known.places, step["changes"])
            recorder.write(step, result=result, draft=draft)
        return result

    def _parameters(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, str]:
        """Return the names that a function has for those of its arguments that steps have made."""
        try:
            declared = inspect.signature(function).parameters.values()
            positional = [parameter.name for parameter in declared if parameter.kind < parameter.VAR_POSITIONAL]
        except (TypeError, ValueError):  # a native function
            positional = []
        arguments = dict(zip(positional, args, strict=False)) | kwargs
        return {known.code: name for name, value in arguments.items() if (known := self.recorder.known(value))}

    def _value_or_partial(self, value: object, draft: Draft) -> str:
        if type(value) is functools.partial:
            return f"functools.partial({draft.source.arguments([value.func, *value.args], value.keywords)})"
        return draft.source.value(value)

    def _getattr(self, owner: object, name: str, *default: object) -> Any:
        if default and not hasattr(owner, name):
            return default[0]
        return self.attribute(owner, name)

    def _import_by_name(self, importer: Callable[..., Any], name: str, *args: Any) -> Any:
        if not is_flashinfers_module(name) or name == "flashinfer":  # every script imports that
            return importer(name, *args)
        recorder = self.recorder
        step = recorder.step("lookup", f"{importer.__module__}.{importer.__name__}({name!r})")
        step["names"][step["id"]] = name.replace(":", ".").rpartition(".")[2]
        recorder.begin(step)
        with recorder.paused():
            found = importer(name, *args)
        recorder.write(step)
        recorder.remember(found, Known(step["id"], is_flashinfers=True))
        return found

    def _set_variable(self, setenv: Callable[[str, str], None], name: str, value: str) -> None:
        setenv(name, value)
        draft = self.recorder.draft()
        code = f"os.environ[{draft.source.value(name)}] = {draft.source.value(value)}"
        if not draft.source.obstacle:  # a temporary folder only keeps the case from the user's own
            self.recorder.write(self.recorder.step("setting", code))

    @contextlib.contextmanager
    def _block(self, manager: Any, known: Known) -> Iterator[Any]:
        recorder = self.recorder
        step = recorder.step("block", known.code)
        step["reads"] = sorted(recorder.reachable(known.places))
        recorder.begin(step)
        with contextlib.ExitStack() as stack:
            # Entering and leaving are the manager's own work, so only the body between them is recorded.
            stack.enter_context(recorder.paused())
            entered = stack.enter_context(manager)
            recorder.write(step)
            recorder.blocks.append((step["id"], recorder.objects_among(step["reads"])))
            recorder.is_paused = False
            try:
                yield entered
            finally:
                recorder.is_paused = True
                recorder.blocks.pop()


def _with_a_new_manager(function: Callable[..., Any]) -> Callable[..., Any]:
    """Keep a context manager apart from its argument. The imitated `torch.cuda.stream` returns the very stream."""

    @contextlib.contextmanager
    def managed(*args: Any, **kwargs: Any) -> Iterator[Any]:
        with function(*args, **kwargs) as entered:
            yield entered

    return managed
