"""Writes the steps to their file, and knows which step made each object.

A step also says which *places* it reads and changes. A place is the memory of a tensor, which its views share, or the
state of an object, such as a wrapper or a generator. It has the id of the step that first gave it.
"""

from __future__ import annotations

import contextlib
import enum
import itertools
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any

from .. import events
from ..protocol import EnvVar, Step, StepKind
from . import source
from .rewriting import WATCHER

_KNOWN = "_ci_tool_known"  # the attribute of a tensor that holds its `Known`
_PLACE = "_ci_tool_place"  # and that of its storage
_MOST_PARTS = 64  # of a result that is a tuple, a list or a dict
_VERY_LONG = 100_000  # characters. A step that several others need counts for each, so estimates grow fast


@dataclass(frozen=True)
class Known:
    """How a script can name an object."""

    code: str  # a step's id, or a chain of attributes such as `flashinfer.norm.rmsnorm`
    places: frozenset[str] = frozenset()  # for a bound method, those of its object
    is_flashinfers: bool = False
    length: int = 0  # of all the code that it takes to make it


@dataclass
class Draft:
    """A step whose code is being written."""

    source: source.Source
    used: list[Known] = field(default_factory=list)  # what that code names

    @property
    def places(self) -> set[str]:
        """The places of all that its code names."""
        return {place for known in self.used for place in known.places}


