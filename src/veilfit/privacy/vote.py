"""Settling the types and notation of text columns by a noisy vote of the cells.

Each cell votes for at most one option of its column, by its own `Look`. A row's votes are scaled to an L2 norm
of 1, and a person's rows share a weight of 1, so a poll has L2 sensitivity 1 however wide the table is. Which
columns stand in a poll, and every decision, depends only on the earlier noisy tallies.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from veilfit import progress
from veilfit.privacy import units
from veilfit.privacy.accountant import Accountant, Noisy
from veilfit.tables.schema import Declared, Kind
from veilfit.tables.source import Source
from veilfit.tables.types.looks import Look, looks

Options = Sequence[Sequence[Look]]
"""For each option, the looks that vote for it."""

_SCALE = 1024
"""The norm of a row's votes as integers."""
_HELD_CELLS = 32_000_000
"""Up to this many looks are kept between polls. No tally depends on it."""
_KINDS: dict[Kind, tuple[Look, ...]] = {
    "number": (Look.NUMBER, Look.DECIMAL_POINT, Look.DECIMAL_COMMA),
    "category": (Look.TEXT,),
    "datetime": (Look.DATE, Look.DAY_FIRST, Look.MONTH_FIRST),
    "time": (Look.TIME,),
    "boolean": (Look.BOOLEAN,),
}


@dataclass(frozen=True)
class Tuning:
    """Shares of the whole rho, and margins in standard deviations of the noise.

    The margins set the chance that noise alone decides: 0.02 for 2, 1e-3 for 3, 3e-6 for 4.5. The shares
    add up to 3%, and benchmarks/vote.py measures how often they give a wrong type.
    """

    type_rounds: tuple[float, ...] = (0.005, 0.007, 0.01)
    """A column that one round leaves in doubt stands in the next, among fewer and so with less noise."""
    notation: float = 0.004
    """For the decimal marks, and again for the order of dates."""
    plausible: float = 2.0
    """What text needs to win a column. It is common, so it needs less than a rarer type."""
    likely: float = 3.0
    """What any other type needs."""
    certain: float = 4.5


TUNING = Tuning()


class Vote:
    """Polls the cells of the columns `names`. `people` numbers each row's person, or is None if each row is one."""

    def __init__(self, source: Source, names: Sequence[str], people: NDArray[np.int64] | None) -> None:
        self._source = source
        self._places = {name: place for place, name in enumerate(names)}
        self._weights = None if people is None else units.weights(people)
        self._held: list[NDArray[np.uint8]] | None = None

    def kinds(
        self, accountant: Accountant, defaults: Mapping[str, Kind], label: str | None
    ) -> dict[str, Kind]:
        """Give each column the type that most of its cells have, or its default if the noise hides them."""
        names, options = list(defaults), [*_KINDS.values(), (Look.CODE,)]
        totals, variances = np.zeros((len(names), len(options))), np.zeros(len(names))
        standing = np.arange(len(names))
        for share in TUNING.type_rounds:
            if not len(standing):
                break
            poll = self._poll(
                accountant, "types of the columns", [names[place] for place in standing], options, share
            )
            # A cell's vote weighs about 1 / sqrt(columns), so this weights the rounds by their precision.
            weight = 1 / (np.sqrt(len(standing)) * poll.deviation**2)
            totals[standing] += weight * poll.values
            variances[standing] += (weight * poll.deviation) ** 2
            ranked = np.sort(totals[standing], axis=1)
            lead = (ranked[:, -1] - ranked[:, -2]) / np.sqrt(variances[standing])
            standing = standing[lead < TUNING.certain]
        scores = totals / np.sqrt(variances)[:, None]
        return {
            name: _kind(row, defaults[name], name == label) for name, row in zip(names, scores, strict=True)
        }

    def leads(
        self, accountant: Accountant, purpose: str, names: Sequence[str], first: Look, second: Look
    ) -> dict[str, float]:
        """Tell by how many standard deviations one notation leads another in each column."""
        if not names:
            return {}
        poll = self._poll(accountant, purpose, names, [(first,), (second,)], TUNING.notation, difference=True)
        return dict(zip(names, (poll.values[:, 0] / poll.deviation).tolist(), strict=True))

    def _poll(
        self,
        accountant: Accountant,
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
        return accountant.gaussian(purpose, exact, (_SCALE * units.WEIGHT) ** 2, share * accountant.rho)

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


def _kind(scores: NDArray[np.float64], default: Kind, is_label: bool) -> Kind:
    """Decide from a column's tallies, in standard deviations: those of `_KINDS`, and then of codes."""
    *of_kinds, codes = scores
    tallies = dict(zip(_KINDS, of_kinds, strict=True))
    best = max(tallies, key=tallies.__getitem__)
    # Codes such as 02134 make a column of numbers one of codes although they are fewer.
    if codes > (TUNING.certain if best == "number" else max(tallies[best], TUNING.likely)):
        return "category"
    # Reading a label as numbers would lose a class such as "4+".
    if is_label and tallies["category"] > TUNING.likely:
        return "category"
    return best if tallies[best] > (TUNING.plausible if best == "category" else TUNING.likely) else default
