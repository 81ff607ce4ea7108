"""The page over all the nights of a history, in a real browser."""

import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from phonerack.cli import main
from phonerack.history.store import FILE_NAME, History
from tests.browser import chromium, opened
from tests.golden import FIRST, SECOND
from tests.nights import write_history

HOSTILE = "</script><img src=x onerror=alert(1)>&#%{x} \"'"


@pytest.fixture(scope="module")
def browser():
    with chromium() as context:
        yield context


@pytest.fixture
def show(project, browser):
    pages = []

    def open_page(*flags, link=""):
        assert main(["report", "h", *flags]) == 0
        pages.append(opened(browser, project.dir / "h/report.html", link))
        return pages[-1][0]

    yield open_page
    for page, trouble in pages:
        page.close()
        assert trouble == []


def fleet():
    """`kws` slows down on `b` with its OS, and is red there for two nights."""
    for night in range(20):
        for case in "kws", "asr10", "asr2":
            for device in "ab":
                is_slow = (case, device) == ("kws", "b") and night >= 10
                metrics = {"latency_p50_ms": (13 if is_slow else 10) + night % 3 / 100, "load_ms": 123.4}
                fields = {"metrics": metrics, "limits": [{"metric": "latency_p50_ms", "max": 12.5}]}
                if device == "b" and night >= 10:
                    fields["os_build"] = "build-2"
                if is_slow and night >= 18:
                    fields |= {"verdict": "fail", "causes": ["slo"], "message": "it is too slow\nand more"}
                if (case, night) == ("kws", 4):
                    fields |= {"verdict": "error", "causes": ["device"], "message": "it went offline", "metrics": {}}
                yield case, device, night, fields


def test_it_opens_with_what_moved_and_a_link_leads_to_the_nights(project, show):
    write_history(project.dir / "h", fleet())
    page = show()
    expect(page.locator("#moved article")).to_have_text(["m.slo.yaml::kws[b-cpu] fail since 2026-01-19 it is too slow"])
    step = page.locator("#moved tbody tr")
    for words in "+30.0 % worse", "a change of the OS", "1 of 2 devices", "c009000000..c010000000":
        expect(step).to_contain_text(words)
    step.locator("a").click()
    names = ["latency_p50_ms", "limit", "step", "accepted", "OS update", "error", "fail"]
    expect(page.locator("#trend .legend button")).to_have_text(names)
    shared = show(link="#" + page.url.partition("#")[2])
    rows = shared.locator("#nights tbody tr")
    expect(rows).to_have_count(20)
    expect(rows.nth(9)).to_contain_text(
        "c01000000013step: +30.0 %, with a change of the OS. OS update: the OS became build-2"
    )
    expect(rows.nth(15)).to_contain_text("error: it went offline")


def test_the_grid_shows_any_metric_and_works_by_keyboard(project, show):
    write_history(project.dir / "h", fleet())
    page = show()
    expect(page.locator("#cells tbody th")).to_contain_text(["asr2[cpu]", "asr10[cpu]", "kws[cpu]"])
    expect(page.locator("#cells a")).to_have_text(["10"] * 5 + ["13 fail"])
    page.select_option("#metric", "load_ms")
    expect(page.locator("#cells a").first).to_have_text("123")
    page.focus("#filter")
    for key in "Tab", "ArrowDown", "ArrowDown", "ArrowRight", "Enter":
        page.keyboard.press(key)
    expect(page.locator("#nights h2")).to_have_text("m.slo.yaml::kws[b-cpu]")
    expect(page.locator("#nights")).to_be_focused()
    assert page.url.endswith("&metric=load_ms")
    page.fill("#filter", "KWS")
    expect(page.locator("#cells a:visible")).to_have_count(2)


