"""The one pipeline of `synthetic`: it carries out a plan, and returns a generator of rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from veilfit.privacy.axes import Codes, Floats, Integers
from veilfit.privacy.table import PrivateTable
from veilfit.synthesis.calibration import calibrate
from veilfit.synthesis.classes import ONE_CLASS, Classes
from veilfit.synthesis.columns import facts_of, find_columns, is_numeric
from veilfit.synthesis.dates import with_date_orders
from veilfit.synthesis.domain.cells import Domain
from veilfit.synthesis.graph import draw
from veilfit.synthesis.labelling import Labeller, balanced_features, draw_labels
from veilfit.synthesis.learner.descent import Allowance
from veilfit.synthesis.learner.fitting import fit as fit_learner
from veilfit.synthesis.links import Linker
from veilfit.synthesis.mixture import Mixture, fit_mixture
from veilfit.synthesis.network import Network
from veilfit.synthesis.plan import make_plan, plan_links
from veilfit.synthesis.rules import assemble, released_columns
from veilfit.synthesis.sampling import class_batches, spread_evenly
from veilfit.tables.schema import Declared, Schema


def fit(table: PrivateTable, classes: Classes, rng: np.random.Generator) -> "Generator":
    """Spend the rest of the budget."""
    rules, quantities = with_date_orders(table, table.schema, table.declared, classes)
    plan = make_plan(facts_of(table, quantities, classes))
    columns = find_columns(table, quantities, classes, plan)
    domains, rows, shares = list(columns.domains), columns.for_attributes, plan.shares
    varied = [place for place in columns.modelled if len(domains[place].shares) > 1]
    predictors = [place for place in columns.predictors if place in varied]
    mixed = [place for place in varied if plan.mixture and is_numeric(quantities[place])]
    linked = [place for place in varied if place not in mixed]

    # The later steps share what the domains have left, in the proportions of those that have work to do.
    uncounted = np.mean([domains[place].by_class is None for place in varied or [0]])
    shares = replace(shares, by_class=shares.by_class * uncounted, learner=shares.learner * bool(predictors))
    reserved = columns.for_label.table.left * float(plan.control_weight or 0) ** 2
    unit = (rows.table.left - reserved) / (shares.by_class + shares.joint + shares.learner or 1)
    mixture, in_mixture = None, len(mixed) / max(len(varied), 1)
    if mixed:
        rho = in_mixture * (shares.joint + shares.by_class) * unit
        mixture = fit_mixture(rows.table, [domains[place] for place in mixed], rows.classes, rho, rng)
        shares = replace(shares, by_class=(1 - in_mixture) * (shares.joint + shares.by_class), joint=0)
    sizes = [*(len(domains[place].shares) for place in linked), len(rows.classes.counts)]
    links = plan_links(rows.classes.n_rows, sizes, shares.joint * unit)
    linker = Linker(rows.table, [domains[place] for place in linked], rows.classes, links)
    if len(rows.classes.counts) > 1 and (plan.shares.by_class or mixed):
        linker.count_by_class(shares.by_class * unit)
    if shares.joint:
        linker.search(shares.joint * unit, rng)
    network = linker.network([linked.index(place) for place in columns.of_everyone if place in linked])
    for place, margin in zip(linked, network.margins, strict=False):
        domains[place] = replace(domains[place], shares=margin)

    labeller = None
    if shares.learner:
        asked, correlations = columns.for_label, None
        if plan.control_weight:
            correlations = Allowance(rows.table, rows.classes.n_rows, shares.learner * unit)
        rho = (1 - plan.testing) * asked.table.left
        learner = fit_learner(
            asked.table,
            [domains[p] for p in predictors],
            asked.classes,
            rho,
            rng,
            correlations,
            ranked=bool(plan.choice),
        )
        weights = asked.classes.counts / classes.counts
        labeller = Labeller(domains, learner, predictors, network, linked, plan.trust, weights)
        if plan.testing:
            labeller = labeller.tested(table, classes, table.left)
    return Generator(domains, classes, rules, columns.modelled, network, linked, mixture, mixed, labeller)


@dataclass(frozen=True, eq=False)
class Generator:
    """Each model comes with the places of its columns."""

    domains: Sequence[Domain]
    classes: Classes
    rules: Mapping[str, Declared]
    modelled: Sequence[int]
    network: Network
    linked: Sequence[int]
    mixture: Mixture | None
    mixed: Sequence[int]
    labeller: Labeller | None
    """Labels the rows anew. Without it they keep the class for which they were drawn."""

    @cached_property
    def columns(self) -> Schema:
        label = () if self.classes.levels is ONE_CLASS else (self.classes.column,)
        return Schema((*released_columns(self.domains, self.rules), *label))

    def batches(self, sizes: Integers, rng: np.random.Generator) -> Iterator[pd.DataFrame]:
        """Draw so many rows of each class."""
        for classes in class_batches(sizes, len(self.columns)):
            wanted = np.bincount(classes, minlength=len(sizes))
            codes, uniforms = self._cells(classes, rng)
            if self.labeller is not None:
                calibrate(self.labeller, codes, uniforms, self.classes, rng)
                probabilities = self.labeller.probabilities(codes, uniforms)
                features = balanced_features(self.domains, codes, self.modelled)
                codes[:, -1] = draw_labels(probabilities, wanted, features, rng)
            drawn = [
                domain.draw(codes[:, place], uniforms[:, place]) for place, domain in enumerate(self.domains)
            ]
            drawn += [codes[:, -1].astype(float)] * (self.classes.levels is not ONE_CLASS)
            yield assemble(self.domains, self.columns, drawn, self.rules, rng)

    def _cells(self, classes: Integers, rng: np.random.Generator) -> tuple[Codes, Floats]:
        """Draw each row's cells with its class last, and where in each cell it lies."""
        codes = np.empty((len(classes), len(self.domains) + 1), dtype=np.uint16, order="F")
        uniforms, places = spread_evenly(len(classes), len(self.domains), rng), list(self.linked)
        within, knows_classes = uniforms[:, places], len(self.network.margins[-1]) > 1
        codes[:, [*places, -1]] = self.network.sample(classes * knows_classes, within, rng)
        uniforms[:, places] = within
        for place in set(range(len(self.domains))) - set(places):
            codes[:, place] = draw(self.domains[place].shares[None], 0 * classes, uniforms[:, place])
        if self.mixture is not None:
            vectors = self.mixture.vectors(codes[:, -1].astype(np.int64), rng)
            for index, place in enumerate(self.mixed):
                coordinates = vectors[:, np.equal(self.mixture.embedding.owners, index)]
                order = _order_like(
                    codes[:, place] + uniforms[:, place], self.domains[place].n_values, coordinates
                )
                codes[:, place], uniforms[:, place] = codes[order, place], uniforms[order, place]
        return codes, uniforms


def _order_like(positions: Floats, n_values: int, coordinates: Floats) -> Integers:
    """Return the order in which positions rank as a first coordinate does (a copula). A second marks missing ones."""
    is_missing = positions >= n_values
    rows = np.argsort(coordinates[:, 1] if coordinates.shape[1] > 1 else is_missing)
    present = rows[: len(rows) - is_missing.sum()]
    present[:] = present[np.argsort(coordinates[present, 0])]
    order = np.empty(len(rows), dtype=np.int64)
    order[rows] = np.argsort(positions)
    return order
