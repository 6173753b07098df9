"""One run, from a spec to a verdict.

    resolve -> install -> import -> test -> rerun -> baseline -> time -> scripts -> build the report -> decide

Each step takes what it needs and returns a value, which this file keeps in the RunState. The tests and the experiments
write into the JobRuns of a Round as they go. The report is built from that state alone: at the end, at each checkpoint,
and when an error or a signal cuts the run short.
"""

import contextlib
from collections.abc import Iterator, Sequence

from ci_tool.base.errors import CannotTest, ExitCode, SetupFailure
from ci_tool.base.progress import Progress
from ci_tool.envs.resolution import Resolution
from ci_tool.report.finalize import with_error
from ci_tool.report.model import Report
from ci_tool.report.output import Output
from ci_tool.run import default_run
from ci_tool.run.api_changes import find_api_changes
from ci_tool.run.context import RunContext, open_context
from ci_tool.run.experiments import unproven
from ci_tool.run.experiments.baseline import BaselineSource
from ci_tool.run.experiments.compare import compare_with_baseline
from ci_tool.run.experiments.failed_start import FailedStart, compare_start
from ci_tool.run.experiments.job_tests import JobTest, take_at_a_limit, take_failed, take_skipped
from ci_tool.run.experiments.rerun import rerun
from ci_tool.run.experiments.retry import retry_import
from ci_tool.run.kernels.setup import prune_store, summarize_builds
from ci_tool.run.prepare import Installation, PreparedTarget, install, prepare_target, resolve
from ci_tool.run.request import NO_BASELINE, RunRequest
from ci_tool.run.rounds import Round
from ci_tool.run.scripts.making import add_scripts, examples_in
from ci_tool.run.spare_imports import can_import_ahead
from ci_tool.run.speed.baseline_modules import build_for_a_gpu_job, warn_of_unlike_compilers
from ci_tool.run.speed.comparison import NoWorkload, compare_speed, require_a_baseline
from ci_tool.run.state import RunState, build_report
from ci_tool.run.verdict import decide, with_decision, would_pass


def run(request: RunRequest, output: Output, progress: Progress, *, header: Report | None = None) -> Report:
    """Test the wheel that the request names, and return the report. A shard's `header` has what its plan says.

    A wheel that cannot be installed or imported gives a report too. Every other error is raised, as is CannotTest if
    the tests could not judge the wheel. `run_and_report` then gets the report so far from `output`.
    """
    state = RunState(request, header or Report())
    output.follow(lambda: build_report(state))
    try:
        with open_context(request, output, progress, warn=state.warnings.append) as context:
            installation = _install_candidate(context, state)
            prepared = _test_at_one_level(context, installation, state)
            if _goes_on_to_the_emulator(context, state):
                _test_smoke_on_the_emulator(context, installation, prepared, state)
    except SetupFailure as error:
        return with_error(build_report(state), error)
    report = build_report(state)
    return with_decision(report, decide(report, state.standings))


def _install_candidate(context: RunContext, state: RunState) -> Installation:
    with _examining_a_failed_start(context, None, state), state.timed("resolve"):
        log = context.output.log("install")
        resolution = resolve(context, context.request.wheel, log=log, on_facts=state.note_wheel)
    if context.request.speed.compare_speed and context.request.speed.is_required:
        require_a_baseline(BaselineSource(context, state.candidate, resolution.recipe))
    with _examining_a_failed_start(context, resolution, state), state.timed("install"):
        return install(context, resolution)


def _test_at_one_level(context: RunContext, installation: Installation, state: RunState) -> PreparedTarget:
    """Do one round: import the wheel, run the jobs, and examine what failed."""
    resolution = installation.resolution
    prepared = _import_candidate(context, installation, state)
    round_ = Round(context, prepared, resolution.wheel.version)
    state.rounds.append(round_)
    _run_jobs(round_, state)
    source = BaselineSource(context, state.candidate, resolution.recipe)
    _examine_failures(round_, source, state)
    # A script stops at its first failure. If that one is let through, its later steps still have to run.
    while unfinished := round_.take_unfinished():
        with state.timed("test"):
            round_.finish(unfinished)
        _examine_failures(round_, source, state)
    round_.require_a_matching_test()
    if context.request.speed.has_workloads and context.level.builds and context.needs.hands_over:
        round_.save()
        with state.timed("baseline"):
            state.warnings += build_for_a_gpu_job(round_.runs, round_.runner, source)
    if context.request.speed.compare_speed:
        _compare_speed(round_, source, state)
    _make_scripts(round_, source, state)
    prune_store(prepared.target, context.request)
    return prepared


def _import_candidate(context: RunContext, installation: Installation, state: RunState) -> PreparedTarget:
    warn = state.warnings.append

    def prepare() -> PreparedTarget:
        return prepare_target(context, installation, log_name="probe", on_import=state.note_import, warn=warn)

    with _examining_a_failed_start(context, installation.resolution, state), state.timed("probe"):
        return retry_import(prepare, context.request.policy.retries, warn)


def _run_jobs(round_: Round, state: RunState) -> None:
    """Run each job once. The modules that were built are counted even if that is cut short."""
    try:
        with state.timed("test"):
            round_.run_jobs()
        # A run at the compile level builds after its tests, so only now has it got beyond the host level.
        state.level = round_.context.level.name
    finally:
        builder = round_.prepared.target.builder
        if builder:
            builds = summarize_builds(builder, round_.runner.tally.not_compiled)
            state.kernels = builds.counts
            state.warnings += builds.warnings
            state.split_last_step("compile", round_.runner.tally.seconds)


