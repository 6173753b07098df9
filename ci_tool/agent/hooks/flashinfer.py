"""Adapts FlashInfer as it is imported: its kernel modules come from an executor, and its wrappers are watched."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from .. import events, protocol
from ..executors.interface import Executor
from ..failures import PLANNED_DTYPES, format_traceback
from ..timing.stopwatch import stopwatch

_WRAPPERS = (
    "BatchDecodeWithPagedKVCacheWrapper",
    "BatchPrefillWithPagedKVCacheWrapper",
    "BatchPrefillWithRaggedKVCacheWrapper",
)
_PLAN_METHODS = ("plan", "begin_forward")

is_attached = False  # whether this FlashInfer loads its kernels in a way that the agent knows


def report_import(flashinfer: Any) -> None:
    """Tell the CLI which FlashInfer is being imported, so that it can refuse any but the one under test."""
    events.emit(protocol.FlashInferImported(kind="flashinfer-imported", file=flashinfer.__file__))


def attach_to_jit(jit_core: Any, executor: Executor) -> None:
    """Adapt `flashinfer.jit.core`, so that every kernel module is loaded through the executor."""
    global is_attached
    spec_class = getattr(jit_core, "JitSpec", None)
    if spec_class is None or not hasattr(spec_class, "build_and_load"):
        return
    executor.take_over_builds(jit_core)
    original = spec_class.build_and_load

    def build_and_load(spec: Any, *args: Any, **kwargs: Any) -> Any:
        with stopwatch.paused:
            return executor.load(spec, functools.partial(original, spec, *args, **kwargs))

    spec_class.build_and_load = build_and_load
    is_attached = True


def watch_wrappers(flashinfer: Any) -> None:
    """Keep the dtypes that each attention wrapper was planned with. They decide whose fault a dtype mismatch is."""
    for wrapper_name in _WRAPPERS:
        # `getattr` could set off a lazy import.
        wrapper = vars(flashinfer).get(wrapper_name)
        if not wrapper:
            continue
        for method in _PLAN_METHODS:
            if method in vars(wrapper):
                setattr(wrapper, method, _keeping_dtypes(getattr(wrapper, method)))
        if "run" in vars(wrapper):
            wrapper.run = _reporting_errors(wrapper.run)


def _keeping_dtypes(plan: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(plan)
    def watched_plan(self: Any, *args: Any, **kwargs: Any) -> Any:
        result = plan(self, *args, **kwargs)
        dtypes = {name: value for name, value in kwargs.items() if name.endswith("_data_type") and value is not None}
        setattr(self, PLANNED_DTYPES, dtypes)
        return result

    return watched_plan


def _reporting_errors(run: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(run)
    def watched_run(*args: Any, **kwargs: Any) -> Any:
        try:
            return run(*args, **kwargs)
        except ValueError as error:  # a server catches and logs this, but not what its plan was given
            events.emit(protocol.WrapperRaised(kind="wrapper-raised", text=format_traceback(error)))
            raise

    return watched_run
