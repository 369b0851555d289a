"""The private learner's tuned numbers. No guarantee rests on any of them.

They were chosen on validation rows within the training parts of Adult, magic, nafld, nhanes, the two tables of
digits and the two sparse tables. A table's *strength* is its rows outside the largest class, times the root of rho.
"""

from dataclasses import dataclass
from fractions import Fraction


@dataclass(frozen=True)
class Parts:
    additive: float
    """The variance of all the columns' effects together."""
    kernel: float
    whitening: float
    """Of the kernel's axes. With many classes, those along which rows vary most are those between the classes."""


@dataclass(frozen=True)
class Prior:
    """What is expected of the logits before any answer. Variances are in logits squared."""

    two_classes: Parts = Parts(additive=1.0, kernel=0.7, whitening=0.6)
    more_classes: Parts = Parts(additive=0.4, kernel=3.5, whitening=0.0)
    kernel_strength: float = 300.0
    """With less strength, the kernel's variance is smaller in proportion."""
    intercept: float = 1.0
    sparse: float = 5.0
    """Of one slope in a row of length 1."""
    trend: float = 8.0
    """Within a column: the variance of the difference between its ends, beside that of the next three parts."""
    bend: float = 0.5
    jitter: float = 0.02
    """Of a single knot."""
    broad_shapes: int = 4
    """A curve's further shapes are its detail, whose variance is estimated apart."""
    level: float = 1.0
    """Of a category, or of a missing value."""
    rank_decay: float = 0.5
    """Among columns that were chosen in turn, the variance falls as this power of a column's turn."""
    reach: float = 0.3
    """The part of a column's range over which a curve bends little."""
    rank_weight: float = 0.6
    """How far a number's place in its column follows its rank rather than its value."""
    bandwidth: float = 4.0
    widest_band: float = 1.0
    """The variance of a kernel feature's angle is the first over the root of the columns, up to the second."""
    least_axis: float = 0.03
    """The part of the mean variance below which an axis is stretched no further."""
    level_distance: float = 0.5
    """How far a category lies from the others in the kernel, where a number's range is 1."""
    firmness: float = 2.0
    """How many well-measured coefficients a part's expected variance is worth, when it is estimated anew."""


@dataclass(frozen=True)
class Sizes:
    """Limits on the work. The noise for one number takes longer than a pass over ten thousand."""

    columns: int = 150
    shapes: int = 500
    """The additive features of all columns together."""
    angles: int = 200
    scattered: int = 80
    """Of the dense features, the most directions whose correlations are measured."""
    slopes: int = 3_000
    answers: int = 6_000
    """The most numbers in a gradient, over all classes."""
    simulated_rows: int = 3_000
    coefficients: int = 500
    """The most that `logistic` estimates."""


@dataclass(frozen=True)
class Stage:
    share: float
    steps: int
    heat: float
    """The variance that noise may add to a step's logits. More of it converges faster, and bends the gradients."""
    memory: float = 0.7
    """What the earlier stages keep of their weight."""
    directions: int = 400
    """Of the dense features, the most that a gradient is asked about."""


