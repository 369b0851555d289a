"""Attacks on rows in the original columns: people's own, with their labels hidden."""

from collections.abc import Generator, Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.tree import DecisionTreeClassifier

from veilfit.errors import counted
from veilfit.leakage.evidence import (
    Caveat,
    Check,
    Disclosure,
    Estimate,
    Evidence,
    Gap,
    Links,
    Subject,
)
from veilfit.leakage.people import Integers, Panel, fingerprints
from veilfit.leakage.statistics import Floats, Rates
from veilfit.releases.release import Release
from veilfit.tables.spelling import category_positions, spell

_FEW_GROUPS, _MOSTLY, _UNLIKELY = 20, 0.9, 1e-3
_GIVEN_AWAY, _FEWEST_GUESSES = 0.9, 30


def attack_rows(subject: Subject, panel: Panel, rng: np.random.Generator) -> Iterator[Evidence]:
    """Find each person's row, and weigh what it says of their label against what their attributes suggest."""
    yield Disclosure("attributes", "It publishes every attribute as it is.")
    yield Disclosure("membership", "It publishes every person's row, which shows who is in the table.")
    rows, release = panel.schema.numbers(subject.table), subject.release
    assert release is not None
    prints = pd.Series(fingerprints(rows)).drop_duplicates()
    places = pd.Index(prints).get_indexer(panel.targets.prints)
    is_found = places >= 0
    found = np.where(is_found, prints.index[places], rng.integers(len(rows), size=len(places)))
    if release.groups is None:
        shares = np.bincount(panel.label.codes(subject.table), minlength=len(panel.label.categories or ()))
    else:
        shares = _counts(release, panel).sum(axis=0)
    if subject.beliefs is None:
        yield Gap("With no model of the label, it could be attacked only in the simplest way.")
    beliefs = subject.beliefs or partial(_constant, shares.clip(1) / shares.clip(1).sum())
    prior = beliefs(panel.targets.values)
    yield from _given_away(panel, panel.sides(prior)[1].argmax(axis=1))

    # An outsider has no row, so their label is guessed from the attributes alone.
    labels, members = prior.argmax(axis=1), np.flatnonzero(panel.sides(is_found)[0])
    measured = False
    if release.groups is not None:
        informed = yield from _from_counts(subject, panel, beliefs(rows), found)
        labels[members] = informed[found[members]]
    elif len(members):
        shown, truth = panel.label.codes(subject.table)[found[members]], panel.members.labels[members]
        labels[members] = weigh_responses(prior[members], shown, float(np.mean(shown == truth)))
        epsilon = release.manifest.guarantee.epsilon or 0.0
        if _too_truthful(shown, truth, len(shares), epsilon, rng):
            share = np.mean(shown == truth)
            yield Disclosure(
                "label", f"{share:.0%} of its labels are true, more than ε = {epsilon:g} allows."
            )
        measured = len(members) >= _FEWEST_GUESSES
    links = Links(is_found.astype(float), labels, by_design=measured)
    yield Estimate("release_only", panel, rows[panel.sides(found)[0]], links=links)
    # A guarantee for a person publishes only some rows of each.
    published = min(len(rows) / len(panel.census.members), 1)
    if len(members) < _MOSTLY * published * len(panel.members):
        yield Gap("The original's rows are not in the release, so it was made from another table.")


def _constant(shares: Floats, values: Floats) -> Floats:
    return np.tile(shares, (len(values), 1))


def weigh_responses(prior: Floats, shown: Integers, truthful: float) -> Integers:
    """Return each row's likeliest class, given a label that is true with this chance and otherwise any other."""
    n_classes = prior.shape[1]
    chances = np.where(np.arange(n_classes) == shown[:, None], truthful, (1 - truthful) / (n_classes - 1))
    return (prior.clip(1e-6) * chances).argmax(axis=1)


def _too_truthful(
    shown: Integers, truth: Integers, n_classes: int, epsilon: float, rng: np.random.Generator
) -> bool:
    """Randomised response shows the true class at most exp(ε) times as often as any one other."""
    other = (truth + rng.integers(1, n_classes, len(truth))) % n_classes
    return Rates.of(shown == truth, shown == other).contradicts(epsilon, 0, _UNLIKELY)


