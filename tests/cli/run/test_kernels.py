"""The compile level, the store of built modules, and the gpu level's use of both, on a tiny wheel."""

import io
import json
import shutil
import subprocess
import zipfile

import pytest

from harness.kernels import NVCC, PAGE, SOURCE, Machine, as_artifact, buildable
from harness.tool import CAVEAT
from harness.wheels import WheelFile, package

pytestmark = pytest.mark.skipif(not shutil.which("c++"), reason="there is no C++ compiler")


@pytest.fixture
def machine(tool):
    return Machine(tool)


@pytest.mark.slow
def test_a_new_nightly_reuses_what_the_cache_holds(machine, tool):
    result = machine.run("--arch", "8.0").expect(0, "passed at level compile (arch 8.0)", CAVEAT, "2 modules built, 0")
    assert [step["name"] for step in result.report["steps"]] == ["resolve", "install", "probe", "compile", "test"]
    assert (result.report["stages"][0]["level"], result.report["kernels_run"]) == ("compile", False)
    assert machine.counts("--arch", "8.0", wheel=buildable("0.6.1.dev20260101", unused="int x;")) == (0, 2)
    assert machine.compiles == 2
    changed = buildable("0.6.2", limit="#define LIMIT 2\n")  # which only the C++ source of both modules reads
    machine.run("--arch", "8.0", wheel=changed).expect(0, "2 modules built", "took 2 of 4 objects from the store")
    assert machine.compiles == 2
    tool("cache").expect(0, "kernel modules for 8.0")
    tool("cache", "prune", "--all").expect(0, "removed kernels")


def test_a_file_in_place_of_the_caches_objects_is_removed(machine, tmp_path):
    store = tmp_path / "cache/v1/kernels/9.0a"
    store.mkdir(parents=True)
    (store / "objects-v1").touch()
    assert machine.counts() == (2, 0)
    assert (store / "objects-v1").is_dir()


def test_a_stale_kernel_is_never_run(machine):
    """Each wheel has the same version as the one before, and a kernel that tells what it was built from."""
    machine.add_gpus()
    for expected, wheel, counts in [
        (1, buildable(), (2, 0)),
        (2, buildable(scale="#define SCALE 2\n"), (1, 1)),
        (3, buildable(rope=SOURCE.replace("SCALE * OFFSET", "3")), (1, 1)),
    ]:
        assert machine.counts(wheel=wheel, level="gpu", EXPECTED=str(expected)) == counts, expected


def test_a_gpu_job_takes_over_what_a_cpu_runner_built(machine, tool):
    assert machine.counts("--kernels", "built") == (2, 0)
    as_artifact(tool.folder / "built", tool.folder / "arrived")
    machine.add_gpus()
    machine.install_nvcc("13.1")
    job = {"level": "gpu", "CI_TOOL_CACHE_DIR": str(tool.folder / "elsewhere")}
    machine.run("--kernels", "arrived", **job).expect(0, "0 modules built, 2 reused", "compile run with nvcc 13.0.1")
    bare = {"CUDA_HOME": str(tool.folder / "none"), "CXX": "no-such-c++"}
    assert machine.counts("--kernels", "arrived", **job, **bare) == (0, 2)
    assert machine.compiles == 2
    refusal = "Not taken from the compile run, because it built none from the same sources"
    machine.run("--kernels", "arrived", **job, FLASHINFER_EXTRA_CFLAGS="-O1").expect(0, refusal, "flags: page, rope")
    machine.run("--kernels", "arrived", **job, **bare, FLASHINFER_EXTRA_CFLAGS="-O2").expect(3, refusal)
    # No compile run has seen this wheel, so only this machine's compiler counts.
    assert machine.counts("--kernels", "arrived", wheel=buildable("0.6.1"), **job) == (2, 0)


def test_a_compile_error_is_a_failure_like_any_other(machine, tool, tmp_path):
    broken = buildable("0.6.1", rope=f"int first = stride;\nint second = width;\n{SOURCE}")
    baseline = buildable().save(tmp_path / "baseline")
    result = machine.run("--reruns", "2", "--baseline", baseline, wheel=broken).expect(1, CAVEAT, "1 failed")
    [failure] = result.report["failures"]
    assert (result.causes, failure["comparison"]) == ([("jit-compile-error", "upstream")], "regression")
    assert "rope.cu:1:13: error: 'stride'" in failure["evidence"]
    assert result.outcomes == {"test_rope": "failed", "test_rope_again": "failed", "test_page": "passed"}
    assert [test["reruns"] for test in result.report["tests"]] == [["failed"], ["failed"], []]
    assert machine.compiles == 3  # the broken module once, the sound one once, and the baseline's rope
    assert "--level compile --arch 9.0a" in failure["repro"]

    waiver = {"test": "*rope*", "category": "jit-compile-error", "reason": "reported", "expires": "2999-01-01"}
    waivers = tool.write("waivers.yaml", json.dumps({"waivers": [waiver]}))
    assert machine.run("--waivers", waivers, wheel=broken).expect(0).report["counts"]["waived"] == 2


