"""Every job takes a CatBoost model with counters, and speaks of the caller's columns and labels."""

import json

import catboost as cb
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import treedump
from tests.parsers.catboost.test_counters import CATEGORICAL, table, trained
from tests.parsers.catboost.test_models import saved
from treedump.metrics.label_texts import with_label_texts
from treedump.stored.write import encode

ROWS, TARGET = table(500)
IS_HIGH = (TARGET >= 4).astype(int)


def test_labels_that_the_rows_hold_are_spelled_out(tmp_path):
    ROWS.to_csv(tmp_path / "rows.csv", index=False)
    model = treedump.load(trained())
    assert "hash" in " ".join(treedump.rules(model, top=200)["rule"])
    for data in (ROWS, tmp_path / "rows.csv"):
        assert "hash" not in " ".join(treedump.rules(model, top=200, data=data)["rule"])
    named = with_label_texts(model, treedump.data.dataset.dataset_of(ROWS))
    assert set(named.features.categories[1].texts) == set(ROWS.town)
    assert np.array_equal(named.predict(ROWS), model.predict(ROWS))


def test_json_saved_with_its_pool_spells_them_itself(tmp_path):
    source = saved(trained(), tmp_path, "json", pool=cb.Pool(ROWS, cat_features=CATEGORICAL))
    for one in (source, encode(treedump.load(source))):
        assert "hash" not in " ".join(treedump.rules(one, top=200)["rule"])
        assert set(treedump.load(one).features.categories[1].texts) == set(ROWS.town)


def test_permutation_shuffles_a_column_with_its_counters():
    drops = treedump.permutation_importance(trained(), ROWS, IS_HIGH, metric="auc", repeats=20)["drop"]
    random = np.random.default_rng(0)
    for name in ("plan", "age"):
        shuffled = [ROWS.assign(**{name: random.permutation(ROWS[name])}) for _ in range(20)]
        baseline, *others = (roc_auc_score(IS_HIGH, trained().predict(rows)) for rows in [ROWS, *shuffled])
        assert drops[name] == pytest.approx(baseline - np.mean(others), abs=0.02)


def test_an_audit_finds_new_labels_and_no_drift_in_the_training_rows():
    assert not {"drift", "unseen-category"} & {
        one.check for one in treedump.audit(trained(), data=ROWS).findings
    }
    moved = ROWS.assign(town=ROWS.town.where(ROWS.index % 4 > 0, "Atlantis"))
    (finding,) = (
        one for one in treedump.audit(trained(), data=moved).findings if one.check == "unseen-category"
    )
    assert (finding.features, finding.details["rows"]) == (("town",), 125)
    assert finding.rows[0]["town"] == "Atlantis"
    assert finding.rows[0]["plan"] in "abcd"


def test_a_diff_sees_a_change_in_a_table(tmp_path):
    original = saved(trained(), tmp_path, "json")
    assert treedump.diff(trained(), original).verdict == "same"
    document = json.loads(original)
    for name, one in document["ctr_data"].items():
        if "Borders" in name:
            one["hash_map"][1::3], one["hash_map"][2::3] = one["hash_map"][2::3], one["hash_map"][1::3]
    assert treedump.diff(original, json.dumps(document).encode(), data=ROWS).verdict == "different"
