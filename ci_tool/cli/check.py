"""`ci-tool check`, which validates a project's configuration."""

from pathlib import Path

import click

from ci_tool.base.errors import ExitCode
from ci_tool.base.text import plural, safe
from ci_tool.cli.config_options import rules_options, waivers_option
from ci_tool.cli.options import EXISTING_FILE


@click.command(short_help="Validate the project's configuration.")
@click.argument("files", nargs=-1, type=EXISTING_FILE)
@rules_options
@waivers_option
def check(*, files: tuple[Path, ...], config: Path | None, rules: tuple[Path, ...], waivers: tuple[Path, ...]) -> int:
    """Validate the project's settings, workflows, triage rules and waivers, and any further FILES of those kinds.

    It also fails if the project's pins of FlashInfer disagree.
    """
    from ci_tool.workflow.check import check_project

    result = check_project(config, files=files, rules=rules, waivers=waivers)
    for severity, issues in (("error", result.errors), ("warning", result.warnings)):
        for issue in issues:
            click.echo(safe(f"{issue.file}:{issue.line}: {severity}: {issue.message}\n  {issue.hint}"))
    click.echo(f"{plural(len(result.files), 'file')} checked, {plural(len(result.errors), 'error')}")
    if result.errors:
        return ExitCode.USAGE
    return ExitCode.PASSED
