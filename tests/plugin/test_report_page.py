"""report.html in a real browser. Its results come from scripted devices, and all the tests share one browser."""

import json
import re
import statistics
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect

import tests.toy_kind  # noqa: F401 - it registers itself
from phonerack.cli import main
from phonerack.devices.state import Thermal
from tests import models
from tests.browser import chromium, opened
from tests.classifiers import classifier, dataset
from tests.decoders import decoder
from tests.project import verdict_of
from tests.scripted import faults
from tests.scripted.device import RESTED
from tests.scripted.faults import on_launch
from tests.unit.test_comment import on_eight_phones

HOSTILE = "<script>alert(1)<%{x}<img src=x onerror=alert(2)>"
RELEASE = Path(__file__).parents[1] / "golden/release-0.1"
TOO_SLOW = {"max": {"latency_p50_ms": 0.5}}


@pytest.fixture(scope="module")
def browser():
    with chromium() as context:
        yield context


@pytest.fixture
def show(project, browser):
    """Opens the report of some records. The page is alone in its folder, as it is when somebody was sent it."""
    pages = []

    def open_report(records, link=""):
        project.write("out/results.jsonl", "".join(json.dumps(record) + "\n" for record in records))
        project.write("out/run.json", '{"format": 1, "other_problems": 0}')
        assert main(["report", "out"]) == 0
        sent = project.write(f"sent-{len(pages)}/report.html", (project.dir / "out/report.html").read_bytes())
        pages.append(opened(browser, sent, link))
        return pages[-1][0]

    yield open_report
    for page, trouble in pages:
        page.close()
        assert trouble == []


def plot(page, chart):
    page.wait_for_selector(f"#{chart} .trace", state="attached")
    return page.locator(f"#{chart} .plot")


def series(page, chart):
    return {trace["name"]: trace for trace in plot(page, chart).evaluate("plot => plot.data")}


def heights(page, chart):
    return {name: trace["y"] for name, trace in series(page, chart).items()}


def axis_length(page, chart, axis):
    low, high = plot(page, chart).evaluate(f"plot => plot.layout.{axis}.range")
    return high - low


def cells(page, table):
    return [row.split("\t") for row in page.locator(f"#{table} tbody tr").all_inner_texts()]


def with_long_tail(device, transcript):
    """Calls scatter by 10 %, and one in 25 takes 40 times as long."""
    calls_ns = transcript.result["latencies_ns"]
    for index, call_ns in enumerate(calls_ns):
        calls_ns[index] = round(call_ns * device.random.uniform(1, 1.1) * (40 if index % 25 == 24 else 1))


def with_noisy_profile(device, transcript):
    """In each profiled inference a different node is held up for 20 ms."""
    if "profile" not in transcript.blobs:
        return
    events, delay_us, inference, place = json.loads(transcript.blobs["profile"]), 0, 0, 0
    nodes = [event["cat"] for event in events].index("Session")
    for event in events:
        event["ts"] += delay_us
        if event["cat"] == "Session":
            event["ts"], event["dur"] = event["ts"] - 20_000, event["dur"] + 20_000
            inference, place = inference + 1, 0
            continue
        if place == inference % nodes:
            event["dur"], delay_us = event["dur"] + 20_000, delay_us + 20_000
        place += 1
    transcript.blobs["profile"] = json.dumps(events).encode()


def test_a_noisy_profile_has_shares_that_sum_to_100_and_one_time_for_each_node(lab, show):
    lab.phone.script = lambda launch: with_noisy_profile
    result = lab.check(**TOO_SLOW)
    page = show([result.as_dict()])
    assert "The device was noisy" in page.inner_text("#result")
    shares = page.locator(".shares").all_inner_texts()
    assert [sum(map(int, re.findall(r"(\d+) %", line))) for line in shares] == [100, 100]
    rows = cells(page, "operators-inference")
    assert sum(float(row[4]) for row in rows) == pytest.approx(100, abs=0.3)
    bars_ms = [ms for trace in series(page, "timeline-inference").values() for ms in trace["x"]]
    assert sorted(bars_ms, reverse=True) == pytest.approx([float(row[3]) for row in rows], rel=0.005)
    assert f"{rows[0][3]} ms, {float(rows[0][4]):.0f}%" in result.message


