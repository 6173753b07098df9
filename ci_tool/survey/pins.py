"""Finds the pin as `pinned` will, and compares the project's pins as `check` will."""

from pathlib import Path

from ci_tool.base.errors import NotPinned, UsageError
from ci_tool.base.spec import PROJECT_NAMES
from ci_tool.config.settings import load_settings
from ci_tool.survey.model import ProjectSurvey
from ci_tool.wheels.pins import pinned_spec, survey_project
from ci_tool.wheels.pins.places import Survey, for_this_machine

_DISAGREEMENT = (
    "Which pin counts. Make them agree, as with `ci-tool bump --to VERSION`, or name one file as pin_file in "
    "config.yaml. Until then `ci-tool check` fails."
)


def note_pins(survey: ProjectSurvey) -> Survey:
    """Fill in the survey's fields about the pin. Returns what all the project's files say."""
    whole = survey_project(Path())
    project, found = Path(), whole
    try:
        pin_file = load_settings(None).pin_file
        if pin_file and Path(pin_file).is_file():
            project, found = Path(pin_file), survey_project(Path(), only=pin_file)
    except UsageError as error:
        survey.doubts.append(f"Whether config.yaml chooses a pin: {error.message}")

    survey.pins = list(for_this_machine(found.places))
    disagreements = found.disagreements(with_ranges=project.is_dir())
    survey.pins_agree = not disagreements
    try:
        pinned_spec(project, {})
        survey.is_pinned = True
    except NotPinned:
        # Pins in further files that disagree. Once one is chosen, the workflows have to test it.
        survey.is_pinned = bool(disagreements) and any(place.package in PROJECT_NAMES for place in survey.pins)
        survey.doubts += [f"Which version is meant by {pin.text} in {pin.where}." for pin in found.pins.ranges[:1]]
    except UsageError:  # several exact pins. A run of `pinned` names them, and tests none until one is chosen
        survey.is_pinned = True
        survey.pins_agree = False

    if not survey.pins_agree:
        survey.doubts.append(_DISAGREEMENT)
    places = {place.pin.where for place in survey.pins}
    ranges = [item for item in disagreements if item.where not in places]
    survey.doubts += [f"Why {item.text} in {item.where} rules out {item.other.version}." for item in ranges]
    survey.doubts += [f"What is pinned at {mention}." for mention in found.unreadable]
    return whole
