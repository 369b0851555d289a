"""From a release, a labelled table, or rows with counts, to a model."""

from collections.abc import Sequence
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

from veilfit.errors import InputError, check_seed, flag, listing, one_or_more
from veilfit.models.choice import Request
from veilfit.models.classifiers import check_name
from veilfit.models.from_counts import CountOptions, train_on_counts
from veilfit.models.model import Model
from veilfit.models.pooling import train_on_releases
from veilfit.models.training import train_on_release, train_on_table
from veilfit.releases.release import Release, labelled, read_release
from veilfit.storage.atomic import PathName
from veilfit.storage.recognition import MANIFEST
from veilfit.tables.identifiers.gate import admit, screen, warn_of_repeated_ids
from veilfit.tables.reading import training_rows
from veilfit.tables.schema_file import SchemaLike
from veilfit.tables.source import open_labelled
from veilfit.tables.spelling import name_positions


def train(
    data: Any,
    *,
    classifier: str = "auto",
    label: Any = None,
    epsilon: float | None = None,
    delta: float | None = None,
    person: str | None = None,
    budget: PathName | None = None,
    group_by: str | None = None,
    counts: Any = None,
    noise_sd: float = 0.0,
    out_of: str | None = None,
    seed: int | None = None,
    keep: Sequence[str] | str = (),
    drop: Sequence[str] | str = (),
    columns: Sequence[str] | str | None = None,
    schema: SchemaLike | None = None,
    sheet: str | None = None,
    hidden: str | None = None,
    encoding: str | None = None,
    scheduler: str | None = None,
) -> Model:
    """Train a classifier on a release, a labelled table, or rows whose labels are known as counts.

    Parameters
    ----------
    data : Release, path, table, or list of releases
        A release or its folder, or anything that `read_table` takes. Several sites' releases are pooled.
    classifier : {"auto", "linear", "logistic", "boost", "svm", "c45", "bp", "ball", "proportion"}
        "auto" is `proportion` for counts, `svm` for up to 10,000 rows of scores, and otherwise `boost`.
        With few cases, `linear` takes the place of those two unless they predict held-out rows better.
    label : str or array, optional
        The label of a table, or of a release that was made with none.
        Beside `counts`, it may be filled in for some rows only.
    epsilon, delta : float, optional
        Train on a private table under differential privacy, so that the whole model may leave. `classifier` is
        then "auto" or "logistic", and `delta` is 1e-6 unless it is given.
    person : str, optional
        Rows with one value in this column are one person. It is not trained on. The intervals of `logistic`
        allow for it, and `epsilon` protects each person as a whole.
    budget : path, optional
        With `epsilon`, a file that `veilfit.budget` started. The model is charged to it, or refused.
    group_by : str, optional
        The column that holds each row's group.
    counts : path, table or list of them, optional
        Counts, shares or percentages: a column for each class, or a row for each group and class. With
        `group_by`, one table of those groups. Without it, overlapping tables, each keyed by those of its
        columns that the rows have too.
    noise_sd : float, default=0.0
        The standard deviation of the noise on each count.
    out_of : str, optional
        The column of the counts that counts everyone, such as displays beside clicks. Those in no other
        column are the class "other".
    keep : list of str, optional
        Columns to use although they look like identifiers, or like a copy of the label.
    seed : int, optional
        Makes the run repeatable, except for noise that a guarantee rests on.
    drop, columns, schema, sheet, hidden, encoding
        As for `read_table`. Only `drop` applies to a release.
    scheduler : str, optional
        With `epsilon`, the address of a Dask scheduler, or "local".

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> table = load_wine(as_frame=True).frame
    >>> model = train(table[::2], label="target", seed=0)
    >>> model.evaluate(table[1::2]).accuracy > 0.9
    True
    """
    if epsilon is None:
        check_name(classifier)
        _refuse("Without --epsilon there is no guarantee, so give that or", delta=delta, budget=budget)
        _refuse("Only --epsilon trains in batches, so", scheduler=scheduler)
    check_seed(seed)
    if isinstance(data, list | tuple) and len(data) == 1 and isinstance(data[0], str | PathLike | Release):
        (data,) = data
    if releases := _releases(data):
        if epsilon is not None:
            raise InputError(
                "--epsilon is for the private table itself. A model of a release has the release's guarantee, so "
                "leave out --epsilon."
            )
        stated = [release.manifest.stated_label for release in releases.values()]
        own = all(each is None or (isinstance(label, str) and label == each.name) for each in stated)
        given = {
            "label": None if own else label,
            "person": person,
            "keep": keep or None,
            "group_by": group_by,
            "counts": counts,
            "noise_sd": noise_sd or None,
            "out_of": out_of,
            "columns": columns,
            "schema": schema if all(stated) else None,
            "sheet": sheet,
            "hidden": hidden,
        }
        _refuse("A release describes itself, so", **given)
        releases = {name: labelled(release, label, schema) for name, release in releases.items()}
        if len(releases) > 1:
            return train_on_releases(releases, Request(classifier, seed), one_or_more(drop))
        return train_on_release(next(iter(releases.values())), classifier, seed, one_or_more(drop))
    tables = _tables_of_counts(counts, group_by, noise_sd, out_of)
    guarantee = None
    if epsilon is not None:
        # These load OpenDP, which other training starts sooner without.
        from veilfit.jobs.private_training import train_within_budget
        from veilfit.models.private import promise

        _refuse("--epsilon needs each row's label, so", counts=counts)
        if label is None:
            raise InputError("Name the column to predict with --label.")
        guarantee = promise(classifier, epsilon, delta, "row" if person is None else "person")
    source, name = open_labelled(
        data,
        label,
        person=person,
        drop=drop,
        columns=columns,
        schema=schema,
        sheet=sheet,
        hidden=hidden,
        encoding=encoding,
        strict=guarantee is not None,
    )
    if name is not None and source.person is not None and name_positions([name], [source.person]) == [0]:
        raise InputError("--person cannot be the label. Name the column that tells whose row each is.")
    source = admit(source, name, keep, group_by)
    if guarantee is not None:
        return train_within_budget(
            source, name, guarantee, classifier, seed=seed, budget=budget, scheduler=scheduler
        )
    # Any column may be a key of overlapping tables.
    source = screen(source, name, source.names if tables and group_by is None else (), glance=True)
    if not tables:
        if classifier == "logistic":
            warn_of_repeated_ids(source, left_out_only=True)
        return train_on_table(training_rows(source, name), classifier, seed)
    options = CountOptions(group_by, float(noise_sd or 0), out_of, encoding)
    return train_on_counts(source, name, tables, options, Request(classifier, seed))


