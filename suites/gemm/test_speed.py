"""The workload of the matrix products: the first projection of Llama 3 8B's MLP in FP8, in a step of decoding."""

import flashinfer
import pytest

from kernelcheck.formats import FP8, scale_tensor
from kernelcheck.workloads import DECODE_REQUESTS, normal, time_kernels, workload_marks

pytestmark = [*workload_marks(), pytest.mark.needs(arch=">=8.9", card="the kernel is one of cuBLAS's")]

INPUTS = 4096
OUTPUTS = 2 * 14336


def test_bmm_fp8(case, timed):
    x = normal(case, 1, DECODE_REQUESTS, INPUTS, dtype=FP8)
    weight = normal(case, 1, OUTPUTS, INPUTS, dtype=FP8).transpose(1, 2)
    scales = scale_tensor(1.0), scale_tensor(INPUTS**-0.5)
    time_kernels(timed, "fp8 gemm", flashinfer.bmm_fp8, x, weight, *scales, case.dtype, backend="cublas")
