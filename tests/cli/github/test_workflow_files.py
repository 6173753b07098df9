"""The workflow files that `init` writes, run from the event to the comment, the status and the issues."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from harness import emulator, tiny_suites, wheels
from harness.actions import ImitatedRun, active_commands, files_from_init
from harness.github import BOT
from harness.kernels import SUITE, Machine, buildable
from harness.tool import EMULATED, day

# The code of FlashInfer's wheels. The error's message tries a mention, markup and a workflow command.
SOUND = "def rope(): ..."
BROKEN = "def rope(): raise LookupError('@team <b>\\n::set-env name=A::b')"
TESTS = "import flashinfer\ndef test_ok(): pass\ndef test_rope(): flashinfer.rope()"
PINS_SOUND_WHEEL = {"requirements.txt": "flashinfer-python==0.6.0"}

CPU_STAGE = {"name": "Unit", "suites": ["test_it.py"]}
GPU_STAGE = {"name": "H100", "gpu": "H100", "runner": "h100", "suites": ["test_it.py"]}
FAILING_STAGE = {"name": "Lint", "command": "false"}
EMULATED_STAGE = {"name": "Emulate", "suites": ["test_it.py"], "level": "emulate"}

needs_compiler = pytest.mark.skipif(not shutil.which("c++"), reason="there is no C++ compiler")


@pytest.fixture
def commit_project(github, tool, index, tmp_path):
    """Commits a project with these stages to main. The index has a sound 0.6.0 and a broken 0.7.0."""
    github.add_user("maintainer")
    tool.env["CI_TOOL_INDEX_URL"] = f"{index.url}/whl/"
    tool.env["CI_TOOL_PULL_REQUEST_CACHE_DIR"] = str(tool.folder / "pull-cache")
    index.publish(wheels.flashinfer("0.6.0", SOUND), wheels.flashinfer("0.7.0", BROKEN), root="/whl")

    def commit_project(*stages, files=None):
        project = files_from_init(tmp_path / "init") | {
            ".ci-tool/workflows/nightly.yaml": yaml.dump({"stages": list(stages), "bisect": True}),
            ".ci-tool/workflows/pre-merge.yaml": yaml.dump({"stages": list(stages)}),
            "test_it.py": TESTS,
        }
        github.add_commit(project | (files or {}), branch="main")

    return commit_project


@pytest.fixture
def comment(github, tool):
    """Has a maintainer comment on pull request 1, and runs the bot's workflow."""
    return lambda body, **options: ImitatedRun(github, tool, github.comment_event(1, body, "maintainer"), **options)


@pytest.fixture
def night(github, tool, index):
    """Runs the nightly workflow as cron does, after publishing the wheel if one is given."""

    def night(wheel=None):
        if wheel:
            index.publish(wheel, root="/whl/nightly")
        return ImitatedRun(github, tool, github.schedule_event())

    return night


@pytest.fixture
def with_emulator(tool, commit_project):
    """Gives every job a toolkit that builds the tiny kernels, and an emulator that is already built."""
    Machine(tool)
    emulator.preinstall(tool)
    tool.env["CI_TOOL_PULL_REQUEST_CACHE_DIR"] = tool.env["CI_TOOL_CACHE_DIR"]


def nightly_version(days_ago):
    return f"0.7.0.dev{day(days_ago)}"


def first_reply(github):
    return github.comments_on(1, BOT)[0]["body"]


def test_a_version_bump_is_tested_against_the_base_and_cannot_excuse_itself(commit_project, github, comment, tool):
    pins = {"requirements.txt": "-r pins/cuda.txt", "pins/cuda.txt": "flashinfer-python==0.6.0"}
    commit_project(CPU_STAGE, files=pins)
    waiver = {"test": "*", "category": "unknown", "reason": "Mine", "expires": day(-9)}
    excuses = {".ci-tool/waivers.yaml": json.dumps([waiver]), ".ci-tool/workflows/pre-merge.yaml": "stages: []"}
    sha = github.add_pull(excuses | {"pins/cuda.txt": "flashinfer-python==0.7.0"})["head"]["sha"]
    github.fail("5xx-after", "issues/create-comment")

    run = comment("/bot run")

    [failure] = run.report["failures"]
    assert (run.report["baseline"]["version"], failure["comparison"]) == ("0.6.0", "regression")
    [reply] = github.comments_on(1, BOT)
    for text in ("FAIL: FlashInfer 0.7.0", "regression", failure["repro"]):
        assert text in reply["body"]
    assert "triggered" not in reply["body"]
    assert github.status_history(sha) == [("ci-tool", "pending"), ("ci-tool", "failure")]
    assert set(active_commands(run.log)) == {"::notice", "::error"}
    assert not list((tool.folder.parent / "cache").glob("*/envs/*")), "the nightly's cache was used"
    assert list((tool.folder / "pull-cache").glob("*/envs/*"))


