"""Attention of many new tokens for each request over a paged cache."""

import pytest

from kernelcheck.paged import GEOMETRIES, Batch
from kernelcheck.wrappers import Kernel, plan_prefill, run

QO_LENS = [1, 16, 33, 20, 150]
KV_LENS = [1, 16, 33, 34, 300]


@pytest.mark.parametrize("geometry", GEOMETRIES, ids=str)
@pytest.mark.parametrize("causal", [True, False], ids=["causal", "full"])
def test_prefill(case, causal, geometry):
    kernel = Kernel()
    batch = Batch(case, geometry, kernel.head_dim, QO_LENS, KV_LENS)
    wrapper = plan_prefill(batch, causal=causal, **kernel.options(case.dtype))
    case.check("output", run(wrapper, batch), kernel.expected(batch, causal)[0])
