"""Finds which FlashInfer a project pins, and which other packages beside it. Nothing of the project is run.

A pin is one requirement, path or URL in one of the project's files. Start with `find_pins` in `project.py`:

1. `includes.py` loads the files, and those that they include.
2. `formats.py` chooses a reader for each. A reader, such as `requirements.py`, turns text into the types of `model.py`.
3. `mentions.py` decides what each pin says about FlashInfer.
4. `places.py` does so for its companions too, for `check` and `bump`.

Only `disk.py` and `tree.py` open files, so the bot can use the rest on files that it gets from GitHub. Other
packages import what they need from here, and `bump` also from the modules.
"""

from ci_tool.wheels.pins.disk import (
    SUFFIXES_KNOWN_TO_UV,
    included_files,
    is_marked_as_project,
    pinned_spec,
    project_files,
    project_pins,
    read_pins,
    required_pin,
    survey_project,
    why_not_pinned,
)
from ci_tool.wheels.pins.earlier import replaced_pin
from ci_tool.wheels.pins.formats import is_further_file, is_project_file
from ci_tool.wheels.pins.mentions import ExactPin, RangePin, wheel_in
from ci_tool.wheels.pins.model import Pin, applicable
from ci_tool.wheels.pins.project import ProjectPins, find_pins, find_project_pins

__all__ = [
    "SUFFIXES_KNOWN_TO_UV",
    "ExactPin",
    "Pin",
    "ProjectPins",
    "RangePin",
    "applicable",
    "find_pins",
    "find_project_pins",
    "included_files",
    "is_further_file",
    "is_marked_as_project",
    "is_project_file",
    "pinned_spec",
    "project_files",
    "project_pins",
    "read_pins",
    "replaced_pin",
    "required_pin",
    "survey_project",
    "wheel_in",
    "why_not_pinned",
]
