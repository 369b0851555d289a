"""The C-SVM, for one large problem and for a grid of small ones that share a kernel matrix.

Primal, with signs yᵢ = ±1::

    minimise  |w|²/2 + C Σ max(0, 1 − yᵢ(w·φ(xᵢ) + b))

Dual, in the signed weights βᵢ = yᵢαᵢ::

    maximise  2β·y − βᵀKβ   subject to   Σ βᵢ = 0,   0 ≤ yᵢβᵢ ≤ C

The link is w = Σ βᵢφ(xᵢ). Measured from their lower bounds, the weights have a fixed sum and a cap, like
those of a ball, so the ball's inner loop solves this programme too. The stopping rule is LIBSVM's.
"""

from dataclasses import dataclass

import numba
import numpy as np
from numpy.typing import NDArray

from veilfit import progress
from veilfit.learners.kernel.kernels import Floats, Integers, Kernel, Rows
from veilfit.learners.kernel.smo import LARGEST_BLOCK, optimise_block

Mask = NDArray[np.bool_]

TOLERANCE = 1e-3
ROUGH_TOLERANCE = 0.1
"""For a machine fitted to a sample. It moves the decisions far less than the sampling does."""
_STEPS_PER_ROW = 1000
_MOST_ROUNDS = 2000
_SHRINKING_ROWS = 400  # With fewer, choosing among them costs more than it saves.
# These set the speed, not the answer.
_BLOCK = LARGEST_BLOCK
_THINNING = 4  # A large problem starts from the solution for one row in this many.
_VIOLATORS = (
    100,
    700,
)  # A block takes a quarter of the support vectors' number from each side, in this range.
_BLOCK_EASE, _SHRUNK_EASE = 0.1, 0.03  # The share of the violation that a part may leave.


@dataclass(frozen=True, eq=False)
class Machine:
    """A point of the dual. The solvers improve its arrays in place.

    Attributes
    ----------
    signs : ndarray
        y.
    caps : ndarray
        C, or 0 for a row that is held out.
    lifts : ndarray
        Each β less its lower bound, from 0 to the cap.
    slopes : ndarray
        The dual's gradient, 2(y − Kβ), for held-out rows too.
    """

    signs: Floats
    caps: Floats
    lifts: Floats
    slopes: Floats

    @classmethod
    def at_zero(cls, signs: Floats, caps: Floats) -> "Machine":
        return cls(signs, caps, np.where(signs < 0, caps, 0.0), 2 * signs)

    @property
    def weights(self) -> Floats:
        return np.where(self.signs < 0, self.lifts - self.caps, self.lifts)

    @property
    def violation(self) -> float:
        """How far the worst pair of rows is from optimal, in units of the margin."""
        low, high = self._intercept_bounds()
        return low - high

    @property
    def intercept(self) -> float:
        free = (self.lifts > 0) & (self.lifts < self.caps)
        if free.any():
            return float(self.slopes[free].mean() / 2)
        return float(np.mean([bound for bound in self._intercept_bounds() if np.isfinite(bound)]))

    @property
    def decisions(self) -> Floats:
        return self.signs - self.slopes / 2 + self.intercept

    @property
    def violators(self) -> Integers:
        """The rows that belong to some pair that is not yet optimal."""
        low, high = self._intercept_bounds()
        too_light = (self.lifts < self.caps) & (self.slopes >= 2 * high)
        return np.flatnonzero(too_light | ((self.lifts > 0) & (self.slopes <= 2 * low)))

    def decide(self, kernel: Kernel, own_rows: Rows, X: Rows) -> Floats:
        """Return the decision values of the new rows `X`."""
        used = np.flatnonzero(weights := self.weights)
        return kernel.sums(X, own_rows[used], weights[used]) + self.intercept

    def part(self, rows: Integers) -> "Machine":
        """Return a copy of the problem in which only these rows' weights can move."""
        return Machine(self.signs[rows], self.caps[rows], self.lifts[rows], self.slopes[rows])

    def loosened(self, factor: float) -> "Machine":
        """Return a start for C times `factor`: the multiple of these weights that is best for the dual.

        If no weight is at its cap, that is the weights themselves, and they are already the solution.
        """
        weights, caps = self.weights, factor * self.caps
        linear, quadratic = float(weights @ self.signs), float(weights @ (self.signs - self.slopes / 2))
        multiple = factor if linear >= factor * quadratic else max(linear / quadratic, 1.0)
        lifts = multiple * weights + np.where(self.signs < 0, caps, 0.0)
        return Machine(self.signs, caps, lifts, multiple * self.slopes + 2 * (1 - multiple) * self.signs)

    def _intercept_bounds(self) -> tuple[float, float]:
        low = np.where(self.lifts < self.caps, self.slopes, -np.inf).max()
        high = np.where(self.lifts > 0, self.slopes, np.inf).min()
        return float(low) / 2, float(high) / 2


