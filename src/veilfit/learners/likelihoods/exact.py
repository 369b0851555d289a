"""The exact likelihood of a group's counts, where few of its rows lie outside its largest class.

Take each row's odds of every other class against the largest. The chance of the counts is then one
coefficient of the polynomial Π (1 + Σ odds x), times the chance that all rows are in the largest class. A
pass forward over the rows finds that coefficient, and a pass backward its derivatives. A *state* is a vector
of counts so far, numbered in mixed radix.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from veilfit.arrays import Floats

# Odds stay within exp(±60), so that a product of ten cannot overflow.
_MOST_OTHERS = 10
_MOST_STATES = 32
_MOST_ROWS = 256


def within_exact_reach(counts: Floats, noise: Floats) -> NDArray[np.bool_]:
    """Tell which groups are mixed, and have whole, noiseless counts with few states.

    >>> within_exact_reach(np.array([[5.0, 3.0], [50.0, 30.0], [4.5, 3.5]]), np.zeros(3)).tolist()
    [True, False, False]
    """
    whole = np.round(counts)
    others = np.sort(whole, axis=1)[:, :-1]
    is_exact = (noise == 0) & (np.abs(counts - whole) < 1e-6).all(axis=1)
    is_small = (others.sum(axis=1) <= _MOST_OTHERS) & (whole.sum(axis=1) <= _MOST_ROWS)
    n_states = np.prod(np.clip(others, 0, _MOST_OTHERS) + 1, axis=1)
    return is_exact & is_small & (n_states > 1) & (n_states <= _MOST_STATES)


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})
def exact_losses(
    chosen: NDArray[np.int64],
    starts: NDArray[np.int64],
    weights: Floats,
    counts: Floats,
    shares: Floats,
    losses: Floats,
    gradient: Floats,
    norms: Floats,
) -> None:
    """Fill in, for the `chosen` groups, the gradient, and the loss but for the rows' -log(norms).

    `gradient` has a column for each of the last classes, which for two classes means the second alone.
    """
    n_classes = counts.shape[1]
    first_class = n_classes - gradient.shape[1]
    before, after = np.empty((_MOST_ROWS + 1, _MOST_STATES)), np.empty((2, _MOST_STATES))
    others, strides = np.empty(_MOST_OTHERS, np.int64), np.empty(_MOST_OTHERS, np.int64)
    # 1 where a state holds a row of that class, and so can be reached from the state one stride below.
    holds = np.empty((_MOST_OTHERS, _MOST_STATES))
    for g in chosen:
        largest, n_others, n_states = np.argmax(counts[g]), 0, 1
        for k in range(n_classes):
            radix = int(counts[g, k] + 1.5)
            if k != largest and radix > 1:
                others[n_others], strides[n_others] = k, n_states
                for state in range(_MOST_STATES):
                    holds[n_others, state] = 1.0
                for block in range(0, _MOST_STATES, n_states * radix):
                    for state in range(block, min(block + n_states, _MOST_STATES)):
                        holds[n_others, state] = 0.0
                n_others, n_states = n_others + 1, n_states * radix

        seen = 0
        for state in range(n_states):
            before[0, state], after[0, state] = state == 0, state == n_states - 1
        for i in range(starts[g], starts[g + 1]):
            norms[i] = shares[i, largest]
            for _ in range(int(weights[i])):
                for state in range(n_states):
                    before[seen + 1, state] = before[seen, state]
                for j in range(n_others):
                    odds, stride = shares[i, others[j]] / norms[i], strides[j]
                    for state in range(stride, n_states):
                        before[seen + 1, state] += odds * holds[j, state] * before[seen, state - stride]
                seen += 1
        coefficient = before[seen, n_states - 1]
        losses[g] = -np.log(coefficient)

        now = 0
        for i in range(starts[g + 1] - 1, starts[g] - 1, -1):
            for k in range(first_class, n_classes):
                gradient[i, k - first_class] = weights[i] * (shares[i, k] - (k == largest))
            for _ in range(int(weights[i])):
                seen -= 1
                for state in range(n_states):
                    after[1 - now, state] = after[now, state]
                for j in range(n_others):
                    odds, stride, part = shares[i, others[j]] / norms[i], strides[j], 0.0
                    for state in range(stride, n_states):
                        onward = odds * holds[j, state] * after[now, state]
                        after[1 - now, state - stride] += onward
                        part += onward * before[seen, state - stride]
                    if others[j] >= first_class:
                        gradient[i, others[j] - first_class] -= part / coefficient
                    if largest >= first_class:
                        gradient[i, largest - first_class] += part / coefficient
                now = 1 - now
