"""Turn what a saved XGBoost model holds into a `Model`: its rounds, features, objective and notes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from treedump.errors import ModelFileError, damaged_file
from treedump.model import Model
from treedump.parsers import boosting
from treedump.parsers.options import Options
from treedump.parsers.xgboost.objectives import NEWEST, OBJECTIVES, objective_in, outputs_of, start_margins
from treedump.parsers.xgboost.saved import SavedXGBoost
from treedump.parsers.xgboost.splits import (
    build,
    features_split_at_minus_infinity,
    marker_range,
    unseen_codes_are_missing,
)
from treedump.schema import (
    Blocker,
    Categories,
    Drift,
    Features,
    Floats,
    Ints,
    Outputs,
    Provenance,
    Training,
    Trees,
)
from treedump.schema.limits import MAX_FEATURES, MAX_OUTPUTS, check_limit
from treedump.text import counted

BOOSTER_IMPORTANCE_NOTE = (
    'XGBoost\'s get_score gives weight by default; what it calls "gain" is the mean gain of a split.'
)
AS_CODES = Categories(rounding="floor")
"""A categorical feature without labels, whose rows hold codes."""
_IMPORTANCE_TYPES = ("weight", "gain", "cover", "total_gain", "total_cover")


@dataclass(frozen=True, kw_only=True)
class XGBoostHolder:
    """What the Python object around a model adds to it. The defaults are a bare booster's."""

    name: str = "Booster"
    is_pickle: bool = False
    classifies: bool | None = None
    """Whether the wrapper is a classifier. None, for a bare booster, leaves that to the objective."""
    labels: object = None
    stops_at_best: bool = False
    n_parallel: int | None = None
    missing: float | None = None
    importance_type: str | None = None
    monotone: Sequence[float] = ()


def assemble(saved: SavedXGBoost, holder: XGBoostHolder, options: Options) -> Model:
    """Build the model from a file's content and the Python object around it."""
    check_limit("features", saved.n_features, MAX_FEATURES)
    check_limit("outputs", saved.n_outputs, MAX_OUTPUTS)
    rounds = _rounds(saved, holder)
    trees = build(saved.nodes, saved.version, saved.output, rounds, _weights(saved))
    n_rounds = int(rounds[-1]) + 1
    best_round = _best_round(saved, n_rounds)
    trees, notes = boosting.up_to_best_round(trees, best_round if holder.stops_at_best else None, options)
    if notes and options.trees != "all":
        notes = [f"{notes[0]} XGBoost's own importances do."]
    if not holder.stops_at_best and best_round is not None and best_round + 1 < n_rounds:
        notes.append(
            f"Results use all {n_rounds:,} rounds, as XGBoost's predict does for this file, though early "
            f"stopping found round {best_round + 1:,} the best."
        )
    outputs, blockers = _outputs(saved, holder)
    default, default_note = _default_importance(holder)
    return Model(
        trees=trees,
        features=_features(saved, holder, trees),
        outputs=outputs,
        blockers=blockers,
        provenance=Provenance(
            library="XGBoost",
            format="pickle" if holder.is_pickle else saved.format,
            version="0.x" if saved.version < (1,) else ".".join(map(str, saved.version)),
            estimator=holder.name,
            objective=saved.objective,
            notes=(*notes, *_notes(saved), *boosting.unused_hints(options)),
            version_drift=_drift(saved, holder, trees),
            default_importance=default,
            default_importance_note=default_note,
            strict_thresholds=True,
        ),
        training=Training(
            cover_unit=None if trees.cover is None else "hessian",
            gain_unit=None if trees.gain is None else boosting.gain_unit(saved.objective),
            best_round=best_round,
            rounds_in_file=n_rounds,
            monotone=boosting.monotone_directions(holder.monotone, saved.n_features, saved.n_outputs),
        ),
    )


def _attribute(saved: SavedXGBoost, name: str) -> int | None:
    text = saved.attributes.get(name)
    if text is not None and not re.fullmatch(r"-?[0-9]{1,18}", text):
        raise damaged_file(f"its attribute '{name}' is {text[:60]!r}")
    return None if text is None or int(text) < 0 else int(text)


