"""Every fixture gives the answers that the library version which wrote it gave."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import treedump
from tests.support.corpus import cases

# Counter splits are refused by name.
READABLE = [case for case in cases() if "-ctr-" not in case.name]


def as_the_library_gives(scores, width):
    """Some libraries give only the second class's score, or only the winning class."""
    if scores.shape[1] == width:
        return scores
    return scores[:, 1:] if scores.shape[1] == 2 else scores.argmax(axis=1, keepdims=True)


@pytest.mark.parametrize("case", READABLE, ids=str)
def test_scores(case):
    wanted = np.array(case.expected["output"], dtype=float)
    scores = as_the_library_gives(case.load().predict(case.rows), wanted.shape[1])
    assert_allclose(scores, wanted, rtol=2e-5, atol=2e-5)


@pytest.mark.parametrize("case", [case for case in READABLE if case.expected.get("raw")], ids=str)
def test_raw_outputs(case):
    model = case.load()
    raw = model.predict(case.rows, output="raw")
    if case.expected["library"] == "lightgbm" and model.outputs.aggregation == "mean":
        raw = raw * len(model.trees) / model.outputs.count  # LightGBM reports a forest's sum.
    assert_allclose(raw, case.expected["raw"], rtol=2e-5, atol=2e-5)


@pytest.mark.parametrize("case", [case for case in READABLE if case.expected["importance"]], ids=str)
def test_importances(case):
    # XGBoost counts the rounds after the best one too.
    model = case.load(trees="all" if case.expected["library"] == "xgboost" else "default")
    for name, values in case.expected["importance"].items():
        kind = name.replace("prediction_values_change", "prediction_change")
        wanted = np.array(values)
        is_by_input = case.name.startswith(("h2o", "spark", "pmml", "r-"))
        if (encoding := model.features.encoding) is not None and not is_by_input:
            wanted = np.bincount(encoding.feature, wanted, minlength=model.features.count)
        found = treedump.importance(model, kind)[kind].reindex(case.rows.columns, fill_value=0)
        assert_allclose(found, wanted, rtol=1e-4, atol=1e-4, err_msg=kind)


@pytest.mark.parametrize("case", READABLE, ids=str)
def test_nothing_foreign_is_reported(case):
    assert case.load().provenance.foreign_callables == ()


@pytest.mark.parametrize("case", [case for case in cases() if case.expected.get("labels")], ids=str)
def test_labels(case):
    found = case.load().predict(case.rows, output="label")[:, 0].tolist()
    for label, wanted in zip(found, case.expected["labels"], strict=True):
        assert wanted is None or str(label).removesuffix(".0") == str(wanted).removesuffix(
            ".0"
        )  # None is a tie.
