"""Products in FP8, with one scale for a tensor, for a block of 128, or for a block of 32."""

import flashinfer
import pytest
import torch

from kernelcheck.formats import DEEPSEEK_FP8, FP8, MXFP8, scale_tensor
from kernelcheck.launches import launch
from kernelcheck.layouts import shuffled_rows, swizzle
from kernelcheck.marks import in_dtypes, on_blackwell

from .operands import INPUTS, OUTPUTS, TOKENS, draw, exact_product, linear


@pytest.mark.parametrize(
    "backend",
    [
        pytest.param("cublas", marks=pytest.mark.needs(arch=">=8.9")),
        pytest.param("cutlass", marks=[on_blackwell, pytest.mark.huge_module]),
    ],
)
def test_bmm_fp8(case, backend):
    x, weight = case.randn(TOKENS, INPUTS).to(FP8), case.randn(OUTPUTS, INPUTS).to(FP8)
    matrices = x.cuda().unsqueeze(0), weight.cuda().t().unsqueeze(0)
    output = launch(flashinfer.bmm_fp8, *matrices, scale_tensor(0.5), scale_tensor(0.125), case.dtype, backend=backend)
    expected = exact_product(x.unsqueeze(0), weight, scale=0.5 * 0.125)
    case.check("output", output, expected.rounded_to(case.dtype))


@on_blackwell
@pytest.mark.huge_module
def test_gemm_fp8_nt_groupwise_with_cutlass(case):
    from flashinfer.gemm import gemm_fp8_nt_groupwise

    x, weight = draw(case, DEEPSEEK_FP8)
    weight, weight_scales = weight.with_square_blocks()
    scales = x.scales.t().contiguous().cuda(), weight_scales.t().contiguous().cuda()
    options = {"out_dtype": case.dtype, "backend": "cutlass", "scale_major_mode": "MN"}
    output = launch(gemm_fp8_nt_groupwise, x.codes.cuda(), weight.codes.cuda(), *scales, **options)
    case.check("output", output, linear(x, weight, case.dtype))


@on_blackwell
@in_dtypes(torch.bfloat16)
def test_gemm_fp8_nt_groupwise_with_trtllm(case):
    from flashinfer.gemm import gemm_fp8_nt_groupwise

    x, weight = draw(case, DEEPSEEK_FP8)
    weight, weight_scales = weight.with_square_blocks()
    scales = x.scales.t().contiguous().cuda().t(), weight_scales.cuda()  # those of the tokens are column by column
    options = {"out_dtype": case.dtype, "backend": "trtllm"}
    output = launch(gemm_fp8_nt_groupwise, x.codes.cuda(), weight.codes.cuda(), *scales, **options)
    case.check("output", output, linear(x, weight, case.dtype))


@pytest.mark.needs(since="0.6.0", arch="==9.0")
@in_dtypes(torch.bfloat16)
def test_fp8_blockscale_gemm_sm90(case):
    """The kernel quantizes the tokens itself. These lose nothing by that: each block holds FP8 numbers up to 448."""
    from flashinfer.gemm import fp8_blockscale_gemm_sm90

    x = case.randn(TOKENS, INPUTS, std=128).clamp(-448, 448).to(FP8).to(case.dtype)
    x[:, :: DEEPSEEK_FP8.block] = 448
    weight, weight_scales = DEEPSEEK_FP8.draw(case, OUTPUTS, INPUTS).with_square_blocks()
    options = {"input_scale": None, "weight_scale": weight_scales.cuda(), "out_dtype": case.dtype}
    output = launch(fp8_blockscale_gemm_sm90, x.cuda(), weight.codes.cuda(), **options)
    case.check("output", output, linear(x, weight, case.dtype))


@on_blackwell
@pytest.mark.needs(since="0.6.7")
@pytest.mark.parametrize(
    "backend",
    [
        pytest.param("cutlass", marks=pytest.mark.huge_module),
        "cute-dsl",
        pytest.param("cutedsl_low_latency", marks=pytest.mark.needs(since="0.7.0")),
    ],
)
def test_mm_mxfp8(case, backend):
    x, weight = draw(case, MXFP8)
    scales = swizzle(x.scales).flatten().cuda(), swizzle(weight.scales).flatten().cuda()
    options = {"out_dtype": case.dtype, "use_8x4_sf_layout": False, "backend": backend}
    output = launch(flashinfer.mm_mxfp8, x.codes.cuda(), weight.codes.cuda().t(), *scales, **options)
    case.check("output", output, linear(x, weight, case.dtype))


@on_blackwell
@pytest.mark.needs(since="0.6.7")
@in_dtypes(torch.bfloat16)
def test_mm_mxfp8_with_trtllm(case):
    x, weight = draw(case, MXFP8)
    order = shuffled_rows(OUTPUTS)
    codes = weight.codes.view(torch.uint8)[order].view(FP8)
    scales = swizzle(x.scales, tile_rows=8).flatten().cuda(), swizzle(weight.scales[order]).flatten().cuda()
    options = {"out_dtype": case.dtype, "use_8x4_sf_layout": True, "backend": "trtllm"}
    output = launch(flashinfer.mm_mxfp8, x.codes.cuda(), codes.cuda().t(), *scales, **options)
    case.check("output", output, linear(x, weight, case.dtype))
