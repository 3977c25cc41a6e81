"""CatBoost's counter (CTR) splits, against CatBoost itself."""

import json
import pickle
from functools import cache

import catboost as cb
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import treedump
from tests.parsers.catboost.test_models import SMALL, saved
from tests.support.boosters import assert_refused, assert_scores
from treedump.rewrite.combine.members import Part, combine
from treedump.stored.write import encode

CATEGORICAL = ["town", "job", "sex", "plan"]
KINDS = [
    "Borders:TargetBorderCount=3:Prior=0.3:Prior=1",
    "Buckets:TargetBorderCount=2",
    "BinarizedTargetMeanValue:TargetBorderCount=3",
    "Counter:Prior=0.5",
]
SETTINGS = {
    "default": {"loss_function": "Logloss"},
    "classes": {"loss_function": "MultiClass"},
    "every kind": {"loss_function": "RMSE", "simple_ctr": KINDS, "combinations_ctr": KINDS},
    "depthwise, missing high": {"loss_function": "RMSE", "grow_policy": "Depthwise", "nan_mode": "Max"},
    "tables cut short": {"loss_function": "RMSE", "ctr_leaf_count_limit": 7, "nan_mode": "Max"},
}


def table(n, seed=0):
    """Rows, and a target that depends on pairs of their columns."""
    random = np.random.default_rng(seed)
    town, job, sex, plan = (random.integers(0, count, n) for count in (25, 6, 2, 4))
    age = np.where(random.random(n) < 0.1, np.nan, random.normal(40, 10, n))
    rows = pd.DataFrame({"age": age, "town": [f"Köln {one}" for one in town], "job": 10 * job})
    rows = rows.assign(
        noise=random.normal(size=n), sex=np.array(["f", "m"])[sex], plan=np.array([*"abcd"])[plan]
    )
    signal = town % 3 + 2 * ((job + plan) % 2) + 2 * ((age > 40) == (job < 3)) + 4 * (sex == plan % 2) + sex
    return rows, signal + random.normal(size=n) / 2


def fit(settings, n=500, seed=0):
    rows, target = table(n, seed)
    cuts = {"Logloss": [4], "MultiClass": [3, 5]}.get(settings["loss_function"])
    options = SMALL | {"iterations": 40, "depth": 4, "max_ctr_complexity": 3, "learning_rate": 0.3}
    model = cb.CatBoost(options | {"model_size_reg": 0} | settings)
    return model.fit(rows, np.digitize(target, cuts) if cuts else target, cat_features=CATEGORICAL)


@cache
def trained(name="default"):
    return fit(SETTINGS[name])


def hard_rows(reference):
    """New rows, with unseen labels, and with ages on and beside each border."""
    rows, _ = table(1500, seed=9)
    rows.loc[::11, "town"], rows.loc[::13, "job"], rows.loc[::17, "sex"] = "Atlantis", -5, "x"
    borders = np.array([one for one in reference.get_borders()[0] if abs(one) < 1e30], np.float32)
    above = np.nextafter(borders, np.float32(np.inf))
    halfway = (borders.astype(float) + above) / 2
    edges = np.concatenate([borders, above, halfway, np.nextafter(halfway, np.inf), [np.inf, -np.inf]])
    rows.loc[::2, "age"] = np.resize(edges, 750)
    return rows


def assert_same_margins(model, reference, rows):
    assert_scores(model.predict(rows, output="raw"), reference.predict(rows), 1e-12)


@pytest.mark.parametrize("name", SETTINGS)
def test_every_form_gives_catboosts_margins(name, tmp_path):
    reference, rows = trained(name), hard_rows(trained(name))
    stored = encode(treedump.load(reference))
    for source in (pickle.dumps(reference), saved(reference, tmp_path, "json"), stored):
        model = treedump.load(source)
        assert_same_margins(model, reference, rows)
        assert_same_margins(model, reference, rows[:1])
    change = treedump.importance(model, "prediction_change")["prediction_change"]
    np.testing.assert_allclose(change[rows.columns], reference.get_feature_importance(), atol=1e-6)


def test_the_models_have_every_kind_of_counter_and_of_element():
    (counters,) = treedump.load(trained("every kind")).features.derived
    assert {name.split()[0] for name in counters.names} == {kind.split(":")[0] for kind in KINDS}
    tables = [one for name in SETTINGS for one in treedump.load(trained(name)).features.derived[0].tables]
    kinds = {(test.is_equality, test.missing_passes) for one in tables for test in one.tests}
    assert kinds == {(False, False), (False, True), (True, False)}
    assert max(len(one.categories) for one in tables) > 1


def test_rows_in_several_blocks():
    rows = table(20_001, seed=5)[0]
    assert_same_margins(treedump.load(trained()), trained(), rows)
    assert treedump.load(trained()).predict(rows[:0]).shape == (0, 2)


