"""What the built-in suites ask of the agent. suites/kernelcheck/agent.py imports this module and no other."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from .events import launch_count
from .executors.without_gpu import compiling_dsl_kernels
from .needs_gpu.errors import missing_device
from .protocol import EnvVar
from .settings import AT_START, EXECUTION

__all__ = [
    "EXECUTION",
    "builds_modules",
    "compares_speed",
    "compiling_dsl_kernels",
    "is_a_rehearsal_for_the_emulator",
    "launch_count",
    "lists_modules",
    "missing_device",
    "note_compared",
    "note_wrong_form",
    "note_wrong_values",
    "triton_fault",
    "was_written_by_kernels",
]

comparison_listeners: list[Callable[..., None]] = []  # only `ci-tool coverage` has one


def triton_fault() -> str | None:
    """Return why Triton cannot launch kernels on this machine, if the machine check has found a reason."""
    return AT_START.get(EnvVar.TRITON_FAULT)


def compares_speed() -> bool:
    """Return whether the run times workloads."""
    return EnvVar.COMPARE_SPEED in AT_START


def builds_modules() -> bool:
    """Return whether the run builds the modules that its tests ask for, be it before, during or after them."""
    return EnvVar.BUILDER in AT_START


def lists_modules() -> bool:
    """Return whether the tests run in order to tell which modules have to be built."""
    return EnvVar.KERNEL_CALLS in AT_START


def is_a_rehearsal_for_the_emulator() -> bool:
    """Return whether the modules that the tests name are to be built for a run at the emulate level."""
    return EnvVar.FOR_THE_EMULATOR in AT_START


def was_written_by_kernels(result: object) -> bool:
    """Return whether a recorded kernel would have written each of the tensors in a call's result."""
    from .fake_cuda import tensors

    return all(map(tensors.is_uncomputed, tensors.among(result)))


def note_compared(result: object, *, at_every_level: bool) -> None:
    """Say that the test compares a result with a reference: at every level, or wherever kernels run."""
    for listener in comparison_listeners:
        listener(result, at_every_level=at_every_level)


def note_wrong_form(claim: str, actual: object, shape: Sequence[int | None] | None, dtype: object) -> None:
    """Say that a result has failed the check of its shape and dtype, in case a script is being made."""
    if EnvVar.STEPS in AT_START:
        from .steps import checks

        checks.note_wrong_form(claim, actual, shape, dtype)


def note_wrong_values(claim: str, actual: object, expected: object, bound: object, excess: object) -> None:
    """Say that a result differs from its reference, in case a script is being made."""
    if EnvVar.STEPS in AT_START:
        from .steps import checks

        checks.note_wrong_values(claim, actual, expected, bound, excess)
