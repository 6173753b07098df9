"""The places where a plan's shards can run. Each says at which level a stage runs there, or why it cannot."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

from ci_tool.base.arches import can_imitate
from ci_tool.base.compilers import find_compiler
from ci_tool.base.gpu_types import gpu_type_in
from ci_tool.base.levels import EMULATE, LevelName
from ci_tool.base.machine import Machine
from ci_tool.config.settings import Settings, runner_key
from ci_tool.config.stages import WorkflowStage


class Placement(Protocol):
    """Where the shards are to run."""

    # Whether each shard gets a CI runner. The project's runners are all the machines that it has, so a stage for
    # which there is none is not expected of it. A stage that one machine cannot run is still expected.
    uses_runners: ClassVar[bool]

    def level_of(self, stage: WorkflowStage) -> LevelName:
        """Return the level at which the stage would run here."""

    def obstacle(self, stage: WorkflowStage) -> str | None:
        """Return why the stage cannot run here, or None if it can."""


@dataclass(frozen=True)
class OnAnyRunners:
    """As if there were a runner of every kind. This serves to list a workflow's stages."""

    uses_runners: ClassVar[bool] = True
    level: LevelName | None = None  # --level, which overrides that of every stage

    def level_of(self, stage: WorkflowStage) -> LevelName:
        """Return the level of --level, or else the stage's own."""
        return self.level or stage.demanded_level.name

    def obstacle(self, stage: WorkflowStage) -> str | None:
        """Return None, since no stage lacks a runner."""
        return None


@dataclass(frozen=True)
class OnProjectRunners:
    """On the CI runners that the project's config.yaml names."""

    uses_runners: ClassVar[bool] = True
    settings: Settings
    level: LevelName | None = None  # --level

    def level_of(self, stage: WorkflowStage) -> LevelName:
        """Return the level of --level, or else the stage's own."""
        return self.level or stage.demanded_level.name

    def obstacle(self, stage: WorkflowStage) -> str | None:
        """Say so if the stage has no runner."""
        if self.settings.runner_for(at_level(stage, self.level)).labels:
            return None
        return f"config.yaml names no runner for {runner_key(stage)}"


@dataclass(frozen=True)
class OnThisMachine:
    """One after another on the machine that makes the plan."""

    uses_runners: ClassVar[bool] = False
    machine: Machine
    level: LevelName | None = None  # --level
    arch: str | None = None  # --arch

    def level_of(self, stage: WorkflowStage) -> LevelName:
        """Return the level. With no GPU here, a stage with a GPU type and no level imitates that card at `host`."""
        if self.level:
            return self.level
        if stage.gpu and not stage.level:
            return self.machine.auto_level.name
        return stage.demanded_level.name

    def obstacle(self, stage: WorkflowStage) -> str | None:
        """Say what this machine lacks for the stage."""
        level = at_level(stage, self.level).demanded_level
        if level.emulates and not can_imitate(EMULATE, self.arch):
            return f"--arch is {self.arch}, and only sm_80 is emulated"
        if level.emulates and not find_compiler():
            return "the emulator needs a C++ compiler, such as g++, and none was found"
        cards = self.machine.gpus if level.on_gpu else ()
        if stage.gpus > max(len(cards), 1):  # one card can be imitated
            return f"it needs {stage.gpus} GPUs, and has {len(cards)} here"
        if not stage.imitate and not self.level and not self.machine.auto_level.on_gpu:
            return "it needs a GPU, and this machine has none"
        wanted_model = gpu_type_in(stage.gpu or "")
        if wanted_model and cards and gpu_type_in(cards[0]) not in (None, wanted_model):
            return f"it is for {stage.gpu}, and this machine has {cards[0]}"
        return None


def at_level(stage: WorkflowStage, level: LevelName | None) -> WorkflowStage:
    """Return the stage as if its workflow had given it this level. None leaves it as it is."""
    if level is None:
        return stage
    return stage.model_copy(update={"level": level})
