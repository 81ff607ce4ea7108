"""All that is made from a run's results: summary.md, report.html and the traces."""

from __future__ import annotations

import contextlib
import json
from pathlib import Path

from phonerack.report import markdown
from phonerack.report.export import trace, trace_name
from phonerack.report.notices import notices, waivers_first
from phonerack.report.one_value import with_one_value
from phonerack.report.results_file import (
    PAGE_NAME,
    RUN_NAME,
    SUMMARY_NAME,
    Record,
    read_records,
    refusing_damage,
    reproduce_files,
    require_ours,
)
from phonerack.report.standing import was_rerun
from phonerack.report.terminal import notes
from phonerack.report.views import View, view_of
from phonerack.support.cache import replacing
from phonerack.support.progress import Progress
from phonerack.verdict.evidence import WORST_FIRST

RUN_FORMAT = 1
_BULKY = ("launches", "old_sides", "profile", "profile_totals", "reproduce", "sustained", "trend")


class Reports:
    """Takes results one by one, and keeps only what the reports show."""

    def __init__(self) -> None:
        self.records: list[Record] = []
        self.other_problems: int | None = 0
        """Failures that have no result. None if the run's end is not on record."""
        self.remarks: list[str] = []
        """Lines about the run as a whole, such as the tests that it left out."""
        self.names_by_serial: dict[str, str] = {}
        """The phones that the run and its history know, whose serials summary.md must not show."""
        self.has_reproductions = False
        self._views: list[View] = []

    @classmethod
    def of(cls, folder: Path, progress: Progress) -> Reports:
        reports = cls()
        reports.other_problems = None
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            run = json.loads((folder / RUN_NAME).read_bytes())
            reports.other_problems = int(run["other_problems"])
            reports.remarks = [str(remark) for remark in run.get("remarks", ())]
            reports.names_by_serial = {serial: str(name) for serial, name in dict(run.get("serials", {})).items()}
        for where, record in read_records(folder, progress):
            with refusing_damage(where):
                WORST_FIRST.index(record["verdict"])
                markdown.summary([record])
                reports.add(record, folder)
        return reports

    def add(self, record: Record, folder: Path | None) -> None:
        """Its trace, and the files that repeat a failed launch, are written at once, if there is a folder."""
        self.records.append({key: value for key, value in record.items() if key not in _BULKY})
        if was_rerun(record):
            return
        self._views.append(view_of(record))
        if folder is None:
            return
        files = reproduce_files(record)
        self.has_reproductions |= bool(files)
        if record.get("profile"):
            files[trace_name(record)] = json.dumps(trace(record))
        for name, text in files.items():
            _write(folder / name, text)

    def summary(self) -> str:
        return markdown.summary(self.records, self._caveat(), self.remarks, self.names_by_serial)

    def write_summary(self, folder: Path) -> None:
        if self.other_problems is not None:
            run = {"format": RUN_FORMAT, "other_problems": self.other_problems, "remarks": self.remarks}
            _write(folder / RUN_NAME, json.dumps(run | {"serials": self.names_by_serial}))
        _write(folder / SUMMARY_NAME, self.summary())

    def write(self, folder: Path) -> None:
        from phonerack.report.page import page

        self.write_summary(folder)
        waivers, others = waivers_first(self.remarks + notices(self.records))
        remarks = notes(list(map(with_one_value, self.records)))
        _write(folder / PAGE_NAME, page(self._views, remarks, self._caveat(), waivers + others))

    def _caveat(self) -> str | None:
        if self.other_problems is None:
            return f"There is no {RUN_NAME}, so the run may have been cut off before all its tests had a result."
        count = self.other_problems
        return f"The run also had {count} problem(s) without a result. See pytest's output." if count else None


def _write(path: Path, content: str | bytes) -> None:
    require_ours(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        partial.write_bytes(content if isinstance(content, bytes) else content.encode(errors="replace"))
