"""The rope kernels: those that compute their own angles, and those that read a cos/sin cache."""

import functools
from dataclasses import dataclass

import flashinfer
import pytest
import torch

from kernelcheck.case import Expected, indptr, int32
from kernelcheck.rotary import Scaling, cos_sin_cache, rotate

QO_HEADS, KV_HEADS = 8, 2
LENGTHS = [1, 19, 70]
LONG = 128 << 10

PLAIN = Scaling()
LINEAR = Scaling("linear", theta=1e6, factor=4)
LLAMA31 = Scaling("llama31", theta=5e5, factor=8)


@dataclass(frozen=True)
class Form:
    head_dim: int
    rotary_dim: int
    interleave: bool = False
    inplace: bool = False
    fused: bool = False  # q and k are strided views of one QKV tensor
    context: int = 2048

    def __str__(self):
        return "-".join(
            [f"head{self.head_dim}", "interleaved" if self.interleave else "neox"]
            + ["partial"] * (self.rotary_dim < self.head_dim)
            + ["inplace"] * self.inplace
            + ["fusedqkv"] * self.fused
            + [f"{self.context >> 10}k"]
        )


FORMS = [
    Form(128, 128),
    Form(128, 64, interleave=True, inplace=True, fused=True),
    Form(64, 32, inplace=True, context=LONG),
    Form(64, 64, interleave=True, fused=True, context=LONG),
    Form(256, 256, inplace=True, fused=True),
    Form(256, 64, interleave=True),
]


class Inputs:
    """q and k on the GPU, and the check of what a kernel made of them."""

    def __init__(self, case, form):
        self.case, self.form = case, form
        self.original = case.randn(sum(LENGTHS), QO_HEADS + 2 * KV_HEADS, form.head_dim)
        self.q, self.k, self.v = self.original.cuda().split([QO_HEADS, KV_HEADS, KV_HEADS], dim=1)
        if not form.fused:
            self.q, self.k = self.q.contiguous(), self.k.contiguous()

    def check(self, result, positions, scaling, cached=False):
        q, k, v = self.original.split([QO_HEADS, KV_HEADS, KV_HEADS], dim=1)
        outputs = (self.q, self.k) if self.form.inplace else result
        for name, actual, original, given in zip("qk", outputs, (q, k), (self.q, self.k), strict=True):
            expected = rotate(
                original, positions, scaling, self.form.rotary_dim, interleave=self.form.interleave, cached=cached
            )
            self.case.check(f"rotated {name}", actual, expected)
            if not self.form.inplace:
                self.case.check(f"input {name}", given, Expected(original))
        self.case.check("v, which rope must not touch,", self.v, Expected(v))


def kernel(form, scaling, suffix=""):
    family = "apply_llama31_rope" if scaling.kind == "llama31" else "apply_rope"
    options = {"rope_theta": scaling.theta, "rope_scale": scaling.factor}
    if scaling.kind == "llama31":
        options |= {"low_freq_factor": scaling.slow, "high_freq_factor": scaling.fast}
        options |= {"old_context_len": scaling.trained}
    function = getattr(flashinfer, family + suffix + "_inplace" * form.inplace)
    return functools.partial(function, rotary_dim=form.rotary_dim, interleave=form.interleave, **options)


def scattered_positions(case, form):
    positions = case.randint(form.context, sum(LENGTHS))
    positions[0], positions[-1] = form.context - 1, 0
    return positions


@pytest.mark.parametrize("form", FORMS, ids=str)
@pytest.mark.parametrize("scaling", [PLAIN, LINEAR, LLAMA31], ids=lambda scaling: scaling.kind)
def test_offsets(case, scaling, form):
    inputs = Inputs(case, form)
    offsets = [form.context // 3, 0, form.context - LENGTHS[2]]
    positions = torch.cat([start + torch.arange(length) for start, length in zip(offsets, LENGTHS, strict=True)])
    result = kernel(form, scaling)(inputs.q, inputs.k, indptr(LENGTHS).cuda(), int32(offsets).cuda())
    inputs.check(result, positions, scaling)


@pytest.mark.parametrize("form", FORMS, ids=str)
@pytest.mark.parametrize("scaling", [PLAIN, LINEAR, LLAMA31], ids=lambda scaling: scaling.kind)
def test_pos_ids(case, scaling, form):
    inputs = Inputs(case, form)
    positions = scattered_positions(case, form)
    result = kernel(form, scaling, "_pos_ids")(inputs.q, inputs.k, positions.int().cuda())
    inputs.check(result, positions, scaling)


@pytest.mark.parametrize("form", FORMS, ids=str)
@pytest.mark.parametrize("scaling", [PLAIN, LINEAR, LLAMA31], ids=lambda scaling: scaling.kind)
def test_cos_sin_cache(case, scaling, form):
    inputs = Inputs(case, form)
    positions = scattered_positions(case, form)
    cache = cos_sin_cache(scaling, form.rotary_dim, form.context).cuda()
    function = getattr(flashinfer, "apply_rope_with_cos_sin_cache" + "_inplace" * form.inplace)
    q, k = (x.view(len(positions), -1) for x in (inputs.q, inputs.k))
    result = function(positions.cuda(), q, k, form.head_dim, cache, is_neox=not form.interleave)
    if not form.inplace:
        result = [x.unflatten(1, (-1, form.head_dim)) for x in result]
    inputs.check(result, positions, scaling, cached=True)