def _examine_failures(round_: Round, source: BaselineSource, state: RunState) -> None:
    """Run what failed again, and then on the baseline. Tests that skipped themselves run there too."""
    policy = round_.context.request.policy
    doubtful = unproven.take_set_aside(round_.runs)
    if doubtful and policy.baseline != NO_BASELINE:
        with state.timed("baseline"):
            unproven.bring_back(doubtful, round_.runner, source, on_baseline=state.note_baseline)
    failed = take_failed(round_.runs)
    # The faults of the machine have had their retries, and get no reruns.
    if policy.reruns and any(not test.result.is_the_machines_fault for test in failed):
        _import_ahead(round_, failed, source, state)
        with state.timed("rerun"):
            rerun(failed, round_.runner, policy.reruns)
        round_.save()
    round_.runner.spare_imports.close()
    skipped = take_skipped(round_.runs)
    at_a_limit = take_at_a_limit(round_.runs)
    if (failed or skipped or at_a_limit) and policy.baseline != NO_BASELINE:
        with state.timed("baseline"):
            compare_with_baseline(failed, skipped, at_a_limit, round_.runner, source, on_baseline=state.note_baseline)
        for job_run in round_.runs:  # a case that fails only after others has now met them on the baseline too
            unproven.set_aside(job_run)
    _find_api_changes(round_, source, state)


def _find_api_changes(round_: Round, source: BaselineSource, state: RunState) -> None:
    """Read the wheels' source for the changes that the failures come from, since those make them one cause."""
    faults = [fault for job_run in round_.runs for result in job_run.results.values() for fault in result.unwaived]
    found = find_api_changes(
        {fault.finding.evidence for fault in faults},
        baseline=source.installed_package,
        candidate=round_.prepared.target.environment.flashinfer_file.parent,
    )
    state.api_changes = {**found, **state.api_changes}
    round_.waive_by_change(state.api_changes)


def _compare_speed(round_: Round, source: BaselineSource, state: RunState) -> None:
    round_.save()
    with state.timed("speed"):
        obstacle = compare_speed(round_.runs, round_.runner, source, on_baseline=state.note_baseline)
    request = round_.context.request
    if isinstance(obstacle, NoWorkload) and request.shard:  # the workflow's other shards may have some
        state.warnings.append(f"In {request.shard.name}, {obstacle.message}.")
    elif obstacle and request.speed.is_required:
        state.speed_obstacle = obstacle
    elif obstacle:
        state.warnings.append(f"Not tested: {obstacle.message}.")
    else:
        state.warnings += warn_of_unlike_compilers(round_.prepared.target, source)


def _make_scripts(round_: Round, source: BaselineSource, state: RunState) -> None:
    """Make the scripts for the bug reports. This comes last, so that it takes no time from what decides the verdict."""
    examples = examples_in(round_.runs)
    if examples and not round_.context.request.policy.is_trial:
        round_.save()
        with state.timed("script"):
            add_scripts(examples, round_.runner, source)


def _import_ahead(round_: Round, failed: Sequence[JobTest], source: BaselineSource, state: RunState) -> None:
    """Begin the imports that the experiments on built-in tests need, so that they run side by side."""
    policy = round_.context.request.policy
    target = round_.prepared.target
    if not any(can_import_ahead(test.run.job, target) for test in failed):
        return
    round_.runner.spare_imports.begin(target, policy.reruns)
    if policy.baseline != NO_BASELINE:  # a built-in test goes to the baseline whatever its reruns show
        with state.timed("baseline"):
            source.begin()


def _goes_on_to_the_emulator(context: RunContext, state: RunState) -> bool:
    """Whether this is the default run on a machine without a GPU, and nothing has ended it."""
    if context.level.on_gpu or not default_run.names_nothing(context.request):
        return False
    return context.request.policy.disable_fail_fast or would_pass(build_report(state), state.standings)


def _test_smoke_on_the_emulator(
    host: RunContext, installation: Installation, prepared: PreparedTarget, state: RunState
) -> None:
    prepared.target.forks.close()  # which frees a whole import of torch before the builds start
    try:
        context = default_run.smoke_context(host, prepared)
    except CannotTest as error:
        state.warnings.append(f"The smoke suite was not run on the emulator: {error.message}. {error.hint}")
        return
    _test_at_one_level(context, installation, state)


@contextlib.contextmanager
def _examining_a_failed_start(context: RunContext, resolution: Resolution | None, state: RunState) -> Iterator[None]:
    """Keep a failure to install or import the wheel, and see whether the baseline has it too."""
    try:
        yield
    except SetupFailure as error:
        state.failed_start = FailedStart.of(error, context.request)
        is_the_wheels_fault = error.exit_code == ExitCode.FAILED and state.wheel.wheel is not None
        if is_the_wheels_fault and context.request.policy.baseline != NO_BASELINE:
            with state.timed("baseline"):
                source = BaselineSource(context, state.candidate, resolution.recipe if resolution else None)
                state.failed_start = compare_start(state.failed_start, source)
            state.baseline = state.failed_start.baseline or state.baseline
        raise