def test_calls_are_checked_against_the_built_module(machine, tool):
    tool.write(
        "test_it.py",
        """import flashinfer, subprocess
page = flashinfer.module("page")
def test_right(): page.plan(1)
def test_too_few(): page.plan()
def test_in_a_child(): subprocess.run(["python", "-c", "import flashinfer; flashinfer.module('page').plan(1, 2)"])
def test_gone(): assert page.gone
def test_optional():
    if hasattr(page, "get_extra"): page.get_extra()
def test_unlinked(): flashinfer.module("rope")
""",
    )
    subprocess.run(["c++", "-shared", "-x", "c++", "-", "-o", tool.folder / "page.so"], input=PAGE.encode(), check=True)
    upstreams = (tool.folder / "page.so").read_bytes()
    wheel = buildable(rope="extern int missing; int use() { return missing; }", prebuilt_page=upstreams)
    result = machine.run(wheel=wheel).expect(1, "Expected 1 but got 0", "undefined reference to missing")
    failures = result.expect(1, "1 module built, 0 reused, 1 prebuilt").report["failures"]
    assert {test.rpartition("::test_")[2]: one["category"] for one in failures for test in one["tests"]} == {
        "too_few": "api-break",
        "in_a_child": "api-break",
        "gone": "api-break",
        "unlinked": "jit-compile-error",
    }


def test_a_killed_compiler_is_tried_again(machine, tool):
    tool.write("nvcc.log.kill", "")
    result = machine.run().expect(0, "Retry 1", "host-oom")
    assert (result.report["kernels"]["built"], result.report["kernels"]["failed"]) == (2, 0)


def test_what_the_machine_cannot_give_is_an_error(machine, tool):
    assert machine.run("--arch", "12.0").expect(3, "cannot build for the architecture").report["level"] == "host"
    machine.run(CXX="no-such-c++").expect(3, "no C++ compiler")
    lacking = machine.run(wheel=buildable(rope="#include <curand_absent.h>")).expect(3, "toolkit lacks curand_absent.h")
    assert lacking.outcomes == {"test_rope": "not-run", "test_rope_again": "not-run", "test_page": "passed"}
    machine.run("--kernels", "test_it.py").expect(2, "is a file")


def test_nvcc_comes_from_wheels_where_there_is_none(machine, tool, mirror):
    nowhere = {"CUDA_HOME": str(tool.folder / "none")}
    machine.run(**nowhere).expect(3, "NVIDIA's wheels cannot be installed")
    wheel = package("cuda-toolkit", "13.0.2", {"nvidia/cu13/bin/nvcc": "#!/bin/sh" + NVCC % {"release": "13.0"}})
    with zipfile.ZipFile(io.BytesIO(wheel.data)) as plain, zipfile.ZipFile(data := io.BytesIO(), "w") as executable:
        for info in plain.infolist():
            contents, info.external_attr = plain.read(info), 0o100755 << 16
            executable.writestr(info, contents)
    mirror.publish(WheelFile(wheel.name, data.getvalue()))
    report = machine.run(**nowhere).expect(0, "NVIDIA's wheels of CUDA 13.0").report
    assert (report["environment"]["nvcc"], report["kernels"]["built"]) == ("13.0", 2)


def test_a_workflow_has_compile_stages(machine, tool, tmp_path):
    stage = {"name": "Build", "suites": ["test_it.py"], "level": "compile", "gpu": "A100", "shards": 2}
    workflow = tool.write("flow.yaml", json.dumps({"stages": [stage]}))
    result = tool("run", "--flashinfer", buildable().save(tmp_path), "--workflow", workflow, "--kernels", "store")
    result.expect(0, "passed at level compile (arch 8.0)", CAVEAT, "2 modules built, 1 reused")


CLEARS_ITS_VARIABLES = """
import os, flashinfer
from unittest import mock
page = flashinfer.module("page")
def test_page():
    with mock.patch.dict(os.environ, clear=True):
        page.plan(1)
def test_rope():
    kept = {name: value for name, value in os.environ.items() if not name.startswith("CI_TOOL_")}
    with mock.patch.dict(os.environ, kept, clear=True):
        flashinfer.module("rope").plan(1, 2, 3)
"""


def test_a_test_that_clears_its_variables_changes_nothing(machine, tool):
    tool.write("test_it.py", CLEARS_ITS_VARIABLES)
    result = machine.run(wheel=buildable(rope="this is not C++")).expect(1)
    assert result.outcomes == {"test_page": "passed", "test_rope": "failed"}
