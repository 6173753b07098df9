"""`run -k`, which selects tests by their names."""

import yaml

from harness import wheels

TESTS = """
def test_decode(): pass
def test_decode_slow(): assert False
def test_prefill(): assert False
"""


def test_only_matching_tests_run_and_a_suite_without_one_is_left_out(tool, run):
    suites = [tool.suite_folder("a", TESTS, "-k 'not slow'"), tool.suite_folder("b", "def test_other(): assert False")]
    skipped = tool.suite_folder("c", "pytest.importorskip('absent')")
    report = run(*suites, skipped, "-k", "decode").expect(0, "PASS (Partly Tested)", "match -k 'decode'").report
    assert [test["id"] for test in report["tests"]] == ["a/test_it.py::test_decode", "c/test_it.py"]
    assert [stage["name"] for stage in report["stages"]] == ["a", "c"]
    run(suites[1], "-k", "decode").expect(3, "-k 'decode' matches none")


def test_a_workflow_runs_the_matching_tests_of_each_stage(tool, tmp_path):
    tool.write("test_it.py", f"import flashinfer\n{TESTS}")
    tool.write("test_other.py", "import pytest\ndef test_other(): assert False\ndef test_decode(): pytest.skip()")
    stages = [
        {"name": "Unmatched", "suites": "test_other.py"},
        {"name": "Script", "command": "false"},
        {"name": "Tests", "suites": "test_it.py", "shards": 3, "min_passed": 3},
    ]
    tool.write(".ci-tool/workflows/pre-merge.yaml", yaml.dump({"stages": stages}))
    args = ["run", "--workflow", "pre-merge", "--flashinfer", wheels.flashinfer("0.7.0").save(tmp_path)]
    report = tool(*args, "-k", "decode and not slow").expect(0, "Partly Tested", "Script is left out").report
    assert [(test["stage"], test["id"]) for test in report["tests"]] == [("Tests-1", "test_it.py::test_decode")]
    tool(*args, "--stage-list", "Unmatched", "-k", "decode").expect(3, "-k 'decode' matches none")


def test_what_cannot_select_is_refused_before_the_install(run):
    run("-k", "decode and").expect(2, "-k 'decode and' is no expression")
    run("-k", "decode", "--", "pytest").expect(2, "the command's own pytest")
