"""The model that labels the new rows: additive and logistic, fitted from noisy sums of residuals.

It starts from the network's own classifier. Each round measures how the private rows' residuals vary along
each axis, and takes a Newton step, with the curvature of rows drawn from the network, which costs nothing.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg, sparse

from veilfit import progress
from veilfit.releases.synthetic.cells import Additive, Floats, Grid, indicators, longest_residual
from veilfit.releases.synthetic.ledger import Ledger
from veilfit.releases.synthetic.mechanisms import deviation
from veilfit.releases.synthetic.network import Network, draw_classes
from veilfit.releases.synthetic.plan import T

_STAND_INS = 12_000
_STEPS, _STEP_PRIORS = (1.0, 0.5, 0.2, 0.0), np.array([0.0, -0.5, -1.5, -2.0])
MOST_CLASSES = 30
"""With more, the network's classifier is used as it is."""


def starting_model(ledger: Ledger, grid: Grid, network: Network, rho: float) -> Additive:
    """Choose how far to trust the network, which counts the evidence of alike columns several times."""
    trusts = [
        (trust, trust * part)
        for trust in (1, 0.7, 0.45, 0.25, 0.1)
        for part in ((1, 0.5, 0) if network.links else (0,))
    ]
    models = [network.classifier(*trust) for trust in trusts]
    priors = np.array([-2 * abs(np.log(trust / 0.7)) for trust, _ in trusts])
    return models[ledger.best_model(grid, models, priors, rho)]


def fit_labels(
    ledger: Ledger,
    grid: Grid,
    network: Network,
    start: Additive,
    n_ordered: Sequence[int],
    n_rows: float,
    rho: float,
    rng: np.random.Generator,
) -> Additive:
    """Improve a model whose first tables are the axes."""
    n_axes, n_classes = len(grid.axes), grid.n_classes
    signal = n_rows / deviation(rho / n_axes)
    n_rounds = int(np.clip(np.log2(signal / 8), 1, T["rounds"]))
    crosses = start.crosses[:n_axes]
    masses = [margin @ network.shares for margin in network.margins]
    kernels = [_kernel(mass, count) for mass, count in zip(masses, n_ordered, strict=True)]
    # With two classes, only the difference of the logits is fitted.
    fitted = slice(1, 2) if n_classes == 2 else slice(None)
    ends = np.cumsum([cross.size for cross in crosses])
    effects = start.weights[: ends[-1]] - (
        start.weights[: ends[-1], :1]
        if n_classes == 2
        else start.weights[: ends[-1]] @ network.shares[:, None]
    )
    effects = [
        part - mass @ part for part, mass in zip(np.split(effects[:, fitted], ends[:-1]), masses, strict=True)
    ]
    bases = [
        _basis(kernel, effect, mass, signal)
        for kernel, effect, mass in zip(kernels, effects, masses, strict=True)
    ]
    basis = sparse.csr_array(sparse.block_diag(bases))
    drawn = np.sqrt(network.shares) / np.sqrt(network.shares).sum()
    classes = draw_classes(drawn, _STAND_INS, rng)
    codes, weights = network.sample(classes, rng), (network.shares / drawn)[classes] * n_rows / _STAND_INS
    design = indicators(crosses, codes).astype(np.float64)
    model, change = start, np.zeros((ends[-1], effects[0].shape[1]))
    slopes, targets = (
        np.zeros((change.shape[1], basis.shape[1], ends[-1])),
        np.zeros((change.shape[1], basis.shape[1])),
    )
    total = variance = 0.0
    costs = 1.4 ** np.arange(n_rounds)
    for cost in progress.track(costs / costs.sum() * rho, "Fitting the labels"):
        choosing = min(T["select"] * rho, 0.2 * cost)
        noisy = ledger.residuals(grid, model, crosses, bases, cost - choosing)
        sums, weight = np.concatenate([part.values for part in noisy]), cost / rho
        # Earlier rounds were measured farther from the answer, where the stand-ins' curvature counts for more.
        keep = T["forget"]
        total, variance = keep * total + weight, keep**2 * variance + (weight * noisy[0].deviation) ** 2
        chances, proposal = model.chances(codes), np.empty_like(change)
        length = longest_residual(chances) / (np.sqrt(2) if n_classes == 2 else 1)
        for k, chance in enumerate(chances[:, fitted].T):
            curvature = weights * chance * (1 - chance) / length * (1 if n_classes == 2 else 1.5)
            busy = np.flatnonzero(curvature > 0.01 * curvature.mean())
            rows = design[busy]
            slope = basis.T @ (rows.T @ (rows * curvature[busy, None])).toarray()
            slopes[k] = keep * slopes[k] + weight * slope
            targets[k] = keep * targets[k] + weight * (sums[:, k] + slope @ change[:, k])
            noise = 1.3 * slope @ basis + (variance / total**2 + 1) * np.eye(len(slope))
            prior = _prior(kernels, [effect[:, k] for effect in effects])
            gain = prior @ slopes[k].T / total
            proposal[:, k] = gain @ linalg.solve(
                slopes[k] / total @ gain + noise, targets[k] / total, assume_a="sym"
            )
        changes = [change + step * (proposal - change).clip(-3, 3) for step in _STEPS]
        models = [_changed(start, candidate, fitted) for candidate in changes]
        best = ledger.best_model(grid, models, _STEP_PRIORS, choosing)
        model, change = models[best], changes[best]
    return model


def _changed(start: Additive, change: Floats, fitted: slice) -> Additive:
    weights = start.weights.copy()
    weights[: len(change), fitted] += change
    return replace(start, weights=weights)


def _kernel(mass: Floats, n_ordered: int) -> Floats:
    """Return the prior covariance of an axis's effects, about their mean. Near bins have alike effects."""
    kernel = np.eye(len(mass))
    # Halfway between ranks and bin numbers, so that a long thin tail has room to vary.
    widths = np.sqrt(mass[:n_ordered]) / np.sqrt(mass[:n_ordered]).sum()
    places = widths.cumsum() - widths / 2
    distances = np.abs(places[:, None] - places) / T["length"]
    kernel[:n_ordered, :n_ordered] = (1 + distances) * np.exp(-distances) * 2 + T["white"] ** 2 * np.eye(
        n_ordered
    )
    centring = np.eye(len(mass)) - mass
    return T["tau"] ** 2 * centring @ kernel @ centring.T


def _prior(kernels: Sequence[Floats], effects: Sequence[Floats]) -> Floats:
    """Add doubt about the intercept, and about how strong the starting effects are, each and together."""
    blocks = [
        kernel + T["own"] ** 2 * np.outer(effect, effect)
        for kernel, effect in zip(kernels, effects, strict=True)
    ]
    together = np.concatenate(effects)
    return linalg.block_diag(*blocks) + 0.1 * np.outer(together, together) + 1 / len(blocks) ** 2


def _basis(kernel: Floats, effect: Floats, mass: Floats, signal: float) -> Floats:
    """Choose what to measure along an axis: the shapes of effect that are likely and that the noise lets through."""
    root = np.sqrt(mass)
    covariance = kernel + T["own"] ** 2 * effect @ effect.T / effect.shape[1] + 0.05
    values, vectors = linalg.eigh(root[:, None] * covariance * root)
    useful = values * (0.1 * signal) ** 2 > T["top"]
    useful[-1] = True
    basis = vectors[:, useful] / root[:, None] * values[useful] ** (T["power"] / 2)
    return basis / np.linalg.norm(basis, axis=1, keepdims=True).clip(1e-12)
