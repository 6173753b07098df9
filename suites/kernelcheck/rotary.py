"""Rotary position embedding in plain torch."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch

from .case import Expected, roundoff


@dataclass(frozen=True)
class Scaling:
    """How a model stretches its rope from the `trained` context to `factor` times that."""

    kind: str = "plain"
    theta: float = 1e4
    factor: float = 1.0
    trained: int = 8192
    # Llama 3.1 and YaRN leave a frequency alone above `fast` turns in the trained context, and scale it fully
    # below `slow` turns.
    slow: float = 1.0
    fast: float = 4.0
    # DeepSeek's weights for YaRN's magnitude, and for the part of it that goes into the softmax scale instead.
    mscale: float = 1.0
    mscale_all_dim: float = 0.0

    def __str__(self) -> str:
        return self.kind

    @property
    def magnitude(self) -> float:
        """The factor on both cosine and sine."""
        if not self.kind.endswith("yarn"):
            return 1.0
        growth = 0.1 * math.log(self.factor)
        return (1 + self.mscale * growth) / (1 + self.mscale_all_dim * growth)

    def frequencies(self, rotary_dim: int) -> torch.Tensor:
        """Radians per position of each rotated pair, in fp64."""
        pair = torch.arange(rotary_dim // 2, dtype=torch.float64)
        theta = self.theta
        if self.kind == "dynamic-ntk":  # fixed at the full stretched length, as a precomputed cache must be
            theta *= (self.factor**2 - self.factor + 1) ** (rotary_dim / (rotary_dim - 2))
        base = theta ** (-2 * pair / rotary_dim)

        if self.kind == "llama31":  # blends by turns
            kept = ((base * self.trained / math.tau - self.slow) / (self.fast - self.slow)).clamp(0, 1)
        elif self.kind.endswith("yarn"):  # blends by whole pairs
            first, last = (
                rotary_dim / 2 * math.log(self.trained / (math.tau * turns), theta) for turns in (self.fast, self.slow)
            )
            first, last = max(math.floor(first), 0), min(math.ceil(last), rotary_dim - 1)
            kept = ((last - pair) / (last - first)).clamp(0, 1)
        else:
            kept = {"plain": 1.0, "dynamic-ntk": 1.0, "linear": 0.0}[self.kind]
        return base * (kept + (1 - kept) / self.factor)


PLAIN = Scaling()
LINEAR = Scaling("linear", theta=1e6, factor=4)
LLAMA31 = Scaling("llama31", theta=5e5, factor=8)
# Llama 3.1's own values are FlashInfer's defaults, so they cannot show that an option was dropped.
RETUNED_LLAMA31 = Scaling("llama31", theta=2e5, factor=16, trained=1024, slow=2, fast=12)
SCALINGS = [
    PLAIN,
    LINEAR,
    Scaling("dynamic-ntk", factor=4, trained=32768),
    LLAMA31,
    Scaling("yarn", theta=1e6, factor=4, trained=32768, fast=32),
    # DeepSeek's released models have equal weights, which cancel. Unequal ones keep the magnitude in play.
    Scaling("deepseek-yarn", factor=40, trained=4096, fast=32, mscale=1.0, mscale_all_dim=0.707),
]


def cos_sin(scaling: Scaling, rotary_dim: int, positions: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    # An fp32 angle would itself be 0.01 rad off at position 128k.
    angles = positions.double()[:, None] * scaling.frequencies(rotary_dim)
    return (angles.cos() * scaling.magnitude).float(), (angles.sin() * scaling.magnitude).float()


def cos_sin_cache(scaling: Scaling, rotary_dim: int, length: int) -> torch.Tensor:
    """The fp32 table that serving engines keep: a row for each position, cosines then sines."""
    return torch.cat(cos_sin(scaling, rotary_dim, torch.arange(length)), dim=-1)


def rotate(
    x: torch.Tensor, positions: torch.Tensor, scaling: Scaling, rotary_dim: int, *, interleave: bool, cached: bool
) -> Expected:
    """Rotate `x` (tokens, heads, head size). A kernel that is not `cached` computes its own angles, less exactly."""
    half = rotary_dim // 2
    first, second = (
        (slice(0, rotary_dim, 2), slice(1, rotary_dim, 2)) if interleave else (slice(0, half), slice(half, rotary_dim))
    )
    cos, sin = (part[:, None] for part in cos_sin(scaling, rotary_dim, positions))
    a, b = x[..., first].float(), x[..., second].float()
    value = x.to(torch.float32, copy=True)
    value[..., first] = a * cos - b * sin
    value[..., second] = b * cos + a * sin

    drift = 2.0**-18 + (0.0 if cached else _angle_error(scaling, rotary_dim, positions)[:, None])
    bound = torch.zeros_like(value)  # what lies past the rotary dimension must be copied exactly
    for part in (first, second):
        bound[..., part] = 2 * roundoff(x.dtype) * value[..., part].abs() + drift * torch.hypot(a, b) + 2.0**-24
    return Expected(value, bound)


def _angle_error(scaling: Scaling, rotary_dim: int, positions: torch.Tensor) -> torch.Tensor:
    """Radians by which fp32 fast-math `powf` and `sincosf` may miss each angle."""
    frequencies = scaling.frequencies(rotary_dim)
    ulps = 8 + 6 * frequencies.log().abs()
    if scaling.kind == "llama31":  # the blend's weight comes from the frequency too, and magnifies its error
        ulps *= 2 + (scaling.factor - 1) * scaling.slow / (scaling.fast - scaling.slow)
    return (positions.double()[:, None] * frequencies * ulps * 2.0**-23).float()
