"""The whole survey, step by step."""

import contextlib
import shutil
from pathlib import Path

from ci_tool.base.text import in_a_list, plural
from ci_tool.survey import collection
from ci_tool.survey.imports import FLASHINFER, ImportGraph
from ci_tool.survey.model import ProjectSurvey
from ci_tool.survey.obstacles import ObstacleFinder
from ci_tool.survey.packages import read_declared_packages
from ci_tool.survey.packaging_files import Packaging, read_packaging
from ci_tool.survey.pins import note_pins
from ci_tool.survey.source import Source, read_source
from ci_tool.survey.stage_setup import SetupMaker
from ci_tool.wheels.pins.places import Survey, split_where


def read_project(folder: Path) -> ProjectSurvey:
    """Read the project whose root is `folder`. The paths in the result count from there."""
    with contextlib.chdir(folder):
        survey = ProjectSurvey()
        pins = note_pins(survey)
        source = read_source()
        settings = collection.read_pytest_settings()
        graph = ImportGraph(source.own, filter(settings.is_test_file, source.own), map(Path, settings.python_path))
        _survey_source(survey, source, graph)
        if survey.users:
            _survey_tests(survey, source, graph, pins, settings)
        return survey


def _survey_source(survey: ProjectSurvey, source: Source, graph: ImportGraph) -> None:
    survey.users = sorted(filter(graph.imports_flashinfer, source.own))
    if source.error and any(path.suffix == ".py" for path in source.all_own_files):
        survey.doubts.append(f"Which files use FlashInfer: {source.error}.")
    if not survey.users:
        return
    survey.impact_paths = [Path()]
    # An impact stage reads all that is in its folder, also what a checkout in CI would not have.
    strays = [path for path, text in source.local.items() if FLASHINFER in text]
    places = sorted({Path(path.parts[0]) for path in survey.users})
    if strays and all(map(collection.can_be_named, places)):
        survey.impact_paths = places


def _survey_tests(
    survey: ProjectSurvey, source: Source, graph: ImportGraph, pins: Survey, settings: collection.PytestSettings
) -> None:
    chosen = _choose_tests(survey, graph, settings)
    all_tests = list(filter(settings.is_test_file, [*source.own, *source.local]))
    survey.has_other_tests = len(all_tests) > len(chosen)
    if not chosen:
        return

    packaging = read_packaging()
    mentions = [place.pin for place in survey.pins] or pins.pins.ranges
    pin_files = [Path(split_where(mention.where)[0]) for mention in mentions]
    declared = read_declared_packages(pins.pins, packaging, pin_files=pin_files, own_files=source.all_own_files)
    finder = ObstacleFinder(graph, packaging, declared)
    survey.obstacles = {test: obstacle for test in chosen if (obstacle := finder.obstacle_of(test))}

    on_cpu = [test for test in chosen if test not in survey.obstacles or survey.obstacles[test].free_tests]
    on_several_gpus = [test for test, obstacle in survey.obstacles.items() if obstacle.needs_several_gpus]
    maker = SetupMaker(graph, packaging, declared, all_tests, survey.obstacles, settings)
    survey.on_cpu = maker.setup_for(on_cpu, on_gpu=False)
    survey.on_one_gpu = maker.setup_for([test for test in chosen if test not in on_several_gpus], on_gpu=True)
    survey.on_several_gpus = maker.setup_for(on_several_gpus, on_gpu=True)
    _choose_python(survey, packaging)
    if settings.marks and not settings.marks_with_gpu_tests:
        survey.doubts.append(f"Whether -m {settings.marks!r} in pytest's addopts leaves out tests that should run.")

    modules = graph.outside_modules(graph.loaded_by(on_cpu, only_certain=True), only_certain=True)
    undeclared = sorted(filter(declared.is_undeclared, modules))
    if undeclared:
        survey.doubts.append(
            f"Which package brings {in_a_list(undeclared)}. If none of the requirements does, add it under `with`."
        )
    if survey.obstacles:
        survey.doubts.append(
            "Whether the stages on a GPU have all that their tests need, such as models, a container or more time."
        )


def _choose_python(survey: ProjectSurvey, packaging: Packaging) -> None:
    """Give the tests another Python than ci-tool's if the project asks for one, and this machine has it."""
    version = packaging.other_python()
    if version is None:
        return
    if shutil.which(f"python{version}"):
        survey.python = version
        survey.doubts.append(f"Whether your runners have Python {version}, which the project asks for.")
    else:
        survey.doubts.append(f"Whether the tests can do without Python {version}, which this machine lacks.")


def _choose_tests(survey: ProjectSurvey, graph: ImportGraph, settings: collection.PytestSettings) -> list[Path]:
    """Return the test files for the stages, and note each kind that leads to FlashInfer and is left out."""
    steps = collection.tests_of_flashinfer(graph, settings)
    meant_to_run = {test: count for test, count in steps.items() if settings.is_meant_to_run(test)}
    nearest = collection.nearest_tests(meant_to_run, graph.texts)
    chosen = list(filter(collection.can_be_named, nearest))
    left_out = {
        "outside the project's usual tests": steps.keys() - meant_to_run.keys(),
        "that may reach FlashInfer only through other modules": meant_to_run.keys() - set(nearest),
        "with a path that pytest cannot be given": set(nearest) - set(chosen),
    }
    for kind, tests in left_out.items():
        if tests:
            survey.doubts.append(
                f"Whether to run {plural(len(tests), 'test file')} {kind}, such as {min(tests)}. No stage does."
            )
    return chosen
