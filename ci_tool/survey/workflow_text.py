"""Writes a survey's result as the text of a project's workflow files and config.yaml."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ci_tool.base import suites
from ci_tool.base.resources import WORKFLOWS
from ci_tool.base.spec import PROJECT_NAMES
from ci_tool.config.project import FOLDER
from ci_tool.config.workflows import NIGHTLY, POST_MERGE, PRE_MERGE, load_workflow
from ci_tool.survey.model import ProjectSurvey, TestSetup

IMPACT_STAGE = "Source"
CPU_STAGE = "Tests"  # the stages on a GPU have the type after this name
# `with` takes no option, and only an install in place puts compiled code beside the source that the tests import.
INSTALL_FILE = FOLDER / "install-project.txt"

_PURPOSES = {
    PRE_MERGE: "What `/bot run` tests on a pull request.",
    POST_MERGE: "What `/bot run --post-merge` tests. Without all of pre-merge's stages, a pass is Partly Tested.",
    NIGHTLY: "What the scheduled job tests each night.",
}
_SEVERAL_GPUS = "H100"  # the type of the built-in stage with two cards
_LONGEST_LINE = 120
_NEEDS_NO_QUOTES = re.compile(r"(?!null$|Null$|NULL$)(?:[\w.]|--)[\w./=-]*", re.ASCII)
_SETTINGS = """\
version: 1
# The labels of your runners, by GPU type and count. A GPU stage with no runner is left out.
runners:
  cpu: ubuntu-latest
  # compile: [self-hosted, many-cores]  # for the stages that build kernels without a GPU; else as cpu
  # H100: [self-hosted, h100]
  # H100x2: [self-hosted, h100-x2]
  # A30: {labels: [self-hosted, a30], cuda: 12}  # a driver before 580; `compile` then needs a CUDA 12 toolkit
