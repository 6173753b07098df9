"""Compares what two wheels require, and holds the new requirements against the project's pins."""

from collections import defaultdict

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from ci_tool.bump.model import DependencyChange
from ci_tool.bump.project import Project
from ci_tool.envs.user_requirements import UserRequirements, conflicts
from ci_tool.wheels.pins import Pin
from ci_tool.wheels.wheel import Wheel


def changed_dependencies(old: Wheel, new: Wheel, project: Project) -> list[DependencyChange]:
    """Return the requirements that differ, among those for this machine and for the project's extras."""
    before = _requirements_by_name(old, project)
    after = _requirements_by_name(new, project)
    changes = [
        DependencyChange(name=name, old=_as_text(before[name]), new=_as_text(after[name]))
        for name in sorted(before.keys() | after.keys())
        if before[name] != after[name]
    ]
    if old.requires_python != new.requires_python:
        changes.append(DependencyChange(name="python", old=_python_of(old), new=_python_of(new)))
    return changes


def conflicting_pins(new: Wheel, version: Version, project: Project) -> list[str]:
    """Describe each pin that the new wheel rules out, and each range of the project's that rules the wheel out."""
    needed = _needed_by(new, project)
    beside_flashinfer = [*project.chosen.pins.installed_with_flashinfer, *project.whole.pins.installed_with_flashinfer]
    sentences = conflicts(needed, beside_flashinfer, markers={})
    for pin in (*project.chosen.ranges, *project.whole.ranges):
        if not pin.specifier.contains(version, prereleases=True):
            sentences.append(f"{pin.where} has {pin.text}, which rules out {version}")
    # These may be for another platform, such as ROCm, and may as well be installed with FlashInfer.
    elsewhere = [each for each in conflicts(needed, _pins_of(project), markers={}) if each not in sentences]
    sentences += [f"{sentence}, in a file that does not pin FlashInfer" for sentence in elsewhere]
    return list(dict.fromkeys(sentences))


def _pins_of(project: Project) -> list[Pin]:
    return [pin for file in project.files.values() for pin in file.pins]


def _needed_by(wheel: Wheel, project: Project) -> list[Requirement]:
    asked_for = UserRequirements(direct=[], from_files=_pins_of(project), constraints=[], markers={})
    return asked_for.requirements_of(wheel.requires)


def _requirements_by_name(wheel: Wheel, project: Project) -> defaultdict[str, set[Requirement]]:
    by_name: defaultdict[str, set[Requirement]] = defaultdict(set)
    for requirement in _needed_by(wheel, project):
        by_name[canonicalize_name(requirement.name)].add(requirement)
    return by_name


def _as_text(requirements: set[Requirement]) -> str | None:
    return " and ".join(sorted(map(str, requirements))) or None


def _python_of(wheel: Wheel) -> str | None:
    return f"python{wheel.requires_python}" if wheel.requires_python else None
