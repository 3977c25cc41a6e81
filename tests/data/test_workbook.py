import zipfile

import numpy as np
import openpyxl
import pytest
from numpy.testing import assert_array_equal

from tests.support.made import named, stumps
from treedump import DataError
from treedump.schema import Categories

MODEL = stumps(named("a", "k", categories={1: Categories(labels=("x",))}), [0, 0])


def saved(path, *rows, edit=(b"", b""), **cells):
    book = openpyxl.Workbook()
    for row in (["a", "k", "unread"], [1, "x", 1], *rows):
        book.active.append(row)
    for place, value in cells.items():
        book.active[place] = value
    book.save(path / "draft.xlsx")
    with zipfile.ZipFile(path / "draft.xlsx") as draft, zipfile.ZipFile(path / "rows.xlsx", "w") as edited:
        for name in draft.namelist():
            edited.writestr(
                name, draft.read(name).replace(b"<v></v>", b"<v />").replace(b"<v/>", b"<v />").replace(*edit)
            )
    return path / "rows.xlsx"


@pytest.mark.parametrize("column", [0, 1])
@pytest.mark.parametrize(
    ("cell", "message"), [("#DIV/0!", "spreadsheet's error"), ("=1+1", "no stored result")]
)
def test_an_error_or_an_uncalculated_formula_is_not_a_blank(tmp_path, column, cell, message):
    row = [cell, "x"] if column == 0 else [2, cell]
    with pytest.raises(DataError, match=f"row 1 .*, column '{'ak'[column]}': .*{message}"):
        MODEL.read_rows(saved(tmp_path, row))


def test_a_formula_counts_once_it_has_a_result(tmp_path):
    path = saved(tmp_path, ["=1+1", "x"], edit=(b"<v />", b"<v>2</v>"))
    assert MODEL.read_rows(path).values.tolist() == [[1, 0], [2, 0]]
    with pytest.raises(DataError, match="no stored result"):  # As XlsxWriter leaves it.
        MODEL.read_rows(saved(tmp_path, ["=1+1", "x"], edit=(b"<v />", b"<v>0</v>")))


def test_errors_in_an_unread_column_do_no_harm_and_not_available_is_missing(tmp_path):
    path = saved(tmp_path, ["#N/A", "x", "#REF!"], [3, "x", "=1+1"])
    assert_array_equal(MODEL.read_rows(path).values[:, 0], [1, np.nan, 3])


def test_an_empty_row_is_told_by_its_number(tmp_path):
    with pytest.warns(UserWarning, match="line 3 was skipped"):
        assert len(MODEL.read_rows(saved(tmp_path, [], [2, "x", 1]))) == 2


def test_a_stray_cell_is_named_before_room_is_made_for_it(tmp_path):
    with pytest.raises(DataError, match="row 1,048,576 and column 16,384"):
        MODEL.read_rows(saved(tmp_path, XFD1048576=1))


@pytest.mark.parametrize(("last", "stray"), [("A", "ZZ"), ("AB", "ZZ"), ("AB", "AAA"), ("ZA", "XFD")])
def test_a_stray_cell_above_the_last_row_is_found_too(tmp_path, last, stray):
    with pytest.raises(DataError, match="past the limit"):
        MODEL.read_rows(saved(tmp_path, **{f"{last}9000": 1, f"{stray}2": 1}))


@pytest.mark.parametrize(
    "edit", [(b"<sheets>", b"<sheets"), (b"sheet1.xml", b"sheet9.xml"), (b'r:id="rId1"', b"")]
)
def test_a_damaged_workbook_gets_one_error(tmp_path, edit):
    with pytest.raises(DataError, match=r"rows\.xlsx: it cannot be read as a workbook"):
        MODEL.read_rows(saved(tmp_path, edit=edit))


def open_document(path, first_cell, more_rows=""):
    def text(value):
        return f'<table:table-cell office:value-type="string"><text:p>{value}</text:p></table:table-cell>'

    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    rows = [text("a") + text("k"), (first_cell or text(1)) + text("x")]
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows) + more_rows.format(text(1))
    with zipfile.ZipFile(path / "rows.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        sheet = f'<table:table table:name="S">{table}</table:table>'
        archive.writestr(
            "content.xml", f"<office:document-content {spaces}>{sheet}</office:document-content>"
        )
    return path / "rows.ods"


def test_an_open_document_workbook_has_the_same_guards(tmp_path):
    gap = '<table:table-row table:number-rows-repeated="1040000"><table:table-cell/></table:table-row>'
    assert MODEL.read_rows(open_document(tmp_path, None, gap)).values.tolist() == [[1, 0]]
    with pytest.raises(DataError, match="no stored result"):
        MODEL.read_rows(open_document(tmp_path, '<table:table-cell table:formula="of:=1+1"/>'))
    with pytest.raises(DataError, match="row 1,040,003"):
        MODEL.read_rows(open_document(tmp_path, None, gap + "<table:table-row>{}</table:table-row>"))
