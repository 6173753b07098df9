"""What a survey has found out about a project."""

from dataclasses import dataclass, field
from pathlib import Path

from ci_tool.wheels.pins.places import Place


@dataclass(frozen=True)
class Obstacle:
    """Why a test file, or a part of it, is not run on a CPU."""

    reason: str  # follows "it", such as "downloads a model"
    evidence: str  # the place that shows it
    needs_several_gpus: bool = False
    free_tests: tuple[str, ...] = ()  # the file's functions and classes that can run there all the same


@dataclass(frozen=True)
class TestSetup:
    """Some test files, and all that a stage needs in order to run them."""

    files: list[Path]
    suites: list[Path]  # the same, as folders where these hold no other tests, or as the ids of some tests
    requirement_files: list[str]
    packages: list[str]  # further requirements, which those files lack
    python_path: list[Path]  # the folders from which the project's own modules are imported
    project_to_install: Path | None  # the folder with its setup.py or pyproject.toml, if the source alone will not do
    may_skip_flashinfer: bool  # they import it only on first use, or under a condition
    has_namesakes: bool  # two files have one module name, which pytest's default way of importing refuses
    marks: str | None  # for -m, if the project's own expression leaves out the tests for a GPU


@dataclass
class ProjectSurvey:
    """All that `init` writes its workflows from. As it is made here, it describes an empty project."""

    pins: list[Place] = field(default_factory=list)  # of FlashInfer and its companions
    is_pinned: bool = False  # one of them is FlashInfer's own
    pins_agree: bool = True
    users: list[Path] = field(default_factory=list)  # the files that import FlashInfer
    impact_paths: list[Path] = field(default_factory=list)
    on_cpu: TestSetup | None = None
    on_one_gpu: TestSetup | None = None
    on_several_gpus: TestSetup | None = None
    obstacles: dict[Path, Obstacle] = field(default_factory=dict)  # by test file
    python: str | None = None  # for the tests, if the project rules out the version that ci-tool runs on
    has_other_tests: bool = False  # in no stage
    doubts: list[str] = field(default_factory=list)  # a sentence or two on each thing that could not be told
