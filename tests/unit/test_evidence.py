"""The one function that makes a verdict."""

from hypothesis import given
from hypothesis import strategies as st

from phonerack.verdict.evidence import WORST_FIRST, Checked, CouldNotCheck, Finding, NotApplicable, decide, ending

CHECKS = ["a", "b", "c"]
SLOW, CLOSE = Finding("fail", "slo", "too slow"), Finding("inconclusive", "noise", "too close")
EVIDENCE = st.sampled_from(
    [Checked(), Checked((SLOW,)), Checked((CLOSE,)), NotApplicable("new"), CouldNotCheck("device", "lost")]
)
ENTRIES = st.lists(st.tuples(st.sampled_from(CHECKS), EVIDENCE))


def test_a_check_without_evidence_is_an_error_that_names_it():
    decision = decide(["the limit", "the outputs"], [("the limit", Checked())])
    assert (decision.verdict, decision.causes) == ("error", ["internal"])
    assert "the outputs left no evidence" in decision.findings[0].message


def test_a_failure_outranks_an_error_and_both_are_kept():
    decision = decide(["a", "b"], [("a", CouldNotCheck("device", "lost")), ("b", Checked((SLOW,)))])
    assert (decision.verdict, decision.causes) == ("fail", ["slo"])
    assert [finding.message for finding in decision.findings] == ["too slow", "lost"]


@given(ENTRIES)
def test_it_passes_only_if_every_check_ran_clean_or_did_not_apply(entries):
    is_clean = all(found in (Checked(), NotApplicable("new")) for _, found in entries)
    is_complete = {check for check, _ in entries} == set(CHECKS)
    assert (decide(CHECKS, entries).verdict == "pass") == (is_clean and is_complete)


@given(ENTRIES, ENTRIES)
def test_later_evidence_never_improves_a_complete_verdict(first, later):
    first += [(check, Checked()) for check in CHECKS]
    before, after = decide(CHECKS, first), decide(CHECKS, first + later)
    assert WORST_FIRST.index(after.verdict) <= WORST_FIRST.index(before.verdict)
    assert set(before.findings) <= set(after.findings)


@given(st.sampled_from([SLOW, Finding("error", "device", "lost"), Finding("skip", "", "not here")]))
def test_an_early_end_is_said_once_and_covers_the_checks_that_never_ran(finding):
    entries = [("a", Checked())]
    assert decide(CHECKS, entries + ending("b", finding, CHECKS, entries)).findings == (finding,)
