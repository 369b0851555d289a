"""Attacks on rows in the original columns: people's own, with their labels hidden."""

from collections.abc import Iterator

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
from veilfit.leakage.people import Integers, Panel
from veilfit.leakage.search import match_rows
from veilfit.leakage.statistics import Floats, Rates
from veilfit.tables.spelling import spell

_FEW_GROUPS = 20
_GIVEN_AWAY, _FEWEST_GUESSES = 0.9, 30


def attack_rows(subject: Subject, panel: Panel, rng: np.random.Generator) -> Iterator[Evidence]:
    """Find each person's row, and weigh their group's counts against what their attributes suggest."""
    yield Disclosure("attributes", "It publishes every attribute as it is.")
    yield Disclosure("membership", "It publishes every person's row, which shows who is in the table.")
    rows, release = panel.schema.numbers(subject.table), subject.release
    matches = match_rows(panel, rows)
    own = panel.sides(matches.rows)[0]
    if release is None or release.groups is None:
        yield Disclosure("label", "It publishes each person's label.")
        labels = panel.label.codes(subject.table)[matches.rows]
    else:
        ids = pd.Index([spell(name) for name in release.groups.index])
        groups = ids.get_indexer(subject.table[release.manifest.group_column].astype(object))
        counts = release.groups.to_numpy(np.float64)
        noise = float(release.manifest.details.get("noise_scale", 0))
        sizes = np.bincount(groups, minlength=len(counts))
        # Noise does not leave many groups' counts all adding up to their sizes, whatever release.json says.
        whole = (counts >= 0).all() and (counts.sum(axis=1) == sizes).all()
        exact = whole and (not noise or len(counts) > _FEW_GROUPS)
        if exact and release.guarantee != "none":
            yield Gap("The counts show no sign of the noise that the guarantee rests on.")
        if subject.beliefs is None:
            yield Gap("With no model of the label, the counts could be attacked only in the simplest way.")
            shares = counts.sum(axis=0).clip(1) / counts.sum(axis=0).clip(1).sum()
            prior, outside = np.tile(shares, (len(rows), 1)), np.tile(shares, (len(panel.control), 1))
        else:
            prior, outside = subject.beliefs(rows), subject.beliefs(panel.control.values)
        informed = weigh_counts(prior, groups, counts, 0.0 if exact else noise)
        labels = np.append(informed[own], outside.argmax(axis=1))
        yield from _given_away(panel, outside.argmax(axis=1))
        if exact:
            yield from _one_class_groups(panel, counts, groups[matches.rows])
    yield Estimate("release_only", panel, rows[own], None, Links(matches.closeness, labels), matches.guesses)
    if np.mean(panel.recovered(rows[own], panel.members.values).all(axis=1)) < 0.9:
        yield Gap("The original's rows are not in the release, so it was made from another table.")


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
            f"The published attributes alone give the label away for {share:.1%} of people. No count or ε hides that.",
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
