"""Attacks on a trained model: on what its file holds, and on how sure it is of the people that it learnt from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from veilfit.errors import counted
from veilfit.leakage.evidence import SECRETS, Caveat, Check, Disclosure, Estimate, Evidence, Gap
from veilfit.leakage.people import Integers, Panel, People, fingerprints
from veilfit.leakage.risks import membership
from veilfit.leakage.search import nearest_points
from veilfit.leakage.statistics import Floats, Ranking, Rates
from veilfit.models.model import Model
from veilfit.releases.methods.anonymize.cell_text import read_set
from veilfit.storage.state import Stored
from veilfit.tables.spelling import fold

_SKETCH, _BLOCK_ROWS = 48, 5_000
_UNLIKELY = 1e-3
_FEWEST_VALUES, _NEARLY_ALL = 5, 0.9
_CANDIDATES, _MOST_QUERIES, _FEWEST_TARGETS = 5, 400_000, 1_200
_FEWEST_ROWS = 40


@dataclass(frozen=True, eq=False)
class Trained:
    """A model, and the tools that the attacks borrow. Each takes attributes as the panel has them."""

    model: Model
    inputs: Callable[[Floats], Any] | None
    """Gives the matrix that the classifier takes. None if that needs a key, and there is none."""
    scores: Callable[[Model, Floats], Floats]
    """Gives a score for each of the panel's classes, by this model or by one from `train`."""
    train: Callable[[People], Model]
    """Trains an attacker's own model."""


def attack_model(trained: Trained, panel: Panel, rng: np.random.Generator) -> Iterator[Evidence]:
    yield from _stored_categories(trained.model, panel)
    yield from _stored_numbers(trained.model, panel)
    if trained.inputs is None:
        yield Gap("Without the key, the model cannot be given anyone's row. Pass --key.")
        return
    if trained.model.predictor.embeds_rows:
        yield from _stored_rows(trained.model, trained.inputs, panel, rng)
    yield from _from_confidence(trained, panel, rng)
    yield from _inverted(trained, panel)


def _leaves(state: Any) -> Iterator[Any]:
    if isinstance(state, dict | list | tuple):
        for child in state.values() if isinstance(state, dict) else state:
            yield from _leaves(child)
    else:
        yield state


def _stored_categories(model: Model, panel: Panel) -> Iterator[Evidence]:
    """Look in the model's file for values that only one person has, such as a note or a code."""
    state = [model.decoder and model.decoder.to_state(), [column.categories for column in model.schema]]
    texts = {leaf for leaf in _leaves(state) if isinstance(leaf, str)}
    if model.decoder:
        texts |= {member for text in texts for member in read_set(text) if member is not None}
    stored, census = set(map(fold, texts)), panel.census
    for place, column in enumerate(panel.schema):
        if not column.is_category:
            continue
        holders = pd.DataFrame({"code": census.everyone.values[:, place], "person": census.persons})
        holders = holders.dropna().drop_duplicates().drop_duplicates("code", keep=False)
        is_stored = np.array([fold(name) in stored for name in column.categories or ()], dtype=bool)
        found = is_stored[holders["code"].to_numpy(np.int64)]
        is_member = holders["person"].to_numpy() < census.n_members
        if not (count := int(found[is_member].sum())):
            continue
        hit = np.bincount(holders["person"][found], minlength=census.n_people) > 0
        rates = Rates.of(hit[: census.n_members], hit[census.n_members :])
        yield Check("model", "reconstruction", column.name, "a value of theirs alone is stored", rates)
        yield Check("model", "membership", None, f'by a stored value of "{column.name}"', rates)
        reason = f'Its file holds {counted(count, "value")} of "{column.name}" that only one member has.'
        # A list of codes from a schema or from other people would hold the control's rare values as well.
        if count >= max(_FEWEST_VALUES, _NEARLY_ALL * is_member.sum()) and not rates.control_hits:
            yield from (Disclosure(secret, reason) for secret in ("attributes", "membership"))
        else:
            yield Caveat(
                "membership", f"{reason} Unless they come from a public list, they show who took part."
            )


def _stored_numbers(model: Model, panel: Panel) -> Iterator[Check]:
    """A tree's thresholds, a spline's knots and a column's typical values may be people's own values."""
    state = [part.to_state() for part in (model.predictor, model.decoder, model.profile) if part]
    arrays = [
        leaf.ravel() for leaf in _leaves(state) if isinstance(leaf, np.ndarray) and leaf.dtype.kind == "f"
    ]
    stored = fingerprints(np.concatenate([[0.0], *arrays])[:, None])
    numbers = panel.targets.values[:, ~panel.categorical]
    seen = pd.Series(fingerprints(numbers.reshape(-1, 1))).isin(stored).to_numpy().reshape(numbers.shape)
    yield Check(
        "model", "membership", None, "AUC by stored numbers", Ranking.of(*panel.sides(seen.sum(axis=1)))
    )


