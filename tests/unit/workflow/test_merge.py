"""Which reports merge into a pass, and what the merged report then holds. The reports are made up."""

import datetime
from pathlib import Path
from xml.etree import ElementTree

import pytest

from ci_tool.report import bug, junit, speed
from ci_tool.report.model import Report
from ci_tool.workflow.merge import merge
from ci_tool.workflow.merge_totals import ReportToMerge
from ci_tool.workflow.plan import Plan
from harness import reports
from harness.reports import DECODE, ROPE

WHEEL = {"version": "0.6.0", "url": "file:///made-up.whl", "sha256": "a" * 64}
MADE = datetime.datetime(2025, 1, 1, tzinfo=datetime.UTC)
DAY = datetime.timedelta(days=1)


def plan_of(*, shards=2, stage_keys=(), **fields):
    """Return a plan of a stage A with so many shards and these further keys, and a stage B on a GPU."""
    stage_a = {"name": "A", "suites": "rope", "shards": shards, **dict(stage_keys)}
    stages = [
        {"stage": stage_a, "indexes": range(1, shards + 1), "level": "host"},
        {"stage": {"name": "B", "suites": "rope", "gpu": "H100"}, "indexes": [1], "level": "gpu"},
    ]
    return Plan.model_validate({"workflow": "w", "stages": stages, "candidate": WHEEL, "made": MADE} | fields)


PLAN = plan_of()


def passed(name, plan=PLAN, *, imported=True, collection=None, **fields):
    """Return the report of a shard that passed one test. `fields` replace the report's."""
    shard = plan.shard(name)
    sound = {
        "started": MADE,
        "verdict": "pass",
        "level": shard.planned.level,
        "plan_id": plan.id,
        "partial": plan.partial,
        "shards": [shard.info()],
        "planned_shards": plan.planned_shards(),
        "candidate": WHEEL,
        "commit": "c" * 40,
        "stages": [{"name": name, "log": "logs/a.log", "flashinfer_imported": imported, "collection": collection}],
        "tests": [{"id": ROPE, "stage": name, "outcome": "passed"}],
    }
    return Report.model_validate(sound | fields)


def failed(name, test=ROPE, **failure_fields):
    """Return the report of a shard whose one test failed, under the gate `regressions`."""
    failure = reports.failure(test, **failure_fields)
    verdict = "fail" if failure.get("blocking", True) else "pass"
    tests = [{"id": test, "stage": name, "outcome": "failed"}]
    return passed(name, verdict=verdict, tests=tests, failures=[failure], gate="regressions")


def merged(shard_reports, plan=None):
    """Merge the reports as if they were in the folders 0, 1 and so on."""
    return merge([ReportToMerge(report, Path(str(number))) for number, report in enumerate(shard_reports)], plan)


def red_junit_cases(report):
    root = ElementTree.fromstring(junit.render(report))
    return int(root.get("failures")) + int(root.get("errors"))


A1 = passed("A-1")
A2 = passed("A-2")
B1 = passed("B-1")
UNEXPLAINED_FAILURE = [{"id": ROPE, "stage": "B-1", "outcome": "failed"}]
AT_A_LIMIT = {"id": DECODE, "stage": "A-1", "outcome": "needs-gpu"}
ACCEPTED = AT_A_LIMIT | {"id": ROPE, "accepted": True}
NO_PASS = {
    "not all accepted": ([passed("A-1", tests=[ACCEPTED, AT_A_LIMIT]), A2, B1], "its tests do not"),
    "lost shard": ([A1, B1], "no report from A-2"),
    "lost stage": ([A1, A2], "no report from B-1"),
    "twice": ([A1, A1, A2, B1], "another report already"),
    "other division": ([A1, passed("A-2", plan_of(shards=3)), B1], "another plan"),
    "earlier attempt": ([passed("A-1", plan_of(made=MADE - DAY), started=MADE - DAY), A2, B1], "A-1 is refused"),
    "other commit": ([A1, A2, passed("B-1", commit="d" * 40)], "tested commit"),
    "no commit": ([A1, A2, passed("B-1", commit=None)], "tested commit"),
    "other wheel": ([A1, A2, passed("B-1", candidate=WHEEL | {"sha256": "b" * 64})], "tested the wheel"),
    "lower level": ([A1, A2, passed("B-1", level="emulate")], "reached the level emulate, and not gpu"),
    "killed": ([A1, A2, passed("B-1", verdict="error")], "B-1: it has no verdict"),
    "unfinished": ([A1, A2, passed("B-1", error={"message": "killed", "hint": ""})], "did not finish"),
    "no test": ([A1, A2, passed("B-1", tests=[])], "its tests do not"),
    "no cause": ([A1, A2, passed("B-1", tests=UNEXPLAINED_FAILURE, gate="regressions")], "its tests do not"),
    "blocking cause": ([A1, A2, passed("B-1", failures=[reports.failure()])], "its tests do not"),
    "never imported": ([passed("A-1", imported=False), passed("A-2", imported=False), B1], "no shard of stage A"),
    "other tests": ([passed("A-1", collection="a" * 8), passed("A-2", collection="b" * 8), B1], "different tests"),
}


