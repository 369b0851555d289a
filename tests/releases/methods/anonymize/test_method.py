import csv
import re
from collections import Counter, defaultdict
from dataclasses import replace
from fractions import Fraction
from itertools import accumulate

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import veilfit
from veilfit import InputError, VeilfitWarning
from veilfit.releases.methods.anonymize import method as anonymize
from veilfit.releases.methods.anonymize.cell_decoder import CellDecoder
from veilfit.releases.methods.anonymize.cell_text import describe, read_ranges, read_set
from veilfit.releases.methods.anonymize.histogram import Histogram
from veilfit.storage.state import Stored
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


def distance(cell, whole, ordered):
    """The earth mover's distance as Li, Li and Venkatasubramanian (2007) define it, in exact fractions."""
    gaps = [Fraction(cell[v], cell.total()) - Fraction(whole[v], whole.total()) for v in sorted(whole)]
    return sum(map(abs, accumulate(gaps))) / (len(gaps) - 1) if ordered else sum(map(abs, gaps)) / 2


@given(
    st.integers(0, 999),
    st.fixed_dictionaries(
        {
            "k": st.integers(2, 12),
            "l": st.integers(1, 2),
            "diversity": st.sampled_from(["distinct", "share"]),
            "t": st.sampled_from([None, 0.15, 0.3]),
            "suppress": st.sampled_from([0, 0.05]),
            "sensitive": st.sampled_from(["illness", "dose"]),
            "hierarchy": st.sampled_from([None, {"age": "bands:5", "admitted": "date", "ward": "prefix"}]),
            "person": st.sampled_from([None, "who"]),
        }
    ),
)
@settings(max_examples=20)
def test_the_written_file_meets_every_demand(tmp_path_factory, make_people, seed, options):
    rng, table = np.random.default_rng(seed), make_people(200, seed)
    dose = (table["age"] // 25 + rng.integers(0, 4, 200)).where(rng.random(200) > 0.15)
    illness = rng.choice(["flu", "Flu ", "gout", "mumps", "cold", None], 200)
    table = table.assign(dose=dose, illness=illness, who=rng.integers(0, 70, 200), row=np.arange(200))
    quasi = ["age", "weight", "ward", "smoker", "admitted"]
    folder = tmp_path_factory.getbasetemp() / "anonymized"
    release = protect(table, quasi=quasi, keep="row", **options)
    release.save(folder, force=True)
    with (folder / "data.csv").open(encoding="utf-8", newline="") as stream:
        rows = list(csv.DictReader(stream))
    people, values = defaultdict(set), defaultdict(Counter)
    for row in rows:
        cell = tuple(row[name] for name in quasi)
        people[cell].add(table["who"][int(row["row"])] if options["person"] else row["row"])
        values[cell].update(filter(None, [row[options["sensitive"]].strip().lower()]))
    whole, known = sum(values.values(), Counter()), [cell for cell in values.values() if cell]
    t = max(distance(cell, whole, options["sensitive"] == "dose") for cell in known)
    stated = release.manifest.details
    assert 200 * (1 - options["suppress"]) <= len(rows) == 200 - stated["suppressed"]
    assert options["k"] <= min(map(len, people.values())) == stated["k"]
    assert min(map(len, values.values())) == stated["l"] >= options["l"] * (options["l"] > 1)
    assert float(t) == pytest.approx(stated["t"], abs=1e-9)
    assert float(t) <= (options["t"] or 1) + 1e-12
    assert options["diversity"] == "distinct" or all(
        options["l"] * max(c.values()) <= c.total() for c in known
    )
    assert ("who" in rows[0]) == (options["person"] is None)
    assert release.manifest.guarantee.unit == ("person" if options["person"] else "row")
    # The stored key takes each released row to the cell that it was released in.
    mapped = veilfit.load(f"{folder}.key").transform(table).astype("string").fillna("")
    assert all(mapped[name][int(row["row"])] == row[name] for row in rows for name in quasi)


def test_by_default_no_cell_has_one_class(people):
    def fewest_classes(**options):
        rows = protect(people, **options).table.astype(str)
        return rows.groupby(list(rows.columns[:-1])).outcome.nunique().min()

    assert (fewest_classes(), fewest_classes(l=1)) == (2, 1)


def test_a_t_that_allows_no_cut_is_told_the_least_that_does():
    table = pd.DataFrame({"age": np.arange(100), "outcome": np.arange(100) >= 50})
    # Any cut leaves one side with a single class, at a distance of a half.
    with pytest.raises(InputError, match=r'"outcome" cannot meet --t 0\.1 .* possible at --t 0\.5,'):
        protect(table, t=0.1, l=1)
    assert protect(table, t=0.5, l=1).manifest.details["classes"] > 1


def test_suppression_narrows_cells_and_tells_the_owner_by_class(people):
    people.loc[[3, 5], ["age", "outcome"]] = [[400, "ill"], [401, "well"]]
    people.loc[7, ["ward", "outcome"]] = ["Maternity", "well"]
    release = protect(people, quasi=["age", "ward"], suppress=0.0075)
    assert not release.table["age"].str.contains("40[01]").any()
    assert not release.table["ward"].str.contains("Maternity").any()
    assert re.search(r'3 of 400 rows.* 1 of "ill" .* 2 of "well"', release.notes[-1])
    assert "Maternity" not in release.manifest.to_json()
    assert veilfit.check(release, quasi=["age", "ward"]).suppressed == 3


def test_suppression_that_buys_nothing_is_not_used():
    table = pd.DataFrame({"age": np.arange(400) // 20, "outcome": np.arange(400) % 2})
    assert len(protect(table, suppress=0.5).table) == 400


def test_no_one_label_steers_a_cut():
    """Unrelated labels must leave cells as mixed as chance does. Cuts that sought them would make pure ones."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(3000, 8))).add_prefix("x").assign(outcome=rng.integers(0, 2, 3000))
    cells = protect(table).table.groupby(list(table.columns[:-1]), observed=True)["outcome"]
    assert (4 * cells.size() * (cells.mean() - 0.5) ** 2).mean() < 1.3


def test_the_column_that_bears_on_the_label_is_kept_finest():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((2000, 20))).add_prefix("x")
    released = protect(table.assign(outcome=table["x7"] > rng.random(2000))).table
    widths = {name: np.diff(read_ranges(list(released[name]), "number")[0]).mean() for name in table}
    assert widths.pop("x7") < min(widths.values()) / 2


@pytest.mark.parametrize(
    ("quasi", "fate"), [(["age"], "go out unchanged"), (["age", "note"], "sets spell them out")]
)
def test_kept_notes_are_pointed_out_and_stay_out_of_the_model(people, quasi, fate):
    people["note"] = ["seen"] * 397 + [f"fell at home on day {day}" for day in range(3)]
    with pytest.warns(VeilfitWarning, match=f'"note" has 3 values.*{fate}') as caught:
        release = protect(people, quasi=quasi, keep="note", l=1)
    assert not any("fell" in str(warning.message) for warning in caught)
    assert any('"admitted" is nearly unique' in str(warning.message) for warning in caught)
    decoder = CellDecoder.fit(release.table, release.manifest.schema, Stored(release.manifest.details, ""))
    assert "fell" not in str(decoder.to_state())


def test_times_of_day_are_written_as_times():
    table = pd.DataFrame({"bed": [f"22:{minute:02}" for minute in range(20)], "outcome": [0, 1] * 10})
    cells = list(protect(table).table["bed"].cat.categories)
    assert cells == ["[22:00:00, 22:09:00]", "[22:10:00, 22:19:00]"]
    assert read_ranges(cells, "time")[0][0].tolist() == [79_200, 79_740]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"t": 0}, "--t must be"),
        ({"suppress": 1}, "0.01 for 1%"),
        ({"suppress": float("nan")}, "--suppress"),
        ({"person": "ward", "k": 4}, "has 3 people"),
    ],
)
def test_options_that_cannot_work(people, options, cause):
    with pytest.raises(InputError, match=cause):
        protect(people, **options)


def test_each_row_lies_in_its_cell_and_the_key_finds_the_same_one(people):
    people["serial"] = np.arange(len(people))
    with pytest.warns(VeilfitWarning, match='go out unchanged.*"smoker", "admitted", "outcome", "serial"'):
        release = protect(people, quasi=["age", "weight", "ward"], keep="serial")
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
    points = np.arange(-1.0 * with_missing, len(names))
    found = Histogram.of(np.zeros(len(points), dtype=int), np.arange(len(points)))
    (text,) = describe(Column("a", "category", tuple(names)), points, found)
    assert read_set(text) == names + [None] * with_missing


def test_a_partition_that_breaks_k_is_never_released(people, monkeypatch):
    partition = anonymize.partition
    monkeypatch.setattr(
        anonymize, "partition", lambda dimensions, rows, rule: partition(dimensions, rows, replace(rule, k=3))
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
