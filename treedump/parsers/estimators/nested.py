"""Read a wrapper and all that is within it, however wrappers and pipelines are nested.

Whatever stands in front of a wrapper is applied to its members before they are combined, since members
can differ in precision and in what they make of a sparse matrix. `together.py` saves time where they do not.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from treedump.errors import ModelFileError, NoTreesError, UnsupportedError
from treedump.model import Model
from treedump.parsers.estimators.ensemble import behind_steps, read_ensemble, unless_patched
from treedump.parsers.estimators.estimator import Estimator, Inner, Rewrite, UnscorableError, Wrapped
from treedump.parsers.estimators.layout import as_sklearn, delegate_of, is_fitted, parser_of
from treedump.parsers.estimators.linear import is_linear, read_constant, read_linear
from treedump.parsers.estimators.together import rewritten_together
from treedump.parsers.estimators.wrappers import wrapper_of
from treedump.parsers.options import Options
from treedump.parsers.record import Record
from treedump.parsers.sklearn.inputs import labels_of
from treedump.schema import Blocker
from treedump.schema.describe import step_names
from treedump.schema.limits import budget
from treedump.schema.output_steps import Affine
from treedump.schema.wrapper_steps import NotReplayed
from treedump.text import listed

FINAL = "final_estimator"
MAX_WRAPPER_DEPTH = 32
# A pickle can make many members of the same trees, so what they take is counted as they are read.
_BYTES_PER_MEMBER = 2**14
_BYTES_PER_NODE = 32
_BOOSTERS_WITH_MARGINS = (
    "GradientBoostingClassifier",
    "HistGradientBoostingClassifier",
    "AdaBoostClassifier",
)


@dataclass(frozen=True)
class Position:
    """Where an estimator stands within the outermost wrapper."""

    options: Options
    intakes: tuple[Rewrite, ...] = ()
    """From the outside in, what turns a model of the inner columns into one of the outer columns."""
    path: tuple[str, ...] = ()
    depth: int = 0
    left_out: list[str] = field(default_factory=list)
    """A phrase for each part of the whole that could not be read or replayed, so far."""

    def within(self, name: str, intake: Rewrite | None) -> "Position":
        """Return the position one level further in, and count that against the limits."""
        if self.depth >= MAX_WRAPPER_DEPTH:
            raise ModelFileError(f"its estimators are nested more than {MAX_WRAPPER_DEPTH} deep.")
        budget().spend("its members", _BYTES_PER_MEMBER)
        return replace(
            self,
            intakes=(*self.intakes, intake) if intake else self.intakes,
            path=(*self.path, name) if name else self.path,
            depth=self.depth + 1,
        )

    def to_callers_columns(self, model: Model) -> Model:
        """Apply everything that stands in front of this position to a model of the columns here."""
        for intake in reversed(self.intakes):
            model = intake(model)
        return model


def _inside(value: object, position: Position) -> Iterator[tuple[object, Position]]:
    """The estimators that this one hands its rows to and, last, a stack's final estimator."""
    if not isinstance(value, Record) or parser_of(record := as_sklearn(value)):
        return
    if delegate := delegate_of(record):
        intake = partial(behind_steps, delegate.steps) if delegate.steps else None
        yield delegate.value, position.within("", intake)
    elif wrapper := wrapper_of(record):
        members: list[Inner] = wrapper.members(record)
        yield from ((one.value, position.within(one.name, one.intake)) for one in members)
        if members and record.name.startswith("Stacking"):
            yield record.get("final_estimator_"), replace(position.within(FINAL, None), intakes=())


def ensembles_in(value: object, position: Position) -> Iterator[tuple[Record, Position]]:
    """Yield every fitted tree ensemble within an estimator, however deep, with its position."""
    if isinstance(value, Record) and parser_of(as_sklearn(value)) and is_fitted(value):
        yield value, position
    for inner in _inside(value, position):
        yield from ensembles_in(*inner)


def read_nested(record: Record, position: Position) -> Model:
    """Read a wrapper that has trees within it. If some part cannot be reproduced, the model has a blocker."""
    estimator = _read(record, position)
    causes = listed(list(dict.fromkeys(position.left_out)), most=3)
    if estimator is None:
        raise UnsupportedError(f"treedump cannot read {causes}.")
    if not causes:
        return estimator.model
    way_out = "Its trees can still be analysed. To score one member alone, use --pick (pick= in Python)."
    model = estimator.model.blocked(Blocker("score", f"treedump cannot replay {causes}. {way_out}"))
    return model.noting(f"Every result leaves out {causes}.")


