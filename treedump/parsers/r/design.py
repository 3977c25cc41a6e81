"""What caret and tidymodels share: the columns that they make of a frame, and the names of the classes."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

from treedump.errors import UnsupportedError, damaged_file
from treedump.model import Model
from treedump.parsers.boosting import with_labels
from treedump.parsers.options import Options
from treedump.parsers.r.calls import calls_in, folded, replayed
from treedump.parsers.r.objects import RObject
from treedump.schema import Label, link_steps
from treedump.schema.categories import UNSEEN
from treedump.schema.transforms import (
    MIXED,
    EncodedColumn,
    Lookup,
    Opaque,
    Preprocessing,
    Reject,
    Transform,
    vocabulary,
)

FitReader: TypeAlias = Callable[[RObject, Options], Model]
Unseen: TypeAlias = Literal["error", "missing"]


@dataclass(frozen=True)
class Column:
    """A column of a frame. A factor's values are positions among its levels, from 0."""

    encoded: EncodedColumn
    levels: tuple[str, ...] | None = None
    is_ordered: bool = False
    is_character: bool = False
    """It was text and no factor, so a label that training did not have reaches the steps as it is."""

    def then(self, *steps: Transform) -> "Column":
        """Return this column after further transforms."""
        return replace(self, encoded=self.encoded.then(*steps))

    def recoded(self, values: Mapping[int, float], default: float, name: str | None = None) -> "Column":
        """Return a numeric column, with `values` by level and `default` for others. Missing stays missing."""
        lookup = Lookup(
            values={float(at): one for at, one in values.items()}, default=default, missing=math.nan
        )
        return Column(self.encoded.then(lookup, name=name))

    def dummy(self, level: int, name: str) -> "Column":
        """Return the column that is 1 at this level and 0 at any other."""
        return self.recoded({level: 1.0}, 0.0, name)


