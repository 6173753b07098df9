"""The helpers that rearrange experts' weights. They run in plain torch, so every level checks them."""

import flashinfer
import pytest
import torch

from kernelcheck.formats import MXFP4, MXFP8, NVFP4
from kernelcheck.launches import launch
from kernelcheck.layouts import alternating_rows, shuffled_rows
from kernelcheck.marks import in_dtypes

pytestmark = in_dtypes(torch.bfloat16)

ROWS = 256
of_weights_and_scales = pytest.mark.parametrize("options", [{}, {"num_elts_per_sf": 16}], ids=["weights", "scales"])


def test_reorder_rows_for_gated_act_gemm(case):
    from flashinfer.fused_moe.core import get_reorder_rows_for_gated_act_gemm_row_indices

    weight = case.randn(ROWS, 32)
    order = alternating_rows(ROWS)
    case.check_exactly("row indices", get_reorder_rows_for_gated_act_gemm_row_indices(weight.cuda()), order)
    case.check_exactly("weight", flashinfer.reorder_rows_for_gated_act_gemm(weight.cuda()), weight[order])


@of_weights_and_scales
def test_permute_indices(case, options):
    """The engines give both projections one cache, in which those of one shape must not be taken for each other."""
    from flashinfer.fused_moe.core import _maybe_get_cached_w3_w1_permute_indices, get_w2_permute_indices_with_cache

    cache = {}
    for rows in (ROWS, 2 * ROWS, ROWS):
        weight = case.randbytes(rows, 32).cuda()
        first = _maybe_get_cached_w3_w1_permute_indices(cache, weight, 128, **options)
        second = get_w2_permute_indices_with_cache(cache, weight, 128, **options)
        case.check_exactly("indices of the first projection", first, alternating_rows(rows)[shuffled_rows(rows)])
        case.check_exactly("indices of the second projection", second, shuffled_rows(rows))
        assert first.device == second.device == weight.device


@pytest.mark.needs(since="0.6.3")
@of_weights_and_scales
def test_permute_indices_without_a_gate(case, options):
    from flashinfer.fused_moe.core import _maybe_get_cached_w3_w1_permute_indices

    weight = case.randbytes(ROWS, 32).cuda()
    indices = _maybe_get_cached_w3_w1_permute_indices({}, weight, 128, is_gated_act_gemm=False, **options)
    case.check_exactly("indices", indices, shuffled_rows(ROWS))


def test_convert_to_block_layout(case):
    from flashinfer.fused_moe import convert_to_block_layout

    weight = case.randbytes(ROWS, 384)
    output = convert_to_block_layout(weight.cuda(), 128)
    case.check_exactly("blocks", output, torch.stack(weight.split(128, dim=1)))
    assert output.is_contiguous()


@pytest.mark.needs(since="0.7.4")
@pytest.mark.parametrize(("swap_ab", "run"), [(False, 64), (True, 16)])
def test_interleave_cute_dsl_moe_weights(case, swap_ab, run):
    from flashinfer.fused_moe import interleave_cute_dsl_moe_weights

    weights, scales = case.randbytes(2, ROWS, 64), case.randbytes(2, ROWS, 8)
    new_weights, new_scales = interleave_cute_dsl_moe_weights(weights.cuda(), scales.cuda(), swap_ab=swap_ab)
    case.check_exactly("weights", new_weights, weights[:, alternating_rows(ROWS, run)])
    case.check_exactly("scales", new_scales, scales[:, alternating_rows(ROWS, run)])


def folded_for_hopper(scales):
    """Return scales in tiles of 64 rows and 4 columns. A tile's rows come in the order 0, 16, 32, 48, 1 and so on."""
    rows = torch.arange(64).view(4, 16).t().flatten()
    tiles = scales.unfold(1, 64, 64).unfold(2, 4, 4)
    return tiles[..., rows, :].reshape(*tiles.shape[:3], 16, 16)


@pytest.mark.needs(since="0.6.18")
def test_interleave_moe_scales_for_sm90_mixed_gemm(case):
    from flashinfer.fused_moe import interleave_moe_scales_for_sm90_mixed_gemm

    scales = case.randbytes(2, ROWS, 8)
    output = interleave_moe_scales_for_sm90_mixed_gemm(scales.cuda(), group_size=32)
    case.check_exactly("scales", output, folded_for_hopper(scales))


@pytest.mark.needs(since="0.6.18", arch="==9.0")
@pytest.mark.huge_module
def test_preprocess_moe_weights_for_humming(case):
    """Each scale becomes a small exponent, counted from 1, and a factor for its whole expert."""
    from flashinfer.fused_moe import preprocess_moe_weights_for_sm90_mixed_gemm_humming as preprocess

    weight = MXFP4.draw(case, 2, ROWS, 256)
    codes, exponents, factors = preprocess(weight.codes.cuda(), weight.scales.cuda(), interleave=False)
    decoded = MXFP4.decode(codes, exponents + 127) * factors.cpu().view(2, 1, 1)
    case.check_exactly("decoded weights", decoded, weight.value)

    def interleaved_weights():
        weights, interleaved_exponents, _ = preprocess(weight.codes.cuda(), weight.scales.cuda())
        case.check_exactly("interleaved exponents", interleaved_exponents, folded_for_hopper(exponents.cpu()))
        return weights

    case.check_form("interleaved weights", launch(interleaved_weights), weight.codes.shape, torch.uint8)


@pytest.mark.needs(since="0.6.7")
@pytest.mark.parametrize(("number_format", "name"), [(NVFP4, "E2m1"), (MXFP4, "MxE2m1"), (MXFP8, "MxE4m3")])
def test_deduce_trtllm_gen_tensor_dtype(case, number_format, name):
    from flashinfer.tllm_enums import deduce_trtllm_gen_tensor_dtype

    weight = number_format.draw(case, 2, 128, 128)
    assert deduce_trtllm_gen_tensor_dtype(weight.codes.cuda(), weight.scales.cuda()).name == name
