"""What the division of the budget among the columns rests on. All of it is noisy or public."""

from dataclasses import dataclass

import numpy as np

from veilfit.privacy.mechanisms import deviation

_ALL_CELLS = 2_400


@dataclass(frozen=True)
class Plan:
    rows: float
    rows_deviation: float
    n_columns: int
    """The attributes that are modelled."""
    n_classes: int
    rho: float
    """Each one's part of what is left of the budget."""

    @property
    def most_cells(self) -> int:
        """The most bins or categories that a column keeps."""
        return int(np.clip(_ALL_CELLS // self.n_columns, 16, 256))

    @property
    def cell_rows(self) -> float:
        """The rows that a bin should hold to stand well clear of the noise in its counts by class."""
        noise = deviation(0.2 * self.rho) * np.sqrt(self.n_classes)
        return max(4 * noise, self.rows / min(self.most_cells / 2, 48), 10)
