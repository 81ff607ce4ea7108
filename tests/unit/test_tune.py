"""`phonerack tune`: the race on made-up numbers, and whole trials on scripted devices."""

import random
import threading
from collections import Counter

import numpy as np
import pytest

from phonerack.cli import main
from phonerack.cli.common import at_once
from phonerack.errors import InputError
from phonerack.gate.lab import Lab
from phonerack.interfaces.options import Options
from phonerack.kinds import load_cases
from phonerack.spec.metrics import METRICS
from phonerack.spec.runtime import Runtime
from phonerack.tune import summary
from phonerack.tune.race import Dropped, Goal, Launches, Race, Standings, best_everywhere
from phonerack.tune.settings import goal_of, settings_of
from phonerack.tune.tuner import tune_on
from tests import models
from tests.classifiers import classifier, dataset
from tests.scripted import faults

LATENCY = Goal(METRICS["latency_p50_ms"])


def race(truths, own=None, goal=LATENCY, settings=None):
    """A truth is a number, or a function of how often its setting has been launched."""
    launches = Counter()

    class Scripted(Launches):
        def value(self, setting):
            launches[setting] += 1
            truth = truths[setting]
            return truth(launches[setting]) if callable(truth) else truth

    return Race(settings or list(truths), Scripted(), goal, random.Random(0)).confirmed(own), launches


def test_every_setting_gets_three_launches_and_the_best_four_get_eight():
    standings, launches = race({number: 10 + number for number in range(12)})
    assert (standings.best, standings.ties) == (0, [])
    assert [launches[number] for number in range(12)] == [8] * 4 + [3] * 8


def test_settings_within_three_percent_tie_and_the_files_own_stays():
    standings, _ = race({"own": 10.05, "a": 10, "b": 10.2, "slow": 11}, own="own")
    assert (standings.best, standings.ties) == ("own", ["a", "b"])


def test_a_winner_that_is_only_a_little_better_ties_with_the_files_own():
    standings, _ = race({"own": 10.2, "a": 10}, own="own")
    assert (standings.best, standings.ties) == ("a", ["own"])


def test_a_winner_that_was_only_lucky_loses_the_ab():
    standings, _ = race({"own": 10, "lucky": lambda launch: 5 if launch <= 8 else 12}, own="own")
    assert (standings.best, standings.ties, standings.challenger) == ("own", [], "lucky")
    assert best_everywhere([standings], LATENCY) == "own"


@pytest.mark.parametrize("last_launch", [1, 5, 9])
def test_a_leader_that_is_dropped_gives_way_to_the_next(last_launch):
    def leader(launch):
        if launch == last_launch:
            raise Dropped("leader")
        return 1

    standings, _ = race({"leader": leader, "a": 2, "b": 3, "c": 4, "d": 5, "own": 6}, own="own")
    assert (standings.best, standings.confirmation.verdict) == ("a", "fail")
    assert "leader" not in standings.values


def test_a_metric_that_should_be_high_is_made_high():
    assert race({"own": 10, "a": 20}, own="own", goal=Goal(METRICS["tokens_per_s"]))[0].best == "a"


def test_an_own_setting_outside_the_race_is_never_chosen():
    assert race({"own": 1, "a": 2}, own="own", settings=["a"])[0].best == "a"


def test_everywhere_is_the_setting_whose_worst_device_is_best():
    one = Standings({"gpu": [1], "npu": [2], "cpu": [5]}, "gpu")
    other = Standings({"dsp": [1], "cpu": [6], "gpu": [30]}, "dsp")
    assert best_everywhere([one, other], LATENCY) == "cpu"
    assert best_everywhere([one, Standings({}, None)], LATENCY) is None


@pytest.fixture
def tune(lab, project):
    def run(slo, *tries, metric="latency_p50_ms", device="phone"):
        (case,) = load_cases(project.write("m.slo.yaml", slo))
        settings, goal, (target,) = settings_of(case, tries), goal_of(case, metric), lab.inventory.select(device)
        tuned = tune_on(Lab(lab.inventory, lab.clock), target, settings, goal, Options(Runtime()))
        record = summary.record([tuned], goal)
        text = summary.text([tuned], settings[0], goal)
        return record["devices"][device] | {"everywhere": record["everywhere"], "text": text}

    return run


def causes(entries):
    return [(entry["setting"], *entry["causes"]) for entry in entries]


