"""The sentences of a model's card."""

from typing import TYPE_CHECKING

import numpy as np

from veilfit.errors import counted, listing
from veilfit.models.odds import MISSING_LEVEL
from veilfit.models.profile import Marginal
from veilfit.releases.forms import NEW_ROWS, ROWS
from veilfit.releases.registry import METHODS
from veilfit.tables.schema import Column

if TYPE_CHECKING:
    from veilfit.models.model import Model

_LISTED_CLASSES = 12
_KINDS = {
    "number": "a number",
    "integer": "a whole number",
    "boolean": "true or false",
    "date": "a date",
    "datetime": "a date and time",
    "time": "a time of day",
}


def card_facts(model: "Model") -> dict[str, str]:
    return {"Privacy": _privacy(model), "Trained on": _training(model), "Predicts": _outcome(model)}


def _privacy(model: "Model") -> str:
    rows = " It stores training rows: guard it as you would them." if model.embeds_rows else ""
    if model.sites:
        return f"It saw only releases, so it gives away no more than they do. {model.statement}{rows}"
    if model.method is None:
        plain = (
            "This model gives no privacy guarantee. Run `veilfit audit` on it before it or this page leaves."
        )
        return (model.statement or plain) + rows
    stated = model.statement or "The model's file does not record what that is."
    return f"It saw only a release, so it gives away no more than that does. {stated}{rows}"


def _training(model: "Model") -> str:
    source = "a table" if model.method is None else f"a release by the {model.method} method"
    source = f"the releases of {len(model.sites)} sites" if model.sites else source
    if model.profile is None:
        sentences = [
            f"The rows of {source}. The file does not record how common each value was, so the importance is rough. "
            "Train the model again for better figures."
        ]
    elif model.claim is not None:
        units = "people in" if model.claim.unit == "person" else "rows of"
        sentences = [f"About {model.profile.n_rows:,} {units} a private table, read only through noise."]
    else:
        sentences = [f"{counted(model.profile.n_rows, 'row')} of {source}."]
    form = METHODS[model.method].load().form if model.method else ROWS
    sentences += NEW_ROWS.caveats if set(model.sites) == {"synthetic"} else form.caveats
    return " ".join(sentences)


def _outcome(model: "Model") -> str:
    classes = model.label.categories or ()
    named = listing(classes, _LISTED_CLASSES)
    if model.profile and len(classes) <= _LISTED_CLASSES:
        shares = model.profile.class_shares / model.profile.class_shares.sum()
        named = ", ".join(f'"{name}" ({share:.1%})' for name, share in zip(classes, shares, strict=True))
    given = "probability" if model.predictor.probabilistic else "score, which is not a probability,"
    return f"A {given} for each class: {named}. `veilfit evaluate` measures how well, on rows like yours."


def value_name(column: Column, value: float) -> str:
    """Write a value in the units of `Column.numbers` as a person would."""
    if np.isnan(value):
        return MISSING_LEVEL
    if column.is_category:
        return (column.categories or ())[int(value)]
    if column.kind == "boolean":
        return "true" if value else "false"
    if column.kind in ("number", "integer"):
        # Four digits may be a year.
        return f"{value + 0:,.0f}" if 10_000 <= abs(value) < 1e12 and value % 1 == 0 else f"{value + 0:.5g}"
    if column.kind == "time":
        return "{:02.0f}:{:02.0f}".format(*divmod(value // 60, 60))
    minutes = np.datetime64(int(np.clip(value, -1e9, 1e9) * 24 * 60), "m")
    return str(minutes).replace("T", " ").removesuffix(" 00:00")


def contents(column: Column, marginal: Marginal) -> str:
    """Say what a column holds."""
    present = marginal.values[~np.isnan(marginal.values)]
    text = listing(column.categories or ()) if column.is_category else _KINDS[column.kind]
    if not column.is_category and column.kind != "boolean" and len(present) > 1:
        low, high = value_name(column, present[0]), value_name(column, present[-1])
        text += f", mostly {low} {'or' if len(present) == 2 else 'to'} {high}"
    if len(present) and (missing := marginal.shares[len(present) :].sum()):
        text += f"; missing in {f'{missing:.0%}' if missing >= 0.01 else 'under 1%'}"
    return text
