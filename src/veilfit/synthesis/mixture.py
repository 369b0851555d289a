"""Private principal axes, and a mixture of Gaussians for each class along them.

Means are cheap to measure and covariances dear. So the classes' means come first, the axes are those of the means
and of the scatter about them, and a class's shape is caught mostly by splitting it into clusters (Lloyd's
algorithm). Relatives are Analyze Gauss (Dwork, Talwar, Thakurta and Zhang, 2014) and RON-Gauss (Chanyaswad, Liu
and Mittal, 2019).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special
from scipy.spatial import distance

from veilfit.privacy.accountant import Noisy
from veilfit.privacy.axes import Codes, Floats, Grid, Integers
from veilfit.privacy.queries import Scatters, VectorSums
from veilfit.privacy.table import PrivateTable
from veilfit.synthesis import tuning
from veilfit.synthesis.classes import Classes
from veilfit.synthesis.domain.cells import Domain
from veilfit.synthesis.embedding import Embedding, embed
from veilfit.synthesis.sampling import apportion, spread_evenly

_COUNTING = 0.3
"""The part of a vector's length that counts its row, when clusters are measured."""


@dataclass(frozen=True, eq=False)
class Mixture:
    embedding: Embedding
    axes: Floats
    """Orthonormal columns, by falling variance."""
    explained: float
    """The share of the variance that lies along them."""
    class_means: Floats
    """In all the embedding's coordinates."""
    owners: Integers
    """Each cluster's class."""
    sizes: Floats
    centres: Floats
    roots: Floats
    """For each class, a square root of the covariance within its clusters."""

    def scores(self, classes: Integers, rng: np.random.Generator) -> Floats:
        """Draw a point along the axes for each of some classes."""
        scores = np.empty((len(classes), self.axes.shape[1]))
        for own in np.unique(classes):
            rows, clusters = np.flatnonzero(classes == own), np.flatnonzero(self.owners == own)
            centres = self.centres[clusters[apportion(self.sizes[clusters], len(rows))]]
            scores[rows] = (
                centres + special.ndtri(spread_evenly(len(rows), self.axes.shape[1], rng)) @ self.roots[own].T
            )
        return scores

    def vectors(self, classes: Integers, rng: np.random.Generator) -> Floats:
        """Draw in all the embedding's coordinates. What the axes leave of each one's variance is independent."""
        beside = self.class_means - self.class_means @ self.axes @ self.axes.T
        vectors = self.scores(classes, rng) @ self.axes.T + beside[classes]
        variances = self.embedding.variances
        left = (variances - vectors.var(axis=0)).clip(0.05 * variances)
        return vectors + rng.standard_normal(vectors.shape) * np.sqrt(left)


@dataclass(frozen=True, eq=False)
class _Residuals:
    """The rule that gives a row the nearest centre of its class, and its offset from there over `radius`."""

    embedding: Embedding
    table: Floats
    owners: Integers
    centres: Floats
    radius: float

    def by_cluster(self, codes: Codes) -> tuple[Integers, Floats]:
        points = embed(self.embedding.axes, self.table, codes)
        distances = distance.cdist(points, self.centres, "sqeuclidean")
        nearest = np.where(codes[:, -1:] == self.owners, distances, np.inf).argmin(axis=1)
        return nearest, (points - self.centres[nearest]) / self.radius

    def counted(self, codes: Codes) -> tuple[Integers, Floats]:
        nearest, offsets = self.by_cluster(codes)
        offsets *= np.sqrt(1 - _COUNTING**2) / np.linalg.norm(offsets, axis=1, keepdims=True).clip(1)
        return nearest, np.column_stack([offsets, np.full(len(offsets), _COUNTING)])

    def grouped(self, groups: Integers, codes: Codes) -> tuple[Integers, Floats]:
        return groups[codes[:, -1]], self.by_cluster(codes)[1]