def padded(model):
    """The same model, which a scripted device runs more slowly."""
    model.doc_string = "x" * 3000
    return model


@pytest.mark.parametrize("right", ["", "reference: m.onnx", "inputs: in.npz\nexpected: out.npz"])
def test_a_faster_model_wins_only_if_it_is_right(tune, project, right):
    project.write("slow.onnx", padded(models.unary("Relu")))
    project.write("m.onnx", models.unary("Relu"))
    project.write("wrong.onnx", models.unary("Neg"))
    project.write("in.npz", {"x": np.ones(3, "f")})
    project.write("out.npz", {"y": np.ones(3, "f")})
    found = tune(f"model: slow.onnx\n{right}", "model=wrong.onnx,m.onnx,./slow.onnx")
    assert found["best"] == found["everywhere"] == {"model": "m.onnx"}
    assert (found["soc"], found["ties"], found["errors"]) == ("S1", [], [])
    assert causes(found["rejected"]) == [({"model": "wrong.onnx"}, "output")]
    assert "The winner is confirmed." in found["text"]


@pytest.mark.parametrize("limit", ["min: {accuracy_percent: 94}", "max: {accuracy_drop_points: 6}"])
def test_with_a_dataset_the_limits_on_accuracy_decide(tune, project, limit):
    project.write("slow.onnx", padded(classifier()))
    project.write("near.onnx", classifier(blind_to=[1]))
    project.write("far.onnx", classifier(blind_to=[1, 2, 3]))
    project.write("eval.npz", dataset(40))
    found = tune(f"model: slow.onnx\ndataset: eval.npz\n{limit}", "model=near.onnx,far.onnx")
    assert (found["best"], causes(found["rejected"])) == ({"model": "near.onnx"}, [({"model": "far.onnx"}, "slo")])


def test_each_setting_shows_its_memory_size_and_accuracy_beside_its_speed(tune, project):
    sizes = {
        name: project.write(name, model).stat().st_size / 1e6
        for name, model in {"slow.onnx": padded(classifier()), "far.onnx": classifier(blind_to=[1, 2, 3])}.items()
    }
    project.write("eval.npz", dataset(40))
    found = tune("model: slow.onnx\ndataset: eval.npz\nmin: {accuracy_percent: 94}", "model=far.onnx")
    measured = {one["setting"]["model"]: one["metrics"] for one in found["measured"]}
    assert {name: metrics["model_size_mb"] for name, metrics in measured.items()} == pytest.approx(sizes)
    assert measured["far.onnx"]["accuracy_percent"] < 94 < measured["slow.onnx"]["accuracy_percent"]
    header = found["text"].splitlines()[1]
    for name in "latency_p50_ms", "model_memory_mb", "model_size_mb", "accuracy_percent":
        assert METRICS[name].label in header
        assert all(metrics[name] > 0 for metrics in measured.values())
    assert any(line.split()[:2] == ["rejected", "model=far.onnx"] for line in found["text"].splitlines())


def test_a_fallback_and_a_broken_limit_are_rejected_with_their_reasons(tune):
    found = tune("model: m.onnx\nthreads: 1\nmax: {latency_p50_ms: 3.5}", "threads=1,2", "providers=cpu,xnnpack")
    assert found["best"] == {"threads": 2, "providers": "cpu"}
    assert [cause for _, cause in causes(found["rejected"])] == ["slo", "fallback", "fallback"]
    assert "rejected: threads=1 providers=cpu: latency_p50_ms is 4." in found["text"]
    assert "The winner is confirmed." in found["text"]


def test_a_session_key_reaches_the_runner_beside_the_files_own(tune, lab):
    lab.phone.noise = 0
    found = tune("model: m.onnx\nsession_config: {a.b: 1}", "session_config.session.disable_prepacking=true")
    key = "session_config.session.disable_prepacking"
    assert (found["best"], found["ties"]) == ({key: None}, [{key: "1"}])
    asked = [launch.request["session_config"] for launch in lab.phone.launches]
    assert {"a.b": "1", "session.disable_prepacking": "1"} in asked


def test_twelve_settings_take_at_most_eighty_launches_before_the_ab(tune, lab):
    lab.phone.noise = 0
    found = tune("model: m.onnx\nthreads: 1", f"threads={','.join(map(str, range(1, 13)))}")
    assert "A/B of 4 pairs" in found["text"]
    assert sum(launch.is_timed for launch in lab.phone.launches) - 8 <= 80


