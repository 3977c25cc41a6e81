"""Turn what a LightGBM file holds into a `Model`: its features, objective, notes and blockers."""

from dataclasses import dataclass, replace

import numpy as np

from treedump.errors import UsageError, damaged_file
from treedump.model import Model
from treedump.parsers import boosting
from treedump.parsers.lightgbm.categories import place_labels
from treedump.parsers.lightgbm.objectives import STOP_WHEN_SURE, outputs_of
from treedump.parsers.lightgbm.saved import (
    KNOWN_VERSIONS,
    MISSING_NAN,
    MISSING_NONE,
    MISSING_ZERO,
    SavedLightGBM,
)
from treedump.parsers.lightgbm.splits import ZERO_BAND, build, features_by_missing_type, zero_blockers
from treedump.parsers.options import Options
from treedump.schema import Blocker, Drift, Features, Outputs, Provenance, Training, Trees, rebuild_trees
from treedump.schema.limits import MAX_FEATURES, MAX_OUTPUTS, check_limit

_DEFAULT_IMPORTANCES = {
    "split": (
        "weight",
        'LightGBM\'s default importance, "split", is weight here, and its "gain" is total_gain.',
    ),
    "gain": (
        "total_gain",
        'This LightGBM estimator reports "gain", which is total_gain here: a sum, not a mean.',
    ),
}


@dataclass(frozen=True, kw_only=True)
class LightGBMHolder:
    """What the Python object around a model adds to it."""

    name: str = "Booster"
    best_round: int | None = None
    classifies: bool | None = None
    """Whether the wrapper is a classifier. None, for a bare booster, leaves that to the objective."""
    labels: object = None
    importance_type: str = "split"
    stops_when_sure: bool = False
    """`pred_early_stop`: some objectives leave out a row's later trees once its margin is wide."""


_NO_HOLDER = LightGBMHolder()


def assemble(saved: SavedLightGBM, options: Options, holder: LightGBMHolder = _NO_HOLDER) -> Model:
    """Build the model from a file's content and, for a pickle, the Python object around it."""
    _check_counts(saved)
    trees, notes = boosting.up_to_best_round(build(saved), holder.best_round, options)
    if saved.is_forest:
        trees = rebuild_trees(trees, round=np.zeros_like(trees.round))
    by_missing = features_by_missing_type(saved)
    objective = saved.objective if _names_objective(saved) else options.objective or saved.objective
    outputs, blockers = _outputs(saved, objective, holder)
    forest_notes, drift = _forest_caveats(saved, objective, outputs)
    default, default_note = _DEFAULT_IMPORTANCES.get(holder.importance_type, _DEFAULT_IMPORTANCES["split"])
    name = (objective or "").partition(" ")[0] or None
    return Model(
        trees=trees,
        features=_features(saved, trees, by_missing[MISSING_ZERO]),
        outputs=outputs,
        blockers=(*zero_blockers(saved.nodes, by_missing[MISSING_ZERO]), *blockers),
        provenance=Provenance(
            library="LightGBM",
            format=f"{saved.format} ({saved.version})" if saved.version else saved.format,
            estimator=holder.name,
            objective=name,
            notes=(*notes, *_notes(saved, objective, options), *forest_notes),
            version_drift=tuple(map(Drift, drift)),
            default_importance=default,
            default_importance_note=default_note,
        ),
        training=Training(
            cover_unit=None if trees.cover is None else "hessian" if trees.count is None else "rows",
            gain_unit=None if trees.gain is None else boosting.gain_unit(name),
            counts_only_gainful_splits=trees.gain is not None,
            best_round=holder.best_round,
            rounds_in_file=1 if saved.is_forest else len(saved.nodes.sizes) // saved.n_outputs,
            monotone=boosting.monotone_directions(saved.monotone, saved.n_features, saved.n_outputs),
            ranges=saved.ranges,
            saw_missing=_saw_missing(saved, by_missing),
        ),
    )


def _check_counts(saved: SavedLightGBM) -> None:
    if saved.n_outputs < 1:
        raise damaged_file(f"its num_class is {saved.n_outputs}")
    check_limit("features", saved.n_features, MAX_FEATURES)
    if len(saved.names) != saved.n_features:
        raise damaged_file(f"it has {len(saved.names):,} names for {saved.n_features:,} features")
    check_limit("outputs", saved.n_outputs, MAX_OUTPUTS)


def _names_objective(saved: SavedLightGBM) -> bool:
    return saved.objective not in (None, "custom")


