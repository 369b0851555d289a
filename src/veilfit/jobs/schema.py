"""Drafting a schema file."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from veilfit.errors import InputError
from veilfit.storage.atomic import PathName
from veilfit.storage.outputs import Output, check, input_paths, write_text
from veilfit.tables.codebooks.reading import codebook_schema
from veilfit.tables.draft.text import draft
from veilfit.tables.source import open_source


def schema(
    table: Any = None,
    output: PathName | None = None,
    *,
    codebook: PathName | None = None,
    force: bool = False,
    drop: Sequence[str] | str = (),
    columns: Sequence[str] | str | None = None,
    sheet: str | None = None,
    hidden: str | None = None,
    encoding: str | None = None,
) -> str:
    """Draft a schema for the owner to edit: names and types, with bounds, categories and rules commented out.

    The draft is copied from the rows with no noise. Whatever of it is passed to `protect` becomes public.

    Parameters
    ----------
    table : path or table, optional
        Anything that `read_table` takes.
    output : path, optional
        A file to write the draft to. Only its owner can read it.
    codebook : path, optional
        In place of `table`: a REDCap data dictionary, or a Stata, SPSS or SAS file. The schema then comes from
        its fields or labels, no row is read, and nothing is commented out.
    force : bool
        Whether to replace an earlier draft.
    drop, columns, sheet, hidden, encoding
        As for `read_table`.

    Returns
    -------
    str
        The draft, in TOML.

    Examples
    --------
    >>> print(schema({"age": [18, 83, 40]}).split("\\n\\n")[-1], end="")
    [columns.age]
    type = "integer"
    # bounds = [10, 90]
    """
    if (table is None) == (codebook is None):
        raise InputError("Give either a table or --codebook.")
    if codebook is None:
        source = open_source(table, drop=drop, columns=columns, sheet=sheet, hidden=hidden, encoding=encoding)
        make, inputs = partial(draft, source), source.paths
    elif columns is not None:
        raise InputError("A codebook names its own columns, so leave out --columns.")
    else:
        make = partial(codebook_schema, Path(codebook), drop, sheet, hidden, encoding)
        inputs = tuple(input_paths(codebook))
    if output is None:
        return make()
    check(file := Output(output, "schema", force, inputs))
    write_text(file, text := make(), private=True)
    return text
