"""Which stages a plan holds, and whether its pass stands for the whole workflow."""

from pathlib import Path

import pytest
import yaml

from ci_tool.base import suites
from ci_tool.base.errors import CiToolError, UsageError
from ci_tool.base.machine import Machine
from ci_tool.config.settings import load_settings
from ci_tool.workflow.check import check_project
from ci_tool.workflow.flags import StageFilter
from ci_tool.workflow.placement import OnAnyRunners, OnProjectRunners, OnThisMachine
from ci_tool.workflow.plan import Plan
from ci_tool.workflow.planning import make_plan

HOST = {"name": "Host", "command": "true"}
H100 = {"name": "H100", "command": "true", "gpu": "H100"}
B200 = {"name": "B200", "command": "true", "gpu": "B200"}
PAIR = {"name": "Pair", "command": "true", "gpu": "H100", "gpus": 2}
WITH_AN_H100 = OnThisMachine(Machine(gpus=("NVIDIA H100",)))
WITHOUT_A_GPU = OnThisMachine(Machine())
A30_SHARDS = [f"A30-{index}" for index in range(1, 9)]
PRE_MERGE_SHARDS = ["Host-1", "Emulate-1", *A30_SHARDS, "H100-1", "H100-2"]


def plan_for(placement=None, *, workflow=None, **flags):
    """Return the plan for these selection flags, on the project's runners unless another placement is given."""
    settings = load_settings(None)
    return make_plan(workflow, StageFilter(**flags), None, settings, placement or OnProjectRunners(settings))


def shard_names(plan):
    return [shard.name for shard in plan.shards]


@pytest.mark.usefixtures("empty_project")
@pytest.mark.parametrize(
    ("flags", "names", "is_partial"),
    [
        ({}, PRE_MERGE_SHARDS, False),
        ({"add_multi_gpu_test": True}, [*PRE_MERGE_SHARDS, "H100-2_GPUs-1"], False),
        ({"stage_list": ("a30-7", "Host"), "add_multi_gpu_test": True}, ["Host-1", "A30-7", "H100-2_GPUs-1"], True),
        ({"stage_list": ("H100*",), "disable_multi_gpu_test": True}, ["H100-1", "H100-2"], True),
        ({"stage_list": ("H100*",), "only_multi_gpu_test": True}, ["H100-2_GPUs-1"], True),
        ({"stage_list": ("Host*",)}, ["Host-1"], True),  # and not post-merge's Host-A100
        ({"only_multi_gpu_test": True, "extra_stage": ("B200",)}, ["B200-1", "H100-2_GPUs-1"], True),
        ({"gpu_type": ("A30",)}, A30_SHARDS, True),
        ({"gpu_type": ("h100",), "extra_stage": ("Host",)}, ["Host-1", "H100-1", "H100-2"], True),
    ],
)
def test_what_the_flags_select_from_the_built_in_workflows(flags, names, is_partial):
    plan = plan_for(OnAnyRunners(), **flags)
    assert [name for name in shard_names(plan) if "-compile" not in name] == names
    assert bool(plan.partial) == is_partial


@pytest.mark.usefixtures("empty_project")
def test_a_lower_level_keeps_the_order_and_is_partial():
    plan = plan_for(OnAnyRunners("host"))
    assert shard_names(plan) == PRE_MERGE_SHARDS
    assert plan.partial == ["Emulate, A30, H100 at a lower level"]


@pytest.mark.parametrize(
    ("placement", "flags", "names"),
    [
        (OnAnyRunners(), {}, ["H100-compile-1", "H100-1", "H100-2"]),
        (OnAnyRunners(), {"stage_list": ("H100-2",)}, ["H100-compile-2", "H100-2"]),
        (OnAnyRunners("compile"), {}, ["H100-1", "H100-2"]),
        (WITH_AN_H100, {}, ["H100-1", "H100-2"]),
    ],
)
def test_kernels_are_built_first_only_for_a_gpu_runner(project, placement, flags, names):
    project([H100 | {"compile_first": True, "shards": 2}])
    assert shard_names(plan_for(placement, **flags)) == names