# The nightly job ends in an error when upstream's newest nightly is older than this.
max_nightly_age_days: 21
# Who gets a tracking issue, by the owner of its cause: upstream, caller, environment, infrastructure or unknown.
# issues:
#   upstream: {assignees: [octocat], labels: [flashinfer-bug]}
#   caller: {assignees: [hubot], labels: [needs-port]}
"""


def workflow_texts(survey: ProjectSurvey) -> dict[Path, str]:
    """Return the three workflow files, by their paths in the project."""
    return {FOLDER / "workflows" / f"{name}.yaml": _as_text(_workflow_lines(name, survey)) for name in _PURPOSES}


def install_file_text(survey: ProjectSurvey) -> str | None:
    """Return the requirements file that installs the project itself, or None if no stage needs that."""
    for setup in (survey.on_cpu, survey.on_one_gpu, survey.on_several_gpus):
        if setup and setup.project_to_install:
            location = f"./{setup.project_to_install}".removesuffix("/.")
            return f"# Builds and installs the project in place, for the stages that name this file.\n-e {location}\n"
    return None


def settings_text(survey: ProjectSurvey) -> str:
    """Return config.yaml."""
    lines = []
    if survey.has_other_tests:
        lines.append(
            "# The stages run only the tests that use FlashInfer, so `ci-tool check` is not to miss the others."
        )
        lines.append("suite_folders: []")
    if not survey.pins_agree:
        lines.append("# The project's pins disagree. If that is meant, choose the file whose pin counts.")
        version_by_file = {place.file: place.version for place in survey.pins if place.package in PROJECT_NAMES}
        lines += [f"# pin_file: {_scalar(file)}  # {version}" for file, version in version_by_file.items()]
    return _SETTINGS + _as_text(lines)


def _workflow_lines(name: str, survey: ProjectSurvey) -> Iterator[str]:
    yield f"# {_PURPOSES[name]}"
    yield f"# `ci-tool plan --workflow {name}` lists these stages together with the built-in ones."
    yield "version: 1"
    yield f"extends: {name}"
    if survey.is_pinned and name != NIGHTLY:
        yield "flashinfer: pinned"
    stages = list(_stages(name, survey))
    if stages:
        yield "stages:"
        yield "\n\n".join("\n".join(f"  {line}" for line in stage) for stage in stages)


def _stages(workflow: str, survey: ProjectSurvey) -> Iterator[list[str]]:
    """Yield the lines of each stage. Those of pre-merge are the same in post-merge, which has to cover them."""
    for number, path in enumerate(survey.impact_paths, 1):
        name = IMPACT_STAGE if number == 1 else f"{IMPACT_STAGE}{number}"
        yield [f"- name: {name}", f"  impact: {_scalar(path)}"]

    if survey.on_cpu:
        yield [
            "# No kernel runs here. A test that reaches its kernels and then compares numbers is accepted unchecked.",
            f"- name: {CPU_STAGE}",
            "  level: host",
            "  accept_needs_gpu: true",
            *_setup_lines(survey.on_cpu, survey.python),
        ]
    if survey.on_one_gpu:
        first, *others = _gpu_types(workflow)
        yield [
            "# These run only on a real GPU of their type. Elsewhere they are left out, with a warning.",
            "- &on-a-gpu",
            f"  name: {CPU_STAGE}-{first}",
            f"  gpu: {first}",
            "  imitate: false",
            *_setup_lines(survey.on_one_gpu, survey.python),
            *(f"- {{<<: *on-a-gpu, name: {CPU_STAGE}-{gpu}, gpu: {gpu}}}" for gpu in others),
        ]
    if survey.on_several_gpus:
        yield [
            f"- name: {CPU_STAGE}-{_SEVERAL_GPUS}-2_GPUs",
            f"  gpu: {_SEVERAL_GPUS}",
            "  gpus: 2",
            *_setup_lines(survey.on_several_gpus, survey.python),
        ]


def _gpu_types(workflow: str) -> list[str]:
    """Return the types of which the built-in workflow needs one card."""
    built_in = load_workflow(str(WORKFLOWS / f"{workflow}.yaml"), None)
    return [stage.gpu for stage in built_in.stages if stage.gpu and stage.needs_gpu and stage.gpus == 1]


def _setup_lines(setup: TestSetup, python: str | None) -> Iterator[str]:
    if python:
        yield f"  python: {python}"
    requirement_files = list(setup.requirement_files)
    if setup.project_to_install:
        requirement_files.append(str(INSTALL_FILE))
    yield from _list_lines("requirements", requirement_files)
    yield from _list_lines("with", setup.packages)
    if setup.python_path:
        yield f"  env: {{PYTHONPATH: {_scalar(':'.join(map(str, setup.python_path)))}}}"
    if setup.may_skip_flashinfer:
        yield "  flashinfer_optional: true  # the source does not show that these tests get as far as importing it"
    pytest_args = []
    if setup.has_namesakes:
        pytest_args.append("--import-mode=importlib")
    if setup.marks:
        yield "  # The project's own -m would leave out its tests for a GPU."
        pytest_args += ["-m", setup.marks]
    yield from _list_lines("pytest_args", pytest_args)
    yield from _list_lines("suites", list(map(_suite_name, setup.suites)))


def _suite_name(path: Path) -> str:
    """Return a path in a form that cannot mean a built-in suite."""
    if path.parts[0] in suites.NAMES:
        return f"./{path}"
    return str(path)


def _list_lines(key: str, values: list[str]) -> list[str]:
    """Return a stage's key with its list: on one line if that fits, and not at all if the list is empty."""
    if not values:
        return []
    line = f"  {key}: [{', '.join(map(_scalar, values))}]"
    if len(line) < _LONGEST_LINE:
        return [line]
    return [f"  {key}:", *(f"    - {_scalar(value)}" for value in values)]


def _scalar(value: object) -> str:
    """Return a text as YAML, in quotes unless it means the same without them. It never takes more than one line."""
    text = str(value)
    if _NEEDS_NO_QUOTES.fullmatch(text):
        return text
    return json.dumps(text, ensure_ascii=not text.isprintable())  # a string of JSON is one of YAML too


def _as_text(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
