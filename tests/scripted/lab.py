"""A rack of scripted devices, and one run's use of it."""

import shutil
import tempfile
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from phonerack.api import OnDevice, script_origin
from phonerack.devices.inventory import Inventory
from phonerack.errors import DeviceAbsent, HarnessError
from phonerack.gate.gate import Gate
from phonerack.gate.lab import Lab
from phonerack.history.git import merge_base
from phonerack.history.store import History
from phonerack.interfaces.options import Options
from phonerack.kinds import kind_of, load_cases
from phonerack.spec.devices import DevicesFile
from phonerack.spec.runtime import Runtime
from phonerack.verdict.result import place_text
from tests.project import verdict_of
from tests.scripted.clock import FakeClock
from tests.scripted.device import ScriptedDevice

DEVICES = {
    "phone": {"serial": "PHONE"},
    "pool": {"serials": ["FIRST", "SECOND"]},
    "board": {"kind": "linux", "serial": "BOARD"},
    "host": {},
}


class ScriptedInventory(Inventory):
    def __init__(self, file, folder, clock):
        super().__init__(file, folder)
        self._fake_clock = clock
        self._reference = ScriptedDevice("the reference", "host", None, FakeClock())
        self.devices = {
            unit.serial: ScriptedDevice(target.label(unit), target.kind, unit.serial, clock)
            for target in self.everything()
            for unit in target.units
        }

    def link(self, target, unit):
        if self.devices[unit.serial].absent_until_s > self._fake_clock.monotonic():
            raise DeviceAbsent(f"{target.name} (serial {unit.serial}): it is not attached.")

    def answers(self, target, unit, wait_s=0):
        left_s = self.devices[unit.serial].absent_until_s - self._fake_clock.monotonic()
        self._fake_clock.sleep(max(min(left_s, wait_s), 0))
        return left_s <= wait_s

    def this_machine(self, progress=None):
        return self._reference

    def look_at(self, target, unit, progress=None):
        self.link(target, unit)
        return self.devices[unit.serial]


class FolderCommit:
    """Stands in for a merge base: a copy of the project's folder as it was, less the files named `ignored*`."""

    label = "0123456789"

    def __init__(self, root):
        self.root, self._copy = root, Path(tempfile.mkdtemp(dir=root.parent))
        shutil.copytree(root, self._copy, dirs_exist_ok=True)

    def export(self, path):
        copy = self._copy / path.relative_to(self.root) if path.is_relative_to(self.root) else None
        return copy if copy and copy.exists() and not self.is_ignored(path) else None

    def has_changed(self, path):
        copy = self.export(path)
        return bool(copy) and copy.is_file() and copy.read_bytes() != path.read_bytes()

    def renamed_from(self, path):
        return None

    def changed(self):
        return {}

    def is_tracked_now(self, path):
        return not self.is_ignored(path)

    def is_ignored(self, path):
        return path.name.startswith("ignored")


class ScriptedLab:
    """It has the devices `phone`, `board`, `host` and a `pool` of two. `settings` are keys of devices.yaml."""

    def __init__(self, folder, **settings):
        self.folder, self.clock = folder, FakeClock()
        settings["readiness"] = {"settle_s": 0} | settings.get("readiness", {})
        file = DevicesFile.model_validate({"devices": DEVICES} | settings)
        self.inventory = ScriptedInventory(file, folder, self.clock)
        devices = self.inventory.devices
        self.phone, self.board, self.host = devices["PHONE"], devices["BOARD"], devices[None]
        self.pool = devices["FIRST"], devices["SECOND"]
        self.results = []
        self.said = []
        """The lines of progress that the history gave."""
        self.new_run()

    def new_run(self, history=None, allow=(), against=None, **options):
        """As starting pytest again with these flags: what the last run learnt of its devices is forgotten."""
        if history:
            options["history"] = History(
                self.folder / history, options.get("accept", False), self.said.append, self.clock
            )
        if against:
            options["against"] = partial(merge_base, ref=against) if isinstance(against, str) else lambda _: against
            merge_base.cache_clear()  # a new run is a new process
        self._lab = Lab(self.inventory, self.clock)
        self._options = Options(Runtime(), allowed=frozenset(allow), **options)

    def commit(self):
        """Returns the project as it is now, for `new_run(against=...)`."""
        return FolderCommit(self.folder)

    def run_file(self, text=None, device="phone", name="m.slo.yaml"):
        """Runs an SLO file as the plugin would, and returns the results by `case-provider`."""
        if text is not None:
            (self.folder / name).write_text(text)
        (target,) = self.inventory.select(device)
        results = {}
        for case in load_cases(self.folder / name):
            for provider in case.providers(target.kind):
                with closing(Gate(self._lab, target, self._options)) as gate:
                    gate.run(f"{name}::{case.name}[{place_text(device, provider)}]", case, kind_of(case), provider)
                    gate.keep(test_failed=False)
                (results[place_text(case.name, provider)],) = gate.results
        return results

    @contextmanager
    def open(self, device="phone", test="test"):
        """What the `on_device` fixture gives a test of this name."""
        (target,) = self.inventory.select(device)
        with closing(Gate(self._lab, target, self._options)) as gate:
            try:
                yield OnDevice(gate, f"{test}[{device}]", test, script_origin)
            finally:
                with suppress(HarnessError):  # the results then say so
                    gate.keep(test_failed=False)
                self.results += gate.results

    def check(self, model="m.onnx", device="phone", test="test", **keys):
        """The result that one test leaves, whatever its verdict."""
        with self.open(device, test) as on_device:
            verdict_of(on_device.check, model, **keys)
        return self.results[-1]
