"""The shell script of one launch of a program, and what it reports. It touches no device.

The script keeps its own files in a work folder, and the program runs in the folder `run` inside that. All timing and
every limit are kept on the device, so they hold even if the link to it is lost.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from shlex import join, quote

from phonerack.devices.processes import MARK, ending
from phonerack.measure.launch import Monitor
from phonerack.spec.metrics import BYTES_PER_MB
from phonerack.subjects.command.staging import Placed

MAX_OUTPUT_MB = 8
RESULT_FILE = "$work/result"
"""A place for a program's own results, which lies outside its folder."""
_MAX_BYTES, _BLOCK_BYTES, _TAIL_BYTES = MAX_OUTPUT_MB * BYTES_PER_MB, 512, 4000
_TIMES = re.compile(r"(Real|User|System) time \(s\): ([\d.]+)|(Max RSS) \(KiB\): ([\d.]+)")
_POSIX_TIMES = re.compile(r"real ([\d.]+)\nuser ([\d.]+)\nsys ([\d.]+)\s*\Z")
_RAPL = (
    "for zone in /sys/class/powercap/intel-rapl:*; do read name <$zone/name && read energy <$zone/energy_uj &&"
    " read top <$zone/max_energy_range_uj && echo rapl ${zone##*/}/$name $energy $top; done 2>/dev/null"
)


@dataclass(frozen=True)
class Invocation:
    argv: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)
    entries: Sequence[Placed] = ()
    result_variable: str | None = None
    """The variable through which the program is told to write its results to a file."""
    name: str | None = None
    """What messages call it, if that is not its first word."""
    links: Mapping[str, str] = field(default_factory=dict)
    """Files of the device that a trusted program only reads, by the name that each gets in the folder."""

    @property
    def filling(self) -> str:
        links = [join(["ln", "-s", path, name]) for name, path in self.links.items()]
        return " && ".join(["rm -rf run", "mkdir run", "cd run", *(entry.filling for entry in self.entries), *links])

    @property
    def exports(self) -> str:
        return "".join(f"export {name}={quote(value)}; " for name, value in self.env.items())

    def by_hand(self, folder: str) -> str:
        """Returns a script that runs it as a launch does, with nothing measured."""
        start = f"{{ {self.exports}{join(self.argv)}; }}"
        return f"mkdir -p {quote(folder)} && cd {quote(folder)} && {self.filling} && {start}"


