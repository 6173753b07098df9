"""Finding the stack in the output of a crashed process."""

import pytest

from ci_tool.run.execution.crash_output import crash_stack, in_order_of_writing
from ci_tool.triage.engine import diagnose


@pytest.mark.parametrize("unit", ["0a", "!", "Thread ", "Fatal Python error: "])
def test_a_stack_is_found_after_one_very_long_line(unit):
    """Quadratic time would be hours."""
    long_line = unit * (2_000_000 // len(unit))
    dump = 'Fatal Python error: Aborted\n\nCurrent thread 0x1 (most recent call first):\n  File "a.py", line 1 in f'
    assert crash_stack(f"{long_line}\n{dump}\n") == dump


@pytest.mark.parametrize("start", ["", ".", "test_it.py .", "collected 2 items\n\ntest_it.py ."])
def test_a_crash_has_one_cause_wherever_its_part_of_the_log_begins(start):
    error = "RuntimeError: CUDA error: an illegal memory access was encountered\n"
    output = in_order_of_writing(f"{start}Fatal Python error: Aborted\n", error)
    assert diagnose(output.splitlines()).category == "illegal-memory-access"
