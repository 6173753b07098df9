"""The emulate level on a real wheel, with the real nvcc, torch and Triton, and kernels that build in seconds."""

import shutil

import pytest

from harness.tool import EMULATED, ROOT

pytestmark = pytest.mark.skipif(not shutil.which("c++"), reason="there is no C++ compiler, and no wheel brings one")

# For tests of samples/on_the_emulator.py, a part of what the report must say about each.
DETAILS = {
    "failed_write_past_the_end": "illegal memory access in kernel sample::Add: 4-byte write at offset 400 of y, "
    "a tensor of float32 with shape (100,), which has 400 bytes; block (1, 0, 0), thread 36",
    "failed_write_into_a_neighbour": "4-byte write at offset 400 of y, a tensor of float32 with shape (100,)",
    "failed_misaligned": "misaligned address in kernel sample::Add: 4-byte read at offset 2 of x",
    "failed_too_little_shared_memory": "at offset 396 of shared memory, which has 396 bytes",
    "failed_stale_pointer": "which has been freed",
    "failed_pointer_to_the_host": "which is in no tensor",
    "failed_copy_past_the_end": "illegal memory access in cudaMemcpy: 16-byte write at offset 0",
    "failed_though_the_fault_is_caught": "illegal memory access in kernel sample::Add",
    "failed_triton_past_the_end": "in Triton kernel on_the_emulator.halve: 4-byte read at offset 400",
    "failed_deadlock": "deadlock in kernel sample::Hang",
    "needs_gpu_instruction": "does not implement the instruction pmevent, in kernel sample::Signal",
    "needs_gpu_though_it_skips": "the instruction pmevent",
    "needs_gpu_runtime_call": "the runtime call cudaEventCreate",
    "needs_gpu_in_a_child": "the runtime call cudaEventCreate",
    "needs_gpu_cute_dsl": "which nvcc does not build",
    "needs_gpu_pinned_memory": "pinned host memory",
    "needs_gpu_triton_arithmetic_in_bf16": "fmul on bf16",
    "needs_gpu_triton_float8": "the conversion from fp32 to fp8e5",
    "needs_gpu_triton_built_in_function": "gdc_wait",
    "needs_gpu_shape_from_values_in_a_graph": "aten.index.Tensor in a CUDA graph",
    "needs_gpu_in_a_backward_pass": "such as a backward pass",
    "failed_triton_write_into_a_neighbour": "4-byte write at offset 400",
    "failed_in_the_server": "illegal memory access in kernel sample::Add",
    "needs_gpu_triton_libdevice": "libdevice.j0",
}


@pytest.fixture
def emulate(real_tool, real_wheel):
    for name in ("small_kernels.cu", "on_the_emulator.py"):
        shutil.copy(ROOT / "tests/samples" / name, real_tool.folder)
    options = ("--flashinfer", real_wheel, "--level", "emulate", "--reruns", "0", "--baseline", "none")
    return lambda *args: real_tool("run", *options, *args)


@pytest.mark.slow
def test_a_users_suite_and_commands(emulate):
    """These are one test so that they share a folder, and with it one build of the sample's kernels."""
    check_each_test_has_the_outcome_in_its_name(emulate)
    check_a_command_cannot_hide_a_limit(emulate)
    check_a_command_cannot_hide_a_fault(emulate)


def check_each_test_has_the_outcome_in_its_name(emulate):
    result = emulate("--suite", "on_the_emulator.py").expect(1, EMULATED)
    outcomes = {name.removeprefix("test_"): outcome.replace("-", "_") for name, outcome in result.outcomes.items()}
    assert {name: outcome for name, outcome in outcomes.items() if not name.startswith(outcome)} == {}
    details = {test["id"].partition("::test_")[2]: test["detail"] for test in result.report["tests"]}
    assert {name: details[name] for name, part in DETAILS.items() if part not in details[name]} == {}
    assert (result.report["numbers_checked"], result.report["kernels_run"]) == (True, False)
    # One cause for each kernel: Add, Gather, Refuse, Reverse and the copy.
    assert sorted(result.causes) == [
        ("deadlock", "upstream"),
        ("illegal-memory-access", "caller"),
        *[("illegal-memory-access", "upstream")] * 5,
        *[("numerical-mismatch", "unknown")] * 2,
        ("unknown", "unknown"),
    ]

    [warning] = [warning for warning in result.report["warnings"] if "pmevent" in warning]
    assert "test_failed_for_its_own_reason_after_a_limit" in warning


def as_a_command(test):
    """Return the arguments that run one of the sample's tests without pytest."""
    return "--", "python", "-c", f"import on_the_emulator as sample; sample.test_{test}()"


def check_a_command_cannot_hide_a_limit(emulate):
    emulate(*as_a_command("needs_gpu_though_the_limit_is_caught")).expect(3, "needs a GPU", "pmevent")


def check_a_command_cannot_hide_a_fault(emulate):
    result = emulate(*as_a_command("failed_though_the_fault_is_caught")).expect(1)
    assert result.causes == [("illegal-memory-access", "upstream")]


@pytest.mark.slow
def test_nothing_is_built_ahead_for_a_case_that_the_emulator_skips(emulate, real_tool):
    cases = ("test_the_wheel_has_templates", "test_a_template_can_be_used")
    suites = [word for case in cases for word in ("--suite", f"api/test_templates.py::{case}")]
    result = emulate("--jobs", "2", "--kernels", "store", *suites)
    assert result.outcomes == dict(zip(cases, ("passed", "skipped"), strict=True))
    assert list(real_tool.folder.glob("*/logs/rehearsal*"))
    assert result.report["kernels"]["built"] == 0
