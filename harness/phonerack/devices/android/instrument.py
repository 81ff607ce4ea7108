"""Reads the output of `am instrument -w -r`, and finds out why a process that it started died.

Its exit status says nothing, because a crash exits 0, and its words for any death are "Process crashed.".
"""

from __future__ import annotations

import re
import time
from dataclasses import dataclass, field
from typing import Literal

from phonerack.devices.remote.link import Link
from phonerack.support.process import Crash

_LINE = re.compile(r"INSTRUMENTATION_(STATUS_CODE|STATUS|RESULT|CODE): ?(.*)")
NOW = "date '+%Y-%m-%d %H:%M:%S'"  # the phone's local time, as its logs give it
_LOG_LINES = 60
# ApplicationExitInfo's reasons.
_SIGNALED, _LOW_MEMORY, _JAVA_CRASH, _NATIVE_CRASH, _ANR, _USER_REQUESTED = 2, 3, 4, 5, 6, 10
_LIMITER = "MemoryLimiter"  # Android 17 files its kills under "other reasons", with this in the description
_REPORT_START = re.compile(r"Fatal signal \d|FATAL EXCEPTION|\*\*\* \*\*\* \*\*\*|\bpid: \d+, tid: \d+")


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


@dataclass(frozen=True)
class CrashReport:
    pid: int | None
    signal: int | None
    signal_name: str | None
    top_library: str | None
    exception: str | None
    text: str


@dataclass(frozen=True)
class ExitRecord:
    pid: int
    reason: int
    status: int
    is_by_limiter: bool = False


def parse_crash_log(text: str) -> list[CrashReport]:
    """Returns a report for each process. Another process logs the backtrace, so lines are tied by what they say."""
    blocks: list[list[str]] = []
    for line in text.splitlines():
        if _REPORT_START.search(line):
            blocks.append([])
        if blocks:
            blocks[-1].append(line)
    by_pid: dict[int | None, list[str]] = {}
    held: list[str] = []  # a tombstone's header comes before the line that names its process
    for block in blocks:
        pid = _crashed_pid("\n".join(block))
        held += block
        if pid is not None:
            by_pid.setdefault(pid, []).extend(held)
            held = []
    return [_report(pid, "\n".join(lines)) for pid, lines in by_pid.items()]


def _crashed_pid(block: str) -> int | None:
    patterns = (
        r"Fatal signal .*, pid (\d+)",
        r"\bpid: (\d+), tid",
        r"Process: .*, PID: (\d+)",
        r"\(\s*(\d+)\): Fatal signal",  # before Android 8 only the line's own prefix has it
        r"(\d+) +\d+ F libc\s*: Fatal signal",
    )
    return next((int(found[1]) for pattern in patterns if (found := re.search(pattern, block))), None)


def _report(pid: int | None, text: str) -> CrashReport:
    signal = re.search(r"signal (\d+) \((SIG\w+)\)", text)
    frame = re.search(r"#00 pc \w+\s+(\S+)", text)
    exception = re.search(r"PID: \d+\n.*?AndroidRuntime[^:]*: (.*)", text)
    return CrashReport(
        pid=pid,
        signal=int(signal[1]) if signal else None,
        signal_name=signal[2] if signal else None,
        top_library=re.split(r"[/!]", frame[1])[-1] if frame else None,
        exception=exception[1].strip() if exception else None,
        text="\n".join(text.splitlines()[:_LOG_LINES]),
    )


def parse_exit_info(text: str) -> list[ExitRecord]:
    pattern = r"\bpid=(\d+) (?:(?!\bpid=).)*?\breason=(\d+) (?:(?!\bpid=).)*?\bstatus=(\d+)"
    found = re.findall(rf"{pattern}((?:(?!\bpid=).)*)", text, re.DOTALL)
    return [ExitRecord(int(pid), int(reason), int(status), _LIMITER in rest) for pid, reason, status, rest in found]


def since(started: str, log: str, exit_info: str) -> tuple[str, str]:
    """Returns the log and the exit records without what is older than `started`, which is the output of NOW."""
    time_of_year = started.partition("-")[2]
    kept = [line for line in log.splitlines() if not re.match(r"\d\d-\d\d ", line) or line >= time_of_year]
    records = re.split(r"(?=\btimestamp=\d{4}-)", exit_info)
    return "\n".join(kept), "".join(one for one in records[1:] if one.removeprefix("timestamp=") >= started)


def why_it_died(link: Link, pid: int | None, package: str, said: str, started: str = "") -> Crash:
    """Finds why a runner died. Without a pid, only the time it `started` tells its crash from an older one."""
    for wait_s in 0, 1:  # the system files its record a moment after `am` returns
        time.sleep(wait_s)
        crash_log, exit_info, main_log = link.ask(
            "reading its crash log",
            "logcat -b crash -d -v threadtime",
            f"dumpsys activity exit-info {package}",
            "logcat -d -v threadtime -t 2000",
        )
        if pid is None and started:
            crash_log, exit_info = since(started, crash_log, exit_info)
            main_log, _ = since(started, main_log, "")
        crash = diagnose(pid, package, said, crash_log, exit_info, main_log)
        if crash.kind != "unknown":
            break
    return crash


def diagnose(pid: int | None, package: str, said: str, crash_log: str, exit_info: str, main_log: str) -> Crash:
    """`pid` is None for a process that died before it could say. `said` is what `am` said."""
    reports = parse_crash_log(crash_log)
    ours = [r for r in reports if r.pid == pid or (pid is None and package in r.text)]
    exits = [record for record in parse_exit_info(exit_info) if pid in (None, record.pid)]
    reason, status = (exits[0].reason, exits[0].status) if exits else (None, 0)
    about_us = [line for line in main_log.splitlines() if re.search(rf"\b{pid or package}\b", line)]
    log = "\n".join(about_us[-_LOG_LINES:])
    if ours and ours[-1].exception:
        return Crash("java", ours[-1].exception, ours[-1].text)
    if ours:
        place = f" in {ours[-1].top_library}" if ours[-1].top_library else ""
        return Crash("native", f"{ours[-1].signal_name or 'a signal'}{place}", ours[-1].text)
    if exits and exits[0].is_by_limiter:
        return Crash("low-memory", "Android's memory limiter killed it", log)
    # lmkd also logs of a process that it finds dead already, so only its own words for a kill count.
    killed = rf"Kill(ing)? '[^']*' \({pid}\)" if pid else rf"Kill(ing)? '{re.escape(package)}'"
    if reason == _LOW_MEMORY or re.search(killed, log):
        return Crash("low-memory", "Android killed it to free memory", log)
    if reason == _ANR or "keyDispatchingTimedOut" in said:
        return Crash("hang", "Android found it not responding", log)
    if reason == _USER_REQUESTED:
        return Crash("stopped", "something else force-stopped it", log)
    if reason == _JAVA_CRASH or re.match(r"[\w.]+(Exception|Error)\b", said):
        return Crash("java", said, log)
    if reason == _NATIVE_CRASH:
        return Crash("native", f"signal {status}", log)
    return Crash("unknown", f"signal {status}" if reason == _SIGNALED else said, log)