def _rounds(saved: SavedXGBoost, holder: XGBoostHolder) -> Ints:
    n_trees = len(saved.output)
    if (starts := saved.round_starts) is None:
        return np.arange(n_trees) // min(n_trees, _n_parallel(saved, holder) * saved.n_outputs)
    if starts[:1] != [0] or starts[-1] != n_trees or starts != sorted(starts):
        raise damaged_file(
            f"its list of rounds, 'iteration_indptr', does not fit its {counted(n_trees, 'tree')}"
        )
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def _n_parallel(saved: SavedXGBoost, holder: XGBoostHolder) -> int:
    """The trees for each output in a round. Before 1.6 that has to be worked out."""
    if saved.n_parallel:
        return max(1, saved.n_parallel)
    if saved.n_outputs > 1:
        return max(1, int(np.argmax(saved.output != saved.output[0])))
    best, limit = _attribute(saved, "best_iteration"), _attribute(saved, "best_ntree_limit")
    if best is not None and limit:
        return max(1, limit // (best + 1))
    return max(1, holder.n_parallel or 1)


def _best_round(saved: SavedXGBoost, n_rounds: int) -> int | None:
    """Some releases note the last round as the best even without early stopping, but give it no score."""
    best = _attribute(saved, "best_iteration")
    if best is None or best >= n_rounds or (best == n_rounds - 1 and "best_score" not in saved.attributes):
        return None
    return best


def _weights(saved: SavedXGBoost) -> Floats | None:
    """Each tree's dart weight, or None. Trees that were added after dart's last weight get 1."""
    if (weights := saved.dart_weights) is None:
        return None
    if (n_plain := len(saved.output) - len(weights)) < 0:
        raise damaged_file("it has more dart weights than trees")
    return np.pad(weights, (0, n_plain), constant_values=1)


def _outputs(saved: SavedXGBoost, holder: XGBoostHolder) -> tuple[Outputs, tuple[Blocker, ...]]:
    count = saved.n_outputs
    if saved.objective not in OBJECTIVES:
        reason = (
            f"treedump does not know its objective {saved.objective[:60]!r}, and so cannot turn its leaves "
            "into scores."
        )
        return Outputs(base=np.zeros(count)), (Blocker("raw", reason),)
    if len(saved.base_score) not in (1, count):
        raise ModelFileError(f"it has {len(saved.base_score):,} base scores for {counted(count, 'output')}.")
    objective = objective_in(saved.version, saved.objective, count)
    if objective.classifies == "among outputs" and count < 2:
        raise damaged_file(f"its objective is {saved.objective}, but it has one class")
    if holder.classifies is False and saved.objective != "multi:softmax":  # Any wrapper predicts its class.
        objective = objective._replace(classifies="no")
    elif holder.classifies and objective.classifies == "no":
        objective = objective._replace(classifies="each output")
    base_score = saved.base_score * (count // len(saved.base_score))
    outputs = outputs_of(objective, start_margins(objective, base_score, saved.version))
    return boosting.with_labels(outputs, holder.labels), ()


def _features(saved: SavedXGBoost, holder: XGBoostHolder, trees: Trees) -> Features:
    is_placeholder = all(name == f"f{index}" for index, name in enumerate(saved.names))
    declared = [feature for feature, kind in enumerate(saved.types) if kind == "c"]
    categories = dict.fromkeys([*declared, *trees.set_features], AS_CODES)
    for feature, labels in saved.labels.items():
        categories[feature] = Categories(labels=labels, unseen="error", rounding="floor")
    markers = {}
    if holder.missing is not None:
        markers = dict.fromkeys(np.unique(trees.feature[trees.splits]).tolist(), marker_range(holder.missing))
    return Features(
        # Releases before 1.0 could count fewer features than the names that a frame gave them.
        count=max(saved.n_features, len(saved.names)) if saved.version < (1,) else saved.n_features,
        names=tuple(saved.names) or None,
        placeholder_names=bool(saved.names) and is_placeholder,
        categories=categories,
        arrays_hold_codes=True,
        missing_markers=markers,
        rejects_infinity=features_split_at_minus_infinity(trees, saved.n_features),
        sparse_is_missing=True,
    )


def _default_importance(holder: XGBoostHolder) -> tuple[str, str]:
    if (kind := holder.importance_type) not in _IMPORTANCE_TYPES or kind is None:
        return "weight", BOOSTER_IMPORTANCE_NOTE
    meaning = " (the mean gain of a split)" if kind == "gain" else ""
    return kind, f"{holder.name}.feature_importances_ is {kind}{meaning}, scaled to sum to 1."


def _notes(saved: SavedXGBoost) -> list[str]:
    notes = list(saved.notes)
    if saved.version[:2] > NEWEST:
        notes.append(boosting.newer_release_note(f"XGBoost {'.'.join(map(str, saved.version))}"))
    if saved.objective == "binary:logitraw" and saved.version == (1, 3):
        notes.append(
            "The base score is read as log-odds, as in XGBoost 1.3.1 and later. The file may be from "
            "1.3.0, which read it as a probability, so that all its scores differ by a constant."
        )
    return notes


def _drift(saved: SavedXGBoost, holder: XGBoostHolder, trees: Trees) -> tuple[Drift, ...]:
    refusals, changes = [], []
    if saved.format == "binary":
        refusals.append("XGBoost 3.1 and later do not read the binary format that this model is in.")
    elif holder.is_pickle and saved.format == "JSON":
        refusals.append("The newest XGBoost does not read pickles from before 1.6.")
    if saved.objective in OBJECTIVES and saved.version >= (1,):
        then, now = (objective_in(at, saved.objective, saved.n_outputs) for at in (saved.version, NEWEST))
        if then.start != now.start:
            changes.append(
                "XGBoost 1.3.1 and later read the base score as log-odds; the version that wrote this file "
                "read it as a probability."
            )
        if then.link != now.link:
            changes.append(
                "XGBoost 3.4 and later sort each row's quantiles; the version that wrote this file did not."
            )
    if trees.sets is not None and unseen_codes_are_missing(saved.version):
        changes.append(
            "XGBoost 1.7.3 and later send unseen categories left; the version that wrote this file took "
            "some for missing."
        )
    return (*(Drift(reason, changes_scores=False) for reason in refusals), *map(Drift, changes))
