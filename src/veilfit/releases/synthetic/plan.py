"""How the budget is divided, given a noisy count of the rows."""

from dataclasses import dataclass

import numpy as np

from veilfit.releases.synthetic.mechanisms import deviation

T = dict(
    odds=11,
    outline=0.08,
    outline_at=25,
    points=0.22,
    cats=0.12,
    margins=0.27,
    pairs=0.15,
    cell=4,
    per_column=600,
    tau=0.4,
    white=0.3,
    length=0.25,
    own=0.3,
    forget=0.7,
    rounds=4,
    shrink=0.5,
    select=0.015,
    pair_cell=3,
    pair_var=0.5,
    fill=1,
    kpow=0,
    tell=0.18,
    post=0.5,
    kern=0.1,
    together=0.05,
    slope=0.16,
    thin=0.18,
    thin_cells=24,
)
_ALL_CELLS = 2_400


@dataclass(frozen=True)
class Plan:
    rows: float
    rows_deviation: float
    n_columns: int
    """The attributes that are modelled."""
    n_classes: int
    rho: float
    """What is left for them."""

    def share(self, n_columns: int) -> float:
        return n_columns / self.n_columns

    @property
    def most_cells(self) -> int:
        """The most bins or categories that a column keeps."""
        return int(np.clip(_ALL_CELLS // self.n_columns, 16, 256))

    @property
    def cell_rows(self) -> float:
        """The rows that a bin should hold to stand well clear of the noise."""
        noise = deviation(0.2 * self.rho / self.n_columns) * np.sqrt(self.n_classes)
        return max(T["cell"] * noise, self.rows / min(self.most_cells / 2, 48), 10)
