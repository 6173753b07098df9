"""The pin that a version bump replaces, read from real git repositories."""

import pytest

from ci_tool.base.git import TARGET_BRANCH_VARIABLES
from ci_tool.wheels.pins import replaced_pin
from harness.git import Checkout


@pytest.fixture
def git(tmp_path, monkeypatch):
    for name in TARGET_BRANCH_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    return Checkout(tmp_path / "repository")


def pin(path, version, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(f"flashinfer-python=={version}\r\n".encode(encoding))


def replaced(project, candidate):
    spec = replaced_pin(project, {}, candidate=candidate)
    return spec and str(spec.version)


# A number pins that version and commits it, and `~N` only pins it. `at:REF` points a ref at HEAD, and `on:BRANCH`
# starts a branch.
@pytest.mark.parametrize(
    ("steps", "candidate", "expected"),
    [
        ("1 ~2", "2", "1"),
        ("1 on:bump 2 3", "3", "1"),
        ("1 on:bump 2 ~3", "3", "1"),
        ("1 on:bump 2 ~1", "1", None),
        ("1 2", "2", None),
        ("1 on:other 1", "1", None),
        ("~1", "1", None),
        # The remotes come before the local branch, and of several remotes the nearest counts.
        ("1 at:origin/main 2", "2", "1"),
        ("1 at:origin/master 2 at:upstream/main on:bump 3", "3", "2"),
        ("1 2 at:origin/HEAD on:bump 3", "3", "2"),
        ("1 at:origin/main on:bump 2 at:origin/bump", "2", "1"),
        # Another wheel than the pin is tested.
        ("1 at:origin/main on:bump 2", "9", "1"),
        ("1 at:origin/main on:release 2 at:origin/release", "9", None),
        ("1 at:origin/main on:release 2 at:origin/release ~3", "9", "2"),
        ("1 ~2", "1", None),
        ("1 ~2", None, "1"),
    ],
)
def test_the_old_pin_is_that_of_the_merge_base(git, steps, candidate, expected):
    for step in steps.split():
        if step.startswith("on:"):
            git("switch", "--create", step.removeprefix("on:"))
        elif step.startswith("at:"):
            git("update-ref", f"refs/remotes/{step.removeprefix('at:')}", "HEAD")
        else:
            pin(git.folder / "requirements.txt", step.removeprefix("~"))
        if step.isdigit():
            git.commit()
    assert replaced(git.folder, candidate) == expected


def test_a_later_change_on_main_is_not_the_branchs_own(git):
    pin(git.folder / "requirements.txt", 1)
    git.commit()
    git("branch", "feature")
    pin(git.folder / "requirements.txt", 2)
    git.commit()
    git("switch", "feature")
    assert replaced(git.folder, "1") is None


@pytest.mark.parametrize("variable", TARGET_BRANCH_VARIABLES)
def test_a_ci_job_names_the_branch(git, monkeypatch, variable):
    for version, branch in [(1, "main"), (2, "release/2.x"), (3, "bump")]:
        pin(git.folder / "requirements.txt", version)
        git.commit()
        git("update-ref", f"refs/remotes/origin/{branch}", "HEAD")
    monkeypatch.setenv(variable, "release/2.x")
    assert replaced(git.folder, "3") == "2"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("project", ["my app", "my app/requirements.txt"])
def test_old_files_are_read_through_links_and_includes(git, project, encoding):
    pin(git.folder / "pins/cuda.txt", 1, encoding)
    (git.folder / "link.txt").symlink_to("pins/cuda.txt")
    (git.folder / "my app").mkdir()
    (git.folder / "my app/requirements.txt").write_text("-r ../link.txt\n")
    git.commit()
    pin(git.folder / "pins/cuda.txt", 2, encoding)
    assert replaced(git.folder / project, "2") == "1"


def test_pins_that_disagreed_are_no_baseline(git):
    pin(git.folder / "requirements.txt", 1)
    pin(git.folder / "constraints.txt", 2)
    git.commit()
    pin(git.folder / "requirements.txt", 2)
    assert replaced(git.folder, "2") is None


def test_without_a_checkout_or_without_git_there_is_no_old_pin(git, tmp_path, monkeypatch):
    pin(tmp_path / "plain/requirements.txt", 2)
    assert replaced(tmp_path / "plain", "2") is None
    pin(git.folder / "requirements.txt", 1)
    git.commit()
    pin(git.folder / "requirements.txt", 2)
    monkeypatch.setenv("PATH", "")
    assert replaced(git.folder, "2") is None


def test_a_pin_that_is_only_in_a_further_file(git):
    pin(git.folder / "server/requirements.txt", 1)
    git.commit()
    pin(git.folder / "server/requirements.txt", 2)
    assert replaced(git.folder, "2") == "1"