def fit_machine(kernel: Kernel, X: Rows, signs: Floats, C: float, tolerance: float = TOLERANCE) -> Machine:
    """Solve for any number of rows.

    The result's `violation` exceeds `tolerance` only if the solver ran out of rounds.

    >>> machine = fit_machine(Kernel("linear"), np.array([[0.0], [2.0], [5.0]]), np.array([-1.0, 1, 1]), 10)
    >>> machine.weights, machine.intercept
    (array([-0.5,  0.5,  0. ]), -1.0)
    """
    machine = Machine.at_zero(signs, np.full(len(signs), float(C)))
    with progress.task("Fitting the SVM") as advance:
        if len(signs) > _BLOCK:
            rows = np.random.default_rng(0).permutation(len(signs))[: len(signs) // _THINNING]
            rough = fit_machine(kernel, X[rows], signs[rows], C, ROUGH_TOLERANCE)
            _cap_margin_errors(kernel, X, machine, signs * rough.decide(kernel, X[rows], X))
        _solve(kernel, X, machine, tolerance, advance)
    return machine


def _cap_margin_errors(kernel: Kernel, X: Rows, machine: Machine, margins: Floats) -> None:
    """Start with full weight on the rows that seem to lie inside the margin. From zero, blocks zigzag for long."""
    sides = [np.flatnonzero((margins < 1) & (machine.signs == sign)) for sign in (-1, 1)]
    # The weights must sum to zero, so each class caps the same number of rows.
    capped = np.concatenate([_largest(-margins, side, min(map(len, sides))) for side in sides])
    weights = (machine.signs * machine.caps)[capped]
    machine.lifts[capped] += weights
    machine.slopes[:] -= 2 * kernel.sums(X, X[capped], weights)


def _solve(kernel: Kernel, X: Rows, machine: Machine, tolerance: float, advance: progress.Advance) -> None:
    """Solve for a block of the worst violators at a time. Once most rows have settled, shrink to the others."""
    size = len(machine.signs)
    last_picked = np.zeros(size, dtype=np.int64)
    for turn in range(1, 200 + size // 20):
        if (violation := machine.violation) <= tolerance:
            return
        unsettled = machine.violators
        shrinks = size > _BLOCK and 2 * len(unsettled) < size
        chosen = unsettled if shrinks else _working_set(machine, last_picked, turn)
        rows, before, part = X[chosen], machine.lifts[chosen], machine.part(chosen)
        # Precision is wasted while other rows may yet move the boundary.
        if shrinks:
            _solve(kernel, rows, part, max(0.9 * tolerance, _SHRUNK_EASE * violation), advance)
        else:
            _optimise(kernel.matrix(rows), part, max(0.9 * tolerance, _BLOCK_EASE * violation))
        moved, rest = np.flatnonzero(part.lifts != before), np.delete(np.arange(size), chosen)
        machine.lifts[chosen], machine.slopes[chosen] = part.lifts, part.slopes
        machine.slopes[rest] -= 2 * kernel.sums(X[rest], rows[moved], (part.lifts - before)[moved])
        advance(1)


def fit_on_matrix(matrix: Floats, signs: Floats, C: float) -> Machine:
    """Solve for rows whose whole kernel matrix is at hand."""
    machine = Machine.at_zero(signs, np.full(len(signs), float(C)))
    _optimise(matrix, machine, TOLERANCE)
    return machine


def held_out_decisions(
    matrix: Floats, signs: Floats, training: Mask, Cs: Floats, tolerance: float = TOLERANCE
) -> Floats:
    """Train on some rows of a kernel matrix, and return every row's decision value for each C.

    Each solution starts the next, so `Cs` should increase.
    """
    machine = Machine.at_zero(signs, training * Cs[0])
    decisions = np.empty((len(Cs), len(signs)))
    for step in range(len(Cs)):
        if step:
            machine = machine.loosened(Cs[step] / Cs[step - 1])
        _optimise(matrix, machine, tolerance)
        decisions[step] = machine.decisions
    return decisions


def _optimise(matrix: Floats, machine: Machine, tolerance: float) -> None:
    """Solve on a kernel matrix. Once most rows have settled at a bound, steps pass over the others alone."""
    size = len(matrix)
    if size < _SHRINKING_ROWS:
        _take_steps(matrix, machine, tolerance, _STEPS_PER_ROW * size)
        return
    for turn in range(_MOST_ROUNDS):
        if (violation := machine.violation) <= tolerance:
            return
        chosen = machine.violators
        if turn == 0 or 2 * len(chosen) > size:
            _take_steps(matrix, machine, 0.99 * tolerance, size // 4)
            continue
        part = machine.part(chosen)
        _take_steps(_submatrix(matrix, chosen), part, max(0.9 * tolerance, 0.1 * violation), 10 * len(chosen))
        _move_slopes(matrix, chosen, part.lifts - machine.lifts[chosen], machine.slopes)
        machine.lifts[chosen] = part.lifts


def _take_steps(matrix: Floats, machine: Machine, tolerance: float, most: int) -> None:
    flat = np.zeros(len(matrix))
    optimise_block(matrix, flat, machine.caps, machine.lifts, machine.slopes, 2 * tolerance, most)


@numba.njit(cache=True, nogil=True)
def _submatrix(matrix: Floats, rows: Integers) -> Floats:
    block = np.empty((len(rows), len(rows)))
    for row in range(len(rows)):
        source = matrix[rows[row]]
        for column in range(len(rows)):
            block[row, column] = source[rows[column]]
    return block


@numba.njit(cache=True, nogil=True)
def _move_slopes(matrix: Floats, rows: Integers, changes: Floats, slopes: Floats) -> None:
    for row in range(len(rows)):
        if changes[row] != 0:
            source, change = matrix[rows[row]], 2 * changes[row]
            for column in range(len(slopes)):
                slopes[column] -= change * source[column]


def _working_set(machine: Machine, last_picked: Integers, turn: int) -> Integers:
    """Return the worst violators on each side, and as many rows with free weights as there is room for.

    The latest violators have first claim on that room; without them, the next block undoes the last.
    """
    can_gain, can_lose = machine.lifts < machine.caps, machine.lifts > 0
    per_side = int(np.clip(np.count_nonzero(machine.weights) // 4, *_VIOLATORS))
    for eligible, urgency in ((can_gain, machine.slopes), (can_lose, -machine.slopes)):
        last_picked[_largest(urgency, np.flatnonzero(eligible), per_side)] = turn
    candidates = np.flatnonzero((can_gain & can_lose) | (last_picked == turn))
    return np.sort(_largest(last_picked, candidates, _BLOCK))


def _largest(values: NDArray[np.float64 | np.int64], among: Integers, count: int) -> Integers:
    return among if len(among) <= count else among[np.argpartition(-values[among], count)[:count]]
