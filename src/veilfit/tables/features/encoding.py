"""Typed columns as a matrix of finite numbers."""

import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from veilfit.arrays import sparse
from veilfit.errors import warn
from veilfit.tables import limits
from veilfit.tables.dataset import Dataset
from veilfit.tables.schema import Column, Schema

POOL_PAST_WIDTH, POOLED_CATEGORIES = 1000, 250
"""Past this encoded width, a release of scores keeps only so many of a column's categories apart.

A full eigendecomposition takes under a second up to that width, and grows as its cube. Every standardised indicator
has variance 1, so thousands of rare categories would also crowd the other columns out of the components.
"""
NARROW, _BLOCK_CELLS = 500, 2**19
"""Up to this width, moving the encoded rows through memory costs more than multiplying them."""
_SPARSE_FROM = 3
"""A dense product does about so many multiplications, with its encoding, in the time of one of a sparse product."""


def _width(column: Column) -> int:
    return (len(column.categories or ()) if column.is_category else 1) + column.has_missing


def _sums(columns: Schema, frame: pd.DataFrame) -> NDArray[np.float64]:
    numbers = columns.numbers(frame)
    return np.stack([np.nansum(numbers, axis=0), (~np.isnan(numbers)).sum(axis=0)])


def _means(columns: Schema, sums: NDArray[np.float64]) -> dict[str, float]:
    return dict(zip(columns.names, (sums[0] / np.maximum(sums[1], 1)).tolist(), strict=True))


def encoded_width(schema: Schema) -> int:
    return sum(map(_width, schema))


def _crowded(schema: Schema) -> list[Column]:
    if encoded_width(schema) <= POOL_PAST_WIDTH:
        return []
    return [column for column in schema if len(column.categories or ()) > POOLED_CATEGORIES]


def pooled_width(schema: Schema) -> int:
    """Return the encoded width that `pool_rare_categories` leaves."""
    return encoded_width(schema) - sum(_width(column) - POOLED_CATEGORIES - 1 for column in _crowded(schema))


def _category_counts(columns: list[Column], frame: pd.DataFrame) -> list[NDArray[np.int64]]:
    return [np.bincount(c.codes(frame) + 1, minlength=len(c.categories or ()) + 1)[1:] for c in columns]


def pool_rare_categories(dataset: Dataset) -> Dataset:
    """Return a wide table with only the commonest categories of each column. The others count as missing."""
    if not (crowded := _crowded(dataset.schema)):
        return dataset
    counts = dataset.select([column.name for column in crowded]).fold(
        partial(_category_counts, crowded), lambda a, b: list(map(np.add, a, b)), "Counting the categories"
    )
    pooled = {}
    for column, count in zip(crowded, counts, strict=True):
        names = column.categories or ()
        common = np.sort(np.argsort(-count, kind="stable")[:POOLED_CATEGORIES])
        pooled[column.name] = replace(column, categories=tuple(names[i] for i in common), has_missing=True)
        warn(
            f'Column "{column.name}" has {len(names):,} categories. The {POOLED_CATEGORIES} commonest are kept apart, '
            f"and the others, {1 - count[common].sum() / dataset.n_rows:.0%} of the rows, count as missing. To keep "
            "more of it, group its values first."
        )
    return replace(dataset, schema=Schema(tuple(pooled.get(c.name, c) for c in dataset.schema)))


def _averaged(schema: Schema) -> Schema:
    """Return the columns whose means an encoding holds, unless it would be too wide."""
    remedy = "Drop the columns with the most categories."
    limits.check(encoded_width(schema), limits.ENCODED_WIDTH, "The encoded table", "columns", remedy)
    return Schema(tuple(c for c in schema if not c.is_category and (c.has_missing or not c.sparse)))


