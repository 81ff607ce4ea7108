"""What one launch shows of a device."""

from __future__ import annotations

import re

from phonerack.doctor.checks import Diagnosis
from phonerack.measure.series import LESSER_CPUSETS
from phonerack.spec.metrics import BYTES_PER_MB
from phonerack.subjects.model.protocol.metrics import sample_metrics
from phonerack.subjects.model.protocol.transcript import Samples


def diagnose_unreadable(message: str, denials: str) -> Diagnosis:
    """`denials` has the log's lines in which SELinux refused something in /data/local/tmp."""
    lines = [line[line.index("avc:") :] for line in denials.splitlines() if "avc:" in line]
    evidence = f" SELinux logged: {lines[-1]}" if lines else ""
    return Diagnosis(
        "fail",
        f"apps may not read /data/local/tmp, where models are pushed. Remove its work profile, or use a phone whose"
        f" SELinux policy is not hardened. The runner said: {message}.{evidence}",
    )


def diagnose_front(samples: Samples, is_from_dark: bool = False, miui_op: str = "") -> Diagnosis:
    """`miui_op` is what `appops` says of Xiaomi's permission to start an activity from the background."""
    when = "with the screen off, " if is_from_dark else ""
    fix = "Turn on the developer option 'Stay awake'." if is_from_dark else "Leave its screen alone."
    if not samples.in_front:
        return Diagnosis(
            "fail",
            f"{when}the runner was not the top app throughout its launch. {fix} Let the runner show windows from the"
            " background and over the lock screen.",
        )
    cpuset = samples.cpuset or None
    if cpuset in LESSER_CPUSETS:
        return Diagnosis(
            "warn",
            f"{when}the runner is in front, but in the cpuset {cpuset} and not /top-app, so it may lack the biggest"
            " cores. Turn off the phone's power saving for the app 'phonerack runner'.",
        )
    focus_ns = samples.as_sent.get("focus_ns")
    took = "" if focus_ns is None else f" in {focus_ns / 1e9:.2f} s"
    if re.search(r"MIUIOP\(\d+\): ignore", miui_op):
        return Diagnosis(
            "warn",
            f"MIUI denied the activity, so the shell had to start it, and it came to the front{took}. Tests still run."
            " To save that wait, turn on the developer option 'USB debugging (Security settings)', and run again.",
        )
    facts = {"cpuset": cpuset, "cores": samples.cpus_allowed or None, "priority": samples.as_sent.get("priority")}
    known = ", ".join(f"{name} {value}" for name, value in facts.items() if value is not None)
    return Diagnosis("ok", f"{when}the runner came to the front{took}{f' ({known})' if known else ''}.")


def diagnose_memory(samples: Samples) -> Diagnosis:
    if not samples.peak_rss_bytes:
        return Diagnosis("fail", "the runner cannot read its own memory use. Set no limits on memory for this device.")
    peak = f"a tiny model peaks at {sample_metrics(samples)['peak_memory_mb']:.0f} MB"
    advice = "so no lower limit on peak_memory_mb can pass"
    if not samples.rss_before_runtime_bytes:
        return Diagnosis("ok", f"{peak}, {advice}.")
    floor_mb = samples.rss_before_runtime_bytes / BYTES_PER_MB
    floor = f"the memory floor is {floor_mb:.0f} MB before the runtime loads"
    return Diagnosis("ok", f"{floor}, and {peak}, {advice}. A limit on model_memory_mb leaves the floor out.")
