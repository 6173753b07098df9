"""Internal. `ci-tool run`."""

import contextlib
import itertools
from pathlib import Path
from typing import Any

import click

from ..errors import CiToolError
from ..options import RunOptions
from .errors import ignore_signals, to_error
from .wheel_options import parse_wheel_options, wheel_options


def _seconds(text: str) -> float:
    if not float(text) > 0:  # also NaN
        raise ValueError(f"{text!r} is not a positive number of seconds")
    return float(text)


class _RunCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """A mistyped option must not leave an earlier run's pass in --out."""
        given = list(args)
        own = list(itertools.takewhile(lambda word: word != "--", given))
        try:
            rest = super().parse_args(ctx, args)
            if stray := ctx.params["command"][: len(ctx.params["command"]) - len(given[len(own) + 1 :])]:
                raise click.UsageError(f"Unexpected argument {stray[0]!r}. A command goes after `--`.", ctx)
        except click.UsageError as error:
            words = [part for word in own for part in (word.split("=", 1) if word.startswith("--out=") else [word])]
            named = [value for option, value in itertools.pairwise(words) if option == "--out"]
            _write_usage_report(Path(named[-1]) if named else None, to_error(error))
            raise
        return rest


@click.command(cls=_RunCommand, short_help="Resolve, install, test and triage a wheel.")
@wheel_options
@click.option(
    "--level",
    type=click.Choice(["auto", "host", "gpu"]),
    default="auto",
    show_default=True,
    help="gpu runs the kernels; host only records them; auto is host only where there is no NVIDIA device.",
)
@click.option("--arch", metavar="ARCH", help="The card that the host level answers as.  [default: 9.0a]")
@click.option(
    "--suite",
    "suites",
    metavar="NAME|PATH",
    multiple=True,
    help="rope, paged-attention, model, multi-gpu, smoke, your own pytest files, or a test's id. Repeatable.  "
    "[default: rope and paged-attention]",
)
@click.option("--add-multi-gpu-test", is_flag=True, help="Also run the multi-gpu suite, and demand two GPUs for it.")
@click.option("--log", "logs", metavar="FILE", multiple=True, help="A file or glob that COMMAND logs to. Repeatable.")
@click.option("--require-kernels", is_flag=True, help="Fail a suite or command that launches no FlashInfer kernel.")
@click.option(
    "--test-timeout",
    type=_seconds,
    metavar="SECONDS",
    help="The limit for one test, kernel builds excepted.  [default: 600; none for COMMAND]",
)
@click.option(
    "--out", type=click.Path(path_type=Path), metavar="DIR", help="For reports and logs.  [default: ci-tool-out]"
)
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
def run(
    level: str,
    arch: str | None,
    suites: tuple[str, ...],
    add_multi_gpu_test: bool,
    logs: tuple[str, ...],
    require_kernels: bool,
    test_timeout: float | None,
    out: Path | None,
    as_json: bool,
    command: tuple[str, ...],
    **wheel: Any,
) -> int:
    """Install a FlashInfer wheel in an environment of its own, test it, and name the cause of each failure."""
    from .. import pipeline
    from ..progress import Progress
    from ..report import terminal
    from ..report.model import Problem, Report
    from ..report.output import Output

    options = RunOptions(
        parse_wheel_options(wheel),
        level,
        arch,
        suites,
        command,
        logs,
        require_kernels,
        test_timeout,
        add_multi_gpu_test,
    )
    # This is what stays in the folder if the process is killed.
    unfinished = Problem(message="the run did not finish", hint="It is still going, or it was killed.")
    report = Report(error=unfinished)
    output = Output(out, report)
    try:
        pipeline.run(options, report, output, Progress())
        ignore_signals()
    except (Exception, KeyboardInterrupt) as error:
        ignore_signals()
        pipeline.conclude(report, to_error(error), options)
    output.write()
    if as_json:
        click.echo(report.sanitised().model_dump_json(indent=2))
    else:
        terminal.show(report.sanitised(), output.folder)
    return report.exit_code


def _write_usage_report(folder: Path | None, error: CiToolError) -> None:
    from ..report.model import Problem, Report
    from ..report.output import DEFAULT, Output

    if folder or Path(DEFAULT).is_dir():
        with contextlib.suppress(CiToolError):
            Output(folder, Report(exit_code=error.exit_code, error=Problem(message=error.message, hint=error.hint)))
