"""Answers whether two failures are the same one, which takes more than having one cause.

They must be met at the same place in the test and say the same, with numbers that are not far worse.
"""

import math
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from ci_tool.base.frames import parse_frame
from ci_tool.report.failure_record import FailureRecord

_FAR_WORSE = 3  # times as many wrong elements, or as large an error
_FEW_ELEMENTS = 5  # a count that random inputs move by chance
_FURTHER_OVER_A_LIMIT = 1.5  # times the old value
_CLOSE = 0.05  # how far any other number may be from its counterpart

_NUMBER = r"-?(?:\d+(?:\.\d*)?(?:e[-+]?\d+)?|\bnan\b|\binf\b)"
# A number that is no part of a name.
_STANDALONE_NUMBER = re.compile(rf"(?<![\w.]){_NUMBER}")
# What differs between two runs of one wheel, or between any two wheels. This is not the masking of
# `triage.identity`, which hides every number in order to group failures: here, one that can be a measure must stay.
_INCIDENTAL_PARTS = {
    "an address": r"\b0x[0-9a-f]+",
    "a UUID": r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b",
    "a hash": r"\b(?=\d{0,63}[a-df])(?=[a-f]{0,63}\d)[0-9a-f]{8,}\b",
    "a temporary name": r"\btmp\w{8}\b",
    "a path": r"(?<![\w)\]+])/[\w./+@~-]+(?::\d+|\(\d+\))?",
    "a line": r"\.(?:cu|cuh|cc|cpp|h|py)[:(]\d+|\bline \d+",
    "a version or a host, with its port": r"(?:\b\d+\.\d+\.\d+[\w.+]*|localhost)(?::\d+|', \d+\))?",
    "a process or a port": r"\b(?i:pid|port|process|thread)\W{1,3}\d+\b|\bgw\d+\b",
    "a timestamp": r"\b\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d[.,\d]*",
    "a wait": r"\bafter \d[\d.]* ?m?s(?:ec(?:ond)?s?)?\b",
    "the state of a card's memory": r"\b\d[\d.]* (?:[KMG]iB|bytes)(?= is | memory in use)",
    "Python's suggestion": r"\.? Did you mean:? .*",
    "faulthandler's last line": r"(?m:^Extension modules: .*)",
}
_INCIDENTAL = re.compile("|".join(_INCIDENTAL_PARTS.values()))

# How torch, numpy and the built-in suites say how many elements are wrong, by how much, and how many are NaN.
_WRONG_ELEMENTS = re.compile(r"(?:Mismatched elements: |reference: (?=\d+ of))(\d+)")
_LARGEST_ERROR = re.compile(rf"(?i)absolute difference[a-z ]*: ({_NUMBER})|got ({_NUMBER}), expected ({_NUMBER}) \+/-")
_NANS = re.compile(r", (\d+) NaN;")
# "assert 0.5 < 0.01" or "0.5 not less than 0.01", as pytest and unittest word it.
_MISSED_LIMIT = re.compile(
    rf"(?m)(?:assert |Error: )(?P<value>{_NUMBER}) (?P<relation><|>|not less|not greater)[= a-z]* "
    rf"(?P<limit>{_NUMBER})(?:$| :)"
)
_LIBRARIES = {"torch", "triton", "numpy"}  # their frames do not count: FlashInfer may reach them by another route
# The usual names of a decorator's function, which FlashInfer may put around any of its own.
_DECORATOR = re.compile(r"wrap|inner|__call__")


def difference(old: FailureRecord, new: FailureRecord) -> str | None:
    """Return how the old failure differs from the new one, or None if they are the same.

    The answer is the rest of a sentence that starts with "it fails".
    """
    if _cause(old) != _cause(new):
        return "in another way"
    if _place(old) != _place(new):
        return "at another place"
    return _difference_in_values(_message(old), _message(new))


def has_the_same_words(first: str, second: str) -> bool:
    """Return whether two messages differ only in their numbers, and in what changes from one run to the next."""
    return _words(_without_incidentals(first)) == _words(_without_incidentals(second))


