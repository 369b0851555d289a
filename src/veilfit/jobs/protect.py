"""From a private table to a release."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from veilfit.errors import InputError, check_seed, warn
from veilfit.jobs.cluster import connected
from veilfit.releases.making import make_release
from veilfit.releases.method import unit_of
from veilfit.releases.registry import create
from veilfit.releases.release import Release
from veilfit.storage.atomic import PathName
from veilfit.storage.outputs import keep_out_of_releases
from veilfit.tables.identifiers.gate import admit, screen, warn_of_repeated_ids
from veilfit.tables.schema_file import SchemaLike
from veilfit.tables.source import open_labelled
from veilfit.tables.spelling import name_positions


def protect(
    table: Any,
    *,
    method: str,
    label: Any = None,
    person: str | None = None,
    budget: PathName | None = None,
    seed: int | None = None,
    keep: Sequence[str] | str = (),
    drop: Sequence[str] | str = (),
    columns: Sequence[str] | str | None = None,
    schema: SchemaLike | None = None,
    sheet: str | None = None,
    hidden: str | None = None,
    encoding: str | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> Release:
    """Turn a private table into a release, and a key to keep.

    Parameters
    ----------
    table : path or table
        Anything that `read_table` takes. A file is read in batches.
    label : str or array, optional
        The label's column, or the labels themselves. `synthetic` and `anonymize` do without one.
    method : {"pca", "noise", "wavelet", "anonymize", "groups", "labels", "synthetic"}
    person : str, optional
        Rows with one value in this column are one person, whom the guarantee then protects as a whole. The
        column is never released.
    budget : path, optional
        A file that `veilfit.budget` started. The release is charged to it before it is returned, or refused.
    keep : list of str, optional
        Columns to use although they look like identifiers, or like a copy of the label.
    seed : int, optional
        Makes the run repeatable, except for noise that a guarantee rests on.
    drop, columns, schema, sheet, hidden, encoding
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
    reading = {
        "drop": drop,
        "columns": columns,
        "schema": schema,
        "sheet": sheet,
        "hidden": hidden,
        "encoding": encoding,
    }
    source, name = open_labelled(table, label, person=person, **reading, **chosen.strictness())
    if name is not None and source.person is not None and name_positions([name], [source.person]) == [0]:
        raise InputError("--person cannot be the label. Name the column that tells whose row each is.")
    source, promised = admit(source, name, keep), chosen.promise(unit_of(source))
    if budget is not None:
        # These load OpenDP, which a method with no guarantee starts sooner without.
        from veilfit.jobs.budget import budget_path
        from veilfit.releases.budget_file import charge, check_charge

        keep_out_of_releases(budget := budget_path(budget))
        check_charge(budget, chosen.name, promised, label=name, person=source.person)
    # Under differential privacy no one row may decide a refusal, so opening the private table is the gate.
    if promised is None or promised.kind != "differential privacy":
        source = screen(source, name, chosen.codes(), glance=not chosen.form.named_columns)
    warn_of_repeated_ids(source, left_out_only=True)
    with connected(source, scheduler) as source:
        release = make_release(source, name, chosen, seed)
    if budget is not None:
        account = charge(
            budget,
            chosen.name,
            release.manifest.guarantee,
            release.manifest.release_id,
            label=name,
            person=source.person,
        )
        note = f"The budget {budget} has spent {account.spent}; its limit is {account.limit}."
        release = replace(release, notes=(*release.notes, note))
    if release.guarantee == "none":
        warn(release.statement)
    return release
