import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from tests.support.made import named, stumps
from treedump import DataError
from treedump.data.as_given import decode_rows
from treedump.data.dataset import Dataset
from treedump.data.targets import read_target
from treedump.schema import Categories, Features, Outputs

MODEL = stumps(named("age", "net income"), [30, 0.5])
UNNAMED = stumps(Features(count=2), [30, 0.5])
COLUMNS = {"net income": [1.0, None], "id": ["x", "y"], "age": [30, 31]}


def scores(model, rows):
    return model.predict(rows)[:, 0].tolist()


def labelled(labels, **rules):
    categories = {0: Categories(labels=labels, unseen=rules.pop("unseen", "other"))}
    return stumps(named("city", categories=categories, **rules), [None], sets=[[1]])


@pytest.mark.parametrize(
    "rows",
    [
        COLUMNS,
        pd.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS).convert_dtypes(),
        pd.DataFrame(COLUMNS).astype(object),
        pd.DataFrame(COLUMNS).rename(columns={"age": " AGE", "net income": "Net_Income"}),
        pa.table(COLUMNS),
        pl.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS).to_dict("records"),
        [[30, 1], [31, None]],
        np.array([[30, 1], [31, np.nan]], order="F"),
        np.ma.masked_equal([[30, 1], [31, 9]], 9),
        pd.DataFrame([[30, 1], [31, np.nan]]),
        sparse.csc_matrix([[30, 1], [31, 0]]),
    ],
    ids=lambda rows: type(rows).__name__,
)
def test_every_kind_of_table_gives_the_same_scores(rows):
    assert scores(MODEL, rows) == [2, 1]


@pytest.mark.parametrize(
    ("model", "rows", "message"),
    [
        (MODEL, {"age": [1]}, "lack the column 'net income'"),
        (
            MODEL,
            {"age": [1, "old"], "net income": [1, 1]},
            "2nd row of data., column 'age': 'old' is not a number",
        ),
        (MODEL, {"Age": [1], "AGE": [1], "net income": [1]}, "columns 1 and 2 could each be 'age'"),
        (MODEL, {"age": pd.to_datetime(["2020-01-01"]), "net income": [1]}, "is not a number"),
        (MODEL, sparse.csr_array([[1j, 1]]), "real numbers"),
        (MODEL, pl.LazyFrame(COLUMNS), "a LazyFrame cannot be read"),
        (MODEL, np.ones((1, 3)), "3 columns, but the model has 2"),
        (MODEL, np.ones((1, 2, 2)), "two dimensions"),
        (UNNAMED, {"a": [1], "b": [1], "c": [1]}, "matched by position"),
        (UNNAMED, {"f1": [1], "b": [1]}, "lack the column 'f0'"),
        (labelled(("a", "b"), unseen="error"), {"city": ["c"]}, "'c' is not a label"),
        (labelled(("a", "b")), {"city": [1]}, "looks like a code"),
        (labelled((1, 2), arrays_hold_codes=True), np.array([[2.0]]), "could be that label, or the code"),
        (
            stumps(named("a", "b", rejects_missing=np.ones(2, bool)), [0]),
            [[1, np.nan]],
            "'b': the value is missing",
        ),
        (stumps(named("a", rejects_infinity=np.ones(1, bool)), [0], "float32"), [[1e39]], "infinite"),
    ],
)
def test_rows_that_do_not_fit_are_refused_by_name(model, rows, message):
    with pytest.raises(DataError, match=message):
        model.predict(rows)


def test_an_unnamed_model_matches_by_position_without_the_target():
    assert scores(UNNAMED, Dataset(pd.DataFrame({"y": [5], "a": [31], "b": [0]}), "y")) == [1]
    assert scores(UNNAMED, pd.DataFrame({5: [31], 3: [0]})) == [1]
    assert scores(UNNAMED, {"f1": [0], "y": [5], "f0": [31]}) == [1]


@pytest.mark.parametrize("dtype", [object, "category", "string"])
def test_labels_are_matched_by_value(dtype):
    rows = pd.DataFrame({"city": pd.Series(["b", "new", None], dtype=dtype)})
    assert scores(labelled(("a", "b")), rows) == [0, 1, 0]
    assert scores(labelled(("a", "b"), unseen="missing"), rows) == [0, 0, 0]


def test_numbers_as_labels_are_not_codes():
    assert scores(labelled((10, 20)), {"city": [20.0, 10, 1]}) == [0, 1, 1]
    assert scores(labelled(("10", "20")), {"city": [20, 10]}) == [0, 1]


def test_a_bare_array_holds_codes_where_the_library_says_so():
    assert scores(labelled(("a", "b"), arrays_hold_codes=True), np.array([[1.0], [0]])) == [0, 1]


@pytest.mark.parametrize(
    ("rounding", "expected"),
    [("exact", [1, 1, 1]), ("floor", [1, 0, 1]), ("truncate", [0, 0, 1]), ("byte", [0, 0, 0])],
)
def test_rounding_of_codes(rounding, expected):
    model = stumps(named("code", categories={0: Categories(rounding=rounding)}), [None], sets=[[0]])
    rows = np.array([[-0.5], [0.5], [256]])
    assert scores(model, rows) == expected
    assert rows.tolist() == [[-0.5], [0.5], [256]]


def test_absent_sparse_entries_mean_what_the_library_says():
    rows = sparse.csr_array(([0.0], ([0], [0])), shape=(2, 1))
    assert scores(stumps(named("a"), [-1]), rows) == [1, 1]
    assert scores(stumps(named("a", sparse_is_missing=True), [-1]), rows) == [1, 0]


def test_a_million_sparse_features_stay_sparse():
    rows = sparse.csr_array(([1.0], ([4999], [0])), shape=(5000, 2**20))
    assert scores(stumps(Features(count=2**20), [0]), rows) == [0] * 4999 + [1]


def test_a_marker_means_missing():
    assert scores(stumps(named("a", missing_markers={0: (999, 999)}), [0]), [[999], [998]]) == [0, 1]


def test_decoded_rows_read_back_the_same():
    model = labelled(("a", "unseen"))
    rows = model.read_rows({"city": ["a", "unseen", "other", None]})
    np.testing.assert_array_equal(model.read_rows(decode_rows(rows, model.features)).values, rows.values)


def test_targets_become_class_positions():
    outputs = Outputs(base=np.zeros(1), classes=((5, 7),))
    data = pd.DataFrame({"Y": ["7.0", "5"]})
    assert read_target(Dataset(data, "y"), outputs).tolist() == [[1], [0]]
    with pytest.raises(DataError, match="6 is not a label that the model knows"):
        read_target(Dataset(data, [5, 6]), outputs)
    with pytest.raises(DataError, match="1 value, for 2 rows"):
        read_target(Dataset(data, [5]), outputs)


def test_a_list_of_series_is_matched_by_name():
    rows = [pd.Series({"net income": 1, "age": 30}), pd.Series({"age": 31, "net income": 0})]
    assert scores(MODEL, rows) == [2, 1]


@pytest.mark.parametrize("dtype", [object, pd.ArrowDtype(pa.list_(pa.int64()))])
def test_a_column_of_lists_is_refused(dtype):
    rows = pd.DataFrame({"city": pd.Series([[1], [2]], dtype=dtype)})
    for model in (labelled(("a", "b")), stumps(named("city"), [0])):
        with pytest.raises(DataError, match="column 'city'"):
            model.predict(rows)
