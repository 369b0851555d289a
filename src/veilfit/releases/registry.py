"""The release methods and their options.

This module imports no numerical library, so that the command line can build its help from it.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from importlib import import_module
from typing import TYPE_CHECKING, Any

from veilfit.errors import InputError, flag, listing, one_or_more, suggestion

if TYPE_CHECKING:
    from veilfit.releases.method import Method


@dataclass(frozen=True)
class Option:
    """A keyword of `protect` and a flag of the command line. The method's class holds its default."""

    name: str
    type: type
    """`list` holds columns, and `dict` a file for each of some columns. Their flags are repeated."""
    help: str

    @property
    def flag(self) -> str:
        return flag(self.name)

    @property
    def metavar(self) -> str | None:
        """How the help shows the value of a repeated flag. None for any other."""
        return "COL" if self.type is list else "COL=FILE" if self.type is dict else None

    def parse(self, value: Any) -> Any:
        """Bring a value from Python or the command line to the one shape that the method takes."""
        if self.metavar is None:
            return value
        if self.type is list:
            return tuple(map(str, one_or_more(value)))
        values = value if isinstance(value, Mapping) else one_or_more(value)
        try:
            pairs = list(values.items()) if isinstance(values, Mapping) else [v.split("=", 1) for v in values]
            files = {str(column): os.fspath(file) for column, file in pairs}
        except (AttributeError, TypeError, ValueError):
            files = {"": ""}
        if not all([*files, *files.values()]):
            raise InputError(f"{self.flag} takes COL=FILE, or in Python a mapping from columns to paths.")
        if len(files) < len(pairs):
            raise InputError(f"{self.flag} names a column twice. Give each column one file.")
        return files


@dataclass(frozen=True)
class Entry:
    home: str
    """The method's class, as "module:Class" under `veilfit.releases.methods`."""
    summary: str
    options: tuple[Option, ...]
    private_home: str | None = None
    """Another class, which takes over when there is an epsilon."""

    def load(self, options: Mapping[str, Any] | None = None) -> "type[Method]":
        """Return the class that runs with some options."""
        private = options is not None and options.get("epsilon") is not None
        module, name = (self.private_home if private and self.private_home else self.home).split(":")
        return getattr(import_module(f"veilfit.releases.methods.{module}"), name)

    def classes(self) -> "list[type[Method]]":
        """Return the class without an epsilon, and the one with, if that is another."""
        return [self.load(), self.load({"epsilon": 1})] if self.private_home else [self.load()]

    def trials(self) -> list[Mapping[str, Any]]:
        """Return the options with which `compare` tries the method."""
        return [options for made_by in self.classes() for options in made_by.trials]


_EPSILON = Option(
    "epsilon", float, "The privacy loss; smaller is more private (1; for pca and groups, no guarantee)."
)
_DELTA = Option("delta", float, "The slack in the guarantee; keep it well below 1/people (1e-6).")
_ROWS = Option("rows", int, "How many new rows to make (a noisy count of the table's).")

METHODS = {
    "pca": Entry(
        "pca:Pca",
        "principal-component scores; differential privacy with --epsilon, otherwise no guarantee",
        (
            Option(
                "threshold",
                float,
                "Keep the fewest components with more than this share of variance (0.85; with --epsilon, 1).",
            ),
            Option("max_components", int, "Keep no more components than this."),
            Option("solver", str, "eigh or jacobi (eigh)."),
            _EPSILON,
            _DELTA,
            _ROWS,
        ),
        private_home="private_pca:PrivatePca",
    ),
    "noise": Entry(
        "noise:Noise",
        "standardised attributes plus Gaussian noise; no guarantee",
        (Option("sigma", float, "The noise, in standard deviations of each column (1)."),),
    ),
    "wavelet": Entry(
        "wavelet:Wavelet",
        "wavelet approximation coefficients; no guarantee",
        (
            Option("wavelet", str, "A discrete wavelet of PyWavelets (haar)."),
            Option("level", int, "How many times the number of columns is halved (1)."),
        ),
    ),
    "anonymize": Entry(
        "anonymize.method:Anonymize",
        "rows with generalised quasi-identifiers; k-anonymity, l-diversity, t-closeness",
        (
            Option("k", int, "The fewest rows, or people, that share their quasi-identifiers (10)."),
            Option("l", int, "The fewest sensitive values among such rows; 1 turns this off (2)."),
            Option("diversity", str, "distinct: l different values; share: none above 1/l (distinct)."),
            Option("quasi", list, "A quasi-identifier; repeat for more (every attribute)."),
            Option("sensitive", str, "The column that --l and --t protect (the label)."),
            Option(
                "t", float, "The farthest that a cell's sensitive values may be from the table's, up to 1."
            ),
            Option(
                "hierarchy",
                dict,
                "A column's hierarchy: an ARX file, prefix[:N], bands:WIDTH or date; repeat for more.",
            ),
            Option("suppress", float, "The share of rows that may be left out to make cells finer (0)."),
        ),
    ),
    "groups": Entry(
        "groups.method:Groups",
        "attributes as they are, labels as counts per group; label privacy with --epsilon",
        (
            Option("group_size", int, "The fewest rows in a group (32)."),
            Option("grouping", str, "random or similar (random)."),
            Option("group_by", str, "Use this column's values as the groups."),
            _EPSILON,
            _DELTA,
        ),
    ),
    "labels": Entry(
        "labels:Labels",
        "attributes as they are, each label by randomised response; label privacy",
        (_EPSILON, _DELTA),
    ),
    "synthetic": Entry(
        "synthetic:Synthetic",
        "new rows in the original columns; differential privacy",
        (_EPSILON, _DELTA, _ROWS),
    ),
}


def entry(name: str) -> Entry:
    if name not in METHODS:
        raise InputError(f'There is no method "{name}". {suggestion(str(name), METHODS)}')
    return METHODS[name]


def create(name: str, options: Mapping[str, Any]) -> "Method":
    """Make a method with checked options. An option given as None keeps its default."""
    known = {option.name: option for option in entry(name).options}
    given = {option: value for option, value in options.items() if value is not None}
    for option, value in given.items():
        if option not in known:
            raise InputError(
                f"{flag(option)} is not an option of {name}, which takes {listing(map(flag, known))}."
            )
        given[option] = known[option].parse(value)
    made_by = entry(name).load(given)
    if unused := sorted(given.keys() - {field.name for field in fields(made_by)}):
        when = "without" if "epsilon" in given else "with"
        raise InputError(f"{flag(unused[0])} applies to {name} only {when} --epsilon.")
    return made_by(**given)
