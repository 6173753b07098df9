"""Runs a job's tests on several GPUs at once.

Each GPU's *part* is an ordinary run of its share of the tests, with its own restarts. It gets a forked worker, because
a runner stops every process below its own, and would take those of the other parts for strays. The workers send their
results through pipes, and the parent merges them into the job's run.
"""

import contextlib
import ctypes
import multiprocessing
import os
import signal
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from multiprocessing.connection import Connection, wait
from typing import NamedTuple

from ci_tool.agent.protocol import EnvVar
from ci_tool.base.cache import Cache
from ci_tool.base.errors import CannotTest, to_user_error
from ci_tool.base.machine import Machine
from ci_tool.base.progress import Progress, Update
from ci_tool.base.signals import ignore_signals
from ci_tool.base.text import plural
from ci_tool.run.execution.attempt import Attempt, Share
from ci_tool.run.execution.process_runner import ProcessRunner
from ci_tool.run.execution.results import AbortReason, JobRun, Result
from ci_tool.run.test_id import TestId

_PR_SET_PDEATHSIG = 1  # prctl's option for the signal that a process gets when its parent dies
_INTERVAL = 0.1  # seconds between two messages of a worker


class _PartNews(NamedTuple):
    """A worker's message on how far it has got."""

    part: JobRun  # with only those results that have changed since the last message
    is_last: bool


class _PartError(NamedTuple):
    """A worker's message that it has met an error. It is the last."""

    message: str
    hint: str


def gpus_to_divide_among(machine: Machine, torchs_count: int | None) -> tuple[str, ...]:
    """Return the GPUs as CUDA_VISIBLE_DEVICES names them, or none if a job is to run undivided."""
    if torchs_count != len(machine.gpus):  # CUDA does not number the devices as the driver lists them
        return ()
    if len(set(machine.gpus)) != 1:  # a report names one card
        return ()
    return machine.gpu_ids


def run_on_gpus(runner: ProcessRunner, run: JobRun, attempt: Attempt, gpus: Sequence[str]) -> bool:
    """Run one part of the job on each GPU, and add all results to `run`.

    Return whether the parts divided the same tests. If not, some tests may have run in no part.
    """
    logs = [run.log, *(runner.output.log(f"{run.job.name}-gpu{number}") for number in range(1, len(gpus)))]
    parts = [replace(run, log=log, results={}, warnings=[], leftovers={}) for log in logs]
    merger = _PartMerger(run, parts)
    with contextlib.ExitStack() as workers:
        pipes = [
            workers.enter_context(_start_worker(runner, part, _attempt_on_gpu(runner, attempt, gpus, number)))
            for number, part in enumerate(parts)
        ]
        with runner.progress.bar("test", f"{run.job.name}, on {len(gpus)} GPUs") as show:
            open_pipes = list(pipes)
            while open_pipes:
                for pipe in wait(open_pipes, _INTERVAL):
                    assert isinstance(pipe, Connection)
                    if merger.receive(pipe, pipes.index(pipe)).is_last:
                        open_pipes.remove(pipe)
                attempt.on_progress()
                _show_progress(show, run, is_running=bool(open_pipes))
    merger.finish()
    return len({part.collection for part in merger.parts}) == 1


