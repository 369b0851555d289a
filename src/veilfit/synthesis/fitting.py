"""From private queries to a generator of rows. Everything here works on noisy answers, and never on rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np
import pandas as pd

from veilfit.privacy.axes import Additive, Codes, Floats, Grid, Integers, Quantity
from veilfit.privacy.table import PrivateTable
from veilfit.synthesis import tuning
from veilfit.synthesis.classes import Classes
from veilfit.synthesis.dates import with_date_orders
from veilfit.synthesis.domain.cells import Domain
from veilfit.synthesis.domain.search import (
    find_domains,
    modelled_columns,
    predictive_axes,
    predictive_columns,
)
from veilfit.synthesis.labels import draw_labels, fit_labels
from veilfit.synthesis.links import link_count, with_links
from veilfit.synthesis.mixture import Mixture, fit_mixture
from veilfit.synthesis.network import Network, margins_by_class
from veilfit.synthesis.rules import assemble, released_columns
from veilfit.synthesis.sampling import class_batches, spread_evenly
from veilfit.tables.schema import Declared, Schema

_MOST_BALANCED = 200


@dataclass(frozen=True, eq=False)
class Generator:
    network: Network
    rules: Mapping[str, Declared]
    modelled: Sequence[int]
    """The places of the columns that may depend on others. The rest are drawn each by itself."""
    labels: Additive | None = None
    """Labels the rows anew. Without it they keep the class for which they were drawn."""
    mixture: Mixture | None = None
    mixed: Sequence[int] = ()
    """The places of the columns whose values are put in the order of the mixture's coordinates."""

    @cached_property
    def columns(self) -> Schema:
        return Schema((*released_columns(self.network.domains, self.rules), self.network.classes.column))

    def batches(self, sizes: Integers, rng: np.random.Generator) -> Iterator[pd.DataFrame]:
        """Draw so many rows of each class."""
        domains = self.network.domains
        for classes in class_batches(sizes, len(self.columns)):
            uniforms = spread_evenly(len(classes), len(domains), rng)
            codes = self.network.sample(classes, uniforms)
            drawn = [domain.draw(codes[:, place], uniforms[:, place]) for place, domain in enumerate(domains)]
            if self.mixture is not None:
                vectors, owners = self.mixture.vectors(classes, rng), np.array(self.mixture.embedding.owners)
                for index, place in enumerate(self.mixed):
                    drawn[place] = _ranked_like(drawn[place], vectors[:, owners == index])
            labels = (
                classes
                if self.labels is None
                else draw_labels(self.labels, codes, self._features(codes), rng)
            )
            yield assemble(domains, self.columns, [*drawn, labels.astype(float)], self.rules, rng)

    def _features(self, codes: Codes) -> Floats:
        """Return the rank of each ordered column, and indicators of other cells, as far as they are cheap."""
        tables = []
        for domain in self.network.domains:
            shares, n = domain.shares, domain.n_ordered
            ranks = np.append(shares[:n].cumsum() - shares[:n] / 2 - shares[:n].sum() / 2, 0 * shares[n:])
            common = [cell for cell in range(max(n, 1), len(shares)) if shares[cell] > 0.03]
            tables.append(
                np.column_stack([3 * ranks, 2 * (np.eye(len(shares)) - shares)[:, common]])[:, int(n < 2) :]
            )
        places = [place for place in self.modelled if tables[place].size]
        widths = np.cumsum([tables[place].shape[1] for place in places])
        places = places[: np.searchsorted(widths, _MOST_BALANCED, side="right")]
        return np.hstack([codes[:, :0], *(tables[place][codes[:, place]] for place in places)])


def _ranked_like(values: Floats, coordinates: Floats) -> Floats:
    """Reorder values to rank as a first coordinate does (a copula). A second says which rows have none."""
    present = np.sort(values[~np.isnan(values)])
    rows = (
        np.argsort(coordinates[:, 1])[: len(present)]
        if coordinates.shape[1] > 1
        else np.flatnonzero(~np.isnan(values))
    )
    ranked = np.full(len(values), np.nan)
    ranked[rows[np.argsort(coordinates[rows, 0])]] = present
    return ranked


