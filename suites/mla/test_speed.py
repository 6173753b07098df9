"""The workloads of MLA: a step of decoding, with the 16 heads that each of eight cards has of DeepSeek V3."""

import flashinfer
import pytest
import torch

from kernelcheck.case import indptr, int32
from kernelcheck.marks import on_blackwell
from kernelcheck.paged import Pages
from kernelcheck.workloads import DECODE_LENGTHS, normal, scratch_buffer, sized, time_kernels, workload_marks

from .latent import CKV, KPE, NOPE, SCALE, parts

pytestmark = workload_marks()

HEADS = 16
PAGE_SIZE = 64


@pytest.mark.needs(since="0.2.2")  # for `out`
def test_wrapper(case, timed):
    lengths = sized(DECODE_LENGTHS, emulated=[64])
    pages = Pages(case, PAGE_SIZE, lengths)
    table = pages.table(lengths)
    tables = (indptr([1] * len(lengths)).cuda(), table.indptr, table.indices, int32(lengths).cuda())
    wrapper = flashinfer.BatchMLAPagedAttentionWrapper(scratch_buffer(), backend="auto")
    causal = False
    wrapper.plan(*tables, HEADS, CKV, KPE, PAGE_SIZE, causal, SCALE, case.dtype, case.dtype)
    q = normal(case, len(lengths), HEADS, CKV + KPE)
    cache = normal(case, pages.count, PAGE_SIZE, CKV + KPE)
    out = torch.empty(len(lengths), HEADS, CKV, dtype=case.dtype, device="cuda")
    time_kernels(timed, "mla decode", wrapper.run, *parts(q), *parts(cache), out=out)


@on_blackwell
@pytest.mark.needs(since="0.6.13")
def test_trtllm(case, timed):
    """With no backend named, each call asks FlashInfer's autotuner for one."""
    pages = Pages(case, PAGE_SIZE, DECODE_LENGTHS)
    time_kernels(
        timed,
        "trtllm mla decode",
        flashinfer.decode.trtllm_batch_decode_with_kv_cache_mla,
        query=normal(case, len(DECODE_LENGTHS), 1, HEADS, CKV + KPE),
        kv_cache=normal(case, pages.count, 1, PAGE_SIZE, CKV + KPE),
        workspace_buffer=scratch_buffer(),
        qk_nope_head_dim=NOPE,
        kv_lora_rank=CKV,
        qk_rope_head_dim=KPE,
        block_tables=pages.block_table(),
        seq_lens=int32(DECODE_LENGTHS).cuda(),
        max_seq_len=max(DECODE_LENGTHS),
        bmm1_scale=SCALE,
        bmm2_scale=1.0,
    )
