"""A batch of requests whose keys and values lie in a paged cache."""

from __future__ import annotations

import copy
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


class Pages:
    """Room for requests of the given lengths. Their pages are shuffled, and some pages belong to nobody."""

    def __init__(self, case: Case, size: int, capacities: Sequence[int]) -> None:
        self.size = size
        counts = self._needed(capacities)
        self.count = sum(counts) + _SPARE_PAGES
        self.owned = case.randperm(self.count)[: sum(counts)].split(counts)

    def table(self, lengths: Sequence[int]) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """indptr, indices and last_page_len on the GPU, for when the requests have grown to `lengths`."""
        counts = self._needed(lengths)
        indices = torch.cat([pages[:count] for pages, count in zip(self.owned, counts, strict=True)])
        last_page_len = int32((length - 1) % self.size + 1 for length in lengths)
        return indptr(counts).cuda(), indices.int().cuda(), last_page_len.cuda()

    def _needed(self, lengths: Sequence[int]) -> list[int]:
        return [-(-length // self.size) for length in lengths]


def token_slots(starts: Sequence[int], ends: Sequence[int]) -> tuple[torch.Tensor, torch.Tensor]:
    """The request and the position of each token between `starts` and `ends`."""
    ranges = [range(start, end) for start, end in zip(starts, ends, strict=True)]
    requests = int32(request for request, span in enumerate(ranges) for _ in span)
    return requests, int32(position for span in ranges for position in span)


class Batch:
    """Random requests on the CPU. The queries of each are its last tokens."""

    def __init__(
        self, case: Case, geometry: Geometry, head_dim: int, qo_lens: Sequence[int], kv_lens: Sequence[int]
    ) -> None:
        self.case = case
        self.geometry = geometry
        self.head_dim = head_dim
        self.qo_heads, self.kv_heads = _HEADS[geometry.heads]
        self.qo_lens, self.kv_lens = list(qo_lens), list(kv_lens)
        self.pages = Pages(case, geometry.page_size, kv_lens)
        self.draw()

    def draw(self) -> None:
        """Draw new queries, keys and values, as the next layer of a model would have."""
        # Logits of deviation 2 let a few tokens carry each row, so that one wrong token shows.
        self.q = [self.case.randn(length, self.qo_heads, self.head_dim, std=2.0) for length in self.qo_lens]
        self.k = [self.case.randn(length, self.kv_heads, self.head_dim) for length in self.kv_lens]
        self.v = [self.case.randn(length, self.kv_heads, self.head_dim) for length in self.kv_lens]

    def shard(self, rank: int, world: int) -> Batch:
        """The heads that one rank holds under tensor parallelism."""
        part = copy.copy(self)
        part.qo_heads, part.kv_heads = self.qo_heads // world, self.kv_heads // world
        part.q, part.k, part.v = ([x.chunk(world, dim=1)[rank] for x in xs] for xs in (self.q, self.k, self.v))
        return part

    def cache(self, lengths: Sequence[int] | None = None) -> torch.Tensor:
        """The (pages, 2, ...) cache in the batch's layout, holding the first `lengths` tokens of each request."""
        size = self.pages.size
        cache = torch.full((self.pages.count, 2, size, self.kv_heads, self.head_dim), UNUSED, dtype=self.case.dtype)
        for pages, k, v, length in zip(self.pages.owned, self.k, self.v, lengths or self.kv_lens, strict=True):
            token = torch.arange(length)
            cache[pages[token // size], 0, token % size] = k[:length]
            cache[pages[token // size], 1, token % size] = v[:length]
        return cache if self.geometry.layout == "NHD" else cache.transpose(2, 3).contiguous()

    def page_table(self) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        return self.pages.table(self.kv_lens)

    def sizes(self) -> tuple[int, int, int, int]:
        return self.qo_heads, self.kv_heads, self.head_dim, self.pages.size


def spans(tensors: Sequence[torch.Tensor], starts: Sequence[int], ends: Sequence[int]) -> torch.Tensor:
    """A span of each request's tokens, joined."""
    return torch.cat([x[start:end] for x, start, end in zip(tensors, starts, ends, strict=True)])