def test_a_partial_run_cannot_satisfy_the_required_status(commit_project, github, comment):
    commit_project(CPU_STAGE | {"shards": 2}, files=PINS_SOUND_WHEEL)
    sha = github.add_pull()["head"]["sha"]
    comment("/bot run \u2014stage-list \u201cunit-2\u201d", after={"cpu": lambda _: github.push(1)})
    assert list(github.statuses) == [sha], "the commit that was pushed meanwhile gets no status"
    assert github.status_history(sha) == [("ci-tool/partial", "pending"), ("ci-tool/partial", "success")]
    assert "Partly Tested" in first_reply(github)
    assert "newer commit" in first_reply(github)


def test_a_failed_stage_stops_the_gpu_stages(commit_project, github, comment):
    commit_project(GPU_STAGE, FAILING_STAGE)
    github.add_pull()
    run = comment("/bot run --flashinfer 0.6.0")
    assert run.results["cpu"] == "failure"
    assert "gpu" not in run.results
    assert run.report["verdict"] == "fail"


def test_without_fail_fast_the_gpu_stages_run_and_demand_a_gpu(commit_project, github, comment):
    commit_project(GPU_STAGE, FAILING_STAGE)
    github.add_pull()
    run = comment("/bot run --flashinfer 0.6.0 --disable-fail-fast")
    assert run.results["gpu"] == "failure"
    assert "H100-1: cannot test at the gpu level" in first_reply(github)


def test_a_job_that_replaces_the_plan_gets_no_pass(commit_project, github, comment):
    def drop_the_failing_test(run):
        plan = run.artifacts / "plan/plan.json"
        plan.write_text(plan.read_text().replace('"test_it.py"', '"test_it.py::test_ok"'))

    commit_project(CPU_STAGE)
    sha = github.add_pull()["head"]["sha"]
    run = comment("/bot run", after={"plan": drop_the_failing_test})
    assert run.results["cpu"] == "success"
    assert github.status_history(sha)[-1] == ("ci-tool", "error")
    assert "not the plan that this run made" in first_reply(github)


def test_a_job_cannot_report_for_those_that_it_stops(commit_project, github, comment):
    def forge_the_gpu_report_and_fail(run):
        report = json.loads((run.artifacts / "shard-Unit-1/report.json").read_text())
        report["level"] = "gpu"
        report["shards"][0]["name"] = "H100-1"
        (run.artifacts / "shard-H100-1").mkdir()
        (run.artifacts / "shard-H100-1/report.json").write_text(json.dumps(report))
        run.jobs["cpu"]["result"] = "failure"

    commit_project(CPU_STAGE, GPU_STAGE)
    sha = github.add_pull(PINS_SOUND_WHEEL)["head"]["sha"]
    run = comment("/bot run", after={"cpu": forge_the_gpu_report_and_fail})
    assert "job did not succeed" in run.report["error"]["message"]
    assert github.status_history(sha)[-1] == ("ci-tool", "error")


def test_a_skip_stops_the_run_which_then_posts_no_verdict(commit_project, github, comment):
    def skip(run):
        comment("/bot skip --comment 'docs only'")
        run.jobs["plan"]["outputs"]["cpu"] = ""  # a cancelled run starts no more jobs but its last

    commit_project(CPU_STAGE)
    sha = github.add_pull()["head"]["sha"]
    comment("/bot run", after={"plan": skip})
    assert [run["conclusion"] for run in github.runs.values()] == ["cancelled", None]
    assert "Run stopped" in first_reply(github)
    status = github.statuses[sha][-1]
    assert (status["state"], status["description"]) == ("success", "Skipped by maintainer: docs only")


@needs_compiler
@pytest.mark.usefixtures("with_emulator")
@pytest.mark.slow
def test_the_bots_comment_and_status_say_that_kernels_were_emulated(commit_project, github, comment, index):
    commit_project(EMULATED_STAGE, files=PINS_SOUND_WHEEL | {"test_it.py": tiny_suites.TESTS})
    index.publish(tiny_suites.wheel("0.6.0"), root="/whl")
    sha = github.add_pull()["head"]["sha"]
    assert comment("/bot run").report["numbers_checked"]
    status = github.statuses[sha][-1]
    assert status["state"] == "success"
    assert status["description"].endswith(EMULATED)
    assert EMULATED in first_reply(github).replace("\\_", "_")


