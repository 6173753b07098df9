"""Unquantized products, for which the engines use FlashInfer when there are few tokens."""

import flashinfer
import pytest
import torch

from kernelcheck.launches import launch, launch_into
from kernelcheck.marks import in_dtypes, on_blackwell

from .operands import INPUTS, OUTPUTS, TOKENS, linear

pytestmark = in_dtypes(torch.bfloat16)


def draw(case, inputs=INPUTS):
    return case.randn(TOKENS, inputs), case.randn(OUTPUTS, inputs), case.randn(OUTPUTS)


def empty_output():
    return torch.empty(TOKENS, OUTPUTS, dtype=torch.bfloat16, device="cuda")


@pytest.mark.parametrize(
    ("backend", "has_bias"),
    [
        pytest.param("cutlass", False, marks=[on_blackwell, pytest.mark.needs(since="0.6.1"), pytest.mark.huge_module]),
        pytest.param("tgv", True, marks=[on_blackwell, pytest.mark.needs(since="0.6.1")]),
        pytest.param("tinygemm", True, marks=pytest.mark.needs(since="0.6.11", arch=">=9.0")),
        pytest.param("cute-dsl", True, marks=[on_blackwell, pytest.mark.needs(since="0.6.18")]),
    ],
)
def test_mm_bf16(case, backend, has_bias):
    x, weight, bias = draw(case)
    options = {"bias": bias.cuda(), "pdl": True} if has_bias else {}
    output = launch(flashinfer.mm_bf16, x.cuda(), weight.cuda().t(), out_dtype=case.dtype, backend=backend, **options)
    case.check("output", output, linear(x, weight, case.dtype, bias=bias.float() if has_bias else 0.0))


@pytest.mark.needs(since="0.6.11", arch=">=10.0")
def test_cublaslt_through_the_autotuner(case):
    """SGLang takes the runner out of `mm_bf16`, so that it can give it a workspace of its own."""
    from flashinfer.autotuner import AutoTuner, TuningConfig
    from flashinfer.gemm.gemm_base import get_mm_bf16_cublaslt_module

    x, weight, _ = draw(case)
    output, workspace = empty_output(), torch.empty(64 << 20, dtype=torch.uint8, device="cuda")
    inputs = [x.cuda(), weight.cuda().t(), None, False, output, workspace]
    runners = [get_mm_bf16_cublaslt_module().cublaslt_bf16_gemm_runner()]
    runner, tactic = AutoTuner.get().choose_one("ci_tool_cublaslt", runners, TuningConfig(), inputs)
    launch_into(output, runner.forward, inputs=inputs, tactic=tactic)
    case.check("output", output, linear(x, weight, case.dtype))


@pytest.mark.needs(since="0.6.5", arch=">=9.0")
def test_tinygemm_bf16(case):
    from flashinfer.gemm import tinygemm_bf16

    x, weight, bias = draw(case)
    output = empty_output()
    launch_into(output, tinygemm_bf16, x.cuda(), weight.cuda(), output, bias.cuda(), use_pdl=True)
    case.check("output", output, linear(x, weight, case.dtype, bias=bias.float()))


@on_blackwell
@pytest.mark.needs(since="0.6.18")
def test_direct_kernel(case):
    from flashinfer.gemm.kernels import dense_bf16_gemm_direct as direct

    x, weight, _ = draw(case, inputs=2048)
    assert not direct.prefer_direct_bf16_gemm_sm100(4096, OUTPUTS, 2048), "the kernel cannot take that many tokens"
    tactic = direct.default_tactic(TOKENS, OUTPUTS, 2048)
    output = empty_output()
    launch_into(output, direct.run_direct_dense, x.cuda(), weight.cuda().t(), output, pdl=True, tactic=tactic)
    case.check("output", output, linear(x, weight, case.dtype))


@on_blackwell
@pytest.mark.needs(since="0.6.18")
def test_split_k_kernel(case):
    from flashinfer.gemm.kernels.dense_bf16_gemm_sm100_splitk import SplitKTactic, run_splitk_dense

    x, weight, bias = draw(case, inputs=2048)
    output = empty_output()
    arguments = (x.cuda(), weight.cuda().t(), bias.cuda(), output)
    launch_into(output, run_splitk_dense, *arguments, pdl=True, tactic=SplitKTactic(64, 8, 2, 6))
    case.check("output", output, linear(x, weight, case.dtype, bias=bias.float()))


@on_blackwell
@pytest.mark.needs(since="0.7.0")
def test_warp_split_k_kernel(case):
    from flashinfer.gemm.kernels.dense_bf16_gemm_warp_splitk import WarpSplitKTactic, run_warp_splitk_dense

    x, weight, _ = draw(case, inputs=2048)
    tactic = WarpSplitKTactic(output_tile=32, token_tile=8, k_tile=256, stages=4, b_loader_warps=2)
    output = empty_output()
    launch_into(output, run_warp_splitk_dense, x.cuda(), weight.cuda().t(), output, pdl=True, tactic=tactic)
    case.check("output", output, linear(x, weight, case.dtype))