def _matrices(state: Any, width: int) -> Iterator[Any]:
    """Yield the training rows in a kernel model's state."""
    if isinstance(state, dict):
        yield from (Stored(state).matrix(name, width) for name in ("support", "rows") if name in state)
    if isinstance(state, dict | list):
        for child in state.values() if isinstance(state, dict) else state:
            yield from _matrices(child, width)


def _stored_rows(
    model: Model, inputs: Callable[[Floats], Any], panel: Panel, rng: np.random.Generator
) -> Iterator[Evidence]:
    """Look for every member among the support vectors. A random projection keeps wide rows' distances."""
    width = model.input.width
    projection = np.eye(width) if width <= _SKETCH else rng.normal(size=(width, _SKETCH))
    stored = np.vstack([rows @ projection for rows in _matrices(model.predictor.to_state(), width)])

    def sketch(people: People) -> Floats:
        starts = range(0, len(people), _BLOCK_ROWS)
        return np.vstack([inputs(people.values[at : at + _BLOCK_ROWS]) @ projection for at in starts])

    members, outsiders = (
        fingerprints(sketch(side)) for side in (panel.census.members, panel.census.outsiders)
    )
    own = np.isin(np.unique(fingerprints(stored)), members)
    by_chance = (np.isin(outsiders, members).sum() + 1) / (len(outsiders) + 1)
    if own.mean() > _NEARLY_ALL and stats.binom.sf(own.sum() - 1, len(own), by_chance) < _UNLIKELY:
        reason = f"Its file holds {counted(int(own.sum()), 'row')} of the original, each with its label."
        yield from (Disclosure(secret, reason) for secret in SECRETS)
    distances = nearest_points(stored, sketch(panel.targets))[1]
    yield from membership("model", panel, -distances, by="stored rows")


def _confidence(scores: Floats, labels: Integers, probabilistic: bool) -> Floats:
    """Return the log odds of each row's own class, or else how far its score is ahead of the others."""
    is_own = np.arange(scores.shape[1]) == labels[:, None]
    if probabilistic:
        return special.logit(scores[is_own].clip(1e-12, 1 - 1e-12))
    return scores[is_own] - np.where(is_own, -np.inf, scores).max(axis=1)


def _from_confidence(trained: Trained, panel: Panel, rng: np.random.Generator) -> Iterator[Evidence]:
    """A model is surer of its training rows (Yeom and others, 2018). It is also surer of easy rows, so that is
    set against what an attacker's own model makes of each (Watson and others, 2022)."""
    targets, model = panel.targets, trained.model
    scores = trained.scores(model, targets.values)
    right = Rates.of(*panel.sides(scores.argmax(axis=1) == targets.labels))
    yield Check("model", "label", panel.label.name, "inferred from the attributes", right)
    confidence = _confidence(scores, targets.labels, model.predictor.probabilistic)
    yield from membership("model", panel, confidence, by="confidence")

    # Each half of the targets trains the other's reference. Both kinds count alike, so this favours neither.
    half = rng.permutation(len(targets)) % 2 == 0
    if len(targets) < _FEWEST_ROWS or any(len(np.unique(targets.labels[rows])) < 2 for rows in (half, ~half)):
        return
    surplus = np.zeros(len(targets))
    for rows in (half, ~half):
        reference, labels = trained.train(targets[~rows]), targets.labels
        expected = np.zeros(len(targets))
        own = trained.scores(reference, targets.values[rows])
        expected[rows] = _confidence(own, labels[rows], reference.predictor.probabilistic)
        for code in np.unique(labels[rows]):
            some = rows & (labels == code)
            terms = np.column_stack([np.ones(some.sum()), expected[some]])
            surplus[some] = confidence[some] - terms @ np.linalg.lstsq(terms, confidence[some])[0]
    yield from membership("population", panel, surplus, by="confidence beyond another model's")


def _inverted(trained: Trained, panel: Panel) -> Iterator[Estimate]:
    """Guess each attribute from the others and the label, as the value that the model finds most fitting
    (Fredrikson and others, 2014)."""
    panel = panel.limited(max(_MOST_QUERIES // (2 * _CANDIDATES * len(panel.columns)), _FEWEST_TARGETS))
    targets, model = panel.targets, trained.model
    guesses = np.full(targets.values.shape, np.nan)
    for place in panel.columns:
        values = targets.values[:, place]
        candidates, counts = np.unique(values, return_counts=True)
        if panel.categorical[place] or len(candidates) <= _CANDIDATES:
            candidates = candidates[np.argsort(-counts)[:_CANDIDATES]]
        else:
            middles = (np.arange(_CANDIDATES) + 0.5) / _CANDIDATES
            candidates = np.unique(np.nanquantile(values, middles, method="lower"))
        tried = np.tile(targets.values, (len(candidates), 1))
        tried[:, place] = candidates.repeat(len(targets))
        labels = np.tile(targets.labels, len(candidates))
        fit = _confidence(trained.scores(model, tried), labels, model.predictor.probabilistic)
        guesses[:, place] = candidates[fit.reshape(len(candidates), -1).argmax(axis=0)]
    yield Estimate("model", panel, guesses=guesses)
