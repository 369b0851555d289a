"""Groups, empty cells, swaps and labels, on tables whose right answer is plain."""

import numpy as np
import pytest

from veilfit.privacy.accountant import Noisy
from veilfit.privacy.axes import Marginal, count
from veilfit.synthesis.empties import empty_cells
from veilfit.synthesis.graph import Factor
from veilfit.synthesis.grouping import Grouping, split_at_jumps, spread
from veilfit.synthesis.labelling import draw_labels
from veilfit.synthesis.swaps import match_links

EVEN = np.full(40, 1 / 40)


def test_cuts_fall_where_another_column_changes_and_on_declared_ones():
    assert np.bincount(Grouping(EVEN, 40, (), np.zeros((40, 0))).lookup(5)).tolist() == pytest.approx(
        [8] * 5, abs=4
    )
    groups = Grouping(EVEN, 40, (33,), np.eye(2)[(np.arange(40) < 7) * 1]).lookup(4)
    assert {7, 33} <= set(np.flatnonzero(np.diff(groups)) + 1)
    assert set(np.diff(groups)) == {0, 1}


def test_only_the_groups_beside_a_jump_are_split():
    marginal = Marginal((0, 1), (np.arange(40) // 10, np.arange(2)))
    link = Factor.of(marginal, np.array([[1.0, 0], [1, 0], [1, 0], [0, 1]]), np.zeros((4, 2), bool))
    finer = split_at_jumps(link, [40, 0], noise=1e-4)
    assert np.bincount(finer.lookups[0]).tolist() == [10, 10, *[1] * 20]
    np.testing.assert_allclose(spread(link, finer, [EVEN, np.array([0.75, 0.25])]).sum(axis=0), [0.75, 0.25])
    assert split_at_jumps(link, [40, 0], noise=0.1).shape == marginal.shape


def test_a_run_of_empty_cells_shows_where_no_single_one_does():
    truth = np.column_stack([np.where(np.arange(40) < 5, 480.0, 0), np.where(np.arange(40) < 5, 0, 480.0)])
    guess, noise = np.tile([60.0, 420.0], (40, 1)), np.random.default_rng(0).normal(0, 40, truth.shape)
    assert (empty_cells(Noisy(truth + noise, 40), guess, guess, 0, [40, 0]) == (truth == 0)).all()
    assert not empty_cells(Noisy(guess + noise, 40), guess, guess, 0, [40, 0]).any()


def test_swaps_reach_a_cycle_of_tables_and_keep_each_column():
    rng = np.random.default_rng(0)
    first = rng.integers(0, 4, 6_000)
    second = (first + rng.integers(0, 3, 6_000)) % 4
    real = np.column_stack([first, second, (first + second * rng.integers(0, 2, 6_000)) % 4]).astype(
        np.uint16
    )
    marginals = [Marginal.of([4, 4, 4], *pair) for pair in ((0, 1), (1, 2), (0, 2))]
    tables, codes = count(marginals, real), np.asfortranarray(rng.permuted(real, axis=0))
    match_links(codes, [Factor.of(m, t, t == 0) for m, t in zip(marginals, tables, strict=True)], rng)
    np.testing.assert_array_equal(np.sort(codes, axis=0), np.sort(real, axis=0))
    for table, found in zip(tables, count(marginals, codes), strict=True):
        assert np.abs(found - table).sum() < 0.02 * len(real)


def test_labels_have_their_totals_and_less_error_than_independent_draws():
    rng = np.random.default_rng(0)
    flags = rng.random((10_000, 8)) < 0.05
    chances = 0.05 + 0.1 * flags[:, 0]
    wanted = np.array([10_000 - round(chances.sum()), round(chances.sum())])
    labels = draw_labels(np.column_stack([1 - chances, chances]), wanted, flags - 0.05, rng)
    assert np.bincount(labels).tolist() == wanted.tolist()
    errors = (labels - chances) @ flags / np.sqrt(chances * (1 - chances) @ flags)
    assert np.sqrt(np.mean(errors**2)) < 0.5
