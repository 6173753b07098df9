"""Finds every mistake in a project's configuration, without running anything."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ci_tool.base.errors import UsageError
from ci_tool.base.text import suggest
from ci_tool.base.yaml_document import ConfigError, ConfigIssue, Document
from ci_tool.config.project import FOLDER, NAMES, SUFFIXES, rule_files, settings_file, waiver_files
from ci_tool.config.runners import runner_issues
from ci_tool.config.settings import Settings
from ci_tool.config.waivers import load_waivers
from ci_tool.config.workflows import Workflow, load_workflow, workflow_files
from ci_tool.triage.rules.loading import check_rules, load_rules
from ci_tool.wheels.pins import project_pins, survey_project
from ci_tool.wheels.pins.places import split_where
from ci_tool.workflow.stage_files import PATH_HINT, forgotten_tests, stage_errors, stage_warnings

_FileKind = Literal["settings", "workflow", "rules", "waivers"]


@dataclass
class CheckResult:
    """What `ci-tool check` has read and found."""

    files: list[Path] = field(default_factory=list)
    errors: list[ConfigIssue] = field(default_factory=list)
    warnings: list[ConfigIssue] = field(default_factory=list)

    @contextlib.contextmanager
    def collecting_errors(self) -> Iterator[None]:
        """Keep the errors of a file that cannot be loaded, so that the check can go on to the next."""
        try:
            yield
        except ConfigError as error:
            self.errors += error.issues


def check_project(
    config: Path | None, *, files: Sequence[Path] = (), rules: Sequence[Path] = (), waivers: Sequence[Path] = ()
) -> CheckResult:
    """Check the project's own files, further rules and waivers, and `files`, whose contents tell their kind."""
    result = CheckResult()
    given: dict[_FileKind, list[Path]] = {"settings": [], "workflow": [], "rules": [*rules], "waivers": [*waivers]}
    for path in files:
        with result.collecting_errors():
            given[_kind_of(Document.read(path))].append(path)

    rule_paths = rule_files(config, given["rules"])
    waiver_paths = waiver_files(config, given["waivers"])
    workflow_paths = _unique([*workflow_files(config).values(), *given["workflow"]])
    settings_paths = _unique([*given["settings"], settings_file(config)])
    result.files = _unique([*files, *settings_paths, *workflow_paths, *rule_paths, *waiver_paths])

    _check_workflows_and_settings(workflow_paths, settings_paths, result)
    _check_pins(settings_paths, result)
    result.errors += check_rules(rule_paths)
    _check_waivers(waiver_paths, rule_paths, result)
    result.warnings += _unread_files(config or FOLDER, result.files)
    return result


def _kind_of(document: Document) -> _FileKind:
    """Tell a file's kind by its top-level keys. Anything unknown is taken for a workflow, whose errors then show."""
    if isinstance(document.data, list):
        return "waivers"
    if not isinstance(document.data, dict) or "stages" in document.data:
        return "workflow"
    keys = set(document.data) - {"version"}  # which every kind may have
    if keys & {"rules", "noise", "categories"}:
        return "rules"
    if "waivers" in keys:
        return "waivers"
    if keys & set(Settings.model_fields):
        return "settings"
    return "workflow"


def _unique(paths: Iterable[Path | None]) -> list[Path]:
    """Return each file once, however its path is spelled."""
    return list({path.resolve(): path for path in paths if path}.values())


def _check_workflows_and_settings(
    workflow_paths: Sequence[Path], settings_paths: Sequence[Path], result: CheckResult
) -> None:
    workflows: list[Workflow] = []
    for path in workflow_paths:
        with result.collecting_errors():
            workflow = load_workflow(str(path), None)
            workflows.append(workflow)
            result.errors += stage_errors(workflow)
            result.warnings += stage_warnings(workflow)
    # While one workflow is broken, the runners and test files that only it uses would all seem unused.
    knows_every_stage = len(workflows) == len(workflow_paths)
    stages = [stage for workflow in workflows for stage in workflow.stages]

    settings = Settings()
    for path in settings_paths:
        with result.collecting_errors():
            document = Document.read(path)
            settings = document.parse(Settings)
            if knows_every_stage:
                errors, warnings = runner_issues(document, stages)
                result.errors += errors
                result.warnings += warnings
            result.errors += _missing_paths(document, settings)

    is_switched_off = "suite_folders" in settings.model_fields_set and not settings.suite_folders
    if knows_every_stage and not is_switched_off:
        forgotten = forgotten_tests(workflows, settings.suite_folders)
        result.errors += forgotten.in_suite_folders
        result.warnings += forgotten.beside_a_suite


