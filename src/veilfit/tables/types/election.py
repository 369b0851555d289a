"""Settling the columns of a private table from its header, its schema, its stored types and noisy polls.

No cell is looked at here. `veilfit.privacy.vote` takes the polls, and each decision rests on earlier tallies alone.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from veilfit.errors import InputError
from veilfit.tables.label import cut_label, with_gaps
from veilfit.tables.schema import WIDER, Column, Declared, Kind, class_column
from veilfit.tables.source import Source, run_here
from veilfit.tables.types.conversion import is_sparse
from veilfit.tables.types.inference import dates_as_numbers
from veilfit.tables.types.looks import Look, looks_of

Options = Sequence[Sequence[Look]]
"""For each option, the looks that vote for it."""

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


class Tallies(Protocol):
    @property
    def values(self) -> NDArray[np.float64]: ...

    @property
    def deviation(self) -> float: ...


class Poll(Protocol):
    def __call__(
        self, purpose: str, names: Sequence[str], options: Options, share: float, *, difference: bool = False
    ) -> Tallies:
        """Tally each column's options. With `difference`, a vote for the second of two is -1 for the first."""


class Election:
    def __init__(self, poll: Poll) -> None:
        self._poll = poll

    def kinds(self, defaults: Mapping[str, Kind], label: str | None) -> dict[str, Kind]:
        """Give each column the type that most of its cells have, or its default if the noise hides them."""
        names, options = list(defaults), [*_KINDS.values(), (Look.CODE,)]
        totals, variances = np.zeros((len(names), len(options))), np.zeros(len(names))
        standing = np.arange(len(names))
        for share in TUNING.type_rounds:
            if not len(standing):
                break
            poll = self._poll("types of the columns", [names[place] for place in standing], options, share)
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

    def leads(self, purpose: str, names: Sequence[str], first: Look, second: Look) -> dict[str, float]:
        """Tell by how many standard deviations one notation leads another in each column."""
        if not names:
            return {}
        poll = self._poll(purpose, names, [(first,), (second,)], TUNING.notation, difference=True)
        return dict(zip(names, (poll.values[:, 0] / poll.deviation).tolist(), strict=True))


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


def settle_columns(
    source: Source, label: str | None, polling: Callable[[Sequence[str]], Poll]
) -> tuple[dict[str, Column], set[str]]:
    """Return every column, and the names of those whose notation the vote did not settle.

    `polling` opens the polls for some columns of text.
    """
    declared = {name: source.declared.get(name, Declared()) for name in source.names}
    first = next(run_here(lambda cells: cells, source.parts), None)
    if first is None:
        raise InputError(f"{source.origin} has no rows.")
    stored = source.stored_kinds()
    kinds = {name: known.kind or known.implied or stored[name] for name, known in declared.items()}
    kinds |= {name: kind for name, kind in _kinds_by_rules(declared, kinds).items() if kinds[name] is None}
    texts = [name for name in declared if stored[name] in (None, "category") and kinds[name] != "category"]
    vote = Election(polling(texts))
    # A format that stores numbers as numbers has a reason to store a column as text.
    default: Kind = "category" if any(stored.values()) else "number"
    unknown = {name: "category" if name == label else default for name in texts if kinds[name] is None}
    years = [name for name, known in declared.items() if known.may_mean_years]
    voted = vote.kinds(unknown | {name: "number" for name in years if name in texts}, label)
    if dated := [name for name in years if voted.get(name, stored[name]) == "datetime"]:
        raise dates_as_numbers(dated[0])
    columns = {
        name: lenient_column(name, kinds[name] or voted[name], known) for name, known in declared.items()
    }
    for name, column in columns.items():
        if column.kind == "number" and is_sparse(first.column(name)):
            columns[name] = replace(column, sparse=True)

    numbers = [n for n in texts if columns[n].kind in ("number", "integer") and declared[n].decimal is None]
    commas = vote.leads("decimal marks", numbers, Look.DECIMAL_COMMA, Look.DECIMAL_POINT)
    dates = [n for n in texts if columns[n].kind in ("date", "datetime") and declared[n].day_first is None]
    days = vote.leads("order of dates", dates, Look.DAY_FIRST, Look.MONTH_FIRST)
    has_comma, guessed_marks = _notation(commas, source.separator == ";")
    day_first, guessed_orders = _notation(days, sum(days.values()) > 0)
    columns |= {name: replace(columns[name], decimal="," if has_comma[name] else ".") for name in numbers}
    columns |= {name: replace(columns[name], day_first=day_first[name]) for name in dates}
    return columns, guessed_marks | guessed_orders


def _kinds_by_rules(declared: Mapping[str, Declared], kinds: Mapping[str, Kind | None]) -> dict[str, Kind]:
    """Return the types that the rules leave no doubt about, so that an unlucky vote does not get a rule refused."""
    implied: dict[str, Kind] = {}
    for name, known in declared.items():
        for other, values in known.only_if:
            if Look.TEXT in looks_of(values):
                implied[other] = "category"
        if known.at_least is not None and (kind := kinds[name] or kinds[known.at_least]):
            implied |= dict.fromkeys((name, known.at_least), WIDER.get(kind, kind))
    return implied


def _notation(leads: Mapping[str, float], otherwise: bool) -> tuple[dict[str, bool], set[str]]:
    """Choose between two notations. A column in doubt follows the others if they agree, and is guessed if not."""
    settled = {name: lead > 0 for name, lead in leads.items() if abs(lead) > TUNING.certain}
    if len(habits := set(settled.values())) == 1:
        return dict.fromkeys(leads, habits.pop()), set()
    return dict.fromkeys(leads, otherwise) | settled, leads.keys() - settled.keys()


def lenient_column(name: str, kind: Kind, known: Declared) -> Column:
    return Column(
        name,
        kind,
        known.categories,
        known.bounds,
        has_missing=True,
        decimal=known.decimal,
        day_first=known.day_first,
        missing=known.missing,
        ordered=known.ordered,
        lenient=True,
        aliases=known.aliases,
    )


def as_label(column: Column, known: Declared) -> Column:
    """Make a column a category whose classes keep its type."""
    if known.cuts:
        return cut_label(column, known.cuts)
    coded_as: Kind = column.kind if column.kind in ("integer", "number", "boolean") else "category"
    if known.categories is not None:
        coded_as = class_column(column.name, known.categories).coded_as
    return with_gaps(
        replace(column, kind="category", coded_as=coded_as, bounds=None, sparse=False, day_first=None)
    )
