"""The release methods and their options.

This module imports no numerical library, so that the command line can build its help from it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from veilfit.errors import InputError, flag, listing, suggestion

if TYPE_CHECKING:
    from veilfit.releases.method import Method


@dataclass(frozen=True)
class Option:
    """A keyword of `protect` and a flag of the command line. The method's class holds its default."""

    name: str
    type: type
    help: str

    @property
    def flag(self) -> str:
        return flag(self.name)


@dataclass(frozen=True)
class Entry:
    home: str
    """The method's class, as "module:Class" under `veilfit.releases.methods`."""
    summary: str
    options: tuple[Option, ...]

    def load(self) -> "type[Method]":
        module, name = self.home.split(":")
        return getattr(import_module(f"veilfit.releases.methods.{module}"), name)


_EPSILON = Option(
    "epsilon", float, "The privacy budget; smaller is more private (synthetic: 1; groups: exact counts)."
)

METHODS = {
    "pca": Entry(
        "pca:Pca",
        "principal-component scores; no guarantee",
        (
            Option(
                "threshold", float, "Keep the fewest components with more than this share of variance (0.85)."
            ),
            Option("max_components", int, "Keep no more components than this."),
            Option("solver", str, "eigh or jacobi (eigh)."),
        ),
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
        "rows with generalised quasi-identifiers; k-anonymity, l-diversity",
        (
            Option("k", int, "The fewest rows that share their quasi-identifiers (10)."),
            Option("l", int, "The fewest sensitive values among such rows."),
            Option("diversity", str, "distinct: l different values; share: none above 1/l (distinct)."),
            Option("quasi", list, "A quasi-identifier; repeat for more (every attribute)."),
            Option("sensitive", str, "The column that --l protects (the label)."),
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
        ),
    ),
    "synthetic": Entry(
        "synthetic.method:Synthetic",
        "new rows in the original columns; differential privacy",
        (
            _EPSILON,
            Option("delta", float, "The slack in the guarantee; keep it well below 1/rows (1e-6)."),
            Option("rows", int, "How many rows to make (a noisy count of the table's)."),
        ),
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
        if known[option].type is list:
            given[option] = (value,) if isinstance(value, str) else tuple(value)
    return entry(name).load()(**given)
