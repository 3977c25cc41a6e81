"""A placeholder in a formula's record must not be read as a 0 or a blank."""

import struct
import zipfile

import pytest
import xlwt
from xlwt.CompoundDoc import XlsDoc

from tests.support.made import named, stumps
from treedump import DataError

MODEL = stumps(named("a", "b"), [0, 0])
EXCEL_BUILD = 191029


def xls(path, result=None, flags=0, excel_build=0):
    """A sheet whose last cell is a formula. xlwt leaves empty text as its result."""
    book = xlwt.Workbook()
    sheet = book.add_sheet("rows")
    for at, cell in enumerate(["a", "b", 1, xlwt.Formula("A2-1")]):
        sheet.write(*divmod(at, 2), cell)
    stream = book.get_biff_data()
    if result is not None:
        stream = stream.replace(b"\3\0\0\0\0\0\xff\xff\0\0", struct.pack("<dH", result, flags))
    if excel_build:  # The record takes the first 12 bytes of the one with the author's name.
        at = stream.index(struct.pack("<HH", 0x5C, 112))
        stream = (
            stream[:at] + struct.pack("<HHIIHH", 0x1C1, 8, 0x1C1, excel_build, 0x5C, 100) + stream[at + 16 :]
        )
    XlsDoc().save(str(path / "rows.xls"), stream)
    return path / "rows.xls"


def test_a_formula_in_a_column_that_is_not_read_does_no_harm(tmp_path):
    book = xlwt.Workbook()
    book.add_sheet("empty")
    sheet = book.add_sheet("rows")
    for at, cell in enumerate(["a", "b", "sum", 1, -1, xlwt.Formula("A2+B2")]):
        sheet.write(*divmod(at, 3), cell)
    book.save(str(tmp_path / "rows.xls"))
    assert MODEL.predict(tmp_path / "rows.xls") == MODEL.predict([[1, -1]])
    with pytest.raises(DataError, match="column 'sum'"):
        stumps(named("a", "sum"), [0, 0]).predict(tmp_path / "rows.xls")


def record(kind, body=b""):
    return (
        (bytes([kind]) if kind < 128 else bytes([kind % 128 + 128, kind // 128])) + bytes([len(body)]) + body
    )


def wide(text):
    return struct.pack("<I", len(text)) + text.encode("utf-16-le")


def xlsb(path, result=None, flags=0, excel_build=0):
    sheets = record(156, bytes(8) + wide("rId1") + wide("rows")) + record(144)
    book = record(131) + sheets + record(157, struct.pack("<I20xH", excel_build, flags // 2)) + record(132)
    stored = (8, wide("")) if result is None else (9, struct.pack("<d", result))
    rows = [[(6, wide("a")), (6, wide("b"))], [(5, struct.pack("<d", 1)), (stored[0], stored[1] + bytes(10))]]
    sheet = record(129) + record(148, struct.pack("<4I", 0, 1, 0, 1)) + record(145)
    for number, cells in enumerate(rows):
        sheet += record(0, struct.pack("<I13x", number))
        sheet += b"".join(
            record(kind, struct.pack("<I4x", at) + body) for at, (kind, body) in enumerate(cells)
        )
    links = '<Relationships><Relationship Id="rId1" Target="worksheets/sheet1.bin"/></Relationships>'
    with zipfile.ZipFile(path / "rows.xlsb", "w") as archive:
        archive.writestr("[Content_Types].xml", "<Types/>")
        archive.writestr("xl/workbook.bin", book)
        archive.writestr("xl/_rels/workbook.bin.rels", links)
        archive.writestr("xl/worksheets/sheet1.bin", sheet + record(146) + record(130))
    return path / "rows.xlsb"


@pytest.mark.parametrize("write", [xls, xlsb])
@pytest.mark.parametrize("stored", [(None, 0, 0), (0, 0, 0), (0, 2, EXCEL_BUILD)])
def test_a_result_that_may_be_a_placeholder_is_refused(tmp_path, write, stored):
    with pytest.raises(DataError, match="formula"):
        MODEL.read_rows(write(tmp_path, *stored))


@pytest.mark.parametrize("write", [xls, xlsb])
@pytest.mark.parametrize("stored", [(0, 0, EXCEL_BUILD), (2.5, 2, 0)])
def test_a_calculated_result_is_read(tmp_path, write, stored):
    assert MODEL.read_rows(write(tmp_path, *stored)).values.tolist() == [[1, stored[0]]]


@pytest.mark.parametrize("size", [8, 600, 2000])
def test_a_file_that_is_cut_short_gets_one_error(tmp_path, size):
    path = xls(tmp_path, 2.5)
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(DataError, match=r"rows\.xls: "):
        MODEL.read_rows(path)
