"""A whole bump, step by step. Whatever can fail comes before the one step that writes."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from packaging.version import Version

from ci_tool.base.cache import Cache
from ci_tool.base.errors import CiToolError, UsageError
from ci_tool.base.progress import Progress
from ci_tool.base.spec import PROJECT_NAMES, parse_spec
from ci_tool.base.text import in_a_list
from ci_tool.base.wheel_options import WheelOptions
from ci_tool.bump import pull_request
from ci_tool.bump.choosing import Choice
from ci_tool.bump.dependencies import changed_dependencies, conflicting_pins
from ci_tool.bump.edits import Edits, plan_edits
from ci_tool.bump.model import Bump
from ci_tool.bump.project import Project
from ci_tool.bump.wheels import FetchedWheel, WheelFetcher
from ci_tool.bump.writing import write_all
from ci_tool.impact.analysis import analyse
from ci_tool.impact.model import Impact
from ci_tool.report.model import WheelInfo
from ci_tool.run.experiments.changes import WheelAndPackages, changes_between


def bump_project(project: Project, options: WheelOptions, progress: Progress, *, dry_run: bool) -> Bump:
    """Move the project to the wheel that the options name. After an error, no file has changed."""
    with Cache() as cache:
        fetcher = WheelFetcher(options, cache, progress)
        new = fetcher.new()
        edits = plan_edits(project, new.version)
        _refuse_a_downgrade_by_accident(options, old=edits.choice.old, new=new)
        bump = _describe_edits(edits, new, dry_run=dry_run)
        if bump.has_work:
            bump.warnings += _warnings(edits, new, options, fetcher)
            bump.not_checked += _never_checked(edits.choice)
            _compare_wheels(bump, project, new, fetcher, progress)
            bump.title = pull_request.title(bump)
            bump.pull_request = pull_request.body(bump)
        if cache.grew:
            cache.trim()
    if not dry_run:
        write_all(project.root, edits.rewrites)
    return Bump.model_validate(dict(bump))  # which masks the secrets in what was added


def _refuse_a_downgrade_by_accident(options: WheelOptions, *, old: Version, new: FetchedWheel) -> None:
    """`release` is older than the pin if the pinned wheel cannot be installed here, or is not released yet."""
    if parse_spec(options.flashinfer).kind == "release" and new.version < old:
        raise UsageError(
            f"the project pins {old}, and the newest release that can be installed here is {new.version}",
            f"Nothing was written. To go back to it, give --to {new.version}.",
        )


def _describe_edits(edits: Edits, new: FetchedWheel, *, dry_run: bool) -> Bump:
    return Bump(
        from_version=str(edits.choice.old),
        to_version=str(new.version),
        dry_run=dry_run,
        changes=edits.changes,
        lock_files=edits.lock_files,
        left=edits.left,
        other_lines=edits.other_lines,
        shared_variables=edits.shared_variables,
        skipped_versions=list(new.skipped),
        warnings=list(new.warnings),
    )


def _warnings(edits: Edits, new: FetchedWheel, options: WheelOptions, fetcher: WheelFetcher) -> Iterator[str]:
    """Yield the reasons why the project may not get the new wheel from its pins."""
    obstacle = fetcher.obstacle_to_installing(new)
    if obstacle:
        yield f"On the machine that made this bump, the wheel's dependencies could not be resolved. {obstacle}"
    if new.info.nightly_date:
        yield "This is a nightly, which an installer finds only if it is given FlashInfer's index of nightlies."
    elif parse_spec(options.flashinfer).kind == "wheel":
        yield "The version is that of a wheel which was named by its path or URL. Your index may not have that wheel."
    for line in edits.checksums:
        yield f"{line.file}:{line.line} has a hash, which has to be replaced if it is that of an old wheel."
    local_part = Version(new.info.version).local
    if local_part:
        yield f"The wheel's local part, +{local_part}, is not written. Each pin keeps its own."
    current_name, former_name = PROJECT_NAMES
    if new.file.link.filename.startswith("flashinfer_python"):
        for place in edits.choice.rewritten:
            if place.package == former_name:
                yield f"{place.pin.where} names the package {former_name}, and this version is {current_name}."


def _never_checked(choice: Choice) -> Iterator[str]:
    yield "No code was run. To test the new wheel: ci-tool run --flashinfer pinned"
    yield "Only FlashInfer's own requirements were held against the project's pins, and not those of its dependencies."
    places = [*choice.rewritten, *choice.locked]
    companions = sorted({place.package for place in places}.difference(PROJECT_NAMES))
    if companions:
        yield f"Whether the project's indexes have the new version of {in_a_list(companions)}."
    locations = [place.pin.where for place in choice.rewritten if place.location]
    if locations:
        yield f"Whether a wheel is at the new path or URL in {in_a_list(locations)}."


def _compare_wheels(bump: Bump, project: Project, new: FetchedWheel, fetcher: WheelFetcher, progress: Progress) -> None:
    """Add the commits, the dependencies and the impact. A part that cannot be had is added to `not_checked`."""
    old_version = Version(bump.from_version)
    old_info = WheelInfo(version=bump.from_version, url="")  # a release's tag serves where its commit is not known
    old_path = None
    try:
        old = fetcher.old(_spec_of_old_wheel(project, old_version))
    except CiToolError as error:
        bump.not_checked.append(f"The wheels were not compared: {old_version} could not be fetched: {error.message}")
    else:
        old_info = old.info
        old_path = old.file.path.absolute()
        bump.dependencies = changed_dependencies(old.file, new.file, project)

    older, newer = old_info, new.info
    if new.version < old_version:
        older, newer = newer, older
    bump.commits = changes_between(WheelAndPackages(older, {}), WheelAndPackages(newer, {})).commits
    bump.conflicts = conflicting_pins(new.file, new.version, project)

    progress.say("impact", f"reading the source in {project.root}")
    try:
        bump.impact = _impact(old_path, new.file.path.absolute(), project.root)
    except CiToolError as error:
        reason = error.message.replace(str(project.root), "the project")
        bump.not_checked.append(f"The project's source was not checked: {reason}")
    else:
        bump.not_checked += bump.impact.unchecked


def _spec_of_old_wheel(project: Project, old: Version) -> str:
    """Return the URL that the project pins for this version, or else the version with any local part."""
    pins = [pin for pin in project.chosen.pins.exact if Version(pin.version.public) == old]
    urls = [pin.spec.url for pin in pins if pin.spec.url]
    if urls:
        return urls[0]
    return str(max((pin.version for pin in pins), default=old))


def _impact(old_wheel: Path | None, new_wheel: Path, root: Path) -> Impact:
    with contextlib.chdir(root):  # its findings name their files from the working folder
        return analyse(old_wheel, new_wheel, root)
