"""The `groups` release: attributes as they are, and labels only as counts per group."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from veilfit.errors import InputError, counted, warn
from veilfit.privacy.guarantee import Guarantee, Unit
from veilfit.privacy.labels import PrivateLabels, label_guarantee
from veilfit.privacy.reading import read_with_private_labels
from veilfit.releases import forms
from veilfit.releases.method import Method, Protected, check_option
from veilfit.releases.methods.groups.grouping import (
    merge_uniform_groups,
    place_rows,
    random_groups,
    similar_groups,
)
from veilfit.releases.methods.labels import check_budget, copied_rows, spending_notes
from veilfit.releases.methods.proxies import refuse_proxies
from veilfit.synthesis.classes import name_classes
from veilfit.tables.dataset import Dataset
from veilfit.tables.schema import Column
from veilfit.tables.source import Source
from veilfit.tables.verbatim import passed_through

_SIZE = 32
_EXACT_TERMS = (
    "Every attribute is published as it is, so the release shows who is in the table. Exact counts disclose the "
    "label of everyone in a group with one class, and of anyone whose fellow members' labels are known."
)


@dataclass(frozen=True)
class Groups(Method):
    name = "groups"
    form = forms.ROWS
    trials = ({}, {"group_size": 32, "epsilon": 1.0})

    _merges = False
    """Whether a group of one class joins another. An owner who chooses the groups gets them as chosen."""

    group_size: int | None = None
    grouping: str | None = None
    group_by: str | None = None
    epsilon: float | None = None
    delta: float | None = None

    def __post_init__(self) -> None:
        if self.epsilon is not None:
            check_budget(self.epsilon, self.delta)
        elif self.delta is not None:
            raise InputError("--delta applies to groups only with --epsilon.")
        if self.group_by is not None:
            if self.group_size is not None or self.grouping is not None:
                raise InputError(
                    "--group-by takes the groups from a column, so leave out --group-size and --grouping."
                )
            return
        object.__setattr__(self, "_merges", self.group_size is None and self.grouping in (None, "random"))
        object.__setattr__(self, "group_size", _SIZE if self.group_size is None else self.group_size)
        object.__setattr__(self, "grouping", self.grouping or "random")
        check_option("group_size", self.group_size, 1, whole=True)
        if self.grouping not in ("random", "similar"):
            raise InputError(f'--grouping must be random or similar, not "{self.grouping}".')

    @property
    def takes_seed(self) -> bool:
        # A file's order may follow the label, so the guarantee rests on the grouping and the shuffle too.
        return self.epsilon is None

    def identifiers(self) -> tuple[str, ...]:
        return () if self.group_by is None else (self.group_by,)

    def promise(self, unit: Unit) -> Guarantee | None:
        return None if self.epsilon is None else label_guarantee(self.epsilon, self.delta, unit)

    def read(self, source: Source, label: str | None) -> Dataset:
        if self.epsilon is None:
            return super().read(source, label)
        return read_with_private_labels(source, label, self.identifiers())

    def protect(self, dataset: Dataset, rng: np.random.Generator) -> Protected:
        if self.epsilon is None:
            return self._exact(dataset, rng)
        labels = PrivateLabels(dataset, self.epsilon, self.delta, rng)
        name_classes(labels)
        attributes = replace(dataset, label=None)
        if self.group_by is None:
            kept = labels.limit_rows(partial(count_information, self.group_size or _SIZE))
            ids, groups = self._formed(attributes, labels.column, kept, rng)
        else:
            ids, groups = _of_column(attributes, self.group_by)
            kept = labels.limit_rows(partial(count_information, dataset.n_rows / len(ids)))
            used, places = np.unique(groups[kept], return_inverse=True)
            ids, groups = ids[used], places.astype(np.int32)
        counts, scale = labels.counts(groups, len(ids))
        published = replace(dataset, schema=dataset.schema.without(ids.name))
        refuse_proxies(published, labels.column, kept, groups, counts.values.__getitem__)
        return replace(
            _release(attributes, labels.column, kept, ids, groups, counts.values.astype(np.int64)),
            guarantee=labels.guarantee,
            details={"noise": "discrete Laplace", "laplace_scale": scale, "noise_scale": counts.deviation}
            | labels.details(),
            notes=spending_notes(labels, dataset, kept),
        )

    def _exact(self, dataset: Dataset, rng: np.random.Generator) -> Protected:
        # Whatever forms the groups is given the attributes alone.
        label, attributes = dataset.target, replace(dataset, hidden_label=True)
        kept = np.ones(dataset.n_rows, dtype=bool)
        if self.group_by is None:
            ids, groups = self._formed(attributes, label, kept, rng)
        else:
            ids, groups = _of_column(attributes, self.group_by)
        counts = np.zeros((len(ids), len(label.categories or ())), dtype=np.int64)
        np.add.at(counts, (groups, np.concatenate(list(dataset.select([]).map(label.codes, "Counting")))), 1)
        if self._merges:
            groups, counts = merge_uniform_groups(groups, counts, rng)
            ids = ids[: len(counts)]
        return replace(_release(attributes, label, kept, ids, groups, counts), notes=(_disclosure(counts),))

    def _formed(
        self, attributes: Dataset, label: Column, kept: NDArray[np.bool_], rng: np.random.Generator
    ) -> tuple[pd.Index, NDArray[np.int32]]:
        """Return the groups' ids, and the group of each row that is kept."""
        n_rows = int(kept.sum())
        n_groups = n_rows // (self.group_size or _SIZE)
        if n_groups == 0:
            raise InputError(
                f"The release has {counted(n_rows, 'row')}, so --group-size can be at most that."
            )
        name = "group"
        while name in (*attributes.schema.names, label.name, *(label.categories or ())):
            name += "_"
        ids = pd.Index(np.arange(1, n_groups + 1), name=name)
        if self.grouping == "random":
            return ids, random_groups(n_rows, n_groups, rng)
        return ids, similar_groups(place_rows(attributes, rng)[kept], n_groups, rng)


