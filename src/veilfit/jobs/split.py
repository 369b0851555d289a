"""Setting some people aside, to test models on and to audit releases against."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from veilfit import progress
from veilfit.errors import InputError, check_seed, counted, listing, warn
from veilfit.storage.atomic import PathName
from veilfit.storage.outputs import Output, check, writing
from veilfit.tables.formats.copying import copying, has_line_break, is_parquet, untyped_batches
from veilfit.tables.formats.writing import check_format
from veilfit.tables.identifiers.gate import warn_of_repeated_ids
from veilfit.tables.people import person_ids
from veilfit.tables.reading import infer
from veilfit.tables.schema import Declared
from veilfit.tables.schema_file import SchemaLike
from veilfit.tables.source import Source, open_labelled
from veilfit.tables.spelling import find_name

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Split:
    """The two files that `split` wrote. `rows` and `people` give the size of each, the training table first."""

    train: Path
    test: Path
    rows: tuple[int, int]
    people: tuple[int, int] | None
    """None without a person column."""

    def __str__(self) -> str:
        sizes = [counted(rows, "row") for rows in self.rows]
        if self.people:
            sizes = [
                f"{rows} of {people:,} {'person' if people == 1 else 'people'}"
                for rows, people in zip(sizes, self.people, strict=True)
            ]
        return f"Wrote {self.train} ({sizes[0]}) and {self.test} ({sizes[1]})."


def split(
    table: Any,
    output: PathName,
    *,
    label: str | None = None,
    person: str | None = None,
    test: float = 0.25,
    format: str | None = None,
    seed: int | None = None,
    force: bool = False,
    drop: Sequence[str] | str = (),
    columns: Sequence[str] | str | None = None,
    schema: SchemaLike | None = None,
    sheet: str | None = None,
    hidden: str | None = None,
    encoding: str | None = None,
) -> Split:
    """Set random people aside. Write their rows to test.csv and the others' to train.csv, in the table's order.

    Each cell keeps its text. Both files are as private as the table, and only their owner can read them.

    Parameters
    ----------
    table : path or table
        Anything that `read_table` takes. A file is read in batches.
    output : path
        The folder for the two files. Other files in it stay.
    label : str, optional
        Each class of this column is divided in the same proportion.
    person : str, optional
        Rows with one value in this column are one person, and stay together. Both files keep the column.
    test : float, default=0.25
        The share of the people to set aside.
    format : {"csv", "parquet"}, optional
        By default Parquet for Parquet, and CSV for anything else.
    seed : int, optional
        Makes the split repeatable.
    force : bool
        Whether to replace an earlier split.
    drop, columns, schema, sheet, hidden, encoding
        As for `read_table`.

    Examples
    --------
    >>> import tempfile
    >>> table = {"dose": range(100), "ill": ["no"] * 80 + ["yes"] * 20}
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     split(table, folder, label="ill").rows
    (75, 25)
    """
    check_seed(seed)
    if not isinstance(test, Real) or not 0 < float(test) < 1:
        raise InputError("--test is the share of the people to set aside: above 0 and below 1, such as 0.25.")
    if label is not None and not isinstance(label, str | int):
        raise InputError("Name the label's column with --label.")
    source, label = open_labelled(
        table,
        label,
        person=person,
        drop=drop,
        columns=columns,
        schema=schema,
        sheet=sheet,
        hidden=hidden,
        encoding=encoding,
    )
    format = format or ("parquet" if is_parquet(source) else "csv")
    check_format(format)
    kept = {*source.names, source.person}
    names = [name for name in source.parts[0].names if name in kept]
    if label is not None and (label := find_name(label, names, "--label")) == source.person:
        raise InputError("--person cannot be the label. Name the column that tells whose row each is.")
    files = [
        Output(Path(output, f"{side}.{format}"), "split", force, source.paths) for side in ("train", "test")
    ]
    check(*files)
    warn_of_repeated_ids(source)

    if not len(people := _people(source)):
        raise InputError(f"{source.origin} has no rows.")
    classes = np.zeros_like(people) if label is None else _classes(source, label)
    if not people.any():
        held = "one row" if source.person is None else f'one value in --person "{source.person}"'
        raise InputError(f"{source.origin} has only {held}, so no one can be set aside.")
    chosen = set_aside(people, classes, float(test), np.random.default_rng(seed))
    aside = chosen[people]
    if (
        label is not None
        and np.setxor1d(pd.unique(classes[aside]), pd.unique(classes[~aside])).max(initial=-1) >= 0
    ):
        warn(f'A class of "{label}" has so few people that it is in only one of the two files.')
    with writing(*files) as drafts:
        _copy(source, names, format, drafts, aside)
    return Split(
        Path(files[0].path),
        Path(files[1].path),
        (int(np.sum(~aside)), int(aside.sum())),
        None if source.person is None else (int(np.sum(~chosen)), int(chosen.sum())),
    )


def _people(source: Source) -> Integers:
    """Number each row's person from 0. The spellings of an id are one person, and so are the rows with none."""
    name = source.person
    if name is None:
        return np.arange(sum(source.runner(lambda cells: len(cells.lines), source.parts)))
    missing = source.declared.get(name, Declared()).missing
    batches = source.threaded().runner(lambda cells: person_ids(cells.column(name), missing), source.parts)
    ids = pa.chunked_array(progress.track(batches, "Finding the people"), pa.string())
    if ids.null_count:
        warn(
            f'Column "{name}" is empty in {counted(ids.null_count, "row")}. Such rows stay together, as one person.'
        )
    return pd.factorize(pd.arrays.ArrowExtensionArray(ids), use_na_sentinel=False)[0].astype(np.int64)


