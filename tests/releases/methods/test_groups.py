import math
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import veilfit
from veilfit import VeilfitWarning
from veilfit.releases.methods.groups.grouping import place_rows
from veilfit.tables.reading import infer
from veilfit.tables.source import open_source


def protect(table, **options):
    return veilfit.protect(table, label="outcome", method="groups", **options)


@pytest.mark.parametrize("grouping", ["random", "similar"])
def test_counts_are_those_of_the_rows_in_each_group(people, grouping):
    people["serial"] = np.arange(len(people))
    release = protect(people, grouping=grouping, group_size=30, keep="serial")
    rows = release.table
    assert "outcome" not in rows
    expected = pd.crosstab(rows["group"].astype(int), people["outcome"].to_numpy()[rows["serial"]])
    np.testing.assert_array_equal(release.groups, expected)
    assert set(expected.sum(axis=1)) == {30, 31}


def test_similar_groups_are_more_alike_than_random_ones(people):
    def mixed_wards(grouping):
        rows = protect(people, grouping=grouping, group_size=10, seed=0).table
        return rows.groupby("group", observed=True)["ward"].nunique().mean()

    assert mixed_wards("similar") < 1.5 < mixed_wards("random")


@given(st.sampled_from(["random", "similar"]), st.integers(0, 99))
@settings(max_examples=10)
def test_changing_one_label_moves_only_two_counts(make_people, grouping, row):
    table, neighbour = make_people(100), make_people(100)
    neighbour.loc[row, "outcome"] = {"ill": "well", "well": "ill"}[table.loc[row, "outcome"]]
    one, other = (protect(rows, grouping=grouping, group_size=8, seed=3) for rows in (table, neighbour))
    pd.testing.assert_frame_equal(one.table, other.table)
    assert (one.groups - other.groups).abs().sum().sum() == 2


def test_the_groups_of_a_column_keep_their_ids(people, tmp_path):
    people["site"] = np.resize(["007", "7", "North"], len(people))
    protect(people, group_by="site").save(tmp_path / "release")
    counts = veilfit.load(tmp_path / "release").groups
    assert counts.to_dict() == pd.crosstab(people["site"], people["outcome"]).to_dict()


def test_rows_and_counts_name_their_groups_alike_in_memory_and_from_files(people, tmp_path):
    release = protect(people)
    release.save(tmp_path / "release")
    assert set(release.groups.index) == set(release.table["group"])
    pd.testing.assert_frame_equal(veilfit.load(tmp_path / "release").groups, release.groups)


def test_by_default_no_group_has_one_class():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": np.arange(3200), "outcome": rng.random(3200) < 0.03})
    release = protect(table)
    expected = pd.crosstab(
        release.table["group"].astype(int), table["outcome"].to_numpy()[release.table["x"]]
    )
    np.testing.assert_array_equal(release.groups, expected)
    assert expected.min(axis=None) > 0
    assert set(expected.sum(axis=1)) == {32, 64}
    assert protect(table, group_size=32).groups.min(axis=None) == 0


def test_people_in_one_class_groups_are_counted():
    table = {"x": range(9), "site": list("aaabbcccc"), "outcome": list("yyynyyyyy")}
    with pytest.warns(VeilfitWarning, match="7 of 9 people are in groups with only one class"):
        protect(table, group_by="site")


CLASSES = {"columns": {"outcome": {"categories": ["ill", "well"]}}}


@pytest.mark.parametrize("epsilon", [0.3, 2.0])
def test_noise_is_discrete_laplace_for_sensitivity_two(epsilon):
    table = {"x": np.arange(3000) % 7, "outcome": ["ill"] * 3000}
    release = protect(table, group_size=1, epsilon=epsilon, schema=CLASSES)
    assert 2 / epsilon <= release.manifest.details["laplace_scale"] == pytest.approx(2 / epsilon)
    # By the Dvoretzky-Kiefer-Wolfowitz bound, this fails once in 10^8 runs.
    points = np.arange(-30, 31)
    found = ((release.groups.to_numpy() - [1, 0]).reshape(-1, 1) <= points).mean(axis=0)
    assert np.abs(found - stats.dlaplace(epsilon / 2).cdf(points)).max() < 0.04


def test_noisy_counts_ignore_the_seed_and_record_their_scale(people):
    one, other = (protect(people, epsilon=0.5, group_size=8, seed=0, schema=CLASSES) for _ in range(2))
    assert one.guarantee == "label differential privacy"
    assert not one.groups.equals(other.groups)
    # Were the groups or the order seeded, a guess at the seed would tell the order of a file sorted by label.
    assert (one.table["age"] == other.table["age"]).mean() < 0.2
    assert (
        not one.table.groupby("group", observed=True)["age"]
        .sum()
        .equals(other.table.groupby("group", observed=True)["age"].sum())
    )
    assert one.manifest.details["noise_scale"] == pytest.approx(math.sqrt(stats.dlaplace(0.25).var()))
    assert "Every attribute is published" in one.statement


def test_given_the_shuffled_sample_a_rows_place_does_not_depend_on_the_files_order_or_batches(tmp_path):
    """Three arms of one size tie the eigenvalues, so that rounding picks the axes."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"arm": np.repeat(list("ABC"), 100), "dose": np.tile(rng.normal(size=100), 3)})

    def places(order, cut):
        (folder := tmp_path / str(cut)).mkdir()
        for number, rows in enumerate(np.split(order, [cut])):
            table.iloc[rows].to_parquet(folder / f"{number}.parquet", index=False)
        same_shuffle = SimpleNamespace(permutation=lambda _: np.argsort(order))
        return place_rows(infer(open_source(folder)), same_shuffle)[np.argsort(order)]

    first = places(np.arange(300), 150)
    assert len(np.unique(first, axis=0)) == 300
    for cut in (7, 101):
        np.testing.assert_array_equal(places(rng.permutation(300), cut), first)
