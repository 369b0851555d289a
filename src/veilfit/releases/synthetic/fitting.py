"""From a ledger to a generator of rows. Everything here works on private answers, and never on rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from veilfit.releases.synthetic import labels
from veilfit.releases.synthetic.bins import boolean_domain, narrowed, number_domains
from veilfit.releases.synthetic.categories import category_domains, find_classes, released_label, rho_to_find
from veilfit.releases.synthetic.cells import (
    Additive,
    Cross,
    Floats,
    Grid,
    Hashed,
    Integers,
    Intervals,
    Levels,
)
from veilfit.releases.synthetic.domain import Domain
from veilfit.releases.synthetic.effects import Effect
from veilfit.releases.synthetic.ledger import Ledger
from veilfit.releases.synthetic.network import Network, draw_classes, with_links
from veilfit.releases.synthetic.plan import Plan, T
from veilfit.releases.synthetic.scales import limits, magnitudes, rho_for_median, typical_values
from veilfit.tables.cells import batch_rows
from veilfit.tables.schema import Column, Schema

MOST_MODELLED = 150


@dataclass(frozen=True)
class Placeholder:
    """A column that the budget does not reach. It holds one typical value, or NaN for none."""

    column: Column
    value: float = np.nan


@dataclass(frozen=True, eq=False)
class Generator:
    domains: tuple[Domain, ...]
    placeholders: tuple[Placeholder, ...]
    label: Column
    network: Network
    model: Additive
    n_rows: float
    """A noisy count."""

    @property
    def columns(self) -> Schema:
        return Schema((*(d.column for d in self.domains), *(p.column for p in self.placeholders), self.label))

    def batches(self, n_rows: int, rng: np.random.Generator) -> Iterator[pd.DataFrame]:
        step = batch_rows(len(self.columns) + len(self.network.shares))
        for start in range(0, n_rows, step):
            size = min(step, n_rows - start)
            codes = self.network.sample(draw_classes(self.network.shares, size, rng), rng)
            drawn = [domain.draw(cells, rng) for domain, cells in zip(self.domains, codes.T, strict=True)]
            filled = [np.full(size, placeholder.value) for placeholder in self.placeholders]
            classes = _classes(self.model.chances(codes), rng)
            yield self.columns.from_numbers(np.column_stack([*drawn, *filled, classes]))


def _classes(chances: Floats, rng: np.random.Generator) -> Integers:
    """Draw each row's class. Rows with alike chances get evenly spread draws, which adds less noise."""
    shares = np.empty(len(chances))
    order = np.lexsort((chances.max(axis=1), chances.argmax(axis=1)))
    shares[order] = (rng.random() + np.arange(len(chances)) * (np.sqrt(5) - 1) / 2) % 1
    return (chances.cumsum(axis=1)[:, :-1] < shares[:, None]).sum(axis=1)


def fit(
    ledger: Ledger, schema: Schema, label: Column, undeclared: set[str], rng: np.random.Generator
) -> Generator:
    """Spend the budget. The columns named in `undeclared` hold numbers or times that may be whole."""
    classes = find_classes(ledger, label)
    (noisy,) = ledger.counts("counts of classes", Grid((), classes), [Cross((), ())], 0.02 * ledger.rho)
    totals = noisy.values[0].clip(max(0.25 * noisy.deviation, 0.01))
    n_rows = float(totals.sum())
    modelled = _modelled(ledger, schema, classes, totals)
    others = [column for column in schema if column not in modelled]
    placeholders = _placeholders(ledger, others, undeclared, classes, n_rows)
    plan = Plan(n_rows, noisy.deviation * np.sqrt(len(totals)), len(modelled), len(totals), ledger.left)
    domains = _domains(ledger, modelled, undeclared, classes, plan)

    grid = Grid(tuple(domain.axis for domain in domains), classes)
    refine = len(totals) <= labels.MOST_CLASSES
    rho = (T["margins"] if refine else 0.65) * ledger.left
    measured = ledger.counts("counts by class", grid, Cross.each([axis.size for axis in grid.axes]), rho)
    noise = measured[0].deviation
    totals = _class_totals(noisy.values[0], noisy.deviation, [table.values for table in measured], noise)
    n_rows = float(totals.sum())
    domains, tables = zip(
        *(d.settled(t.values, noise, plan.most_cells) for d, t in zip(domains, measured, strict=True)),
        strict=True,
    )
    grid, n_ordered = (
        Grid(tuple(domain.axis for domain in domains), classes),
        [domain.n_ordered for domain in domains],
    )
    network = Network.of_counts(tables, totals, noise)
    network = with_links(
        ledger, grid, network, n_ordered, n_rows, (T["pairs"] if refine else 0.9) * ledger.left
    )
    everything = 1 - 1e-9
    effects = (
        [Effect.of(m, totals, n, noise) for m, n in zip(network.margins, n_ordered, strict=True)]
        if refine
        else None
    )
    model = labels.starting_model(
        ledger, grid, network, effects, (0.03 if refine else everything) * ledger.left
    )
    if effects:
        model = labels.refined(ledger, grid, network, effects, model, n_rows, everything * ledger.left, rng)
    return Generator(tuple(domains), tuple(placeholders), released_label(classes), network, model, n_rows)


