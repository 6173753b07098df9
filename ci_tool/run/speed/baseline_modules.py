"""At the compile level, builds the baseline's modules for the workloads, so that a GPU job can time both wheels.

That job may have no compilers. If it has, they may not be those that built the candidate's modules, and a difference in
speed could then be theirs.
"""

from collections.abc import Sequence

from ci_tool.base.errors import CiToolError, to_user_error
from ci_tool.run.execution.results import JobRun
from ci_tool.run.experiments.baseline import BaselineSource, NoBaseline, UnusableBaseline
from ci_tool.run.experiments.baseline_runs import run_on_baseline
from ci_tool.run.runner import Runner
from ci_tool.run.speed.comparison import tests_with_workloads
from ci_tool.run.target import Target

_NOT_BUILT = "The baseline's modules were not all built for the comparison of speed"


def build_for_a_gpu_job(runs: Sequence[JobRun], runner: Runner, source: BaselineSource) -> list[str]:
    """Run the tests with workloads once on the baseline, which builds their modules. Return warnings, and fail none."""
    tests = tests_with_workloads(runs)
    if not tests:
        return []
    baseline = source.prepare()
    if isinstance(baseline, UnusableBaseline):
        if isinstance(baseline.error, NoBaseline):  # the GPU job will say so
            return []
        return [f"{_NOT_BUILT}: {to_user_error(baseline.error).message}"]
    retries = source.context.request.policy.retries
    try:
        results = list(run_on_baseline(tests, runner.on_other_wheel(baseline.target), retries=retries))
    except (CiToolError, OSError) as error:
        return [f"{_NOT_BUILT}: {to_user_error(error).message}"]
    for test, old in results:
        if old.result.outcome in ("failed", "not-run"):
            reason = old.result.detail or "it did not run"
            return [f"{_NOT_BUILT}. {test.run.name_of(test.id)} did not pass there: {reason}"]
    return []


def warn_of_unlike_compilers(candidate: Target, source: BaselineSource) -> list[str]:
    """Return a warning if a GPU job has timed the baseline with modules from other compilers than the candidate's."""
    baseline = source.prepare()
    if not candidate.level.on_gpu or isinstance(baseline, UnusableBaseline):
        return []
    ours, theirs = _compilers_of(candidate), _compilers_of(baseline.target)
    if not ours or theirs <= ours:
        return []
    return [
        f"The baseline's modules come from {min(theirs - ours)}, and this wheel's from {min(ours)}, so a change in the "
        "time of a kernel may be the compilers'. Give the compile run --compare-speed too, and it builds both."
    ]


def _compilers_of(target: Target) -> set[str]:
    assert target.builder
    outcomes = target.builder.outcomes().values()
    return {outcome.compilers for outcome in outcomes if outcome.compilers and outcome.how != "failed"}
