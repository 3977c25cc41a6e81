"""CatBoost's files, pickles and live models give CatBoost's answers, or are refused by name."""

import gzip
import json
import pickle
import struct

import catboost as cb
import numpy as np
import pandas as pd
import pytest

import treedump
from tests.support.boosters import TARGETS, TOWNS, X, Y, assert_refused, assert_scores, edge_rows, frame
from tests.support.corpus import case
from treedump.schema.build import rebuild_trees, tree_arguments
from treedump.stored.write import encode

SMALL = {"iterations": 4, "depth": 3, "verbose": False, "allow_writing_files": False, "thread_count": 1}
CLASSIFIERS = {
    "Logloss": "binary",
    "CrossEntropy": "binary",
    "Focal:focal_alpha=0.5;focal_gamma=2": "binary",
    "MultiClass": "classes",
    "MultiClassOneVsAll": "classes",
    "MultiLogloss": "labels",
}
REGRESSORS = {
    "RMSE": "real",
    "Poisson": "positive",
    "Tweedie:variance_power=1.5": "positive",
    "RMSEWithUncertainty": "real",
    "MultiRMSE": "several",
    "MultiQuantile:alpha=0.2,0.8": "real",
}


def saved(model, folder, form, **options):
    model.save_model(str(folder / form), form, **options)
    return (folder / form).read_bytes()


def labelled():
    return frame().astype({"town": str, "size": int})


@pytest.mark.parametrize("loss", CLASSIFIERS | REGRESSORS)
def test_each_loss(loss, tmp_path):
    kind = cb.CatBoostClassifier if loss in CLASSIFIERS else cb.CatBoostRegressor
    trained = kind(loss_function=loss, **SMALL).fit(X, TARGETS[(CLASSIFIERS | REGRESSORS)[loss]])
    for form in ("cbm", "json"):
        model = treedump.load(saved(trained, tmp_path, form))
        rows = edge_rows(model)
        expected = trained.predict_proba(rows) if loss in CLASSIFIERS else trained.predict(rows)
        assert_scores(model.predict(rows), expected, 1e-7)


@pytest.mark.parametrize("nan_mode", ["Min", "Max"])
@pytest.mark.parametrize("policy", ["SymmetricTree", "Depthwise", "Lossguide"])
def test_each_shape_of_tree_with_missing_values(policy, nan_mode, tmp_path):
    options = SMALL | {"grow_policy": policy, "nan_mode": nan_mode, "depth": 5, "min_data_in_leaf": 60}
    trained = cb.CatBoostRegressor(loss_function="MultiRMSE", **options).fit(X, TARGETS["several"])
    trained.set_scale_and_bias(0.5, [1, 2, 3])
    for form in ("cbm", "json"):
        model = treedump.load(saved(trained, tmp_path, form))
        reloaded, rows = cb.CatBoost().load_model(str(tmp_path / form), form), edge_rows(model)
        assert_scores(model.predict(rows), trained.predict(rows), 1e-12)
        assert_scores(model.predict(rows, output="leaf"), reloaded.calc_leaf_indexes(rows), 0)
        assert model.trees.cover[model.trees.roots].tolist() == [len(X)] * 4
        assert model.training.oblivious == (policy == "SymmetricTree")


@pytest.mark.parametrize("policy", ["SymmetricTree", "Depthwise"])
def test_one_hot_categories_with_and_without_their_labels(policy, tmp_path):
    pool = cb.Pool(labelled(), Y, cat_features=["town", "size"])
    trained = cb.CatBoostRegressor(**SMALL | {"depth": 6}, grow_policy=policy, one_hot_max_size=99).fit(pool)
    rows = labelled()
    rows.loc[::5, "town"], rows.loc[::7, "size"] = "Atlantis", 7
    with_labels = saved(trained, tmp_path, "json", pool=pool)
    for source in (with_labels, saved(trained, tmp_path, "json"), pickle.dumps(trained), trained):
        model = treedump.load(source)
        assert_scores(model.predict(rows), trained.predict(rows), 1e-12)
        change = treedump.importance(model, "prediction_change")["prediction_change"]
        np.testing.assert_allclose(change, trained.get_feature_importance(), atol=1e-6)
    assert set(treedump.load(with_labels).features.labels(3)) <= set(TOWNS)
    with pytest.raises(treedump.TreedumpError, match="town"):
        model.predict(rows.assign(town=None))


