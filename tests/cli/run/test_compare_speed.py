"""`run --compare-speed`, on wheels that say how long they take."""

import pytest
import yaml

from harness import speed, wheels

OLD = speed.wheel("0.6.0")


@pytest.fixture
def compare(run, tool, tmp_path):
    def compare(new, *args, old=OLD, tests=speed.TESTS):
        suite = tool.write("test_it.py", tests)
        return run("--compare-speed", "--suite", suite, "--baseline", old.save(tmp_path / "old"), *args, wheel=new)

    return compare


def test_a_slower_workload_alone_fails_the_wheel(compare):
    result = compare(speed.wheel("0.7.0", plan="1.25", run="1.05")).expect(1, "plan is 25% slower on the host")
    assert result.causes == [("slowdown", "upstream")]
    assert result.comparisons == {"test_decode": "regression"}
    assert speed.results(result.report) == {"plan": "slowdown", "run": "within-threshold"}
    timed, untimed = result.report["tests"]
    plan = timed["measurements"][0]
    assert (plan["unit"], round(plan["value"], 2), round(plan["baseline"], 2)) == ("seconds", 1.25, 1)
    assert untimed["measurements"] == []
    [failure] = result.report["failures"]
    assert (failure["measurement"], failure["shows_when_timed"]) == (plan, True)
    assert result.report["baseline"]["version"] == "0.6.0"


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        (["--compare-speed"], "--compare-speed needs a baseline"),
        (["--compare-speed", "--baseline", "none"], "it needs a baseline"),
        (["--speed-threshold", "5"], "it is for --compare-speed"),
        (["--compare-speed", "--speed-threshold", "nan"], "not a positive number of percent"),
    ],
)
def test_usage_errors(suite, options, phrase):
    assert suite(speed.TESTS, *options, "--out", "out").expect(2, phrase).report["tests"] == []


@pytest.mark.slow
def test_the_projects_own_pin_is_no_baseline(tool, index):
    index.publish(OLD)
    tool.write("requirements.txt", "flashinfer-python==0.6.0\n")
    options = ["--level", "host", "--index-url", f"{index.url}/simple/", "--suite", tool.write("test_it.py", "")]
    tool("run", "--compare-speed", *options).expect(2, "the wheel under test is the project's own pin")


@pytest.mark.slow
def test_without_the_option_a_workload_is_called_once(suite):
    code = """
def test_it(timed):
    calls = []
    assert timed("x", lambda name: calls.append(name) or 7, name=1) == 7
    assert calls == [1]
"""
    assert suite(code).expect(0).report["tests"][0]["measurements"] == []


@pytest.mark.slow
def test_the_repro_keeps_the_threshold_and_a_waiver_lets_it_through(compare, tool):
    slower = speed.wheel("0.7.0", plan="1.05")
    red = compare(slower, "--speed-threshold", "2%").expect(1)
    [failure] = red.report["failures"]
    assert tool.reproduce(failure).expect(1).report["failures"][0]["cause"] == failure["cause"]

    waiver = {"test": "test_it.py", "category": "slowdown", "reason": "Known", "expires": "2099-01-31"}
    tool.write(".ci-tool/waivers.yaml", yaml.safe_dump([waiver]))
    waived = compare(slower, "--speed-threshold", "2").expect(0)
    assert (waived.outcomes["test_decode"], waived.report["waivers"][0]["status"]) == ("waived", "used")
    assert compare(slower).expect(0).report["waivers"][0]["status"] == "unneeded"
    [offered] = [line for line in red.stdout.splitlines() if line.startswith("  - {cause: ")]
    tool.write(".ci-tool/waivers.yaml", offered)
    compare(slower, "--speed-threshold", "2").expect(0, "1 waived")


@pytest.mark.slow
def test_noise_is_no_verdict(compare, tool):
    # Each process of the new wheel takes the next of these times.
    noisy = """
with open(os.environ["COUNTER"], "a") as file:
    seconds = [0.6, 1.7][file.tell() % 2]
    file.write("x" * (os.environ.get("CI_TOOL_ATTEMPT") == "timing"))
"""
    tool.env["COUNTER"] = str(tool.folder / "counter")
    result = compare(speed.wheel("0.7.0", plan="seconds", code=noisy)).expect(0)
    assert speed.results(result.report) == {"plan": "could-not-tell", "run": "within-threshold"}
    assert result.report["tests"][0]["measurements"][0]["comparison"]["smallest_change"] > 0.5


@pytest.mark.slow
def test_a_slowdown_that_a_fresh_round_lacks_fails_nothing(compare, tool):
    at_first = """
with open(os.environ["COUNTER"], "a") as file:
    seconds = 2 if file.tell() < 4 else 1
    file.write("x" * (os.environ.get("CI_TOOL_ATTEMPT") == "timing"))
"""
    tool.env["COUNTER"] = str(tool.folder / "counter")
    result = compare(speed.wheel("0.7.0", plan="seconds", code=at_first)).expect(0)
    assert speed.results(result.report)["plan"] == "could-not-tell"


