"""Sets up the agent in a new Python process, before any code under test runs."""

from __future__ import annotations

import faulthandler
import functools
import json
import os
import sys

from . import crash_dumps, events
from .executors.interface import Executor
from .fake_driver import loading as fake_driver
from .hooks import exits, flashinfer
from .hooks.imports import Callback, ImportWatcher
from .protocol import EnvVar, Execution
from .settings import AT_START, EXECUTION


def install() -> None:
    """Start to report to the CLI, and arrange to adapt torch and FlashInfer when they are imported."""
    executor = _executor_for(Execution(AT_START[EnvVar.EXECUTION]))
    crash_dumps.dump_stacks_on_signal(events.folder)
    sys.path += filter(None, AT_START.get(EnvVar.PREBUILT, "").split(":"))
    events.announce_process()
    os.register_at_fork(after_in_child=events.announce_process)
    exits.install()
    # The CLI finds processes without the agent by the bytecode that they write there, so this one must write none.
    if sys.pycache_prefix == AT_START.get(EnvVar.BYTECODE_TRAP):
        sys.pycache_prefix = None
    if EnvVar.LEFTOVERS in AT_START:
        from .hooks.leftovers import LeftoverWatcher

        LeftoverWatcher(json.loads(AT_START[EnvVar.LEFTOVERS])).install()
    if EnvVar.CALLS in AT_START:
        from .coverage import caches

        caches.install()
    if EnvVar.STEPS in AT_START:  # for a case's child processes. A pytest does this again, once it has its own finder
        from .steps import rewriting

        rewriting.install()
    _watch_imports(executor)


def _executor_for(execution: Execution) -> Executor:
    """Import only the executor that is needed, since every Python process pays for it."""
    if execution is Execution.NATIVE:
        from .executors.native import NativeExecutor

        return NativeExecutor()
    if execution is Execution.EMULATE:
        from .executors.emulate import EmulatingExecutor

        return EmulatingExecutor()
    from .executors.record import RecordingExecutor

    return RecordingExecutor()


def _watch_imports(executor: Executor) -> None:
    # tvm-ffi takes SIGSEGV for itself. If faulthandler steps aside and is then put in front, both stacks are shown.
    before: dict[str, Callback] = {
        "flashinfer": flashinfer.report_import,
        "tvm_ffi": lambda _: faulthandler.disable(),
    }
    after: dict[str, Callback] = {
        "flashinfer": flashinfer.watch_wrappers,
        "tvm_ffi": lambda _: faulthandler.enable(file=2),
        "flashinfer.jit.core": functools.partial(flashinfer.attach_to_jit, executor=executor),
        **executor.import_hooks(),
    }
    if EnvVar.ARCH in AT_START and not EXECUTION.on_gpu:
        after["ctypes"] = fake_driver.load_libraries
        after["cuda.bindings.runtime"] = fake_driver.adapt_runtime_bindings
        fake_driver.watch_extension_modules()
    ImportWatcher(before, after).install()
