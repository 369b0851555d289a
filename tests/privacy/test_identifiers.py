"""The gate under differential privacy: its bounds, what it finds, and that no one row decides it."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.privacy.test_sensitivities import Recorder
from veilfit.privacy import identifiers, units
from veilfit.privacy.guarantee import Guarantee
from veilfit.privacy.reading import open_private
from veilfit.tables.dataset import Dataset
from veilfit.tables.identifiers import evidence
from veilfit.tables.identifiers.findings import UnsafeColumnsError
from veilfit.tables.identifiers.gate import admit
from veilfit.tables.schema import Schema
from veilfit.tables.source import open_source

pytestmark = pytest.mark.filterwarnings("ignore::veilfit.errors.VeilfitWarning")
STATISTICS = {name: own for name, own in vars(evidence).items() if isinstance(own, evidence.Statistic)}
STATISTICS |= {shape.name: own for shape, own in evidence.SHAPED.items()}
SHAPED = ["a@b.org", "Ann Lee", "P001", "123456789", "AB1234"]
"""One cell of each telling shape."""


def answers(ask, rows, person=None):
    """Return an exact answer, and the sensitivity that is claimed for it."""
    source = open_source(pd.DataFrame(rows, columns=["id", "a", "b"], dtype=str), person=person)
    recorder = Recorder("row")
    ask(identifiers._sample(Dataset(source, Schema(()), None, 0), ["a", "b"], 1.0), recorder)
    ((exact, _, claimed, _),) = recorder.asked
    return exact, claimed


def moved(ask, rows, added, person=None):
    (before, claimed), (after, _) = (answers(ask, own, person) for own in (rows, rows + added))
    return np.linalg.norm(after - before) / claimed


def asking(*questions):
    return partial(identifiers._measure, share=1.0, questions=questions)


def numbered(*traits):
    """Two rows for each number, with its trait."""
    return [("", str(number), trait) for number, trait in enumerate(traits) for _ in range(2)]


WORST = {
    "RUNNING": ([("", "1", ""), ("", "3", "")], "2"),
    "REPEATING": (numbered(*"012", *"222", *"101", *"111", *"210", *"000", *"10"), "1"),
    "SPREAD": ([("", str(n), "") for n in range(5)], "9"),
    "SPREAD_OF_TEXT": ([("", letter, "") for letter in "vwxyz"], "u"),
    "PRESENT": ([("", "1", "")], "2"),
    "DISTINCT": ([("", "1", "")], "2"),
} | {shape.name: ([("", "1", "")], cell) for shape, cell in zip(evidence.SHAPED, SHAPED, strict=True)}


@pytest.mark.parametrize("name", STATISTICS)
def test_the_worst_row_moves_a_count_by_its_sensitivity(name):
    rows, cell = WORST[name]
    assert moved(asking(("a", STATISTICS[name])), rows, [("", cell, "7")]) == pytest.approx(1)


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 2), st.integers(1, 3)), max_size=14), st.data())
def test_no_row_moves_a_count_further(units_, data):
    keys = np.array([(number, trait) for number, trait, n in units_ for _ in range(n)] + [(0, 0)], float)
    rows = evidence.Rows(("a", "b"), np.full(keys.shape, 2, np.uint8), keys)
    fewer = rows.take(np.arange(len(keys)) != data.draw(st.integers(0, len(keys) - 1)))
    for statistic in STATISTICS.values():
        assert abs(statistic.count(rows, 0) - statistic.count(fewer, 0)) <= statistic.sensitivity


@pytest.mark.parametrize(
    "ask", [identifiers._poll, asking(("a", evidence.PRESENT), ("b", evidence.DISTINCT))]
)
def test_a_row_or_a_person_moves_all_the_columns_by_the_stated_bound_together(ask):
    rows, many = [("1", "x", "y")], [("2", a, b) for a in SHAPED for b in SHAPED]
    assert 0.99 < moved(ask, rows, many[:1]) <= 1
    assert 0.99 < moved(ask, rows, many, "id") <= 1
    assert moved(ask, rows, [("", *row[1:]) for row in many], "id") == 0


def test_a_row_with_no_id_counts_for_nothing():
    people = np.array([-1, 0, -1, 0])
    assert units.weights(people).tolist() == [0, units.WEIGHT / 2, 0, units.WEIGHT / 2]
    assert np.flatnonzero(units.ranks(people) == 0).tolist() == [1]


def opened(table, keep=(), epsilon=1.0):
    source = admit(open_source(table, strict=True), "outcome", keep)
    return open_private(source, "outcome", Guarantee("differential privacy", epsilon, 1e-6, "row"), 100)


def test_identifiers_are_found_by_their_names_and_by_noisy_counts(make_people):
    table, who = make_people(8000), np.random.default_rng(0).integers(0, 30, 8000)
    found = {
        "hhid": who,
        "who": [f"{('Ann', 'Tom', 'Eve')[n % 3]} {'ABCDEFGHIJ'[n // 3]}son" for n in who],
        "ref": 400_000_001 + 7919 * who,
        "n": np.arange(8000),
    }
    with pytest.raises(UnsafeColumnsError) as refusal:
        opened(table.assign(**found))
    assert [finding.column for finding in refusal.value.findings] == list(found)
    assert not any(character.isdigit() for character in str(refusal.value))
    assert set(found) < set(opened(table.assign(**found), keep=list(found)).schema.names)


def test_one_row_gets_no_table_refused_and_a_plain_table_pays_little(make_people):
    table = make_people(300)
    table.loc[0, "ward"] = "ann@example.org"
    details = opened(table).details()
    (charge,) = (charge for charge in details["charges"] if charge["for"] == "identifiers")
    assert 0 < charge["rho"] < 0.005 * details["rho"]
