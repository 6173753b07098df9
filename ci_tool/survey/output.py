"""Tells the user what a survey chose, and what it could not tell."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from ci_tool.base.text import in_a_list, plural, safe
from ci_tool.survey.model import ProjectSurvey, TestSetup
from ci_tool.survey.workflow_text import CPU_STAGE, IMPACT_STAGE

_MOST_NAMED = 4  # things in one list
_LABEL_WIDTH = 10


def describe(survey: ProjectSurvey) -> str:
    """Return the text that `init` prints about the project."""
    rows = {"pin": list(_pin_lines(survey)), "source": list(_source_lines(survey)), "tests": list(_test_lines(survey))}
    if survey.on_cpu:
        rows["needs"] = list(_setup_lines(survey.on_cpu))
    on_gpu = survey.on_one_gpu or survey.on_several_gpus
    if on_gpu and list(_setup_lines(on_gpu)) != rows.get("needs"):
        rows["on a GPU"] = list(_setup_lines(on_gpu))
    lines = []
    for label, (first, *others) in rows.items():
        lines.append(label.ljust(_LABEL_WIDTH) + first)
        lines += [" " * _LABEL_WIDTH + line for line in others]
    if survey.doubts:
        lines += ["", "Could not tell:", *(f"  - {doubt}" for doubt in survey.doubts)]
    return "\n".join(safe(line.replace("\n", " ")) for line in lines)


def _pin_lines(survey: ProjectSurvey) -> Iterator[str]:
    if not survey.is_pinned:
        yield "No exact pin was found, so pre-merge and post-merge test the newest release."
    if not survey.pins_agree:
        yield "The project's pins disagree, and none was chosen."
    places_by_version = defaultdict(list)
    for place in survey.pins:
        places_by_version[place.version].append(place.file)
    for version, places in places_by_version.items():
        yield f"{version}, in {_some_of(list(dict.fromkeys(places)))}"


def _source_lines(survey: ProjectSurvey) -> Iterator[str]:
    if not survey.users:
        yield "No file imports FlashInfer, so there is no impact stage."
        return
    counts = Counter(path.parts[0] for path in survey.users)
    places = _some_of([f"{place} ({count})" for place, count in counts.most_common()])
    yield f"FlashInfer is imported by {plural(len(survey.users), 'file')}, in {places}."
    if any(path.parts for path in survey.impact_paths):
        yield "An impact stage reads each of these places, and leaves out the rest, where git ignores some files."
    else:
        yield f"The impact stage {IMPACT_STAGE} reads the whole project, with its tests."


def _test_lines(survey: ProjectSurvey) -> Iterator[str]:
    if not survey.on_cpu and not survey.obstacles:
        yield "No test file was chosen, so only the built-in suites run."
    if survey.on_cpu:
        suites = _some_of(list(map(str, survey.on_cpu.suites)))
        yield f"The stage {CPU_STAGE} runs {suites} at the host level."
        yield "Numbers are compared only by the stages on a GPU, which need a runner."
    if not survey.obstacles:
        return
    yield f"Only the stages on a GPU, which need a runner, run {plural(len(survey.obstacles), 'file')} in full:"
    tests_by_reason = defaultdict(list)
    for test, obstacle in survey.obstacles.items():
        tests_by_reason[obstacle.reason].append(test)
    for reason, (first, *others) in sorted(tests_by_reason.items(), key=lambda item: -len(item[1])):
        yield f"- {first} {reason} ({survey.obstacles[first].evidence})."
        if others:
            yield f"  The same holds for {plural(len(others), 'other file')}."
    if survey.on_several_gpus:
        yield "pre-merge runs the files that need several GPUs only with --add-multi-gpu-test."


def _setup_lines(setup: TestSetup) -> Iterator[str]:
    installs = [*setup.requirement_files, *setup.packages]
    if setup.project_to_install:
        installs.insert(0, "the project itself")
    yield f"The tests get {_some_of(installs) or 'only FlashInfer, torch and pytest'}."
    if setup.python_path:
        yield f"They import the project's modules from {_some_of(list(map(str, setup.python_path)))}."


def _some_of(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMED + 1:
        names = [*names[:_MOST_NAMED], f"{len(names) - _MOST_NAMED} more"]
    return in_a_list(names)
