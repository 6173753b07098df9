"""Runs a job in the environment under test, in as many processes as its crashes take."""

import hashlib
import json
import shlex
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ci_tool.agent.protocol import EnvVar, LeftoverSettings
from ci_tool.base.errors import CannotTest, UsageError
from ci_tool.base.process import heading, popen, stream
from ci_tool.base.progress import Progress, Update
from ci_tool.base.text import plural, shorten
from ci_tool.report.output import Output
from ci_tool.run.execution import crash_output
from ci_tool.run.execution.attempt import Attempt, Purpose
from ci_tool.run.execution.collector import ResultCollector
from ci_tool.run.execution.command import JobCommand, command_for
from ci_tool.run.execution.event_folder import EventFolder
from ci_tool.run.execution.monitor import ProcessMonitor
from ci_tool.run.execution.named_logs import NamedLogs
from ci_tool.run.execution.restarts import RestartPlanner
from ci_tool.run.execution.results import JobRun
from ci_tool.run.execution.uninstrumented import bytecode_trap_variables
from ci_tool.run.execution.wheel_guard import WheelGuard
from ci_tool.run.jobs import TestJob
from ci_tool.run.target import Target
from ci_tool.run.test_id import PytestId
from ci_tool.run.waiving import IsWaived
from ci_tool.triage.rules.loading import Rules


@dataclass(frozen=True)
class ProcessRunner:
    """Runs jobs on one target. It builds no kernels ahead of them or after them: `run.runner.Runner` adds that."""

    target: Target
    rules: Rules
    is_waived: IsWaived
    max_restarts: int
    output: Output
    progress: Progress
    started_ns: int = field(default_factory=time.time_ns)  # files from after this time are the run's own doing

    def new_run(self, job: TestJob, purpose: Purpose = "test") -> JobRun:
        """Return a run without results, which has a log of its own."""
        log_name = job.name if purpose == "test" else f"{purpose}-{job.name}"
        return JobRun(job, self.output.log(log_name), self.target.level)

    def run(self, run: JobRun, attempt: Attempt) -> None:
        """Run a job, and add its results to `run`. If this is interrupted, `run` keeps what has ended."""
        guard = WheelGuard(run, attempt, self.target)
        try:
            self._run_with_restarts(run, attempt, guard)
        finally:
            try:
                guard.check_after_the_job()
            except CannotTest:
                run.results.clear()  # they may be about another wheel
                raise

    def own_folders(self) -> list[Path]:
        """Return the folders that ci-tool itself writes to. A new file there is no leftover of a test."""
        folders = [self.target.cache.root, self.output.folder]
        if self.target.builder:
            folders.append(self.target.builder.store.root)
        return [folder.resolve() for folder in folders]

    def _run_with_restarts(self, run: JobRun, attempt: Attempt, guard: WheelGuard) -> None:
        restarts = RestartPlanner(run, self.max_restarts)
        skipped: Sequence[PytestId] = []
        while True:
            events = self.target.new_event_folder()
            events.select_tests(attempt.selection(run.job, skipped))
            command = self._command(run.job, attempt, events)
            process = _RunningCommand(self, run, attempt, command=command, events=events, guard=guard)
            process.run_to_its_end()
            skipped_next = restarts.tests_to_skip_on_restart(process.monitor.tests)
            if skipped_next is None:
                return
            skipped = skipped_next
            run.restarts += 1

    def _command(self, job: TestJob, attempt: Attempt, events: EventFolder) -> JobCommand:
        environment = self.target.environment
        env = {**self.target.variables(events), **attempt.variables}
        env[EnvVar.ATTEMPT] = attempt.purpose
        env[EnvVar.FORGIVEN_STEPS] = " ".join(map(str, sorted(job.forgiven_steps)))
        if attempt.purpose in ("rerun", "baseline") and job.kind != "built-in":
            env[EnvVar.LEFTOVERS] = json.dumps(self._leftover_settings(attempt))
        if job.is_shell_script:
            env |= bytecode_trap_variables(environment.bytecode, env)
        return command_for(job, attempt, python=environment.python, env=env, scratch=events.path)

    def _leftover_settings(self, attempt: Attempt) -> LeftoverSettings:
        ignored = [str(folder) for folder in self.own_folders()]
        return LeftoverSettings(since_ns=self.started_ns, ignored=ignored, is_rerun=attempt.purpose == "rerun")


