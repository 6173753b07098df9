"""A pytest plugin that keeps a seeded draw of each test function's cases, whatever their size, for `vllm_tests.py`."""

import collections
import os
import random


def pytest_collection_modifyitems(items):
    """Deselect all but the drawn cases, which keep their order. Shrink their KV caches if that was asked for."""
    count = int(os.environ["SAMPLE_CASES"])
    by_function = collections.defaultdict(list)
    for item in items:
        by_function[item.nodeid.partition("[")[0]].append(item)
    drawn = set()
    for function, cases in by_function.items():
        draw = random.Random(f"{os.environ['SAMPLE_SEED']} {function}")
        drawn.update(draw.sample(cases, min(count, len(cases))))
    items[:] = [item for item in items if item in drawn]
    blocks = os.environ["SAMPLE_BLOCKS"]
    for item in items:
        if blocks and hasattr(item.module, "NUM_BLOCKS"):
            item.module.NUM_BLOCKS = int(blocks)
