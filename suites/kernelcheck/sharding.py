"""One rank of tensor-parallel attention. It is a module of its own so that a new process can import it."""

from __future__ import annotations

import datetime
import pathlib

import torch
import torch.distributed

from .case import Case
from .wrappers import DECODE, PREFILL, Kernel, run

WORLD = 2
SHARDED_PATHS = (DECODE[0], PREFILL[0])


def attend_sharded(rank: int, dtype: torch.dtype, seed: int, folder: pathlib.Path) -> None:
    """Attend with this rank's heads, gather all ranks' outputs, and save them as `<path>-<rank>.pt`."""
    torch.cuda.set_device(rank)
    torch.distributed.init_process_group(
        "nccl", f"file://{folder}/rendezvous", datetime.timedelta(minutes=5), world_size=WORLD, rank=rank
    )
    for path in SHARDED_PATHS:
        batch = path.batch(Case(dtype, seed)).shard(rank, WORLD)
        out = run(path.plan(batch, **Kernel().options(dtype)), batch)
        parts = [torch.empty_like(out) for _ in range(WORLD)]
        torch.distributed.all_gather(parts, out)
        torch.save(torch.cat(parts, dim=1).cpu(), folder / f"{path}-{rank}.pt")
    torch.distributed.destroy_process_group()
