"""`phonerack doctor`"""

from __future__ import annotations

import json
from argparse import Namespace

from phonerack.cli.common import chosen_targets, say, show
from phonerack.devices.inventory import Inventory
from phonerack.doctor.bundle import require_writable, write_bundle
from phonerack.doctor.diagnosis import render
from phonerack.doctor.examine import examine
from phonerack.spec.runtime import default_runtime
from phonerack.support.files import checked_output
from phonerack.support.paths import absolute, shown

_ONLY_HOST = "no phone was found, so this machine is examined. A phone needs a data cable and USB debugging."
_BUNDLE_SIGNATURE = rb"(?s)\APK\x03\x04.{26}doctor\.json"  # a zip file whose first member has this name


def run_doctor(args: Namespace) -> int:
    bundle = None if args.output is None else absolute(args.output)
    if bundle:
        require_writable(bundle)
        bundle = checked_output(bundle, _BUNDLE_SIGNATURE)
    runtime, inventory = default_runtime(), Inventory.open(args.devices_file, say)
    targets = chosen_targets(inventory, args.devices, _ONLY_HOST)
    reports = examine(inventory, targets, runtime, progress=say)
    show(
        json.dumps([report.record() for report in reports], indent=2) if args.json else render(reports, inventory.file)
    )
    if bundle:
        write_bundle(bundle, reports, inventory.file)
        say(f"wrote {shown(bundle)}")
    return 1 if any(report.has_failed for report in reports) else 0
