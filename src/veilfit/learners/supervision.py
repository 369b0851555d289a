"""What is known about the labels: some rows' own, and each group's counts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from veilfit.errors import InputError, counted, listing, warn
from veilfit.learners.population import estimate_population

_NOT_LABELS = (
    "Counts describe whole groups, not single rows. In a search, set cv=veilfit.CountKFold() "
    "and scoring=veilfit.count_score."
)


@dataclass(frozen=True, eq=False)
class Supervision:
    """Checked labels and counts. It can be indexed by rows like a ``y``, if no group is cut.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        Sorted.
    labels : ndarray of shape (n_rows,)
        Each row's position in `classes`, or -1 if its label is not known.
    groups : ndarray of shape (n_rows,)
        Each row's position in `group_ids`, or -1 if it is in no group.
    counts : ndarray of shape (n_groups, n_classes)
        They cover all of a group's rows, labelled ones too. Exact counts add up to the group's size;
        noisy ones can be any numbers.
    group_ids : ndarray of shape (n_groups,)
        In order of first appearance among the rows.
    scales : ndarray of shape (n_groups,), optional
        The factor by which noisy counts, and so their noise, were scaled from the people counted to the rows.
    """

    classes: NDArray[Any]
    labels: NDArray[np.int64]
    groups: NDArray[np.int64]
    counts: NDArray[np.float64]
    group_ids: NDArray[Any]
    scales: NDArray[np.float64] | None = None

    @cached_property
    def sizes(self) -> NDArray[np.int64]:
        """The number of rows in each group."""
        return np.bincount(self.groups[self.groups >= 0], minlength=len(self.counts))

    @cached_property
    def labelled_counts(self) -> NDArray[np.int64]:
        """The part of `counts` that each group's labelled rows account for."""
        both = (self.groups >= 0) & (self.labels >= 0)
        cells = self.groups[both] * len(self.classes) + self.labels[both]
        return np.bincount(cells, minlength=self.counts.size).reshape(self.counts.shape)

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        # Other libraries quote y in their messages, which must hold no one's label.
        return f"<counts of {counted(len(self.counts), 'group')}, for {counted(len(self), 'row')}>"

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        raise InputError(_NOT_LABELS)

    def __getitem__(self, rows: Any) -> "Supervision":
        groups = self.groups[rows]
        if groups.ndim != 1:
            raise InputError(_NOT_LABELS)
        kept = pd.unique(groups[groups >= 0])
        position = np.full(len(self.counts) + 1, -1)
        position[kept] = np.arange(len(kept))
        scales = None if self.scales is None else self.scales[kept]
        part = Supervision(
            self.classes, self.labels[rows], position[groups], self.counts[kept], self.group_ids[kept], scales
        )
        part._refuse(
            part.sizes != self.sizes[kept],
            "This split cuts {}, and counts describe whole groups. Split them with veilfit.CountKFold.",
        )
        return part

    def _refuse(self, faulty: Any, message: str) -> None:
        _refuse(self.group_ids[faulty], message)


