"""The quadratic programme of the plain, soft and calibrated ball.

Primal, with a unit vector û in feature space, a level h and a cap Uᵢ per row::

    minimise  r² + Σ Uᵢ ξᵢ   subject to   |φ(xᵢ) - c|² ≤ r² + ξᵢ,   ξᵢ ≥ 0,   c·û = h

Dual, with the *heights* vᵢ = φ(xᵢ)·û::

    maximise  α·diag(K) - αᵀKα + (h - α·v)²   subject to   Σ αᵢ = 1,   0 ≤ αᵢ ≤ Uᵢ

The link is c = Σ αᵢ φ(xᵢ) + (h - α·v) û. A plain ball has v = 0 and h = 0; a hard one has no caps.
The dual's gradient, here called *reach*, is each row's squared distance from c less a constant.

The solver keeps every row's reach. It picks the rows with free weights and the worst violators, solves
for those alone, and updates the reach of the rest. A large pick is solved in the same way, so most
rounds touch only rows near the surface; a small one goes to `optimise_block`.
"""

from dataclasses import dataclass, replace

import numpy as np

from veilfit import progress
from veilfit.solvers.kernels import Floats, Integers, Kernel, Rows
from veilfit.solvers.smo import LARGEST_BLOCK, optimise_block

_VIOLATORS = 128
_WHOLE = 400
_SHRINK = 8
_ROUNDS = 200
_INNER_ROUNDS = 30
_STEPS_PER_ROW = 200
_SEED_ROWS = 64
_EASE = 0.03


@dataclass(frozen=True)
class Dual:
    """One instance of the programme."""

    kernel: Kernel
    rows: Rows
    caps: Floats
    heights: Floats
    level: float

    def take(self, chosen: Integers) -> "Dual":
        return replace(self, rows=self.rows[chosen], caps=self.caps[chosen], heights=self.heights[chosen])

    def pull(self, source: "Dual", weights: Floats) -> Floats:
        """Return how much these rows' reach falls when the rows of `source` gain `weights`."""
        used = np.flatnonzero(weights)
        sums = self.kernel.sums(self.rows, source.rows[used], weights[used])
        return 2 * (sums - (weights @ source.heights) * self.heights)


@dataclass(frozen=True)
class Solution:
    """Weights, and what follows from them.

    Attributes
    ----------
    weights
        α.
    distances
        Each row's squared distance from the centre.
    lift
        h - α·v: how far calibration moves the centre along û.
    spread
        α·diag(K) - αᵀKα.
    squared_radius
        r².
    gap
        The primal objective at this centre, less the dual objective: a bound on the error of either.
    converged
        Whether the tolerance was met.
    """

    weights: Floats
    distances: Floats
    lift: float
    spread: float
    squared_radius: float
    gap: float
    converged: bool


def solve(dual: Dual, tolerance: float, start: Floats | None = None) -> Solution:
    """Solve until no two rows violate optimality by more than `tolerance` times the ball's spread.

    `start` is any feasible set of weights, such as the solution for a nearby kernel.
    """
    diagonal = dual.kernel.diagonal(dual.rows)
    weights = _first_weights(dual, diagonal) if start is None else start.copy()
    reach = diagonal - 2 * dual.level * dual.heights - dual.pull(dual, weights)
    rounding = 1e-14 * max(np.abs(reach).max(), diagonal.max())
    rounds = _ROUNDS + _ROUNDS * len(weights) // LARGEST_BLOCK

    with progress.task("Fitting a ball") as advance:
        while True:
            height = float(weights @ dual.heights)
            lift = dual.level - height
            spread = max(float(weights @ (diagonal + reach)) / 2 + lift * height, 0.0)
            allowed = max(tolerance * spread, rounding)
            converged = _violation(dual.caps, weights, reach) <= allowed
            if converged or rounds == 0 or not _improve(dual, weights, reach, 0.9 * allowed):
                break
            rounds -= 1
            advance(1)

    distances = np.maximum(reach - weights @ reach + spread + lift**2, 0)
    squared_radius = _squared_radius(dual.caps, weights, distances)
    outside = distances > squared_radius
    primal = squared_radius + float(dual.caps[outside] @ (distances[outside] - squared_radius))
    gap = max(primal - spread - lift**2, 0.0)
    return Solution(weights, distances, lift, spread, squared_radius, gap, converged)