def test_a_stale_nightly_fails_the_first_job(commit_project, night):
    commit_project(CPU_STAGE)
    run = night(wheels.flashinfer(nightly_version(22), SOUND))
    assert run.results == {"plan": "failure"}
    assert "22 days old" in run.log


def test_a_run_by_hand_tests_the_release(commit_project, github, tool):
    commit_project(CPU_STAGE)
    run = ImitatedRun(github, tool, github.dispatch_event(), last_job="plan")
    assert json.loads((run.artifacts / "plan/plan.json").read_text())["candidate"]["version"] == "0.7.0"


def test_a_broken_nightly_opens_an_issue_and_stays_red_until_a_sound_one_closes_it(
    commit_project, github, index, night
):
    stage_without_runner = {"name": "H100", "gpu": "H100", "suites": ["rope"]}
    commit_project(CPU_STAGE, stage_without_runner)
    index.publish(wheels.flashinfer("0.6.0", SOUND), root="/whl")  # now the only release

    broken = night(wheels.flashinfer(nightly_version(2), BROKEN))
    assert broken.report["verdict"] == "fail"
    assert "FAIL" in broken.summary
    [issue] = github.issues
    assert "@team" not in issue["title"]
    assert "regression" in issue["body"]
    assert f"{nightly_version(2)} is the first bad wheel" in issue["body"]

    without_news = night()
    assert without_news.results == {"plan": "failure"}
    assert "no new nightly since" in without_news.summary

    sound = night(wheels.flashinfer(nightly_version(1), SOUND))
    assert sound.results == {"plan": "success", "cpu": "success", "report": "success"}
    assert github.issues == [issue]
    assert issue["state"] == "closed"


@needs_compiler
@pytest.mark.slow
def test_a_later_wave_does_not_bisect_what_the_first_has(commit_project, github, tool, index):
    machine = Machine(tool)
    workflow = {"stages": [CPU_STAGE, GPU_STAGE], "bisect": True, "fail_fast": False, "baseline": nightly_version(3)}
    commit_project(files={".ci-tool/workflows/nightly.yaml": yaml.dump(workflow)})
    nightlies = [wheels.flashinfer(nightly_version(days), code) for days, code in [(3, SOUND), (2, ""), (1, "")]]
    index.publish(*nightlies, root="/whl/nightly")

    def move_to_the_gpu_runner(_):
        machine.add_gpus()
        tool.env["PYTHONPATH"] = str(tool.folder / "fake")

    run = ImitatedRun(github, tool, github.schedule_event(), after={"cpu": move_to_the_gpu_runner})
    assert run.downloads["H100-1"][-1] == "shard-Unit-1"
    [on_the_gpu] = json.loads((run.artifacts / "shard-H100-1/report.json").read_text())["failures"]
    assert (on_the_gpu["level"], on_the_gpu["comparison"]) == ("gpu", "regression")
    assert [folder.parent.name for folder in run.artifacts.glob("shard-*/bisect")] == ["shard-Unit-1"]
    [entry] = run.report["failures"]
    assert (entry["shards"], entry["bisection"]["first_bad"]) == (["Unit-1", "H100-1"], nightly_version(2))
    [issue] = github.issues
    assert f"{nightly_version(2)} is the first bad wheel" in issue["body"]


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


