"""A field of the wrong type, in a booster's pickle or in JSON that a file embeds, is refused by name."""

import json
import pickle

import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb

import treedump
from tests.support.boosters import TARGETS, X, assert_refused
from tests.support.corpus import case


@pytest.mark.parametrize(
    ("estimator", "attribute", "value"),
    [
        (xgb.XGBClassifier, "importance_type", np.arange(3)),
        (xgb.XGBClassifier, "missing", "none"),
        (xgb.XGBClassifier, "monotone_constraints", [None]),
        (lgb.LGBMClassifier, "importance_type", []),
        (lgb.LGBMClassifier, "pred_early_stop", np.arange(3)),
    ],
)
def test_an_attribute_of_a_wrapper(estimator, attribute, value):
    model = estimator(n_estimators=1, n_jobs=1).fit(X, TARGETS["binary"])
    setattr(model, attribute, value)
    assert_refused(pickle.dumps(model), f"'{attribute}' of its {estimator.__name__}")


@pytest.mark.parametrize(
    ("key", "value", "place"),
    [
        ("params", {"loss_function": {"type": ["RMSE"]}}, "loss_function.type"),
        ("params", {"tree_learner_options": {"monotone_constraints": "up"}}, "monotone_constraints"),
        ("class_params", {"class_to_label": [None]}, "class_to_label"),
        ("class_params", '{"class_names": ', "cut short"),
    ],
)
def test_the_information_of_a_catboost_model(key, value, place):
    document = json.loads(case("catboost-*-binary-onehot-json").path.read_bytes())
    document["model_info"][key] = value
    assert_refused(json.dumps(document), f"its '{key}'.*{place}")


def test_a_name_that_is_not_utf8_is_refused():
    named = case("catboost-*-diabetes-named-cbm")
    data, name = named.path.read_bytes(), named.load().features.name(2).encode()
    assert_refused(data.replace(name, b"\xff" + name[1:]), "not UTF-8")


@pytest.mark.parametrize("pattern", ["xgboost-1.6.2-*-ubj", "catboost-*-onehot-cbm"])
def test_a_binary_file_may_end_anywhere(pattern):
    data = case(pattern).path.read_bytes()
    for length in range(0, len(data) // 2, 37):
        with pytest.raises(treedump.ModelFileError):
            treedump.load(data[:length])


@pytest.mark.parametrize("line_end", [b"\r", b"\r\n"], ids=["CR", "CRLF"])
@pytest.mark.parametrize(
    "name", ["lightgbm-4.7.0-binary-cat-wide-nan-text", "xgboost-2.0.3-wine-dumptext-stats"]
)
def test_a_text_model_may_have_any_line_ends(name, line_end):
    found = case(name)
    model = treedump.load(found.path.read_bytes().replace(b"\n", line_end), **found.hints)
    assert (model.predict(found.rows) == found.load().predict(found.rows)).all()
