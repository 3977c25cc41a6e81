import bz2
import gzip
import io
import lzma
import zipfile
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tests.support.made import named, stumps
from treedump import DataError
from treedump.data.dataset import Dataset
from treedump.schema import Categories, Features

pytestmark = pytest.mark.filterwarnings("ignore:.*(by position|no header)")

MODEL = stumps(named("age", "income", "city", categories={2: Categories(labels=("NA", "007"))}), [30, 1, 0])
CLEAN = "age,income,city\n30,1234.5,NA\n31,,007\n"
EXPECTED = [[30, 1234.5, 0], [31, np.nan, 1]]


def read(tmp_path, content, model=MODEL):
    path = tmp_path / "rows.dat"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return model.read_rows(path).values


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",,\n"),
        "age,income,city\n30,1234.5,NA,\n31,,007,\n",
        CLEAN.replace("\n", "\n\n,,\n  \n"),
        CLEAN.replace(",,", ",#N/A,"),
        CLEAN.replace("1234.5", '"1,234.5"'),
        CLEAN.replace("1234.5", '"1234,5"'),
        CLEAN.replace("1234.5", "+1.2345E3"),
        "\ufeff" + CLEAN,
        "Loans\n\n" + CLEAN,
        "Loans,,\n,,\n" + CLEAN,
        "Loans, first quarter\n" + CLEAN,
        "Report:,Loans,\n" + CLEAN,
        "Loans,first quarter,2024\n\n" + CLEAN,
        "# Loans, by age, income\n# Draft\n" + CLEAN,
        ",,age,income,city\n7,0,30,1234.5,NA\n7,1,31,,007\n",
        "sep=;\nage;income;city\n30;1234,5;NA\n31;;007\n",
        "age;income;city\n30;1.234,5;NA\n31;NA;007\n",
        "age;income;city\n30,0;1\u00a0234,5;NA\n31,0;;007\n",
        ",age,income,city\n0,30,1234.5,NA\n1,31,,007\n",
        '"age","income","city"\n"1",30,1234.5,"NA"\n"2",31,NA,"007"\n',
        'City , AGE,note,Income\nNA,30,"two\nlines; and more",1234.5\n007,31,,\n',
        gzip.compress(CLEAN.encode()),
        bz2.compress(CLEAN.encode()),
        lzma.compress(CLEAN.encode()),
    ],
    ids=lambda content: ascii(content)[:50] if isinstance(content, str) else "compressed",
)
@pytest.mark.filterwarnings("ignore:.*skipped")
def test_a_file_as_people_save_it_gives_the_clean_rows(tmp_path, content):
    assert_array_equal(read(tmp_path, content), EXPECTED)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("age,income,city\n", "no rows"),
        (CLEAN.replace("31", "old"), "2nd row of data., column 'age': 'old' is not a number"),
        (CLEAN.replace("1234.5", "12%"), "'12%' is not a number"),
        (CLEAN.replace("1234.5", '"1,234"'), "decimal mark or a thousands mark"),
        ("age;income;city\n30;1.234;NA\n", "decimal mark or a thousands mark"),
        (CLEAN + "32,1\n", "line 4 has 2 cells, but the table has 3"),
        (CLEAN.replace("NA", '"NA'), "a quote on line 2 is never closed"),
        (CLEAN.replace("city", "town"), "lack the column 'city'"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (gzip.compress(CLEAN.encode())[:-9], "ended before"),
        (b"PAR1 cut short", "Parquet"),
    ],
    ids=range(12),
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, content, message):
    with pytest.raises(DataError, match=rf"rows\.dat: .*{message}"):
        read(tmp_path, content)


def test_a_label_in_another_case_is_not_taken_for_a_new_category(tmp_path):
    model = stumps(named("city", categories={0: Categories(labels=("Oslo",))}), [0])
    with pytest.raises(DataError, match="knows 'Oslo'"):
        read(tmp_path, "city\noslo\n", model)


@pytest.mark.parametrize("header", ["", "a,b\n", "f0,f1\n"])
def test_no_row_is_lost_or_gained_for_an_unnamed_model(tmp_path, header):
    assert read(tmp_path, header + "0.5,2\n3,4\n", stumps(Features(count=2), [0, 0])).tolist() == [
        [0.5, 2],
        [3, 4],
    ]


def test_a_first_line_that_may_be_a_header_or_a_row_is_refused(tmp_path):
    with pytest.raises(DataError, match="--header or --no-header"):
        read(tmp_path, "5,8\n3,4\n", stumps(Features(count=2), [0, 0]))


