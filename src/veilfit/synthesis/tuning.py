"""The tuned numbers of `synthetic` and `pca --epsilon`. No guarantee rests on any of them.

A share is of the rho that is left when its step begins. A table's *strength* is its rows times the square root of
rho: about its size over the noise that one question would get from the whole budget.
"""

from dataclasses import dataclass
from fractions import Fraction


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

# Finding a column's domain. These shares are of that column's own part.
CATEGORY_WEIGHT = 0.75
"""What a column of categories gets beside a column of numbers."""
CATEGORY_NAMES = Wanted(1 / 24, 0.1, 0.6)
CATEGORY_COUNTS = 0.25
MAGNITUDES = Wanted(1 / 32, 0.15, 0.55)
PRECISION = Wanted(1 / 20, 0.02, 0.12)
FREQUENT_NUMBERS, FREQUENT_ROWS = 0.2, 1 / 10
"""Numbers that many rows share are looked for if this share can find one that this part of the rows hold."""
MOST_BINS, MOST_CATEGORIES = 32, 1_000
"""About how many intervals a column gets, beside single values; and the most categories that are modelled."""
DATE_ORDER = Wanted(1 / 150, 0.002, 0.08)

# Choosing among too many columns.
COLUMN_STRENGTH = 24.0
"""A table can model (its strength over this) squared columns."""
MOST_MODELLED, MOST_SCORED = 150, 400
"""The most columns that `synthetic` models, and that `pca` does."""
LEAST_STRENGTH_TO_CHOOSE = 15.0
COLUMN_LEAD = 0.4
"""A column worth choosing is expected to get this part of the cases more right than a useless one."""
COLUMN_CHOICE, OTHER_COLUMNS = 0.2, 0.25


@dataclass(frozen=True)
class Shares:
    """How `synthetic` divides the budget. The label model takes what the others leave."""

    domains: float
    by_class: float
    links: float


COMMON_CLASSES = Shares(domains=0.24, by_class=0.35, links=0.45)
RARE_CLASS = Shares(domains=0.62, by_class=0.0, links=0.14)
MANY_CLASSES = Shares(domains=0.25, by_class=0.6, links=1.0)
BY_CLASS_STRENGTH = 25.0
"""Every column is counted by class if the second largest class has this strength for each root of a column."""
FEW_CASES_STRENGTH = 7.0
"""With less strength than this for each root of a column, cases are too few to shape most columns' histograms.

Those and the links are then asked of the largest class alone, and the cases keep their budget for the label.
"""
FEW_CASES_DOMAINS = 0.88
"""What the domains then get of the largest class's budget, beside the links."""
FEW_CASES_PREDICTORS = 1.3
"""How many times as many columns the label can then rest on."""
BEST_PREDICTORS, BEST_DOMAINS = 2, Wanted(1 / 6, 0.0, 0.25)
"""So many of those columns get their domains from all the rows, since the cases may have values of their own."""
CONTROL_WEIGHT = Fraction(1, 4)
"""What a row of the largest class then weighs in questions about the label. It pays the square."""
PREDICTOR_STRENGTH, PREDICTOR_CHOICE = 4.0, 0.33
"""Otherwise the label rests on one column for each so much of that strength, chosen with this share."""
RARE_EFFECT, EFFECT = 1.5, 3.0
"""About how many logits all those columns together are expected to move a rare label, and another."""
STEP_STRENGTH = 200.0
"""The strength from which the length of each Newton step is chosen privately."""
MOST_RELABELLED_CLASSES = 30

# Choosing and measuring links between columns.
LINK_CHOICE = 0.2
LINK_STRENGTH, LINKS_PER_COLUMN = 32.0, 2.0
"""(The strength of the links' budget over this) squared links are measured, up to so many for each column."""
FAVOURED_LINKS = 1.5
"""For each column that the label rests on, so many links among those columns are measured first."""
MOST_LINKED, MOST_LINK_ROUNDS = 60, 8
MOST_GROUPS, MOST_CATEGORY_GROUPS = 17, 64
COARSE_LINK, FINE_LINK = 6.0, 0.5
"""The mean count of a cell, in standard deviations of noise, at the two levels at which a link is offered."""
MOST_MODEL_CELLS = 150_000
NOISE_PENALTY = 0.5
"""How much of the noise that a table would get is taken off its error when links are chosen."""

# The Gaussian mixture of wide numeric tables, and of `pca --epsilon`.
MIXTURE_COLUMNS, MIXTURE_NUMERIC = 12, 0.8
"""`synthetic` uses the mixture for a table with this many numeric columns, if they are this part of them all."""
MIXTURE_DOMAINS, SCORE_DOMAINS = 0.28, 0.2
"""What the domains get before a mixture: in `synthetic`, which releases their values, and in `pca`."""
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
