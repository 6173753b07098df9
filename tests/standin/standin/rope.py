"""The rope module. Rotation is complex multiplication here, and angles are fp32 as in the kernels."""

import math

import torch

from . import fault
from .gpu import native


def phasors(positions, rotary_dim, scale, theta, low=None, high=None, old_context=None):
    if fault("theta-ignored"):
        theta = 1e4
    if fault("llama31-options-hard-coded") and old_context:
        low, high, old_context = 1, 4, 8192
    if fault("linear-scale-ignored") and not old_context:
        scale = 1.0
    if fault("positions-held-in-fp16"):
        positions = positions.half()
    if fault("positions-wrap-at-64k"):
        positions = positions & 0xFFFF
    exponent = torch.arange(0, rotary_dim, 2, dtype=torch.float32) / rotary_dim
    frequency = torch.exp2(exponent * torch.tensor(1 / theta, dtype=torch.float32).log2())
    if fault("frequencies-in-default-dtype"):
        frequency = frequency.to(torch.get_default_dtype()).float()
    smooth = 0.0
    if old_context:
        smooth = (frequency * (old_context / (2 * math.pi * (high - low))) - 1 / (high / low - 1)).clamp(0, 1)
        smooth = smooth.round() if fault("llama31-blend-skipped") else smooth
    angle = positions.float()[:, None] * ((1 - smooth) * frequency / scale + smooth * frequency)
    return torch.polar(torch.ones_like(angle), angle)


def turn(x, by, interleave=False):
    pairs = by.shape[-1]
    head = x[..., : 2 * pairs].float()
    head = head.unflatten(-1, (pairs, 2)) if interleave else head.unflatten(-1, (2, pairs)).mT
    turned = torch.view_as_real(torch.view_as_complex(head.contiguous()) * by[:, None])
    rest = x[..., 2 * pairs :].float() * (not fault("unrotated-tail-zeroed"))
    return torch.cat([(turned if interleave else turned.mT).flatten(-2), rest], -1)


def write(q, k, q_out, k_out, by, interleave):
    if fault("large-batch-tail-skipped") and len(q) > 1 << 14:
        q, k, q_out, k_out, by = (x[: 1 << 14] for x in (q, k, q_out, k_out, by))
    interleave = interleave != fault("interleave-swapped")
    if fault("strides-ignored"):
        q = q.as_strided(q.shape, q.contiguous().stride())
    if fault("input-overwritten") and q_out is not q:
        q_out.copy_(q.copy_(turn(q, by, interleave)))
    else:
        q_out.copy_(turn(q, by, interleave))
    k_out.copy_(k if fault("keys-not-rotated") else turn(k, by, interleave))


@native
def apply_rope_pos_ids(q, k, q_out, k_out, positions, rotary_dim, interleave, *scaling):
    rotary_dim = q.shape[-1] if fault("rotary-dim-ignored") else rotary_dim
    write(q, k, q_out, k_out, phasors(positions, rotary_dim, *scaling), interleave)


@native
def apply_rope(q, k, q_out, k_out, indptr, offsets, *rest):
    request = torch.bucketize(torch.arange(len(q)), indptr, right=True) - 1
    start = 0 if fault("offsets-ignored") else offsets[request]
    apply_rope_pos_ids(q, k, q_out, k_out, torch.arange(len(q)) - indptr[request] + start, *rest)


apply_llama31_rope, apply_llama31_rope_pos_ids = apply_rope, apply_rope_pos_ids


@native
def apply_rope_pos_ids_cos_sin_cache(q, k, q_out, k_out, cache, positions, interleave):
    if fault("decode-position-zero") and len(q) <= 3:
        positions = torch.zeros_like(positions)
    cos, sin = cache[positions].chunk(2, -1)
    by = torch.complex(sin, cos) if fault("cos-sin-swapped") else torch.complex(cos, sin)
    write(q, k, q_out, k_out, by / by.abs() if fault("mscale-dropped") else by, interleave)
