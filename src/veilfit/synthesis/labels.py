"""The model that labels the new rows: additive and logistic, fitted from noisy sums of residuals.

It starts from Bayes' rule under the network, or from the classes' shares if the columns were not counted by
class. Each round measures how the private rows' residuals vary along each column, and takes a Newton step. The
curvature comes from rows drawn from the network, which costs nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse, special

from veilfit import progress
from veilfit.privacy.axes import (
    Additive,
    Codes,
    Floats,
    Grid,
    Integers,
    Marginal,
    indicators,
    longest_residual,
)
from veilfit.privacy.label_model import BestModel, Losses, Residuals
from veilfit.privacy.mechanisms import selection_scale
from veilfit.privacy.table import PrivateTable
from veilfit.synthesis import tuning
from veilfit.synthesis.effects import Effect, bases
from veilfit.synthesis.graph import draw
from veilfit.synthesis.network import Network
from veilfit.synthesis.sampling import apportion, spread_evenly

_MOST_ROUNDS, _MOST_WORK, _STAND_INS = 4, 1_200_000, 12_000
_TRUSTS = (1.0, 0.7, 0.45, 0.25)
_STEPS, _STEP_PRIORS = (1.0, 0.5, 0.2, 0.0), np.array([0.0, -0.5, -1.5, -2.0])
_LONGEST_STEP, _BALANCE_RIDGE = 3.0, 8.0
_SLOPE = 0.16
"""About how much a typical row's scaled residual changes with its logit."""


