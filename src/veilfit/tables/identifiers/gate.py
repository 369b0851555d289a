"""Refusing a table with identifiers, from its exact rows. `veilfit.privacy` asks the same with noise.

The label's column is never read, and a sample is drawn at random, so this is safe under label privacy.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from numbers import Integral

import numpy as np
import pandas as pd

from veilfit import progress
from veilfit.errors import InputError, warn
from veilfit.tables.cells import Cells
from veilfit.tables.formats.svmlight import index_of
from veilfit.tables.identifiers import evidence
from veilfit.tables.identifiers.evidence import Rows, missing_words, sample_size
from veilfit.tables.identifiers.findings import Finding, UnsafeColumnsError
from veilfit.tables.identifiers.header import Header, read_header
from veilfit.tables.identifiers.rules import CONTACTS, THRESHOLDS, Count, Question, Suspect, judge
from veilfit.tables.identifiers.shapes import Shape
from veilfit.tables.schema import Declared
from veilfit.tables.source import Source, run_here
from veilfit.tables.spelling import find_name, name_positions
from veilfit.tables.types.conversion import is_sparse, stored_kind

_FREE_TEXT = "holds free text"
_OWN_PROSE = 2 / 3
"""The share of the different sentences that are one person's, from which they are notes and not a code list."""
_MOST_SENTENCES = 200_000
_PADDED = 0.02
"""The share of cells with a leading zero that makes a column's integers codes."""
_GLANCE_CELLS = 100_000
_FIRST_BATCHES = 2
"""The batches that are read to notice a repeated id."""


def admit(
    source: Source, label: object | None, keep: Sequence[str] | str = (), group_by: str | None = None
) -> Source:
    """Apply the owner's decisions: leave out the schema's identifiers, and note the columns of --keep.

    `group_by` matches rows to counts, and is no attribute.
    """
    given = [keep] if isinstance(keep, str | Integral) else keep or ()
    kept = frozenset(find_name(name, source.names, "--keep") for name in given)
    kept |= set() if group_by is None else {find_name(group_by, source.names, "--group-by")}
    declared = [name for name, known in source.declared.items() if known.identifier and name in source.names]
    for name in declared:
        if name in kept or name == _label_name(source, label):
            role = "kept" if name in kept else "the label"
            raise InputError(f'The schema says that "{name}" is an identifier, so it cannot be {role}.')
    return replace(
        source,
        names=[name for name in source.names if name not in declared],
        indexes=tuple(name for name in source.indexes if name not in kept),
        kept=kept,
    )


def unscreened(source: Source, label: object | None) -> list[str]:
    """Name the attributes that have yet to pass the gate. This rests on the header and stored types alone."""
    indexes = (name for name in source.indexes if name not in source.declared)
    exempt = {_label_name(source, label), *source.kept, *indexes}
    names = [] if source.screened else [name for name in source.names if name not in exempt]
    if source.omits_zeros:  # This spares reading a batch to learn that svmlight's columns are sparse.
        names = [name for name in names if index_of(name) is None]
    first = next(_batches(source), None) if names else None
    return [name for name in names if first is not None and _is_dense(first, name)]


def screen(
    source: Source, label: object | None, codes: Collection[str] = (), *, glance: bool = False
) -> Source:
    """Refuse a table that has identifiers, naming them all. Return it marked as screened.

    `codes` are the columns that an option names as groups or codes. With `glance` only the first rows are read,
    which is enough where no cell is published.
    """
    names, batches = unscreened(source, label), _batches(source)
    codes = {
        source.names[place] for place in name_positions(list(map(str, codes)), source.names) if place >= 0
    }
    if glance and names:
        batches = (cells.take(np.arange(len(cells.lines))[: _glance(names)]) for cells in islice(batches, 1))
    if findings := find_identifiers(source, names, batches, codes):
        raise UnsafeColumnsError(findings)
    return replace(source, screened=True)


def find_identifiers(
    source: Source, names: Sequence[str], batches: Iterable[Cells] | None = None, codes: Collection[str] = ()
) -> list[Finding]:
    """Judge some columns by exact counts. --person is offered only for one whose values repeat."""
    if not names:
        return []
    scan = _Scan(source, names)
    for cells in progress.track(_batches(source) if batches is None else batches, "Looking for identifiers"):
        scan.add(cells)
    if not scan.n_rows:
        return []
    rows, places = scan.sample(), {name: place for place, name in enumerate(names)}

    def measure(questions: Sequence[Question]) -> list[Count]:
        return [Count(statistic.count(rows, places[name])) for name, statistic in questions]

    suspects = [_suspect(rows, place, name in scan.as_text, name in codes) for name, place in places.items()]
    judged = {found.column: found for found in judge(suspects, measure, has_person=source.person is not None)}
    findings = []
    for place, suspect in enumerate(suspects):
        found = judged.get(suspect.name)
        if suspect.header is not Header.IDENTIFIER and (reason := scan.stray_text(place, suspect, found)):
            found = Finding(suspect.name, reason, ("drop", "keep"))
        if found and suspect.distinct.value == evidence.PRESENT.count(rows, place):
            found = replace(found, remedies=("drop", "keep"))
        findings += [found] if found else []
    return findings


