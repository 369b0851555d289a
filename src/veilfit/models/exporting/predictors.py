"""A key's scores and a predictor's logits, as operators. Each table is filled in by the code that `predict` runs."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial, reduce

import numpy as np
import pandas as pd

from veilfit.arrays import Floats
from veilfit.learners.additive.cells import CellEffects
from veilfit.learners.fourier import FourierModel
from veilfit.learners.logistic.predictor import LogisticPredictor
from veilfit.learners.logistic.terms import NUMBER, Term
from veilfit.learners.logits import LogitModel
from veilfit.learners.trees.forest import Forest
from veilfit.models.exporting.graph import Attribute, Graph, Tensor
from veilfit.privacy.axes import Intervals
from veilfit.releases.methods.private_pca import CellMap
from veilfit.tables.schema import SECONDS_A_DAY

_AT_MOST, _MEMBER = 0, 6
"""The modes of a split in a TreeEnsemble."""

Exportable = LogitModel | LogisticPredictor | FourierModel


def _sum(graph: Graph, terms: Iterable[Tensor]) -> Tensor:
    return reduce(partial(graph, "Add"), terms)


def scores_of_key(graph: Graph, mapping: CellMap, attributes: Sequence[Attribute]) -> list[Attribute]:
    tables = np.split(mapping.table, np.cumsum([axis.size for axis in mapping.axes])[:-1])
    terms = []
    for axis, table, attribute in zip(mapping.axes, tables, attributes, strict=True):
        if isinstance(axis, Intervals):
            values = attribute.values
            if axis.quantity.column.kind == "datetime":
                values = graph("Round", graph("Mul", values, float(SECONDS_A_DAY)))
            terms.append(graph("Gather", table, graph.interval(values, axis.cuts)))
        else:  # New rows are read by the key's categories, so any other counts as missing.
            terms.append(graph("Gather", np.delete(table, -2, axis=0), attribute.codes))
    scores = _sum(graph, terms)
    return [Attribute(graph("Gather", scores, [place], axis=1)) for place in range(len(mapping.schema))]


def logits(graph: Graph, predictor: Exportable, attributes: Sequence[Attribute]) -> Tensor:
    """Return a logit for each class."""
    if isinstance(predictor, LogisticPredictor):
        intercepts, terms = predictor.coefficients[:, 0], _logistic_terms(graph, predictor, attributes)
    elif isinstance(predictor, FourierModel):
        intercepts, terms = predictor.intercepts, _fourier_terms(graph, predictor, attributes)
    else:
        intercepts, terms = predictor.intercepts, _additive_terms(graph, predictor, attributes)
    # The first term gives the sum its rows, even if no column has an effect.
    start = graph("Where", graph.is_missing(attributes[0].values), intercepts, intercepts)
    total = _sum(graph, [start, *terms])
    is_against_first = isinstance(predictor, LogisticPredictor) or len(intercepts) == 1
    return graph("Pad", total, [0, 1, 0, 0]) if is_against_first else total


def _logistic_terms(
    graph: Graph, predictor: LogisticPredictor, attributes: Sequence[Attribute]
) -> Iterator[Tensor]:
    steps: dict[int, list[tuple[Term, Floats]]] = {}
    for term, slopes in zip(predictor.terms, predictor.coefficients.T[1:], strict=True):
        if term.level == NUMBER:
            values = attributes[term.column].values
            yield graph("Mul", graph("Where", graph.is_missing(values), float(term.fill), values), slopes)
        else:
            steps.setdefault(term.column, []).append((term, slopes))
    for column, pairs in steps.items():
        yield graph.look_up(attributes[column], np.empty(0), partial(_sum_of_terms, pairs))


def _sum_of_terms(pairs: list[tuple[Term, Floats]], values: Floats) -> Floats:
    return reduce(np.add, (np.outer(term.of(values), slopes) for term, slopes in pairs))


def _additive_terms(graph: Graph, model: LogitModel, attributes: Sequence[Attribute]) -> Iterator[Tensor]:
    for column, attribute in enumerate(attributes):
        if (effects := model.effects[model.curves.slots_of(column)]).any():
            yield _curve(graph, attribute, model.curves.knots_of(column), effects)
    for cells in model.cells:
        yield _cell_effects(graph, cells, attributes)
    if model.forest is not None and len(model.forest.roots):
        yield from _trees(graph, model.forest, attributes)


def _fourier_terms(graph: Graph, model: FourierModel, attributes: Sequence[Attribute]) -> Iterator[Tensor]:
    def along_curves(heights: Floats) -> Iterator[Tensor]:
        for place, column in enumerate(model.curved):
            yield _curve(
                graph, attributes[column], model.curves.knots_of(place), heights[model.curves.slots_of(place)]
            )

    yield from along_curves(model.effects)
    if len(model.curved) and model.amplitudes.any():
        angles = _sum(graph, along_curves(model.angles))
        # Not every runtime has a cosine in double precision.
        waves = graph("Sin", graph("Concat", graph("Add", angles, np.pi / 2), angles, axis=1))
        yield graph("MatMul", waves, model.amplitudes)
    if len(model.sloped):
        values = graph("Concat", *(attributes[column].values for column in model.sloped), axis=1)
        values = graph("Where", graph.is_missing(values), 0.0, values)
        damped = graph("Mul", graph("Sign", values), graph("Log", graph("Add", graph("Abs", values), 1.0)))
        lengths = graph("Sqrt", graph("ReduceSum", graph("Mul", damped, damped), [1]))
        yield graph("Div", graph("MatMul", damped, model.slopes), graph("Max", lengths, np.finfo(float).tiny))


def _curve(graph: Graph, attribute: Attribute, knots: Floats, effects: Floats) -> Tensor:
    """Interpolate between the knots' effects. The last effect is that of a missing value."""
    if attribute.codes is not None:
        at_codes = [np.interp(np.arange(attribute.n_categories), knots, logit) for logit in effects[:-1].T]
        return graph("Gather", np.vstack([np.column_stack(at_codes), effects[-1]]), attribute.codes)
    # Below the first knot, from the last, and for a missing value, the curve is flat.
    flat = np.zeros((1, effects.shape[1]))
    slopes = np.vstack([flat, np.diff(effects[:-1], axis=0) / np.diff(knots)[:, None], flat, flat])
    piece = graph.interval(attribute.values, knots)
    values = graph("Where", graph.is_missing(attribute.values), 0.0, attribute.values)
    beyond = graph("Sub", values, graph("Gather", np.array([knots[0], *knots, 0.0])[:, None], piece))
    rise = graph("Mul", beyond, graph("Gather", slopes, piece))
    return graph("Add", graph("Gather", np.vstack([effects[:1], effects]), piece), rise)


