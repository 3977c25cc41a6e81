"""The types that the readers of wrappers share.

A wrapper calls `predict`, `predict_proba` or `decision_function` on its members. An `Estimator` gives each of
those as the output steps that lead to it from the member's raw outputs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from treedump.errors import UnsupportedError, damaged_file
from treedump.model import Model
from treedump.parsers.record import Record
from treedump.parsers.sklearn.release import provenance_of
from treedump.rewrite.combine.members import Part, combine
from treedump.schema import Argmax, Blocker, Decision, Label, Threshold
from treedump.schema.limits import check_expansion
from treedump.schema.output_steps import Mix, OutputStep
from treedump.schema.wrapper_steps import Vote

OutputSteps: TypeAlias = tuple[OutputStep, ...]
Rewrite: TypeAlias = Callable[[Model], Model]


class UnscorableError(UnsupportedError):
    """A wrapper does something that treedump cannot reproduce. Its members can still be analysed.

    The message is a predicate whose subject is the wrapper, such as "has several targets".
    """


@dataclass(frozen=True)
class Estimator:
    """A fitted scikit-learn estimator: its model, and the methods that a wrapper could call on it."""

    model: Model
    """Its scores are those of `predict_proba`, or of a regressor's `predict`."""
    decision_function: OutputSteps | None = None
    """The steps to its `decision_function`. None if it has none, which changes what a wrapper calls."""
    has_probabilities: bool = True

    @property
    def classes(self) -> tuple[Label, ...]:
        """Its class labels. It must be a classifier of one target."""
        if len(self.model.outputs.classes) != 1:
            raise UnscorableError("has a member that is not a classifier of one target")
        return self.model.outputs.classes[0]

    def probabilities(self) -> OutputSteps:
        """Return steps that end in a probability for each class or, with two classes, only the second's."""
        outputs = self.model.outputs
        has_both = len(self.classes) == outputs.width == 2
        return (*outputs.steps, placing([None, 0], 1)) if has_both else outputs.steps

    def every_probability(self) -> OutputSteps:
        """Return steps that end in a probability for each class, even with two classes."""
        outputs = self.model.outputs
        both = Mix(np.array([[-1.0, 1.0]]), np.array([1.0, 0.0]))
        return (*outputs.steps, both) if outputs.implies_first_class else outputs.steps

    def votes(self) -> OutputSteps:
        """Return steps that end in 1 for the class that `predict` gives, and 0 for the others."""
        outputs = self.model.outputs
        if self.model.blocker("label") != self.model.blocker() or not isinstance(
            outputs.decision, Argmax | Threshold
        ):
            raise UnscorableError("needs a member's predicted labels, and treedump cannot compute those")
        if len(self.classes) == 1:
            return (_constant(outputs.count, [1.0]),)
        return (*outputs.steps, Vote(outputs.decision))


class Inner(NamedTuple):
    """An estimator within a wrapper."""

    name: str
    value: object
    intake: Rewrite | None = None
    """Turns its model into one of the wrapper's columns, if the wrapper hands it only some of them."""


@dataclass(frozen=True)
class Wrapped:
    """A wrapper, with its members read. They are models of the caller's columns already."""

    record: Record
    members: dict[str, Estimator]
    final: Estimator | None
    """A stack's final estimator, which reads the members' outputs."""
    to_callers_columns: Rewrite

    def parts(
        self, steps_of: Callable[[Estimator], OutputSteps | None], weights: Sequence[float] = ()
    ) -> list[Part]:
        """Return a `Part` for each member, ending in the steps that `steps_of` gives; None keeps its own."""
        shares = weights or [1.0] * len(self.members)
        return [
            Part(name, member.model, steps_of(member), weight)
            for (name, member), weight in zip(self.members.items(), shares, strict=True)
        ]

    def combined(
        self,
        parts: Sequence[Part],
        steps: Sequence[OutputStep] = (),
        classes: tuple[tuple[Label, ...], ...] = (),
        decision: Decision | None = None,
    ) -> Model:
        """Join the parts into one model, whose `steps` start from all the parts' values side by side."""
        provenance = provenance_of(self.record)
        return combine(parts, steps, provenance=provenance, classes=classes, decision=decision)


def placing(positions: Sequence[int | None], width: int) -> Mix:
    """Return the step that moves each value to its position among `width` zeros. None drops a value."""
    check_expansion("the order of its classes", 8 * len(positions) * width)
    weights = np.zeros((len(positions), width))
    for source, position in enumerate(positions):
        if position is not None:
            weights[source, position] = 1
    return Mix(weights, np.zeros(width))


def _constant(n_in: int, values: Sequence[float]) -> Mix:
    return Mix(np.zeros((n_in, len(values))), np.array(values, dtype=np.float64))


def positions_among(own: Sequence[Label], every: Sequence[Label]) -> list[int]:
    """Return the position of each of a member's classes among the wrapper's.

    A member may have been fitted on rows that lacked a class.
    """
    if len(own) == len(every):
        return list(range(len(own)))
    position = {label: at for at, label in enumerate(every)}
    if not all(label in position for label in own):
        raise damaged_file("one of its members has a class that the wrapper does not have")
    return [position[label] for label in own]


def label_blockers(*estimators: Estimator) -> list[Blocker]:
    """Return the distinct blockers that stop these estimators from giving labels."""
    return list(
        dict.fromkeys(one for own in estimators for one in own.model.blockers if one.stage == "label")
    )
