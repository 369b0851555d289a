"""The model that labels the new rows: additive and logistic, fitted from noisy sums of residuals.

It starts from Bayes' rule under the network. Each round measures how the private rows' residuals vary along
each axis, and takes a Newton step, with the curvature of rows drawn from the network, which costs nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse

from veilfit import progress
from veilfit.privacy.axes import Additive, Cross, Floats, Grid, indicators, longest_residual
from veilfit.privacy.queries import Ledger
from veilfit.releases.methods.synthetic.effects import Effect, bases
from veilfit.releases.methods.synthetic.network import Link, Network, draw_classes

MOST_CLASSES = 30
"""With more, the starting model is used as it is."""
_MOST_ROUNDS, _MOST_WORK, _STAND_INS = 4, 1_200_000, 12_000
_TRUSTS = (1.0, 0.7, 0.45, 0.25, 0.1)
_STEPS, _STEP_PRIORS = (1.0, 0.5, 0.2, 0.0), np.array([0.0, -0.5, -1.5, -2.0])
_LONGEST_STEP = 3.0
_SLOPE = 0.16
"""About how much a typical row's scaled residual changes with its logit."""
_EVERYTHING = 1 - 1e-9


def fit_labels(
    ledger: Ledger,
    grid: Grid,
    network: Network,
    n_ordered: Sequence[int],
    n_rows: float,
    noise: float,
    rng: np.random.Generator,
) -> Additive:
    """Spend the rest of the budget. `noise` is that of the counts behind the network's margins."""
    if grid.n_classes > MOST_CLASSES:
        alone = [np.log(margin / (margin @ network.shares)[:, None]) for margin in network.margins]
        return _starting_model(ledger, grid, network, alone, _EVERYTHING * ledger.left)
    totals = network.shares * n_rows
    effects = [
        Effect.of(margin, totals, n, noise) for margin, n in zip(network.margins, n_ordered, strict=True)
    ]
    # With two classes, the first one's logit stays at 0.
    n_logits = effects[0].mean.shape[1]
    alone = [np.pad(effect.mean, ((0, 0), (grid.n_classes - n_logits, 0))) for effect in effects]
    network = replace(
        network, links=tuple(sorted(network.links, key=lambda link: -_pair_effect(network, link).strength))
    )
    start = _starting_model(ledger, grid, network, alone, 0.03 * ledger.left)
    # The strongest pairs are refined too, while there are rows and time for their many cells.
    most_cells = min(n_rows * np.sqrt(ledger.left) / 2, np.sqrt(_MOST_WORK / n_logits))
    for link in network.links:
        effect = _pair_effect(network, link)
        if effect.strength < 0.3 or sum(len(other.mass) for other in (*effects, effect)) > most_cells:
            break
        effects.append(effect)
    return _refined(ledger, grid, network, effects, start, n_rows, rng)


def _starting_model(
    ledger: Ledger, grid: Grid, network: Network, alone: Sequence[Floats], rho: float
) -> Additive:
    """Choose how far to trust the network, which counts the evidence of alike columns several times.

    `alone` is each axis's evidence, by cell and class. The model's tables are the axes, then the links.
    """
    paired = [np.log(link.lift).reshape(-1, grid.n_classes) for link in network.links]
    crosses = Cross.each([len(part) for part in alone]) + tuple(link.cross for link in network.links)
    # Centring the effects took away their means, which belong in the intercept.
    offset = sum(
        (margin @ network.shares) @ (np.log(margin) - part)
        for margin, part in zip(network.margins, alone, strict=True)
    )
    models, priors = [], []
    for trust in _TRUSTS:
        for in_links in (1, 0.5, 0) if paired else (0,):
            parts = [trust * part for part in alone] + [trust * in_links * part for part in paired]
            parts[0] = parts[0] + np.log(network.shares) + trust * offset
            models.append(Additive(crosses, np.concatenate(parts)))
            priors.append(-2 * abs(np.log(trust / 0.7)))
    return models[ledger.best_model(grid, models, np.array(priors), rho)]


def _pair_effect(network: Network, link: Link) -> Effect:
    joint = (network.independent(link.cross) * link.lift).reshape(link.cross.size, -1)
    return Effect.of_pair(joint, link.lift.reshape(joint.shape), network.shares)


