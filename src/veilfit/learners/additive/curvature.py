"""The posterior precision of coefficients, in units of their prior deviation, leaving out the coupling of classes."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import linalg

from veilfit.arrays import Floats


class Block:
    """I + RᵀR, for a root R of the information about some coefficients of one logit."""

    def __init__(self, coefficients: Any, logit: int, root: Floats) -> None:
        self.place, self._is_wide = (coefficients, logit), root.shape[0] < root.shape[1]
        gram = root @ root.T if self._is_wide else root.T @ root
        gram.flat[:: len(gram) + 1] += 1 + 1e-13 * np.trace(gram)
        lower = linalg.cholesky(gram.T, lower=True, overwrite_a=True, check_finite=False)
        # The inverse is BᵀB or, by Woodbury's identity, I - BᵀB.
        self._factor = linalg.lapack.dtrtri(lower, lower=True)[0]
        if self._is_wide:
            self._factor = linalg.blas.dtrmm(1.0, self._factor, root, lower=True)

    def solve(self, vector: Floats) -> Floats:
        product = self._factor @ vector @ self._factor
        return vector - product if self._is_wide else product

    def variances(self) -> Floats:
        squares = np.einsum("ij,ij->j", self._factor, self._factor)
        return 1 - squares if self._is_wide else squares


@dataclass(frozen=True, eq=False)
class Curvature:
    """Some dense blocks, and the diagonal elsewhere."""

    diagonal: Floats
    blocks: list[Block] = field(default_factory=list)

    def solve(self, gradient: Floats) -> Floats:
        step = gradient / self.diagonal
        for block in self.blocks:
            step[block.place] = block.solve(np.ascontiguousarray(gradient[block.place]))
        # Adding the same to every class changes no probability, and the prior puts that part at zero.
        return step if step.shape[1] == 1 else step - step.mean(axis=1, keepdims=True)

    def determined(self) -> Floats:
        """Return the share of each coefficient's prior variance that the data remove, summed over the logits."""
        left = 1 / self.diagonal
        for block in self.blocks:
            left[block.place] = block.variances()
        return np.clip(1 - left, 0, 1).sum(axis=1)
