"""How a report names a result, and how the result counts there. Its verdict can differ from its test's outcome."""

from __future__ import annotations

import re

from phonerack.report.results_file import Record
from phonerack.verdict.evidence import WORST_FIRST
from phonerack.verdict.result import place_text

NEEDS_ATTENTION = WORST_FIRST[: WORST_FIRST.index("pass")]
_STANDING_BY_OUTCOME = {"failed": "fail", "xfailed": "fail", "error": "error"}
_AT_FAULT = {"input": "the test's set-up", "internal": "phonerack"}


def standing(record: Record) -> str:
    """A test's own assertion can fail where its result passed, and the result then counts as its test does."""
    if _is_blocked(record):
        return "inconclusive"
    own = _STANDING_BY_OUTCOME.get(record.get("outcome", ""))
    return own if own and record["verdict"] in ("pass", "inconclusive") else str(record["verdict"])


def _is_blocked(record: Record) -> bool:
    """Whether it is inconclusive, and that alone made an error of its test."""
    return (record["verdict"], record.get("outcome")) == ("inconclusive", "error") and "outcome_message" not in record


def was_rerun(record: Record) -> bool:
    """Whether a later attempt of the same test counts in place of this one."""
    return record.get("outcome") == "rerun"


def was_caught(record: Record) -> bool:
    """Whether the result raised an exception that its test caught, so that pytest saw no failure."""
    is_green = record.get("outcome") in ("passed", "xpassed", "skipped", "inconclusive")
    return is_green and record["verdict"] in ("fail", "error")


def whose_fault(record: Record) -> str:
    """Returns what is at fault, such as "the model" or "the lab", or "" unless there is a failure or an error."""
    if standing(record) not in ("fail", "error"):
        return ""
    if record["verdict"] == "fail":
        changed = ["the environment"] if record.get("drift") else list(differences_at_fault(record))
        is_only_change = changed and record["causes"] == ["regression"]
        return " and ".join(
            dict.fromkeys(changed if is_only_change else [f"the {record.get('kind', 'model')}", *changed])
        )
    if record["verdict"] != "error":
        return "the test's own code"
    return " and ".join(dict.fromkeys(_AT_FAULT.get(cause, "the lab") for cause in record["causes"])) or "the lab"


def differences_at_fault(record: Record) -> dict[str, str]:
    """Returns what differs from the old sides against which the test failed."""
    failed = {one["source"] for one in record.get("comparisons", ()) if one["verdict"] == "fail"}
    by_source = record.get("differences", {}) if "regression" in record["causes"] else {}
    return {what: text for source in sorted(failed) for what, text in by_source.get(source, {}).items()}


def verdict_text(record: Record) -> str:
    return _labelled(record["verdict"], record["causes"], record)


def standing_text(record: Record) -> str:
    if standing(record) == record["verdict"]:
        return verdict_text(record)
    cause = "in the test" if record["verdict"] == "pass" else record["verdict"]
    return _labelled(standing(record), [cause], record)


def standing_message(record: Record) -> str:
    """The result's own message, and then what else went wrong in its test."""
    return "\n".join(filter(None, (record.get("message"), record.get("outcome_message"))))


def _labelled(word: str, causes: list[str], record: Record) -> str:
    labels = list(causes)
    if _is_blocked(record):
        labels.append("counts as an error")
    if record.get("quick"):
        labels.append("quick")
    if record.get("outcome") == "xfailed":
        labels.append("xfail")
    if record.get("outcome") == "interrupted":
        labels.append("test interrupted")
    labels += [f"waived {name}" for name in record.get("waived", [])]
    return f"{word} ({', '.join(labels)})" if labels else word


def short_names(records: list[Record]) -> dict[str, str]:
    """Returns a name for each result's id. It includes the file only if two files have a test of that name."""
    files: dict[str, set[str]] = {}
    for record in records:
        files.setdefault(short_name(record), set()).add(_file(record))
    names = ((record, short_name(record)) for record in records)
    return {one["id"]: f"{_file(one)}::{name}" if len(files[name]) > 1 else name for one, name in names}


def short_name(record: Record) -> str:
    """Returns `test_kws[int8]#2` for `test_it.py::test_kws[pixel8-int8]#2`, and the case for an SLO file's test."""
    if not _file(record).endswith(".py"):
        call = re.search(r"#\d+$", record["id"])
        return str(record["case"]) + (call[0] if call else "")
    return without_device(record["id"].partition("::")[2], record["device"])


def without_device(test_id: str, device: str) -> str:
    file, separator, name = test_id.partition("::") if "::" in test_id else ("", "", test_id)
    device = re.escape(device)
    return file + separator + re.sub(rf"\[{device}\]|(?<=\[){device}-|-{device}(?=[-\]])", "", name, count=1)


def device_label(record: Record) -> str:
    return place_text(record["device"], record["provider"])


def _file(record: Record) -> str:
    file, separator, _ = record["id"].partition("::")
    return file if separator else ""
