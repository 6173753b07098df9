"""The executor of the gpu level: kernels run on the card as they always do, and their launches are counted."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from .. import events, protocol
from ..hooks.imports import Callback
from ..timing.stopwatch import stopwatch
from . import library_launches
from .launches import module_function, triton_function


class NativeExecutor:
    """An `Executor` that leaves the loading and running of modules to FlashInfer."""

    def import_hooks(self) -> dict[str, Callback]:
        """Count the launches that go through Triton and other libraries too."""
        return library_launches.import_hooks() | {
            "triton.runtime.jit": lambda module: _count_triton_launches(module.JITFunction)
        }

    def take_over_builds(self, jit_core: Any) -> None:
        """Make FlashInfer take its modules from the store, and add those that it has to build."""
        from ..build import supply

        supply.install(jit_core)

    def load(self, spec: Any, build_and_load: Callable[[], Any]) -> Any:
        """Return the real module, wrapped so that its launches are counted."""
        with events.building(spec.name):
            module = build_and_load()
        events.emit(protocol.ModuleUsed(kind="module-used", name=spec.name))
        return _CountingModule(spec.name, module)


class _CountingModule:
    """Passes every call on to a loaded module, and counts those that launch a kernel."""

    def __init__(self, name: str, module: Any) -> None:
        self._name = name
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        function = getattr(self._module, name)
        with stopwatch.paused:
            is_launch = callable(function) and module_function(self._name, name).is_launch
        if not is_launch:  # so `plan`, which is timed on the host, has nothing of the agent around it
            return function

        def call(*args: Any, **kwargs: Any) -> Any:
            result = function(*args, **kwargs)
            events.count_launch()
            return result

        return call

    __getitem__ = __getattr__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Some specs load a single kernel in place of a module."""
        result = self._module(*args, **kwargs)
        events.count_launch()
        return result


def _count_triton_launches(kernel_class: Any) -> None:
    original = kernel_class.run

    @functools.wraps(original)
    def run(kernel: Any, *args: Any, **kwargs: Any) -> Any:
        is_launch = triton_function(kernel, kwargs).is_launch
        result = original(kernel, *args, **kwargs)
        if is_launch:
            events.count_launch()
        return result

    kernel_class.run = run
