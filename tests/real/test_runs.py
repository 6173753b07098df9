"""The main job on real FlashInfer wheels."""

import json
import shutil
import subprocess
import sys

import psutil
import pytest
from uv import find_uv_bin

from ci_tool.base import suites
from harness.tool import CAVEAT, ROOT, alive, day, wait_for
from harness.wheels import WheelFile, restamp

HOST = ("run", "--level", "host", "--reruns", "0")
FORGOTTEN_DTYPE = ROOT / "examples/test_forgotten_dtype.py"

# Each of the next four defines `change(flashinfer)`, for `change_on_import`.
ASK_THE_DEVICE = """
def change(flashinfer):
    import torch
    flashinfer.get_seq_lens = lambda *_: torch.cuda.current_blas_handle()
"""
APPEND_NOTHING = """
def change(flashinfer):
    flashinfer.append_paged_kv_cache = lambda *_, **__: None
"""
# Notes each import of FlashInfer. The first call that reaches `get_seq_lens` aborts or hangs, as FAULT says.
FAULT_ONCE = """
import os, pathlib, time
HERE = pathlib.Path(__file__).parent
def change(flashinfer):
    original = flashinfer.get_seq_lens
    def get_seq_lens(*args):
        if not (HERE / "met").exists():
            (HERE / "met").write_text(str(os.getpid()))
            if os.environ["FAULT"] == "abort":
                os.abort()
            time.sleep(600)
        return original(*args)
    flashinfer.get_seq_lens = get_seq_lens
    with (HERE / "imports").open("a") as imports:
        imports.write("once ")
"""
# Numbers the imports of FlashInfer. The first two lose two functions.
TWO_UNLUCKY_IMPORTS = """
import itertools, os, pathlib
def change(flashinfer):
    for number in itertools.count(1):
        try:
            (pathlib.Path(__file__).parent / f"import-{number}").mkdir()
            break
        except FileExistsError:
            pass
    if number <= 2:
        del flashinfer.get_seq_lens, flashinfer.apply_rope_pos_ids
"""
CALL_CHANGE = """
import sys
if "ci_tool_plugin" in sys.modules:
    from ci_tool_plugin.hooks.imports import ImportWatcher
    ImportWatcher({}, {"flashinfer": change}).install()
"""
# Both wrappers forget what plan() was told.
LOSE_DTYPES = [
    (f"flashinfer/{file}.py", r"(self\._cached_(q|kv)_data_type = )\2_data_type", r"\1torch.float16")
    for file in ("decode", "prefill")
]


def sample(name):
    """Return the text of a file in tests/samples."""
    return (ROOT / f"tests/samples/{name}.py").read_text()


def change_on_import(real_tool, definition):
    """Make each run with PYTHONPATH=site call the `change` of this definition once FlashInfer is imported."""
    real_tool.write("site/sitecustomize.py", definition + CALL_CHANGE)


def parameter_of(test_id):
    """Return `hang` for `test_it.py::test_rope[hang]`."""
    return test_id.partition("[")[2].removesuffix("]")


def assert_built_in_suites_passed(result):
    """Check that a default run passed in both dtypes, launched kernels, and says that none of them ran."""
    report = result.expect(0, "PASS").report
    rope, attention, imports = report["stages"]
    assert imports["name"] == "imports"
    assert result.outcomes["test_import[flashinfer.comm]"] == "passed"
    assert len(report["tests"]) >= 500
    assert report["counts"]["passed"] > 0.9 * len(report["tests"])
    for stage in ("rope", "paged-attention"):
        tests = [test for test in report["tests"] if test["stage"] == stage]
        assert {test["outcome"] for test in tests} == {"passed"}
        # The FP8 cache is tested in bf16 alone, since each dtype costs a module.
        ids = [test["id"] for test in tests if "test_fp8_cache.py" not in test["id"]]
        in_fp16 = [test_id for test_id in ids if "[fp16" in test_id]
        assert sorted(test_id.replace("[bf16", "[fp16") for test_id in ids) == sorted(in_fp16 * 2)
    assert all(stage["kernel_launches"] and stage["modules"] for stage in (rope, attention))
    assert len(report["candidate"]["commit"]) == 40
    assert all(report["environment"][name] for name in ("python", "torch", "cuda"))
    assert (CAVEAT in result.stdout, report["level"], report["kernels_run"]) == (True, "host", False)


