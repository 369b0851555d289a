"""Running the papers' experiments.

An experiment is a module of this package with a function
``run(folder: Path, *, data: Path | None, quick: bool, seed: int) -> list[Result]``.
It writes its tables and figures into the folder, under names that start with its own.
"""

from importlib import import_module
from pathlib import Path

from veilfit.errors import InputError, suggestion
from veilfit.papers.datasets import FILES, locate
from veilfit.papers.results import Result, write_results

EXPERIMENTS = ("adult", "kdd99", "meb", "purity")


def reproduce(
    experiment: str, folder: Path, *, data: Path | None = None, quick: bool = False, seed: int | None = None
) -> list[Result]:
    """Run one experiment or "all", and write ``results.json``, tables and figures into an existing folder.

    Parameters
    ----------
    data : Path, optional
        A folder of data sets. Without it they are fetched into a cache.
    quick : bool
        Use few rows and repeats. That checks the machinery, not the papers.
    seed : int, optional
        Chooses the draws. The default, 0, gives the figures in the documentation.
    """
    choices = (*EXPERIMENTS, "all")
    if experiment not in choices:
        raise InputError(f'There is no experiment "{experiment}". {suggestion(experiment, choices)}')
    if seed is not None and not 0 <= seed < 2**32:
        raise InputError(f"--seed must be a whole number from 0 to {2**32 - 1}.")
    names = EXPERIMENTS if experiment == "all" else (experiment,)
    # A missing file should stop the run now, not ten minutes in.
    locate([file for name in names for file in FILES.get(name, ())], data)
    results = []
    for name in names:
        results += import_module(f"veilfit.papers.{name}").run(folder, data=data, quick=quick, seed=seed or 0)
    write_results(results, folder / "results.json")
    return results
