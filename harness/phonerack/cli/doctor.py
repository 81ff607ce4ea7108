"""`phonerack doctor`"""

from __future__ import annotations

import json
from argparse import Namespace

from phonerack.cli.common import say, show
from phonerack.devices.inventory import Inventory
from phonerack.doctor.bundle import require_writable, write_bundle
from phonerack.doctor.diagnosis import render
from phonerack.doctor.examine import examine
from phonerack.spec.runtime import default_runtime
from phonerack.support.own_files import checked_output
from phonerack.support.paths import absolute, shown

_BUNDLE_SIGNATURE = rb"(?s)\APK\x03\x04.{26}doctor\.json"  # a zip file whose first member has this name


def run(args: Namespace) -> int:
    bundle = None if args.output is None else absolute(args.output)
    if bundle:
        require_writable(bundle)
        bundle = checked_output(bundle, _BUNDLE_SIGNATURE)
    runtime, inventory = default_runtime(), Inventory.open(args.devices_file, say)
    selector = args.devices
    if selector is None and not any(target.is_in_all for target in inventory.everything()):
        say("no phone was found, so this machine is examined. A phone needs a data cable and USB debugging.")
        selector = "host"
    targets = inventory.select("all" if selector is None else selector)
    for note in inventory.notes:
        say(f"note: {note}")
    reports = examine(inventory, targets, runtime, progress=say)
    show(
        json.dumps([report.record() for report in reports], indent=2) if args.json else render(reports, inventory.file)
    )
    if bundle:
        write_bundle(bundle, reports, inventory.file)
        say(f"wrote {shown(bundle)}")
    return 1 if any(report.has_failed for report in reports) else 0
