"""The workload of quantization: the activations of a prefill become NVFP4, at the width of DeepSeek V3."""

import flashinfer
import pytest

from kernelcheck.formats import E2M1, E4M3, scale_tensor
from kernelcheck.workloads import PREFILL_TOKENS, normal, time_kernels, workload_marks

pytestmark = [*workload_marks(), pytest.mark.needs(arch=">=10.0")]

WIDTH = 7168
LARGEST_VALUE = 6.0  # about, among so many normally distributed ones


def test_fp4_quantize(case, timed):
    global_scale = scale_tensor([E4M3.largest * E2M1.largest / LARGEST_VALUE])
    time_kernels(timed, "fp4 quantize", flashinfer.fp4_quantize, normal(case, PREFILL_TOKENS, WIDTH), global_scale)