def fit(
    queries: PrivateTable,
    schema: Schema,
    declared: Mapping[str, Declared],
    classes: Classes,
    rng: np.random.Generator,
) -> Generator:
    """Spend the rest of the budget, in the way that suits the columns' types and the classes' noisy sizes."""
    rules, quantities = with_date_orders(queries, schema, declared, classes)
    modelled = modelled_columns(queries, quantities, classes, tuning.MOST_MODELLED)
    if _has_few_cases(queries, classes, len(modelled)):
        network, labels = _fit_by_sides(queries, quantities, modelled, declared, classes, rng)
        return Generator(network, rules, modelled, labels)
    numeric = [place for place in modelled if quantities[place].column.kind not in ("category", "boolean")]
    strength = np.sort(classes.counts)[-2] * np.sqrt(queries.left)
    by_class_is_clear = strength > tuning.BY_CLASS_STRENGTH * np.sqrt(len(modelled))
    is_numeric = len(numeric) >= max(tuning.MIXTURE_COLUMNS, tuning.MIXTURE_NUMERIC * len(modelled))
    with_mixture = is_numeric and (by_class_is_clear or not classes.is_lopsided)
    shares = tuning.COMMON_CLASSES if by_class_is_clear else tuning.RARE_CLASS
    if len(classes.counts) > tuning.MOST_RELABELLED_CLASSES:
        shares = tuning.MANY_CLASSES
    rho = (tuning.MIXTURE_DOMAINS if with_mixture else shares.domains) * queries.left
    domains = find_domains(queries, quantities, modelled, declared, classes, rho)
    if with_mixture:
        network, mixture = _fit_with_mixture(queries, domains, modelled, numeric, classes, rng)
        return Generator(network, rules, modelled, mixture=mixture, mixed=numeric)
    network, labels = _fit_with_links(queries, domains, modelled, classes, shares, strength, rng)
    return Generator(network, rules, modelled, labels)


def _fit_with_mixture(
    queries: PrivateTable,
    domains: Sequence[Domain],
    modelled: Sequence[int],
    numeric: Sequence[int],
    classes: Classes,
    rng: np.random.Generator,
) -> tuple[Network, Mixture]:
    """Model the numeric columns together, and each of the others by class."""
    others = [place for place in modelled if place not in numeric]
    margins, _ = margins_by_class(
        queries, domains, others, classes, len(others) / len(modelled) * queries.left
    )
    mixture = fit_mixture(queries, [domains[place] for place in numeric], classes, queries.left, rng)
    return Network.of(domains, classes, margins), mixture


def _fit_with_links(
    queries: PrivateTable,
    domains: Sequence[Domain],
    modelled: Sequence[int],
    classes: Classes,
    shares: tuning.Shares,
    strength: float,
    rng: np.random.Generator,
) -> tuple[Network, Additive | None]:
    """Link the columns in a network, and then model the label, unless the classes are too many."""
    varied = [place for place in modelled if len(domains[place].shares) > 1]
    predictors = varied if shares.by_class else _predictors(queries, domains, varied, classes, strength)
    by_class = (
        shares.by_class if link_count(classes.n_rows, len(varied), queries.left) or shares.links < 1 else 1
    )
    margins, noise = margins_by_class(queries, domains, varied, classes, by_class * queries.left)
    network = Network.of(domains, classes, margins)
    network = with_links(queries, network, varied, predictors, shares.links * queries.left, rng)
    if shares is tuning.MANY_CLASSES or not predictors:
        return network, None
    return network, fit_labels(queries, network, predictors, noise, rng, rare=classes.is_lopsided)


