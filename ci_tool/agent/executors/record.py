"""The executor of the host and compile levels: a launch is counted, nothing runs, and its outputs stay uncomputed."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Callable
from typing import Any

from .. import events
from ..build.calls import CallChecker
from ..frames import module_of, package_of
from ..hooks.imports import Callback
from ..needs_gpu import reads
from ..needs_gpu.errors import UncomputedResult
from ..timing.stopwatch import stopwatch
from . import own_builds, queries, without_gpu
from .launches import NativeFunction, python_function_of, triton_function

# From 0.7.0 on, MLA's planner also returns how many bytes it has left in a buffer, which Python then copies.
_PLAN_WITH_A_SIZE = re.compile(r"batch_mla_attention_\w+_planabi2\w*\.plan")


class RecordingExecutor:
    """An `Executor` that builds nothing and runs nothing."""

    def import_hooks(self) -> dict[str, Callback]:
        """Imitate a device, and record Triton's kernels too."""
        return without_gpu.import_hooks(_record_call) | {
            "torch": _imitate_device,
            "triton.runtime.jit": lambda module: _record_triton_launches(module.JITFunction),
            "triton.runtime.autotuner": lambda module: _record_triton_launches(module.Autotuner),
            "flashinfer.jit": lambda _: own_builds.refuse(),
            "flashinfer.jit.cubin_loader": _skip_cubin_callbacks,
        }

    def take_over_builds(self, jit_core: Any) -> None:
        """Keep FlashInfer from building anything."""
        without_gpu.disable_builds(jit_core)

    def load(self, spec: Any, build_and_load: Callable[[], Any]) -> Any:
        """Return a module that checks and records its calls."""
        module = without_gpu.UnbuiltModule(spec.name, _record_call, CallChecker(spec))
        return without_gpu.finish_loading(spec, module)


def _imitate_device(torch: Any) -> None:
    """Imitate a device whose cuBLAS handle FlashInfer's GEMMs can get. They only pass it on to a recorded call."""
    without_gpu.imitate_device(torch)
    refuse = torch.cuda.current_blas_handle

    def current_blas_handle() -> Any:
        if module_of(sys._getframe(1)).startswith("flashinfer.gemm"):
            return UncomputedResult("current_blas_handle")
        return refuse()

    torch.cuda.current_blas_handle = current_blas_handle


def _record_call(function: NativeFunction, arguments: object) -> Any:
    answer = queries.ANSWERS.get(function.name.rpartition(".")[2])
    if answer:
        return answer()
    # The real function might have refused these arguments, and a test may be expecting just that.
    reads.note(reads.unchecked_calls, function.name)
    if function.is_launch:
        _mark_outputs_uncomputed(arguments)
        events.count_launch()
    if function.name.endswith(".init"):  # it returns a runner, whose methods are native functions too
        return without_gpu.UnbuiltModule(function.name, _record_call)
    if function.name.endswith("workspace_size"):
        return _UncomputedResultAsSize(function.name)
    if _PLAN_WITH_A_SIZE.fullmatch(function.name):
        return UncomputedResult(function.name), 0  # a recorded planner writes nothing
    return UncomputedResult(function.name)


class _UncomputedResultAsSize(UncomputedResult):
    """The size of a workspace. Since no kernel runs, FlashInfer is told that it needs none.

    Its name must hold that of its base, by which `needs_gpu.errors` knows the TypeError of a native function.
    """

    def __gt__(self, other: object) -> bool:
        if other != 0 or package_of(sys._getframe(1)) != "flashinfer":
            self._refuse()
        return False


def _skip_cubin_callbacks(cubin_loader: Any) -> None:
    """Keep FlashInfer from opening the library of a module that was not built, to tell it where cubins come from."""
    cubin_loader.setup_cubin_loader = lambda *_, **__: None


def _record_triton_launches(kernel_class: Any) -> None:
    @functools.wraps(kernel_class.run)
    def run(kernel: Any, *args: Any, **kwargs: Any) -> Any:
        with stopwatch.paused:
            function = triton_function(kernel, kwargs)
            _mark_triton_outputs(kernel, args, kwargs)  # even for a kernel that is not counted, such as the test's own
            return _record_call(function, arguments=())

    kernel_class.run = run


def _mark_triton_outputs(kernel: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    from .triton_stores import pointer_use  # not above, since every Python process of a run imports this file

    use = pointer_use(python_function_of(kernel))
    arguments = dict(zip(kernel.arg_names, args, strict=False)) | kwargs
    inputs = [arguments.get(name) for name in use.read_only]
    outputs = [arguments.get(name) for name in use.written]
    _mark_outputs_uncomputed((args, kwargs), inputs=inputs, outputs=outputs)


def _mark_outputs_uncomputed(arguments: object, **known: list[object]) -> None:
    """Mark the tensors among the arguments that the kernel would have written."""
    if "torch" in sys.modules:
        from ..fake_cuda import tensors

        tensors.mark_launch(arguments, **known)
