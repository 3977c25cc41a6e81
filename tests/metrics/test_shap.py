from dataclasses import replace

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import shap
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import treedump
from tests.support.corpus import case, cases
from tests.support.made import AWKWARD, model_of, random_trees
from tests.support.shapley import by_definition, chain
from tests.support.sketches import Split, sketch
from tests.support.statistics import EXAMPLES, example, with_covers
from treedump.schema import Features, Outputs
from treedump.schema.node_values import tree_scales


def mean_abs_shap(model, rows, **options):
    return treedump.importance(model, "shap", data=rows, **options)["shap"].to_numpy()


def expected_output(model, row, present):
    """The raw output, with the features that are not `present` averaged over by the covers."""
    trees, raw = model.trees, model.outputs.base.copy()

    def under(node):
        left = trees.left[node]
        if left < 0:
            return trees.value[node]
        total = trees.cover[left] + trees.cover[left + 1]
        share = trees.cover[left] / total if total else 0.5
        if present[trees.feature[node]]:
            value, members = row[trees.feature[node]], trees.set_of(node)
            passes = value <= trees.threshold[node] if members is None else value in members
            share = float(trees.missing_left[node] if np.isnan(value) else passes)
        return share * under(left) + (1 - share) * under(left + 1)

    for root, first, scale in zip(trees.roots, trees.output, tree_scales(trees, model.outputs), strict=True):
        raw[first : first + trees.width] += scale * under(root)
    return raw


@pytest.mark.usefixtures("either_way")
@given(
    seed=st.integers(0, 10**6),
    precision=st.sampled_from(["float32", "float64"]),
    width=st.sampled_from([1, 1, 2]),
    aggregation=st.sampled_from(["sum", "mean"]),
)
def test_values_are_shapleys_by_definition(seed, precision, width, aggregation):
    """With category sets, missing values, empty nodes, and branches whose leaves agree."""
    random = np.random.default_rng(seed)
    trees = random_trees(seed, precision, n_features=5, n_trees=3, most_splits=14, width=width, n_outputs=3)
    trees = replace(trees, value=trees.value.round() if seed % 3 else trees.value)
    model = model_of(trees, Features(count=5), Outputs(base=np.arange(3.0), aggregation=aggregation))
    model = with_covers(model, random.choice([0, 1, 5, 1000], len(trees.leaves)))
    rows = random.choice([*AWKWARD, np.nan], (70, 5)).astype(precision)
    found = treedump.explain(model, rows)
    values, matrix, base = by_definition(lambda present: expected_output(model, rows[-1], present), 5)
    paired = treedump.explain(model, rows, interactions=True)
    assert_allclose(paired.interactions[-1], matrix, atol=1e-12)
    assert_allclose(paired.values, found.values, atol=1e-12)
    assert_allclose(found.values[-1], values, atol=1e-12)
    assert_allclose(found.base_values, base, atol=1e-12)
    assert_allclose(found.values.sum(axis=1) + base, model.predict(rows, "raw"), atol=1e-12)


# LightGBM's own values skip the division by which a random forest averages.
RECORDED = sorted({*cases("xgboost-*", "lightgbm-*")} - {*cases("lightgbm-*-rf-*")}, key=str)


@pytest.mark.parametrize("one", [one for one in RECORDED if one.expected.get("shap")], ids=str)
def test_values_are_those_that_the_writing_library_gave(one):
    expected = np.array(one.expected["shap"])
    found = treedump.explain(one.load(), one.rows[: len(expected)])
    columns = one.rows.columns.get_indexer(found.feature_names)
    assert_allclose(found.values.swapaxes(1, 2), expected[:, :, columns], rtol=1e-4, atol=1e-4)
    assert_allclose(found.base_values, expected[0, :, -1], rtol=1e-4, atol=1e-4)


@pytest.fixture(scope="module")
def data():
    return make_classification(400, 8, n_informative=5, n_classes=3, random_state=0)


def test_values_are_xgboosts_and_lightgbms(data):
    rows, target = data
    booster = xgboost.XGBClassifier(n_estimators=4).fit(rows, target).get_booster()
    expected = booster.predict(xgboost.DMatrix(rows), pred_contribs=True)[:, :, :-1]
    assert_allclose(treedump.explain(treedump.load(booster), rows).values.swapaxes(1, 2), expected, atol=1e-5)
    estimator = lightgbm.LGBMClassifier(n_estimators=4, verbose=-1).fit(rows, target)
    expected = estimator.booster_.predict(rows, pred_contrib=True).reshape(400, 3, 9)[:, :, :-1]
    assert_allclose(
        treedump.explain(treedump.load(estimator), rows).values.swapaxes(1, 2), expected, atol=1e-12
    )


def test_values_are_catboosts_where_nodes_are_empty(data):
    rows, target = data
    estimator = catboost.CatBoostRegressor(5, verbose=0, thread_count=1, allow_writing_files=False)
    model = treedump.load(estimator.fit(rows[:60], target[:60]))
    expected = estimator.get_feature_importance(catboost.Pool(rows), type="ShapValues", thread_count=1)
    assert not model.trees.cover.all()
    assert_allclose(treedump.explain(model, rows).values[:, :, 0], expected[:, :-1], atol=1e-12)


