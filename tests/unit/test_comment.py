"""summary.md as the reviewer of a pull request reads it, and the one value that reports give each metric."""

import re

import numpy as np
import pytest
from markdown_it import MarkdownIt

from phonerack.report import markdown, terminal
from phonerack.report.one_value import with_one_value
from tests.classifiers import CLASSES, dataset
from tests.models import model, node, value
from tests.scripted.lab import DEVICES, ScriptedLab
from tests.unit.test_reports import record
from tests.unit.test_summary import limited

PHONES = ["galaxy-a15", "galaxy-s24", "moto-g54", "oneplus-12", "pixel6a", "pixel8", "redmi-note-13", "xperia-10"]
MINILM = "model: minilm.onnx\ndataset: eval.npz\nmax: {latency_p50_ms: 400, peak_memory_mb: 200}\n"
WIDTH = 384


def encoder(is_quantised):
    """It widens its input to MiniLM's 384 features, and reads the classes from them. In int8 it is a little off."""
    widen = np.random.default_rng(0).normal(size=(CLASSES, WIDTH))
    nodes, weights = [], {}
    for name, matrix in {"widen": widen, "read": np.linalg.pinv(widen)}.items():
        if is_quantised:
            scale = np.float32(np.abs(matrix).max() / 7)
            weights |= {f"{name}_q": np.round(matrix / scale).astype(np.int8), f"{name}_scale": scale}
            nodes.append(node("DequantizeLinear", [f"{name}_q", f"{name}_scale"], [name], f"{name}_weights"))
        else:
            weights[name] = matrix.astype(np.float32)
    nodes += [
        node("MatMul", ["x", "widen"], ["features"], "encode"),
        node("MatMul", ["features", "read"], ["y"], "head"),
    ]
    return model(nodes, [value("x", ("batch", CLASSES))], [value("y", ("batch", CLASSES))], weights)


def holding_its_weights(launch):
    def add_memory(device, transcript):
        transcript.result["peak_rss_bytes"] += 1000 * len(launch.model_bytes)

    return add_memory


def on_eight_phones(project, is_quantised):
    """The results of a pull request that quantises the model, or else of one that undoes that."""
    phones = {name: {"serial": f"SERIAL{at}"} for at, name in enumerate(PHONES)}
    lab = ScriptedLab(project.dir, devices=DEVICES | phones)
    project.write("eval.npz", dataset())
    project.write("minilm.slo.yaml", MINILM)
    project.write("minilm.onnx", encoder(not is_quantised))
    lab.new_run(against=lab.commit())
    project.write("minilm.onnx", encoder(is_quantised))
    for at in range(len(PHONES)):
        phone = lab.inventory.devices[f"SERIAL{at}"]
        phone.slowdown, phone.noise = 1 + at / 4, 0.05
        phone.script = holding_its_weights
        phone.random.seed(at)
    runs = (lab.run_file(device=name, name="minilm.slo.yaml") for name in PHONES)
    return [result.as_dict() for results in runs for result in results.values()]


def tables_of(summary):
    """Each table as a list of rows, with each cell under its heading."""
    html = MarkdownIt().enable("table").render(summary)
    found = []
    for table in re.findall("<table>.*?</table>", html, re.DOTALL):
        headings, *rows = (re.findall("<t[hd][^>]*>(.*)</t[hd]>", row) for row in table.split("</tr>")[:-1])
        found.append([dict(zip(headings, row, strict=True)) for row in rows])
    return found


def widest(text):
    return max(map(len, text.splitlines()))


def test_a_quantised_model_on_eight_phones_fits_one_screen_and_each_metric_has_one_value(project):
    records = on_eight_phones(project, is_quantised=True)
    summary = markdown.summary(records)
    assert summary.startswith("## phonerack: 8 pass, 24 skip\n\n**minilm: gained and lost against the merge base**")
    assert len(summary.splitlines()) <= 40
    assert widest(summary) <= 120
    gains, limits, results = tables_of(summary)
    assert [(row["Metric"], row["Effect"]) for row in gains] == [
        ("latency_p50_ms", "gained"),
        ("model_memory_mb", "gained"),
        ("peak_memory_mb", "gained"),
        ("model_size_mb", "gained"),
        ("accuracy_percent", "same"),
    ]
    metrics = {f"{one['device']}-{one['provider']} (worst of 8)": one["metrics"] for one in records}
    shown = [(row["Device"], row["Metric"], row.get("New") or row["Value"]) for row in gains + limits]
    shown += [(row["Device"], "latency_p50_ms", row["p50 ms"]) for row in results]
    assert [text for _, _, text in shown] == [f"{metrics[device][name]:.3g}" for device, name, _ in shown]
    latency = gains[0]
    change_percent = 100 * (float(latency["New"]) / float(latency["Old"]) - 1)
    assert change_percent == pytest.approx(float(latency["Change"].split()[0]), abs=0.3)

    assert "worst error" in records[0]["changed_outputs"][0]
    assert summary.count("changed outputs") == 1
    assert summary.count("skipped") == 1
    assert "(alike for nnapi, webgpu, xnnpack on 8 devices)" in " ".join(summary.split())
    assert not re.search(r"worst error| at \\\[|agree|drop", summary, re.IGNORECASE)


def test_a_failure_on_eight_phones_is_told_once_and_what_was_lost_comes_first(project):
    summary = markdown.summary(on_eight_phones(project, is_quantised=False))
    assert len(summary.partition("<details>")[0].splitlines()) <= 40
    assert widest(summary) <= 120
    assert tables_of(summary)[0][0]["Effect"] == "lost (fail)"
    assert summary.count("At fault: the model") == 1
    assert summary.count("```text") == 1


