"""Traces a symptom to the change in FlashInfer's source that it comes from, so that all its symptoms get one id.

A change is named by the place where the function, class or module is defined, whichever alias a caller has used.
"""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ci_tool.base.errors import CannotTest
from ci_tool.impact.compare.advice import Advice
from ci_tool.impact.garbage_collection import paused_gc
from ci_tool.impact.library_api.api import Api
from ci_tool.impact.library_api.arguments import Arguments, rejections
from ci_tool.impact.library_api.callables import signature_of
from ci_tool.impact.library_api.definitions import definition_of, look_up, route_to
from ci_tool.impact.library_api.entities import ROOT, Opaque, exists, is_in_flashinfer, is_private
from ci_tool.impact.library_api.modules import LibraryModule
from ci_tool.impact.library_api.signatures import Signature
from ci_tool.impact.library_api.source import open_library
from ci_tool.triage.api_symptoms import Symptom

_BUNDLED = f"{ROOT}.data."  # the sources of kernels, with other projects' scripts among them


@dataclass(frozen=True)
class ApiChange:
    """The change that a symptom comes from."""

    root: Symptom  # with the name of the definition
    symptoms: frozenset[Symptom]  # the usual ways in which it shows. Each can come only from this change
    # What each party can do. Both are empty unless the old wheel shows that the API was different, and public.
    for_upstream: str = ""
    for_the_project: str = ""

    @property
    def ids(self) -> set[str]:
        """The ids of its root and of its symptoms."""
        return {symptom.id for symptom in (self.root, *self.symptoms)}


class _Trace(NamedTuple):
    root: Symptom
    path: str  # the symptom's name, with its module
    is_new: bool  # the old wheel did not have the fault


def trace_symptoms(old_wheel: Path | None, new_wheel: Path, symptoms: Iterable[Symptom]) -> dict[Symptom, ApiChange]:
    """Return the change behind each symptom that the new wheel's source explains in just one way.

    Either wheel may also be the folder of an installed package. Source that cannot be read explains nothing.
    """
    with contextlib.suppress(CannotTest, OSError, RecursionError), paused_gc(), contextlib.ExitStack() as stack:
        new = Api(stack.enter_context(open_library(new_wheel)))
        old = Api(stack.enter_context(open_library(old_wheel))) if old_wheel else new
        changes = {symptom: _change_behind(symptom, old, new) for symptom in symptoms}
        return {symptom: change for symptom, change in changes.items() if change}
    return {}


def _change_behind(symptom: Symptom, old: Api, new: Api) -> ApiChange | None:
    trace = _trace(symptom, old, new)
    if trace is None:
        return None
    root = trace.root
    symptoms = {symptom}
    for other in _other_spellings(root, new):
        other_trace = _trace(other, old, new)
        if other_trace and other_trace.root == root:
            symptoms.add(other)
    without_the_old_wheel = _trace(symptom, new, new)
    if without_the_old_wheel:  # which is the id on a night that has no baseline
        symptoms.add(without_the_old_wheel.root)

    if not trace.is_new or any(map(is_private, symptom.name.split("."))):
        return ApiChange(root, frozenset(symptoms))
    fix = _fix(trace, old, new)
    if old.version not in fix:
        fix += f" Or stay on {old.version}."
    return ApiChange(root, frozenset(symptoms), for_upstream=_repair(root), for_the_project=fix)


def _other_spellings(root: Symptom, new: Api) -> list[Symptom]:
    """Return the change as Python names it, and as callers do who take it from any package above its module."""
    module = route_to(new, root.name).module
    short_name = root.name.removeprefix(f"{module}.")
    parts = module.split(".")
    packages = [".".join(parts[:end]) for end in range(1, len(parts))]
    names = [f"{package}.{short_name}" for package in packages]
    if root.kind != "missing" or "." in short_name:  # what is missing from a module is named with that module
        names.append(short_name)
    return [root._replace(name=name) for name in names]