def _refuse(reason: str, **options: Any) -> None:
    if given := [flag(name) for name, value in options.items() if value is not None]:
        raise InputError(f"{reason} leave out {listing(given)}.")


def _releases(data: Any) -> dict[str, Release]:
    """Open the one or several releases in `data`, each under a name for messages. A table gives none."""
    is_list = isinstance(data, list | tuple) and any(
        isinstance(each, str | PathLike | Release) for each in data
    )
    releases: dict[str, Release] = {}
    for number, each in enumerate(data if is_list else [data], 1):
        name = f"Release {number}"
        if isinstance(each, str | PathLike) and (Path(each) / MANIFEST).exists():
            name, each = (
                name if Path(each).name in ("", *releases) else Path(each).name,
                read_release(Path(each)),
            )
        if isinstance(each, Release):
            releases[name] = each
        elif is_list:
            which = each if isinstance(each, str | PathLike) else f"Item {number} of the list"
            raise InputError(
                f"{which} is no release, and only releases can be pooled. Give one table, or releases."
            )
    return releases


def _tables_of_counts(counts: Any, group_by: str | None, noise_sd: Any, out_of: str | None) -> list[Any]:
    """Return the tables in `counts`, after checking the options that go with them."""
    if noise_sd is not None and not (isinstance(noise_sd, Real) and 0 <= float(noise_sd) <= 1e12):
        raise InputError("--noise-sd must be a finite number, 0 or more.")
    if counts is None:
        given = {"group_by": group_by, "noise_sd": noise_sd or None, "out_of": out_of}
        if lonely := [flag(name) for name, value in given.items() if value is not None]:
            raise InputError(f"{lonely[0]} and --counts go together. Give both, or neither.")
        return []
    # A list may also be one table's rows.
    is_list = isinstance(counts, list | tuple) and not any(isinstance(each, list | tuple) for each in counts)
    tables = list(counts) if is_list else [counts]
    if not tables:
        raise InputError("counts is an empty list. Give one table at least.")
    if group_by is not None and len(tables) > 1:
        raise InputError("--group-by takes one table of counts. For several, leave it out.")
    return tables
