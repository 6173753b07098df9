"""Which of several errors in a text is its cause, and when that is only a guess."""

import pytest

from ci_tool.triage.engine import diagnose_files
from harness.failure_logs import (
    CLIENT,
    DISK,
    FAULT,
    NUMBERS,
    REMOVED,
    ROPE,
    SCALAR,
    SERVER,
    TEST,
    TORCH_OOM,
    finding_of,
    raised,
)

WRAPPER = "RuntimeError: Engine core initialization failed. See root cause above."
REFUSED = "urllib.error.URLError: <urlopen error [Errno 111] Connection refused>"
HANDLING = "\nDuring handling of the above exception, another exception occurred:\n\n"
CAUSED = "\nThe above exception was the direct cause of the following exception:\n\n"
PYTEST_CHAIN = f"E   {TORCH_OOM}\n\nt.py:3: OutOfMemoryError\n{HANDLING}>   f()\nE   KeyError: 1\n\nt.py:5: KeyError\n"
NINJA = "RuntimeError: Ninja build failed."

# How the output of a process ends in a run, which adds the lines that start with "ci-tool:".
EXIT = "ci-tool: the command exited with status 1"
DUMP = (
    f'Current thread 0x7f01 (most recent call first):\n  File "{TEST[0]}", line 9 in test_a\n\nExtension modules: a\n'
)
KILLED = "ci-tool: the process was killed by {} in the middle of a test"
SEGFAULT = f"Fatal Python error: Segmentation fault\n\n{DUMP}{KILLED.format('SIGSEGV')}"
ABORT = f"Fatal Python error: Aborted\n\n{DUMP}{KILLED.format('SIGABRT')}"
HANG = f"{DUMP}ci-tool: the test timed out after 5 s"
TERMINATE = "terminate called after throwing an instance of 'c10::Error'\n  what():  "

