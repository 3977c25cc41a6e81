"""Files of every library, converted and then scored by the target's real library."""

import pickle
from dataclasses import replace

import lightgbm
import numpy as np
import onnxruntime
import pytest
import xgboost

import treedump
from tests.support.corpus import case
from tests.support.ensembles_to_convert import ensemble, rows_for
from tests.support.real_libraries import assert_same_scores, convert, real_scores
from treedump.schema import CategorySets, build_trees

EVERYWHERE = ("xgboost", "lightgbm", "onnx", "sklearn")
CONVERSIONS = {
    "catboost-*-reg-nanmax-json": EVERYWHERE,
    "lightgbm-2.2.3-binary-rf-text": EVERYWHERE,
    "lightgbm-*-ova-text": ("xgboost", "lightgbm", "onnx"),
    "lightgbm-*-zeromissing-*": EVERYWHERE,
    "lightgbm-*-reg-linear-*": ("lightgbm",),
    "lightgbm-*-sqrt-text": ("lightgbm", "onnx"),
    "lightgbm-4.7.0-binary-cat-wide-*": (*EVERYWHERE, "ubjson"),
    "lightgbm-*-unicode-cat-text": EVERYWHERE,
    "lightgbm-*-reg-leaf-text": EVERYWHERE,
    "onnx-*-softmaxzero-*": ("onnx",),
    "onnx-*-max-probit-*": ("onnx",),
    "onnx-*-modes-member-*": EVERYWHERE,
    "sklearn-0.19.2-py2-rf-*": EVERYWHERE,
    "sklearn-0.20.4-isolation-*": ("onnx", "sklearn"),
    "sklearn-*-ada-samme-binary-*": EVERYWHERE,
    "sklearn-*-ada-diabetes-*": ("sklearn",),
    "sklearn-*-gb-multi-onehot-*": ("xgboost", "onnx", "sklearn"),
    "sklearn-*-rf-multilabel-*": EVERYWHERE,
    "xgboost-*-marker-*": EVERYWHERE,
    "xgboost-*-codes-partition-wide-*": EVERYWHERE,
    "xgboost-*-hinge-*": ("xgboost", "onnx"),
    "xgboost-3.4.1-multireg-vector-*": EVERYWHERE,
}


@pytest.mark.parametrize(
    ("pattern", "target"), [(pattern, one) for pattern, targets in CONVERSIONS.items() for one in targets]
)
def test_real_library_gives_the_sources_scores(tmp_path, pattern, target):
    source = case(pattern)
    model, rows = source.load(), source.rows
    path = convert(model, tmp_path, target, inputs="float32")
    if model.trees.precision == "float64" and treedump.load(path).trees.precision == "float32":
        rows = rows.astype(dict.fromkeys(rows.select_dtypes("float"), np.float32))
    if target == "lightgbm":  # It reads such numbers as 0, and the result says so.
        rows = rows[~rows.select_dtypes("float").abs().apply(lambda x: x.between(5e-324, 2e-35)).any(axis=1)]
    assert_same_scores(real_scores(path, rows), model.predict(rows))


@pytest.mark.parametrize(
    ("pattern", "estimator"),
    [
        ("sklearn-0.19.2-py2-rf-*", "RandomForestClassifier"),
        ("sklearn-0.19.2-py2-tree-*", "DecisionTreeClassifier"),
        ("sklearn-0.20.4-gb-wine-*", "GradientBoostingClassifier"),
        ("sklearn-1.2.2-et-multi-*", "ExtraTreesClassifier"),
    ],
)
def test_an_old_pickle_is_upgraded_with_its_class_labels_and_importances(tmp_path, pattern, estimator):
    source = case(pattern)
    model = source.load()
    upgraded = pickle.loads(convert(model, tmp_path, "sklearn").read_bytes())
    assert type(upgraded).__name__ == estimator
    assert (
        upgraded.predict(source.rows.to_numpy()).tolist()
        == model.predict(source.rows, "label")[:, 0].tolist()
    )
    np.testing.assert_allclose(
        upgraded.feature_importances_, source.expected["importance"]["impurity"], atol=1e-9
    )


def test_shap_and_gains_survive_in_xgboost_and_lightgbm(tmp_path):
    source = case("sklearn-0.20.4-gb-wine-*")
    model, rows = source.load(), source.rows[:5].to_numpy()
    want = treedump.explain(model, rows).values.transpose(0, 2, 1)
    gains = treedump.importance(model, "total_gain")["total_gain"]

    booster = xgboost.Booster(model_file=convert(model, tmp_path, "xgboost"))
    np.testing.assert_allclose(
        booster.predict(xgboost.DMatrix(rows), pred_contribs=True)[..., :-1], want, atol=1e-5
    )
    assert booster.get_score(importance_type="total_gain") == pytest.approx(
        dict(gains[gains != 0]), rel=1e-5, abs=1e-9
    )

    booster = lightgbm.Booster(model_file=convert(model, tmp_path, "lightgbm"))
    got = booster.predict(rows, pred_contrib=True).reshape(len(rows), 3, -1)[..., :-1]
    np.testing.assert_allclose(got, want, atol=1e-9)
    np.testing.assert_allclose(booster.feature_importance("gain"), gains, rtol=1e-5, atol=1e-9)


def test_a_hessian_is_never_written_as_rows(tmp_path):
    model = case("xgboost-3.4.1-binary-nan-named-json").load()
    text = convert(model, tmp_path, "lightgbm").read_text()
    assert "leaf_weight=" in text
    assert "_count=" not in text
    (predictor,) = pickle.loads(convert(model, tmp_path, "sklearn").read_bytes())._predictors[0]
    assert not predictor.nodes["count"].any()


def test_onnx_has_one_matrix_then_labels_and_scores(tmp_path):
    source = case("lightgbm-*-wrapper-multi-strings-pickle")
    model = source.load()
    session = onnxruntime.InferenceSession(convert(model, tmp_path, "onnx"))
    assert [one.type for one in session.get_inputs()] == ["tensor(double)"]
    labels, scores = session.run(None, {"input": source.rows.to_numpy(float)})
    assert labels.tolist() == model.predict(source.rows, "label")[:, 0].tolist()
    assert scores.shape == (len(source.rows), len(model.classes))
    copy = treedump.load(convert(model, tmp_path, "onnx", inputs="float32"))
    assert (copy.trees.precision, copy.classes) == ("float32", model.classes)


@pytest.mark.parametrize("members", [[[1], [2]], [[1, 3], [2, 33]]])
@pytest.mark.parametrize("missing_left", [(0, 0), (0, 1), (1, 0), (1, 1)])
@pytest.mark.parametrize("second_leaf", [[7, 0, 1], [7, 1, 0]])
def test_onnx_runtime_keeps_neighbouring_sets_apart(tmp_path, members, missing_left, second_leaf):
    """It joins tests for equality whose leaves start alike, and keeps only the first one's missing side."""
    trees = build_trees(
        precision="float32",
        sizes=[5],
        left=[1, -1, 3, -1, -1],
        right=[2, -1, 4, -1, -1],
        feature=[5] * 5,
        threshold=np.zeros(5),
        missing_left=[missing_left[0], 0, missing_left[1], 0, 0],
        category_set=[0, -1, 1, -1, -1],
        sets=CategorySets.of(members),
        value=[[0] * 3, [7, 0, 1], [0] * 3, second_leaf, [9] * 3],
    )
    model = replace(ensemble(0, task="targets"), trees=trees)
    rows = rows_for(model, 0)
    assert_same_scores(real_scores(convert(model, tmp_path, "onnx"), rows), model.predict(rows))
