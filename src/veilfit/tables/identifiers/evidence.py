"""The counts by which columns are judged. Each states how far one row can move it, so noise can protect it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from veilfit.tables.cells import Cells
from veilfit.tables.identifiers.shapes import Keys, Shape, Shapes, hashes, read_shapes
from veilfit.tables.people import person_ids
from veilfit.tables.schema import Declared
from veilfit.tables.source import Source

_MOST_ROWS, _MOST_CELLS, _FEWEST_ROWS = 200_000, 4_000_000, 2_000
"""The size of the sample of a large table."""
_COMMONEST = 4
"""A flag or a short scale has no more values than this."""
_MOST_ROWS_EACH = 30
"""A number that more rows share is taken for a ward's or a day's."""
_MOST_PARTNERS = 30


@dataclass(frozen=True, eq=False)
class Rows:
    """The shapes and keys of some rows' cells, with a column for each of `names`."""

    names: tuple[str, ...]
    shapes: Shapes
    keys: Keys
    people: Keys | None = None

    @classmethod
    def of(cls, cells: Cells, missing: Mapping[str, Sequence[str]], person: str | None = None) -> "Rows":
        """Read the columns in `missing`, which gives their declared words for no value."""
        columns = [(cells.column(name), words) for name, words in missing.items()]
        shapes, keys = read_shapes(columns, len(cells.lines))
        people = None if person is None else hashes(person_ids(cells.column(person)).fill_null(""))
        return cls(tuple(missing), shapes, keys, people)

    @classmethod
    def joined(cls, batches: Sequence["Rows"]) -> "Rows":
        people = [batch.people for batch in batches if batch.people is not None]
        return cls(
            batches[0].names,
            np.concatenate([batch.shapes for batch in batches]),
            np.concatenate([batch.keys for batch in batches]),
            np.concatenate(people) if people else None,
        )

    def take(self, kept: NDArray[np.bool_]) -> "Rows":
        people = None if self.people is None else self.people[kept]
        return Rows(self.names, self.shapes[kept], self.keys[kept], people)

    def values(self, place: int, shapes: Iterable[Shape]) -> Keys:
        """Return the keys of a column's cells of some shapes. A person's rows give each value once."""
        wanted = np.zeros(len(Shape), bool)
        wanted[list(shapes)] = True
        kept = wanted[self.shapes[:, place]]
        keys = self.keys[:, place][kept]
        if self.people is None:
            return keys
        return keys[~pd.DataFrame({"key": keys, "person": self.people[kept]}).duplicated().to_numpy()]


def missing_words(source: Source, names: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """Return the argument of `Rows.of` for some columns."""
    return {name: source.declared.get(name, Declared()).missing for name in names}


def sample_size(width: int) -> int:
    """Return how many rows of a table with this many columns are enough, and fit in memory."""
    return int(np.clip(_MOST_CELLS // max(width, 1), _FEWEST_ROWS, _MOST_ROWS))


@dataclass(frozen=True)
class Statistic:
    """A count in one column."""

    count: Callable[[Rows, int], int]
    sensitivity: int = 1
    """The most that it changes when a row is added or removed."""


_INTEGERS = (Shape.INTEGER, Shape.PADDED, Shape.LONG_NUMBER)
_CODES = tuple(shape for shape in Shape if shape > Shape.MEASUREMENT)
_TEXTS = tuple(shape for shape in Shape if shape > Shape.INTEGER)


def _cells(shapes: Sequence[Shape], rows: Rows, place: int) -> int:
    return len(rows.values(place, shapes))


def _distinct(rows: Rows, place: int) -> int:
    return len(pd.unique(rows.values(place, _CODES)))


def _spread(shapes: Sequence[Shape], rows: Rows, place: int) -> int:
    counts = np.unique(rows.values(place, shapes), return_counts=True)[1]
    return int(np.sort(counts)[:-_COMMONEST].sum())


def _one_length(rows: Rows, place: int) -> int:
    numbers = rows.values(place, [Shape.LONG_NUMBER])
    unrounded = numbers[numbers % 1000 != 0]
    return int(np.bincount(np.log10(unrounded).astype(np.int64)).max(initial=0))


def _running(rows: Rows, place: int) -> int:
    numbers, counts = np.unique(rows.values(place, _INTEGERS), return_counts=True)
    return int((np.diff(numbers[counts == 1]) == 1).sum())


def _repeating(rows: Rows, place: int) -> int:
    """Score how far a column numbers units that have several rows, and a lasting trait such as their sex.

    Take the numbers n that a few rows share. In a trait's column, those rows agree; and from n to n + 1 the trait
    rises, falls and stays, all often. A band or a conversion of a measurement agrees too, but never does all
    three. The score is the rarest of the three, less the numbers whose rows disagree, for the best other column.
    A row changes one number, and so two steps and one disagreement.
    """
    kept = np.flatnonzero(np.isin(rows.shapes[:, place], _INTEGERS))
    kept = kept[np.argsort(rows.keys[kept, place])]
    numbers, counts = np.unique(rows.keys[kept, place], return_counts=True)
    shared = (counts >= 2) & (counts <= _MOST_ROWS_EACH)
    if not (follows := np.diff(numbers[shared]) == 1).any():
        return 0
    traits = rows.keys[kept[np.repeat(shared, counts)], :_MOST_PARTNERS]
    starts = counts[shared].cumsum() - counts[shared]
    low = np.minimum.reduceat(traits, starts)
    agree = low == np.maximum.reduceat(traits, starts)
    steps = follows[:, None] & agree[:-1] & agree[1:]
    moves = [(steps & move(low[1:], low[:-1])).sum(axis=0) for move in (np.greater, np.less, np.equal)]
    return int((np.min(moves, axis=0) - (~agree).sum(axis=0)).max(initial=0))


PRESENT = Statistic(partial(_cells, [shape for shape in Shape if shape]))
DISTINCT = Statistic(_distinct)
"""The different integers and texts."""
SPREAD = Statistic(partial(_spread, _CODES))
"""The integers and texts that are none of the few commonest."""
SPREAD_OF_TEXT = Statistic(partial(_spread, _TEXTS))
RUNNING = Statistic(_running, 2)
"""The integers n such that n and n + 1 each occur once."""
REPEATING = Statistic(_repeating, 3)
SHAPED = {
    Shape.CONTACT: Statistic(partial(_cells, [Shape.CONTACT])),
    Shape.NAME: Statistic(partial(_cells, [Shape.NAME])),
    Shape.PERSONAL_CODE: Statistic(partial(_cells, [Shape.PERSONAL_CODE])),
    Shape.LONG_NUMBER: Statistic(_one_length),
    Shape.SERIAL: Statistic(partial(_cells, [Shape.SERIAL, Shape.PERSONAL_CODE])),
}
"""The cells of each telling shape. Long numbers count only if they share a length, as amounts seldom do."""
