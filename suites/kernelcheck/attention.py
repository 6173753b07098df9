"""Attention in plain torch."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch

from .case import Expected, roundoff


def attend(
    queries: Sequence[torch.Tensor],
    keys: Sequence[torch.Tensor],
    values: Sequence[torch.Tensor],
    *,
    causal: bool = True,
    window_left: int = -1,
    soft_cap: float = 0.0,
    scale: float | None = None,
    logit_error: float = 0.0,
) -> tuple[Expected, Expected]:
    """The output and the base-2 log-sum-exp of a batch. Each tensor is one request's (tokens, heads, head size).

    A request's queries are its last tokens. Each sees itself and `window_left` tokens before it.
    `logit_error` widens the bounds for a kernel whose logits are that far off by design.
    """
    unit = roundoff(values[0].dtype)
    logit_error += 2.0**-11 * soft_cap  # the GPU's approximate tanh
    rows = []
    for q, k, v in zip(queries, keys, values, strict=True):
        group = q.shape[1] // k.shape[1]
        q = q.float().transpose(0, 1) * (scale or q.shape[-1] ** -0.5)
        k, v = (x.float().repeat_interleave(group, dim=1).transpose(0, 1) for x in (k, v))
        logits = q @ k.mT
        if soft_cap:
            logits = soft_cap * torch.tanh(logits / soft_cap)

        distance = torch.arange(k.shape[1] - q.shape[1], k.shape[1])[:, None] - torch.arange(k.shape[1])
        hidden = (distance < 0) & causal | (distance > window_left) & (window_left >= 0)
        logits = logits.masked_fill(hidden, -torch.inf)
        weights = logits.softmax(-1)

        bound = (4 * unit + 2 * logit_error) * (weights @ v.abs()) + unit / 4
        lse = logits.logsumexp(-1) / math.log(2)
        lse_bound = torch.full_like(lse, (2 * unit + logit_error) / math.log(2))
        rows.append([x.transpose(0, 1) for x in (weights @ v, bound, lse, lse_bound)])
    out, bound, lse, lse_bound = (torch.cat(column) for column in zip(*rows, strict=True))
    return Expected(out, bound), Expected(lse, lse_bound)
