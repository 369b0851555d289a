"""What a trained model is worth, and what it gives away."""

from typing import Any

import numpy as np
import pandas as pd

from veilfit.errors import InputError
from veilfit.leakage.assessment import weigh
from veilfit.leakage.model_threats import Trained, attack_model
from veilfit.leakage.people import People
from veilfit.leakage.verdicts import Proof
from veilfit.models.model import Model
from veilfit.models.scoring import Scores
from veilfit.releases.key import Key, open_key
from veilfit.releases.registry import METHODS
from veilfit.storage.atomic import PathName
from veilfit.study.bench import Bench, train_on_rows
from veilfit.study.summary import MODEL, Outcome
from veilfit.tables.schema import Schema


def key_of_model(model: Model, given: Key | PathName | None) -> Key | None:
    if given is None:
        return None
    key = open_key(given)
    if (key.release_id, key.method) != (model.release_id, model.method):
        raise InputError(
            "This key does not belong to the release that the model was trained on. Pass that release's key."
        )
    return key


def needs_key(model: Model) -> bool:
    return model.method is not None and METHODS[model.method].load().form.needs_key


def model_columns(model: Model, key: Key | None) -> Schema | None:
    """Return the columns of the original that the model learnt from, if that can be told."""
    if not needs_key(model):
        return model.schema
    return key.schema if key else None


def examine_model(model: Model, key: Key | None, bench: Bench, rng: np.random.Generator) -> Outcome:
    panel, mapping = bench.panel, key.mapping if key else None
    usable = mapping is not None or not needs_key(model)

    def inputs(values: Scores) -> Any:
        rows: pd.DataFrame = panel.schema.from_numbers(values)
        for step in filter(None, (mapping, model.decoder)):
            rows = step.apply(rows)
        return model.input.matrix(rows)

    def scores(which: Model, values: Scores) -> Scores:
        return bench.scores(which, mapping if which is model else None, panel.schema.from_numbers(values))

    def train(people: People) -> Model:
        return train_on_rows(panel.schema, panel.label, panel.frame(people), bench.seed)

    evidence = attack_model(Trained(model, inputs if usable else None, scores, train), panel, rng)
    proof = Proof.from_guarantee(model.claim, claimed=True) if model.claim else None
    assessment = weigh(evidence, panel, proof, "model")
    utility = bench.utility(model, mapping) if usable else None
    rows_each = 1 if proof and proof.unit == "person" else None
    risks = bench.risks(model, mapping, rows_each=rows_each) if usable else None
    if proof is None:
        statement = (
            "The model claims no guarantee of its own. One trained only on a release keeps that release's."
        )
        return Outcome(MODEL, {}, "none", statement, utility, assessment, risks=risks)
    options = {"epsilon": proof.epsilon, "delta": proof.delta}
    return Outcome(MODEL, options, "differential privacy", model.statement, utility, assessment, risks=risks)
