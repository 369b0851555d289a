"""Preconditioned L-BFGS."""

from collections import deque
from collections.abc import Callable

import numpy as np

from veilfit.arrays import Floats

_MEMORY = 10


def minimise(
    objective: Callable[[Floats], tuple[float, Floats]],
    precondition: Callable[[Floats], Floats],
    point: Floats,
    tolerance: float,
    most_steps: int,
) -> tuple[Floats, bool]:
    """Run L-BFGS from a given inverse Hessian, which SciPy's does not take. Say whether it converged."""
    value, gradient = objective(point)
    # The preconditioner is linear, so applying it once to each gradient gives all that is needed of it.
    newton = precondition(gradient)
    history: deque[tuple[Floats, Floats, Floats, float]] = deque(maxlen=_MEMORY)
    scale, was_small = 1.0, False
    for _ in range(most_steps):
        rest, direction, shares = -gradient, -newton, []
        for move, change, newton_change, product in reversed(history):
            shares.append(np.vdot(move, rest) / product)
            rest -= shares[-1] * change
            direction -= shares[-1] * newton_change
        direction *= scale
        for (move, change, _, product), share in zip(history, reversed(shares), strict=True):
            direction += (share - np.vdot(change, direction) / product) * move

        slope, length = np.vdot(gradient, direction), 1.0
        for _ in range(20):
            new_value, new_gradient = objective(point + length * direction)
            if new_value <= value + 1e-4 * length * slope:
                break
            length *= max(0.1, -slope * length / (2 * (new_value - value - slope * length)))
        else:
            return point, bool(-slope < tolerance)
        move, change, is_small = length * direction, new_gradient - gradient, value - new_value < tolerance
        point, value, gradient = point + move, new_value, new_gradient
        if is_small and was_small:
            return point, True
        newton_change = precondition(gradient) - newton
        newton = newton + newton_change
        product, curvature = float(np.vdot(move, change)), float(np.vdot(change, newton_change))
        if product > 1e-12 and curvature > 0:
            history.append((move, change, newton_change, product))
            scale = product / curvature
        was_small = is_small
    return point, False