@needs_compiler
@pytest.mark.slow
def test_kernels_go_from_the_cpu_jobs_to_the_gpu_job_the_next_night_and_a_pull_request(
    commit_project, github, tool, index
):
    machine = Machine(tool)
    stage = GPU_STAGE | {"compile_first": True, "compile_shards": 2}
    commit_project(stage, files={"test_it.py": SUITE})
    cpu_runner_env = dict(tool.env)

    def run_on_fresh_runners(event, **options):
        """Run an event's workflow, and return that run and how many files nvcc has compiled for it."""

        def use_cache(name):
            folder = str(tool.folder / f"{name}-{event['GITHUB_RUN_ID']}")
            tool.env |= {"CI_TOOL_CACHE_DIR": folder, "CI_TOOL_PULL_REQUEST_CACHE_DIR": folder}

        def move_to_the_gpu_runner(_):
            machine.add_gpus()
            tool.env["PYTHONPATH"] = str(tool.folder / "fake")
            use_cache("gpu")

        tool.env = dict(cpu_runner_env)
        use_cache("cpu")
        before = machine.compiles
        run = ImitatedRun(github, tool, event, after={"cpu": move_to_the_gpu_runner}, **options)
        assert set(run.results.values()) == {"success"}, run.log
        return run, machine.compiles - before

    index.publish(buildable(nightly_version(2)), root="/whl/nightly")
    cold, compiled = run_on_fresh_runners(github.schedule_event())
    assert (compiled, cold.report["level"]) == (2, "gpu")
    handed_over = [f"{kind}-H100-compile-{shard}" for kind in ("built-kernels-1", "shard") for shard in (1, 2)]
    assert cold.downloads["H100-1"] == ["plan", *handed_over]
    for shard, tests in [(1, {"test_rope", "test_rope_again"}), (2, {"test_page"})]:  # dealt by their modules
        assert {
            test["id"].partition("::")[2] for test in cold.report["tests"] if test["stage"] == f"H100-compile-{shard}"
        } == tests
    kept = files_in(cold.artifacts / "nightly-kernels")
    modules = {name for name in kept if name.startswith("kernels-v1/") and name.endswith(".zip")}
    assert len(modules) == 2

    # A module that no run uses, and an object file.
    unused = "kernels-v1/00-00.zip"
    for name in (unused, "objects-v1/made-up"):
        (cold.artifacts / "nightly-kernels" / name).parent.mkdir(exist_ok=True)
        (cold.artifacts / "nightly-kernels" / name).touch()
    index.publish(buildable(nightly_version(1)), root="/whl/nightly")
    warm, compiled = run_on_fresh_runners(github.schedule_event())
    assert compiled == 0
    assert {"earlier-kernels", "earlier-objects"} <= set(warm.downloads["H100-compile-1"])
    assert not [name for name in warm.downloads["H100-1"] if "objects" in name]
    assert not modules & files_in(warm.artifacts / "built-kernels-1-H100-compile-1"), "it uploads only what it adds"
    kept = files_in(warm.artifacts / "nightly-kernels")
    assert modules <= kept
    assert unused not in kept

    github.add_pull()
    event = github.comment_event(1, "/bot run --flashinfer nightly", "maintainer")
    pull, compiled = run_on_fresh_runners(event, last_job="cpu")
    assert compiled == 0
    assert "earlier-kernels" in pull.downloads["H100-compile-1"]


def test_jobs_that_fail_add_to_the_store_which_replaces_an_older_one(commit_project, github, night):
    earlier_nights = [github.add_run("ci-tool-nightly.yml", event="schedule") for _ in range(2)]
    older, last = (github.add_artifact(earlier, "nightly-kernels") for earlier in earlier_nights)
    github.artifact_folders[earlier_nights[-1]["id"]] = Path("absent")  # so its download fails
    # Every shard writes the same two files.
    build_and_fail = 'cd "$CI_TOOL_KERNELS_DIR"; mkdir -p kernels-v1 objects-v1; touch kernels-v1/a objects-v1/b; false'
    commit_project(CPU_STAGE | {"level": "compile", "setup": build_and_fail, "shards": 3})
    run = night(wheels.flashinfer(nightly_version(1), SOUND))
    assert run.results["cpu"] == "failure"
    assert files_in(run.artifacts / "built-kernels-1-Unit-3") == {"kernels-v1/a"}
    assert files_in(run.artifacts / "built-objects-1-Unit-3") == {"objects-v1/b"}
    assert files_in(run.artifacts / "nightly-kernels") == {"kernels-v1/a", "objects-v1/b"}
    assert last in github.artifacts
    assert older not in github.artifacts


@needs_compiler
@pytest.mark.usefixtures("with_emulator")
@pytest.mark.slow
def test_the_nightlys_status_and_issue_say_that_kernels_were_emulated(commit_project, github, index, night):
    commit_project(CPU_STAGE, EMULATED_STAGE | {"shards": 2}, files={"test_it.py": tiny_suites.TESTS})
    index.publish(tiny_suites.wheel("0.6.0"), root="/whl")
    run = night(tiny_suites.wheel(nightly_version(1), value="2"))
    status = github.statuses[run.report["commit"]][-1]
    assert status["description"].startswith("fail at level emulate (sm_80 kernels ran on an emulator)")
    [issue] = [issue for issue in github.issues if "numerical-mismatch" in issue["title"]]
    for text in (EMULATED, "regression, on the emulator", "compared on an emulator"):
        assert text in issue["body"]
