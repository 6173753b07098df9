"""Calls of FlashInfer's attention wrappers, in the form that every release since 0.2.0 accepts.

Required arguments go by position and all others by keyword.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import flashinfer
import torch

from .attention import attend
from .case import Expected
from .paged import Batch

WINDOW = 32
SOFT_CAP = 4.0  # low enough to bend logits of deviation 2


@dataclass(frozen=True)
class Kernel:
    """The options that FlashInfer compiles a separate module for."""

    head_dim: int = 128
    window: bool = False
    cap: bool = False

    def __str__(self) -> str:
        return f"head{self.head_dim}" + "-window" * self.window + "-softcap" * self.cap

    def options(self, dtype: torch.dtype) -> dict[str, Any]:
        return {
            "q_data_type": dtype,
            "kv_data_type": dtype,
            "window_left": WINDOW if self.window else -1,
            "logits_soft_cap": SOFT_CAP if self.cap else None,
        }

    def expected(self, batch: Batch, causal: bool = True) -> tuple[Expected, Expected]:
        window_left = WINDOW if self.window else -1
        return attend(batch.q, batch.k, batch.v, causal=causal, window_left=window_left, soft_cap=SOFT_CAP * self.cap)


def workspace() -> torch.Tensor:
    return _workspace(torch.cuda.current_device())


@functools.cache
def _workspace(device: int) -> torch.Tensor:
    return torch.zeros(128 << 20, dtype=torch.uint8, device=f"cuda:{device}")


def plan_decode(batch: Batch, tensor_cores: bool = False, **options: Any) -> Any:
    wrapper = flashinfer.BatchDecodeWithPagedKVCacheWrapper(
        workspace(), batch.geometry.layout, use_tensor_cores=tensor_cores
    )
    wrapper.plan(*batch.page_table(), *batch.sizes(), **options)
    return wrapper


def plan_prefill(batch: Batch, backend: str = "auto", causal: bool = True, **options: Any) -> Any:
    wrapper = flashinfer.BatchPrefillWithPagedKVCacheWrapper(workspace(), batch.geometry.layout, backend=backend)
    wrapper.plan(batch.qo_indptr.cuda(), *batch.page_table(), *batch.sizes(), causal=causal, **options)
    return wrapper


def run(wrapper: Any, batch: Batch, **options: Any) -> Any:
    return wrapper.run(torch.cat(batch.q).cuda(), batch.cache().cuda(), **options)