@pytest.mark.slow
@pytest.mark.parametrize(("source", "spec"), [("wheel", []), ("git", ["--flashinfer", "0.5.3"])])
def test_an_installed_tool_passes_a_release_in_an_empty_folder(real_tool, tmp_path, source, spec):
    def call(*argv):
        subprocess.run(argv, cwd=tmp_path, check=True)

    copy = shutil.copytree(
        ROOT,
        tmp_path / "copy",
        ignore=shutil.ignore_patterns(".git", ".venv", ".*_cache", ".hypothesis", "__pycache__", "ci-tool-out*"),
    )
    if source == "wheel":
        call(find_uv_bin(), "build", "--quiet", "--python", sys.executable, copy)
        [target] = copy.glob("dist/*.whl")
    else:
        git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.test"]
        for args in (["init", "-q"], ["add", "."], ["commit", "-qm", "copy", "--no-gpg-sign"]):
            call(*git, *args)
        target = f"git+{copy.as_uri()}"
    call(find_uv_bin(), "venv", "--quiet", "--python", sys.executable, "venv")
    call(find_uv_bin(), "pip", "install", "--quiet", "--python", "venv", target)
    shutil.rmtree(copy)

    real_tool.program = [str(tmp_path / "venv/bin/ci-tool")]
    assert_built_in_suites_passed(real_tool(*HOST, *spec))
    if not spec:  # on Blackwell, recent releases hand some of these cases to cuDNN, which the recorder cannot follow
        real_tool(*HOST, "--arch", "10.0a", "--suite", "paged-attention/test_attention.py::test_ragged").expect(0)


@pytest.fixture
def broken_nightly(real_wheel, index):
    """Publish a release, a sound nightly of two days ago and a broken one of yesterday. Return the last."""
    sound = restamp(real_wheel, f"0.6.19.dev{day(2)}")
    broken = restamp(real_wheel, f"0.6.18.dev{day(1)}", LOSE_DTYPES)
    index.publish(sound, broken, root="/whl/nightly")
    index.publish(WheelFile(real_wheel.name, real_wheel.read_bytes()), root="/whl")
    return broken


@pytest.mark.slow
def test_a_broken_nightly_is_a_regression_from_the_release(real_tool, index, broken_nightly):
    nightly = ("--flashinfer", "nightly", "--index-url", f"{index.url}/whl/")
    result = real_tool(*HOST, *nightly, "--reruns", "1", "--suite", "smoke").expect(1, "1 day old", CAVEAT)
    [failure] = result.report["failures"]
    assert (failure["comparison"], result.report["baseline"]["version"]) == ("regression", "0.6.18")
    assert result.report["changes"]["packages"] == []
    assert "_check_cached_qkv_data_type" in (result.out / failure["bug_report"]).read_text()
    assert result.report["candidate"]["sha256"] == broken_nightly.sha256
    assert (failure["category"], failure["owner"]) == ("plan-dtype-mismatch", "upstream")
    assert failure["frame"].endswith("in _check_cached_qkv_data_type")
    assert all("[bf16" in test or "earlier_dtype" in test for test in failure["tests"])
    assert real_tool.reproduce(failure).expect(1).causes == [("plan-dtype-mismatch", "upstream")]


@pytest.mark.slow
def test_a_user_who_passes_the_dtypes_is_not_blamed_for_a_broken_nightly(real_tool, index, broken_nightly):
    nightly = ("--flashinfer", "nightly", "--index-url", f"{index.url}/whl/", "--baseline", "none")
    careful = FORGOTTEN_DTYPE.read_text().replace("128, 16)", "128, 16, q_data_type=q.dtype)")
    script = ("python", "-c", "import test_careful; test_careful.test_decode_in_bf16()")
    suite = real_tool.write("test_careful.py", careful)
    result = real_tool(*HOST, *nightly, "--suite", suite, "--", *script).expect(1)
    assert (result.causes, result.report["counts"]["failed"]) == ([("plan-dtype-mismatch", "upstream")], 2)


@pytest.mark.slow
def test_the_nightly_before_a_broken_one_passes(real_tool, index, broken_nightly):
    nightly = ("--flashinfer", f"nightly:{day(2)}", "--index-url", f"{index.url}/whl/", "--baseline", "none")
    real_tool(*HOST, *nightly, "--arch", "8.0", "--suite", "model").expect(0, "0 failed")