@pytest.mark.parametrize("plan", [PLAN, None], ids=["with plan", "without"])
@pytest.mark.parametrize("case", NO_PASS)
def test_what_never_merges_into_a_pass(case, plan):
    shard_reports, phrase = NO_PASS[case]
    report = merged(shard_reports, plan)
    assert (report.verdict, report.exit_code, red_junit_cases(report)) == ("error", 3, 1)
    assert phrase in report.error.message
    assert merged([report]).verdict == "error"


OPTIONAL = plan_of(stage_keys={"flashinfer_optional": True})
PASSES = {
    "whole": (PLAN, [B1, A2, A1]),
    "accepted": (PLAN, [passed("A-1", tests=[ACCEPTED]), A2, B1]),
    "one shard imports": (PLAN, [passed("A-1", imported=False), A2, B1]),
    "optional": (OPTIONAL, [passed(shard.name, OPTIONAL, imported=False) for shard in OPTIONAL.shards]),
}


@pytest.mark.parametrize("case", PASSES)
def test_what_merges_into_a_pass(case):
    plan, shard_reports = PASSES[case]
    for report in (merged(shard_reports, plan), merged(shard_reports), merged([merged(shard_reports)])):
        assert (report.verdict, report.partial, red_junit_cases(report)) == ("pass", [], 0)
        assert [shard.name for shard in report.shards] == ["A-1", "A-2", "B-1"]


@pytest.mark.parametrize(("min_passed", "verdict"), [(2, "pass"), (3, "error")])
def test_min_passed_counts_the_passes_of_all_a_stages_shards(min_passed, verdict):
    plan = plan_of(stage_keys={"min_passed": min_passed})
    assert merged([passed(shard.name, plan) for shard in plan.shards], plan).verdict == verdict


@pytest.mark.parametrize(("others", "verdict"), [([], "pass"), (["skipped"], "error"), (["passed"], "pass")])
def test_imports_count_towards_min_passed_only_where_they_are_alone(others, verdict):
    plan = plan_of(shards=1, stage_keys={"min_passed": 1})
    tests = [{"id": "imports/test_imports.py::test_import[flashinfer]", "stage": "A-1", "outcome": "passed"}]
    tests += [{"id": ROPE, "stage": "A-1", "outcome": outcome} for outcome in others]
    assert merged([passed("A-1", plan, tests=tests), passed("B-1", plan)], plan).verdict == verdict


@pytest.mark.parametrize(("passes", "cause", "verdict"), [(2, ["c1"], "pass"), (1, ["c1"], "error"), (2, [], "error")])
def test_tests_that_are_waived_by_their_cause_make_up_half_of_min_passed_at_most(passes, cause, verdict):
    plan = plan_of(shards=1, stage_keys={"min_passed": 4})
    outcomes = ["passed"] * passes + ["waived"] * 5
    tests = [{"id": f"{ROPE}[{n}]", "stage": "A-1", "outcome": outcome} for n, outcome in enumerate(outcomes)]
    use = {"where": "w:1", "test": "*", "category": "*", "reason": "r", "expires": "2999-01-01", "status": "used"}
    use |= {"cause": cause, "tests": [test["id"] for test in tests[passes:]]}
    assert merged([passed("A-1", plan, tests=tests, waivers=[use]), passed("B-1", plan)], plan).verdict == verdict


def test_an_accepted_test_does_not_count_towards_min_passed():
    plan = plan_of(shards=1, stage_keys={"min_passed": 1})
    report = merged([passed("A-1", plan, tests=[ACCEPTED]), passed("B-1", plan)], plan)
    assert "passed 0 tests, and needs 1" in report.error.message


def test_only_the_plans_gate_lets_an_old_failure_through():
    shard_reports = [A1, A2, failed("B-1", blocking=False, comparison="pre-existing")]
    assert merged(shard_reports).verdict == "pass"
    assert "its tests do not" in merged(shard_reports, PLAN).error.message


def test_a_failure_outweighs_a_missing_report():
    report = merged([failed("A-1"), A2], PLAN)
    assert (report.verdict, report.exit_code, report.error) == ("fail", 1, None)
    assert report.warnings == ["Not tested: no report from B-1"]


def test_a_shards_mistake_in_usage_keeps_its_exit_code_and_hint():
    mistake = passed("A-1", verdict="error", exit_code=2, error={"message": "no such file", "hint": "Correct it."})
    report = merged([mistake], PLAN)
    assert (report.exit_code, report.error.hint) == (2, "Correct it.")
    assert report.error.message == "A-1: no such file; no report from A-2, B-1"