def count_information(group_size: float, epsilon: float, n_classes: int) -> float:
    """Return how much a noisy count tells, as a share of what an exact one does, for even classes."""
    return 1 / (1 + 8 / epsilon**2 * n_classes / group_size)


def _release(
    attributes: Dataset,
    label: Column,
    kept: NDArray[np.bool_],
    ids: pd.Index,
    groups: NDArray[np.int32],
    counts: NDArray[np.int64],
) -> Protected:
    """Return the rows that are kept with their groups, and the counts, as a release with no guarantee."""
    schema = attributes.schema.without(ids.name)
    copied = passed_through(replace(attributes, schema=schema), schema.names)
    return Protected(
        rows=copied_rows(copied, kept, pd.Series(ids[groups], name=ids.name)),
        n_rows=len(groups),
        schema=copied.schema,
        label=label,
        guarantee=Guarantee("none", terms=_EXACT_TERMS),
        key_schema=schema,
        counts=pd.DataFrame(counts, index=ids.astype(str).astype(object), columns=label.classes()),
    )


def _disclosure(counts: NDArray[np.int64]) -> str:
    people = int(counts[(counts > 0).sum(axis=1) == 1].sum())
    found = f"{people:,} of {counts.sum():,} people are in groups with only one class"
    if people:
        warn(f"{found}, so the counts disclose their label. Use larger groups, or --epsilon.")
    return f"{counted(len(counts), 'group')}; {found}."


def _of_column(attributes: Dataset, name: str) -> tuple[pd.Index, NDArray[np.int32]]:
    column = attributes.schema.find(name, "--group-by")
    values = attributes.select([column.name]).collect()[column.name].cat.remove_unused_categories()
    if absent := int(values.isna().sum()):
        raise InputError(
            f'Column "{column.name}" (--group-by) is empty in {counted(absent, "row")}. Fill it in.'
        )
    return pd.Index(values.cat.categories, dtype=object, name=column.name), values.cat.codes.to_numpy(
        np.int32
    )
