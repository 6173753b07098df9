"""Finds and reads workflows: the lists of stages that a nightly job or a pull request runs."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict

from ci_tool.base import redact
from ci_tool.base.errors import UsageError
from ci_tool.base.gate import Gate
from ci_tool.base.resources import WORKFLOWS
from ci_tool.base.spec import parse_spec
from ci_tool.base.text import suggest
from ci_tool.base.wheel_options import WheelOptions
from ci_tool.base.yaml_document import ConfigError, ConfigIssue, Document
from ci_tool.config.fields import Strings, Text
from ci_tool.config.inheritance import all_stages_in_order, extended_document, with_inherited_keys
from ci_tool.config.project import FOLDER, SUFFIXES, check_one_suffix
from ci_tool.config.stages import WorkflowStage

# The names of the built-in workflows.
NIGHTLY = "nightly"
PRE_MERGE = "pre-merge"
POST_MERGE = "post-merge"

# The keys of a stage that matter only if it runs something, and so not for `impact`.
_KEYS_ONLY_FOR_TESTS = (
    "accept_needs_gpu",
    "arch",
    "compare_speed",
    "constraints",
    "cuda",
    "prebuilt",
    "require_kernels",
    "requirements",
    "speed_threshold",
    "test_timeout",
    "with",
)
_VARIABLES_SET_BY_CI_TOOL = {"CI_TOOL_ARCH", "CI_TOOL_ATTEMPT", "CI_TOOL_LEVEL", "CI_TOOL_SHARD", "CI_TOOL_SHARDS"}


@dataclass(frozen=True)
class Workflow:
    """A workflow file that has been read and checked."""

    name: str  # the file's name, without its suffix
    fail_fast: bool  # whether a shard that does not pass stops the later ones
    multi_gpu: bool  # whether stages with several GPUs run without being asked for
    bisect: bool  # whether a regression is traced to its first bad wheel
    gate: Gate  # which failures fail the run
    baseline: str | None  # a spec or "none"; None lets each run choose one
    flashinfer: str  # the spec that is tested if the command line names none
    stages: list[WorkflowStage]
    written_stages: list[WorkflowStage]  # as the file lists them, so without those that it only inherits
    document: Document  # for pointing at a line of the file


def _check_spec(text: str) -> str:
    try:
        parse_spec(text, option=None)
    except UsageError as error:
        raise ValueError(f"{error.message}\n{error.hint}") from None
    return text


def _check_baseline(text: str) -> str:
    if text == "none":
        return text
    return _check_spec(text)


def _check_candidate(text: str) -> str:
    if redact.text(text) != text:
        raise ValueError("it holds a secret, which a plan would show\nGive this URL as --flashinfer.")
    return _check_spec(text)


class _WorkflowFile(BaseModel):
    """The keys of the file, which `Workflow` explains."""

    model_config = ConfigDict(extra="forbid")

    version: Literal[1] = 1
    extends: Text | None = None  # the name of a built-in workflow
    without: Strings = ()  # the names of its stages that are not wanted
    fail_fast: bool | None = None  # the default depends on the file's name
    multi_gpu: bool = False
    bisect: bool = False
    gate: Gate = "all"
    baseline: Annotated[Text, AfterValidator(_check_baseline)] | None = None
    flashinfer: Annotated[Text, AfterValidator(_check_candidate)] = WheelOptions.flashinfer
    stages: list[WorkflowStage]


def workflow_files(config: Path | None) -> dict[str, Path]:
    """Return the file of each workflow by its name. A project's own takes the place of a built-in one."""
    path_by_name = {}
    for folder in (WORKFLOWS, (config or FOLDER) / "workflows"):
        paths = [path for path in sorted(folder.glob("*")) if path.suffix in SUFFIXES]
        for path in paths:
            check_one_suffix([other for other in paths if other.stem == path.stem])
            path_by_name[path.stem] = path
    return path_by_name


def load_workflow(name_or_path: str, config: Path | None) -> Workflow:
    """Read a workflow. Raises UsageError if there is none of that name, and ConfigError for the mistakes in it."""
    path_by_name = workflow_files(config)
    path = path_by_name.get(name_or_path) or Path(name_or_path)
    if not path.is_file():
        hint = suggest(name_or_path, path_by_name, "workflows")
        raise UsageError(f"no workflow or file is called {name_or_path!r}", hint)
    document = Document.read(path)
    built_in = extended_document(document)
    if built_in:
        content = with_inherited_keys(document, built_in).parse(_WorkflowFile)
        inherited = built_in.parse(_WorkflowFile).stages
    else:
        content = document.parse(_WorkflowFile)
        inherited = []
    stages = all_stages_in_order(inherited, content.stages, without=content.without)
    issues = [
        *_mistakes_in_without(document, content, inherited),
        *_name_clashes(document, content.stages, stages),
        *_settings_without_effect(document, content),
    ]
    if not stages:
        issues.append(document.issue_at(("stages",), "the workflow has no stages", "Give it at least one."))
    if issues:
        raise ConfigError(issues)
    fail_fast = content.fail_fast
    if fail_fast is None:
        fail_fast = path.stem != NIGHTLY  # a nightly job should find all that is broken
    return Workflow(
        name=path.stem,
        fail_fast=fail_fast,
        multi_gpu=content.multi_gpu,
        bisect=content.bisect,
        gate=content.gate,
        baseline=content.baseline,
        flashinfer=content.flashinfer,
        stages=stages,
        written_stages=content.stages,
        document=document,
    )


