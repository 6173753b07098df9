"""Plans with no dtypes, then runs in bf16: the mistake that a default of fp16 hides until a model is bf16."""

import flashinfer
import torch


def test_decode_in_bf16():
    workspace = torch.zeros(128 << 20, dtype=torch.uint8, device="cuda")
    indptr = torch.tensor([0, 2], dtype=torch.int32, device="cuda")
    pages = torch.tensor([0, 1], dtype=torch.int32, device="cuda")
    last_page_len = torch.tensor([5], dtype=torch.int32, device="cuda")
    q = torch.randn(1, 8, 128, dtype=torch.bfloat16, device="cuda")
    kv_cache = torch.randn(2, 2, 16, 2, 128, dtype=torch.bfloat16, device="cuda")

    wrapper = flashinfer.BatchDecodeWithPagedKVCacheWrapper(workspace, "NHD")
    # The cure: add q_data_type=torch.bfloat16, kv_data_type=torch.bfloat16
    wrapper.plan(indptr, pages, last_page_len, 8, 2, 128, 16)

    assert wrapper.run(q, kv_cache).shape == q.shape