@pytest.mark.parametrize(
    ("keys", "selected", "compile_shards"),
    [
        ({"compile_shards": 3}, "H100", [1, 2, 3]),
        ({"compile_shards": 3}, "H100-2", [1, 2, 3]),
        ({"command": None, "suites": "rope"}, "H100-2", [1]),
        ({"command": None, "suites": ["tests", "builtin:smoke"]}, "H100-2", [1]),
    ],
)
def test_any_gpu_shard_needs_all_the_compile_shards(project, keys, selected, compile_shards):
    project([H100 | {"compile_first": True, "shards": 2} | keys])
    compile_stage, _ = plan_for(OnAnyRunners(), stage_list=(selected,)).stages
    assert (compile_stage.indexes, compile_stage.stage.shards) == (compile_shards, len(compile_shards))


@pytest.mark.usefixtures("empty_project")
@pytest.mark.parametrize("workflow", ["nightly", "pre-merge", "post-merge"])
def test_the_multi_gpu_stage_has_its_kernels_built_even_if_it_runs_alone(workflow):
    plan = plan_for(OnAnyRunners(), workflow=workflow, only_multi_gpu_test=True)
    compile_stage, on_gpus = plan.stages
    assert (compile_stage.wave, compile_stage.stage.gpus) == ("cpu", 1)
    assert compile_stage.stage.suites == on_gpus.stage.suites
    assert all(entry["kernels"] for entry in plan.matrix())


def test_each_card_of_the_nightly_runs_every_suite_that_compares_numbers():
    expected = tuple(f"builtin:{name}" for name in suites.IN_ALL if name not in ("imports", "api"))
    plan = plan_for(OnAnyRunners(), workflow="nightly", disable_multi_gpu_test=True)
    on_cards = {planned.stage.name: planned.stage.suites for planned in plan.stages if planned.level == "gpu"}
    assert on_cards == dict.fromkeys(("A30", "H100", "B200"), expected)


def test_one_shard_of_the_projects_own_suite_is_built_for_alone(project):
    project([{"name": "H100", "gpu": "H100", "suites": "tests", "compile_first": True, "shards": 2}])
    assert shard_names(plan_for(OnAnyRunners(), stage_list=("H100-2",))) == ["H100-compile-2", "H100-2"]


def test_a_compile_stage_can_be_read_back_and_has_nothing_of_the_gpu_machine(project, tmp_path):
    keys = {"name": "H" * 70, "compile_first": True, "container": "image", "container_options": "--gpus device=1"}
    project([H100 | keys])
    plan_for(OnAnyRunners()).save(tmp_path / "plan.json")
    [entry] = Plan.load(tmp_path / "plan.json").matrix("cpu")
    assert (entry["image"], entry["options"]) == ("image", "")


@pytest.mark.parametrize(
    ("keys", "runners", "cuda"),
    [
        ({}, {"H100": "h"}, None),
        ({"cuda": 12}, {"H100": "h"}, 12),
        ({}, {"H100": {"labels": "h", "cuda": 12}}, 12),
        ({"cuda": 13}, {"H100": {"labels": "h", "cuda": 12}}, 13),
        ({}, {"H100": "h", "compile": {"labels": "c", "cuda": 12}}, 12),
        ({}, {"H100": {"labels": "h", "cuda": 13}, "cpu": {"cuda": 12}}, 13),
        ({"runner": "other"}, {"H100": {"labels": "h", "cuda": 12}}, None),
    ],
)
def test_a_stage_and_its_compile_stage_have_the_same_cuda(project, keys, runners, cuda):
    project([H100 | {"compile_first": True} | keys], runners=runners)
    assert [planned.cuda for planned in plan_for().stages] == [cuda, cuda]
    [on_this_machine] = plan_for(WITH_AN_H100).stages
    assert on_this_machine.cuda == keys.get("cuda")


def test_a_mistake_within_a_runner_is_explained(project):
    project([H100], runners={"H100": {"label": "h"}})
    with pytest.raises(UsageError, match=r"config\.yaml:3: unknown key 'label'") as raised:
        plan_for()
    assert "Did you mean labels" in raised.value.hint


