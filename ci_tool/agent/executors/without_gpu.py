"""What the recording and the emulating executor share: the imitated device, and modules that are never built."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .. import events, protocol
from ..build.calls import CallChecker, list_other_kernel
from ..hooks import exits
from ..hooks.imports import Callback
from ..settings import AT_START
from ..timing.stopwatch import stopwatch
from .launches import NativeFunction, module_function

CallHandler = Callable[[NativeFunction, object], Any]
"""Acts in place of a function that was not built. It takes that function, and a structure with its arguments."""


def import_hooks(handle_call: CallHandler) -> dict[str, Callback]:
    """Return the hooks that any process without a real device needs."""
    return {
        "torch": imitate_device,
        "multiprocessing.process": exits.watch_multiprocessing,
        "flashinfer.utils": _watch_declarations,
        "cutlass.cute": lambda module: _replace_cute_dsl(module, handle_call),
        "cutlass.cute.experimental": lambda module: _replace_compiler(module, handle_call),
        "cutlass.utils.hardware_info": _guess_occupancy,
    }


def imitate_device(_torch: object) -> None:
    """Make torch report one card of the chosen architecture, whose tensors live in CPU memory."""
    from ..fake_cuda import device

    device.install(AT_START[protocol.EnvVar.ARCH])


def disable_builds(jit_core: Any) -> None:
    """Turn off the functions with which FlashInfer builds modules ahead of their use."""
    jit_core.build_jit_specs = lambda *_, **__: None
    getattr(jit_core, "JitSpecNvcc", jit_core.JitSpec).build = lambda *_, **__: None


def finish_loading(spec: Any, module: Any) -> Any:
    """Report a spec's module, and adapt it as FlashInfer's own `build_and_load` would have."""
    events.emit(protocol.ModuleUsed(kind="module-used", name=spec.name))
    adapter = getattr(spec, "post_load_adapter", None)
    if adapter:
        return adapter(module)
    return module


class UnbuiltModule:
    """Takes the place of a kernel module that was not built. It seems to have every function."""

    def __init__(self, name: str, handle_call: CallHandler, checker: CallChecker | None = None) -> None:
        self._name = name
        self._handle_call = handle_call
        self._checker = checker

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        with stopwatch.paused:
            function = module_function(self._name, name)
            if self._checker:
                self._checker.note_lookup(name, caller=sys._getframe(1))

        def call(*args: Any, **kwargs: Any) -> Any:
            with stopwatch.paused:
                if self._checker and not kwargs:
                    self._checker.check_call(name, argument_count=len(args))
                return self._handle_call(function, (args, kwargs))

        return call

    def __getitem__(self, name: str) -> Any:
        # Not an alias, because `module[name]` must never look like a question whether the function exists.
        return self.__getattr__(name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Some specs load a single kernel in place of a module."""
        with stopwatch.paused:
            return self._handle_call(NativeFunction(self._name, is_launch=True), (args, kwargs))


def _replace_cute_dsl(cute: Any, handle_call: CallHandler) -> None:
    """Keep CuTe DSL from compiling a kernel, and from loading one that FlashInfer has downloaded."""

    def load_module(file_path: str, *_: object, **__: object) -> UnbuiltModule:
        name = Path(file_path).resolve(strict=True).stem
        events.emit(protocol.ModuleUsed(kind="module-used", name=name))
        list_other_kernel(name)
        return UnbuiltModule(name, handle_call)

    _replace_compiler(cute, handle_call)
    cute.runtime.load_module = load_module


def _replace_compiler(module: Any, handle_call: CallHandler) -> None:
    module.compile = _DslCompiler(handle_call, getattr(module, "compile", None))


def _guess_occupancy(hardware_info: Any) -> None:
    """Answer how many clusters run at once. CuTe DSL would compile and load a kernel in order to ask the driver."""
    from ..fake_cuda.answers import guessing

    def get_max_active_clusters(self: Any, cluster_size: int, stream: object = None) -> int:
        self.kernel = 0  # the real method leaves a handle here, which FlashInfer takes to the driver
        return int(self.get_device_multiprocessor_count()) // cluster_size

    hardware_info.HardwareInfo.get_max_active_clusters = guessing("get_max_active_clusters", get_max_active_clusters)


class _DslCompiler:
    """Takes the place of CuTe DSL's `compile`, which some kernels call without going through FlashInfer's JIT."""

    tries_kernels = False  # whether the real compiler also gets them, only so that it can refuse one

    def __init__(self, handle_call: CallHandler, real_compile: Any) -> None:
        self._handle_call = handle_call
        self._real_compile = real_compile

    def __getitem__(self, options: object) -> _DslCompiler:
        """Accept `compile[options](kernel)` too."""
        if self.tries_kernels:
            return _DslCompiler(self._handle_call, self._real_compile[options])
        return self

    def __call__(self, kernel: Any, *args: Any, **kwargs: Any) -> UnbuiltModule:
        if self.tries_kernels:
            self._real_compile(kernel, *args, **kwargs)
        name = getattr(kernel, "__qualname__", type(kernel).__qualname__)
        events.emit(protocol.ModuleUsed(kind="module-used", name=name))
        list_other_kernel(name)
        return UnbuiltModule(name, self._handle_call)


@contextlib.contextmanager
def compiling_dsl_kernels() -> Iterator[None]:
    """Have CuTe DSL really compile its kernels for the imitated card, which needs no device. They still do not run."""
    _DslCompiler.tries_kernels = True
    try:
        yield
    finally:
        _DslCompiler.tries_kernels = False


def _watch_declarations(flashinfer_utils: Any) -> None:
    """Learn from FlashInfer's declarations which arguments each kernel writes."""
    from ..fake_cuda import written

    written.install(flashinfer_utils)
