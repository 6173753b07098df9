"""Made-up reports, as the dictionaries that report.json would hold. None of them is the result of a run.

Nights are numbered from 1, and each night has a nightly wheel of its own.
"""

import datetime
import json

FIRST_NIGHT = datetime.date(2025, 1, 1)
ROPE = "test_k.py::test_rope[bf16]"
DECODE = "test_k.py::test_paged[fp16-decode]"
ALL_PASS = {ROPE: "passed", DECODE: "passed"}
ARCHES = {"host": "9.0a", "compile": "9.0a", "emulate": "8.0", "gpu": "9.0a"}
COMMITS_LINK = "https://github.com/flashinfer-ai/flashinfer/compare/abc1234...def5678"
_RATIOS = {  # each with its interval
    "slowdown": (1.25, 1.21, 1.29),
    "could-not-tell": (1.05, 0.8, 1.38),
    "within-threshold": (1.01, 0.98, 1.04),
    "faster": (0.8, 0.77, 0.83),
}


def night(number):
    """Return the date of a night, as text."""
    return str(FIRST_NIGHT + datetime.timedelta(number - 1))


def nightly(number, base="0.6.18"):
    """Return the version of a night's wheel."""
    return f"{base}.dev{night(number).replace('-', '')}"


def failure(*tests, cause="c1", **fields):
    """Return an upstream API break that fails these tests."""
    return {
        "category": "api-break",
        "owner": "upstream",
        "evidence": "AttributeError: no rope",
        "advice": "Adapt.",
        "cause": cause,
        "tests": list(tests),
        "repro": "ci-tool run",
    } | fields


def report(number, *failures, tests=ALL_PASS, level="gpu", wheel=None, hour=7, **fields):
    """Return a night's run of one job. The failures' tests fail, and the others have their outcomes in `tests`."""
    outcomes = tests | {test: "failed" for cause in failures for test in cause["tests"]}
    return {
        "schema_version": 1,
        "started": f"{night(number)}T{hour:02}:00:00Z",
        "verdict": "fail" if failures else "pass",
        "level": level,
        "arch": "9.0a",
        "candidate": {"version": wheel or nightly(number), "url": "file:///made-up.whl"},
        "failures": list(failures),
        "stages": [{"name": "k", "log": "logs/k.log", "kernel_launches": 2}],
        "tests": [{"id": test, "stage": "k", "outcome": outcome} for test, outcome in outcomes.items()],
    } | fields


def timing(result, name="plan", quantity="kernel-time", **figures):
    """Return the measurement of a time with this result, or without a baseline if that is None."""
    measurement = {"name": name, "quantity": quantity, "unit": "seconds", "value": 1e-4}
    if result is None:
        return measurement
    ratio, low, high = _RATIOS[result]
    comparison = {"result": result, "ratio": ratio, "low": low, "high": high, "threshold": 0.1, "processes": 4}
    comparison |= {"smallest_change": max(high, high / ratio) - 1} | figures
    return measurement | {"value": 1e-4 * comparison["ratio"], "baseline": 1e-4, "comparison": comparison}


def counted(quantity, value, baseline, name="plan"):
    """Return a measurement that is no time."""
    unit = "instructions" if quantity == "instructions" else "bytes"
    return {"name": name, "quantity": quantity, "unit": unit, "value": value, "baseline": baseline}


def timed(number, *measurements, against="0.6.0", level="gpu", **fields):
    """Return a night's run in which DECODE has these measurements, and fails for each slowdown among them."""
    failures = [
        failure(
            DECODE,
            cause=f"slow-{each['name']}",
            category="slowdown",
            evidence=f"{each['name']} takes {each['comparison']['ratio']} times as long",
            comparison="regression",
            level=level,
            shows_when_timed=True,
            measurement=each,
        )
        for each in measurements
        if each.get("comparison", {}).get("result") == "slowdown"
    ]
    run = report(number, *failures, level=level, baseline={"version": against, "url": ""}, **fields)
    for test in run["tests"]:
        if test["id"] == DECODE:
            test["measurements"] = list(measurements)
    return run