class Recorder:
    """One for each process. It also serves where there is no torch."""

    def __init__(self, file: Path) -> None:
        self.is_paused = False
        self.blocks: list[tuple[str, set[str]]] = []  # each open `with`: its step, and the places of its objects
        self.given_to_flashinfer: set[str] = set()  # the places whose contents may depend on the wheel
        self._file = file
        self._numbers = itertools.count(1)
        self._objects: dict[int, tuple[object, Known]] = {}  # they are kept alive, so that no id is used again
        self._held: dict[str, set[str]] = {}  # by an object's place: those that it may still refer to
        self._length_of_changes: dict[str, int] = {}  # by place: that of the step which changed it last
        self._named: set[str] = set()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Record nothing during the block."""
        was_paused, self.is_paused = self.is_paused, True
        try:
            yield
        finally:
            self.is_paused = was_paused

    def known(self, value: Any) -> Known | None:
        """Return how a script can name an object, if a step has made or found it."""
        if is_tensor(value):
            return getattr(value, _KNOWN, None)
        if value is not None and value is sys.modules.get("flashinfer"):
            return Known("flashinfer", is_flashinfers=True)
        _, known = self._objects.get(id(value), (None, None))
        return known

    def remember(self, value: object, known: Known) -> None:
        """Have later steps name an object in this way. Numbers and texts are always written out."""
        if is_tensor(value):
            setattr(value, _KNOWN, known)
        elif not is_plain(value) and not isinstance(value, (list, dict)):  # the case may edit these two
            self._objects[id(value)] = (value, known)

    def find(self, value: Any) -> Known | None:
        """Return how to name an object. A function, a class or a constant of FlashInfer's gets an import if need be."""
        known = self.known(value)
        if known or is_plain(value):
            return known
        if isinstance(value, enum.Enum):
            owner = self.find(type(value))
            return owner and Known(source.attribute(owner.code, value.name))
        if not callable(value) or not is_flashinfers_module(getattr(value, "__module__", None)):
            return None
        name = getattr(value, "__name__", "")
        if vars(sys.modules[value.__module__]).get(name) is not value:
            return None
        self.write(self.import_step(value.__module__, name), result=value)
        return self.known(value)

    def draft(self) -> Draft:
        """Begin the code of a step."""

        def name_of(value: object) -> str | None:
            known = self.find(value)
            if known is None:
                return None
            draft.used.append(known)
            return known.code

        draft = Draft(source.Source(name_of))
        return draft

    def step(self, kind: StepKind, code: str, draft: Draft | None = None) -> Step:
        """Return a new step, which has not ended and changes nothing yet."""
        step = Step(
            id=f"_{os.getpid()}_{next(self._numbers)}",  # a fork goes on with the same numbers
            kind=kind,
            code=code,
            has_ended=False,
            in_a_test="::" in os.environ.get(EnvVar.TEST, ""),
            blocks=[block for block, _ in self.blocks],
            reads=[],
            changes=[],
            names=self._new_names(),
        )
        if draft:
            step["reads"] = sorted(self.reachable(draft.places))
            if draft.source.obstacle:
                step["obstacle"] = draft.source.obstacle
        return step

    def import_step(self, module: str, name: str) -> Step:
        """Return a new step for `from module import name`."""
        step = self.step("import", "")
        step["code"] = f"from {module} import {name} as {step['id']}"
        step["names"][step["id"]] = name
        return step

    def begin(self, step: Step) -> None:
        """Write a step that has not ended, in case it raises or ends the process."""
        events.append_line(self._file, step)

    def write(self, step: Step, *, result: object = None, draft: Draft | None = None) -> None:
        """Write a step that has ended, and remember its result."""
        step["has_ended"] = True
        for _, objects in self.blocks:  # as a CUDA graph does, they may come to depend on all that happens inside
            step["changes"] = sorted({*step["changes"], *objects})
            self.hold(objects, step["reads"])
        used = draft.used if draft else []
        is_flashinfers = step["kind"] in ("flashinfer", "import") or any(known.is_flashinfers for known in used)
        length = self.length_of(step, used)
        self._length_of_changes.update(dict.fromkeys(step["changes"], length))
        events.append_line(self._file, step)
        places = self._remember_result(result, step, is_flashinfers=is_flashinfers, length=length)
        for _, objects in self.blocks:
            self.hold(objects, places)
        if step["kind"] == "flashinfer" or self.given_to_flashinfer.intersection(step["reads"]):
            self.given_to_flashinfer.update(step["changes"], places)

    def length_of(self, step: Step, used: Iterable[Known]) -> int:
        """Estimate how many characters a step takes, with all the steps that it needs."""
        length = len(step["code"]) + sum(known.length for known in used)
        length += sum(self._length_of_changes.get(place, 0) for place in step["reads"])
        return min(length, _VERY_LONG)

    def hold(self, holders: Iterable[str], places: Iterable[str]) -> None:
        """Note that some objects may keep references to these places. Tensors among the holders keep none."""
        for holder in self.objects_among(holders):
            self._held[holder].update(places)

    def objects_among(self, places: Iterable[str]) -> set[str]:
        """Return those of the places that are not the memory of a tensor."""
        return self._held.keys() & places

    def reachable(self, places: Iterable[str]) -> set[str]:
        """Return these places, with all that their objects may refer to."""
        found = set(places)
        waiting = list(found)
        while waiting:
            new = self._held.get(waiting.pop(), set()) - found
            found |= new
            waiting += new
        return found

    def _remember_result(self, result: Any, step: Step, *, is_flashinfers: bool, length: int) -> set[str]:
        """Remember a result, with a step for each of its parts, and return its places."""
        if is_plain(result):
            return set()
        known = self.known(result)
        if known and step["kind"] != "import":  # a function has returned its argument
            return set(known.places)
        places = set()
        if is_tensor(result):
            storage = storage_of(result)
            places.add(vars(storage).setdefault(_PLACE, step["id"]))
            is_flashinfers = False
        elif isinstance(result, (tuple, list, dict)):
            places = self._remember_parts(result, step, is_flashinfers=is_flashinfers, length=length)
            if not places:
                return places
        elif step["kind"] != "import" and not is_a_definition(result):
            places.add(step["id"])
            self._held[step["id"]] = set(step["reads"])
        self.remember(result, Known(step["id"], frozenset(places), is_flashinfers, length))
        return places

    def _remember_parts(self, whole: Any, step: Step, *, is_flashinfers: bool, length: int) -> set[str]:
        places: set[str] = set()
        if len(whole) > _MOST_PARTS or step["kind"] == "import":
            return places
        for key, value in whole.items() if isinstance(whole, dict) else enumerate(whole):
            if is_plain(key) and not is_plain(value):
                part = self.step("part", f"{step['id']}[{key!r}]")
                part["has_ended"] = True
                if isinstance(whole, tuple):
                    part["position"] = (key, len(whole))
                events.append_line(self._file, part)
                places |= self._remember_result(value, part, is_flashinfers=is_flashinfers, length=length)
        return places

    def _new_names(self) -> dict[str, str]:
        """Return what the running function of the suites calls those results that have no name yet."""
        frame: FrameType | None = sys._getframe()
        while frame and WATCHER not in frame.f_globals:
            frame = frame.f_back
        names = {}
        for name, value in frame.f_locals.items() if frame else ():
            known = self.known(value)
            if known and known.code not in self._named:
                self._named.add(known.code)
                names[known.code] = name
        return names


def is_plain(value: object) -> bool:
    """Return whether a value is always written out, as a number or a dtype is."""
    return type(value) in (type(None), bool, int, float, str, bytes) or source.is_torchs_constant(value)


def is_tensor(value: object) -> bool:
    """Return whether a value is a tensor, without importing torch."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def storage_of(tensor: Any) -> object:
    """Return the object that all views of a tensor's memory share."""
    with sys.modules["torch"]._C.DisableTorchFunction():
        return tensor.untyped_storage()


def has_new_memory(tensor: object) -> bool:
    """Return whether no step has yet given this tensor, or another view of its memory."""
    return not hasattr(storage_of(tensor), _PLACE)


def is_a_definition(value: object) -> bool:
    """Return whether a value is a module, a class, a function, a method or a constant, and so has no state to track."""
    return isinstance(value, (type(sys), type, enum.Enum)) or (callable(value) and hasattr(value, "__name__"))


def is_flashinfers_module(name: object) -> bool:
    """Return whether a dotted name lies in FlashInfer. It may go on with `:` and a name inside the module."""
    return isinstance(name, str) and name.partition(":")[0].partition(".")[0] == "flashinfer"
