"""`ci-tool bisect`, which finds the first wheel that has a failure."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ci_tool.base import redact
from ci_tool.base.errors import CiToolError, ExitCode
from ci_tool.base.signals import ignore_signals
from ci_tool.cli.errors import print_error, to_error
from ci_tool.cli.grouped_help import Example
from ci_tool.cli.testing_command import TestingCommand
from ci_tool.cli.testing_options import parse_request, testing_options, with_project_settings
from ci_tool.cli.wheel_options import environment_options
from ci_tool.run.request import DEFAULT_REPEATS

if TYPE_CHECKING:
    from ci_tool.report.model import Bisection
    from ci_tool.report.output import Output

_EXAMPLES = (
    Example("Search the releases between two versions.", "ci-tool bisect --good 0.6.13 --bad 0.7.1 --suite tests/"),
    Example("Search backwards from the newest nightly.", "ci-tool bisect --bad nightly"),
    Example(
        "Follow wrong numbers on the emulator, without a GPU.",
        "ci-tool bisect --bad 0.7.1 --suite rope --level emulate --cause numerical-mismatch",
    ),
    Example("Find the first wheel that is slower.", "ci-tool bisect --good 0.6.13 --bad 0.7.1 --compare-speed"),
)


@click.command(cls=TestingCommand, examples=_EXAMPLES, short_help="Find the first wheel that has a failure.")
@click.option("--good", metavar="SPEC", help="A wheel without the failure.  [default: search backwards for one]")
@click.option("--bad", metavar="SPEC", required=True, help="A wheel with the failure.")
@click.option(
    "--cause",
    metavar="ID|CATEGORY",
    help="Which of the bad wheel's failures to follow, by its id or category in the report.  "
    "[default: a slowdown, else the report's first]",
)
@click.option(
    "--repeat",
    type=click.IntRange(min=1),
    metavar="N",
    default=DEFAULT_REPEATS,
    help=f"How often a flaky test has to pass for a wheel to count as good.  [default: {DEFAULT_REPEATS}]",
)
@environment_options
@testing_options
def bisect(
    *, good: str | None, bad: str, cause: str | None, repeat: int, out: Path | None, as_json: bool, **values: Any
) -> int:
    """Find the first wheel that has the bad wheel's failure, by a binary search of the releases or the nightlies.

    A SPEC names a wheel as `run --flashinfer` does, such as release, nightly, nightly:YYYYMMDD or a version.
    """
    from ci_tool.base.progress import Progress
    from ci_tool.bisect.bisection import Bisector
    from ci_tool.cli.ineffective_options import ineffective_for_bisect, refuse_if_typed
    from ci_tool.report import github_actions
    from ci_tool.report.model import Report
    from ci_tool.report.output import Output

    redact.remember_url(good or "")
    request = parse_request(values | {"flashinfer": bad, "spec_option": "--bad"})
    output = Output(out, Report())
    bisector = Bisector(output, Progress())
    error = None
    with github_actions.stop_commands():
        try:
            request = with_project_settings(request)
            refuse_if_typed(ineffective_for_bisect(request))
            bisector.between(good, request, cause=cause, repeats=repeat)
        except (Exception, KeyboardInterrupt) as raised:  # the wheels that were tested so far are still shown
            error = to_error(raised)
        ignore_signals()
        _write_report(output, error)
        _show(bisector.result(), output, error, as_json=as_json)
    if error:
        print_error(error)
        return error.exit_code
    return ExitCode.PASSED


def _write_report(output: "Output", error: CiToolError | None) -> None:
    """Write the bad wheel's report. If it has failures, an error in the later search does not replace its verdict."""
    from ci_tool.report.finalize import with_error

    report = output.current_report()
    if error and not report.failures:
        report = with_error(report, error)
    output.finish(report)


def _show(bisection: "Bisection", output: "Output", error: CiToolError | None, *, as_json: bool) -> None:
    from ci_tool.report import terminal

    masked = bisection.model_validate(bisection.model_dump())  # validating a model masks its text
    if as_json:
        fields = {"schema_version": 1, **masked.model_dump(mode="json"), "error": None}
        if error:
            fields["error"] = {"message": redact.text(error.message), "hint": redact.text(error.hint)}
        click.echo(json.dumps(fields, indent=2))
    elif masked.steps:
        terminal.show_bisection(masked, output.folder)
