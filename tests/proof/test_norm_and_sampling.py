"""The suites `norm` and `sampling` on real kernels: healthy wheels pass, and faults planted in their PTX are caught."""

import shutil

import pytest

from harness.ptx_faults import PtxFault, assert_all_are_caught
from harness.tool import EMULATED, ROOT

pytestmark = pytest.mark.skipif(not shutil.which("c++"), reason="there is no C++ compiler, and no wheel brings one")

NORM = "norm/test_norms.py::test_"
ACTIVATION = "norm/test_activations.py::test_activation"
SAMPLER = "sampling/test_samplers.py::test_"
FILTER = "sampling/test_filters.py::test_"
UNIFORM = "0f2F800000"  # 2^-32, by which cuRAND turns its bits into a number from 0 to 1
EXCLUDED = "the number of excluded tokens"
TOO_UNLIKELY = "of the likeliest"


def parameter_set_to(number, value):
    """Return the pattern and the replacement that give a kernel's parameter another value."""
    return rf"ld\.param\.(\w+)\s+(%\w+), \[\w+_param_{number}\];", rf"mov.\1 \2, {value};"


NORM_FAULTS = {
    "eps-is-the-default": PtxFault(
        f"{NORM}rmsnorm[bf16-plain-width4096]", "RMSNormKernel", *parameter_set_to(7, "0f358637BD")
    ),
    "gemma-gain-without-the-1": PtxFault(
        f"{NORM}rmsnorm[bf16-gemma-width4096]", "RMSNormKernel", *parameter_set_to(6, "0f00000000")
    ),
    "stride-is-the-width": PtxFault(
        f"{NORM}rmsnorm[bf16-plain-width1536-strided-pdl]", "RMSNormKernel", "_param_4", "_param_3"
    ),
    "mean-over-one-element-less": PtxFault(
        f"{NORM}rmsnorm[fp16-plain-width111-nopdl]",
        "RMSNormKernel",
        r"cvt\.rn\.f32\.u32\s+(%f\d+), %r\d+;",
        r"\g<0> sub.ftz.f32 \1, \1, 0f3F800000;",
    ),
    "dropped-barrier": PtxFault(
        f"{NORM}fused_add_rmsnorm[bf16-plain-width4096]", "FusedAddRMSNormKernel", r"bar\.sync\s+0;", "", times=1
    ),
    "mean-is-not-subtracted": PtxFault(
        f"{NORM}layernorm[width7168-bf16]",
        "generalLayerNorm",
        r"sub\.ftz\.f32\s+(%f\d+), (%f\d+), %f\d+;",
        r"mov.f32 \1, \2;",
    ),
    "scale-multiplies": PtxFault(
        f"{NORM}rmsnorm_quant[bf16-width4096]", "RMSNormQuantKernel", r"rcp\.approx\.ftz\.f32", "mov.f32"
    ),
    "silu-with-a-power-of-2": PtxFault(f"{ACTIVATION}[bf16-3d-silu]", "act_and_mul", "0fBFB8AA3B", "0fBF800000"),
    "gelu-with-0.71-for-its-root": PtxFault(f"{ACTIVATION}[bf16-3d-gelu]", "act_and_mul", "0f3F3504F3", "0f3F35C28F"),
    "gelu-tanh-without-its-cube": PtxFault(
        f"{ACTIVATION}[bf16-3d-gelu_tanh]", "act_and_mul", "0f3D372713", "0f00000000"
    ),
    "first-row-only": PtxFault(f"{ACTIVATION}[bf16-many-short-rows-silu]", "act_and_mul", "%ctaid.x", "0"),
}

