"""From rows, and perhaps a cloud among them, to the ball that encloses them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from veilfit.errors import InputError
from veilfit.learners.kernel.ball.cloud import CloudSum, cloud_sum
from veilfit.learners.kernel.ball.dual import Dual, Solution, solve
from veilfit.learners.kernel.kernels import Floats, Kernel, Rows
from veilfit.learners.kernel.repeats import find_repeats

TOLERANCE = 1e-6
MAX_CLOUD_ROWS = 2048
POOR_CLOUD_ERROR = 0.05

# Below this, a squared distance in feature space is rounding error.
_LEAST_SQUARED_RADIUS = 1e-15


@dataclass(frozen=True)
class Ball:
    """A ball in a kernel's feature space, about c = Σ weightsᵢ φ(rowsᵢ). `centre_norm` is |c|²."""

    kernel: Kernel
    rows: Rows
    weights: Floats
    centre_norm: float
    squared_radius: float

    def squared_distances(self, X: Rows) -> Floats:
        """Return |φ(x) - c|² for each row."""
        products = self.kernel.sums(X, self.rows, self.weights)
        return np.maximum(self.kernel.diagonal(X) - 2 * products + self.centre_norm, 0)

    def membership(self, X: Rows) -> Floats:
        """Return 1 - d/2r inside the ball and r/2d outside it (equation 23)."""
        ratio = np.sqrt(self.squared_distances(X) / max(self.squared_radius, _LEAST_SQUARED_RADIUS))
        return np.where(ratio <= 1, 1 - ratio / 2, 0.5 / np.maximum(ratio, 1))


@dataclass(frozen=True)
class Members:
    """The rows that a ball must enclose. Of those marked in `cloud`, only `proportion` truly belong."""

    rows: Rows
    cloud: NDArray[np.bool_]
    proportion: float = 1.0


@dataclass(frozen=True)
class Enclosure:
    """A ball, with the dual weight (α) of each row, the duality gap and the reduced cloud's error."""

    ball: Ball
    weights: Floats
    gap: float
    converged: bool
    cloud_error: float


@dataclass(frozen=True)
class _Calibration:
    """The constraint c·û = level. `direction` is û, and `heights` holds φ(x)·û for each row."""

    direction: CloudSum
    heights: Floats
    level: float


def enclose(
    kernel: Kernel,
    members: Members,
    nu: float | None = None,
    tolerance: float = TOLERANCE,
    max_cloud_rows: int | None = MAX_CLOUD_ROWS,
) -> Enclosure:
    """Find the smallest ball around the members, leaving out at most the share `nu` of them.

    >>> members = Members(np.array([[0.0], [1.0], [4.0]]), cloud=np.zeros(3, dtype=bool))
    >>> ball = enclose(Kernel("linear"), members).ball
    >>> ball.rows.tolist(), round(ball.squared_radius, 6)
    ([[2.0]], 4.0)
    """
    n_rows, repeats = members.rows.shape[0], find_repeats(members.rows)
    rows = members.rows if len(repeats.originals) == n_rows else members.rows[repeats.originals]
    counts = np.bincount(repeats.sets)
    # A cap of 1 or more can never bind.
    caps = np.full(len(counts), np.inf) if nu is None or nu * n_rows <= 1 else counts / (nu * n_rows)

    target = members.proportion * np.count_nonzero(members.cloud) ** 2 / n_rows
    cloud_counts = np.bincount(repeats.sets, weights=members.cloud).astype(np.float64)
    calibration = _calibrate(kernel, rows, cloud_counts, target, max_cloud_rows)

    # Neither change alters the solution; both keep rows far from the origin from cancelling.
    steady = Kernel("distance") if kernel.name == "linear" else kernel
    offset = calibration.heights.mean()
    solution = solve(
        Dual(steady, rows, caps, calibration.heights - offset, calibration.level - offset), tolerance
    )

    ball = _ball(steady, rows, calibration, solution)
    # Measure the rows on the surface as prediction will, so that rounding cannot put one outside.
    band = 1e-6 * ball.squared_radius + 1e-9 * abs(ball.centre_norm)
    surface = (solution.weights < caps) & (solution.distances >= ball.squared_radius - band)
    measured = ball.squared_distances(rows[np.flatnonzero(surface)])
    on_surface = solution.distances[surface].max(initial=-np.inf) >= ball.squared_radius
    squared_radius = measured.max(initial=0.0 if on_surface else ball.squared_radius) * (1 + 1e-10)
    return Enclosure(
        replace(ball, squared_radius=float(squared_radius)),
        (solution.weights / counts)[repeats.sets],
        solution.gap,
        solution.converged,
        calibration.direction.error,
    )


def _calibrate(kernel: Kernel, rows: Rows, counts: Floats, target: float, most: int | None) -> _Calibration:
    """Turn c·u = P, where P is `target`, into a constraint along a unit vector."""
    total = cloud_sum(kernel, rows, counts, None if kernel.name == "linear" else most)
    if len(total.members) == 0:
        return _Calibration(total, np.zeros(len(counts)), 0.0)
    cloud = rows[total.members]
    if kernel.name == "linear":
        vector = total.weights @ cloud
        products, length = rows @ vector, np.linalg.norm(vector)
    else:
        products = kernel.sums(rows, cloud, total.weights)
        length = np.sqrt(max(float(total.weights @ products[total.members]), 0.0))
    if length <= 1e-12 * (np.abs(total.weights) @ np.sqrt(kernel.diagonal(cloud))):
        raise InputError(
            f"With the {kernel.name} kernel the cloud's rows sum to zero, so no centre can match its "
            'proportion. Use kernel="rbf", or do not centre the rows on the cloud\'s mean.'
        )
    return _Calibration(replace(total, weights=total.weights / length), products / length, target / length)


def _ball(kernel: Kernel, rows: Rows, calibration: _Calibration, solution: Solution) -> Ball:
    """Write the centre as one weight per row (equations 17 and 18)."""
    weights = solution.weights.copy()
    weights[calibration.direction.members] += solution.lift * calibration.direction.weights
    used = np.flatnonzero(weights)
    if kernel.name == "distance":
        centre = (weights[used] @ rows[used])[None, :]
        return Ball(kernel, centre, np.ones(1), 0.0, solution.squared_radius)
    support = np.flatnonzero(solution.weights)
    uncalibrated_norm = solution.weights[support] @ kernel.diagonal(rows[support]) - solution.spread
    norm = uncalibrated_norm + solution.lift * (2 * solution.weights @ calibration.heights + solution.lift)
    return Ball(kernel, rows[used], weights[used], float(norm), solution.squared_radius)
