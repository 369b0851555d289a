"""New scores under differential privacy, and the mixture that `synthetic` shares."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import veilfit
from veilfit import VeilfitWarning
from veilfit.privacy.axes import Quantity
from veilfit.synthesis.embedding import Embedding
from veilfit.tables.schema import Column

pytestmark = pytest.mark.filterwarnings("ignore::veilfit.errors.VeilfitWarning")


def protect(table, method="pca", epsilon=3, **options):
    return veilfit.protect(table, label="y", method=method, epsilon=epsilon, **options)


@pytest.fixture(scope="module")
def panel():
    """Twelve readings of three hidden factors. The label needs two factors at once."""
    rng = np.random.default_rng(0)
    signs = rng.choice([-1, 1], (4_000, 2))
    factors = np.column_stack([2 * signs + rng.normal(0, 0.6, signs.shape), rng.normal(size=4_000)])
    readings = factors @ np.linalg.qr(rng.normal(size=(12, 3)))[0].T + rng.normal(0, 0.1, (4_000, 12))
    table = pd.DataFrame((readings * 10 + 100).round(1), columns=[f"x{i}" for i in range(12)])
    table.loc[rng.random(4_000) < 0.1, "x0"] = np.nan
    return table.assign(site=rng.choice(["north", "south"], 4_000), y=signs.prod(axis=1) > 0)


@pytest.mark.parametrize("method", ["pca", "synthetic"])
def test_a_model_of_the_new_rows_predicts_real_ones(panel, method, tmp_path):
    release = protect(panel[:3_000], method)
    release.save(tmp_path / "release")
    model, key = veilfit.train(tmp_path / "release"), veilfit.load(tmp_path / "release.key")
    pd.testing.assert_frame_equal(key.transform(panel[3_000:]), release.key.transform(panel[3_000:]))
    assert model.evaluate(panel[3_000:], key).accuracy > 0.85


def test_new_scores_are_spread_like_those_of_real_rows(panel):
    release = protect(panel, epsilon=20, max_components=3, rows=5_000)
    new, real = (rows.drop(columns="y") for rows in (release.table, release.key.transform(panel)))
    assert new.shape == (5_000, 3)
    np.testing.assert_allclose(new.std(), real.std(), rtol=0.2)
    assert (new.mean() - real.mean()).abs().max() < 0.2
    assert "covers the key" in release.statement
    assert protect(panel, epsilon=20, threshold=0.2).table.shape[1] == 2


def test_one_extreme_row_does_not_move_the_key(panel):
    extreme = pd.concat([panel, panel[:1].assign(x1=1e12)])
    plain, moved = (
        protect(table, epsilon=20, max_components=2).key.transform(panel) for table in (panel, extreme)
    )
    # Axes of nearly equal variance may turn, so compare the planes that they span.
    planes = [np.linalg.qr(scores[["pc1", "pc2"]])[0] for scores in (plain, moved)]
    assert np.linalg.svd(planes[0].T @ planes[1])[1].min() > 0.95


@pytest.mark.parametrize("columns", [["site"], ["x1"]])
def test_one_column_works_and_points_to_synthetic(panel, columns):
    with pytest.warns(VeilfitWarning, match="synthetic is likely to do better"):
        assert len(protect(panel[[*columns, "y"]]).table) == pytest.approx(4_000, abs=300)


def test_too_few_rows_get_a_warning(panel):
    with pytest.warns(VeilfitWarning, match="Expect lower accuracy"):
        protect(panel[:100], epsilon=1)


def test_sparse_input():
    rng = np.random.default_rng(0)
    y = np.arange(2_000) % 2
    matrix = sparse.csr_array(
        rng.random((2_000, 6)) < np.outer(y, [0.8, 0.8, 0, 0, 0, 0]) + 0.05, dtype=float
    )
    release = veilfit.protect(matrix, label=y, method="pca", epsilon=3)
    assert (veilfit.train(release).predict(matrix, release.key) == y).mean() > 0.85


def test_a_range_too_narrow_to_divide_by_is_a_constant():
    column, histogram = Column("x", "number"), SimpleNamespace(n_values=1, is_constant=False, step=0.0)
    vars(histogram).update(quantity=Quantity(column), column=column, shares=np.ones(1))
    vars(histogram).update(low=np.zeros(1), high=np.array([5e-324]))
    assert np.isfinite(Embedding.of([histogram]).table).all()


def test_the_key_takes_a_matrix_as_wide_as_its_own_though_it_uses_few_columns(tmp_path, monkeypatch):
    monkeypatch.setattr("veilfit.synthesis.tuning.MOST_SCORED", 10)
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(1500, 90))
    labels = matrix[:, 70] > 0
    release = veilfit.protect(matrix, label=labels, method="pca", epsilon=5)
    release.key.save(tmp_path / "key")
    key = veilfit.load(tmp_path / "key")
    assert len(key.schema) < 90
    assert key.transform(matrix).equals(
        key.transform(pd.DataFrame(matrix).rename(columns=lambda n: f"x{n + 1}"))
    )
    assert veilfit.train(release, classifier="linear").evaluate(matrix, label=labels, key=key).accuracy > 0.6
    with pytest.raises(veilfit.InputError, match="89 columns, but 90"):
        key.transform(matrix[:, 1:])
