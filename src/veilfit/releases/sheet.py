"""The README.md in a release. It is made from the manifest alone, so it tells nothing that the manifest does not."""

import re

from veilfit.errors import counted
from veilfit.releases.manifest import Manifest
from veilfit.storage.recognition import COUNTS, MANIFEST, SHEET_TITLE
from veilfit.tables.schema import Column

_MOST_LISTED = 60
"""More columns or classes than fill a page are left to the manifest."""


def sheet(manifest: Manifest, format: str) -> str:
    """Return the page that tells a recipient what a release is, and how far to trust it."""
    sections = {
        "The guarantee": _guarantee(manifest),
        "What is not protected": _bullets(_unprotected(manifest)),
        "What it cannot support": _bullets(_unsupported(manifest)),
        "Columns": _columns(manifest),
        "Train on it": _training(manifest),
    }
    parts = [SHEET_TITLE, _contents(manifest, format), *(f"## {k}\n\n{text}" for k, text in sections.items())]
    return "\n\n".join(parts) + "\n"


def _printable(text: str) -> str:
    """Spell out control characters, and those that reverse or hide the text around them."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def _code(name: str) -> str:
    r"""Quote a user's text so that Markdown shows it as it is: no markup, no link and no new line.

    >>> print(_code("<b>a`b</b>\n# c"))
    `` <b>a`b</b>\n# c ``
    """
    shown = _printable(name)
    fence = "`" * (1 + max(map(len, re.findall("`+", shown)), default=0))
    return f"{fence} {shown} {fence}" if "`" in shown or shown != shown.strip() or not shown else f"`{shown}`"


def _prose(text: str) -> str:
    """Keep a statement, which may name the user's columns, from being read as markup."""
    return re.sub(r"[\\`*_\[\]<>&|~$@]|:(?=/)|(?<=www)\.", r"\\\g<0>", _printable(" ".join(text.split())))


def _bullets(lines: list[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def _contents(manifest: Manifest, format: str) -> str:
    counts = "" if manifest.group_column is None else f" `{COUNTS}` holds each group's count of each class."
    return (
        f"`data.{format}` holds {counted(manifest.n_rows, 'row')}, made by veilfit's `{manifest.method}` method for "
        f"training a classifier. {manifest.form.contents} Their order means nothing.{counts} `{MANIFEST}` has the "
        f"options and the details. The release's id is {_code(manifest.release_id)}."
    )


def _guarantee(manifest: Manifest) -> str:
    guarantee = manifest.guarantee
    headline = (
        guarantee.kind[0].upper() + guarantee.kind[1:] if guarantee.kind != "k-anonymity" else guarantee.kind
    )
    if guarantee.epsilon is not None:
        headline += f", with ε = {guarantee.epsilon:g} and δ = {guarantee.delta:g}"
    if guarantee.kind != "none":
        headline += f". Its unit is one {guarantee.unit}"
    return f"**{headline}.**\n\n{_prose(manifest.statement)}"


def _unprotected(manifest: Manifest) -> list[str]:
    guarantee = manifest.guarantee
    lines = {
        "none": [
            "Anything about anyone in the table may be recoverable. Treat these files as personal data."
        ],
        "k-anonymity": [
            "Every column that is not a quasi-identifier is published as it is. Whoever knows such a value may "
            "find the person's row.",
            "What the rows of a cell have in common is disclosed for all of them, and a second release of the same "
            "people can break the cells apart.",
        ],
        "label differential privacy": [
            "Every attribute is published as it is, so the rows show who is in the table. Treat them as personal data.",
            "A label can still be guessed from the attributes.",
        ],
        "differential privacy": [
            "The columns' names, the options and whatever the owner declared in a schema are treated as public.",
            "Patterns in the population are kept on purpose. They allow guesses about anyone, in the table or not.",
        ],
    }[guarantee.kind]
    if guarantee.kind != "none" and guarantee.unit == "row":
        lines.append("A person with several rows has less protection than is stated for one row.")
    if guarantee.epsilon is not None:
        lines.append("Each further release about the same people adds to the privacy loss.")
    return lines


def _unsupported(manifest: Manifest) -> list[str]:
    lines = list(manifest.form.unsupported)
    if manifest.stated_label and manifest.label.lacks_classes:
        lines.append(
            "Every class of the label. Some rows have a class that is too rare to be named privately. It is missing "
            "here, and a model will never predict it."
        )
    if manifest.suppressed:
        lines.append(
            f"Rates of unusual values, for which the owner left out {counted(manifest.suppressed, 'row')}."
        )
    if manifest.group_column is not None:
        lines.append("Scoring a model row by row. A relation between groups need not hold between people.")
    if manifest.guarantee.kind == "label differential privacy":
        lines.append("Rates and error rates taken from the labels as they stand, which have noise in them.")
    return [*lines, "A final measure of a model's accuracy. The owner should take that on real rows."]


def _missing(column: Column) -> str:
    return (
        f". In new rows, these mean missing: {', '.join(map(_code, column.missing))}"
        if column.missing
        else ""
    )


def _columns(manifest: Manifest) -> str:
    columns, label = list(manifest.schema), manifest.stated_label
    lines = [f"{_code(column.name)}: {column.kind}{_missing(column)}" for column in columns[:_MOST_LISTED]]
    if len(columns) > _MOST_LISTED:
        lines.append(f"{len(columns) - _MOST_LISTED:,} more, listed in `{MANIFEST}`")
    if label is None:
        return _bullets(lines)
    classes = label.categories or ()
    named = ", ".join(map(_code, classes)) if len(classes) <= _MOST_LISTED else f"listed in `{MANIFEST}`"
    if manifest.group_column is None:
        return _bullets([*lines, f"{_code(label.name)}: the label. Its classes are {named}."])
    group = f"{_code(manifest.group_column)}: the row's group. The label {_code(label.name)} is given only as counts"
    return _bullets([*lines, f"{group}. Its classes are {named}."])


def _training(manifest: Manifest) -> str:
    use = (
        "New rows must go through the release's key, which the owner has. Send the model to the owner, who runs:"
        if manifest.form.needs_key
        else "The model takes new rows in the original columns:"
    )
    key = " --key KEY" if manifest.form.needs_key else ""
    label = "" if manifest.stated_label else " --label COLUMN"
    return (
        f"With this folder as `RELEASE`:\n\n```sh\nveilfit train RELEASE{label} -o model.veilfit\n```\n\n"
        f"{use}\n\n```sh\nveilfit predict model.veilfit new-rows.csv{key} -o predictions.csv\n```"
    )