@dataclass
class ModelFrame:
    """The caller's columns, and what has been made of them so far."""

    inputs: tuple[str, ...]
    columns: dict[str, Column]
    steps: list[str] = field(default_factory=list)
    unknown_step: str | None = None
    """A phrase for the first step that cannot be replayed."""

    @staticmethod
    def of(
        levels: Mapping[str, Sequence[Label] | None], unseen: Unseen, *, rejects_missing: bool = False
    ) -> "ModelFrame":
        """Return the frame of these inputs. `levels` has each one's labels, or None for a number."""
        columns = {}
        for at, (name, labels) in enumerate(levels.items()):
            steps: list[Transform] = [Reject(missing=True)] if rejects_missing else []
            if labels is not None:
                steps.append(
                    Lookup(
                        values={label: float(code) for code, label in enumerate(labels)},
                        default=math.nan,
                        missing=math.nan,
                        labels=vocabulary(labels),
                        strict=unseen == "error",
                    )
                )
            columns[name] = Column(
                EncodedColumn(name, at, tuple(steps)), None if labels is None else tuple(map(str, labels))
            )
        return ModelFrame(tuple(levels), columns)

    @staticmethod
    def of_formula(terms: RObject, xlevels: RObject, *, rejects_missing: bool = False) -> "ModelFrame":
        """Return the frame that R's `model.frame` makes for a formula."""
        calls = calls_in(terms)
        variables = terms.attribute("dataClasses").names[1:]
        names = [replayed(name)[0] if name in calls else name.strip("`") for name in variables]
        levels = {name: xlevels[name].texts(optional=True) or None for name in names}
        frame = ModelFrame.of(levels, "error", rejects_missing=rejects_missing)
        frame.add_calls(calls)
        return frame

    def add_calls(self, calls: Sequence[str]) -> None:
        """Add a column for each call, such as `log(age)`, that can be replayed."""
        for call in calls:
            source, steps = replayed(call)
            if steps and source in self.columns and self.columns[source].levels is None:
                self.columns[call] = Column(self.columns[source].encoded.then(*steps, name=call))

    def add_dummies(self, factors: Sequence[str]) -> None:
        """Add a dummy column for each level of these factors, named as `model.matrix` names it.

        A name that two columns would share is dropped, so that a model which reads it is not scored.
        """
        made = [
            (f"{spelling}{level}", name, at)
            for name in factors
            for spelling in (name, f"`{name}`")
            for at, level in enumerate(self.columns[name].levels or ())
        ]
        uses = Counter([*self.columns, *(title for title, _, _ in made)])
        dummies = {title: self.columns[name].dummy(at, title) for title, name, at in made}
        plain = {name: one for name, one in self.columns.items() if one.levels is None}
        # The names of a logical column's dummy, and of a column whose name needs quoting.
        aliases = {alias: one for name, one in plain.items() for alias in (f"{name}TRUE", f"`{name}`")}
        aliases |= {f"{name}FALSE": one.recoded({0: 1.0}, 0.0, f"{name}FALSE") for name, one in plain.items()}
        self.columns = {
            name: one for name, one in (aliases | self.columns | dummies).items() if uses[name] < 2
        }

    def before(self, inner: Model, names: Sequence[str], first_code: int = 1) -> Model:
        """Return `inner`, which reads the columns `names` of this frame, as a model of the inputs.

        `first_code` is the number that `inner` is given for a factor's first level.
        """
        if len(names) != inner.features.count:
            raise damaged_file(f"it names {len(names):,} columns for a model of {inner.features.count:,}")
        columns = [self._fed(name, inner, at, first_code) for at, name in enumerate(names)]
        preprocessing = Preprocessing(
            count=len(self.inputs), names=self.inputs, columns=columns, steps=tuple(self.steps)
        )
        # The columns now hold codes, so the trees need no labels of their own.
        coded = {at: one for at, one in inner.features.categories.items() if one.labels is None}
        return folded(preprocessing, replace(inner, features=replace(inner.features, categories=coded)))

    def _fed(self, name: str, inner: Model, feature: int, first_code: int) -> EncodedColumn:
        """Return one column as `inner` must be given it: a factor in the codes that `inner` uses."""
        if self.unknown_step or name not in self.columns:
            cause = self.unknown_step or f"the column {name!r:.60} that its formula makes"
            return EncodedColumn(name, MIXED, (Opaque(cause),))
        column, categories = self.columns[name], inner.features.categories.get(feature)
        if column.levels is None:
            return column.encoded
        if categories is None or categories.labels is None:
            return column.recoded({at: at + first_code for at in range(len(column.levels))}, math.nan).encoded
        unseen = math.nan if categories.unseen == "missing" else UNSEEN
        codes = {at: categories.codes.get(level, unseen) for at, level in enumerate(column.levels)}
        refusal = [Reject(ranges=((UNSEEN, UNSEEN),))] if categories.unseen == "error" else []
        return column.recoded(codes, unseen).then(*refusal).encoded


def levels_of(ptype: RObject) -> dict[str, list[str] | None]:
    """For each column of a frame, its levels if it is a factor."""
    return {name: ptype[name].attribute("levels").texts(optional=True) or None for name in ptype.names}


def with_classes(model: Model, levels: list[str], *, scores_first: bool) -> Model:
    """Return a booster with `levels` as its class labels.

    With `scores_first`, its lone output is for the first of two classes.
    """
    outputs, link = model.outputs, model.outputs.plain_link
    if not levels or (outputs.classes and not outputs.placeholder_classes):
        return model
    is_reversed = scores_first and outputs.is_binary
    has_same_classes = [len(labels) for labels in outputs.classes] == [len(levels)]
    if not has_same_classes or link is None or (is_reversed and link.name != "sigmoid"):
        raise UnsupportedError("its objective does not give a probability for each of its classes.")
    if is_reversed:
        monotone = {at: -way for at, way in model.training.monotone.items()}
        model = replace(model, training=replace(model.training, monotone=monotone))
        outputs = replace(outputs, steps=link_steps("sigmoid", -link.scale))
    return replace(model, outputs=with_labels(outputs, levels))


def wrapped(model: Model, wrapper: str) -> Model:
    """Return the model with the wrapper's name added to its estimator's."""
    return model.with_provenance(estimator=f"{model.provenance.estimator} in {wrapper}")