@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=8), st.sampled_from(".,"))
def test_numbers_are_parsed_exactly(tmp_path, numbers, mark):
    lines = "".join(f"{number!r};0.5\n" for number in numbers).replace(".", mark)
    assert read(tmp_path, "a;b\n" + lines, stumps(named("a", "b"), [0, 0]))[:, 0].tolist() == numbers


def test_parquet_excel_and_zip(tmp_path):
    frame = pd.DataFrame({"age": [30, 31], "income": [1234.5, None], "city": ["NA", "007"]}, index=[7, 3])
    frame.to_parquet(tmp_path / "a")
    with pd.ExcelWriter(tmp_path / "b.xlsx") as writer:
        frame.to_excel(writer, startrow=2)
        writer.sheets["Sheet1"]["A1"] = "Loans"
    with zipfile.ZipFile(tmp_path / "c", "w") as archive:
        archive.writestr("rows.csv", CLEAN)
    for name in ("a", "b.xlsx", "c"):
        assert_array_equal(MODEL.read_rows(tmp_path / name).values, EXPECTED)


def test_a_folder_is_read_in_natural_order_with_its_partition_columns(tmp_path):
    for age in (10, 9):
        (tmp_path / f"age={age}").mkdir()
        pd.DataFrame({"income": [1.0], "city": ["007"]}).to_parquet(tmp_path / f"age={age}" / "part.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert MODEL.read_rows(tmp_path).values.tolist() == [[9, 1, 1], [10, 1, 1]]


def test_an_error_in_a_late_batch_counts_rows_from_the_top(tmp_path):
    (tmp_path / "rows.csv").write_text("age,income,city\n" + "30,1234.5000000,NA\n" * 300_000 + "x,1,NA\n")
    with pytest.raises(DataError, match=r"row 300000 .*, column 'age'"):
        MODEL.predict(tmp_path / "rows.csv")


@pytest.mark.parametrize("block_bytes", range(50, 90, 3))
def test_a_block_never_ends_inside_a_quoted_cell(tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr("treedump.data.delimited._BLOCK_BYTES", block_bytes)
    rows = '30,1234.5,NA,"a ""b""\r\nc"\r\n31,,007,\r\n' * 5
    assert_array_equal(read(tmp_path, "age,income,city,note\r\n" + rows), EXPECTED * 5)


def test_an_empty_row_is_data_where_every_column_has_gaps(tmp_path):
    model = stumps(named("a", "b"), [0, 0])
    assert_array_equal(read(tmp_path, "a,b\n1,\n,\n,2\n", model), [[1, np.nan], [np.nan] * 2, [np.nan, 2]])
    with pytest.warns(UserWarning, match="skipped"):
        assert_array_equal(read(tmp_path, "a,b\n1,\n,\n3,2\n", model), [[1, np.nan], [3, 2]])


PAIR = stumps(named("a", "b"), [0, 0])
UNNAMED_PAIR = stumps(Features(count=2), [0, 0])


@pytest.mark.parametrize(
    "content",
    [
        "a\tb\n" + "1\t2\n" * 300 + "1\t0,5\n1\t2,250\n",
        "a;b\n" + "1;2\n" * 300 + "1;0,5\n1;2,250\n",
        "a;b;version\n1;0,5;1.5\n1;2,250;1.5\n",
        'a,b,ids\n1,2.250,"1,2"\n',
        "a\tb\n0.5\t12,50\n1\t2,250\n",
    ],
    ids=range(5),
)
def test_a_column_settles_its_own_decimal_mark(tmp_path, content):
    assert read(tmp_path, content, PAIR)[-1].tolist() == [1, 2.25]


@pytest.mark.parametrize(
    "content",
    [
        "a;b;version\n1;2,250;1.5\n",
        "a;b;month\n1;2.250;03.2024\n",
        "a\tb\n" + "1\t2\n" * 300 + "1\t2,250\n",
        "a\tb\n1\t2.250\n",
    ],
    ids=range(4),
)
def test_a_number_is_not_made_a_thousand_times_larger_on_weak_evidence(tmp_path, content):
    with pytest.raises(DataError, match="decimal mark or a thousands mark"):
        read(tmp_path, content, PAIR)


@pytest.mark.parametrize("content", ["a;b\n0,5;1.000\n", 'a,b\n0.5,"1,000"\n'])
def test_a_thousands_mark_in_a_number_and_in_a_label(tmp_path, content):
    assert read(tmp_path, content, PAIR).tolist() == [[0.5, 1000]]
    model = stumps(named("a", "b", categories={1: Categories(labels=(1, 1000))}), [0, 0])
    assert read(tmp_path, content, model).tolist() == [[0.5, 1]]


@pytest.mark.parametrize("first", ["True,False", "NA,NA", "1.5,NA"])
def test_a_first_row_of_words_for_values_is_not_lost(tmp_path, first):
    assert len(read(tmp_path, first + "\n3,4\n", UNNAMED_PAIR)) == 2


@pytest.mark.parametrize("index", [None, "index", "id"])
def test_an_index_is_never_taken_for_a_feature(tmp_path, index):
    frame = pd.DataFrame({"a": [1.5, 2.5]}, index=pd.Index([7, 3], name=index))
    (frame.to_parquet if index == "id" else frame.to_csv)(tmp_path / "rows")
    for features in (named("a"), Features(count=1)):
        assert stumps(features, [0]).read_rows(tmp_path / "rows").values.tolist() == [[1.5], [2.5]]
    with pytest.raises(DataError, match="matched by position"):
        UNNAMED_PAIR.read_rows(tmp_path / "rows")


@pytest.mark.parametrize(
    ("cell", "label"),
    [(2**53 + 1, 2**53 + 1), (b"x", "x"), (Decimal("1.10"), 1.1), (date(2020, 1, 2), "2020-01-02")],
)
def test_labels_in_the_types_of_a_database(tmp_path, cell, label):
    table = pa.table({"a": [cell, None]})
    pq.write_table(table, tmp_path / "rows")
    model = stumps(named("a", categories={0: Categories(labels=(label,))}), [0])
    for rows in (table, tmp_path / "rows"):
        assert_array_equal(model.read_rows(rows).values, [[0], [np.nan]])


def test_a_folder_may_have_a_file_that_proves_no_decimal_mark(tmp_path):
    (tmp_path / "1.csv").write_text("a,b\n0.5,1\n")
    (tmp_path / "2.csv").write_text("a,b\n1,2.125\n")
    assert PAIR.read_rows(tmp_path).values.tolist() == [[0.5, 1], [1, 2.125]]


def test_a_partition_key_is_decoded_like_its_value(tmp_path):
    pd.DataFrame({"x": [0.5], "store id": ["a/b"]}).to_parquet(tmp_path / "rows", partition_cols=["store id"])
    model = stumps(named("x", "store id", categories={1: Categories(labels=("c", "a/b"))}), [0, 0])
    assert model.read_rows(tmp_path / "rows").values.tolist() == [[0.5, 1]]


def test_a_files_batches_are_sized_by_their_result(tmp_path):
    (tmp_path / "rows.csv").write_text("a,b\n" + "1,2\n" * 9 + "x,2\n")
    assert list(PAIR.map_batches(lambda batch: len(batch.rows), tmp_path / "rows.csv", 2**20)) == [4, 4, 2]
    with pytest.raises(DataError, match=r"row 9 .*, column 'a'"):
        list(PAIR.map_batches(PAIR.predict, tmp_path / "rows.csv", 2**20))


@pytest.mark.parametrize("kind", ["csv", "csv.zip", "csv.gz", "parquet", "xlsx"])
@pytest.mark.filterwarnings("ignore")
def test_a_damaged_file_is_read_or_refused_and_never_crashes(tmp_path, kind):
    frame, path = pd.read_csv(io.StringIO(CLEAN), dtype={"city": "category"}), tmp_path / f"rows.{kind}"
    {"parquet": frame.to_parquet, "xlsx": frame.to_excel}.get(kind, frame.to_csv)(path)
    content, random, n_refused = path.read_bytes(), np.random.default_rng(0), 0
    for _ in range(60):
        damaged = bytearray(content)
        damaged[random.integers(len(content))] = random.integers(256)
        try:
            read(tmp_path, damaged)
        except DataError:
            n_refused += 1
    assert n_refused


def test_a_frame_is_cut_too_and_its_targets_stay_names():
    data = Dataset(pd.DataFrame(np.ones((6, 4)), columns=list("abyz")), ["y", "z"])
    found = PAIR.map_batches(lambda batch: (len(batch.rows), batch.target_names), data, 2**20)
    assert list(found) == [(4, ["y", "z"]), (2, ["y", "z"])]


def test_codes_that_were_saved_with_a_category_type_stay_codes(tmp_path):
    pd.DataFrame({"a": pd.Categorical([2, 0], [0, 1, 2])}).to_parquet(tmp_path / "rows")
    model = stumps(named("a", categories={0: Categories()}), [0])
    assert model.read_rows(tmp_path / "rows").values.tolist() == [[2], [0]]


def test_a_partition_key_has_no_position(tmp_path):
    pd.DataFrame({"store": [1], "x": [0.5]}).to_parquet(tmp_path / "rows", partition_cols=["store"])
    with pytest.raises(DataError, match="matched by position"):
        UNNAMED_PAIR.read_rows(tmp_path / "rows")