def _class_totals(direct: Floats, deviation: float, tables: Sequence[Floats], noise: float) -> Floats:
    """Combine every measurement of the rows in each class, each by its precision."""
    precisions = np.array([1 / deviation**2, *(1 / (len(table) * noise**2) for table in tables)])
    totals = np.average([direct, *(table.sum(axis=0) for table in tables)], axis=0, weights=precisions)
    return totals.clip(max(0.25 / np.sqrt(precisions.sum()), 0.01))


def _modelled(ledger: Ledger, schema: Schema, classes: Levels, totals: Floats) -> list[Column]:
    """Return all the attributes, or the most telling ones if the budget would be spread too thin."""
    affordable = int(
        np.clip(
            totals.sum() ** 2 * ledger.left / (T["per_column"] * (len(totals) / 2) ** T["kpow"]),
            1,
            MOST_MODELLED,
        )
    )
    if len(schema) <= 1.5 * affordable and len(schema) <= MOST_MODELLED:
        return list(schema)
    cuts = magnitudes(8 if len(schema) * len(totals) <= 5_000 else 1, octaves=64)
    axes = tuple(Hashed(column) if column.is_category else Intervals(column, cuts) for column in schema)
    weights = (
        np.sqrt(totals.min() / totals)
        if len(totals) == 2
        else np.minimum(1, np.sqrt(np.median(totals) / totals))
    )
    ordered = [not column.is_category for column in schema]
    chosen = ledger.telling(
        Grid(axes, classes), ordered, weights, affordable, T.get("tell", 0.25) * ledger.left
    )
    return [schema.columns[place] for place in sorted(chosen)]


def _placeholders(
    ledger: Ledger, columns: Sequence[Column], undeclared: set[str], classes: Levels, n_rows: float
) -> list[Placeholder]:
    """Give each column a typical value, if that is cheap."""
    numeric = [column for column in columns if not column.is_category]
    categorical = [column for column in columns if column.is_category]
    most, found = 0.3 * ledger.left * T["fill"], {}
    rho = len(numeric) * rho_for_median(n_rows, 8)
    if numeric and len(numeric) * rho_for_median(n_rows, 6.5) <= most:
        rho = min(max(rho, 0.05 * most), most)
        for column, value in zip(numeric, typical_values(ledger, numeric, classes, rho), strict=True):
            if column.name in undeclared and (value == 0 or 1 <= abs(value) < 2**53):
                column = narrowed(column)
            low, high = limits(column)
            value = (
                np.clip(np.rint(value), np.ceil(low), np.floor(high))
                if column.is_whole
                else np.clip(float(f"{value:.3g}"), low, high)
            )
            found[column.name] = Placeholder(column, value)
        most -= rho
    delta = 0.3 * ledger.delta
    if categorical and (rho := len(categorical) * rho_to_find(n_rows / 5, delta / len(categorical))) <= most:
        for column, counts in zip(
            categorical, ledger.frequent("categories", categorical, rho, delta), strict=True
        ):
            if counts:
                commonest = max(counts, key=counts.__getitem__)
                names = column.categories or (commonest,)
                found[column.name] = Placeholder(replace(column, categories=names), names.index(commonest))
    return [
        found.get(c.name) or Placeholder(replace(c, categories=c.categories or ()) if c.is_category else c)
        for c in columns
    ]


def _domains(
    ledger: Ledger, columns: Sequence[Column], undeclared: set[str], classes: Levels, plan: Plan
) -> list[Domain]:
    domains = [boolean_domain(column) for column in columns if column.kind == "boolean"]
    categorical = [column for column in columns if column.is_category]
    unknown, delta = sum(column.categories is None for column in categorical), 0.29 * ledger.delta
    wanted = unknown * rho_to_find(plan.rows / 12, delta / max(unknown, 1))
    rho = float(np.clip(wanted, *(share * plan.rho * plan.share(unknown) for share in (T["cats"], 0.45))))
    domains += category_domains(ledger, categorical, rho, delta, plan.most_cells)
    if numeric := [column for column in columns if column.kind not in ("category", "boolean")]:
        domains += number_domains(ledger, numeric, undeclared, classes, plan)
    return domains
