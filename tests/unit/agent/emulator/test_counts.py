"""The counts of instructions and of bytes, on kernels that are short enough to count by eye."""

import pytest

from ci_tool.agent.emulator import counts
from ci_tool.agent.emulator.kernel import LaunchShape

from .cases import module_text

AROUND_THE_BODY = 3  # instructions: two before it, and `ret`


def launch(emulator, body, *, blocks=1, threads=32, **options):
    """Run a kernel in which %out points to 64 bytes of zeros and %thread is the thread's index in its block."""
    kernel = f"""
        .entry k(.param .u64 out) {{
          .reg .pred %p; .reg .b32 %thread, %r<4>; .reg .b64 %out;
          .shared .align 16 .b8 together[16]; .local .align 4 .b32 alone;
          ld.param.u64 %out, [out]; mov.u32 %thread, %tid.x;
          {body}
          ret;
        }}"""
    emulator.load(module_text([]) + kernel)
    emulator.launch("k", LaunchShape((blocks, 1, 1), (threads, 1, 1), **options), {"out": bytearray(64)})


def count(emulator, body, **options):
    with counts.counting() as counted:
        launch(emulator, body, **options)
    return counted.quantities()


@pytest.mark.parametrize(
    ("body", "instructions"),
    [
        ("", 0),
        ("mov.u32 %r0, 10; again: sub.u32 %r0, %r0, 1; setp.ne.u32 %p, %r0, 0; @%p bra again;", 1 + 3 * 10),
        ("setp.eq.u32 %p, %thread, 99; @%p mov.u32 %r0, 1;", 2),
        ("setp.ne.u32 %p, %thread, 99; @%p bra end; mov.u32 %r0, 1; end:", 2),
        ("setp.lt.u32 %p, %thread, 5; @%p bra few; mov.u32 %r0, 1; bra end; few: mov.u32 %r0, 2; end:", 5),
        ("bar.sync 0; shfl.sync.idx.b32 %r0, %thread, 0, 31, -1;", 2),
    ],
    ids=["empty", "loop", "false-guard", "jumped-over", "both-sides-of-a-branch", "barrier-and-shuffle"],
)
def test_instructions_of_one_warp(emulator, body, instructions):
    assert count(emulator, body) == {"instructions": AROUND_THE_BODY + instructions, "memory-traffic": 0}


@pytest.mark.parametrize(
    ("body", "size"),
    [
        ("ld.global.u32 %r0, [%out];", 32 * 4),
        ("ld.u8 %r0, [%out];", 32),
        ("st.global.v4.u32 [%out], {%thread, %thread, %thread, %thread};", 32 * 16),
        ("setp.lt.u32 %p, %thread, 5; @%p st.volatile.global.u32 [%out], 1;", 5 * 4),
        ("atom.global.add.u32 %r0, [%out], 1;", 32 * (4 + 4)),
        ("cp.async.cg.shared.global [together], [%out], 16; cp.async.wait_all;", 32 * 16),
        ("cp.async.cg.shared.global [together], [%out], 16, 6; cp.async.wait_all;", 32 * 6),
        ("cp.async.cg.shared.global [together], [%out], 16, 0; cp.async.wait_all;", 0),
        ("st.shared.u32 [together], 1; ld.shared.u32 %r0, [together]; st.local.u32 [alone], 1;", 0),
    ],
)
def test_bytes_of_one_warp(emulator, body, size):
    assert count(emulator, body)["memory-traffic"] == size


def test_instructions_go_by_warps_and_bytes_by_threads(emulator):
    counted = count(emulator, "ld.global.u32 %r0, [%out];", blocks=3, threads=40)
    assert counted == {"instructions": 3 * 2 * (AROUND_THE_BODY + 1), "memory-traffic": 3 * 40 * 4}


def test_a_block_that_is_paused_loses_nothing(emulator):
    """In a cooperative launch, the blocks take turns of 1,000 loops."""
    body = "mov.u32 %r0, 2500; again: ld.global.u32 %r1, [%out]; sub.u32 %r0, %r0, 1; setp.ne.u32 %p, %r0, 0;"
    counted = count(emulator, body + "@%p bra again;", blocks=2, is_cooperative=True, is_resident=True)
    assert counted == {"instructions": 2 * (AROUND_THE_BODY + 1 + 4 * 2500), "memory-traffic": 2 * 2500 * 32 * 4}


def test_only_the_launches_inside_the_block_add_up(emulator):
    launch(emulator, "")
    with counts.counting() as counted:
        assert counted.quantities() == {}
        launch(emulator, "")
        launch(emulator, "ld.global.u32 %r0, [%out];")
    launch(emulator, "")
    assert counted.quantities() == {"instructions": 2 * AROUND_THE_BODY + 1, "memory-traffic": 32 * 4}


def test_one_kernel_that_cannot_be_counted_leaves_no_count(emulator):
    with counts.counting() as counted:
        launch(emulator, "")
        counts.add_uncounted_launch()
    assert counted.quantities() == {}
