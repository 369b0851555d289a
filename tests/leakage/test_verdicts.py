from dataclasses import replace

import pytest

from veilfit.leakage.evidence import SECRETS, Check, Disclosure
from veilfit.leakage.statistics import Rates
from veilfit.leakage.verdicts import Proof, corrected, judge
from veilfit.privacy.guarantee import Guarantee


def checks(success, control, rows=4000):
    outcome = Rates(round(success * rows), rows, round(control * rows), rows)
    return [Check("release_only", risk, "x", "", outcome) for risk in ("inference", "label", "membership")]


def words(some, proof=None, limitations=(), shown=(), **options):
    verdicts, _ = judge(corrected(some), shown, limitations, proof, **options)
    return {verdict.word for verdict in verdicts.values()}


def private(epsilon, delta=1e-6, claimed=False):
    return Proof(SECRETS, epsilon, delta, claimed)


@pytest.mark.parametrize(
    ("some", "proof", "expected"),
    [
        (checks(0.5, 0.5), None, "no_leak_found"),
        (checks(0.56, 0.5), None, "exposed"),
        (checks(0.02, 0), None, "exposed"),
        (checks(0.5, 0.5, rows=40), None, "inconclusive"),
        ([], None, "inconclusive"),
        (checks(0.5, 0.5, rows=10), private(1), "guaranteed"),
        (checks(0.56, 0.5), private(1), "guaranteed"),
        (checks(0.8, 0.3), private(3), "exposed"),
        (checks(0.05, 0), private(1), "exposed"),
        (checks(0.5, 0.5), private(50), "no_leak_found"),
        (checks(0.56, 0.5), private(50), "exposed"),
        (checks(0.5, 0.5), private(1, delta=0.01), "no_leak_found"),
        (checks(0.5, 0.5), private(1, claimed=True), "guaranteed"),
        (checks(0.5, 0.5, rows=10), private(1, claimed=True), "inconclusive"),
        (checks(0.56, 0.5), private(1, claimed=True), "exposed"),
        ([], private(1, claimed=True), "inconclusive"),
    ],
)
def test_verdict(some, proof, expected):
    assert words(some, proof) == {expected}


def test_a_doubt_spoils_a_pass_but_not_a_leak_or_a_proof():
    assert words(checks(0.5, 0.5), limitations=["?"]) == {"inconclusive"}
    assert words(checks(0.5, 0.5), private(1, claimed=True), limitations=["?"]) == {"inconclusive"}
    assert words(checks(0.9, 0.5), limitations=["?"]) == {"exposed"}
    assert words(checks(0.5, 0.5), private(1), limitations=["?"]) == {"guaranteed"}


def test_an_unfair_control_shows_only_an_overwhelming_leak():
    assert words(checks(0.7, 0.5), limitations=["?"], alike=False) == {"inconclusive"}
    assert words(checks(0.9, 0.1), limitations=["?"], alike=False) == {"exposed"}


def test_a_refuted_proof_covers_nothing():
    verdicts, notes = judge(corrected(checks(0.5, 0.5)), [Disclosure("label", "Shown.")], (), private(1))
    assert [verdict.word for verdict in verdicts.values()] == ["inconclusive", "exposed", "inconclusive"]
    assert "void" in notes[0]


def test_more_checks_need_more_evidence():
    assert words(checks(0.53, 0.5)) == {"exposed"}
    assert words(checks(0.53, 0.5) * 50) == {"no_leak_found"}


def test_an_attack_that_succeeds_leaves_no_secret_to_a_claim():
    some = [*checks(0.5, 0.5)[:2], checks(0.56, 0.5)[2]]
    assert words(some, private(1, claimed=True)) == {"exposed", "inconclusive"}


def test_an_aimed_attack_can_show_a_leak_but_need_not_rule_one_out():
    for success, expected in ((0.5, "no_leak_found"), (1, "exposed")):
        aimed = [replace(check, among="outliers") for check in checks(success, 0.5, rows=40)]
        assert words(checks(0.5, 0.5) + aimed) == {expected}


def test_what_counts_as_a_proof():
    assert Proof.from_guarantee(Guarantee("k-anonymity"), claimed=False) is None
    assert Proof.from_guarantee(Guarantee("label differential privacy", 1), claimed=False).covers == (
        "label",
    )
    for epsilon in (None, -1, 0, float("nan")):
        assert Proof.from_guarantee(Guarantee("differential privacy", epsilon), claimed=True) is None