def _has_few_cases(queries: PrivateTable, classes: Classes, n_columns: int) -> bool:
    """Tell whether the rows should be divided into sides. People are not, since one may have rows on both."""
    cases, rho = classes.n_rows - classes.counts.max(), queries.left / n_columns
    few = cases < min(tuning.RARE * classes.counts.max(), tuning.FEW_CASES_STRENGTH / np.sqrt(rho))
    by_row = queries.guarantee.unit == "row"
    return bool(few and by_row and len(classes.counts) <= tuning.MOST_RELABELLED_CLASSES)


def _fit_by_sides(
    queries: PrivateTable,
    quantities: Sequence[Quantity],
    modelled: Sequence[int],
    declared: Mapping[str, Declared],
    classes: Classes,
    rng: np.random.Generator,
) -> tuple[Network, Additive | None]:
    """Ask the largest class about the attributes, and ask few cases only how they differ from it.

    As in a case-control study, giving the controls less weight changes only the label model's intercept.
    """
    largest, weight, one = int(classes.counts.argmax()), tuning.CONTROL_WEIGHT, Fraction(1)
    of_controls, of_cases = queries.divided(classes.levels, largest, (one, Fraction(0)), (weight, one))
    controls = replace(classes, counts=classes.shares * classes.counts[largest])
    factors = np.where(np.arange(len(classes.counts)) == largest, float(weight), 1)
    weighted, cases = replace(classes, counts=classes.counts * factors), np.sort(classes.counts)[-2]

    def spare() -> float:
        """Return what the controls can spend, beside their part in the questions about the label."""
        return of_controls.left - float(weight**2) * of_cases.left

    count = round(tuning.FEW_CASES_PREDICTORS * cases * np.sqrt(queries.left) / tuning.PREDICTOR_STRENGTH)
    count, rho = min(max(count, 2), len(modelled)), tuning.PREDICTOR_CHOICE * queries.left
    ranked = predictive_columns(of_cases, [quantities[place] for place in modelled], weighted, count, rho)
    chosen = [modelled[place] for place in ranked]
    best = chosen[: tuning.BEST_PREDICTORS]
    rest, found = [place for place in range(len(quantities)) if place not in best], dict[int, Domain]()

    def find(asked: PrivateTable, places: list[int], rows: Classes, rho: float) -> None:
        own, part = [quantities[place] for place in places], len(places) / len(quantities)
        among = [index for index, place in enumerate(places) if place in modelled] or range(len(places))
        found.update(zip(places, find_domains(asked, own, among, declared, rows, rho, part), strict=True))

    find(queries, best, classes, tuning.BEST_DOMAINS.cost(cases / np.sqrt(len(best)), queries.left))
    if rest:
        find(of_controls, rest, controls, tuning.FEW_CASES_DOMAINS * spare())
    domains = [found[place] for place in range(len(quantities))]
    varied = [place for place in modelled if len(domains[place].shares) > 1]
    predictors, labels = sorted(set(chosen) & set(varied)), None
    network = Network.of(domains, controls, [domain.shares[:, None] for domain in domains])
    network = with_links(of_controls, network, varied, predictors, spare(), rng)
    if predictors:
        labels = fit_labels(of_cases, replace(network, classes=weighted), predictors, None, rng, rare=True)
    return replace(network, classes=classes), labels


def _predictors(
    queries: PrivateTable, domains: Sequence[Domain], places: list[int], classes: Classes, strength: float
) -> list[int]:
    """Choose the few columns that a rare class can be asked about."""
    count = max(round(strength / tuning.PREDICTOR_STRENGTH), 2)
    if 1.5 * count >= len(places):
        return places
    grid = Grid(tuple(domains[place].axis for place in places), classes.levels)
    n_ordered, rho = [domains[place].n_ordered for place in places], tuning.PREDICTOR_CHOICE * queries.left
    return sorted(places[p] for p in predictive_axes(queries, grid, n_ordered, classes, count, rho))
