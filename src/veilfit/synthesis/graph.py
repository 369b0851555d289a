"""A graphical model of the rows' cells: the distribution of most entropy that has some marginals.

It is kept as a junction tree, with one clique for each variable in an order of elimination, and fitted to all its
marginals together by iterative proportional fitting.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import prod
from string import ascii_letters as letters

import numpy as np
from numpy.typing import NDArray

from veilfit.privacy.axes import Codes, Floats, Integers, Marginal

_TINY = 1e-200
_LONGEST_STEP = 30.0


@dataclass(eq=False)
class Factor:
    """A marginal that the model should have, and the weights that bring that about. Its places ascend."""

    marginal: Marginal
    target: Floats
    """Probabilities."""
    weights: Floats
    empty: NDArray[np.bool_] = field(default_factory=lambda: np.zeros(0, dtype=bool))
    """Of a link, the cells that no row should fall in."""
    noise: float = 0.0
    """Of a link, the standard deviation of the noise in each cell's count, as a share of the rows."""

    @classmethod
    def of(cls, marginal: Marginal, counts: Floats, empty: NDArray[np.bool_], noise: float = 0.0) -> "Factor":
        return cls(marginal, counts / counts.sum(), np.ones(marginal.shape), empty, noise)


def cliques(sizes: Sequence[int], links: Iterable[Sequence[int]]) -> dict[int, tuple[int, ...]]:
    """Eliminate the variables, the last one last, and return each with its clique, in that order."""
    around = {variable: {variable} for variable in range(len(sizes))}
    for link in links:
        for variable in link:
            around[variable].update(link)
    cells = {variable: prod(sizes[other] for other in own) for variable, own in around.items()}
    cells[len(sizes) - 1], found = 2**200, {}
    while cells:
        variable = min(cells, key=cells.__getitem__)
        del cells[variable]
        found[variable] = tuple(sorted(own := around.pop(variable)))
        for other in own - {variable}:
            around[other] = (around[other] | own) - {variable}
            if other != len(sizes) - 1:
                cells[other] = prod(sizes[each] for each in around[other])
    return found


def model_cells(sizes: Sequence[int], links: Iterable[Sequence[int]]) -> int:
    return sum(prod(sizes[variable] for variable in clique) for clique in cliques(sizes, links).values())


class GraphicalModel:
    """Fitting starts from the factors' weights, and changes them."""

    def __init__(self, sizes: Sequence[int], factors: Sequence[Factor], sweeps: int) -> None:
        self.sizes, self.factors = sizes, factors
        self._cliques = cliques(sizes, (factor.marginal.places for factor in factors))
        turn = {variable: place for place, variable in enumerate(self._cliques)}
        self._children: dict[int | None, list[int]] = {variable: [] for variable in (None, *turn)}
        for variable, clique in self._cliques.items():
            self._children[min(set(clique) - {variable}, key=turn.__getitem__, default=None)].append(variable)
        self._beliefs = {v: np.ones([sizes[each] for each in clique]) for v, clique in self._cliques.items()}
        self._messages: dict[int, Floats | float] = dict.fromkeys(turn, 1.0)
        self._homed: dict[int, list[tuple[Factor, Integers]]] = {variable: [] for variable in turn}
        for factor in sorted(factors, key=lambda factor: -len(factor.marginal.places)):
            home = min(factor.marginal.places, key=turn.__getitem__)
            cells = np.ravel_multi_index(np.ix_(*factor.marginal.lookups), factor.marginal.shape)
            cells = cells.reshape(self._shape(home, factor.marginal.places))
            self._homed[home].append((factor, cells))
            self._beliefs[home] *= factor.weights.ravel()[cells]
            self._beliefs[home] /= self._beliefs[home].max()
        for sweep in range(sweeps + 1):
            for root in self._children[None]:
                self._visit(root, fitting=sweep > 0)

    def sample(self, last: Integers, uniforms: Floats) -> Codes:
        """Draw a row of cells for each of some values of the last variable. `uniforms` are used as in `draw`."""
        codes = np.empty((len(last), len(self.sizes)), dtype=np.uint16, order="F")
        codes[:, -1] = last
        for variable, clique in list(self._cliques.items())[-2::-1]:
            table = np.moveaxis(self._beliefs[variable], clique.index(variable), -1)
            given = np.zeros(len(codes), dtype=np.int64)
            for other in clique:
                given = given if other == variable else given * self.sizes[other] + codes[:, other]
            codes[:, variable] = draw(table.reshape(-1, self.sizes[variable]), given, uniforms[:, variable])
        return codes

    def _shape(self, home: int, variables: Iterable[int]) -> list[int]:
        return [self.sizes[each] if each in variables else 1 for each in self._cliques[home]]

    def _margin(self, home: int, variables: Iterable[int]) -> Floats:
        kept = "".join(letters[place] for place, each in enumerate(self._cliques[home]) if each in variables)
        margin = np.einsum(f"{letters[: len(self._cliques[home])]}->{kept}", self._beliefs[home])
        return margin.ravel() / margin.sum()

    def _visit(self, variable: int, *, fitting: bool) -> None:
        for factor, cells in self._homed[variable] if fitting else ():
            have = np.bincount(cells.ravel(), self._margin(variable, factor.marginal.places))
            step = ((factor.target.ravel() + 1e-9) / (have + 1e-9)).clip(1 / _LONGEST_STEP, _LONGEST_STEP)
            # Marginals that contradict each other would drive the weights apart without end.
            step = (factor.weights.ravel() * step).clip(1e-12, 1e12) / factor.weights.ravel()
            factor.weights *= step.reshape(factor.weights.shape)
            self._beliefs[variable] *= step[cells]
        for child in self._children[variable]:
            self._pass(variable, child, child)
            self._visit(child, fitting=fitting)
            self._pass(child, variable, child)

    def _pass(self, source: int, target: int, child: int) -> None:
        shared = set(self._cliques[child]) - {child}
        message = self._margin(source, shared) + _TINY
        change = message / self._messages[child]
        self._beliefs[target] *= (change / change.max()).reshape(self._shape(target, shared))
        self._beliefs[target] /= self._beliefs[target].sum()
        self._messages[child] = message


def draw(weights: Floats, given: Integers, uniforms: Floats) -> Integers:
    """Draw a column of `weights` for each given row of it, by inverting the distribution function.

    Each of the `uniforms` is replaced by where it fell within its column, which can serve a finer draw.
    """
    ends = (weights + _TINY).cumsum(axis=1)
    ends = np.append(0, ends / ends[:, -1:] + np.arange(len(weights))[:, None])
    places, first = given + uniforms, given * weights.shape[1]
    drawn = (np.searchsorted(ends, places, side="right") - 1).clip(first, first + weights.shape[1] - 1)
    uniforms[:] = ((places - ends[drawn]) / (ends[drawn + 1] - ends[drawn] + _TINY)).clip(0, 1 - 1e-9)
    return drawn - first
