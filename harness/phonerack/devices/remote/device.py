"""What phones and boards have in common: they are leased, and files are pushed to them."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from shlex import join, quote

from phonerack.devices.base import GRACE_S, Device, StoredFile
from phonerack.devices.processes import ending
from phonerack.devices.remote.lease import Lease
from phonerack.devices.remote.link import Link
from phonerack.devices.remote.storage import Spare, Storage
from phonerack.errors import DeviceFault
from phonerack.spec.devices import DevicesFile
from phonerack.spec.metrics import BYTES_PER_MB
from phonerack.support.cache import file_sha256
from phonerack.support.process import Exited
from phonerack.support.progress import Progress

_ROUNDING_MB = 1
_TIDY_S = 120
_MAX_BATCH_MB = 256


class Remote(Device):
    """A device that is reached over a link."""

    def __init__(self, link: Link, root: str, file: DevicesFile, token: str, progress: Progress) -> None:
        self.name, self.serial = link.name, link.address
        self.link, self._file, self.progress = link, file, progress
        self.storage = Storage(link, root, file.max_stored_mb, progress)
        self.lease = Lease(link, root, token)
        self.max_batch_bytes = min(_MAX_BATCH_MB, file.max_stored_mb / 4) * BYTES_PER_MB

    @contextmanager
    def leased(self) -> Iterator[None]:
        with self.lease.held(self._file.lease_wait_s, self.progress) as was_abandoned:
            self._await_jobs()
            if was_abandoned:
                root, stop = quote(self.storage.root), f"{ending(self.work_folder())}; {self._stop_runners()}"
                self.link.shell(f"{stop}; rm -rf {root}/partial {root}/request-* {root}/work", "tidying up", _TIDY_S)
            yield

    def work_folder(self) -> str:
        return f"{self.storage.root}/work"

    def shell(self, script: str, doing: str, timeout_s: float) -> Exited:
        return self.lease.guarded(script, doing, timeout_s, b"")

    def by_hand(self, script: str) -> str:
        return self.link.command(script)

    def store(self, files: Sequence[StoredFile]) -> tuple[list[str], int]:
        return self.storage.store(files)

    def remove_damaged(self, files: Sequence[StoredFile]) -> list[StoredFile]:
        return self.storage.remove_damaged(files)

    def make_room(self, wanted_mb: float) -> bool:
        spares = self._spares()
        if sum(spare.size_mb for spare in spares) < wanted_mb:
            return False  # they would only have to be pushed again, once somebody has freed the space
        self.storage.evict(spares, wanted_mb + _ROUNDING_MB)
        return True

    def release_files(self) -> None:
        self.storage.release()

    def run_tool(self, program: Path, arguments: list[str], timeout_s: float) -> str:
        name = f"{file_sha256(program)}/tool"
        self.storage.remove_damaged([StoredFile(name, program, program.name)])
        self.storage.ensure({name: program})
        path = self.storage.path(name)
        script = f"chmod 755 {quote(path)} && timeout {math.ceil(timeout_s)} {join([path, *arguments])} 2>&1 </dev/null"
        return self.lease.guarded(script, f"running {program.name}", timeout_s + GRACE_S, b"").stdout

    def clean(self) -> None:
        """Removes all that any run put on it."""
        done = self.link.shell(f"rm -rf {quote(self.storage.root)}", "being cleaned", 300)
        if done.status:
            raise DeviceFault(f"{self.name} could not be cleaned: {done.text[-300:]}")

    def _spares(self) -> list[Spare]:
        """Returns what may be removed to make room, in the order in which it should go."""
        return self.storage.spares()

    def _await_jobs(self) -> None:
        """Lets a detached job end, which outlives the lease of the run that staged it."""

    @abstractmethod
    def _stop_runners(self) -> str:
        """A command that ends every runner on it, whoever started it."""
