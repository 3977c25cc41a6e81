"""One model as the libraries themselves save it in several formats."""

import json
import pickle
from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost

import treedump
from tests.support.corpus import cases
from treedump.schema import rebuild_trees


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(400, 3)).round(2), columns=["a", "b", "c"])
    target = (rows["a"] + rows["b"] * rows["c"] > 0).astype(int)
    return rows.mask(random.random(rows.shape) < 0.1), target


@pytest.fixture(scope="module")
def booster(table):
    settings = {"objective": "binary:logistic", "base_score": 0.3, "max_depth": 3, "nthread": 1}
    return xgboost.train(settings, xgboost.DMatrix(*table), 20)


def test_xgboost_formats(booster, tmp_path):
    booster.dump_model(tmp_path / "dump.txt")
    model = treedump.load(booster.save_raw("json"))
    for other in (booster.save_raw("ubj"), pickle.dumps(booster)):
        assert treedump.diff(model, treedump.load(other)).verdict == "same"
    for base_score, verdict in ((0.3, "same"), (0.5, "different")):
        dump = treedump.load(tmp_path / "dump.txt", objective="binary:logistic", base_score=base_score)
        assert treedump.diff(model, dump).verdict == verdict
    assert treedump.diff(model, treedump.load(tmp_path / "dump.txt")).verdict == "unknown"


def test_the_library_confirms_the_rows_for_a_threshold_moved_one_step(booster):
    saved = json.loads(booster.save_raw("json"))
    thresholds = saved["learner"]["gradient_booster"]["model"]["trees"][11]["split_conditions"]
    thresholds[1] = float(np.nextafter(np.float32(thresholds[1]), np.float32(np.inf)))
    moved = xgboost.Booster(model_file=bytearray(json.dumps(saved).encode()))
    result = treedump.diff(treedump.load(booster), treedump.load(moved))
    assert result.verdict == "different"
    rows = xgboost.DMatrix(pd.DataFrame(result.rows))
    assert (booster.predict(rows) != moved.predict(rows)).all()


def test_lightgbm_formats_and_a_converter_that_narrows_its_thresholds(table):
    onnxmltools = pytest.importorskip("onnxmltools", exc_type=ImportError)
    runtime = pytest.importorskip("onnxruntime")
    from onnxmltools.convert.common.data_types import FloatTensorType

    settings = {"objective": "regression", "verbose": -1, "num_threads": 1}
    trained = lightgbm.train(settings, lightgbm.Dataset(*table), 20)
    model = treedump.load(trained.model_to_string().encode())
    assert treedump.diff(model, treedump.load(json.dumps(trained.dump_model()).encode())).verdict == "same"

    graph = onnxmltools.convert_lightgbm(trained, initial_types=[("x", FloatTensorType([None, 3]))])
    result = treedump.diff(model, treedump.load(graph.SerializeToString()))
    assert result.verdict == "different"
    rows = pd.DataFrame(result.rows)
    served = runtime.InferenceSession(graph.SerializeToString()).run(None, {"x": rows.to_numpy(np.float32)})
    assert (abs(served[0].ravel() - trained.predict(rows)) > 1e-4).all()


@pytest.mark.parametrize(
    "case", cases("*-cat-*", "*-onehot-*", "*-linear-*", "*-marker-*", "*-modes-*"), ids=str
)
def test_a_file_is_its_own_model_until_leaves_change(case):
    model = case.load()
    assert treedump.diff(model, case.load()).verdict == "same"
    model = model.member_models[0]
    value = model.trees.value.copy()
    value[model.predictor.leaves(model.read_rows(case.rows))[:, -1], -1] += 0.01
    other = replace(model, trees=rebuild_trees(model.trees, value=value))
    result = treedump.diff(model, other)
    assert result.verdict == "different"
    assert (model.predict(result.rows) != other.predict(result.rows)).any(axis=1).all()
