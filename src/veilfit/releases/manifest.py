"""release.json: what a release says about itself."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast, get_args

from veilfit.errors import InputError, listing
from veilfit.privacy.guarantee import Guarantee, GuaranteeKind, Unit
from veilfit.releases.forms import Form
from veilfit.releases.registry import METHODS
from veilfit.storage.archive import DOCUMENT_BYTES, FORMAT, parse_document
from veilfit.storage.columns import column_state, read_column, read_columns, schema_state
from veilfit.storage.recognition import COUNTS, MANIFEST, SHEET, sha256
from veilfit.storage.state import State, Stored
from veilfit.tables import limits
from veilfit.tables.formats.writing import FORMATS
from veilfit.tables.schema import Column, Schema

_FIRST_WITH_CHECKSUMS = 3

READING_FIELDS = ("missing", "aliases", "bounds", "decimal", "day_first", "lenient")
"""What a release's columns say of how the owner's cells were read."""


@dataclass(frozen=True)
class Manifest:
    method: str
    options: Mapping[str, Any]
    guarantee: Guarantee
    statement: str
    """The guarantee as it was worded when the release was made."""
    release_id: str
    n_rows: int
    schema: Schema
    """The released attributes, by name and type, with their `READING_FIELDS`."""
    stated_label: Column | None
    """None where the owner named none."""
    group_column: str | None
    """Set where the label is published as counts."""
    details: Mapping[str, Any]

    @property
    def label(self) -> Column:
        if self.stated_label is None:
            raise InputError("This release was made with no label. Name the column to predict with --label.")
        return self.stated_label

    @property
    def form(self) -> Form:
        return METHODS[self.method].load(self.options).form

    @property
    def suppressed(self) -> int:
        """The rows that the method chose to leave out."""
        details = Stored(self.details, MANIFEST)
        return details.integer("suppressed") if details.has("suppressed") else 0

    @property
    def n_original(self) -> int:
        """The labelled rows of the private table, for a form with one row for each."""
        return self.n_rows + self.suppressed

    def for_new_rows(self, schema: Schema) -> Schema:
        """Return a model's columns so that they read new rows as the owner's were read."""

        def changed(column: Column) -> Column:
            said = {name: getattr(self.schema[column.name], name) for name in READING_FIELDS}
            return replace(column, **{name: value for name, value in said.items() if value not in (None, ())})

        return Schema(tuple(map(changed, schema)))

    def to_state(self) -> State:
        return {
            "veilfit": "release",
            "format": FORMAT,
            "method": self.method,
            "options": dict(self.options),
            "guarantee": self.guarantee.kind,
            "epsilon": self.guarantee.epsilon,
            "delta": self.guarantee.delta,
            "unit": self.guarantee.unit,
            "statement": self.statement,
            "release_id": self.release_id,
            "rows": self.n_rows,
            "label": self.stated_label and column_state(self.stated_label),
            "group_column": self.group_column,
            "details": dict(self.details),
            "columns": schema_state(self.schema),
        }

    def to_json(self, checksums: Mapping[str, str] | None = None) -> str:
        """Return the text of release.json, with the SHA-256 of the release's other files."""
        state = self.to_state() | {"sha256": checksums}
        text = json.dumps(state, indent=1, ensure_ascii=False, allow_nan=False, default=lambda v: v.tolist())
        return text + "\n"


def read_label(stored: Stored) -> Column | None:
    return read_column(stored.child("label")) if stored.has("label") else None


def _read_guarantee(kind: GuaranteeKind, stored: Stored) -> Guarantee:
    unit = cast(Unit, stored.text("unit", get_args(Unit))) if stored.has("unit") else "row"
    if "differential" not in kind:
        return Guarantee(kind, unit=unit)
    # Format 1 has the budget only among the options.
    budget = stored if stored.has("epsilon") else stored.child("options")
    delta = budget.number("delta", 0, 1) if budget.has("delta") else 0.0
    return Guarantee(kind, budget.number("epsilon", low=0), delta, unit)


def _refuse_changed_files(folder: Path, written: Mapping[str, Any]) -> None:
    files = [folder / name for name in (*(f"data.{format}" for format in FORMATS), COUNTS, SHEET)]
    if changed := [file.name for file in files if file.is_file() and sha256(file) != written.get(file.name)]:
        raise InputError(
            f"The release {folder} was changed after it was made: the SHA-256 of {listing(changed)} is not the one "
            f"in {MANIFEST}. Saving from a spreadsheet does that, and so does a transfer that converts line endings. "
            "Ask the owner for a new copy, in a zip file. To use rows that you changed on purpose, copy their file "
            "out of the release, and give it as an ordinary table."
        )


def read_manifest(folder: Path) -> Manifest:
    """Read release.json, and refuse a release whose files are not those that it lists."""
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder} is not a release: it has no {MANIFEST}.")
    limits.check(path.stat().st_size, DOCUMENT_BYTES, str(path), "bytes")
    stored = parse_document(path.read_bytes(), str(path), ("release",))
    if stored.integer("format") >= _FIRST_WITH_CHECKSUMS:
        _refuse_changed_files(folder, stored.child("sha256").values)
    schema, label = read_columns(stored), read_label(stored)
    group_column = stored.text("group_column") if stored.has("group_column") else None
    stored.require(label is None or (label.is_category and label.categories), "its label has no classes")
    stored.require(
        (label and label.name) not in schema.names and group_column not in schema.names,
        "a column is repeated",
    )
    stored.require(label or not group_column, "its groups have no label")
    kind = cast(GuaranteeKind, stored.text("guarantee", get_args(GuaranteeKind)))
    return Manifest(
        method=stored.text("method", METHODS),
        options=stored.child("options").values,
        guarantee=_read_guarantee(kind, stored),
        statement=stored.text("statement"),
        release_id=stored.text("release_id"),
        n_rows=stored.integer("rows", low=1),
        schema=schema,
        stated_label=label,
        group_column=group_column,
        details=stored.child("details").values,
    )
