"""The workloads of the experts: a layer of Qwen3 30B-A3B in a step of decoding, as the engines run it on each card."""

import pytest
import torch

from kernelcheck.formats import FP8, NVFP4
from kernelcheck.marks import on_blackwell
from kernelcheck.workloads import DECODE_REQUESTS, normal, random_bytes, time_kernels, workload_marks

pytestmark = [*workload_marks(), pytest.mark.needs(since="0.6.3")]

TOKENS = DECODE_REQUESTS
EXPERTS = 128
TOP_K = 8
HIDDEN = 2048
INTERMEDIATE = 768


def empty_output(case):
    return torch.empty(TOKENS, HIDDEN, dtype=case.dtype, device="cuda")


@pytest.mark.needs(arch=">=9.0")
@pytest.mark.huge_module
def test_cutlass(case, timed):
    """The weights are not quantized, so this is the half of them that each of two cards has."""
    from flashinfer.fused_moe import cutlass_fused_moe

    intermediate = INTERMEDIATE // 2
    best, ids = case.rand(TOKENS, EXPERTS).topk(TOP_K)
    time_kernels(
        timed,
        "cutlass moe",
        cutlass_fused_moe,
        input=normal(case, TOKENS, HIDDEN),
        token_selected_experts=ids.int().cuda(),
        token_final_scales=best.softmax(dim=-1).cuda(),
        fc1_expert_weights=normal(case, EXPERTS, 2 * intermediate, HIDDEN, std=HIDDEN**-0.5),
        fc2_expert_weights=normal(case, EXPERTS, HIDDEN, intermediate, std=intermediate**-0.5),
        output_dtype=case.dtype,
        quant_scales=[],
        output=empty_output(case),
        tune_max_num_tokens=TOKENS,
    )


def nvfp4(case, *shape, size):
    """Return the codes and the scales of values of about this size. Both look the same in any order of the rows."""
    *rows, columns = shape
    scale = torch.tensor(size / NVFP4.element.typical).to(FP8).view(torch.uint8).item()
    scales = torch.full((*rows, columns // NVFP4.block), scale, dtype=torch.uint8, device="cuda")
    return random_bytes(case, *rows, columns // 2), scales.view(FP8)


@on_blackwell
def test_trtllm_nvfp4(case, timed):
    from flashinfer.fused_moe import trtllm_fp4_block_scale_moe

    x, x_scales = nvfp4(case, TOKENS, HIDDEN, size=1)
    fc1, fc1_scales = nvfp4(case, EXPERTS, 2 * INTERMEDIATE, HIDDEN, size=HIDDEN**-0.5)
    fc2, fc2_scales = nvfp4(case, EXPERTS, HIDDEN, INTERMEDIATE, size=INTERMEDIATE**-0.5)
    ones = torch.ones(EXPERTS, dtype=torch.float32, device="cuda")
    time_kernels(
        timed,
        "trtllm fp4 moe",
        trtllm_fp4_block_scale_moe,
        routing_logits=case.randn(TOKENS, EXPERTS).cuda(),
        hidden_states=x,
        hidden_states_scale=x_scales,
        gemm1_weights=fc1,
        gemm1_weights_scale=fc1_scales,
        gemm2_weights=fc2,
        gemm2_weights_scale=fc2_scales,
        **dict.fromkeys(["routing_bias", "gemm1_bias", "gemm1_alpha", "gemm1_beta", "gemm1_clamp_limit", "gemm2_bias"]),
        **dict.fromkeys(["output1_scale_scalar", "output1_scale_gate_scalar", "output2_scale_scalar"], ones),
        **dict.fromkeys(["n_group", "topk_group", "routed_scaling_factor"]),
        num_experts=EXPERTS,
        top_k=TOP_K,
        intermediate_size=INTERMEDIATE,
        local_expert_offset=0,
        local_num_experts=EXPERTS,
        routing_method_type=1,  # Renormalize: the softmax of the best logits
        tune_max_num_tokens=TOKENS,
        output=empty_output(case),
    )