def test_a_category_of_booleans_is_spelled_as_zero_and_one(tmp_path):
    rows = labelled()[["score"]].assign(flag=Y > 2)
    pool = cb.Pool(rows, Y, cat_features=["flag"])
    trained = cb.CatBoostRegressor(**SMALL).fit(pool)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    for source in (trained, saved(trained, tmp_path, "json", pool=pool)):
        for given in (rows, rows.astype({"flag": int}), tmp_path / "rows.csv"):
            assert_scores(treedump.load(source).predict(given), trained.predict(rows))


def test_json_saved_with_a_pool_that_has_no_categories(tmp_path):
    pool = cb.Pool(X, Y)
    trained = cb.CatBoostRegressor(**SMALL).fit(pool)
    assert_scores(treedump.load(saved(trained, tmp_path, "json", pool=pool)).predict(X), trained.predict(X))


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [-1, 5], [0.5, 2.0], ["c", "a", "b"]])
def test_class_labels(labels):
    target = np.array(labels)[TARGETS["binary" if len(labels) == 2 else "classes"]]
    trained = cb.CatBoostClassifier(**SMALL).fit(X, target)
    model = treedump.load(trained)
    assert model.classes == trained.classes_.tolist()
    assert_scores(model.predict(X), trained.predict_proba(X))


@pytest.mark.parametrize("threshold", [0.0, 0.45, 1.0])
def test_a_probability_threshold_moves_the_labels(threshold, tmp_path):
    trained = cb.CatBoostClassifier(**SMALL).fit(X, np.array(["no", "yes"])[TARGETS["binary"]])
    plain = trained.predict(X)
    trained.set_probability_threshold(threshold)
    assert (trained.predict(X) != plain).any()
    for source in (trained, saved(trained, tmp_path, "json")):
        model = treedump.load(source)
        assert_scores(model.predict(X), trained.predict_proba(X))
        assert model.predict(X, output="label").ravel().tolist() == trained.predict(X).tolist()


def test_trees_of_depth_zero_and_declared_directions(tmp_path):
    flat = cb.CatBoostRegressor(**SMALL | {"depth": 0}, monotone_constraints={2: -1}).fit(X, Y)
    for form in ("cbm", "json"):
        model = treedump.load(saved(flat, tmp_path, form))
        assert_scores(model.predict(X), flat.predict(X))
        assert model.training.monotone == {2: -1}


def test_a_model_with_text_and_embedding_splits_is_analysed_but_not_scored(tmp_path):
    words = np.where(X[:, 0] > 0, "very good", "quite bad")
    table = labelled().assign(vector=list(X[:, [2, 4]]), words=words).drop(columns="score")
    trained = cb.CatBoostClassifier(**SMALL | {"iterations": 20}, one_hot_max_size=3)
    kinds = {"text_features": ["words"], "embedding_features": ["vector"], "cat_features": ["town", "size"]}
    trained.fit(table, TARGETS["binary"], **kinds)
    model = treedump.load(encode(treedump.load(trained)))
    change = treedump.importance(model, "prediction_change")["prediction_change"]
    np.testing.assert_allclose(change[table.columns], trained.get_feature_importance(), atol=1e-6)
    with pytest.raises(treedump.UnsupportedError, match="text or embedding features 'vector' and 'words'"):
        model.predict(table)


