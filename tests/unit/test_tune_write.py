"""`phonerack tune --write`."""

import pytest

from phonerack.errors import InputError
from phonerack.kinds import load_cases
from phonerack.tune.race import Standings
from phonerack.tune.settings import goal_of, settings_of
from phonerack.tune.tuner import Tuned
from phonerack.tune.winner import write_winner
from phonerack.verdict.evidence import Decision, Finding

OWN = "model: m.onnx\nthreads: 1 # why\n"


def written(project, text, *times_ms, tries="threads=2,4", meanwhile=lambda devices: None):
    """Each device has a time for the file's own setting and for those that follow it. Equal times tie."""
    path = project.write("m.slo.yaml", text)
    case = load_cases(path)[0]
    settings, devices = settings_of(case, [tries]), []
    for name, times in zip("ab", times_ms, strict=False):
        values = {setting: [ms] for setting, ms in zip(settings, times, strict=True) if ms}
        best, *ties = (setting for setting in values if values[setting] == min(values.values()))
        devices.append(Tuned(name, standings=Standings(values, best, ties)))
    meanwhile(devices)
    return write_winner(path, case, settings[0], devices, goal_of(case, None)), path.read_text()


@pytest.mark.parametrize("second", [(9, 5, 7), (5, 5, 7)])
def test_a_winner_that_no_device_beats_is_written(lab, project, second):
    outcome, text = written(project, OWN, (3, 1, 2), second)
    assert outcome.text == "wrote: m.slo.yaml::m: threads=2 (it was threads=1)"
    assert text == OWN.replace("1", "2")


@pytest.mark.parametrize(
    ("times_ms", "said", "is_settled"),
    [
        ([(1, 2, 3)], "kept: m.slo.yaml::m: the file's own setting, threads=1, wins or ties on every device", True),
        ([(3, 1, 2), (9, 7, 5)], "threads=4 is best for the worst device, but loses to threads=2 on a", False),
        ([(None, 1, None), (None, None, 1)], "no single winner, because no setting passed on every device", False),
    ],
)
def test_without_a_new_winner_the_file_stays(lab, project, times_ms, said, is_settled):
    outcome, text = written(project, OWN, *times_ms)
    assert said in outcome.text
    assert outcome.is_settled == is_settled
    assert text == OWN


def test_a_winner_that_ties_with_the_files_own_setting_is_not_written(lab, project):
    def tie(devices):
        own, winner, _ = values = devices[0].standings.values
        devices[0].standings = Standings(values, winner, [own])

    outcome, text = written(project, OWN, (1.02, 1, 3), meanwhile=tie)
    assert "threads=1, ties with threads=2 on every device" in outcome.text
    assert text == OWN


def test_nothing_is_written_after_an_error_or_over_an_edit(lab, project):
    error = Decision((Finding("error", "timeout", "it hung"),))
    outcome, text = written(
        project, OWN, (3, 1, None), meanwhile=lambda devices: devices[0].errors.update({None: error})
    )
    assert "an error on a may hide the winner" in outcome.text
    assert text == OWN
    outcome, text = written(project, OWN, (3, 1, 2), meanwhile=lambda _: project.write("m.slo.yaml", OWN + "runs: 9"))
    assert "has changed since the race began" in outcome.text
    assert text == OWN + "runs: 9"


@pytest.mark.parametrize(
    ("keys", "tries", "said"),
    [
        ("providers: [cpu]", "provider=xnnpack", "wrote: m.slo.yaml::m: provider=xnnpack"),
        ("providers: [cpu, xnnpack]", "threads=2", "measured on cpu, and applies to xnnpack too"),
        ("providers: [cpu, xnnpack]", "provider=xnnpack", "would no longer test its other providers"),
        ("providers: [qnn]\nprovider_options: {a: b}", "provider=cpu", "'provider_options' are for qnn"),
    ],
)
def test_no_provider_and_none_of_its_options_is_lost(lab, project, keys, tries, said):
    outcome, text = written(project, OWN + keys, (2, 1), tries=tries)
    assert said in outcome.text
    assert (text != OWN + keys) == outcome.is_settled


@pytest.mark.parametrize(
    ("base", "said"),
    [
        (OWN, "'threads' comes through 'extends' from base.yaml:2"),
        (OWN + "cases: {a: }", "the case 'a' is not written"),
    ],
)
def test_what_a_base_file_says_is_left_to_the_user(lab, project, base, said):
    project.write("base.yaml", base)
    with pytest.raises(InputError, match=f"{said}.* No file was changed. Set threads=2 by hand."):
        written(project, "extends: base.yaml\n", (3, 1, 2))
    assert (project.dir / "m.slo.yaml").read_text() == "extends: base.yaml\n"
    assert (project.dir / "base.yaml").read_text() == base