@pytest.mark.parametrize(("fault", "cause"), [(faults.crash, "crash"), (faults.wrong_outputs, "output")])
def test_a_setting_that_goes_wrong_in_the_race_is_rejected(tune, lab, fault, cause):
    lab.phone.script = lambda launch: fault if launch.number > 6 and launch.request["threads"] == 2 else None
    found = tune("model: m.onnx\nthreads: 1", "threads=2")
    assert (found["best"], causes(found["rejected"])) == ({"threads": 1}, [({"threads": 2}, cause)])


@pytest.mark.parametrize("launch", [1, 2, 7, 22])
def test_a_passing_lab_fault_changes_nothing(tune, lab, launch):
    lab.phone.script = faults.on_launch(launch, faults.unplug(seconds=30))
    found = tune("model: m.onnx\nthreads: 1", "threads=2")
    assert (found["best"], found["rejected"], found["errors"]) == ({"threads": 2}, [], [])


def test_a_lost_phone_is_an_error_with_no_choice(tune, lab):
    lab.phone.script = faults.on_launch(7, faults.unplug(seconds=10**6))
    found = tune("model: m.onnx\nthreads: 1", "threads=2")
    assert (found["best"], found["everywhere"], found["rejected"]) == (None, None, [])
    assert causes(found["errors"]) == [(None, "device")]
    assert "error: the race did not finish" in found["text"]


def test_a_hang_is_an_error_and_not_a_rejection(tune, lab):
    lab.phone.script = lambda launch: faults.hang if launch.request["threads"] == 2 else None
    found = tune("model: m.onnx\nthreads: 1", "threads=2")
    assert (found["rejected"], causes(found["errors"])) == ([], [({"threads": 2}, "timeout")])


@pytest.mark.parametrize("metric", ["model_size_mb", "load_ms", "energy_per_inference_mj"])
def test_another_metric_can_be_the_goal(tune, project, metric):
    project.write("slow.onnx", padded(models.layers(2, 16)))
    found = tune("model: slow.onnx", "model=m.onnx", metric=metric, device="phone")
    assert (found["best"], found["errors"]) == ({"model": "m.onnx"}, [])


def test_a_pool_races_on_one_phone(tune, lab):
    assert tune("model: m.onnx\nthreads: 1", "threads=2", device="pool")["best"] == {"threads": 2}
    assert sorted(bool(phone.launches) for phone in lab.pool) == [False, True]


@pytest.mark.parametrize(
    ("slo", "tries", "message"),
    [
        ("", ["threads"], "write KEY=A,B"),
        ("", ["thread=1"], "Did you mean 'threads'"),
        ("", ["threads=0"], "--try threads"),
        ("", ["threads=1", "threads=2"], "given twice"),
        ("", ["providers=cpu,xnpack"], "Did you mean 'xnnpack'"),
        ("", ["session.use_env=1"], "write session_config.session.use_env"),
        ("", ["model=absent.onnx"], "--try model.*does not exist"),
        ("check_outputs: false", ["model=other.onnx"], "m.slo.yaml:2: .* nothing would show"),
        ("dataset: eval.npz", ["model=other.onnx"], "m.slo.yaml:2: .* there are none"),
    ],
)
def test_bad_input_is_refused(tune, project, slo, tries, message):
    project.write("other.onnx", models.layers(1, 16))
    with pytest.raises(InputError, match=message):
        tune(f"model: m.onnx\n{slo}", *tries)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "Choose one with --case: a, b"),
        (["--case", "c"], "has no case 'c'"),
        (["--case", "a", "--for", "tokens_per_s"], "only with 'generate'"),
        (["--case", "a", "-o", "absent/tuned.json"], "-o: cannot write"),
    ],
)
def test_bad_flags_are_refused_before_a_device_is_used(project, capsys, flags, message):
    path = project.write("m.slo.yaml", "model: m.onnx\ncases: {a: {}, b: {}}")
    assert main(["tune", str(path), "--try", "threads=1", *flags]) == 2
    assert message in capsys.readouterr().err


def test_devices_are_worked_on_at_the_same_time(lab):
    targets, everyone = lab.inventory.select("phone,board"), threading.Barrier(2, timeout=30)

    def work(target, progress):
        everyone.wait()
        return target.name

    assert at_once(targets, work, lambda name: print) == [target.name for target in targets]
