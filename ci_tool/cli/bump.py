"""`ci-tool bump`: move the project's pins, and print the text of the pull request."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ci_tool.base.errors import UsageError
from ci_tool.base.text import plural
from ci_tool.cli.wheel_options import index_option, parse_wheel_options

if TYPE_CHECKING:
    from ci_tool.base.progress import Progress
    from ci_tool.bump.model import Bump


@click.command(short_help="Move the project's pins to another FlashInfer.")
@click.option(
    "--to",
    "flashinfer",
    metavar="SPEC",
    required=True,
    help="The FlashInfer to move to: release, nightly, nightly:YYYYMMDD, a version, or a wheel's path or URL.",
)
@click.option(
    "--project",
    type=click.Path(exists=True, path_type=Path),
    help="The project's folder, or the one file whose pins are to move.  [default: the working folder]",
)
@index_option
@click.option("--dry-run", is_flag=True, help="Print the same, and change no file.")
@click.option("--json", "as_json", is_flag=True, help="Print the changes and the pull request's text as JSON.")
def bump(*, dry_run: bool, as_json: bool, **values: Any) -> None:
    """Rewrite the pins of FlashInfer and of its prebuilt kernels, and print the text of the pull request.

    Only the version's bytes change, in all files or none. The text goes to stdout as Markdown, and everything
    else to stderr. Nothing is installed or run. Exits 0 once the pins have moved, even if the text lists breaks.
    """
    from ci_tool.base.progress import Progress
    from ci_tool.base.spec import parse_spec
    from ci_tool.bump.pipeline import bump_project
    from ci_tool.bump.project import read_project
    from ci_tool.config.project import FOLDER
    from ci_tool.config.settings import load_settings, with_settings
    from ci_tool.report import github_actions

    typed = parse_wheel_options(values | {"spec_option": "--to"})
    kind = parse_spec(typed.flashinfer, option="--to").kind
    if kind in ("pinned", "installed"):
        raise UsageError(
            f"--to cannot be `{kind}`", f"Give the version, which `ci-tool resolve --flashinfer {kind}` prints."
        )
    path = typed.project or Path()
    settings = load_settings(path / FOLDER if path.is_dir() else None)
    options = with_settings(typed, settings)
    project = read_project(path, settings.pin_file)
    progress = Progress()
    # The project's text may look like a workflow command.
    with github_actions.stop_commands():
        result = bump_project(project, options, progress, dry_run=dry_run)
        if as_json:
            click.echo(result.model_dump_json(indent=2))
        elif result.has_work:
            click.echo(result.pull_request)
        _summarise(result, progress)


def _summarise(result: "Bump", progress: "Progress") -> None:
    """Say what was done and what is left to do, for a user who has sent the pull request's text elsewhere."""
    for line in result.left:
        progress.say("left", str(line))
    for line in result.other_lines:
        progress.say("look at", str(line))
    for line in result.shared_variables:
        progress.say("warning", f"this uses a variable that changes too: {line}")
    for warning in (*result.warnings, *result.conflicts):
        progress.say("warning", warning)
    if result.impact and result.impact.breaks:
        progress.say("warning", f"impact finds {plural(len(result.impact.breaks), 'break')}")
    for lock_file in result.lock_files:
        progress.say("refresh", f"{lock_file.file}, with: {lock_file.command}")
    progress.say("bump", _outcome(result))


def _outcome(result: "Bump") -> str:
    if not result.has_work:
        return f"nothing changes: the project pins {result.to_version} already"
    if not result.changes:
        return f"nothing changes: only lock files still have {result.from_version}"
    files = {line.file for line in result.changes}
    extent = f"{plural(len(result.changes), 'line')} in {plural(len(files), 'file')}"
    if result.dry_run:
        return f"would change {extent} from {result.from_version} to {result.to_version}. Nothing was written"
    return f"changed {extent} from {result.from_version} to {result.to_version}"
