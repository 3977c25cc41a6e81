"""From a MOJO to a `Model`: its algorithm, then its offset, threshold and calibration; or a stack of them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from treedump.errors import NoTreesError, TreedumpError, UnsupportedError, unknown_part
from treedump.model import Model
from treedump.parsers.boosting import unused_hints
from treedump.parsers.h2o import forests, one_hot
from treedump.parsers.h2o.calibration import read_calibration
from treedump.parsers.h2o.description import Mojo, read_description
from treedump.parsers.h2o.details import read_details
from treedump.parsers.options import Options
from treedump.parsers.source import Source
from treedump.rewrite.combine.final import final_steps
from treedump.rewrite.combine.inputs import placed
from treedump.rewrite.combine.linear import linear_trees
from treedump.rewrite.combine.members import Part, combine
from treedump.schema import Blocker, Features, Outputs, Threshold
from treedump.schema.limits import MAX_MEMBERS, check_expansion, check_limit
from treedump.schema.output_steps import Link, Mix, OutputStep, PiecewiseLinear

_READERS: dict[str, Callable[[Mojo], Model]] = {
    "gbm": forests.read_gbm,
    "drf": forests.read_forest,
    "isolationforest": forests.read_isolation_forest,
    "xgboost": one_hot.read_xgboost,
    "glm": one_hot.read_glm,
}
_PLAIN_ENCODINGS = ("AUTO", "Enum", "OneHotInternal", "SortByResponse")
_FLOAT32_SLACK = 2.0**-21  # A few float32 steps, relative to the threshold.
_LOGIT_RANGE = np.array([1 / (1 + np.exp(19)), 1 - 1e-9])
"""H2O clips a probability to this range before it takes its log-odds."""


def read_mojo(source: Source, options: Options) -> Model:
    """Return the model in a MOJO, which is one algorithm's or a stack of several."""
    mojo = read_description(source)
    if mojo.settings.algo == "glm":
        raise NoTreesError("it is an H2O GLM, which has no trees.")
    model = _read_stack(mojo) if mojo.settings.algo == "stackedensemble" else _read_one(mojo)
    return model.noting(*unused_hints(options))


def _read_one(mojo: Mojo) -> Model:
    """Return one algorithm's model, with its offset, decision threshold and calibration."""
    settings = mojo.settings
    if settings.algo not in _READERS:
        raise UnsupportedError("it is a stack within a stack, which treedump does not read.")
    model = _READERS[settings.algo](mojo)
    details = read_details(mojo.source)
    model = _with_stored_importance(model, details.relative_importance())
    # XGBoost's own files do not say that their columns are encoded ones.
    encoding = (settings.algo == "xgboost" and details.word("categorical_encoding")) or settings.encoding
    if encoding not in _PLAIN_ENCODINGS:
        reason = f"its categorical_encoding is {encoding[:40]}, which treedump does not replay. "
        reason += "Only auto, enum, one_hot_internal and sort_by_response can be scored."
        model = model.blocked(Blocker("leaf", reason))
    if settings.offset_column is not None or settings.has_offset:
        model = _with_offset(model, settings.offset_column)
    if [len(labels) for labels in model.outputs.classes] != [2]:
        return model
    # The threshold is the score of some training row, which XGBoost rounded and treedump does not.
    slack = _FLOAT32_SLACK if settings.algo == "xgboost" else 0
    decision = Threshold(settings.default_threshold * (1 - slack), inclusive=True)
    return replace(
        model, outputs=replace(model.outputs, decision=decision, calibration=read_calibration(mojo))
    )


def _with_stored_importance(model: Model, listed: dict[str, float]) -> Model:
    """Return the model with H2O's own table of importances.

    That table can differ from the gains, since it leaves out the missing values of a node that has few.
    """
    trees, names = model.trees, model.feature_names
    if trees.gain is None or not listed or not set(names).issuperset(listed):
        return model
    totals = np.bincount(trees.feature[trees.splits], trees.gain[trees.splits], len(names))[: len(names)]
    provenance = replace(model.provenance, stored_importances={"relative_importance": listed})
    if not np.allclose(totals, [listed.get(name, 0) for name in names], rtol=1e-3):
        note = "H2O's relative_importance is close to total_gain. The importance type 'stored' is H2O's own."
        provenance = replace(provenance, default_importance_note=note)
    return replace(model, provenance=provenance)


def _with_offset(model: Model, column: str | None) -> Model:
    """Return the model with a further input, such as the log of an exposure, added to its raw output."""
    if column is None or model.outputs.count > 1 or model.outputs.aggregation != "sum":
        reason = "it has an offset column, and does not say which or how it is applied."
        return replace(model, blockers=(*model.blockers, Blocker("raw", reason)))
    offset = Model(
        trees=linear_trees(np.ones((1, 1)), np.zeros(1)),
        features=Features(count=1, names=(column,), rejects_missing=np.ones(1, dtype=bool)),
        outputs=Outputs(base=np.zeros(1)),
        provenance=replace(model.provenance, estimator="offset"),
    )
    return combine(
        [Part("trees", model, steps=()), Part("offset", offset)],
        [Mix(np.ones((2, 1)), np.zeros(1)), *model.outputs.steps],
        provenance=model.provenance,
        classes=model.outputs.classes,
    )


