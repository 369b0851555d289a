"""The noisy vote of the cells, from which `tables.types.election` settles the types of text columns.

Each cell votes for at most one option of its column, by its own `Look`. A row's votes are scaled to an L2 norm
of 1, and a person's rows share a weight of 1, so a poll has L2 sensitivity 1 however wide the table is.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from veilfit import progress
from veilfit.privacy import units
from veilfit.privacy.accountant import Accountant, Noisy
from veilfit.privacy.rows import people_of
from veilfit.tables.schema import Declared
from veilfit.tables.source import Source
from veilfit.tables.types.election import Options
from veilfit.tables.types.looks import Look, looks

_SCALE = 1024
"""The norm of a row's votes as integers."""
_HELD_CELLS = 32_000_000
"""Up to this many looks are kept between polls. No tally depends on it."""


class Vote:
    """Polls the cells of the columns `names`."""

    def __init__(self, source: Source, accountant: Accountant, names: Sequence[str]) -> None:
        self._source, self._accountant = source, accountant
        self._places = {name: place for place, name in enumerate(names)}
        self._weights = units.weights(people_of(source)) if names and source.person is not None else None
        self._held: list[NDArray[np.uint8]] | None = None

    def __call__(
        self,
        purpose: str,
        names: Sequence[str],
        options: Options,
        share: float,
        *,
        difference: bool = False,
    ) -> Noisy:
        """Tally each column's options. With `difference`, a vote for the second of two is -1 for the first."""
        exact = self._tally(names, options)
        if difference:
            exact = exact[:, :1] - exact[:, 1:]
        return self._accountant.gaussian(
            purpose, exact, (_SCALE * units.WEIGHT) ** 2, share * self._accountant.rho
        )

    def _tally(self, names: Sequence[str], options: Options) -> NDArray[np.int64]:
        """Return the exact tallies, to which one person adds an L2 norm of at most `_SCALE * WEIGHT`."""
        option_of = np.full(len(Look), -1, dtype=np.int8)
        for option, voters in enumerate(options):
            option_of[list(voters)] = option
        tallies, start = np.zeros((len(names), len(options)), dtype=np.int64), 0
        for batch in self._looks(names):
            votes, stop = option_of[batch], start + len(batch)
            each = np.sqrt(_SCALE**2 // (votes >= 0).sum(axis=1).clip(1)).astype(np.int64)
            each *= units.WEIGHT if self._weights is None else self._weights[start:stop]
            for option in range(len(options)):
                tallies[:, option] += each @ (votes == option)
            start = stop
        return tallies

    def _looks(self, names: Sequence[str]) -> Iterator[NDArray[np.uint8]]:
        places = [self._places[name] for name in names]
        if self._held is not None:
            yield from (batch[:, places] for batch in self._held)
            return
        source, n_cells = self._source, 0
        held: list[NDArray[np.uint8]] = []
        missing = {name: source.declared.get(name, Declared()).missing for name in self._places}
        for batch in progress.track(source.runner(partial(looks, missing), source.parts), "Typing the table"):
            n_cells += batch.size
            held = [*held, batch] if n_cells <= _HELD_CELLS else []
            yield batch[:, places]
        if n_cells <= _HELD_CELLS:
            self._held = held