def _cell_effects(graph: Graph, cells: CellEffects, attributes: Sequence[Attribute]) -> Tensor:
    """Find each row's cell as `Grid.locate` does, renumbering after each axis. -1 is no cell."""
    of_cell = np.zeros(len(cells.grid), np.int64)
    of_row: Tensor | int = 0
    for axis, listed in zip(cells.grid.axes, cells.grid.cells.T, strict=True):
        cuts = np.unique([axis.lows, np.nextafter(axis.highs, np.inf)])
        levels = graph.look_up(attributes[axis.column], cuts[np.isfinite(cuts)], axis.levels)
        of_cell, distinct = pd.factorize(of_cell * (axis.n_levels + 1) + listed)
        joined = graph("Add", graph("Mul", of_row, axis.n_levels + 1), levels)
        of_row = graph(
            "LabelEncoder",
            joined,
            keys_int64s=[-1, *distinct.tolist()],
            values_int64s=list(range(-1, len(distinct))),
            default_int64=-1,
        )
    return graph("Gather", np.vstack([cells.values, np.zeros(cells.values.shape[1])]), of_row)


def _trees(graph: Graph, forest: Forest, attributes: Sequence[Attribute]) -> Iterator[Tensor]:
    outputs, is_leaf = np.arange(len(forest.roots)) % forest.n_outputs, forest.roots < 0
    constant = np.bincount(outputs[is_leaf], forest.leaf_values[~forest.roots[is_leaf]], forest.n_outputs)
    yield graph("Identity", constant.astype(np.float64))
    if is_leaf.all():
        return
    # Leaves are numbered from the end, as their references are negative. A split comes after its parent.
    n_splits = len(forest.feature)
    output_of = np.zeros(n_splits + len(forest.leaf_values), np.int64)
    output_of[forest.roots] = outputs
    for split, children in enumerate(forest.children):
        output_of[children] = output_of[split]
    is_member, starts = forest.is_categorical, forest.category_starts
    bits = (forest.category_bits[:, None] >> np.arange(32)) & 1
    members = [[*np.flatnonzero(bits[starts[s] : starts[s + 1]]), np.nan] for s in np.flatnonzero(is_member)]
    # onnxruntime 1.22 takes a root for a leaf if its branch and its leaf have one number, so unused leaves go first.
    branches = {}
    for side, children in zip(("true", "false"), forest.children.T, strict=True):
        branches[f"nodes_{side}nodeids"] = np.where(children < 0, n_splits + ~children, children).tolist()
        branches[f"nodes_{side}leafs"] = (children < 0).astype(int).tolist()
    yield graph(
        "TreeEnsemble",
        graph("Concat", *(attribute.values for attribute in attributes), axis=1),
        n_targets=forest.n_outputs,
        tree_roots=forest.roots[~is_leaf].tolist(),
        nodes_featureids=forest.feature.tolist(),
        nodes_modes=np.where(is_member, _MEMBER, _AT_MOST).astype(np.uint8),
        nodes_splits=forest.threshold,
        nodes_missing_value_tracks_true=forest.missing_goes_left.astype(int).tolist(),
        membership_values=np.concatenate(members) if members else None,
        leaf_targetids=[0] * n_splits + output_of[: n_splits - 1 : -1].tolist(),
        leaf_weights=np.append(np.zeros(n_splits), forest.leaf_values),
        **branches,
    )
