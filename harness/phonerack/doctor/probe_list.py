"""The probes, in the order in which they run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from phonerack.doctor.checks import Diagnosis
from phonerack.doctor.exam import Exam
from phonerack.doctor.probes import drills, energy, install, job, launches, load, providers, system
from phonerack.spec.devices import KINDS

_PHONES = ("android",)
_REMOTE = ("android", "linux")
_LAUNCHES = ("install", "files", "front")


@dataclass(frozen=True)
class Probe:
    id: str
    """The id of its check, which is stable."""
    run: Callable[[Exam], Diagnosis]
    kinds: tuple[str, ...]
    needs: tuple[str, ...] = ()
    """It is skipped if one of these earlier checks failed."""


PROBES = (
    Probe("shell", system.shell, _REMOTE),
    Probe("readiness", system.readiness, _REMOTE),
    Probe("install", install.install, KINDS),
    Probe("compiled", install.compiled, _PHONES, ("install",)),
    Probe("files", launches.files, KINDS, ("install",)),
    Probe("front", launches.front, _PHONES, ("files",)),
    Probe("memory", launches.memory, KINDS, _LAUNCHES),
    # These two come early, while the phone is as cool as it was found.
    Probe("boost", load.boost, _PHONES, _LAUNCHES),
    Probe("noise", launches.noise, KINDS, _LAUNCHES),
    Probe("energy", energy.energy, KINDS, _LAUNCHES),
    Probe("transfer", launches.transfer, KINDS, _LAUNCHES),
    Probe("log", drills.log, _PHONES, ("install",)),
    Probe("trace", drills.trace, _PHONES, ("install",)),
    Probe("crashes", drills.crashes, _PHONES, ("install",)),
    Probe("job", job.job, _PHONES, _LAUNCHES),
    Probe("providers", providers.providers, KINDS, _LAUNCHES),
    Probe("heat", load.heat, _PHONES, _LAUNCHES),
    # This comes last, because it locks a phone that has a screen lock.
    Probe("screen-off", launches.screen_off, _PHONES, _LAUNCHES),
)
