from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import treedump
from tests.support.sketches import Split, sketch
from treedump.schema import Blocker, Categories, Features, Training, rebuild_trees

CLASSES = (("no", "yes"),)
OLD = sketch(
    [Split(0, 0.0, 0.2, Split(1, 0.0, 0.4, 0.9))], Features(count=2, names=("x", "y")), classes=CLASSES
)
NEW = sketch(
    [Split(1, 0.0, 0.2, Split(0, 0.0, 0.4, 0.9))], Features(count=2, names=("w", "x")), classes=CLASSES
)


def with_gains(model, gains, unit):
    return replace(model, trees=rebuild_trees(model.trees, gain=gains), training=Training(gain_unit=unit))


def test_features_added_and_dropped():
    result = treedump.diff(OLD, NEW)
    assert (result.verdict, result.added, result.dropped) == ("different", ["w"], ["y"])
    assert list(result.rows[0]) == ["x", "y", "w"]
    assert result.facts["leaves"] == (3, 3)
    assert result.importance_type == "weight"


def test_importances_are_shares_unless_the_units_agree():
    old = with_gains(OLD, [3, 0, 1, 0, 0], "loss")
    shifts = treedump.diff(old, with_gains(NEW, [10, 0, 90, 0, 0], "impurity")).importance
    assert shifts["shift"].to_dict() == pytest.approx({"w": 0.9, "x": -0.65, "y": -0.25})
    assert list(shifts.index) == ["w", "x", "y"]
    assert shifts.loc["x", ["rank_a", "rank_b"]].tolist() == [1, 2]
    assert "a" not in shifts
    shifts = treedump.diff(old, with_gains(NEW, [10, 0, 90, 0, 0], "loss")).importance
    assert shifts.loc["x", ["a", "b"]].tolist() == [3, 10]


def test_scores_move_and_labels_flip():
    data = pd.DataFrame({"x": [-1, 1, 1, 1, 1], "y": [0, 1, -1, 1, 1], "w": [0, 1, 1, -1, -1]})
    movement = treedump.diff(OLD, NEW, data=data).movement
    assert (movement.n_rows, movement.largest_row) == (5, 2)
    assert (movement.mean, movement.largest) == pytest.approx((0.3, 0.5))
    flips = [(flip.before, flip.after, flip.count, flip.first_rows) for flip in movement.flips]
    assert flips == [("yes", "no", 2, (3, 4)), ("no", "yes", 1, (2,))]


def test_a_model_without_names_or_labels_reads_the_data_as_the_other_does():
    tree = Split(0, frozenset([1]), 0.9, 0.1)
    rich = sketch(
        [tree],
        Features(count=1, names=("c",), categories={0: Categories(labels=("a", "b"))}),
        classes=CLASSES,
    )
    bare = sketch([tree], Features(count=1), classes=((0, 1),), placeholder_classes=True)
    result = treedump.diff(bare, rich, data=pd.DataFrame({"target": [0, 1], "c": ["a", "b"]}))
    assert (result.verdict, result.movement.largest, result.movement.flips) == ("same", 0, ())


def test_scores_that_do_not_correspond_are_not_subtracted():
    result = treedump.diff(sketch([1.0]), sketch([1.0], base=[0, 0, 0]), data=[[0, 0, 0]])
    assert (result.verdict, result.movement) == ("different", None)


def test_a_model_with_scores_but_no_labels_has_no_flips():
    model = replace(OLD, blockers=(Blocker("label", "its labels follow another rule."),))
    result = treedump.diff(model, OLD, data=[[1, 1]])
    assert (result.verdict, result.movement.flips) == ("same", None)
    assert "only the scores" in result.notes[0]


def test_files_are_loaded(tmp_path):
    path = treedump.save(OLD, tmp_path / "old.parquet").path
    assert treedump.diff(path, OLD).verdict == "same"


def test_the_largest_gap_comes_with_both_models_scores_for_its_row():
    models = [treedump.load(f"examples/{name}") for name in ("credit-lightgbm.txt", "credit-xgboost.json")]
    result = treedump.diff(*models, seconds=0.1)
    scores = [model.predict(list(result.gap.rows))[0] for model in models]
    np.testing.assert_allclose(result.gap_scores, scores)
    assert abs(scores[0] - scores[1]).max() == pytest.approx(result.gap.found)