@dataclass(frozen=True)
class Encoding:
    """One indicator for each category, and each number as it is.

    A column that had missing values in training gets one more indicator, last, for them. A missing number
    becomes the column's mean, and a category that training did not see counts as missing.
    """

    schema: Schema
    means: Mapping[str, float]
    """For the dense columns that are not categories, and the sparse ones with missing values."""

    @classmethod
    def fit(cls, dataset: Dataset, *, only_gaps: bool = False) -> "Encoding":
        """With `only_gaps`, find just the means that this table needs, which is often none and saves a pass."""
        numeric = dataset.select(
            [c.name for c in _averaged(dataset.schema) if c.has_missing or not only_gaps]
        )
        if not len(numeric.schema):
            return cls(dataset.schema, {})
        sums = numeric.fold(partial(_sums, numeric.schema), operator.add, "Averaging")
        return cls(dataset.schema, _means(numeric.schema, sums))

    @classmethod
    def of(cls, schema: Schema, frame: pd.DataFrame) -> "Encoding":
        """Fit to a typed table in memory."""
        numeric = _averaged(schema)
        return cls(schema, _means(numeric, _sums(numeric, frame)))

    def completed(self, encoded_means: NDArray[np.float64]) -> "Encoding":
        """Take the means that `only_gaps` left out from those of the encoded table."""
        averaged = set(_averaged(self.schema).names)
        found = {
            c.name: float(encoded_means[block.start]) for c, block in self.blocks() if c.name in averaged
        }
        return Encoding(self.schema, {**found, **self.means})

    @cached_property
    def width(self) -> int:
        return encoded_width(self.schema)

    def blocks(self) -> Iterator[tuple[Column, slice]]:
        """Yield each column with the part of the matrix that it fills."""
        start = 0
        for column in self.schema:
            yield column, slice(start, start := start + _width(column))

    def feature_names(self) -> list[str]:
        names = []
        for column in self.schema:
            names += (
                [f"{column.name}={value}" for value in column.categories or ()]
                if column.is_category
                else [column.name]
            )
            names += [f"{column.name} is missing"] * column.has_missing
        return names

    def encode(self, frame: pd.DataFrame) -> Any:
        """Return a float64 matrix, which is CSR if any column is sparse."""
        if self.schema.is_sparse:
            rows, columns, values = (
                np.concatenate(parts) for parts in zip(*self._entries(frame), strict=True)
            )
            return sparse_matrix(rows, columns, values, (len(frame), self.width))
        return next(self._dense(frame, max(len(frame), 1)))

    def encode_in_blocks(self, frame: pd.DataFrame) -> Iterator[Any]:
        """Yield the rows of `encode`, in blocks that stay in a core's cache if the table is narrow."""
        if self.schema.is_sparse or self.width > NARROW:
            return iter([self.encode(frame)])
        return self._dense(frame, _BLOCK_CELLS // max(self.width, 1))

    def is_mostly_indicators(self) -> bool:
        """Whether `encode_sparsely` gives so few entries that multiplying by them is the quicker way."""
        entries = sum(1 + (column.has_missing and not column.is_category) for column in self.schema)
        return not self.schema.is_sparse and self.width > _SPARSE_FROM * entries

    def encode_sparsely(self, frame: pd.DataFrame, centre: NDArray[np.float64]) -> Any:
        """Return the rows of `encode` as CSR with the same number of entries in each, less `centre` for numbers."""
        places, values = [], []
        for column, block in self.blocks():
            if column.is_category:
                codes = column.codes(frame)
                places.append(np.where(codes < 0, max(block.stop - 1, 0), block.start + codes))
                values.append((codes >= 0) | column.has_missing)
                continue
            absent = np.isnan(numbers := column.numbers(frame))
            filled = np.where(absent, self.means.get(column.name, 0.0), numbers) - centre[block.start]
            places += [np.broadcast_to(place, len(frame)) for place in range(block.start, block.stop)]
            values += [filled, absent][: 1 + column.has_missing]
        entries = (
            np.stack(values, axis=1, dtype=np.float64).ravel(),
            np.stack(places, axis=1, dtype=np.int32).ravel(),
        )
        starts = np.arange(len(frame) + 1, dtype=np.int32) * len(places)
        return sparse.csr_array((*entries, starts), shape=(len(frame), self.width))

    def _dense(self, frame: pd.DataFrame, step: int) -> Iterator[NDArray[np.float64]]:
        filled: dict[int, NDArray[Any]] = {}
        coded: dict[int, NDArray[np.int64]] = {}
        for column, block in self.blocks():
            if column.is_category:
                coded[block.start] = column.codes(frame)
                absent = coded[block.start] < 0
            else:
                absent = np.isnan(numbers := column.numbers(frame))
                mean = self.means.get(column.name, 0.0)
                filled[block.start] = np.where(absent, mean, numbers) if absent.any() else numbers
            if column.has_missing:
                filled[block.stop - 1] = absent
        for start in range(0, max(len(frame), 1), step):
            rows = slice(start, min(start + step, len(frame)))
            matrix = np.zeros((rows.stop - start, self.width), order="F")
            for place, values in filled.items():
                matrix[:, place] = values[rows]
            for first, codes in coded.items():
                seen = np.flatnonzero(codes[rows] >= 0)
                matrix.T.reshape(-1)[(first + codes[rows].take(seen)) * len(matrix) + seen] = 1.0
            yield matrix

    def _entries(
        self, frame: pd.DataFrame
    ) -> Iterator[tuple[NDArray[Any], NDArray[Any], NDArray[np.float64]]]:
        """Yield the rows, columns and values of the cells that may not be zero."""
        for column, block in self.blocks():
            rows, numbers = stored_numbers(column, frame)
            absent = np.isnan(numbers)
            if column.is_category:
                seen = rows[~absent]
                yield seen, block.start + numbers[~absent].astype(np.int64), np.ones(len(seen))
            else:
                yield (
                    rows,
                    np.full(len(rows), block.start),
                    np.where(absent, self.means.get(column.name, 0.0), numbers),
                )
            if column.has_missing:
                gone = rows[absent]
                yield gone, np.full(len(gone), block.stop - 1), np.ones(len(gone))


def stored_numbers(column: Column, frame: pd.DataFrame) -> tuple[NDArray[Any], NDArray[np.float64]]:
    """Return rows and their `Column.numbers`, leaving out a sparse column's zeros."""
    values = frame[column.name].array
    if isinstance(values, pd.arrays.SparseArray):
        return values.sp_index.to_int_index().indices, values.sp_values
    return np.arange(len(frame)), column.numbers(frame)


def sparse_matrix(
    rows: NDArray[Any], columns: NDArray[Any], values: NDArray[Any], shape: tuple[int, int]
) -> Any:
    """Return a CSR matrix with the 32-bit indices that LIBSVM and LightGBM need."""
    matrix = sparse.csr_array((values, (rows.astype(np.int32), columns.astype(np.int32))), shape=shape)
    matrix.eliminate_zeros()
    return matrix
