"""All files are written, or none."""

import errno
from pathlib import Path

import pytest

from ci_tool.base.errors import CannotTest, UsageError
from ci_tool.bump.writing import write_all

OLD = "flashinfer-python==0.6.1\n"
NEW = "flashinfer-python==0.7.0\n"
FILES = {"constraints.txt": OLD, "requirements.txt": OLD}


def contents(root):
    return {path.name: path.read_text() for path in root.iterdir()}


def test_modes_and_links_stay(plan, root):
    (root / "install.sh").touch()
    (root / "install.sh").chmod(0o750)
    (root / "requirements.txt").symlink_to("constraints.txt")
    edits = plan({"install.sh": f"pip install {OLD}", "constraints.txt": OLD})
    write_all(root, edits.rewrites)
    assert contents(root) == {"install.sh": f"pip install {NEW}", "constraints.txt": NEW, "requirements.txt": NEW}
    assert (root / "install.sh").stat().st_mode & 0o777 == 0o750
    assert (root / "requirements.txt").is_symlink()
    assert len(edits.changes) == 2


def test_a_link_out_of_the_project_is_refused(plan, root):
    (root / "requirements.txt").symlink_to("../shared.txt")
    with pytest.raises(UsageError, match="lies outside"):
        plan({"../shared.txt": OLD})


def test_a_read_only_file_is_refused(plan, root):
    plan(FILES)
    (root / "requirements.txt").chmod(0o444)
    with pytest.raises(UsageError, match=r"requirements\.txt or its folder is read-only"):
        plan({})


@pytest.mark.parametrize(
    ("method", "failing_call", "error", "raised"),
    [
        ("write_bytes", 4, OSError(errno.ENOSPC, "No space left on device"), CannotTest),
        ("replace", 2, OSError(errno.EBUSY, "Device or resource busy"), CannotTest),
        ("replace", 2, KeyboardInterrupt(), KeyboardInterrupt),
    ],
    ids=["full-disk", "mounted-file", "ctrl-c"],
)
def test_a_failure_half_way_leaves_every_file_as_it_was(plan, root, monkeypatch, method, failing_call, error, raised):
    rewrites = plan(FILES).rewrites
    real_method = getattr(Path, method)
    calls = []

    def fail_once(*args):
        calls.append(args)
        if len(calls) == failing_call:
            raise error
        return real_method(*args)

    monkeypatch.setattr(Path, method, fail_once)
    with pytest.raises(raised):
        write_all(root, rewrites)
    assert contents(root) == FILES


def test_an_edit_that_the_user_made_meanwhile_is_kept(plan, root):
    rewrites = plan(FILES).rewrites
    (root / "requirements.txt").write_text("mine")
    with pytest.raises(CannotTest, match="was changed while"):
        write_all(root, rewrites)
    assert contents(root) == FILES | {"requirements.txt": "mine"}
