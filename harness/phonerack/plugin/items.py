"""Makes the tests: one for each case, device and provider of an SLO file, and a Python test for each device."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from phonerack.plugin.stash import CASE, NAME, NO_DEVICES, NO_MATCH, RUN, TARGET, result_id
from phonerack.spec.file_names import slo_stem
from phonerack.support.printable import printable

if TYPE_CHECKING:
    from phonerack.devices.targets import Target
    from phonerack.plugin.run import Run
    from phonerack.spec.slo import Case


class _WithIdFromText(pytest.Item):
    """Has pytest parse the node id from text, as it does the ids that --lf remembers.

    pytest 9.2 otherwise takes `kws[pixel8-cpu]` for a name without parameters, which equals no remembered id.
    """

    def __init__(self, name: str, parent: pytest.Collector, **keywords: Any) -> None:
        keywords["nodeid"] = f"{parent.nodeid}::{name}"
        super().__init__(name, parent, **keywords)


class SloTest(pytest.Function, _WithIdFromText):
    """A Function, and not a plain Item, so that the user's autouse fixtures apply."""

    line = 0

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.line, self.name


class SloFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        run = self.config.stash.get(RUN, None)
        if run is None:  # the file is not even read
            yield self._test(slo_stem(self.path), lambda: None, [pytest.mark.skip(reason=NO_DEVICES)])
            return
        from phonerack.errors import as_harness_error
        from phonerack.kinds import load_cases
        from phonerack.plugin.collection import targets_for

        try:
            cases = load_cases(self.path)
        except Exception as error:
            raise self.CollectError(printable(str(as_harness_error(error)))) from None
        run.base_files.update(cases[0].origin.bases)
        for case in cases:
            marks = self._marks(case)
            targets = targets_for(
                self, run, run.expected_targets, case.keys.devices or ["all"], case.origin.where("devices")
            )
            if not case.keys.needs_device:
                targets = run.lab.inventory.select("host")[:1]
            targets = [target for target in targets if case.providers(target.kind)]
            if not targets:
                skip = pytest.mark.skip(reason=NO_MATCH)
                yield self._test(f"{case.name}[no-device]", lambda: None, [skip, *marks], case)
            for target in targets:
                for provider in case.providers(target.kind):
                    yield self._device_test(run, case, target, provider, marks)

    def _marks(self, case: Case) -> list[pytest.MarkDecorator]:
        from phonerack.errors import CheckFailed

        try:
            marks = [getattr(pytest.mark, name) for name in case.keys.marks]
        except (pytest.fail.Exception, pytest.PytestUnknownMarkWarning) as error:
            where = case.origin.where("marks")
            raise self.CollectError(f"{where}: {error}. Add the mark to 'markers' in pytest's settings.") from None
        if case.keys.xfail:
            marks.append(pytest.mark.xfail(reason=case.keys.xfail, raises=CheckFailed))
        return marks

    def _device_test(
        self, run: Run, case: Case, target: Target, provider: str, marks: list[pytest.MarkDecorator]
    ) -> SloTest:
        from phonerack.plugin.fixture import describe, gate_for, spool
        from phonerack.verdict.result import place_text

        target, group = run.assign(target)

        def body() -> None:
            from phonerack.api import raise_unless_sound
            from phonerack.kinds import kind_of

            with gate_for(test, run, target) as gate:
                result = gate.run(result_id(test), case, kind_of(case), provider)
                spool(test, run, result)
            raise_unless_sound(result)
            if result.verdict == "skip":
                pytest.skip(printable(result.message))

        test = self._test(f"{case.name}[{place_text(target.name, provider)}]", body, marks + group, case)
        describe(test, case.name, target, provider)
        test.stash[CASE], test.stash[TARGET] = case, target
        return test

    def _test(self, name: str, body: Any, marks: list[pytest.MarkDecorator], case: Case | None = None) -> SloTest:
        # pytest puts the name in an environment variable, which takes only what the locale can encode.
        encoding = sys.getfilesystemencoding()
        shown_name = printable(name).encode(encoding, "backslashreplace").decode(encoding)
        test = SloTest.from_parent(self, name=shown_name, callobj=body)
        test.stash[NAME] = name
        if case:
            test.line = case.origin.lines.get(case.origin.scopes[0], 1) - 1
        for mark in pytest.mark.slo, *marks:
            test.add_marker(mark)
        return test


def parametrize_by_device(metafunc: pytest.Metafunc, run: Run | None) -> None:
    params = []
    if run is not None:
        for target, marks in map(run.assign, _targets(metafunc, run)):
            params.append(pytest.param(target, id=target.name, marks=[pytest.mark.slo, *marks]))
    if not params:
        reason = NO_DEVICES if run is None else NO_MATCH
        params = [pytest.param(None, id="no-device", marks=[pytest.mark.slo, pytest.mark.skip(reason=reason)])]
    metafunc.parametrize("on_device", params, indirect=True)


def _targets(metafunc: pytest.Metafunc, run: Run) -> list[Target]:
    from phonerack.plugin.collection import refuse, targets_for
    from phonerack.spec.schema import listed
    from phonerack.support.paths import shown

    where = f"{shown(metafunc.definition.path)}:{(metafunc.definition.location[1] or 0) + 1}"
    collector = metafunc.definition.parent
    assert isinstance(collector, pytest.Collector)
    targets = run.expected_targets
    for mark in metafunc.definition.iter_markers("slo"):
        if mark.args or mark.kwargs.keys() - {"devices"}:
            refuse(collector, f"{where}: the slo mark takes only devices=[...].")
            return []
        if mark.kwargs.get("devices") is not None:
            targets = targets_for(collector, run, targets, map(str, listed(mark.kwargs["devices"])), where)
    return targets
