"""Preconditioned L-BFGS."""

from collections import deque
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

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
    history: deque[tuple[Floats, Floats, float]] = deque(maxlen=_MEMORY)
    scale, was_small = 1.0, False
    for _ in range(most_steps):
        direction, shares = -gradient, []
        for move, change, product in reversed(history):
            shares.append(np.vdot(move, direction) / product)
            direction = direction - shares[-1] * change
        direction = scale * precondition(direction)
        for (move, change, product), share in zip(history, reversed(shares), strict=True):
            direction = direction + (share - np.vdot(change, direction) / product) * move

        slope, length = np.vdot(gradient, direction), 1.0
        for _ in range(20):
            new_value, new_gradient = objective(point + length * direction)
            if new_value <= value + 1e-4 * length * slope:
                break
            length *= max(0.1, -slope * length / (2 * (new_value - value - slope * length)))
        else:
            return point, bool(-slope < tolerance)
        move, change = length * direction, new_gradient - gradient
        product = float(np.vdot(move, change))
        if product > 1e-12:
            history.append((move, change, product))
            scale = product / float(np.vdot(change, precondition(change)))
        is_small = value - new_value < tolerance
        point, value, gradient = point + move, new_value, new_gradient
        if is_small and was_small:
            return point, True
        was_small = is_small
    return point, False
