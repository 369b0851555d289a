"""Starting a privacy budget, and showing it."""

import os
from pathlib import Path

from veilfit.errors import InputError
from veilfit.privacy.budget import Budget, Loss
from veilfit.releases.budget_file import read_budget, write_budget
from veilfit.releases.method import check_option
from veilfit.storage.atomic import PathName
from veilfit.storage.outputs import Output, writing

_DELTA = 1e-5


def budget(path: PathName, *, epsilon: float | None = None, delta: float | None = None) -> Budget:
    """Start a budget file with a limit, or read one. `protect` charges releases to it.

    Parameters
    ----------
    path : path
        One file for all the releases about a population.
    epsilon, delta : float, optional
        The limit of a new budget, for all its releases together. Their deltas add up, and most have 1e-6, so a
        `delta` of 1e-5, the default, allows ten. A file that exists is never replaced.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     print(budget(pathlib.Path(folder, "patients.budget"), epsilon=3, delta=1e-5))
    Limit: epsilon 3, delta 1e-05.
    Spent: epsilon 0, delta 0, on 0 releases.
    """
    path = budget_path(path)
    if epsilon is None and delta is None:
        return read_budget(path)
    if epsilon is None:
        raise InputError("A new budget needs --epsilon too. To show a budget, give neither it nor --delta.")
    check_option("epsilon", epsilon, 0, 1e6)
    if delta is None:
        delta = _DELTA
    elif delta != 0:
        check_option("delta", delta, 1e-12, 0.01)
    if os.path.lexists(path):
        raise InputError(
            f"{path} exists already, and starting it again would forget what was spent. To show a budget, leave "
            "out --epsilon and --delta."
        )
    with writing(Output(path, "budget", force=False)) as (draft,):
        write_budget(draft, Loss(float(epsilon), float(delta) + 0.0))
    return read_budget(path)


def budget_path(path: PathName) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError("A budget is given by the path of its file.")
    return Path(path)
