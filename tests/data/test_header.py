"""Every row of a file gets one line of the result, or the file is refused with a way to settle the doubt."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tests.support.made import named, stumps
from treedump import DataError, DataFile, UsageError
from treedump.data.dataset import Dataset
from treedump.schema import Categories, Features

pytestmark = pytest.mark.filterwarnings("ignore:.*(by position|no header)")

ONE, PAIR = stumps(named("a"), [0]), stumps(named("a", "b"), [0, 0])
UNNAMED = stumps(Features(count=2), [0, 0])
GRADES = stumps(Features(count=2, categories=dict.fromkeys((0, 1), Categories(labels=("lo", "hi")))), [0, 0])


@pytest.fixture
def read(tmp_path):
    def read(content, model, **options):
        (tmp_path / "rows").write_bytes(content.encode())
        return model.read_rows(DataFile(tmp_path / "rows", **options)).values

    return read


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@given(values=st.lists(st.sampled_from([np.nan, 0.5, 2]), min_size=1, max_size=6))
def test_an_empty_line_is_a_blank_where_there_is_one_column(read, ending, values):
    lines = ["a", *("" if np.isnan(value) else str(value) for value in values)]
    assert_array_equal(read(ending.join(lines) + ending, ONE)[:, 0], values)


@pytest.mark.parametrize(
    ("model", "content", "expected"),
    [
        (UNNAMED, "0,1\n0.5,2.0\n", [[0.5, 2]]),
        (UNNAMED, ",0,1\n0,3,4\n1,5,6\n", [[3, 4], [5, 6]]),
        (UNNAMED, "Loans,\nx,y\n3,4\n", [[3, 4]]),
        (UNNAMED, "Loans\n4,3\n3,4\n", [[4, 3], [3, 4]]),
        (GRADES, "lo,hi\nhi,lo\n", [[0, 1], [1, 0]]),
        (GRADES, "size,kind\nhi,lo\n", [[1, 0]]),
        (stumps(named("400.5", "401.0"), [0, 0]), "401.0,400.5\n3,4\n", [[4, 3]]),
        (stumps(named("Unnamed: 0", "a"), [0, 0]), ",a\n3,4\n", [[3, 4]]),
        (stumps(named("", "a"), [0, 0]), ",a\n3,4\n", [[3, 4]]),
    ],
)
def test_a_first_line_is_what_the_names_or_the_columns_prove(read, model, content, expected):
    assert read(content, model).tolist() == expected


@pytest.mark.parametrize(
    ("model", "content"),
    [
        (UNNAMED, "0,1\n2,0\n"),
        (UNNAMED, "2023,2024\n2,0\n"),
        (GRADES, "new,hi\nhi,lo\n"),
        (GRADES, "new,old\nnew,lo\n"),
    ],
)
def test_any_other_first_line_needs_the_users_word(read, model, content):
    with pytest.raises(DataError, match="--header or --no-header"):
        read(content, model)
    assert [len(read(content, model, header=header)) for header in (True, False)] == [1, 2]


def test_without_a_header_a_named_model_takes_columns_in_its_order(read, tmp_path):
    with pytest.raises(DataError, match="--no-header"):
        read("7,3,4\n8,5,6\n", PAIR)
    rows = Dataset(DataFile(tmp_path / "rows", header=False), "0")
    assert PAIR.read_rows(rows).values.tolist() == [[3, 4], [5, 6]]


@pytest.mark.parametrize("model", [PAIR, UNNAMED])
def test_rows_above_a_header_are_not_taken_for_a_title(read, model):
    with pytest.raises(DataError, match="'1,2' looks like a row"):
        read("1,2\na,b\n3,4\n", model)


def test_a_separator_and_a_decimal_mark_can_be_given(read):
    assert read("a:b\n1.234:2\n", PAIR, separator=":", decimal=",").tolist() == [[1234, 2]]
    assert read("a;b\n1.234;2\n", PAIR, decimal=".").tolist() == [[1.234, 2]]
    assert read("a\n0,5\n", ONE, decimal=",").tolist() == [[0.5]]
    with pytest.raises(DataError, match=r"'0\.5' is not a number with a decimal comma"):
        read("a;b\n0.5;2\n", PAIR, decimal=",")
    with pytest.raises(DataError, match="line 2 has 2 cells"):
        read("a\n0,5\n", ONE)


@pytest.mark.parametrize("options", [{"separator": ";;"}, {"decimal": ";"}, {"header": 0}])
def test_a_senseless_option_is_refused(options):
    with pytest.raises(UsageError):
        DataFile("rows.csv", **options)


@pytest.mark.parametrize("block_bytes", [64, 2**20])
def test_neither_an_empty_row_nor_a_number_depends_on_its_block(read, monkeypatch, block_bytes):
    monkeypatch.setattr("treedump.data.delimited._BLOCK_BYTES", block_bytes)
    filler = "1;2\n" * 60
    found = read(f"a;b\n0,5;\n{filler};\n{filler};1.500\n", PAIR)
    assert_array_equal(found[[0, 61, -1]], [[0.5, np.nan], [np.nan, np.nan], [np.nan, 1500]])
    with pytest.warns(UserWarning, match="lines 63 and 64 were skipped"):
        assert len(read(f"a;b\n\n{filler};\n;\n{filler}", PAIR)) == 120


def test_an_inch_mark_opens_no_quote(read, monkeypatch):
    monkeypatch.setattr("treedump.data.delimited._BLOCK_BYTES", 64)
    monkeypatch.setattr("treedump.data.delimited._LONGEST_ROW", 200)
    assert len(read('a,b,item\n1,2,5" disk\n' + "1,2,x\n" * 200, PAIR)) == 201


@pytest.mark.parametrize("start", ["", "a,b\n" + "1,2\n" * 50, "a,b\n" + "1,2\n" * 50 + '"'])
def test_an_endless_row_is_refused_at_the_limit(read, monkeypatch, start):
    monkeypatch.setattr("treedump.data.delimited._BLOCK_BYTES", 64)
    monkeypatch.setattr("treedump.data.delimited._LONGEST_ROW", 200)
    with pytest.raises(DataError, match="a row is longer than"):
        read(start + "1," * 1000, PAIR)


def test_a_match_by_position_is_told(read):
    with pytest.warns(UserWarning, match="f0 is 'y' and f1 is 'x'"):
        read("y,x\n3,4\n", UNNAMED)
    with pytest.warns(UserWarning, match="f0 is 'y' and f1 is 'x'"):
        UNNAMED.predict(pd.DataFrame({"y": [3], "x": [4]}))


def test_a_folder_that_goes_by_position_needs_one_order(tmp_path):
    (tmp_path / "1.csv").write_text("a,b\n1,2\n")
    (tmp_path / "2.csv").write_text("b,a\n2,1\n")
    assert PAIR.read_rows(tmp_path).values.tolist() == [[1, 2], [1, 2]]
    with pytest.raises(DataError, match=r"2\.csv: its header differs"):
        UNNAMED.read_rows(tmp_path)


@pytest.mark.parametrize("names", [["f1", "f0"], ["f1", "y", "f0"], ["f1", "f2"]])
def test_placeholder_names_that_disagree_with_their_positions_are_refused(names):
    model = stumps(Features(count=2, complete=False), [0, 0])
    with pytest.raises(DataError, match=r"match differently|lack the column 'f0'"):
        model.predict(pd.DataFrame([range(len(names))], columns=names))


def test_the_levels_of_a_multiindex_are_joined_as_xgboost_joins_them():
    rows = pd.DataFrame([[3, 4]], columns=pd.MultiIndex.from_product([["price"], ["max", "mean"]]))
    assert stumps(named("price mean", "price max"), [0, 0]).read_rows(rows).values.tolist() == [[4, 3]]


@pytest.mark.parametrize("block_bytes", [16, 23, 2**20])
@given(notes=st.lists(st.text('",\n\rx', max_size=5), min_size=10, max_size=14), has_inch_mark=st.booleans())
def test_quoted_cells_never_change_the_number_of_rows(read, monkeypatch, block_bytes, notes, has_inch_mark):
    monkeypatch.setattr("treedump.data.delimited._BLOCK_BYTES", block_bytes)
    cells = ['5" disk' if has_inch_mark else "x", *('"' + note.replace('"', '""') + '"' for note in notes)]
    content = "a,note,b\n" + "".join(f"{row},{cell},1\n" for row, cell in enumerate(cells))
    assert read(content, PAIR)[:, 0].tolist() == list(range(len(cells)))