SAMPLING_FAULTS = {
    "random-numbers-end-at-0.9": PtxFault(
        f"{SAMPLER}distribution[from_probs-fp32]", "SamplingFromProb", UNIFORM, "0f2F666666", evidence=TOO_UNLIKELY
    ),
    "temperature-of-1.25": PtxFault(
        f"{SAMPLER}distribution[from_logits-fp32]",
        "SamplingFromLogits",
        "0fBF317218",
        "0fBF5DCE9E",
        evidence=TOO_UNLIKELY,
    ),
    "top-k-keeps-one-more": PtxFault(
        f"{SAMPLER}distribution[top_k_from_probs-fp32]", "TopKSampling", *parameter_set_to(5, 9), evidence=EXCLUDED
    ),
    "top-p-keeps-one-less": PtxFault(
        f"{SAMPLER}distribution[top_p_from_probs-fp32]",
        "TopPSampling",
        *parameter_set_to(5, "0f3F19999A"),  # 0.6
        evidence=TOO_UNLIKELY,
    ),
    "min-p-of-each-request-is-ignored": PtxFault(
        f"{SAMPLER}a_batch_of_different_requests[min_p_from_probs-small-fp32]",
        "MinPSampling",
        *parameter_set_to(1, 0),
        evidence=EXCLUDED,
    ),
    "offset-is-ignored": PtxFault(
        f"{SAMPLER}a_generator_decides_the_tokens_and_moves_on[from_probs-fp32]",
        "SamplingFromProb",
        *parameter_set_to(8, 0),
        evidence="likeliest repeats",
    ),
    "drafts-are-accepted-too-often": PtxFault(
        "sampling/test_speculative.py::test_the_tokens_follow_the_target_model_whatever_the_draft_model_says[fp32]",
        "ChainSpeculativeSampling",
        UNIFORM,
        "0f2F000000",
        times=1,
        evidence=TOO_UNLIKELY,
    ),
    "mask-keeps-one-less": PtxFault(f"{FILTER}top_k_mask[shared-fp32-small]", "MaskLogits", *parameter_set_to(3, 7)),
    "softmax-ignores-the-temperature": PtxFault(
        f"{FILTER}softmax[shared-fp32-small]", "OnlineSoftmax", *parameter_set_to(3, "0f3F800000")
    ),
    "renorm-drops-the-last-token": PtxFault(
        f"{FILTER}top_p_renorm[shared-fp32-llama3]", "AirTopPRenormApply", r"setp\.ge\.ftz\.f32", "setp.gt.ftz.f32"
    ),
}


def assert_suite_passes(real_tool, wheel, suite, *, passed):
    """Run a suite on the emulator, and return its tests."""
    real_tool.timeout = 3600
    result = real_tool("run", "--flashinfer", wheel, "--level", "emulate", "--baseline", "none", "--suite", suite)
    tests = result.expect(0, "PASS", EMULATED).report["tests"]
    shares = [test["tolerance_used"] for test in tests if test["outcome"] == "passed"]
    assert len(shares) == passed
    assert 0 < max(shares) < 1
    return tests


@pytest.mark.slow
def test_the_statistics_and_the_references_agree_with_other_implementations(real_tool, real_wheel):
    suite = real_tool.write("test_oracles.py", (ROOT / "tests/samples/depth_oracles.py").read_text())
    result = real_tool(
        "run", "--level", "host", "--flashinfer", real_wheel, "--suite", suite, PYTHONPATH=str(ROOT / "suites")
    )
    assert set(result.expect(0).outcomes.values()) == {"passed"}


@pytest.mark.slow
def test_norm_passes_healthy_kernels_and_catches_planted_faults(real_tool, real_wheel):
    assert_suite_passes(real_tool, real_wheel, "norm", passed=84)
    assert_all_are_caught(real_tool, real_wheel, NORM_FAULTS)


@pytest.mark.longest
def test_sampling_passes_healthy_kernels_and_catches_planted_faults(real_tool, real_wheel):
    tests = assert_suite_passes(real_tool, real_wheel, "sampling", passed=67)
    assert len(tests) <= 100  # each may raise a false alarm once in 10^8 runs, and the docs promise once in 10^6
    assert_all_are_caught(real_tool, real_wheel, SAMPLING_FAULTS)


@pytest.mark.longest
@pytest.mark.parametrize(("suite", "passed"), [("norm", 92), ("sampling", 69)])
def test_a_later_release_passes(real_tool, suite, passed):
    assert_suite_passes(real_tool, "0.7.6.post1", suite, passed=passed)


@pytest.mark.longest
def test_the_release_that_compiled_pdl_for_an_a100_fails_without_a_gpu(real_tool):
    suite = ("--suite", "norm", "--level", "host", "--arch", "8.0", "--reruns", "0", "--baseline", "none")
    result = real_tool("run", "--flashinfer", "0.6.7", *suite).expect(1, "requires .target sm_90")
    failed = [name for name, outcome in result.outcomes.items() if outcome == "failed"]
    assert failed == [name for name in result.outcomes if name.endswith("-pdl]")]
    assert {failure["owner"] for failure in result.report["failures"]} == {"upstream"}
