import dataclasses
import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import duckdb
import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import treedump
from tests.support.corpus import case, cases
from tests.support.ensembles_to_convert import ensemble
from treedump.schema import Blocker, Categories, limits, select_trees
from treedump.schema.derived import Derivation
from treedump.schema.output_steps import OutputStep
from treedump.stored import v2
from treedump.stored import write as native

STORED = Path(__file__).parent.parent / "fixtures" / "native"
# Each stored file, and the fixture that it was made from. Never write them again.
ORIGINS = {
    "v1-categories.parquet": "lightgbm-4.7.0-binary-unicode-cat-text",
    "v1-linear.parquet": "lightgbm-3.3.5-reg-linear-nan-text",
    "v1-pipeline.parquet": "sklearn-1.2.2-rf-binary-onehot-joblib",
    "v1-outliers.parquet": "sklearn-1.2.2-isolation-subspace-pickle4",
    "v1-scaler.parquet": "sklearn-1.0.2-rf-cancer-named-scaler-joblib",
    "v1-ties.parquet": "sklearn-0.24.2-gb-exponential-joblib-bz2",
    "v1-categories.onnx": "xgboost-3.2.0-binary-cat-nan-json",
    "v1-outliers.onnx": "sklearn-1.2.2-isolation-subspace-pickle4",
    "v1-ties.onnx": "sklearn-0.24.2-gb-exponential-joblib-bz2",
    "v2-counters.parquet": "catboost-1.2.10-reg-types-priors-counters-cbm",
    "v2-formulas.parquet": "everyday-sklearn-1.2.2-polynomial-selectxgb-gb-reg-joblib",
    "v2-transforms.parquet": "everyday-sklearn-1.5.2-power-quantile-kbins-nested-lgbm-binary-joblib",
    "v2-stack.parquet": "h2o-3.46.0.11-stack-binary-cat-mojo",
    "v2-final-model.parquet": "h2o-3.46.0.11-stack-binary-gbmfinal-mojo",
    "v2-surrogates.parquet": "r-rpart-4.1-class-surrogates-rds",
    "v2-thresholds.parquet": "spark-4.3.0-rf-multi-thresholds-pipeline-zip",
    "v2-columns.onnx": "sklearn-1.2.2-rf-binary-onehot-joblib",
}


def contents(value):
    """Every field, with the exact type of each label. Sets and linear models are listed by node."""
    if dataclasses.is_dataclass(value):
        fields = {part.name: getattr(value, part.name) for part in dataclasses.fields(value)}
        if fields.get("sets") is not None:
            fields |= {"sets": [value.set_of(node) for node in range(value.n_nodes)], "category_set": None}
        if (linear := fields.get("linear")) is not None:
            terms = [np.split(array, linear.offsets[1:-1]) for array in (linear.feature, linear.coefficient)]
            models = [*zip(linear.constant, *terms, strict=True), None]
            fields |= {"linear": [models[index] for index in value.linear_model], "linear_model": None}
        return contents(fields | {"source": None, "sha256": None})
    if isinstance(value, Mapping):
        return {key: contents(item) for key, item in value.items()}
    if isinstance(value, np.ndarray):
        return value.shape, np.where(np.isnan(value), np.nan, value.astype(np.float64)).tobytes()
    if isinstance(value, tuple | list):
        return [(isinstance(item, bool), isinstance(item, int), contents(item)) for item in value]
    return "NaN" if value != value else value


def holds(new, old):
    """The same JSON, but that objects may have gained fields."""
    return all(holds(new[key], item) for key, item in old.items()) if isinstance(old, dict) else new == old


def rewritten(edit_header=dict, edit_table=lambda table: table):
    file = pq.ParquetFile(pa.BufferReader(native.encode(ensemble(0))))
    header, sink = json.loads(file.metadata.metadata[b"treedump"]), pa.BufferOutputStream()
    edit_header(header)
    pq.write_table(edit_table(file.read()).replace_schema_metadata({"treedump": json.dumps(header)}), sink)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize("source", [one for one in cases() if "-ctr-" not in one.name], ids=str)
def test_nothing_is_lost(source):
    model = source.load()
    assert contents(treedump.load(native.encode(model))) == contents(model)


def kinds_of(base):
    found = {kind for child in base.__subclasses__() for kind in (child, *kinds_of(child))}
    return {kind for kind in found if kind.__module__.startswith("treedump.")}


@pytest.mark.parametrize("base", [OutputStep, Derivation])
def test_every_kind_of_step_and_derivation_can_be_stored(base):
    for kind in kinds_of(base):
        stored = {field.name for field in msgspec.structs.fields(getattr(v2, kind.__name__))}
        assert stored == {field.name for field in dataclasses.fields(kind)}, kind


def test_odd_labels_and_blocked_models_are_kept(tmp_path):
    model = ensemble(0)
    categories = {**model.features.categories, 4: Categories(labels=(True, 2, 3.0, "4"))}
    features = replace(model.features, categories=categories, missing_markers={1: (-np.inf, -1.0)})
    model = replace(model, features=features, blockers=(Blocker("score", "It is calibrated."),))
    assert contents(treedump.load(treedump.save(model, tmp_path / "model.parquet").path)) == contents(model)


@pytest.mark.parametrize(("name", "origin"), ORIGINS.items())
def test_stored_files_always_open(name, origin):
    source = case(origin)
    want = np.array(source.expected["output"])
    stored, original = treedump.load(STORED / name), source.load()
    np.testing.assert_allclose(stored.predict(source.rows)[:, -want.shape[1] :], want, rtol=1e-6)
    assert stored.predict(source.rows, "label").tolist() == original.predict(source.rows, "label").tolist()
    assert stored.outputs.decision == original.outputs.decision
    assert stored.feature_names == original.feature_names


@pytest.mark.parametrize("name", [name for name in ORIGINS if name.startswith("v1") and "parquet" in name])
def test_the_upgrade_from_version_1_loses_nothing(name):
    """Each field of the old file is found again, with its value, in the file that is written from it."""
    old = pq.ParquetFile(STORED / name)
    new = pq.ParquetFile(pa.BufferReader(native.encode(treedump.load(STORED / name))))
    assert new.read().select(old.schema_arrow.names).equals(old.read())
    before, after = (json.loads(file.metadata.metadata[b"treedump"]) for file in (old, new))
    for part in ("features", "training", "provenance"):
        for field in before[part].keys() - {"source", "sha256"}:
            assert holds(after[part][field], before[part][field]), field
    for field in ("base", "aggregation", "classes", "placeholder_classes"):
        assert after["outputs"][field] == before["outputs"][field]


def test_pandas_and_duckdb_query_the_nodes(tmp_path):
    model = case("xgboost-3.4.1-binary-nan-named-json").load()
    path = treedump.save(model, tmp_path / "model.parquet").path
    want = treedump.importance(model, "total_gain")["total_gain"]
    query = f"select feature_name, sum(gain) from '{path}' where feature >= 0 group by 1"
    assert dict(duckdb.sql(query).fetchall()) == pytest.approx(dict(want[want > 0]))
    assert dict(pd.read_parquet(path).groupby("feature_name")["gain"].sum()) == pytest.approx(
        dict(want[want > 0])
    )


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ({"edit_header": lambda header: header.update(version=3)}, "version 3 of the treedump format"),
        ({"edit_header": lambda header: header["outputs"].update(shift=1)}, "unknown field `shift`"),
        (
            {"edit_header": lambda header: header["features"]["categories"]["2"].update(a=1)},
            "unknown field `a`",
        ),
        (
            {
                "edit_header": lambda header: header["outputs"].update(
                    steps=[{"kind": "Link", "name": "cauchit"}]
                )
            },
            "cauchit",
        ),
        ({"edit_table": lambda table: table.append_column("slope", table["gain"])}, "unknown column 'slope'"),
        ({"edit_table": lambda table: table.drop_columns("threshold")}, "no column 'threshold'"),
        ({"edit_table": lambda table: table.sort_by("gain")}, "not in the order"),
        ({"edit_table": lambda table: table.slice(0, 2)}, "child is"),
    ],
)
def test_what_is_not_understood_is_refused(edits, message):
    with pytest.raises(treedump.TreedumpError, match=message):
        treedump.load(rewritten(**edits))


def test_a_field_that_an_older_file_lacks_takes_its_default():
    assert (
        treedump.load(rewritten(lambda header: header["features"].pop("zero_band"))).features.zero_band == 0
    )


def test_a_cut_file_and_a_table_of_data_are_named(tmp_path):
    with pytest.raises(treedump.ModelFileError, match="damaged"):
        treedump.load(native.encode(ensemble(0))[:-100])
    pd.DataFrame({"age": [30, 40]}).to_parquet(tmp_path / "rows.parquet")
    with pytest.raises(treedump.ModelFileError, match=r"a Parquet table of data \(2 rows\), not a model"):
        treedump.load(tmp_path / "rows.parquet")


def test_expansion_is_limited_but_never_for_our_own_files(monkeypatch):
    model = ensemble(0, kinds=["number"])
    model = replace(model, trees=select_trees(model.trees, np.zeros(500, dtype=int)))
    packed = native.encode(model)
    monkeypatch.setattr(limits, "EXPANSION_ALLOWANCE", 0)
    monkeypatch.setattr(limits, "EXPANSION_RATIO", 3)
    with pytest.raises(treedump.ModelFileError, match="would take"):
        treedump.load(packed)
    assert contents(treedump.load(native.encode(model))) == contents(model)
