"""What the methods share that draw new rows under differential privacy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from veilfit.errors import counted, listing, warn
from veilfit.privacy.axes import Integers
from veilfit.privacy.guarantee import Guarantee, Unit, differential_privacy
from veilfit.privacy.reading import open_private
from veilfit.privacy.table import PrivateTable
from veilfit.releases.method import Method, check_option, unit_of
from veilfit.synthesis.classes import Classes
from veilfit.synthesis.domain.cells import Domain
from veilfit.synthesis.sampling import whole_shares

if TYPE_CHECKING:
    from veilfit.tables.source import Source

_MOST_ROWS = 100_000_000
_ROUGH_COUNT = 0.2
"""The noise in a class's count, as a part of it, from which the owner is warned."""
_THIN = 100.0
"""The strength, for each root of an attribute and a class, below which accuracy falls clearly."""


@dataclass(frozen=True)
class NewRows(Method):
    trials: ClassVar[tuple[Mapping[str, Any], ...]] = ({"epsilon": 1.0}, {"epsilon": 3.0}, {"epsilon": 0.3})
    terms: ClassVar[str]
    most_attributes: ClassVar[int]

    epsilon: float = 1.0
    delta: float = 1e-6
    rows: int | None = None

    def __post_init__(self) -> None:
        check_option("epsilon", self.epsilon, 0.001, 1000)
        check_option("delta", self.delta, 1e-12, 0.01)
        if self.rows is not None:
            check_option("rows", self.rows, 1, _MOST_ROWS, whole=True)

    def promise(self, unit: Unit) -> Guarantee:
        return differential_privacy(self.epsilon, self.delta, unit, self.terms)

    def read(self, source: "Source", label: str | None) -> PrivateTable:
        return open_private(source, label, self.promise(unit_of(source)), self.most_attributes)

    def class_sizes(self, classes: Classes) -> Integers:
        """Return how many rows of each class to release."""
        # At a tiny epsilon the count may be all noise, and huge.
        count = classes.n_rows if classes.n_rows > 4 * classes.noise * np.sqrt(len(classes.counts)) else 0
        total = self.rows or max(round(count or min(classes.n_rows, 1_000)), 10 * len(classes.counts))
        floor = int(total >= len(classes.counts))
        return floor + whole_shares(classes.shares, total - floor * len(classes.counts))

    def warn_of_size(self, table: PrivateTable, classes: Classes, modelled: Sequence[Domain]) -> None:
        """Tell the owner what to expect of a table that is small for epsilon."""
        n_attributes = len(table.schema)
        units = "rows" if table.guarantee.unit == "row" else "people"
        size = f"about {classes.n_rows:,.0f} {units} and {counted(n_attributes, 'attribute')}"
        expect = (
            "Expect lower accuracy than on the table itself, varying from run to run. More rows, fewer columns, a "
            "larger --epsilon or bounds in --schema would help."
        )
        if len(modelled) < n_attributes:
            kept = listing(domain.column.name for domain in modelled)
            warn(
                f"A table of {size} is too small or too wide for epsilon {self.epsilon:g}, so the release keeps how "
                f"{'the label depends on' if table.label else 'columns go together for'} {kept} only. {expect}"
            )
        elif classes.n_rows * np.sqrt(table.rho / n_attributes / len(classes.counts)) < _THIN:
            warn(f"A table of {size} is small for epsilon {self.epsilon:g}, so values are coarse. {expect}")
        if table.label and (rough := int((classes.noise > _ROUGH_COUNT * classes.counts).sum())):
            label = table.label.name
            warn(
                f'Too few rows have {rough} of the classes of "{label}" for epsilon {self.epsilon:g}. Their number in '
                "the release is rough, and a model will learn little about them. A larger --epsilon would help."
            )
