"""Asks git about a checkout. Where there is no git or no checkout, or git refuses it, the answers are empty."""

import os
import subprocess
from pathlib import Path

# GitHub Actions, Buildkite, Jenkins and GitLab each name the branch into which a pull request is to be merged.
TARGET_BRANCH_VARIABLES = (
    "GITHUB_BASE_REF",
    "BUILDKITE_PULL_REQUEST_BASE_BRANCH",
    "CHANGE_TARGET",
    "CI_MERGE_REQUEST_TARGET_BRANCH_NAME",
)
_REMOTE_DEFAULT_BRANCHES = ("refs/remotes/*/HEAD", "refs/remotes/*/main", "refs/remotes/*/master")
_LOCAL_DEFAULT_BRANCHES = ("refs/heads/main", "refs/heads/master")


def ask(folder: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    """Return what a git command prints in this folder, or nothing if it fails."""
    command = ["git", "-C", str(folder), *arguments]
    try:
        return subprocess.run(command, input=stdin, capture_output=True, timeout=60, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return b""


def merge_base(folder: Path) -> str:
    """Return the last commit that the checkout shares with the branch it is meant for. If that is unknown, HEAD."""
    # Of several branches, such as a fork's main and upstream's, git takes the one that is nearest to HEAD.
    commit = ask(folder, "merge-base", "HEAD", *_target_branches(folder))
    return commit.decode().strip() or "HEAD"


def is_pushed(folder: Path) -> bool:
    """Whether some branch of a remote has the commit that is checked out."""
    return bool(ask(folder, "for-each-ref", "--count=1", "--contains=HEAD", "refs/remotes"))


def files_at(folder: Path, commit: str) -> list[str]:
    """Return the paths of the files that the folder has at a commit, relative to that folder."""
    listing = ask(folder, "ls-tree", "-r", "-z", "--name-only", commit)
    return [os.fsdecode(name) for name in listing.split(b"\0") if name]


def content_at(folder: Path, commit: str, name: str) -> bytes | None:
    """Return what a file of the folder holds at a commit, or None if there is no such file. Links are followed."""
    request = os.fsencode(f"{commit}:./{name}\n")
    answer = ask(folder, "cat-file", "--batch=%(objecttype)", "--follow-symlinks", stdin=request)
    kind, _, content = answer.partition(b"\n")
    if kind != b"blob":
        return None
    return content.removesuffix(b"\n")


def _target_branches(folder: Path) -> list[str]:
    """Return the tips of the branch that CI names, or else of the remotes' default branches, or of the local one."""
    named = [f"refs/remotes/*/{os.environ[name]}" for name in TARGET_BRANCH_VARIABLES if os.environ.get(name)]
    for patterns in filter(None, (named, _REMOTE_DEFAULT_BRANCHES, _LOCAL_DEFAULT_BRANCHES)):
        tips = ask(folder, "for-each-ref", "--format=%(objectname)", *patterns)
        if tips:
            return tips.decode().split()
    return []
