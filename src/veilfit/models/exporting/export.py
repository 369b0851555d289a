"""Which models can be exported, and putting the graph together."""

import json
from typing import TYPE_CHECKING

from veilfit.errors import InputError
from veilfit.models.exporting.columns import read_input
from veilfit.models.exporting.graph import Graph
from veilfit.models.exporting.predictors import Exportable, logits, scores_of_key
from veilfit.releases.key import Key
from veilfit.releases.methods.private_pca import CellMap
from veilfit.tables import limits

if TYPE_CHECKING:
    from veilfit.models.model import Model

_OUTPUT = "probabilities"
_MOST_INPUTS = 5_000
"""Each column is an input with a dozen operators, and a runtime takes long to load many more."""


def to_onnx(model: "Model", key: Key | None) -> bytes:
    """Return the file's contents. The `key` is that of the model's release."""
    if not isinstance(model.predictor, Exportable):
        raise InputError(
            f"This {model.classifier} model cannot be exported. Train one with --classifier linear, logistic or boost."
        )
    if model.decoder is not None:
        raise InputError(
            f"A model of an {model.method} release cannot be exported, since it reads rows through the release's "
            "cells. Train on a synthetic or labels release, or with --epsilon."
        )
    mapping = key.mapping if key else None
    if key and mapping is not None and not isinstance(mapping, CellMap):
        raise InputError(
            f"The key of this {key.method} release would undo it, so it cannot go into a file that is passed on. Only "
            "that of pca with --epsilon can. Leave out --key, and give the model rows from `veilfit transform`."
        )
    schema = key.schema if key and mapping else model.schema
    limits.check(len(schema), _MOST_INPUTS, "This model", "columns", "Use `veilfit predict` instead of ONNX.")
    if _OUTPUT in schema.names:
        raise InputError(f'A column is named "{_OUTPUT}", as the output must be. Rename it, and train again.')
    graph = Graph(schema.names)
    attributes = [read_input(graph, column) for column in schema]
    if isinstance(mapping, CellMap):
        scores = dict(zip(mapping.schema.names, scores_of_key(graph, mapping, attributes), strict=True))
        attributes = [scores[name] for name in model.schema.names]
    about = {
        "classes": json.dumps(model.classes.tolist(), ensure_ascii=False),
        "guarantee": model.guarantee,
        "statement": model.statement,
    }
    probabilities = graph("Softmax", logits(graph, model.predictor, attributes), axis=1)
    return graph.finish(probabilities, _OUTPUT, len(model.classes), about).SerializeToString()