def test_the_votes_that_are_drawn_are_those_that_decided_each_limit(lab, show):
    lab.phone.script, lab.phone.noise = lambda launch: with_long_tail, 0.03
    limits = {"latency_p90_ms": 2.5, "latency_p99_ms": 1000, "latency_mean_ms": 3, "load_ms": 100, "power_mw": 90_000}
    record = lab.check(runs=100, max=limits).as_dict()
    page = show([record])
    assert len({limit["launches"] for limit in record["limits"]}) > 1
    assert len(record["limits"]) == len(limits)
    for limit in record["limits"]:
        values = heights(page, f"votes-{limit['metric']}")["launches"]
        assert len(values) == limit["launches"]
        assert sum(value > limit["max"] for value in values) == limit["over"]
        assert statistics.median(values) == pytest.approx(limit["value"])


def test_a_link_leads_to_the_same_test_in_a_rebuilt_report_or_says_that_it_is_gone(lab, show):
    records = [lab.check(test=name).as_dict() for name in ("a", "b 100% #é", "c")]
    page = show(records)
    first, second, _ = (link.get_attribute("href") for link in page.locator("#all a").all())
    page = show(records[1:], second)
    assert page.inner_text("#result h2").startswith("b 100% #é[phone]")
    for link, said in {first: "It has no result for a[phone].", "#result-1": "does not name a test"}.items():
        page.evaluate("link => { location.hash = link; }", link)
        expect(page.locator("#result")).to_contain_text(said)
        assert page.locator("#result .plot").count() == 0


def test_the_page_alone_gives_the_trace(lab, project, show):
    page = show([lab.check(profile=True).as_dict()])
    with page.expect_download() as download:
        page.click("#trace")
    written = project.dir / "out/traces" / download.value.suggested_filename
    assert download.value.path().read_bytes() == written.read_bytes()


def test_the_first_screen_has_six_problems_with_whose_fault_each_is_and_the_commit(lab, show):
    records = [lab.check(test="a_known", **TOO_SLOW).as_dict() | {"outcome": "xfailed"}]
    records += [lab.check(test=name, **TOO_SLOW).as_dict() for name in ("slow", "slower")]
    records += [lab.check(test="fine").as_dict(), lab.check("missing.onnx", test="typo").as_dict()]
    for name, fault in {"crashes": faults.crash, "unplugged": faults.cut_connection}.items():
        lab.phone.script = lambda launch, fault=fault: fault
        records.append(lab.check(test=name).as_dict())
    git = {"commit": "0123456789abcdef" * 2, "branch": "faster", "dirty": True}
    page = show([record | {"git": git} for record in records])
    page.set_viewport_size({"width": 1280, "height": 720})
    groups = [
        (group.locator("h3").inner_text(), [link.partition("[")[0] for link in group.locator("a").all_inner_texts()])
        for group in page.locator(".fault").all()
    ]
    assert groups == [
        ("Fault of the model 3", ["crashes", "slow", "slower"]),
        ("Fault of the test's set-up 1", ["typo"]),
        ("Fault of the lab 1", ["unplugged"]),
        ("Expected to fail 1", ["a_known"]),
    ]
    for shown in *page.locator("#attention article").all(), page.locator(".commit"):
        expect(shown).to_be_in_viewport(ratio=0.99)
    assert page.inner_text(".commit") == "commit 0123456789 on faster, with uncommitted changes"


def test_the_keyboard_opens_a_result_and_hides_a_series(lab, show):
    page = show([lab.check(test=name, **TOO_SLOW).as_dict() for name in ("first", "second")])

    def tab_to(text):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.textContent") == text:
                return page.keyboard.press("Enter")
        return pytest.fail(f"the keyboard does not reach {text}")

    tab_to("second[phone]")
    expect(page.locator("#result h2:has-text('second[phone]')")).to_be_focused()
    expect(page.locator("#distribution .barlayer .trace")).to_have_count(1)
    tab_to("calls")
    expect(page.locator("#distribution .barlayer .trace")).to_have_count(0)
    expect(page.locator("#distribution button:focus")).to_have_attribute("aria-pressed", "false")


