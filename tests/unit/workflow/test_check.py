"""What `check` finds in a project's configuration, and where it says that it is."""

from pathlib import Path

import pytest

from ci_tool.workflow.check import check_project

pytestmark = pytest.mark.usefixtures("empty_project")

WORKFLOW_FILE = Path(".ci-tool/workflows/pre-merge.yaml")
SOUND_WORKFLOW = """\
version: 1
stages:
  - name: Unit
    suites: [rope]
    gpu: H100
    shards: 2
    env: {DEBUG: on, RATE: 1.10}
"""


def write(name, text=""):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def as_lines(issues):
    return [f"{issue.file}:{issue.line}: {issue.message}" for issue in issues]


def test_a_sound_workflow_has_no_issue():
    write(WORKFLOW_FILE, SOUND_WORKFLOW)
    result = check_project(None)
    assert (result.errors, result.warnings) == ([], [])


@pytest.mark.parametrize(
    ("old", "new", "line", "phrase"),
    [
        ("shards", "shard", 6, "Did you mean shards?"),
        ("shards: 2", "shards: 0", 6, "greater than or equal to 1"),
        ("[rope]", "[roep]", 4, "'roep' is neither a built-in suite nor an existing path Did you mean rope?"),
        ("[rope]", "[rope, rope/test_rope.py]", 4, "rope/test_rope.py is part of rope"),
        ("[rope]", "[smoke, rope]", 4, "smoke repeats tests"),
        ("H100", "H1000", 3, "Did you mean H100"),
        ("gpu: H100", "level: hots", 5, "Did you mean host?"),
        ("gpu: H100", "constraints: absent.txt", 5, "does not exist"),
        ("name: Unit", "name: a/b", 3, "cannot name a stage"),
        ("1.10}\n", "1.10}\n  - {name: unit-2, command: x}", 8, "two stages or shards"),
        ("1.10}\n", "1.10}\n  - {name: Source, impact: absent}", 8, "absent does not exist"),
    ],
)
def test_a_mistake_in_a_workflow_is_told_with_its_line_and_a_hint(old, new, line, phrase):
    write(WORKFLOW_FILE, SOUND_WORKFLOW.replace(old, new))
    [error] = check_project(None).errors
    assert (error.file, error.line) == (WORKFLOW_FILE, line)
    assert phrase in f"{error.message} {error.hint}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stages: [{name: A, suites: roep}]", "'roep' is neither a built-in suite nor an existing path"),
        ("stage: []", "unknown key 'stage'"),
        ("{version: 1, pin_file: absent.txt}", "absent.txt does not exist"),
        ("suite_folders: absent", "absent does not exist"),
        ("[{test: a, category: crash, reason: Known}]", "expires is missing"),
        ("waivers: [{test: a, category: crash, reason: Known}]", "expires is missing"),
        ("{rules: [], nosie: []}", "unknown key 'nosie'"),
    ],
)
def test_a_named_file_is_checked_as_what_its_keys_suggest(text, message):
    errors = check_project(None, files=[write("other.yaml", text)]).errors
    assert as_lines(errors) == [f"other.yaml:1: {message}"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("waiver.yaml", "[]", "ci-tool does not read this file"),
        (
            "waivers.yaml",
            "[{test: a, category: crash, reason: Known, expires: 2020-01-31}]",
            "the waiver for a expired on 2020-01-31",
        ),
    ],
)
def test_what_is_only_a_warning(name, text, message):
    write(f".ci-tool/{name}", text)
    result = check_project(None)
    assert (result.errors, as_lines(result.warnings)) == ([], [f".ci-tool/{name}:1: {message}"])