@pytest.mark.slow
def test_faults_planted_in_a_real_wheel(real_tool, real_wheel, tmp_path):
    plant = ("flashinfer/__init__.py", r"\Z", sample("planted"))
    wheel = restamp(real_wheel, "0.6.19", [plant]).save(tmp_path)
    waiver = {"test": "*[waived]", "category": "shape-mismatch", "reason": "Known", "expires": day(-1)}
    real_tool.write(".ci-tool/waivers.yaml", json.dumps([waiver]))
    suite = real_tool.write("test_it.py", sample("meets_faults"))
    options = ("--baseline", real_wheel, "--reruns", "1", "--test-timeout", "5", "--gate", "regressions")
    result = real_tool(*HOST, "--flashinfer", wheel, "--suite", suite, *options).expect(1, "Retry 1", "1 waived")
    diagnoses = {
        parameter_of(test): (failure["category"], failure["owner"], failure["comparison"], failure["blocking"])
        for failure in result.report["failures"]
        for test in failure["tests"]
    }
    assert diagnoses == {
        "segfault": ("crash", "upstream", "regression", True),
        "hang": ("timeout", "upstream", "regression", True),
        "poison": ("illegal-memory-access", "upstream", "regression", True),
        "flaky": ("unknown", "unknown", "flaky", True),  # the new wheel raises it, and only until it has left a file
        "victim": ("workspace-overflow", "caller", "order-dependent", True),
        "half-cache": ("rope-cache-dtype-mismatch", "caller", "pre-existing", False),
    }
    passed = {name for name, outcome in result.outcomes.items() if outcome == "passed"}
    assert passed == {"test_rope[leak]", "test_rope[port]", "test_rope[sound]"}
    stacks = {parameter_of(test["id"]): test["stack"] for test in result.report["tests"]}
    assert all("flashinfer/__init__.py" in stacks[name] for name in ("segfault", "hang"))


@pytest.mark.slow
def test_a_built_in_suite_that_the_recorder_cannot_follow_is_no_pass(real_tool, real_wheel):
    change_on_import(real_tool, ASK_THE_DEVICE)
    suite = "paged-attention/test_append.py"
    result = real_tool(*HOST, "--flashinfer", real_wheel, "--suite", suite, PYTHONPATH="site").expect(3, "needs a GPU")
    assert set(result.outcomes.values()) == {"passed", "needs-gpu"}


@pytest.mark.slow
def test_built_in_stages_and_their_restarts_share_one_import(real_tool, real_wheel):
    change_on_import(real_tool, FAULT_ONCE)
    suites = ("--suite", "paged-attention/test_append.py", "--suite", "rope/test_fused_rope.py")
    result = real_tool(*HOST, "--flashinfer", real_wheel, *suites, PYTHONPATH="site", FAULT="abort").expect(1)
    assert (real_tool.folder / "site/imports").read_text() == "once "
    [failure] = result.report["failures"]
    append, rope = result.report["stages"]
    assert (failure["category"], len(failure["tests"]), "in get_seq_lens" in failure["stack"]) == ("crash", 1, True)
    assert set(result.outcomes.values()) == {"passed", "failed"}
    assert (append["restarts"], rope["restarts"], "page" in append["modules"]) == (1, 0, True)
    assert all(stage["flashinfer_imported"] and stage["kernel_launches"] for stage in (append, rope))
    assert " passed" in (result.out / rope["log"]).read_text()
    assert result.report["warnings"] == []


@pytest.mark.slow
def test_the_reruns_of_a_cause_each_have_an_import_that_other_causes_share(real_tool, real_wheel):
    change_on_import(real_tool, TWO_UNLUCKY_IMPORTS)
    tests = (
        "paged-attention/test_append.py::test_append_positions[bf16]",
        "rope/test_fused_rope.py::test_fused_rope[bf16-decode]",
    )
    args = ("run", "--level", "host", "--flashinfer", real_wheel, "--suite", tests[0], "--suite", tests[1])
    report = real_tool(*args, PYTHONPATH="site").expect(1).report
    assert [failure["comparison"] for failure in report["failures"]] == ["flaky", "flaky"]
    assert [sorted(test["reruns"]) for test in report["tests"]] == [["failed", "passed", "passed"]] * 2
    assert len(list(real_tool.folder.glob("site/import-*"))) == 4


@pytest.mark.slow
def test_a_killed_run_leaves_neither_its_imports_nor_their_fork(real_tool, real_wheel):
    change_on_import(real_tool, FAULT_ONCE)
    args = (*HOST, "--flashinfer", real_wheel, "--suite", "paged-attention/test_append.py")
    process = real_tool.start(*args, PYTHONPATH="site", FAULT="hang")
    wait_for(lambda: (real_tool.folder / "site/met").exists() or process.poll() is not None)
    children = [child.pid for child in psutil.Process(process.pid).children() if "python" in child.name()]
    process.kill()
    assert (len(children), real_tool.finish(process).report["verdict"]) == (2, "error")
    wait_for(lambda: not any(map(alive, children)))


