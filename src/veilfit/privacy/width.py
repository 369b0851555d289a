"""Finding the columns of an svmlight file, which has no header, by noisy counts.

A unit's largest index adds 1 to one range of a histogram, and its use of the index 0 adds 1 to a count. So one row
with a huge index moves a noisy count and nothing else.
"""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from veilfit.errors import InputError
from veilfit.privacy.accountant import Accountant
from veilfit.privacy.rows import people_of
from veilfit.tables.formats.svmlight import index_of
from veilfit.tables.formats.width import LIKELY, last_index, warn_of_cut_rows
from veilfit.tables.source import Source


def with_private_width(source: Source, accountant: Accountant, most: int) -> Source:
    """Keep the columns up to the last that enough units reach, or that the schema names. Noise finds at most `most`."""
    lowest, highest = source.index_ranges()
    people = np.arange(len(lowest))
    if source.person is not None:
        people = people_of(source)
        people, lowest, highest = (own[people >= 0] for own in (people, lowest, highest))
    largest = np.zeros(people.max(initial=-1) + 1, dtype=np.int64)
    np.maximum.at(largest, people, highest)
    declared = [index for name in source.declared if (index := index_of(name)) is not None]

    last, share = last_index(
        partial(_scores, accountant, largest.clip(max=most)), max(declared, default=0), most
    )
    if last == 0 and not declared:
        raise InputError(
            f"{source.origin} has no header, and too few rows to find its columns privately at this epsilon. "
            "Declare the last one, such as x20, in --schema, or raise --epsilon."
        )
    exact = np.array([len(np.unique(people[lowest == 0]))])
    zero = accountant.gaussian("columns", exact, 1, share * accountant.rho)
    first = 0 if 0 in declared or zero.values[0] > LIKELY * zero.deviation else 1
    last = max([min(last, most + first - 1), *declared])
    if cut := int(((lowest < first) | (highest > last)).sum()):
        warn_of_cut_rows(cut, first, last, most)
    return source.with_index_range(first, last)


def _scores(
    accountant: Accountant, largest: NDArray[np.int64], edges: NDArray[np.int64], share: float
) -> NDArray[np.float64]:
    """Count the units above each edge and up to the next, in standard deviations of the noise."""
    exact = np.bincount(np.searchsorted(edges, largest), minlength=len(edges) + 1)[1:-1]
    noisy = accountant.gaussian("columns", exact, 1, share * accountant.rho)
    return noisy.values / noisy.deviation
