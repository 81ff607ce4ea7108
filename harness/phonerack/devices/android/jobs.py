"""Detached jobs on a phone: launches that its runner makes by itself, and keeps until they are collected.

PROTOCOL.md has the files. A job's marker is all that tells other runs, of any host, to leave it alone.
"""

from __future__ import annotations

import json
import re
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, replace

from phonerack.devices.android.install import PACKAGE_PREFIX, ROOT
from phonerack.devices.base import JOB_FORMAT, Job, Jobs, Marker
from phonerack.devices.charging import Charger
from phonerack.devices.remote.lease import Lease
from phonerack.devices.remote.link import Link
from phonerack.errors import DeviceError, DeviceFault, DeviceTimeout, JobAway
from phonerack.support.progress import Progress

_ACTIVITY = "dev.phonerack.app.JobsActivity"
_BOOT = "cat /proc/sys/kernel/random/boot_id"
_DOUBTED = "phonerack: the job is doubted"
_POLL_S, _MAX_POLL_S = 1.0, 30.0
_STALLED_S = 10  # without a launch's process
_SLACK_S = 15  # for each launch's process to start
_USUAL_LAUNCH_S = 10
_READ_TIMEOUT_S = 600
_KEPT_COLLECTED = 10  # for the launcher's list


def poll_s(waited_s: float, finished: int, launches: int) -> float:
    """Returns the time to the next look: half of what the job has left, because a look disturbs the timed runs."""
    launch_s = waited_s / (finished + 1)
    return min(max(launch_s * (launches - finished) / 2, _POLL_S), _MAX_POLL_S)


