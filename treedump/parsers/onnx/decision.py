"""How a graph's own label output follows from its scores."""

import math
from collections.abc import Sequence

import numpy as np

from treedump.parsers.onnx.graph import TracedGraph
from treedump.parsers.onnx.scores import (
    GraphScore,
    Linked,
    NotModelledError,
    Total,
    are_complements,
    output_steps,
    scaled,
    weighted_sum,
)
from treedump.parsers.onnx.trace import ClassScores, Tensor, Unknown, Value
from treedump.schema import Argmax, Decision, Floats
from treedump.schema.decisions import Threshold
from treedump.schema.output_steps import Affine, Link

_KEEP_ORDER = [Link(name) for name in ("sigmoid", "softmax", "exp", "softplus", "signed_square", "probit")]


def label_outputs(graph: TracedGraph) -> list[Value]:
    """What the outputs that are not scores hold."""
    return [graph.values[name] for name in graph.outputs if not holds_scores(graph, name)]


def holds_scores(graph: TracedGraph, name: str) -> bool:
    """Return whether an output of the graph holds scores, and not labels."""
    value = graph.values[name]
    if isinstance(value, Unknown):
        return graph.outputs[name] not in ("integer", "text")
    if isinstance(value, ClassScores):
        return value.is_map
    return isinstance(value, Tensor) and value.kind.startswith("float")


def decision_of(graph: TracedGraph, scores: list[GraphScore]) -> Decision | None:
    """Return the rule by which the graph's label follows from `scores`, or None if it has no label.

    Raises NotModelledError if the scores do not decide the label.
    """
    decisions = {_decision(graph, label, scores) for label in label_outputs(graph)}
    if len(decisions) > 1:
        raise NotModelledError("several outputs that differ")
    return next(iter(decisions), None)


def _decision(graph: TracedGraph, label: Value, scores: list[GraphScore]) -> Decision:
    if isinstance(label, Unknown):
        raise NotModelledError(label.cause)
    if isinstance(label, ClassScores):
        if label.is_erratic:
            raise NotModelledError("a form of classifier whose label need not have the highest score")
        if (own := graph.trace.scores(label.scores)) == scores or _rank_alike(own, scores):
            return Argmax(ties_to_last=label.ties_to_last)
    elif isinstance(label, Tensor) and len(scores) == 2 and len(own := graph.trace.scores(label)) == 1:
        match list(own[0].terms.items()), own[0].constant:
            case [(Linked(link="step", arguments=(excess,)), 1.0)], 0.0 if excess.terms == scores[1].terms:
                return Threshold(scores[1].constant - excess.constant)
    raise NotModelledError("something other than its scores")


def _rank_alike(first: Sequence[GraphScore], second: Sequence[GraphScore]) -> bool:
    """Whether the same class has the highest score in both, as when a link follows the label."""
    one, other = _margins(first), _margins(second)
    is_comparable = len(first) == len(second) and one.keys() == other.keys()
    return is_comparable and all(math.isclose(one[key], other[key], rel_tol=1e-9) for key in one)


def _margins(scores: Sequence[GraphScore]) -> dict[tuple[int, Total | Linked | None], float]:
    """The coefficients of each class's raw output less the first's, scaled so that the largest is 1."""
    raw: Sequence[GraphScore]
    if len(scores) == 2 and are_complements(*scores):
        (second,), steps = output_steps(scores[1:])
        if steps not in ((), (Link("sigmoid"),)):
            raise NotModelledError("something other than its scores")
        raw = [scaled(second, -1), second] if steps else scores
    else:
        raw, steps = output_steps(scores)
    if not all(step.scale > 0 if isinstance(step, Affine) else step in _KEEP_ORDER for step in steps):
        raise NotModelledError("something other than its scores")
    margins = [weighted_sum([(1, score), (-1, raw[0])]) for score in raw]
    parts = {
        (position, term): number
        for position, margin in enumerate(margins)
        for term, number in (*margin.terms.items(), (None, margin.constant))
        if number
    }
    largest = max(map(abs, parts.values()), default=1)
    return {key: number / largest for key, number in parts.items()}


def even_vote_factor(leaves: Floats, n_trees: int) -> float:
    """Return the factor for a two-class forest's leaves that gives an even vote ONNX Runtime's label.

    A vote is 1 / n_trees in float32. The runtime adds the votes in float32 and treedump in float64, so half
    of them may come to over 0.5 in one and not in the other. The factor is 1 but for that rounding.
    """
    vote = np.float32(leaves.max())
    if n_trees % 2 or leaves.min() < 0 or not math.isclose(vote, 1 / n_trees, rel_tol=2e-7):
        return 1.0
    is_above, half = np.full(n_trees // 2, vote).cumsum()[-1] > 0.5, float(vote) * (n_trees // 2)
    return 1.0 if is_above == (half > 0.5) else (0.5 + (1e-11 if is_above else -1e-11)) / half
