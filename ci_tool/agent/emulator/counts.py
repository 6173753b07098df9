"""Counts the work of the kernels that a call launches. `Outcome` in native/launch.h says what is counted."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from ..protocol import Quantity


@dataclass
class KernelCounts:
    """The sums over some launches."""

    instructions: int = 0
    global_bytes: int = 0
    is_complete: bool = True  # false once a kernel has run that cannot be counted

    def quantities(self) -> dict[Quantity, float]:
        """Return the counts, or none if they would understate the work or no kernel has run."""
        if not self.is_complete or not self.instructions:
            return {}
        return {"instructions": self.instructions, "memory-traffic": self.global_bytes}


_open: list[KernelCounts] = []  # one for each `counting` block that has not ended


@contextlib.contextmanager
def counting() -> Iterator[KernelCounts]:
    """Yield the counts of the kernels that run inside the block, in any thread."""
    _open.append(KernelCounts())
    try:
        yield _open[-1]
    finally:
        _open.pop()


def add_launch(*, instructions: int, global_bytes: int) -> None:
    """Count a kernel that the emulator has run to its end."""
    for counts in _open:
        counts.instructions += instructions
        counts.global_bytes += global_bytes


def add_uncounted_launch() -> None:
    """Note a kernel that has no PTX, as one in Triton's interpreter, or that could not be run."""
    for counts in _open:
        counts.is_complete = False