@pytest.mark.parametrize(
    ("stages", "placement", "flags", "partial"),
    [
        ([H100, HOST], WITH_AN_H100, {}, []),
        ([H100, HOST], WITHOUT_A_GPU, {}, ["H100 at a lower level"]),
        ([H100 | {"level": "host"}], WITHOUT_A_GPU, {}, []),
        ([H100 | {"imitate": False}, HOST], WITHOUT_A_GPU, {}, ["H100 not run in full"]),
        ([H100 | {"imitate": False}, HOST], WITH_AN_H100, {}, []),
        ([H100 | {"level": "gpu"}, HOST], WITHOUT_A_GPU, {}, []),  # it stays, and its run ends with exit code 3
        ([HOST], WITHOUT_A_GPU, {"extra_stage": ("B200",)}, ["B200 at a lower level"]),
        ([HOST], WITH_AN_H100, {"post_merge": True}, ["B200 not run in full"]),
    ],
)
def test_why_a_pass_on_one_machine_is_partial(project, stages, placement, flags, partial):
    project(stages, later=[B200])
    assert plan_for(placement, **flags).partial == partial


@pytest.mark.parametrize(
    ("placement", "stage", "reason"),
    [
        (WITH_AN_H100, B200, "it is for B200, and this machine has NVIDIA H100"),
        (WITH_AN_H100, PAIR, "it needs 2 GPUs, and has 1 here"),
        (WITHOUT_A_GPU, PAIR, "it needs 2 GPUs, and has 0 here"),
        (WITHOUT_A_GPU, H100 | {"imitate": False}, "it needs a GPU, and this machine has none"),
        (OnThisMachine(Machine(), arch="9.0a"), H100 | {"gpu": "A30", "level": "emulate"}, "--arch is 9.0a"),
        (OnAnyRunners("emulate"), H100, "it is for arch 9.0a, and only sm_80 is emulated"),
        (OnAnyRunners("emulate"), PAIR | {"gpu": "A30"}, "it needs 2 GPUs, and only one is emulated"),
        (None, H100, "config.yaml names no runner for H100"),
    ],
)
def test_a_stage_that_cannot_run_is_left_out_unless_it_is_named(project, placement, stage, reason):
    project([HOST, stage])
    plan = plan_for(placement, stage_list=("*",))
    assert shard_names(plan) == ["Host-1"]
    [warning] = plan.warnings
    assert warning.startswith(f"{stage['name']} is left out: {reason}")
    with pytest.raises(CiToolError, match=f"stage {stage['name']} cannot run: {reason}"):
        plan_for(placement, extra_stage=(stage["name"],))


@pytest.mark.parametrize(
    ("stage", "runners", "suspect"),
    [
        (H100, None, None),
        (H100, {"B200": "b", "H100x2": "pair"}, None),
        (H100, {"h100": "h", "L4": "spare"}, None),
        (H100, {"H200": "h"}, "H200"),
        (H100, {"H100x1": "h"}, "H100x1"),
        (H100, {"H100": None}, "H100"),
        (H100 | {"gpu": "H100_PCIe"}, {"H100": "h"}, "H100"),
    ],
)
def test_a_stage_without_a_runner_counts_if_a_key_seems_meant_for_it(project, stage, runners, suspect):
    project([HOST, stage], later=[B200], runners=runners)
    if suspect:
        [reason] = plan_for().partial
        assert f"the key {suspect} in" in reason
    else:
        assert plan_for().partial == []


@pytest.mark.parametrize(("key", "meant"), [("H10O", "H100"), ("cpus", "cpu"), ("compiler", "compile")])
def test_a_key_that_is_no_kind_of_runner_is_an_error(project, key, meant):
    project([HOST, H100], runners={key: "label"})
    with pytest.raises(UsageError, match=rf"config.yaml:2: no stage uses the runner {key}"):
        plan_for()
    [error] = check_project(None).errors
    assert f"Did you mean {meant}" in error.hint


