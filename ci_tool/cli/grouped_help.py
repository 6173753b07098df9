"""A `--help` for the commands with many options: it groups them under headings, and ends with examples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import click

# The options under each heading, in the order in which they are shown. A command shows those that it has.
HEADINGS = {
    "Which wheel": ("--flashinfer", "--good", "--bad", "--index-url", "--project", "--stale-days"),
    "What to search for": ("--cause", "--repeat"),
    "What to test": (
        "--suite",
        "-k",
        "--log",
        "--require-kernels",
        "--flashinfer-optional",
        "--accept-needs-gpu",
        "--test-timeout",
    ),
    "Speed": ("--compare-speed", "--speed-threshold"),
    "Level and kernels": ("--level", "--arch", "--kernels", "--prebuilt", "--jobs"),
    "Environment": (
        "--python",
        "--layer",
        "--cuda",
        "--torch",
        "--torch-index-url",
        "--with",
        "--requirements",
        "--constraints",
        "--offline",
    ),
    "After a failure": ("--baseline", "--gate", "--bisect", "--reruns", "--retries", "--max-restarts"),
    "Workflows": (
        "--workflow",
        "--post-merge",
        "--stage-list",
        "--extra-stage",
        "--gpu-type",
        "--add-multi-gpu-test",
        "--only-multi-gpu-test",
        "--disable-multi-gpu-test",
        "--disable-fail-fast",
        "--plan",
        "--shard",
    ),
    "Configuration": ("--config", "--rules", "--waivers"),
    "Output": ("--out", "--json"),
}
OTHER_HEADING = "Other options"  # for --help, and so that no option can go unlisted


@dataclass(frozen=True)
class Example:
    """One use of a command."""

    purpose: str  # a short sentence
    command_line: str


class GroupedCommand(click.Command):
    """A command whose help has this layout."""

    def __init__(self, *args: Any, examples: Sequence[Example], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.examples = examples

    def options_by_heading(self, ctx: click.Context) -> dict[str, list[click.Option]]:
        """Return the command's options under each heading that has any."""
        # The long form of a flag comes last.
        remaining = {param.opts[-1]: param for param in self.get_params(ctx) if isinstance(param, click.Option)}
        groups = {}
        for heading, flags in HEADINGS.items():
            groups[heading] = [remaining.pop(flag) for flag in flags if flag in remaining]
        groups[OTHER_HEADING] = list(remaining.values())
        return {heading: options for heading, options in groups.items() if options}

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write one section for each heading, where click would write one list."""
        for heading, options in self.options_by_heading(ctx).items():
            rows = [option.get_help_record(ctx) for option in options]
            with formatter.section(heading):
                formatter.write_dl([row for row in rows if row])

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write the examples. They are not wrapped, so that they can be copied."""
        with formatter.section("Examples"):
            for example in self.examples:
                formatter.write(f"  # {example.purpose}\n  {example.command_line}\n")
