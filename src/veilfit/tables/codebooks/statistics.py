"""The codebook inside a Stata, SPSS or SAS file: types, display formats, value labels and missing codes."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from veilfit.tables.codebooks.section import Section, choices
from veilfit.tables.formats.stats import READERS, clocks_of, read_with, value_labels_of
from veilfit.tables.identifiers.header import Header, read_header
from veilfit.tables.spelling import is_no_answer, spell

_FEWEST_SCATTERED = 4
"""Fewer labelled codes, with gaps between them, may be the ends and the middle of a scale."""


def statistics_sections(path: Path, format: str, encoding: str | None) -> dict[str, Section]:
    """Describe a file's columns from its header alone."""
    asked = {"user_missing": True} if format == "SPSS" else {}
    _, about = read_with(READERS[format], path, format, encoding, metadataonly=True, **asked)
    labels, clocks = value_labels_of(about, path, format, encoding), clocks_of(about, format)
    sections = {}
    for name in about.column_names:
        title = about.column_names_to_labels.get(name)
        section = sections[name] = Section(remarks=[title] if title and title != name else [])
        stored, ranges = about.readstat_variable_types[name], about.missing_ranges.get(name, [])
        kind = "category" if stored == "string" else "integer" if stored.startswith("int") else "number"
        section.keys["type"] = clocks[name].kind if name in clocks else kind
        if name in labels and name not in clocks:
            _add_labels(section, labels[name], ranges, about.variable_measure.get(name))
        elif read_header(name) is Header.IDENTIFIER:
            section.keys = {"identifier": True}
            section.remarks.append("Its name is that of an identifier.")
            continue
        if name not in clocks and (codes := [span["lo"] for span in ranges if span["lo"] == span["hi"]]):
            section.keys["missing"] = list(
                dict.fromkeys([*map(spell, codes), *section.keys.get("missing", ())])
            )
    return sections


def _add_labels(
    section: Section, labels: Mapping[str, str], ranges: Sequence[Any], measure: str | None
) -> None:
    """Declare categories if the labels seem to cover every value, and otherwise only the codes for no answer."""
    is_text = section.keys["type"] == "category"
    # Stata and SAS name their special missing values by letters.
    values = {code: code if is_text else float(code) for code in labels if is_text or re.match(r"-?\d", code)}
    absent = [
        code for code, value in values.items() if any(span["lo"] <= value <= span["hi"] for span in ranges)
    ]
    codes = sorted((code for code in values if code not in absent), key=values.__getitem__)
    answers = [code for code in codes if not is_no_answer(labels[code])]
    is_run = not is_text and bool(answers) and float(answers[-1]) - float(answers[0]) == len(answers) - 1
    if len(answers) >= 2 and (is_text or is_run or measure == "nominal" or len(answers) >= _FEWEST_SCATTERED):
        section.keys = choices({code: labels[code].strip() for code in codes})
        section.keys |= {"ordered": True} if measure == "ordinal" and answers == codes else {}
    else:
        absent += [code for code in codes if code not in answers]
        if answers:
            named = "; ".join(f"{code} is {labels[code]}" for code in answers)
            section.remarks.append(f"Only some values have labels: {named}.")
    if absent:
        section.keys["missing"] = absent
