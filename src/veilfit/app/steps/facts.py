"""Stating what is public: from a codebook, in a form for each column, or by accepting a suggestion."""

import re
from contextlib import suppress
from pathlib import PurePath
from typing import Any

from flask import abort, g, request
from werkzeug.datastructures import MultiDict

from veilfit.app.folder import plain_name
from veilfit.app.forms import Form, Step, filled, go, refuse_while_busy
from veilfit.app.running import Command
from veilfit.app.steps.page import render, table_page
from veilfit.app.wording import KINDS, typed_as_text
from veilfit.app.work import Keys, Work, column_key
from veilfit.errors import InputError, one_or_more
from veilfit.tables.schema import WIDER
from veilfit.tables.schema_file import read_schema
from veilfit.tables.spelling import name_positions

_WITH_LABELS = (".dta", ".sav", ".zsav", ".por", ".sas7bdat", ".xpt")
_ORDERED = ("bounds", "cuts", "at_least")
_KEYS_OF_KIND = {
    "": (),
    "number": (*_ORDERED, "decimals", "step", "decimal"),
    "integer": (*_ORDERED, "step"),
    "category": ("categories", "ordered"),
    "boolean": (),
    "date": (*_ORDERED, "day_first"),
    "datetime": (*_ORDERED, "day_first"),
    "time": _ORDERED,
}
"""The keys that the form shows for each type, beside those that suit any."""
_FIELDS = (
    *("type", "bounds", "decimals", "step", "cuts", "categories", "ordered"),
    *("missing", "decimal", "day_first", "at_least", "only_if", "identifier"),
)


def _codebook(work: Work, form: Form) -> Command:
    upload = request.files.get("codebook")
    ending = PurePath(plain_name(upload.filename or "")).suffix.lower() if upload else ".csv"
    own = form.text("own") and work.table.lower().endswith(_WITH_LABELS)
    file = work.table if own else work.file(f"added-codebook{ending}")
    return Command.of("schema", codebook=file, output=work.file("codebook.toml"), force=True)


def _store_codebook(work: Work, command: Command) -> None:
    if command.options["codebook"] != work.table:
        if not (upload := request.files.get("codebook")):
            raise InputError("Choose the file of the --codebook first.")
        work.folder.write(command.options["codebook"], upload.stream)


CODEBOOK = Step("codebook", "Reading the codebook", "facts", _codebook, ["codebook"], prepare=_store_codebook)


def suggestions(work: Work, name: str) -> dict[str, Keys]:
    """Return what the rows suggest for a column and the owner has not stated: its values, and each rule."""
    facts, stated = work.columns[name], work.schema.get(name, {})
    values = facts.notation | facts.values
    if "missing" in stated:
        values.pop("bounds", None)  # They take in the codes.
    if name == work.choices.label and facts.codes:
        values = {"type": "category", "categories": facts.codes}
    agrees = stated.get("type") in (None, values.get("type"), WIDER.get(values.get("type", "")))
    new = {key: value for key, value in values.items() if key not in stated}
    offered = {"values": new} if new and agrees and not stated.keys() & {"bounds", "categories"} else {}
    for key, rule in facts.rules.items():
        if key not in stated and all(other in work.used for other in one_or_more(rule)):
            offered[key] = {key: rule}
    return offered


def _column(work: Work, key: str) -> str:
    if key not in work.names:
        abort(404)
    return work.names[key]


@table_page("facts")
def facts(work: Work) -> str:
    form, refused = CODEBOOK.form(work, {}), {}
    if "accept" in request.form:
        refuse_while_busy(work, "facts")
        key, _, which = request.form["accept"].partition(" ")
        name = _column(work, key)
        keys = suggestions(work, name).get(which, {})
        try:
            # Noted first, so that no failure leaves a fact from the rows unmarked.
            accepted = work.choices.accepted
            work.choosing(accepted=accepted | {name: accepted.get(name, {}) | keys}).save()
            work.save_schema(work.schema | {name: work.schema.get(name, {}) | keys})
            go(work, f"facts#column-{key}")
        except InputError as error:
            refused[name], g.status = str(error), 422
    listed = [
        name for name in work.columns if name in work.used or work.schema.get(name, {}).get("identifier")
    ]
    return render(
        "facts.html",
        work,
        form=form,
        offered={name: suggestions(work, name) if work.role(name) != "identifier" else {} for name in listed},
        refused=refused,
        has_labels=work.table.lower().endswith(_WITH_LABELS),
    )