def _squared_radius(caps: Floats, weights: Floats, distances: Floats) -> float:
    """Every row below its cap is inside. Where that leaves a range, take its middle, as LIBSVM does."""
    nearest_weighted = distances[weights > 0].min()
    farthest_inside = distances[weights < caps].max(initial=-np.inf)
    if farthest_inside == -np.inf:
        return float(nearest_weighted)
    return float(max(farthest_inside, (farthest_inside + nearest_weighted) / 2))


def _violation(caps: Floats, weights: Floats, reach: Floats) -> float:
    return float(np.where(weights < caps, reach, -np.inf).max() - reach[weights > 0].min())


def _first_weights(dual: Dual, diagonal: Floats) -> Floats:
    """Fill the caps of the rows that lie farthest from a rough centre."""
    n_rows = len(diagonal)
    sample = dual.take(np.arange(0, n_rows, -(-n_rows // _SEED_ROWS)))
    weights = np.full(len(sample.caps), 1 / len(sample.caps))
    reach = diagonal - 2 * dual.level * dual.heights - dual.pull(sample, weights)
    return _fill(np.minimum(dual.caps, 1.0), reach)


def _fill(caps: Floats, reach: Floats) -> Floats:
    order = _largest(reach, int(min(1 / caps.min() + 1, len(caps))))
    order = order[np.argsort(-reach[order])]
    weights = np.zeros(len(caps))
    weights[order] = np.clip(1 - (np.cumsum(caps[order]) - caps[order]), 0, caps[order])
    return weights


def _largest(values: Floats, count: int) -> Integers:
    return np.arange(len(values)) if count >= len(values) else np.argpartition(-values, count)[:count]


def _pick(caps: Floats, weights: Floats, reach: Floats, per_side: int, keep_free: bool) -> Integers:
    """Return the rows most in need of more weight and of less, and perhaps all those with free weights."""
    can_gain, can_lose = weights < caps, weights > 0
    chosen = can_gain & can_lose & keep_free
    takers, givers = np.flatnonzero(can_gain & ~chosen), np.flatnonzero(can_lose & ~chosen)
    chosen[takers[_largest(reach[takers], per_side)]] = True
    chosen[givers[_largest(-reach[givers], per_side)]] = True
    return np.flatnonzero(chosen)


def _improve(dual: Dual, weights: Floats, reach: Floats, allowed: float) -> bool:
    """Solve for a pick of the rows and update all rows, in place. Tell whether any weight moved."""
    n_rows, n_free = len(weights), int(np.count_nonzero((weights > 0) & (weights < dual.caps)))
    per_side = _VIOLATORS + n_free // 2
    nested = n_rows // _SHRINK > max(2 * per_side, n_free)
    if n_rows <= _WHOLE:
        chosen = np.arange(n_rows)
    elif nested:
        chosen = _pick(dual.caps, weights, reach, n_rows // _SHRINK, keep_free=True)
    elif n_free + 2 * _VIOLATORS <= LARGEST_BLOCK:
        per_side = min(per_side, (LARGEST_BLOCK - n_free) // 2)
        chosen = _pick(dual.caps, weights, reach, per_side, keep_free=True)
    else:
        chosen = _pick(dual.caps, weights, reach, LARGEST_BLOCK // 6, keep_free=False)

    part, part_weights, part_reach = dual.take(chosen), weights[chosen], reach[chosen]
    if len(chosen) < n_rows:
        # Precision is wasted while rows outside the pick may yet move the centre.
        allowed = max(allowed, (1e-3 if nested else _EASE) * _violation(dual.caps, weights, reach))
    if nested:
        for _ in range(_INNER_ROUNDS):
            if _violation(part.caps, part_weights, part_reach) <= allowed:
                break
            _improve(part, part_weights, part_reach, 0.9 * allowed)
    else:
        block, steps = part.kernel.matrix(part.rows), _STEPS_PER_ROW * len(chosen)
        optimise_block(block, part.heights, part.caps, part_weights, part_reach, allowed, steps)

    change = part_weights - weights[chosen]
    weights[chosen] = part_weights
    reach -= dual.pull(part, change)
    return bool(change.any())