class PhoneJobs(Jobs):
    def __init__(self, link: Link, lease: Lease, api_level: int, charger: Charger | None, progress: Progress) -> None:
        self._link, self._lease, self._api_level, self._progress = link, lease, api_level, progress
        self._charger, self.is_unplugged_by_hand = charger, charger is None
        self.folder = f"{ROOT}/jobs"
        self.uncollected = {}
        self._has_released_doubted_job = False

    def look(self) -> None:
        """Finds the jobs that are not collected, and waits for any that is running."""
        files = f"{self.folder}/*.running {self.folder}/*.ended"
        listing = self._link.shell(
            f'for f in {files}; do [ ! -e $f ] || {{ echo -n "$f "; cat $f; }}; done', "looking for jobs"
        )
        markers = [self._marker(*found) for found in re.findall(r"^(\S+) (.*)$", listing.stdout, re.MULTILINE)]
        self.uncollected = {marker.name: marker for marker in markers}
        for marker in filter(lambda marker: marker.is_running, markers):
            self._wait(marker)

    def run(self, job: Job) -> Marker:
        marker, started = self._start(job), time.monotonic()
        charger = self._charger if job.needs_battery else None
        with charger.stopped(self._progress) if charger else nullcontext():
            try:
                self._wait(marker)
            except JobAway:
                if charger:  # the hub cuts data too, so only the clock can say when to turn it on again
                    left_s = max(started + job.waits_s + _USUAL_LAUNCH_S * marker.launches - time.monotonic(), 0)
                    self._progress(f"waiting {left_s:.0f} s for the job to end, before its charging resumes")
                    time.sleep(left_s)
                raise
        return marker

    def lines_of(self, marker: Marker, index: int) -> list[str]:
        """Returns the whole lines that one launch wrote, whether or not it came to its end."""
        script = f"cat {marker.results}/{index}.jsonl 2>/dev/null || cat {marker.results}/{index}.part"
        return self._link.shell(script, "collecting a job", _READ_TIMEOUT_S).stdout.split("\n")[:-1]

    def release(self, marker: Marker) -> None:
        """The job's own file stays for a while, so that the launcher can list it."""
        base = f"{self.folder}/{marker.name}"
        old = f"for f in $(ls -t {self.folder}/*.json | tail -n +{_KEPT_COLLECTED + 1})"
        prune = f"{old}; do [ -e ${{f%json}}ended ] || [ -e ${{f%json}}running ] || rm $f; done"
        remove = f"rm -rf {base}.running {base}.ended {base}.doubted {marker.results}"
        said = self._guarded(f"[ ! -e {base}.doubted ] || echo {_DOUBTED}; {remove}; {prune}", "tidying up")
        self._has_released_doubted_job |= _DOUBTED in said
        self.uncollected.pop(marker.name, None)

    def doubt(self, files: Collection[str] = (), package: str | None = None) -> None:
        """Marks the uncollected jobs that used something damaged, because it is replaced before they are judged."""
        marks = [
            f": >{self.folder}/{marker.name}.doubted"
            for marker in self.uncollected.values()
            if marker.package == package or set(marker.files) & set(files)
        ]
        if marks:
            self._guarded("; ".join(marks), "marking its jobs")

    def take_doubt(self) -> bool:
        """Whether such a job was collected since the last call."""
        had_doubt, self._has_released_doubted_job = self._has_released_doubted_job, False
        return had_doubt

    def clock(self) -> tuple[int, str]:
        now, boot = self._link.ask("reading its clock", "date +%s", _BOOT)
        if not now.strip().isdecimal():
            raise DeviceFault(f"{self._link.name} did not tell the time: {now[-200:]}. Check its connection.")
        return int(now), boot.strip()

    def _start(self, job: Job) -> Marker:
        now_s, boot = self.clock()
        name, package, count, run = job.name, job.package, len(job.launches), uuid.uuid4().hex
        place = f"media/{package}" if self._api_level >= 29 else f"data/{package}/files"
        results, until_s = f"/sdcard/Android/{place}/{run}", now_s + job.deadline_s + _SLACK_S * count
        marker = Marker(name, job.title, package, run, results, count, job.load_ms, job.files, now_s, until_s, boot)
        content = {"format": JOB_FORMAT, "title": job.title, "package": package, "run": run, "launches": job.launches}
        base = f"{self.folder}/{name}"
        write = f"mkdir -p {self.folder} && chmod 755 {self.folder}"
        write += f" && cat >{base}.new && chmod 644 {base}.new && mv {base}.new"
        self._guarded(f"{write} {base}.json", "staging a job", json.dumps(content).encode())
        start = f"am force-stop {package}; am start --activity-clear-task -n {package}/{_ACTIVITY} -e job {name}"
        with self._leaving(marker, until_s - now_s):
            self.uncollected[name] = marker
            said = self._guarded(
                f"{write} {base}.running && {start}", "starting a job", json.dumps(asdict(marker)).encode() + b"\n"
            )
        if "Error" in said or "Starting" not in said:
            self.release(marker)
            raise DeviceFault(
                f"{self._link.name}: the job did not start. Unlock the phone once. It said: {said[-400:]}"
            )
        return marker

    def _wait(self, marker: Marker) -> None:
        """Waits until the job has ended, in whatever way. Raises JobAway."""
        left_s, seen, started = marker.until_s - marker.began_s, -1, time.monotonic()
        idle_since: float | None = None
        commands = f"find {marker.results} -type f -size +0", f"pidof {marker.package}:launch", "date +%s"
        while True:
            with self._leaving(marker, left_s):
                listing, process, now = self._link.ask("running a job", *commands)
            count = listing.count(".jsonl")
            left_s = min(left_s, marker.until_s - int(now)) if now.strip().isdecimal() else left_s
            idle_since = None if process.strip() or count != seen else idle_since or time.monotonic()
            patience_s = 2 * _POLL_S if ".part" in listing else _STALLED_S  # a launch that wrote something has died
            if count >= marker.launches or left_s < 0 or (idle_since and time.monotonic() - idle_since > patience_s):
                break
            if count != seen:
                self._progress(f"detached job {marker.title}: launch {count + 1} of {marker.launches}")
            seen = count
            time.sleep(poll_s(time.monotonic() - started, count, marker.launches) if process.strip() else _POLL_S)
        base = f"{self.folder}/{marker.name}"
        self._guarded(f"mv {base}.running {base}.ended; am force-stop {marker.package}", "ending a job")
        self.uncollected[marker.name] = replace(marker, is_running=False)

    def _guarded(self, script: str, doing: str, stdin: bytes = b"") -> str:
        return self._lease.guarded(script, doing, 60, stdin).text

    @contextmanager
    def _leaving(self, marker: Marker, left_s: float) -> Iterator[None]:
        try:
            yield
        except (DeviceError, DeviceTimeout):
            raise JobAway(
                f"{self._link.name} left adb during the detached job {marker.title}, and did not come back in time."
                " Its results stay on the phone: plug it in, and run that test again.",
                left_s,
            ) from None

    def _marker(self, path: str, text: str) -> Marker:
        try:
            fields = json.loads(text)
            marker = Marker(**{name: fields[name] for name in Marker.__dataclass_fields__})
            words = f"{marker.name} {marker.package} {marker.results}"  # they go into commands
            if (
                re.fullmatch(rf"\w+ {PACKAGE_PREFIX}\w+ /sdcard/Android/[\w./]+/\w{{32}}", words)
                and marker.format == JOB_FORMAT
            ):
                return replace(marker, is_running=path.endswith(".running"))
        except (ValueError, KeyError, TypeError):
            pass
        raise DeviceError(
            f"{self._link.name} has a detached job that this version cannot read. Collect it with the version that"
            f" staged it, or give it up: adb shell rm {path}"
        )
