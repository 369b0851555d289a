"""From a bare private table to a model: the classes, the columns that it can afford, their domains, and the fit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from veilfit.arrays import Floats
from veilfit.learners.fourier import FourierModel, unit_rows
from veilfit.learners.logistic.predictor import LogisticPredictor
from veilfit.learners.logits import logit_count
from veilfit.privacy.axes import Quantity
from veilfit.privacy.gradients import Gradient, Vectors
from veilfit.privacy.table import PrivateTable
from veilfit.synthesis.classes import Classes, find_classes
from veilfit.synthesis.columns import Rows, modelled_columns, sides
from veilfit.synthesis.domain.search import find_domains
from veilfit.synthesis.learner.attributes import Attribute
from veilfit.synthesis.learner.descent import Allowance, constant
from veilfit.synthesis.learner.features import FourierBasis
from veilfit.synthesis.learner.fitting import fit_basis, strength
from veilfit.synthesis.learner.logistic import TermBasis, fit_logistic
from veilfit.synthesis.learner.tuning import BUDGET, SIZES
from veilfit.tables import limits
from veilfit.tables.features.mixed import Features
from veilfit.tables.schema import Column, Schema


@dataclass(frozen=True, eq=False)
class Learned:
    """All of it may be published."""

    schema: Schema
    """The columns that the predictor's rows have."""
    predictor: FourierModel | LogisticPredictor
    classes: Classes
    attributes: Sequence[Attribute]
    sparse_shares: dict[str, float]
    """For each sparse column with a slope, about the share of the rows that have a value in it."""


def learn_logistic(table: PrivateTable) -> Learned:
    """Every column stays, since an odds ratio means something else without the others."""
    remedy = "Leave out columns with --drop, or leave out --classifier."
    limits.check(
        len(table.schema), SIZES.columns, "For a private logistic model, the table", "attributes", remedy
    )
    everyone = Rows(table, classes := find_classes(table))
    attributes = _attributes(everyone, list(table.schema), _for_domains(everyone, len(table.schema)))
    basis = TermBasis.of(attributes)
    count = (1 + len(basis.terms)) * logit_count(len(classes.counts))
    limits.check(count, SIZES.coefficients, "A private logistic model of this table", "coefficients", remedy)
    predictor = fit_logistic(table, basis, classes)
    return Learned(Schema(tuple(each.column for each in attributes)), predictor, classes, attributes, {})


def learn(table: PrivateTable, rng: np.random.Generator) -> Learned:
    """Spend what is left of the table's budget."""
    schema, classes = table.schema, find_classes(table)
    many = [column for column in schema if column.sparse]
    many = many if len(many) > SIZES.columns else []
    dense = [column for column in schema if not (many and column.sparse)]
    if dense:
        chosen = modelled_columns(table, [Quantity(column) for column in dense], classes, SIZES.columns)
        dense = [dense[place] for place in chosen]
    sloped, means = _common_columns(table, Schema(tuple(many)), classes)
    table = table.select([column.name for column in (*dense, *sloped)])

    asked = weighted = Rows(table, classes)
    correlations = None
    if not many and _has_few_cases(table, classes, len(dense)):
        # The controls pay so little for the gradients that they can answer every question about the attributes.
        asked, weighted = sides(asked, BUDGET.control_weight)
        spare = asked.table.left * float(1 - BUDGET.control_weight**2)
        for_domains = BUDGET.control_domains * spare
        correlations = Allowance(asked.table, asked.classes.n_rows, spare - for_domains)
    else:
        for_domains = _for_domains(asked, len(dense))
    attributes = _attributes(asked, dense, for_domains)

    noise = np.sqrt(len(dense) / (2 * for_domains)) / asked.classes.n_rows
    hidden = min(BUDGET.hidden_by_noise * noise, BUDGET.most_hidden)
    basis = FourierBasis.of([each.with_least_missing(hidden) for each in attributes], sloped)
    gradients = Allowance(weighted.table, weighted.classes.n_rows, weighted.table.left)
    basis, coefficients = fit_basis(gradients, basis, means, weighted.classes, rng, correlations)
    shifts = np.log(classes.counts / weighted.classes.counts)
    coefficients[0] += np.diff(shifts) if len(shifts) == 2 else shifts

    places = {name: place for place, name in enumerate(schema.names)}
    curved, counted = (np.array([places[column.name] for column in some], int) for some in (dense, sloped))
    found = {each.column.name: each.column for each in attributes}
    columns = [found.get(c.name, replace(c, categories=()) if c.is_category else c) for c in schema]
    shares = dict(zip(sloped.names, (means * means.sum()).clip(max=1), strict=True))
    return Learned(
        Schema(tuple(columns)), basis.model(coefficients, curved, counted), classes, attributes, shares
    )


def _has_few_cases(table: PrivateTable, classes: Classes, n_columns: int) -> bool:
    """People cannot be divided into cases and controls, since one may have rows of both."""
    is_thin = strength(classes, table.left) < BUDGET.few_cases * np.sqrt(n_columns)
    is_rare = classes.n_rows - classes.counts.max() < BUDGET.rare * classes.n_rows
    return bool(is_thin and is_rare and table.guarantee.unit == "row")


def _for_domains(rows: Rows, n_columns: int) -> float:
    wanted = n_columns / (2 * (BUDGET.domain_noise * rows.classes.n_rows) ** 2)
    return float(np.clip(wanted, *np.multiply([BUDGET.least_domains, BUDGET.most_domains], rows.table.left)))


def _attributes(rows: Rows, columns: Sequence[Column], rho: float) -> list[Attribute]:
    if not columns:
        return []
    quantities = [Quantity(column) for column in columns]
    domains = find_domains(
        rows.table, quantities, range(len(columns)), rows.table.declared, rows.classes, rho
    )
    return [Attribute.of(domain).for_new_rows() for domain in domains]


def _common_columns(table: PrivateTable, schema: Schema, classes: Classes) -> tuple[Schema, Floats]:
    """Return the sparse columns that weigh the most, and about their mean magnitudes in rows of length 1."""
    if not len(schema):
        return schema, np.zeros(0)
    vectors = Vectors(partial(_magnitudes, schema), classes.levels, len(schema))
    query = Gradient("weights of sparse columns", vectors, np.zeros((len(schema), 1)), constant)
    answer = table.ask(query, BUDGET.sparse_columns * table.left)
    sums, noise = answer.values[:, 0], answer.deviation
    kept = np.sort(np.argsort(-sums)[: min(SIZES.slopes, SIZES.answers // logit_count(len(classes.counts)))])
    # Most columns are rare, so a sum within the noise is more likely small than what it seems.
    means = np.maximum(sums[kept] - noise, noise / 4) / classes.n_rows
    return Schema(tuple(schema.columns[place] for place in kept)), means


def _magnitudes(schema: Schema, frame: pd.DataFrame) -> Iterator[Any]:
    yield abs(unit_rows(Features.of(schema, frame).values))
