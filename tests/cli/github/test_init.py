"""`ci-tool init`."""

import os
import subprocess
import sys
import zipfile

import pytest
import yaml

from ci_tool import __version__
from harness import wheels
from harness.agent import FAKE_SCIPY
from harness.tool import ROOT

# Either setting would break the install, if uv were to read it.
UV_SETTINGS = '[tool.uv]\nrequired-version = "==0.0.1"\nexclude-dependencies = ["click"]\n'
KERNEL = "def attend():\n    spec = jit.core.JitSpec()\n    spec.name = 'attention'\n    spec.build_and_load().run()"
PROJECT = {
    "pyproject.toml": '[project]\nname = "engine"\nversion = "1"\ndependencies = ["flashinfer-python==0.6.0"]\n'
    'optional-dependencies.test = ["scipy"]',
    "src/engine/__init__.py": "import flashinfer\ndef attend(): flashinfer.attend()",
    "tests/test_numbers.py": "import engine, scipy\ndef test_it(): engine.attend(); assert scipy.largest() == 1",
    "tests/test_model.py": "import engine\ndef test_it(): engine.Model.from_pretrained('a/b')",
    "tests/test_other.py": "def test_it(): assert False",
}


def test_the_written_stages_pass_with_the_pin_and_fail_with_a_wheel_that_breaks_a_test(tool, mirror, tmp_path):
    broken = wheels.flashinfer("0.7.0", "def attend(): raise ValueError('no such layout')")
    scipy = wheels.package("scipy", "1.0", {"scipy.py": FAKE_SCIPY})
    mirror.publish(wheels.flashinfer("0.6.0", KERNEL), broken, scipy)
    for name, text in PROJECT.items():
        tool.write(f"project/{name}", text)
    chosen = ("0.6.0, in pyproject.toml", "runs tests/test_numbers.py at the host", "test_model.py downloads a model")
    tool("init", "project", "--source", "ci-tool").expect(0, *chosen, "Could not tell")

    tool.folder /= "project"
    # The built-in stages need a real wheel. tests/real/test_init.py runs those too.
    run = ("run", "--workflow", "pre-merge", "--stage-list", "Source, Tests*", "--reruns", "0")
    tool(*run).expect(0, "FlashInfer 0.6.0", "1 needs-gpu test accepted", "Tests-H100 is left out")
    assert tool(*run, "--flashinfer", "0.7.0").expect(1).comparisons == {"test_it": "regression"}


def test_init_writes_what_passes_the_linters_and_overwrites_nothing(tool):
    tool.write(".ci-tool/config.yml", "runners: {H100: mine}")
    tool("init").expect(0, "kept   .ci-tool/config.yml", "wrote  .github/workflows/ci-tool-bot.yml")

    workflow = tool.folder / ".github/workflows/ci-tool-bot.yml"
    edited = workflow.read_text() + "#\n"
    workflow.write_text(edited)
    assert "wrote" not in tool("init").expect(0).stdout
    assert workflow.read_text() == edited

    tool("check").expect(0)
    subprocess.run([sys.executable, ROOT / "scripts/lint_workflows.py", tool.folder], check=True)


@pytest.mark.real  # it installs ci-tool's dependencies from the machine's own index
def test_the_step_that_installs_the_copy_gives_a_whole_ci_tool(tool, tmp_path):
    tool("init").expect(0)
    [step] = yaml.safe_load((tool.folder / ".github/actions/install-ci-tool/action.yml").read_text())["runs"]["steps"]
    tool.write("pyproject.toml", UV_SETTINGS)
    path_file = tmp_path / "path"
    (tmp_path / "temp").mkdir()
    env = os.environ | {"RUNNER_TEMP": str(tmp_path / "temp"), "GITHUB_PATH": str(path_file)}
    subprocess.run(["bash", "-ec", step["run"]], cwd=tool.folder, env=env, check=True)

    tool.program = [f"{path_file.read_text().strip()}/ci-tool"]
    (tool.folder / "other").mkdir()
    tool("init", "other").expect(0, "wrote  other/.github/actions/install-ci-tool/action.yml")
    [from_checkout] = tool.folder.glob(".ci-tool/*.whl")
    [from_installed_copy] = tool.folder.glob("other/.ci-tool/*.whl")
    assert zipfile.ZipFile(from_installed_copy).namelist() == zipfile.ZipFile(from_checkout).namelist()


@pytest.mark.real  # as above, and it builds ci-tool's wheel with the locked backend
def test_the_action_installs_the_locked_versions_whatever_the_project_tells_uv(tool, tmp_path):
    step = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"][0]
    tool.write("pyproject.toml", UV_SETTINGS)
    overrides = tool.write("overrides.txt", "click==7.0")
    (tmp_path / "temp").mkdir()
    env = os.environ | {
        "RUNNER_TEMP": tmp_path / "temp",
        "GITHUB_ACTION_PATH": ROOT,
        "UV_OVERRIDE": tool.folder / overrides,
        "UV_EXCLUDE_NEWER": "2020-01-01",
    }
    subprocess.run(["bash", "-ec", step["run"]], cwd=tool.folder, env=env, check=True)

    folders = (tmp_path / "temp/ci-tool").glob("lib/*/site-packages/*.dist-info")
    installed = {folder.stem.replace("-", "==").replace("_", "-").lower() for folder in folders}
    locked = set((ROOT / ".github/actions/install-ci-tool/lock.txt").read_text().split())
    assert installed - locked == {f"ci-tool=={__version__}"}
    assert [pin for pin in installed if pin.startswith("click==8")]
