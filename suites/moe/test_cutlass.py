"""`cutlass_fused_moe`, which the engines use on Hopper, and on Blackwell with expert parallelism."""

import pytest
import torch

from kernelcheck.formats import FP8, MXFP4, MXFP8, NVFP4, scale_tensor
from kernelcheck.launches import launch, launch_into
from kernelcheck.layouts import swizzle
from kernelcheck.marks import in_dtypes

from .layer import EXPERTS, HIDDEN, HIDDEN_SCALE, TOKENS, Layer, per_expert, round_to_fp8

pytestmark = [pytest.mark.needs(since="0.6.3", arch=">=9.0"), pytest.mark.huge_module]

from_blackwell_on = pytest.mark.needs(arch=">=10.0")


def run(case, layer, x, fc1, fc2, **options):
    """Call the function with the keywords that both engines always give, and return the output."""
    from flashinfer.fused_moe import ActivationType, cutlass_fused_moe

    output = torch.empty(TOKENS, HIDDEN, dtype=case.dtype, device="cuda")
    return launch_into(
        output,
        cutlass_fused_moe,
        input=x.cuda(),
        token_selected_experts=layer.routing.ids.cuda(),
        token_final_scales=layer.routing.weights.cuda(),
        fc1_expert_weights=fc1.cuda(),
        fc2_expert_weights=fc2.cuda(),
        output_dtype=case.dtype,
        output=output,
        activation_type=ActivationType.Swiglu,
        tune_max_num_tokens=16,
        **({"tp_size": 1, "tp_rank": 0, "ep_size": 1, "ep_rank": 0} | options),
    )


def swizzled_words(scales):
    return swizzle(scales).view(torch.int32).cuda()


def gpt_oss_options(layer):
    return {
        "fc1_expert_biases": layer.fc1_bias.cuda(),
        "fc2_expert_biases": layer.fc2_bias.cuda(),
        "swiglu_alpha": per_expert(layer.activation.alpha),
        "swiglu_beta": per_expert(layer.activation.beta),
        "swiglu_limit": per_expert(layer.activation.limit),
    }


def test_unquantized(case):
    layer = Layer.draw(case)
    case.check("output", run(case, layer, layer.x, layer.fc1, layer.fc2, quant_scales=[]), layer.reference())


@in_dtypes(torch.bfloat16)
def test_one_rank_of_expert_parallelism(case):
    layer = Layer.draw(case)
    half = EXPERTS // 2
    output = run(case, layer, layer.x, layer.fc1[half:], layer.fc2[half:], quant_scales=[], ep_size=2, ep_rank=1)
    case.check("output", output, layer.reference(experts=range(half, EXPERTS)))


@in_dtypes(torch.bfloat16)
def test_fp8_per_tensor(case):
    layer = Layer.draw(case, FP8, FP8, has_global_scales=True)
    scales = [
        per_expert(layer.fc1_scale),
        scale_tensor(HIDDEN_SCALE),
        per_expert(layer.fc2_scale / HIDDEN_SCALE),
        scale_tensor(1),
    ]
    output = run(case, layer, layer.x, layer.fc1, layer.fc2, quant_scales=scales)
    case.check("output", output, layer.reference(round_to_fp8(HIDDEN_SCALE)))


@from_blackwell_on
@in_dtypes(torch.bfloat16)
def test_nvfp4(case):
    layer = Layer.draw(case, NVFP4, NVFP4, has_global_scales=True)
    scales = [
        *(scale_tensor(1), swizzled_words(layer.fc1.scales), per_expert(layer.fc1_scale)),
        *(scale_tensor(HIDDEN_SCALE), swizzled_words(layer.fc2.scales), per_expert(layer.fc2_scale / HIDDEN_SCALE)),
    ]
    weights = layer.fc1.codes.view(torch.int64), layer.fc2.codes.view(torch.int64)
    output = run(case, layer, layer.x.codes, *weights, quant_scales=scales, input_sf=swizzle(layer.x.scales).cuda())
    case.check("output", output, layer.reference(NVFP4.round))


@from_blackwell_on
@in_dtypes(torch.bfloat16)
def test_mxfp4_with_mxfp8_tokens(case):
    layer = Layer.draw(case, MXFP8, MXFP4).with_biases(case)
    output = run(
        case,
        layer,
        layer.x.codes,
        layer.fc1.codes.view(torch.int64),
        layer.fc2.codes.view(torch.int64),
        quant_scales=[swizzled_words(layer.fc1.scales), per_expert(1), swizzled_words(layer.fc2.scales), per_expert(1)],
        input_sf=swizzle(layer.x.scales).flatten().cuda(),
        use_mxfp8_act_scaling=True,
        **gpt_oss_options(layer),
    )
    case.check("output", output, layer.reference(MXFP8.round))


@pytest.mark.needs(since="0.6.10", arch="==9.0")
@in_dtypes(torch.bfloat16)
def test_mxfp4_on_hopper(case):
    """The interleaved layouts are private to this kernel, so its result is what checks them."""
    from flashinfer.fused_moe import (
        interleave_moe_scales_for_sm90_mixed_gemm,
        interleave_moe_weights_for_sm90_mixed_gemm,
    )

    layer = Layer.draw(case, None, MXFP4).with_biases(case)
    weights, scales = [], []
    for matrix in (layer.fc1, layer.fc2):
        weights.append(launch(interleave_moe_weights_for_sm90_mixed_gemm, matrix.codes.cuda(), "fp4"))
        case.check_form("interleaved weights", weights[-1], matrix.codes.shape, torch.uint8)
        scales.append(interleave_moe_scales_for_sm90_mixed_gemm(matrix.scales.cuda()).view(torch.int32))
    options = gpt_oss_options(layer)
    output = run(case, layer, layer.x, *weights, quant_scales=scales, use_w4_group_scaling=True, **options)
    case.check("output", output, layer.reference())
