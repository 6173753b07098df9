"""Makes a script for each of upstream's regressions in a built-in case, and keeps it only if it shows that failure."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ci_tool.agent.protocol import EnvVar, Step
from ci_tool.base.errors import CiToolError
from ci_tool.base.resources import SUITES
from ci_tool.report.model import Script
from ci_tool.run.execution.attempt import Attempt
from ci_tool.run.execution.results import Fault, JobRun, Result
from ci_tool.run.experiments.baseline import Baseline, BaselineSource
from ci_tool.run.experiments.job_tests import JobTest
from ci_tool.run.experiments.sameness import has_the_same_words
from ci_tool.run.jobs import TestJob
from ci_tool.run.runner import Runner
from ci_tool.run.scripts.drafts import Draft, NoScript, drafts_from
from ci_tool.run.scripts.slicing import read_steps
from ci_tool.run.test_id import PytestId, TestId, TestItem

_MOST_CAUSES = 5
_SECONDS = 300  # for all the scripts of a round
_AS_A_TEST = TestItem(str(SUITES / "run_script.py"), "test_script")


@dataclass(frozen=True)
class Example:
    """One fault of a built-in case, which stands for its cause."""

    test: JobTest
    fault: Fault

    def attach(self, script: Script) -> None:
        """Store the script with the fault, from where the report takes it."""
        faults = self.test.result.faults
        faults[faults.index(self.fault)] = replace(self.fault, script=script)


def examples_in(runs: Sequence[JobRun]) -> list[Example]:
    """Return the first built-in case of each cause that will get a bug report. The largest cause comes first."""
    by_cause: dict[object, list[Example]] = defaultdict(list)
    for run in runs:
        for test in run.with_outcome("failed"):
            for fault in run.results[test].unwaived:
                is_reported = fault.owner == "upstream" and fault.attribution.comparison == "regression"
                if is_reported and run.job.kind == "built-in" and isinstance(test, PytestId):
                    by_cause[fault.finding.cause].append(Example(JobTest(run, test), fault))
    return [examples[0] for examples in sorted(by_cause.values(), key=len, reverse=True)]


def add_scripts(examples: Sequence[Example], runner: Runner, source: BaselineSource) -> None:
    """Give each example a script, or the reason why it has none. `runner` is the candidate's."""
    baseline = source.prepare()
    if not isinstance(baseline, Baseline):
        return
    maker = ScriptMaker(runner, runner.on_other_wheel(baseline.target), deadline=time.monotonic() + _SECONDS)
    for number, example in enumerate(examples):
        run = example.test.run
        script = Script(
            test=run.name_of(example.test.id),
            level=run.level.name,
            arch=run.arch,
            baseline=baseline.facts.wheel.version,
        )
        try:
            if number >= _MOST_CAUSES:
                raise NoScript(f"A run makes scripts only for its {_MOST_CAUSES} largest causes.")
            example.attach(script.model_copy(update={"code": maker.confirmed_script(example)}))
        except NoScript as obstacle:
            example.attach(script.model_copy(update={"obstacle": str(obstacle)}))
        except Exception as error:  # whatever goes wrong here, the run keeps its verdict
            reason = error.message if isinstance(error, CiToolError) else type(error).__name__
            run.warnings.append(f"No script could be made from {script.test}: {reason}")
            example.attach(script.model_copy(update={"obstacle": "ci-tool met an error while it made one."}))


def shows_the_fault(result: Result, draft: Draft, fault: Fault) -> bool:
    """Return whether a script has failed as the case did: in the same check, or else with the same message."""
    evidences = [found.finding.evidence for found in result.faults]
    if draft.claim:
        return draft.claim in fault.finding.evidence and any(draft.claim in evidence for evidence in evidences)
    return any(has_the_same_words(evidence, fault.finding.evidence) for evidence in evidences)


@dataclass(frozen=True)
class ScriptMaker:
    """Records cases, and tries scripts. Without a GPU, each of its processes is a fork of a wheel's probe."""

    candidate: Runner
    baseline: Runner
    deadline: float  # on the clock of `time.monotonic`

    def confirmed_script(self, example: Example) -> str:
        """Return a script that fails on the candidate as the example did, and passes on the baseline."""
        if example.fault.shows_when_timed:
            raise NoScript("The failure shows only when the case is timed.")
        if example.fault.finding.category == "timeout":
            raise NoScript("The failure is a hang, so trying a script would take as long again.")
        job = example.test.run.job
        obstacle = "The one that ci-tool made did not fail as the case does."
        for draft in drafts_from(self.steps_of(job, example.test.id)):
            if not shows_the_fault(self.try_script(draft, job, self.candidate), draft, example.fault):
                continue
            if self.try_script(draft, job, self.baseline).outcome == "passed":
                return draft.code
            obstacle = "The one that ci-tool made did not pass on the version that works."
        raise NoScript(obstacle)

    def steps_of(self, job: TestJob, test: TestId) -> list[Step]:
        """Run one case alone on the candidate, and return what it did."""
        file = self.candidate.processes.target.cache.scratch() / "steps.jsonl"
        file.touch()
        self._run(self.candidate, job, test, {EnvVar.STEPS: str(file), EnvVar.STEPS_OF: str(SUITES)})
        return read_steps(file)

    def try_script(self, draft: Draft, job: TestJob, runner: Runner) -> Result:
        """Run a script at the level of a job, and return how it ended."""
        file = runner.processes.target.cache.scratch() / "repro.py"
        file.write_text(draft.code, encoding="utf-8")
        of_the_script = replace(job, arguments=(_AS_A_TEST.key,), pytest_options=(), keywords=None)
        return self._run(runner, of_the_script, _AS_A_TEST, {EnvVar.SCRIPT: str(file)}).result_of(_AS_A_TEST)

    def _run(self, runner: Runner, job: TestJob, test: TestId, variables: dict[str, str]) -> JobRun:
        attempt = Attempt("script", [test], variables=variables, ends_by=self.deadline)
        self._check_the_time(attempt.deadline(job))
        # The candidate's waivers may be for any test, and a script's failure has to show.
        run = runner.on_other_wheel(runner.processes.target).run_attempt(job, attempt)
        self._check_the_time(attempt.deadline(job))
        return run

    def _check_the_time(self, deadline: float) -> None:
        if time.monotonic() > deadline:
            raise NoScript("The run's time for scripts was used up.")
