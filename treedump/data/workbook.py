"""The one table of an Excel or OpenDocument workbook. An error in a cell stays there, as its text."""

import re
import struct
import zipfile
from collections.abc import Iterator
from pathlib import Path
from string import ascii_uppercase
from typing import TypeAlias
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError

from treedump.data.binary_workbooks import XLS_START, check_xlsb, uncalculated_in_xls
from treedump.data.dataset import DataFile
from treedump.data.delimited import TextBatch
from treedump.data.header import SAMPLE_LINES, find_header
from treedump.data.numbers import NO_RESULT, cell_text
from treedump.errors import DataError
from treedump.schema import Features
from treedump.schema.limits import expansion_limit
from treedump.text import quoted

_Places: TypeAlias = list[tuple[int, int]]
"""Rows and columns, from 0."""

_MOST_CELLS = 20_000_000
_MOST_EMPTY_CELLS = 2_000_000
"""A sheet's span may have this many, or ten for each filled cell. Every one of them takes memory."""

_FILLED_CELL = re.compile(rb""" r=["']([A-Z]+)(\d+)["'][^>/]*>""")
_FILLED_COLUMN = re.compile(_FILLED_CELL.pattern.replace(rb"(\d+)", rb"\d+"))
_FORMULA_CELL = re.compile(_FILLED_CELL.pattern + rb"\s*<f\b[^>]*(?:/>|>[^<]*</f>)\s*(?:<v>([^<]*))?")
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"


def read_workbook(path: Path, options: DataFile, features: Features | None) -> TextBatch:
    """All rows of the one sheet that holds a table."""
    try:
        uncalculated = _look_inside(path)
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        sheets = {
            name: _grid(
                workbook.get_sheet_by_name(name, load_merged_cells=False),
                uncalculated.get(name) or uncalculated.get(position, []),
            )
            for position, name in enumerate(workbook.sheet_names)
        }
    except (CalamineError, ElementTree.ParseError, KeyError, ValueError, OSError, struct.error) as error:
        raise DataError(f"it cannot be read as a workbook: {error}") from None
    filled = {name: grid for name, grid in sheets.items() if grid.size}
    tables = {name: grid for name, grid in filled.items() if min(grid.shape) > 1} or filled
    if len(tables) != 1:
        several = f"it has several tables ({quoted(tables)}). Save the sheet with the rows on its own."
        raise DataError(several if tables else "it is empty.")
    (grid,) = tables.values()
    records = [["" if cell is None else cell_text(cell) for cell in row] for row in grid[:SAMPLE_LINES]]
    start = find_header(records, features, options.header)
    rows = grid[start.first_row :]
    empty_lines = start.first_row + 1 + np.flatnonzero(pd.isna(rows).all(axis=1) & (rows.shape[1] > 1))
    return TextBatch(pd.DataFrame(rows).infer_objects(), start, empty_lines.tolist())


def _grid(sheet: CalamineSheet, uncalculated: _Places) -> NDArray[np.object_]:
    """The sheet's cells from its first row and its first filled column, with None for an empty one."""
    last_row, last_column = np.max([sheet.end or (-1, -1), *uncalculated], axis=0).tolist()
    if (last_row + 1) * (last_column + 1) > _MOST_CELLS:
        raise DataError(
            f"the sheet {sheet.name!r} spans over {_MOST_CELLS:,} cells, the limit. Save it as CSV."
        )
    grid = np.full((last_row + 1, last_column + 1), None, dtype=object)
    first_row, first_column = sheet.start or (0, 0)
    if rows := sheet.to_python(preserve_errors=True):
        grid[first_row : first_row + len(rows), first_column : first_column + len(rows[0])] = rows
    grid[grid == ""] = None
    if CellError in set(map(type, grid.flat)):
        is_error = np.frompyfunc(type, 1, 1)(grid) == CellError
        grid[is_error] = [error.value for error in grid[is_error]]
    for place in uncalculated:
        grid[place] = NO_RESULT
    return grid[:, next((at for at, cells in enumerate(grid.T) if pd.notna(cells).any()), 0) :]


def _look_inside(path: Path) -> dict[str | int, _Places]:
    """Refuse what would take too much memory. Return each sheet's formulas that have no stored result.

    Sheets go by name or, in an .xls file, by position.
    The workbook library makes room for a sheet's whole span at once, and reads such a formula as a blank.
    """
    with path.open("rb") as file:
        if file.read(len(XLS_START)) == XLS_START:
            return dict(enumerate(uncalculated_in_xls(path)))
    with zipfile.ZipFile(path) as archive:
        limit = expansion_limit(path.stat().st_size)
        if sum(member.file_size for member in archive.infolist()) > limit:
            raise DataError(f"it unpacks to over {limit // 2**20:,} MB, the limit for a file of its size.")
        if "xl/workbook.xml" in archive.namelist():
            return dict(_excel_sheets(archive))
        if "xl/workbook.bin" in archive.namelist():
            check_xlsb(archive)
        return dict(_open_document_sheets(archive)) if "content.xml" in archive.namelist() else {}


