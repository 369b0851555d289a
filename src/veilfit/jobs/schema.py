"""Drafting a schema file."""

from collections.abc import Sequence
from typing import Any

from veilfit.storage.atomic import PathName
from veilfit.storage.outputs import Output, check, writing
from veilfit.tables.draft.text import draft
from veilfit.tables.source import open_source


def schema(
    table: Any,
    output: PathName | None = None,
    *,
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
    table : path or table
        Anything that `read_table` takes.
    output : path, optional
        A file to write the draft to. Only its owner can read it.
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
    source = open_source(table, drop=drop, columns=columns, sheet=sheet, hidden=hidden, encoding=encoding)
    if output is None:
        return draft(source)
    check(file := Output(output, "schema", force, source.paths))
    text = draft(source)
    with writing(file) as (path,):
        path.touch(0o600)
        path.write_text(text, encoding="utf-8")
    return text
