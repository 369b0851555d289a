"""From a private table to a model with a guarantee."""

import secrets
from dataclasses import replace

from veilfit.jobs.budget import budget_path
from veilfit.jobs.cluster import connected
from veilfit.models.model import Model
from veilfit.models.private import train_privately
from veilfit.privacy.guarantee import Guarantee
from veilfit.releases.budget_file import charge, check_charge
from veilfit.storage.atomic import PathName
from veilfit.storage.outputs import keep_out_of_releases
from veilfit.tables.identifiers.gate import warn_of_repeated_ids
from veilfit.tables.source import Source

_METHOD = "model"
"""What a budget calls such an entry."""


def train_within_budget(
    source: Source,
    label: str | None,
    guarantee: Guarantee,
    classifier: str,
    *,
    seed: int | None,
    budget: PathName | None,
    scheduler: str | None,
) -> Model:
    """The budget is checked before the work, and charged before the model is returned."""
    if budget is not None:
        keep_out_of_releases(budget := budget_path(budget))
        check_charge(budget, _METHOD, guarantee, label=label, person=source.person)
    warn_of_repeated_ids(source, left_out_only=True)
    with connected(source, scheduler) as source:
        model = train_privately(source, label, guarantee, classifier, seed)
    if budget is None:
        return model
    account = charge(budget, _METHOD, guarantee, secrets.token_hex(12), label=label, person=source.person)
    return replace(
        model, notes=(f"The budget {budget} has spent {account.spent}; its limit is {account.limit}.",)
    )
