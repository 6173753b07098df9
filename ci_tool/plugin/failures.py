"""Internal. Writes an exception as the text that triage reads."""

from __future__ import annotations

import traceback

from .limits import chain

PLANNED_DTYPES = "_ci_tool_planned_dtypes"  # the attribute in which the recorder keeps them
_LIMIT = 200_000
_PLUMBING = ("_pytest", "pluggy", "importlib", "ci_tool_plugin")


def describe(error: BaseException) -> str:
    """A traceback without source lines, which quote messages that were never raised."""
    lines = []
    for link in reversed(list(chain(error))):
        lines.append("Traceback (most recent call last):")
        planned = None
        for frame, number in traceback.walk_tb(link.__traceback__):
            if frame.f_globals.get("__name__", "").partition(".")[0] not in _PLUMBING:
                lines.append(f'  File "{frame.f_code.co_filename}", line {number}, in {frame.f_code.co_name}')
                if frame.f_globals.get("__name__", "").startswith("flashinfer."):
                    planned = getattr(frame.f_locals.get("self"), "__dict__", {}).get(PLANNED_DTYPES, planned)
        if planned:
            given = ", ".join(f"{key}=torch.{str(value).removeprefix('torch.')}" for key, value in planned.items())
            lines.append(f"ci-tool: plan() was given {given}")
        lines.append(_clip("".join(traceback.format_exception_only(type(link), link)).rstrip()))
        for member in getattr(link, "exceptions", ()) if type(link).__name__.endswith("ExceptionGroup") else ():
            lines.append(describe(member))
    return "\n".join(lines)


def _clip(text: str) -> str:
    return text if len(text) <= _LIMIT else f"{text[: _LIMIT // 2]}\n[cut]\n{text[-_LIMIT // 2 :]}"