def _features(saved: SavedLightGBM, trees: Trees, zero_is_missing: list[int]) -> Features:
    categories, unplaced = place_labels(saved, trees)
    return Features(
        count=saved.n_features,
        names=tuple(saved.names),
        placeholder_names=all(name == f"Column_{index}" for index, name in enumerate(saved.names)),
        categories=categories,
        unplaced_labels=unplaced,
        arrays_hold_codes=True,
        missing_markers=dict.fromkeys(zero_is_missing, (-ZERO_BAND, ZERO_BAND)),
        narrows_integers=True,
        zero_band=ZERO_BAND,
    )


def _outputs(
    saved: SavedLightGBM, objective: str | None, holder: LightGBMHolder
) -> tuple[Outputs, list[Blocker]]:
    blockers = []
    if saved.may_be_forest:
        reason = (
            "this old dump does not say whether its trees are summed or averaged. Use the text file that "
            "save_model writes."
        )
        blockers.append(Blocker("raw", reason))
    if holder.stops_when_sure and (objective or "").partition(" ")[0] in STOP_WHEN_SURE:
        reason = (
            "it predicts with pred_early_stop, which skips trees row by row, and treedump does not "
            "reproduce that. To score with all the trees, use the file that booster_.save_model writes."
        )
        blockers.append(Blocker("raw", reason))
    if objective is None and saved.lacks_objective:
        reason = (
            "this old dump does not name its objective. Give it with --objective (objective= in Python), "
            "such as 'binary'."
        )
        blockers.append(Blocker("score", reason))
    outputs = outputs_of(objective or "custom", saved.n_outputs)
    if outputs is None:
        if not _names_objective(saved):
            raise UsageError(f"{objective!r} is not an objective of LightGBM.")
        blockers.append(
            Blocker(
                "score",
                f"treedump does not know its objective {objective!r}, so it can give only raw outputs.",
            )
        )
        outputs = Outputs(base=np.zeros(saved.n_outputs))
    if holder.classifies and objective not in (None, "custom"):
        outputs = boosting.with_labels(boosting.numbered_classes(outputs), holder.labels)
    elif holder.classifies is False:
        outputs = replace(outputs, classes=(), placeholder_classes=False)
    if saved.is_forest:
        outputs = replace(outputs, aggregation="mean")
        if _skips_link(saved, outputs):
            outputs = replace(outputs, steps=())
    return outputs, blockers


def _saw_missing(saved: SavedLightGBM, by_missing: dict[int, list[int]]) -> dict[int, bool]:
    """A split has the missing type NaN only if its feature had missing values in training."""
    if saved.parameters.get("use_missing") == "0":
        return {}
    return dict.fromkeys(by_missing[MISSING_NONE], False) | dict.fromkeys(by_missing[MISSING_NAN], True)


def _skips_link(saved: SavedLightGBM, outputs: Outputs) -> bool:
    """Up to 2.2.2 a forest's leaves held scores, and its mean went through no link."""
    if saved.generation == "2.2.1 to 2.2.3" and outputs.classes:
        return bool(((saved.nodes.value >= 0) & (saved.nodes.value <= 1)).all())
    return saved.generation == "before 2.2"


def _forest_caveats(
    saved: SavedLightGBM, objective: str | None, outputs: Outputs
) -> tuple[list[str], list[str]]:
    """The notes and version drift of a random forest from about 2.2.3, which brought in the link."""
    named = outputs_of(objective or "custom", saved.n_outputs)
    if not saved.is_forest or named is None or named.has_link("identity"):
        return [], []
    if outputs.has_link("identity"):
        return [], [
            "LightGBM 2.2.3 and later apply the link function to this forest's mean; the version that "
            "wrote it did not."
        ]
    if saved.generation == "2.2.3 or later":
        return [], []
    note = (
        "Scores apply the link function to this forest's mean, as LightGBM 2.2.3 and later do. The file "
        "may be from 2.2.2 or earlier, whose score is the mean itself: for that, ask for the raw output."
    )
    return [note], []


def _notes(saved: SavedLightGBM, objective: str | None, options: Options) -> list[str]:
    notes = boosting.unused_hints(options, needs_objective=not _names_objective(saved))
    if saved.version not in KNOWN_VERSIONS:
        notes.append(boosting.newer_release_note(f"LightGBM's format {saved.version}"))
    if objective in (None, "custom") and not saved.lacks_objective:
        notes.append(
            "The model was trained with a custom objective, so its scores are raw outputs with no link "
            "function, as in LightGBM."
        )
    return notes
