"""The workload of the norms: the fused one that comes twice in each layer, at the width of Llama 3 8B."""

import flashinfer
import torch

from kernelcheck.workloads import PREFILL_TOKENS, normal, sized, time_kernels, workload_marks

from .inputs import EPS

pytestmark = workload_marks()

WIDTH = 4096


def test_fused_add_rmsnorm(case, timed):
    """Each call adds a normed row to the residual. That grows only until the rounding swallows what is added."""
    tokens = sized(PREFILL_TOKENS, emulated=128)
    x = normal(case, tokens, WIDTH)
    residual = normal(case, tokens, WIDTH)
    weight = torch.ones(WIDTH, dtype=case.dtype, device="cuda")
    time_kernels(timed, "fused add rmsnorm", flashinfer.norm.fused_add_rmsnorm, x, residual, weight, EPS)