def _counts(release: Release, panel: Panel) -> Floats:
    """Return each group's count of each of the panel's classes. A class too rare to be published has none."""
    assert release.groups is not None
    places = category_positions(panel.label.categories or (), release.manifest.label.categories or ())
    return np.pad(release.groups.to_numpy(np.float64), ((0, 0), (0, 1)))[:, places]


def _from_counts(
    subject: Subject, panel: Panel, prior: Floats, found: Integers
) -> Generator[Evidence, None, Integers]:
    """Yield what the counts show outright, and return each released row's likeliest class."""
    release = subject.release
    assert release is not None
    assert release.groups is not None
    ids = pd.Index([spell(name) for name in release.groups.index])
    groups = ids.get_indexer(subject.table[release.manifest.group_column].astype(object))
    counts, noise = _counts(release, panel), float(release.manifest.details.get("noise_scale", 0))
    # Noise does not leave many groups' counts all adding up to their sizes, whatever release.json says.
    whole = (counts >= 0).all() and (counts.sum(axis=1) == np.bincount(groups, minlength=len(counts))).all()
    if exact := whole and (not noise or len(counts) > _FEW_GROUPS):
        if release.guarantee != "none":
            yield Gap("The counts show no sign of the noise that the guarantee rests on.")
        yield from _one_class_groups(panel, counts, groups[found])
    return weigh_counts(prior, groups, counts, 0.0 if exact else noise)


def weigh_counts(prior: Floats, groups: Integers, counts: Floats, noise: float) -> Integers:
    """Return each row's likeliest class, given its group's counts, whose noise has this deviation.

    The other members' count of each class is taken to be normal.
    """
    prior = prior.clip(1e-6, 1 - 1e-6)

    def of_others(values: Floats) -> Floats:
        sums = np.zeros_like(counts)
        np.add.at(sums, groups, values)
        return sums[groups] - values

    n_classes = counts.shape[1]
    # The counts add up to the group's size, so each says less than an independent count would.
    variance = of_others(prior * (1 - prior)) * n_classes / (n_classes - 1) + noise**2 + 1e-3
    evidence = np.log(prior) + (counts[groups] - of_others(prior) - 0.5) / variance
    return (evidence if noise else np.where(counts[groups] > 0, evidence, -np.inf)).argmax(axis=1)


def _given_away(panel: Panel, from_counts: Integers) -> Iterator[Evidence]:
    """Look for attributes that amount to the label. They tell as much of outsiders, so no excess shows it."""
    truth, classes = panel.control.labels, np.unique(panel.control.labels)
    if len(classes) < 2 or len(truth) < _FEWEST_GUESSES:
        return
    # Noisy counts may hide such an attribute from their own model, but not from other people's labels.
    ranks = stats.rankdata(panel.control.values, axis=0, nan_policy="omit")
    tree = DecisionTreeClassifier(max_depth=6, min_samples_leaf=3, random_state=0)
    from_labels = cross_val_predict(tree, ranks, truth, cv=KFold(3, shuffle=True, random_state=0))
    shares = [
        np.mean(guesses == truth)
        for guesses in (from_counts, from_labels)
        if np.mean([np.mean(guesses[truth == code] == code) for code in classes]) >= _GIVEN_AWAY
    ]
    if shares:
        share = min(max(shares), 0.999)
        yield Caveat(
            "label",
            f"The published attributes alone give the label away for {share:.1%} of people. No ε hides that.",
        )


def _one_class_groups(panel: Panel, counts: Floats, groups: Integers) -> Iterator[Evidence]:
    uniform = (counts > 0).sum(axis=1) == 1
    right = uniform[groups] & (counts.argmax(axis=1)[groups] == panel.targets.labels)
    yield Check(
        "release_only", "label", panel.label.name, "in a one-class group", Rates.of(*panel.sides(right))
    )
    if uniform.any():
        people = counted(int(counts[uniform].sum()), "row")
        yield Disclosure("label", f"Groups with only one class disclose the label of {people}.")
