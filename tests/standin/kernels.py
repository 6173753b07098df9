"""FlashInfer 0.6.18's native functions on the CPU.

They share no code with the suites' references, and round where the real kernels do: angles are fp32, softmax weights
are cast to the input's dtype before they meet the values, and so is each chunk of a split sequence.
"""

import functools
import math
import os
from types import SimpleNamespace

import torch

CHUNK = 128


def fault(name):
    return os.environ.get("STANDIN_FAULT") == name


def native(function):
    @functools.wraps(function)
    def call(*args, **kwargs):
        with torch._C.DisableTorchFunction():
            return function(*args, **kwargs)

    return call


def module(name):
    if name == "rope":
        return SimpleNamespace(
            apply_rope=rope_offsets,
            apply_llama31_rope=rope_offsets,
            apply_rope_pos_ids=rope_positions,
            apply_llama31_rope_pos_ids=rope_positions,
            apply_rope_pos_ids_cos_sin_cache=rope_cached,
        )
    return SimpleNamespace(append_paged_kv_cache=append) if name == "page" else Attention(name)


def turn(x, out, phasors, interleave):
    pairs = phasors.shape[-1]
    interleave ^= fault("interleave-swapped")
    head = x[..., : 2 * pairs].float()
    head = head.unflatten(-1, (pairs, 2)) if interleave else head.unflatten(-1, (2, pairs)).mT
    turned = torch.view_as_real(torch.view_as_complex(head.contiguous()) * phasors[:, None])
    out.copy_(torch.cat([(turned if interleave else turned.mT).flatten(-2), x[..., 2 * pairs :].float()], -1))


def phasors_at(positions, rotary_dim, scale, theta, low=None, high=None, old_context=None):
    exponent = torch.arange(0, rotary_dim, 2, dtype=torch.float32) / rotary_dim
    frequency = torch.exp2(exponent * torch.tensor(1 / theta, dtype=torch.float32).log2())
    smooth = 0.0
    if old_context:
        smooth = (frequency * (old_context / (2 * math.pi * (high - low))) - 1 / (high / low - 1)).clamp(0, 1)
    angle = positions.float()[:, None] * ((1 - smooth) * frequency / scale + smooth * frequency)
    return torch.polar(torch.ones_like(angle), angle)


@native
def rope_positions(q, k, q_out, k_out, positions, rotary_dim, interleave, *scaling):
    phasors = phasors_at(positions, rotary_dim, *scaling)
    turn(q, q_out, phasors, interleave)
    turn(k, k_out, phasors, interleave)


@native
def rope_offsets(q, k, q_out, k_out, indptr, offsets, *rest):
    request = torch.bucketize(torch.arange(len(q)), indptr, right=True) - 1
    rope_positions(q, k, q_out, k_out, torch.arange(len(q)) - indptr[request] + offsets[request], *rest)


@native
def rope_cached(q, k, q_out, k_out, cache, positions, interleave):
    phasors = torch.complex(*cache[positions].chunk(2, -1))
    turn(q, q_out, phasors, interleave)
    turn(k, k_out, phasors, interleave)


@native
def append(k, v, requests, positions, k_cache, v_cache, indices, indptr, _last_page_len, layout):
    for new, cache in ((k, k_cache), (v, v_cache)):
        cache = cache.transpose(1, 2) if layout else cache
        for row, (request, position) in enumerate(zip(requests.tolist(), positions.tolist(), strict=True)):
            page, slot = divmod(position, cache.shape[1])
            cache[indices[indptr[request] + page], slot] = new[row]


class BatchIndicesPositions:
    def __getitem__(self, _grid):
        return self.run

    @native
    def run(self, indptr, lengths, requests, positions, **_):
        for request, length in enumerate(lengths.tolist()):
            start, end = indptr[request : request + 2].tolist()
            requests[start:end] = request
            positions[start:end] = torch.arange(length - (end - start), length)


class Attention:
    def __init__(self, name):
        self.name = name

    def plan(self, *_):
        return []

    @native
    def run(self, _floats, _ints, _plan, q, k, v, indptr, indices, last, out, lse, layout, window, _pdl, *extra):
        keys, values = (gather(cache, indptr, indices, last, layout) for cache in (k, v))
        self.attend(q, torch.arange(len(q) + 1), keys, values, out, lse, False, window, *extra[1:])

    @native
    def paged_run(self, _floats, _ints, _plan, q, k, v, rows, indptr, indices, last, out, lse, mask, layout, *rest):
        keys, values = (gather(cache, indptr, indices, last, layout) for cache in (k, v))
        self.attend(q, rows, keys, values, out, lse, mask == 1, rest[0], *self.scalars(rest[2:]))

    def ragged_run(self, *_):
        raise NotImplementedError

    def scalars(self, extra):
        return extra[4:6] if self.name.endswith("sm90") else extra[8:12]

    def attend(self, q, rows, keys, values, out, lse, causal, window, cap, scale, *_rope):
        for request, (k, v) in enumerate(zip(keys, values, strict=True)):
            start, end = rows[request : request + 2].tolist()
            for head in range(q.shape[1]):
                shared = head // (q.shape[1] // k.shape[1])
                scores = q[start:end, head].float() @ k[:, shared].float().T * (scale * math.log2(math.e))
                if causal:
                    scores += torch.full_like(scores, -math.inf).triu(len(k) - (end - start) + 1)
                out[start:end, head] = split_softmax(scores, v[:, shared])[0]


def gather(cache, indptr, indices, last, layout):
    cache = cache.transpose(1, 2) if layout else cache
    for request, in_last in enumerate(last.tolist()):
        tokens = cache[indices[indptr[request] : indptr[request + 1]].long()].flatten(0, 1)
        yield tokens if fault("last-page-length-ignored") else tokens[: len(tokens) - cache.shape[1] + in_last]


def split_softmax(scores, values):
    """softmax(scores) @ values for base-2 scores, a chunk at a time, and the log-sum-exp."""
    parts, sums = [], []
    for score, value in zip(scores.split(CHUNK, 1), values.split(CHUNK), strict=True):
        top = score.amax(1, keepdim=True).clamp(min=-5e4)
        weights = torch.exp2(score - top).to(value.dtype).float()
        total = weights.sum(1, keepdim=True)
        parts.append((weights @ value.float() / total.clamp(min=1e-30)).to(value.dtype).float())
        sums.append(top + total.log2())
    sums = torch.stack(sums)
    shares = torch.exp2(sums - sums.amax(0))
    return (torch.stack(parts) * shares).sum(0) / shares.sum(0), (sums.amax(0) + shares.sum(0).log2())[:, 0]
