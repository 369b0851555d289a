"""The search of every original row for copies and near copies."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import stats

from veilfit.errors import counted
from veilfit.leakage.evidence import Check, Disclosure, Evidence, Threat
from veilfit.leakage.linkage import Linked, Ranks, link
from veilfit.leakage.people import Census, Integers, Mask, Panel, People
from veilfit.leakage.statistics import Rates

_LIKELY = 4.0
"""The margin from which a link counts as traced. About one stranger in fifty has such a link."""
_LEVELS = (4.0, 6.0, 8.0, 11.0, 15.0, 20.0)
_TYPICAL = 2.0
"""Rows drawn from a model may be more typical than real ones, so they may have this many times the coincidences."""
_ALPHA = 0.0035
"""Shared among all the kinds of link that are tried."""
_UNHEARD_OF = 2.5
"""A single link is proof if its margin is this many times the largest between any two real people."""
_FEWEST_STRANGERS = 100
_FAITHFUL = 0.9


def exact_copies(panel: Panel, released: People) -> Iterator[Evidence]:
    """Look for each row of the original and of the control, by its fingerprint."""
    census = panel.census
    if released.digest() == census.digest:
        for secret in ("attributes", "label", "membership"):
            yield Disclosure(secret, "The release is a copy of the original table.")
    members, control = (
        np.bincount(np.unique(persons, return_inverse=True)[1], pd.Series(own).isin(released.prints)) > 0
        for own, persons in census.without_doubles
    )
    if len(members) and len(control):
        yield Check("release_only", "reconstruction", None, "whole row copied", Rates.of(members, control))


def near_copies(
    threat: Threat, census: Census, released: People, categorical: Mask, label: str, rng: np.random.Generator
) -> Iterator[Evidence]:
    """Link each released row to a real one, and ask whether chance explains the links that lead to members."""
    real = census.everyone
    ranks = Ranks.of([real.values, released.values], categorical)
    linked = link(ranks, census.persons, census.units, rng)
    rows, margins = linked.rows[len(real) :], linked.margins[len(real) :]
    right = real.labels[rows] == released.labels

    def people_hit(links: Mask) -> Rates:
        hit = np.bincount(census.persons[rows[links]], minlength=census.n_people) > 0
        return Rates.of(hit[: census.n_members], hit[census.n_members :])

    traced, to_member = margins >= _LIKELY, rows < len(census.members)
    yield Check(threat, "reconstruction", None, "whole row traced", people_hit(traced))
    yield Check(threat, "membership", None, "traced to a released row", people_hit(traced))
    if carries_labels(right[traced & to_member], released.labels[traced & to_member]):
        yield Check(threat, "label", label, "read from a traced row", people_hit(traced & right))

    prints = np.append(real.prints, released.prints)
    if (surest := _links_beyond_chance(census, linked, prints == prints[linked.rows])) is None:
        return
    copies = surest[len(real) :] & to_member
    how = " once its columns are scaled or reflected back" if threat == "population" else ""
    reason = (
        f"It holds copies or near copies of {counted(people_hit(copies).hits, 'member')} of the original{how}. "
        "Other people's rows do not come that close so often."
    )
    yield Disclosure("attributes", reason)
    yield Disclosure("membership", reason)
    if carries_labels(right[copies], released.labels[copies]):
        yield Disclosure("label", reason)


def carries_labels(right: Mask, classes: Integers) -> bool:
    """Tell whether traced rows have their owners' labels in every class, which guessing would not achieve."""
    return bool(len(right) and np.mean([right[classes == c].mean() for c in np.unique(classes)]) >= _FAITHFUL)


def _links_beyond_chance(census: Census, linked: Linked, exact: Mask) -> Mask | None:
    """Return a kind of link that leads from more released rows to members than chance explains, if there is one.

    Forty copies among 60,000 members are too small a share to tell from none in a control of 3,000. So this
    turns the question round: do released rows come close to members more often than real strangers' rows do?
    """
    n_real, n_members = len(census.everyone), len(census.members)
    to_member, is_released = linked.rows < n_members, np.arange(len(linked.rows)) >= n_real
    # The original is the larger sample of strangers, but is spoilt if people repeat in it unannounced.
    samples = (slice(0, n_real), slice(n_members, n_real))
    odds = [_TYPICAL * is_released.sum() / (sample.stop - sample.start) for sample in samples]

    def surprise(reached: Mask) -> float:
        members, control = (
            len(np.unique(census.units[linked.rows[reached & is_released & side]]))
            for side in (to_member, ~to_member)
        )
        if members / n_members <= _TYPICAL * control / (n_real - n_members):
            return 1.0
        strangers = [(reached & to_member)[sample].sum() for sample in samples]
        return min(
            float(stats.binom.sf(members - 1, members + others, ratio / (1 + ratio)))
            for others, ratio in zip(strangers, odds, strict=True)
        )

    # A tie goes to the higher margin, which has fewer coincidences among its links.
    # Among a million rows even strangers are sometimes equal, but not where no third row is near.
    kinds = [(linked.margins >= level) & among for among in (True, exact) for level in reversed(_LEVELS)]
    surprises = [surprise(kind) for kind in kinds]
    if min(surprises) <= _ALPHA / (len(kinds) * len(samples)):
        return kinds[int(np.argmin(surprises))]
    unheard_of = linked.margins >= max(_UNHEARD_OF * linked.margins[:n_real].max(), _LEVELS[-1])
    return unheard_of if n_real >= _FEWEST_STRANGERS and surprise(unheard_of) < 1 else None