def _attempt_on_gpu(runner: ProcessRunner, attempt: Attempt, gpus: Sequence[str], number: int) -> Attempt:
    assert runner.target.builder
    variables = {
        **attempt.variables,
        # Another card comes first for each, and all stay visible: a test that needs two must not be skipped.
        "CUDA_VISIBLE_DEVICES": ",".join([*gpus[number:], *gpus[:number]]),
        "MAX_JOBS": str(max(runner.target.builder.jobs // len(gpus), 1)),
        EnvVar.GPU_PART: str(number),
    }
    return Attempt(attempt.purpose, variables=variables, gpu_share=Share(first=number + 1, step=len(gpus)))


def _show_progress(show: Update, run: JobRun, *, is_running: bool) -> None:
    done = run.ended_count
    total = len(run.results)
    may_have_more = is_running and done == total  # a part may still be collecting
    show(done, None if may_have_more else total, f"{done} of {plural(total, 'test')}")


class _PartMerger:
    """In the parent, keeps the latest state of each part, and adds them up in the job's run."""

    def __init__(self, run: JobRun, parts: Sequence[JobRun]) -> None:
        self.parts = list(parts)
        self._run = run

    def receive(self, pipe: Connection, number: int) -> _PartNews:
        """Take in one message of a part, and return it. Raise CannotTest if the part has failed."""
        try:
            message: _PartNews | _PartError = pipe.recv()
        except (EOFError, OSError):
            problem = f"the part of stage {self._run.job.name} on GPU {number} was killed"
            raise CannotTest(problem, "Run it again.") from None
        if isinstance(message, _PartError):
            self._run.results.clear()
            raise CannotTest(message.message, message.hint)
        self.parts[number] = replace(message.part, results=self.parts[number].results)
        self.parts[number].results.update(message.part.results)
        for test, result in message.part.results.items():
            self._merge_result(test, result, number)
        self._add_up()
        return message

    def finish(self) -> None:
        """Add what can be said only once all parts have ended."""
        self._run.warnings += dict.fromkeys(warning for part in self.parts for warning in part.warnings)
        self._run.abort_reason = next(filter(None, map(_abort_reason_of, self.parts)), None)

    def _merge_result(self, test: TestId, result: Result, number: int) -> None:
        """Every part imports every file, so a file can have a result in each. The worst is kept."""
        earlier = self._run.results.get(test, Result())
        if earlier.outcome == "failed" or (earlier.faults and not result.faults):
            return
        # Each part numbers its processes from 0, and no two of the job may have the same number.
        self._run.results[test] = replace(result, process=result.process * len(self.parts) + number)

    def _add_up(self) -> None:
        run = self._run
        parts = self.parts
        run.exit_status = next((part.exit_status for part in parts if part.exit_status != 0), 0)
        run.agent_reached = all(part.agent_reached for part in parts)
        run.flashinfer_imported = any(part.flashinfer_imported for part in parts)
        run.may_hide_a_status = any(part.may_hide_a_status for part in parts)
        run.kernel_launches = sum(part.kernel_launches for part in parts)
        run.restarts = sum(part.restarts for part in parts)
        run.modules = {name for part in parts for name in part.modules}
        # The report keeps this hash only so that a stage's shards can be checked against each other.
        has_other_shards = run.job.shard is not None and run.job.shard.count > 1
        run.collection = parts[0].collection if has_other_shards else None
        run.unproven = {test: mark for part in parts for test, mark in part.unproven.items()}
        run.with_workloads = {test for part in parts for test in part.with_workloads}
        run.gpus = len(parts)
        run.is_unsaved = True


def _abort_reason_of(part: JobRun) -> AbortReason | None:
    """A failure in one part must not pass for the reason why another ended badly."""
    if part.abort_reason:
        return part.abort_reason
    if part.exit_status != 0 and not part.with_outcome("failed", "waived"):
        return AbortReason(f"a part of stage {part.job.name} did not end cleanly", f"Its own log is {part.log}.")
    return None


@contextlib.contextmanager
def _start_worker(runner: ProcessRunner, part: JobRun, attempt: Attempt) -> Iterator[Connection]:
    """Fork a worker for one part, and yield the pipe with its messages. It is stopped at the end of the block."""
    context = multiprocessing.get_context("fork")
    read_end, write_end = context.Pipe(duplex=False)
    worker = _PartWorker(runner, part, attempt, write_end)
    process = context.Process(target=worker.main, args=(os.getpid(),))
    process.start()
    write_end.close()
    try:
        yield read_end
    finally:
        process.terminate()
        read_end.close()
        process.join()


class _PartWorker:
    """In the forked process, runs one part and sends its results to the parent."""

    def __init__(self, runner: ProcessRunner, part: JobRun, attempt: Attempt, pipe: Connection) -> None:
        self._runner = runner
        self._part = part
        self._attempt = attempt
        self._pipe = pipe
        self._sent: dict[TestId, Result] = {}
        self._last_sent_at = 0.0

    def main(self, parent_pid: int) -> None:
        _exit_with_the_parent()
        if os.getppid() != parent_pid:  # it has died already
            return
        try:
            with Cache() as cache:  # which removes this process's scratch folders
                target = replace(self._runner.target, cache=cache)
                runner = replace(self._runner, target=target, progress=_ProgressWithoutBars())
                runner.run(self._part, replace(self._attempt, on_progress=self._send_if_due))
            self._send(is_last=True)
        except Exception as error:
            user_error = to_user_error(error)
            self._pipe.send(_PartError(user_error.message, user_error.hint))

    def _send_if_due(self) -> None:
        if self._part.is_unsaved and time.monotonic() - self._last_sent_at > _INTERVAL:
            self._send(is_last=False)

    def _send(self, *, is_last: bool) -> None:
        # A test that has a new outcome has a new Result.
        changed = {test: result for test, result in self._part.results.items() if self._sent.get(test) is not result}
        self._pipe.send(_PartNews(replace(self._part, results=changed), is_last))
        self._sent.update(changed)
        self._part.is_unsaved = False
        self._last_sent_at = time.monotonic()


def _exit_with_the_parent() -> None:
    """Make this process clean up and exit when its parent stops it or dies, and ignore the user's signals."""

    def stop(*_: object) -> None:
        ignore_signals()
        raise SystemExit

    ignore_signals()  # the inherited handlers would write the report
    signal.signal(signal.SIGTERM, stop)
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM, 0, 0, 0)


class _ProgressWithoutBars(Progress):
    """The parent shows one bar for all parts."""

    @contextlib.contextmanager
    def bar(self, label: str, subject: str) -> Iterator[Update]:
        yield lambda *_: None
