"""The `linear` classifier's curves and tables, fitted to released labels with a ridge penalty."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize

from veilfit import progress
from veilfit.learners.linear.estimator import LinearPredictor
from veilfit.learners.linear.terms import Grid, basis
from veilfit.learners.randomised.likelihood import Floats, ReleasedLabels, per_class
from veilfit.tables.features.mixed import Features

_VARIANCES = 10 ** np.arange(-2, 2.1, 0.5)
"""The prior variances of a coefficient that are tried, in order, until one predicts held-out labels worse."""
_INTERCEPT_VARIANCE = 4.0
"""About the overall shares. Noise can make a class seem absent, and its logit would then fall without end."""
_SCALING_VARIANCE = 1.0
"""Of the log of the factor by which logits are stretched, and of their shift."""
_TIE = 1.0
"""In log likelihood. The strongest penalty that comes this near to the best is chosen."""
_MOST_SPREAD = 2.0
"""Of the logits that trees start from. A model that is sure and wrong puts its errors down to flips, and stays."""


class _Ridge:
    """Fits to some rows, each started from the last. The last row of `weights` is the intercept."""

    def __init__(self, design: Any, centre: Floats, labels: ReleasedLabels) -> None:
        self._design, self._centre, self._labels = design, centre, labels
        self._mean = np.vstack([np.zeros((len(centre), labels.n_logits)), labels.base_logits()])
        self.weights = self._mean
        self._information = labels.information(self._mean[-1:]).mean() * np.append(
            (
                design.power(2).sum(axis=0) - 2 * centre * design.sum(axis=0) + design.shape[0] * centre**2
            ).clip(0),
            design.shape[0],
        )

    def logits(self, design: Any, weights: Floats) -> Floats:
        return design @ weights[:-1] + (weights[-1] - self._centre @ weights[:-1])

    def fit(self, variance: float) -> Floats:
        precision = 1 / np.append(np.full(len(self._centre), variance), _INTERCEPT_VARIANCE)[:, None]
        # In units of its posterior deviation, each weight takes L-BFGS about as many steps as any other.
        unit = (precision + self._information[:, None]) ** -0.5

        def objective(flat: Floats) -> tuple[float, Floats]:
            change = flat.reshape(self._mean.shape) * unit
            loss, gradient = self._labels.loss(self.logits(self._design, self._mean + change))
            total = gradient.sum(axis=0)
            slope = np.vstack([self._design.T @ gradient - np.outer(self._centre, total), total])
            return loss + (precision * change**2).sum() / 2, ((slope + precision * change) * unit).ravel()

        start, options = (
            ((self.weights - self._mean) / unit).ravel(),
            {"maxiter": 100, "gtol": 0.03, "ftol": 1e-7},
        )
        found = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x
        self.weights = self._mean + found.reshape(self._mean.shape) * unit
        return self.weights


@dataclass(frozen=True, eq=False)
class _Scaling:
    factor: float
    shift: Floats

    def apply(self, weights: Floats) -> Floats:
        return np.vstack([weights[:-1] * self.factor, weights[-1] * self.factor + self.shift])


def _fit_scaling(logits: Floats, labels: ReleasedLabels) -> tuple[_Scaling, float]:
    """Stretch and shift held-out logits to fit their labels, and return the penalised loss too.

    Noisy labels need a strong penalty to rank rows well, and that leaves the probabilities too near the mean.
    """
    centre = logits.sum(axis=0) / max(len(logits), 1)
    centred = logits - centre

    def objective(change: Floats) -> tuple[float, Floats]:
        factor = np.exp(change[0])
        loss, gradient = labels.loss(centre + factor * centred + change[1:])
        slope = np.append(factor * (gradient * centred).sum(), gradient.sum(axis=0))
        return loss + float(change @ change) / 2 / _SCALING_VARIANCE, slope + change / _SCALING_VARIANCE

    bounds = [(0, 2)] + [(None, None)] * labels.n_logits
    found = optimize.minimize(objective, np.zeros(len(bounds)), jac=True, bounds=bounds, tol=1e-7)
    factor = float(np.exp(found.x[0]))
    return _Scaling(factor, (1 - factor) * centre + found.x[1:]), float(found.fun)


class AdditivePath:
    """Fits that leave out each fold, under ever weaker penalties.

    Attributes
    ----------
    losses : list of float
        Of the held-out labels, under each penalty.
    constant_loss : float
        The same for the classes' shares.
    """

    def __init__(self, features: Features, labels: ReleasedLabels, folds: list[NDArray[np.bool_]]) -> None:
        self._grid = Grid.of(features)
        slots = self._grid.weights(features.values)
        self._terms, _ = basis(self._grid, features, slots)
        self._design = design = slots @ self._terms
        self._centre = design.sum(axis=0) / design.shape[0]
        self._whole = _Ridge(design, self._centre, labels)
        ridges = [_Ridge(design[~fold], self._centre, labels.take(~fold)) for fold in folds]
        held = [design[fold] for fold in folds]
        held_labels = replace(
            labels, codes=np.concatenate([labels.codes[:0], *(labels.codes[f] for f in folds)])
        )

        def held_out(fits: Floats) -> Floats:
            logits = [self._whole.logits(rows, fit) for rows, fit in zip(held, fits, strict=True)]
            return np.concatenate([np.zeros((0, labels.n_logits)), *logits])

        self.constant_loss = held_labels.loss(held_out(np.array([ridge.weights for ridge in ridges])))[0]
        self.losses: list[float] = []
        self._weights: list[Floats] = []
        self._scalings: list[_Scaling] = []
        for variance in progress.track(_VARIANCES.tolist(), "Choosing the penalty"):
            fits = np.array([ridge.fit(variance) for ridge in ridges])
            scaling, loss = _fit_scaling(held_out(fits), held_labels)
            self._weights.append(fits)
            self._scalings.append(scaling)
            self.losses.append(loss)
            if loss > min(self.losses):
                break
        self._best = next(step for step, loss in enumerate(self.losses) if loss <= min(self.losses) + _TIE)

    def start(self) -> tuple[LinearPredictor, list[Floats]]:
        """Return a start for trees: the mean of the folds' fits, and each fit's logits of all the rows.

        Its penalty is ten times the best, since trees fit the few large effects better than a ridge does.
        """
        step = max(self._best - 2, 0)
        fits = np.array([self._scalings[step].apply(fit) for fit in self._weights[step]])
        spread = self._whole.logits(self._design, fits.mean(axis=0)).std(axis=0).max()
        fits *= _MOST_SPREAD / max(spread, _MOST_SPREAD)
        return self._predictor(fits.mean(axis=0)), [self._whole.logits(self._design, fit) for fit in fits]

    def refitted(self) -> LinearPredictor:
        """Return the fit to all the rows, under the best penalty."""
        return self._predictor(self._scalings[self._best].apply(self._whole.fit(_VARIANCES[self._best])))

    def _predictor(self, weights: Floats) -> LinearPredictor:
        effects, intercepts = self._terms @ weights[:-1], weights[-1] - self._centre @ weights[:-1]
        return LinearPredictor.of(self._grid, per_class(effects), per_class(intercepts))
