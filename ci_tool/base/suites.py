"""The table of the built-in suites. Each is a folder of that name in `resources.SUITES`."""

import functools
from dataclasses import dataclass

from ci_tool.base.resources import SUITES


@dataclass(frozen=True)
class Suite:
    """What ci-tool has to know about a built-in suite."""

    name: str
    is_default: bool = False  # a run that names no tests runs it
    needs_modules: bool = True
    always_launches: bool = True  # on every wheel and card, so it fails if it launches no kernel
    has_smoke_cases: bool = False
    gpus: int = 1
    # A project's folder of this name takes its place only if it holds tests. Otherwise any path of the name does.
    yields_only_to_tests: bool = False
    # Its modules include the headers of cuRAND, cuBLAS or NVRTC on every architecture. Hopper's always do.
    needs_library_headers: bool = False


IMPORTS = "imports"
MULTI_GPU = "multi-gpu"
# In the order in which they run.
_TABLE = (
    Suite("rope", is_default=True, has_smoke_cases=True, yields_only_to_tests=True),
    Suite("paged-attention", is_default=True, has_smoke_cases=True, yields_only_to_tests=True),
    Suite(IMPORTS, is_default=True, needs_modules=False, always_launches=False),
    Suite("model", yields_only_to_tests=True),
    Suite("norm", needs_library_headers=True),
    Suite("sampling", needs_library_headers=True),
    Suite("mla"),
    Suite("quantization", always_launches=False, needs_library_headers=True),
    Suite("gemm", always_launches=False, needs_library_headers=True),
    Suite("moe", always_launches=False, needs_library_headers=True),
    Suite("api", always_launches=False, needs_library_headers=True),
    Suite(MULTI_GPU, gpus=2, yields_only_to_tests=True),
)
BY_NAME = {suite.name: suite for suite in _TABLE}
DEFAULT = tuple(suite.name for suite in _TABLE if suite.is_default)

# These two names have no folder.
SMOKE = "smoke"  # the cases that have pytest's marker of that name
ALL = "all"  # every suite that needs only one GPU
IN_SMOKE = tuple(suite.name for suite in _TABLE if suite.has_smoke_cases)
IN_ALL = tuple(suite.name for suite in _TABLE if suite.gpus == 1)

NAMES = (*BY_NAME, SMOKE, ALL)


def is_built_in_case(test_id: str) -> bool:
    """Return whether a report's test is of a built-in suite. A project's file of the same path has `./` before it."""
    return _is_built_in_file(test_id.partition("::")[0])


@functools.cache
def _is_built_in_file(path: str) -> bool:
    folder = path.partition("/")[0]
    return folder in BY_NAME and any(file == SUITES / path for file in (SUITES / folder).rglob("*.py"))


def yields_only_to_tests(name: str) -> bool:
    """Return whether a project's folder needs to hold tests in order to take the place of this built-in name."""
    return name == SMOKE or (name in BY_NAME and BY_NAME[name].yields_only_to_tests)
