"""Follows the imports among a project's files.

They are found by their text, since parsing every file of an engine would take ten times as long.
"""

import functools
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

FLASHINFER = "flashinfer"
Key = TypeVar("Key")

_USUAL_ROOTS = (Path(), Path("src"), Path("python"), Path("lib"))
_REST_OF_LINE = r"(?:[^\n\\#;]|\\\r?\n)*+"
_STATEMENT = re.compile(
    r"^(?P<indent>[ \t]*+)(?:from[ \t]++(?P<module>[\w.]++)[ \t]++)?import[ \t]*+"
    rf"(?P<names>\((?:[^()#]|#[^\n]*+)*+\)|(?<=[ \t]){_REST_OF_LINE})",
    re.MULTILINE,
)
_BY_NAME = re.compile(r"""(?:importorskip|import_module|__import__)\(\s*+["']([\w.]++)["']""")
_IMPORTED_NAME = re.compile(r"\s*+([\w.]++|\*)(?:\s++as\s++\w++)?\s*+")


class Import(NamedTuple):
    """One module that a file imports."""

    module: str  # with the dots of a relative import
    names: tuple[str, ...]  # what it takes from the module
    is_certain: bool  # it is in no function, `try` or `if`, so the file cannot be loaded without it


@dataclass
class Dependencies:
    """What one file imports. In each mapping, the value says whether the import is certain."""

    files: dict[Path, bool] = field(default_factory=dict)  # the project's own
    outside: dict[str, bool] = field(default_factory=dict)  # top-level modules, without the standard library's
    # The modules of the project's packages that have no source, since a build makes them.
    missing: dict[str, bool] = field(default_factory=dict)
    roots: set[Path] = field(default_factory=set)  # the folders that have to be on the import path


def imports_in(text: str) -> Iterator[Import]:
    """Yield the imports of a file's text, and those of calls such as `importlib.import_module("name")`."""
    for statement in _STATEMENT.finditer(text):
        listed = re.sub(r"#.*|[()\\]", " ", statement["names"]).split(",")
        names = tuple(match[1] for match in map(_IMPORTED_NAME.fullmatch, listed) if match)
        is_certain = not statement["indent"]
        if statement["module"] and names:
            yield Import(statement["module"], names, is_certain)
        elif not statement["module"]:
            yield from (Import(name, (), is_certain) for name in names)
    for module in _BY_NAME.findall(text):
        yield Import(module, (), is_certain=False)


