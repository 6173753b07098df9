"""The statistics of --compare-speed, and when a round of turns ends."""

import itertools
import math
import multiprocessing
import random
from types import SimpleNamespace

import pytest

from ci_tool.base.levels import EMULATE, GPU, HOST
from ci_tool.run.execution.results import Result
from ci_tool.run.experiments.job_tests import JobTest
from ci_tool.run.experiments.retry import take_over
from ci_tool.run.kernels import multi_gpu
from ci_tool.run.request import SpeedOptions
from ci_tool.run.speed import comparison as speed_comparison
from ci_tool.run.speed import faults
from ci_tool.run.speed.comparison import threshold_at
from ci_tool.run.speed.judgement import Pair, after_a_fresh_round, compare
from ci_tool.run.speed.rounds import TimingRound
from ci_tool.run.speed.turns import Timing, Turn
from harness.job_runs import DISK_FULL, A, B, failed, fault, job_run


def judge(*ratios, threshold=0.1, workloads=1):
    return compare([Pair(3 * ratio, 3) for ratio in ratios], threshold=threshold, workloads=workloads)


@pytest.mark.parametrize(
    ("ratios", "options", "result"),
    [
        ([1, 1, 1, 1], {}, "within-threshold"),
        ([1.25, 1.24, 1.26, 1.25], {}, "slowdown"),
        ([1.08, 1.081, 1.079, 1.08], {}, "within-threshold"),  # clear, and too small
        ([1.08, 1.081, 1.079, 1.08], {"threshold": 0.05}, "slowdown"),
        ([1.06, 1.09, 1.12, 1.08], {}, "could-not-tell"),  # it may lie on either side of the threshold
        ([0.9, 2.0, 1.0, 1.6], {}, "could-not-tell"),  # large, and not clear
        ([0.8, 1.2, 0.85, 1.15], {}, "could-not-tell"),
        ([0.8, 0.81, 0.79, 0.8], {}, "faster"),
        ([0.95, 0.951, 0.949, 0.95], {}, "within-threshold"),
        ([1.1, 1.2, 1.3, 1.2], {}, "slowdown"),
        ([1.1, 1.2, 1.3, 1.2], {"workloads": 20}, "could-not-tell"),
    ],
)
def test_result(ratios, options, result):
    assert judge(*ratios, **options).result == result


def test_the_interval_is_students():
    comparison = judge(*map(math.exp, [0.1, 0.2, 0.3, 0.4]))
    margin = 3.182 * math.sqrt(0.05 / 3 / 4)  # the table's value for 95% and 3 degrees of freedom
    expected = [math.exp(0.25 - margin), math.exp(0.25), math.exp(0.25 + margin)]
    assert [comparison.low, comparison.ratio, comparison.high] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("ratios", [[0.8, 1.2, 0.85, 1.15], [0.6, 1.2, 0.7, 1.1], [1.06, 1.09, 1.12, 1.08]])
def test_the_smallest_change_would_have_been_seen(ratios):
    unclear = judge(*ratios)
    assert unclear.result == "could-not-tell"
    slower = [ratio / unclear.ratio * (1.001 + unclear.smallest_change) for ratio in ratios]
    assert judge(*slower).result == "slowdown"


@pytest.mark.parametrize(
    ("second", "result"),
    [
        ([1.3] * 4, "slowdown"),
        ([1] * 4, "could-not-tell"),
        ([0.9, 2, 1, 1.6], "could-not-tell"),
        ([], "could-not-tell"),
    ],
)
def test_only_a_second_slowdown_confirms_the_first(second, result):
    after = after_a_fresh_round(judge(*[1.25] * 4), judge(*second) if second else None)
    assert after.result == result
    assert after.smallest_change >= 0.249


@pytest.mark.parametrize(
    ("level", "percent", "share"), [(HOST, None, 0.1), (EMULATE, None, 0.1), (GPU, None, 0.05), (GPU, 20, 0.2)]
)
def test_threshold(level, percent, share):
    assert threshold_at(level, SpeedOptions(compare_speed=True, speed_threshold=percent)) == share


def timing(value, quantity="host-time"):
    if value is None:
        return Timing(Result("skipped"), {})
    return Timing(Result("passed"), {("it", quantity): value})


class ScriptedTurns:
    """Gives each test the next of its pairs of values."""

    def __init__(self, pairs_by_test, quantity):
        self.pairs = {test: itertools.cycle(pairs) for test, pairs in pairs_by_test.items()}
        self.quantity = quantity
        self.taken = 0

    def take(self, tests):
        self.taken += 1
        return {test: Turn(*(timing(value, self.quantity) for value in next(self.pairs[test]))) for test in tests}