@pytest.mark.slow
def test_a_slowdown_that_the_packages_bring_is_the_environments(compare, mirror):
    def release(version, needs):
        return speed.wheel(version, plan="int(helper.__version__)", code="import helper", requires=[needs])

    mirror.publish(wheels.package("helper", "1"), wheels.package("helper", "2"))
    result = compare(release("0.7.0", "helper>=2"), old=release("0.6.0", "helper<2")).expect(1)
    assert result.causes == [("slowdown", "environment")]


@pytest.mark.slow
def test_a_workload_that_fails_when_it_is_repeated_fails_the_wheel(compare, tool):
    worn_out = "calls = [0] * 3\ndef run(): calls.pop()"
    result = compare(speed.wheel("0.7.0", code=worn_out)).expect(1, "pop from empty list")
    assert "--compare-speed" in result.report["failures"][0]["repro"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "tests", "phrase"),
    [
        (OLD, "import flashinfer\ndef test_it(): pass", "no test with a workload"),
        (speed.wheel("0.6.0", code="raise ImportError('gone')"), speed.TESTS, "the baseline cannot run"),
        (speed.wheel("0.6.0", code="del plan"), speed.TESTS, "gave no time on the baseline 0.6.0"),
    ],
)
def test_a_run_that_compares_nothing_does_not_pass(compare, old, tests, phrase):
    compare(speed.wheel("0.7.0"), old=old, tests=tests).expect(3, "speed was not compared", phrase)


@pytest.mark.slow
def test_a_workload_that_the_baseline_lacks_has_no_comparison(compare):
    tests = speed.TESTS + "def test_new(timed): timed('new', flashinfer.new)"
    result = compare(speed.wheel("0.7.0", run="0.5", code="new = plan"), tests=tests).expect(0, "was not compared")
    assert speed.results(result.report) == {"plan": "within-threshold", "run": "faster", "new": None}
    assert result.report["tests"][-1]["measurements"][0]["baseline"] is None


@pytest.mark.slow
def test_pytest_benchmark_is_read_even_where_the_project_disables_it(compare, tool, mirror, xdist_wheels):
    mirror.publish(*xdist_wheels, wheels.repack("pytest_benchmark"), wheels.repack("py_cpuinfo2"))
    tool.write("pytest.ini", "[pytest]\naddopts = --benchmark-disable -n 1\n")
    tests = """
import flashinfer
def test_plan(benchmark, timed):
    timed("run", flashinfer.run)
    benchmark(flashinfer.plan)
"""
    plugins = ["--with", "pytest-benchmark", "--with", "pytest-xdist"]
    result = compare(speed.wheel("0.7.0", plan="1.5"), *plugins, tests=tests).expect(1, "benchmark is 50% slower")
    assert result.causes == [("slowdown", "upstream")]


@pytest.mark.slow
@pytest.mark.parametrize("conftest", ["pytest_plugins = ['own_fixtures']", "from own_fixtures import timed"])
def test_a_projects_own_fixture_keeps_the_name_timed(suite, tool, conftest):
    tool.write("own_fixtures.py", "import pytest\n@pytest.fixture\ndef timed(): return 7")
    tool.write("conftest.py", conftest)
    suite("import flashinfer\ndef test_it(timed): assert timed == 7").expect(0)


@pytest.mark.slow
def test_a_pass_names_the_workload_whose_failure_is_waived(compare, tool):
    waiver = {"test": "test_it.py::test_broken", "category": "api-break", "reason": "Known", "expires": "2099-01-31"}
    tool.write(".ci-tool/waivers.yaml", yaml.safe_dump([waiver]))
    tests = speed.TESTS + "def test_broken(timed): timed('broken', lambda: flashinfer.gone())"
    compare(speed.wheel("0.7.0"), tests=tests).expect(0, "test_broken ended as waived, so it was not timed")


@pytest.mark.slow
def test_an_import_that_fails_in_a_turn_fails_the_wheel(compare):
    code = "if os.environ.get('CI_TOOL_ATTEMPT') == 'timing': raise KeyError('by another seed')"
    compare(speed.wheel("0.7.0", code=code)).expect(1, "by another seed")


@pytest.mark.slow
def test_the_timers_repeats_do_not_use_up_the_time_limit(compare):
    # To keep this short, only the new wheel's first turn takes the time of eight calls.
    tests = """
import os, pathlib, time, flashinfer
def test_it(timed):
    is_first_turn = False
    if os.environ["CI_TOOL_ATTEMPT"] == "timing" and flashinfer.__version__ == "0.7.0":
        is_first_turn = not pathlib.Path("mark").exists()
        pathlib.Path("mark").touch()
    timed("run", flashinfer.run)
    time.sleep(4 if is_first_turn else 0.5 * (os.environ["CI_TOOL_ATTEMPT"] == "test"))
"""
    result = compare(speed.wheel("0.7.0"), "--test-timeout", "3", tests=tests).expect(0)
    assert speed.results(result.report) == {"run": "within-threshold"}


@pytest.mark.slow
def test_a_wheel_that_is_its_own_baseline_gets_a_warning(compare):
    compare(OLD).expect(0, "the baseline is the very wheel under test")
