"""The columns of the second paper's Table 2, and those that we add. None sees a test row or a hidden label."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.svm import SVC, NuSVC

from veilfit import FuzzyBallClassifier, HyperballPerceptron, ProportionClassifier, VeilfitWarning
from veilfit.papers.meb_protocol import Clouded, Floats, Integers, Labelled, g_mean, paper_gammas

_SEARCH_ROWS, _FOLDS = 600, 5


def _tuned(machines: Sequence[Any], X: Floats, y: Integers, sources: Integers) -> Any:
    """Fit the machine and the paper's bandwidth with the best cross-validated G on a sample of the rows."""
    # Copies of one row share a fold.
    turns = np.random.default_rng(0).permutation(sources.max() + 1)[sources]
    sample = np.flatnonzero(turns < _SEARCH_ROWS)
    distances, labels = euclidean_distances(X[sample], squared=True), y[sample]
    folds = [turns[sample] % _FOLDS == fold for fold in range(_FOLDS)]

    def score(machine: Any, blocks: list[tuple[Floats, Floats]]) -> float:
        predicted, machine = np.empty_like(labels), clone(machine).set_params(kernel="precomputed")
        for held, (within, across) in zip(folds, blocks, strict=True):
            predicted[held] = machine.fit(within, labels[~held]).predict(across)
        return g_mean(labels, predicted)

    scores: dict[tuple[Any, float], float] = {}
    with config_context(assume_finite=True, skip_parameter_validation=True):
        for gamma in paper_gammas(X):
            gram = np.exp(-gamma * distances)
            blocks = [(gram[np.ix_(~held, ~held)], gram[np.ix_(held, ~held)]) for held in folds]
            scores |= {(machine, gamma): score(machine, blocks) for machine in machines}
    best, gamma = max(scores, key=scores.__getitem__)
    return clone(best).set_params(gamma=gamma).fit(X, y)


def _majority_svm(given: Clouded) -> Any:
    # Balanced, since G weighs the classes equally.
    machines = [SVC(C=C, class_weight="balanced") for C in (1, 30)]
    return _tuned(machines, given.X, given.leaders, given.sources)


class _BalancedProportions:
    """`ProportionClassifier`, with its probabilities divided by the classes' sizes to suit G."""

    def __init__(self, given: Clouded) -> None:
        with warnings.catch_warnings():
            # It warns when it cannot tell that it has learnt anything. Here the test rows will tell.
            warnings.simplefilter("ignore", VeilfitWarning)
            self._model = ProportionClassifier(random_state=0).fit(given.X, **given.arguments)
        known = given.leaders[~given.in_cloud]
        self._sizes = [given.counts[label].sum() + np.sum(known == label) for label in self._model.classes_]

    def predict(self, X: Floats) -> Integers:
        return self._model.classes_[np.argmax(self._model.predict_proba(X) / self._sizes, axis=1)]


FROM_LABELS: dict[str, Callable[[Labelled], Any]] = {
    "fkhp": lambda train: HyperballPerceptron().fit(train.X, train.y),
    "nu_svc": lambda train: _tuned([NuSVC(nu=0.2)], train.X, train.y, np.arange(len(train.y))),
}

FROM_CLOUDS: dict[str, Callable[[Clouded], Any]] = {
    "{}": lambda given: FuzzyBallClassifier().fit(given.X, **given.arguments),
    "uncalibrated_{}": lambda given: FuzzyBallClassifier().fit(given.X, given.leaders),
    "majority_svm_{}": _majority_svm,
    "proportion_{}": _BalancedProportions,
}
"""The braces take "tight" or "loose"."""