@dataclass(frozen=True)
class Script:
    invocation: Invocation
    folder: str
    timer: Sequence[str]
    deadline_s: float
    energy: Monitor | None
    is_phone: bool

    def text(self) -> str:
        invocation, argv = self.invocation, join(self.invocation.argv)
        # A phone's shell is nearly exempt from the low-memory killer, which would then end the user's apps first.
        as_an_app = "echo 0 >/proc/self/oom_score_adj; " if self.is_phone else ""
        result = f'export {invocation.result_variable}="{RESULT_FILE}"; ' if invocation.result_variable else ""
        start = f'{as_an_app}{invocation.exports}{result}export {MARK}="$work"; exec "$@"'
        capped = f'trap "" XFSZ; ulimit -f {_MAX_BYTES // _BLOCK_BYTES + 1}; exec cat >>"$work/output"'
        steps = [
            f"work={quote(self.folder)}",
            'mkdir -p "$work" && cd "$work" && echo $$ >session && : >output || exit',
            f"timer=$(command -v {quote(self.timer[0])})",
            f'fresh() {{ cd "$work" && {invocation.filling}; }}',
            f'once() {{ ({start}) </dev/null 2>&1; echo $? >"$work/status"; {ending(self.folder)}; }}',
            f"{{ (sleep {math.ceil(self.deadline_s)}; : >late; {self._end_all}) </dev/null >/dev/null 2>&1 & }}",
            f'fresh >>output 2>&1 && : >"$work/began" && once "$timer" {join(self.timer[1:])} {argv} | ({capped})',
            'cd "$work"; [ ! -e result ] || mv result kept',
            *([self._energy_loop(self.energy, argv)] if self.energy else ()),
            self._end_all,
            self._report(),
            'cd /; rm -rf "$work"',
        ]
        return "; ".join(steps)

    def stop(self) -> str:
        """Returns a script with which a second shell ends the launch. Processes may fork as they are being ended."""
        end = ending(self.folder, "$session")
        first = f"read session <{quote(self.folder)}/session && kill -9 -$session"
        return f"session=none; {{ {first}; }} 2>/dev/null; {end}; {end}; rm -rf {quote(self.folder)}"

    @property
    def _end_all(self) -> str:
        return ending(self.folder, "$$")

    def _energy_loop(self, energy: Monitor, argv: str) -> str:
        """A rest, and then the program again and again. /proc/uptime gives the clock of a phone's power trace."""
        mark = f'{{ read now rest </proc/uptime; echo mark $now; {":" if self.is_phone else _RAPL}; }} >>"$work/marks"'
        is_sound = '[ ! -e "$work/late" ] && read status <"$work/status" && [ $status = 0 ]'
        has_time = f"read now rest </proc/uptime && [ $((${{now%.*}}${{now#*.}} - began)) -lt {energy.load_ms // 10} ]"
        again = f"fresh && once {argv} >/dev/null && {is_sound} && runs=$((runs + 1)) && {has_time}"
        load = f"began=${{now%.*}}${{now#*.}} runs=0; while {again}; do :; done"
        last = 'echo runs $runs >>"$work/marks"'
        return f"if {is_sound}; then {mark}; sleep {energy.idle_ms / 1000:g}; {mark}; {load}; {mark}; {last}; fi"

    def _report(self) -> str:
        linked = join(entry.path for entry in self.invocation.entries if entry.is_linked)
        fits = f"[ $(wc -c <%s) -le {_MAX_BYTES} ]"
        parts = {
            "status": "cat status",
            "late": "ls late",
            "written": f"find {linked} -type f -newer began -print -exec rm -f {{}} +" if linked else ":",
            "marks": "cat marks",
            "result": f"[ ! -e kept ] || if {fits % 'kept'}; then cat kept; else is_big=1; fi",
            "output": f"if {fits % 'output'}; then cat output; else tail -c {_TAIL_BYTES} output; is_big=1; fi",
            "big": "echo $is_big",
        }
        sections = "; ".join(f"echo; echo {self._divider} {name}; {command}" for name, command in parts.items())
        return f'cd "$work"; is_big=; {{ {sections}; }} 2>/dev/null'

    @property
    def _divider(self) -> str:
        """No program can guess it by chance."""
        return f"--{self.folder.rpartition('/')[2]}--"

    def read(self, text: str) -> ProgramRun | None:
        """Returns None if the script did not come to its end."""
        pieces = re.split(rf"\n{re.escape(self._divider)} (\w+)\n", text)
        parts = dict(zip(pieces[1::2], pieces[2::2], strict=True))
        if "big" not in parts:
            return None
        output, usage = split_usage(parts["output"])
        status = int(parts["status"]) if parts["status"].strip().isdecimal() else None
        flags = bool(parts["late"].strip()), bool(parts["big"].strip())
        return ProgramRun(status, *flags, output, usage, parts["result"], parts["marks"], parts["written"].strip())


@dataclass(frozen=True)
class ProgramRun:
    status: int | None
    """It is None if the program was never started, or never ended."""
    is_late: bool
    has_said_too_much: bool
    output: str
    """Its stdout and stderr together."""
    usage: dict[str, float]
    """The metrics that every program has."""
    result: str
    marks: str
    """The times and the counters at the edges of the energy windows."""
    written: str
    """The stored files that it has changed through their links. They have been removed."""

    @property
    def tail(self) -> str:
        return "\n".join(self.output[-_TAIL_BYTES:].strip().splitlines()[-20:])


def split_usage(text: str) -> tuple[str, dict[str, float]]:
    """Separates a program's output from the timer's report after it, whose order differs between Androids."""
    if found := _POSIX_TIMES.search(text[-200:]):
        real_s, user_s, system_s = map(float, found.groups())
        return text[: -len(found[0])], {"wall_ms": 1000 * real_s, "cpu_ms": 1000 * (user_s + system_s)}
    last = {one[1] or one[3]: one for one in _TIMES.finditer(text, max(len(text) - _TAIL_BYTES, 0))}
    if len(last) < 4:
        return text, {}
    values = {name: float(one[2] or one[4]) for name, one in last.items()}
    usage = {
        "wall_ms": 1000 * values["Real"],
        "cpu_ms": 1000 * (values["User"] + values["System"]),  # Android 9 and 10 swap the two
        "peak_memory_mb": values["Max RSS"] * 1024 / BYTES_PER_MB,
    }
    return text[: min(one.start() for one in last.values())], usage