def _trace(symptom: Symptom, old: Api, new: Api) -> _Trace | None:
    """Return the one explanation of a symptom, or None. What has changed explains it better than what has not."""
    explain = _explain_missing_name if symptom.kind == "missing" else _explain_call
    explanations = (explain(symptom._replace(name=path), old, new) for path in _paths(symptom.name, new))
    traces = [trace for trace in explanations if trace]
    best = [trace for trace in traces if trace.is_new] or traces
    if len({trace.root for trace in best}) != 1:
        return None
    return best[0]


def _paths(name: str, api: Api) -> list[str]:
    """Return the dotted paths that a name may stand for. Python's errors give no module for a callable or a class."""
    if is_in_flashinfer(name):
        return [name]
    return [f"{module.name}.{name}" for module in _modules_that_define(name.partition(".")[0], api)]


def _modules_that_define(name: str, api: Api) -> Iterator[LibraryModule]:
    for module_name in api.source.module_files:
        module = None if module_name.startswith(_BUNDLED) else api.source.module(module_name)
        # The search spares nearly all modules the parsing.
        if module and _may_define(module.data, name) and name in module.namespace.bindings:
            yield module


def _may_define(source: bytes, name: str) -> bool:
    if name.encode() not in source:
        return False
    return any(start.encode() in source for start in (f"def {name}(", f"class {name}(", f"class {name}:"))


def _path_in_old_wheel(path: str, old: Api, new: Api) -> str:
    """Return the path as it is, unless its class or function was defined in another module before."""
    route = route_to(new, path)
    if not route.steps or look_up(old, f"{route.module}.{route.steps[0]}") is not Opaque.MISSING:
        return path
    if not exists(look_up(new, f"{route.module}.{route.steps[0]}")):
        return path
    former_paths = _paths(".".join(route.steps), old)
    has_moved = len(former_paths) == 1 and not _is_defined_there(former_paths[0], len(route.steps), new)
    return former_paths[0] if has_moved else path


def _is_defined_there(path: str, steps: int, api: Api) -> bool:
    top_level_name = path.rsplit(".", steps - 1)[0]
    return exists(look_up(api, top_level_name)) and definition_of(api, top_level_name) == top_level_name


def _explain_missing_name(symptom: Symptom, old: Api, new: Api) -> _Trace | None:
    gone = _first_missing_part(symptom.name, old, new)
    if gone is None:
        return None
    former_path = _path_in_old_wheel(gone, old, new)
    if not exists(look_up(old, former_path)):
        return _Trace(Symptom("missing", gone), gone, is_new=False)

    definition = definition_of(old, former_path)
    gone_there = _first_missing_part(definition, old, new)
    owner, _, name = gone.rpartition(".")
    root = definition
    if gone_there is None and name != definition.rpartition(".")[2]:
        root = former_path  # only this other name for it has gone, as `begin_forward` may while `plan` stays
    elif gone_there in old.source.module_files and not _has_kept_any(owner, definition, old, new):
        root = gone_there  # it went with its whole module
    return _Trace(Symptom("missing", root), former_path, is_new=True)


def _first_missing_part(path: str, old: Api, new: Api) -> str | None:
    """Return the shortest beginning of the path that the new wheel lacks, or None if it has all of it."""
    parts = path.split(".")
    for end in range(2, len(parts) + 1):
        beginning = ".".join(parts[:end])
        was_a_module = isinstance(look_up(old, beginning), LibraryModule) and beginning in old.source.module_files
        if was_a_module and new.module(beginning) is Opaque.MISSING:
            return beginning
        if not exists(look_up(new, beginning)):
            return beginning
    return None


