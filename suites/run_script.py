"""Runs the script of a bug report, so that ci-tool can try it on a wheel. No suite collects this file.

As a test, the script starts from a fork of the probe, and downloads as little as the case that it was made from.
"""

import os
import runpy


def test_script() -> None:
    """Pass if the script runs to its end."""
    runpy.run_path(os.environ["CI_TOOL_SCRIPT"], run_name="__main__")
