"""Writes docs/reference.md from the click commands and from the table of variables below.

Run `scripts/python scripts/write_reference.py` after changing either. A unit test fails while the page is out of date.
"""

import inspect
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from ci_tool.base.git import TARGET_BRANCH_VARIABLES
from ci_tool.cli import cli
from ci_tool.cli.grouped_help import GroupedCommand

PAGE = Path(__file__).resolve().parents[1] / "docs/reference.md"
_INTRODUCTION = """\
<!-- scripts/write_reference.py writes this page. Change that script or the commands, and run it again. -->

# Reference

This page lists every command with its options, and then the [environment variables](#environment-variables).
The [glossary](glossary.md) explains the words.

Every command takes `-h` or `--help`, and `ci-tool --version` prints the version. The exit code is 0 for a pass, 1 for a
failure, 2 for wrong usage, and 3 if ci-tool could not test."""


class Variable:
    """One environment variable, or several with one meaning. The meaning is Markdown."""

    def __init__(self, *names: str, meaning: str) -> None:
        self.names = names
        self.meaning = meaning


@dataclass(frozen=True)
class VariableGroup:
    """The variables of one table."""

    heading: str
    introduction: str
    variables: Sequence[Variable]


VARIABLES = [
    VariableGroup(
        "Settings",
        "You may set these. An option on the command line wins over its variable.",
        [
            Variable(
                "CI_TOOL_INDEX_URL",
                meaning="As `--index-url`. It keeps a URL's password off the command line.",
            ),
            Variable("CI_TOOL_KERNELS_DIR", meaning="As `--kernels`: the folder of built kernels."),
            Variable(
                "CI_TOOL_CACHE_DIR",
                meaning="The folder of the [cache](environments.md#the-cache). The default is `~/.cache/ci-tool`.",
            ),
            Variable(
                "CI_TOOL_CACHE_MAX_SIZE",
                meaning="The size down to which the cache is pruned, such as `500MB`. The default is `30GB`.",
            ),
            Variable(
                "CI_TOOL_PULL_REQUEST_CACHE_DIR",
                meaning="A cache that the shards of pull requests keep on this runner, apart from the usual one. "
                "Without it, each such shard starts with an empty cache, which is deleted afterwards.",
            ),
            Variable(
                "CI_TOOL_HTTP_TIMEOUT",
                meaning="How many seconds to [wait for a server](limits.md). The default is 20.",
            ),
            Variable(
                "CI_TOOL_RUN_ARGS",
                meaning="Further arguments for `run` and `bisect`. They are split as a shell would split them, and "
                "nothing in them is expanded. The GitHub action passes its input `args` in this way.",
            ),
            Variable(
                "CI_TOOL_COMMIT",
                meaning="The project's commit, for a working folder without `.git`. A plan records its commit, and "
                "each [shard](workflows.md#across-machines) has to be at the same one.",
            ),
            Variable("CI_TOOL_DEBUG", meaning="With any value, such as 1, an error is shown with its traceback."),
        ],
    ),
    VariableGroup(
        "Variables that tests can read",
        "ci-tool sets these for your suites and commands. Any other `CI_TOOL_` variable that they see is private, and "
        "may change in any release.",
        [
            Variable(
                "CI_TOOL_LEVEL",
                meaning="The [level](running.md#levels) at which the test runs: `host`, `emulate` or `gpu`. "
                "A run at `compile` runs its tests at `host`.",
            ),
            Variable(
                "CI_TOOL_ARCH",
                meaning="The architecture of the imitated card, such as `9.0a`. It is not set at `gpu`.",
            ),
            Variable(
                "CI_TOOL_ATTEMPT",
                meaning="Why the test runs: `test` at first, and `retry`, `rerun` or `baseline` in an "
                "[experiment](blame.md). A suite may first have a `rehearsal`, to find its kernels. "
                "It is `timing` while [speed is compared](compare-speed.md), and `script` while one is made for a "
                "[bug report](bug-reports.md).",
            ),
            Variable("CI_TOOL_COMPARE_SPEED", meaning="`1` in a run that [compares speed](compare-speed.md)."),
            Variable(
                "CI_TOOL_SHARD",
                "CI_TOOL_SHARDS",
                meaning="In a [workflow](workflows.md): the number of this shard, from 1, and how many its stage has.",
            ),
        ],
    ),
    VariableGroup(
        "Variables of other programs",
        "ci-tool itself obeys these. uv and your tests also inherit most of your other variables.",
        [
            Variable("CUDA_VISIBLE_DEVICES", meaning="Only these cards are counted, named in reports and used."),
            Variable(
                "CUDA_HOME",
                "CUDA_PATH",
                meaning="The CUDA toolkit that [builds kernels](kernels.md), in place of that of the `nvcc` on PATH.",
            ),
            Variable("CXX", meaning="The C++ compiler. The default is `c++`."),
            Variable("CC", meaning="The host compiler that nvcc is to use."),
            Variable("MAX_JOBS", meaning="How many compilers run at once, unless `--jobs` says."),
            Variable(
                "UV_DEFAULT_INDEX",
                "UV_INDEX_URL",
                "PIP_INDEX_URL",
                meaning="The [index](wheels.md) that stands in for PyPI. The first that is set counts.",
            ),
            Variable(
                "UV_CONFIG_FILE",
                "UV_NO_CONFIG",
                "UV_NO_SYSTEM_CONFIG",
                "PIP_CONFIG_FILE",
                "XDG_CONFIG_HOME",
                "XDG_CONFIG_DIRS",
                meaning="Which files are read for that index, and for [uv's other settings](wheels.md#uvs-settings).",
            ),
            Variable(
                "UV_CACHE_DIR",
                meaning="uv's store of unpacked packages. The default is a folder within ci-tool's cache.",
            ),
            Variable(
                *TARGET_BRANCH_VARIABLES,
                meaning="The branch that gives [a version bump's baseline](blame.md#the-baseline-of-a-version-bump).",
            ),
        ],
    ),
    VariableGroup(
        "Variables of GitHub Actions",
        "The runner sets these, except for the token, which the [Actions workflows](github.md) pass on.",
        [
            Variable("GITHUB_ACTIONS", meaning="If it is `true`, failures and errors also become annotations."),
            Variable(
                "GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY", meaning="The files for the step's outputs and its summary."
            ),
            Variable("GITHUB_TOKEN", "GITHUB_API_URL", meaning="The token and the address for GitHub's API."),
            Variable(
                "GITHUB_REPOSITORY",
                "GITHUB_SERVER_URL",
                "GITHUB_RUN_ID",
                "GITHUB_RUN_ATTEMPT",
                "GITHUB_EVENT_NAME",
                "GITHUB_EVENT_PATH",
                "GITHUB_SHA",
                "GITHUB_REF",
                meaning="They tell `nightly` and `bot` which run they are part of, and what started it.",
            ),
            Variable("RUNNER_TEMP", meaning="The folder that holds the temporary caches of a pull request's shard."),
        ],
    ),
]


