"""Decides which version is the old one, and which places move."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from packaging.version import Version

from ci_tool.base.errors import UsageError
from ci_tool.bump.project import Project
from ci_tool.wheels.pins.places import Place, for_this_machine


@dataclass(frozen=True)
class Choice:
    """What becomes of each place that does not have the new version yet."""

    old: Version  # equal to the new one if nothing is to be done
    rewritten: list[Place] = field(default_factory=list)
    locked: list[Place] = field(default_factory=list)  # in the lock files that have to be refreshed
    left: list[Place] = field(default_factory=list)


def choose(project: Project, new: Version) -> Choice:
    """Sort the project's places. Raises UsageError if they have several versions besides the new one."""
    lock_files = project.whole.lock_files | project.chosen.lock_files
    deciding = for_this_machine(project.chosen.places)
    old = _old_version(deciding, lock_files, new)

    choice = Choice(old)
    for place in project.places:
        if place.version == new:
            continue
        may_move = place in project.chosen.places or not project.only_chosen_move
        moves = place in deciding or (may_move and place.version == old)
        if not moves:
            choice.left.append(place)
        elif place.file in lock_files:
            choice.locked.append(place)
        else:
            choice.rewritten.append(place)
    return choice


def _old_version(places: Sequence[Place], lock_files: set[str], new: Version) -> Version:
    """Return the version to move from. Places that have the new one are ignored, so a half-done bump is finished."""
    outdated = [place for place in places if place.version != new]
    first_by_version: dict[Version, Place] = {}
    for place in outdated:
        if place.file not in lock_files:  # which only follow the other files
            first_by_version.setdefault(place.version, place)
    if len(first_by_version) > 1:
        raise UsageError(
            f"the project's pins disagree: {'; '.join(map(str, first_by_version.values()))}",
            "Nothing was written. Make them agree first: if there are two versions, `ci-tool bump --to` one of them "
            "does that. If they differ on purpose, choose a file with --project, or with pin_file in config.yaml.",
        )
    if first_by_version:
        return next(iter(first_by_version))
    if outdated:
        return outdated[0].version
    return new
