"""Rows that are simulated from the columns' shares and their noisy rank correlations (a Gaussian copula).

They cost one question, and tell how any feature varies, however many features there are.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy import linalg

from veilfit.arrays import Floats, Integers
from veilfit.privacy.axes import Levels
from veilfit.privacy.gradients import Curvature, Vectors
from veilfit.synthesis.learner.attributes import Attribute
from veilfit.synthesis.learner.descent import Allowance, constant
from veilfit.synthesis.learner.design import SHORTENED, denoised_scatter
from veilfit.synthesis.learner.tuning import SIZES


def rank_correlations(asked: Allowance, attributes: Sequence[Attribute], classes: Levels) -> Floats:
    width = len(attributes)
    vectors = Vectors(partial(_ranks, attributes), classes, width)
    answer = asked.table.ask(Curvature("correlations", vectors, np.zeros((width, 1)), constant), asked.rho)
    scatter, _ = denoised_scatter(answer, SHORTENED * asked.n_rows, np.full(width, 1 / width))
    return scatter / np.sqrt(np.outer(scatter.diagonal(), scatter.diagonal()))


def simulated_rows(attributes: Sequence[Attribute], correlations: Floats, rng: np.random.Generator) -> Floats:
    """Each slot gets close to its share of the rows. Which rows lack a value is left to chance."""
    n_rows, (variances, axes) = SIZES.simulated_rows, linalg.eigh(correlations)
    normals = rng.normal(size=(n_rows, len(axes))) * np.sqrt(variances.clip(0)) @ axes.T
    rows = np.full((n_rows, len(attributes)), np.nan)
    for place, attribute in enumerate(attributes):
        order, present = _order(attribute), rng.permutation(n_rows)[round(attribute.shares[-1] * n_rows) :]
        edges = attribute.shares[order].cumsum()
        slots = order[edges.searchsorted(edges[-1] * (np.arange(len(present)) + 0.5) / max(len(present), 1))]
        rows[present[normals[present, place].argsort()], place] = attribute.knots[slots]
    return rows


def _order(attribute: Attribute) -> Integers:
    """Categories with no order of their own are ranked by how common they are."""
    shares = attribute.shares[:-1]
    return np.arange(len(shares)) if attribute.is_ordered else np.argsort(shares)


def _ranks(attributes: Sequence[Attribute], frame: pd.DataFrame) -> Iterator[Floats]:
    """Standardise each column's ranks, so that a row's squared length is about 1. A missing value is in the middle."""
    columns = []
    for attribute in attributes:
        order, ranks = _order(attribute), np.zeros(len(attribute.knots))
        shares = attribute.shares[order]
        ranks[order] = shares.cumsum() - shares / 2 - shares.sum() / 2
        ranks /= np.sqrt(shares @ ranks[order] ** 2 * len(attributes)) or 1
        columns.append(np.nan_to_num(np.interp(attribute.values(frame), attribute.knots, ranks)))
    yield np.column_stack(columns)
