"""The workflows that `init` writes from a survey, as `check` and `plan` read them."""

from pathlib import Path

import pytest

from ci_tool.base.machine import Machine
from ci_tool.config.settings import load_settings
from ci_tool.config.workflows import load_workflow
from ci_tool.github.scaffold import next_steps, scaffold
from ci_tool.workflow.check import check_project
from ci_tool.workflow.flags import StageFilter
from ci_tool.workflow.placement import OnProjectRunners, OnThisMachine
from ci_tool.workflow.planning import make_plan
from harness.upgrade import stored

USES_IT = "import flashinfer\ndef test_it(): ...\n"
ODD_FOLDERS = ["a b", "#x", "it's", '"q"', "{a,b}", "*x", "&x", "null", "-x", "é", "rope", "$(x)", "a\\b"]
ENGINE = {
    "requirements.txt": "flashinfer-python==0.6.0",
    "setup.py": "setup(ext_modules=[])",
    "src/engine/__init__.py": "",
    "src/engine/ops.py": "import engine._C",
    "tests/test_plain.py": f"import engine\n{USES_IT}",
    "tests/test_built.py": f"import engine.ops\n{USES_IT}",
    "tests/test_pair.py": f"{USES_IT}mp.spawn(work)",
    "tests/test_unrelated.py": "def test_it(): ...",
    "suites/test_unrelated.py": "def test_it(): ...",
}


@pytest.fixture
def init(survey):
    """A function that writes these files into the working folder, and then what `init` would."""
    return lambda files: list(scaffold(Path(), "ci-tool", survey(files)))


def plan_for(placement, name=None, **flags):
    return make_plan(name, StageFilter(**flags), None, load_settings(None), placement)


def stage_names(plan):
    return [planned.stage.name for planned in plan.stages]


@pytest.mark.parametrize("files", [{}, ENGINE], ids=["empty", "engine"])
def test_the_files_pass_the_check_and_post_merge_covers_pre_merge(init, files):
    init(files | {".ci-tool/requirements.txt": "ci-tool"})
    result = check_project(None)
    assert (result.errors, result.warnings) == ([], [])
    Path(".ci-tool/config.yaml").write_text("runners: {A30: a, H100: h}")
    assert plan_for(OnProjectRunners(load_settings(None)), post_merge=True).partial == []


def test_each_test_runs_where_it_can(init):
    init(ENGINE)
    specs = [load_workflow(name, None).flashinfer for name in ("pre-merge", "post-merge", "nightly")]
    assert specs == ["pinned", "pinned", "release"]
    stages = {stage.name: stage for stage in load_workflow("pre-merge", None).stages}
    assert stages["Tests"].suites == ("tests/test_plain.py",)
    assert stages["Tests"].requirements == ("requirements.txt",)
    assert stages["Tests-H100"].suites == ("tests/test_built.py", "tests/test_plain.py")
    assert "\n-e .\n" in Path(stages["Tests-H100"].requirements[-1]).read_text()
    assert stages["Tests-H100-2_GPUs"].suites == ("tests/test_pair.py",)

    without_a_gpu = plan_for(OnThisMachine(Machine()))
    assert {"Source", "Tests"} <= set(stage_names(without_a_gpu))
    assert "Tests-H100 is left out: it needs a GPU, and this machine has none." in without_a_gpu.warnings
    Path(".ci-tool/config.yaml").write_text("runners: {A30: a}")
    assert stage_names(plan_for(OnProjectRunners(load_settings(None))))[-1] == "Tests-A30"


def test_odd_paths_stay_paths(init):
    init({f"{folder}/test_it.py": USES_IT for folder in ODD_FOLDERS})
    [stage] = [stage for stage in load_workflow("pre-merge", None).stages if stage.name == "Tests"]
    assert sorted(stage.suites) == sorted(folder.replace("rope", "./rope") for folder in ODD_FOLDERS)
    assert stage.pytest_args == ("--import-mode=importlib",)
    result = check_project(None)
    assert (result.errors, result.warnings) == ([], [])


def test_pins_that_disagree_are_left_to_the_user_to_choose_from(init):
    init({"requirements.txt": "flashinfer-python==0.6.0", "Dockerfile": "ARG FLASHINFER_VERSION=0.7.0"})
    assert "disagrees" in check_project(None).errors[0].message
    config = Path(".ci-tool/config.yaml")
    config.write_text(config.read_text().replace("# pin_file: Dockerfile", "pin_file: Dockerfile"))
    assert check_project(None).errors == []


def test_pins_that_disagree_in_subfolders_are_tested_once_one_is_chosen(init):
    init({"a/requirements.txt": "flashinfer-python==0.6.0", "b/requirements.txt": "flashinfer-python==0.7.0"})
    assert load_workflow("pre-merge", None).flashinfer == "pinned"


@pytest.mark.parametrize(
    ("addopts", "pytest_args"),
    [
        ('-q -m "not slow and not gpu"', ("-m", "not slow and (gpu or not gpu)")),
        ("-m='not requires_cuda'", ("-m", "(requires_cuda or not requires_cuda)")),
        ("-m 'not slow and not multi_gpu' --maxfail 1", ()),
    ],
)
def test_the_projects_marks_do_not_keep_its_gpu_tests_out_of_the_stages(init, addopts, pytest_args):
    init({"tests/test_it.py": USES_IT, "pytest.ini": f"[pytest]\naddopts = {addopts}"})
    stages = {stage.name: stage for stage in load_workflow("pre-merge", None).stages}
    assert stages["Tests"].pytest_args == stages["Tests-H100"].pytest_args == pytest_args


def test_what_the_release_wrote_keeps_working_and_is_kept(survey):
    old_files = stored("init.json")
    found = survey(old_files | {name: text for name, text in ENGINE.items() if not name.startswith("suites")})
    for _ in ("before the new init", "after it"):
        assert check_project(None).errors == []
        on_runners = OnProjectRunners(load_settings(None))
        assert stage_names(plan_for(on_runners)) == ["Host"]
        assert "Host" in stage_names(plan_for(on_runners, "nightly"))
        assert plan_for(on_runners, post_merge=True).partial == []
        files = list(scaffold(Path(), None, found))
    assert {name: Path(name).read_text() for name in old_files} == old_files
    assert not Path(".ci-tool/install-project.txt").exists()
    assert "not written into the workflows that were kept" in next_steps(files)
