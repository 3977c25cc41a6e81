"""Build an ONNX graph a node at a time."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper


@dataclass
class GraphBuilder:
    """The nodes and constants of a graph so far. Tensors are known by their names."""

    taken: set[str]
    """The names of the inputs, which no other tensor may have."""
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    constants: list[onnx.TensorProto] = field(default_factory=list)

    def add(
        self, operator: str, *inputs: str | float | NDArray[np.generic], to_name: str = "", **settings: Any
    ) -> str:
        """Append a node, and give the name of its output. A number becomes a float32 constant."""
        output = to_name or self._fresh(f"{operator.lower()}_{len(self.nodes)}")
        names = [one if isinstance(one, str) else self.constant(one) for one in inputs]
        self.nodes.append(helper.make_node(operator, names, [output], **settings))
        return output

    def constant(self, value: float | NDArray[np.generic]) -> str:
        """Append a constant, and return its name."""
        array = value if isinstance(value, np.ndarray) else np.array(value, dtype=np.float32)
        self.constants.append(numpy_helper.from_array(array, self._fresh(f"constant_{len(self.constants)}")))
        return self.constants[-1].name

    def side_by_side(self, names: Iterable[str]) -> str:
        """Join the columns of these tensors, and return the name of the result."""
        first, *rest = names
        return self.add("Concat", first, *rest, axis=1) if rest else first

    def _fresh(self, name: str) -> str:
        while name in self.taken:
            name += "_"
        return name
