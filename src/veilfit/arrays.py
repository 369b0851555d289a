"""The types of arrays, as annotations name them, and SciPy's sparse ones without the wait for SciPy."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]


class _SparseOnFirstUse:
    """Stands for `scipy.sparse` in the modules that `predict` loads, which would take a sixth longer with it."""

    def issparse(self, X: Any) -> bool:
        return "scipy.sparse" in sys.modules and import_module("scipy.sparse").issparse(X)

    def __getattr__(self, name: str) -> Any:
        return getattr(import_module("scipy.sparse"), name)


if TYPE_CHECKING:
    from scipy import sparse as sparse
else:
    sparse = _SparseOnFirstUse()