# Each case is a text, its category, and whether that is a guess.
LATER_EXCEPTIONS = {
    # Chained exceptions.
    "caught": (raised(TORCH_OOM) + HANDLING + raised("KeyError: 1"), "unknown", False),
    "caught-then-named": (raised(TORCH_OOM) + HANDLING + raised(REMOVED), "api-break", False),
    "caught-in-pytest": (PYTEST_CHAIN, "unknown", False),
    "caught-deep": (raised(DISK) + CAUSED + raised(TORCH_OOM) + HANDLING + raised("ValueError: x"), "unknown", False),
    "caught-and-wrapped": (raised(TORCH_OOM) + HANDLING + raised(WRAPPER), "gpu-oom", False),
    "caught-and-retold": (raised(TORCH_OOM) + HANDLING + raised("RuntimeError: failed to load"), "gpu-oom", True),
    "caught-then-late": (raised(TORCH_OOM) + HANDLING + raised("TimeoutError: late"), "timeout", False),
    "stated-cause": (raised(TORCH_OOM) + CAUSED + raised("KeyError: 1"), "gpu-oom", False),
    # A later exception that is not chained.
    "survived": (raised(TORCH_OOM) + "next\n" + raised("RuntimeError: new bug"), "unknown", False),
    "survived-elsewhere": (raised(TORCH_OOM, SERVER) + raised("KeyError: 1", CLIENT), "unknown", False),
    "survived-far-back": (raised(TORCH_OOM) + "a step\n" * 60_000 + raised("KeyError: 1"), "unknown", False),
    "survived-then-named": (raised(DISK, SERVER) + raised(REMOVED, CLIENT), "api-break", False),
    "survived-then-late": (raised(TORCH_OOM) + raised("TimeoutError: late"), "gpu-oom", True),
    "survived-then-refused": (raised(TORCH_OOM) + raised(REFUSED), "gpu-oom", True),
    "after-a-memory-fault": (raised(FAULT, SERVER) + raised(NUMBERS, CLIENT), "illegal-memory-access", True),
    "logged": (f"ERROR {TORCH_OOM}\n" + raised("KeyError: 1"), "unknown", False),
    "guess-after-an-exception": (
        raised("SyntaxError: bad") + "RuntimeError: nvshmem is not there, install it\n",
        "unknown",
        False,
    ),
    # Several processes.
    "its-server-died": (raised(TORCH_OOM, SERVER) + raised(REFUSED, CLIENT), "gpu-oom", False),
    "its-own-server-fails": (raised("urllib.error.HTTPError: HTTP Error 500: Internal Server Error"), "unknown", False),
    "two-workers": (raised(TORCH_OOM) + raised("RuntimeError: odd") + raised(WRAPPER, CLIENT), "gpu-oom", True),
    "another-process": (raised(TORCH_OOM, SERVER) + raised("RuntimeError: no answer", CLIENT), "gpu-oom", True),
    "wrapper": (raised(TORCH_OOM, SERVER) + raised(WRAPPER, CLIENT), "gpu-oom", False),
    "every-rank": (raised(TORCH_OOM) * 3, "gpu-oom", False),
    "logged-before-a-workers-error": (
        "ERROR no kernel image is available\n" + raised(REMOVED, SERVER) + raised(WRAPPER, CLIENT),
        "api-break",
        False,
    ),
}
PROCESS_ENDS = {
    # It exits.
    "survived-then-exit": (raised(TORCH_OOM) + f"retrying\n{EXIT}", "gpu-oom", True),
    "survived-then-gave-up": (raised(TORCH_OOM) + f"wrong answer\n{EXIT}", "gpu-oom", True),
    "echoed-then-exit": (f"{TORCH_OOM}\nstep 2\n{EXIT}", "gpu-oom", True),
    "echoed-then-a-word-of-it": (f"{TORCH_OOM}\n2\n{EXIT}", "gpu-oom", True),
    "echoed-then-records": (f"{TORCH_OOM}\nINFO step 2\n{EXIT}", "gpu-oom", True),
    "echoed-last": (f"step 1\n{TORCH_OOM}\n{EXIT}", "gpu-oom", False),
    "ended-by-it": (f"step 1\n{raised(TORCH_OOM)}{EXIT}", "gpu-oom", False),
    "ended-by-it-under-make": (f"{raised(TORCH_OOM)}make: *** [test] Error 1\n{EXIT}", "gpu-oom", False),
    "ended-by-a-missing-header": (
        f"a.cuh:19:10: fatal error: cuda/cmath: No such file or directory\ncompilation terminated.\n{EXIT}",
        "toolchain-missing",
        False,
    ),
    "ended-by-its-wrapper": (raised(TORCH_OOM, SERVER) + raised(WRAPPER, CLIENT) + f"bye\n{EXIT}", "gpu-oom", False),
    # A signal kills it.
    "survived-then-crash": (raised(TORCH_OOM) + "ci-tool: the command was killed by SIGSEGV", "crash", False),
    "printed-then-crash": (f"caught {TORCH_OOM}\nnext batch\n{SEGFAULT}", "crash", False),
    "printed-and-at-once-a-crash": (f"{TORCH_OOM}\n{SEGFAULT}", "crash", False),
    "logged-then-crash": (f"ERROR:root:too big\n{raised(TORCH_OOM)}next batch\n{SEGFAULT}", "crash", False),
    "printed-then-killed": (f"{TORCH_OOM}\nci-tool: the command was killed by SIGKILL", "host-oom", False),
    # It hangs.
    "survived-then-hang": (raised(TORCH_OOM) + "ci-tool: the test timed out after 5 s", "gpu-oom", True),
    "printed-then-hang": (f"caught {TORCH_OOM}\nnext batch\n{HANG}", "timeout", False),
    "logged-then-hang": (f"ERROR:root:too big\n{raised(TORCH_OOM)}{HANG}", "timeout", False),
    "waits-for-a-dead-server": (raised(TORCH_OOM, SERVER) + HANG, "gpu-oom", True),
    # It aborts.
    "printed-then-abort": (f"{TORCH_OOM}\nnext batch\n{ABORT}", "crash", False),
    "printed-then-another-abort": (f"{TORCH_OOM}\n{TERMINATE}map::at\n{ABORT}", "crash", False),
    "aborted-by-its-peer": (
        f"{raised(TORCH_OOM)}{TERMINATE}NCCL error: remote process exited\n{ABORT}",
        "gpu-oom",
        False,
    ),
    "aborted-by-it": (f"{DISK}\n{TERMINATE}CUDA out of memory\nException raised from f\n{ABORT}", "gpu-oom", False),
    "gave-up-with-an-abort": (f"LLVM ERROR: out of memory\n{ABORT}", "host-oom", False),
}
WEAK_EVIDENCE = {
    # Messages that are only quoted.
    "quotes-a-session": (raised(f"{TORCH_OOM}\n...\n3 passed in 0.5s"), "gpu-oom", False),
    "expected": (raised("Failed: DID NOT RAISE <class 'TimeoutError'>"), "unknown", False),
    "expected-by-name": (raised("Failed: DID NOT RAISE TimeoutError"), "unknown", False),
    "looked-for": (raised("AssertionError: assert 'No space left on device' in ''"), "unknown", False),
    "regex": (raised("AssertionError: Regex pattern did not match.\n Regex: 'CUDA out of memory'"), "unknown", False),
    "in-an-assertion": (raised(f"AssertionError: the child said\n{DISK}"), "disk-full", True),
    "shown-by-an-assertion": (raised(f"AssertionError: the answer was\n{TORCH_OOM}"), "gpu-oom", True),
    "a-childs-traceback": (raised(f"AssertionError: it said\n{raised(TORCH_OOM, SERVER)}"), "gpu-oom", False),
    "speculation": (raised("KeyError: 1") + "This may be CUDA out of memory\n", "unknown", False),
    # A refusal counts by who refused.
    "refused-by-torch": (raised("RuntimeError: `-` with a bool tensor is not supported"), "unknown", False),
    "refused-by-flashinfer": (raised("ValueError: sinks are not supported", TEST, ROPE), "unsupported-config", False),
    "refused-somewhere": ("ValueError: sinks are not supported", "unsupported-config", True),
    "refused-for-no-kernel": ("ValueError: unsupported pickle protocol: 5", "unknown", False),
    # Lines that only look like a known error.
    "a-passed-tests-name": ("test no-segfault ... ok\n--- PASS: TestSIGSEGV (0s)\nFAIL: x", "unknown", False),
    "a-bad-request": ("HTTPError: 400 Client Error: Bad Request for url: https://example.test", "unknown", False),
    "a-c++-tests-report": ("main.cpp:72: error: check_eq(1, 2)", "unknown", False),
    "buildkite": (f"\x1b_bk;t=1778141500078\x07INFO {TORCH_OOM}\n{EXIT}", "unknown", False),
    "buildkite-without-escapes": (f"_bk;t=1778141500078INFO {TORCH_OOM}\n{EXIT}", "unknown", False),
    # Transient errors long before the end.
    "an-early-lost-download": ("curl: (28) Timeout\n" + "a step\n" * 300 + "Error: no", "artifact-download", True),
    "an-early-refusal": ("rm: /a: Permission denied\n" + "a step\n" * 300 + "Failed: Timeout", "timeout", False),
    # Matches by words.
    "words-in-a-table": ("a step\n" * 50 + f"isPortInUse.ts | 66.66 | 80\n{EXIT}", "unknown", False),
    "words-in-a-complaint": ("a step\n" * 50 + f"start failed, the port is in use\n{EXIT}", "port-in-use", True),
    "by-words": (raised("RuntimeError: the work volume exceeds the disk"), "disk-full", True),
}