def test_a_file_without_a_loss_asks_for_it():
    sample = case("catboost-*-binary-onehot-json")
    data = json.dumps(json.loads(sample.path.read_bytes()) | {"model_info": {}}).encode()
    assert_scores(treedump.load(data, objective="Logloss").predict(sample.rows), sample.expected["output"])
    with pytest.raises(treedump.TreedumpError, match="does not name its loss"):
        treedump.load(data).predict(sample.rows)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"splits": [{"split_index": 0}] * 60}, "tree 0: its depth of 60 is impossible"),
        ({"splits": [{"split_index": 0}] * 20}, "tree 0: 'leaf_values' has"),
        ({"splits": [{"split_type": "Oblique"}], "leaf_values": [0, 1], "leaf_weights": [1, 1]}, "'Oblique'"),
        (
            {"splits": [{"split_index": 999}], "leaf_values": [0, 1], "leaf_weights": [1, 1]},
            "tree 0: a split",
        ),
        ({"leaf_weights": [1]}, "tree 0: 'leaf_weights' has 1"),
        ({"leaf_slopes": [1]}, "unknown field `leaf_slopes`"),
    ],
)
def test_unknown_fields_and_damage_are_refused_with_their_place(changes, words):
    document = json.loads(case("catboost-*-reg-nanmax-json").path.read_bytes())
    document["oblivious_trees"][0] |= changes
    assert_refused(json.dumps(document), words)


def test_oblivious_trees_may_not_expand_out_of_proportion():
    tree = {"splits": [{"split_index": 0}] * 16, "leaf_values": [0] * 2**16}
    document = json.loads(case("catboost-*-reg-nanmax-json").path.read_bytes())
    data = json.dumps(document | {"oblivious_trees": [tree] * 20}).encode()
    assert_refused(gzip.compress(data), "nodes would take")


def test_a_damaged_cbm():
    data = case("catboost-*-diabetes-named-cbm").path.read_bytes()
    for length in (6, 100, len(data) - 1):
        assert_refused(data[:length], "cut short")
    assert_refused(data[:8] + struct.pack("<I", 2**31) + data[12:], "points outside the file")
    assert_refused(data.replace(b"Model_v1", b"Model_v2"), "FlabuffersModel_v2")
    assert_refused(cb.CatBoostRegressor(), "not fitted")


def test_oblivious_trees_that_are_expanded_in_several_parts(monkeypatch):
    trained = cb.CatBoostRegressor(**SMALL | {"iterations": 12}, one_hot_max_size=99)
    trained.fit(labelled(), Y, cat_features=["town", "size"])
    whole = tree_arguments(treedump.load(trained).trees)
    monkeypatch.setattr("treedump.parsers.catboost.oblivious._NODES_AT_ONCE", 20)
    model = treedump.load(trained)
    assert_scores(model.predict(labelled()), trained.predict(labelled()), 1e-12)
    np.testing.assert_equal(tree_arguments(model.trees) | {"sets": None}, whole | {"sets": None})


def test_the_arrays_that_wait_until_they_are_read_are_catboosts():
    rows = pd.DataFrame({"k": list("abcd") * 50, "x": np.arange(200.0) % 7})
    options = SMALL | {"depth": 3, "one_hot_max_size": 9, "cat_features": ["k"]}
    trained = cb.CatBoostRegressor(**options).fit(rows, rows.x + 9 * (rows.k == "b"))
    model = pickle.loads(pickle.dumps(treedump.load(trained)))
    trees, leaves = model.trees, model.trees.leaves
    assert trees.has_set.any()  # Such splits swap their sides, which renumbers the leaves.
    assert_scores(model.predict(rows, output="leaf"), trained.calc_leaf_indexes(rows), 0)
    in_file_order = leaves[np.lexsort([trees.file_id[leaves], trees.tree[leaves]])]
    assert trees.cover[in_file_order].tolist() == trained.get_leaf_weights().tolist()
    assert trees.cover[trees.roots].tolist() == [200] * len(trees)
    assert trees.depth.tolist() == rebuild_trees(trees).depth.tolist()
