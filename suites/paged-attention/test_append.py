"""Writing new keys and values into a paged cache."""

import flashinfer
import pytest
import torch

from kernelcheck.case import Expected, int32
from kernelcheck.paged import GEOMETRIES, Batch, Geometry

# A first prefill, a decode step onto a new page, one that fills a page, and a chunk across pages.
NEW = [21, 1, 1, 150]
TOTAL = [21, 17, 32, 163]
CACHED = [total - new for total, new in zip(TOTAL, NEW, strict=True)]
REQUESTS = int32(request for request, new in enumerate(NEW) for _ in range(new))
POSITIONS = int32(position for cached, total in zip(CACHED, TOTAL, strict=True) for position in range(cached, total))


@pytest.mark.parametrize("geometry", GEOMETRIES, ids=str)
@pytest.mark.parametrize(
    ("head_dim", "split"), [(64, True), (128, False), (256, False)], ids=["head64-kvtuple", "head128", "head256"]
)
def test_append(case, head_dim, split, geometry):
    batch = Batch(case, geometry, head_dim, NEW, TOTAL)
    cache = batch.cache(CACHED).cuda()
    caches = tuple(part.contiguous() for part in cache.unbind(1)) if split else cache
    k, v = (torch.cat([x[cached:] for x, cached in zip(xs, CACHED, strict=True)]).cuda() for xs in (batch.k, batch.v))
    page_indptr, page_indices, last_page_len = batch.page_table()
    flashinfer.append_paged_kv_cache(
        k,
        v,
        REQUESTS.cuda(),
        POSITIONS.cuda(),
        caches,
        page_indices,
        page_indptr,
        last_page_len,
        kv_layout=geometry.layout,
    )
    case.check("the cache", torch.stack(caches, dim=1) if split else cache, Expected(batch.cache()))


def test_append_positions(case):
    pytest.importorskip("triton", reason="this kernel is written in Triton, which CPU builds of torch lack")
    batch = Batch(case, Geometry(), 128, NEW, TOTAL)
    page_indptr, _, last_page_len = batch.page_table()
    lengths = flashinfer.get_seq_lens(page_indptr, last_page_len, batch.geometry.page_size)
    requests, positions = flashinfer.get_batch_indices_positions(batch.qo_indptr.cuda(), lengths, sum(NEW))
    case.check("batch_indices", requests, Expected(REQUESTS), torch.int32)
    case.check("positions", positions, Expected(POSITIONS), torch.int32)
