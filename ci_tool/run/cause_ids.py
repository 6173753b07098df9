"""Gives a wheel that cannot be installed or imported the id by which that is known across machines and nights."""

import re

from ci_tool.base.errors import SetupFailure
from ci_tool.triage.identity import cause_id, plain_message

# A version that stands alone, such as 2.9 or 0.7.0.dev20261204+cu130.
_VERSION = re.compile(r"(?<![\w.])\d+\.\d[\w.+]*")


def start_cause(error: SetupFailure) -> str:
    """Return the id of a failure to install or import a wheel. It is the same whichever version failed in that way."""
    key = error.key or (plain_message(_VERSION.sub("#", error.message)),)
    return cause_id("start", error.category, *key)
