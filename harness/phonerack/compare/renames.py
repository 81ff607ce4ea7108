"""Finds the name under which a history knows a test whose file, case or device has been renamed since."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from phonerack.compare.old_cases import has_same_subject
from phonerack.errors import HarnessError, InputError
from phonerack.history.git import merge_base
from phonerack.history.store import History, Night
from phonerack.interfaces.kind import DeviceTest, Subject
from phonerack.spec.file_names import SLO_SUFFIXES
from phonerack.spec.slo import read_slo_file
from phonerack.support.paths import project_root


def earlier_name(history: History, test: DeviceTest, subject: Subject, device_names: frozenset[str]) -> str | None:
    """Returns the id of an accepted test that no longer exists, and that ran the same model in the same place.

    `device_names` are those of all of today's devices. Of several such tests, the most alike wins.
    """
    root, fingerprint = project_root(test.case.origin.folder), subject.fingerprint(test.target.kind)
    found = [
        night
        for night in history.accepted_nights(test.provider)
        if "::" in night.test and night.test.partition("#")[0] not in test.options.collected_ids
        if _is_same_call(night, test) and _has_given_way(night, test, root, device_names)
        if _is_same_test(night, test, subject, root)
    ]

    def likeness(night: Night) -> tuple[bool, bool, bool, int]:
        side, same_shapes = night.side or {}, _shapes(night.result) == _shapes(subject.details())
        return side.get("fingerprint") == fingerprint, night.result["case"] == test.case.name, same_shapes, night.id

    return max(found, key=likeness).test if found else None


def _shapes(record: Mapping[str, Any]) -> dict[str, list[int]]:
    return {name: list(shape) for name, shape in record.get("inputs", {}).get("shapes", {}).items()}


def _file_of(test_id: str) -> str:
    return test_id.partition("::")[0]


def _is_same_call(night: Night, test: DeviceTest) -> bool:
    """A Python test is told apart from its siblings by its parameters, and by the number of its call."""

    def variant(test_id: str, device: str) -> str:
        is_python = not _file_of(test_id).endswith(SLO_SUFFIXES)
        return test_id.partition("[")[2].replace(device, "", 1) if is_python else ""

    return variant(night.test, night.result["device"]) == variant(test.id, test.target.name)


def _has_given_way(night: Night, test: DeviceTest, root: Path, device_names: frozenset[str]) -> bool:
    """Whether the night was on this device, under a name that no test has today."""
    device, case = night.result["device"], night.result["case"]
    if device != test.target.name:
        is_same_case = (_file_of(night.test), case) == (_file_of(test.id), test.case.name)
        is_renamed = device not in device_names and night.result.get("serial") in test.target.serials
        return is_renamed and (is_same_case or not _has_case(root / _file_of(night.test), case, test))
    return not _has_case(root / _file_of(night.test), case, test)


def _has_case(file: Path, name: str, like: DeviceTest) -> bool:
    if not file.is_file():
        return False
    if not file.name.endswith(SLO_SUFFIXES):
        return bool(re.search(rf"\bdef {re.escape(name)}\b".encode(), file.read_bytes()))
    try:
        return any(case.name == name for case in read_slo_file(file, [type(like.case.keys)]))
    except InputError:  # it is of another kind, or the run reports it by itself
        return True


def _is_same_test(night: Night, test: DeviceTest, subject: Subject, root: Path) -> bool:
    file, was = root / _file_of(night.test), night.result.get("model", {})
    if _file_of(night.test) == _file_of(test.id) and night.result["case"] == test.case.name:
        return True
    if was.get("sha256") == subject.sha256:
        return True
    if has_same_subject(was.get("name", ""), file.parent, test.case):
        return True
    try:  # the model may have been renamed and changed as well, which only git can show
        base = merge_base(root, str((night.result.get("git") or {})["commit"]))
        is_moved = base.renamed_from(root / _file_of(test.id)) == file.resolve()
        is_only_case = test.case.file is not None and len(read_slo_file(test.case.file, [type(test.case.keys)])) == 1
        has_moved_case = is_moved and (is_only_case or night.result["case"] == test.case.name)
        return has_moved_case or has_same_subject(was.get("name", ""), file.parent, test.case, base)
    except (HarnessError, KeyError):
        return False