class ImportGraph:
    """The project's files, and what each of them imports.

    `tests` are those files that pytest collects, and `python_path` is what its settings add to the import path.
    """

    def __init__(self, texts: Mapping[Path, str], tests: Iterable[Path], python_path: Iterable[Path]) -> None:
        self.texts = texts
        self._packages = {path.parent for path in texts if path.name == "__init__.py"}
        self._module_folders = {path.parent for path in texts}
        self._folders = self._module_folders | {above for folder in self._module_folders for above in folder.parents}
        self._file_by_module = {path.with_suffix(""): path for path in texts}
        self._file_by_module |= {package: package / "__init__.py" for package in self._packages}
        outermost = {package.parent for package in self._packages if self._packages.isdisjoint(package.parents)}
        self._roots = list(dict.fromkeys([*python_path, *_USUAL_ROOTS, *sorted(outermost, key=_depth_and_name)]))
        conftests = (path for path in texts if path.name == "conftest.py")
        self._test_roots = set(map(self.root_of, (*tests, *conftests)))

        self._find_file = functools.cache(self._file_of)
        self._find_root = functools.cache(self._search_roots)
        self._roots_of_folder = functools.cache(self._list_roots)
        self._package_files = functools.cache(self._list_package_files)
        self.dependencies = functools.cache(self._dependencies)

    def imports_flashinfer(self, path: Path) -> bool:
        """Whether the file itself imports FlashInfer."""
        return FLASHINFER in self.texts[path] and FLASHINFER in self.dependencies(path).outside

    def conftests_of(self, test: Path) -> list[Path]:
        """Return the conftest.py files that pytest loads for a test file."""
        return [folder / "conftest.py" for folder in test.parents if folder / "conftest.py" in self.texts]

    def with_conftests(self, tests: Iterable[Path]) -> list[Path]:
        """Return each of these test files, followed by its conftest.py files."""
        return list(dict.fromkeys(path for test in tests for path in (test, *self.conftests_of(test))))

    def outside_modules(self, files: Iterable[Path], *, only_certain: bool = False) -> set[str]:
        """Return the top-level modules that these files import from other packages."""
        imports = (item for path in files for item in self.dependencies(path).outside.items())
        return {module for module, is_certain in imports if is_certain or not only_certain}

    def root_of(self, path: Path) -> Path:
        """Return the first folder above a file that is no package. pytest puts that of a test on the import path."""
        return next((folder for folder in path.parents if folder not in self._packages), Path())

    def steps_to_flashinfer(self, tests: Iterable[Path]) -> dict[Path, int]:
        """Return through how many of the project's files each test imports FlashInfer, if it does at all."""
        tests = list(tests)
        importers = defaultdict(list)
        for test in tests:
            for conftest in self.conftests_of(test):
                importers[conftest].append(test)
        reached = self.with_conftests(tests)
        seen = set(reached)
        for path in reached:  # the list grows as the loop goes
            for imported in self.dependencies(path).files:
                importers[imported].append(path)
                if imported not in seen:
                    seen.add(imported)
                    reached.append(imported)

        queue = list(filter(self.imports_flashinfer, reached))
        steps = dict.fromkeys(queue, 0)
        for path in queue:  # and so does this one
            for importer in importers[path]:
                if importer not in steps:
                    steps[importer] = steps[path] + 1
                    queue.append(importer)
        return {test: steps[test] for test in tests if test in steps}

    def loaded_by(self, tests: Iterable[Path], *, only_certain: bool = False, limit: int = sys.maxsize) -> list[Path]:
        """Return the files that these tests may load, nearest first. The search stops once it has passed `limit`."""
        files = self.with_conftests(tests)
        seen = set(files)
        for path in files:  # the list grows as the loop goes
            if len(files) > limit:
                break
            imported = self.dependencies(path).files
            next_files = [file for file, is_certain in imported.items() if is_certain or not only_certain]
            next_files += self._package_files(path.parent)
            files += [file for file in dict.fromkeys(next_files) if file not in seen]
            seen.update(next_files)
        return files

    def _dependencies(self, path: Path) -> Dependencies:
        found = Dependencies()
        for statement in imports_in(self.texts[path]):
            name = statement.module.lstrip(".")
            level = len(statement.module) - len(name)
            top_level = name.partition(".")[0]
            if level:
                self._add_own(found, path.parents[min(level, len(path.parents)) - 1], statement, path)
            elif top_level in sys.stdlib_module_names or not top_level.isidentifier():
                continue
            elif (root := self._root_for(name, path)) is not None:
                found.roots.add(root)
                self._add_own(found, root, statement, path)
            else:
                _note(found.outside, top_level, statement)
        return found

    def _add_own(self, found: Dependencies, root: Path, statement: Import, importer: Path) -> None:
        """Add what a statement imports from the project. Its module's name counts from the folder `root`."""
        module = statement.module.lstrip(".")
        file = self._find_file(root, module)
        if file is None and root.joinpath(*module.split(".")) not in self._folders:
            _note(found.missing, statement.module, statement)
            return
        if file and not statement.names:
            _note(found.files, file, statement)
        for name in statement.names:
            submodule = self._find_file(root, f"{module}.{name}")
            if submodule:
                _note(found.files, submodule, statement)
            elif self._is_missing_module(name, file, importer):
                _note(found.missing, f"{statement.module.removesuffix('.')}.{name}", statement)
            elif file:
                _note(found.files, file, statement)

    def _is_missing_module(self, name: str, file: Path | None, importer: Path) -> bool:
        """Whether a name such as that of `from engine import _C` can only be a module, which has no source."""
        if not name.startswith("_") or name.startswith("__"):
            return False
        if file is None or file == importer:
            return True
        return file.name == "__init__.py" and not re.search(rf"\b{re.escape(name)}\b", self.texts[file])

    def _root_for(self, module: str, importer: Path) -> Path | None:
        """Return the folder from which an absolute import takes one of the project's own modules, if it does."""
        if module.partition(".")[0] == FLASHINFER:  # a module of the project's that has this name is an adapter
            return None
        changes_the_path = "sys.path." in self.texts[importer]
        return self._find_root(module, self._roots_of_folder(importer.parent, changes_the_path=changes_the_path))

    def _list_roots(self, folder: Path, *, changes_the_path: bool) -> tuple[Path, ...]:
        """Return the folders that may be on the import path of a file in this folder, the likeliest first."""
        roots = [place for place in (folder, *folder.parents) if place in self._test_roots]
        roots += self._roots
        if changes_the_path:
            scripts = (place for place in self._module_folders if self._packages.isdisjoint([place, *place.parents]))
            roots += sorted(scripts, key=_depth_and_name)
        return tuple(roots)

    def _search_roots(self, module: str, roots: tuple[Path, ...]) -> Path | None:
        top_level = module.partition(".")[0]
        for root in roots:
            if self._find_file(root, top_level) or self._find_file(root, module):
                return root
        # A folder without __init__.py comes last, as it does for Python.
        return next((root for root in _USUAL_ROOTS if root.joinpath(*module.split(".")) in self._module_folders), None)

    def _list_package_files(self, folder: Path) -> list[Path]:
        """Return the __init__.py files that are loaded before any module in this folder."""
        return [place / "__init__.py" for place in (folder, *folder.parents) if place in self._packages]

    def _file_of(self, root: Path, module: str) -> Path | None:
        return self._file_by_module.get(root.joinpath(*module.split(".")))


def _depth_and_name(path: Path) -> tuple[int, Path]:
    return len(path.parts), path


def _note(certainty_by_key: dict[Key, bool], key: Key, statement: Import) -> None:
    certainty_by_key[key] = statement.is_certain or certainty_by_key.get(key, False)