@pytest.mark.parametrize("kind", [RandomForestClassifier, GradientBoostingRegressor])
def test_values_are_those_of_the_shap_package(data, kind):
    rows, target = data
    estimator = kind(n_estimators=5, random_state=0).fit(rows, target)
    explainer, found = shap.TreeExplainer(estimator), treedump.explain(treedump.load(estimator), rows)
    assert_allclose(found.values, explainer.shap_values(rows).reshape(found.values.shape), atol=1e-12)
    assert_allclose(found.base_values, explainer.expected_value, atol=1e-12)


def test_a_pipelines_encoded_columns_play_and_its_inputs_are_credited(data):
    rows, target = data
    frame = pd.DataFrame({"city": np.array(list("abcd"))[rows[:, :4].argmax(axis=1)], "x": rows[:, 4]})
    encoder = make_column_transformer((OneHotEncoder(sparse_output=False), ["city"]), remainder="passthrough")
    pipeline = make_pipeline(encoder, RandomForestClassifier(3, random_state=0)).fit(frame, target)
    expected = shap.TreeExplainer(pipeline[-1]).shap_values(encoder.transform(frame))
    model = treedump.load(pipeline)
    found = treedump.explain(model, frame)
    assert found.feature_names == ["city", "x"]
    assert_allclose(found.values, np.add.reduceat(expected, [0, 4], axis=1), atol=1e-12)
    assert_allclose(mean_abs_shap(model, frame, encoded=True), np.abs(expected).mean(axis=(0, 2)), atol=1e-12)


@pytest.mark.parametrize(("depth", "n_features"), [(40, 40), (300, 300), (2000, 7)])
def test_deep_trees_lose_no_precision(depth, n_features):
    model = chain(depth, n_features)
    rows = np.random.default_rng(1).normal(1, 1, (20, n_features))
    found = treedump.explain(model, rows)
    assert_allclose(found.values.sum(axis=1) + found.base_values, model.predict(rows), rtol=0, atol=1e-12)


def test_sixty_features_that_matter_only_together_share_equally():
    tree = 1.0
    for feature in range(60):
        tree = Split(feature, 0.0, 0.0, tree)
    model = with_covers(sketch([tree], Features(count=60)), [*0.5 ** np.arange(1, 61), 0.5**60])
    assert_allclose(treedump.explain(model, np.ones((1, 60))).values, (1 - 0.5**60) / 60, rtol=1e-12)


def test_a_tree_past_the_limit_is_refused():
    with pytest.raises(treedump.UnsupportedError, match="1,500 levels deep"):
        treedump.explain(chain(1500, 1500), np.zeros((1, 1500)))


def test_a_model_of_single_leaves_explains_nothing():
    found = treedump.explain(with_covers(sketch([2.0, 3.0])), np.zeros((2, 3)))
    assert not found.values.any()
    assert found.base_values.tolist() == [5]


def test_no_rows_give_no_values_and_no_mean():
    model = with_covers(sketch([Split(0, 0.0, 1.0, 2.0)]))
    assert treedump.explain(model, np.zeros((0, 3))).values.shape == (0, 3, 1)
    with pytest.raises(treedump.DataError, match="at least one row"):
        mean_abs_shap(model, np.zeros((0, 3)))


def test_results_do_not_depend_on_threads(monkeypatch):
    monkeypatch.setattr("treedump.engine.shap._WORK_PER_TASK", 1)
    model, rows = chain(30, 10), np.random.default_rng(0).normal(size=(5000, 10))
    results = []
    for count in ("1", "3"):
        monkeypatch.setenv("TREEDUMP_THREADS", count)
        results.append((treedump.explain(model, rows).values, mean_abs_shap(model, rows)))
    assert_array_equal(results[0][0], results[1][0])
    assert_array_equal(results[0][1], results[1][1])
    assert_allclose(results[0][1], np.abs(results[0][0]).mean(axis=(0, 2)), rtol=1e-12)


def test_recomputed_covers_come_from_all_the_rows_however_they_are_batched(tmp_path):
    model, table = example("credit.onnx"), pd.read_csv(EXAMPLES / "credit.csv")
    table = table.drop(columns="default")
    table[:100].to_parquet(tmp_path / "a.parquet")
    table[100:].to_parquet(tmp_path / "b.parquet")
    together = treedump.explain(model, table)
    assert f"recomputed from {len(table):,} rows" in together.notes[-1]
    assert_array_equal(treedump.explain(model, tmp_path).values, together.values)
    assert_array_equal(treedump.explain(model, table[:1], data=table).values, together.values[:1])
    assert_allclose(mean_abs_shap(model, tmp_path), np.abs(together.values).mean(axis=(0, 2)), rtol=1e-12)
    with pytest.raises(treedump.DataError, match="one row is too few"):
        treedump.explain(model, table[:1])