def fit_mixture(
    queries: PrivateTable,
    domains: Sequence[Domain],
    classes: Classes,
    rho: float,
    rng: np.random.Generator,
    threshold: float = 1.0,
    most: int | None = None,
) -> Mixture:
    """Spend `rho`. The axes are those that stand clear of the noise, within a share of variance and a number."""
    embedding = Embedding.of(domains)
    grid, each = Grid(embedding.axes, classes.levels), np.arange(len(classes.counts))
    width, total = len(embedding.variances), float(embedding.variances.sum()) + 1e-9
    counts, for_means = (
        classes.counts[:, None],
        (tuning.RARE_MEANS if classes.is_lopsided else tuning.MEANS) * rho,
    )
    rho = (rho - for_means) / (1 - tuning.MEANS)

    rule = _Residuals(embedding, embedding.table, each, np.zeros((len(each), width)), 1.1 * np.sqrt(total))
    sums = queries.ask(VectorSums("means of classes", grid, rule.by_cluster, len(each)), for_means)
    errors = (rule.radius * sums.deviation / counts) ** 2
    means = rule.radius * sums.values / counts
    # A mean is believed as far as it is longer than its noise would make it (James and Stein).
    signal = ((means**2).mean(axis=1, keepdims=True) - errors).clip(0.02 * total / width, 2 * total / width)
    means *= signal / (signal + errors)
    between = means.T @ (means * classes.shares[:, None])
    within = max(total - np.trace(between), 0.15 * total)

    rule = _Residuals(embedding, embedding.table, each, means, np.sqrt(within))
    scatter = _symmetric(
        queries, Scatters("scatter", grid, partial(rule.grouped, 0 * each), 1), tuning.SCATTER * rho
    )
    noise = within * scatter.deviation / classes.n_rows
    pooled, n_clear = _cleaned(scatter.values[0] * within / classes.n_rows, noise, within)
    variances, axes = np.linalg.eigh(between + pooled)
    # The means' directions are kept first, since they tell the classes apart.
    count = min(
        n_clear + min(len(each) - 1, tuning.MOST_COMPONENTS), most or width, width, tuning.MOST_COMPONENTS
    )
    count = min(
        count, 1 + int(np.searchsorted(variances[::-1].cumsum() / variances.sum(), threshold, side="right"))
    )
    kept = np.linalg.eigh(tuning.BETWEEN_WEIGHT * between + pooled)[1][:, -count:]
    variances_kept, turn = np.linalg.eigh(kept.T @ (between + pooled) @ kept)
    axes = (kept @ turn)[:, ::-1]

    pooled, table = axes.T @ pooled @ axes, embedding.table @ axes
    rule, sizes = _clusters(
        queries, grid, classes, _Residuals(embedding, table, each, means @ axes, 1), pooled, rho, rng
    )
    roots = _roots(
        queries,
        grid,
        classes,
        rule,
        sizes,
        pooled,
        (1 - tuning.MEANS - tuning.SCATTER - tuning.CLUSTERS) * rho,
    )
    explained = float(variances_kept.sum() / variances.sum())
    return Mixture(embedding, axes, explained, means, rule.owners, sizes, rule.centres, roots)


def _symmetric(table: PrivateTable, query: Scatters, rho: float) -> Noisy:
    """Average each noisy matrix with its transpose, which leaves half the variance off the diagonal."""
    answer = table.ask(query, rho)
    return Noisy((answer.values + answer.values.swapaxes(1, 2)) / 2, answer.deviation)


def _cleaned(noisy: Floats, noise: float, trace: float) -> tuple[Floats, int]:
    """Undo what symmetric noise does to a covariance's eigenvalues. Also returns how many stand clear of it."""
    values, vectors = np.linalg.eigh(noisy)
    edge, floor = noise * np.sqrt(2 * len(noisy)), trace / len(noisy)
    clear = values > 1.05 * edge + (0.3 * floor if edge > floor else 0)
    # A true eigenvalue v is seen at v + (edge / 2)^2 / v, along a direction that is only partly right.
    values = np.sqrt((values**2 - edge**2).clip(0)) * clear
    rest = max(trace - values.sum(), 0.1 * trace) / max((~clear).sum(), 1)
    values = np.maximum(values, min(rest, edge / 2))
    return (vectors * values) @ vectors.T, int(clear.sum())


