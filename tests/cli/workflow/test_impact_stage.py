"""A stage with the key `impact`. Version 0.6.0 has the function `gone`, and 0.7.0 has not."""

import pytest
import yaml

from harness import wheels
from harness.git import Checkout

OLD = wheels.flashinfer("0.6.0", "def gone(): ...")
NEW = wheels.flashinfer("0.7.0")


@pytest.fixture
def run_on(tool, write_stages, tmp_path):
    """A function that runs the stage with the new wheel, on a folder whose a.py has the given code."""
    write_stages({"name": "Source", "impact": "app"})

    def run_on(code, *, baseline=None):
        tool.write("app/a.py", code)
        args = ["run", "--workflow", "pre-merge", "--flashinfer", NEW.save(tmp_path)]
        if baseline:
            args += ["--baseline", baseline.save(tmp_path)]
        return tool(*args)

    return run_on


def test_a_break_since_the_pin_is_annotated_and_can_be_reproduced(tool, write_stages, index, github):
    url = index.publish(OLD, NEW)
    tool.write("requirements.txt", "flashinfer-python==0.6.0")
    write_stages({"name": "Source", "impact": tool.write("app/a.py", "import flashinfer\nflashinfer.gone()")})
    args = ("run", "--workflow", "pre-merge", "--index-url", url)

    result = tool(*args, **github.dispatch_event()).expect(1, "file=app/a.py,line=2")
    assert (result.causes, result.report["baseline"]["version"]) == ([("api-break", "caller")], "0.6.0")
    tool.reproduce(result.report["failures"][0]).expect(1, "app/a.py:2: break")

    tool.write("app/a.py", "import flashinfer")
    tool(*args).expect(0)


def test_a_workflow_of_the_pin_tests_a_bump_against_the_pin_at_the_merge_base(tool, index):
    url = index.publish(OLD, NEW, wheels.flashinfer("0.8.0"))
    stages = [
        {"name": "Tests", "suites": tool.write("test_it.py", "import flashinfer\ndef test_it(): flashinfer.gone()")},
        {"name": "Source", "impact": tool.write("a.py", "from flashinfer import gone")},
    ]
    workflow = {"flashinfer": "pinned", "fail_fast": False, "stages": stages}
    tool.write(".ci-tool/workflows/pre-merge.yaml", yaml.dump(workflow))
    tool.write("requirements.txt", "flashinfer-python==0.6.0")
    git = Checkout(tool.folder)
    git.commit()
    git("switch", "--create", "bump")
    tool.write("requirements.txt", "flashinfer-python==0.7.0")
    git.commit()

    report = tool("run", "--workflow", "pre-merge", "--index-url", url, "--reruns", "0").expect(1).report
    assert (report["candidate"]["version"], report["baseline"]["version"]) == ("0.7.0", "0.6.0")
    assert {failure["comparison"] for failure in report["failures"]} == {"regression"}
    assert [shard["verdict"] for shard in report["shards"]] == ["fail", "fail"]
    tool("plan", "--json", "--index-url", url).expect(0, '"exact_spec": "0.7.0"')
    tool("plan", "--json", "--index-url", url, "--flashinfer", "release").expect(0, '"exact_spec": "0.8.0"')


def test_with_no_other_wheel_the_code_is_checked_against_the_candidate_alone(tool, run_on):
    [failure] = run_on("from flashinfer import gone", baseline=NEW).expect(1, "this wheel alone").report["failures"]
    assert failure["comparison"] is None
    tool.reproduce(failure).expect(1, "app/a.py:1: break")


def test_a_line_that_fails_with_both_wheels_is_pre_existing(run_on):
    run_on("from flashinfer import never", baseline=OLD).expect(1, "pre-existing")


def test_a_stage_can_fail_on_warnings_and_counts_unchanged_private_names(tool, write_stages, tmp_path):
    write_stages({"name": "Source", "impact": "a.py", "fail_on": "warnings"})
    tool.write("a.py", "from flashinfer import rope, _same\nrope()")
    old, new = (wheels.flashinfer(f"0.{n}.0", f"_same = 1\ndef rope(theta={n}): ...").save(tmp_path) for n in (6, 7))
    result = tool("run", "--workflow", "pre-merge", "--flashinfer", new, "--baseline", old)
    [failure] = result.expect(1, "1 private name of FlashInfer that did not change").report["failures"]
    tool.reproduce(failure).expect(1, "a.py:2: warning: flashinfer.rope() defaults `theta` to 7")


def test_code_that_does_not_use_flashinfer_is_no_pass(run_on):
    run_on("import os").expect(3, "no use of FlashInfer")


def test_a_file_that_cannot_be_checked_is_no_pass(tool, run_on):
    tool.write("app/b.py", "import flashinfer\nx = (")
    run_on("import flashinfer").expect(3, "cannot check app/b.py:2")


def test_waivers_name_files_and_get_a_status(tool, run_on):
    tool.write("app/b.py", "import flashinfer")
    waivers = [
        {"test": file, "category": category, "reason": "Known", "expires": "2999-01-01"}
        for file, category in [("app/a.py", "api-break"), ("app/b.py", "api-break"), ("app/b.py", "crash")]
    ]
    tool.write(".ci-tool/waivers.yaml", yaml.dump(waivers))
    report = run_on("from flashinfer import gone", baseline=OLD).expect(0).report
    assert [use["status"] for use in report["waivers"]] == ["used", "unneeded", "idle"]
