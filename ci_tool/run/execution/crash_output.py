"""Recovers the stacks and the last output of a process that has crashed or hangs."""

import contextlib
import re
import time
from pathlib import Path

import psutil
import re2  # type: ignore[import-untyped]

from ci_tool.agent import protocol
from ci_tool.run.execution.monitor import ProcessMonitor, RunningTest

_TAIL_BYTES = 1 << 18
_MOST_PROCESSES = 16
_TIME_TO_DUMP = 2.0
_POLL_INTERVAL = 0.03

# These use RE2, because a process may print anything, and Python's own engine would take quadratic time over one long
# word. First, faulthandler's dump: an optional "Fatal Python error", and a heading and frames for each thread.
_PYTHON_DUMP = re2.compile(
    r"(?:Fatal Python error: .*\n\n?)?(?:(?:\w+ thread|Thread|Stack)\b.*first\):\n(?:  .*\n)*\n?)+"
)
# tvm-ffi's dump: a heading such as "!!!!!!! Segfault encountered !!!!!!!", and frames.
_NATIVE_DUMP = re2.compile(r"!+ [\w ]+ !+\n(?:  File .*\n)+")
# A native frame of the interpreter itself, such as _PyEval_EvalFrameDefault.
_INTERPRETER_FRAME = re2.compile(r".* in _?Py\w+\n")
# A frame of the import system, pytest, xdist or the agent.
_PLUMBING_FRAME = re2.compile(
    r'(?m)^  File "(?:<frozen |.*/(?:_pytest|pytest|pluggy|execnet|xdist|ci_tool/agent)/).*\n'
)


def ask_for_stacks(monitor: ProcessMonitor) -> None:
    """Make the Python processes of a command that hangs write their stacks, those that run a test first."""
    descendants = psutil.Process().children(recursive=True)
    with_the_agent = [process for process in descendants if process.pid in monitor.activity.pids]
    testing_pids = {test.pid for test in monitor.tests.running.values()}
    with_the_agent.sort(key=lambda process: process.pid not in testing_pids)
    for process in with_the_agent[:_MOST_PROCESSES]:
        with contextlib.suppress(psutil.Error):
            # If it has become another program since, it has no handler, and the signal would kill it.
            if Path(process.exe()).name.startswith("python"):
                _dump_stacks(process, monitor.events.path / protocol.STACKS_FILE)


def hung_stacks(monitor: ProcessMonitor) -> list[str]:
    """Return what `ask_for_stacks` got, with one text for each process that answered."""
    sections = re.split(r"\n(?=Process \d+:\n)", tail(monitor.events.path / protocol.STACKS_FILE))
    return [_without_plumbing(section) for section in sections if "File" in section]


def captured_output(monitor: ProcessMonitor, test: RunningTest) -> str:
    """Return what a test had printed before it crashed or hung, and pytest was still holding back."""
    files = [protocol.captured_output_file(test.pid, stream) for stream in protocol.CAPTURED_STREAMS]
    return "".join(tail(monitor.events.path / file) for file in files)


def in_order_of_writing(logged: str, captured: str) -> str:
    """Put a test's captured output into the end of the log, just before the dump of its crash.

    That end may begin with some of pytest's marks of progress. Triage would take an error before them for survived.
    """
    before, dump_start, rest = logged.partition("Fatal Python error")
    return f"{before}\n{captured}\n{dump_start}{rest}"


def crash_stack(output: str) -> str | None:
    """Return the last Python stack in a crashed process's output, followed by the last native one."""
    stacks = []
    python_dumps = _PYTHON_DUMP.findall(output)
    if python_dumps:
        stacks.append(_without_plumbing(python_dumps[-1]))
    native_dumps = _NATIVE_DUMP.findall(output)
    if native_dumps:
        # From the first frame of the interpreter on, it only repeats the Python stack.
        stacks.append(_INTERPRETER_FRAME.split(native_dumps[-1])[0].strip())
    return "\n\n".join(stacks) or None


def tail(path: Path, start: int = 0) -> str:
    """Return the end of a file, from no earlier than the offset `start`. A missing file counts as empty."""
    if not path.exists():
        return ""
    with path.open("rb") as file:
        file.seek(max(start, path.stat().st_size - _TAIL_BYTES))
        return file.read().decode(errors="replace")


def _dump_stacks(process: psutil.Process, stacks_file: Path) -> None:
    """Signal one process, and wait until the file has grown and come to rest, so that two dumps do not mix."""
    with stacks_file.open("a") as file:
        file.write(f"\nProcess {process.pid}:\n")
    size_before = stacks_file.stat().st_size
    process.send_signal(protocol.STACK_SIGNAL)
    deadline = time.monotonic() + _TIME_TO_DUMP
    last_size = size_before
    while time.monotonic() < deadline:
        time.sleep(_POLL_INTERVAL)
        size = stacks_file.stat().st_size
        if size > size_before and size == last_size:
            return
        last_size = size


def _without_plumbing(stack: str) -> str:
    return str(_PLUMBING_FRAME.sub("", stack)).strip()