def _read_stack(mojo: Mojo) -> Model:
    """Return a stacked ensemble, with a blocker if one of its parts cannot be read.

    A base model that the metalearner has no use for is not in the file, and its score counts as 0.
    """
    settings = mojo.settings
    check_limit("base models", settings.base_models_num, MAX_MEMBERS)
    keys = {at: mojo.numbered.get(f"base_model{at}") for at in range(settings.base_models_num)}
    parts, unread = {}, []
    for at, key in keys.items():
        try:
            if key is not None:
                parts[at] = _base_model(mojo, key)
        except (NoTreesError, UnsupportedError) as error:
            unread.append(f"Its member {error}")
    if not any(len(part.model.trees.splits) for part in parts.values()):
        raise NoTreesError(" ".join(["it is an H2O stack that uses no trees.", *unread[:1]]))
    provenance = mojo.provenance()
    try:
        final = _submodel(mojo, settings.metalearner, _read_metalearner)
    except (NoTreesError, UnsupportedError) as error:
        unread.append(f"Its metalearner {error}")
    if unread:
        model = combine(list(parts.values()), [], provenance=replace(provenance, notes=tuple(unread)))
        reason = f"a part of the stack cannot be scored. {unread[0]}"
        return replace(model, blockers=(*model.blockers, Blocker("score", reason)))
    width = settings.n_classes if settings.n_classes > 2 else 1
    steps = [*_with_gaps(list(parts), len(keys), width), *_transform(mojo), *final_steps(final)]
    model = combine(
        list(parts.values()),
        steps,
        provenance=provenance,
        classes=mojo.classes,
        decision=final.outputs.decision,
    )
    return replace(model, blockers=(*model.blockers, *final.blockers))


def _base_model(stack: Mojo, key: str) -> Part:
    """Return a member of a stack. It reads columns by name, and of two classes scores the second."""

    def read(own: Mojo) -> Model:
        model, position = _read_one(own), {name: at for at, name in enumerate(stack.names)}
        if not position.keys() >= set(model.feature_names) or model.members:
            raise UnsupportedError("it reads a column, such as an offset, that the stack does not pass on.")
        positions = [position[name] for name in own.names]
        has_same_levels = all(own.levels.get(at) == stack.levels.get(to) for at, to in enumerate(positions))
        if not has_same_levels or own.classes != stack.classes:
            raise UnsupportedError("its factors' levels or its classes differ from the stack's.")
        return placed(model, positions, len(stack.names), stack.names)

    model = _submodel(stack, key, read)
    second = (Mix(np.array([[0.0], [1.0]]), np.zeros(1)),) if model.outputs.width == 2 else ()
    return Part(key, model, (*model.outputs.steps, *second))


def _read_metalearner(mojo: Mojo) -> Model:
    if mojo.settings.algo != "glm":
        return _read_one(mojo)
    model = one_hot.read_glm(mojo, reads_blanks=False)
    if not model.outputs.is_binary:
        return model
    decision = Threshold(mojo.settings.default_threshold, inclusive=True)
    return replace(model, outputs=replace(model.outputs, decision=decision))


def _submodel(stack: Mojo, key: str, read: Callable[[Mojo], Model]) -> Model:
    """Return what `read` makes of the MOJO that a stack holds under `key`. Errors name that key."""
    folders = {
        name: stack.numbered.get(setting.replace("key", "dir"), "")
        for setting, name in stack.numbered.items()
        if setting.startswith("submodel_key")
    }
    try:
        return read(read_description(stack.source.open(folders.get(key, "").removesuffix("/"))))
    except TreedumpError as error:
        error.cite(key[:100])
        raise


def _with_gaps(present: list[int], n_models: int, width: int) -> list[OutputStep]:
    """Return the step that puts zeros where the metalearner expects the scores of absent members."""
    if len(present) == n_models:
        return []
    check_expansion("its stack", 8 * len(present) * n_models * width**2)
    return [Mix(np.kron(np.eye(n_models)[present], np.eye(width)), np.zeros(n_models * width))]


def _transform(mojo: Mojo) -> list[OutputStep]:
    if (name := mojo.settings.metalearner_transform) not in ("NONE", "Logit"):
        raise unknown_part(f"its metalearner_transform is {name!r:.40}")
    return (
        [PiecewiseLinear(_LOGIT_RANGE, _LOGIT_RANGE), Link("logit")]
        if name == "Logit" and mojo.classes
        else []
    )
