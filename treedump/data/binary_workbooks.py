"""Find formulas that were never calculated in Excel's binary formats, .xls and .xlsb.

A formula's record always has room for a result, so programs that cannot calculate put 0 or empty text there.
Such a result is trusted only if the file says that a spreadsheet calculated it, as Excel and LibreOffice do.
The records are those of Microsoft's [MS-XLS] and [MS-XLSB].
"""

import re
import struct
import zipfile
from collections.abc import Iterator
from pathlib import Path

import olefile

from treedump.errors import DataError

XLS_START = b"\xd0\xcf\x11\xe0"
_XLS_FORMULA, _XLS_SHEET, _XLS_RECALC_ID = 0x0006, 0x0085, 0x01C1
_XLS_PLACEHOLDER = re.compile(rb"\0{8}|\x03.{5}\xff\xff", re.DOTALL)
"""The number 0, or empty text."""
_XLS_CALCULATE_ON_LOAD = 0b10

_XLSB_TEXT_FORMULA, _XLSB_NUMBER_FORMULA, _XLSB_CALCULATION = 8, 9, 157
_XLSB_PLACEHOLDERS = {_XLSB_TEXT_FORMULA: bytes(4), _XLSB_NUMBER_FORMULA: bytes(8)}
"""A text's length of 0, and the number 0."""
_XLSB_RESULT_AT = 8
_XLSB_CALCULATE_ON_LOAD = 0b1

_REFUSAL = (
    "it has a formula whose stored result is 0 or empty, and may never have been calculated. "
    "Recalculate the workbook in a spreadsheet, and save it as .xlsx or CSV."
)


def uncalculated_in_xls(path: Path) -> list[list[tuple[int, int]]]:
    """For each sheet in order, the row and column of each formula whose result may be a placeholder."""
    with olefile.OleFileIO(str(path)) as container:
        name = next((name for name in ("Workbook", "Book") if container.exists(name)), None)
        stream = container.openstream(name).read() if name else b""
    excel_build = 0
    sheets: dict[int, list[tuple[int, int]]] = {}  # By where each starts in the stream.
    places: list[tuple[int, int]] = []
    for start, kind, body in _xls_records(stream):
        places = sheets.get(start, places)
        if kind == _XLS_SHEET:
            sheets[struct.unpack_from("<I", body)[0]] = []
        elif kind == _XLS_RECALC_ID:  # It comes before any sheet's cells.
            (excel_build,) = struct.unpack_from("<4xI", body)
        elif kind == _XLS_FORMULA:
            row, column, result, flags = struct.unpack_from("<HH2x8sH", body)
            if _XLS_PLACEHOLDER.match(result) and (not excel_build or flags & _XLS_CALCULATE_ON_LOAD):
                places.append((row, column))
    return list(sheets.values())


def check_xlsb(archive: zipfile.ZipFile) -> None:
    """Refuse an .xlsb file in which a formula may have a placeholder for its result."""
    for kind, body in _xlsb_records(archive.read("xl/workbook.bin")):
        if kind == _XLSB_CALCULATION:
            excel_build, flags = struct.unpack_from("<I20xB", body)
            if excel_build and not flags & _XLSB_CALCULATE_ON_LOAD:
                return
    for name in archive.namelist():
        if Path(name).match("worksheets/*.bin") and "binaryIndex" not in name:
            for kind, body in _xlsb_records(archive.read(name)):
                if kind in _XLSB_PLACEHOLDERS and body.startswith(_XLSB_PLACEHOLDERS[kind], _XLSB_RESULT_AT):
                    raise DataError(_REFUSAL)


def _xls_records(stream: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Each record's position, kind and body. Its kind and size, of 16 bits each, come before a body."""
    end = 0
    while (start := end + 4) <= len(stream):
        kind, size = struct.unpack_from("<HH", stream, end)
        yield end, kind, stream[start : start + size]
        end = start + size


def _xlsb_records(stream: bytes) -> Iterator[tuple[int, bytes]]:
    """Each record's kind and body. Here the kind and the size are numbers of variable length."""
    end = 0
    while end < len(stream):
        kind, at = _variable_number(stream, end)
        size, start = _variable_number(stream, at)
        end = start + size
        yield kind, stream[start:end]


def _variable_number(stream: bytes, start: int) -> tuple[int, int]:
    """A number of up to four bytes, seven bits in each and the lowest first; and the position after it."""
    number = 0
    for place, byte in enumerate(stream[start : start + 4]):
        number |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return number, start + place + 1
    raise ValueError("a record is cut short")
