"""Choose the wanted model among those in a pickle, and apply the pipelines and containers around it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from treedump.errors import NoTreesError, UsageError
from treedump.model import Fold, Model
from treedump.parsers.estimators.beside import Beside, transformers_in
from treedump.parsers.estimators.ensemble import behind_steps, read_ensemble
from treedump.parsers.estimators.find import Custom, Layer, Place, Steps, find_models, is_wrapper
from treedump.parsers.estimators.folds import are_folds, fold_rows
from treedump.parsers.estimators.layout import is_fitted, steps_of
from treedump.parsers.options import Options
from treedump.parsers.record import Record
from treedump.schema import Blocker

if TYPE_CHECKING:
    from treedump.parsers.estimators.nested import Position

_MAX_LISTED = 20


class Pickable(NamedTuple):
    """A model that can be picked."""

    name: str
    kind: str
    read: Callable[[], Model]


def chosen_model(root: object, options: Options) -> Model:
    """Read the only model in a pickle's content, or the one that `options.pick` names."""
    found = find_models(root)
    fitted = [place for place in found if is_fitted(place.value) or is_wrapper(place.value)]
    if not fitted:
        what = (
            f"a {found[0].value.name} that is not fitted"
            if found
            else f"{_described(root)}, which has no trees"
        )
        raise NoTreesError(f"it holds {what}.")
    wholes = [Pickable(one.name, one.value.name, partial(_read_at, one, options)) for one in fitted]
    if options.pick is None and len(wholes) == 1:
        return wholes[0].read()
    if options.pick is None and options.folds is not None and are_folds(fitted):
        options.folds.extend(
            map(Fold, (_read_at(one, options) for one in fitted), *fold_rows(root, len(wholes)))
        )
        return options.folds[0].model
    if options.pick is None:
        aside = " (cross-validation folds, which only importance reads together)" if are_folds(fitted) else ""
        raise UsageError(f"it holds {len(wholes):,} models{aside}; choose one with {_listing(wholes)}")
    members = [choice for place in fitted for choice in _members_at(place, options)]
    # The numbers count a lone wrapper's members, since the wrapper itself needs no picking.
    choice = _picked([*members, *wholes] if len(wholes) == 1 else [*wholes, *members], options.pick)
    if choice in members or choice.name == str(options.pick) or len(wholes) == 1:
        return choice.read()
    return choice.read().noting(f"Using {choice.name!r}, one of the {len(wholes):,} models in this file.")


def _picked(choices: list[Pickable], pick: str | int) -> Pickable:
    matches = (
        [choice for choice in choices if choice.name == str(pick)]
        or [choice for number, choice in enumerate(choices) if str(number) == str(pick)]
        or [choice for choice in choices if choice.kind == pick]
    )
    if len(matches) != 1:
        raise UsageError(f"{pick!r} does not name one of its models; choose one with {_listing(choices)}")
    return matches[0]


def _listing(choices: list[Pickable]) -> str:
    lines = [f"  {number}  {one.name}  ({one.kind})" for number, one in enumerate(choices[:_MAX_LISTED])]
    if len(choices) > _MAX_LISTED:
        lines.append(f"  and {len(choices) - _MAX_LISTED:,} more")
    return "\n".join(["--pick (pick= in Python), by number or name:", *lines])


def _read_at(place: Place, options: Options) -> Model:
    if is_wrapper(place.value):
        from treedump.parsers.estimators.nested import read_nested

        model = read_nested(place.value, _position(place, options))
    else:
        # Given names are those of the caller's columns, which a pipeline may change on the way to the trees.
        model = read_ensemble(
            place.value, replace(options, feature_names=None) if place.last_steps else options
        )
        for intake in reversed(_intakes(place, options)):
            model = intake(model)
    return model


def _intakes(place: Place, options: Options) -> tuple[Callable[[Model], Model], ...]:
    """For each layer around a model, outermost first, the function that applies that layer to it."""
    return tuple(partial(_through, layer, place, options) for layer in place.layers)


def _position(place: Place, options: Options) -> "Position":
    from treedump.parsers.estimators.nested import Position

    return Position(replace(options, feature_names=None), _intakes(place, options))


def _members_at(place: Place, options: Options) -> Iterator[Pickable]:
    if not is_wrapper(place.value):
        return
    from treedump.parsers.estimators.nested import ensembles_in

    def read(name: str, record: Record, position: "Position") -> Model:
        model = position.to_callers_columns(read_ensemble(record, position.options))
        return model.with_provenance(is_part=True).noting(
            f"Using only the member {name!r} of a {place.value.name}. Scores and results are that member's "
            "own, not the whole model's."
        )

    for record, position in ensembles_in(place.value, _position(place, options)):
        name = ".".join((*place.path, *position.path)) or record.name
        yield Pickable(name, record.name, partial(read, name, record, position))


def _through(layer: Layer, place: Place, options: Options, model: Model) -> Model:
    """Apply one layer: fold a pipeline's steps, take names, or block scoring if the layer is unknown."""
    is_picked = options.pick is not None
    match layer:
        case Steps(steps):
            return behind_steps(steps, model)
        case Beside():
            model = layer.named(model)
            # The outermost container holds all the others.
            is_outermost = layer is next(one for one in place.layers if isinstance(one, Beside))
            if not is_outermost or (unapplied := _unapplied(layer.transformers, model, place)) is None:
                return model
            if is_picked:
                return model.noting(
                    f"The {unapplied.name} saved beside the model is not applied, so rows must have been "
                    "through it if the model needs that."
                )
            reason = (
                f"a {unapplied.name} is saved beside the model, and the file does not say how to apply it."
            )
            return model.blocked(Blocker("leaf", f"{reason} {_way_out(place)}"))
        case Custom(holder):
            reason = (
                f"the model is inside a {holder.module}.{holder.name}, a custom class whose code may change "
                f"its inputs or scores. {_way_out(place)}"
            )
            return model if is_picked else model.blocked(Blocker("leaf", reason))
    return model.blocked(layer)


def _unapplied(transformers: list[Record], model: Model, place: Place) -> Record | None:
    """The first transformer beside the model that it may need, or None.

    The steps of the model's own pipeline do not count, nor does a lone encoder of its classes.
    """
    steps = [layer.steps for layer in place.layers if isinstance(layer, Steps)]
    own = set(map(id, transformers_in(steps)))
    match [one for one in transformers if id(one) not in own]:
        case [Record(name="LabelEncoder") as lone] if len(lone.sequence("classes_", object, ())) == len(
            model.classes or ()
        ):
            return None
        case others:
            return next(iter(others), None)


def _way_out(place: Place) -> str:
    return (
        f"If your rows are ready for the model itself, add --pick {place.name!r} (pick= in Python) to "
        "score it alone."
    )


def _described(value: object, depth: int = 0) -> str:
    """Say what a pickle without trees holds, as in "a Pipeline that ends in a LogisticRegression"."""
    if isinstance(value, Record):
        if value.name == "Pipeline" and value.package in ("sklearn", "imblearn") and depth < 3:
            return f"a Pipeline that ends in {_described(steps_of(value)[-1][1], depth + 1)}"
        if value.get("best_estimator_") is not None and depth < 3:
            return f"a {value.name} of {_described(value['best_estimator_'], depth + 1)}"
        return f"a {value.name} from {value.package}"
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        kinds = dict.fromkeys(item.name for item in items if isinstance(item, Record))
        return f"a {type(value).__name__}" + (f" with {', '.join(list(kinds)[:5])}" if kinds else "")
    return "an array" if isinstance(value, np.ndarray) else f"a value of type {type(value).__name__}"
