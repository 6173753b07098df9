"""Estimates how long a source takes to compile, from its name alone.

The estimates only order builds and divide them among shards, so a wrong one costs time and changes no result. They
must not depend on the machine or on the store, since each shard works out the same division for itself.
"""

from __future__ import annotations

import re
from pathlib import Path

from .recipe import Recipe

# CPU seconds, rounded from the measurements in docs/speed.md. The first pattern that is found in the name counts.
_SECONDS_BY_PATTERN = (
    (r"^(cub_)?topk\.cu", 230),
    (r"moe_routing_(custom|deepseek|llama)", 200),  # a guess, since these do not compile without a download
    (r"^cutlass_kernel_file", 160),
    (r"^(sampling|renorm)\.cu|gemm_cutlass_|groupwise", 100),
    (r"^(norm|quantization)\.cu", 45),
    (r"^fmha_v2", 14),
    (r"sm90_kernel", 80),
    (r"^rope\.cu", 65),
    (r"sm90", 55),  # most of which goes to reading CUTLASS's headers
    (r"^page\.cu", 25),
    (r"prefill", 17),
)
_SECONDS_FOR_ANY_OTHER = 12


def seconds_to_compile(source: str) -> int:
    """Return the estimate for the path of one source."""
    for pattern, seconds in _SECONDS_BY_PATTERN:
        if re.search(pattern, Path(source).name):
            return seconds
    return _SECONDS_FOR_ANY_OTHER


def seconds_to_build(recipe: Recipe) -> int:
    """Return the estimate for all the sources of a recipe together."""
    return sum(map(seconds_to_compile, recipe.sources))


def seconds_for_the_longest_source(recipe: Recipe) -> int:
    """Return the least time in which a recipe can be built, however many cores there are."""
    return max(map(seconds_to_compile, recipe.sources), default=0)
