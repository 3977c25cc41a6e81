"""How leaves become raw outputs, scores and labels."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from treedump.schema.arrays import Floats
from treedump.schema.features import Label

Aggregation: TypeAlias = Literal["sum", "mean", "median", "min", "max"]
"""Over the trees that feed an output. "mean" and "median" are weighted by the trees' weights, and the
median is the first leaf, in rising order, at which the weights reach half their total."""

Link: TypeAlias = Literal[
    "identity",
    "sigmoid",  # of each output
    "softmax",
    "softmax_zero",  # outputs within 1e-7 of zero score 0 and are left out of the sum
    "exp",
    "softplus",  # log(1 + exp(m))
    "signed_square",  # sign(m) * m * m
    "step",  # 1 if m > 0, else 0
    "probit",  # Winitzki's approximation, which is the one that ONNX Runtime computes
    "isolation",  # -2 ** -m
    "sorted",  # each row in rising order
    "expectiles",  # m[0], then the last output + 1e-6 + softplus(m[j])
    "mean_variance",  # m[0], exp(2 * m[1])
]


@dataclass(frozen=True, eq=False, kw_only=True)
class Outputs:
    """raw = base + aggregation(weight * leaf), and score = score_scale * link(link_scale * raw).

    A lone raw output with two classes scores the second class; the first gets 1 minus that.
    """

    base: Floats
    """One entry per raw output."""
    aggregation: Aggregation = "sum"
    link: Link = "identity"
    link_scale: float = 1.0
    score_scale: float = 1.0
    classes: tuple[tuple[Label, ...], ...] = ()
    """The labels of each target; empty unless the model classifies. Several targets have an output for
    each of their classes, side by side, or else one output each, for the second of two labels."""
    placeholder_classes: bool = False
    """The file stores no labels, so `classes` only numbers them and may stand for any labels."""
    ties_to_last: bool = False
    """Between two classes with equal scores, the label is the second one."""
    outlier_below: float | None = None
    """For an outlier detector: the label is -1 below this score, and otherwise 1."""

    @property
    def count(self) -> int:
        return len(self.base)

    @property
    def is_binary(self) -> bool:
        """One raw output stands for two classes."""
        return self.count == 1 and len(self.classes) == 1 and len(self.classes[0]) == 2

    @property
    def is_multilabel(self) -> bool:
        """Each raw output stands for a yes-or-no target of its own."""
        return self.count == len(self.classes) > 1 and all(len(labels) == 2 for labels in self.classes)

    @property
    def is_additive(self) -> bool:
        return self.aggregation in ("sum", "mean")

    @property
    def score_names(self) -> list[str]:
        """A name for each column of scores."""
        if len(self.classes) == 1:
            return [str(label) for label in self.classes[0]]
        if self.classes and not self.is_multilabel:
            return [f"{target}:{label}" for target, labels in enumerate(self.classes) for label in labels]
        return ["score"] if self.count == 1 else [f"score_{index}" for index in range(self.count)]

    @property
    def raw_names(self) -> list[str]:
        """A name for each raw output."""
        if self.classes and not self.is_multilabel:
            return self.score_names[-self.count :]
        return ["raw"] if self.count == 1 else [f"raw_{index}" for index in range(self.count)]
