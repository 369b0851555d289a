"""Attacks on rows in the original columns: people's own with counts for labels, or rows said to be new."""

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
    Threat,
)
from veilfit.leakage.people import Integers, Panel, People, fingerprints
from veilfit.leakage.search import match_rows
from veilfit.leakage.statistics import Floats, Ranking, Rates, confident
from veilfit.tables.spelling import spell

_FAITHFUL, _FEW_GROUPS, _SHIFT = 0.95, 20, 0.3
_GIVEN_AWAY, _FEWEST_GUESSES = 0.9, 30


def attack_new_rows(subject: Subject, panel: Panel, rng: np.random.Generator) -> Iterator[Evidence]:
    """Take the rows as they stand, and look for the people that they were made from."""
    released = People.of(panel.schema, panel.label, subject.table)
    if released.digest() == panel.digest:
        for secret in ("attributes", "label", "membership"):
            yield Disclosure(secret, "The release is a copy of the original table.")
    yield from _search_for_people("release_only", panel, released)
    if (rescaled := _rescaled(panel, released.values)) is not None:
        yield from _search_for_people("population", panel, People(rescaled, released.labels))
    # A tool that draws each column from the real values copies no row, yet a rare value marks its owner.
    seen = np.sum(
        [np.isin(*pair) for pair in zip(panel.targets.values.T, released.values.T, strict=True)], axis=0
    )
    yield Check("release_only", "membership", None, "AUC by exact values", Ranking.of(*panel.sides(seen)))


def _search_for_people(threat: Threat, panel: Panel, released: People) -> Iterator[Evidence]:
    targets, matches = panel.targets, match_rows(panel, released.values)
    labels = released.labels[matches.rows]
    yield Estimate(threat, panel, links=Links(matches.closeness, labels), guesses=matches.guesses)
    copied = np.isin(fingerprints(targets.values), fingerprints(released.values))
    close = np.asarray(panel.recovered(released.values[matches.rows], targets.values).all(axis=1))
    for what, hits in (("whole row copied", copied), ("whole row nearly copied", close)):
        yield Check(threat, "reconstruction", None, what, Rates.of(*panel.sides(hits)))
    # Where the label is easy to predict, inferring it shows no excess even from a copy. Rows that can be
    # traced to their owners, and carry their labels in every class, still publish them.
    traced = copied | np.concatenate(confident(*panel.sides(matches.closeness)))
    right, found = labels == targets.labels, np.flatnonzero(panel.sides(traced)[0])
    classes = targets.labels[found]
    if len(found) and np.mean([right[found[classes == c]].mean() for c in np.unique(classes)]) >= _FAITHFUL:
        outcome = Rates.of(*panel.sides(traced & right))
        yield Check(threat, "label", panel.label.name, "read from a traced row", outcome)


def _rescaled(panel: Panel, rows: Floats) -> Floats | None:
    """Give the population's distribution back to numbers that were shifted or scaled. None if none were."""
    restored = None
    for place in np.flatnonzero(~panel.categorical):
        present = ~np.isnan(rows[:, place])
        given, usual = rows[present, place], panel.targets.values[:, place]
        usual = usual[~np.isnan(usual)]
        if not (len(given) and len(usual) and given.std() > 0):
            continue
        spread = panel.spread[place]
        if abs(given.mean() - usual.mean()) > _SHIFT * spread or abs(np.log(given.std() / spread)) > _SHIFT:
            restored = rows.copy() if restored is None else restored
            shares = (stats.rankdata(given) - 0.5) / len(given)
            restored[present, place] = np.sort(usual)[(shares * len(usual)).astype(np.int64)]
    return restored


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
