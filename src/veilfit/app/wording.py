"""The pages' words for what the library says in flags and names."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context
from typing import Any

from markupsafe import Markup, escape

from veilfit.app.work import Keys, column_key

LABELS = {
    "label": "Outcome",
    "person": "Person",
    "test": "People to set aside",
    "drop": "Leave out",
    "keep": "Use anyway",
    "sheet": "Sheet",
    "encoding": "Encoding",
    "hidden": "Hidden rows and columns",
    "columns": "Column names",
    "schema": "Public facts",
    "codebook": "Codebook",
    "budget": "Budget",
    "method": "Method",
    "unaccounted": "I understand",
    "key": "the key",
    "epsilon": "ε",
    "delta": "δ",
    "max_epsilon": "Largest ε",
    "hide": "Must stay hidden",
    "rows": "Rows to make",
    "sensitive": "Sensitive columns",
    "positive": "Class of interest",
    "by": "Subgroups",
    "classifier": "Classifier",
    "k": "k",
    "l": "l",
    "t": "t",
    "diversity": "Diversity",
    "quasi": "Quasi-identifiers",
    "suppress": "Rows to leave out",
    "group_size": "Group size",
    "grouping": "Grouping",
    "group_by": "Group by",
    "threshold": "Threshold",
    "max_components": "Most components",
    "solver": "Solver",
    "sigma": "Noise",
    "wavelet": "Wavelet",
    "level": "Level",
}
"""The name on the control for each option."""
_PAGES = {"schema": "facts", "budget": "budget"} | dict.fromkeys(
    ("label", "person", "drop", "keep"), "columns"
)
"""Where the control is, for the options that hold for the whole table."""
_FLAG = r"(?<![\w-])--([a-z][a-z-]*)"
_PIECE = re.compile(rf'"([^"\n]*)"|(\b[Pp]ass )?{_FLAG}')

KINDS = {
    "number": "Number",
    "integer": "Whole number",
    "category": "Category",
    "boolean": "True or false",
    "date": "Date",
    "datetime": "Date and time",
    "time": "Time of day",
}


@dataclass(frozen=True)
class Offer:
    """A way to protect a table, as the owner is offered it."""

    title: str
    summary: str
    group: str


_STRONG, _PARTIAL, _NONE = "Hides who took part", "Hides only some things", "No guarantee"
OFFERS = {
    "synthetic": Offer(
        "Synthetic rows",
        "Invented rows in your own columns, which stand for no one. If in doubt, choose this.",
        _STRONG,
    ),
    "model": Offer(
        "Private model",
        "A classifier trained here under differential privacy. No rows leave at all.",
        _STRONG,
    ),
    "pca": Offer(
        "Component scores",
        "Invented rows of scores, for many related numbers. With no ε, the real rows' scores, with no guarantee.",
        _STRONG,
    ),
    "labels": Offer(
        "Randomised outcomes",
        "The real rows, with some outcomes changed at random. Only the outcome is protected.",
        _PARTIAL,
    ),
    "groups": Offer(
        "Outcomes by group",
        "The real rows, with the outcome given only as counts for groups. With no ε, there is no guarantee.",
        _PARTIAL,
    ),
    "anonymize": Offer(
        "k-anonymous rows",
        "The real rows, made vaguer until each looks like several others. It does not hide who is in the table.",
        _PARTIAL,
    ),
    "noise": Offer("Rows with noise", "Each real row, with noise added. Much of it can be recovered.", _NONE),
    "wavelet": Offer("Wavelet scores", "A summary of each real row. Much of it can be recovered.", _NONE),
}


def options_named(message: str) -> list[str]:
    """List the options that a message names, outside quotes.

    >>> options_named('Column "--k" is odd. Raise --max-epsilon.')
    ['max_epsilon']
    """
    return [found[3].replace("-", "_") for found in _PIECE.finditer(message) if found[3]]


def quoted(message: str) -> list[str]:
    """List what a message quotes, once each."""
    return list(dict.fromkeys(found[1] for found in _PIECE.finditer(message) if found[1] is not None))


def with_controls(message: str, base: str, columns: Collection[str], fields: Collection[str] = ()) -> Markup:
    """Put a link to its control in place of each flag. `base` is the table's address, and `fields` are on this page.

    >>> print(with_controls('Declare "<b>" in --schema, or raise --epsilon.', "/t/", [], ["epsilon"]))
    Declare “<bdi>&lt;b&gt;</bdi>” in <a href="/t/facts">Public facts</a>, or raise <a href="#epsilon">ε</a>.
    """
    about_facts = "schema" in message or "cuts" in message

    def piece(found: re.Match[str]) -> Markup:
        if (quoted := found[1]) is not None:
            if about_facts and quoted in columns:
                return Markup('“<a href="{}facts/{}"><bdi>{}</bdi></a>”').format(
                    base, column_key(quoted), quoted
                )
            return Markup("“<bdi>{}</bdi>”").format(quoted)
        option = found[3].replace("-", "_")
        if option not in LABELS:
            return escape(found[0])
        verb = {None: "", "Pass ": "Choose ", "pass ": "choose "}[found[2]]
        if option not in fields and option not in _PAGES:
            return escape(verb + LABELS[option])
        target = f"#{option}" if option in fields else base + _PAGES[option]
        return Markup('{}<a href="{}">{}</a>').format(verb, target, LABELS[option])

    pieces, end = [], 0
    for found in _PIECE.finditer(message):
        pieces += [message[end : found.start()], piece(found)]
        end = found.end()
    return Markup().join([*pieces, message[end:]])


def without_flags(report: str) -> str:
    """Name the app's controls in a report's advice, where it marks a flag. Its commands stay as they are."""

    def control(found: re.Match[str]) -> str:
        option = found[1].replace("-", "_")
        return f"<b>{LABELS[option]}</b>" if option in LABELS else found[0]

    return re.sub(r'<span class="whole">--([a-z-]+)</span>', control, report)


def hint(help: str) -> str:
    """Turn an option's help, which ends with its default in brackets, into a field's.

    >>> hint("The fewest rows in a group (32).")
    'The fewest rows in a group. Default: 32.'
    """
    return re.sub(r" \(([^()]*)\)\.$", r". Default: \1.", help)


def in_words(keys: Keys, most: int = 8) -> str:
    """Describe a column's section of a schema, with up to `most` of its categories.

    >>> in_words({"type": "integer", "bounds": [0, 9], "only_if": {"seen": ["yes"]}})
    'Whole number · from 0 to 9 · only if seen is yes'
    """

    def few(values: Any, joint: str = ", ") -> str:
        values = values if isinstance(values, list) else [values]
        rest = f" and {len(values) - most:,} more" if len(values) > most else ""
        texts = list(map(typed_as_text, values[:most]))
        return joint.join(f"“{text}”" if joint in text else text for text in texts) + rest

    def conditions(rule: Mapping[str, Any]) -> str:
        return " and ".join(f"{name} is {few(values, ' or ')}" for name, values in rule.items())

    phrases: dict[str, Any] = {
        "identifier": lambda _: "Identifier",
        "type": lambda kind: KINDS.get(kind, kind),
        "bounds": lambda pair: f"from {few(pair, ' to ')}",
        "categories": lambda values: few(values, " < " if keys.get("ordered") else ", "),
        "decimals": lambda places: f"{places} decimal{'' if places == 1 else 's'}",
        "step": lambda step: f"in steps of {step}",
        "cuts": lambda cuts: f"cut at {few(cuts)}",
        "missing": lambda codes: f"{few(codes)} means missing",
        "decimal": lambda mark: f"decimal {'comma' if mark == ',' else 'point'}",
        "at_least": lambda other: f"never below {other}",
        "only_if": lambda rule: f"only if {conditions(rule)}",
    }
    words = [phrase(keys[key]) for key, phrase in phrases.items() if keys.get(key, False) is not False]
    if "day_first" in keys:
        words.append("day first" if keys["day_first"] else "month first")
    return " · ".join(words)


def rounded_up(number: float) -> str:
    """Give a privacy loss to three digits, and never as less than it is.

    >>> rounded_up(1.4321), rounded_up(0.1 + 0.2), rounded_up(1e-6), rounded_up(100.0)
    ('1.44', '0.3', '0.000001', '100')
    """
    return f"{Context(3, ROUND_CEILING).create_decimal(f'{number:.12g}').normalize():f}"


def typed_as_text(value: Any) -> str:
    """Spell a value of a schema as someone would type it."""
    if isinstance(value, float):
        return f"{value:.15g}"
    return str(value).lower() if isinstance(value, bool) else str(value)
