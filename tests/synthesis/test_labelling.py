"""A class is ruled out for a group only where the group's count can tell rare from impossible."""

from types import SimpleNamespace

import numpy as np
import pytest

from veilfit.privacy.axes import Marginal
from veilfit.synthesis.graph import Factor
from veilfit.synthesis.labelling import Labeller


@pytest.mark.parametrize(("noise_in_rows", "risk"), [(2, 0), (15, 0.02)])
def test_a_small_risk_is_kept_unless_the_count_refutes_it(monkeypatch, noise_in_rows, risk):
    """The learner expects 20 cases among the first group's 1,000 rows, whose noisy count of cases looks like none."""
    codes = np.repeat([[0, 0], [1, 0]], 1_000, axis=0)
    chances = np.array([[0.98, 0.02], [0.5, 0.5]])[codes[:, 0]]
    monkeypatch.setattr(Labeller, "chances", lambda *_: chances)
    table = np.array([[1_000.0, 0], [500, 500]])
    link = Factor.of(Marginal.of((2, 2), 0, 1), table, table == 0, noise_in_rows / len(codes))
    labeller = Labeller([], None, [0], SimpleNamespace(links=[link]), [0], 0, np.ones(2))

    assert labeller.probabilities(codes, None)[[0, -1], 1] == pytest.approx([risk, 0.5], abs=1e-9)
