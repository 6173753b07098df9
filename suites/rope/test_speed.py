"""The workload of rope: the call with a cos/sin cache that engines make, with the heads of Llama 3 8B."""

import flashinfer
import pytest
import torch

from kernelcheck.agent import kernels_run
from kernelcheck.rotary import LLAMA31, cos_sin_cache
from kernelcheck.workloads import PREFILL_TOKENS, normal, sized, time_kernels, workload_marks

pytestmark = [*workload_marks(), pytest.mark.smoke]

QO_HEADS = 32
KV_HEADS = 8
HEAD_DIM = 128
CONTEXT = 8192


def test_rope(case, timed):
    """A rotation keeps the length of each pair, so the values stay finite however often it is repeated in place."""
    tokens = sized(PREFILL_TOKENS, emulated=128)
    widths = [heads * HEAD_DIM for heads in (QO_HEADS, KV_HEADS, KV_HEADS)]
    q, k, _ = normal(case, tokens, sum(widths)).split(widths, dim=1)
    positions = torch.arange(CONTEXT - tokens, CONTEXT).cuda()
    if kernels_run():
        cache = cos_sin_cache(LLAMA31, HEAD_DIM, CONTEXT).cuda()
    else:
        cache = torch.empty(CONTEXT, HEAD_DIM, dtype=torch.float32, device="cuda")
    time_kernels(timed, "rope", flashinfer.apply_rope_with_cos_sin_cache_inplace, positions, q, k, HEAD_DIM, cache)
