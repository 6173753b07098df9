"""Completes a plan with what all its shards must agree on: the wheel, the commit, and the rules and waivers.

The functions that take a plan set its fields in place.
"""

import datetime
import os
import re
from collections.abc import Sequence
from pathlib import Path

from ci_tool.base import git, redact
from ci_tool.base.limits import YAML_FILE
from ci_tool.base.progress import Progress
from ci_tool.base.text import read_text
from ci_tool.base.wheel_options import WheelOptions
from ci_tool.config.project import rule_files, waiver_files
from ci_tool.config.settings import Settings, with_settings
from ci_tool.config.waivers import load_waivers
from ci_tool.envs.lookup import identify
from ci_tool.triage.rules.loading import load_rules
from ci_tool.workflow.plan import Plan

# The full id of a commit: 40 digits in a SHA-1 repository, and 64 in a SHA-256 one.
_COMMIT = re.compile(r"[0-9a-f]{40,64}")


def set_plan_inputs(
    plan: Plan,
    wheel: WheelOptions,
    settings: Settings,
    config: Path | None,
    *,
    rules: Sequence[Path] = (),
    waivers: Sequence[Path] = (),
) -> None:
    """Set the wheel, commit, rules and waivers, for shards that are to test the checkout in the working folder."""
    set_rules_and_waivers(plan, config, rules=rules, waivers=waivers)
    set_wheel(plan, with_settings(wheel, settings), Progress())
    plan.commit = checked_out_commit()
    plan.pin_file = settings.pin_file


def set_wheel(plan: Plan, wheel: WheelOptions, progress: Progress) -> None:
    """Resolve the spec to one wheel, and make that the plan's candidate."""
    identified = identify(wheel, progress)
    plan.candidate = identified.wheel
    plan.skipped_versions = identified.skipped
    plan.warnings += identified.warnings
    plan.spec = redact.url(wheel.flashinfer) if "://" in wheel.flashinfer else wheel.flashinfer
    if identified.spec.url:
        plan.exact_spec = identified.wheel.url
    else:
        plan.exact_spec = identified.spec.exact_spec(identified.wheel.version)
    plan.index_url = redact.url(wheel.index_url) if wheel.index_url else wheel.index_url
    plan.made = datetime.datetime.now(datetime.UTC)


def set_rules_and_waivers(
    plan: Plan, config: Path | None, *, rules: Sequence[Path] = (), waivers: Sequence[Path] = ()
) -> None:
    """Copy the text of the project's triage rules and waivers into the plan, with that of any further files."""
    rule_paths = rule_files(config, rules)
    waiver_paths = waiver_files(config, waivers)
    # Load them now, so that a mistake does not wait for a GPU runner to be found.
    load_waivers(waiver_paths, load_rules(rule_paths).categories)
    plan.rules = {str(path): read_text(path, YAML_FILE) for path in rule_paths}
    plan.waivers = {str(path): read_text(path, YAML_FILE) for path in waiver_paths}


def checked_out_commit() -> str | None:
    """Return the commit of the working folder, or None if that is not known."""
    # In an image without git, the checkout is unpacked from an archive, and the CI job has to name its commit.
    named_commit = os.environ.get("CI_TOOL_COMMIT")
    if named_commit and not Path(".git").exists():
        return named_commit
    return _detached_head() or _head_according_to_git()


def _detached_head() -> str | None:
    """Read the commit without git, which refuses a checkout that another user has made for a container."""
    head = Path(".git/HEAD")
    if not head.is_file():
        return None
    return _as_commit(head.read_text(errors="replace"))


def _head_according_to_git() -> str | None:
    return _as_commit(git.ask(Path(), "rev-parse", "HEAD").decode())


def _as_commit(text: str) -> str | None:
    text = text.strip()
    return text if _COMMIT.fullmatch(text) else None
