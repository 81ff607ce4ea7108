"""Checks of the device itself, which need no runner: its shell, and whether it is ready."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from phonerack.devices.android.dumps import parse_getprop
from phonerack.devices.android.install import PACKAGE_PREFIX
from phonerack.devices.state import State
from phonerack.doctor.diagnosis import Diagnosis
from phonerack.doctor.probed_device import ProbedDevice
from phonerack.measure.readiness import passes_with_time, problems_before
from phonerack.spec.devices import Readiness

_APPLETS = "cat chmod date df du flock grep ls md5sum mkdir mv rm stat tail timeout touch"
_PROGRAMS = {
    "android": f"{_APPLETS} am cmd dumpsys find getprop logcat pidof pm settings",
    "linux": f"{_APPLETS} pkill uname",
}


@dataclass(frozen=True)
class AndroidAnswers:
    build_type: str
    selinux: str
    current_user: str
    package_listing: str
    """What `pm list packages` printed when it was given no user."""


def shell(probed: ProbedDevice) -> Diagnosis:
    kind = probed.device.kind
    folder = "/data/local/tmp" if kind == "android" else '"${HOME:-/var/tmp}"'
    racer = f"( flock 0; echo in; sleep 0.3; echo out ) <{folder}"
    found, race = probed.ask(
        "trying its shell",
        f"for name in {_PROGRAMS[kind]}; do ! command -v $name >/dev/null || echo $name; done",
        f"{racer} & {racer}; wait",
    )
    missing = [name for name in _PROGRAMS[kind].split() if name not in found.split()]
    return diagnose_shell(missing, race, _android_answers(probed) if kind == "android" else None)


def _android_answers(probed: ProbedDevice) -> AndroidAnswers:
    getprop, selinux, user, packages, _ = probed.ask(
        "describing its system",
        "getprop",
        "getenforce",
        "am get-current-user",
        f"pm list packages {PACKAGE_PREFIX}",
        "pm list users",  # only for a bug report
    )
    return AndroidAnswers(parse_getprop(getprop).get("ro.build.type", ""), selinux, user, packages)


def diagnose_shell(missing: Sequence[str], race: str, android: AndroidAnswers | None) -> Diagnosis:
    """`race` is what two processes printed as each went in and out of one lock."""
    if missing:
        fix = "Use a stock build of Android 7 or newer." if android else "Install its packages for them."
        return Diagnosis("fail", f"its shell lacks {', '.join(missing)}. {fix}")
    if race.split() != ["in", "out", "in", "out"]:
        return Diagnosis(
            "fail",
            f"two racing flocks did not take turns ({race or 'they printed nothing'}), so its lease cannot keep two"
            " runs apart. Let only one run use it at a time.",
        )
    works = "every command that tests need is there, and flock holds."
    if android is None:
        return Diagnosis("ok", works)
    if not android.current_user.isdecimal():
        said = android.current_user or "nothing"
        return Diagnosis("fail", f"`am get-current-user` said: {said}. Let it finish booting, and unlock it once.")
    if warnings := _android_warnings(android):
        return Diagnosis("warn", " And ".join(warnings))
    selinux = android.selinux.lower() if android.selinux.isalpha() else "of unknown mode"
    return Diagnosis("ok", f"the build type is {android.build_type or 'unknown'}, SELinux is {selinux}, {works}")


def _android_warnings(android: AndroidAnswers) -> list[str]:
    warnings = []
    if closed := re.search(r"permission to access user (\d+)", android.package_listing):
        warnings.append(
            f"user {closed[1]} is closed to the shell, as a Secure Folder or a work profile is. Tests still run. Give"
            f" your own `pm` commands `--user {android.current_user}`, or remove that profile."
        )
    if android.current_user != "0":
        warnings.append(
            f"the current user is {android.current_user}, and the shell can read detached jobs' results only for"
            " user 0. Run `adb shell am switch-user 0`."
        )
    if android.build_type == "eng":
        warnings.append("it runs an eng build, which is slower than what users have. Flash a user build.")
    return warnings


def readiness(probed: ProbedDevice) -> Diagnosis:
    if probed.device.kind == "android":  # only for a bug report
        probed.ask("reporting its state", "dumpsys battery", "dumpsys thermalservice", "cat /proc/cpuinfo")
    state = probed.device.state()
    probed.answers.append({"state": asdict(state)})
    return diagnose_readiness(state, probed.readiness)


def diagnose_readiness(state: State, limits: Readiness) -> Diagnosis:
    if problems := list(problems_before(state, limits)):
        is_passing = all(passes_with_time(problem, state) for problem in problems)
        return Diagnosis("warn" if is_passing else "fail", " And ".join(map(str, problems)))
    readings = (
        ("battery {:.0f} %", state.battery.level_percent),
        ("skin {:.1f} C", state.thermal.skin_c),
        ("thermal status {}", state.thermal.status),
        ("{:.0f} MB free", state.free_mb),
    )
    known = [text.format(value) for text, value in readings if value is not None]
    if not known:
        return Diagnosis("fail", "it reports no battery, temperature or free space. Restart it.")
    return Diagnosis("ok", f"it is ready: {', '.join(known)}.")