@table_page("facts/<key>")
def fact(work: Work, key: str) -> str:
    name = _column(work, key)
    stated = work.schema.get(name, {})
    form = Form(_as_form(work, stated), _FIELDS)
    if request.method == "POST":
        refuse_while_busy(work, f"facts/{key}")
        form.values = MultiDict(request.form)
        try:
            keys = _as_keys(work, form)
            aliases = stated.get("aliases", {}).items()
            if listed := {a: c for a, c in aliases if typed_as_text(c) in keys.get("categories", ())}:
                keys["aliases"] = listed
            work.save_schema(work.schema | {name: keys})
            go(work, f"facts#column-{key}")
        except InputError as error:
            message, g.status = str(error).removeprefix(f'The schema, column "{name}": '), 422
            at = next((word for word in re.findall(r"\w+", message) if word in _FIELDS), None)
            form.refuse(
                message[0].upper() + message[1:], at or ("categories" if "categor" in message else None)
            )
    return render("fact.html", work, name=name, form=form, keys_of_kind=_KEYS_OF_KIND)


def _as_form(work: Work, keys: Keys) -> MultiDict[str, str]:
    def lines(values: Any) -> str:
        return "\n".join(map(typed_as_text, values if isinstance(values, list) else [values]))

    def key_of(other: str) -> str:
        (place,) = name_positions([other], list(work.columns))
        return column_key(list(work.columns)[place]) if place >= 0 else ""

    declared, conditions = read_schema({"columns": {"": keys}})[""], keys.get("only_if", {})
    simple = ("decimals", "step", "decimal", "day_first", "ordered", "identifier")
    return filled(
        {name: typed_as_text(keys[name]) for name in simple if name in keys}
        | {name: lines(keys[name]) for name in ("categories", "missing") if name in keys}
        | {
            "type": declared.kind or declared.implied,
            "bounds": list(map(typed_as_text, keys.get("bounds", []))),
            "cuts": ", ".join(map(typed_as_text, keys.get("cuts", []))),
            "at_least": key_of(keys["at_least"]) if "at_least" in keys else None,
            "only_if": list(map(key_of, conditions)),
            "allowed": list(map(lines, conditions.values())),
        }
    )


def _as_keys(work: Work, form: Form) -> Keys:
    """Read the form as a section of a schema, which `read_schema` then judges."""

    def lines(text: str | None) -> list[str]:
        return [line.strip() for line in (text or "").splitlines() if line.strip()]

    def value(text: str | None) -> Any:
        for kind in (int, float):
            with suppress(ValueError, TypeError):
                return kind(text)  # type: ignore[arg-type]
        return text

    kind, ends = form.text("type") or "", [end.strip() for end in form.values.getlist("bounds")]
    if kind and kind not in KINDS:
        raise InputError("Choose a type from the list.")
    if any(ends) and not all(ends) and "bounds" in _KEYS_OF_KIND[kind]:
        raise InputError("Give both bounds, or neither.")
    conditions = zip(form.values.getlist("only_if"), form.values.getlist("allowed"), strict=False)
    only_if = {work.names[key]: lines(allowed) for key, allowed in conditions if key in work.names}
    if not all(only_if.values()):
        raise InputError("List the values that each column of only_if must have.")
    typed = {
        "bounds": list(map(value, filter(None, ends))),
        "decimals": value(form.text("decimals")),
        "step": value(form.text("step")),
        "cuts": list(map(value, filter(None, re.split(r"[,;]?\s+|;", form.text("cuts") or "")))),
        "categories": lines(form.text("categories")),
        "ordered": form.text("ordered") == "true" or None,
        "decimal": form.text("decimal"),
        "day_first": {"true": True, "false": False}.get(form.text("day_first") or ""),
        "at_least": form.column("at_least", work),
    }
    keys = {
        "type": kind or None,
        **{key: typed[key] for key in _KEYS_OF_KIND[kind]},
        "missing": lines(form.text("missing")),
        "only_if": only_if,
        "identifier": form.text("identifier") == "true" or None,
    }
    return {key: value for key, value in keys.items() if value not in (None, [], {})}
