"""A classifier that learns from the class counts of groups of rows."""

import math
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from veilfit.errors import InputError, warn
from veilfit.learners.counts.group_effects import group_columns, with_group_effects
from veilfit.learners.counts.rows import arrange_rows
from veilfit.learners.counts.selection import Tallies, count_error, noise_variance
from veilfit.learners.counts.validation import CountValidation, ecological_caveat
from veilfit.learners.fitting import Fitted, fit_likelihood
from veilfit.learners.likelihoods.groups import CountedGroups
from veilfit.learners.logits import LogitModel, probabilities
from veilfit.learners.supervision import read_supervision
from veilfit.tables.features.mixed import fit_features, read_features

_MOST_CLASSES = 100


def check_class_count(n_classes: int) -> None:
    if n_classes > _MOST_CLASSES:
        raise InputError(
            f"There are {n_classes:,} classes, and this classifier takes {_MOST_CLASSES} at most. "
            "Merge the rare ones, and check that the counts have a row per group and a column per class."
        )


def _validation(groups: CountedGroups, fitted: Fitted) -> CountValidation:
    folds = fitted.folds[fitted.folds >= 0]
    if not len(folds):
        return CountValidation(math.nan, math.nan, len(groups))
    held_out = groups.take(fitted.folds >= 0)
    shares = np.array([groups.take(fitted.folds != fold).overall_shares() for fold in range(folds.max() + 1)])
    error = count_error(held_out.totals(probabilities(fitted.held_out_logits)), held_out.counts)
    return CountValidation(
        error, count_error(shares[folds] * held_out.sizes[:, None], held_out.counts), len(folds)
    )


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
    predictor_ : LogitModel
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
    predictor_: LogitModel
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
        naming = group_columns(rows, categorical, arranged)
        # A category that names the groups says nothing else. A number may be a quantity as well.
        hidden = np.isin(np.arange(len(categorical)), naming) & categorical
        shown = replace(features, values=np.where(hidden, 0.0, rows) if hidden.any() else rows)
        fitted = fit_likelihood(shown, arranged, int(self.max_rounds), seed)
        model = with_group_effects(fitted.model, rows, naming[0], arranged) if naming else fitted.model
        self.classes_, self.predictor_ = known.classes, replace(model, kind="proportion")
        self.validation_ = _validation(arranged, fitted)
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
