"""Which FlashInfer a pull request asks for, and which of its changes the tested wheel leaves open."""

import pytest

from ci_tool.base.errors import UsageError
from ci_tool.github.pull_pins import CommitFiles, WheelRequest, pins_elsewhere, requested_wheel, untested_pin_changes

PINNED = {"requirements.txt": "flashinfer-python==0.6.0"}
OLD_PIN = {"requirements.txt": "flashinfer-python==0.5.0"}
OLD_CUBIN = {"constraints.txt": "flashinfer-cubin==0.5.0"}
IN_A_SUBFOLDER = {"engine/requirements.txt": "flashinfer-python==0.6.1"}
FOR_ANOTHER_PLATFORM = "flashinfer-python==0.7.0; platform_machine == 'riscv64'"
BY_VARIABLE = {"install.sh": "pip install flashinfer-python==$VERSION"}


def commit(files):
    """Make a commit of these texts, whose hashes are not known."""
    return CommitFiles(dict.fromkeys(files), files.get)


def bake_default(version):
    return {"docker/versions.json": f'{{"FLASHINFER_VERSION": {{\n"default": "{version}"}}}}'}


def pyproject(requirement):
    return {"pyproject.toml": f'[project]\ndependencies = ["{requirement}"]'}


@pytest.mark.parametrize(
    ("files", "asked"),
    [
        ({"requirements.txt": "torch"}, None),
        ({"requirements.txt": "flashinfer-python"}, WheelRequest()),
        ({"setup.py": 'setup(install_requires=["flashinfer-python==0.7.0"])'}, WheelRequest("0.7.0")),
        ({"requirements.txt": "flashinfer-python==0.7.*"}, WheelRequest(within="==0.7.*")),
        (
            {"constraints.txt": "flashinfer-python<0.8"} | pyproject("flashinfer-python>=0.7"),
            WheelRequest(within="<0.8,>=0.7"),
        ),
        (PINNED | pyproject("flashinfer-python>=0.5"), WheelRequest("0.6.0")),
        ({"requirements.txt": FOR_ANOTHER_PLATFORM}, WheelRequest("0.7.0")),
        (IN_A_SUBFOLDER, WheelRequest("0.6.1")),
        (IN_A_SUBFOLDER | PINNED, WheelRequest("0.6.0")),
        (IN_A_SUBFOLDER | pyproject("flashinfer-python>=0.6"), WheelRequest("0.6.1")),
        (IN_A_SUBFOLDER | pyproject("flashinfer-python>=0.7"), WheelRequest(within=">=0.7")),
        (IN_A_SUBFOLDER | {"other/requirements.txt": "flashinfer-python==0.5.0"}, None),
        (IN_A_SUBFOLDER | {f"tools/{number}.sh": "" for number in range(200)}, None),
        (
            {"requirements.txt": f"flashinfer-python==0.6.0; os_name == 'posix'\n{FOR_ANOTHER_PLATFORM}"},
            WheelRequest("0.6.0"),
        ),
    ],
)
def test_what_a_commit_asks_for(files, asked):
    assert requested_wheel(commit(files), None) == asked


@pytest.mark.parametrize(
    ("files", "pin_file", "phrase"),
    [
        (BY_VARIABLE, None, "install.sh:1"),
        (BY_VARIABLE | pyproject("flashinfer-python"), None, "install.sh:1"),
        (PINNED | pyproject("flashinfer-python==0.7.0"), None, "several FlashInfer versions"),
        (PINNED, "pins.txt", "there is no pins.txt"),
        (PINNED | {"pins.txt": "torch"}, "./pins.txt", "does not name FlashInfer"),
    ],
)
def test_a_wheel_is_never_guessed(files, pin_file, phrase):
    with pytest.raises(UsageError, match=phrase):
        requested_wheel(commit(files), pin_file)


@pytest.mark.parametrize(
    ("base", "change", "pin_file", "place"),
    [
        ({}, pyproject("flashinfer-python~=0.7.0"), None, "pyproject.toml:2"),
        ({}, pyproject("flashinfer-python>=0.6"), None, None),
        ({}, {"services/llm/requirements.txt": "flashinfer-python==0.7.0"}, None, "services/llm/requirements.txt:1"),
        ({}, {"deps/gpu.txt": "flashinfer-python>=0.7"}, None, "deps/gpu.txt:1"),
        ({}, {"deps/gpu.txt": "flashinfer-python>=0.7"}, "requirements.txt", None),
        ({}, {"docs/notes.txt": "We use FlashInfer for attention."}, None, None),
        ({"old/a.txt": "flashinfer-python==0.5.0"}, {"old/a.txt": "six\nflashinfer-python==0.5.0"}, None, None),
        (OLD_PIN | OLD_CUBIN, PINNED, None, "constraints.txt:1 asks for flashinfer-cubin==0.5.0"),
        (OLD_PIN | OLD_CUBIN, PINNED | {"constraints.txt": "flashinfer-jit-cache==0.6.0+cu130"}, None, None),
        (OLD_CUBIN, {"app.py": ""}, None, None),
        ({}, {"deps/gpu.txt": "flashinfer-cubin==0.7.0"}, None, "deps/gpu.txt:1"),
        ({}, BY_VARIABLE, None, "install.sh:1"),
        (BY_VARIABLE, {"app.py": ""}, None, None),
        ({}, {"requirements-arm.txt": FOR_ANOTHER_PLATFORM}, None, "requirements-arm.txt:1"),
        ({}, {"Makefile": "gpu:\n\tpip install flashinfer-python==0.7.0"}, None, "Makefile:2"),
        ({}, {"Makefile": "FLASHINFER_VERSION ?= 0.6.0.post1"}, None, "Makefile:1"),
        ({}, {"Makefile": "FLASHINFER_VERSION ?= v0.6.0"}, None, None),
        ({}, {"tox.ini": "deps = flashinfer-python>=0.7"}, None, "tox.ini:1"),
        ({}, {"docker/versions.json": '{"FLASHINFER_VERSION": "0.7.0"}'}, None, "docker/versions.json:1"),
        (bake_default("0.6.0"), bake_default("0.7.0"), None, "docker/versions.json:2"),
        (bake_default("0.5.0"), bake_default("0.6.0"), None, None),
        ({}, {".github/workflows/a.yml": "- run: pip install flashinfer-python==0.7.0"}, None, "a.yml:1"),
        ({}, {"a.yml": "backend: flashinfer\nflashinfer: true  # flashinfer-python==0.7.0"}, None, None),
        ({"Makefile": "FLASHINFER_VERSION = 0.5.0"}, {"Makefile": "a:\nFLASHINFER_VERSION = 0.5.0"}, None, None),
    ],
)
def test_moves_that_the_wheel_does_not_cover(base, change, pin_file, place):
    reasons = list(untested_pin_changes(commit(PINNED | base | change), commit(PINNED | base), pin_file, "0.6.0"))
    if place is None:
        assert reasons == []
    else:
        assert reasons
        assert all(place in reason for reason in reasons)


@pytest.mark.parametrize(
    ("name", "text", "count"),
    [
        ("Makefile", "pip install flashinfer-python==0.6.0", 1),
        ("serving/requirements.txt", "flashinfer-python<0.7", 1),
        ("serving/requirements.txt", "flashinfer-python>=0.6", 0),
        ("data/answers.txt", "flashinfer-python==0.6.0", 0),
    ],
)
def test_a_pin_outside_the_usual_files_is_not_taken_for_none(name, text, count):
    deeper_files = {f"a/b/{number}.yaml": "" for number in range(300)}  # more than are read
    assert len(list(pins_elsewhere(commit(deeper_files | {name: text}), "0.8.0"))) == count
