import csv
from collections import Counter, defaultdict

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import veilfit
from veilfit import InputError, VeilfitWarning
from veilfit.releases.methods.anonymize import method as anonymize
from veilfit.releases.methods.anonymize.cell_text import describe, read_set
from veilfit.tables.schema import Column

ADULT_QUASI = ["age", "workclass", "education", "marital-status", "occupation", "race", "sex"]


def protect(table, **options):
    return veilfit.protect(table, label="outcome", method="anonymize", **options)


def cells_in_file(release, folder, quasi, sensitive):
    """Count each cell's sensitive values with the standard library alone."""
    release.save(folder, force=True)
    cells = defaultdict(Counter)
    with (folder / "data.csv").open(encoding="utf-8", newline="") as stream:
        for row in csv.DictReader(stream):
            cells[tuple(row[name] for name in quasi)][row[sensitive]] += 1
    return list(cells.values())


@given(st.integers(0, 999), st.integers(2, 25), st.integers(1, 2), st.sampled_from(["distinct", "share"]))
def test_the_written_file_has_k_and_l(tmp_path_factory, make_people, seed, k, wanted, diversity):
    table = make_people(120, seed)
    assume(table["ward"].value_counts().max() <= 60)
    release = protect(table, k=k, l=wanted, diversity=diversity, sensitive="ward")
    quasi = ["age", "weight", "smoker", "admitted"]
    cells = cells_in_file(release, tmp_path_factory.getbasetemp() / "anonymized", quasi, "ward")
    assert sum(cell.total() for cell in cells) == len(table)
    assert min(cell.total() for cell in cells) >= k
    assert min(map(len, cells)) >= wanted
    assert diversity == "distinct" or all(wanted * max(cell.values()) <= cell.total() for cell in cells)


def test_each_row_lies_in_its_cell_and_the_key_finds_the_same_one(people):
    people["serial"] = np.arange(len(people))
    with pytest.warns(VeilfitWarning, match='go out unchanged.*"smoker", "admitted", "outcome", "serial"'):
        release = protect(people, quasi=["age", "weight", "ward"])
    rows = release.table.sort_values("serial", ignore_index=True)
    low, high = rows["age"].str.extract(r"\[(\d+), (\d+)\]").astype(int).T.to_numpy()
    assert people["age"].between(low, high).all()
    assert all(ward in cell for ward, cell in zip(people["ward"], rows["ward"], strict=True))
    mapped = release.key.transform(people)
    pd.testing.assert_frame_equal(mapped.astype(object), rows[mapped.columns].astype(object))


def test_new_rows_outside_every_range_still_get_a_published_cell(people):
    release = protect(people)
    new = people[:3].assign(age=[-5, 500, None], ward=["Maternity", None, "Oncology"])
    quasi = list(people.columns[:-1])
    mapped = release.key.transform(new)[quasi].astype(str)
    assert len(mapped.merge(release.table[quasi].astype(str).drop_duplicates())) == 3


@given(
    st.lists(st.text('a,"{}? \\', min_size=1).map(str.strip).filter(bool), min_size=1, unique=True),
    st.booleans(),
)
def test_a_set_reads_back(names, with_missing):
    codes = np.array([*range(len(names)), *[np.nan] * with_missing], dtype=float)
    assert read_set(describe(Column("a", "category", tuple(names)), codes)) == names + [None] * with_missing


def test_a_partition_that_breaks_k_is_never_released(people, monkeypatch):
    partition = anonymize.partition
    monkeypatch.setattr(
        anonymize, "partition", lambda values, sets, k, rule: partition(values, sets, 3, rule)
    )
    with pytest.raises(RuntimeError, match="failed its own check"):
        protect(people)


def test_states_its_limit(people, monkeypatch):
    monkeypatch.setattr(anonymize, "MOST_ROWS", 100)
    with pytest.raises(InputError, match="works in memory, the table has 400 rows, and the limit is 100"):
        protect(people)


def test_adult_keeps_every_row_and_its_accuracy(adult, tmp_path):
    train, test = adult
    release = veilfit.protect(train, label="income", method="anonymize", quasi=ADULT_QUASI, seed=0)
    sizes = [cell.total() for cell in cells_in_file(release, tmp_path / "release", ADULT_QUASI, "income")]
    assert min(sizes) >= 10
    assert sum(sizes) == len(train)
    assert veilfit.train(tmp_path / "release", seed=0).evaluate(test, release.key).accuracy >= 0.863
