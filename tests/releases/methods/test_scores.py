"""The pca, noise and wavelet releases."""

import numpy as np
import pandas as pd
import pytest
import pywt
from scipy import sparse, stats
from sklearn.decomposition import PCA

import veilfit


@pytest.fixture
def standard(people):
    matrix = veilfit.TableEncoder().fit_transform(people.drop(columns="outcome"))
    return stats.zscore(matrix, ddof=1)


def scores(release, rows):
    return release.key.transform(rows).drop(columns="outcome").to_numpy()


@pytest.mark.parametrize("solver", ["eigh", "jacobi"])
def test_pca_equals_scikit_learn_and_releases_those_rows(people, standard, solver):
    release = veilfit.protect(people, label="outcome", method="pca", solver=solver)
    theirs = PCA(0.85, svd_solver="full").fit_transform(standard)
    np.testing.assert_allclose(np.abs(scores(release, people)), np.abs(theirs), atol=1e-9)
    mapped, released = (
        rows.sort_values("pc1", ignore_index=True) for rows in (release.key.transform(people), release.table)
    )
    pd.testing.assert_frame_equal(mapped, released)


def test_pca_of_sparse_rows_equals_that_of_dense_ones():
    matrix, labels = (
        sparse.random_array((60, 15), density=0.3, format="csr", random_state=0),
        np.arange(60) % 2,
    )
    tables = [
        veilfit.protect(m, label=labels, method="pca", seed=0).table for m in (matrix, matrix.toarray())
    ]
    pd.testing.assert_frame_equal(*tables, atol=1e-9)


def test_pca_warns_of_a_mere_rotation(people):
    with pytest.warns(veilfit.VeilfitWarning, match="only a rotation"):
        veilfit.protect(people, label="outcome", method="pca", threshold=1)


@pytest.mark.parametrize(("wavelet", "level"), [("haar", 1), ("db2", 1), ("haar", 2)])
def test_wavelet_equals_pywavelets(people, standard, wavelet, level):
    release = veilfit.protect(people, label="outcome", method="wavelet", wavelet=wavelet, level=level)
    theirs = pywt.wavedec(standard, wavelet, "periodization", level)[0]
    np.testing.assert_allclose(scores(release, people), theirs, atol=1e-9)


def test_noise_is_gaussian_with_the_stated_sigma():
    table = pd.DataFrame({"x": [0, 10] * 2000, "outcome": ["a", "b"] * 2000})
    release = veilfit.protect(table, label="outcome", method="noise", sigma=0.5, seed=0)
    noise = release.table["z1"] - np.where(release.table["outcome"] == "a", -1, 1)
    assert stats.kstest(noise / 0.5, "norm").pvalue > 0.01
    np.testing.assert_allclose(scores(release, table)[:2, 0], [-1, 1], atol=1e-3)


def test_guessing_the_seed_does_not_give_the_noise_or_the_order(people):
    """A recipient can run veilfit with the same seed on a table of the same shape."""
    people["outcome"] = (np.arange(len(people)) % 20).astype(str)
    one, other = (
        veilfit.protect(rows, label="outcome", method="noise", sigma=1000, seed=0).table
        for rows in (people, people.assign(age=people["age"].to_numpy()[::-1]))
    )
    assert abs(np.corrcoef(one["z1"], other["z1"])[0, 1]) < 0.2
    assert (one["outcome"] == other["outcome"]).mean() < 0.2


@pytest.mark.parametrize("method", ["pca", "noise", "wavelet"])
def test_no_attribute_name_or_category_is_written(people, tmp_path, method):
    people = people.rename(columns=lambda name: name if name == "outcome" else f"secret {name}")
    veilfit.protect(people, label="outcome", method=method).save(tmp_path / "release")
    text = "".join(path.read_text(encoding="utf-8") for path in (tmp_path / "release").iterdir())
    assert "secret" not in text
    assert "Oncology" not in text


def test_a_number_missing_only_in_new_rows_becomes_the_mean(people):
    key = veilfit.protect(people, label="outcome", method="noise").key
    assert key.transform(people[:1].assign(age=np.nan, weight=np.nan))[["z1", "z2"]].abs().max().max() < 1e-12


@pytest.mark.parametrize("method", ["pca", "wavelet"])
def test_a_saved_key_gives_exactly_the_released_digits(method, tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).integers(0, 3, (50, 4)), columns=list("abcd"))
    release = veilfit.protect(table, label="d", method=method)
    release.save(tmp_path / "release")
    released = release.table.iloc[:, 0]
    assert set(veilfit.load(tmp_path / "release.key").transform(table).iloc[:, 0]) == set(released)
    assert released.equals(released.round(9))
