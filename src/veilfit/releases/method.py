"""What a release method is."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, Protocol

import numpy as np
import pandas as pd

from veilfit.errors import InputError
from veilfit.releases.registry import flag
from veilfit.storage.state import State, Stored
from veilfit.tables.dataset import Dataset
from veilfit.tables.schema import Column, Schema

GuaranteeKind = Literal["none", "k-anonymity", "label differential privacy", "differential privacy"]
Form = Literal["scores", "cells", "rows", "new rows"]


@dataclass(frozen=True)
class Guarantee:
    """What can be proved about a release."""

    kind: GuaranteeKind
    statement: str
    """In plain words: what holds, what it assumes, and what it leaves open."""


class RowMap(Protocol):
    """A fitted function from typed rows to other typed rows, applied row by row."""

    @property
    def schema(self) -> Schema:
        """The columns that `apply` gives."""

    def apply(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Map a batch. It may run on other machines, so it is pure."""

    def to_state(self) -> State: ...


class Decoder(RowMap, Protocol):
    """On the analyst's side, a map from released columns that a classifier cannot use to ones that it can."""

    @property
    def released(self) -> Schema:
        """The columns that `apply` takes, as a model must read them."""


@dataclass(frozen=True)
class Protected:
    """What a method makes of a table. Only `notes`, `key_schema` and `mapping` stay with the owner."""

    rows: Iterable[pd.DataFrame]
    """The release's batches, in any order. They are read once, and then shuffled."""
    n_rows: int
    schema: Schema
    """The released attributes. Only their names and types are written."""
    label: Column
    """Written with its classes. `rows` hold it as a category column, unless `counts` stands in for it."""
    guarantee: Guarantee
    key_schema: Schema
    """The original columns by which the key reads new rows."""
    mapping: RowMap | None = None
    """From `key_schema` to `schema`. None if the release has the original columns."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """JSON values for release.json."""
    counts: pd.DataFrame | None = None
    """Labels as counts: indexed by group id as text, with the index named as the group column in `rows`."""
    notes: tuple[str, ...] = ()
    """Sentences for the owner, which may rest on the private rows."""


def check_option(name: str, value: Any, low: float, high: float = np.inf, *, whole: bool = False) -> None:
    """Refuse an option unless it is a whole number from `low`, or a finite one above `low`, up to `high`."""
    numeric = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not (numeric and (low <= value if whole else low < value) and value <= high and value < np.inf):
        wanted = f"a whole number of at least {low:g}" if whole else f"a number above {low:g}"
        most = f" and at most {high:g}" if high < np.inf else ""
        raise InputError(f"{flag(name)} must be {wanted}{most}, not {value!r}.")


@dataclass(frozen=True)
class Method(ABC):
    """A way to turn a private table into a release. Its fields are its options, checked on creation."""

    name: ClassVar[str]
    form: ClassVar[Form]
    """How a released row relates to a person's: an affine function of its encoding, the cell that holds
    it, the row itself, or no one's row. Attacks are chosen by this, not by the method's name."""
    trials: ClassVar[tuple[Mapping[str, Any], ...]] = ({},)
    """The options with which `compare` tries the method."""

    @abstractmethod
    def protect(self, dataset: Dataset, rng: np.random.Generator) -> Protected:
        """Make the release. `rng` may be seeded if `takes_seed`, and then no guarantee may rest on it."""

    @property
    def takes_seed(self) -> bool:
        """Whether a seed may decide the method's generator and the shuffle of its rows."""
        return True

    def identifiers(self) -> tuple[str, ...]:
        """Name the columns that the method uses as ids rather than as attributes."""
        return ()

    @classmethod
    def read_mapping(cls, stored: Stored, key_schema: Schema) -> RowMap:
        """Rebuild `Protected.mapping` from a key file."""
        raise InputError(f"{stored.origin} is damaged: a {cls.name} key has no mapping.")

    @classmethod
    def fit_decoder(cls, table: pd.DataFrame, schema: Schema, details: Stored) -> Decoder:
        """Fit a decoder to the released rows. Only a method whose form is "cells" needs one."""
        raise NotImplementedError

    @classmethod
    def read_decoder(cls, stored: Stored, schema: Schema) -> Decoder:
        """Rebuild a decoder from a model file. `schema` is the released attributes."""
        raise InputError(f"{stored.origin} is damaged: a {cls.name} model has no decoder.")
