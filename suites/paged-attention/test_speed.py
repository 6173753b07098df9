"""The workloads of decode and prefill, with the heads of Llama 3 8B. Each wrapper's `plan` is one of its own."""

import functools
from typing import NamedTuple

import flashinfer
import pytest
import torch

from kernelcheck.case import indptr
from kernelcheck.paged import BatchSizes, Pages
from kernelcheck.workloads import DECODE_LENGTHS, normal, scratch_buffer, sized, time_kernels, workload_marks
from kernelcheck.wrappers import BASIC

pytestmark = [*workload_marks(), pytest.mark.smoke]

SIZES = BatchSizes(qo_heads=32, kv_heads=8, head_dim=128, page_size=16)


class Lengths(NamedTuple):
    """How many queries each request has, and how many tokens in all."""

    qo: list[int]
    kv: list[int]


# A chunk of 4,096 tokens. Every other request has a cached prefix.
PREFILL = Lengths(qo=[2048, 1024, 500, 300, 100, 70, 37, 17], kv=[2048, 5120, 500, 2348, 100, 1094, 37, 529])


def page_table(pages, lengths):
    """Return a page table as vLLM passes it, with all that `plan` reads already on the host."""
    table = pages.table(lengths)
    return table.indptr.cpu(), table.indices, table.last_page_len.cpu()


def decoding(case, lengths):
    """Return a wrapper for decode, a call of its `plan`, and the pages. Engines use tensor cores for grouped heads."""
    wrapper = flashinfer.BatchDecodeWithPagedKVCacheWrapper(scratch_buffer(), "NHD", use_tensor_cores=True)
    pages = Pages(case, SIZES.page_size, lengths)
    plan = functools.partial(wrapper.plan, *page_table(pages, lengths), *SIZES, **BASIC.plan_options(case.dtype))
    return wrapper, plan, pages


def prefilling(case, lengths):
    """Return a wrapper for prefill, a call of its `plan`, and the pages."""
    wrapper = flashinfer.BatchPrefillWithPagedKVCacheWrapper(scratch_buffer(), "NHD")
    pages = Pages(case, SIZES.page_size, lengths.kv)
    tables = (indptr(lengths.qo), *page_table(pages, lengths.kv))
    plan = functools.partial(wrapper.plan, *tables, *SIZES, causal=True, **BASIC.plan_options(case.dtype))
    return wrapper, plan, pages


def time_run(case, timed, name, wrapper, pages, *, tokens):
    q = normal(case, tokens, SIZES.qo_heads, SIZES.head_dim)
    cache = normal(case, pages.count, 2, SIZES.page_size, SIZES.kv_heads, SIZES.head_dim)
    time_kernels(timed, name, wrapper.run, q, cache, out=torch.empty_like(q))


def test_decode_plan(case, timed):
    _, plan, _ = decoding(case, DECODE_LENGTHS)
    timed("decode plan", plan)


@pytest.mark.needs(since="0.2.2")  # for `out`
def test_decode(case, timed):
    lengths = sized(DECODE_LENGTHS, emulated=[100, 400])
    wrapper, plan, pages = decoding(case, lengths)
    plan()
    time_run(case, timed, "decode", wrapper, pages, tokens=len(lengths))


def test_prefill_plan(case, timed):
    _, plan, _ = prefilling(case, PREFILL)
    timed("prefill plan", plan)


@pytest.mark.needs(since="0.2.2")
def test_prefill(case, timed):
    lengths = sized(PREFILL, emulated=Lengths(qo=[32, 5], kv=[32, 70]))
    wrapper, plan, pages = prefilling(case, lengths)
    plan()
    time_run(case, timed, "prefill", wrapper, pages, tokens=sum(lengths.qo))