def merged_by_card(number, *failures, **verdicts):
    """Return a merged report with a shard for each card, as in `H100="fail"`. The failures are on the first card.

    A shard whose verdict is None gave no report.
    """
    shards = []
    jobs = []
    tests = []
    for position, (card, verdict) in enumerate(verdicts.items()):
        name = f"{card}-1"
        shard = {"name": name, "stage": card, "index": 1, "count": 1, "gpu": card}
        if verdict:
            shard |= {"verdict": verdict, "level": "gpu", "arch": "9.0a"}
            jobs.append({"name": name, "log": "logs/k.log", "kernel_launches": 1})
            run = report(number, *failures) if position == 0 else report(number)
            tests += [test | {"stage": name} for test in run["tests"]]
        shards.append(shard)
    return report(number, *failures, plan_id="p", shards=shards, stages=jobs) | {"tests": tests}


def merged_by_level(launches, failed=()):
    """Return a merged report with a shard for each level in `launches`, the highest last, and so many launches."""
    shards = []
    jobs = []
    for level, count in launches.items():
        place = {"name": level, "level": level, "arch": ARCHES[level]}
        shards.append(
            place | {"stage": level, "index": 1, "count": 1, "verdict": "fail" if level in failed else "pass"}
        )
        jobs.append(place | {"log": "", "kernel_launches": count})
    highest = list(launches)[-1]
    return {
        "verdict": "fail" if failed else "pass",
        "level": highest,
        "arch": ARCHES[highest],
        "candidate": {"version": "0.7.0.dev20261210", "url": "", "nightly_date": "2026-12-10"},
        "shards": shards,
        "stages": jobs,
        "tests": [{"id": ROPE, "stage": level, "outcome": "passed"} for level in launches],
    }


def with_every_section(text):
    """Return a report of night 2 that fills each section of its page, with `text` wherever there is free text."""
    free_text = ("evidence", "advice", "frame", "repro", "stack", "comparison_note", "bug_report", "category", "owner")
    cause = failure(
        f"{text}::{text}[bf16]",
        cause=text,
        comparison="flaky",
        bisection={"last_good": "1", "first_bad": text, "changes": {"commits": text}},
        **dict.fromkeys(free_text, text),
    )
    run = report(
        2,
        cause,
        wheel=text,
        baseline={"version": text, "url": text},
        changes={"commits": COMMITS_LINK, "packages": [{"name": text, "baseline": "1", "candidate": text}]},
        partial=[text],
        warnings=[text],
        waivers=[
            dict.fromkeys(("where", "test", "category", "reason"), text) | {"expires": night(9), "status": "used"}
        ],
        workflow=text,
        tool_version=text,
        environment={"python": text, "executable": text, "reused": True, "gpus": [text], "packages": {text: text}},
        shards=[{"name": text, "stage": text, "index": 1, "count": 1, "gpu": text, "verdict": "fail"}],
        stages=[{"name": text, "log": text}],
        steps=[{"name": text, "seconds": 1}],
    )
    for test, share in zip(run["tests"], (0.25, 0.5, 40), strict=True):
        test |= {"tolerance_used": share, "detail": text, "stack": text}
    times = [timing(result, text) for result in (*_RATIOS, None)]
    run["tests"][-1]["measurements"] = [*times, counted("peak-memory", 2, 1, text)]
    return run


def many_tests(count):
    """Return so many passing tests, with 100 cases to a function and 1,000 to a file."""
    variants = ("bf16-decode", "bf16-prefill-fa2", "fp16-decode", "fp16-prefill-fa2")
    ids = (f"test_{n // 1000}.py::test_f{n // 100}[{variants[n % 4]}-case{n}]" for n in range(count))
    return dict.fromkeys(ids, "passed")


def year(test_count):
    """Yield 365 nights: some are missing, a cause comes each month, one test is flaky, and the last nights fail."""
    tests = many_tests(test_count)
    ids = list(tests)
    for number in range(1, 366):
        if number % 50 == 0:
            continue
        month, day = divmod(number, 30)
        failures = []
        if 2 <= day <= 5:
            failures.append(failure(*ids[month : month + 9], cause=f"month{month}"))
        if number % 10 == 0:
            failures.append(failure(ids[-1], cause="flake", category="timeout", comparison="flaky"))
        yield report(number, *failures, tests=tests)


def save(folder, *reports):
    """Write each report into a file of its own, and return the folder."""
    folder.mkdir(exist_ok=True)
    for position, run in enumerate(reports):
        (folder / f"{run['started'][:10]}-{position}.json").write_text(json.dumps(run))
    return folder
