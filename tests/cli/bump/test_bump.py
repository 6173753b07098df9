"""`ci-tool bump` moves the pins and prints the pull request. tests/unit/bump has the tables of cases."""

import pytest

from harness.wheels import flashinfer, package

REQUIREMENTS = "numpy==1.0\r\nflashinfer-python[gpu]==<V>\r\nflashinfer-cubin==<V>\r\nother==0.6.1"
VERSIONS = '{"FLASHINFER_VERSION": {\n  "default": "<V>"}}\n'
ENGINE = 'import flashinfer\nflashinfer.removed()\nrequire(\n    "flashinfer_python",\n    "0.6.1",\n)\n'


@pytest.fixture(autouse=True)
def releases(mirror):
    """0.7.0 is the newest release that can be installed."""
    mirror.publish(
        flashinfer("0.6.1", "def removed(): ...", commit="a" * 40, requires=["numpy"]),
        flashinfer("0.7.0", commit="b" * 40, requires=["numpy", "numpy>=2; extra == 'gpu'", "x; extra == 'unused'"]),
        flashinfer("0.8.0", requires=["absent"]),
        flashinfer("0.5.0", requires=["numpy>2", "numpy<1"]),
        package("numpy", "2.0"),
    )


def write_project(tool, version):
    tool.write("requirements.txt", REQUIREMENTS.replace("<V>", version))
    tool.write("docker/versions.json", VERSIONS.replace("<V>", version))
    tool.write("engine.py", ENGINE)
    return contents(tool)


def contents(tool):
    return {path: path.read_bytes() for path in tool.folder.rglob("*") if path.is_file()}


def test_a_bump_to_the_newest_release_and_a_second_run(tool):
    bumped = write_project(tool, "0.7.0")
    write_project(tool, "0.6.1")
    result = tool("bump", "--to", "release").expect(0, "changed 3 lines in 2 files")
    assert contents(tool) == bumped
    assert result.stdout.startswith("Bump FlashInfer from 0.6.1 to 0.7.0.\n")
    for phrase in (
        f"/compare/{'a' * 40}...{'b' * 40}",
        "0.8.0 was skipped",
        "```diff\n- numpy\n+ numpy and numpy>=2\n```",
        "FlashInfer requires numpy>=2, but requirements.txt:1 has numpy==1.0",
        "engine.py:2: flashinfer.removed is gone in 0.7.0",
        'engine.py:5: "0.6.1",',
        "the new version of flashinfer-cubin",
    ):
        assert phrase in result.stdout
    assert tool("bump", "--to", "0.7.0").expect(0, "nothing changes").stdout == ""


def test_a_dry_run_from_an_unlisted_version_to_one_that_cannot_be_resolved(tool):
    before = write_project(tool, "0.6.2")
    answer = tool("bump", "--to", "0.8.0", "--dry-run", "--json").expect(0, "Nothing was written").json
    assert contents(tool) == before
    assert (answer["schema_version"], answer["dry_run"], answer["dependencies"]) == (1, True, None)
    assert answer["changes"][0] == {"file": "docker/versions.json", "line": 2, "text": '"default": "0.8.0"}}'}
    assert "/compare/v0.6.2..." in answer["commits"]
    assert [each["line"] for each in answer["impact"]["breaks"]] == [2]
    assert "0.6.2 could not be fetched" in answer["pull_request"]
    assert "against the new wheel alone" in answer["pull_request"]
    assert "absent" in answer["warnings"][0]


def test_a_project_in_another_folder_has_its_own_configuration(tool):
    tool.write("app/.ci-tool/config.yaml", "pin_file: requirements/cuda.txt")
    tool.write("app/requirements/cuda.txt", "flashinfer-python==0.6.1")
    tool.write("app/requirements/legacy.txt", "flashinfer-python==0.5.0")
    tool.write("app/Dockerfile", "ARG FLASHINFER_VERSION=0.6.1")
    answer = tool("bump", "--to", "0.7.0", "--project", "app", "--json").expect(0).json
    assert [line["file"] for line in answer["changes"]] == ["Dockerfile", "requirements/cuda.txt"]
    assert [line["file"] for line in answer["left"]] == ["requirements/legacy.txt"]


@pytest.mark.parametrize(
    ("spec", "code", "phrase"),
    [
        ("0.6.9", 3, "no version 0.6.9 is listed"),
        ("0.5.0", 1, "its requirements conflict"),
        ("release", 2, "To go back to it, give --to 0.7.0"),
    ],
)
def test_an_error_changes_nothing(tool, spec, code, phrase):
    before = write_project(tool, "0.8.0")
    assert tool("bump", "--to", spec).expect(code, phrase).stdout == ""
    assert contents(tool) == before
