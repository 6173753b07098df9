"""A project's pin is found in its folder, however the file was saved."""

import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ci_tool.base.errors import NotPinned, UsageError
from ci_tool.base.spec import parse_spec
from ci_tool.wheels.pins import pinned_spec, project_pins, read_pins
from harness.strategies import VERSIONS
from harness.wheels import flashinfer


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "requirements.txt",
            "torch\r\nFlashInfer_Python[cu13] == 0.6.2 ; os_name == 'posix'  # why\r\n".encode("utf-16"),
        ),
        ("requirements/cuda.txt", "\ufeff# flashinfer-python==0.1\nflashinfer-python==0.6.2 \\\n  --hash=sha256:00\n"),
        ("python/pyproject.toml", '[project.optional-dependencies]\nsrt = ["flashinfer_python==0.6.2"]\n'),
        (
            "docker/Dockerfile",
            'ARG FI="0.6.2"\nRUN apt-get update && \\\n  uv pip install "flashinfer-python==${FI}"; true\n',
        ),
        ("Dockerfile", "FROM base\nARG FLASHINFER_VERSION=0.6.2\n"),
    ],
    ids=["utf-16", "hashes", "python-folder", "docker-folder", "version-variable"],
)
def test_the_pin_is_found_in_each_usual_place(tmp_path, name, content):
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    spec, where = pinned_spec(tmp_path, {})
    assert spec == parse_spec("0.6.2")
    assert where.startswith(f"{path}:")


@given(
    VERSIONS,
    st.sampled_from(["flashinfer-python", "FlashInfer_Python", "flashinfer.python[cu13]", "flashinfer"]),
    st.sampled_from(["", " ", "\t", "\xa0"]),
    st.sampled_from(["", " # note", " \\\n    --hash=sha256:ab", " ; python_version >= '3'"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"]),
)
def test_a_pin_reads_the_same_however_it_is_saved(tmp_path_factory, version, name, space, tail, newline, encoding):
    path = tmp_path_factory.mktemp("project") / "requirements.txt"
    text = f"# flashinfer==9\n\n--pre\n{space}{name}{space}=={space}{version}{tail}\nflashinfer-cubin==8"
    path.write_bytes(text.replace("\n", newline).encode(encoding))
    assert pinned_spec(path, {}) == (parse_spec(version), f"{path}:4")


def test_a_wheel_beside_the_project_is_the_pin(tmp_path):
    path = flashinfer("0.6.7").save(tmp_path / "vendor")
    (tmp_path / "bootstrap").write_text(f"#!/usr/bin/env bash\npip install vendor/{path.name}\n")
    assert pinned_spec(tmp_path / "bootstrap", {})[0].url == path.as_uri()


def test_further_files_count_only_if_the_usual_ones_have_no_pin(tmp_path):
    (tmp_path / "versions.json").write_text('{"flashinfer": {"version": "0.6.2"}}')
    assert pinned_spec(tmp_path, {}) == (parse_spec("0.6.2"), f"{tmp_path}/versions.json:1")
    (tmp_path / "requirements.txt").write_text("flashinfer-python==0.6.7")
    assert pinned_spec(tmp_path, {}).spec == parse_spec("0.6.7")


def test_a_further_file_with_the_pin_gives_the_other_versions_too(tmp_path):
    (tmp_path / "engine").mkdir()
    (tmp_path / "engine/requirements.txt").write_text("flashinfer-python==0.6.7\ntorch==2.9.0")
    assert "torch==2.9.0" in [pin.text for pin in project_pins(tmp_path, {}).installed_with_flashinfer]
    assert project_pins(tmp_path, {}, with_further=False).all_pins == []
    (tmp_path / "requirements.txt").write_text("flashinfer-python>=0.7")
    with pytest.raises(NotPinned, match=r"disagree: flashinfer-python>=0.7 .*; flashinfer-python==0.6.7"):
        pinned_spec(tmp_path, {})


def test_setup_py_is_never_run(tmp_path):
    (tmp_path / "setup.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\nneeds = ['flashinfer-python==0.6.7']")
    assert str(pinned_spec(tmp_path, {})[0].version) == "0.6.7"
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "text", "error"),
    [
        ("Makefile", "all:\n\tpip install flashinfer-python==0.6.7", "Makefile: ci-tool does not read this kind"),
        ("Pipfile.lock", "{}", "does not read this kind"),
        ("ci.yml", "steps: []", "does not read this kind"),
        ("uv.lock", "a = 1\n[[", "uv.lock:2: it cannot be read as TOML"),
        ("pyproject.toml", "a" + ".a" * 5000 + " = 1", "limit of 100 levels"),
        ("pyproject.toml", "a = " + "[" * 101 + "]" * 101, "limit of 100 levels"),
        ("Dockerfile", "ENV A=xxxxxxxxxx\n" + "ENV A=$A$A$A$A\n" * 30, "Dockerfile:6: a word expands to more than"),
        ("a.sh", f"A={'x' * 9000}\n" + "B=$A\n" * 600, "its variables expand to more than the limit of 5 MB"),
        ("setup.py", "a = " + "'x' + " * 20000 + "'x'", "nested too deeply"),
        ("requirements.txt", "a\n" * 2_500_001, "larger than the limit of 5 MB"),
    ],
    ids=lambda value: value[:14],
)
def test_a_named_file_that_cannot_be_read_is_refused(tmp_path, name, text, error):
    (tmp_path / name).write_text(text)
    with pytest.raises(UsageError, match=error):
        pinned_spec(tmp_path / name, {})


def test_requirements_without_an_end_are_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path / "pipe", Path("/dev/zero")):
        with pytest.raises(UsageError, match="a pipe or a device"):
            read_pins(path)
    assert read_pins(Path(os.devnull)) == []
