"""Reads the output of `am instrument -w -r`. Its exit status says nothing: a crash exits 0."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Literal

_LINE = re.compile(r"INSTRUMENTATION_(STATUS_CODE|STATUS|RESULT|CODE): ?(.*)")


@dataclass
class Instrumentation:
    statuses: list[tuple[int, dict[str, str]]] = field(default_factory=list)
    result: dict[str, str] = field(default_factory=dict)
    final_code: int | None = None
    outcome: Literal["finished", "crashed", "not_started", "aborted", "incomplete"] = "incomplete"


def parse_instrumentation(text: str) -> Instrumentation:
    run = Instrumentation()
    status: dict[str, str] = {}
    open_value: tuple[dict[str, str], str] | None = None  # values are not escaped, and run on over lines
    for line in text.split("\n"):
        line = line.rstrip("\r")
        found = _LINE.match(line)
        if found and found[1] in ("STATUS", "RESULT"):
            key, _, value = found[2].partition("=")
            open_value = (status if found[1] == "STATUS" else run.result, key)
            open_value[0][key] = value
        elif found and re.fullmatch(r"-?\d{1,10}\s*", found[2]):
            if found[1] == "CODE":
                run.final_code = int(found[2])
            else:
                run.statuses.append((int(found[2]), status))
            status, open_value = {}, None
        elif re.match(r"(onError: .*|[\w.]+Exception: )?INSTRUMENTATION_(ABORTED|FAILED)", line):
            run.outcome = "aborted" if "INSTRUMENTATION_ABORTED" in line else "not_started"
            open_value = None
        elif open_value:
            open_value[0][open_value[1]] += "\n" + line
    if "shortMsg" in run.result:
        run.result["shortMsg"] = run.result["shortMsg"].strip()
        run.outcome = "crashed"
    elif run.final_code is not None:
        run.outcome = "finished"
    elif any(values.get("id") == "ActivityManagerService" for _, values in run.statuses):
        run.outcome = "not_started"
    return run
