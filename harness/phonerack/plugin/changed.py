"""`--slo-changed`: leaves out the tests that are as they were at the merge base."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import pytest

from phonerack.compare.unchanged import Unchanged
from phonerack.kinds import kind_of
from phonerack.plugin.pull_request import changed_environment
from phonerack.plugin.run import Run
from phonerack.plugin.stash import CASE, TARGET
from phonerack.support.paths import shown


class OnlyChanged:
    """Under xdist every worker makes the same choice, and tells the controller of it."""

    def __init__(self, config: pytest.Config, run: Run) -> None:
        assert run.options.against
        self._config, self._run = config, run
        self._unchanged = Unchanged(run.options.against, run.options.runtime)
        self._shared_change = changed_environment(config, run.options.against(Path.cwd()))

    @pytest.hookimpl(trylast=True)  # after -k and -m, so that only the tests that were asked for are counted
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if self._shared_change:
            name = shown(self._shared_change)
            self._run.remarks.append(f"note: --slo-changed runs every test, because {name} has changed")
            return
        left_out = dict.fromkeys(filter(self._is_unchanged, items))
        items[:] = [item for item in items if item not in left_out]
        if left_out:
            self._config.hook.pytest_deselected(items=list(left_out))
        self._run.unchanged_tests = len(left_out)
        if hasattr(self._config, "workeroutput"):
            self._config.workeroutput["phonerack_unchanged"] = len(left_out)
        left = sum(bool(item.get_closest_marker("slo")) and not item.get_closest_marker("skip") for item in items)
        self._run.remarks.append(
            f"unchanged: --slo-changed left out {len(left_out)} test(s) whose keys and files are as at the merge base"
            f" with {self._config.option.slo_against}, and {f'{left} remained' if left else 'none is left to run'}"
        )

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        count = getattr(node, "workeroutput", {}).get("phonerack_unchanged", 0)
        self._run.unchanged_tests = max(self._run.unchanged_tests, count)

    def _is_unchanged(self, item: pytest.Item) -> bool:
        if CASE not in item.stash:
            return False
        case, device_kind = item.stash[CASE], item.stash[TARGET].kind
        # A comparison of two runtimes is asked for by a flag, of which git knows nothing.
        return not self._run.options.baseline_runtime.touches(device_kind) and self._unchanged.has(case, kind_of(case))
