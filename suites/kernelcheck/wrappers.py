"""Calls of FlashInfer's attention wrappers, in the form that every release since 0.2.0 accepts.

Required arguments go by position and all others by keyword.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import flashinfer
import torch

from .attention import attend
from .case import Case, Reference, indptr
from .launches import Result, launch
from .paged import Batch, Geometry, Pages, token_slots

WINDOW = 32
SOFT_CAP = 4.0  # low enough to bend logits of deviation 2
WORKSPACE_BYTES = 256 << 20
_COUNTER_BYTES = 8 << 20


class AttentionReferences(NamedTuple):
    """The references for both results of attention."""

    output: Reference
    lse: Reference


class Requests(Protocol):
    """A batch as the reference sees it: for each request, a tensor of (tokens, heads, head size)."""

    q: list[torch.Tensor]
    k: list[torch.Tensor]
    v: list[torch.Tensor]


def references(batch: Requests, **options: Any) -> AttentionReferences:
    """Return the references for a batch as it is now. The options are those of `attend`."""
    both = functools.cache(functools.partial(attend, batch.q, batch.k, batch.v, **options))
    tokens = sum(map(len, batch.q))
    heads = batch.q[0].shape[1]
    return AttentionReferences(
        output=Reference((tokens, heads, batch.v[0].shape[2]), lambda: both().output),
        lse=Reference((tokens, heads), lambda: both().lse),
    )


@dataclass(frozen=True)
class Variant:
    """The options of attention that FlashInfer compiles a separate module for. The string goes into test ids."""

    head_dim: int = 128
    has_window: bool = False
    has_soft_cap: bool = False

    def __str__(self) -> str:
        parts = [f"head{self.head_dim}"]
        if self.has_window:
            parts.append("window")
        if self.has_soft_cap:
            parts.append("softcap")
        return "-".join(parts)

    def plan_options(self, dtype: torch.dtype) -> dict[str, Any]:
        """Return the keywords that make `plan` choose this variant."""
        options = {"q_data_type": dtype, "kv_data_type": dtype, "window_left": -1, "logits_soft_cap": None}
        if self.has_window:
            options["window_left"] = WINDOW
        if self.has_soft_cap:
            options["logits_soft_cap"] = SOFT_CAP
        return options

    def expected(self, batch: Batch, *, causal: bool = True) -> AttentionReferences:
        """Return what this variant should compute for a batch."""
        options = self.plan_options(batch.case.dtype)
        soft_cap = options["logits_soft_cap"] or 0.0
        return references(batch, causal=causal, window_left=options["window_left"], soft_cap=soft_cap)


BASIC = Variant()
# Every pair of values occurs, in half the builds that all combinations would cost.
VARIANTS = [
    BASIC,
    Variant(128, has_window=True, has_soft_cap=True),
    Variant(64, has_window=True),
    Variant(64, has_soft_cap=True),
    Variant(256, has_soft_cap=True),
    Variant(256, has_window=True),
]


@dataclass(frozen=True)
class AttentionPath:
    """One way through FlashInfer to paged attention: a wrapper and its backend."""

    name: str  # for test ids
    decodes: bool  # otherwise it prefills
    wrapper_options: dict[str, Any]  # for the constructor

    def __str__(self) -> str:
        return self.name

    def batch(
        self, case: Case, geometry: Geometry | None = None, head_dim: int = 128, kind: type[Batch] = Batch
    ) -> Batch:
        """Return requests that are shorter than the window, fill it exactly, exceed it by one, and are far longer."""
        full = WINDOW + 1
        if self.decodes:
            kv_lens = [1, 16, full - 1, full, full + 1, 1100]  # the longest is split into chunks, which are then merged
            qo_lens = [1] * len(kv_lens)
        else:
            kv_lens = [1, 16, full, full + 1, 300]
            qo_lens = [1, 16, full, 20, 150]  # the last two have a cached prefix
        return kind(case, geometry or Geometry(), head_dim, qo_lens=qo_lens, kv_lens=kv_lens)

    def wrapper(self, layout: str, **options: Any) -> Any:
        """Return a new wrapper on the current device."""
        if self.decodes:
            wrapper_class = flashinfer.BatchDecodeWithPagedKVCacheWrapper
        else:
            wrapper_class = flashinfer.BatchPrefillWithPagedKVCacheWrapper
        return wrapper_class(workspace(), layout, **self.wrapper_options, **options)

    def plan(self, batch: Batch, wrapper: Any = None, **options: Any) -> Any:
        """Plan a batch on the given wrapper or a new one, and return that wrapper. A prefill is causal by default."""
        wrapper = wrapper or self.wrapper(batch.geometry.layout)
        if self.decodes:
            wrapper.plan(*batch.page_table(), *batch.sizes(), **options)
        else:
            options.setdefault("causal", True)
            wrapper.plan(indptr(batch.qo_lens).cuda(), *batch.page_table(), *batch.sizes(), **options)
        return wrapper


DECODE = AttentionPath("decode", decodes=True, wrapper_options={})
DECODE_TENSOR_CORES = AttentionPath("decode-tensorcores", decodes=True, wrapper_options={"use_tensor_cores": True})
PREFILL_AUTO = AttentionPath("prefill-auto", decodes=False, wrapper_options={"backend": "auto"})
PREFILL_FA2 = AttentionPath("prefill-fa2", decodes=False, wrapper_options={"backend": "fa2"})
DECODE_PATHS = [DECODE, DECODE_TENSOR_CORES]
PREFILL_PATHS = [PREFILL_AUTO, PREFILL_FA2]
PATHS = DECODE_PATHS + PREFILL_PATHS


def workspace() -> torch.Tensor:
    """Return the scratch buffer that all wrappers on the current device share."""
    return _workspace(torch.cuda.current_device())


def cleared_workspace() -> torch.Tensor:
    """Return the shared scratch buffer with zeros at its start, where TensorRT-LLM's kernels keep counters."""
    buffer = workspace()
    buffer[:_COUNTER_BYTES].zero_()
    return buffer


@functools.cache
def _workspace(device: int) -> torch.Tensor:
    return torch.zeros(WORKSPACE_BYTES, dtype=torch.uint8, device=f"cuda:{device}")


def run(wrapper: Any, batch: Batch, **options: Any) -> Any:
    """Copy a batch to the current device, and run a wrapper that has been planned for it."""
    return launch(wrapper.run, torch.cat(batch.q).cuda(), batch.cache().cuda(), **options)


def captured(call: Callable[[], Result]) -> tuple[torch.cuda.CUDAGraph, Result]:
    """Capture a call in a CUDA graph, and return the graph with the result that each replay writes again."""
    # torch asks for a warm-up on a side stream before a capture.
    warm_up = torch.cuda.Stream()
    warm_up.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(warm_up):
        call()
    torch.cuda.current_stream().wait_stream(warm_up)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = call()
    return graph, result


def append(
    k: torch.Tensor,
    v: torch.Tensor,
    cache: Any,
    *,
    pages: Pages,
    starts: Sequence[int],
    ends: Sequence[int],
    layout: str,
) -> None:
    """Write the tokens from `starts` to `ends` of each request into a cache. All tensors are on the GPU."""
    slots = token_slots(starts, ends)
    table = pages.table(ends)
    launch(
        flashinfer.append_paged_kv_cache,
        k,
        v,
        slots.requests.cuda(),
        slots.positions.cuda(),
        cache,
        table.indices,
        table.indptr,
        table.last_page_len,
        kv_layout=layout,
    )
