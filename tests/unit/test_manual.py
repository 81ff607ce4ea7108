"""The manual against the code: its tables name what exists and all of it, its examples load, and its links resolve."""

from __future__ import annotations

import argparse
import re
import textwrap
from pathlib import Path
from urllib.parse import unquote

import pytest
import yaml

from phonerack.cli import _parser
from phonerack.kinds import all_keys, load_cases
from phonerack.plugin import pytest_addoption
from phonerack.spec.devices import Charging, DeviceKeys, DevicesFile, Readiness, load_devices_file
from phonerack.spec.metrics import METRICS
from phonerack.spec.slo_keys import SloKeys
from phonerack.subjects.command.keys import CommandKeys
from phonerack.subjects.instrument.keys import Instrumentation
from phonerack.subjects.model.keys.test import ModelKeys
from phonerack.subjects.model.keys.work import OtherKeys

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
FENCE = re.compile(r"^(?P<indent> *)```(?P<language>\w*)\n(?P<text>.*?)^(?P=indent)```$", re.MULTILINE | re.DOTALL)
FLAG = re.compile(r"(?<![\w-])--?[a-z][a-z-]*")


def prose(page: Path) -> str:
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def code_spans(text: str) -> list[str]:
    return re.findall(r"`([^`\n]+)`", text)


def first_column(page: str, heading: str) -> list[str]:
    """Returns the code spans in the first column of each table of the page whose first heading is this one."""
    spans = []
    for table in re.findall(r"(?:^\|.*\n)+", prose(DOCS / page), re.MULTILINE):
        first, _, *cells = (re.split(r"(?<!\\)\|", row)[1].strip() for row in table.splitlines())
        if first == heading:
            spans += code_spans(" ".join(cells))
    return spans


def test_the_manual_stays_short():
    assert len(PAGES) <= 22
    assert sum(len(page.read_text(encoding="utf-8").split()) for page in PAGES) <= 35_000


def test_the_readme_links_to_each_page():
    assert set(re.findall(r"\]\(docs/([\w/-]+\.md)", prose(ROOT / "README.md"))) == {
        page.relative_to(DOCS).as_posix() for page in DOCS.rglob("*.md")
    }


def test_the_table_of_slo_keys_has_each_key_once():
    assert sorted(first_column("gates.md", "Key")) == sorted({*ModelKeys.model_fields, "cases", "extends"})


def test_the_page_on_programs_has_each_of_their_keys():
    own = {*CommandKeys.model_fields, *Instrumentation.model_fields} - SloKeys.model_fields.keys()
    assert set(first_column("programs.md", "Key")) >= own


def test_the_table_of_alongside_has_each_key_of_an_entry_once():
    assert sorted(first_column("real-time.md", "Keys")) == sorted(OtherKeys.model_fields)


def test_the_table_of_metrics_has_each_metric_once():
    assert sorted(first_column("measuring.md", "Metric")) == sorted(METRICS)


def test_the_table_of_readiness_has_the_real_defaults():
    documented = dict(re.findall(r"^\| `(\w+)` \| `?([\w.]+)`? \|", prose(DOCS / "devices.md"), re.MULTILINE))
    assert {key: yaml.safe_load(documented[key]) for key in Readiness.model_fields} == Readiness().model_dump()


def test_the_tables_of_devices_yaml_have_each_key():
    keys = [key for part in (DevicesFile, DeviceKeys, Readiness, Charging) for key in part.model_fields]
    assert sorted(first_column("devices.md", "Key")) == sorted(keys)


def plugin_options() -> pytest.Parser:
    parser = pytest.Parser(_ispytest=True)
    pytest_addoption(parser)
    return parser


def test_the_table_of_flags_has_each_pytest_flag_once():
    flags = [name for option in plugin_options().getgroup("slo").options for name in option.names()]
    assert sorted(FLAG.findall(" ".join(first_column("running.md", "Flag")))) == sorted(flags)


def test_the_table_of_ini_keys_has_each_key_once():
    assert sorted(first_column("running.md", "Key")) == sorted(plugin_options()._inidict)


