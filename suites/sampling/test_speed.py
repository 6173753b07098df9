"""The workload of sampling: top-k and top-p together, as SGLang calls it, over the vocabulary of Llama 3."""

import flashinfer
import torch

from kernelcheck.agent import kernels_run
from kernelcheck.workloads import DECODE_REQUESTS, normal, sized, time_kernels, workload_marks

pytestmark = workload_marks()

VOCABULARY = 128256


def test_top_k_top_p(case, timed):
    requests = sized(DECODE_REQUESTS, emulated=1)
    scores = normal(case, requests, VOCABULARY, std=4.0, dtype=torch.float32)  # a few dozen tokens carry each row
    if kernels_run():
        scores = scores.softmax(dim=-1)
    top_k = torch.full((requests,), 50, dtype=torch.int32, device="cuda")
    top_p = torch.full((requests,), 0.9, dtype=torch.float32, device="cuda")
    torch.cuda.manual_seed(case.seed)  # the random numbers decide how many rounds the kernel takes
    function = flashinfer.sampling.top_k_top_p_sampling_from_probs
    time_kernels(timed, "top-k top-p sampling", function, scores, top_k, top_p, filter_apply_order="joint")
