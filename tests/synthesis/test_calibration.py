"""Swaps bring drawn rows' risks to the classes' sizes, and change nothing that was counted."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import special

from veilfit.privacy.axes import Marginal, count
from veilfit.synthesis.calibration import calibrate
from veilfit.synthesis.classes import ONE_CLASS, Classes
from veilfit.synthesis.graph import Factor
from veilfit.synthesis.network import Network

SIZES = (2,) * 7


def chances(codes, uniforms):
    risks = special.expit(1.2 * codes[:, :-1].sum(axis=1) - 5)
    return np.column_stack([1 - risks, risks])


@pytest.mark.parametrize("factor", [0.85, 1.25])
def test_risks_add_up_while_columns_keep_their_counts_and_empty_cells_stay_empty(factor):
    rng = np.random.default_rng(0)
    codes = (rng.random((6_000, len(SIZES))) < 0.3).astype(np.uint16)
    codes[:, 1] *= 1 - codes[:, 0]
    (table,) = count([pair := Marginal.of(SIZES, 0, 1)], codes)
    network = Network([], [Factor.of(pair, table, table == 0)], None)
    labeller = SimpleNamespace(
        chances=chances, predictors=range(6), linked=range(6), network=network, trust=0
    )
    share, before = factor * chances(codes, None)[:, 1].mean(), codes.sum(axis=0)

    classes = Classes(ONE_CLASS, len(codes) * np.array([1 - share, share]), 0)
    calibrate(labeller, codes, rng.random(codes.shape), classes, rng)

    assert chances(codes, None)[:, 1].mean() == pytest.approx(share, rel=0.05)
    assert codes.sum(axis=0).tolist() == before.tolist()
    assert not (codes[:, 0] & codes[:, 1]).any()


def test_no_swaps_are_made_where_they_would_hardly_help():
    rng = np.random.default_rng(0)
    codes = (rng.random((6_000, len(SIZES))) < 0.3).astype(np.uint16)
    labeller = SimpleNamespace(
        chances=lambda *rows: 0.495 + chances(*rows) / 100,
        predictors=range(6),
        linked=range(6),
        network=Network([], [], None),
        trust=0,
    )
    before = codes.copy()

    calibrate(labeller, codes, rng.random(codes.shape), Classes(ONE_CLASS, np.array([4e3, 2e3]), 0), rng)

    assert (codes == before).all()
