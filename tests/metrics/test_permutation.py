import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse
from sklearn import inspection, metrics
from sklearn.ensemble import AdaBoostRegressor, RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import treedump
from tests.support.corpus import case
from tests.support.made import AWKWARD, model_of, random_trees
from tests.support.sketches import Split, sketch
from tests.support.statistics import EXAMPLES, example
from treedump import permutation_importance
from treedump.metrics.permutation.sum_scorer import SumScorer
from treedump.schema import Features, Outputs


def by_hand(score, metric, rows, groups, repeats=5, seed=0):
    """The baseline, and the metric's rise for each group and repeat, by scoring shuffled copies."""
    generator, baseline = np.random.default_rng(seed), metric(score(rows))
    rises = np.zeros((len(groups), repeats))
    for repeat in range(repeats):
        order = generator.permutation(len(rows))
        for position, group in enumerate(groups):
            shuffled = rows.copy()
            shuffled[:, group] = rows[order][:, group]
            rises[position, repeat] = metric(score(shuffled)) - baseline
    return baseline, rises


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(600, 3)), columns=["strong", "weak", "noise"]).assign(fixed=1.0)
    signal = 2 * frame.strong + frame.weak + random.normal(size=600)
    return frame.assign(answer=np.where(signal > 0, "yes", "no"))


@pytest.fixture(scope="module")
def forest(table):
    estimator = RandomForestClassifier(8, random_state=0)
    return estimator.fit(table.iloc[300:, :4], table.answer[300:])


@pytest.fixture(scope="module")
def model(forest):
    return treedump.load(forest)


@pytest.fixture(params=["walk", "prediction"])
def either_route(request, monkeypatch):
    """Which route is the quicker depends on sizes that no test can afford."""
    is_walk = request.param == "walk"
    monkeypatch.setattr(SumScorer, "_is_walk_quicker", lambda *_: is_walk)


@pytest.mark.usefixtures("either_route")
@given(
    seed=st.integers(0, 10**6),
    precision=st.sampled_from(["float32", "float64"]),
    width=st.sampled_from([1, 2]),
    aggregation=st.sampled_from(["sum", "sum", "mean", "median", "max"]),
    repeats=st.sampled_from([1, 2, 8, 9]),
)
def test_drops_are_those_of_scoring_shuffled_copies(seed, precision, width, aggregation, repeats):
    random = np.random.default_rng(seed)
    trees = random_trees(seed, precision, width=width, n_outputs=2)
    model = model_of(trees, Features(count=4), Outputs(base=np.arange(2.0), aggregation=aggregation))
    rows, target = random.choice([*AWKWARD, np.nan], (150, 4)), random.normal(size=(150, 2))
    groups = [[0], [1, 3], [2], [0, 1, 2]]
    found = permutation_importance(model, rows, target, metric="mae", features=groups, repeats=repeats)
    baseline, rises = by_hand(
        model.predict, lambda scores: np.abs(scores - target).mean(), rows, groups, repeats
    )
    assert found.index.tolist() == ["f0", "f1+f3", "f2", "f0+f1+f2"]
    assert_allclose(found["baseline"], baseline, atol=1e-12)
    assert_allclose(found["drop"], rises.mean(axis=1), atol=1e-12)
    assert_allclose(found["drop_std"], rises.std(axis=1), atol=1e-12)
    assert_allclose(found["change_rate"], rises.mean(axis=1) / baseline, atol=1e-12)


def test_drops_agree_with_scikit_learns(table, forest, model):
    rows, target = table.iloc[:300, :4], table.answer[:300]
    found = permutation_importance(model, table[:300], "answer", repeats=20)
    expected = inspection.permutation_importance(
        forest, rows, target, scoring="roc_auc", n_repeats=20, random_state=0
    )
    assert found.attrs["metric"] == "auc"
    assert_allclose(found["baseline"], metrics.roc_auc_score(target, forest.predict_proba(rows)[:, 1]))
    assert_allclose(found["drop"], expected.importances_mean, atol=0.025)


def test_the_baseline_keeps_the_ties_of_the_models_own_scores(table):
    rows = table.iloc[:, :4]
    forest = RandomForestClassifier(8, min_samples_leaf=3, random_state=0).fit(rows[300:], table.answer[300:])
    found = permutation_importance(treedump.load(forest), table, "answer", repeats=1)
    assert_allclose(found["baseline"], metrics.roc_auc_score(table.answer, forest.predict_proba(rows)[:, 1]))


