"""Noisy gradient descent on the logistic loss, with a normal prior on the coefficients.

The answer is the weighted mean of all the gradients, solved for the coefficients, so noise averages out however
many steps are taken. A direction is shrunk by how much noise is left in it. That shrinkage vanishes as epsilon or
the table grows, which leaves the model of the real rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from veilfit import progress
from veilfit.arrays import Floats, Integers
from veilfit.learners.logits import logit_count, logits_of, probabilities
from veilfit.privacy.gradients import Curvature, FactorSums, Gradient
from veilfit.privacy.table import PrivateTable
from veilfit.synthesis.classes import Classes
from veilfit.synthesis.learner.design import SHORTENED, Design, Moments, noise_edge
from veilfit.synthesis.learner.features import Basis
from veilfit.synthesis.learner.tuning import SCHEDULE, SIZES, Stage

_LEVELS = np.geomspace(1e-9, 1e3, 250)[:, None]
_MOST_NEWTON_STEPS = 3.0
"""How far a step may carry with its momentum."""
_CLEAR, _OPPOSED = 3.0, -0.6
"""Successive gradients oppose each other if their squares are so many times the noise's, with a lower cosine."""


@dataclass(frozen=True, eq=False)
class Allowance:
    """Some budget on a table, and about how many rows answer there."""

    table: PrivateTable
    n_rows: float
    rho: float

    def part(self, share: float) -> "Allowance":
        return replace(self, rho=share * self.rho)


@dataclass(frozen=True, eq=False)
class Loss:
    """The rule from a row's scores and class to its factors."""

    offsets: Floats
    clip: float = 1.0
    """Residuals are cut at this part of the longest that the row's probabilities allow. At 1 none is cut."""
    even: bool = False
    """Whether all rows are divided by the longest residual that any could have, as in the plain likelihood."""

    def errors(self, scores: Floats, labels: Integers) -> tuple[Floats, Floats]:
        """Return the residuals, one for each logit, and the length of the longest that any class would give."""
        chances = probabilities(scores + self.offsets)
        errors = (labels[:, None] == np.arange(chances.shape[1])) - chances
        if len(self.offsets) == 1:
            return errors[:, 1:], np.maximum(chances[:, :1], chances[:, 1:])
        return errors, np.sqrt(1 + (chances**2).sum(axis=1) - 2 * chances.min(axis=1))[:, None]

    def residuals(self, scores: Floats, labels: Integers, lengths: Floats) -> Floats:
        """A divisor that does not depend on the row's class keeps the mean at 0 under the true model."""
        errors, longest = self.errors(scores, labels)
        return errors / (self.longest if self.even else self.clip * longest)

    def squares(self, scores: Floats, labels: Integers, lengths: Floats) -> Floats:
        """The mean of each row's squared residual and of what the model expects that to be."""
        errors, _ = self.errors(scores, labels)
        expected = (1 - (probabilities(scores + self.offsets) ** 2).sum(axis=1)) * self.longest**2 / 2
        return ((errors**2).sum(axis=1) + expected)[:, None] / (2 * self.longest**2)

    def spreads(self, scores: Floats, labels: Integers, lengths: Floats) -> Floats:
        """The trace of each row's `variances`, as a part of the most that it can be."""
        chances = probabilities(scores + self.offsets)
        return ((1 - (chances**2).sum(axis=1)) * lengths / (1 - 1 / chances.shape[1]))[:, None]

    def variances(self, scores: Floats, labels: Integers, lengths: Floats) -> Floats:
        """The covariance of each row's residuals, flat, as a part of the largest.

        A shortened row's score moves by its full length, and its gradient by the short one.
        """
        chances = probabilities(scores + self.offsets)[:, -len(self.offsets) :]
        matrices = chances[:, :, None] * (np.eye(len(self.offsets)) - chances[:, None, :])
        return (
            matrices.reshape(len(scores), len(self.offsets) ** 2) * lengths[:, None] / self.largest_variance
        )

    @property
    def largest_variance(self) -> float:
        """In norm."""
        return self.longest**2 / 4

    @property
    def longest(self) -> float:
        return 1.0 if len(self.offsets) == 1 else float(np.sqrt(2))


def constant(scores: Floats, labels: Integers, lengths: Floats) -> Floats:
    return np.ones((len(labels), 1))


@dataclass(frozen=True, eq=False)
class Phase:
    """A run of steps, in the coordinates of its design."""

    design: Design
    mean_point: Floats
    last_point: Floats
    mean_gradient: Floats
    noise: Floats
    """The variance of the noise in each direction's mean gradient."""
    determined: Floats
    """For each direction, how many of its coefficients the answers determine rather than the prior."""


class Descent:
    """The coefficients so far, and what the noisy answers have shown of the features and the loss."""

    def __init__(
        self, table: PrivateTable, basis: Basis, classes: Classes, moments: Moments, variances: Floats
    ):
        self.table, self.basis, self.classes, self.moments = table, basis, classes, moments
        self.variances = variances
        """Each coefficient's prior variance."""
        self.loss = Loss(logits_of(classes.shares))
        self.coefficients = np.zeros((len(variances), logit_count(len(classes.counts))))
        """The intercepts, in the first row, are beside the loss's offsets."""
        self.unexplained = 1.0
        """The Brier score as a part of that of the classes' shares. The loss's curvature falls with it."""
        self._spent, self._steps, self._rate = 0.0, 0, SCHEDULE.rate

    @property
    def _at_start(self) -> Floats:
        """For each logit, the sum of squared residuals of a model that knows only the classes' shares."""
        return (self.classes.counts * (1 - self.classes.shares))[-len(self.loss.offsets) :]

    @property
    def curvatures(self) -> Floats:
        """For each logit, about the slope of the summed factors."""
        longest = (
            self.loss.longest
            if self.loss.even
            else self.loss.errors(0 * self.coefficients[:1], np.zeros(1, int))[1]
        )
        return self._at_start * self.unexplained / np.ravel(longest)

    def design(self, most: int) -> Design:
        return Design.of(self.basis, self.classes.levels, self.moments, np.sqrt(self.variances), most)

    def design_for(self, stage: Stage, whole: float) -> Design:
        """Whiten the directions that gradients at a stage's cost can tell from noise, and from sampling error."""
        design = self.design(min(stage.directions, max(SIZES.answers // len(self.loss.offsets), 1)))
        curvature, count = (
            self.curvatures.mean(),
            (design.variances / (design.variances + _LEVELS)).sum(axis=1),
        )
        noise = count / (stage.share * whole)
        level, faintest = (
            _LEVELS[np.append((_LEVELS[:-1, 0] * curvature**2 > errors[:-1]), True).argmax(), 0]
            for errors in (noise + curvature, noise)
        )
        return design.whitened(SCHEDULE.softness * level, SCHEDULE.faintest * faintest)

    def measure_scatter(self, asked: Allowance, design: Design) -> None:
        """Ask about the dense features' correlations, of rows that may be weighed otherwise than in the gradients."""
        query = Curvature("correlations", design.vectors, np.zeros((len(design.gains), 1)), constant)
        self.moments = self.moments.updated(
            design, asked.table.ask(query, asked.rho), SHORTENED * asked.n_rows
        )

    def measure_curvature(self, design: Design, rho: float) -> None:
        """Ask the same with each row weighted by how unsure the model is of it, as the loss's curvature is."""
        query = Curvature("correlations", design.vectors, self.point_for(design), self.loss.spreads)
        self.moments = self.moments.updated(design, self.table.ask(query, rho), self._spread)

    def would_resolve(self, design: Design, rho: float) -> bool:
        """Tell whether that answer would show a direction with a few times the mean curvature."""
        width = len(design.gains)
        return noise_edge(1 / np.sqrt(2 * rho), width) < SCHEDULE.resolved * self._spread / width

    @property
    def _spread(self) -> float:
        """About the sum of the rows' `spreads`."""
        counts, shares = self.classes.counts, self.classes.shares
        return float(counts @ (1 - shares) / (1 - 1 / len(counts)) * self.unexplained)

    def point_for(self, design: Design) -> Floats:
        """Return the coefficients of the design's vectors."""
        return design.coordinates(self.coefficients) / design.gains[:, None]

    def measure_loss(self, phase: Phase, rho: float) -> None:
        """Measure the loss after a phase. If its estimate clearly overshot, fall back on a point of the steps."""
        design = phase.design
        points = [design.coordinates(self.coefficients), phase.mean_point, phase.last_point]
        rule = partial(_each, self.loss.squares, len(points))
        query = FactorSums("losses", design.vectors, np.hstack(points) / design.gains[:, None], rule)
        answer = self.table.ask(query, rho)
        losses, noise = answer.values * np.sqrt(len(points)), answer.deviation * np.sqrt(len(points))
        if losses.min() < losses[0] - _CLEAR * np.sqrt(2) * noise:
            self.coefficients = design.coefficients(points[losses.argmin()])
        loss = max(losses[losses < losses.min() + _CLEAR * np.sqrt(2) * noise].mean(), 0) + answer.deviation
        self.unexplained = min(loss * self.loss.longest**2 / self._at_start.sum(), 1.0)

    def run(self, design: Design, stage: Stage, whole: float) -> Phase:
        """Spend a stage's share of the `whole`. Later steps get more of it, and more weight, as they are nearer."""
        rho, n_steps = stage.share * whole, stage.steps
        costs = self._steps + 1.0 + np.arange(n_steps)
        costs *= rho / costs.sum()
        gains, clip, spent = design.gains[:, None], self.loss.clip, stage.memory * self._spent
        # The estimate of the curvature sets how noise is averaged. An upper bound on it keeps the steps stable.
        likely = design.variances[:, None] * self.curvatures
        upper = (design.variances + design.shortfall(self.moments))[:, None] / clip
        upper = upper * np.maximum(self.curvatures, self.curvatures.mean())
        if len(self.loss.offsets) > 1:
            upper /= np.sqrt(self.unexplained)  # What is left of the loss gathers in a few pairs of classes.
        noise = 1 / (2 * gains**2)  # Its variance at a rho of 1.

        def ridge(spent: float) -> Floats:
            return 1 / clip + noise / spent / likely

        last = ridge(spent + rho)
        added = design.variances[:, None] * noise * n_steps / (2 * rho) / (upper + last) / (likely + last)
        pace = min(stage.heat / added.mean(axis=1).sum(), _MOST_NEWTON_STEPS)

        point = design.coordinates(self.coefficients)
        mean_point, mean_gradient = point, ridge(spent) * point if spent else 0 * point
        velocity = previous = 0 * point
        self._rate = min(self._rate / SCHEDULE.backoff, SCHEDULE.rate)
        for cost in progress.track(costs, "Training"):
            spent += cost
            weight, shrinkage = cost / spent, ridge(spent)
            # The first is the Kalman gain. Where the noise allows, longer steps outrun a wrong curvature.
            cold, hot = weight / (likely + shrinkage), pace / (upper + shrinkage)
            step = np.minimum(wanted := np.maximum(cold, hot), self._rate / (upper + shrinkage))
            velocity = velocity * np.minimum(1 - step / wanted, SCHEDULE.momentum)
            point = point + velocity
            query = Gradient("gradients", design.vectors, point / gains, self.loss.residuals)
            gradient = self.table.ask(query, cost).values / gains
            if gradient.shape[1] > 1:
                gradient -= gradient.mean(axis=1, keepdims=True)
            mean_point = mean_point + weight * (point - mean_point)
            mean_gradient = mean_gradient + weight * (gradient - mean_gradient)
            gradient -= point * np.where(hot > cold, shrinkage, 1 / clip)
            if _oscillates(gradient, previous, step, noise / cost):
                self._rate, velocity = self._rate * SCHEDULE.backoff, 0 * velocity
                step = step * SCHEDULE.backoff
            move = step * gradient
            move /= max(np.sqrt((design.variances @ move**2).mean()) / SCHEDULE.longest_move, 1)
            point, velocity, previous = point + move, velocity + move, gradient

        self.coefficients = design.coefficients((mean_gradient + likely * mean_point) / (likely + last))
        self._spent, self._steps = spent, self._steps + n_steps
        return Phase(
            design,
            mean_point,
            point,
            mean_gradient,
            noise[:, 0] / spent,
            (likely / (likely + last)).sum(axis=1),
        )

    def centre(self, design: Design, rho: float) -> None:
        """Move the intercepts until the mean risks are the classes' shares. The gradients weigh rows unequally."""
        loss = replace(self.loss, even=True)
        point = self.point_for(design)
        answer = self.table.ask(FactorSums("calibration", design.vectors, point, loss.residuals), rho)
        slopes = self._at_start * self.unexplained / loss.longest
        self.coefficients[0] += (
            answer.values * slopes / (slopes**2 + (answer.deviation / SCHEDULE.drift) ** 2)
        )

    def sharpen(self, design: Design, rho: float) -> None:
        """Scale the logits until the model is as often right as it is sure. Clipped residuals do not see to that."""
        factors = np.geomspace(0.4, 2.0, 6)
        rule = partial(_overconfidence, self.loss.offsets, factors)
        point = self.point_for(design)
        answer = self.table.ask(FactorSums("calibration", design.vectors, point, rule), rho)
        # A line through the answers, with a prior on its root, so that noise alone changes nothing.
        slope, at_one = np.polyfit(np.log(factors), answer.values, 1)
        root = -at_one * slope / (slope**2 + answer.deviation**2) if slope > 0 else 0.0
        self.coefficients *= np.exp(root).clip(factors[0], factors[-1])


def _each(
    rule: Callable[..., Floats], count: int, scores: Floats, labels: Integers, lengths: Floats
) -> Floats:
    """Apply a rule to the scores of each of some points."""
    return np.hstack([rule(part, labels, lengths) for part in np.hsplit(scores, count)]) / np.sqrt(count)


def _oscillates(gradient: Floats, previous: Floats, step: Floats, noise: Floats) -> bool:
    now, before = (step * gradient**2).sum(), (step * previous**2).sum()
    is_opposed = (step * gradient * previous).sum() < _OPPOSED * np.sqrt(now * before)
    return bool(is_opposed and now > before / 2 and now > _CLEAR * (step * noise).sum())


def _overconfidence(
    offsets: Floats, factors: Floats, scores: Floats, labels: Integers, lengths: Floats
) -> Floats:
    chances = [probabilities(factor * scores + offsets) for factor in factors]
    gaps = [each.max(axis=1) - (each.argmax(axis=1) == labels) for each in chances]
    return np.column_stack(gaps) / np.sqrt(len(factors))
