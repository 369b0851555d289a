"""The counts of groups as they were given, before an estimator has matched them to the rows."""

from dataclasses import dataclass
from typing import Any

import pandas as pd


@dataclass(frozen=True, eq=False)
class GroupCounts:
    groups: Any
    """Each row's group id."""
    table: pd.DataFrame
    """Indexed by group id, with a column for each class."""
    are_shares: bool = False
    noise_sd: float = 0.0
    labels: Any = None
    """Those that are known, and None elsewhere."""

    def arguments(self, *, takes_noise: bool) -> dict[str, Any]:
        """Return those of ``fit``. An estimator that takes no noise into account gets the nearest valid shares."""
        table, are_shares = self.table, self.are_shares
        if self.noise_sd and not takes_noise:
            clipped = table.clip(lower=0) + 1e-9
            table, are_shares = clipped.div(clipped.sum(axis=1), axis=0), True
        return {"y": self.labels, "groups": self.groups, "proportions" if are_shares else "counts": table}
