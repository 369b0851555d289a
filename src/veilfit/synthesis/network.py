"""The model from which the attributes are drawn: each column's shares, and links between pairs of columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from veilfit.arrays import Mask
from veilfit.privacy.axes import Codes, Floats, Integers, Marginal
from veilfit.synthesis.graph import Factor, GraphicalModel, model_cells
from veilfit.synthesis.swaps import match_links


@dataclass(frozen=True, eq=False)
class Network:
    margins: Sequence[Floats]
    """The share of each cell of each column, and last of each class."""
    links: Sequence[Factor]
    model: GraphicalModel
    """Of the margins, and of the links for which its junction tree has room."""

    @classmethod
    def of(cls, margins: Sequence[Floats]) -> "Network":
        """Make a network of independent columns."""
        sizes = [len(margin) for margin in margins]
        factors = [Factor(Marginal.of(sizes, p), margin, margin.copy()) for p, margin in enumerate(margins)]
        return cls(margins, (), GraphicalModel(sizes, factors, 0))

    def with_links(self, links: Sequence[Factor], most_cells: int, sweeps: int) -> "Network":
        """Add links, of which the first are the likeliest to get room, and fit from the present weights."""
        sizes = self.model.sizes
        factors = [replace(factor, weights=factor.weights.copy()) for factor in self.model.factors]
        for link in links:
            if model_cells(sizes, [factor.marginal.places for factor in (*factors, link)]) <= most_cells:
                factors.append(link)
        return Network(self.margins, (*self.links, *links), GraphicalModel(sizes, factors, sweeps))

    @property
    def is_whole(self) -> bool:
        """Whether the junction tree holds every link."""
        return len(self.model.factors) == len(self.margins) + len(self.links)

    def class_logits(self, codes: Codes) -> Floats:
        """Return each class's log odds, up to a constant, given a row's cells."""
        label = len(self.margins) - 1
        logits = np.tile(np.log(self.model.factors[label].weights), (len(codes), 1))
        for link in self.model.factors[label + 1 :]:
            place, other = link.marginal.places
            if other == label:
                logits += np.log(link.weights)[link.marginal.lookups[0][codes[:, place]]]
        return logits

    def rules_out(self, codes: Codes) -> Mask:
        """Mark the rows that lie in a cell which a link between two attributes shows to be empty."""
        ruled_out = np.zeros(codes.shape[:-1], dtype=bool)
        for link in self.links:
            places, lookups = link.marginal.places, link.marginal.lookups
            if places[1] < codes.shape[-1] and link.empty.any():
                ruled_out |= link.empty[lookups[0][codes[..., places[0]]], lookups[1][codes[..., places[1]]]]
        return ruled_out

    def sample(self, classes: Integers, uniforms: Floats, rng: np.random.Generator) -> Codes:
        """Draw each column's cell for each of some classes, which are put last."""
        codes = self.model.sample(classes, uniforms)
        match_links(codes, self.links, rng)
        return codes
