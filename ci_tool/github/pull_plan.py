"""Plans a pull request's run. Its files are read through the API, as data, and never checked out."""

import contextlib
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from ci_tool.base import suites
from ci_tool.base.errors import NotInstallable, NotListed, UsageError
from ci_tool.base.progress import Progress
from ci_tool.base.wheel_options import WheelOptions
from ci_tool.config.project import FOLDER, SUFFIXES
from ci_tool.config.settings import load_settings, with_settings
from ci_tool.envs.lookup import identify
from ci_tool.github.grammar import BotCommand
from ci_tool.github.model import PullRequest
from ci_tool.github.pull_pins import CommitFiles, WheelRequest, pins_elsewhere, requested_wheel, untested_pin_changes
from ci_tool.github.repository import Repository
from ci_tool.report.model import WheelInfo
from ci_tool.run.request import NO_BASELINE
from ci_tool.workflow.placement import OnProjectRunners
from ci_tool.workflow.plan import Plan
from ci_tool.workflow.plan_inputs import set_rules_and_waivers, set_wheel
from ci_tool.workflow.planning import make_plan


@dataclass(frozen=True)
class _Candidate:
    """The wheel that is tested, and what led to it."""

    wheel: WheelInfo
    from_comment: WheelRequest | None  # the value of --flashinfer, which wins
    from_head: WheelRequest | None  # None if the head does not name FlashInfer, or its pin cannot be read

    @property
    def request(self) -> WheelRequest:
        """What was resolved to this wheel."""
        return self.from_comment or self.from_head or WheelRequest()


def plan_pull(command: BotCommand, pull: PullRequest, repository: Repository, index_url: str | None) -> Plan:
    """Take the stages from the base branch, the wheel from the head, and the baseline from the base branch's pin."""
    # The base is read by its branch's name. The commit that GitHub gives for it lags behind, and a waiver that was
    # merged today must count.
    base = CommitFiles.at(repository, pull.base_ref)
    head = CommitFiles.at(repository, pull.head_sha, like=base)
    with tempfile.TemporaryDirectory(prefix="ci-tool-") as folder, contextlib.chdir(folder):
        _download_configuration(repository, base, pull.base_ref)
        _create_placeholders(head)
        settings = load_settings(None)
        plan = make_plan(None, command.stage_filter, None, settings, OnProjectRunners(settings))
        set_rules_and_waivers(plan, None)
    plan.commit = pull.head_sha
    plan.is_pull_request = True
    plan.pin_file = settings.pin_file
    plan.gate = "all"  # the baseline runs this pull request's code too, so its own faults would look pre-existing

    # No project, since its files are not on this machine.
    options = replace(with_settings(WheelOptions(index_url=index_url), settings), project=None)
    candidate = _choose_candidate(plan, head, command.flashinfer, options)
    plan.partial += untested_pin_changes(head, base, plan.pin_file, candidate.wheel.version)
    if candidate.from_head is None and not plan.partial:
        plan.partial += pins_elsewhere(head, candidate.wheel.version)

    try:
        _use_base_pin_as_baseline(plan, base, branch=pull.base_ref, candidate=candidate, options=options)
    except (UsageError, NotListed, NotInstallable) as error:  # this pull request may be what mends it
        plan.warnings.append(f"The pin of {pull.base_ref} is no baseline: {error.message}.")
    plan.baseline = _effective_baseline(plan.baseline, candidate)
    return plan


def _download_configuration(repository: Repository, base: CommitFiles, branch: str) -> None:
    """Copy the base branch's settings, workflows, rules and waivers into the working folder."""
    for path in base.blobs:
        if path.startswith(f"{FOLDER}/") and PurePosixPath(path).suffix in SUFFIXES:
            data = repository.file(path, branch)  # this refuses `..`, so it comes before the path is used here
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_bytes(data or b"")


def _create_placeholders(head: CommitFiles) -> None:
    """Make empty files for the head's code in folders that are named like built-in suites.

    Planning looks at the working folder to see whether a suite's name also means a folder of the project's.
    """
    for path in map(Path, head.blobs):
        if path.suffix == ".py" and path.parts[0] in suites.NAMES and ".." not in path.parts:
            with contextlib.suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch()


def _choose_candidate(plan: Plan, head: CommitFiles, comment_spec: str | None, options: WheelOptions) -> _Candidate:
    """Put the comment's wheel into the plan, or else the head's. Testing another than the head's makes it partial."""
    if comment_spec is None:
        from_head = requested_wheel(head, plan.pin_file)
        wheel = _set_candidate(plan, from_head or WheelRequest(), options)
        return _Candidate(wheel, from_comment=None, from_head=from_head)

    from_comment = WheelRequest(comment_spec)
    try:
        from_head = requested_wheel(head, plan.pin_file)
    except UsageError as error:
        wheel = _set_candidate(plan, from_comment, options)
        plan.partial.append(f"the wheel is {comment_spec}, and the pull request's own is not known: {error.message}")
        return _Candidate(wheel, from_comment=from_comment, from_head=None)
    wheel = _set_candidate(plan, from_comment, options)
    wanted = from_head or WheelRequest()
    if from_comment != wanted and _resolve(wanted, options) != wheel.version:
        plan.partial.append(f"the wheel is {comment_spec}, and the pull request asks for {wanted}")
    return _Candidate(wheel, from_comment=from_comment, from_head=from_head)


def _use_base_pin_as_baseline(
    plan: Plan, base: CommitFiles, *, branch: str, candidate: _Candidate, options: WheelOptions
) -> None:
    """If the base branch names FlashInfer, make its wheel the baseline, so that a version bump tests the bump."""
    from_base = requested_wheel(base, plan.pin_file)
    if from_base is None:
        return
    if candidate.from_head is None:
        plan.partial.append(f"{branch} asks for FlashInfer {from_base}, and no pin is read at the head")
    if from_base == candidate.from_head and candidate.from_comment is None:
        plan.baseline = NO_BASELINE
    else:
        plan.baseline = _resolve(from_base, options)


def _effective_baseline(baseline: str | None, candidate: _Candidate) -> str:
    """Fill in the default baseline, and drop one that is the candidate itself."""
    if baseline is None:
        baseline = "release" if candidate.wheel.nightly_date else NO_BASELINE
    if baseline == candidate.wheel.version or WheelRequest(baseline) == candidate.request:
        return NO_BASELINE
    return baseline


def _set_candidate(plan: Plan, request: WheelRequest, options: WheelOptions) -> WheelInfo:
    """Resolve a wheel, and make it the plan's candidate."""
    set_wheel(plan, replace(options, flashinfer=request.spec, within=request.within), Progress())
    assert plan.candidate
    return plan.candidate


def _resolve(request: WheelRequest, options: WheelOptions) -> str:
    """Return the version or URL that a project's pin comes to today. Only `release` has to be looked up."""
    if request.spec != "release":
        return request.spec
    return identify(replace(options, flashinfer=request.spec, within=request.within), Progress()).wheel.version
