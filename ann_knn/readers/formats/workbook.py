"""Excel and OpenDocument workbooks. A sheet is read as text is, to find its title and header."""

import datetime
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from ann_knn.errors import InputError
from ann_knn.readers import arrow_types, cells
from ann_knn.readers.formats import delimited
from ann_knn.readers.formats.text import TextFile
from ann_knn.readers.raw_table import RawTable
from ann_knn.readers.table import Layout, ReadOptions
from ann_knn.support.extras import extra

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

SEARCHED_ROWS = 50  # a table starts within the first screenful of its sheet


def read_workbook(path: Path, options: ReadOptions, layout: Layout | None) -> RawTable:
    """The sheet that the user named, or the only one that holds a table."""
    calamine = extra("python_calamine", "xlsx")
    try:
        with path.open("rb") as file:
            book = calamine.CalamineWorkbook.from_filelike(file)
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
        }
    except calamine.CalamineError as error:
        raise ValueError(error) from None

    rows = _choose_sheet(sheets, options.sheet, path).to_python(skip_empty_area=False)
    text = TextFile.from_rows(path, (map(_as_typed, row) for row in rows), unit="row")
    raw = delimited.parse(text, options, layout)
    dates = {str(cell) for row in rows for cell in row if isinstance(cell, datetime.date)}
    return _with_dates(raw, dates) if dates and raw.rows else raw


def _choose_sheet(
    sheets: dict[str, "CalamineSheet"], choice: str | None, path: Path
) -> "CalamineSheet":
    if choice is None:
        names = [name for name, sheet in sheets.items() if _holds_a_table(sheet)]
        names = names or list(sheets)[:1]
    else:
        names = [name for name in sheets if name.casefold() == choice.casefold()]
    if len(names) != 1:
        listed = ", ".join(map(repr, names or sheets))
        raise InputError(f"{path} has the sheets {listed}. Name one with --sheet.")
    return sheets[names[0]]


def _holds_a_table(sheet: "CalamineSheet") -> bool:
    rows = sheet.to_python(nrows=SEARCHED_ROWS)
    rows_with_values = [row for row in rows if any(map(_is_number_or_vector, row))]
    return len(rows_with_values) > 1


def _is_number_or_vector(cell: object) -> bool:
    return cells.is_number(str(cell)) or str(cell).startswith("[")


def _as_typed(cell: object) -> object:
    """A workbook keeps every number as a float."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def _with_dates(raw: RawTable, dates: set[str]) -> RawTable:
    """Give back their type to the columns that held nothing but dates."""
    table = raw.read_columns(list(range(raw.width)))
    for position, column in enumerate(table.columns):
        if not arrow_types.is_text(column.type):
            continue
        texts = set(column.to_pylist()) - {""}
        if texts and texts <= dates:
            has_times = any(":" in text for text in texts)
            with_nulls = pc.if_else(pc.equal(column, ""), None, column)
            typed = with_nulls.cast(pa.timestamp("us") if has_times else pa.date32())
            table = table.set_column(position, table.column_names[position], typed)
    dated = RawTable.in_memory(raw.path, table)
    return replace(raw, sample=dated.sample, fetch=dated.fetch)