def _excel_sheets(archive: zipfile.ZipFile) -> Iterator[tuple[str, _Places]]:
    """Each sheet's name and uncalculated formulas, in an .xlsx file."""
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    members = {link.get("Id"): link.get("Target", "").lstrip("/").removeprefix("xl/") for link in links}
    # XlsxWriter stores 0 for every formula, and asks the spreadsheet program to calculate them.
    is_stale = book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
    for sheet in book.iterfind("{*}sheets/{*}sheet"):
        link = next((value for key, value in sheet.items() if key.endswith("}id")), "a sheet's link")
        name, content = sheet.get("name", ""), archive.read(f"xl/{members[link]}")
        _check_span(name, *_excel_span(content))
        formulas = _FORMULA_CELL.finditer(content) if b"<f" in content else ()
        uncalculated = [
            _place(cell[1], cell[2])
            for cell in formulas
            if (is_stale and cell[3] == b"0") or not (cell[3] or b't="str"' in cell[0])
        ]
        yield name, uncalculated


def _excel_span(content: bytes) -> tuple[int, int, int]:
    """The number of filled cells, and the last row and column that have one; or a bound within the limit."""
    in_last_row = _FILLED_CELL.findall(content, max(content.rfind(b"<row ", 0, content.rfind(b"</c>")), 0))
    last_column, last_row = in_last_row[-1] if in_last_row else (b"A", b"1")
    # If the last row ends in column AG, the sheet seldom goes past AZ. One search for a column beyond that
    # spares collecting every cell's.
    first_letter = last_column[:-1][:1]
    later_letters = ascii_uppercase.encode().rpartition(first_letter)[2] if first_letter else b"A-Z"
    beyond = rb""" r=["'](?:[A-Z]{3}|[%sZ][A-Z])""" % later_letters
    bound = content.count(b"</c>"), *_place(first_letter + b"Z", last_row)
    if _is_in_limit(*bound) and not re.search(beyond, content):
        return bound
    letters = _FILLED_COLUMN.findall(content)
    widest = max(set(letters), key=lambda one: (len(one), one), default=b"A")
    return len(letters), *_place(widest, last_row)


def _open_document_sheets(archive: zipfile.ZipFile) -> Iterator[tuple[str, _Places]]:
    """Each sheet's name and uncalculated formulas. One XML element may stand for many rows or cells."""
    row = n_filled = last_row = last_column = 0
    uncalculated: _Places = []
    for _, element in ElementTree.iterparse(archive.open("content.xml")):
        if element.tag == f"{_TABLE}table":
            _check_span(name := element.get(f"{_TABLE}name", ""), n_filled, last_row, last_column)
            yield name, uncalculated
            row, n_filled, last_row, last_column, uncalculated = 0, 0, 0, 0, []
        elif element.tag == f"{_TABLE}table-row":
            column, height = 0, int(element.get(f"{_TABLE}number-rows-repeated", 1))
            for cell in element:
                width = int(cell.get(f"{_TABLE}number-columns-repeated", 1))
                if cell.get(_VALUE_TYPE) or cell.get(f"{_TABLE}formula"):
                    n_filled, last_row = n_filled + width * height, row + height - 1
                    last_column = max(last_column, column + width - 1)
                    if not (cell.get(_VALUE_TYPE) or len(cell)):
                        uncalculated.append((row, column))
                column += width
            row += height
            element.clear()


def _is_in_limit(n_filled: int, last_row: int, last_column: int) -> bool:
    most_cells = min(n_filled + max(_MOST_EMPTY_CELLS, 10 * n_filled), _MOST_CELLS)
    return (last_row + 1) * (last_column + 1) <= most_cells


def _check_span(name: str, n_filled: int, last_row: int, last_column: int) -> None:
    if not _is_in_limit(n_filled, last_row, last_column):
        raise DataError(
            f"the sheet {name!r} reaches to row {last_row + 1:,} and column {last_column + 1:,} "
            f"with {n_filled:,} filled cells, which is past the limit. "
            "Clear any stray cells far from the table, or save it as CSV."
        )


def _place(letters: bytes, row: bytes) -> tuple[int, int]:
    """The row and the column of a reference such as AB12, from 0."""
    column = sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))
    return int(row) - 1, column - 1