def check(text, category, is_guess):
    finding = finding_of(text, blameless_caller=True)
    assert (finding.category, finding.is_guess) == (category, is_guess)
    if is_guess:
        assert (finding.owner, finding.retry) == ("unknown", False)


@pytest.mark.parametrize("name", LATER_EXCEPTIONS)
def test_the_exception_that_ended_the_program_is_named(name):
    check(*LATER_EXCEPTIONS[name])


@pytest.mark.parametrize("name", PROCESS_ENDS)
def test_the_way_a_process_ended_can_overrule_what_it_printed(name):
    check(*PROCESS_ENDS[name])


@pytest.mark.parametrize("name", WEAK_EVIDENCE)
def test_weak_evidence_gives_at_most_a_guess(name):
    check(*WEAK_EVIDENCE[name])


@pytest.mark.parametrize("ending", [SEGFAULT, HANG, "ci-tool: the command was killed by SIGSEGV"])
def test_a_survived_error_changes_nothing_about_a_crash_or_a_hang(ending):
    alone = finding_of(ending)
    after = finding_of(f"{raised(TORCH_OOM, TEST, ROPE)}next batch\n{ending}")
    assert (after.cause, after.owner, after.frame) == (alone.cause, alone.owner, alone.frame)


@pytest.mark.parametrize(
    ("winner", "loser", "category"),
    [
        ("cc1plus: No space left on device", "nvcc error : 'cicc' died due to signal 9", "disk-full"),
        ("nvcc error : 'cicc' died due to signal 9", "a.cu:1:1: fatal error: b.h: No such file", "host-oom"),
        ("sh: nvcc: not found", "nvcc fatal : Unsupported gpu architecture 'compute_1'", "toolchain-missing"),
        ("nvcc fatal : Unsupported gpu architecture 'compute_1'", NINJA, "unsupported-arch"),
        ("CUDA error: uncorrectable ECC error encountered", "RuntimeError: NCCL error: x", "driver-error"),
        ("RuntimeError: Buffer overflow when allocating memory for x", TORCH_OOM, "workspace-overflow"),
        (TORCH_OOM, "CUDA error: operation not permitted when stream is capturing", "gpu-oom"),
        ("CUDA error: misaligned address", "AssertionError: Tensor-likes are not close!", "illegal-memory-access"),
        ("Watchdog caught collective operation timeout", "TimeoutError: rpc", "nccl-error"),
        ("TimeoutError: rpc", "Killed", "timeout"),
        (SCALAR, "terminate called after throwing an instance of 'c10::Error'", "dtype-mismatch"),
        (TORCH_OOM, "RuntimeError: Engine core initialization failed.", "gpu-oom"),
    ],
)
def test_precedence_does_not_depend_on_order(winner, loser, category):
    assert finding_of(f"{winner}\n{loser}").category == finding_of(f"{loser}\n{winner}").category == category


@pytest.mark.parametrize(
    ("client_output", "category", "is_guess"),
    [
        ("", "gpu-oom", False),
        (raised("ConnectionRefusedError: [Errno 111] Connection refused"), "gpu-oom", False),
        (raised("AssertionError: assert 'Paris' in 'garbage'"), "gpu-oom", True),
        (raised("KeyError: 1"), "unknown", False),
        (raised(REMOVED), "api-break", False),
    ],
)
def test_a_servers_log_explains_only_a_consequence_for_certain(tmp_path, client_output, category, is_guess):
    (tmp_path / "server.log").write_text(raised(TORCH_OOM, SERVER))
    (tmp_path / "client.log").write_text(client_output)
    finding = diagnose_files([tmp_path / "server.log", tmp_path / "client.log"], "the command exited with status 1")
    assert (finding.category, finding.is_guess) == (category, is_guess)