def _difference_in_values(old: str, new: str) -> str | None:
    """Compare two messages by the most telling thing that both have: measures of error, a limit, or any numbers."""
    old_measures = _measures(old)
    new_measures = _measures(new)
    if old_measures and old_measures.keys() == new_measures.keys():
        if any(_is_far_worse(name, old_measures[name], new_measures[name]) for name in old_measures):
            return "with far smaller errors"
        return None
    if _words(old) != _words(new):
        return "with other values"

    old_miss = _MISSED_LIMIT.search(old)
    new_miss = _MISSED_LIMIT.search(new)
    if old_miss and new_miss and old_miss["limit"] == new_miss["limit"]:
        if _misses_no_further(old_miss["value"], new_miss["value"], new_miss["relation"]):
            return None
        return "nearer to its limit"

    pairs = zip(_STANDALONE_NUMBER.findall(old), _STANDALONE_NUMBER.findall(new), strict=True)
    if all(_are_close(old_number, new_number) for old_number, new_number in pairs):
        return None
    return "with other values"


def _cause(record: FailureRecord) -> list[str]:
    return [record.category, *_words(_without_incidentals(record.evidence))]


def _place(record: FailureRecord) -> list[str]:
    """Return where in the test it failed: its frames outside the libraries, and where they entered FlashInfer."""
    place = [_without_incidentals(part) for part in record.place]
    is_inside_flashinfer = False
    for line in f"{record.stack}\n{record.details}".splitlines():
        frame = parse_frame(line)
        if frame is None or frame.is_plumbing or not _is_python_outside_the_libraries(frame.file):
            continue
        if not frame.flashinfer_file:
            is_inside_flashinfer = False
            place.append(f"{PurePosixPath(frame.file).name}:{frame.line} in {frame.function}")
        elif not is_inside_flashinfer and not _DECORATOR.search(frame.function):
            # Its lines and its inner functions change from one wheel to the next.
            is_inside_flashinfer = True
            place.append(frame.function)
    return place


def _is_python_outside_the_libraries(file: str) -> bool:
    package = file.rpartition("-packages/")[2].partition("/")[0]
    return package not in _LIBRARIES and file.endswith((".py", ">"))  # `python -c` runs the file "<string>"


def _message(record: FailureRecord) -> str:
    """Return all that the failure says, without its frames."""
    lines = f"{record.evidence}\n{record.stack}\n{record.details}".splitlines()
    return _without_incidentals("\n".join(line for line in lines if not parse_frame(line)))


def _without_incidentals(text: str) -> str:
    return _INCIDENTAL.sub("", text)


def _words(text: str) -> list[str]:
    """Split a text, with a "#" for each number."""
    return _STANDALONE_NUMBER.sub(" # ", text).split()


def _are_close(old: str, new: str) -> bool:
    # The texts are compared first, since NaN is close to no number.
    return old == new or math.isclose(float(old), float(new), rel_tol=_CLOSE)


def _measures(text: str) -> dict[str, float]:
    """Return the largest value of each measure of error that a message gives."""
    values_by_measure = {
        "elements": [float(count) for count in _WRONG_ELEMENTS.findall(text)],
        "error": list(_errors(text)),
        "nans": [float(count) for count in _NANS.findall(text)],
    }
    return {measure: max(values) for measure, values in values_by_measure.items() if values}


def _errors(text: str) -> Iterator[float]:
    for stated, got, expected in _LARGEST_ERROR.findall(text):
        if stated:
            error = float(stated)
        else:
            error = abs(float(got) - float(expected))
        yield math.inf if math.isnan(error) else error


def _is_far_worse(measure: str, old: float, new: float) -> bool:
    if measure == "elements" and new <= old + _FEW_ELEMENTS:
        return False
    return new > _FAR_WORSE * old


def _misses_no_further(old_value: str, new_value: str, relation: str) -> bool:
    """For two values that missed one limit, whether the new one is not clearly further from it."""
    if old_value == new_value:  # NaN is no worse only than NaN
        return True
    old = float(old_value)
    new = float(new_value)
    is_an_upper_limit = relation in ("<", "not less")
    if is_an_upper_limit:
        return new <= max(old, old * _FURTHER_OVER_A_LIMIT)
    return new >= old - abs(old) * _CLOSE