def _refined(
    ledger: Ledger,
    grid: Grid,
    network: Network,
    effects: Sequence[Effect],
    start: Additive,
    n_rows: float,
    rng: np.random.Generator,
) -> Additive:
    """Improve the weights of a model's first tables, one for each effect, in a few rounds."""
    crosses, n_logits, rho = (
        start.crosses[: len(effects)],
        effects[0].mean.shape[1],
        _EVERYTHING * ledger.left,
    )
    n_rounds = int(np.clip(np.log2(n_rows * np.sqrt(2 * rho / len(grid.axes)) / 8), 1, _MOST_ROUNDS))
    shapes = bases(effects, np.sqrt(network.shares[-n_logits:]), 2 * rho * (_SLOPE * n_rows) ** 2 / n_logits)
    stand_ins = _StandIns.drawn(network, crosses, shapes, n_rows, rng)
    evidence = [_Evidence() for _ in range(n_logits)]
    model, change = start, np.zeros((stand_ins.design.shape[1], n_logits))
    costs = 1.4 ** np.arange(n_rounds)
    for cost in progress.track(costs / costs.sum() * rho, "Fitting the labels"):
        choosing = 0.015 * rho
        sums = ledger.residuals(grid, model, crosses, shapes, cost - choosing)
        proposal = np.empty_like(change)
        for k, curvature in enumerate(stand_ins.curvatures(model).T):
            slope, scatter = stand_ins.response(curvature)
            evidence[k] = evidence[k].with_round(
                slope, sums.values[:, k] + slope @ change[:, k], sums.deviation
            )
            proposal[:, k] = evidence[k].estimate(_prior(effects, k), scatter)
        changes = [change + step * (proposal - change).clip(-_LONGEST_STEP, _LONGEST_STEP) for step in _STEPS]
        models = [_changed(start, candidate) for candidate in changes]
        # The network misses some dependence, so a full step can overshoot.
        best = ledger.best_model(grid, models, _STEP_PRIORS, choosing)
        model, change = models[best], changes[best]
    return model


@dataclass(frozen=True, eq=False)
class _StandIns:
    """Rows drawn from the network, which show how the private sums would respond to a change of the model."""

    codes: np.ndarray
    design: sparse.csr_array
    basis: sparse.csr_array
    weights: Floats
    """The private rows that each stands for, over the length by which the ledger divides its residual."""

    @classmethod
    def drawn(
        cls,
        network: Network,
        crosses: Sequence[Cross],
        shapes: Sequence[Floats],
        n_rows: float,
        rng: np.random.Generator,
    ) -> "_StandIns":
        # Rare classes are drawn more often than they occur, so that their curvature is known too.
        shares = np.sqrt(network.shares) / np.sqrt(network.shares).sum()
        size = int(np.clip(3 * n_rows, 2_000, _STAND_INS))
        classes = draw_classes(shares, size, rng)
        codes = network.sample(classes, rng)
        design = indicators(crosses, codes).astype(np.float64)
        lengths = np.sqrt(design @ np.concatenate([(shape**2).sum(axis=1) for shape in shapes])).clip(1e-6)
        weights = (network.shares / shares)[classes] * n_rows / size / lengths
        return cls(codes, design, sparse.csr_array(linalg.block_diag(*shapes)), weights)

    def curvatures(self, model: Additive) -> Floats:
        chances = model.chances(self.codes)
        curvatures = chances * (1 - chances) * (self.weights / longest_residual(chances))[:, None]
        # Several logits are stepped at once though each pushes on the others, so their steps are shortened.
        return curvatures[:, 1:] * np.sqrt(2) if chances.shape[1] == 2 else 1.5 * curvatures

    def response(self, curvature: Floats) -> tuple[Floats, Floats]:
        """Return the slope of the sums in the weights, and roughly their covariance over samples of people."""
        busy = np.flatnonzero(curvature > 0.01 * curvature.mean())
        rows = self.design[busy]
        slope = self.basis.T @ (rows.T @ (rows * curvature[busy, None])).toarray()
        return slope, 1.3 * slope @ self.basis


@dataclass(frozen=True, eq=False)
class _Evidence:
    """The rounds so far, as one noisy linear equation in the change to a logit's weights."""

    slope: Floats | float = 0.0
    target: Floats | float = 0.0
    variance: float = 0.0
    weight: float = 0.0

    def with_round(self, slope: Floats, target: Floats, deviation: float) -> "_Evidence":
        # Earlier rounds were measured farther from the answer, where errors in the slope count for more.
        keep, weight = 0.7, 1 / deviation**2
        return _Evidence(
            keep * self.slope + weight * slope,
            keep * self.target + weight * target,
            keep**2 * self.variance + weight,
            keep * self.weight + weight,
        )

    def estimate(self, prior: Floats, scatter: Floats) -> Floats:
        """Return the posterior mean of the change."""
        slope = np.asarray(self.slope) / self.weight
        gain = prior @ slope.T
        noise = scatter + (self.variance / self.weight**2 + 0.01) * np.eye(len(scatter))
        return gain @ np.linalg.solve(slope @ gain + noise, np.asarray(self.target) / self.weight)


def _prior(effects: Sequence[Effect], k: int) -> Floats:
    """Add to each effect's own doubt some about the intercept, and about the strength of all together."""
    together = np.concatenate([effect.mean[:, k] for effect in effects])
    own = linalg.block_diag(*(effect.doubt[k] for effect in effects))
    return own + 0.05 * np.outer(together, together) + 1 / len(effects) ** 2


def _changed(start: Additive, change: Floats) -> Additive:
    weights = start.weights.copy()
    weights[: len(change), -change.shape[1] :] += change
    return replace(start, weights=weights)
