"""A classifier that learns from the class counts of groups of rows."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from veilfit.errors import InputError, warn
from veilfit.learners.additive.cells import CellEffects
from veilfit.learners.counts.basis import Basis
from veilfit.learners.counts.likelihood import probabilities
from veilfit.learners.counts.model import CountModel, fit_counts
from veilfit.learners.counts.own_rates import GroupColumns
from veilfit.learners.counts.rows import arrange_rows
from veilfit.learners.counts.selection import Tallies, count_error, noise_variance
from veilfit.learners.counts.validation import CountValidation, ecological_caveat
from veilfit.learners.supervision import read_supervision
from veilfit.learners.trees.forest import Forest
from veilfit.storage.state import State, Stored
from veilfit.tables.features.mixed import fit_features, read_features

_BLOCK_ROWS = 2**16
_MOST_CLASSES = 100


def check_class_count(n_classes: int) -> None:
    if n_classes > _MOST_CLASSES:
        raise InputError(
            f"There are {n_classes:,} classes, and this classifier takes {_MOST_CLASSES} at most. "
            "Merge the rare ones, and check that the counts have a row per group and a column per class."
        )


@dataclass(frozen=True, eq=False)
class ProportionPredictor:
    """An additive model, and the trees or the cells' effects on top of it."""

    kind: ClassVar[str] = "proportion"
    probabilistic: ClassVar[bool] = True
    embeds_rows: ClassVar[bool] = False

    model: CountModel

    def scores(self, X: Any) -> NDArray[np.float64]:
        """Return each class's probability, for rows in the form of `Features.values`."""
        starts = range(0, max(X.shape[0], 1), _BLOCK_ROWS)
        return np.vstack([probabilities(self.model.logits(X[row : row + _BLOCK_ROWS])) for row in starts])

    def to_state(self) -> State:
        return {
            "basis": self.model.basis.to_state(),
            "cell_values": self.model.cell_values,
            "intercept": self.model.intercept,
            "forests": [forest.to_state() for forest in self.model.forests],
            "effects": [each.to_state() for each in self.model.effects],
        }

    @classmethod
    def from_state(cls, stored: Stored, n_features: int, n_classes: int) -> Self:
        n_logits = 1 if n_classes == 2 else n_classes
        basis = Basis.from_state(stored.child("basis"), n_features)
        cell_values = stored.floats("cell_values", (basis.n_cells, n_logits))
        intercept = stored.floats("intercept", (n_logits,))
        forests = tuple(Forest.from_state(each, n_features, n_logits) for each in stored.children("forests"))
        grids = stored.children("effects") if stored.has("effects") else []
        effects = tuple(CellEffects.from_state(each, n_features, n_logits) for each in grids)
        parts = (cell_values, intercept, *(f.leaf_values for f in forests), *(e.values for e in effects))
        stored.require(
            all((np.abs(part) < 1e100).all() for part in parts), "its logits are too large to add up"
        )
        return cls(CountModel(basis, cell_values, intercept, forests, effects))


class ProportionClassifier(ClassifierMixin, BaseEstimator):
    """Learn each row's class from the class counts of groups of rows.

    It maximises the likelihood of the counts with an additive model, and adds boosted trees for as long as
    they help to predict held-out groups. It takes numbers, categories and missing values, in a table or a
    dense or sparse matrix. It assumes that a row's group tells nothing more about its class than its
    attributes do, which is true of random groups.

    Parameters
    ----------
    noise_scale : float, default=0.0
        The standard deviation of the independent noise that was added to each count.
    max_rounds : int, default=300
        The most rounds of boosting. 0 keeps the model additive.
    random_state : int, RandomState or None, default=None
        Seeds the folds and the trees.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    validation_ : CountValidation
        The held-out ``error`` of the counts beside the ``baseline_error`` of the overall rate. ``fit``
        warns unless it ``beats_baseline``.
    predictor_ : ProportionPredictor
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X has column names.

    Examples
    --------
    >>> import pandas as pd
    >>> X = np.random.default_rng(0).normal(size=(600, 2))
    >>> groups = np.arange(600) // 10
    >>> counts = pd.crosstab(groups, np.where(X[:, 0] > 0, "high", "low"))
    >>> model = ProportionClassifier(random_state=0).fit(X, groups=groups, counts=counts)
    >>> model.predict([[1.0, 0.0], [-1.0, 0.0]]).tolist(), model.validation_.beats_baseline
    (['high', 'low'], True)
    """

    classes_: NDArray[Any]
    predictor_: ProportionPredictor
    validation_: CountValidation

    def __init__(self, *, noise_scale: float = 0.0, max_rounds: int = 300, random_state: Any = None) -> None:
        self.noise_scale = noise_scale
        self.max_rounds = max_rounds
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any = None, *, groups: Any = None, counts: Any = None, proportions: Any = None
    ) -> Self:
        """Fit to groups' counts, to rows' labels, or to both.

        Parameters
        ----------
        X : table or matrix of shape (n_rows, n_features)
        y : array-like of shape (n_rows,), optional
            The labels that are known, and None or NaN elsewhere. Or the result of `count_target`, alone.
        groups : array-like of shape (n_rows,), optional
            Each row's group id, of any type; None or NaN for a row in no group.
        counts, proportions : table, optional
            One of the two, indexed by group id, with a column per class. They cover all of a group's rows,
            labelled ones too. A Polars or Arrow table has the id in its first column.
        """
        variance = noise_variance(self.noise_scale)
        if not isinstance(self.max_rounds, Integral) or self.max_rounds < 0:
            raise InputError(f"max_rounds must be a whole number, 0 or more, but it is {self.max_rounds!r}.")
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        features = fit_features(self, X)
        known = read_supervision(features.shape[0], y, groups, counts, proportions, variance)
        check_class_count(len(known.classes))
        tallies = Tallies.of(known)
        noise = variance * tallies.noise_factors
        rows, arranged = arrange_rows(features.values, tallies.of_row, tallies.counts, noise)
        categorical = features.cardinalities > 0
        own = GroupColumns.find(rows, categorical, arranged)
        # The matrices are small, so more threads only wait for each other.
        with threadpool_limits(1, user_api="blas"):
            model, held_out = fit_counts(own.hidden(rows), categorical, arranged, int(self.max_rounds), seed)
            model = own.add_effects(model, rows, arranged)

        self.classes_ = known.classes
        self.predictor_ = ProportionPredictor(model)
        if held_out is None:
            self.validation_ = CountValidation(math.nan, math.nan, len(arranged))
        else:
            error, baseline_error = (
                count_error(each, held_out.given) for each in (held_out.model, held_out.baseline)
            )
            self.validation_ = CountValidation(error, baseline_error, len(held_out.given))
        if not self.validation_.beats_baseline:
            warn(self.validation_.summary())
        if caveat := ecological_caveat(arranged, self.predictor_.scores(rows)):
            warn(caveat)
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return each row's probability of each of `classes_`."""
        check_is_fitted(self, "predictor_")
        return self.predictor_.scores(read_features(self, X).values)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's most probable class."""
        most_probable = self.predict_proba(X).argmax(axis=1)
        return self.classes_[most_probable]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags
