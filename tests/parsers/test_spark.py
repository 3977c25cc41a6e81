"""Spark ML's folders: what goes beyond the scores, which the corpus tests hold to Spark's own."""

import io
import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

import treedump
from tests.support.containers import as_zip
from tests.support.corpus import case, edited

BARE, MINMAX = case("spark-2.4.8-rf*"), case("spark*minmax*")


def with_metadata(fixture, stage, **changes):
    """Changes to the parameters of the stage whose folder matches, or to its class."""

    def change(files):
        name = next(name for name in files if re.search(f"{stage}[^/]*/?metadata/part", name))
        metadata = json.loads(files[name])
        metadata["class"] = changes.pop("kind", metadata["class"])
        metadata["paramMap"] |= changes
        files[name] = json.dumps(metadata)

    return edited(fixture, change)


def with_parts(make):
    """The bare forest, with its nodes in the tables that `make` makes of them."""

    def change(files):
        table = pq.read_table(
            io.BytesIO(files.pop(next(name for name in files if name.startswith("data/part"))))
        )
        for number, part in enumerate(make(table)):
            pq.write_table(part, stream := io.BytesIO())
            files[f"data/part-{number}.parquet"] = stream.getvalue()

    return edited(BARE, change)


def test_nodes_in_several_parts_and_any_order():
    def shuffled(table):
        table = table.take(np.random.default_rng(0).permutation(len(table)))
        return table[:9], table[9:]

    assert_array_equal(treedump.load(with_parts(shuffled)).predict(BARE.rows), BARE.load().predict(BARE.rows))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda table: [], "data of its RandomForestClassificationModel is missing"),
        (lambda table: [table[1:]], "some of its nodes are missing"),
        (lambda table: [table[:-1]], "child is"),
        (lambda table: [table.append_column("missingLeft", pa.array([True] * len(table)))], "'missingLeft'"),
        (lambda table: [table.set_column(0, "treeID", pa.array(["a"] * len(table)))], "column 'treeID'"),
    ],
)
def test_tables_that_are_refused(make, words):
    with pytest.raises(treedump.TreedumpError, match=words):
        treedump.load(with_parts(make))


@pytest.mark.parametrize(
    ("stage", "changes", "words"),
    [
        ("MinMax", {"kind": "org.apache.spark.ml.feature.PCAModel"}, "come from a PCAModel"),
        ("MinMax", {"kind": "com.example.MinMaxScalerModel"}, "com.example.MinMaxScalerModel may change"),
        ("MinMax", {"clip": True}, "unknown parameter 'clip'"),
        ("Assembler", {"inputCols": ["a", "vector"]}, "vector column whose size"),
    ],
)
def test_a_stage_that_cannot_be_replayed_stops_scoring_but_not_analysis(stage, changes, words):
    model = treedump.load(with_metadata(MINMAX, stage, **changes))
    assert treedump.importance(model, "impurity")["impurity"].sum() == pytest.approx(1)
    with pytest.raises(treedump.UnsupportedError, match=words):
        model.predict(MINMAX.rows)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"kind": "org.apache.spark.ml.regression.LinearRegressionModel"}, "Spark LinearRegressionModel"),
        ({"kind": "ml.dmlc.xgboost4j.scala.spark.XGBoostRegressionModel"}, "XGBoostRegressionModel"),
        ({"missingGoesLeft": True}, "unknown parameter 'missingGoesLeft'"),
        ({"thresholds": [0.5, 0.2, 0.3]}, "a threshold of 0 or more for each class"),
    ],
)
def test_models_that_are_refused(changes, words):
    with pytest.raises(treedump.TreedumpError, match=words):
        treedump.load(with_metadata(BARE, "^", **changes))


def test_a_threshold_of_zero_always_wins():
    assert (treedump.load(with_metadata(BARE, "^", thresholds=[1, 0])).predict(BARE.rows, "label") == 1).all()


def test_rows_that_spark_refuses_or_skips_have_no_score():
    for rule in ("error", "skip"):
        model = treedump.load(with_metadata(MINMAX, "Assembler", handleInvalid=rule))
        with pytest.raises(treedump.DataError, match="'a'"):
            model.predict(MINMAX.rows.assign(a=np.nan))


def test_a_blank_is_refused_where_the_type_of_its_column_would_decide():
    fixture = case("spark*impute-integers*")
    assert "Blanks in 'age' are refused" in fixture.load().provenance.notes[0]
    assert fixture.rows["c"].isna().any()
    with pytest.raises(treedump.DataError, match="'age'"):
        fixture.load().predict(fixture.rows.assign(age=np.nan))


def test_in_an_mlflow_folder():
    files = {"MLmodel": "flavors:\n  spark:\n    model_data: sparkml\n"}
    edited(MINMAX, lambda own: files.update({f"sparkml/{name}": content for name, content in own.items()}))
    assert_array_equal(treedump.load(as_zip(files)).predict(MINMAX.rows), MINMAX.load().predict(MINMAX.rows))


def test_a_value_beyond_the_outer_buckets_is_refused():
    fixture = case("spark*buckets*")
    model = fixture.load()
    for edge, beyond in ((0.0, -1e-9), (1.0, np.nextafter(1, 2))):
        assert np.isfinite(model.predict(fixture.rows.assign(u=edge))).all()
        with pytest.raises(treedump.DataError, match="'u'"):
            model.predict(fixture.rows.assign(u=beyond))
