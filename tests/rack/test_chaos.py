import pytest

from tests.rack import assets, chaos


@pytest.mark.parametrize("turn", [0, *(pytest.param(turn, marks=pytest.mark.thorough) for turn in (1, 2))])
def test_every_test_ends_with_a_result_and_none_is_wrong(project, turn):
    """Each turn has every fault and every stage, and the three have every pair."""
    victims = [(fault, chaos.STAGES[(turn + index) % 3], 0) for index, fault in enumerate(chaos.FAULTS)]
    problems, records = chaos.run(project, victims, f"aar={assets.desktop_aar()}")
    assert problems == []

    def of(fault):
        return [record for record in records if record["device"].startswith(fault)]

    for fault in chaos.PASSING:
        assert any(record["retries"] for record in of(fault)), fault
    first, *later = of("frozen")
    assert (first["causes"], [record["duration_s"] < 5 for record in later]) == (["timeout"], [True, True])
    assert "is in quarantine" in later[0]["message"]