def test_what_is_not_a_sum_of_constant_leaves_is_refused_by_name():
    with pytest.raises(treedump.UnsupportedError, match="median"):
        treedump.explain(with_covers(sketch([1.0, 2.0], aggregation="median")), np.zeros((2, 3)))
    linear = case("lightgbm-3.3.5-reg-linear-*")
    with pytest.raises(treedump.UnsupportedError, match="linear"):
        treedump.explain(linear.load(), linear.rows)


def test_the_frame_keeps_features_whose_names_it_also_needs():
    model = with_covers(sketch([Split(0, 0.0, 1.0, 3.0)], Features(count=2, names=("row", "y"))), [1, 1])
    frame = treedump.explain(model, np.ones((1, 2))).to_frame()
    assert frame.to_dict("records") == [{"row_": 0, "output": "raw", "row": 1, "y": 0, "base_value": 2}]


def test_interactions_are_xgboosts(data):
    rows, target = data
    booster = xgboost.XGBClassifier(n_estimators=4).fit(rows, target).get_booster()
    expected = booster.predict(xgboost.DMatrix(rows), pred_interactions=True)[:, :, :-1, :-1]
    found = treedump.explain(treedump.load(booster), rows, interactions=True)
    assert_allclose(found.interactions.transpose(0, 3, 1, 2), expected, atol=1e-5)
    ranking = treedump.interactions(booster, by="shap", data=rows)
    sizes = 2 * np.triu(abs(expected).mean(axis=(0, 1)), 1)
    assert_allclose(ranking["shap"], np.sort(sizes[sizes > 0])[::-1], atol=1e-5)
    assert ranking.iloc[0, :2].tolist() == [f"f{one}" for one in divmod(sizes.argmax(), 8)]


def test_a_forest_of_two_classes_has_the_shap_packages_interactions(data):
    rows, target = data
    forest = RandomForestClassifier(3, random_state=0).fit(rows, target > 0)
    expected = shap.TreeExplainer(forest).shap_interaction_values(rows[:20])
    assert_allclose(treedump.explain(forest, rows[:20], interactions=True).interactions, expected, atol=1e-12)


def test_only_the_pairs_that_meet_are_held():
    tree = Split(3, 0.0, Split(70_000, 0.0, 0.0, 4.0), 0.0)
    model = with_covers(sketch([tree, Split(5, 0.0, 0.0, 1.0)], Features(count=100_000)))
    found = treedump.explain(model, np.ones((2, 100_000)), interactions=True)
    assert found.pairs.tolist() == [[3, 70_000]]
    assert found.pair_values.shape == (2, 1, 1)


def test_data_takes_the_place_of_the_files_covers():
    model = with_covers(sketch([Split(0, 0.0, 0.0, 4.0)]), [1, 1])
    found = treedump.explain(model, np.ones((1, 3)), data=np.array([[-1, 0, 0]] * 3 + [[1, 0, 0]]))
    assert (found.base_values.tolist(), found.values[0, 0, 0]) == ([1], pytest.approx(3))
    assert "in place of the file's" in found.notes[-1]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_importance_by_class_is_the_mean_size_for_each_class(data, n_classes):
    rows, target = data
    booster = xgboost.XGBClassifier(n_estimators=3).fit(rows, target % n_classes).get_booster()
    expected = abs(booster.predict(xgboost.DMatrix(rows), pred_contribs=True)[..., :-1]).mean(axis=0)
    found = treedump.class_importance(booster, "shap", data=rows)
    assert_allclose(found.T, np.broadcast_to(expected, (n_classes, 8)), atol=1e-5)
    assert found.attrs["unit"] == "log-odds"


@pytest.mark.parametrize("name", ["credit-xgboost.json", "credit-forest.pkl"])
def test_uncompiled_blocks_and_threads_that_share_the_plan_change_no_value(name, monkeypatch):
    rows = pd.read_csv(EXAMPLES / "credit.csv")[:150]
    expected = treedump.explain(EXAMPLES / name, rows, interactions=True)
    monkeypatch.setenv("TREEDUMP_THREADS", "3")
    monkeypatch.setattr("treedump.engine.shap_plan._NODES_PER_TASK", 200)
    assert_array_equal(treedump.explain(EXAMPLES / name, rows, interactions=True).values, expected.values)
    monkeypatch.setenv("TREEDUMP_COMPILE", "never")
    monkeypatch.setattr("treedump.engine.shap._UNCOMPILED_SCRATCH", 1)
    assert_allclose(treedump.explain(EXAMPLES / name, rows).values, expected.values, rtol=0, atol=1e-14)
    found = treedump.explain(EXAMPLES / name, rows, interactions=True)
    assert_allclose(found.pair_values, expected.pair_values, rtol=0, atol=1e-14)


def test_a_few_rows_shared_out_by_trees_get_the_same_bits_as_among_many(monkeypatch):
    monkeypatch.setattr("treedump.engine.shap._WORK_PER_GROUP", 1)
    model, rows = example("credit-lightgbm.txt"), pd.read_csv(EXAMPLES / "credit.csv")
    monkeypatch.setenv("TREEDUMP_THREADS", "1")
    among_many = treedump.explain(model, rows).values
    monkeypatch.setenv("TREEDUMP_THREADS", "3")
    assert_array_equal(treedump.explain(model, rows[:5]).values, among_many[:5])