def draw_labels(model: Additive, codes: Codes, features: Floats, rng: np.random.Generator) -> Integers:
    """Draw new classes for some rows, with as many of each class as the last column of `codes` has.

    The rows are labelled a part at a time, and the odds of the rest are tilted to undo what chance has added to
    each class's sums of the `features`. A rare class then shows the model's effects, and few others.
    """
    logits, wanted = model.logits(codes), np.bincount(codes[:, -1], minlength=model.weights.shape[1])
    probabilities = special.softmax(
        logits + _intercepts(logits, np.ones(len(codes)), wanted.astype(float)), axis=1
    )
    classes, rest = np.empty(len(codes), dtype=np.int64), rng.permutation(len(codes))
    features = np.column_stack([np.full(len(codes), 3.0), features])
    curvatures = [features.T @ (features * (own * (1 - own))[:, None]) for own in probabilities.T]
    owed = np.zeros((features.shape[1], len(wanted)))
    while len(rest):
        part, rest = np.split(rest, [max(len(rest) // 6, min(len(codes) // 200 + 1, len(rest)))])
        left, ridge = (len(part) + len(rest)) / len(codes), _BALANCE_RIDGE * np.eye(len(owed))
        tilts = [
            np.linalg.solve(left * own + ridge, debt) for own, debt in zip(curvatures, owed.T, strict=True)
        ]
        tilted = probabilities[part] * np.exp(
            (features[part] @ np.transpose(tilts) * (1 - 1 / len(wanted))).clip(-3, 3)
        )
        classes[part] = draw(tilted, np.arange(len(part)), rng.random(len(part)))
        owed += features[part].T @ (probabilities[part] - np.eye(len(wanted))[classes[part]])
    while (excess := np.bincount(classes, minlength=len(wanted)) - wanted).any():
        full, short = excess.argmax(), excess.argmin()
        rows = np.flatnonzero(classes == full)
        leads = logits[rows, short] - logits[rows, full] + rng.gumbel(size=len(rows))
        classes[rows[np.argsort(-leads)[: min(excess[full], -excess[short])]]] = short
    return classes


def _intercepts(logits: Floats, weights: Floats, totals: Floats) -> Floats:
    """Return what to add to each class's logit so that the rows' probabilities add up to some totals."""
    odds, factors = special.softmax(logits, axis=1) + 1e-30, np.ones(len(totals))
    for _ in range(40):
        factors = (totals + 1e-9) / ((weights / (odds @ factors)) @ odds)
    return np.log(factors / factors.max())


def fit_labels(
    queries: PrivateTable,
    network: Network,
    places: Sequence[int],
    noise: float | None,
    rng: np.random.Generator,
    *,
    rare: bool,
) -> Additive:
    """Spend the rest of the budget on the columns at some places. `noise` is that of their counts by class, if any."""
    classes, domains = network.classes, network.domains
    grid = Grid(tuple(domain.axis for domain in domains), classes.levels)
    sizes, n_logits = [len(domain.shares) for domain in domains], 1 if grid.n_classes == 2 else grid.n_classes
    marginals, stand_ins = [Marginal.of(sizes, place) for place in places], _StandIns.drawn(network, rng)
    if noise is None:
        size = (tuning.RARE_EFFECT if rare else tuning.EFFECT) / np.sqrt(len(places))
        effects = [Effect.unmeasured(domains[p].shares, domains[p].n_ordered, n_logits, size) for p in places]
        flat = Additive(tuple(marginals), np.zeros((sum(own.size for own in marginals), grid.n_classes)))
        return _refined(queries, grid, network, effects, stand_ins.calibrated(flat), stand_ins)
    effects = [Effect.of(network.margins[p] * classes.n_rows, domains[p].n_ordered, noise) for p in places]
    alone = [np.pad(effect.mean, ((0, 0), (grid.n_classes - n_logits, 0))) for effect in effects]
    shared = [_beside_links(network, place) for place in places]
    pairs = []
    for factor in network.links:
        if factor.marginal.places[2:] == (len(domains),):
            both = network.on_cells(factor.marginal)
            odds = np.log(factor.weights).reshape(-1, grid.n_classes)
            effect = Effect.of_pair(factor.target.reshape(odds.shape), odds)
            pairs.append((Marginal(both.places[:2], both.lookups[:2]), odds, effect))
    pairs.sort(key=lambda pair: -pair[2].strength)
    marginals += [marginal for marginal, _, _ in pairs]

    # The network misses some dependence, and then counts the evidence of alike columns several times.
    models, priors = [], []
    for trust in _TRUSTS:
        for in_links in (1, 0.5, 0):
            parts = [own + in_links * more for own, more in zip(alone, shared, strict=True)]
            weights = trust * np.concatenate(parts + [in_links * odds for _, odds, _ in pairs])
            models.append(stand_ins.calibrated(Additive(tuple(marginals), weights)))
            priors.append(-2 * abs(np.log(trust / 0.8)) + in_links)
    start = models[_best(queries, grid, models, np.array(priors), 0.03 * queries.left)]
    # The strongest pairs are refined too, while there are rows and time for their many cells.
    most_cells = min(classes.n_rows * np.sqrt(queries.left) / 2, np.sqrt(_MOST_WORK / n_logits))
    for _, _, effect in pairs:
        if effect.strength < 0.3 or sum(len(other.mass) for other in (*effects, effect)) > most_cells:
            break
        effects.append(effect)
    return _refined(queries, grid, network, effects, start, stand_ins)


def _best(table: PrivateTable, grid: Grid, models: Sequence[Additive], log_priors: Floats, rho: float) -> int:
    return table.choose(BestModel(Losses(grid, models), log_priors * selection_scale(rho)), rho)


def _beside_links(network: Network, place: int) -> Floats:
    """Return how the links changed a column's log odds, by cell and class."""
    factor = network.model.factors[place + 1]
    change = np.log(factor.weights * factor.target.sum(axis=0) / factor.target)
    return (change - change.mean(axis=1, keepdims=True))[network.groups[place]]


def _refined(
    queries: PrivateTable,
    grid: Grid,
    network: Network,
    effects: Sequence[Effect],
    start: Additive,
    stand_ins: "_StandIns",
) -> Additive:
    """Improve the weights of a model's first tables, one for each effect, in a few rounds."""
    marginals, n_logits, rho = start.marginals[: len(effects)], effects[0].mean.shape[1], queries.left
    classes, from_flat = network.classes, not any(effect.strength for effect in effects)
    # With a rare class, residuals are about as many as its rows.
    n_rows = min(classes.n_rows, (classes.n_rows - classes.counts.max()) / _SLOPE)
    n_rounds = int(np.clip(np.log2(n_rows * np.sqrt(2 * rho / len(effects)) / 8), 1, _MOST_ROUNDS))
    shapes = bases(effects, np.sqrt(classes.shares[-n_logits:]), 2 * rho * (_SLOPE * n_rows) ** 2 / n_logits)
    features = _Features.of(stand_ins, marginals, shapes)
    priors, evidence = [_prior(effects, k) for k in range(n_logits)], [_Evidence() for _ in range(n_logits)]
    model, change = start, np.zeros((features.design.shape[1], n_logits))
    choosing = 0.015 * rho * (n_rows * np.sqrt(rho) > tuning.STEP_STRENGTH)
    costs = 1.4 ** np.arange(n_rounds)
    for cost in progress.track(costs / costs.sum() * rho, "Fitting the labels"):
        sums = queries.ask(Residuals(grid, model, marginals, shapes), min(cost, queries.left) - choosing)
        asked, proposal, latest = model.probabilities(stand_ins.codes), change.copy(), list(evidence)
        # Far from the answer the sums are not linear in the weights, so the step is found in several.
        for damping in (0.5, 0.7, 1, 1) if from_flat else (1,):
            now = _changed(start, proposal).probabilities(stand_ins.codes)
            explained, curvatures = features.explained(asked, now)
            for k, curvature in enumerate(curvatures.T):
                slope, scatter = features.response(curvature)
                target = sums.values[:, k] - explained[:, k] + slope @ proposal[:, k]
                latest[k] = evidence[k].with_round(slope, target, sums.deviation)
                step = latest[k].estimate(priors[k], scatter) - proposal[:, k]
                proposal[:, k] += damping * step.clip(-_LONGEST_STEP, _LONGEST_STEP)
        changes = [change + step * (proposal - change) for step in _STEPS]
        models, evidence = [_changed(start, candidate) for candidate in changes], latest
        # The network misses some dependence, so a full step can overshoot.
        best = _best(queries, grid, models, _STEP_PRIORS, min(choosing, queries.left)) if choosing else 0
        model, change = models[best], changes[best]
    return model


@dataclass(frozen=True, eq=False)
class _StandIns:
    """Rows drawn from the network, which show how the private sums would respond to a change of the model."""

    codes: Codes
    weights: Floats
    """The private rows that each stands for."""
    totals: Floats

    @classmethod
    def drawn(cls, network: Network, rng: np.random.Generator) -> "_StandIns":
        # Rare classes are drawn more often than they occur, so that their curvature is known too.
        classes = network.classes
        shares = np.sqrt(classes.shares) / np.sqrt(classes.shares).sum()
        drawn = apportion(shares, int(np.clip(3 * classes.n_rows, 4_000, _STAND_INS)))
        return cls(
            network.sample(drawn, spread_evenly(len(drawn), len(network.domains), rng)),
            (classes.counts / shares)[drawn] / len(drawn),
            classes.counts,
        )

    def calibrated(self, model: Additive) -> Additive:
        """Give a model the intercepts under which each class has its rows."""
        weights = model.weights.copy()
        weights[: model.marginals[0].size] += _intercepts(model.logits(self.codes), self.weights, self.totals)
        return replace(model, weights=weights)


@dataclass(frozen=True, eq=False)
class _Features:
    design: sparse.csr_array
    basis: sparse.csr_array
    weights: Floats
    """The private rows that each stand-in stands for, over the length by which the query divides its residual."""

    @classmethod
    def of(cls, stand_ins: _StandIns, marginals: Sequence[Marginal], shapes: Sequence[Floats]) -> "_Features":
        design = indicators(marginals, stand_ins.codes).astype(np.float64)
        lengths = np.sqrt(design @ np.concatenate([(shape**2).sum(axis=1) for shape in shapes])).clip(1e-6)
        return cls(design, sparse.csr_array(linalg.block_diag(*shapes)), stand_ins.weights / lengths)

    def explained(self, asked: Floats, now: Floats) -> tuple[Floats, Floats]:
        """Return the sums of residuals from `asked` if `now` were true, and each row's curvature there."""
        scale = (self.weights / longest_residual(asked))[:, None]
        residuals, curvatures = (now - asked) * scale, now * (1 - now) * scale
        if now.shape[1] == 2:
            residuals, curvatures = residuals[:, 1:] * np.sqrt(2), curvatures[:, 1:] * np.sqrt(2)
        else:
            # Several logits are stepped at once though each pushes on the others, so their steps are shortened.
            curvatures = 1.5 * curvatures
        return self.basis.T @ (self.design.T @ residuals), curvatures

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