class _RunningCommand:
    """One start of a job's command. It shows the progress, and brings all that the command does into the run."""

    def __init__(
        self,
        runner: ProcessRunner,
        run: JobRun,
        attempt: Attempt,
        *,
        command: JobCommand,
        events: EventFolder,
        guard: WheelGuard,
    ) -> None:
        self._runner = runner
        self._run = run
        self._attempt = attempt
        self._command = command
        self._guard = guard
        # What the job's earlier processes have done.
        self._earlier_launches = run.kernel_launches
        self._earlier_tests = run.ended_count
        earlier_output = run.log.stat().st_size if run.log.exists() else 0

        self.monitor = ProcessMonitor(
            events,
            run.job,
            log=run.log,
            log_start=earlier_output + len(heading(command.argv).encode()),
            deadline=attempt.deadline(run.job),
            uninstrumented=guard.uninstrumented,
        )
        self._collector = ResultCollector(
            run,
            self.monitor,
            level=runner.target.level,
            rules=runner.rules,
            is_waived=runner.is_waived,
            has_prebuilt=bool(runner.target.prebuilt),
        )

    def run_to_its_end(self) -> None:
        """Run the command until it ends or its time is up, and judge how it ended."""
        run = self._run
        named_logs = NamedLogs(run.job.logs)
        try:
            if self._attempt.is_first and run.job.kind != "command":
                run.exit_status = self._run_with_a_bar()
            else:
                run.exit_status = self._run_without_a_bar()
        finally:
            self._take_new_events()
            self._keep_facts()
            copied = named_logs.copy_new_text(self._runner.output, run.log.stem)
            run.warnings += copied.warnings
        self._collector.conclude(run.exit_status, copied.copies)
        run.is_unsaved = True

    def _run_with_a_bar(self) -> int | None:
        with self._runner.progress.bar(self._attempt.purpose, self._subject()) as show:

            def keep_going() -> bool:
                is_in_time = self._keep_going()
                self._show_progress(show)
                return is_in_time

            status = self._stream(keep_going, echo=None)
            if status is not None:
                keep_going()  # so that the bar ends with the last tests
            return status

    def _run_without_a_bar(self) -> int | None:
        progress = self._runner.progress
        if self._attempt.purpose != "timing":  # which has one line for several processes
            progress.say(self._attempt.purpose, self._subject())
        try:
            return self._stream(self._keep_going, echo=progress.echo if self._attempt.is_first else None)
        except OSError as error:
            if error.filename != self._command.argv[0]:
                raise
            hint = "Check the script's #! line and its line ends, or start it with `bash`."
            raise UsageError(f"the command {error.filename!r} cannot be started: {error.strerror}", hint) from error

    def _stream(self, keep_going: Callable[[], bool], echo: Callable[[str], None] | None) -> int | None:
        forks = self._attempt.forks
        if self._attempt.purpose in ("test", "baseline", "script"):  # a retry or a rerun shows what another import does
            forks = self._runner.target.forks
        start = forks.start if forks and self._run.job.can_be_forked else popen
        argv, env, cwd = self._command
        return stream(argv, env=env, cwd=cwd, log=self._run.log, keep_going=keep_going, echo=echo, start=start)

    def _keep_going(self) -> bool:
        """Catch up with the command, and return whether it may go on."""
        is_in_time = self._take_new_events()
        self._guard.check_imports()
        if not is_in_time:
            crash_output.ask_for_stacks(self.monitor)
        return is_in_time

    def _take_new_events(self) -> bool:
        """Record the tests that have ended, and return whether the command is within its time limits."""
        is_in_time = self.monitor.update()
        self._guard.add_imports(self.monitor.activity.flashinfer_files)
        if self._collector.record_tests():
            self._count_launches()
            self._run.is_unsaved = True
        self._attempt.on_progress()
        return is_in_time

    def _count_launches(self) -> None:
        self._run.kernel_launches = self._earlier_launches + self.monitor.events.launch_count()

    def _keep_facts(self) -> None:
        """Add to the run what the monitor knows, beyond the outcomes of the tests."""
        run = self._run
        monitor = self.monitor
        if monitor.tests.of_all_shares and not run.collection:
            # Shards whose hashes differ have divided different tests, so some test may have run in none of them.
            lines = sorted(map(run.job.public_id, monitor.tests.of_all_shares))
            lines += sorted(f"{shard} {run.job.public_id(test)}" for test, shard in run.job.dealt.items())
            run.collection = hashlib.sha256("\n".join(lines).encode(errors="replace")).hexdigest()[:16]
        run.steps = monitor.exits.step_count
        run.leftovers |= monitor.activity.leftovers
        run.with_workloads |= monitor.activity.with_workloads
        run.measured |= monitor.activity.measured
        run.may_hide_a_status |= monitor.pytests.may_hide_a_status
        run.agent_reached |= bool(monitor.activity.pids)
        run.flashinfer_imported |= bool(monitor.activity.flashinfer_files)
        run.modules |= monitor.activity.modules
        self._count_launches()

    def _subject(self) -> str:
        """Return what the progress display says is running."""
        job = self._run.job
        chosen = self._attempt.chosen_tests
        if chosen and len(chosen) == 1:
            subject = job.public_id(chosen[0])
        elif job.kind == "command":
            subject = shlex.join(self._command.argv)
        else:
            subject = job.name
        if self._run.restarts:
            subject += f", restart {self._run.restarts}"
        return subject

    def _show_progress(self, show: Update) -> None:
        total = len(self._run.results)
        done = min(self._earlier_tests + self.monitor.tests.ended_count, total)
        status = f"{done} of {plural(total, 'test')}" if total else "collecting"
        building = self.monitor.activity.building
        if building:
            status += f", building {shorten(building[-1], 40)}"
        show(done, total or None, status)
