"""REDCap's data dictionary: a line for each field of a project."""

import datetime
import html
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from veilfit.errors import InputError
from veilfit.tables.codebooks.branching import checkbox_column, conditions
from veilfit.tables.codebooks.section import Section, choices
from veilfit.tables.identifiers.header import Header, read_header
from veilfit.tables.schema_file import read_schema
from veilfit.tables.source import Source
from veilfit.tables.types.conversion import Spellings

_HEADINGS = {
    "name": "(variable)?fieldname",
    "type": "fieldtype",
    "label": "fieldlabel",
    "choices": "(select)?choices.*",
    "validation": "textvalidationtype.*",
    "low": "textvalidationmin",
    "high": "textvalidationmax",
    "identifier": "identifier",
    "branching": "branchinglogic.*",
}
"""As the web page and the API write them, with only their letters."""
_FIXED_CHOICES = {"yesno": {"No": "0", "Yes": "1"}, "truefalse": {"False": "0", "True": "1"}}
_BOX = {"Unchecked": "0", "Checked": "1"}
_TYPES = {
    "int(eger)?": "integer",
    "(number|float).*": "number",
    "datetime.*": "datetime",
    "date.*": "date",
    "time|time_hh_mm_ss": "time",
    "zipcode|postalcode.*|alpha_only": "category",
}
"""By a text field's validation."""
_PERSONAL = re.compile(r"email|phone.*|ssn|.*mrn.*|nhs.*")
_SLIDER = ("0", "100")


@dataclass(frozen=True)
class _Field:
    place: str
    name: str
    type: str
    label: str = ""
    choices: str = ""
    validation: str = ""
    low: str = ""
    high: str = ""
    identifier: str = ""
    branching: str = ""


def redcap_sections(source: Source) -> dict[str, Section]:
    """Describe the columns of a project's export."""
    sections: dict[str, Section] = {}
    codes: dict[str, list[str]] = {}
    for field in _fields(source):
        # The first field is the record's id, whatever it is called.
        for name, section in _columns(field, sections, is_first=not sections):
            if sections.setdefault(name, section) is not section:
                raise InputError(f'{field.place}: the dictionary has the field "{name}" twice.')
            # A box that is not shown is exported as unchecked, not as missing.
            if field.type != "checkbox" and not section.keys.get("identifier"):
                section.keys |= {"only_if": rule} if (rule := conditions(field.branching, codes)) else {}
            codes[name] = section.keys.get("categories", [])
    return sections


def _fields(source: Source) -> Iterator[_Field]:
    letters = {re.sub("[^a-z]", "", name.lower()): name for name in source.names}
    columns = {
        key: name
        for key, pattern in _HEADINGS.items()
        for plain, name in letters.items()
        if re.fullmatch(pattern, plain)
    }
    if not {"name", "type"} <= columns.keys():
        raise InputError(
            f'{source.origin} is not a codebook. Give a REDCap data dictionary, with the columns "Variable / Field '
            'Name" and "Field Type", or a Stata, SPSS or SAS file.'
        )
    for cells in (cells for part in source.parts for cells in part.batches()):
        spelled = {key: Spellings.of(cells.column(name)) for key, name in columns.items()}
        texts = {key: column.text.take(column.of_row).to_pylist() for key, column in spelled.items()}
        for row in range(len(cells.lines)):
            values = {key: column[row] for key, column in texts.items()}
            values |= {key: values.get(key, "").lower() for key in ("type", "validation", "identifier")}
            if values["name"] and values["type"] != "descriptive":
                yield _Field(cells.where(row), **values)


def _columns(field: _Field, earlier: Mapping[str, Section], is_first: bool) -> Iterator[tuple[str, Section]]:
    remarks = [label] if (label := _plain(field.label)) not in ("", field.name) else []
    reason = "It is the record's id." if is_first else _why_identifier(field)
    if field.type == "checkbox":
        for code, choice in _choices(field):
            keys = {"identifier": True} if reason else choices(_BOX | {choice: "1"} | _BOX)
            yield checkbox_column(field.name, code), Section(keys, [f"{label or field.name}: {choice}"])
    elif reason:
        yield field.name, Section({"identifier": True}, [*remarks, reason])
    elif field.type in _FIXED_CHOICES:
        yield field.name, Section(choices(_FIXED_CHOICES[field.type]), remarks)
    elif field.type in ("radio", "dropdown"):
        listed = _choices(field)
        spellings = {code: code for code, _ in listed} | {
            choice: code for code, choice in listed if choice not in dict(listed)
        }
        yield field.name, Section(choices(spellings), remarks)
    else:
        _add_range(section := Section(_type(field), remarks), field, earlier)
        yield field.name, section


def _why_identifier(field: _Field) -> str | None:
    if field.identifier in ("y", "yes", "1", "true"):
        return "The dictionary marks it as an identifier."
    if field.type in ("notes", "file"):
        return "Notes and files can name people."
    if field.type != "text":
        return None
    is_named = not field.validation and read_header(field.name) in (Header.IDENTIFIER, Header.PERSONAL_TEXT)
    return (
        "Its name or its validation is that of an identifier."
        if is_named or _PERSONAL.fullmatch(field.validation)
        else None
    )


def _plain(markup: str) -> str:
    return " ".join(html.unescape(re.sub(r"</?[A-Za-z][^<>]*>", " ", markup)).split())


def _choices(field: _Field) -> list[tuple[str, str]]:
    """Return each choice's code and label."""
    entries = (entry.partition(",") for entry in re.split(r"\||\n|\\n", field.choices) if entry.strip())
    if not (listed := {code.strip(): _plain(label) for code, _, label in entries}):
        raise InputError(f'{field.place}: the field "{field.name}" is a {field.type}, but lists no choices.')
    return list(listed.items())


def _type(field: _Field) -> dict[str, Any]:
    if field.type in ("slider", "sql"):
        return {"type": "integer" if field.type == "slider" else "category"}
    if field.type == "calc":
        return {"type": "number"}
    kind = next((kind for pattern, kind in _TYPES.items() if re.fullmatch(pattern, field.validation)), None)
    keys: dict[str, Any] = {"type": kind} if kind else {}
    if kind == "number" and (places := re.search(r"_(\d)dp", field.validation)):
        keys["decimals"] = int(places[1])
    return keys | ({"decimal": ","} if "comma_decimal" in field.validation else {})


def _add_range(section: Section, field: _Field, earlier: Mapping[str, Section]) -> None:
    if (kind := section.keys.get("type")) in (None, "category"):
        return
    ends = (field.low, field.high)
    if field.type == "slider":
        ends = (field.low or _SLIDER[0], field.high or _SLIDER[1])
    if (other := earlier.get(field.low.strip("[]"))) and other.keys.get("type") == kind:
        section.keys["at_least"] = field.low.strip("[]")
    with suppress(ValueError):
        bounds = {"bounds": [_end(text, kind) for text in ends]}
        read_schema({"columns": {field.name: section.keys | bounds}})
        section.keys |= bounds
        return
    if any(ends):
        section.remarks.append(
            f"Its range is from {ends[0] or '?'} to {ends[1] or '?'}. Give both ends as bounds."
        )


def _end(text: str, kind: str) -> Any:
    """Read a limit. Whatever order a form shows dates in, the dictionary and the export put the year first."""
    if kind in ("integer", "number"):
        number = float(text.replace(",", "."))
        return int(number) if number.is_integer() else number
    if kind == "time":
        return datetime.time.fromisoformat(text.zfill(5))
    return (datetime.datetime if ":" in text else datetime.date).fromisoformat(text)
