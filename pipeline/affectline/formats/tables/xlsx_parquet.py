"""Reads workbooks and Parquet files, and spells their typed cells as a text table would hold them."""

import io
import math
import re
import zipfile
from datetime import timedelta
from pathlib import Path
from xml.etree import ElementTree

import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from affectline.errors import did_you_mean
from affectline.formats.tables.rows import PADDING, TableError, TableRow, check_size


class SeveralSheetsError(TableError):
    """The workbook has more than one filled sheet and none was named."""

    sheets: tuple[str, ...] = ()


def read_workbook(path: Path, content: bytes, name: str | None) -> list[TableRow]:
    try:
        archive = zipfile.ZipFile(io.BytesIO(content)) if content.startswith(b"PK") else None
        if archive:
            check_size(path, size_bytes=sum(member.file_size for member in archive.infolist()))
        sheet = _sheet(path, CalamineWorkbook.from_filelike(io.BytesIO(content)), name)
        grid = [[_spell(value) for value in values] for values in sheet.to_python(skip_empty_area=False)]
        if archive and "xl/workbook.xml" in archive.namelist():
            _restore_errors(path, _sheet_xml(archive, sheet.name), grid)
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError, LookupError) as error:
        raise TableError(path, f"not a readable workbook ({error}). Save it again as xlsx or CSV.") from error
    # A cell merged downwards is stored in its top row only, and meant for all of them.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for cells in grid[top + 1 : bottom + 1]:
            if left < len(cells) and any(cells):
                cells[left] = grid[top][left]
    margin = sheet.start[1] if sheet.start else 0
    return [TableRow(line, cells[margin:]) for line, cells in enumerate(grid, 1) if any(cells)]


def _sheet(path: Path, workbook: CalamineWorkbook, name: str | None) -> CalamineSheet:
    if name is not None:
        if name not in workbook.sheet_names:
            raise TableError(path, f"there is no sheet '{name}'. {did_you_mean(name, workbook.sheet_names)}")
        return workbook.get_sheet_by_name(name)
    shown = [entry.name for entry in workbook.sheets_metadata if entry.visible == SheetVisibleEnum.Visible]
    filled = [sheet for sheet in map(workbook.get_sheet_by_name, shown) if sheet.height]
    if len(filled) > 1:
        names = tuple(sheet.name for sheet in filled)
        error = SeveralSheetsError(
            path, f"several sheets have content ({', '.join(names)}). Keep one, or name it with `sheet`."
        )
        error.sheets = names
        raise error
    return filled[0] if filled else workbook.get_sheet_by_index(0)


def _sheet_xml(archive: zipfile.ZipFile, name: str) -> bytes:
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    links = {s.get("name"): value for s in sheets for key, value in s.items() if key.endswith("}id")}
    relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {relation.get("Id"): relation.attrib["Target"] for relation in relations}[links[name]]
    return archive.read(target[1:] if target.startswith("/") else f"xl/{target}")


def _restore_errors(path: Path, xml: bytes, grid: list[list[str]]) -> None:
    """Puts #DIV/0! and its like back into the grid, and refuses formulas with no saved value."""
    # Calamine gives both as empty cells, which would pass for 'not given'.
    if not re.search(rb't="e"|</f>\s*(?:<v\s*/>|<v></v>|</c>)', xml):
        return
    for cell in ElementTree.fromstring(xml).iterfind(".//{*}c[@r]"):
        letters = cell.attrib["r"].rstrip("0123456789")
        line = int(cell.attrib["r"].removeprefix(letters))
        value = cell.findtext("{*}v")
        if cell.get("t") == "e" and value:
            column = sum(26**place * (ord(letter) - 64) for place, letter in enumerate(reversed(letters)))
            grid[line - 1][column - 1] = value
        elif not value and cell.get("t") != "str" and cell.find("{*}f") is not None:
            problem = f"the formula in {letters}{line} has no saved value. Open the workbook and save it."
            raise TableError(path, problem, line)


def read_parquet(path: Path, content: bytes) -> list[TableRow]:
    """Returns the rows of a Parquet file, with the column names as line 1."""
    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_size(path, rows=file.metadata.num_rows, size_bytes=sum(g.total_byte_size for g in groups))
        table = file.read(use_threads=False)
        # Widened by Python, a 32-bit 0.1 would be spelled 0.10000000149011612.
        columns = [
            (column.cast(pa.string()) if column.type == pa.float32() else column).to_pylist()
            for column in table.columns
        ]
    except (pa.ArrowException, OSError, ValueError) as error:
        raise TableError(path, f"not a readable Parquet file ({error}). Write it again.") from error
    grid = ([_spell(value) for value in row] for row in (table.column_names, *zip(*columns, strict=True)))
    return [TableRow(line, cells) for line, cells in enumerate(grid, 1) if any(cells)]


def _spell(value: object) -> str:
    match value:
        case None:
            return ""
        case float() if math.isnan(value):
            return ""
        case float():
            return repr(value).removesuffix(".0")
        case bytes():
            return value.decode(errors="backslashreplace").strip(PADDING)
        case timedelta() if value >= timedelta(0):
            minutes, rest = divmod(value, timedelta(minutes=1))
            return f"{minutes // 60:02}:{minutes % 60:02}:{rest.total_seconds():09.6f}"
        case _:
            return str(value).strip(PADDING)
