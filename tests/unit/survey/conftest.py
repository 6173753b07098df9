from pathlib import Path

import pytest

from ci_tool.survey.project import read_project


@pytest.fixture
def survey(tmp_path, monkeypatch):
    """A function that writes these files into the working folder, and surveys it."""
    monkeypatch.chdir(tmp_path)

    def survey(files):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)
        return read_project(Path())

    return survey
