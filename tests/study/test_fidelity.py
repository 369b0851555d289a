from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from veilfit import audit
from veilfit.study.fidelity import FidelityCheck, Figure, distances
from veilfit.study.histograms import Bar
from veilfit.study.real_rows import RealRows, Side
from veilfit.tables.reading import for_training
from veilfit.tables.schema import Schema
from veilfit.tables.source import open_source


def _table(seed, n, shift=0.0):
    rng = np.random.default_rng(seed)
    weight = rng.normal(70 + shift, 10, n)
    return pd.DataFrame(
        {
            "weight": np.where(rng.random(n) < 0.1, np.nan, weight),
            "gain": np.where(rng.random(n) < 0.85, 0, rng.exponential(50, n)),
            "children": rng.integers(0, 4 + (shift > 0), n),
            "heavy": np.where(weight > 75, "yes", rng.choice(["no", None], n)),
            "code": rng.integers(0, 3_000, n).astype(str),
            "street": rng.integers(0, 3_000, n).astype(str),
        }
    )


def test_distances_agree_with_pandas_crosstabs():
    real, released = _table(0, 1_500), _table(1, 900, shift=4)

    def shares(table, names):
        cut = table.copy()
        for name in ("weight", "gain"):
            edges = real[name].quantile(np.arange(1, 10) / 10).unique()
            cut[name] = pd.cut(table[name], [-np.inf, *edges, np.inf], labels=False)
        return cut.astype("string").fillna("none").value_counts(list(names), normalize=True)

    def expected(*names):
        return shares(real, names).sub(shares(released, names), fill_value=0).abs().sum() / 2

    found = distances(real, released)
    assert found.columns == pytest.approx({name: expected(name) for name in real})
    assert found.pair == pytest.approx(np.mean([expected(*pair) for pair in combinations(real, 2)]))


def typed(table, **declared):
    dataset = for_training(open_source(table, schema={"columns": declared}), "outcome")
    return dataset, dataset.collect()


def measure(real, released, control, persons=None, counts=None, **declared):
    (dataset, members), (theirs, rows) = typed(real, **declared), typed(released)
    schema = Schema((*dataset.schema, dataset.target))
    sides = Side.of(members, persons, None), Side.of(typed(control)[1], None, None)
    samples = FidelityCheck(RealRows(schema, *sides, None), schema, dataset.source.declared)
    return samples.fidelity(rows if counts is None else rows.drop(columns="outcome"), theirs.columns, counts)


def test_a_fresh_sample_is_faithful_however_it_spells_its_categories(make_people):
    real, fresh, control = (make_people(3000, seed) for seed in range(3))
    found = measure(real, fresh.assign(ward=fresh["ward"].str.upper()), control)
    assert not any(figure.is_off for figure in [found.pair, *found.columns.values()])
    assert "ward" not in found.out_of_range


def test_each_fault_is_found_beside_a_second_real_sample(make_people):
    real, released, control = (
        make_people(1000, seed).assign(onset=lambda t: t["age"] - 1) for seed in range(3)
    )
    released.loc[:99, "onset"], released.loc[:49, "ward"] = 500, "Mars"
    released.loc[:899, "outcome"] = "well"
    found = measure(real, released, control, age={"at_least": "onset"})
    assert found.broken_rules == {"age at least onset": Figure(0.1, 0.0)}
    assert (found.out_of_range["onset"].released, found.out_of_range["ward"]) == (0.1, Figure(0.05, 0.0))
    assert list(found.columns)[:2] == ["outcome", "onset"]
    shares = [(table["outcome"] == "ill").mean() for table in (real, released, control)]
    assert Bar("ill", *shares) in found.classes
    assert found.histograms["ward"][-1] == Bar("(other)", 0.0, 0.05, 0.0)


def test_classes_are_read_from_counts_where_the_rows_have_no_label(people):
    found = measure(people, people, people, counts=pd.DataFrame({"ill": [30, -5], "well": [25, 50]}))
    assert {bar.name: bar.released for bar in found.classes} == {"ill": 0.25, "well": 0.75}
    assert found.pair.released == 0


def test_no_bin_names_what_only_a_few_people_have(people):
    people.loc[:149, ["ward", "weight"]] = "Zanzibar", 987.654
    persons = np.maximum(np.arange(len(people)), 149)
    found = measure(people, people[100:], people, persons)
    assert len(found.histograms) == 5
    for bars in found.histograms.values():
        assert sum(bar.real for bar in bars) == pytest.approx(1)
        assert not any(secret in bar.name for bar in bars for secret in ("Zanzibar", "98", "99", "1000"))


def test_an_audit_measures_another_tools_rows_as_they_were_written(make_people):
    real, released, control = (make_people(200, seed)[["age", "ward", "outcome"]] for seed in range(3))
    released["age"] = released["age"].clip(30, 70)
    released.loc[:19, "age"], released.loc[:9, "ward"] = 300, "Mars"
    schema = {"columns": {"age": {"bounds": [20, 80]}}}
    report = audit(released, original=real, control=control, label="outcome", schema=schema, seed=0)
    assert report.to_dict()["methods"][0]["fidelity"]["out_of_range"] == {
        "age": {"released": 0.1, "control": 0.0},
        "ward": {"released": 0.05, "control": 0.0},
    }
    assert "intervals are too narrow" in " ".join(report.to_html().split())