def test_the_readme_example_blames_the_caller(real_tool, real_wheel):
    result = real_tool(*HOST, "--flashinfer", real_wheel, "--suite", FORGOTTEN_DTYPE)
    assert result.expect(1, "q_data_type=torch.bfloat16", "kv_data_type").causes == [("plan-dtype-mismatch", "caller")]


def test_a_users_cuda_tests_and_a_call_that_does_nothing_at_the_host_level(real_tool, real_wheel):
    for name in ("cuda_idioms", "device_idioms", "value_checks", "integer_checks"):
        real_tool.write(f"tests/test_{name}.py", sample(name))
    change_on_import(real_tool, APPEND_NOTHING)
    suites = ("--suite", "tests", "--suite", "paged-attention/test_serving.py::test_chunked_prefill")
    result = real_tool(*HOST, "--flashinfer", real_wheel, "--baseline", "none", *suites, PYTHONPATH="site").expect(1)
    user_tests = {name: outcome for name, outcome in result.outcomes.items() if "chunked_prefill" not in name}
    assert len(user_tests) > 150
    # The name of each sample begins with the outcome that it must have.
    misjudged = {
        name: outcome
        for name, outcome in user_tests.items()
        if not name.startswith(f"test_{outcome.replace('-', '_')}")
    }
    assert misjudged == {}
    assert {("api-break", "caller"), ("rope-cache-dtype-mismatch", "caller")} < set(result.causes)

    # The append that does nothing is noticed, although these cases launch attention kernels too.
    [idle] = [failure for failure in result.report["failures"] if failure["category"] == "no-kernel-launched"]
    assert (idle["owner"], len(idle["tests"])) == ("upstream", len(result.outcomes) - len(user_tests))


@pytest.mark.slow
def test_the_error_of_a_server_is_read_from_its_log(real_tool, real_wheel):
    real_tool.write("idioms.py", sample("cuda_idioms"))
    real_tool.write("example.py", FORGOTTEN_DTYPE.read_text())
    server = (
        "python -c 'import idioms, example; idioms.rope(); example.test_decode_in_bf16()' >server.log 2>&1 & wait $!"
    )
    result = real_tool(*HOST, "--flashinfer", real_wheel, "--log", "server.log", "--", "sh", "-c", server).expect(1)
    assert result.causes == [("plan-dtype-mismatch", "caller")]
    assert (result.report["stages"][0]["recorder_reached"], result.report["kernel_launches"]) == (True, 1)


@pytest.mark.slow
def test_a_command_that_checks_values_needs_a_gpu(real_tool, real_wheel):
    real_tool.write("idioms.py", sample("cuda_idioms"))
    accuracy = "import idioms; idioms.test_needs_gpu_assert_close()"
    result = real_tool(*HOST, "--flashinfer", real_wheel, "--", "python", "-c", accuracy).expect(3, "needs a GPU")
    assert (result.outcomes, result.causes) == ({"command": "needs-gpu"}, [])


@pytest.mark.slow
def test_a_gpu_that_torch_cannot_use_is_no_verdict(real_tool, real_wheel):
    real_tool.fake_gpu(count=100)
    result = real_tool("run", "--flashinfer", real_wheel, CUDA_VISIBLE_DEVICES="99").expect(3, "cannot use the GPU")
    assert (result.report["level"], result.causes) == (None, [])


@pytest.mark.parametrize("arch", ["8.0", "9.0a", "10.0a"])
@pytest.mark.parametrize(
    "version",
    [
        pytest.param("0.6.18", marks=pytest.mark.slow),
        *(pytest.param(version, marks=pytest.mark.longest) for version in ("0.6.13", "0.7.0", "release")),
    ],
)
def test_every_suite_passes_a_healthy_wheel_without_a_download(real_tool, index, version, arch):
    real_tool.timeout = 1800
    real_tool.env.pop("FLASHINFER_NO_DOWNLOAD", None)
    real_tool.env["FLASHINFER_CUBINS_REPOSITORY"] = index.url
    options = ("--flashinfer", version, "--arch", arch, "--suite", "all", "--baseline", "none")
    report = real_tool(*HOST, *options).expect(0).report
    assert {test["stage"] for test in report["tests"] if test["outcome"] == "passed"} == set(suites.IN_ALL)
    assert index.requests == []
