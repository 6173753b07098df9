"""Who has to act on a failure."""

import pytest

from ci_tool.base.involvement import involves_flashinfer
from harness.failure_logs import FAULT, NUMBERS, REMOVED, ROPE, SERVER, SITE, TEST, finding_of, raised

MISSING = "ModuleNotFoundError: No module named 'einops'"
# A virtual environment in a folder called flashinfer.
TORCH = ("/cache/flashinfer/venv/lib/python3.12/site-packages/torch/x.py", "f")
NO_KERNEL = "RuntimeError: \"topk\" not implemented for 'Half'"
CODE_FOR_ANOTHER_CARD = [
    "DSLRuntimeError: ptxas a.ptx, line 9; error   : Instruction 'griddepcontrol' requires .target sm_90 or higher",
    "RuntimeError: ptxas a.ptx, line 9; error   : Instruction 'tcgen05.fence' not supported on .target 'sm_120'",
    "RuntimeError: ptxas error   : Instruction 'wgmma.fence' cannot be compiled for architecture 'sm_100'",
    "RuntimeError: Arch conditional MMA instruction used without targeting appropriate compute capability.",
    "OpError: expects arch to be one of ['sm_100a'], but got sm_121a",
]
CARD_IS_REFUSED = [
    "RuntimeError: FlashInfer requires GPUs with sm75 or higher",
    "RuntimeError: nvcc fatal   : Unsupported gpu architecture 'compute_120a'",
    "RuntimeError: CUDA error: no kernel image is available for execution on the device",
]
# The text, its owner, and its owner in a built-in suite.
OWNERS = [
    (raised(FAULT, TEST, ROPE), "upstream", "upstream"),
    (raised(FAULT, TEST, ("/src/flashinfer/flashinfer/rope.py", "f")), "upstream", "upstream"),
    (raised(FAULT, ("/src/flashinfer/tests/test_a.py", "test_a")), "unknown", "upstream"),
    (raised(FAULT, (f"{SITE}/vllm/backends/flashinfer.py", "f"), TORCH), "unknown", "upstream"),
    (raised(FAULT, TEST, ("/envs/flashinfer/lib/python3.12/threading.py", "run")), "unknown", "upstream"),
    (raised(NUMBERS), "unknown", "upstream"),
    (raised(NO_KERNEL), "unknown", "unknown"),
    (raised(NO_KERNEL, TEST, ROPE), "upstream", "upstream"),
    (raised(MISSING), "environment", "environment"),
    (raised(MISSING, TEST, ROPE), "environment", "upstream"),
    (raised(REMOVED), "caller", "upstream"),
    (raised(REMOVED.replace("flashinfer", "torch")), "caller", "unknown"),
    (raised(REMOVED.replace("flashinfer", "cutlass"), TEST, ROPE), "unknown", "upstream"),
    (raised("TimeoutError: late", TEST, ROPE), "unknown", "unknown"),
    ("/src/main.c:4:1: error: expected ';'", "unknown", "unknown"),
    ("/env/flashinfer/data/csrc/rope.cu(4): error: expected a ';'", "upstream", "upstream"),
    ("FAILED: /c/cached_ops/rope/a.o\n/usr/include/a.h:4:1: error: expected ';'", "upstream", "upstream"),
    ("main.c:41: undefined reference to `table_resize'", "unknown", "unknown"),
    ("Fatal Python error: Segmentation fault", "unknown", "unknown"),
    *((raised(message, TEST, ROPE), "environment", "upstream") for message in CODE_FOR_ANOTHER_CARD),
    *((raised(message, TEST, ROPE), "environment", "environment") for message in CARD_IS_REFUSED),
]


@pytest.mark.parametrize(("text", "owner", "in_a_suite"), OWNERS)
def test_upstream_needs_flashinfer_in_the_failure(text, owner, in_a_suite):
    assert (finding_of(text).owner, finding_of(text, blameless_caller=True).owner) == (owner, in_a_suite)


@pytest.mark.parametrize(
    ("evidence", "frame", "stack", "is_involved"),
    [
        ("FlashInfer has no such kernel", None, "", True),
        ("undefined symbol: _ZN10flashinfer4Rope", None, "", True),
        ("KeyError: 1", "flashinfer/rope.py:7 in apply_rope", "", True),
        ("KeyError: 1", "app/ops.py:7 in f", raised("KeyError: 1", ROPE, SERVER), True),
        ("KeyError: 1", "app/ops.py:7 in f", raised("KeyError: 1", SERVER), False),
        ("cannot read /home/ann/flashinfer/notes.txt", None, "", False),
        ("KeyError: 1", None, raised("KeyError: 1", (f"{SITE}/vllm/backends/flashinfer.py", "f")), False),
    ],
)
def test_flashinfer_is_involved_by_its_name_or_its_frames_but_not_by_a_users_path(evidence, frame, stack, is_involved):
    assert involves_flashinfer(evidence, frame, stack) is is_involved
