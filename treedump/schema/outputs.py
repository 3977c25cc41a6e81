"""How leaves become raw outputs, scores and labels."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from treedump.schema.arrays import Floats, Ints, offsets_of
from treedump.schema.categories import Label
from treedump.schema.decisions import Argmax, Decision, HighOutliers, Outliers
from treedump.schema.links import LinkName
from treedump.schema.output_steps import (
    Affine,
    Link,
    OutputStep,
    apply_steps,
    bounds_through,
    slopes_through,
    width_after,
)

Aggregation: TypeAlias = Literal["sum", "mean", "median", "min", "max", "mixed"]
"""Over the trees that feed an output. "mean" and "median" are weighted by the trees' weights, and the
median is the first leaf, in rising order, at which the weights reach half their total. "mixed" is for a
model whose members do not all add up their trees: each member then says how it aggregates."""


class PlainLink(NamedTuple):
    """score = score_scale * link(scale * raw), which is all that follows the trees of a bare ensemble."""

    name: LinkName
    scale: float = 1.0
    score_scale: float = 1.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Outputs:
    """raw = base + aggregation(weight * leaf). The steps turn that into scores, and the decision into labels.

    If the steps end in one value for two classes, it is the second class's score; the first gets 1 minus it.
    """

    base: Floats
    """One entry per raw output."""
    aggregation: Aggregation = "sum"
    steps: tuple[OutputStep, ...] = ()
    decision: Decision = field(default_factory=Argmax)
    classes: tuple[tuple[Label, ...], ...] = ()
    """The labels of each target; empty unless the model classifies. Several targets have a score for
    each of their classes, side by side, or else one score each, for the second of two labels."""
    placeholder_classes: bool = False
    """The file stores no labels, so `classes` only numbers them and may stand for any labels."""
    names: tuple[str, ...] = ()
    """Of the raw outputs, where members give them. Otherwise they are named after the classes."""
    calibration: tuple[OutputStep, ...] = ()
    """From the second of two classes' score to a further output, which changes neither scores nor labels."""

    @property
    def finds_outliers(self) -> bool:
        """Whether the labels mark outliers, and are not classes."""
        return isinstance(self.decision, Outliers | HighOutliers)

    @property
    def count(self) -> int:
        """The number of raw outputs."""
        return len(self.base)

    @cached_property
    def width(self) -> int:
        """The number of values that the steps end in."""
        return width_after(self.steps, self.count)

    @cached_property
    def implies_first_class(self) -> bool:
        """Whether the steps give only the second of two classes' scores, so that the first is 1 minus it."""
        return self.width == 1 and len(self.classes) == 1 and len(self.classes[0]) == 2

    @property
    def is_binary(self) -> bool:
        """One raw output stands for two classes."""
        return self.count == 1 and self.implies_first_class

    @property
    def is_multilabel(self) -> bool:
        """Each score stands for a yes-or-no target of its own."""
        return self.width == len(self.classes) > 1 and all(len(labels) == 2 for labels in self.classes)

    @property
    def is_additive(self) -> bool:
        """Whether the raw outputs are a weighted sum of leaves."""
        return self.aggregation in ("sum", "mean")

    @cached_property
    def plain_link(self) -> PlainLink | None:
        """The steps as one scaled link, for code that knows no more than that. None if they do more."""
        link = PlainLink("identity")
        for step in self.steps:
            if isinstance(step, Link) and link.name == "identity":
                link = link._replace(name=step.name)
            elif not isinstance(step, Affine) or step.shift:
                return None
            elif link.name == "identity":
                link = link._replace(scale=link.scale * step.scale)
            else:
                link = link._replace(score_scale=link.score_scale * step.scale)
        return link

    def has_link(self, *names: LinkName) -> bool:
        """Whether the steps are a plain link, and one of these."""
        return self.plain_link is not None and self.plain_link.name in names

    def scores(self, raw: Floats) -> Floats:
        """The scores, of shape (rows, `score_names`), from raw outputs of shape (rows, `count`)."""
        # Overflow gives the right limits here: a sigmoid of 0, an exponential of infinity.
        with np.errstate(all="ignore"):
            scores = apply_steps(self.steps, raw)
        return np.concatenate([1 - scores, scores], axis=1) if self.implies_first_class else scores

    def calibrated(self, scores: Floats) -> Floats:
        """Shape (rows, 2): the calibrated probabilities of the two classes."""
        with np.errstate(all="ignore"):
            second = apply_steps(self.calibration, scores[:, 1:])
        return np.hstack([1 - second, second])

    def slopes(self) -> Floats:
        """Shape (raw outputs, scores): how each score follows each raw output; see `slopes_through`."""
        slopes = slopes_through(self.steps, self.count)
        return np.hstack([-slopes, slopes]) if self.implies_first_class else slopes

    def bounds(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """Bounds on each score, while each raw output stays between its two ends."""
        low, high = bounds_through(self.steps, low, high)
        return (
            (np.append(1 - high, low), np.append(1 - low, high)) if self.implies_first_class else (low, high)
        )

    def winners(self, scores: Floats) -> Ints:
        """Shape (rows, targets): the position of the predicted class among each target's labels."""
        if self.is_multilabel or isinstance(self.decision, Outliers | HighOutliers):
            return (scores > 0.5).astype(np.intp)
        by_target = np.split(scores, self._class_offsets[1:-1], axis=1)
        return np.stack([self.decision.winners(part) for part in by_target], axis=1)

    def labels(self, scores: Floats) -> NDArray[Any]:
        """Shape (rows, targets). A regressor's labels are its scores."""
        if isinstance(self.decision, Outliers):
            return np.where(scores < self.decision.below, -1, 1)
        if isinstance(self.decision, HighOutliers):
            return np.where(scores > self.decision.above, 1, 0)
        return self.labels_at(self.winners(scores)) if self.classes else scores

    def labels_at(self, positions: Ints) -> NDArray[Any]:
        """Shape (rows, targets): the label at each position among its target's classes."""
        labels = label_array([label for target in self.classes for label in target])
        return np.asarray(labels[positions + self._class_offsets[:-1]])

    @cached_property
    def _class_offsets(self) -> Ints:
        return offsets_of([len(labels) for labels in self.classes])

    @property
    def score_names(self) -> list[str]:
        """A name for each column of scores."""
        if len(self.classes) == 1:
            return [str(label) for label in self.classes[0]]
        if self.classes and not self.is_multilabel:
            return [f"{target}:{label}" for target, labels in enumerate(self.classes) for label in labels]
        return ["score"] if self.width == 1 else [f"score_{index}" for index in range(self.width)]

    @property
    def raw_names(self) -> list[str]:
        """A name for each raw output."""
        if self.names:
            return list(self.names)
        if self.classes and not self.is_multilabel and self.count <= len(self.score_names):
            return self.score_names[-self.count :]
        return ["raw"] if self.count == 1 else [f"raw_{index}" for index in range(self.count)]


def label_array(labels: list[Label]) -> NDArray[Any]:
    """Labels as an array, without turning numbers into text when the two are mixed."""
    return np.array(labels, dtype=object if len(set(map(type, labels))) > 1 else None)