def _classes(source: Source, label: str) -> Integers:
    """Number each row's class, with -1 for no label. Other columns are not typed, so none is refused."""
    known = replace(source.declared.get(label, Declared()), at_least=None, only_if=())
    dataset = infer(replace(source, names=[label], declared={label: known}), lenient=True)
    column = dataset.schema[label]
    if column.is_category and column.categories is None:
        raise InputError(f'The label "{label}" has too many different values for classes. Check --label.')
    values = np.concatenate(list(dataset.map(column.numbers, "Reading the label")))
    present = ~np.isnan(values)
    if known.cuts:
        values = np.digitize(values, known.cuts)
    classes = np.full(len(values), -1)
    classes[present] = np.unique(values[present], return_inverse=True)[1]
    return classes


def set_aside(
    people: Integers, classes: Integers, share: float, rng: np.random.Generator
) -> NDArray[np.bool_]:
    """Tell which of two or more people to set aside, by a stratified systematic sample.

    A person's stratum is the rarest class among their rows. Within it, people are lined up by how many rows they
    have of that class and in all, and then by chance. Every (1 / `share`)th is taken, from a random start. So
    each stratum is divided to within one person, and the rows nearly as well.
    """
    sizes = np.bincount(classes + 1)
    sizes[0] = len(classes) + 1  # No label is never the rarest class.
    rarity = np.argsort(np.argsort(sizes, kind="stable"))[classes + 1]
    n_rows = np.bincount(people)
    strata = np.full(len(n_rows), len(sizes))
    np.minimum.at(strata, people, rarity)
    n_rarest = np.bincount(people, rarity == strata[people])
    order = np.lexsort((rng.random(len(n_rows)), n_rows, n_rarest, strata))
    n_aside = min(max(round(share * len(order)), 1), len(order) - 1)
    chosen = np.zeros(len(order), bool)
    chosen[order[(np.arange(n_aside) * len(order) + rng.integers(len(order))) // n_aside]] = True
    return chosen


def _copy(
    source: Source, names: list[str], format: str, drafts: list[Path], aside: NDArray[np.bool_]
) -> None:
    done, multiline = 0, dict[str, None]()
    with ExitStack() as stack:
        add_train, add_test = (stack.enter_context(copying(draft, format, source)) for draft in drafts)
        advance = stack.enter_context(progress.task("Writing the two tables", len(aside)))
        for batch in untyped_batches(source, names, format):
            own = aside[done : (done := done + len(batch))]
            if len(own) < len(batch):
                break
            add_train(batch.filter(~own))
            add_test(batch.filter(own))
            if format == "csv":
                multiline |= dict.fromkeys(name for name in names if has_line_break(batch[name]))
            advance(len(batch))
    if done != len(aside):
        raise InputError(f"{source.origin} changed while it was read. Try again.")
    if multiline:
        warn(
            f"Cells of {listing(multiline)} hold line breaks, and such a CSV file is refused under a guarantee. "
            "Split again with --format parquet, or leave them out with --drop."
        )
