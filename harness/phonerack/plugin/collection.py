"""DeviceCollection in a run with devices. A bad file or selector costs only its own tests, and no test goes missing."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator
from pathlib import Path

import pytest

from phonerack.devices.targets import Target, Term, narrowed, parse_selector
from phonerack.errors import HarnessError
from phonerack.kinds import all_keys
from phonerack.plugin.flags import only_lists_tests
from phonerack.plugin.run import Run
from phonerack.plugin.stash import TEST, result_id, target_of
from phonerack.plugin.workers import GROUP_PREFIX
from phonerack.spec.devices import find_devices_file
from phonerack.spec.doubts import Warn
from phonerack.spec.file_names import has_key, misnamed_slo_file, unread_devices_file
from phonerack.support.paths import shown
from phonerack.support.printable import printable

_REFUSALS: pytest.StashKey[dict[str, list[str]]] = pytest.StashKey()
"""On the config: messages by the node id of their file or class."""


def refuse(collector: pytest.Collector, message: str) -> None:
    """Gives a file or a class a collection error, and lets its other tests run."""
    collector.config.stash.setdefault(_REFUSALS, {}).setdefault(collector.nodeid, []).append(message)


def targets_for(
    collector: pytest.Collector, run: Run, targets: list[Target], texts: Iterable[str], where: str
) -> list[Target]:
    """Narrows `targets` by a test's own selector. A part that names no known device is refused, and the rest count."""
    terms: list[Term] = []
    try:
        parts = parse_selector(texts, where)
    except HarnessError as error:
        refuse(collector, str(error))
        return []
    for part in parts:
        try:
            terms += run.lab.inventory.terms(["+".join(part)], where)
        except HarnessError as error:
            refuse(collector, str(error))
    return narrowed(targets, terms)


class DeviceCollection:
    def __init__(self, config: pytest.Config, run: Run) -> None:
        self._config, self._run = config, run
        self._devices_file = find_devices_file(config.option.devices_file)
        self._files_by_id: dict[str, Path] = {}
        self._misnamed: dict[Path, str] = {}

    def pytest_collect_file(self, file_path: Path) -> None:
        if sentence := misnamed_slo_file(file_path):
            self._misnamed[file_path] = sentence
        if self._config.option.devices_file is None and (
            sentence := unread_devices_file(file_path, self._devices_file)
        ):
            self._run.remarks.append(f"note: {sentence}")

    @pytest.hookimpl(wrapper=True, trylast=True)  # innermost, so that --lf chooses among what is left
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        expected = filter(self._is_expected, report.result)
        report.result = [node for node in expected if not self._refuse_if_duplicate(collector, node)]
        return report

    def _is_expected(self, node: pytest.Item | pytest.Collector) -> bool:
        """A device that is gone has only those tests which the history has seen on it."""
        if not (isinstance(node, pytest.Item) and (target := target_of(node))):
            return True
        return target.name not in self._run.gone or self._run.gone[target.name].had(result_id(node))

    def _refuse_if_duplicate(self, collector: pytest.Collector, node: pytest.Item | pytest.Collector) -> bool:
        if not isinstance(node, pytest.Function) or node.get_closest_marker("skip"):
            return False
        if TEST not in node.stash and "on_device" not in node.fixturenames:
            return False
        test_id = result_id(node)
        self._run.options.collected_ids.add(test_id)
        first = self._files_by_id.setdefault(test_id, node.path)
        if first != node.path:
            refuse(
                collector,
                f"{shown(node.path)}: the id {test_id} belongs to a test of {shown(first)} too, so their results would"
                " be mixed. Rename one of the files, or keep a single devices.yaml above both.",
            )
        return first != node.path

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        refusals = self._config.stash.get(_REFUSALS, {}) | dict(self._judge_misnamed_files())
        for nodeid, messages in refusals.items():
            text = printable("\n".join(dict.fromkeys(messages)))
            self._config.hook.pytest_collectreport(report=pytest.CollectReport(nodeid, "failed", text, []))
        for item in items:
            _keep_on_its_devices_worker(item)

    def _judge_misnamed_files(self) -> Iterator[tuple[str, list[str]]]:
        """A base file may have any name, and so may the file of another tool."""
        for path, sentence in self._misnamed.items():
            if path in self._run.base_files:
                continue
            if has_key(path, *(keys.main_key for keys in all_keys()), "cases", "extends"):
                yield shown(path), [sentence]
            else:
                self._run.remarks.append(f"warning: {Warn.UNREAD_FILE.of(sentence)}")

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        has_work = any(not item.get_closest_marker("skip") for item in session.items)
        if has_work and not only_lists_tests(self._config.option):
            self._config.option.continue_on_collection_errors = True  # which is what xdist does in any case
        if hasattr(self._config, "workeroutput"):
            self._config.workeroutput["phonerack_remarks"] = [printable(remark) for remark in self._run.remarks]


def _keep_on_its_devices_worker(item: pytest.Item) -> None:
    """xdist joins all of a test's groups into a new one, so the user's own would take the test to another worker."""
    groups = list(item.iter_markers("xdist_group"))
    ours = [mark for mark in groups if str((mark.args or [""])[0]).startswith(GROUP_PREFIX)]
    if ours and len(groups) > 1:
        every_mark = item.iter_markers  # a class or a module may have the mark, and its other tests must keep it

        def marks(name: str | None = None) -> Iterator[pytest.Mark]:
            return (mark for mark in every_mark(name) if mark.name != "xdist_group" or mark in ours)

        item.iter_markers = marks  # type: ignore[method-assign]