def timed_round(*pairs_of_each_test, quantity="host-time"):
    run = job_run({})
    tests = [JobTest(run, test) for test in (A, B)[: len(pairs_of_each_test)]]
    round_ = TimingRound(tests, threshold=0.1)
    round_.run(ScriptedTurns(dict(zip(tests, pairs_of_each_test, strict=True)), quantity))
    return [(len(round_.turns[test]), round_.measurements(test)) for test in tests]


@pytest.mark.parametrize(
    ("pairs", "turns", "results"),
    [
        ([(1, 1)], 4, ["within-threshold"]),
        ([(2, 1)], 4, ["slowdown"]),
        ([(1, 2), (2, 1)], 8, ["could-not-tell"]),
        ([(1.07, 1), (0.93, 1)], 6, ["within-threshold"]),
        ([(1, None)], 1, [None]),
        ([(None, 1)], 1, []),
        ([(2, 1), (2, 1), (2, None)], 3, [None]),  # too few pairs to judge by
        ([(-1e-8, 0)], 4, ["within-threshold"]),
    ],
)
def test_a_round_takes_turns_until_it_is_clear(pairs, turns, results):
    [(taken, measurements)] = timed_round(pairs)
    assert (taken, [measurement.result for measurement in measurements]) == (turns, results)


def test_only_the_unclear_tests_take_more_turns():
    assert [taken for taken, _ in timed_round([(1, 1)], [(1, 2), (2, 1)])] == [4, 8]


@pytest.mark.parametrize(("retries", "outcomes"), [(1, ["failed"]), (2, ["passed"] * 4)])
def test_a_turn_that_the_machine_has_spoilt_is_taken_again(retries, outcomes):
    test = JobTest(job_run({}), A)
    candidate = itertools.chain([Timing(failed(fault(DISK_FULL)), {})] * 2, itertools.repeat(timing(1)))
    round_ = TimingRound([test], threshold=0.1, retries=retries)
    round_.run(SimpleNamespace(take=lambda _: {test: Turn(next(candidate), timing(1))}))
    assert [turn.candidate.result.outcome for turn in round_.turns[test]] == outcomes


def test_a_second_round_has_turns_of_its_own_and_shares_their_processes():
    run = job_run({})
    slower, unclear = JobTest(run, A), JobTest(run, B)
    turns = ScriptedTurns({slower: [(2, 1)] * 4 + [(3, 1)] * 4, unclear: [(1, 2), (2, 1)]}, "host-time")
    first = TimingRound([slower, unclear], threshold=0.1)
    second = first.run_and_confirm(turns)
    assert list(second.turns) == [slower]
    assert [round_.measurements(slower)[0].value for round_ in (first, second)] == pytest.approx([2, 3])
    assert turns.taken == 8


def test_a_count_is_not_judged():
    [(_, [count])] = timed_round([(200, 100)], quantity="instructions")
    assert (count.value, count.baseline, count.unit, count.comparison) == (200, 100, "instructions", None)


def test_noise_alone_is_seldom_a_slowdown_in_one_round():
    draw = random.Random(1)
    rounds = [timed_round([(draw.lognormvariate(0, 0.2), 1) for _ in range(8)]) for _ in range(200)]
    alarms = sum(measurement.result == "slowdown" for [(_, [measurement])] in rounds)
    assert 0 < alarms < 20  # which is why a second round has to confirm it


@pytest.mark.parametrize(
    ("new", "old", "count"),
    [
        (failed(), Result("passed"), 1),
        (failed(), failed(), 0),
        (failed(), failed(fault("AttributeError: gone")), 1),
        (failed(), failed(fault("KeyError: 1", (A.path, 9, "test_it"))), 1),  # at another line
        (failed(fault("AssertionError: assert 900 < 1")), failed(fault("AssertionError: assert 2 < 1")), 1),
        (Result("passed"), failed(), 0),
    ],
)
def test_a_failed_turn_counts_unless_the_baseline_fails_alike(new, old, count):
    assert len(faults.of_a_failed_turn(Turn(Timing(new, {}), Timing(old, {})))) == count


def test_a_test_that_a_retry_has_cured_is_timed():
    run = job_run({A: "failed"})
    take_over(run, job_run({A: "passed"}, with_workloads={A}), [A], 1)
    assert speed_comparison.tests_with_workloads([run]) == [JobTest(run, A)]


def test_the_tests_of_each_gpus_part_are_timed():
    run = job_run({})
    merger = multi_gpu._PartMerger(run, [job_run({}), job_run({})])
    read_end, write_end = multiprocessing.Pipe(duplex=False)
    with read_end, write_end:
        for number, test in enumerate([A, B]):
            write_end.send(multi_gpu._PartNews(job_run({test: "passed"}, with_workloads={test}), is_last=True))
            merger.receive(read_end, number)
    assert speed_comparison.tests_with_workloads([run]) == [JobTest(run, A), JobTest(run, B)]
