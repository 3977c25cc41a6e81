"""A stack's final model, as a step that follows its members."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from treedump.model import Model
from treedump.schema import Floats
from treedump.schema.node_values import raw_bounds
from treedump.schema.output_steps import Bounds, Mix, Moves, OutputStep, SideBySide


@dataclass(frozen=True, eq=False)
class FinalModel(OutputStep):
    """Takes the values for the features of another model, and gives that model's raw outputs."""

    model: Model
    blanks: tuple[int, ...] = ()
    """A raw output is always a number. So for each of these features, a further value is 1 if it is blank."""

    def apply(self, values: Floats) -> Floats:
        count, blanks = self.model.features.count, list(self.blanks)
        rows = values[:, :count].copy()
        rows[:, blanks] = np.where(values[:, count:] == 1, np.nan, rows[:, blanks])
        return self.model.predictor.raw(self.model.read_rows(rows))

    def width(self, n_in: int) -> int:
        count = self.model.features.count
        if n_in != count + len(self.blanks) or not all(0 <= feature < count for feature in self.blanks):
            raise ValueError("its final model was not fitted on the outputs of its members")
        return self.model.outputs.count

    def moves(self, inputs: Moves) -> Moves:
        read = [*self.model.used_inputs, *range(self.model.features.count, inputs.rises.shape[1])]
        is_moved = (inputs.rises | inputs.falls)[:, read].any(axis=1, keepdims=True)
        either_way = np.repeat(is_moved, self.model.outputs.count, axis=1)
        return Moves(either_way, either_way)

    def bounds(self, low: Floats, high: Floats) -> Bounds:
        """From the lowest and the highest leaf of each tree, whatever the inputs."""
        trees, outputs = self.model.trees, self.model.outputs
        if outputs.is_additive and trees.linear is None:
            return raw_bounds(trees, outputs)
        return np.full(outputs.count, -np.inf), np.full(outputs.count, np.inf)


def final_steps(model: Model) -> tuple[OutputStep, ...]:
    """Steps that do to their inputs what `model` does to its features. The first gives its raw outputs."""
    trees, features, linear = model.trees, model.features, model.trees.linear
    is_linear = not len(trees.splits) and trees.width == 1 and model.outputs.aggregation == "sum"
    reads_plainly = not (
        features.derived or features.categories or features.missing_markers or features.fills
    )
    if linear is None or trees.linear_model is None or not is_linear or not reads_plainly:
        return (FinalModel(model), *model.outputs.steps)
    weights, shift = np.zeros((features.count, model.outputs.count)), model.outputs.base.copy()
    for leaf, (own, output, weight) in enumerate(
        zip(trees.linear_model, trees.output, trees.weight, strict=True)
    ):
        shift[output] += weight * (trees.value[leaf, 0] if own < 0 else linear.constant[own])
        terms = slice(0, 0) if own < 0 else slice(*linear.offsets[own : own + 2])
        np.add.at(weights[:, output], linear.feature[terms], weight * linear.coefficient[terms])
    return (Mix(weights, shift), *model.outputs.steps)


def final_models(steps: Iterable[OutputStep]) -> Iterator[Model]:
    """The model of each `FinalModel` among these steps, also in the branches of a stack within a vote."""
    for step in steps:
        if isinstance(step, FinalModel):
            yield step.model
        elif isinstance(step, SideBySide):
            for branch in step.branches:
                yield from final_models(branch)
