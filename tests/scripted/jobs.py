"""A scripted phone's detached jobs, which it keeps in memory."""

from phonerack.devices.base import Jobs, Marker
from phonerack.errors import HarnessError, JobAway
from phonerack.subjects.model.protocol.transcript import Transcript


class ScriptedJobs(Jobs):
    def __init__(self, device):
        self._device = device
        self.uncollected = {}
        self.staged = {}
        """The requests of every job that was ever staged, by its name."""
        self.leaves_for_s = 0
        """How long the phone is off adb during its next job."""
        self.transcripts = {}

    def run(self, job):
        (now_s, boot), name, title, requests = self.clock(), job.name, job.title, job.launches
        marker = Marker(name, title, job.package, "run", "results", len(requests), job.load_ms, [], now_s, now_s, boot)
        self.transcripts[name] = list(map(self._launch, requests))
        self.uncollected[name], self.staged[name] = marker, requests
        away_s, self.leaves_for_s = self.leaves_for_s, 0
        if away_s:
            self._device.absent_until_s = self._device.clock.monotonic() + away_s
            raise JobAway(f"{self._device.name} left adb during the detached job {title}.", left_s=60)
        return marker

    def hold(self, marker, launches):
        """Gives the phone a job that has ended, from the fields of its marker and the lines of each launch."""
        self.uncollected[marker["name"]] = Marker(**marker)
        transcripts = self.transcripts[marker["name"]] = [Transcript(self._device.name) for _ in launches]
        for transcript, lines in zip(transcripts, launches, strict=True):
            for line in lines:
                transcript.feed(line)

    def release(self, marker):
        del self.uncollected[marker.name]

    def clock(self):
        return int(self._device.clock.monotonic()), "boot-1"

    def _launch(self, request):
        try:
            transcript = self._device.launch(request)
        except HarnessError:  # the job was stopped before this launch was over
            return None
        if transcript.result and "error" not in transcript.result:
            sample = {"level_percent": 80, "temperature_c": 30.0, "voltage_mv": 4000, "thermal_status": 0}
            transcript.result |= {"before": sample, "after": sample, "began_unix_ms": 0, "ended_unix_ms": 1000}
        return transcript
