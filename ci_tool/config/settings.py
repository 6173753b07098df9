"""Reads config.yaml, which holds what all of a project's workflows share."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from ci_tool.base import redact
from ci_tool.base.wheel_options import WheelOptions
from ci_tool.base.yaml_document import Document
from ci_tool.config.fields import CudaMajor, Strings, Text
from ci_tool.config.project import settings_file
from ci_tool.config.stages import WorkflowStage

# The keys of `runners` for stages that need no GPU.
CPU_RUNNER = "cpu"
COMPILE_RUNNER = "compile"
_GITHUB_HOSTED_LABELS = ("ubuntu-latest",)


class Runner(BaseModel):
    """One kind of machine in GitHub Actions."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    labels: Strings = ()  # none if the project has no such machine
    cuda: CudaMajor | None = None  # for the stages that run there, unless they state their own


def _as_runner(value: object) -> object:
    """Let a runner's labels stand alone."""
    if isinstance(value, dict):
        return value
    return {"labels": value}


_Runners = dict[Text, Annotated[Runner, BeforeValidator(_as_runner)]]


def _without_at_signs(logins: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(login.removeprefix("@") for login in logins)


class IssueRoute(BaseModel):
    """Whom a tracking issue is assigned to, and how it is labelled."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    assignees: Annotated[Strings, AfterValidator(_without_at_signs)] = ()  # logins
    labels: Strings = ()


_MayBeBlank = BeforeValidator(lambda value: value or {})


class IssueRoutes(BaseModel):
    """The route for each owner that triage knows."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    upstream: Annotated[IssueRoute, _MayBeBlank] = IssueRoute()
    caller: Annotated[IssueRoute, _MayBeBlank] = IssueRoute()
    environment: Annotated[IssueRoute, _MayBeBlank] = IssueRoute()
    infrastructure: Annotated[IssueRoute, _MayBeBlank] = IssueRoute()
    unknown: Annotated[IssueRoute, _MayBeBlank] = IssueRoute()

    def for_owners(self, owners: Iterable[str]) -> IssueRoute:
        """Return the names of all these owners together."""
        by_owner = dict(self)
        routes = [by_owner.get(owner, self.unknown) for owner in owners]
        return IssueRoute(
            assignees=tuple(dict.fromkeys(login for route in routes for login in route.assignees)),
            labels=tuple(dict.fromkeys(label for route in routes for label in route.labels)),
        )


class Settings(BaseModel):
    """The content of config.yaml. docs/workflows.md describes the keys for users."""

    model_config = ConfigDict(extra="forbid")

    version: Literal[1] = 1
    # By the key that `runner_key` gives. Upper and lower case count the same.
    runners: Annotated[_Runners, _MayBeBlank] = {}
    index_url: Text | None = None  # the default of --index-url
    pin_file: Text | None = None  # the default of --project
    suite_folders: Strings = ()  # folders of tests, each of which some stage must run
    max_nightly_age_days: Annotated[int, Field(ge=0)] = 21  # the default of --stale-days
    issues: Annotated[IssueRoutes, _MayBeBlank] = IssueRoutes()

    def runner_for(self, stage: WorkflowStage) -> Runner:
        """Return the runner for this stage. It has no labels if the project has no such GPU."""
        if stage.runner:
            return Runner(labels=stage.runner)
        runner = self._runner_of(runner_key(stage))
        if runner.labels or stage.needs_gpu:
            return runner
        cpu = self._runner_of(CPU_RUNNER)
        return Runner(labels=cpu.labels or _GITHUB_HOSTED_LABELS, cuda=runner.cuda or cpu.cuda)

    def _runner_of(self, wanted_key: str) -> Runner:
        runners = {key.lower(): runner for key, runner in self.runners.items()}
        return runners.get(wanted_key.lower(), Runner())


def runner_key(stage: WorkflowStage) -> str:
    """Return the key of `runners` that serves this stage, such as cpu, compile, H100 or H100x2."""
    if stage.needs_gpu and stage.gpus > 1:
        return f"{stage.gpu}x{stage.gpus}"
    if stage.needs_gpu:
        return str(stage.gpu)
    if stage.demanded_level.builds:
        return COMPILE_RUNNER
    return CPU_RUNNER


def load_settings(config: Path | None) -> Settings:
    """Read the project's config.yaml, or return the defaults if it has none."""
    path = settings_file(config)
    if path is None:
        return Settings()
    return Document.read(path).parse(Settings)


def with_settings(wheel: WheelOptions, settings: Settings) -> WheelOptions:
    """Fill in the index, the file of pins and the nightly's age limit, where the command line has named none."""
    redact.remember_url(settings.index_url or "")
    project = wheel.project
    if project is None and settings.pin_file:
        project = Path(settings.pin_file)
    stale_days = wheel.stale_days
    if stale_days is None:
        stale_days = settings.max_nightly_age_days
    index_url = wheel.index_url or settings.index_url
    return dataclasses.replace(wheel, index_url=index_url, project=project, stale_days=stale_days)