def test_an_unused_feature_drops_by_exactly_nothing(table, model):
    for features in (None, ["fixed"]):
        found = permutation_importance(model, table, "answer", features=features).loc["fixed"]
        assert found.tolist()[1:] == [0, 0, 0]
        assert found["baseline"] > 0.9


@pytest.mark.usefixtures("either_route")
def test_rows_that_come_to_share_their_leaves_tie():
    """0.1 + 0.7 - 0.4 is not what 0.1 + 0.3 is, and AUC would take that last digit for skill."""
    trees = [Split(0, 0.0, 0.1 * step, 0.7 * step) for step in (1, 3, 7)] + [Split(1, 0.0, 0.3, 1.1)]
    model = sketch(trees, link="sigmoid", classes=((0, 1),))
    rows = np.random.default_rng(0).normal(size=(500, 3))
    target = (rows[:, 0] > 0).astype(int)
    _, rises = by_hand(model.predict, lambda scores: metrics.roc_auc_score(target, scores[:, 1]), rows, [[0]])
    assert permutation_importance(model, rows, target)["drop"]["x"] == pytest.approx(-rises.mean(), abs=1e-12)


def test_one_huge_leaf_does_not_blur_the_others():
    model = sketch([Split(0, 0.0, 0.001, 0.002), Split(1, 100.0, 0.003, 1e30)])
    rows = np.random.default_rng(0).normal(size=(100, 3))
    found = permutation_importance(model, rows, model.predict(rows), metric="mae")
    assert found["baseline"]["x"] == 0
    assert found["drop"]["x"] == pytest.approx(0.0005, rel=0.2)


def test_linear_leaves_and_medians_are_scored_in_full(table):
    linear = case("lightgbm-3.3.5-reg-linear-*")
    boosted = AdaBoostRegressor(n_estimators=5, random_state=0).fit(
        table.iloc[:, 1:4].to_numpy(), table.strong
    )
    for model, rows in ((linear.load(), linear.rows), (treedump.load(boosted), table.iloc[:, 1:4])):
        rows, target = rows.to_numpy(), np.linspace(0, 1, len(rows))[:, None]
        groups = [[one] for one in range(rows.shape[1])]
        _, rises = by_hand(model.predict, lambda s, y=target: np.sqrt(np.mean((s - y) ** 2)), rows, groups, 1)
        assert_allclose(
            permutation_importance(model, rows, target, repeats=1)["drop"], rises[:, 0], atol=1e-12
        )


@pytest.mark.parametrize("name", ["credit-xgboost.json", "credit-lightgbm.txt", "iris-forest.pkl"])
def test_every_route_gives_the_same_bits(name, monkeypatch):
    data, target = ("iris.csv", "species") if "iris" in name else ("credit.csv", "default")
    model, rows = example(name), pd.read_csv(EXAMPLES / data)[:200]
    found = []
    for is_walk, compiles in ((True, "always"), (False, "always"), (False, "never")):
        monkeypatch.setattr(SumScorer, "_is_walk_quicker", lambda *_, is_walk=is_walk: is_walk)
        monkeypatch.setenv("TREEDUMP_COMPILE", compiles)
        found.append(permutation_importance(model, rows, target, metric="log_loss", repeats=2))
    assert found[0]["drop"].max() > 0
    assert_frame_equal(found[0], found[1], check_exact=True)
    assert_frame_equal(found[0], found[2], check_exact=True)


@pytest.mark.usefixtures("either_route")
def test_neither_threads_nor_memory_nor_candidates_change_a_result(table, model, monkeypatch):
    monkeypatch.setenv("TREEDUMP_THREADS", "1")
    expected = permutation_importance(model, table, "answer")
    assert_frame_equal(
        permutation_importance(model, table, "answer", features="weak"), expected[1:2], check_exact=True
    )
    monkeypatch.setenv("TREEDUMP_THREADS", "3")
    monkeypatch.setattr("treedump.metrics.permutation.sum_scorer._CHANGES_AT_ONCE", 2500)
    monkeypatch.setattr("treedump.metrics.permutation.sum_scorer._COPIED_AT_ONCE", 1000)
    monkeypatch.setattr("treedump.engine.shuffle._PAIRS_PER_TASK", 1)
    assert_frame_equal(permutation_importance(model, table, "answer"), expected, check_exact=True)


