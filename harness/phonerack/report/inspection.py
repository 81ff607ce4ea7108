"""What `phonerack inspect` found, as text."""

from __future__ import annotations

import textwrap

from phonerack.report.terminal import render_table
from phonerack.spec.backends import row_for_format
from phonerack.spec.metrics import BYTES_PER_MB
from phonerack.support.json_type import Json


def model_text(found: Json, version_text: str) -> str:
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
    title = f"{found['name']}: {found['format']}, {_size(found['size_bytes'])}, {found['precision']} precision"
    return _page(title, sections)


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
