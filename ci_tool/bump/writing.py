"""Writes all of a bump's files, or none."""

import contextlib
import os
import secrets
import shutil
import stat
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ci_tool.base.errors import CannotTest, UsageError
from ci_tool.bump.rewriting import Rewrite


@dataclass(frozen=True)
class _Replacement:
    """A file, and the two copies beside it. Renaming either over it is one step, and needs no room on the disk."""

    path: Path
    new_copy: Path
    old_copy: Path

    @classmethod
    def of(cls, path: Path) -> "_Replacement":
        stem = f".ci-tool-{secrets.token_hex(8)}"
        return cls(path, path.with_name(f"{stem}.new"), path.with_name(f"{stem}.old"))


def check_writable(root: Path, name: str) -> None:
    """Raise UsageError if a file lies outside the project, or must not be changed."""
    path = (root / name).resolve()
    if not path.is_relative_to(root):
        raise UsageError(
            f"{name} pins FlashInfer, and lies outside {root}",
            "Nothing was written. Name a folder that holds it with --project, or change that file first.",
        )
    # The mode is looked at too, since the superuser may write anything.
    is_writable = path.stat().st_mode & stat.S_IWUSR and os.access(path, os.W_OK)
    if not is_writable or not os.access(path.parent, os.W_OK):
        raise UsageError(f"{name} or its folder is read-only", "Nothing was written. Make it writable.")


def write_all(root: Path, rewrites: Sequence[Rewrite]) -> None:
    """Replace the files, following links and keeping modes. After an error or a signal, all are as they were."""
    replacements = [_Replacement.of((root / rewrite.name).resolve()) for rewrite in rewrites]
    with contextlib.ExitStack() as clean_up:
        for replacement in replacements:
            clean_up.callback(replacement.new_copy.unlink, missing_ok=True)
            clean_up.callback(replacement.old_copy.unlink, missing_ok=True)
        try:
            for replacement, rewrite in zip(replacements, rewrites, strict=True):
                _prepare(replacement, rewrite)
            _put_in_place(replacements)
        except OSError as error:
            raise CannotTest(
                f"cannot write the project's files: {error.strerror or error}",
                "No file was changed. Check the free space and the permissions, and run the command again.",
            ) from error


def _prepare(replacement: _Replacement, rewrite: Rewrite) -> None:
    path = replacement.path
    if path.read_bytes() != rewrite.before:
        raise CannotTest(f"{rewrite.name} was changed while the command ran", "Nothing was written. Run it again.")
    status = path.stat()
    for copy, data in ((replacement.old_copy, rewrite.before), (replacement.new_copy, rewrite.after)):
        copy.touch(mode=0o600, exist_ok=False)  # the file may hold an index's password
        copy.write_bytes(data)
        with contextlib.suppress(PermissionError):  # only the superuser can give a file away
            os.chown(copy, status.st_uid, status.st_gid)
        shutil.copystat(path, copy)
    replacement.new_copy.touch()  # build tools go by the time


def _put_in_place(replacements: Sequence[_Replacement]) -> None:
    try:
        for replacement in replacements:
            replacement.new_copy.replace(replacement.path)
    except BaseException:
        for replacement in replacements:
            if not replacement.new_copy.exists():  # it has been renamed
                replacement.old_copy.replace(replacement.path)
        raise
