"""`phonerack inspect`: what is in a model or an archive, as text or JSON."""

from __future__ import annotations

import json
import textwrap
from argparse import Namespace

from phonerack.cli.common import say, show
from phonerack.report.terminal import render_table
from phonerack.spec.backends import row_for_format
from phonerack.spec.metrics import BYTES_PER_MB
from phonerack.spec.runtime import default_runtime
from phonerack.subjects.gguf import tools as gguf_tools
from phonerack.subjects.gguf.keys import is_gguf
from phonerack.subjects.gguf.models import find_gguf
from phonerack.subjects.model.apk.libraries import survey
from phonerack.subjects.model.backends.models import find_model, with_signature
from phonerack.subjects.model.inspection import inspect_model
from phonerack.support.files import check_file
from phonerack.support.json_type import Json
from phonerack.support.paths import absolute


def run_inspect(args: Namespace) -> int:
    if args.model.lower().endswith((".aar", ".apk")):
        found = survey(absolute(args.model))
        text = archive_text(found)
    elif is_gguf(args.model):
        found = gguf_tools.inspected(find_gguf(args.model, "inspect", progress=say))
        text = _page(_title(found), gguf_tools.sections(found))
    else:
        model = with_signature(find_model(args.model, "inspect", progress=say), args.signature, "--signature")
        runtime = default_runtime([] if args.aar is None else [f"aar={args.aar}"], "--aar")
        config = None if args.ops_config is None else absolute(args.ops_config)
        if config:
            check_file(config, "--ops-config: the file", "Write it with `phonerack model required-ops`.")
        found, version_text = inspect_model(model, runtime, config)
        text = _model_text(found, version_text)
    show(json.dumps(found, indent=2) if args.json else text)
    return 0


def _model_text(found: Json, version_text: str) -> str:
    runtimes = [
        f"{where}: {row_for_format(found['format']).title} {runtime['version'] or 'of an unknown release'}"
        + (
            f", up to IR {runtime['max_ir_version']} and opset {runtime['max_opset']}"
            if runtime.get("max_opset")
            else ""
        )
        for where, runtime in found["runtimes"].items()
    ]
    sections = {
        "signatures": [f"{key} (shown here)" if key == found["signature"] else key for key in found["signatures"]],
        "inputs": list(map(_value, found["inputs"])),
        "outputs": list(map(_value, found["outputs"])),
        "versions": [f"model: {version_text}", *runtimes],
        f"operators ({sum(found['operators'].values())} nodes)": [_counts(found["operators"])],
        "providers (an estimate)": [_provider(*pair) for pair in found["providers"].items()],
        "reduced build": ["it has every operator"] if found["reduced_build_lacks"] == [] else [],
        "external data": [f"{name}: {_size(size)}" for name, size in found["external_data"].items()],
        "constant outputs, copied on every run": [
            f"{n}: {_size(size)}" for n, size in found["constant_outputs"].items()
        ],
        "problems": found["problems"],
        "advice": found["advice"],
    }
    return _page(_title(found), sections)


def _title(found: Json) -> str:
    return f"{found['name']}: {found['format']}, {_size(found['size_bytes'])}, {found['precision']} precision"


def archive_text(found: Json) -> str:
    rows = [
        [abi, _size(one["size_bytes"]), _beside_stock(one), _alignment(one["libraries"])]
        for abi, one in found["abis"].items()
    ]
    table = render_table(("ABI",), ("libraries", "stock", "alignment"), rows) if rows else "it has no native libraries"
    return "\n".join([table, *(f"warning: {problem}" for problem in found["problems"])])


def _page(title: str, sections: dict[str, list[str]]) -> str:
    parts = [title]
    for name, lines in filter(lambda section: section[1], sections.items()):
        wrapped = (textwrap.fill(line, 118, initial_indent="  ", subsequent_indent="    ") for line in lines)
        parts.append("\n".join([name, *wrapped]))
    # A name in a model must not be able to steer the terminal.
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in "\n\n".join(parts))


def _value(value: Json) -> str:
    sizes = ("?" if size is None else str(size) for size in value["shape"] or ())
    name = f"{value['signature_name']} (the tensor {value['name']})" if "signature_name" in value else value["name"]
    text = f"{name}: {value['type']}" + ("" if value["shape"] is None else f"[{', '.join(sizes)}]")
    return text + (f", scale {value['scale']:g}, zero point {value['zero_point']}" if "scale" in value else "")


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.items())


def _provider(name: str, one: Json) -> str:
    partitions = f" in {one['partitions']} partition{'s' * (one['partitions'] > 1)}" if one["partitions"] else ""
    lacks = f". It lacks {_counts(one['lacks'])}" if one["lacks"] else ""
    return f"{name}: {one['supported_nodes']} of {one['nodes']} nodes{partitions}{lacks}"


def _size(size_bytes: int | None) -> str:
    if size_bytes is None:
        return "of unknown size"
    return f"{size_bytes / BYTES_PER_MB:.1f} MB" if size_bytes >= 100_000 else f"{size_bytes} bytes"


def _beside_stock(abi: Json) -> str:
    stock = abi["stock_size_bytes"]
    return f"{_size(stock)} ({abi['size_bytes'] / stock - 1:+.0%})" if stock else "-"


def _alignment(libraries: list[Json]) -> str:
    least = min(filter(None, (library["alignment_bytes"] for library in libraries)), default=0)
    return f"{least // 1024} KB" if least else "-"
