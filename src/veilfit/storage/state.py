"""What a key or a model holds, and checked access to one that was read from a file.

Files come from other people, so every value is checked as it is taken out, and code past this
point can trust types, shapes and ranges.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from veilfit.arrays import sparse
from veilfit.errors import InputError

State = dict[str, Any]
"""A tree of dicts and lists whose leaves are JSON values and numeric NumPy arrays."""

Shape = tuple[int | None, ...]


def matrix_state(matrix: Any) -> Any:
    """Return a dense or sparse matrix in the form that `Stored.matrix` reads."""
    if not sparse.issparse(matrix):
        return np.asarray(matrix)
    rows = sparse.csr_array(matrix)
    return {"data": rows.data, "indices": rows.indices, "indptr": rows.indptr}


@dataclass(frozen=True)
class Stored:
    """One dict of a `State` that is not yet trusted.

    >>> Stored({"gamma": 0.5}).number("gamma", low=0)
    0.5
    """

    values: Mapping[str, Any]
    origin: str = "The file"

    def require(self, condition: object, fault: str) -> None:
        """Refuse the file unless `condition` holds. `fault` completes "... is damaged: "."""
        if not condition:
            raise InputError(f"{self.origin} is damaged: {fault}. Ask for a new copy.")

    def has(self, name: str) -> bool:
        """Tell whether an optional entry is present."""
        return self.values.get(name) is not None

    def _take(self, name: str, *types: type) -> Any:
        value = self.values.get(name)
        self.require(type(value) in types, f'"{name}" is missing or of the wrong type')
        return value

    def flag(self, name: str) -> bool:
        return self._take(name, bool)

    def text(self, name: str, choices: Collection[str] | None = None) -> str:
        value = self._take(name, str)
        self.require(choices is None or value in choices, f'"{name}" has an unknown value')
        return value

    def integer(self, name: str, low: int = 0, high: int = 2**62) -> int:
        value = self._take(name, int)
        self.require(low <= value <= high, f'"{name}" is out of range')
        return value

    def number(self, name: str, low: float = -math.inf, high: float = math.inf) -> float:
        """Return a finite number in a closed range."""
        value = self._take(name, int, float)
        largest = float(np.finfo(float).max)
        self.require(max(low, -largest) <= value <= min(high, largest), f'"{name}" is out of range')
        return float(value)

    def items(self, name: str, *types: type) -> list[Any]:
        """Return a list whose items each have one of the given types."""
        values = self._take(name, list)
        self.require(
            all(type(value) in types for value in values), f'"{name}" holds an item of the wrong type'
        )
        return values

    def child(self, name: str) -> "Stored":
        return Stored(self._take(name, dict), self.origin)

    def children(self, name: str) -> list["Stored"]:
        return [Stored(values, self.origin) for values in self.items(name, dict)]

    def _array(self, name: str, kinds: str, shape: Shape) -> NDArray[Any]:
        array = self._take(name, np.ndarray)
        self.require(array.dtype.kind in kinds, f'"{name}" holds the wrong kind of number')
        fits = array.ndim == len(shape) and all(
            wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
        )
        self.require(fits, f'"{name}" has shape {array.shape}, which does not fit the rest')
        return array

    def floats(self, name: str, shape: Shape, *, finite: bool = True) -> NDArray[np.float64]:
        """Return a C-ordered float64 array. `None` in `shape` allows any length."""
        array = np.ascontiguousarray(self._array(name, "f", shape), dtype=np.float64)
        self.require(not finite or np.isfinite(array).all(), f'"{name}" holds a number that is not finite')
        return array

    def integers(self, name: str, shape: Shape, low: int = 0, high: int = 2**62) -> NDArray[np.int64]:
        """Return a C-ordered int64 array whose values lie in a closed range."""
        array = self._array(name, "iub", shape)
        inside = array.size == 0 or (low <= int(array.min()) and int(array.max()) <= high)
        self.require(inside, f'"{name}" points outside its range')
        return np.ascontiguousarray(array, dtype=np.int64)

    def matrix(self, name: str, n_columns: int) -> Any:
        """Return the dense or CSR matrix that `matrix_state` stored."""
        if not isinstance(self.values.get(name), dict):
            return self.floats(name, (None, n_columns))
        parts = self.child(name)
        data = parts.floats("data", (None,))
        indices = parts.integers("indices", data.shape, high=n_columns - 1)
        starts = parts.integers("indptr", (None,), high=len(data))
        ordered = (
            len(starts) > 0 and starts[0] == 0 and starts[-1] == len(data) and (np.diff(starts) >= 0).all()
        )
        self.require(ordered, f'the rows of "{name}" are out of order')
        return sparse.csr_array((data, indices, starts), shape=(len(starts) - 1, n_columns))