def test_a_test_file_that_no_stage_runs_is_found(project):
    for name in ("suites/a/test_run.py", "suites/test_script.py", "suites/test_forgotten.py", "suites/helper.py"):
        write(name)
    write("test_it.py")
    write("test_beside.py")
    unit = {"name": "Unit", "suites": ["suites/a", "test_it.py"]}
    project([unit, {"name": "Script", "command": "pytest suites/test_script.py"}])
    result = check_project(None)
    assert as_lines(result.errors) == ["suites/test_forgotten.py:1: no stage runs this file"]
    assert as_lines(result.warnings) == ["test_beside.py:1: no stage runs this file"]

    write(".ci-tool/config.yaml", "suite_folders: []")
    result = check_project(None)
    assert (result.errors, result.warnings) == ([], [])


def test_a_broken_workflow_makes_no_file_or_runner_seem_unused():
    write("suites/test_it.py")
    write(".ci-tool/config.yaml", "runners: {Custom: label}")
    write(WORKFLOW_FILE, "stages: [{name: A, suites: suites, gpu: Custom, arch: '8.0', shard: 2}]")
    assert as_lines(check_project(None).errors) == [f"{WORKFLOW_FILE}:1: unknown key 'shard'"]


PINNED = "flashinfer-python==0.6.1\n"


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("requirements/rocm.txt", "flashinfer-python==0.5.0", 1),
        ("constraints.txt", "torch\nflashinfer-jit-cache==0.5.0+cu130", 2),
        ("docker/versions.json", '{"FLASHINFER_VERSION": {\n"default": "0.5.0"}}', 2),
        ("scripts/ci/cuda/install.sh", "V=0.5.0\npip install flashinfer-cubin==$V", 2),
        ("uv.lock", '[[package]]\nname = "flashinfer-python"\nversion = "0.5.0"', 2),
        ("pyproject.toml", '[project]\ndependencies = ["flashinfer-python<0.6"]', 2),
    ],
)
def test_a_pin_that_disagrees_is_an_error_unless_one_file_is_chosen(name, text, line):
    write("requirements.txt", PINNED)
    write(name, text)
    [error] = check_project(None).errors
    assert (error.file, error.line) == (Path(name), line)
    assert "disagrees with flashinfer-python==0.6.1 (requirements.txt:1)" in error.message
    write(".ci-tool/config.yaml", "pin_file: requirements.txt")
    assert check_project(None).errors == []


def test_stale_lock_files_are_blamed_however_many_there_are():
    write("requirements.in", PINNED)
    for name in ("requirements.txt", "constraints.txt"):
        write(name, "flashinfer-python==0.5.0 --hash=sha256:00")
    errors = check_project(None).errors
    assert [error.file.name for error in errors] == ["requirements.txt", "constraints.txt"]
    assert "Refresh this file" in errors[0].hint


def test_pins_that_agree():
    write("requirements.txt", f"{PINNED}flashinfer-jit-cache==0.6.1+cu130\nflashinfer-python==0.5; os_name == 'other'")
    write("constraints.txt", "flashinfer-python>=0.6\nflashinfer-jit-cache==0.6.1+cu129")
    write("scripts/ci/install.sh", "pip install flashinfer-cubin==$(pinned) flashinfer-python==$ANY")
    write("examples/old/requirements.txt", "flashinfer-python==0.2.5")
    result = check_project(None)
    assert (result.errors, result.warnings) == ([], [])


@pytest.mark.parametrize(
    ("name", "text", "phrase"),
    [
        (
            "requirements.txt",
            f"{PINNED}flashinfer-cubin==0.5.0",
            "requirements.txt:2: flashinfer-cubin==0.5.0 disagrees",
        ),
        ("requirements.txt", "flashinfer==0.2.5+cu124\nflashinfer==0.2.5+cu121", "pins several"),
        ("Makefile", "all:\n\tpip install flashinfer-python==0.6.1", "config.yaml:1: Makefile: ci-tool does not read"),
    ],
)
def test_the_chosen_file_is_still_checked(name, text, phrase):
    write(name, text)
    write(".ci-tool/config.yaml", f"pin_file: {name}")
    [error] = as_lines(check_project(None).errors)
    assert phrase in error
