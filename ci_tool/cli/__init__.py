"""The command line. Each command has a module of its name, which parses flags, calls the packages below, and prints.

Start with `main` here, and then `run.py`. The options that commands share are in `wheel_options.py`,
`testing_options.py` and `config_options.py`, and `ineffective_options.py` refuses those that would have no effect.

`--help` imports every command's module, and has to be fast. So a command imports whatever is slow to load, such as
pydantic, requests or rich, only inside the function that needs it.
"""

import gc
import sys

import click

from ci_tool import __version__
from ci_tool.base import redact
from ci_tool.base.errors import ExitCode
from ci_tool.base.signals import catch_signals
from ci_tool.base.streams import protect_streams
from ci_tool.cli import (
    bisect,
    bot,
    bump,
    cache,
    check,
    coverage,
    doctor,
    history,
    impact,
    init,
    nightly,
    plan,
    report,
    resolve,
    run,
    triage,
)
from ci_tool.cli.errors import print_error, to_error

_COMMANDS = [
    bisect.bisect,
    bot.bot,
    bump.bump,
    cache.cache,
    check.check,
    coverage.coverage,
    doctor.doctor,
    history.history,
    impact.impact,
    init.init,
    nightly.nightly,
    plan.plan_command,
    report.report,
    resolve.resolve,
    run.run,
    triage.triage,
]


@click.group(commands=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="ci-tool")
def cli() -> None:
    """Test a FlashInfer wheel, and say what broke and who has to act.

    Exit codes: 0 passed, 1 failed, 2 wrong usage, 3 could not test.
    """


def main() -> None:
    """Run the command in `sys.argv`, and exit with its code. This is the program `ci-tool`."""
    # Imports make many objects and hardly any garbage. Searching them would cost about a tenth of the CPU time of
    # `--help` or of a short run, so the garbage collector runs seldom.
    gc.set_threshold(100_000)
    protect_streams()
    catch_signals()
    redact.remember_command(sys.argv[1:])
    exit_code = _run_command()
    gc.freeze()  # so that the collection at exit skips all the objects that exist now
    sys.exit(int(exit_code))


def _run_command() -> int:
    """Return the command's exit code. An error of any kind is shown as a message and a hint, without a traceback."""
    try:
        # Outside its standalone mode, click returns what the command returns, and leaves the errors to us.
        return cli(prog_name="ci-tool", standalone_mode=False) or ExitCode.PASSED
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except (Exception, KeyboardInterrupt) as error:
        user_error = to_error(error)
        print_error(user_error)
        return user_error.exit_code