def test_groups_have_names(table, model):
    named = permutation_importance(model, table, "answer", features={"both": ["strong", "WEAK"]})
    joined = permutation_importance(model, table, "answer", features=["strong+weak"])
    assert named["drop"]["both"] == joined["drop"]["strong+weak"] > 0.4


def test_a_function_gets_labels_and_its_direction_is_found(table, model):
    def cost(target, scores):
        return np.mean(np.where(target == "yes", 5 * scores[:, 0], scores[:, 1]))

    found = permutation_importance(model, table, "answer", metric=cost)
    gain = permutation_importance(model, table, "answer", metric=lambda y, s: -cost(y, s))
    told = permutation_importance(model, table, "answer", metric=cost, higher_is_better=True)
    assert found.attrs["notes"] == ["Lower cost is better."]
    assert found["drop"]["strong"] == gain["drop"]["strong"] == -told["drop"]["strong"] > 0
    with pytest.raises(treedump.UsageError, match="higher_is_better"):
        permutation_importance(model, table, "answer", metric=lambda y, s: 1.0)


@pytest.mark.parametrize(
    "metric", [lambda y, s: np.abs(y - s).mean(), lambda y, s: np.abs(y - s[:, 0]).mean()]
)
def test_a_function_may_take_a_lone_column_of_scores_either_way(metric):
    model, rows = sketch([Split(0, 0.0, 1.0, 2.0)]), np.random.default_rng(0).normal(size=(50, 3))
    expected = permutation_importance(model, rows, rows[:, 0], metric="mae")
    assert_frame_equal(permutation_importance(model, rows, rows[:, 0], metric=metric), expected)


@pytest.mark.parametrize(
    ("score", "metric"),
    [
        (lambda forest, rows: forest.predict_proba(rows), None),
        (lambda forest, rows: forest.predict_proba(rows)[:, 1], "log_loss"),
        (lambda forest, rows: forest.predict(rows), "accuracy"),
    ],
)
def test_a_callable_gives_what_its_model_does(table, forest, model, score, metric):
    found = permutation_importance(
        lambda rows: score(forest, rows), table, "answer", metric=metric, repeats=2
    )
    assert_frame_equal(found, permutation_importance(model, table, "answer", metric=metric, repeats=2))


def test_a_callable_gets_an_array_if_it_was_given_one(table):
    rows = table.iloc[:, :3].to_numpy()
    before, linear = rows.copy(), LogisticRegression().fit(rows, table.answer)
    found = permutation_importance(linear.decision_function, rows, table.answer)
    assert found["drop"].sort_values().index.tolist() == ["f2", "f1", "f0"]
    assert (rows == before).all()
    assert permutation_importance(lambda x: x[:, 0], rows, rows[:, 0]).attrs["metric"] == "rmse"


def test_a_sample_is_stated_and_is_the_same_from_any_source(table, model, tmp_path):
    import dask.dataframe as dd

    for start in range(0, 600, 100):
        table[start : start + 100].to_parquet(tmp_path / f"{start:03}.parquet")
    expected = permutation_importance(model, table, "answer", sample=120)
    assert expected.attrs["notes"] == ["Permutation used a random sample of 120 of the 600 rows."]
    for data, target in (
        (tmp_path, "answer"),
        (tmp_path, table.answer),
        (dd.from_pandas(table, 4), "answer"),
    ):
        assert_frame_equal(
            permutation_importance(model, data, target, sample=120), expected, check_exact=True
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "roc"}, "not a metric"),
        ({"repeats": 0}, "repeats must be"),
        ({"features": ["stronk"]}, "no feature 'stronk'"),
        ({"features": ["weak", "weak"]}, "twice"),
        ({"features": []}, "at least one"),
        ({"higher_is_better": False}, "only when the metric is a function"),
        ({"oob": True, "sample": 10}, "or a sample"),
        ({"metric": lambda y, s: s}, "one number"),
    ],
)
def test_a_senseless_argument_is_named(table, model, options, message):
    with pytest.raises(treedump.UsageError, match=message):
        permutation_importance(model, table, "answer", **options)


