"""Writes a case's failed check as the last step of a script. The message begins as the case's own does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..protocol import StepKind
from .recorder import Draft
from .watcher import shared_watcher

_MOST_ELEMENTS = 6


def note_wrong_form(claim: str, actual: Any, shape: Sequence[int | None] | None, dtype: object) -> None:
    """Record the check of a shape and a dtype. None stands for what may be anything."""
    draft = shared_watcher().recorder.draft()
    tensor = draft.source.value(actual)
    conditions = []
    if shape is not None and None in shape:
        conditions.append(f"{tensor}.ndim == {len(shape)}")
        conditions += [f"{tensor}.shape[{axis}] == {size}" for axis, size in enumerate(shape) if size is not None]
    elif shape is not None:
        conditions.append(f"{tensor}.shape == {tuple(shape)}")
    if dtype is not None:
        conditions.append(f"{tensor}.dtype == {dtype}")
    message = _message(claim, f"got {{tuple({tensor}.shape)}}, {{{tensor}.dtype}}")
    _write("form-check", f"assert {' and '.join(conditions)}, {message}", claim, draft, {tensor: "output"})


def note_wrong_values(claim: str, actual: Any, expected: Any, bound: Any, excess: Any) -> None:
    """Record the check of a result's values in two forms. `excess` is positive for each element that is wrong."""
    with shared_watcher().recorder.paused():
        _write_with_the_reference(claim, actual, expected, bound)
        _write_with_some_elements(claim, actual, expected, bound, excess)


def _write_with_the_reference(claim: str, actual: Any, expected: Any, bound: Any) -> None:
    draft = shared_watcher().recorder.draft()
    result, value, tolerance = map(draft.source.value, (actual, expected, bound))
    names = {result: "output", value: "expected", tolerance: "tolerance"}
    if expected.element_size() == 1:  # torch does not mix FP8 with other dtypes
        value += ".double()"
    lines = [
        f"actual = {result}.cpu().double()",
        f"wrong = (actual != {value}) & ~((actual - {value}).abs() <= {tolerance})",
        f"assert not wrong.any(), {_message(claim, '{int(wrong.sum())} of {wrong.numel()} elements out of tolerance')}",
    ]
    _write("reference-check", "\n".join(lines), claim, draft, names)


def _write_with_some_elements(claim: str, actual: Any, expected: Any, bound: Any, excess: Any) -> None:
    import torch

    draft = shared_watcher().recorder.draft()
    result = draft.source.value(actual)
    bounds = torch.as_tensor(bound).expand(expected.shape)
    worst = excess.flatten().topk(min(_MOST_ELEMENTS, int((excess > 0).sum()))).indices
    rows = []
    for position in worst:
        index = tuple(int(part) for part in torch.unravel_index(position, excess.shape))
        value, tolerance = float(expected[index].double()), float(bounds[index])
        if tolerance:
            value, tolerance = float(f"{value:.8g}"), float(f"{tolerance:.4g}")
        rows.append((index, value, tolerance))
    message = _message(claim, "got {actual} at {index}, expected {expected} +/- {tolerance}")
    lines = [
        f"reference = {draft.source.value(rows)}",
        "for index, expected, tolerance in reference:",
        f"    actual = {result}[index].double().item()",
        f"    assert actual == expected or abs(actual - expected) <= tolerance, {message}",
    ]
    _write("element-check", "\n".join(lines), claim, draft, {result: "output"})


def _message(claim: str, details: str) -> str:
    """Return an f-string in which only `details` has fields."""
    plain = claim.replace("{", "{{").replace("}", "}}")
    return f"f{f'{plain}: {details}'!r}"


def _write(kind: StepKind, code: str, claim: str, draft: Draft, names: dict[str, str]) -> None:
    recorder = shared_watcher().recorder
    step = recorder.step(kind, code, draft)
    step["claim"] = claim
    step["parameters"] = names
    recorder.begin(step)