@pytest.mark.parametrize(
    ("flags", "exit_code", "phrase"),
    [
        ({"gpu_type": ("H1000",)}, 2, "Did you mean H100"),
        ({"stage_list": ("Hots",)}, 2, "no stage is called 'Hots'"),
        ({"stage_list": ("Host",), "only_multi_gpu_test": True}, 2, "no multi-GPU stage is selected"),
        ({"gpu_type": ("H100", "B200")}, 2, "no stage for --gpu-type 'B200'"),
        ({"stage_list": ("Host", "Pair"), "disable_multi_gpu_test": True}, 2, "no stage for --stage-list 'Pair'"),
        ({"stage_list": ("Host", "H100"), "gpu_type": ("H100",)}, 2, "no stage for --stage-list 'Host'"),
        ({"workflow": "nightly", "post_merge": True}, 2, "--post-merge contradicts --workflow nightly"),
        ({"stage_list": ("B2*",)}, 3, "no stage of this selection can run"),
        ({"extra_stage": ("B2*",)}, 3, "no stage of --extra-stage 'B2*' can run"),
    ],
)
def test_no_part_of_a_selection_comes_to_nothing(project, flags, exit_code, phrase):
    project([HOST, H100, PAIR], later=[B200], runners={"H100": "h", "H100x2": "pair"})
    with pytest.raises(CiToolError) as raised:
        plan_for(**flags)
    assert raised.value.exit_code == exit_code
    assert phrase in f"{raised.value.message} {raised.value.hint}"


@pytest.mark.parametrize("name", ["config", "workflows/pre-merge"])
def test_a_file_under_both_suffixes_is_refused(project, name):
    project([HOST])
    Path(f".ci-tool/{name}.yml").write_text("")
    with pytest.raises(UsageError, match=f"{name}.yml exist"):
        plan_for()


def write_post_merge(stage):
    Path(".ci-tool/workflows/post-merge.yaml").write_text(yaml.dump({"stages": [stage]}))


@pytest.mark.parametrize(
    ("changes", "stands_in"),
    [
        ({"suites": ["rope", "model"], "min_passed": 9, "shards": 3, "timeout_minutes": 5}, True),
        ({"compare_speed": True, "speed_threshold": 3}, True),
        ({"suites": ["model"]}, False),
        ({"min_passed": 4}, False),
        ({"pytest_args": "-k bf16"}, False),
    ],
)
def test_a_post_merge_stage_stands_in_for_pre_merges_only_if_it_tests_as_much(project, changes, stands_in):
    stage = {"name": "Host", "suites": ["rope"], "min_passed": 5}
    project([stage])
    write_post_merge(stage | changes)
    assert plan_for(post_merge=True).partial == ([] if stands_in else ["Host not run in full"])


@pytest.mark.parametrize("changes", [{"compare_speed": False}, {"speed_threshold": 50}])
def test_a_post_merge_stage_has_to_compare_speed_as_pre_merges_does(project, changes):
    stage = {"name": "Host", "suites": ["rope"], "compare_speed": True}
    project([stage])
    write_post_merge(stage | changes)
    assert plan_for(post_merge=True).partial == ["Host not run in full"]


@pytest.mark.parametrize(
    ("project_file", "pre_merge_suite", "post_merge_suite", "stands_in", "is_warned"),
    [
        ("model/weights.py", "model", "builtin:model", True, False),
        ("model/weights.py", "builtin:model", "model", True, False),
        ("model/test_own.py", "model", "builtin:model", False, False),
        ("model/test_own.py", "builtin:model", "model", False, True),
        ("model/test_own.py", "model", "./model", True, False),
    ],
)
def test_a_suite_counts_by_what_its_name_means(
    project, project_file, pre_merge_suite, post_merge_suite, stands_in, is_warned
):
    project([{"name": "Host", "suites": [pre_merge_suite]}])
    write_post_merge({"name": "Host", "suites": [post_merge_suite]})
    Path("model").mkdir()
    Path(project_file).touch()

    plan = plan_for(post_merge=True)
    assert plan.partial == ([] if stands_in else ["Host not run in full"])
    assert any("builtin:model" in warning for warning in plan.warnings) == is_warned

    checked = check_project(None)
    assert checked.errors == []
    assert len(checked.warnings) == (1 if "test_" in project_file else 0)