def render() -> str:
    """Return the whole page."""
    root = click.Context(cli, info_name="ci-tool")
    commands = list(_commands_below(root))
    blocks = [_INTRODUCTION, "## Commands", _table(("Command", "Purpose"), [_index_row(ctx) for ctx in commands])]
    for ctx in commands:
        blocks += _describe_command(ctx)
    blocks.append("## Environment variables")
    for group in VARIABLES:
        rows = [(", ".join(f"`{name}`" for name in variable.names), variable.meaning) for variable in group.variables]
        blocks += [f"### {group.heading}", group.introduction, _table(("Variable", "Meaning"), rows)]
    return "\n\n".join(blocks) + "\n"


def _commands_below(parent: click.Context) -> Iterator[click.Context]:
    """Yield a context for each command of a group, by name. A group is followed by its own commands."""
    if not isinstance(parent.command, click.Group):
        return
    for name, command in sorted(parent.command.commands.items()):
        ctx = click.Context(command, info_name=name, parent=parent)
        yield ctx
        yield from _commands_below(ctx)


def _index_row(ctx: click.Context) -> tuple[str, str]:
    """Return a link to the command's section, and its purpose."""
    name = ctx.command_path.removeprefix("ci-tool ")
    anchor = ctx.command_path.replace(" ", "-")
    return f"[`{name}`](#{anchor})", _as_markdown(ctx.command.get_short_help_str(limit=200))


def _describe_command(ctx: click.Context) -> Iterator[str]:
    """Yield the blocks of one command's section."""
    command = ctx.command
    yield f"### {ctx.command_path}"
    yield _code_block([" ".join([ctx.command_path, *command.collect_usage_pieces(ctx)])])
    yield _as_markdown(inspect.cleandoc(command.help or ""))
    for heading, options in _options_by_heading(ctx).items():
        rows = [_option_row(option, ctx) for option in options if option in command.params]  # all but --help
        if rows:
            yield _table((heading, "Meaning"), rows)
    if isinstance(command, GroupedCommand):
        yield _code_block([f"# {example.purpose}\n{example.command_line}" for example in command.examples])


def _options_by_heading(ctx: click.Context) -> dict[str, list[click.Option]]:
    if isinstance(ctx.command, GroupedCommand):
        return ctx.command.options_by_heading(ctx)
    return {"Option": [param for param in ctx.command.params if isinstance(param, click.Option)]}


def _option_row(option: click.Option, ctx: click.Context) -> tuple[str, str]:
    record = option.get_help_record(ctx)
    assert record, f"{option.name} is hidden"
    flags, meaning = record
    return f"`{flags}`", _as_markdown(" ".join(meaning.split()))


def _as_markdown(help_text: str) -> str:
    """Escape the characters that Markdown would take for emphasis or HTML, except between backticks."""
    parts = help_text.split("`")  # every second part, from the first on, is outside the backticks
    parts[::2] = [re.sub(r"[*<]", r"\\\g<0>", part) for part in parts[::2]]
    return "`".join(parts)


def _table(headings: tuple[str, str], rows: Sequence[tuple[str, str]]) -> str:
    lines = [_table_row(headings), "|---|---|", *map(_table_row, rows)]
    return "\n".join(lines)


def _table_row(cells: Sequence[str]) -> str:
    escaped = [cell.replace("|", r"\|") for cell in cells]
    return f"| {' | '.join(escaped)} |"


def _code_block(lines: Sequence[str]) -> str:
    return "\n".join(["```sh", *lines, "```"])


if __name__ == "__main__":
    PAGE.write_text(render())
