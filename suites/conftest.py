"""Fixtures and marks of the built-in suites. `pytest suites` runs them on a GPU machine without ci-tool."""

import functools
import zlib

import pytest
import torch

from kernelcheck.agent import compares_speed, is_for_the_emulator, is_on_a_gpu
from kernelcheck.case import Case, has_bf16
from kernelcheck.downloads import placeholders_for_downloads  # noqa: F401
from kernelcheck.marks import Needs, Setting, dtype_id


def pytest_configure():
    """Refuse to start without a device, whether real or imitated by ci-tool."""
    if not torch.cuda.is_available():
        raise pytest.UsageError("these suites need a GPU; without one, run them with `ci-tool run`")
    if not is_on_a_gpu():
        torch.set_num_threads(1)  # on a busy machine, threads that wait for each other make these many times slower


def pytest_ignore_collect(collection_path):
    """Leave out the workloads unless they are to be timed, since they check nothing. None leaves it to pytest."""
    if collection_path.name == "test_speed.py" and not compares_speed():
        return True
    return None


def pytest_itemcollected(item):
    """Act on a case's `needs` marks."""
    for mark in list(item.iter_markers("needs")):
        needs = Needs(**mark.kwargs)
        reason = needs.reason_to_skip(_setting())
        if reason:
            item.add_marker(pytest.mark.skip(reason=reason))
        elif is_on_a_gpu() and not needs.has_run_on_the_emulator:
            item.add_marker(pytest.mark.unproven("no real kernel has been seen to pass it", kernels_only=True))


@functools.cache
def _setting():
    import flashinfer  # not at the top, where a failure would be outside every test

    major, minor = torch.cuda.get_device_capability()
    return Setting(flashinfer.__version__, f"{major}.{minor}", is_for_the_emulator())


def pytest_generate_tests(metafunc):
    """Give `case` both dtypes, unless `in_dtypes` has chosen others.

    They cannot be the fixture's own `params`: pytest 9.1.0, which projects do pin, lets no mark replace those.
    """
    marks = metafunc.definition.iter_markers("parametrize")
    if "case" in metafunc.fixturenames and not any(mark.args[0] == "case" for mark in marks):
        metafunc.parametrize("case", [torch.bfloat16, torch.float16], ids=dtype_id, indirect=True)


@pytest.fixture
def case(request):
    """Run a test once in each dtype, with a seed that depends on its name alone, and record the tolerance used."""
    if request.param is torch.bfloat16 and not has_bf16():
        pytest.skip("bf16 needs compute capability 8.0")
    case = Case(request.param, seed=zlib.crc32(request.node.name.encode()))
    yield case
    if case.tolerances_used:
        request.node.user_properties.append(("tolerance_used", max(case.tolerances_used)))


@pytest.fixture
def other_default_dtype(case):
    """Make the other half precision torch's default dtype, as serving engines do while they load a model."""
    original = torch.get_default_dtype()
    torch.set_default_dtype(case.other_dtype)
    yield
    torch.set_default_dtype(original)
