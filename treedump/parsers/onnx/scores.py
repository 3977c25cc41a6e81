"""What a graph computes from its trees, as formulas: weighted sums of tree totals, and links of those."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from treedump.parsers.onnx.nodes import OperatorTrees
from treedump.schema import Aggregation, Ints, Label, LinkName, Precision
from treedump.schema.output_steps import Affine, Link, OutputStep


class NotModelledError(Exception):
    """A part of the graph has no exact counterpart in the schema. The message is a phrase that names it."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Ensemble:
    """One tree operator."""

    operator: str
    trees: OperatorTrees
    precision: Precision
    n_targets: int
    aggregation: Aggregation
    inputs: Ints | str
    """The trace's entry for each column that it reads, or else what makes those columns."""
    classes: tuple[Label, ...] = ()


@dataclass(frozen=True)
class Total:
    """One target of a tree operator, aggregated over its trees."""

    ensemble: Ensemble
    target: int


@dataclass(frozen=True, eq=False)
class Linked:
    """One output of a link function. Only a softmax has more than one argument."""

    link: LinkName | Literal["abs"]
    arguments: tuple["GraphScore", ...]
    position: int = 0


@dataclass(frozen=True)
class GraphScore:
    """`constant`, plus each term times its coefficient."""

    terms: Mapping[Total | Linked, float]
    constant: float = 0.0


ONE = GraphScore({}, 1.0)


def weighted_sum(parts: Iterable[tuple[float, GraphScore]]) -> GraphScore:
    """Return the sum of the scores, each times its weight."""
    terms: dict[Total | Linked, float] = defaultdict(float)
    constant = 0.0
    for weight, score in parts:
        constant += weight * score.constant
        for term, coefficient in score.terms.items():
            terms[term] += weight * coefficient
    return GraphScore({term: coefficient for term, coefficient in terms.items() if coefficient}, constant)


def scaled(score: GraphScore, factor: float, shift: float = 0.0) -> GraphScore:
    """Return `factor * score + shift`."""
    return weighted_sum([(factor, score), (shift, ONE)])


def linked(link: LinkName | Literal["abs"], scores: Sequence[GraphScore]) -> list[GraphScore]:
    """Return the scores after a link function."""
    if link == "identity":
        return list(scores)
    if link in ("softmax", "softmax_zero"):
        arguments = tuple(scores)
        return [GraphScore({Linked(link, arguments, position): 1.0}) for position in range(len(scores))]
    return [GraphScore({Linked(link, (score,)): 1.0}) for score in scores]


def product(first: GraphScore, second: GraphScore) -> GraphScore:
    """Return the product of two scores, which is modelled only for m * abs(m)."""
    for score, other in ((first, second), (second, first)):
        match list(other.terms.items()), other.constant:
            case [(Linked(link="abs", arguments=arguments), 1.0)], 0.0 if arguments == (score,):
                return linked("signed_square", [score])[0]
    raise NotModelledError("a product of two scores")


def are_complements(first: GraphScore, second: GraphScore) -> bool:
    """Return whether two scores always add up to 1, within float32 rounding."""
    total = weighted_sum([(1, first), (1, second)])
    return not total.terms and abs(total.constant - 1) < 1e-7


def output_steps(scores: Sequence[GraphScore]) -> tuple[Sequence[GraphScore], tuple[OutputStep, ...]]:
    """The raw outputs, which are sums of tree totals, and the steps that make these scores of them."""
    steps: list[OutputStep] = []
    while outer := [term for score in scores for term in score.terms if isinstance(term, Linked)]:
        link, scale, shift = outer[0].link, next(iter(scores[0].terms.values()), 0.0), scores[0].constant
        is_uniform = list(scores) == [GraphScore({term: scale}, shift) for term in outer if term.link == link]
        if not is_uniform or link == "abs":
            raise NotModelledError(f"arithmetic on the results of {link}")
        steps[:0] = Link(link), Affine(scale, shift)
        scores = [term.arguments[0] for term in outer]
        if link in ("softmax", "softmax_zero"):
            scores = outer[0].arguments
            if [term.position if term.arguments is scores else -1 for term in outer] != [*range(len(scores))]:
                raise NotModelledError("a selection from the results of softmax")
    return scores, tuple(step for step in steps if step != Affine(1.0))