def read_supervision(
    n_rows: int, y: Any, groups: Any, counts: Any, proportions: Any, noise_variance: float = 0.0
) -> Supervision:
    """Check the arguments of ``fit``, and match the groups' ids by value.

    `noise_variance` is that of each count. `y` may be a `Supervision`, which is returned as it is.

    >>> counts = {"b": {"no": 1}, "a": {"no": 1, "yes": 1}}
    >>> known = read_supervision(4, [None, None, None, "yes"], ["a", "b", "a", None], counts, None)
    >>> known.groups.tolist(), known.labels.tolist(), known.counts.tolist()
    ([0, 1, 0, -1], [-1, -1, -1, 1], [[1.0, 1.0], [1.0, 0.0]])
    """
    if isinstance(y, Supervision):
        if groups is not None or counts is not None or proportions is not None:
            raise InputError("y already holds the groups and their counts. Pass it alone.")
        _require_length("y", len(y), n_rows)
        if noise_variance == 0:
            _exact_counts(y)
        return y
    if counts is not None and proportions is not None:
        raise InputError("Both counts and proportions were given. Pass one of them.")
    totals = proportions if counts is None else counts
    if groups is None and totals is None:
        return _labels_alone(n_rows, y)
    if groups is None or totals is None:
        raise InputError("groups and counts (or proportions) go together, but only one was given. Pass both.")

    name = "proportions" if counts is None else "counts"
    row_groups, group_ids = _factorize("groups", groups, n_rows)
    table = _read_totals(name, totals)
    classes, order = _sorted_classes(table.columns.tolist())
    if len(classes) < 2:
        raise InputError(
            f"The {name} have a column for {'one class only' if len(classes) else 'no class'}. "
            'Add a column for each class, such as "other" for the remaining rows.'
        )
    values = _numbers(name, table)[_match_groups(name, group_ids, table.index)][:, order]
    _refuse(
        group_ids[~np.isfinite(values).all(axis=1)],
        f"The {name} of {{}} have an empty or infinite cell. Write 0 for a class that does not occur.",
    )
    labels = np.full(n_rows, -1) if y is None else _match_labels(name, y, classes, n_rows)
    given = Supervision(classes, labels, row_groups, values, group_ids)
    if noise_variance > 0:
        return _noisy_counts(given, noise_variance, are_shares=counts is None)
    return replace(given, counts=_counts_from_shares(given) if counts is None else _exact_counts(given))


def _refuse(group_ids: Any, message: str) -> None:
    """Raise `message`, with the groups named in place of its braces, if there are any."""
    if len(group_ids):
        noun = "group" if len(group_ids) == 1 else "groups"
        raise InputError(message.replace("{}", f"{noun} {listing(group_ids)}", 1))


def _require_length(name: str, length: int, n_rows: int) -> None:
    if length != n_rows:
        raise InputError(
            f"{name} has length {length:,}, but X has {counted(n_rows, 'row')}. Give one per row."
        )