def test_every_figure_is_on_a_narrow_screen_and_the_dark_theme_reaches_the_charts(lab, show):
    page = show([lab.check(device=device, **TOO_SLOW).as_dict() for device in ("phone", "board", "host")])
    page.set_viewport_size({"width": 400, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 400")
    right_edges = page.locator("td").evaluate_all("cells => cells.map((cell) => cell.getBoundingClientRect().right)")
    assert 0 < max(right_edges) <= 400

    def lightness(selector, style):
        colour = page.locator(selector).first.evaluate(f"one => getComputedStyle(one).{style}")
        return statistics.mean(map(int, re.findall(r"\d+", colour)[:3]))

    assert lightness("section", "backgroundColor") > 200
    page.emulate_media(color_scheme="dark")
    expect(page.locator("#distribution .main-svg").first).not_to_have_css("background-color", "rgb(255, 255, 255)")
    assert max(lightness(one, "backgroundColor") for one in ("section", "#distribution .main-svg")) < 60
    assert min(lightness("td", "color"), lightness("#distribution .xtick text", "fill")) > 200


def test_the_filter_finds_a_figure_as_it_is_shown(lab, show):
    records = [lab.check(test=name).as_dict() for name in ("rounded_up", "other")]
    records[0]["metrics"]["latency_p50_ms"] = 7.7777
    page = show(records)
    page.fill("#all input", "7.78")
    assert [(row[0], row[5]) for row in cells(page, "all")] == [("rounded_up[phone]", "7.78")]


def test_a_far_limit_and_a_long_tail_leave_the_histogram_readable(lab, show):
    lab.phone.script = lambda launch: with_long_tail
    page = show([lab.check(runs=100, launches=2, max={"latency_p50_ms": 9}).as_dict()])
    bars = heights(page, "distribution")
    assert sum(bars["calls"]) == 192
    assert sum(map(bool, bars["calls"])) > 30
    assert [counts for name, counts in bars.items() if name.startswith("8 slower, up to")] == [[8]]
    assert axis_length(page, "distribution", "xaxis") < 0.5
    (limit,) = cells(page, "limits")
    assert limit[4] == f"{100 * (9 / lab.results[-1].latency_p50_ms - 1):+.0f} %"
    assert "Off the chart: p50 limit 9." in page.inner_text("#distribution")


def test_sixty_nightly_runs_are_readable_beside_a_far_limit_and_one_wild_run(lab, show):
    for run in range(61):
        lab.new_run(history="history", accept=run == 0)
        lab.phone.slowdown = 30 if run == 20 else 1
        record = lab.check(runs=3, warmup=1, launches=3, max={"latency_p50_ms": 500}).as_dict()
    today = datetime.now(UTC)
    record["trend"]["nights"] = [(today - timedelta(days=60 - day)).isoformat() for day in range(60)]
    page = show([record])
    index = list(record["trend"]["metrics"]).index("latency_p50_ms")
    trend = series(page, f"trend-{index}")["latency_p50_ms"]
    assert len(trend["y"]) == 61
    assert trend["y"][-1] == record["metrics"]["latency_p50_ms"]
    assert [run for run, symbol in enumerate(trend["marker"]["symbol"]) if symbol != "circle"] == [20]
    assert axis_length(page, f"trend-{index}", "yaxis") < 0.3
    assert "Off the chart: limit 500." in page.inner_text(f"#trend-{index}")


def test_failures_warnings_and_notes_are_labelled_apart(lab, show):
    page = show([lab.check(**TOO_SLOW).as_dict() | {"warnings": ["it is warm"], "notes": ["it was rested"]}])
    assert page.locator(".words dt").all_inner_texts() == ["Failure", "Warning", "Note"]
    assert page.locator(".words dd").all_inner_texts()[1:] == ["it is warm", "it was rested"]
    assert ["it is warm" in page.inner_text(part) for part in ("#warnings", "#notes")] == [True, False]


def test_the_grid_tells_calls_with_different_settings_apart(lab, show):
    with lab.open() as device:
        for keys in {"threads": 1}, {"threads": 4}, {"threads": 4, "period_ms": 50}:
            device.check("m.onnx", **keys)
    page = show([result.as_dict() for result in lab.results])
    (unpaced, both), (paced, alone) = cells(page, "grid")
    assert re.findall(r"cpu \((.*?)\)", both) == ["threads=1", "threads=4"]
    assert "period_ms" not in unpaced
    assert "period_ms=50" in paced
    assert "threads" not in alone


def test_a_comparison_shows_both_values_and_what_it_could_miss(lab, project, show):
    project.write("old.onnx", models.layers(2, 16, seed=1))
    record = lab.check(baseline={"model": "old.onnx"}).as_dict()
    page = show([record])
    (compared,) = (one for one in record["comparisons"] if one["metric"] == "latency_p50_ms")
    (row,) = (row for row in cells(page, "compared") if row[0] == "latency_p50_ms")
    assert [float(text) for text in row[3:5]] == pytest.approx([compared["old"], compared["new"]], rel=0.005)
    assert row[-1] == cells(page, "all")[0][6] == f"{compared['could_miss_percent']:.1f} %"


def test_a_decoder_shows_its_tokens_its_votes_and_both_phases(lab, project, show):
    project.write("decoder.onnx", decoder())
    result = lab.check("decoder.onnx", generate={"prompt_tokens": 5, "new_tokens": 4}, min={"tokens_per_s": 1e6})
    page = show([result.as_dict()])
    assert "tokens/s" in page.inner_text("#grid")
    assert statistics.median(heights(page, "votes-tokens_per_s")["launches"]) == pytest.approx(result.tokens_per_s)
    assert cells(page, "limits")[0][3] == "at least 1000000"
    for phase in "prefill", "decode":
        bars = sum(len(trace["x"]) for trace in series(page, f"timeline-{phase}").values())
        assert bars == len(cells(page, f"operators-{phase}")) > 0


def test_every_result_of_the_first_release_is_drawn(show):
    records = list(map(json.loads, (RELEASE / "results.jsonl").read_text().splitlines()))
    page = show(records)
    links = page.locator("#all a").all()
    assert len(links) == len(records)
    for link in links:
        link.dispatch_event("click")
        expect(page.locator("#result h2")).to_contain_text(link.inner_text())
        assert page.locator("#result .plot:not(.js-plotly-plot)").count() == 0


def test_accuracy_stands_beside_latency_with_the_samples_that_changed(lab, project, show):
    project.write("m.onnx", classifier(blind_to=[3]))
    project.write("old.onnx", classifier())
    project.write("eval.npz", dataset())
    keys = {"reference": "old.onnx", "baseline": {"model": "old.onnx"}, "regression": {"partitions": 1}}
    page = show([lab.check(dataset="eval.npz", **keys).as_dict()])
    assert "accuracy 95.0 %" in page.inner_text("#grid")
    assert "accuracy_drop_points\t5.00\t1.81 to 8.10" in page.inner_text("#accuracy")
    for table in "#samples-reference", "#samples-baseline":
        assert page.locator(f"{table} tbody td:first-child").all_inner_texts()[:2] == ["sample 3", "sample 23"]


def test_paced_calls_the_models_alongside_and_memory_are_drawn(lab, project, show):
    def stall(device, transcript):
        transcript.result["latencies_ns"][0] = 450_000_000

    lab.phone.script, lab.phone.leak_bytes = on_launch(4, stall), lambda model_bytes: 100_000
    project.write(f"{HOSTILE}.onnx", models.layers())
    others = [{"model": "m.onnx"}, {"model": f"{HOSTILE}.onnx", "period_ms": 1}]
    result = lab.check(period_ms=200, runs=20, launches=2, alongside=others, sustain_s=10)
    page = show([result.as_dict()])
    own = heights(page, "deadlines")
    assert len(own["ended in time"]) == 39
    assert own["ended late"] == [450.1]
    assert own["deadline 200"] == [200, 200]
    assert "Calls: 1 of 40 ended late, and 2 more were dropped" in page.inner_text("#result")
    assert heights(page, "deadlines-1")["ended in time"] == []
    assert page.locator("#deadlines-0").count() == 0
    unpaced, paced = (row.split("\t") for row in page.locator("#alongside tbody tr").all_inner_texts())
    assert unpaced[0] == "m.onnx"
    assert unpaced[6] == ""
    assert paced[0] == f"{HOSTILE}.onnx"
    assert paced[6] == "100"
    assert float(paced[3]) == pytest.approx(result.as_dict()["alongside"][1]["metrics"]["latency_p50_ms"], rel=0.01)
    memory_mb = [value for value in heights(page, "sustained")["resident memory"] if value]
    assert len(memory_mb) == 11
    assert "peak_memory_mb are of the short timed launches" in page.inner_text("#sustained")
    assert "late_percent also counts the dropped calls" in page.inner_text("#deadlines")
    assert memory_mb[-1] - memory_mb[5] == pytest.approx(result.memory_growth_mb)
    assert page.locator("img").count() == 0


def test_a_result_that_is_no_models_shows_its_own_metrics_and_no_empty_chart(lab, project, show):
    project.write("game.json", json.dumps({"frame_ms": 10, "frames_per_s": 100}))
    project.write("old.json", json.dumps({"frame_ms": 10, "frames_per_s": 100.1}))
    (result,) = lab.run_file("scores: game.json\nmax: {frame_ms: 20}\nbaseline: {scores: old.json}").values()
    page = show([result.as_dict()])
    assert cells(page, "grid") == [["game.json m", "frame_ms 10 · pass"]]
    assert heights(page, "votes-frame_ms")["launches"] == pytest.approx([10] * 3, rel=0.01)
    charts = page.locator("#result .charts > div").evaluate_all("charts => charts.map((chart) => chart.id)")
    assert charts == ["votes-frame_ms", "comparisons"]
    headings = page.locator("#all th").all_inner_texts()
    assert headings == ["Test", "Subject", "Device", "Verdict", "Change", "Could miss", "frame_ms", "frames_per_s"]
    assert not re.search("None|null|undefined|NaN|latency", page.inner_text("body"))

    beside_a_model = show([result.as_dict(), lab.check().as_dict()])
    assert "frame_ms 10 · pass" in beside_a_model.inner_text("#grid")
    assert not re.search("None|null|undefined|NaN", beside_a_model.inner_text("body"))


def test_the_second_red_night_names_the_operators_and_dates_the_ab_that_it_reuses(lab, project, show):
    lab.new_run(history="history", accept=True)
    lab.check()
    project.write("m.onnx", models.layers(3, 16))
    pages = []
    for slowdown in 1, 3:
        lab.new_run(history="history")
        lab.phone.slowdown = slowdown
        record = lab.check().as_dict()
        pages.append(show([record]))
    first, second = pages
    date, p50_ms = record["reused_ab"]["date"], record["metrics"]["latency_p50_ms"]
    assert [row[:-1] for row in cells(second, "changes")] == [row[:-1] for row in cells(first, "changes")]
    assert {row[-1] for row in cells(second, "changes")} == {f"history, on {date}"}
    assert all("dense2 (MatMul) appeared" in page.inner_text(".words") for page in pages)
    assert date not in first.inner_text("#compared")
    _, _, _, old, new, change, *_ = cells(second, "compared")[0]
    assert change.endswith(f" on {date}")
    assert float(new) == pytest.approx(p50_ms, rel=0.005)
    assert float(new) / float(old) == pytest.approx(1 + float(change.split()[0]) / 100, rel=0.01)
    assert f"{old} to {new}, threshold" in second.inner_text(".words")
    assert heights(second, "trend-0")["latency_p50_ms"][-1] == p50_ms


def test_temperature_charge_and_power_are_drawn_as_they_change_over_the_run(lab, show):
    records, began = [], datetime.now(UTC)
    for step, load_mw in enumerate((1000, 2000, 3000)):
        battery = replace(RESTED.battery, level_percent=80 - step, temperature_c=28 + step)
        state = replace(RESTED, battery=battery, thermal=Thermal(0, 30 + 2 * step))
        lab.phone.state_at, lab.phone.gauge.load_mw = lambda now_s, state=state: state, load_mw
        records.append(lab.check(test=f"step{step}", energy=True, launches=1).as_dict())
        for launch in records[-1]["launches"]:
            launch["ended"] = (began + timedelta(minutes=step)).isoformat()
    page = show(records[::-1])
    panels = [list(dict.fromkeys(trace["y"])) for trace in plot(page, "readings").evaluate("plot => plot.data")]
    assert panels[:3] == [[28, 29, 30], [30, 32, 34], [80, 79, 78]]
    assert panels[3] == pytest.approx([1000, 2000, 3000], rel=0.05)
    assert page.locator("#readings .scatterlayer .trace").count() == 4


def test_a_programs_samples_are_drawn_for_the_metric_that_failed_and_for_the_one_that_is_chosen(host, show):
    script = "for ms in 9 10 30; do echo parse $ms; echo render 1$ms; done"
    read = {"parse_ms": r"parse (\d+)", "render_ms": r"render (\d+)"}
    result = verdict_of(host.check, command=["sh", "-c", script], read=read, launches=2, max={"render_ms": 50})
    page = show([result.as_dict()])
    assert heights(page, "samples-chart") == {"render_ms": [19, 110, 130] * 2}
    page.select_option("#samples select", "parse_ms")
    assert heights(page, "samples-chart") == {"parse_ms": [9, 10, 30] * 2}
    assert series(page, "samples-chart")["parse_ms"]["x"] == [1, 1, 1, 2, 2, 2]


def hidden_px(page, selector):
    """How much of a box's content lies beyond its right edge and its lower one."""
    return page.locator(selector).evaluate(
        "box => [box.scrollWidth - box.clientWidth, box.scrollHeight - box.clientHeight]"
    )


def test_eight_phones_hide_nothing_of_the_grid_and_neither_accuracy_nor_the_change(project, show):
    records = on_eight_phones(project, is_quantised=True)
    page = show([record | {"id": f"models/text/sentence_encoders/{record['id']}"} for record in records])
    for heading in "Change", "accuracy %":
        box = page.locator("#all th", has_text=heading).bounding_box()
        assert box["x"] + box["width"] <= 1280 - 36, heading
    assert "agree" not in page.inner_text("#all")
    assert hidden_px(page, "#grid .scrolls") == [0, 0]
    page.set_viewport_size({"width": 375, "height": 667})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 375")
    assert hidden_px(page, "#grid .scrolls") == [0, 0]


def test_numbers_in_names_sort_as_numbers(lab, project, show):
    project.write("m.onnx", classifier(blind_to=[3]))
    project.write("old.onnx", classifier())
    project.write("eval.npz", dataset())
    page = show([lab.check(dataset="eval.npz", reference="old.onnx").as_dict()])
    page.click("#samples-reference th:has-text('Sample') button")
    assert [row[0] for row in cells(page, "samples-reference")] == [f"sample {at}" for at in range(3, 200, 20)]


def test_the_first_tab_stop_leads_to_the_results_and_its_ring_shows_in_the_dark(lab, show):
    page = show([lab.check(**TOO_SLOW).as_dict()])
    page.emulate_media(color_scheme="dark")
    page.keyboard.press("Tab")
    expect(page.locator(":focus")).to_have_css("outline-style", "solid")
    expect(page.locator(":focus")).to_have_css("outline-color", "rgb(138, 180, 255)")
    for key in "Enter", "Tab":
        page.keyboard.press(key)
    expect(page.locator("#all input")).to_be_focused()
    expect(page.locator("#all input")).to_be_in_viewport()

    page.get_by_text("Skip the charts").focus()
    for key in "Enter", "Tab":
        page.keyboard.press(key)
    assert page.locator(".charts :focus").count() == 0
    assert page.locator("#result :focus").count() == 1
