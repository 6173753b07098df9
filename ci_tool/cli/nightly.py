"""`ci-tool nightly`, whose two commands begin and end the scheduled GitHub workflow."""

from pathlib import Path
from typing import Any

import click

from ci_tool.cli.config_options import config_option
from ci_tool.cli.report import DEFAULT_PLAN, job_results_option, merge_and_show, merge_options
from ci_tool.cli.wheel_options import parse_wheel_options, spec_options, with_default_spec


@click.group()
def nightly() -> None:
    """The steps of the scheduled GitHub workflow."""


@nightly.command()
@click.option("--workflow", metavar="NAME|FILE", default="nightly", show_default=True, help="The stages to run.")
@spec_options
@config_option
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), required=True, help="For the plan.")
def start(workflow: str, config: Path | None, out: Path, **wheel_flags: Any) -> int:
    """Resolve the wheel and plan the jobs, unless this commit was tested with that wheel."""
    from ci_tool.config.workflows import load_workflow
    from ci_tool.github.nightly import Nightly

    wheel = with_default_spec(parse_wheel_options(wheel_flags), load_workflow(workflow, config).flashinfer)
    outcome = Nightly.from_environment().start(workflow, wheel, config=config, plan_file=out)
    click.echo(outcome.message)
    return outcome.exit_code


@nightly.command()
@merge_options
@job_results_option
@config_option
@click.option("--plan-id", metavar="ID", required=True, help="The output of `nightly start` that names its plan.")
@click.option(
    "--kernels",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The merged store of the shards' kernels. It is trimmed to what later runs can use, "
    "and a scheduled run deletes the stores before last night's.",
)
def finish(
    *,
    reports: tuple[Path, ...],
    plan: Path | None,
    plan_id: str,
    job_results: str,
    config: Path | None,
    kernels: Path | None,
    out: Path | None,
) -> int:
    """Merge REPORTS, and open, update or close the tracking issues."""
    from ci_tool.github.nightly import Nightly
    from ci_tool.run.kernels.setup import prune_folder

    last_step = Nightly.from_environment()
    report = merge_and_show(reports, plan or DEFAULT_PLAN, plan_id, out, job_results=job_results)
    for message in last_step.finish(report, config):
        click.echo(message)
    if kernels:
        prune_folder(kernels, report.candidate.sha256 if report.candidate else None)
        last_step.free_storage()
    return report.exit_code
