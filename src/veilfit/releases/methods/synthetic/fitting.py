"""From a ledger to a generator of rows. Everything here works on private answers, and never on rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from veilfit.privacy.accountant import Noisy
from veilfit.privacy.axes import Additive, Cross, Floats, Grid, Integers, Levels
from veilfit.privacy.domain.bins import number_domains, points_domain
from veilfit.privacy.domain.categories import category_domains, find_classes, released_label, rho_to_find
from veilfit.privacy.domain.cells import Domain
from veilfit.privacy.domain.plan import Plan
from veilfit.privacy.queries import Ledger
from veilfit.releases.methods.synthetic.labels import MOST_CLASSES, fit_labels
from veilfit.releases.methods.synthetic.network import Network, draw_classes, with_links
from veilfit.releases.methods.synthetic.placeholders import Placeholder, choose_columns, find_placeholders
from veilfit.tables.cells import batch_rows
from veilfit.tables.schema import Column, Schema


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
    (sizes,) = ledger.counts("counts of classes", Grid((), classes), [Cross((), ())], 0.02 * ledger.rho)
    totals = _class_totals([sizes])
    n_rows = float(totals.sum())
    modelled = choose_columns(ledger, schema, classes, totals)
    others = schema.without(*(column.name for column in modelled)).columns
    placeholders = find_placeholders(ledger, others, undeclared, classes, n_rows)
    plan = Plan(
        n_rows,
        sizes.deviation * np.sqrt(len(totals)),
        len(modelled),
        len(totals),
        ledger.left / len(modelled),
    )
    domains = _domains(ledger, modelled, undeclared, classes, plan)

    for_margins, for_links = _shares(plan)
    grid = Grid(tuple(domain.axis for domain in domains), classes)
    margins = Cross.each([axis.size for axis in grid.axes])
    measured = ledger.counts("counts by class", grid, margins, for_margins * ledger.left)
    noise, totals = measured[0].deviation, _class_totals([sizes, *measured])
    settled = [
        d.settled(noisy.values, noise, plan.most_cells) for d, noisy in zip(domains, measured, strict=True)
    ]
    domains, n_rows = [domain for domain, _ in settled], float(totals.sum())
    network = Network.of_counts([counts for _, counts in settled], totals, noise)

    grid = Grid(tuple(domain.axis for domain in domains), classes)
    n_ordered = [domain.n_ordered for domain in domains]
    network = with_links(ledger, grid, network, n_ordered, n_rows, for_links * ledger.left)
    model = fit_labels(ledger, grid, network, n_ordered, n_rows, noise, rng)
    return Generator(tuple(domains), tuple(placeholders), released_label(classes), network, model, n_rows)


def _shares(plan: Plan) -> tuple[float, float]:
    """Return the shares for counts by class and then for pairs, each of what is left by then."""
    if plan.n_classes > MOST_CLASSES:
        return 0.65, 0.9
    # Newton steps from very noisy counts gain less than better counts do.
    return 0.5 if plan.rows * np.sqrt(plan.rho) < 40 else 0.27, 0.15


def _class_totals(tables: Sequence[Noisy]) -> Floats:
    """Combine some noisy tables by class into the rows of each class, each by its precision."""
    precisions = np.array([1 / (len(table.values) * table.deviation**2) for table in tables])
    totals = np.average([table.values.sum(axis=0) for table in tables], axis=0, weights=precisions)
    return totals.clip(max(0.25 / np.sqrt(precisions.sum()), 0.01))


def _domains(
    ledger: Ledger, columns: Sequence[Column], undeclared: set[str], classes: Levels, plan: Plan
) -> list[Domain]:
    domains = [
        points_domain(column, column, np.array([0.0, 1.0])) for column in columns if column.kind == "boolean"
    ]
    categorical = [column for column in columns if column.is_category]
    unknown, delta = sum(column.categories is None for column in categorical), 0.29 * ledger.delta
    wanted = unknown * rho_to_find(plan.rows / 12, delta / max(unknown, 1))
    rho = min(max(wanted, 0.12 * plan.rho * unknown), 0.45 * plan.rho * unknown)
    domains += category_domains(ledger, categorical, rho, delta, plan.most_cells)
    if numeric := [column for column in columns if column.kind not in ("category", "boolean")]:
        domains += number_domains(ledger, numeric, undeclared, classes, plan)
    return domains