def _factorize(name: str, column: Any, n_rows: int) -> tuple[NDArray[np.int64], NDArray[Any]]:
    """Return each row's position among the distinct values (-1 if missing), and those as objects."""
    if not isinstance(column, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        # By way of NumPy, a missing value would turn long integer ids into floats, and merge some.
        for method in ("to_pylist", "to_list"):
            if hasattr(column, method):
                column = getattr(column, method)()
        if isinstance(column, list | tuple) and not (column and isinstance(column[0], list)):
            column = pd.Series(column, dtype=object)
        else:
            column = np.asarray(column)
            if name == "y":
                column = column_or_1d(column, warn=True)
            elif column.ndim != 1:
                raise InputError(f"{name} has shape {column.shape}. Give one id per row, in one dimension.")
            column = pd.Series(column)
    _require_length(name, len(column), n_rows)
    codes, distinct = pd.factorize(column)
    return codes.astype(np.int64), np.fromiter(distinct.tolist(), dtype=object, count=len(distinct))


def _sorted_classes(names: list[Any]) -> tuple[NDArray[Any], list[int]]:
    """Return the classes in order, and where each stood in `names`."""
    if len(set(names)) < len(names):
        raise InputError(f"A class has two columns among {listing(names)}. Add them up, or rename one.")
    try:
        order = sorted(range(len(names)), key=names.__getitem__)
    except TypeError:
        raise InputError("The classes mix text, numbers or missing values. Give them all one type.") from None
    classes = np.array([names[position] for position in order])
    if classes.ndim != 1:
        raise InputError("Each class must be named by one value. Flatten the columns to a single level.")
    return classes.astype(object) if classes.dtype.kind == "U" else classes, order


def _labels_alone(n_rows: int, y: Any) -> Supervision:
    if y is None:
        raise InputError(
            "This estimator requires y to be passed, but the target y is None. "
            "Give labels as y, or groups with their counts or proportions."
        )
    codes, distinct = _factorize("y", y, n_rows)
    classes, order = _sorted_classes(distinct.tolist())
    if len(classes) < 2:
        found = "one class only" if len(classes) else "no class, only missing values"
        raise InputError(f"y holds {found}. Label rows of two classes at least, or give groups and counts.")
    labels = np.append(np.argsort(order), -1)[codes]
    if classes.dtype.kind == "f" and np.isinf(classes).any():
        raise InputError("y holds infinity. Mark a label that is not known with None or NaN.")
    check_classification_targets(classes[labels[labels >= 0]])
    nowhere = np.full(n_rows, -1)
    return Supervision(classes, labels, nowhere, np.zeros((0, len(classes))), np.zeros(0, dtype=object))


def _read_totals(name: str, totals: Any) -> pd.DataFrame:
    """Return a pandas table that is indexed by group id."""
    if isinstance(totals, pd.DataFrame):
        return totals
    if isinstance(totals, Mapping) and all(isinstance(row, Mapping) for row in totals.values()):
        classes = list(dict.fromkeys(label for row in totals.values() for label in row))
        cells = [[row.get(label, 0) for label in classes] for row in totals.values()]
        return pd.DataFrame(cells, index=pd.Index(list(totals), dtype=object), columns=classes)
    if hasattr(totals, "__arrow_c_stream__") and hasattr(totals, "columns"):
        import pyarrow

        table = pyarrow.table(totals)
        ids = pd.Index(table.column(0).to_pylist(), dtype=object)
        return table.remove_column(0).to_pandas(ignore_metadata=True).set_axis(ids)
    raise InputError(
        f"{name} must name its groups and classes, which a {type(totals).__name__} does not. Pass a pandas "
        "table indexed by group id with a column per class, a Polars or Arrow table with the id in its "
        "first column, or {id: {class: number}}."
    )


def _numbers(name: str, table: pd.DataFrame) -> NDArray[np.float64]:
    columns = []
    for label, column in table.items():
        try:
            columns.append(pd.to_numeric(column).to_numpy(dtype=np.float64, na_value=np.nan))
        except (TypeError, ValueError):
            raise InputError(
                f'Column "{label}" of the {name} is not numeric. Keep one column of numbers per class, '
                "and make the group id the index."
            ) from None
    return np.column_stack(columns)


def _type_hint(left: list[Any], right: list[Any]) -> str:
    """Point out values that fail to match only because one side holds them as text."""
    if left and right and isinstance(left[0], str) != isinstance(right[0], str):
        return " One side holds text and the other does not: read both as text, which keeps leading zeros."
    return ""


def _match_groups(name: str, group_ids: NDArray[Any], index: pd.Index) -> list[int]:
    """Return the row of the table of totals that belongs to each group."""
    if index.to_flat_index().hasnans:
        raise InputError(f"A row of the {name} has no group id. Fill it in, or remove the row.")
    _refuse(
        index[index.duplicated()].unique(), f"The {name} list {{}} more than once. Keep one row for each."
    )
    position = {group: row for row, group in enumerate(index.tolist())}
    present = set(group_ids)
    uncounted = [group for group in group_ids if group not in position]
    empty = [group for group in position if group not in present]
    also = f" The {name} also list {listing(empty)}, which no row has." if empty else ""
    _refuse(
        uncounted,
        f"There are no {name} for {{}}. Add them, or leave those rows' group missing."
        f"{also}{_type_hint(uncounted, empty)}",
    )
    _refuse(empty, f"There are {name} but no rows for {{}}. Remove those {name}, or add the rows.")
    if not position:
        raise InputError(
            f"The {name} are empty, and no row is in a group. To learn from labels, pass y alone."
        )
    return [position[group] for group in group_ids]


def _match_labels(name: str, y: Any, classes: NDArray[Any], n_rows: int) -> NDArray[np.int64]:
    codes, distinct = _factorize("y", y, n_rows)
    position = {label: code for code, label in enumerate(classes.tolist())}
    if unknown := [label for label in distinct if label not in position]:
        raise InputError(
            f"The label at position {np.argmax(codes == list(distinct).index(unknown[0])):,} of y is none of the "
            f"columns of the {name}, {listing(classes)}. "
            "Use the same names in both, and None or NaN for a label that is not known."
            + _type_hint(unknown, list(position))
        )
    return np.array([*(position[label] for label in distinct), -1])[codes]


def _exact_counts(given: Supervision) -> NDArray[np.float64]:
    counts, labelled = given.counts, given.labelled_counts
    if_noisy = "If noise was added to them, give its scale (--noise-sd, or noise_scale)."
    given._refuse((counts < 0).any(axis=1), f"The counts of {{}} are negative. Correct them. {if_noisy}")
    slack = 1e-6 * given.sizes
    excess = counts.sum(axis=1) - given.sizes
    given._refuse(
        excess > slack,
        "The counts of {} add up to more than the number of rows there. If the rows are a sample of each "
        f"group, give shares (proportions) instead, or name a column of totals with --out-of. {if_noisy}",
    )
    if labelled.any() and (np.abs(excess + labelled.sum(axis=1)) <= slack).all():
        warn("The counts add up to each group's unlabelled rows, so they are read as covering those alone.")
        return counts + labelled
    given._refuse(
        excess < -slack,
        "The counts of {} add up to fewer than the number of rows there. If the remaining rows belong to "
        'none of the classes, add an "other" class. If they are like the counted rows, or these numbers '
        f"are shares, give shares (proportions) instead. {if_noisy}",
    )
    _refuse_contradiction(given, counts + slack[:, None])
    return counts


def _counts_from_shares(given: Supervision) -> NDArray[np.float64]:
    shares, sizes = given.counts, given.sizes[:, None]
    given._refuse((shares < 0).any(axis=1), "The shares of {} are negative. Correct them.")
    # A share that is rounded to a whole percentage is off by half a point at most.
    rounding = min(max(0.005 * len(given.classes), 0.02), 0.05) + 1e-9
    totals = shares.sum(axis=1)
    gap = totals / (100 if abs(np.median(totals) / 100 - 1) <= rounding else 1) - 1
    given._refuse(
        gap < -rounding,
        'The shares of {} fall short of 1 by more than rounding explains. Add an "other" class for the rest.',
    )
    given._refuse(
        gap > rounding,
        "The shares of {} exceed 1 by more than rounding explains. Each row must be in one class: remove "
        'any column of totals, and check any "other" class. If these are counts, pass them as counts.',
    )
    counts = shares / totals[:, None] * sizes
    _refuse_contradiction(given, counts + rounding * sizes)
    # Rounding may leave a class just short of its labelled rows; the other classes make up for it.
    hidden = np.maximum(counts - given.labelled_counts, 0)
    n_hidden = sizes - given.labelled_counts.sum(axis=1, keepdims=True)
    return given.labelled_counts + hidden * (n_hidden / np.maximum(hidden.sum(axis=1, keepdims=True), 1e-300))


def _refuse_contradiction(given: Supervision, most: NDArray[np.float64]) -> None:
    given._refuse(
        (given.labelled_counts > most).any(axis=1),
        "In {}, more rows are labelled with a class than the group's total for that class allows. Totals "
        "cover all of a group's rows: correct them, or leave the labelled rows' group missing.",
    )


def _noisy_counts(given: Supervision, noise_variance: float, are_shares: bool) -> Supervision:
    """Where a group's total misses its rows by more than noise explains, keep its rates and not its counts."""
    n_rows, totals = given.sizes.astype(np.float64), given.counts.sum(axis=1)
    if are_shares:
        whole = 100 if np.median(totals) > 10 else 1
        return replace(given, counts=given.counts * n_rows[:, None] / whole)
    variances = np.full(len(totals), noise_variance * len(given.classes))
    sizes = estimate_population(totals, variances, n_rows).sizes
    if not (differs := sizes != n_rows).any():
        return given
    warn(
        f"The counts of {counted(int(differs.sum()), 'group')} miss the number of rows there by far more than "
        "the stated noise explains. The rows are taken to be a sample, with their group's rates. If they are "
        "not, check the noise's scale, and that each class has one column."
    )
    scales = n_rows / np.maximum(sizes, 1)
    counts = given.counts + ((np.maximum(sizes, 1) - totals) / len(given.classes))[:, None]
    return replace(given, counts=counts * scales[:, None], scales=scales)
