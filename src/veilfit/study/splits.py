"""The sample that `compare` works on, and its splits into members and held-out people."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from veilfit.errors import InputError, counted
from veilfit.leakage.people import Integers, Mask
from veilfit.study.bench import Holdout, trees
from veilfit.study.sampling import draw, only, standing_in
from veilfit.tables.cells import Cells
from veilfit.tables.dataset import Dataset
from veilfit.tables.formats.memory import LoadedPart
from veilfit.tables.reading import training_rows
from veilfit.tables.schema import Declared
from veilfit.tables.source import Source, run_here

HELD_OUT = 0.3
FEWEST_PEOPLE, SMALLEST_SAMPLE = 10, 1_000
_MOST_CELLS, _MOST_WORK = 1_000_000, 7_000_000
"""Limits on a sample's cells: as they are, and times the trees in a round of boosting."""


@dataclass(frozen=True)
class Split:
    members: Mask
    held_out: Mask


@dataclass(frozen=True, eq=False)
class Sample:
    """Random people of a table, in a random order that takes no account of their values."""

    dataset: Dataset
    batches: list[Cells]
    frame: pd.DataFrame
    """The typed rows of the batches."""
    persons: Integers
    """The place of each row's person in the order, or -1 for a row that is not used."""
    table_rows: int
    labelled_rows: int
    """An estimate of the whole table's."""

    @classmethod
    def draw(cls, source: Source, label: str | None, most: int, rng: np.random.Generator) -> "Sample":
        most = min(max(_MOST_CELLS // len(source.names), SMALLEST_SAMPLE), most)
        batches, n_rows = draw(source, most, rng)
        dataset = training_rows(standing_in(source, batches), label)
        every_row = replace(dataset, labelled_only=False, n_rows=sum(len(cells.lines) for cells in batches))
        frame = every_row.collect()
        labelled = dataset.target.codes(frame) >= 0
        found, people = pd.factorize(every_row.people()[labelled])
        if len(people) < FEWEST_PEOPLE:
            held = counted(len(people), "labelled row")
            if source.person is not None:
                held = f'{counted(len(people), "different value")} in --person "{source.person}"'
            raise InputError(
                f"{source.origin} has {held}. A comparison needs {FEWEST_PEOPLE}, and some thousands to rule a "
                "leak out."
            )
        persons = np.full(len(frame), -1)
        persons[labelled] = rng.permutation(len(people))[found]
        most = max(_MOST_WORK // (len(dataset.schema) * trees(dataset.target)), SMALLEST_SAMPLE)
        persons[~_first_people(persons, persons >= 0, most)] = -1
        # The sample may go to other processes, which need neither the whole table nor a way to read it.
        dataset = replace(
            dataset,
            source=replace(dataset.source, parts=(LoadedPart(source.parts[0].names, ()),), runner=run_here),
        )
        return cls(dataset, batches, frame, persons, n_rows, round(n_rows * dataset.n_rows / len(frame)))

    @property
    def n_rows(self) -> int:
        return int(np.sum(self.persons >= 0))

    @property
    def n_cases(self) -> int:
        """How many people have the rarest class."""
        used = self.persons >= 0
        return int(
            pd.Series(self.persons[used]).groupby(self.dataset.target.codes(self.frame)[used]).nunique().min()
        )

    def split(self, run: int) -> Split:
        """Hold out the next people in the order, starting again at its end, so that all get their turn."""
        n_people, used = self.persons.max() + 1, self.persons >= 0
        size = round(HELD_OUT * n_people)
        held_out = (self.persons - run * size) % n_people < size
        return Split(used & ~held_out, used & held_out)

    def thinned(self, split: Split, most: int) -> Split:
        """Keep about `most` rows, in the same proportions."""
        held_out = round(HELD_OUT * most)
        return Split(
            _first_people(self.persons, split.members, most - held_out),
            _first_people(self.persons, split.held_out, held_out),
        )

    def rows(self, kept: Mask) -> pd.DataFrame:
        return self.frame[kept].reset_index(drop=True)

    def source(self, kept: Mask) -> Source:
        """Return some rows as the file spelled them, for a method to read in its own way."""
        source = only(self.dataset, self.batches, kept).source
        declared = dict(source.declared)
        for column in self.dataset.schema:
            known = declared.get(column.name, Declared())
            # Fewer rows, away from their file, could leave their notation in doubt.
            if column.decimal == "," or column.day_first:
                declared[column.name] = replace(known, decimal=column.decimal, day_first=column.day_first)
        return replace(source, declared=declared)

    def holdout(self, kept: Mask, positive: int | None) -> Holdout:
        return Holdout(
            self.dataset.schema, self.dataset.target, self.rows(kept), self.persons[kept], positive
        )


def _first_people(persons: Integers, among: Mask, most: int) -> Mask:
    """Keep whole people, in their order, until there are `most` rows, and never fewer than a comparison needs."""
    sizes = np.bincount(persons[among])
    wanted = (sizes.cumsum() - sizes < most) | ((sizes > 0).cumsum() <= FEWEST_PEOPLE)
    return among & (persons < wanted.sum())
