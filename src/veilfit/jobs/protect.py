"""From a private table to a release."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from veilfit.errors import InputError, warn
from veilfit.jobs.cluster import connected
from veilfit.releases.making import make_release
from veilfit.releases.registry import create
from veilfit.releases.release import Release
from veilfit.tables.dataset import Dataset
from veilfit.tables.memory import LABEL_NAME
from veilfit.tables.reading import for_training
from veilfit.tables.schema import Declared
from veilfit.tables.schema_file import SchemaLike
from veilfit.tables.source import Source, open_source
from veilfit.tables.spelling import find_name


def protect(
    table: Any,
    *,
    label: Any,
    method: str,
    seed: int | None = None,
    drop: Sequence[str] | str = (),
    columns: Sequence[str] | str | None = None,
    schema: SchemaLike | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> Release:
    """Turn a private table into a release, and a key to keep.

    Parameters
    ----------
    table : path or table
        Anything that `read_table` takes. A file is read in batches.
    label : str or array
        The label's column, or the labels themselves.
    method : {"pca", "noise", "wavelet", "anonymize", "groups", "synthetic"}
    seed : int, optional
        Makes the run repeatable, except for noise that a guarantee rests on.
    drop, columns, schema, sheet, encoding
        As for `read_table`.
    scheduler : str, optional
        The address of a Dask scheduler, or "local".
    **options
        The method's own, named as on the command line: ``threshold=0.85``, ``epsilon=1``.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> release = protect(load_wine(as_frame=True).frame, label="target", method="pca")
    >>> release.table.columns.tolist()
    ['pc1', 'pc2', 'pc3', 'pc4', 'pc5', 'pc6', 'target']
    >>> release.guarantee
    'none'
    """
    chosen = create(method, options)
    check_seed(seed)
    source, name = open_labelled(
        table, label, drop=drop, columns=columns, schema=schema, sheet=sheet, encoding=encoding
    )
    with connected(source, scheduler) as source:
        release = make_release(training_rows(source, name, chosen.identifiers()), chosen, seed)
    if release.guarantee == "none":
        warn(release.statement)
    return release


def check_seed(seed: Any) -> None:
    if seed is not None and not (hasattr(seed, "__index__") and 0 <= seed < 2**32):
        raise InputError(f"--seed must be a whole number from 0 to {2**32 - 1}.")


def open_labelled(table: Any, label: Any, **reading: Any) -> tuple[Source, str | None]:
    """Open a table whose label is the name of a column, or an array beside it."""
    if label is None or isinstance(label, str | int):
        return open_source(table, **reading), None if label is None else str(label)
    return open_source(table, labels=label, **reading), LABEL_NAME


def training_rows(
    source: Source, label: str | None, ids: Sequence[str] = (), *, partly: bool = False
) -> Dataset:
    """Type a table to learn from. The columns in `ids` hold group ids, which are text whatever they look like."""
    if label is None and not partly:
        raise InputError("Name the column to predict with --label.")
    names = [find_name(name, source.names, "--group-by") for name in ids]
    if label is not None and find_name(label, source.names, "--label") in names:
        raise InputError("--group-by cannot be the label: each group would disclose its members' label.")
    as_text = {name: replace(source.declared.get(name, Declared()), kind="category") for name in names}
    return for_training(replace(source, declared=source.declared | as_text), label, keep=names, partly=partly)
