"""Attention of one new token for each request over a paged cache."""

import pytest

from kernelcheck.paged import GEOMETRIES, Batch
from kernelcheck.wrappers import Kernel, plan_decode, run

KV_LENS = [1, 16, 32, 33, 34, 700]


@pytest.mark.parametrize("geometry", GEOMETRIES, ids=str)
@pytest.mark.parametrize("tensor_cores", [False, True], ids=["cudacores", "tensorcores"])
def test_decode(case, tensor_cores, geometry):
    kernel = Kernel()
    batch = Batch(case, geometry, kernel.head_dim, [1] * len(KV_LENS), KV_LENS)
    wrapper = plan_decode(batch, tensor_cores, **kernel.options(case.dtype))
    case.check("output", run(wrapper, batch), kernel.expected(batch)[0])