def subcommands(parser: argparse.ArgumentParser) -> dict[str, argparse.ArgumentParser]:
    groups = [action for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    return dict(groups[0].choices) if groups else {}


def flags_of(parser: argparse.ArgumentParser) -> set[str]:
    """Returns the first spelling of each flag. A flag that all of its subcommands have counts as its own."""
    own = {action.option_strings[0] for action in parser._actions if action.option_strings} - {"-h"}
    inner = [flags_of(command) for command in subcommands(parser).values()]
    return own | set.intersection(*inner) if inner else own


@pytest.mark.parametrize(
    ("page", "heading", "words"),
    [
        ("running.md", "`phonerack ...`", ()),
        ("nightly.md", "`phonerack history ...`", ("history",)),
        ("tools.md", "Command, after `phonerack model`", ("model",)),
    ],
    ids=["phonerack", "history", "model"],
)
def test_a_table_of_commands_has_each_command_with_its_flags(page, heading, words):
    parser = _parser()
    for word in words:
        parser = subcommands(parser)[word]
    shared = flags_of(parser)  # the table of the level above has these
    usages = first_column(page, heading)
    documented = {usage.split()[0]: set(FLAG.findall(usage)) - shared for usage in usages}
    assert documented == {name: flags_of(command) - shared for name, command in subcommands(parser).items()}


def test_the_page_on_tools_has_each_flag_of_tune():
    assert set(FLAG.findall(" ".join(first_column("tools.md", "Flag")))) == flags_of(subcommands(_parser())["tune"])


def yaml_examples() -> list[object]:
    examples = []
    for page in PAGES:
        text = page.read_text(encoding="utf-8")
        for fence in FENCE.finditer(text):
            if fence["language"] in ("yaml", "yml"):
                line = text.count("\n", 0, fence.start()) + 1
                name = f"{page.relative_to(ROOT).as_posix()}:{line}"
                examples.append(pytest.param(page, textwrap.dedent(fence["text"]), id=name))
    for path in sorted(DOCS.rglob("*.y*ml")):
        examples.append(pytest.param(path, path.read_text(encoding="utf-8"), id=path.relative_to(ROOT).as_posix()))
    return examples


def check_steps(steps: list[dict[str, object]]) -> None:
    assert steps
    for step in steps:
        assert len(step.keys() & {"run", "uses"}) == 1, f"a step needs either 'run' or 'uses': {step}"


def write_named_examples(page: Path, folder: Path) -> None:
    """Writes each example that follows a file's name and a colon, so that another example can extend it."""
    text = page.read_text(encoding="utf-8")
    for fence in FENCE.finditer(text):
        if named := re.search(r"([\w.-]+\.ya?ml)`:\s*$", text[: fence.start()]):
            (folder / named[1]).write_text(textwrap.dedent(fence["text"]), encoding="utf-8")


@pytest.mark.parametrize(("page", "text"), yaml_examples())
def test_a_yaml_example_loads(page, text, tmp_path):
    data = yaml.safe_load(text)
    path = tmp_path / "example.slo.yaml"
    if isinstance(data, list):
        check_steps(data)
    elif "jobs" in data:
        assert True in data, "a workflow needs 'on', which YAML reads as true"
        for job in data["jobs"].values():
            assert "runs-on" in job
            check_steps(job["steps"])
    elif data.keys() & (DevicesFile.model_fields.keys() - {"devices"}) or isinstance(data.get("devices"), dict):
        path.write_text(text, encoding="utf-8")
        assert load_devices_file(path).model_fields_set >= data.keys()
    else:
        if "extends" in data:
            write_named_examples(page, tmp_path)
            text = text.replace(data["extends"], Path(data["extends"]).name)
        elif not {kind.main_key for kind in all_keys()} & data.keys():  # it shows only some lines of a file
            text += "model: example.onnx\n"
            if "dataset" not in data and re.search(r"scorer|accuracy_|agreement_", text):
                text += "dataset: example.npz\n"
        path.write_text(text, encoding="utf-8")
        assert len(load_cases(path)) >= len(data.get("cases", [None]))


def anchors(page: Path) -> set[str]:
    """Returns the anchors that GitHub gives the page's headings, and those that are written out."""
    text = prose(page)
    found = set(re.findall(r'<a id="([^"]+)">', text))
    for heading in re.findall(r"^#+ +(.+)$", text, re.MULTILINE):
        words = re.sub(r"\[([^\]]*)\]\([^)]*\)", r"\1", heading)
        slug = anchor = re.sub(r"[^\w -]", "", words.strip().lower()).replace(" ", "-")
        repeats = 0
        while anchor in found:
            repeats += 1
            anchor = f"{slug}-{repeats}"
        found.add(anchor)
    return found


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md", ROOT / "device_apps/PROTOCOL.md"], ids=lambda page: page.name
)
def test_each_relative_link_resolves(page):
    broken = []
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]+`", "", prose(page))):
        if re.match(r"[a-z]+:", link):
            continue
        name, _, anchor = unquote(link).partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []
