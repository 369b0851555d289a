"""Attacks on scores: an affine function of each encoded row, perhaps with noise."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from veilfit.leakage.alignment import align, are_principal
from veilfit.leakage.evidence import Check, Disclosure, Estimate, Evidence, Gap, Links, Subject, Threat
from veilfit.leakage.linear import Affine, Codec, deviations, regress
from veilfit.leakage.people import Integers, Panel, People
from veilfit.leakage.search import nearest_points
from veilfit.leakage.statistics import Floats, Rates
from veilfit.releases.forms import RowMap
from veilfit.releases.methods.scores import ScoreMap
from veilfit.tables.features.encoding import Encoding

KNOWN_ROWS = (10, 100, 1_000)
MOST_WIDTH = 2_500
"""The attacks decompose matrices as wide as the encoded table."""

_MOST_TARGETS, _MOST_POPULATION = 1_500, 6_000
_FEWEST_ROWS, _CROWD = 3, 1_000


@dataclass(frozen=True, eq=False)
class _Scores:
    panel: Panel
    codec: Codec
    points: Floats
    labels: Integers
    noise: float
    own: Floats | None
    """Each member's released row, where the key tells which it is."""
    rarity: Floats | None = None

    def estimate(
        self,
        threat: Threat,
        decoder: Affine,
        place: Callable[[Floats], Floats] | None,
        known: int | None = None,
    ) -> Estimate:
        """Read every row with `decoder`, and look for each target where `place` expects their scores."""
        own = None if self.own is None else self.codec.decode(decoder, self.own)
        if place is None:
            return Estimate(threat, self.panel, own, known_rows=known)
        expected = place(self.codec.encode(self.panel.targets.values))
        found, distances = nearest_points(self.points, expected, self.rarity)
        # Where own rows can be read, inferring from others' adds little, so only the strongest threat tries.
        rows = self.codec.decode(decoder, self.points) if own is None or threat == "key" else None
        return Estimate(
            threat, self.panel, own, rows, Links(-distances, self.labels[found]), known_rows=known
        )


def holds(points: Floats, expected: Floats, noise: float) -> bool:
    """Tell whether members with the `expected` scores are among the points. Under noise there is no telling."""
    size = float(points.var(axis=0).sum())
    return bool(noise) or bool(np.median(nearest_points(points, expected[:200])[1]) <= 1e-9 * size)


def attack_scores(subject: Subject, panel: Panel, rng: np.random.Generator) -> Iterator[Evidence]:
    """Undo the map with the key, with some known rows, and with only other people's rows."""
    assert subject.release is not None
    yield Disclosure("label", "It publishes each person's label beside their scores.")
    panel, labels = panel.limited(_MOST_TARGETS), panel.label.codes(subject.table)
    # A member's row shows their label as it is. The control shows what a stranger's row would tell.
    strangers = rng.choice(labels, len(panel.control)) == panel.control.labels
    outcome = Rates.of(np.isin(panel.members.labels, labels), strangers)
    yield Check("release_only", "label", panel.label.name, "read from own row", outcome)

    mapping = subject.mapping if isinstance(subject.mapping, ScoreMap) else None
    encoding = mapping.encoding if mapping else Encoding.of(panel.schema, panel.frame(panel.targets))
    if encoding.width > MOST_WIDTH:
        yield Gap(f"The attacks on scores take up to {MOST_WIDTH:,} encoded columns, not {encoding.width:,}.")
        return
    points = subject.table[subject.release.manifest.schema.names].to_numpy(np.float64)
    codec = Codec(encoding, panel.schema)
    members = codec.encode(panel.members.values)
    noise = float(subject.release.manifest.details.get("noise_scale", 0))
    scores = _Scores(panel, codec, points, labels, noise, None)
    if mapping is None:
        yield Gap("Without the key, only the attack from other people's rows could be run. Pass --key.")
    else:
        expected = mapping.scores(members)
        if not holds(points, expected, noise):
            yield Gap(
                "The key does not map the original's rows to the release's, so its rows were not found."
            )
        # Noise hides which row is whose even from the owner. A fresh draw is as good as the real one.
        scores = replace(scores, own=expected + rng.normal(0, noise, expected.shape))
        if noise:
            # The targets stand in for the population. Both kinds are there, so this favours neither.
            crowd = mapping.scores(codec.encode(rng.permutation(panel.targets.values)[:_CROWD]))
            scores = replace(scores, rarity=_rarity(points, crowd, noise))
        yield scores.estimate("key", _inverse(mapping, members), mapping.scores)
    panel, population = panel.lending()
    scores, population = replace(scores, panel=panel), population[:_MOST_POPULATION]
    outside = codec.encode(population.values)
    if len(outside) < _FEWEST_ROWS:
        yield Gap("There are too few other people to give an attacker any rows.")
        return
    if mapping is not None:
        yield from _from_known_rows(scores, mapping, outside, rng)
    yield from _from_population(scores, subject.imitate, population, outside)


def _inverse(mapping: ScoreMap, members: Floats) -> Affine:
    """Return the solution of least standardised length. The key holds the means and deviations for that."""
    mean, spread = members.mean(axis=0), deviations(members)
    spread[np.ptp(members, axis=0) == 0] *= 1 / np.sqrt(len(members))
    origin = mapping.scores(mean[None].copy())[0]
    forward = mapping.scores(mean + np.diag(spread)) - origin
    return Affine(origin, linalg.pinv(forward, rtol=1e-9) * spread, mean)


def _rarity(points: Floats, others: Floats, noise: float) -> Floats:
    """Return the bias that turns squared distances into likelihood ratios against other people."""
    bias, step = np.empty(len(points)), 250
    for start in range(0, len(points), step):
        block = points[start : start + step]
        exponents = ((block @ others.T - (others**2).sum(axis=1) / 2) / noise**2).astype(np.float32)
        top = exponents.max(axis=1)
        total = np.exp(np.maximum(exponents - top[:, None], -50)).sum(axis=1)
        bias[start : start + step] = 2 * noise**2 * (top + np.log(total)) - (block**2).sum(axis=1)
    return bias


def _from_known_rows(
    scores: _Scores, mapping: ScoreMap, outside: Floats, rng: np.random.Generator
) -> Iterator[Estimate]:
    sizes = sorted({min(size, len(outside)) for size in KNOWN_ROWS})
    for size in sizes:
        rows = outside[:size]
        seen = mapping.scores(rows) + rng.normal(0, scores.noise, (size, mapping.width))
        place = None
        if size == sizes[-1]:
            spread = deviations(rows)
            forward = regress(rows / spread, seen)
            place = Affine(forward.origin * spread, forward.weights / spread[:, None], forward.centre)
        yield scores.estimate("known_rows", regress(seen, rows), place, size)


def _from_population(
    scores: _Scores, imitate: Callable[..., RowMap] | None, population: People, outside: Floats
) -> Iterator[Evidence]:
    """Work out the map from other people's rows: by aligning the axes, or by running the method on them."""
    place: Callable[[Floats], Floats] | None = None
    if not scores.noise and are_principal(scores.points):
        mean, spread = outside.mean(axis=0), deviations(outside)
        axes = align((outside - mean) / spread, scores.points)
        place = Affine(mean, axes / spread[:, None], np.zeros(axes.shape[1]))
    elif imitate is not None:
        own = imitate(scores.panel.frame(population))
        if isinstance(own, ScoreMap) and (own.encoding.width, own.width) == (
            scores.codec.encoding.width,
            scores.points.shape[1],
        ):
            place = own.scores
    if place is None:
        yield Gap("Other people's rows could not be brought into the release's columns.")
    else:
        yield scores.estimate("population", regress(place(outside), outside, scores.noise), place)