def compared(case="a", metric="latency_p50_ms", now=9.1, device="p", **fields):
    one = {"source": "history", "metric": metric, "old": 2.88, "new": 3.56, "change_percent": 2.0, "verdict": "pass"}
    one |= {"interval_percent": [1, 3], "pairs": 4} | fields
    return record(case, one["verdict"], device, metrics={metric: now}, comparisons=[one])


def test_a_limit_a_comparison_and_their_messages_show_the_metrics_own_value():
    limit = {"metric": "latency_p50_ms", "max": 2, "value": 2.26, "verdict": "fail", "over": 3, "launches": 3}
    message = (
        "latency_p50_ms is 2.26, limit 2\nlatency_p50_ms is +2.0 % against its history: 2.88 to 3.56, threshold 1 %"
    )
    one = compared(verdict="fail") | {"limits": [limit], "message": message}
    for text in markdown.summary([one]), "\n".join(terminal.summary([one], colour=False)):
        assert set(re.findall(r"\b\d\.\d\d\b|9\.1", text)) == {"8.92", "9.1"}
    assert "8.92 to 9.1, threshold" in markdown.summary([one])


def test_a_limit_keeps_the_value_that_explains_its_verdict():
    one = limited("kws", "p", 40) | {"metrics": {"latency_p90_ms": 29}}
    assert with_one_value(one)["limits"][0]["value"] == 40


@pytest.mark.parametrize(
    ("metric", "fields", "now", "old"),
    [
        ("late_percent", {"old": 1, "new": 6, "change_percent": 5, "unit": "points"}, 8, 3),
        ("late_percent", {"old": 1, "new": 6, "change_percent": 5, "unit": "points"}, 2, None),
        ("sustained_slowdown_percent", {"old": 0, "new": 10, "change_percent": 10}, 21, pytest.approx(10)),
        ("cpu_fallback_nodes", {"old": 0, "new": 3, "change_percent": 3e14}, 3, 0),
        ("cpu_fallback_nodes", {"old": 3, "new": 0, "change_percent": -99.99999999997}, 0, 3),
    ],
)
def test_the_old_value_is_the_one_from_which_the_change_leads_to_the_new(metric, fields, now, old):
    (shown,) = with_one_value(compared(metric=metric, now=now, **fields))["comparisons"]
    assert shown["old"] == old


def test_a_reused_ab_has_its_date_beside_it():
    one = compared() | {"reused_ab": {"source": "history", "date": "2026-03-01", "operators": []}}
    for text in markdown.summary([one]), "\n".join(terminal.summary([one], colour=False)):
        assert "+2.0 % (+1.0 to +3.0) on 2026-03-01" in text


def test_the_device_that_did_worst_is_shown_and_noise_is_no_gain():
    faster = compared(change_percent=-30, interval_percent=[-31, -29])
    level = compared(device="q", change_percent=-1, interval_percent=[-4, 2])
    (row,) = tables_of(markdown.summary([faster, level]))[0]
    assert row["Device"] == "q-cpu (worst of 2)"
    assert row["Effect"] == "unclear"


def test_of_many_comparisons_those_that_differ_lead():
    records = [compared(f"c{n}", interval_percent=[-1, 3]) for n in range(30)] + [compared("slower")]
    summary = markdown.summary(records)
    assert re.findall(r"\*\*(\w+): gained", summary.partition("<details>")[0]) == ["slower"]
    assert "Other comparisons (30)" in summary


@pytest.mark.parametrize(
    ("fields", "is_shown"),
    [
        ({}, False),
        ({"accuracy": {"reference": "float.onnx"}}, True),
        ({"limits": [{"metric": "agreement_percent", "min": 99, "value": 100, "verdict": "pass"}]}, True),
    ],
)
def test_agreement_is_shown_only_with_a_reference_or_a_limit(fields, is_shown):
    one = record("a", metrics={"agreement_percent": 100}, accuracy={"reference": None}) | fields
    assert ("agreement" in markdown.summary([one])) == is_shown


def test_headroom_is_a_percentage_however_large_it_is():
    limits = tables_of(markdown.summary([limited("a", "p", 2), limited("b", "p", 20)]))[0]
    assert [row["Headroom"] for row in limits] == ["+1400 %", "+50 %"]


def test_skips_are_merged_only_if_their_reasons_are_alike():
    reasons = {"p": "p lacks it", "q": "q lacks it", "r": "it took no node on r"}
    summary = markdown.summary([record("a", "skip", device, message=text) for device, text in reasons.items()])
    assert re.findall("- skipped.*", summary) == [
        "- skipped (a): it took no node on r",
        "- skipped (a): p lacks it (on p-cpu; alike on q-cpu)",
    ]


def test_long_names_many_columns_and_long_messages_stay_within_the_width_and_stay_text():
    definition = {"higher_is_better": False, "has_column": True, "sampling": "per_launch"}
    metrics = {f"BM_decode/{size}_real_time_ms": size for size in range(12)}
    words = " ".join(f"{'x' * length} {mark} " for length in range(100, 120) for mark in ("-", "1.", "::", "==="))
    one = compared("_<b>" * 60, device="phone_" * 20, verdict="fail") | {"message": words, "warnings": [words[:1100]]}
    one["metrics"] |= metrics
    summary = markdown.summary([one | {"metric_definitions": {name: definition | {"label": name} for name in metrics}}])
    assert widest(summary) <= 120
    assert set(metrics) <= {heading for table in tables_of(summary) for heading in table[0]}
    assert not re.search("<b>|<em>|<ol|<h1|^ *::", MarkdownIt().enable("table").render(summary), re.MULTILINE)
