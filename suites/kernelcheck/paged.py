"""A batch of requests whose keys and values lie in a paged cache."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from .case import Case, indptr, int32

# In every slot that holds no token. Finite in fp16, and large enough to wreck any output that it leaks into.
UNUSED = 1000.0
_HEADS = {"mha": (4, 4), "gqa": (8, 2), "mqa": (4, 1)}
_SPARE_PAGES = 3


@dataclass(frozen=True)
class Geometry:
    heads: str = "gqa"
    layout: str = "NHD"
    page_size: int = 16

    def __str__(self) -> str:
        return f"{self.heads}-{self.layout}-page{self.page_size}"


# Every pair of values occurs.
GEOMETRIES = [
    Geometry("gqa", "NHD", 16),
    Geometry("gqa", "HND", 1),
    Geometry("mha", "NHD", 1),
    Geometry("mha", "HND", 16),
    Geometry("mqa", "NHD", 1),
    Geometry("mqa", "HND", 16),
]


class Batch:
    """Random requests on the CPU. Their pages are shuffled, and some pages belong to nobody."""

    def __init__(
        self, case: Case, geometry: Geometry, head_dim: int, qo_lens: Sequence[int], kv_lens: Sequence[int]
    ) -> None:
        self.case = case
        self.geometry = geometry
        self.head_dim = head_dim
        self.qo_heads, self.kv_heads = _HEADS[geometry.heads]
        self.qo_lens, self.kv_lens = list(qo_lens), list(kv_lens)
        size = geometry.page_size
        pages = [-(-length // size) for length in kv_lens]
        self.page_count = sum(pages) + _SPARE_PAGES
        self.qo_indptr = indptr(qo_lens)
        self.page_indptr = indptr(pages)
        self.page_indices = case.randperm(self.page_count)[: sum(pages)].int()
        self.last_page_len = int32((length - 1) % size + 1 for length in kv_lens)
        self._pages = self.page_indices.long().split(pages)
        self.draw()

    def draw(self) -> None:
        """Draw new queries, keys and values, as the next layer of a model would have."""
        # Logits of deviation 2 let a few tokens carry each row, so that one wrong token shows.
        self.q = [self.case.randn(length, self.qo_heads, self.head_dim, std=2.0) for length in self.qo_lens]
        self.k = [self.case.randn(length, self.kv_heads, self.head_dim) for length in self.kv_lens]
        self.v = [self.case.randn(length, self.kv_heads, self.head_dim) for length in self.kv_lens]

    def cache(self, lengths: Sequence[int] | None = None) -> torch.Tensor:
        """The (pages, 2, ...) cache in the batch's layout, holding the first `lengths` tokens of each request."""
        size = self.geometry.page_size
        cache = torch.full((self.page_count, 2, size, self.kv_heads, self.head_dim), UNUSED, dtype=self.case.dtype)
        for pages, k, v, length in zip(self._pages, self.k, self.v, lengths or self.kv_lens, strict=True):
            token = torch.arange(length)
            cache[pages[token // size], 0, token % size] = k[:length]
            cache[pages[token // size], 1, token % size] = v[:length]
        return cache if self.geometry.layout == "NHD" else cache.transpose(2, 3).contiguous()

    def page_table(self) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """indptr, indices and last_page_len, on the GPU."""
        return self.page_indptr.cuda(), self.page_indices.cuda(), self.last_page_len.cuda()

    def sizes(self) -> tuple[int, int, int, int]:
        return self.qo_heads, self.kv_heads, self.head_dim, self.geometry.page_size
