"""Quinlan's C4.5 decision tree."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from veilfit.learners.c45.growth import build_tree
from veilfit.learners.c45.tree import Tree
from veilfit.learners.labelled import check_share, check_whole, read_labels
from veilfit.storage.state import State, Stored
from veilfit.tables.features.mixed import fit_features, read_features


@dataclass(frozen=True, eq=False)
class C45Predictor:
    """A tree whose scores are the class shares of the leaves that a row reaches."""

    kind: ClassVar[str] = "c45"
    probabilistic: ClassVar[bool] = True
    embeds_rows: ClassVar[bool] = False

    tree: Tree

    def scores(self, X: Any) -> NDArray[np.float64]:
        return self.tree.probabilities(X)

    def to_state(self) -> State:
        return {"tree": self.tree.to_state()}

    @classmethod
    def from_state(cls, stored: Stored, n_features: int, n_classes: int) -> Self:
        return cls(Tree.from_state(stored.child("tree"), n_features, n_classes))


class C45Classifier(ClassifierMixin, BaseEstimator):
    """A C4.5 decision tree, for tables of numbers, categories and missing values, dense or sparse.

    Tests are chosen by gain ratio, and a categorical test has a branch per category. A row whose value
    is missing, or is a category that training did not see, follows every branch with a fraction of its
    weight. The grown tree is pruned by estimated errors, with subtree raising.

    Parameters
    ----------
    confidence : float, default 0.25
        The confidence factor of the error estimates, at most 0.5. A smaller one prunes more.
    min_samples_leaf : int, default 2
        A test must send at least this many rows down each of two branches.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Set when the table has column names.

    Notes
    -----
    Each threshold is a value from the training table, and a leaf can describe very few people.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"ward": [*"AAABBBBBB"], "age": [30, 55, 80, 25, 30, 35, 70, 75, 80]})
    >>> outcome = ["home"] * 6 + ["stay"] * 3
    >>> print(C45Classifier().fit(table, outcome).export_text())
    age <= 55: home (5)
    age > 55: stay (4/1)
    """

    def __init__(self, confidence: float = 0.25, min_samples_leaf: int = 2) -> None:
        self.confidence = confidence
        self.min_samples_leaf = min_samples_leaf

    def fit(self, X: Any, y: Any) -> Self:
        """Grow and prune the tree. A table's text and categorical columns are its categories."""
        confidence = check_share("confidence", self.confidence, most=0.5)
        min_leaf = check_whole("min_samples_leaf", self.min_samples_leaf, 1)
        features = fit_features(self, X)
        self.classes_, labels = read_labels(y, features.shape[0])
        self._names, self._categories = features.names, features.categories
        tree = build_tree(
            features.values, features.cardinalities, labels, len(self.classes_), confidence, min_leaf
        )
        self.predictor_ = C45Predictor(tree)
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return each class's share of the training rows in the leaves that a row reaches."""
        check_is_fitted(self, "predictor_")
        return self.predictor_.scores(read_features(self, X).values)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's most probable class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def export_text(self) -> str:
        """Return the tree as text, a line per branch.

        A leaf ends with its class and ``(rows)``, or ``(rows/errors)`` if it gets some training rows wrong.
        """
        check_is_fitted(self, "predictor_")
        return self.predictor_.tree.text(self._names, self._categories, self.classes_.tolist())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