def _read(value: object, position: Position) -> Estimator | None:
    """Read any estimator. If nothing in it can be read, add a phrase to `left_out` and return None."""
    found, cause = None, ""
    if isinstance(value, Record):
        if delegate_of(value):
            return _read(*next(_inside(value, position)))
        if not parser_of(as_sklearn(value)) and (inner := list(_inside(value, position))):
            return _read_wrapper(value, position, inner)
        try:
            found = _read_alone(value, position.options)
        except (UnsupportedError, NoTreesError) as error:
            cause = f": {str(error).removesuffix('.')}"
    if found is None:
        kind = type(value).__name__ if not isinstance(value, Record) else value.title
        position.left_out.append(f"its member {'.'.join(position.path)!r} (a {kind}{cause})")
        return None
    model = position.to_callers_columns(found.model) if found.model.features.count else found.model
    budget().spend("its members", _BYTES_PER_NODE * model.trees.n_nodes)
    return replace(found, model=model)


def _read_alone(record: Record, options: Options) -> Estimator | None:
    if is_linear(record):
        linear = read_linear(record)
        return replace(linear, model=unless_patched(record, linear.model))
    if not parser_of(plain := as_sklearn(record)) or not is_fitted(record):
        return read_constant(record)
    model = read_ensemble(record, options)
    # LightGBM's classifier got a decision function in 4.7, the release that added this attribute too.
    is_new_lightgbm = plain.name == "LGBMClassifier" and plain.get("_fitted_with_feature_names") is not None
    if plain.name not in _BOOSTERS_WITH_MARGINS and not is_new_lightgbm:
        return Estimator(model)
    if plain.name == "AdaBoostClassifier" and model.blocker("label") != model.blocker():
        # Up to 0.21, SAMME's decision function counts votes, which its raw outputs do not hold.
        return Estimator(model, (NotReplayed(model.outputs.count),))
    is_summed = is_new_lightgbm and model.outputs.aggregation == "mean"  # Its raw score skips the division.
    n_rounds = len(model.trees) / model.outputs.count
    return Estimator(model, (Affine(n_rounds),) if is_summed else ())


def _read_members(inner: list[tuple[object, Position]], wrapper_at: Position) -> list[Estimator | None]:
    """Read a wrapper's members. If all are tree ensembles, what stands before the wrapper is folded once."""
    n_outer = len(wrapper_at.intakes)
    if not n_outer or not all(isinstance(one, Record) and parser_of(as_sklearn(one)) for one, _ in inner):
        return [_read(*one) for one in inner]
    found = [_read(one, replace(at, intakes=at.intakes[n_outer:])) for one, at in inner]
    models = iter(rewritten_together([one.model for one in found if one], wrapper_at.to_callers_columns))
    return [one and replace(one, model=next(models)) for one in found]


def _read_wrapper(
    record: Record, position: Position, inner: list[tuple[object, Position]]
) -> Estimator | None:
    plain, n_left_out = as_sklearn(record), len(position.left_out)
    wrapper = wrapper_of(plain)
    assert wrapper is not None
    is_stack = plain.name.startswith("Stacking")
    found = _read_members(inner[:-1] if is_stack else inner, position)
    final = _read(*inner[-1]) if is_stack else None
    names = [one.name for one in wrapper.members(plain)]
    members = _named_alike({name: one for name, one in zip(names, found, strict=True) if one})
    if not members:
        return final and replace(final, model=final.model.blocked(_READS_MEMBERS))
    wrapped = Wrapped(plain, members, final, position.to_callers_columns)
    estimator = None
    if len(position.left_out) == n_left_out:
        try:
            estimator = wrapper.combined(wrapped)
            if "not replayed" in step_names(estimator.model.outputs.steps):
                position.left_out.append(f"the decision function of a member of its {record.name}")
        except UnscorableError as error:
            position.left_out.append(f"the last step of its {record.name}, which {error}")
    if estimator is None:
        parts = [replace(part, name=part.name or "estimator") for part in wrapped.parts(lambda _: ())]
        is_classifier = isinstance(stored := plain.get("classes_"), np.ndarray) and len(stored.shape) == 1
        classes = (labels_of(stored),) if is_classifier else ()
        estimator = Estimator(wrapped.combined(parts, [NotReplayed(sum(map(len, classes)) or 1)], classes))
    model = estimator.model
    if plain is not record:
        model = model.with_provenance(estimator=record.name)
    return replace(estimator, model=unless_patched(record, model))


_READS_MEMBERS = Blocker(
    "leaf",
    "its only trees are a stack's final estimator, which splits on the outputs of members that treedump "
    "cannot replay.",
)


def _named_alike(members: dict[str, Estimator]) -> dict[str, Estimator]:
    """Restore the spaces in a LightGBM member's feature names, from the members that kept them."""
    spellings = {member.model.features.names or () for member in members.values()}
    original = {tuple(name.replace(" ", "_") for name in names): names for names in sorted(spellings)[::-1]}

    def renamed(model: Model) -> Model:
        names = original.get(model.features.names or (), ())
        is_respelled = names and names != model.features.names
        return replace(model, features=replace(model.features, names=names)) if is_respelled else model

    return {name: replace(member, model=renamed(member.model)) for name, member in members.items()}
