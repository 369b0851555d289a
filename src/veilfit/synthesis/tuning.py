"""The tuned numbers of `synthetic` and `pca --epsilon`. No guarantee rests on any of them.

A share is of the rho that is left when its step begins. A table's *strength* is its rows times the square root of
rho: about its size over the noise that one question would get from the whole budget.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Wanted:
    """A step that asks for noise of some part of the rows, within limits on its share."""

    noise: float
    least: float
    most: float

    def cost(self, rows: float, rho: float) -> float:
        """Return the cost of Gaussian noise of that size, out of `rho`."""
        return min(max(0.5 / (self.noise * max(rows, 1)) ** 2, self.least * rho), self.most * rho)


# Counting the classes.
CLASS_COUNTS = Wanted(1 / 100, 0.008, 0.05)
RARE_CLASS_COUNT = Wanted(1 / 10, 0.0, 0.07)
WORTH_RECOUNTING = 1.3
"""The classes are counted again if that makes the count so many times as precise."""
RARE = 0.15
"""A class is rare if it has less than this part of the rows of the largest."""

DATE_ORDER = Wanted(1 / 150, 0.002, 0.08)

# The Gaussian mixture of wide numeric tables, and of `pca --epsilon`.
MOST_SCORED, SCORE_DOMAINS = 400, 0.2
"""The most columns that `pca` models, and the share that their domains get."""
RANK_WEIGHT = 0.5
"""How far a number's place on its scale follows its rank rather than its value."""
MEANS, SCATTER, CLUSTERS = 0.1, 0.2, 0.45
"""Shares of the mixture's whole budget. The classes' covariances take the rest."""
RARE_MEANS = 0.55
"""The means' share if all classes but one are rare. The other shares shrink alike."""
MOST_COMPONENTS, BETWEEN_WEIGHT = 30, 4.0
"""In the choice of axes, variance between classes counts so many times as much as that within them."""
MOST_CLUSTERS, CLUSTER_STRENGTH = 4, 3.0
"""A class is split while each cluster has this strength for each root of a dimension."""
LLOYD_ROUNDS = (1.0, 1.0, 2.5)
"""What each move of the clusters' centres costs, beside the others."""
RADIUS, SPREAD = 0.9, 1.2
"""Where offsets are clipped, in root mean square lengths; and how much wider new ones are drawn, to undo that."""
