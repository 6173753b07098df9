"""Runs all the jobs at one level. Most runs have one such round, and the default run without a GPU has two."""

from dataclasses import replace

from ci_tool.config.waivers import WaiverScope
from ci_tool.run.api_changes import ApiChanges
from ci_tool.run.context import RunContext
from ci_tool.run.execution.attempt import Attempt
from ci_tool.run.execution.completeness import incomplete_reason
from ci_tool.run.execution.kernel_duty import check_kernel_duty
from ci_tool.run.execution.process_runner import ProcessRunner
from ci_tool.run.execution.restarts import RESTARTS_HINT
from ci_tool.run.execution.results import AbortReason, JobRun
from ci_tool.run.execution.unfinished import job_past_its_failures
from ci_tool.run.experiments import unproven
from ci_tool.run.experiments.retry import retry
from ci_tool.run.jobs import TestJob
from ci_tool.run.keywords import NoTestMatches
from ci_tool.run.prepare import PreparedTarget
from ci_tool.run.runner import Runner
from ci_tool.run.spare_imports import can_import_ahead
from ci_tool.run.test_id import PytestId
from ci_tool.run.verdict import has_no_case_here
from ci_tool.run.waiving import WaiverSet


class Round:
    """The jobs of one level. `runs` is filled while they run, so that a checkpoint has each test that has ended."""

    def __init__(self, context: RunContext, prepared: PreparedTarget, version: str) -> None:
        """`version` is the candidate's, which decides the waivers that apply."""
        self.context = context
        self.prepared = prepared
        self.runs: list[JobRun] = []
        scope = WaiverScope(version, _card_names(context), prepared.arch)
        self.waivers = WaiverSet(context.waivers, scope, context.level, context.rules)
        processes = ProcessRunner(
            target=prepared.target,
            rules=context.rules,
            is_waived=self.waivers.is_waived,
            max_restarts=context.request.policy.max_restarts,
            output=context.output,
            progress=context.progress,
        )
        self.runner = Runner(processes, gpus=prepared.gpus)

    def run_jobs(self) -> None:
        """Run each job once, with retries for the faults of the machine."""
        for job in self.context.jobs:
            tests = self._chosen_tests(job)
            if tests is None or len(tests) > 0:
                self._run_job(job, tests)

    def require_a_matching_test(self) -> None:
        """Raise if -k has left no test that runs. Call it once the baseline has shown which skips are failures."""
        keywords = self.context.request.tests.keywords
        if keywords and all(map(has_no_case_here, self.runs)):
            raise NoTestMatches(keywords)

    def waive_by_change(self, changes: ApiChanges) -> None:
        """Apply the waivers that name these changes to the API, whichever way a test has met them."""
        self.waivers = replace(self.waivers, api_changes=changes)
        if changes:
            for run in self.runs:
                self.waivers.apply_again(run)

    def take_unfinished(self) -> JobRun | None:
        """Return the next run that has to go on past its failures, which are let through but may have hidden others.

        Its job is replaced by one that leaves those failures out. That counts as a restart, and a run that has used
        up its restarts is given up instead.
        """
        policy = self.context.request.policy
        for run in self.runs:
            job = job_past_its_failures(run, policy.gate)
            if job is None:
                continue
            run.job = job
            run.restarts += 1
            if run.restarts <= policy.max_restarts:
                return run
            run.abort_reason = AbortReason(f"stage {job.name} was not run to its end", RESTARTS_HINT)
        return None

    def finish(self, run: JobRun) -> None:
        """Run once more a job that `take_unfinished` has returned, and add the new results to those that it has."""
        self.runner.run(run, Attempt(on_progress=self._save_if_due))
        retry(run, self.runner, self.context.request.policy.retries)

    def save(self) -> None:
        """Write the results so far. What is on disk is all that a SIGKILL leaves."""
        for run in self.runs:
            run.is_unsaved = False
        self.context.output.checkpoint()

    def _chosen_tests(self, job: TestJob) -> list[PytestId] | None:
        """Return None if the whole job is to run, or else the tests that a bisection has chosen, which may be none."""
        only = self.context.request.tests.only
        if only is None:
            return None
        chosen = only.get(job.name, ())
        if chosen is None or job.name in chosen:  # a failure outside any test goes by the job's name
            return None
        return job.parse_public_ids(chosen)

    def _run_job(self, job: TestJob, tests: list[PytestId] | None) -> None:
        run = self.runner.processes.new_run(job)
        run.arch = self.prepared.arch
        self.runs.append(run)
        self.runner.run(run, Attempt(only=tests, on_progress=self._while_a_job_runs))
        if _has_no_matching_test(run):
            self.runs.remove(run)
            return
        self.save()
        retry(run, self.runner, self.context.request.policy.retries)
        if not self.context.request.policy.is_trial:  # a bisection knows already that an earlier wheel passes
            unproven.set_aside(run)
        check_kernel_duty(run, self.waivers.is_waived)
        self._stop_if_the_wheel_was_missed(run)

    def _stop_if_the_wheel_was_missed(self, run: JobRun) -> None:
        """End the run after a job that never imported FlashInfer, since no later job can make it pass."""
        if not run.missed_the_wheel or has_no_case_here(run):
            return
        if any(other.with_outcome("failed", "waived") for other in self.runs):
            return  # a failure is still worth examining
        reason = incomplete_reason(run)
        if reason:
            raise reason

    def _while_a_job_runs(self) -> None:
        """Save the results, and from the first failure on, get ready for the reruns."""
        self._save_if_due()
        target = self.prepared.target
        # The user's own tests may measure time or change the environment, so nothing runs beside them.
        if not all(can_import_ahead(job, target) for job in self.context.jobs):
            return
        if any(unproven.counted_failures(run) for run in self.runs):
            self.runner.spare_imports.begin_on_idle_cores(target, self.context.request.policy.reruns)

    def _save_if_due(self) -> None:
        has_news = any(run.is_unsaved for run in self.runs)
        if has_news and self.context.output.can_afford_a_checkpoint:
            self.save()


def _has_no_matching_test(run: JobRun) -> bool:
    """Whether the job's pytest ran to its end, and -k had left it nothing."""
    return bool(run.job.keywords) and run.has_ended_cleanly and not run.results


def _card_names(context: RunContext) -> list[str]:
    """Return the names that a waiver's `gpu` is compared with: the real cards, and the type that the stage names."""
    names: list[str] = []
    if context.level.on_gpu:
        names += context.machine.gpus
    shard = context.request.shard
    if shard and shard.gpu:
        names.append(shard.gpu)
    return names
