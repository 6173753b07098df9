"""The decode and prefill modules.

As in the kernels, a module is built for one dtype and set of options, softmax weights are rounded to that dtype
before they meet the values, and a long sequence is split into chunks whose outputs are rounded before they are merged.
"""

import math
import re

import torch

from . import fault, rope
from .gpu import native
from .page import gather

CHUNK = 256
CAUSAL = 1
_first_dtype = []


class Module:
    def __init__(self, name):
        self.dtype = torch.bfloat16 if "dtype_q_bf16" in name else torch.float16
        self.hopper = name.endswith("_sm90")
        self.fused_rope = re.search(r"posenc_(\d)", name)[1] == "1"
        self.windowed = "use_swa_True" in name
        self.capped = "use_logits_cap_True" in name

    def plan(self, *_):
        return {"runs": 0}

    @native
    def run(self, _floats, _ints, plan, q, k, v, indptr, indices, last, out, lse, layout, window, _pdl, *extra):
        keys, values = (gather(cache, indptr, indices, last, layout) for cache in (k, v))
        self.attend(plan, q, torch.arange(len(q) + 1), keys, values, out, lse, False, window, *extra[1:])

    @native
    def paged_run(self, _floats, _ints, plan, q, k, v, rows, indptr, indices, last, out, lse, mask, layout, *rest):
        keys, values = (gather(cache, indptr, indices, last, layout) for cache in (k, v))
        self.attend(plan, q, rows, keys, values, out, lse, mask == CAUSAL, *self.options(rest))

    @native
    def ragged_run(self, _floats, _ints, plan, q, k, v, rows, columns, out, lse, mask, layout, *rest):
        columns = rows if fault("ragged-keys-use-the-query-offsets") else columns
        keys, values = ((x.transpose(0, 1) if layout else x).tensor_split(columns[1:].tolist())[:-1] for x in (k, v))
        self.attend(plan, q, rows, keys, values, out, lse, mask == CAUSAL, *self.options(rest))

    def options(self, rest):
        """The window, soft cap and scale, and for fa2 the reciprocals of rope's scale and theta."""
        return rest[0], *(rest[6:8] if self.hopper else rest[10:14])

    def attend(self, plan, q, rows, keys, values, out, lse, causal, window, cap, scale, rope_scale=1, rope_theta=1):
        plan["runs"] += 1
        _first_dtype.append(self.dtype)
        dtype = _first_dtype[0] if fault("first-dtype-sticks") else self.dtype
        if fault("run-uses-up-the-plan") and plan["runs"] > 1:
            return
        if fault("scale-fixed-for-head-128"):
            scale = 128**-0.5
        if fault("sm-scale-ignored"):
            scale = q.shape[-1] ** -0.5
        keys = list(keys)
        if fault("unsplit-lse-unwritten") and max(map(len, keys)) <= CHUNK:
            lse = None
        for request, (k, v) in enumerate(zip(keys, values, strict=True)):
            start, end = rows[request : request + 2].tolist()
            if fault("last-request-unwritten") and end == len(q):
                continue
            query, k, v = (x.view(dtype) for x in (q[start:end], k, v))
            if self.fused_rope and not fault("fused-rope-skipped"):
                by = rope.phasors(torch.arange(len(k)), k.shape[-1], 1 / rope_scale, 1 / rope_theta)
                own = by[: len(query)] if fault("fused-rope-query-starts-at-zero") else by[-len(query) :]
                query, k = rope.turn(query, own).to(dtype), rope.turn(k, by).to(dtype)

            heads = torch.arange(q.shape[1])
            shared = heads % k.shape[1] if fault("gqa-heads-interleaved") else heads // (len(heads) // k.shape[1])
            scores = torch.einsum("qhd,khd->hqk", query.float(), k.float()[:, shared])
            if self.capped and fault("soft-cap-before-scale"):
                scores = torch.tanh(scores / cap) * cap * scale
            elif self.capped and not fault("soft-cap-skipped"):
                scores = torch.tanh(scores * (scale / cap)).half().float() * cap  # tanh.approx has 11 bits
            else:
                scores *= scale
            scores = scores * math.log2(math.e) + self.mask(len(query), len(k), causal, window)
            result, log_sum = split_softmax(scores, v[:, shared].transpose(0, 1))

            if fault("one-nan") and request == 1:
                result[0, 0, 0] = math.nan
            if fault("output-through-fp8"):
                result = result.to(torch.float8_e4m3fn).float()
            out[start:end] = result.transpose(0, 1).to(dtype).view(out.dtype)
            if lse is not None:
                lse[start:end] = log_sum.T * (math.log(2) if fault("lse-in-base-e") else 1)

    def mask(self, rows, columns, causal, window):
        blocked = torch.full((rows, columns), -math.inf, dtype=torch.float32)
        prefix = 0 if fault("mask-misaligned-under-prefix") and causal else columns - rows
        mask = torch.zeros_like(blocked)
        if (causal and not fault("causal-mask-dropped")) or fault("always-causal"):
            mask += blocked.triu(prefix + 1 + fault("causal-sees-next-token"))
        if self.windowed and not fault("window-ignored"):
            window += fault("window-one-too-long") - fault("window-one-too-short")
            mask += blocked.tril(prefix - window - 1)
        return mask


def split_softmax(scores, values):
    """softmax(scores) @ values for base-2 scores, and the log-sum-exp."""
    parts, sums = [], []
    for score, value in zip(scores.split(CHUNK, -1), values.split(CHUNK, 1), strict=True):
        top = score.amax(-1, keepdim=True).clamp(min=-5e4)
        weights = torch.exp2(score - top).to(value.dtype).float()
        total = weights.sum(-1, keepdim=True)
        parts.append((weights @ value.float() / total.clamp(min=1e-30)).to(value.dtype).float())
        sums.append(top + total.log2())
    sums = torch.stack(sums)
    shares = torch.ones_like(sums) if fault("chunks-merged-unweighted") else torch.exp2(sums - sums.amax(0))
    return (torch.stack(parts) * shares).sum(0) / shares.sum(0), (sums.amax(0) + shares.sum(0).log2())[..., 0]
