"""Compares a workflow's stages with the files on disk, to find missing files, ambiguous suites and forgotten tests."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ci_tool.base import suites
from ci_tool.base.errors import UsageError
from ci_tool.base.yaml_document import ConfigIssue
from ci_tool.config.stages import WorkflowStage
from ci_tool.config.workflows import Workflow
from ci_tool.run.jobs import BUILT_IN_PREFIX, parse_suite

PATH_HINT = "Give it from the project's root."
_DEFAULT_SUITE_FOLDER = "suites"
_LONGEST_FILE_NAME = 254  # Path.exists may raise for a longer word


@dataclass(frozen=True)
class ShadowedSuite:
    """The warning for a suite name under which the project's own tests hide the built-in ones."""

    message: str
    hint: str


@dataclass(frozen=True)
class ForgottenTests:
    """The test files that no stage runs."""

    in_suite_folders: list[ConfigIssue]  # the project has said that every file there is meant to run
    beside_a_suite: list[ConfigIssue]  # these only share a folder with a file that a stage runs


@dataclass(frozen=True)
class _StageIssue:
    """A mistake in one stage."""

    keys: tuple[str | int, ...]  # from the stage to the value at fault
    message: str
    hint: str


def canonical_suite_name(name: str) -> str:
    """Return one name for all the spellings of a suite, such as `rope` and `builtin:rope`."""
    try:
        return parse_suite(name).name
    except UsageError:
        return name


def runs_built_in_tests(stage: WorkflowStage) -> bool:
    """Whether any of a stage's suites is a built-in one, or a part of one."""
    return any(canonical_suite_name(name).partition("/")[0] in suites.NAMES for name in stage.suites)


def shadowed_suite(name: str) -> ShadowedSuite | None:
    """Return what to tell the user if the project's tests take the place of the built-in suite of this name."""
    looks_built_in = name.partition("/")[0] in suites.NAMES
    if not looks_built_in or canonical_suite_name(name) != f"./{name}":
        return None
    return ShadowedSuite(
        f"{name} means the project's own tests, and the built-in ones of that name do not run",
        f"Write ./{name} or {BUILT_IN_PREFIX}{name}.",
    )


def stage_warnings(workflow: Workflow) -> Iterator[ConfigIssue]:
    """Yield each place at which a workflow may mean a built-in suite, and gets the project's tests."""
    for number, stage in enumerate(workflow.written_stages):
        for position, name in enumerate(stage.suites):
            shadowed = shadowed_suite(name)
            if shadowed:
                yield workflow.document.issue_at(
                    ("stages", number, "suites", position), shadowed.message, shadowed.hint
                )


def stage_errors(workflow: Workflow) -> Iterator[ConfigIssue]:
    """Yield an error for each suite or file that does not exist, and for suites that would run a test twice."""
    for number, stage in enumerate(workflow.written_stages):
        for issue in (*_suite_issues(stage), *_missing_files(stage)):
            yield workflow.document.issue_at(("stages", number, *issue.keys), issue.message, issue.hint)


def forgotten_tests(workflows: Sequence[Workflow], suite_folders: Sequence[str]) -> ForgottenTests:
    """Find the test files that no stage of any workflow runs."""
    run_paths = {path for workflow in workflows for stage in workflow.stages for path in _paths_run_by(stage)}

    in_suite_folders: list[Path] = []
    for folder in suite_folders or [_DEFAULT_SUITE_FOLDER]:
        in_suite_folders += Path(folder).rglob("*.py")

    root = Path.cwd().resolve()
    neighbours: list[Path] = []
    for path in run_paths:
        if path.is_file() and path.is_relative_to(root):
            neighbours += [file.relative_to(root) for file in path.parent.glob("*.py")]

    return ForgottenTests(
        in_suite_folders=_tests_not_run(in_suite_folders, run_paths),
        beside_a_suite=_tests_not_run(set(neighbours).difference(in_suite_folders), run_paths),
    )


def _suite_issues(stage: WorkflowStage) -> Iterator[_StageIssue]:
    """Yield the stage's suites that do not exist, and then those that overlap."""
    targets: dict[str, Sequence[str]] = {}  # the paths and test ids that pytest gets, by suite
    for position, name in enumerate(stage.suites):
        try:
            suite = parse_suite(name)
        except UsageError as error:  # its own message is about the flag --suite
            message = f"{name!r} is neither a built-in suite nor an existing path"
            yield _StageIssue(("suites", position), message, error.hint)
        else:
            targets[suite.name] = suite.arguments

    # Smoke takes only the marked tests of its folders, so another suite can overlap it without being part of it.
    smoke_targets = targets.pop(suites.SMOKE, ())
    for inner, outer in itertools.permutations(targets, 2):
        if _contains_any(targets[outer], targets[inner]):
            yield _StageIssue(("suites",), f"{inner} is part of {outer}", "Remove one of the two.")
    if any(_contains_any(smoke_targets, others) for others in targets.values()):
        yield _StageIssue(("suites",), "smoke repeats tests of the other suites", "Remove it.")


def _contains_any(outer_targets: Sequence[str], inner_targets: Sequence[str]) -> bool:
    """Whether one of the inner paths or test ids is one of the outer ones, or lies within one."""
    for outer, inner in itertools.product(outer_targets, inner_targets):
        # A folder holds files, a file or a class holds tests, and a test holds its cases.
        if inner == outer or inner.startswith((f"{outer}/", f"{outer}::", f"{outer}[")):
            return True
    return False


def _missing_files(stage: WorkflowStage) -> Iterator[_StageIssue]:
    if stage.impact and not Path(stage.impact).exists():
        yield _StageIssue(("impact",), f"{stage.impact} does not exist", PATH_HINT)
    for key, names in (("requirements", stage.requirements), ("constraints", stage.constraints)):
        for position, name in enumerate(names):
            if not Path(name).is_file():
                yield _StageIssue((key, position), f"{name} does not exist", PATH_HINT)


def _paths_run_by(stage: WorkflowStage) -> Iterator[Path]:
    """Yield the files and folders of a stage's suites. A command is taken to run every path that it spells out."""
    words = [word for argument in stage.command for word in argument.split()]
    for name in stage.suites:
        with contextlib.suppress(UsageError):  # which stage_errors reports
            words += parse_suite(name).arguments
    for word in words:
        file = word.strip("'\";").partition("::")[0]
        if 0 < len(file) <= _LONGEST_FILE_NAME and Path(file).exists():
            yield Path(file).resolve()


def _tests_not_run(files: Iterable[Path], run_paths: set[Path]) -> list[ConfigIssue]:
    """Return an issue for each test file that is not among the paths that run, nor in a folder that is."""
    issues = []
    for file in sorted(set(files)):
        is_test = file.match("test_*.py") or file.match("*_test.py")
        if is_test and run_paths.isdisjoint([file.resolve(), *file.resolve().parents]):
            issues.append(ConfigIssue(file, 1, "no stage runs this file", "Add it to a stage's suites."))
    return issues
