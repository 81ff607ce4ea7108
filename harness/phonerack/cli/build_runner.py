"""`phonerack build-runner`"""

from __future__ import annotations

import re
import shutil
from argparse import Namespace

from phonerack.cli.common import say, show
from phonerack.cli.inspect import archive_text
from phonerack.errors import InputError
from phonerack.spec.backends import row_for_runtime_key
from phonerack.spec.runtime import APK_LABEL, default_runtime
from phonerack.subjects.model.apk.libraries import survey
from phonerack.subjects.model.apk.runner_apk import runner_apk
from phonerack.subjects.model.backends.models import backend_for
from phonerack.subjects.model.backends.onnxruntime.qnn import QNN_PLUGINS
from phonerack.support.cache import replacing
from phonerack.support.files import checked_output
from phonerack.support.paths import absolute, shown

_RUNNER_SIGNATURE = rb"(?s)PK\x01\x02.{42}" + re.escape(APK_LABEL).encode()  # a zip file that lists our label


def run_build_runner(args: Namespace) -> int:
    settings = [f"plugins={name}" for name in (*args.plugin, *(QNN_PLUGINS if args.qnn else ()))]
    settings += [] if args.aar is None else [f"aar={args.aar}"]
    if args.litert is not None and settings:
        raise InputError("--litert: an APK has one runtime, and the other flags are ONNX Runtime's. Build two.")
    runtime = default_runtime(settings + [f"litert={name}" for name in args.litert or ()], "build-runner")
    target = absolute(args.output) if args.output else None
    if target and (target.is_dir() or str(target) in (runtime.aar, *runtime.litert, *runtime.plugins)):
        raise InputError(f"-o: {shown(target)} is a folder, or the AAR itself. Name a file such as runner.apk.")
    if target:
        target.parent.mkdir(parents=True, exist_ok=True)
        target = checked_output(target, _RUNNER_SIGNATURE)
    key = "aar" if args.litert is None else "litert"  # each flag is named after the `runtime` key that it sets
    apk = runner_apk(backend_for(row_for_runtime_key(key)), runtime, say)
    if target:
        with replacing(target) as partial:
            shutil.copyfile(apk.path, partial)
    say(f"package {apk.package}\n{archive_text(survey(apk.path))}")
    show(shown(target or apk.path))
    return 0
