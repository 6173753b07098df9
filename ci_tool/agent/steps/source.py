"""Writes values, calls and subscripts as Python source."""

from __future__ import annotations

import enum
import keyword
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any


class Source:
    """Writes the code of one step. `name_of` gives the code for an object that an earlier step made, or None."""

    def __init__(self, name_of: Callable[[object], str | None] = lambda _: None) -> None:
        self._name_of = name_of
        self.obstacle: str | None = None  # the first value that could not be written

    def value(self, value: Any) -> str:
        """Return an expression for a value. For one that has none, note the obstacle and return a placeholder."""
        code = self._name_of(value) or self._literal(value)
        if code is None:
            self.obstacle = self.obstacle or f"an object of the class {type(value).__name__}"
            return "..."
        return code

    def arguments(self, args: Iterable[object], kwargs: Mapping[str, object]) -> str:
        """Return what stands between the parentheses of a call."""
        return ", ".join([*map(self.value, args), *(f"{name}={self.value(value)}" for name, value in kwargs.items())])

    def index(self, index: object) -> str:
        """Return what stands between the brackets of a subscript."""
        if isinstance(index, slice):
            ends = ["" if end is None else self.value(end) for end in (index.start, index.stop, index.step)]
            return ":".join(ends)
        if type(index) is tuple and index:
            return "".join(f"{self.index(part)}, " for part in index)
        return self.value(index)

    def _literal(self, value: Any) -> str | None:
        if isinstance(value, enum.Enum):
            return None
        if isinstance(value, str) and "/" in value:
            self.obstacle = "a path"
            return None
        if isinstance(value, float) and not math.isfinite(value):
            return f"float('{value}')"
        if value is Ellipsis:
            return "..."
        if value is None or type(value) in (bool, int, float, str, range):
            return repr(value)
        if isinstance(value, tuple):  # a named tuple or a `torch.Size` becomes a plain one
            return "(" + "".join(f"{self.value(item)}, " for item in value) + ")"
        if isinstance(value, list):
            return f"[{', '.join(map(self.value, value))}]"
        if isinstance(value, dict):
            return "{" + ", ".join(f"{self.value(key)}: {self.value(item)}" for key, item in value.items()) + "}"
        if not is_torchs_constant(value):
            return None
        if type(value).__name__ == "device":
            return f"torch.device('{value}')"
        return repr(value)


def is_torchs_constant(value: object) -> bool:
    """Return whether a value is a dtype, a device or the like, without importing torch."""
    return type(value).__module__ == "torch" and type(value).__name__ in ("dtype", "device", "layout", "memory_format")


def attribute(owner: str, name: str) -> str:
    """Return the expression for an attribute. The name may be any text, since a wheel can list its own."""
    if name.isidentifier() and not keyword.iskeyword(name):
        return f"{owner}.{name}"
    return f"getattr({owner}, {name!r})"
