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


def test_a_class_does_not_inherit_rows_whose_count_refutes_it(monkeypatch):
    """One column forbids the likely class for 100 rows, and another the second class, to which they would move."""
    codes = np.repeat([[0, 0, 0], [1, 1, 0]], [100, 900], axis=0)
    monkeypatch.setattr(Labeller, "chances", lambda *_: np.tile([0.95, 0.04, 0.01], (len(codes), 1)))
    tables = np.array([[[0.0, 50, 50], [800, 50, 50]], [[50, 0, 50], [800, 50, 50]]])
    links = [Factor.of(Marginal.of((2, 2, 3), p, 2), t, t == 0, 2 / len(codes)) for p, t in enumerate(tables)]
    labeller = Labeller([], None, [0, 1], SimpleNamespace(links=links), [0, 1], 0, np.ones(3))

    assert labeller.probabilities(codes, None)[0] == pytest.approx([0, 0, 1], abs=1e-6)
