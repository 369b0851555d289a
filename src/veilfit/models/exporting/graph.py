"""A growing ONNX graph, and the one step that most of a model is made of: looking a column up in a table."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from veilfit.arrays import Floats

_OPSETS = {"": 21, "ai.onnx.ml": 5}
"""The first whose trees add up in double precision."""
_IR_VERSION = 10
_OF_ML = ("LabelEncoder", "TreeEnsemble")


class Tensor(str):
    """The name of a value in the graph. Any other argument of an operator is a constant."""


@dataclass(frozen=True)
class Attribute:
    """A column in the units of `Column.numbers`, of shape (rows, 1)."""

    values: Tensor
    codes: Tensor | None = None
    """For a category, of shape (rows,). A missing or unseen value has the code `n_categories`."""
    n_categories: int = 0


class Graph:
    def __init__(self, reserved: Collection[str]) -> None:
        self.inputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._prefix = "_"
        while any(name.startswith(self._prefix) for name in reserved):
            self._prefix += "_"

    def input(self, name: str, *, is_text: bool, doc: str) -> Tensor:
        kind = TensorProto.STRING if is_text else TensorProto.DOUBLE
        self.inputs.append(helper.make_tensor_value_info(name, kind, ["rows", 1], doc))
        return Tensor(name)

    def __call__(self, operator: str, *arguments: Any, title: str = "", **attributes: Any) -> Tensor:
        """Add an operator, and return its first output. A runtime that fails there quotes its `title`."""
        name = f"{self._prefix}{operator}{len(self._nodes)}"
        outputs = [name, f"{name}_sizes"] if operator == "StringSplit" else [name]
        inputs = [each if isinstance(each, Tensor) else self._constant(each) for each in arguments]
        attributes = {key: _tensor(v) if isinstance(v, np.ndarray) else v for key, v in attributes.items()}
        domain = "ai.onnx.ml" if operator in _OF_ML else ""
        self._nodes.append(
            helper.make_node(operator, inputs, outputs, title + name, domain=domain, **attributes)
        )
        return Tensor(name)

    def _constant(self, value: Any) -> str:
        self._constants.append(_tensor(value, f"{self._prefix}{len(self._constants)}"))
        return self._constants[-1].name

    def flat(self, column: Tensor) -> Tensor:
        return self("Reshape", column, [-1])

    def count(self, flags: Tensor) -> Tensor:
        """Return the number of true values in each row, of shape (rows,)."""
        return self("ReduceSum", self("Cast", flags, to=TensorProto.INT64), [1], keepdims=0)

    def is_missing(self, values: Tensor) -> Tensor:
        return self("Not", self("Equal", values, values))

    def interval(self, values: Tensor, cuts: Floats) -> Tensor:
        """Return how many of the rising `cuts` each value has reached, or one more than all if it is missing."""
        reached = self.count(self("GreaterOrEqual", values, np.append(-np.inf, cuts)))
        return self("Mod", self("Sub", reached, 1), len(cuts) + 2)

    def look_up(self, attribute: Attribute, cuts: Floats, function: Callable[[Floats], Any]) -> Tensor:
        """Apply a function of a category's code, or one of a number that is constant from each cut to the next."""
        if attribute.codes is not None:
            return self(
                "Gather", function(np.append(np.arange(attribute.n_categories), np.nan)), attribute.codes
            )
        below = np.nextafter(cuts[0], -np.inf) if len(cuts) else 0.0
        return self(
            "Gather", function(np.array([below, *cuts, np.nan])), self.interval(attribute.values, cuts)
        )

    def finish(self, output: Tensor, name: str, width: int, about: dict[str, str]) -> onnx.ModelProto:
        nodes = [*self._nodes, helper.make_node("Identity", [output], [name])]
        outputs = [helper.make_tensor_value_info(name, TensorProto.DOUBLE, ["rows", width])]
        model = helper.make_model(
            helper.make_graph(nodes, "veilfit", self.inputs, outputs, self._constants),
            opset_imports=[helper.make_opsetid(*pair) for pair in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="veilfit",
        )
        helper.set_model_props(model, about)
        return model


def _tensor(value: Any, name: str = "") -> TensorProto:
    array = np.asarray(value)
    return numpy_helper.from_array(array.astype(object) if array.dtype.kind == "U" else array, name)