def test_a_metric_that_does_not_fit_is_refused(table, model):
    with pytest.raises(treedump.DataError, match="two classes"):
        permutation_importance(model, table[table.answer == "no"], "answer")
    regressor, rows = sketch([Split(0, 0.0, -1.0, 2.0)]), table.iloc[:, :3].to_numpy()
    with pytest.raises(treedump.DataError, match="600 classes"):
        permutation_importance(regressor, rows, table.weak, metric="auc")
    for metric in ("log_loss", "accuracy"):
        with pytest.raises(treedump.UsageError, match="probabilities"):
            permutation_importance(regressor, rows, (table.weak > 0) * 1, metric=metric)
    pair = replace(regressor, outputs=Outputs(base=np.zeros(2)))
    with pytest.raises(treedump.UnsupportedError, match="columns of scores"):
        permutation_importance(pair, rows, table.weak)


@pytest.mark.parametrize("metric", ["auc", "accuracy", "rmse"])
@pytest.mark.parametrize("form", ["csv", "semicolons", "partitioned"])
def test_a_callable_gets_a_files_numbers_as_numbers(tmp_path, metric, form):
    """As text, twelve classes would sort as 0, 1, 10, 11, 2 and so on."""
    answer = np.arange(12).repeat(5)
    frame = pd.DataFrame({"x": answer + 0.25, "city": ["a", "b", None] * 20, "answer": answer})
    path = tmp_path / "rows"
    if form == "partitioned":
        frame.to_parquet(path, partition_cols=["answer"])
    else:
        frame.to_csv(path, index=False, **({"sep": ";", "decimal": ","} if form == "semicolons" else {}))

    def score(rows):
        assert rows["city"].isna().sum() == 20
        return rows["x"] - 0.25 if metric == "rmse" else np.eye(12)[rows["x"].to_numpy().astype(int)]

    found = permutation_importance(score, path, "answer", metric=metric)
    assert found["baseline"]["x"] == (0 if metric == "rmse" else 1)
    assert_frame_equal(found, permutation_importance(score, frame, "answer", metric=metric))


def test_a_callable_is_not_given_a_number_that_could_be_read_two_ways(tmp_path):
    (tmp_path / "rows.csv").write_text("x;y\n1;1\n1,234;2\n")
    with pytest.raises(treedump.DataError, match=r"rows\.csv: row 1 .*, column 'x'.*thousands"):
        permutation_importance(lambda rows: rows["x"], tmp_path / "rows.csv", "y")


def test_blanks_in_unread_columns_of_a_sparse_matrix_change_nothing():
    model, rows = sketch([Split(2, 0.0, 1.0, 2.0)]), np.random.default_rng(0).normal(size=(5000, 3))
    rows[4500, :2] = np.nan
    expected = permutation_importance(model, rows, rows[:, 2])
    assert_frame_equal(permutation_importance(model, sparse.csr_array(rows), rows[:, 2]), expected)


def test_one_feature_may_be_a_numpy_integer(table, model):
    assert permutation_importance(model, table, "answer", features=np.int64(1)).index.tolist() == ["weak"]


def test_results_carry_the_models_notes(table, model):
    noted = replace(
        model, provenance=replace(model.provenance, source="m", notes=("Some rounds are unused.",))
    )
    for notes in (
        permutation_importance(noted, table, "answer").attrs["notes"],
        treedump.importance(noted, "permutation", data=table, target="answer").attrs["notes"],
        treedump.explain(noted, table).notes,
    ):
        assert notes.count("m: Some rounds are unused.") == 1


def test_few_rows_of_many_features_and_outputs_need_little_scratch_space():
    trees = random_trees(0, n_features=300, n_trees=40, most_splits=20, n_outputs=200)
    model = model_of(trees, Features(count=300), Outputs(base=np.zeros(200)))
    rows = np.random.default_rng(0).normal(size=(10, 300))
    permutation_importance(model, rows, model.predict(rows), features=0, repeats=1)  # Compiles.
    tracemalloc.start()
    permutation_importance(model, rows, model.predict(rows), repeats=1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(model.used_inputs) * 200 * 4096 > 150e6  # What one walk of all features would take.
    assert peak < 100e6