def _clusters(
    queries: PrivateTable,
    grid: Grid,
    classes: Classes,
    rule: _Residuals,
    pooled: Floats,
    rho: float,
    rng: np.random.Generator,
) -> tuple[_Residuals, Floats]:
    """Split the classes that have the rows for it, and move each centre to the noisy mean of its rows."""
    width, spread, rho = len(pooled), float(np.trace(pooled)), tuning.CLUSTERS * rho
    parts = (
        (classes.counts * np.sqrt(rho / width) / tuning.CLUSTER_STRENGTH)
        .clip(1, tuning.MOST_CLUSTERS)
        .astype(np.int64)
    )
    owners = np.repeat(np.arange(len(parts)), parts)
    nudges = rng.multivariate_normal(np.zeros(width), pooled @ pooled / spread, len(owners), method="eigh")
    nudges *= np.sqrt(0.1 * spread) / np.linalg.norm(nudges, axis=1, keepdims=True)
    nudges -= np.array([nudges[owners == own].mean(axis=0) for own in range(len(parts))])[owners]
    centres, sizes = rule.centres[owners] + nudges, classes.counts[owners] / parts[owners]
    costs = np.array(tuning.LLOYD_ROUNDS if parts.max() > 1 else [1.0])
    for cost in costs / costs.sum() * rho:
        rule = _Residuals(rule.embedding, rule.table, owners, centres, tuning.RADIUS * np.sqrt(spread))
        sums = queries.ask(VectorSums("means of clusters", grid, rule.counted, len(owners)), cost)
        sizes = (sums.values[:, -1] / _COUNTING).clip(0.2 * sums.deviation)
        sizes *= (classes.counts / np.bincount(owners, sizes))[owners]
        shifts = sums.values[:, :-1] * rule.radius / np.sqrt(1 - _COUNTING**2) / sizes[:, None]
        errors = ((rule.radius * sums.deviation / sizes) ** 2)[:, None]
        signal = ((shifts**2).mean(axis=1, keepdims=True) - errors).clip(
            0.02 * spread / width, spread / width
        )
        centres = centres + shifts * signal / (signal + errors)
    sizes = np.where(
        (sizes > 2 * np.sqrt(width) * sums.deviation) | (parts[owners] == 1), sizes, 0.05 * sizes
    )
    return _Residuals(rule.embedding, rule.table, owners, centres, rule.radius), sizes


def _roots(
    queries: PrivateTable,
    grid: Grid,
    classes: Classes,
    rule: _Residuals,
    sizes: Floats,
    pooled: Floats,
    rho: float,
) -> Floats:
    """Measure each class's covariance within its clusters, and lean on that of all the classes where it is noisy."""
    each, width = np.arange(len(classes.counts)), len(pooled)
    means = np.array([np.average(rule.centres[rule.owners == c], 0, sizes[rule.owners == c]) for c in each])
    offsets = rule.centres - means[rule.owners]
    guess = pooled - offsets.T @ (offsets * sizes[:, None]) / sizes.sum()
    spread = max(np.trace(guess), 0.3 * np.trace(pooled))
    rule = _Residuals(rule.embedding, rule.table, rule.owners, rule.centres, np.sqrt(spread))
    noisy = _symmetric(
        queries,
        Scatters("scatter of classes", grid, partial(rule.grouped, each), len(each)),
        min(rho, queries.left),
    )
    noises = spread * noisy.deviation / classes.counts
    shared = noisy.values.sum(axis=0) * spread / classes.n_rows
    shared = _positive(
        (shared + guess) / 2, spread * noisy.deviation * np.sqrt(len(each) * width) / classes.n_rows / 8
    )
    # Classes are taken to differ by a part of the covariance that they share, which the noisy ones show.
    values, basis = np.linalg.eigh(shared)
    gaps = basis.T @ (noisy.values * spread / classes.counts[:, None, None] - shared) @ basis
    expected, errors = (
        np.outer(values, values) * (1 + np.eye(width)) / 2,
        noises[:, None, None] ** 2 * (1 + np.eye(width)) / 2,
    )
    parts = np.array([0.003, 0.01, 0.03, 0.1, 0.3, 1.0])[:, None, None, None]
    part = parts[
        (gaps**2 / (parts * expected + errors) + np.log(parts * expected + errors))
        .sum(axis=(1, 2, 3))
        .argmin()
    ]
    scaled = np.eye(width) + gaps * (part * expected / (part * expected + errors)) / np.sqrt(
        np.outer(values, values)
    )
    return (
        np.array([basis * np.sqrt(values) @ np.linalg.cholesky(_positive(own, 0.2)) for own in scaled])
        * tuning.SPREAD
    )


def _positive(matrix: Floats, floor: float) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * values.clip(max(floor, 1e-9))) @ vectors.T
