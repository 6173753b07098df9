"""Follows one command of a job through the agent's events, and stops it when its time is up."""

import contextlib
import time
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import psutil

from ci_tool.agent import protocol
from ci_tool.base.process import descendants
from ci_tool.run.execution.event_folder import EventFolder
from ci_tool.run.execution.exits import ProcessExits
from ci_tool.run.execution.incidents import Incident, IncidentLog
from ci_tool.run.execution.pytests import PytestEnd, PytestRuns
from ci_tool.run.execution.results import Measured
from ci_tool.run.execution.time_limits import TimeLimits
from ci_tool.run.execution.uninstrumented import UninstrumentedProcesses
from ci_tool.run.jobs import TestJob
from ci_tool.run.test_id import PytestId, TestId, parse_key, parse_origin

_COMPILERS = frozenset({"ninja", "nvcc", "cicc", "ptxas", "cc1plus"})
_SCAN_INTERVAL = 0.25  # listing the descendants is too slow for every update
_MOST_WRAPPER_ERRORS = 20


class RunningTest(NamedTuple):
    """A test, or the import of a test file, that has begun and not ended."""

    started: float  # on the clock of `time.monotonic`
    pid: int
    log_offset: int  # nothing in the log before this is the test's


class FinishedTest(NamedTuple):
    """A test that has ended."""

    test: PytestId
    event: protocol.TestEnded  # what pytest made of it
    incident: Incident  # what happened while it ran, even if it caught the exception


@dataclass
class TestProgress:
    """How far the command's pytests have got."""

    # The reader of these two queues empties them.
    collected: deque[PytestId] = field(default_factory=deque)
    finished: deque[FinishedTest] = field(default_factory=deque)

    running: dict[PytestId, RunningTest] = field(default_factory=dict)
    ended_count: int = 0  # without those that pytest gave up before they ran
    has_collected: bool = False  # some pytest has got as far as its tests
    is_context_broken: bool = False  # a test left the CUDA context unusable, so its pytest has stopped
    # The job's tests before they were divided among shards or GPUs. It stays empty if they were not.
    of_all_shares: set[PytestId] = field(default_factory=set)
    unproven: dict[TestId, protocol.UnprovenMark] = field(default_factory=dict)


@dataclass
class AgentActivity:
    """What the agent saw the command's processes do."""

    pids: set[int] = field(default_factory=set)  # of the processes that it runs in
    flashinfer_files: set[str | None] = field(default_factory=set)  # the __init__.py of each FlashInfer imported
    modules: set[str] = field(default_factory=set)  # the kernel modules that were used
    launched_in_a_child: set[TestId] = field(default_factory=set)  # the tests whose children launched a kernel
    building: list[str] = field(default_factory=list)  # those that are being built now, the latest last
    leftovers: dict[TestId, str] = field(default_factory=dict)  # a file of an earlier attempt, by who used it
    with_workloads: set[TestId] = field(default_factory=set)  # the tests that have something to time
    measured: dict[Measured, float] = field(default_factory=dict)
    # The latest tracebacks of the attention wrappers' `run`. A server may have caught and logged them.
    wrapper_errors: deque[str] = field(default_factory=lambda: deque(maxlen=_MOST_WRAPPER_ERRORS))


class ProcessMonitor:
    """Gathers all that is known about one running command. Call `update` often, and once more after its end."""

    def __init__(
        self,
        events: EventFolder,
        job: TestJob,
        *,
        log: Path,
        log_start: int,
        deadline: float,
        uninstrumented: UninstrumentedProcesses,
    ) -> None:
        self.events = events
        self.log_start = log_start  # the offset at which this command's output begins in the job's log
        self.started = time.monotonic()

        # What the events have told so far.
        self.tests = TestProgress()
        self.activity = AgentActivity()
        self.exits = ProcessExits()
        self.pytests = PytestRuns()
        self.incidents = IncidentLog()

        self.limits = TimeLimits(job.test_timeout, deadline, is_collecting=not job.is_script)
        self._descendants = _DescendantScanner(uninstrumented)
        self._log = log
        # Both as of the last update.
        self._log_size = log_start
        self._updated = self.started

    def update(self) -> bool:
        """Take in the new events. Return whether the command is still within its time limits."""
        now = time.monotonic()
        # The size is read before the events, so that all output of a test that they announce lies beyond it.
        log_size = self._log.stat().st_size if self._log.exists() else self._log_size
        is_building = bool(self.activity.building) or self._descendants.has_a_compiler
        self.limits.add_time(now - self._updated, is_building=is_building)
        for event in self.events.read_new():
            self._take(event, now)
        self._updated = now
        self._log_size = max(log_size, self.log_start)
        self._descendants.scan(now, agent_pids=self.activity.pids)
        self.limits.check(now)
        return not self.limits.has_expired

    def describe_timeout(self) -> str:
        """Say what timed out, and after how long."""
        waited_for = "the test" if self.tests.running else "the process"
        modules = self.activity.building or ["a kernel"]
        return self.limits.describe(waited_for=waited_for, module=modules[-1])

    def _take(self, event: protocol.Event, now: float) -> None:
        """Pass an event to each group of handlers. Only one of them knows its kind."""
        self._take_process_event(event)
        self._take_kernel_event(event)
        self._take_pytest_event(event)
        # After a time limit, a test can come to its end because its children are killed. That is no pass.
        if not self.limits.has_expired:
            self._take_test_event(event, now)

    def _take_process_event(self, event: protocol.Event) -> None:
        match event["kind"]:
            case "process-started":
                self.activity.pids.add(event["pid"])
                self.exits.add_process()
            case "step-started":
                self.exits.add_step(event["pid"], is_background=event["is_background"])
            case "step-exited-badly":
                self.exits.add_bad_exit(event["pid"])
            case "process-ended":
                self.exits.add_ending(event)
            case "leftover-used":
                self.activity.leftovers.setdefault(parse_origin(event["test"]), event["path"])

    def _take_kernel_event(self, event: protocol.Event) -> None:
        match event["kind"]:
            case "flashinfer-imported":
                self.activity.flashinfer_files.add(event["file"])
            case "build-started":
                self.activity.building.append(event["name"])
            case "build-ended":
                del self.activity.building[-1:]
                self.limits.note_end_of_build()
            case "module-used":
                self.activity.modules.add(event["name"])
            case "wrapper-raised":
                self.activity.wrapper_errors.append(event["text"])
            case "child-launched":
                self.activity.launched_in_a_child.add(parse_origin(event["test"]))
            case "kernel-faulted":
                self.incidents.add(Incident(fault=event["fault"]), parse_origin(event["test"]), self.tests.running)
            case "limit-reached":
                self.incidents.add(Incident(limit=event["limit"]), parse_origin(event["test"]), self.tests.running)

    def _take_pytest_event(self, event: protocol.Event) -> None:
        match event["kind"]:
            case "pytest-started":
                self.pytests.started += 1
            case "tests-divided":
                self.tests.of_all_shares.update(map(parse_key, event["ids"]))
            case "tests-unproven":
                self.tests.unproven.update((parse_key(key), mark) for key, mark in event["marks"].items())
            case "tests-collected":
                self.tests.has_collected = True
                self.tests.collected += map(parse_key, event["keys"])
                self.limits.is_collecting = False
                self.limits.note_progress()
            case "context-broken":
                self.tests.is_context_broken = True
            case "workload-found":
                self.activity.with_workloads.add(parse_origin(event["test"]))
            case "workload-measured":
                measured = Measured(parse_origin(event["test"]), event["name"], event["quantity"])
                self.activity.measured[measured] = event["value"]
            case "pytest-ended":
                self.pytests.ends.append(PytestEnd.from_event(event))

    def _take_test_event(self, event: protocol.Event, now: float) -> None:
        match event["kind"]:
            case "test-started":
                self.tests.running[parse_key(event["key"])] = RunningTest(now, event["pid"], self._log_size)
                self.limits.note_progress()
            case "file-imported":
                file = parse_key(event["key"])
                self.tests.running.pop(file, None)
                self.incidents.end_import(file)
            case "test-ended":
                test = parse_key(event["key"])
                self.tests.running.pop(test, None)
                self.tests.finished.append(FinishedTest(test, event, self.incidents.take(test)))
                if event["outcome"] != "not-run":
                    self.tests.ended_count += 1
                self.limits.note_progress()


class _DescendantScanner:
    """Looks at the running processes for what no event tells: compilers, and Pythons without the agent."""

    def __init__(self, uninstrumented: UninstrumentedProcesses) -> None:
        self.has_a_compiler = False
        self._uninstrumented = uninstrumented
        self._last_scan = 0.0

    def scan(self, now: float, agent_pids: set[int]) -> None:
        if now - self._last_scan <= _SCAN_INTERVAL:
            return
        self._last_scan = now
        processes = descendants()
        self._uninstrumented.scan(processes, agent_pids)
        self.has_a_compiler = any(map(_is_a_running_compiler, processes))


def _is_a_running_compiler(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return process.name() in _COMPILERS and process.status() != psutil.STATUS_ZOMBIE
    return False
