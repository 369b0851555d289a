"""Asking a model about invented rows, in the columns that its reader knows."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from veilfit.arrays import Floats, Integers
from veilfit.learners.logits import LogitModel
from veilfit.models.inputs import ScaledInput
from veilfit.models.profile import Marginal, Profile, rounded
from veilfit.tables.schema import Schema

if TYPE_CHECKING:
    from veilfit.models.model import Model

_PROFILED_ROWS, _SCORED_ROWS, _DECODED_VALUES = 50_000, 5_000, 10_000_000
_LEVELS = (np.arange(20) + 0.5) / 20


def plain_columns(model: "Model") -> Schema:
    """Return the model's columns, with the original types in place of a generalised release's cells."""
    return model.decoder.original if model.decoder else model.schema


def score_values(model: "Model", values: Any) -> Floats:
    """Score rows of `plain_columns`, in the form of `Features.values`."""
    if model.decoder:
        values = model.decoder.from_original(values.toarray() if sparse.issparse(values) else values)
    if isinstance(model.input, ScaledInput):
        values = model.input.matrix(_typed(model.input.encoding.schema, values))
    return model.predictor.scores(values)


def _typed(schema: Schema, values: Any) -> pd.DataFrame:
    if not sparse.issparse(values):
        return schema.from_numbers(values)
    by_column = sparse.csc_matrix(values)
    frame = pd.DataFrame.sparse.from_spmatrix(by_column, columns=schema.names)
    for place, column in enumerate(schema):
        if not column.sparse:
            frame[column.name] = column.from_numbers(by_column[:, place].toarray().ravel())
    return frame


def with_profile(model: "Model", rows: Any, labels: Integers | None = None) -> "Model":
    """Record the profile of the training rows, which are decoded and in the form of `Features.values`.

    With no `labels`, the classes' shares are those that the model predicts.
    """
    n_rows, values = rows.shape[0], rows
    most = min(_PROFILED_ROWS, _DECODED_VALUES // rows.shape[1]) if model.decoder else _PROFILED_ROWS
    if n_rows > most:
        values = rows[np.random.default_rng(0).choice(n_rows, most, replace=False)]
    if model.decoder:
        values = model.decoder.to_original(values.toarray() if sparse.issparse(values) else values)
    if labels is None:
        totals = score_values(model, values[:: values.shape[0] // _SCORED_ROWS + 1]).sum(axis=0) + 1e-300
    else:
        totals = np.unique(labels, return_counts=True)[1]
    profile = Profile.of(plain_columns(model), values, totals / totals.sum())
    return replace(model, profile=replace(profile, n_rows=n_rows))


def guessed_marginals(model: "Model") -> list[Marginal]:
    """Stand in for the profile of a model that has none, as those of formats 1 and 2 do not.

    Categories are taken to be equally common, and numbers to lie where the model's knots and thresholds do.
    """
    read = model.decoder.schema if model.decoder else model.schema
    landmarks = partial(_landmarks, model, _blocks(model))
    marginals = []
    for place, column in enumerate(read):
        if column.is_category or column.kind == "boolean":
            values = np.arange(len(column.categories or ()) if column.is_category else 2, dtype=np.float64)
        else:
            values = rounded(column, np.quantile(landmarks(place), _LEVELS))
        if column.sparse:
            values = np.append(values, np.zeros(len(values) ** 2))
        marginals.append(Marginal.of(values if len(values) else [np.nan]))
    if model.decoder is None:
        return marginals
    rng = np.random.default_rng(0)
    rows = model.decoder.to_original(
        np.column_stack([rng.choice(m.values, 1000, p=m.shares) for m in marginals])
    )
    return list(Profile.of(model.decoder.original, rows, np.ones(1)).marginals)


def _blocks(model: "Model") -> list[slice]:
    scaled = model.input if isinstance(model.input, ScaledInput) else None
    return [block for _, block in scaled.encoding.blocks()] if scaled else []


def _landmarks(model: "Model", blocks: list[slice], place: int) -> Floats:
    predictor = model.predictor
    if isinstance(model.input, ScaledInput):
        start = blocks[place].start
        return model.input.centre[start] + model.input.scale[start] * special.ndtri(_LEVELS)
    knots, tree = np.empty(0), getattr(predictor, "tree", None)
    if isinstance(predictor, LogitModel):
        knots, tree = predictor.curves.knots_of(place), predictor.forest
    splits = np.empty(0) if tree is None else np.unique(tree.threshold[tree.feature == place])
    splits = splits[np.abs(splits) < 1e300]
    if len(knots) > 1 or not len(splits):
        return knots if len(knots) else np.zeros(1)
    gap = np.ptp(splits) / len(splits) or max(abs(splits[0]), 1)
    return np.concatenate([[splits[0] - gap / 2], splits, [splits[-1] + gap]])
