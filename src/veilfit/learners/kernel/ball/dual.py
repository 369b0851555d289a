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
from veilfit.learners.kernel.kernels import Floats, Integers, Kernel, Rows
from veilfit.learners.kernel.smo import LARGEST_BLOCK, optimise_block

# These set the speed, not the answer.
_WHOLE = 400  # Up to this many rows are solved as one block.
_VIOLATORS = 200  # The fewest rows that a pick takes from each side.
_SHRINK = 16  # A nested pick takes one row in this many from each side.
_THIN = 8  # A soft ball starts from the solution for one row in this many.
_SEED_ROWS = 32  # Any other starts from the mean of this many.
_BLOCK_EASE, _NESTED_EASE = 3e-3, 1e-4  # The share of the violation that a pick may leave.

_ROUNDS, _NESTED_ROUNDS, _STEPS_PER_ROW = 200, 30, 200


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
        Each row's squared distance from the centre; only roughly, for a row that is safely inside.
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


def solve(dual: Dual, tolerance: float) -> Solution:
    """Solve until no two rows violate optimality by more than `tolerance` times the ball's spread."""
    diagonal = dual.kernel.diagonal(dual.rows)
    weights = _first_weights(dual, diagonal)
    reach = diagonal - 2 * dual.level * dual.heights - dual.pull(dual, weights)
    rounding = 1e-14 * max(np.abs(reach).max(), diagonal.max())

    def lift_and_spread() -> tuple[float, float]:
        height = float(weights @ dual.heights)
        lift = dual.level - height
        return lift, max(float(weights @ (diagonal + reach)) / 2 + lift * height, 0.0)

    rounds = _ROUNDS + _ROUNDS * len(weights) // LARGEST_BLOCK
    converged = _violation(dual.caps, weights, reach) <= rounding
    with progress.task("Fitting a ball") as advance:
        while rounds and not converged:
            # A first guess of one row has no spread yet.
            spread = lift_and_spread()[1] if np.count_nonzero(weights) > 1 else 1e-3 * np.ptp(reach)
            converged = _improve(dual, weights, reach, max(tolerance * spread, rounding))
            rounds -= 1
            advance(1)

    lift, spread = lift_and_spread()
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
    if 1 / dual.caps.min() > 2 * _SEED_ROWS * _THIN and n_rows > _THIN * _WHOLE:
        sample = dual.take(np.random.default_rng(0).choice(n_rows, n_rows // _THIN, replace=False))
        sample = replace(sample, caps=sample.caps * (dual.caps.sum() / sample.caps.sum()))
        weights = solve(sample, 1e-3).weights
    else:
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
    if count >= len(values):
        return np.arange(len(values))
    # NumPy's argpartition is ten times slower where many values are tied.
    least = np.partition(values, -count)[-count]
    return np.concatenate([np.flatnonzero(values > least), np.flatnonzero(values == least)])[:count]


def _pick(caps: Floats, weights: Floats, reach: Floats, per_side: int, keep_free: bool) -> Integers:
    """Return the rows most in need of more weight and of less, and perhaps all those with free weights."""
    can_gain, can_lose = weights < caps, weights > 0
    chosen = can_gain & can_lose & keep_free
    takers, givers = np.flatnonzero(can_gain & ~chosen), np.flatnonzero(can_lose & ~chosen)
    chosen[takers[_largest(reach[takers], per_side)]] = True
    chosen[givers[_largest(-reach[givers], per_side)]] = True
    return np.flatnonzero(chosen)


def _choose(caps: Floats, weights: Floats, reach: Floats) -> tuple[Integers, bool]:
    """Return the rows to solve for next, and whether they are to be picked among in their turn."""
    n_rows, n_free = len(weights), int(np.count_nonzero((weights > 0) & (weights < caps)))
    per_side, room = _VIOLATORS + n_free // 2, (LARGEST_BLOCK - n_free) // 2
    if n_rows <= _WHOLE:
        return np.arange(n_rows), False
    if n_rows // _SHRINK > 2 * per_side:
        return _pick(caps, weights, reach, n_rows // _SHRINK, keep_free=True), True
    if room >= _VIOLATORS:
        return _pick(caps, weights, reach, min(per_side, room), keep_free=True), False
    return _pick(caps, weights, reach, LARGEST_BLOCK // 6, keep_free=False), False


def _improve(dual: Dual, weights: Floats, reach: Floats, allowed: float) -> bool:
    """Solve for a pick of the rows and update the rest, in place. Tell whether the problem is solved.

    Once it is, the reach of rows that are safely inside may be out of date.
    """
    chosen, nested = _choose(dual.caps, weights, reach)
    part, part_weights, part_reach = dual.take(chosen), weights[chosen], reach[chosen]
    # Precision is wasted while rows outside the pick may yet move the centre.
    ease = 0 if len(chosen) == len(weights) else _NESTED_EASE if nested else _BLOCK_EASE
    enough = max(0.9 * allowed, ease * _violation(dual.caps, weights, reach))
    if nested:
        for _ in range(_NESTED_ROUNDS):
            if _improve(part, part_weights, part_reach, enough):
                break
    else:
        block, steps = part.kernel.matrix(part.rows), _STEPS_PER_ROW * len(chosen)
        optimise_block(block, part.heights, part.caps, part_weights, part_reach, enough, steps)

    change = part_weights - weights[chosen]
    weights[chosen] = part_weights
    if nested and dual.kernel.name == "rbf" and np.isinf(dual.caps).all():
        # With |φ(x)| = 1, no reach moves by more than twice the centre's step.
        step = np.sqrt(max(float(change @ (reach[chosen] - part_reach)) / 2, 0.0))
        doubtful = (weights > 0) | (reach + 2 * step >= part_reach[part_weights > 0].min())
        if np.count_nonzero(doubtful) < len(weights) / 2:
            near, far = np.flatnonzero(doubtful), np.flatnonzero(~doubtful)
            reach[near] -= dual.take(near).pull(part, change)
            if _violation(dual.caps[near], weights[near], reach[near]) <= allowed:
                return True
            reach[far] -= dual.take(far).pull(part, change)
            return False
    reach -= dual.pull(part, change)
    return _violation(dual.caps, weights, reach) <= allowed
