"""The module that pytest loads as a plugin. It registers the plugin's parts, and reports pytest's own start and end.

Only the outermost pytest reports: not xdist's workers, nor a pytest that a test starts.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from .. import events, frames, process_role, protocol
from ..hooks import exits
from ..protocol import EnvVar, Execution
from ..settings import AT_START, EXECUTION
from ..timing.plugin import IS_TIMING, Workloads
from .classifier import Classifier
from .cuda_context import ContextGuard
from .kernel_witness import KernelWitness
from .repeats import RepeatedRuns, claim_pytest_number
from .reporter import PYTEST_NUMBER, TestReporter
from .selection import TestSelector, runs_tests

_REPORTER = pytest.StashKey[TestReporter]()
# The hooks that can change pytest's exit status, and the packages whose hooks do so only on account of a test.
_EXIT_HOOKS = ("pytest_runtestloop", "pytest_sessionfinish", "pytest_terminal_summary", "pytest_unconfigure")
_TRUSTED_PLUGINS = frames.PLUMBING | {"xdist"}

process_role.become_pytest()


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests() -> Generator[None, Any, None]:
    """Report that a pytest has started, and any error in the conftest.py files that it loads first."""
    if _is_outermost():
        events.emit(protocol.PytestStarted(kind="pytest-started"))
    if EnvVar.STEPS in AT_START:
        from ..steps import rewriting

        rewriting.install()
    outcome = yield
    if outcome.excinfo:
        _, error, _ = outcome.excinfo
        if type(error).__name__ == "ConftestImportFailure":
            error = error.__cause__ or error
        exits.report_error(error, pytest.ExitCode.USAGE_ERROR)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    """Register those parts of the plugin that this pytest needs."""
    config.pluginmanager.register(Classifier())
    config.pluginmanager.register(KernelWitness())
    config.pluginmanager.register(Workloads(config))
    if EnvVar.CALLS in AT_START:
        from ..coverage.plugin import CallRecorder

        config.pluginmanager.register(CallRecorder(Path(AT_START[EnvVar.CALLS])))
    worker_input = getattr(config, "workerinput", {})  # an xdist worker gets this from its main process
    if _is_outermost():
        repeats = RepeatedRuns(events.folder, claim_pytest_number(events.folder))
        _register_reporter(config, repeats)
    elif PYTEST_NUMBER in worker_input:
        repeats = RepeatedRuns(events.folder, worker_input[PYTEST_NUMBER])
    else:
        return
    config.pluginmanager.register(TestSelector(config, repeats))
    if EXECUTION is not Execution.EMULATE:  # a fault on the emulator leaves later tests unharmed
        config.pluginmanager.register(ContextGuard())


@pytest.hookimpl(hookwrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, Any, None]:
    """Report pytest's exit status, which a script may hide."""
    is_outermost = _is_outermost()
    if IS_TIMING and hasattr(config.option, "numprocesses"):  # xdist's workers would disturb each other
        config.option.numprocesses = 0
    outcome = yield
    if not is_outermost or outcome.excinfo:
        return
    reporter = config.stash.get(_REPORTER, None)
    has_collected = reporter is not None and reporter.has_collected
    events.emit(
        protocol.PytestEnded(
            kind="pytest-ended",
            status=int(outcome.get_result() or 0),
            collected=has_collected or not runs_tests(config),
            has_failures=reporter is not None and reporter.has_failures,
            has_exit_hooks=_has_exit_hooks(config),
        )
    )


def _is_outermost() -> bool:
    """Return whether no pytest above this one reports. The answer is false once this one has its reporter."""
    return EnvVar.INSIDE_PYTEST not in os.environ


def _register_reporter(config: pytest.Config, repeats: RepeatedRuns) -> None:
    def allow_the_next_pytest() -> None:  # a script may call `pytest.main` several times
        os.environ.pop(EnvVar.INSIDE_PYTEST, None)

    os.environ[EnvVar.INSIDE_PYTEST] = "1"
    config.add_cleanup(allow_the_next_pytest)
    config.stash[_REPORTER] = TestReporter(config, repeats)
    config.pluginmanager.register(config.stash[_REPORTER])


def _has_exit_hooks(config: pytest.Config) -> bool:
    """Return whether some plugin or conftest.py could fail this pytest for a reason of its own."""
    hooks = [hook for name in _EXIT_HOOKS for hook in getattr(config.hook, name).get_hookimpls()]
    packages = {str(hook.function.__module__).partition(".")[0] for hook in hooks}
    return not packages <= _TRUSTED_PLUGINS
