"""Lays a workflow file over the built-in workflow that its key `extends` names."""

import dataclasses
from typing import Any

from ci_tool.base.resources import WORKFLOWS
from ci_tool.base.text import suggest
from ci_tool.base.yaml_document import ConfigError, Document
from ci_tool.config.stages import WorkflowStage


def extended_document(document: Document) -> Document | None:
    """Return the built-in workflow that a file extends, or None if it extends none. Raises ConfigError."""
    if not isinstance(document.data, dict) or "extends" not in document.data:
        return None
    name = str(document.data["extends"] or "")
    path_by_name = {path.stem: path for path in sorted(WORKFLOWS.glob("*.yaml"))}
    if name not in path_by_name:
        hint = suggest(name, path_by_name, "built-in workflows")
        raise ConfigError([document.issue_at(("extends",), f"no built-in workflow is called {name!r}", hint)])
    return Document.read(path_by_name[name])


def with_inherited_keys(document: Document, built_in: Document) -> Document:
    """Return the file with the keys that it leaves out taken from the built-in workflow.

    A stage takes them from the built-in stage of its name. No stage is added, so each keeps its place and its lines.
    """
    stages = document.data.get("stages") or []
    if isinstance(stages, list):  # anything else is a mistake, which parsing will tell
        stage_by_name = {stage["name"].lower(): stage for stage in built_in.data["stages"]}
        stages = [_stage_with_inherited_keys(stage, stage_by_name) for stage in stages]
    return dataclasses.replace(document, data=built_in.data | document.data | {"stages": stages})


def _stage_with_inherited_keys(stage: object, stage_by_name: dict[str, dict[str, Any]]) -> object:
    if not isinstance(stage, dict):
        return stage
    inherited = stage_by_name.get(str(stage.get("name")).lower(), {})
    # A key that is given with no value goes back to its default.
    removed = {key for key in inherited if key in stage and stage[key] is None}
    return {key: value for key, value in (inherited | stage).items() if key not in removed}


def all_stages_in_order(
    inherited: list[WorkflowStage], written: list[WorkflowStage], *, without: tuple[str, ...]
) -> list[WorkflowStage]:
    """Return the built-in stages that are kept, each as the file has changed it, and then the file's new stages."""
    dropped = {name.lower() for name in without}
    stage_by_name = {stage.name.lower(): stage for stage in inherited if stage.name.lower() not in dropped}
    return list((stage_by_name | {stage.name.lower(): stage for stage in written}).values())