def test_the_merged_report_joins_the_shards_and_changes_none_of_them():
    shard_reports = [failed("A-1", bug_report="bug-report.md"), failed("A-2", DECODE), B1]
    before = [report.model_copy(deep=True) for report in shard_reports]
    report = merged(shard_reports, PLAN)
    [failure] = report.failures
    assert (failure.tests, failure.shards, failure.bug_report) == ([ROPE, DECODE], ["A-1", "A-2"], None)
    assert [(job.log, job.level) for job in report.stages] == [
        ("0/logs/a.log", "host"),
        ("1/logs/a.log", "host"),
        ("2/logs/a.log", "gpu"),
    ]
    assert shard_reports == before


def test_a_partial_plan_is_partial_without_its_file():
    plan = plan_of(partial=["C not run in full"])
    assert merged([passed(shard.name, plan) for shard in plan.shards]).partial == ["C not run in full"]


def test_reports_that_do_not_list_their_plan_need_its_file_for_a_full_pass():
    shard_reports = [passed(shard.name, planned_shards=[]) for shard in PLAN.shards]
    with_plan = merged(shard_reports, PLAN)
    assert (with_plan.verdict, with_plan.partial) == ("pass", [])
    assert "only with --plan" in merged(shard_reports[:2]).partial[0]
    assert "no report from A-2" in merged(shard_reports[:1]).error.message


def test_an_older_report_of_a_shard_never_overrules_the_newer():
    newer_failure = failed("B-1").model_copy(update={"started": MADE + DAY})
    assert merged([A1, A2, B1, newer_failure]).verdict == "fail"
    assert merged([A1, A2, failed("B-1"), passed("B-1", started=MADE + DAY)]).verdict == "error"


def test_a_copy_of_a_plain_run_is_refused():
    first = Report(**reports.report(1, hour=7))
    second = Report(**reports.report(1, hour=8))
    assert merged([first, second]).verdict == "pass"
    assert "a copy" in merged([first, first.model_copy(deep=True)]).error.message


PRE_EXISTING = {"blocking": False, "comparison": "pre-existing"}
NOT_PASSED = {
    "regression on one shard": merged([failed("A-1", comparison="regression"), failed("A-2", **PRE_EXISTING), B1]),
    "two causes of a test": Report(**reports.report(1, reports.failure(ROPE), reports.failure(ROPE, **PRE_EXISTING))),
    "cause of an unlisted test": passed("A-1", verdict="fail", failures=[reports.failure("other.py::test")]),
    "cause of no test": passed("A-1", verdict="fail", failures=[reports.failure()]),
    "test of an unlisted stage": failed("A-1").model_copy(update={"stages": []}),
    "fail with no cause": passed("A-1", verdict="fail"),
    "error with no message": passed("A-1", verdict="error"),
}


@pytest.mark.parametrize("case", NOT_PASSED)
def test_junit_is_red_whenever_the_verdict_is_no_pass(case):
    assert red_junit_cases(NOT_PASSED[case]) == 1
    assert {child.tag for child in ElementTree.fromstring(junit.render(NOT_PASSED[case]))} == {"testsuite"}


@pytest.mark.parametrize(
    ("on_the_gpu", "advice"),
    [
        ("13.0", []),
        ("12.8", ["Give the stage or its runner `cuda: 12`, and the runner that compiles a toolkit of that version."]),
    ],
)
def test_a_gpu_stage_with_another_cuda_than_its_kernels_is_told_what_to_state(on_the_gpu, advice):
    plan = plan_of(shards=1)
    plan.stages[0].level = "compile"
    environment = {"python": "3.12", "executable": "python", "reused": False}
    built = passed("A-1", plan, environment=environment | {"cuda": "13.2"})
    tested = passed("B-1", plan, environment=environment | {"cuda": on_the_gpu})
    report = merged([built, tested], plan)
    assert report.verdict == "pass"
    assert [warning.rpartition(". ")[2] for warning in report.warnings] == advice


def test_a_slowdown_of_two_stages_is_one_cause_with_the_figures_of_both():
    def slower(name, ratio, against):
        run = reports.timed(1, reports.timing("slowdown", ratio=ratio), against=against, tests={})
        tests = [test | {"stage": name} for test in run["tests"]]
        return passed(name, verdict="fail", tests=tests, failures=run["failures"], baseline=run["baseline"])

    report = merged([slower("A-1", 1.22, "0.5.0"), A2, slower("B-1", 1.28, "0.5.1")], PLAN)
    report = merged([Report.model_validate_json(report.model_dump_json())])
    [failure] = report.failures
    assert (failure.evidence, failure.shards) == ("plan takes 1.28 times as long", ["A-1", "B-1"])
    figures = [(each.stage, each.baseline, each.comparison.ratio) for each in speed.slowdowns_of(failure, report)]
    assert figures == [("A", "0.5.0", 1.22), ("B", "0.5.1", 1.28)]
    assert "0.6.0 is slower than 0.5.1" in bug.render(failure, report)
    assert red_junit_cases(report) == 2
