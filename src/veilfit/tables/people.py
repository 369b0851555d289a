"""Noticing that a table has several rows for a person, when no one has said which column tells."""

import re
from collections import Counter
from contextlib import suppress
from typing import Any

import pyarrow.compute as pc

from veilfit.errors import InputError, warn
from veilfit.tables.source import Source, run_here
from veilfit.tables.types.conversion import Spellings, stored_kind

_PERSON = r"patient|pat|pt|subject|subj|person|participant|respondent|individual|member|customer|client|user"
_PERSON += r"|employee|student|donor|beneficiary"
_NUMBER = r"id|identifier|key|no|nr|nbr|num|number|code"
_NAMES_A_PERSON = re.compile(
    rf"(.* )?((({_PERSON}) ?({_NUMBER}|name))|mrn|ssn|pid|usubjid|seqn|e ?mail|passport|full ?name)|{_PERSON}|id|name"
    "|姓名|身份证号?"
)
_NAMES_AN_ID = re.compile(r"(.* )?(id|uuid|guid|identifier)")
_SERIAL = r"^([A-Za-z]{1,4}[-_]?\d{4,}|[0-9a-fA-F-]{32,64})$"
_SAMPLE_ROWS = 200_000
_FEWEST_PEOPLE = 10
_MOST_ROWS_EACH = 20
"""On average. An id that is shared more widely is taken for a ward's or a doctor's, unless its name says otherwise."""


def repeated_ids(source: Source) -> list[str]:
    """Name the columns that look like a person's id with repeats, judging by the first rows.

    Dropped columns count too: dropping an id hides it, but its rows are still one person's.
    """
    tallies: dict[str, Counter[str]] | None = None
    n_rows = 0
    for cells in run_here(lambda cells: cells, source.parts):
        found = {}
        for name in source.parts[0].names if tallies is None else tallies:
            # A dropped column may have a type that cannot be read.
            with suppress(InputError):
                values = cells.column(name)
                if tallies is not None or _may_be_id(name, values):
                    found[name] = _tally(Spellings.of(values))
        tallies = found if tallies is None else {name: tallies[name] + found[name] for name in found}
        n_rows += len(cells.lines)
        if n_rows >= _SAMPLE_ROWS or not tallies:
            break
    return [name for name, tally in (tallies or {}).items() if _repeats(name, tally)]


def warn_of_repeated_ids(source: Source) -> None:
    """Warn the owner if rows seem to share a person, and `source` has no person column."""
    if source.person is None and (names := repeated_ids(source)):
        name = min(names, key=lambda name: not _NAMES_A_PERSON.fullmatch(_words(name)))
        warn(
            f'Column "{name}" looks like an id that several rows share. If those rows are one person, pass '
            f'--person "{name}". Without it, each row counts as a person of its own.'
        )


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).strip().lower()


def _may_be_id(name: str, values: Any) -> bool:
    if _NAMES_A_PERSON.fullmatch(_words(name)) or _NAMES_AN_ID.fullmatch(_words(name)):
        return True
    if stored_kind(values) not in (None, "category"):
        return False
    return bool(pc.all(pc.match_substring_regex(Spellings.of(values[:100]).text, _SERIAL)).as_py())


def _tally(spellings: Spellings) -> Counter[str]:
    present = ~spellings.missing((), category=False)
    return Counter(spellings.text.take(spellings.of_row[present[spellings.of_row]]).to_pylist())


def _repeats(name: str, tally: Counter[str]) -> bool:
    fewest = _FEWEST_PEOPLE
    if not _NAMES_A_PERSON.fullmatch(_words(name)):
        fewest = max(2 * fewest, tally.total() // _MOST_ROWS_EACH)
    return fewest <= len(tally) < tally.total()
