"""`phonerack inspect`"""

from __future__ import annotations

import json
from argparse import Namespace

from phonerack.cli.common import say, show
from phonerack.report.inspection import archive_text, model_text
from phonerack.spec.runtime import default_runtime
from phonerack.subjects.model.apk.libraries import survey
from phonerack.subjects.model.backends.models import find_model, with_signature
from phonerack.subjects.model.inspection import inspect_model
from phonerack.support.files import check_file
from phonerack.support.paths import absolute


def run(args: Namespace) -> int:
    if args.model.lower().endswith((".aar", ".apk")):
        found = survey(absolute(args.model))
        text = archive_text(found)
    else:
        model = with_signature(find_model(args.model, "inspect", progress=say), args.signature, "--signature")
        runtime = default_runtime([] if args.aar is None else [f"aar={args.aar}"], "--aar")
        config = None if args.ops_config is None else absolute(args.ops_config)
        if config:
            check_file(config, "--ops-config: the file", "Write it with `phonerack model required-ops`.")
        found, version_text = inspect_model(model, runtime, config)
        text = model_text(found, version_text)
    show(json.dumps(found, indent=2) if args.json else text)
    return 0
