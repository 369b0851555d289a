"""Running every attack that suits a release, and judging the outcome."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from veilfit.errors import InputError
from veilfit.leakage.cell_threats import attack_cells
from veilfit.leakage.evidence import (
    SECRETS,
    Caveat,
    Check,
    Disclosure,
    Estimate,
    Evidence,
    Gap,
    Secret,
    Subject,
    Width,
)
from veilfit.leakage.new_row_threats import attack_new_rows
from veilfit.leakage.new_score_threats import attack_new_scores
from veilfit.leakage.people import Panel
from veilfit.leakage.risks import measure
from veilfit.leakage.row_threats import attack_rows
from veilfit.leakage.score_threats import attack_scores
from veilfit.leakage.verdicts import Attack, Proof, Verdict, corrected, judge

_THREATS: Mapping[str, Callable[[Subject, Panel, np.random.Generator], Iterator[Evidence]]] = {
    "invert scores": attack_scores,
    "read cells": attack_cells,
    "read labels": attack_rows,
    "find copies": attack_new_rows,
    "find copies among scores": attack_new_scores,
}
_SEARCH_CELLS, _FEWEST_TARGETS = 5_000_000_000, 1_000
_FOR_A_ROW = (
    "Its guarantee is for one row, and people here have several, so the verdicts rest on the attacks alone. "
    "Make the {} with --person."
)


@dataclass(frozen=True)
class Assessment:
    verdicts: Mapping[Secret, Verdict]
    attacks: tuple[Attack, ...] = ()
    widths: tuple[Width, ...] = ()
    notes: tuple[str, ...] = ()
    proof: Proof | None = None
    caveats: tuple[Caveat, ...] = ()

    @classmethod
    def untested(cls, reason: str) -> "Assessment":
        return cls(dict.fromkeys(SECRETS, Verdict("inconclusive", reason)))


def failure(error: Exception) -> str:
    """Say why a step failed. Another library's message could quote a person's value, so it is left out."""
    if isinstance(error, InputError):
        return str(error)
    if os.environ.get("VEILFIT_DEBUG"):
        raise error
    if isinstance(error, MemoryError):
        return "It ran out of memory."
    return f"It failed with {type(error).__name__}. Set VEILFIT_DEBUG=1 to see where."


def assess(subject: Subject, panel: Panel, proof: Proof | None, rng: np.random.Generator) -> Assessment:
    """Run the attacks that suit a release's form."""
    # A large release gets fewer targets, and never fewer rows to search.
    panel = panel.limited(max(_SEARCH_CELLS // (len(subject.table) * len(panel.schema)), _FEWEST_TARGETS))
    return weigh(_THREATS[subject.form.attacks](subject, panel, rng), panel, proof)


def weigh(
    attacks_to_run: Iterator[Evidence], panel: Panel, proof: Proof | None, subject: str = "release"
) -> Assessment:
    """Judge some attacks. One that fails leaves the verdicts inconclusive, unless a leak was found anyway."""
    found: list[Evidence | Width] = []
    try:
        for evidence in attacks_to_run:
            found += measure(evidence) if isinstance(evidence, Estimate) else [evidence]
    except Exception as error:
        found.append(Gap(f"An attack could not be finished. {failure(error)}"))
    attacks = corrected([each for each in found if isinstance(each, Check)])
    gaps = [each.reason for each in found if isinstance(each, Gap)]
    disclosures = [each for each in found if isinstance(each, Disclosure)]
    if proof is not None and proof.unit == "row" and panel.by_person and panel.census.has_repeats:
        found += [Caveat(secret, _FOR_A_ROW.format(subject)) for secret in proof.covers]
        proof = None
    verdicts, notes = judge(
        attacks, disclosures, [*gaps, *panel.limitations], proof, alike=panel.alike, subject=subject
    )
    attacks = tuple(attack for attack in attacks if attack.check.among is None or attack.least > 0)
    widths = tuple(each for each in found if isinstance(each, Width))
    caveats = tuple(each for each in found if isinstance(each, Caveat))
    return Assessment(
        verdicts,
        attacks,
        widths,
        tuple(dict.fromkeys([*notes, *gaps, *(c.reason for c in caveats)])),
        proof,
        caveats,
    )