def test_it_fits_a_phone_and_follows_the_dark_theme(project, show):
    write_history(project.dir / "h", fleet())
    page = show()
    page.set_viewport_size({"width": 375, "height": 700})
    page.emulate_media(color_scheme="dark")
    page.locator("#cells a").last.click()
    page.wait_for_selector("#trend .trace", state="attached")
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert page.evaluate("[...document.querySelectorAll('td')].every(one => one.getBoundingClientRect().right <= 375)")
    expect(page.locator("body")).to_have_css("background-color", "rgb(16, 20, 26)")


def test_since_leaves_out_earlier_nights(project, show):
    write_history(project.dir / "h", fleet())
    expect(show("--since=2026-01-15").locator("header")).to_contain_text("6 night(s), from 2026-01-15")
    expect(show("--since=2030-01-01").locator("#moved")).to_contain_text("no nights")


def test_an_empty_history_gives_a_page(project, show):
    History(project.dir / "h", create=True)
    expect(show().locator("#moved")).to_contain_text("The history has no nights to show.")


def test_one_night_with_hostile_names_stays_text(project, show):
    fields = {"metrics": {HOSTILE: 1, "__proto__": 2}, "verdict": "fail", "message": HOSTILE, "os_build": HOSTILE}
    write_history(project.dir / "h", [(HOSTILE, HOSTILE, 0, fields)])
    page = show()
    page.locator("#moved a").click()
    expect(page.locator("#nights h2")).to_have_text(f"m.slo.yaml::{HOSTILE}[{HOSTILE}-cpu]")
    expect(page.locator("#trend .ytitle")).to_have_text(HOSTILE)
    page.select_option("#metric", "__proto__")
    expect(page.locator("#cells a")).to_have_text("2 fail")


def test_damaged_renamed_and_forgotten_tests(project, show):
    damage = [{"limits": 3}, {"verdict": None}, {"metrics": {"latency_p50_ms": "x"}}, {"git": "x"}, {"waited_s": "x"}]
    write_history(project.dir / "h", [*fleet(), *(("kws", "a", 19, fields) for fields in damage)])
    history = History(project.dir / "h")
    history.rename("m.slo.yaml::kws[a-cpu]", "new.slo.yaml::kws[a-cpu]")
    history.forget_device("b")
    page = show(link="#test=m.slo.yaml::kws[a-cpu]")
    expect(page.locator("#notices li")).to_have_count(len(damage))
    expect(page.locator("#nights")).to_contain_text("It may have been renamed")
    expect(page.locator("#moved article")).to_have_count(0)
    expect(page.locator("#health tbody tr").last).to_contain_text("b (forgotten)")
    page.locator("#cells a").last.click()
    expect(page.locator("#nights tbody tr")).to_have_count(20)


@pytest.mark.parametrize("release", [FIRST, SECOND], ids=lambda folder: folder.name)
def test_a_released_history_is_shown_whole_and_left_unchanged(project, show, release):
    path = project.write(f"h/{FILE_NAME}", b"")
    with closing(sqlite3.connect(path)) as db:
        db.executescript((release / "history.sql").read_text() + "PRAGMA user_version = 1;")
    stored, page = path.read_bytes(), show()
    expect(page.locator("#cells a")).to_have_count(len(History(path.parent).tests()))
    expect(page.locator("#notices")).to_have_count(0)
    assert path.read_bytes() == stored


def test_bad_arguments_are_named_and_no_file_is_lost(project, capsys):
    write_history(project.dir / "h", fleet())
    project.write("mine.html", "my own page")
    for arguments, said in [
        (["h", "--since=last week"], "'last week' is no date"),
        (["h", "-o", "mine.html"], "nothing shows that phonerack wrote it"),
        (["h", "-o", f"h/{FILE_NAME}"], "nothing shows that phonerack wrote it"),
        (["h", "-o", "no/folder.html"], "cannot write"),
        ([".", "--since=2026-01-01"], "are for a history"),
    ]:
        assert main(["report", *arguments]) == 2
        assert said in capsys.readouterr().err
    assert (project.dir / "mine.html").read_text() == "my own page"
