"""Describes the failures of one process of a job, from the agent's exceptions or else from the output and the logs."""

import functools
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ci_tool.agent.protocol import RaisedError
from ci_tool.base.process import describe_exit
from ci_tool.run.execution import crash_output
from ci_tool.run.execution.diagnosis import Diagnoser
from ci_tool.run.execution.monitor import ProcessMonitor
from ci_tool.run.execution.results import Fault, JobRun
from ci_tool.run.execution.tracebacks import tracebacks_in
from ci_tool.run.test_id import PROCESS, PytestId, TestId
from ci_tool.run.waiving import IsWaived
from ci_tool.triage.finding import Finding
from ci_tool.triage.rules.schema import UNKNOWN

_NATIVE_EXCEPTION = "terminate called"  # the C++ runtime says this, and then the exception that ends the process


class InterruptedTest(NamedTuple):
    """A test in the middle of which its process crashed or was stopped."""

    fault: Fault
    ending: str  # what happened to the process, in words
    captured_output: str  # what the test had printed, and pytest had not yet shown


class FaultFinder:
    """Makes a `Fault` of each kind of evidence, and asks the waivers about it."""

    def __init__(self, run: JobRun, monitor: ProcessMonitor, diagnoser: Diagnoser, is_waived: IsWaived) -> None:
        self.named_logs: Sequence[Path] = ()  # copies of the --log files, once the process has ended
        self._run = run
        self._monitor = monitor
        self._diagnoser = diagnoser
        self._is_waived = is_waived

    def from_finding(self, test: TestId, finding: Finding, *, stack: str = "", place: tuple[str, ...] = ()) -> Fault:
        """Return a fault of a test or of the process, which is waived if a waiver covers it."""
        return Fault(finding, stack, place, is_waived=self._is_waived(self._run.name_of(test), finding))

    def from_exception(self, test: TestId, error: RaisedError, phase: str) -> Fault:
        """Return the fault for an exception that the agent has described."""
        finding = self._diagnoser.of_text(error["text"], error["kernels"])
        return replace(
            self.from_finding(test, finding, stack=error["text"], place=(phase, *error["loops"])),
            details=f"{error['values']}\n{self._monitor.exits.errors_of_children(test)}".strip(),
            is_indirect=self._diagnoser.is_consequence(finding),
            launched_kernels=bool(error["kernels"]),
        )

    def from_steps(self, *, only_suspect: bool = False) -> list[Fault]:
        """Return the exceptions that ended the command's steps, but for those that only tell of another's failure."""
        exits = self._monitor.exits
        faults = []
        for step, error in exits.step_errors(only_suspect=only_suspect):
            fault = self.from_exception(PROCESS, error, f"step {step}")
            if step not in exits.background_steps:
                fault = replace(fault, step=step)
            faults.append(fault)
        return self._without_consequences(faults)

    def from_logs(self, logged: Finding, ending: str, stack: str) -> list[Fault]:
        """Return the faults of a process whose output is all that there is to go by, as after `sys.exit`.

        `logged` is the cause that the output and the logs give. That is the one fault, unless it is waived.
        """
        place = (ending, self.last_step)
        tracebacks = []
        if not self._monitor.tests.has_collected:  # pytest's own output only repeats its tests' failures
            tracebacks = tracebacks_in(crash_output.tail(self._own_output))
        fault = replace(
            self.from_finding(PROCESS, logged, stack=stack, place=place),
            details="\n".join([*tracebacks, self._monitor.exits.errors_of_children(PROCESS)]).strip(),
            is_indirect=not stack and (logged.is_guess or self._diagnoser.is_consequence(logged)),
        )
        if logged == self.logged_cause and not self._has_lost_a_server(ending):
            # Nothing but its being in a log ties it to the exit status, which is too little for a waiver.
            fault = replace(fault, is_waived=False, is_named_after_a_log=True)
        if not fault.is_waived:
            return [fault]
        # Any other exception in the output may be the reason for the exit status, so each needs a waiver of its own.
        others = [
            self.from_finding(PROCESS, self._diagnoser.of_text(text), stack=text, place=place) for text in tracebacks
        ]
        return [fault, *self._without_consequences(others)]

    def from_hang_outside_tests(self, hung_stacks: Sequence[str]) -> Fault:
        """Return the fault of a process that passed a time limit while no test was running."""
        ending = self._monitor.describe_timeout()
        hang = self._diagnoser.of_text("\n".join([*hung_stacks[:1], f"ci-tool: {ending}"]))
        logged = self.logged_cause
        if not logged and self._run.job.is_script and not self._monitor.tests.has_collected:
            logged = self.diagnose_logs(ending)  # the script may be waiting for a server that has died
        fault = self.from_finding(PROCESS, hang, stack="\n\n".join(hung_stacks), place=(self.last_step,))
        return self._with_likely_cause(PROCESS, fault, logged)

    def from_interrupted_test(self, test: PytestId, status: int | None, hung_stacks: Sequence[str]) -> InterruptedTest:
        """Describe a test that was running when its process ended. `status` is None after a time limit."""
        running = self._monitor.tests.running[test]
        captured = crash_output.captured_output(self._monitor, running)
        output = crash_output.in_order_of_writing(crash_output.tail(self._run.log, running.log_offset), captured)
        crash_stack = crash_output.crash_stack(output) or ""
        # A crash can look like a hang, if a script goes on waiting for the process that crashed.
        if status is None and not crash_stack:
            ending = self._monitor.describe_timeout()
            fault = self._from_hung_test(test, ending, hung_stacks)
        else:
            how = "ended" if status is None else describe_exit(status)
            ending = f"the process {how} in the middle of a test"
            fault = self._from_crashed_test(test, ending, output=output, stack=crash_stack)
        return InterruptedTest(fault, ending, captured)

    @property
    def last_step(self) -> str:
        """How far the command has got, as a part of a fault's `place`."""
        return f"step {self._monitor.exits.step_count}"

    @functools.cached_property
    def logged_cause(self) -> Finding | None:
        """What the files of --log show, if a rule knows it."""
        if not self.named_logs:
            return None
        finding = self._diagnoser.of_files(self.named_logs, "")
        if finding.category == UNKNOWN:
            return None
        return finding

    def diagnose_logs(self, ending: str) -> Finding:
        """Triage the files of --log together with the output, which often holds only the consequence of their error."""
        return self._diagnoser.of_files([*self.named_logs, self._own_output], ending)

    def _from_hung_test(self, test: PytestId, ending: str, hung_stacks: Sequence[str]) -> Fault:
        hang = self._diagnose_output("".join(hung_stacks[:1]), ending)
        fault = self.from_finding(test, hang, stack="\n\n".join(hung_stacks))
        return self._with_likely_cause(test, fault, self.logged_cause)

    def _from_crashed_test(self, test: PytestId, ending: str, *, output: str, stack: str) -> Fault:
        printed = self._diagnose_output(output, ending)
        if _NATIVE_EXCEPTION in output:
            fault = self.from_finding(test, printed, stack=stack)
        else:  # an error that it printed earlier may have been caught, so a waiver has to be for the crash itself
            crash = self._diagnoser.of_text(f"{stack}\nci-tool: {ending}")
            fault = self._with_likely_cause(test, self.from_finding(test, crash, stack=stack), printed)
        if fault.finding.category == UNKNOWN:
            return self._with_likely_cause(test, fault, self.logged_cause)
        return fault

    def _with_likely_cause(self, test: TestId, fault: Fault, logged: Finding | None) -> Fault:
        """Name a hang or an unexplained ending after the error in a log. A waiver still has to be for the ending."""
        if fault.is_waived or logged is None or logged.category in (UNKNOWN, fault.finding.category):
            return fault
        # The ending gets an id that holds the error too, so that its waiver leaves the same hang after another error.
        ending = replace(fault.finding, key=(*fault.finding.key, *logged.cause))
        is_waived = self._is_waived(self._run.name_of(test), ending)
        return replace(fault, finding=logged, is_named_after_a_log=True, ending=ending, is_waived=is_waived)

    def _diagnose_output(self, output: str, ending: str) -> Finding:
        # faulthandler writes into the middle of pytest's line of dots.
        output = output.replace("Fatal Python error", "\nFatal Python error")
        return self._diagnoser.of_text(f"{output}\nci-tool: {ending}")

    def _without_consequences(self, faults: Sequence[Fault]) -> list[Fault]:
        return [fault for fault in faults if not self._diagnoser.is_consequence(fault.finding)]

    def _has_lost_a_server(self, ending: str) -> bool:
        """Whether the command's own output says only that another process has gone."""
        return self._diagnoser.is_consequence(self._diagnoser.of_files([self._own_output], ending))

    @functools.cached_property
    def _own_output(self) -> Path:
        """A copy of what this process wrote to the job's log."""
        path = self._monitor.events.path / "output.log"
        with self._run.log.open("rb") as log, path.open("wb") as copy:
            log.seek(self._monitor.log_start)
            shutil.copyfileobj(log, copy)
        return path