def _missing_paths(document: Document, settings: Settings) -> Iterator[ConfigIssue]:
    """Yield an error for each path in config.yaml that does not exist."""
    if settings.pin_file and not Path(settings.pin_file).exists():
        yield document.issue_at(("pin_file",), f"{settings.pin_file} does not exist", PATH_HINT)
    for folder in settings.suite_folders:
        if not Path(folder).exists():
            yield document.issue_at(("suite_folders",), f"{folder} does not exist", PATH_HINT)


def _check_pins(settings_paths: Sequence[Path], result: CheckResult) -> None:
    """Compare the project's pins of FlashInfer and its companions, or only those in config.yaml's `pin_file`."""
    if not settings_paths:
        _compare_pins(Path(), result)
        return
    with contextlib.suppress(ConfigError):  # it has been reported, and leaves open which pins count
        document = Document.read(settings_paths[-1])
        project = Path(document.parse(Settings).pin_file or ".")
        try:
            _compare_pins(project, result)
        except UsageError as error:
            result.errors.append(document.issue_at(("pin_file",), error.message, error.hint))


def _compare_pins(project: Path, result: CheckResult) -> None:
    """Add an error for each pin that disagrees. Raises UsageError if `project` is a file that cannot be read."""
    hint = "Make them agree. `ci-tool bump --to VERSION` moves exact pins."
    if project.is_dir():
        root, survey = project, survey_project(project)
        hint += " If they differ on purpose, choose one with pin_file in config.yaml."
    elif project.exists():
        root, survey = Path(), survey_project(Path(), only=str(project))
    else:  # which `_missing_paths` reports
        return
    result.files = _unique([*result.files, *(root / place.file for place in survey.places)])
    # One file may have a range for another extra on purpose, and there is no way to choose within a file.
    disagreements = survey.disagreements(with_ranges=project.is_dir())
    for disagreement in disagreements:
        file, line = split_where(disagreement.where)
        message = f"{disagreement.text} disagrees with {disagreement.other}"
        if file in survey.lock_files:
            refresh = (
                f"Refresh this file. `ci-tool bump --to {disagreement.other.version} --dry-run` prints the command."
            )
            result.errors.append(ConfigIssue(root / file, line, message, refresh))
        else:
            result.errors.append(ConfigIssue(root / file, line, message, hint))
    if survey.places and not disagreements:
        try:
            project_pins(project, {}).exact_pin()
        except UsageError as error:  # two builds or URLs of one version, between which `pinned` cannot choose
            file, line = split_where(survey.places[0].pin.where)
            result.errors.append(
                ConfigIssue(root / file, line, error.message, "Choose one with pin_file in config.yaml.")
            )


def _check_waivers(waiver_paths: Sequence[Path], rule_paths: Sequence[Path], result: CheckResult) -> None:
    try:
        categories = load_rules(rule_paths).categories
    except ConfigError:  # which check_rules has reported
        categories = load_rules().categories
    for path in waiver_paths:
        with result.collecting_errors():
            for waiver in load_waivers([path], categories):
                if waiver.is_expired:
                    message = f"the waiver for {waiver.subject} expired on {waiver.expires}"
                    result.warnings.append(ConfigIssue(path, waiver.line, message, "Remove it, or set a later date."))


def _unread_files(folder: Path, checked: Sequence[Path]) -> Iterator[ConfigIssue]:
    """Yield a warning for each other YAML file in the configuration folder. Its name may be misspelt."""
    read = {path.resolve() for path in checked}
    usual_names = [*(f"{name}.yaml" for name in NAMES), "workflows/NAME.yaml"]
    for path in sorted(folder.rglob("*")):
        if path.suffix in SUFFIXES and path.resolve() not in read:
            hint = suggest(path.name, usual_names, "usual files")
            yield ConfigIssue(path, 1, "ci-tool does not read this file", hint)
