"""Makes a page that is one file, needs no network, and can run no script but its own."""

from __future__ import annotations

import base64
import hashlib
import importlib.util
import json
from collections.abc import Sequence
from pathlib import Path

import jinja2

from phonerack.errors import Unavailable
from phonerack.support.json_type import Json
from phonerack.verdict.numbers import number_text

PARTS = Path(__file__).parent / "page_parts"


def document(template: Path, styles: Sequence[Path], scripts: Sequence[Path], data: Json, **values: object) -> bytes:
    """Fills a template that includes head.html. The scripts find `data` in the element of that id."""
    code = [_chart_library(), _joined(scripts).encode()]
    hashes = (base64.b64encode(hashlib.sha256(script).digest()).decode() for script in code)
    loader = jinja2.FileSystemLoader([template.parent, PARTS])
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True, optimized=False
    )
    environment.filters["number"] = number_text
    markup = environment.get_template(template.name).render(
        style=_joined(styles),
        # Without a "<", nothing in it can end its element.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        allowed_scripts=" ".join(f"'sha256-{digest}'" for digest in hashes),
        **values,
    )
    # The scripts stay out of the template: passing their 5 MB through it takes longer than all the rest.
    tags = (b"<script>%b</script>" % script for script in code)
    return b"\n".join([markup.encode(errors="replace"), *tags, b"</body>\n</html>"])


def _joined(paths: Sequence[Path]) -> str:
    return "\n".join(path.read_text(encoding="utf-8") for path in paths)


def _chart_library() -> bytes:
    package = importlib.util.find_spec("plotly")  # not imported: only its script is wanted
    if package is None or package.origin is None:
        raise Unavailable("report.html needs the package plotly. Install it with pip.")
    return (Path(package.origin).parent / "package_data" / "plotly.min.js").read_bytes()
