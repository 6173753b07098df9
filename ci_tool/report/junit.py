"""Renders a report as JUnit XML, which has a failure or an error whenever the verdict is not a pass."""

from collections import defaultdict
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ci_tool.report import summary
from ci_tool.report.level_summary import caveat
from ci_tool.report.model import Failure, Report, TestResult

_RUN_SUITE = "ci-tool"  # holds whatever belongs to no test
_COUNTED_TAGS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def render(report: Report) -> str:
    """Return the XML, with one suite for each job, and one called ci-tool for whatever belongs to no test."""
    verdict = _join(". ", summary.headline(report), caveat(report))
    properties = [summary.FactLine("verdict", verdict), *summary.facts(report)]
    causes = _CausesByTest(report)
    root = Element("testsuites", name=verdict)

    job_names = [job.name for job in report.stages] + [test.stage for test in report.tests]
    suites = {name: _new_suite(name, report, properties) for name in dict.fromkeys(job_names)}
    root.extend(suites.values())
    for test in report.tests:
        _add_test(suites[test.stage], test, causes.cause_of(test))

    run_suite = _new_suite(_RUN_SUITE, report, properties)
    root.append(run_suite)
    if report.error:
        # The error already tells of any failure outside a test.
        SubElement(_add_run_case(run_suite, "run"), "error", message=report.error.message).text = report.error.hint
    else:
        for failure in causes.without_tests:
            _add_failure(_add_run_case(run_suite, failure.category), failure, failure.evidence)
        if report.verdict != "pass" and root.find(".//failure") is None:
            # Readers of JUnit look only at the cases, so one of them has to be red.
            tag = "failure" if report.verdict == "fail" else "error"
            SubElement(_add_run_case(run_suite, "run"), tag, message=verdict)
    if run_suite.find("testcase") is None:
        root.remove(run_suite)

    for element in (root, *root):
        _set_totals(element)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


class _CausesByTest:
    """Matches the failures of a report with its failed tests."""

    def __init__(self, report: Report) -> None:
        self.without_tests: list[Failure] = []  # those for which no test failed
        self._by_job_and_id: dict[tuple[str, str], Failure] = {}
        results_by_id = defaultdict(list)
        for test in report.tests:
            results_by_id[test.id].append(test)
        # The blocking causes come last, so that one of them wins a test that has several.
        parts = [part for failure in report.failures for part in failure.each_part]
        for failure in sorted(parts, key=lambda part: part.blocking):
            failed = failure.failed_among(test for test_id in failure.tests for test in results_by_id[test_id])
            for test in failed:
                self._by_job_and_id[test.stage, test.id] = failure
            if not failed:
                self.without_tests.append(failure)

    def cause_of(self, test: TestResult) -> Failure | None:
        return self._by_job_and_id.get((test.stage, test.id))


def _new_suite(name: str, report: Report, properties: list[summary.FactLine]) -> Element:
    suite = Element("testsuite", name=name, timestamp=f"{report.started:%Y-%m-%dT%H:%M:%S}")
    holder = SubElement(suite, "properties")
    for label, text in properties:
        SubElement(holder, "property", name=label, value=text)
    return suite


def _add_run_case(run_suite: Element, name: str) -> Element:
    return SubElement(run_suite, "testcase", classname=_RUN_SUITE, name=name)


def _add_test(suite: Element, test: TestResult, cause: Failure | None) -> None:
    classname, _, name = test.id.partition("::")
    if not name:  # the id is that of a whole file or a command
        name = classname
        classname = test.stage
    case = SubElement(suite, "testcase", classname=classname, name=name, time=f"{test.seconds:.3f}")
    if test.outcome == "failed" and cause:
        _add_failure(case, cause, test.detail or cause.evidence)
    elif test.outcome == "failed":
        SubElement(case, "failure", message=test.detail or "failed")
    elif test.accepted:
        SubElement(case, "skipped", message=_join(": ", "needs-gpu, accepted", test.detail))
    elif test.outcome != "passed":
        SubElement(case, "skipped", message=_join(": ", test.outcome, test.detail))


def _add_failure(case: Element, cause: Failure, message: str) -> None:
    """Mark the case as failed, or as skipped if the gate lets its cause through."""
    if not cause.blocking:
        SubElement(case, "skipped", message=f"{cause.comparison}: {message}")
        return
    fields = {
        "owner": cause.owner,
        "comparison": _join(": ", cause.comparison, cause.comparison_note),
        "advice": cause.advice,
        "repro": cause.repro,
    }
    element = SubElement(case, "failure", type=cause.category, message=message)
    element.text = "\n".join(f"{name}: {value}" for name, value in fields.items() if value)


def _set_totals(element: Element) -> None:
    for attribute, tag in _COUNTED_TAGS.items():
        element.set(attribute, str(len(element.findall(f".//{tag}"))))
    seconds = sum(float(case.get("time", 0)) for case in element.iter("testcase"))
    element.set("time", f"{seconds:.3f}")


def _join(separator: str, *parts: str | None) -> str:
    """Join the parts that are not empty."""
    return separator.join(part for part in parts if part)
