"""The errors that end a command, each with its exit code."""

import errno
import os
import sys
import traceback
from enum import IntEnum

from ci_tool.base import redact

DISK_FULL_HINT = "Free some space, for example with `ci-tool cache prune --all`, or move CI_TOOL_CACHE_DIR."


class ExitCode(IntEnum):
    """How a command ended. CI jobs rely on these numbers."""

    PASSED = 0
    FAILED = 1  # the wheel was tested, and something is broken
    USAGE = 2  # the command line or a configuration file is wrong
    CANNOT_TEST = 3  # there is no verdict on the wheel


class CiToolError(Exception):
    """An error that is shown without a traceback: a `message` with the cause, and a `hint` with the next step."""

    exit_code = ExitCode.CANNOT_TEST

    def __init__(self, message: str, hint: str) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


class UsageError(CiToolError):
    """The user has to correct the command line, a variable or a file."""

    exit_code = ExitCode.USAGE


class CannotTest(CiToolError):
    """Nothing is known about the wheel: the index, the machine or the tests did not allow a verdict."""


class NotListed(CannotTest):
    """The index does not have the wheel."""


class NotPinned(UsageError):
    """The project names no exact FlashInfer."""


class SetupFailure(CiToolError):
    """A failure before any test ran, with a cause that belongs among the report's failures."""

    def __init__(
        self,
        message: str,
        hint: str,
        *,
        category: str,
        owner: str,
        exit_code: ExitCode,
        frame: str | None = None,
        key: tuple[str, ...] = (),
    ) -> None:
        super().__init__(message, hint)
        self.category = category  # one of triage's categories
        self.owner = owner  # who has to act
        self.exit_code = exit_code
        self.frame = frame  # the place in the code, if it is known
        self.key = key  # what tells this cause from others, if triage diagnosed it


class ImportFailure(SetupFailure):
    """This wheel was installed, and `import flashinfer` fails."""


class NotInstallable(SetupFailure):
    """This wheel cannot be installed."""

    def __init__(self, message: str, hint: str, *, owner: str, exit_code: ExitCode = ExitCode.CANNOT_TEST) -> None:
        super().__init__(message, hint, category="install-resolution", owner=owner, exit_code=exit_code)


class Unavailable(NotInstallable):
    """This index or interpreter cannot supply the wheel or what it needs. Nothing is known to be wrong with it."""


class BrokenWheel(NotInstallable):
    """No index and no interpreter could install this wheel."""

    def __init__(self, message: str) -> None:
        hint = "No environment can hold this wheel. Report it to FlashInfer, and stay on the previous version."
        super().__init__(message, hint, owner="upstream", exit_code=ExitCode.FAILED)


def to_user_error(error: BaseException) -> CiToolError:
    """Turn any exception into one that can be shown to the user. With CI_TOOL_DEBUG, print its traceback too."""
    if os.environ.get("CI_TOOL_DEBUG") and error.__traceback__:
        print(redact.text("".join(traceback.format_exception(error))), file=sys.stderr)
    if isinstance(error, CiToolError):
        return error
    if isinstance(error, KeyboardInterrupt):
        signal_name = error.args[0] if error.args else "SIGINT"  # signals.py passes the name, and Python passes none
        return CannotTest(f"interrupted by {signal_name}", "Run the command again.")
    if isinstance(error, OSError):
        return _explain_os_error(error)
    return CannotTest(
        f"internal error: {type(error).__name__}: {error}",
        "This is a bug in ci-tool. Set CI_TOOL_DEBUG=1 to see the traceback, and report it.",
    )


def _explain_os_error(error: OSError) -> CannotTest:
    message = str(error.strerror or error)
    if error.filename:
        message += f": {error.filename}"
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return CannotTest(message, DISK_FULL_HINT)
    hint = "Check the path and its permissions. --out moves the report, and CI_TOOL_CACHE_DIR the cache."
    return CannotTest(message, hint)
