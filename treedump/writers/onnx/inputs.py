"""A graph's inputs: one for each of the caller's columns, or one matrix in which text labels are codes."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper

from treedump.errors import UnsupportedError
from treedump.model import Model
from treedump.schema import UNSEEN, Features, Precision, Trees
from treedump.writers.onnx.graph import GraphBuilder

if TYPE_CHECKING:
    import pandas as pd

InputLayout: TypeAlias = Literal["columns", "matrix"]
USE_MATRIX = "Use --layout matrix (layout= in Python)"
NUMBER_TYPES = {"float32": TensorProto.FLOAT, "float64": TensorProto.DOUBLE}


def has_text(features: Features, feature: int) -> bool:
    """Whether callers give a feature as text."""
    is_hashed = feature in features.categories and features.categories[feature].hashed
    return is_hashed or any(isinstance(label, str) for label in features.labels(feature) or ())


def input_names(features: Features, layout: InputLayout) -> dict[int, str]:
    """The graph's input names, by the first feature that each holds.

    A column that preprocessing drops gets no input, since its type is not known.
    """
    if layout == "matrix":
        return {0: "input"}
    names = {one: features.name(one) for one in range(features.count) if one not in features.ignored}
    if "" in names.values() or len(set(names.values())) < len(names):
        raise UnsupportedError(f"its features do not each have a distinct name. {USE_MATRIX}")
    return names


def on_columns(trees: Trees, columns: list[int]) -> Trees:
    """The trees, renumbered to read a matrix that holds only these features, in rising order."""
    return replace(trees, feature=np.where(trees.feature < 0, -1, np.searchsorted(columns, trees.feature)))


class GraphInputs:
    """A graph's inputs in one layout: it declares them, reads features from them, and feeds rows to them."""

    def __init__(self, graph: GraphBuilder, model: Model, layout: InputLayout) -> None:
        self._graph, self._features, self.layout = graph, model.features, layout
        self._names = input_names(model.features, layout)
        self.precision = self.precision_of(model)
        self.first = next(iter(self._names.values()))
        """The name of an input, which has as many rows as any."""

    @staticmethod
    def precision_of(model: Model) -> Precision:
        """The type of numeric inputs. A missing-value marker must be matched before any rounding."""
        return "float64" if model.features.missing_markers else model.trees.precision

    def declared(self) -> list[onnx.ValueInfoProto]:
        """The names, types and shapes of the inputs."""
        number = NUMBER_TYPES[self.precision]
        if self.layout == "matrix":
            return [helper.make_tensor_value_info("input", number, ["rows", self._features.count])]
        return [
            helper.make_tensor_value_info(
                name, TensorProto.STRING if self._is_string(one) else number, ["rows", 1]
            )
            for one, name in self._names.items()
        ]

    def _is_string(self, feature: int) -> bool:
        return self.layout == "columns" and has_text(self._features, feature)

    def matrix_for(self, trees: Trees) -> tuple[str, int, Trees]:
        """A matrix with all that the trees read, its width, and the trees as they must be to read it."""
        if self.layout == "matrix":
            return "input", self._features.count, trees
        used = trees.used_features.tolist() or list(self._names)[:1]
        return self._graph.side_by_side(map(self.column, used)), len(used), on_columns(trees, used)

    def column(self, feature: int) -> str:
        """A feature's number or, for a text label, its code. It has the inputs' precision."""
        if self.layout == "matrix":
            return self._graph.add("Gather", "input", np.array([feature]), axis=1)
        if not self._is_string(feature):
            return self._names[feature]
        labels = [str(label) for label in self._features.labels(feature) or ()]
        if "" in labels or len(set(labels)) < len(labels):
            raise UnsupportedError(
                f"as strings, the labels of {self._names[feature]!r} would equal each other, or the empty "
                f"string that stands for a blank. {USE_MATRIX}"
            )
        codes = self._graph.add(
            "LabelEncoder",
            self._names[feature],
            domain="ai.onnx.ml",
            keys_strings=[*labels, ""],
            values_floats=[*map(float, range(len(labels))), np.nan],
            default_float=np.nan if self._features.domain(feature).unseen == "missing" else UNSEEN,
        )
        return codes if self.precision == "float32" else self._graph.add("Cast", codes, to=TensorProto.DOUBLE)

    def feed(self, rows: pd.DataFrame) -> dict[str, NDArray[Any]]:
        """A caller's rows as the graph takes them. A feature that they lack is blank."""

        def values(feature: int) -> NDArray[Any]:
            name = self._features.name(feature)
            given = rows[name].to_numpy() if name in rows else np.full(len(rows), np.nan)
            if self._is_string(feature):
                return np.array([one if isinstance(one, str) else "" for one in given], dtype=object)
            if has_text(self._features, feature):
                codes = {str(label): code for code, label in enumerate(self._features.labels(feature) or ())}
                given = np.array(
                    [codes.get(one, UNSEEN) if isinstance(one, str) else np.nan for one in given]
                )
            with np.errstate(over="ignore"):
                return given.astype(self.precision)

        if self.layout == "matrix":
            return {"input": np.column_stack([values(one) for one in range(self._features.count)])}
        return {name: values(feature)[:, None] for feature, name in self._names.items()}