def repeated_ids(source: Source, names: Iterable[str]) -> list[str]:
    """Name those of some columns that look like a person's id with repeats, judging by the first rows."""
    names = list(names)
    batches = list(islice(_batches(source), _FIRST_BATCHES)) if names else []
    readable = [name for name in names if batches and _is_dense(batches[0], name)]
    findings = find_identifiers(replace(source, person=None), readable, batches)
    return [finding.column for finding in findings if "person" in finding.remedies]


def warn_of_repeated_ids(source: Source, *, left_out_only: bool = False) -> None:
    """Warn if rows seem to share a person, and no column says so. Dropping an id leaves its rows one person's."""
    exempt = {*source.kept, *(source.names if left_out_only else ())}
    candidates = (name for name in source.parts[0].names if name not in exempt)
    if source.person is None and (names := repeated_ids(source, candidates)):
        name = min(names, key=lambda name: read_header(name).value)
        warn(
            f'Column "{name}" looks like an id that several rows share. If those rows are one person, pass '
            f'--person "{name}". Without it, each row counts as a person of its own.'
        )


class _Scan:
    """One pass over a table: a random sample of its rows, and the rare cells that a sample could miss."""

    def __init__(self, source: Source, names: Sequence[str]) -> None:
        self._source, self._missing, self._rng = source, missing_words(source, names), np.random.default_rng()
        self._held: list[Rows] = []
        self._rate, self.n_rows = 1.0, 0
        self._contacts = np.zeros(len(names), bool)
        self._sentences: dict[int, pd.DataFrame] = {}
        """For each sentence of a column, the least and the greatest of the people who have it."""
        self.as_text = {name for name in names if source.declared.get(name, Declared()).kind == "category"}

    def add(self, cells: Cells) -> None:
        rows = Rows.of(cells, self._missing, self._source.person)
        self.as_text |= {name for name in rows.names if stored_kind(cells.column(name)) == "category"}
        self._contacts |= (rows.shapes == Shape.CONTACT).any(axis=0)
        people = self.n_rows + np.arange(len(cells.lines)) if rows.people is None else rows.people
        prose = rows.shapes == Shape.PROSE
        for place in np.flatnonzero(prose.any(axis=0)).tolist():
            known, own = self._sentences.get(place), prose[:, place]
            if known is None or len(known) < _MOST_SENTENCES:
                new = pd.DataFrame({"min": people[own], "max": people[own]}, index=rows.keys[own, place])
                self._sentences[place] = (
                    pd.concat([known, new]).groupby(level=0).agg({"min": "min", "max": "max"})
                )
        self.n_rows += len(cells.lines)
        self._held.append(self._thinned(rows, self._rate))
        while self.n_rows * self._rate > sample_size(len(rows.names)):
            self._rate /= 2
            self._held = [self._thinned(held, 1 / 2) for held in self._held]

    def sample(self) -> Rows:
        return Rows.joined(self._held)

    def stray_text(self, place: int, suspect: Suspect, found: Finding | None) -> str | None:
        """Say what a column holds that would point to someone even if only a few cells had it."""
        if (sentences := self._sentences.get(place)) is not None and not suspect.is_code:
            own = int((sentences["min"] == sentences["max"]).sum())
            many = max(THRESHOLDS.many_values, THRESHOLDS.id_values * self.n_rows)
            is_varied = len(sentences) >= many and suspect.header not in (Header.THING, Header.AREA)
            if is_varied or own >= max(THRESHOLDS.fewest_notes, _OWN_PROSE * len(sentences)):
                return _FREE_TEXT
        return CONTACTS if self._contacts[place] and found is None else None

    def _thinned(self, rows: Rows, rate: float) -> Rows:
        return rows if rate == 1 else rows.take(self._rng.random(len(rows.keys)) < rate)


def _suspect(rows: Rows, place: int, is_declared_text: bool, is_code: bool) -> Suspect:
    tally = np.bincount(rows.shapes[:, place], minlength=len(Shape))
    present = tally[Shape.MEASUREMENT :].sum()
    is_text = 2 * tally[Shape.TEXT :].sum() > present or tally[Shape.PADDED] > _PADDED * present
    name, distinct = rows.names[place], Count(evidence.DISTINCT.count(rows, place))
    shapes = [shape for shape in Shape if tally[shape]]
    return Suspect(name, read_header(name), is_declared_text or bool(is_text), distinct, shapes, is_code)


def _batches(source: Source) -> Iterator[Cells]:
    return run_here(lambda cells: cells, source.parts)


def _glance(names: Sequence[str]) -> int:
    return max(_GLANCE_CELLS // len(names), 1_000)


def _is_dense(cells: Cells, name: str) -> bool:
    """Tell a column that can be judged. Typing refuses one whose type cannot be read, unless it is dropped."""
    with suppress(InputError):
        return name in cells.columns and not is_sparse(cells.column(name))
    return False


def _label_name(source: Source, label: object | None) -> str | None:
    return None if label is None else find_name(label, source.names, "--label")
