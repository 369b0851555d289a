"""The paper's three-layer back-propagation network."""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from veilfit import progress
from veilfit.learners.kernel.kernels import Floats, Integers, Rows
from veilfit.learners.labelled import read_labels, sample_by_class
from veilfit.storage.state import State, Stored

_HIDDEN_UNITS = 64
_SMALL = 1_000  # With fewer rows, those held out are too few to say when to stop.
_PENALTY = 3.0  # On half the squared weights, against the log-loss summed over all rows.
_SMALL_PENALTIES = (0.5, _PENALTY, 15.0)
_MOST_HELD_OUT = 20_000
_ROWS_PER_TURN = 50_000  # A turn is an epoch, or this much of a long one.
_MOST_TURNS, _PATIENCE = 300, 10
_BLOCK_ROWS = 8_192


@dataclass(frozen=True, eq=False)
class NetworkPredictor:
    """A hidden layer of rectified units, and one logistic output or a softmax over several."""

    kind: ClassVar[str] = "bp"
    probabilistic: ClassVar[bool] = True
    embeds_rows: ClassVar[bool] = False

    hidden_weights: Floats
    hidden_biases: Floats
    output_weights: Floats
    output_biases: Floats

    def scores(self, X: Any) -> Floats:
        logits = np.empty((X.shape[0], len(self.output_biases)))
        for start in range(0, len(logits), _BLOCK_ROWS):
            hidden = np.maximum(X[start : start + _BLOCK_ROWS] @ self.hidden_weights + self.hidden_biases, 0)
            logits[start : start + _BLOCK_ROWS] = hidden @ self.output_weights + self.output_biases
        return special.expit(logits * [-1, 1]) if logits.shape[1] == 1 else special.softmax(logits, axis=1)

    def to_state(self) -> State:
        return dict(vars(self))

    @classmethod
    def from_state(cls, stored: Stored, n_features: int, n_classes: int) -> Self:
        hidden_biases = stored.floats("hidden_biases", (None,))
        units, outputs = len(hidden_biases), 1 if n_classes == 2 else n_classes
        return cls(
            stored.floats("hidden_weights", (n_features, units)),
            hidden_biases,
            stored.floats("output_weights", (units, outputs)),
            stored.floats("output_biases", (outputs,)),
        )


class NetworkClassifier(ClassifierMixin, BaseEstimator):
    """scikit-learn's multi-layer perceptron, with one hidden layer, for standardised dense or sparse rows.

    A small table is fitted by L-BFGS, with a cross-validated weight decay. A larger one is fitted by Adam,
    and a running average of the weights is kept until its log-loss on held-out rows stops falling.

    Parameters
    ----------
    random_state : int, RandomState or None
        Chooses the first weights, the rows held out and the batches.
    """

    def __init__(self, random_state: Any = None) -> None:
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float64)
        self.classes_, labels = read_labels(y, X.shape[0])
        random = check_random_state(self.random_state)
        held_out = sample_by_class(labels, min(0.1, _MOST_HELD_OUT / len(labels)), random)
        # L-BFGS keeps twenty copies of the weights, which is slow for wide input.
        if not held_out.any() or (len(labels) < _SMALL and X.shape[1] < _SMALL):
            self.predictor_ = _fit_whole(X, labels, _choose_penalty(X, labels, random), random)
        else:
            self.predictor_ = _fit_in_batches(X, labels, held_out, random)
        return self

    def predict_proba(self, X: Any) -> Floats:
        check_is_fitted(self, "predictor_")
        return self.predictor_.scores(
            validate_data(self, X, reset=False, accept_sparse="csr", dtype=np.float64)
        )

    def predict(self, X: Any) -> NDArray[Any]:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _layers(network: MLPClassifier) -> list[Floats]:
    """Return copies of the weights, in the order of the predictor's fields."""
    pairs = zip(network.coefs_, network.intercepts_, strict=True)
    return [np.array(array, dtype=np.float64, order="C") for pair in pairs for array in pair]


def _log_loss(predictor: NetworkPredictor, X: Rows, labels: Integers) -> float:
    return -np.log(predictor.scores(X)[np.arange(len(labels)), labels] + 1e-6).mean()


def _choose_penalty(X: Rows, labels: Integers, random: np.random.RandomState) -> float:
    """Cross-validate in three folds. A class with fewer rows than that stays in training throughout."""
    order = np.lexsort((random.random(len(labels)), labels))
    folds = np.where(np.bincount(labels)[labels] >= 3, np.argsort(order) % 3, -1)
    if folds.max() < 0:
        return _SMALL_PENALTIES[0]

    def loss(penalty: float) -> float:
        return sum(
            _log_loss(_fit_whole(X[~out], labels[~out], penalty, random), X[out], labels[out])
            for out in (folds == fold for fold in range(3))
        )

    return min(_SMALL_PENALTIES, key=loss)


def _fit_whole(X: Rows, labels: Integers, penalty: float, random: np.random.RandomState) -> NetworkPredictor:
    network = MLPClassifier((_HIDDEN_UNITS,), solver="lbfgs", alpha=penalty, max_iter=80, random_state=random)
    with warnings.catch_warnings():
        # The loss has corners, so L-BFGS seldom reports convergence; predictions settle before the limit.
        warnings.simplefilter("ignore", ConvergenceWarning)
        return NetworkPredictor(*_layers(network.fit(X, labels)))


def _fit_in_batches(
    X: Rows, labels: Integers, held_out: NDArray[np.bool_], random: np.random.RandomState
) -> NetworkPredictor:
    training, classes = np.flatnonzero(~held_out), np.unique(labels)
    check_rows, check_labels = X[held_out], labels[held_out]
    batch = int(np.clip(len(training) // 30, 1, 256))
    network = MLPClassifier(
        (_HIDDEN_UNITS,),
        alpha=_PENALTY * batch / len(training),  # scikit-learn weighs it against one batch.
        batch_size=batch,
        learning_rate_init=0.005,
        shuffle=False,
        random_state=random,
    )
    average: list[Floats] = []
    best_loss, best_turn = np.inf, 0
    for turn in progress.track(iter(range(_MOST_TURNS)), "Training the network"):
        rows = random.permutation(training)[:_ROWS_PER_TURN]
        _train_on(network, X[rows].astype(np.float32), labels[rows], classes)
        latest, weight = _layers(network), max(1 / (1 + turn / 3), 0.15)
        average = [old + weight * (new - old) for old, new in zip(average or latest, latest, strict=True)]
        candidate = NetworkPredictor(*average)
        loss = _log_loss(candidate, check_rows, check_labels)
        if turn == 0 or loss < best_loss - 1e-4:
            best, best_loss, best_turn = candidate, loss, turn
        elif turn - best_turn >= _PATIENCE:
            break
    return best


def _train_on(network: MLPClassifier, X: Rows, labels: Integers, classes: Integers) -> None:
    with warnings.catch_warnings():
        # scikit-learn turns Ctrl-C into this warning, and the loop above would carry on.
        warnings.filterwarnings("error", "Training interrupted", UserWarning)
        try:
            network.partial_fit(X, labels, classes=classes)
        except UserWarning as warning:
            if isinstance(warning.__context__, KeyboardInterrupt):
                raise warning.__context__ from None
            raise
