"""How a score becomes a decision: by the policy's threshold, or else as the model itself labels rows."""

from dataclasses import dataclass

import numpy as np

from treedump.errors import UsageError
from treedump.model import Model
from treedump.schema import Floats, Ints, Label, Outliers, Outputs
from treedump.schema.describe import decision_text
from treedump.text import quoted


@dataclass(frozen=True, eq=False)
class DecisionRule:
    """Gives each row one of the decisions in `names`."""

    outputs: Outputs
    names: tuple[Label, ...]
    threshold: float | None = None
    """The policy's threshold, if it has one. The decision is positive where its score is at least this."""
    favourable: int | None = None
    """The position of the decision that people want, such as approval, if the policy says."""
    columns: Ints | None = None
    """For each name, the model's own column, if the names and the scores were put in another order."""
    is_first_positive: bool = False
    """Whether the policy makes the first of two classes the positive one. By default the second is."""

    @property
    def positive(self) -> int | None:
        """The position of the decision whose rate is counted.

        Of three or more, only the policy can name one.
        """
        return int(not self.is_first_positive) if len(self.names) == 2 else self.favourable

    def labels(self, scores: Floats) -> Ints:
        """Each row's position among `names`, from scores of shape (rows, columns)."""
        if self.threshold is not None:
            if self.is_first_positive:
                return np.where(scores[:, 0] >= self.threshold, 0, 1)
            return (scores[:, -1] >= self.threshold).astype(np.intp)
        if self.outputs.finds_outliers:
            return (self.outputs.labels(scores)[:, 0] > 0).astype(np.intp)
        if self.columns is None:
            return self.outputs.winners(scores)[:, 0]
        # A tie, and a threshold of the model's own, go by its own order.
        places = np.argsort(self.columns)
        return places[self.outputs.winners(scores[:, places])[:, 0]]

    @property
    def text(self) -> str:
        """A sentence that says how the decision is made."""
        if self.threshold is not None:
            positive = self.names[0 if self.is_first_positive else 1]
            score = f"the score for {positive!r}" if self.outputs.classes else "the score"
            return (
                f"The decision is {positive!r} where {score} is at least {self.threshold:g}, "
                "which is the policy's threshold."
            )
        if own := decision_text(self.outputs):
            return f"{own} That is the model's own threshold."
        return "The decision is the likeliest class, as the model itself labels rows."


def decision_rule(
    model: Model,
    threshold: float | None = None,
    favourable: Label | None = None,
    positive: Label | None = None,
) -> DecisionRule | None:
    """A model's rule under a policy's `threshold`, `favourable` and `positive`, which are checked.

    It is None if the model makes no single decision. A regressor makes one only if it gets a threshold.
    """
    outputs, source = model.outputs, model.provenance.source
    if model.blocker() or (threshold is None and model.blocker("label")):
        return None
    names: tuple[Label, ...] = ()
    if len(outputs.classes) == 1:
        names = outputs.classes[0]
    elif outputs.finds_outliers and threshold is None:
        names = (-1, 1) if isinstance(outputs.decision, Outliers) else (0, 1)
    elif threshold is not None and outputs.width == 1:
        names = ("low", "high")
    if threshold is not None:
        if len(names) != 2:
            raise UsageError(f"{source}: a threshold needs two classes or one score, and the model has more.")
        if outputs.classes and not 0 <= threshold <= 1 and _gives_probabilities(outputs):
            raise UsageError(f"{source}: its scores lie between 0 and 1, but the threshold is {threshold:g}.")
    if not names:
        return None
    wanted = None if favourable is None else _position("favourable", favourable, names, source)
    return DecisionRule(outputs, names, threshold, wanted, is_first_positive=is_first_class(model, positive))


def is_first_class(model: Model, positive: Label | None) -> bool:
    """Whether a policy's `positive` class, which is checked, is the first of the model's two."""
    classes, source = model.outputs.classes, model.provenance.source
    if positive is None or (not classes and model.blocker()):
        return False
    if list(map(len, classes)) != [2]:
        raise UsageError(
            f"{source}: the policy names a 'positive' class, which needs a model of two classes."
        )
    return _position("positive", positive, classes[0], source) == 0


def _position(key: str, given: Label, names: tuple[Label, ...], source: str) -> int:
    """Where the label that a policy gives under `key` stands among `names`."""
    for position, name in enumerate(names):
        if name == given or str(name) == str(given):
            return position
    raise UsageError(f"{source}: {key!r} must be {quoted(names, 'or')}, not {given!r}.")


def _gives_probabilities(outputs: Outputs) -> bool:
    """Whether a classifier's scores are probabilities. A forest's are, though it has no link."""
    return outputs.aggregation != "sum" or not outputs.has_link("identity")
