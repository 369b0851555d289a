"""The terms of a plain logistic model: each number as it is, and each category against a reference."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilfit.arrays import sparse
from veilfit.storage.state import State, Stored
from veilfit.tables.features.mixed import Features

NUMBER, MISSING = -1, -2
"""The `level` of a term that is a column's value, and of one that is 1 where the value is missing."""

_COLLINEAR = 1e-9
"""A term adds nothing if the earlier ones leave less than this share of its variance unexplained."""


@dataclass(frozen=True)
class Term:
    """One column of the design matrix."""

    column: int
    """The attribute's place in the model's columns."""
    level: int = NUMBER
    """A category's code, `NUMBER` or `MISSING`."""
    reference: int = NUMBER
    """For a category column, the code of the category that has no term."""
    fill: float = 0.0
    """The term's value where the attribute is missing or unseen. A `MISSING` term ignores it."""

    def of(self, values: NDArray[np.float64]) -> NDArray[Any]:
        """Return the term for each of its column's values."""
        absent = np.isnan(values)
        if self.level == MISSING:
            return absent
        return np.where(absent, self.fill, values if self.level == NUMBER else values == self.level)


def design_matrix(terms: Sequence[Term], X: Any) -> NDArray[np.float64]:
    """Return a column of ones, then each term, for rows of numbers and category codes.

    >>> design_matrix([Term(0, fill=40.0), Term(0, MISSING)], np.array([[30.0], [np.nan]]))
    array([[ 1., 30.,  0.],
           [ 1., 40.,  1.]])
    """
    columns = _by_column(X)
    design = np.ones((X.shape[0], 1 + len(terms)), order="F")
    for place, term in enumerate(terms, 1):
        design[:, place] = term.of(_column(columns, term.column))
    return design


def plain_terms(features: Features, labels: NDArray[np.int64]) -> list[Term]:
    """Choose the terms for some rows. A column that never varies gets none.

    A column with missing values gets a term for them. A missing number then stands at the column's mean, and
    a missing category at the reference. In any other column, a missing value has the column's mean effect.
    """
    columns, terms = _by_column(features.values), []
    for place, categories in enumerate(features.categories):
        values = _column(columns, place)
        present = ~np.isnan(values)
        if not present.any():
            continue
        reference, values = NUMBER, values[present]
        if categories is None:
            terms += [Term(place, fill=float(values.mean()))] * bool(values.min() < values.max())
        else:
            codes = values.astype(np.int64)
            reference = _reference(codes, labels[present])
            shares = np.bincount(codes) / len(codes)
            terms += [
                Term(place, level, reference, float(shares[level]) if present.all() else 0.0)
                for level in np.flatnonzero(shares).tolist()
                if level != reference
            ]
        terms += [Term(place, MISSING, reference)] * (not present.all())
    return terms


def informative(terms: Sequence[Term], design: NDArray[np.float64]) -> list[int]:
    """Return the places of the terms, less those for missing values that the others already imply.

    Columns often go missing together, or exactly where another has some value. Such a term would leave
    the effect of that other column undetermined. `design` is centred, and has no column of ones.
    """
    optional = [place for place, term in enumerate(terms) if term.level == MISSING]
    if not optional:
        return list(range(len(terms)))
    kept = [place for place, term in enumerate(terms) if term.level != MISSING]
    gram = design.T @ design
    lengths = np.sqrt(gram.diagonal())
    gram /= np.outer(lengths, lengths)
    across = gram[np.ix_(kept, optional)]
    inverse = np.linalg.pinv(gram[np.ix_(kept, kept)], rcond=_COLLINEAR, hermitian=True)
    unexplained = gram[np.ix_(optional, optional)] - across.T @ inverse @ across
    for index, place in enumerate(optional):
        if (variance := unexplained[index, index]) > _COLLINEAR:
            unexplained = unexplained - np.outer(unexplained[index], unexplained[index]) / variance
            kept.append(place)
    return sorted(kept)


def terms_state(terms: Sequence[Term]) -> State:
    return {
        "columns": np.array([term.column for term in terms], dtype=np.int64),
        "levels": np.array([term.level for term in terms], dtype=np.int64),
        "references": np.array([term.reference for term in terms], dtype=np.int64),
        "fills": np.array([term.fill for term in terms], dtype=np.float64),
    }


def read_terms(stored: Stored, n_features: int) -> tuple[Term, ...]:
    columns = stored.integers("columns", (None,), high=n_features - 1)
    levels = stored.integers("levels", columns.shape, low=MISSING)
    references = stored.integers("references", columns.shape, low=NUMBER)
    fills = stored.floats("fills", columns.shape)
    return tuple(map(Term, columns.tolist(), levels.tolist(), references.tolist(), fills.tolist()))


def _reference(codes: NDArray[np.int64], labels: NDArray[np.int64]) -> int:
    """Return the first of two categories, such as "no". Of more, return the commonest that has two classes."""
    counts = np.bincount(codes)
    if np.count_nonzero(counts) <= 2:
        return int(codes.min())
    pairs = np.unique(codes * (labels.max() + 1) + labels) // (labels.max() + 1)
    return int(np.lexsort((-counts, np.bincount(pairs) < 2))[0])


def _by_column(X: Any) -> Any:
    return sparse.csc_array(X) if sparse.issparse(X) else np.asfortranarray(X)


def _column(columns: Any, place: int) -> NDArray[np.float64]:
    if not sparse.issparse(columns):
        return columns[:, place]
    stored, values = slice(*columns.indptr[place : place + 2]), np.zeros(columns.shape[0])
    values[columns.indices[stored]] = columns.data[stored]
    return values
