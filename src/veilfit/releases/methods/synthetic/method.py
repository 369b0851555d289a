"""The `synthetic` method: its options, and what it tells the owner and the analyst."""

from dataclasses import dataclass, replace

import numpy as np

from veilfit.errors import counted, listing, warn
from veilfit.privacy.accountant import Accountant
from veilfit.privacy.guarantee import Guarantee
from veilfit.privacy.queries import Ledger
from veilfit.releases import forms
from veilfit.releases.method import Method, Protected, check_option
from veilfit.releases.methods.synthetic.fitting import Generator, fit
from veilfit.tables import limits
from veilfit.tables.dataset import Dataset
from veilfit.tables.schema import Column, Declared, Kind, Schema

MOST_COLUMNS = 1_000
_WIDER: dict[Kind, Kind] = {"integer": "number", "date": "datetime"}
_THIN = 10_000
"""Rows squared times rho, for each attribute and class, below which accuracy falls clearly."""


@dataclass(frozen=True)
class Synthetic(Method):
    name = "synthetic"
    form = forms.NEW_ROWS
    trials = ({"epsilon": 1.0}, {"epsilon": 3.0}, {"epsilon": 0.3})

    epsilon: float = 1.0
    delta: float = 1e-6
    rows: int | None = None

    def __post_init__(self) -> None:
        check_option("epsilon", self.epsilon, 0.001, 1000)
        check_option("delta", self.delta, 1e-12, 0.01)
        if self.rows is not None:
            check_option("rows", self.rows, 1, whole=True)

    def protect(self, dataset: Dataset, rng: np.random.Generator) -> Protected:
        remedy = "Keep the columns that matter with --drop, or use another method."
        limits.check(
            len(dataset.schema), MOST_COLUMNS, "For --method synthetic, the table", "attributes", remedy
        )
        if dataset.source.omits_zeros:
            warn(
                "An svmlight file's columns run to the largest index in any row, and the release shows them. To hide "
                "that, pass a matrix of fixed width in Python."
            )
        public, undeclared = public_view(dataset)
        ledger = Ledger(public, Accountant(self._guarantee()))
        generator = fit(ledger, public.schema, public.target, undeclared, rng)
        # At a tiny epsilon the count may be all noise, and huge.
        count = generator.n_rows if generator.n_rows**2 * ledger.rho > 2_000 else min(generator.n_rows, 1_000)
        n_rows = self.rows or max(round(count), 10 * len(generator.network.shares))
        order = public.columns.names
        schema = Schema(tuple(generator.columns[name] for name in public.schema.names))
        return Protected(
            rows=(frame[order] for frame in generator.batches(n_rows, rng)),
            n_rows=n_rows,
            schema=schema,
            label=generator.label,
            guarantee=self._guarantee(),
            key_schema=_as_declared(public),
            details=ledger.accountant.details()
            | {"placeholder_columns": [p.column.name for p in generator.placeholders]},
            notes=self._advise(dataset, generator, ledger.rho),
        )

    def _guarantee(self) -> Guarantee:
        return Guarantee(
            "differential privacy",
            float(self.epsilon),
            float(self.delta),
            terms="These rows are new, and stand for no one. One row is "
            "taken to be one person. Treated as public are the columns' names, whether each holds numbers, dates, "
            "booleans or text, the notation of the file, whatever the owner declared in a schema, and that the table "
            "was accepted. Patterns that hold for many people are not hidden, and the epsilons and deltas of repeated "
            "releases add up.",
        )

    def _advise(self, dataset: Dataset, generator: Generator, rho: float) -> tuple[str, ...]:
        """Warn the owner, and return notes for them. Unlike the release, these rest on the private rows."""
        size = f"{counted(dataset.n_rows, 'row')} and {counted(len(dataset.schema), 'attribute')}"
        if generator.placeholders:
            kept = [domain.column.name for domain in generator.domains]
            warn(
                f"A table of {size} is too small or too wide for epsilon {self.epsilon:g}, so the release models only "
                f"{listing(kept)}. Each other column holds one rough typical value, or is empty. Expect lower accuracy "
                "than on the table itself, varying from run to run. More rows, fewer columns, a larger --epsilon or "
                "a --schema would help."
            )
        elif dataset.n_rows**2 * rho < _THIN * len(dataset.schema) * len(generator.network.shares):
            warn(
                f"A table of {size} is small for epsilon {self.epsilon:g}. Expect coarse values, and lower accuracy "
                "than on the table itself, varying from run to run. More rows, fewer columns, a larger --epsilon or "
                "a --schema would help."
            )
        if self.delta * dataset.n_rows > 1:
            warn(
                f"--delta should be well below one over the number of rows, which is {1 / dataset.n_rows:.1g} here."
            )
        if (lost := len(dataset.target.categories or ()) - len(generator.label.categories or ())) > 0:
            warn(
                f'The release lacks {lost} of the classes of "{dataset.target.name}", which too few rows have to be '
                "named privately. A model will never predict them. To keep them, list the classes in --schema."
            )
        rare = [
            domain.column.name
            for domain in generator.domains
            if len(domain.column.categories or ()) < len(dataset.schema[domain.column.name].categories or ())
        ]
        return (f"Categories that few rows have are left out of {listing(rare)}.",) if rare else ()


def public_view(dataset: Dataset) -> tuple[Dataset, set[str]]:
    """Return the rows under a schema that one person's value cannot narrow, and the columns that it widens.

    A single 2.5 makes a column of integers one of numbers, so unless the type is declared, it is asked privately.
    """
    public = dataset.public()
    undeclared = {
        column.name
        for column in public.schema
        if column.kind not in ("category", "boolean")
        and dataset.source.declared.get(column.name, Declared()).kind is None
    }

    def widened(column: Column) -> Column:
        kind = _WIDER.get(column.kind, column.kind) if column.name in undeclared else column.kind
        return replace(column, kind=kind, sparse=False)

    label = (
        replace(public.target, coded_as="number")
        if public.target.coded_as == "integer" and public.target.categories is None
        else public.target
    )
    return replace(public, schema=Schema(tuple(map(widened, public.schema))), label=label), undeclared


def _as_declared(public: Dataset) -> Schema:
    """Return the columns for the key. A decimal mark or an order of dates may have been inferred from one cell."""
    known = [public.source.declared.get(name, Declared()) for name in public.schema.names]
    pairs = zip(public.schema, known, strict=True)
    return Schema(
        tuple(replace(column, decimal=own.decimal, day_first=own.day_first) for column, own in pairs)
    )
