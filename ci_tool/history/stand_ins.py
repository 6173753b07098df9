"""The names that stand in for tests.

A failure is over once its tests have passed. A failure outside any test has none, and a tracking issue has no room for
very many. Both are then recorded under one of these names, which "passes" when all that it stands for does. So is a
failure that only --compare-speed shows, since a plain pass of its test says nothing about it.
"""

import hashlib

from ci_tool.base.levels import Level
from ci_tool.report.model import Measurement

# For a wheel that could not be installed or imported. It passes as soon as any test runs.
IMPORT = "<import>"
_STAGE_PREFIX = "<stage> "
_TIMED_PREFIX = "<timed"


def whole_stage(stage: str | None) -> str:
    """Return the name that stands for a whole stage, for a failure outside any of its tests."""
    return _STAGE_PREFIX + (stage or "")


def when_timed(test: str) -> str:
    """Return the name that stands for a test whose workloads are repeated for timing."""
    return f"{_TIMED_PREFIX}> {test}"


def speed_of(test: str, measurement: Measurement, level: Level) -> str:
    """Return the name that stands for the speed of one of a test's workloads. Each level times something else."""
    # A workload's name is any text, which must not be taken for a part of the test's id.
    workload = hashlib.sha256(measurement.name.encode()).hexdigest()[:12]
    return f"{_TIMED_PREFIX} {level.name} {measurement.quantity} {workload}> {test}"


def needs_timing(name: str) -> bool:
    """Return whether only a run with --compare-speed can pass this name."""
    return name.startswith(_TIMED_PREFIX)


def function_of(test: str) -> str:
    """Return the name that stands for all cases of this test's function."""
    file, separator, name = test.partition("::")
    return file + separator + name.partition("[")[0]


def file_of(test: str) -> str:
    """Return the name that stands for all tests in this test's file.

    It ends in `::`, since the bare file name stands only for the file's import.
    """
    file, separator, _ = test.partition("::")
    return file + separator


def is_a_test(name: str) -> bool:
    """Return whether the name is pytest's, and does not stand for the import, a stage or a timing."""
    return name != IMPORT and not name.startswith((_STAGE_PREFIX, _TIMED_PREFIX))
