"""Which tests an attempt runs."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from ci_tool.run.execution.attempt import Attempt, Share
from ci_tool.run.test_id import KERNEL_DUTY, PROCESS
from harness.job_runs import FILE, SUITE, A, B, C


@pytest.mark.parametrize(
    ("tests", "chosen", "collects_all"),
    [([B, A], [B, A], False), ([A, FILE], [A, FILE], True), ([A, PROCESS], None, True), ([KERNEL_DUTY], None, True)],
)
def test_what_runs_when_tests_run_alone(tests, chosen, collects_all):
    attempt = Attempt.alone("rerun", tests)
    assert (attempt.chosen_tests, attempt.collect_whole_job) == (chosen, collects_all)


@pytest.mark.parametrize(("tests", "is_whole"), [([A, B], False), ([A, FILE], True), ([PROCESS], True)])
def test_a_retry_runs_the_whole_job_if_its_fault_may_have_hidden_tests(tests, is_whole):
    assert Attempt("retry", only=tests).is_of_the_whole_job == is_whole


@pytest.mark.parametrize(
    ("attempt", "only", "without", "share"),
    [
        (Attempt(), None, [B.key, A.key], (2, 3)),
        (Attempt(gpu_share=Share(2, 2)), None, [B.key, A.key], (5, 6)),
        (Attempt.alone("rerun", [PROCESS]), None, [B.key, A.key], (2, 3)),
        (Attempt.alone("rerun", [C, A]), [C.key, A.key], [B.key], (1, 1)),
    ],
)
def test_the_selection_for_the_second_of_three_shards(attempt, only, without, share):
    job = replace(SUITE, shard=SimpleNamespace(index=2, count=3), left_out=frozenset([A]))
    expected = {"only": only, "without": without, "share_index": share[0], "share_count": share[1], "dealt": {}}
    assert attempt.selection(job, skipped=[B]) == expected | {"keywords": None}
