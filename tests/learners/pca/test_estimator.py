import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_svmlight_file, load_wine
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from veilfit import CorrelationPCA, InputError

WINE = load_wine().data


@given(cuts=st.sets(st.integers(1, 177), max_size=5), sparse_batches=st.sets(st.integers(0, 5)))
def test_any_batches_give_scikit_learns_scores(cuts, sparse_batches):
    pca = CorrelationPCA()
    for index, batch in enumerate(np.split(WINE, sorted(cuts))):
        pca.partial_fit(sparse.csr_array(batch) if index in sparse_batches else batch)
    peer = PCA(0.85)
    expected, scores = peer.fit_transform(StandardScaler().fit_transform(WINE)), pca.transform(WINE)
    assert_allclose(scores, expected * np.sign(expected[0] * scores[0]) * np.sqrt(177 / 178), atol=1e-10)
    assert_allclose(pca.explained_variance_ratio_, peer.explained_variance_ratio_)


def test_partial_fit_goes_on_from_fit_and_fit_starts_afresh():
    expected = np.linalg.eigvalsh(np.corrcoef(WINE.T))[::-1][:2]
    pca = CorrelationPCA(max_components=2).fit(WINE[:50]).partial_fit(WINE[50:])
    assert_allclose(pca.eigenvalues_, expected)
    assert_allclose(pca.fit(WINE[:, :3]).fit(WINE).eigenvalues_, expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, bool])
def test_narrow_types_are_summed_in_full_precision(dtype):
    X = (WINE % 3).astype(int).astype(dtype)
    assert_allclose(
        CorrelationPCA().fit_transform(X), CorrelationPCA().fit_transform(X.astype(float)), atol=1e-12
    )


def test_pandas_output_has_named_components():
    table = load_wine(as_frame=True).data
    assert list(CorrelationPCA(0.5).set_output(transform="pandas").fit_transform(table)) == ["pc1", "pc2"]


def test_wide_text_gives_uncorrelated_scores_of_the_stated_variance(data_dir):
    X, _ = load_svmlight_file(data_dir / "sparse/sms_spam.svm.gz")
    pca = CorrelationPCA(max_components=100).fit(X)
    assert_allclose(np.cov(pca.transform(X).T), np.diag(pca.eigenvalues_), atol=1e-9)


@pytest.mark.parametrize(
    "options",
    [
        {"threshold": 0},
        {"threshold": 85},
        {"threshold": np.nan},
        {"max_components": 0},
        {"solver": "jacobbi"},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        CorrelationPCA(**options).fit(WINE)