@dataclass(frozen=True)
class Schedule:
    """How the budget is spent. Between stages, the variances are estimated anew and the noise is reshaped."""

    thin: tuple[Stage, ...] = (Stage(1.0, 5, 0.0),)
    """With little strength, a part of the budget would say nothing about the variances."""
    usual: tuple[Stage, ...] = (
        Stage(0.12, 10, 0.8, directions=160),
        Stage(0.25, 8, 0.6, directions=200),
        Stage(0.63, 14, 0.3, directions=320),
    )
    ample: tuple[Stage, ...] = (
        Stage(0.08, 10, 0.8, directions=200),
        Stage(0.12, 8, 0.6),
        Stage(0.2, 8, 0.6),
        Stage(0.6, 16, 0.3),
    )
    usual_strengths: tuple[float, float] = (50.0, 5_000.0)

    correlations: float = 0.07
    ranks: float = 0.6
    """The part of that which is for the columns' ranks. The rest is for the features'."""
    loss: float = 0.004
    curvature: float = 0.03
    resolved: float = 5.0
    """The curvature is measured between stages if its noise is below so many times its mean."""
    temperature: float = 0.02
    intercepts: float = 0.02
    drift: float = 0.25
    """About how far the intercepts are off before they are measured by themselves."""

    softness: float = 0.8
    """Directions with this many times the variance that the noise lets through are whitened."""
    faintest: float = 0.07
    """Directions with less than this part of that variance are left out."""
    longest_move: float = 1.0
    """Of a step, as the root mean square change in a logit."""
    rate: float = 0.8
    """The largest step, in Newton steps."""
    sparse_margin: float = 1.5
    """On the bound that Gershgorin's circles give for how far sparse columns act together."""
    momentum: float = 0.8
    backoff: float = 0.6
    """What the step is multiplied by when successive gradients clearly oppose each other."""
    least_clip: float = 0.1
    unclipped_strength: float = 40_000.0
    """With many classes, residuals are cut at the part of the loss that is left, and less as strength grows."""

    def stages(self, strength: float) -> tuple[Stage, ...]:
        low, high = self.usual_strengths
        return self.thin if strength < low else self.usual if strength < high else self.ample


@dataclass(frozen=True)
class Budget:
    """What `train` spends before the first gradient, in shares of what is left."""

    least_domains: float = 0.05
    most_domains: float = 0.22
    domain_noise: float = 0.015
    """The noise that the domains aim for in a column's counts, as a part of the rows."""
    hidden_by_noise: float = 4.0
    most_hidden: float = 0.06
    """A domain may miss so many standard deviations of rows, up to this share of them."""
    sparse_columns: float = 0.08
    rare: float = 0.15
    few_cases: float = 15.0
    """With cases so rare, and less strength for each root of a column, only controls are asked about attributes."""
    control_weight: Fraction = Fraction(1, 4)
    control_domains: float = 0.6
    """What the domains then get of that class's spare budget. The correlations get the rest."""


@dataclass(frozen=True)
class Intervals:
    """For `logistic`. The curvature at the answer gets what these shares of the budget leave."""

    scatters: tuple[float, ...] = (0.015, 0.02, 0.02)
    warm_up: Stage = Stage(0.05, 16, 0.3, memory=0)
    """It runs before the next two questions, and again after them."""
    loss: float = 0.005
    reshaping: float = 0.04
    gradients: Stage = Stage(0.59, 30, 0.05, memory=0)
    level: float = 0.3
    """Directions are whitened down to this part of the variance at which the rows outweigh the prior."""
    prior: float = 2.5
    """The standard deviation of a category's effect, or of a number's over twice its own."""
    wider: float = 3.0
    """How many times as wide the prior behind the intervals is."""
    misfit: float = 1.25
    """A margin on the sampling variance, since no model is exactly right, and the rows' weights then matter."""
    bend: float = 0.15
    long_tail: float = 1.5
    """The part of a number's slope by which the rows' weights may move it, from this skewness on."""
    uninformed: float = 0.3
    """A coefficient that keeps more than this part of that prior's variance has no bounds worth giving."""
    least_variance: float = 0.005
    """What a term's variance is taken to be at least, since a domain may miss rare values."""
    radius: float = 1.47
    widest_radius: float = 3.0
    """Beyond these many root mean square lengths, a row is shortened."""
    clear_signal: float = 10.0
    radius_growth: float = 0.3
    """The radius grows as this power of the sampling variance over the noise's, once that is clear."""
    margin: float = 0.5
    """The standard deviations of noise that are taken off the measured curvature."""


PRIOR, SIZES, SCHEDULE, BUDGET, INTERVALS = Prior(), Sizes(), Schedule(), Budget(), Intervals()
