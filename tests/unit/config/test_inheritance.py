"""A workflow that extends a built-in one."""

import dataclasses

import pytest

from ci_tool.base.yaml_document import ConfigError
from ci_tool.config.workflows import load_workflow
from ci_tool.workflow.stage_files import stage_errors


@pytest.fixture
def load(tmp_path):
    def load_text(text, name="mine"):
        path = tmp_path / "workflows" / f"{name}.yaml"
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        return load_workflow(name, tmp_path)

    return load_text


def stages_of(workflow):
    return {stage.name: stage for stage in workflow.stages}


@pytest.mark.parametrize("name", ["pre-merge", "post-merge", "nightly"])
def test_a_file_that_only_extends_is_the_built_in_workflow(load, tmp_path, name):
    built_in = load_workflow(name, tmp_path)
    extended = load(f"extends: {name}\n", name)
    assert dataclasses.replace(extended, document=built_in.document, written_stages=built_in.stages) == built_in


def test_keys_are_replaced_and_stages_are_changed_dropped_and_added(load, tmp_path):
    built_in = stages_of(load_workflow("nightly", tmp_path))
    workflow = load("""
        extends: nightly
        gate: regressions
        without: host-a100
        stages:
          - {name: Source, impact: src}
          - name: H100
            shards: 4
            compare_speed:
    """)
    assert (workflow.gate, workflow.bisect, workflow.fail_fast) == ("regressions", True, False)
    stages = stages_of(workflow)
    assert list(stages) == [*(name for name in built_in if name != "Host-A100"), "Source"]
    assert stages["H100"] == built_in["H100"].model_copy(update={"shards": 4, "compare_speed": False})
    assert stages["B200"] == built_in["B200"]


@pytest.mark.parametrize(
    ("text", "line", "message", "hint"),
    [
        ("extends: premerge", 1, "no built-in workflow is called 'premerge'", "Did you mean pre-merge"),
        ("extends:", 1, "no built-in workflow is called ''", "pre-merge"),
        ("extends: [nightly]", 1, "no built-in workflow", "nightly"),
        ("extends: nightly\nwithout:\n- Host\n- Emulat", 4, "nightly has no stage 'Emulat'", "Did you mean Emulate?"),
        ("stages: [{name: A, suites: rope}]\nwithout: Host", 2, "without has no effect", "Remove it."),
        ("extends: nightly\nwithout: Host\nstages: [{name: Host}]", 2, "both dropped and changed", "rename"),
        ("extends: pre-merge\nwithout: [Host, Emulate, A30, H100, H100-2_GPUs]", 1, "has no stages", "at least one"),
        ("stages: []", 1, "has no stages", "at least one"),
        ("extends: nightly\nstages:\n- {name: Host}\n- {name: host}", 4, "would name two stages", "Rename"),
        ("extends: nightly\nstages:\n- {name: Emulate-2, suites: rope}", 3, "would name two stages", "Rename"),
        ("extends: nightly\nstages:\n- name: A\n  suites: rope\n- name: Host\n  shards: 0", 6, "shards", ""),
        ("extends: nightly\nstages:\n- {name: Hots, shards: 2}", 3, "Hots needs suites", ""),
        ("extends: nightly\nstages:\n- {name: H100, level: host}", 3, "compile_first has no", "`compile_first:` with"),
        ("extends: nightly\nstages: Host", 2, "stages", ""),
        ("extends: nightly\nstages: [Host]", 2, "stage", ""),
        ("extends: nightly\nflashinfer: pined", 2, "is not a FlashInfer spec", "pinned"),
        ("extends: nightly\nflashinfer: https://me:hunter22@127.0.0.1/a.whl", 2, "holds a secret", "--flashinfer"),
    ],
)
def test_a_mistake_is_told_at_its_line_of_the_projects_file(load, text, line, message, hint):
    with pytest.raises(ConfigError) as caught:
        load(text)
    [issue] = caught.value.issues
    assert (issue.file.name, issue.line) == ("mine.yaml", line)
    assert message in issue.message
    assert hint in issue.hint


def test_a_missing_path_is_told_at_its_line_of_the_projects_file(load):
    workflow = load("extends: nightly\nstages:\n- name: Host\n  shards: 2\n- name: Source\n  impact: no-such-folder\n")
    assert [(issue.line, issue.message) for issue in stage_errors(workflow)] == [(6, "no-such-folder does not exist")]
