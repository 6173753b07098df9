"""Which files `init` writes, and which it keeps."""

import pytest

from ci_tool.base.errors import UsageError
from ci_tool.github.scaffold import scaffold
from ci_tool.survey.model import ProjectSurvey

SOURCE = "git+https://git.invalid/ci-tool@0123abc"


def test_with_a_source_the_project_gets_no_copy_of_ci_tool(tmp_path):
    files = list(scaffold(tmp_path, SOURCE, ProjectSurvey()))
    assert [file for file in files if file.path.suffix == ".whl"] == []
    assert SOURCE in (tmp_path / ".ci-tool/requirements.txt").read_text().splitlines()


@pytest.mark.parametrize("source", [SOURCE, None])
def test_a_second_init_writes_nothing(tmp_path, source):
    list(scaffold(tmp_path, SOURCE, ProjectSurvey()))
    assert {file.is_new for file in scaffold(tmp_path, source, ProjectSurvey())} == {False}


def test_a_source_that_would_be_ignored_is_refused(tmp_path):
    list(scaffold(tmp_path, SOURCE, ProjectSurvey()))
    with pytest.raises(UsageError, match="--source has no effect"):
        list(scaffold(tmp_path, "ci-tool==2", ProjectSurvey()))


@pytest.mark.parametrize("source", ["", " ", "a\nb", "git+https://ann:made-up-password@git.invalid/ci-tool"])
def test_a_source_that_is_empty_or_secret_is_refused(tmp_path, source):
    with pytest.raises(UsageError, match="empty or holds a secret"):
        list(scaffold(tmp_path, source, ProjectSurvey()))
    assert list(tmp_path.iterdir()) == []
