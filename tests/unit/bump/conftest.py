import pytest
from packaging.version import Version

from ci_tool.bump.edits import plan_edits
from ci_tool.bump.project import read_project


@pytest.fixture
def root(tmp_path, monkeypatch):
    """An empty project, which is the working folder."""
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def plan(root):
    """Write these files, given as text or bytes by name, and return the edits that move them to a version."""

    def plan(files, to="0.7.0", project=".", pin_file=None):
        for name, content in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return plan_edits(read_project(root / project, pin_file), Version(to))

    return plan
