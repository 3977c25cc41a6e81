"""A real cluster on loopback gives the answers of a single process."""

import os
import shutil
import signal
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import treedump
from tests.support.cli import run
from treedump.data.batches import map_batches
from treedump.data.cluster import connected

EXAMPLES = Path(__file__).parents[2] / "examples"
MODEL = EXAMPLES / "credit-lightgbm.txt"


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as local:
        yield local


@pytest.fixture(scope="module")
def loans():
    return pd.read_csv(EXAMPLES / "credit.csv")


@pytest.fixture
def folder(loans, tmp_path):
    dd.from_pandas(loans, npartitions=8).to_parquet(tmp_path / "loans", compute_kwargs={"scheduler": "sync"})
    return tmp_path / "loans"


def test_predictions_of_a_dask_frame_are_lazy(cluster, loans):
    model, frame = treedump.load(MODEL), dd.from_pandas(loans, npartitions=5)
    old = loans[loans.age > 68]
    broken = model.predict(frame.drop(columns="income"))
    with Client(cluster):
        assert_array_equal(model.predict(frame).compute(), model.predict(loans))
        labels = model.predict(frame[frame.age > 68], "label").compute()
        assert labels.label.to_dict() == dict(zip(old.index, model.predict(old, "label")[:, 0], strict=True))
        with pytest.raises(treedump.DataError, match="income"):
            broken.compute()


def test_explanations_of_partitions_are_those_of_the_whole_frame(cluster, loans):
    loans = loans.set_axis(loans.index * 3)
    frame, options = dd.from_pandas(loans, npartitions=3), {"output": "score", "interactions": True}
    with Client(cluster):
        found = treedump.explain(MODEL, frame, background=frame[frame.age > 60], **options)
        curve = treedump.partial_dependence(MODEL, "age", data=frame)
    expected = treedump.explain(MODEL, loans, background=loans[loans.age > 60], **options)
    assert_allclose(found.interactions, expected.interactions, atol=1e-12)
    assert found.reasons()["reason_1"].equals(expected.reasons()["reason_1"])
    assert_allclose(curve["1"], treedump.partial_dependence(MODEL, "age", data=loans)["1"])


@pytest.mark.parametrize("name", ["credit-lightgbm.txt", "credit.onnx"])
def test_importances_reduce_across_partitions(cluster, loans, name):
    model, types = treedump.load(EXAMPLES / name), ["cover", "gain", "shap", "permutation"]
    expected = treedump.importance(model, types, data=loans, target="default")
    with Client(cluster):
        found = treedump.importance(model, types, data=dd.from_pandas(loans, npartitions=5), target="default")
    assert_allclose(found, expected, rtol=1e-10)


@pytest.mark.parametrize("command", ["predict", "explain"])
def test_commands_run_on_a_scheduler(cluster, folder, command):
    alone = run(command, MODEL, EXAMPLES / "credit.csv")
    assert alone.code == 0
    assert run(command, MODEL, folder, "--scheduler", cluster.scheduler_address).out == alone.out


def test_a_folder_of_models_is_audited_on_a_scheduler(cluster, tmp_path):
    for name in ("credit-lightgbm.txt", "credit.onnx", "credit.csv"):
        shutil.copy(EXAMPLES / name, tmp_path)
    arguments = ("audit", tmp_path, "--format", "json")
    assert run(*arguments, "--scheduler", cluster.scheduler_address).json() == run(*arguments).json()


def score_and_die_once(model, marker, batch):
    if batch.origin.file.endswith("part.3.parquet") and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return model.predict(batch)


def test_a_worker_that_stops_midway_loses_nothing(cluster, folder, loans, tmp_path):
    model = treedump.load(MODEL)
    with connected(cluster.scheduler_address):
        scores = list(map_batches(partial(score_and_die_once, model, tmp_path / "died"), folder))
    assert (tmp_path / "died").exists()
    assert_array_equal(np.concatenate(scores), model.predict(loans))


def test_a_cluster_that_loses_its_last_worker_ends_the_work(folder, monkeypatch):
    monkeypatch.setattr("treedump.data.cluster._WAIT_SECONDS", 1)
    settings = {
        "n_workers": 1,
        "processes": False,
        "protocol": "tcp://",
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**settings) as local, connected(local.scheduler_address):
        local.sync(local.workers[0].close)
        with pytest.raises(treedump.UsageError, match="no workers"):
            treedump.load(MODEL).predict(folder)


def test_a_dask_frame_that_a_filter_empties_is_explained_as_any_empty_table(loans):
    frame = dd.from_pandas(loans, npartitions=3)
    found = treedump.explain(MODEL, frame[frame.age < 0])
    assert found.values.shape == (0, len(found.feature_names), 1)
    assert_array_equal(found.base_values, treedump.explain(MODEL, loans[:1]).base_values)
    with pytest.raises(treedump.DataError, match="no rows"):
        treedump.audit(MODEL, data=frame[frame.age < 0])
