"""The graphical model, against proportional fitting of the whole table."""

import numpy as np
import pytest

from veilfit.privacy.axes import Marginal, count
from veilfit.synthesis.graph import Factor, GraphicalModel
from veilfit.synthesis.sampling import apportion, spread_evenly

SIZES = (3, 2, 4, 2, 2)


@pytest.mark.parametrize(
    "links",
    [[(0, 1), (1, 2), (2, 3), (0, 3), (4,)], [(0, 1, 4), (1, 2), (0, 2), (3, 4)], [(0,), (1, 3), (2,), (4,)]],
    ids=["cycle", "by class", "apart"],
)
def test_it_draws_from_the_table_of_most_entropy_with_the_marginals(links):
    rng = np.random.default_rng(0)
    truth = rng.dirichlet(np.full(np.prod(SIZES), 0.3)).reshape(SIZES)
    others = [tuple(set(range(len(SIZES))) - set(link)) for link in links]
    expected = np.ones(SIZES)
    for axes in others * 200:
        expected *= truth.sum(axis=axes, keepdims=True) / expected.sum(axis=axes, keepdims=True)
    factors = [
        Factor.of(Marginal.of(SIZES, *link), truth.sum(axis=axes), truth.sum(axis=axes) == 0)
        for link, axes in zip(links, others, strict=True)
    ]
    n = 2**16
    drawn = GraphicalModel(SIZES, factors, 30).sample(
        apportion(truth.sum(axis=(0, 1, 2, 3)), n), spread_evenly(n, 4, rng)
    )
    (found,) = count([Marginal.of(SIZES, *range(len(SIZES)))], drawn)
    assert np.abs(found / n - expected).sum() < 0.01
