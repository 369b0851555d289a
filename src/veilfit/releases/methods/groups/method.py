"""The `groups` release: attributes as they are, and labels only as counts per group."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from veilfit.errors import InputError, counted, warn
from veilfit.learners.pca.eigen import principal_axes
from veilfit.privacy.guarantee import Guarantee
from veilfit.privacy.labels import noisy_counts
from veilfit.releases import forms
from veilfit.releases.method import Method, Protected, check_option
from veilfit.releases.methods.groups.grouping import random_groups, similar_groups
from veilfit.releases.methods.pca import ComponentMap
from veilfit.releases.methods.scores import fit_moments
from veilfit.tables.dataset import Dataset
from veilfit.tables.schema import Column, Schema

_SIZE = 32
_SIMILARITY_AXES = 8
_RARE_CLASS = 10
_ATTRIBUTES = "Every attribute is published as it is, so the release shows who is in the table."


@dataclass(frozen=True)
class Groups(Method):
    name = "groups"
    form = forms.ROWS
    trials = ({"group_size": 32}, {"group_size": 32, "epsilon": 1.0})

    group_size: int | None = None
    grouping: str | None = None
    group_by: str | None = None
    epsilon: float | None = None

    def __post_init__(self) -> None:
        if self.epsilon is not None:
            check_option("epsilon", self.epsilon, 1e-6, 1e6)
        if self.group_by is not None:
            if self.group_size is not None or self.grouping is not None:
                raise InputError(
                    "--group-by takes the groups from a column, so leave out --group-size and --grouping."
                )
            return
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

    def protect(self, dataset: Dataset, rng: np.random.Generator) -> Protected:
        label = dataset.target
        # Whatever forms the groups is given the attributes alone.
        attributes = replace(dataset, hidden_label=True)
        ids, groups = (
            self._formed(attributes, rng) if self.group_by is None else _of_column(attributes, self.group_by)
        )
        schema = dataset.schema.without(ids.name)
        exact = _count(dataset, groups, len(ids))
        if self.epsilon is None:
            counts, details = exact, {}
        else:
            counts, scale = noisy_counts(exact, self.epsilon)
            details = {"noise": "discrete Laplace", "laplace_scale": scale, "noise_scale": _deviation(scale)}
            self._check_classes(dataset, exact)

        def rows() -> Iterator[pd.DataFrame]:
            start = 0
            for frame in attributes.select(schema.names).map(pd.DataFrame, "Copying the attributes"):
                own = groups[start : (start := start + len(frame))]
                yield pd.concat([frame, pd.Series(ids[own], name=ids.name)], axis=1)

        return Protected(
            rows=rows(),
            n_rows=dataset.n_rows,
            schema=schema,
            label=label,
            guarantee=self._guarantee(),
            key_schema=schema,
            details=details,
            counts=pd.DataFrame(counts, index=ids.astype(str).astype(object), columns=label.classes()),
            notes=(self._disclosure(exact),),
        )

    def _formed(self, attributes: Dataset, rng: np.random.Generator) -> tuple[pd.Index, NDArray[np.int32]]:
        n_groups = attributes.n_rows // (self.group_size or _SIZE)
        if n_groups == 0:
            raise InputError(
                f"The table has {counted(attributes.n_rows, 'row')}, so --group-size can be at most that."
            )
        name = "group"
        while name in (
            *attributes.schema.names,
            attributes.target.name,
            *(attributes.target.categories or ()),
        ):
            name += "_"
        ids = pd.Index(np.arange(1, n_groups + 1), name=name)
        if self.grouping == "random":
            return ids, random_groups(attributes.n_rows, n_groups, rng)
        encoding, moments = fit_moments(attributes)
        mapping = ComponentMap(encoding, principal_axes(moments, 1.0, _SIMILARITY_AXES))
        points = np.concatenate(list(attributes.map(partial(_points, mapping), "Placing the rows")))
        return ids, similar_groups(points, n_groups, rng)

    def _check_classes(self, dataset: Dataset, exact: NDArray[np.int64]) -> None:
        known = dataset.source.declared.get(dataset.target.name)
        if (known is None or known.categories is None) and exact.sum(axis=0).min() < _RARE_CLASS:
            warn(
                f"A class has fewer than {_RARE_CLASS} people, and its name in the release shows that someone has "
                "it. List all possible classes in --schema, so that the list says nothing about anyone."
            )

    def _disclosure(self, exact: NDArray[np.int64]) -> str:
        people = int(exact[(exact > 0).sum(axis=1) == 1].sum())
        found = f"{people:,} of {exact.sum():,} people are in groups with only one class"
        if self.epsilon is not None:
            return f"{found}. Exact counts would disclose their label; these have noise."
        if people:
            warn(f"{found}, so the counts disclose their label. Use larger groups, or --epsilon.")
        return f"{counted(len(exact), 'group')}; {found}."

    def _guarantee(self) -> Guarantee:
        if self.epsilon is None:
            return Guarantee(
                "none",
                terms=f"{_ATTRIBUTES} Exact counts disclose the label of "
                "everyone in a group with one class, and of anyone whose fellow members' labels are known.",
            )
        return Guarantee(
            "label differential privacy",
            float(self.epsilon),
            terms=f"{_ATTRIBUTES} The list of classes and which rows have a label are "
            "treated as public, and one row as one person. A label can still be guessed from the attributes, and "
            "the epsilons of repeated releases add up.",
        )


def _deviation(scale: float) -> float:
    """Return the standard deviation of the discrete Laplace distribution."""
    return math.sqrt(2 * math.exp(-1 / scale)) / -math.expm1(-1 / scale)


def _points(mapping: ComponentMap, frame: pd.DataFrame) -> NDArray[np.float32]:
    return mapping.apply(frame).to_numpy(np.float32)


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


def _count(dataset: Dataset, groups: NDArray[np.int32], n_groups: int) -> NDArray[np.int64]:
    label: Column = dataset.target
    counts, start = np.zeros((n_groups, len(label.categories or ())), dtype=np.int64), 0
    for codes in replace(dataset, schema=Schema(())).map(label.codes, "Counting"):
        np.add.at(counts, (groups[start : (start := start + len(codes))], codes), 1)
    return counts
