"""What a release method is."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from veilfit.errors import InputError, flag
from veilfit.privacy.guarantee import Guarantee, Unit
from veilfit.releases.forms import Form, RowMap
from veilfit.storage.state import Stored
from veilfit.tables.reading import training_rows
from veilfit.tables.schema import Column, Schema
from veilfit.tables.source import Source


@dataclass(frozen=True)
class Protected:
    """What a method makes of a table. Only `notes`, `key_schema` and `mapping` stay with the owner."""

    rows: Iterable[pd.DataFrame]
    """The release's batches, in any order. They are read once, and then shuffled."""
    n_rows: int
    schema: Schema
    """The released attributes. Only their names and types are written."""
    label: Column | None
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
    chosen_from: Sequence[str] = ()
    """All the attributes, if `key_schema` may have only some. An array of new rows has them all, with no names."""
    key_is_covered: bool = False
    """Whether the guarantee covers the key too, so that the owner may hand it over."""


def unit_of(source: Source) -> Unit:
    """Return what a guarantee about this table protects."""
    return "row" if source.person is None else "person"


def check_option(name: str, value: Any, low: float, high: float = np.inf, *, whole: bool = False) -> None:
    """Refuse an option unless it is a whole number from `low`, or a finite one above `low`, up to `high`."""
    numeric = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not (numeric and (low <= value if whole else low < value) and value <= high and value < np.inf):
        wanted = f"a whole number of at least {low:g}" if whole else f"a number above {low:g}"
        most = f" and at most {high:,.12g}" if high < np.inf else ""
        raise InputError(f"{flag(name)} must be {wanted}{most}, not {value!r}.")


@dataclass(frozen=True)
class Method(ABC):
    """A way to turn a private table into a release. Its fields are its options, checked on creation."""

    name: ClassVar[str]
    form: ClassVar[Form]
    trials: ClassVar[tuple[Mapping[str, Any], ...]] = ({},)
    """The options with which `compare` tries the method."""
    needs_label: ClassVar[bool] = True
    draws: ClassVar[bool] = True
    """Whether `protect` uses its generator. If not, a seeded run is spared a pass over the table."""

    def promise(self, unit: Unit) -> Guarantee | None:
        """Return the differential privacy that the options promise, if any.

        `Protected.guarantee` adds its terms, and may need less delta. A budget is charged that.
        """
        return None

    def strictness(self) -> dict[str, bool]:
        """Return the keywords of `open_source` under which no private cell decides how other lines are read."""
        promised = self.promise("row")
        if promised is None:
            return {}
        return {"public_attributes" if promised.kind == "label differential privacy" else "strict": True}

    def read(self, source: Source, label: str | None) -> Any:
        """Type the table, for `protect`.

        A method with a promise must not let one row decide how the others are read. One that hides whole rows
        returns a `PrivateTable`; the others return a `Dataset`.
        """
        return training_rows(source, label, self.identifiers(), partly=label is None)

    @abstractmethod
    def protect(self, dataset: Any, /, rng: np.random.Generator) -> Protected:
        """Make the release. `rng` may be seeded if `takes_seed`, and then no guarantee may rest on it."""

    @property
    def takes_seed(self) -> bool:
        """Whether a seed may decide the method's generator and the shuffle of its rows."""
        return True

    def identifiers(self) -> tuple[str, ...]:
        """Name the columns that the method uses as ids rather than as attributes."""
        return ()

    def codes(self) -> tuple[str, ...]:
        """Name the columns that the options call groups or codes, which may have a value for each row."""
        return self.identifiers()

    @classmethod
    def read_mapping(cls, stored: Stored, key_schema: Schema) -> RowMap:
        """Rebuild `Protected.mapping` from a key file."""
        raise InputError(f"{stored.origin} is damaged: a {cls.name} key has no mapping.")