def test_json_that_has_lost_a_table_is_not_scored(tmp_path):
    cuts = ["Borders:TargetBorderCount=1", "Borders:TargetBorderCount=4"]
    reference, rows = fit({"loss_function": "RMSE", "simple_ctr": cuts}), table(200)[0]
    assert_same_margins(treedump.load(reference), reference, rows)
    with pytest.raises(treedump.UnsupportedError, match="JSON keeps only one"):
        treedump.load(saved(reference, tmp_path, "json")).predict(rows)


def test_labels_that_only_a_combination_holds():
    reference = trained("tables cut short")
    model = treedump.load(reference)
    assert len(model.features.labels(1)) < 25
    assert_same_margins(model, reference, table(500)[0])


@pytest.mark.parametrize("policy", ["IntersectingCountersAverage", "LeaveMostDiversifiedTable"])
def test_a_sum_of_models(policy, tmp_path):
    parts = [fit({"loss_function": "Logloss", "iterations": 10}, 60, seed) for seed in (1, 2)]
    blend, rows = cb.sum_models(parts, [0.3, 0.7], policy), table(300)[0]
    for form in ("cbm", "json"):
        scores = treedump.load(saved(blend, tmp_path, form)).predict(rows)
        assert_scores(scores, blend.predict(rows, prediction_type="Probability"), 1e-12)


def test_a_shrunk_model_keeps_only_the_counters_that_it_reads():
    shrunk = trained().copy()
    shrunk.shrink(3)
    model = treedump.load(shrunk)
    assert set(range(model.features.count, model.features.total)) <= set(model.trees.used_features)
    assert_same_margins(model, shrunk, hard_rows(shrunk))


def test_a_blank_label_is_refused_as_catboost_refuses_it():
    with pytest.raises(treedump.DataError, match="town"):
        treedump.load(trained()).predict(table(5)[0].assign(town=None))


def test_tables_that_are_absent_or_damaged(tmp_path):
    assert_refused(saved(trained(), tmp_path, "cbm")[:-10], "a counter table.*cut short")
    document = json.loads(saved(trained(), tmp_path, "json"))
    assert_refused(json.dumps(document | {"ctr_data": {}}), "lacks the table of a counter")
    for one in document["ctr_data"].values():
        one["hash_map"] *= 2
    assert_refused(json.dumps(document), "keys are out of order, or repeat")
    one["hash_map"][0] = -1
    assert_refused(json.dumps(document), "not made of keys and their records")


def test_members_that_know_other_labels():
    rows, target = table(500)
    few = (rows.town < "Köln 2").to_numpy()
    options = SMALL | {"iterations": 30, "max_ctr_complexity": 2, "cat_features": CATEGORICAL}
    members = [
        cb.CatBoostRegressor(**options, one_hot_max_size=99).fit(rows[few], target[few]),
        cb.CatBoostRegressor(**options).fit(rows[~few][::-1], target[~few][::-1]),
        trained("tables cut short"),
    ]
    parts = [Part(str(at), treedump.load(member)) for at, member in enumerate(members)]
    for chosen in ([0, 1, 2], [0, 2]):
        model = combine([parts[at] for at in chosen], [], provenance=parts[0].model.provenance)
        expected = np.column_stack([members[at].predict(hard_rows(members[2])) for at in chosen])
        assert_scores(model.predict(hard_rows(members[2])), expected, 1e-12)


def test_behind_a_pipeline():
    rows, target = table(500)
    steps = ColumnTransformer([("scaled", StandardScaler(), ["age"])], remainder="passthrough")
    steps.set_params(verbose_feature_names_out=False).set_output(transform="pandas")
    options = SMALL | {"iterations": 30, "max_ctr_complexity": 3, "ctr_leaf_count_limit": 7}
    pipeline = make_pipeline(steps, cb.CatBoostRegressor(**options, cat_features=CATEGORICAL)).fit(
        rows, target
    )
    new_rows = table(500, seed=3)[0]
    assert_scores(treedump.load(pipeline).predict(new_rows), pipeline.predict(new_rows), 1e-12)


@pytest.mark.parametrize("name", ["default", "classes", "tables cut short"])
def test_shap_values_are_catboosts(name):
    rows = table(30, seed=4)[0]
    expected = trained(name).get_feature_importance(cb.Pool(rows, cat_features=CATEGORICAL), "ShapValues")
    expected = expected.reshape(len(rows), -1, rows.shape[1] + 1)[:, :, :-1].swapaxes(1, 2)
    np.testing.assert_allclose(treedump.explain(trained(name), rows).values, expected, atol=1e-8)
    sizes = treedump.importance(trained(name), "shap", data=rows)["shap"]
    np.testing.assert_allclose(sizes[rows.columns], abs(expected).mean(axis=(0, 2)), atol=1e-8)
