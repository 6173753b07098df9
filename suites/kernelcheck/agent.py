"""Asks ci-tool's agent how kernels are executed. Under plain pytest there is no agent, and they run on a real GPU."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

# This goes by the documented variable, and not by whether the import below works. A missing agent must be an error,
# or the suites would silently stop checking that each call launches a kernel.
IS_PRESENT = "CI_TOOL_LEVEL" in os.environ

if TYPE_CHECKING:
    from ci_tool.agent import suite_api
elif IS_PRESENT:
    try:
        from ci_tool_plugin import suite_api
    except ImportError as error:
        raise RuntimeError(
            "CI_TOOL_LEVEL is set, but ci-tool's agent is not in this process. Unset it to run the suites with pytest."
        ) from error


def kernels_run() -> bool:
    """Return whether kernels compute their results. At ci-tool's host level, launches are only recorded."""
    return not IS_PRESENT or suite_api.EXECUTION.computes


def is_on_a_gpu() -> bool:
    """Return whether the device is real, and not one that ci-tool imitates."""
    return not IS_PRESENT or suite_api.EXECUTION.on_gpu


def is_emulated() -> bool:
    """Return whether kernels run on ci-tool's emulator."""
    return kernels_run() and not is_on_a_gpu()


def is_for_the_emulator() -> bool:
    """Return whether kernels run on the emulator, or the tests are naming the modules that it will need."""
    return is_emulated() or (IS_PRESENT and suite_api.is_a_rehearsal_for_the_emulator())


def builds_modules() -> bool:
    """Return whether the modules that the tests ask for are really built, which they are above the host level."""
    return not IS_PRESENT or suite_api.builds_modules()


def lists_modules() -> bool:
    """Return whether the tests run on an imitated device, in order to tell which modules have to be built."""
    return IS_PRESENT and suite_api.lists_modules()


def compares_speed() -> bool:
    """Return whether the run times workloads, as `--compare-speed` does."""
    return IS_PRESENT and suite_api.compares_speed()


def compiling_dsl_kernels() -> contextlib.AbstractContextManager[None]:
    """Return a context in which CuTe DSL compiles its kernels for an imitated device, as for a real one."""
    if is_on_a_gpu():
        return contextlib.nullcontext()
    return suite_api.compiling_dsl_kernels()


def launch_count() -> int:
    """Return how many kernels this process has launched. Only the agent knows that."""
    return suite_api.launch_count()


def missing_device(error: BaseException) -> str | None:
    """Return the message of an error that comes from reaching for a real device where there is none."""
    return None if is_on_a_gpu() else suite_api.missing_device(error)


def triton_fault() -> str | None:
    """Return why Triton cannot launch kernels on this machine, if ci-tool has found a reason."""
    return suite_api.triton_fault() if IS_PRESENT else None


def was_written_by_kernels(result: object) -> bool:
    """At the host level, return whether the recorded kernels would have written every tensor in a call's result."""
    return suite_api.was_written_by_kernels(result)


def note_compared(result: object, *, at_every_level: bool = False) -> None:
    """Tell `ci-tool coverage` that the test compares this result with a reference, by default where kernels run."""
    if IS_PRESENT:
        suite_api.note_compared(result, at_every_level=at_every_level)


def note_wrong_form(claim: str, actual: object, shape: Sequence[int | None] | None, dtype: object) -> None:
    """Tell ci-tool which check is about to fail, for the script of a bug report. `claim` is how its message begins.

    None stands for a size, a shape or a dtype that may be anything.
    """
    if IS_PRESENT:
        suite_api.note_wrong_form(claim, actual, shape, dtype)


def note_wrong_values(claim: str, actual: object, expected: object, bound: object, excess: object) -> None:
    """Do the same for a comparison of values. `excess` is positive where an element is wrong, and more so if worse."""
    if IS_PRESENT:
        suite_api.note_wrong_values(claim, actual, expected, bound, excess)
