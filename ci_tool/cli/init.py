"""`ci-tool init`, which sets a project up for GitHub."""

from pathlib import Path

import click


@click.command(short_help="Set a project up for nightly tests and the bot.")
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path), default=".")
@click.option(
    "--source",
    metavar="REQUIREMENT",
    help="Where the workflows install ci-tool from, such as git+URL@COMMIT.  [default: a copy in .ci-tool]",
)
def init(folder: Path, source: str | None) -> None:
    """Read the project in FOLDER, a repository's root, and write workflows for it. No file is overwritten.

    It finds the FlashInfer pin, the source and the tests that use FlashInfer, and their requirements. It runs nothing
    of the project.
    """
    from ci_tool.github.scaffold import next_steps, scaffold
    from ci_tool.survey.output import describe
    from ci_tool.survey.project import read_project

    survey = read_project(folder)
    click.echo(f"{describe(survey)}\n")
    files = []
    for file in scaffold(folder, source, survey):
        action = "wrote" if file.is_new else "kept"
        click.echo(f"{action:<7}{file.path}")
        files.append(file)
    click.echo(f"\n{next_steps(files)}")
