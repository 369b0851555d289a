from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from veilfit.learners.counts.rows import arrange_rows


def draw(seed):
    rng = np.random.default_rng(seed)
    X = rng.choice([0.0, 1.0, -1.0, np.nan], size=(60, 2))
    of_row = np.append(np.arange(5), rng.integers(-1, 5, size=55))
    counts = np.array([rng.multinomial(size, [0.5, 0.5]) for size in np.bincount(of_row + 1)[1:]], float)
    return rng, X, of_row, counts


@given(st.integers(0, 2**32 - 1))
def test_each_group_keeps_its_rows_and_counts(seed):
    _, X, of_row, counts = draw(seed)
    rows, groups = arrange_rows(X, of_row, counts, np.zeros(5))
    expected = [
        (tuple(counts[group]), sorted(Counter(map(str, X[of_row == group])).items())) for group in range(5)
    ]
    parts = zip(*(np.split(each, groups.starts[1:-1]) for each in (rows, groups.weights)), strict=True)
    found = [
        (tuple(own.round(9)), sorted(zip(map(str, some), weights, strict=True)))
        for own, (some, weights) in zip(groups.counts, parts, strict=True)
    ]
    assert sorted(found) == sorted(expected)


@given(st.integers(0, 2**32 - 1))
def test_neither_order_nor_sparsity_matters(seed):
    rng, X, of_row, counts = draw(seed)
    rows, groups = arrange_rows(X, of_row, counts, np.zeros(5))
    order, renamed = rng.permutation(60), rng.permutation(5)
    other_rows, others = arrange_rows(
        sparse.csr_array(X[order]),
        np.append(renamed, -1)[of_row[order]],
        counts[renamed.argsort()],
        np.zeros(5),
    )
    np.testing.assert_array_equal(rows, other_rows.toarray())
    np.testing.assert_array_equal(groups.counts, others.counts)
    np.testing.assert_array_equal(groups.weights, others.weights)


@pytest.mark.parametrize(("given_counts", "expected"), [([-3.0, 7.0], [-3, 7]), ([-500.0, 504.0], [-10, 14])])
def test_only_counts_far_beyond_the_noise_are_drawn_in(given_counts, expected):
    _, groups = arrange_rows(np.eye(4), np.zeros(4, int), np.array([given_counts]), np.ones(1))
    np.testing.assert_allclose(groups.counts, [expected])
