"""Runs only the tests that the CLI chose: a shard's, those left after a crash, or an experiment's."""

from __future__ import annotations

import json
import os
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import Any

import pytest

from .. import events, process_role, protocol
from ..settings import AT_START
from .repeats import RepeatedRuns

# With any of these options, pytest only shows something.
_SHOWING_OPTIONS = (
    "help", "version", "markers", "cacheshow",
    "collectonly", "showfixtures", "show_fixtures_per_test", "setuponly", "setupplan",
)  # fmt: skip


def absolute_id(item: pytest.Item) -> str:
    """Return a test's node id with an absolute path, since pytest's root differs from one invocation to the next."""
    return f"{item.path}::{item.nodeid.partition('::')[2]}"


def runs_tests(config: pytest.Config) -> bool:
    """Return whether this pytest runs its tests, and does not only show something such as their list."""
    return not any(getattr(config.option, name, None) for name in _SHOWING_OPTIONS)


class TestSelector:
    """A pytest plugin that applies the CLI's `TestSelection`, and keeps track of which test is running."""

    def __init__(self, config: pytest.Config, repeats: RepeatedRuns) -> None:
        selection: protocol.TestSelection = json.loads((events.folder / protocol.SELECTION_FILE).read_text())
        self._repeats = repeats
        self._runs_tests = runs_tests(config)
        self._ranks = _ranks_by_name(selection["only"])
        self._without = set(selection["without"])
        self._share_index = selection["share_index"]
        self._share_count = selection["share_count"]
        self._dealt = selection["dealt"]
        if selection["keywords"]:
            expressions = filter(None, (config.option.keyword.strip(), selection["keywords"]))
            config.option.keyword = " and ".join(f"({expression})" for expression in expressions)
        if getattr(config.option, "xmlpath", None):
            config.option.xmlpath = self._junit_path(config.option.xmlpath)

    @pytest.hookimpl(hookwrapper=True, specname="pytest_make_collect_report")
    def pytest_track_collection(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        """Attribute to a test file what happens while it is imported."""
        file = str(collector.path) if isinstance(collector, pytest.File) else ""
        with process_role.running(file):
            yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        """Attribute to a test what happens during its set-up, its call and its teardown."""
        with process_role.running(self._repeats.key(absolute_id(item))):
            yield

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """Leave out a folder whose conftest.py failed. None leaves the decision to pytest."""
        if str(collection_path) in self._without and collection_path.is_dir():
            return True
        return None

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> pytest.CollectReport | None:
        """Leave out a file that failed, without importing it."""
        if not isinstance(collector, pytest.File):
            return None
        self._tell_later_pytests([str(collector.path)])
        if self._repeats.key(str(collector.path)) in self._without:
            return pytest.CollectReport(collector.nodeid, "passed", longrepr=None, result=[])
        return None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None, Any, None]:
        """Keep the chosen tests in their chosen order, after every other plugin has made its own selection."""
        yield
        self._tell_later_pytests(map(absolute_id, items))
        if self._share_count > 1:
            events.emit(protocol.TestsDivided(kind="tests-divided", ids=[absolute_id(item) for item in items]))
        share = self._share_of(items)
        ranks = {item: self._rank(item) for item in items if item in share}
        chosen = {item: rank for item, rank in ranks.items() if rank is not None}
        deselected = [item for item in items if item not in chosen]
        if deselected:
            config.hook.pytest_deselected(items=deselected)
        items[:] = sorted(chosen, key=lambda item: chosen[item])
        self._report_unproven(items)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        """Report a test that has marked itself as unproven while it ran."""
        self._report_unproven([item])

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """Pass if the selection left no test, so that a script goes on to the pytest that has the chosen ones."""
        is_narrowed = self._ranks is not None or bool(self._without) or self._share_count > 1
        if is_narrowed and session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            session.exitstatus = pytest.ExitCode.OK

    def _report_unproven(self, items: list[pytest.Item]) -> None:
        """Tell the CLI which tests are unproven. It learns that before they run, since one may crash."""
        marks = {}
        for item in items:
            mark = item.get_closest_marker("unproven")
            if mark and mark.args:
                # A test may be unproven both in its kernels and as a whole.
                kernels_only = all(each.kwargs.get("kernels_only") for each in item.iter_markers("unproven"))
                key = self._repeats.key(absolute_id(item))
                marks[key] = protocol.UnprovenMark(reason=str(mark.args[0]), kernels_only=kernels_only)
        if marks:
            events.emit(protocol.TestsUnproven(kind="tests-unproven", marks=marks))

    def _share_of(self, items: list[pytest.Item]) -> set[pytest.Item]:
        """Return the tests that were dealt to this share, and of all the others those whose turn it is."""
        share = set()
        for position, item in enumerate(sorted(items, key=absolute_id)):
            in_turn = position % self._share_count + 1
            if self._dealt.get(absolute_id(item), in_turn) == self._share_index:
                share.add(item)
        return share

    def _junit_path(self, path: str) -> str | None:
        """Return where to write the user's JUnit XML, so that no results of this run are overwritten."""
        if self._ranks is not None:  # an experiment's few results are not the user's
            return None
        part = AT_START.get(protocol.EnvVar.GPU_PART, "0")
        if part != "0":
            stem, suffix = os.path.splitext(path)  # noqa: PTH122
            path = f"{stem}-gpu{part}{suffix}"
        if self._without and Path(path).exists():
            path = str(Path(path).with_stem(f"{Path(path).stem}-restart"))
        return path

    def _tell_later_pytests(self, names: Iterable[str]) -> None:
        if self._runs_tests:
            self._repeats.add_collected(names)

    def _rank(self, item: pytest.Item) -> int | None:
        """Return a test's place in the chosen order, or None if it is not to run."""
        test_id = absolute_id(item)
        key = self._repeats.key(test_id)
        if key in self._without:
            return None
        if self._ranks is None:
            return 0
        # The most specific name decides.
        for name in (key, test_id, protocol.function_of(test_id), str(item.path), *map(str, item.path.parents)):
            if name in self._ranks:
                return self._ranks[name]
        return None


def _ranks_by_name(keys: list[str] | None) -> dict[str, int] | None:
    """Return the place of each chosen name in the order, or None if all tests are chosen."""
    if keys is None:
        return None
    ranks = {}
    for rank, key in enumerate(keys):
        # A file stands for its tests in every pytest of a script.
        name = key if "::" in key else protocol.without_run(key)
        ranks[name] = rank
    return ranks
