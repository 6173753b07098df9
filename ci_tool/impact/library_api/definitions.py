"""Looks up dotted paths, such as "flashinfer.Wrapper.plan", and finds where what they name is defined."""

from ci_tool.impact.library_api.api import Api
from ci_tool.impact.library_api.entities import ROOT, Entity, LibraryClass, LibraryFunction, Ref, is_in_flashinfer
from ci_tool.impact.library_api.modules import LibraryModule
from ci_tool.impact.library_api.namespaces import ImportedName

_MOST_IMPORTS = 10  # through which a value is followed; modules can import a name from each other


def route_to(api: Api, path: str) -> Ref:
    """Split a path into a module and attributes. The last name is an attribute, since a function may hide a module."""
    parts = path.split(".")
    for end in range(len(parts) - 1, 0, -1):
        module = ".".join(parts[:end])
        if module in api.source.module_files:
            return Ref(module, tuple(parts[end:]))
    return Ref(ROOT)


def look_up(api: Api, path: str) -> Entity:
    """Return what a path names. The methods of a class are those of an instance."""
    route = route_to(api, path)
    entity = api.module(route.module)
    for step in route.steps:
        entity = api.member(entity.instance() if isinstance(entity, LibraryClass) else entity, step)
    return entity


def definition_of(api: Api, path: str) -> str:
    """Return the path at which something that exists is defined. All its aliases and re-exports give the same."""
    entity = look_up(api, path)
    if isinstance(entity, LibraryModule):
        return entity.name
    if isinstance(entity, LibraryFunction) and entity.owner:
        return f"{entity.owner.module.name}.{entity.owner.node.name}.{entity.node.name}"
    if isinstance(entity, LibraryFunction | LibraryClass):
        return f"{entity.module.name}.{entity.node.name}"
    return _definition_of_value(api, path)


def _definition_of_value(api: Api, path: str) -> str:
    owner_path, _, name = path.rpartition(".")
    owner = api.module(owner_path)
    if not isinstance(owner, LibraryModule):
        owner = look_up(api, owner_path)
    if isinstance(owner, LibraryClass):
        having_it = [cls for cls in api.lineage(owner) if name in {*cls.namespace.bindings, *cls.stored_attributes}]
        base = having_it[-1] if having_it else owner
        return f"{base.module.name}.{base.node.name}.{name}"

    for _ in range(_MOST_IMPORTS):
        if not isinstance(owner, LibraryModule):
            break
        path = f"{owner.name}.{name}"
        binding = owner.namespace.last_binding(name)
        if not (isinstance(binding, ImportedName) and binding.name and is_in_flashinfer(binding.module)):
            break
        owner, name = api.module(binding.module), binding.name
    return path
