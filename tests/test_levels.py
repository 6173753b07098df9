"""Which level a machine gives, in `run` and in `doctor`."""

import pytest

from ci_tool.envs.machine import Machine, inspect_machine
from harness.wheels import flashinfer

without_gpu = pytest.mark.skipif(inspect_machine() != Machine(), reason="this machine has an NVIDIA device")


@pytest.fixture
def run_at(tool, tmp_path):
    return lambda *args: tool("run", "--flashinfer", flashinfer().save(tmp_path), *args, "--", "true")


@without_gpu
def test_no_device(tool, run_at):
    assert [run_at("--arch", "sm80").expect(0).report[name] for name in ("level", "arch")] == ["host", "8.0"]
    run_at("--level", "gpu").expect(3, "no NVIDIA GPU", "--level host")
    found = tool("doctor", "--json").expect(0).json
    assert (found["auto"], found["levels"]["host"]["available"]) == ("host", True)
    assert "this machine has no NVIDIA GPU" in found["levels"]["gpu"]["missing"]


def test_an_unusable_device_is_never_a_step_down(tool, run_at):
    tool.fake_program("nvidia-smi", "echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18")
    assert run_at().expect(3, "Driver/library version mismatch").report["level"] is None
    tool("doctor").expect(3, "Driver/library version mismatch")
    run_at("--level", "host").expect(0)


def test_doctor_names_what_a_gpu_machine_lacks(tool):
    tool.fake_gpu()
    tool("doctor", CUDA_HOME=str(tool.folder), CXX="no-such-c++").expect(3, "H100", "nvcc was not found", "no C++")


def test_doctor_sees_through_an_nvcc_wrapper(tool):
    tool.fake_program("nvcc", "echo 'release 12.8, V12.8.93'; echo '#$ _HERE_=/opt/toolkit/bin' >&2")
    assert tool("doctor", "--json").json["machine"]["nvcc"] == "12.8 (/opt/toolkit)"