def _mistakes_in_without(
    document: Document, content: _WorkflowFile, inherited: list[WorkflowStage]
) -> Iterator[ConfigIssue]:
    """Yield an issue for each name under `without` that drops no stage."""
    if content.without and not content.extends:
        yield document.issue_at(("without",), "without has no effect: the workflow extends none", "Remove it.")
        return
    inherited_names = [stage.name for stage in inherited]
    for position, name in enumerate(content.without):
        if name.lower() not in map(str.lower, inherited_names):
            message = f"{content.extends} has no stage {name!r}"
            yield document.issue_at(("without", position), message, suggest(name, inherited_names, "stages"))
        elif any(stage.name.lower() == name.lower() for stage in content.stages):
            message = f"the stage {name} is both dropped and changed"
            yield document.issue_at(("without", position), message, "Remove it here, or rename your own stage.")


def _name_clashes(
    document: Document, written: list[WorkflowStage], stages: list[WorkflowStage]
) -> Iterator[ConfigIssue]:
    """Yield an issue for each written stage that would share a name with another stage, or with one of its shards."""
    taken = {name for stage in stages if stage not in written for name in _names_taken_by(stage)}
    for position, stage in enumerate(written):
        names = _names_taken_by(stage)
        clashing = names & taken
        if clashing:
            message = f"{min(clashing)!r} would name two stages or shards"
            hint = "Rename one. Upper and lower case count the same."
            yield document.issue_at(("stages", position, "name"), message, hint)
        taken |= names


def _names_taken_by(stage: WorkflowStage) -> set[str]:
    """Return, in lower case, the names of the stage, of its compile stage if it has one, and of their shards."""
    stages = [stage]
    if stage.compile_first:
        stages.append(stage.compile_stage(stage.compile_shards or stage.shards))
    names = set()
    for named in stages:
        names.add(named.name.lower())
        names.update(f"{named.name.lower()}-{number}" for number in range(1, named.shards + 1))
    return names


def _settings_without_effect(document: Document, content: _WorkflowFile) -> Iterator[ConfigIssue]:
    """Yield an issue for each key or variable that a stage sets, but that has no effect there.

    WorkflowStage does not refuse these itself, since a stored plan may have them and must still open.
    """
    for position, stage in enumerate(content.stages):
        values = stage.model_dump()
        for key, reason in _keys_without_effect(stage, content.baseline).items():
            if values.get(key):
                message = f"{key} has no effect in {stage.name}: {reason}"
                hint = "Remove it."
                if key not in document.data["stages"][position]:
                    hint = f"It comes from {content.extends}. To remove it, write `{key}:` with no value."
                yield document.issue_at(("stages", position, key), message, hint)
        for name in sorted(stage.env.keys() & _VARIABLES_SET_BY_CI_TOOL):
            message = f"{name} has no effect in {stage.name}: ci-tool sets it"
            yield document.issue_at(("stages", position, "env", name), message, "Remove it.")


def _keys_without_effect(stage: WorkflowStage, baseline: str | None) -> dict[str, str]:
    """Return the keys that would have no effect if this stage set them, each with the reason."""
    reasons = {}
    if stage.demanded_level.emulates:
        reasons["prebuilt"] = "upstream's prebuilt kernels cannot be emulated"
    if not stage.needs_gpu:
        reasons["compile_first"] = f"it runs at level {stage.demanded_level.name}, on no GPU"
    if stage.demanded_level.computes and not stage.compile_first:
        reasons["accept_needs_gpu"] = f"its kernels run at level {stage.demanded_level.name}"
    if stage.suites and all(suite.startswith("builtin:") for suite in stage.suites):
        reasons["accept_needs_gpu"] = "it has only built-in suites"
    if not stage.compile_first:
        reasons["compile_shards"] = "it does not have compile_first"
    if not stage.container:
        reasons |= dict.fromkeys(("container_options", "container_cache"), "it has no container")
    if stage.layer:
        reasons["torch"] = "a layer uses the interpreter's own torch"
    if baseline == "none":
        reasons["compare_speed"] = "it needs a baseline, and the workflow's is `none`"
    if not stage.compare_speed:
        reasons["speed_threshold"] = "it does not have compare_speed"
    if stage.impact:
        reasons |= dict.fromkeys(_KEYS_ONLY_FOR_TESTS, "it only reads source")
    else:
        reasons["fail_on"] = "it is no `impact` stage"
    return reasons
