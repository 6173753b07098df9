"""A small Mistral-shaped decoder with random weights, in plain torch.

Rope and attention are a parameter of its forward pass. All else is fp32 on the CPU, so
two runs differ only by those.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
from torch.nn.functional import linear, silu

from .attention import attend
from .case import Case
from .rotary import PLAIN, rotate

VOCABULARY, HIDDEN, INNER, LAYERS = 512, 256, 512, 2
QO_HEADS, KV_HEADS, HEAD_DIM = 8, 2, 64
NORM_EPSILON = 1e-5

Attention = Callable[[int, torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]
"""From a layer's number and its unrotated q, k and v to its attention output."""


class Decoder:
    def __init__(self, case: Case, window_left: int) -> None:
        def weight(outputs: int, inputs: int, gain: float = 1.0) -> torch.Tensor:
            return case.randn(outputs, inputs, std=gain / inputs**0.5).float()

        self.window_left = window_left
        self.embedding = case.randn(VOCABULARY, HIDDEN).float()
        self.head = weight(VOCABULARY, HIDDEN, gain=2)
        # Sharp attention with a strong output, so that one wrong token reaches the logits.
        self.layers = [
            {
                "q": weight(QO_HEADS * HEAD_DIM, HIDDEN, gain=2),
                "k": weight(KV_HEADS * HEAD_DIM, HIDDEN),
                "v": weight(KV_HEADS * HEAD_DIM, HIDDEN),
                "o": weight(HIDDEN, QO_HEADS * HEAD_DIM, gain=2),
                "gate": weight(INNER, HIDDEN),
                "up": weight(INNER, HIDDEN),
                "down": weight(HIDDEN, INNER),
            }
            for _ in range(LAYERS)
        ]

    def logprobs(self, tokens: torch.Tensor, attention: Attention) -> torch.Tensor:
        x = self.embedding[tokens]
        for number, weights in enumerate(self.layers):
            q, k, v = (linear(_norm(x), weights[name]).unflatten(1, (-1, HEAD_DIM)) for name in "qkv")
            x = x + linear(attention(number, q, k, v).flatten(1), weights["o"])
            inner = silu(linear(_norm(x), weights["gate"])) * linear(_norm(x), weights["up"])
            x = x + linear(inner, weights["down"])
        return linear(_norm(x), self.head).log_softmax(-1)

    def reference(self, sequences: Sequence[torch.Tensor], dtype: torch.dtype = torch.float32) -> torch.Tensor:
        """Log-probabilities at every position, with no cache. What enters and leaves a kernel is rounded to `dtype`."""
        lengths = [len(sequence) for sequence in sequences]
        positions = torch.cat([torch.arange(length) for length in lengths])

        def attention(_layer: int, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
            q, k = (
                rotate(x.to(dtype), positions, PLAIN, HEAD_DIM, interleave=False, cached=True).value for x in (q, k)
            )
            out, _ = attend(*(x.to(dtype).split(lengths) for x in (q, k, v)), window_left=self.window_left)
            return out.value.to(dtype).float()

        return self.logprobs(torch.cat(list(sequences)), attention)


def _norm(x: torch.Tensor) -> torch.Tensor:
    return x * (x.square().mean(-1, keepdim=True) + NORM_EPSILON).rsqrt()