def _has_kept_any(owner: str, definition: str, old: Api, new: Api) -> bool:
    """Whether `owner` still has something else from the module of a definition, which then has only been moved."""
    module = route_to(old, definition).module
    if definition in old.source.module_files:
        return False
    for name in old.declared_names(old.module(module)):
        path = f"{owner}.{name}"
        was_from_there = exists(look_up(old, path)) and definition_of(old, path) == f"{module}.{name}"
        if was_from_there and exists(look_up(new, path)):
            return True
    return False


def _explain_call(symptom: Symptom, old: Api, new: Api) -> _Trace | None:
    after = _signature(new, symptom.name)
    if after is None or not _can_refuse(after, symptom):
        return None
    as_seen = symptom._replace(name=_callee(new, symptom.name))
    before = _signature(old, _path_in_old_wheel(symptom.name, old, new))
    root = _changed_parameter(as_seen, before, after) if before else None
    if root:
        return _Trace(root, symptom.name, is_new=True)
    if symptom.kind == "positional":  # any function can be given too many arguments
        return None
    return _Trace(as_seen, symptom.name, is_new=False)


def _signature(api: Api, path: str) -> Signature | None:
    return signature_of(api, look_up(api, path))


def _callee(api: Api, path: str) -> str:
    """Return the definition whose parameters a call gets. A class may have inherited its constructor."""
    constructor = f"{path}.__init__"
    if exists(look_up(api, constructor)):
        return definition_of(api, constructor).removesuffix(".__init__")
    return definition_of(api, path)


def _can_refuse(signature: Signature, symptom: Symptom) -> bool:
    if symptom.kind == "keyword":
        return not signature.accepts(symptom.parameter)
    if symptom.kind == "required":
        return symptom.parameter in _required(signature)
    return True


def _changed_parameter(symptom: Symptom, before: Signature, after: Signature) -> Symptom | None:
    """Return the change of a signature that gives the symptom, or None if no change does."""
    if symptom.kind == "keyword":
        return symptom if before.accepts(symptom.parameter) else None

    newly_required = [name for name in _required(after) if name not in _required(before)]
    if symptom.kind == "required":
        if symptom.parameter in newly_required:
            return symptom
        # If a parameter is put in the middle, Python misses the last one.
        return symptom._replace(parameter=newly_required[0]) if newly_required else None

    if after.positional_names[: len(before.positional)] == before.positional_names:
        return None
    removed = [name for name in before.positional_names if name not in after.parameters]
    if len(removed) == 1 and not newly_required:
        return Symptom("keyword", symptom.name, removed[0])
    if len(newly_required) == 1 and not removed:
        return Symptom("required", symptom.name, newly_required[0])
    return symptom


def _required(signature: Signature) -> list[str]:
    return [name for name, parameter in signature.parameters.items() if parameter.is_required]


def _repair(root: Symptom) -> str:
    """Return what upstream can do, so that the callers of the old wheel keep working."""
    repairs = {
        "missing": f"Bring {root.name} back, and deprecate it for a release if it is meant to go.",
        "keyword": f"Let {root.name}() take `{root.parameter}` again, and deprecate that if it is meant to go.",
        "required": f"Give `{root.parameter}` of {root.name}() a default, and put it after the older parameters.",
        "positional": f"Keep the older parameters of {root.name}() in their positions.",
    }
    return repairs[root.kind]


def _fix(trace: _Trace, old: Api, new: Api) -> str:
    """Return how a caller can adapt."""
    root = trace.root
    if root.kind == "missing":
        return Advice(old, new).for_missing(route_to(old, trace.path))
    if root.kind == "required":
        return f"Pass `{root.parameter}`."
    after = _signature(new, trace.path)
    if root.kind == "keyword" and after and not after.accepts(root.parameter):
        call = Arguments(keywords=frozenset({root.parameter}), more_keywords=True)
        problem = rejections(call, after, _signature(old, trace.path))[0]
        return f"`{root.parameter}` is no longer a keyword. {problem.fix}"
    return "Compare the call with the new signature, and pass options by keyword."
