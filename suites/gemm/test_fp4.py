"""Products with FP4 weights, for one matrix and for a masked batch of experts."""

import flashinfer
import pytest
import torch

from kernelcheck.case import int32
from kernelcheck.formats import MXFP4, MXFP8, NVFP4, scale_tensor
from kernelcheck.launches import launch, launch_into
from kernelcheck.layouts import as_mma, shuffled_rows, swizzle
from kernelcheck.marks import in_dtypes, on_blackwell

from .operands import ALPHA, INPUTS, OUTPUTS, TOKENS, draw, exact_product, linear

pytestmark = on_blackwell


def mm_fp4(case, x, x_scales, weight_codes, weight_scales, **options):
    """Call it as vLLM does, with the weight and its swizzled scales transposed."""
    matrices = x.codes.cuda(), weight_codes.cuda().t()
    scales = x_scales.view(torch.uint8).cuda(), swizzle(weight_scales).view(torch.uint8).cuda().t()
    options |= {"block_size": x.format.block, "use_nvfp4": x.format is NVFP4}
    return launch(flashinfer.mm_fp4, *matrices, *scales, scale_tensor([ALPHA]), case.dtype, **options)


@pytest.mark.parametrize(
    ("number_format", "backend"),
    [
        pytest.param(NVFP4, "cutlass", id="nvfp4-cutlass", marks=pytest.mark.huge_module),
        pytest.param(NVFP4, "cute-dsl", id="nvfp4-cute-dsl", marks=pytest.mark.needs(since="0.6.5")),
        pytest.param(MXFP4, "cute-dsl", id="mxfp4-cute-dsl", marks=pytest.mark.needs(since="0.6.6")),
    ],
)
def test_mm_fp4(case, number_format, backend):
    x, weight = draw(case, number_format)
    output = mm_fp4(case, x, swizzle(x.scales), weight.codes, weight.scales, backend=backend)
    case.check("output", output, linear(x, weight, case.dtype, scale=ALPHA))


@in_dtypes(torch.bfloat16)
@pytest.mark.parametrize("tile_rows", [8, 128])
def test_mm_fp4_with_trtllm(case, tile_rows):
    x, weight = draw(case, NVFP4)
    order = shuffled_rows(OUTPUTS)
    shuffled = weight.codes[order], weight.scales.view(torch.uint8)[order]
    options = {"backend": "trtllm", "use_8x4_sf_layout": tile_rows == 8}
    output = mm_fp4(case, x, swizzle(x.scales, tile_rows), *shuffled, **options)
    case.check("output", output, linear(x, weight, case.dtype, scale=ALPHA))


@pytest.mark.needs(since="0.6.14")
@in_dtypes(torch.bfloat16)
def test_mm_bf16_fp4(case):
    x, weight = case.randn(TOKENS, INPUTS), NVFP4.draw(case, OUTPUTS, INPUTS)
    prepared = flashinfer.prepare_bf16_fp4_weights(
        weight.codes.cuda(), swizzle(weight.scales).cuda(), scale_tensor([ALPHA]), backend="cute-dsl"
    )
    output = launch(flashinfer.mm_bf16_fp4, x.cuda(), *prepared, backend="cute-dsl", out_dtype=case.dtype)
    case.check("output", output, linear(x, weight, case.dtype, scale=ALPHA))


@in_dtypes(torch.bfloat16)
@pytest.mark.parametrize(
    ("number_format", "ab_dtype", "sf_dtype"),
    [(NVFP4, "float4_e2m1fn", "float8_e4m3fn"), (MXFP8, "float8_e4m3fn", "float8_e8m0fnu")],
    ids=["nvfp4", "mxfp8"],
)
def test_grouped_gemm_nt_masked(case, number_format, ab_dtype, sf_dtype):
    """The experts come last in every shape, though each one's matrix is contiguous."""
    from flashinfer.cute_dsl.blockscaled_gemm import grouped_gemm_nt_masked

    counts, rows = [5, 0, 128], 128
    x, weight = (number_format.draw(case, len(counts), size, INPUTS) for size in (rows, OUTPUTS))
    alphas = (0.5 + case.rand(len(counts))) * ALPHA
    output = torch.empty(len(counts), rows, OUTPUTS, dtype=case.dtype, device="cuda")
    launch_into(
        output,
        grouped_gemm_nt_masked,
        *((matrix.codes.cuda().permute(1, 2, 0), as_mma(swizzle(matrix.scales).cuda())) for matrix in (x, weight)),
        output.permute(1, 2, 0),
        int32(counts).cuda(),
        ab_dtype=ab_dtype,
        sf_dtype=sf_dtype,
        c_dtype="bfloat16",
        sf_vec_size=number_format.block,
        alpha=alphas.cuda().view(1, 1, -1),
        alpha_dtype="float32",
    )
    expected = exact_product(x, weight, scale=alphas.view(-1, 1, 1)).rounded_to(case.dtype)
    for expert, count in enumerate(counts):
        case.check(f"expert {expert}", output[expert, :count], expected[expert, :count])
