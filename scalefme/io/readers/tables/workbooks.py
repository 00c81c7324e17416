"""One sheet of an Excel or OpenDocument workbook. It is read as its CSV would be."""

import csv
import datetime
import io
from collections.abc import Callable, Iterator
from dataclasses import replace

import fsspec
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from scalefme.data.messages import listed
from scalefme.errors import InputError
from scalefme.io.readers.options import ReadOptions, find
from scalefme.io.readers.tables.delimited import DelimitedFile
from scalefme.io.readers.tables.headers import names_features
from scalefme.io.readers.tables.records import Line


def _spelled(value: object) -> object:
    if isinstance(value, datetime.timedelta):
        return f"{value.total_seconds()} s"
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e18
    return int(value) if is_whole else value  # type: ignore[call-overload]


def _as_line(cells: list) -> str:
    text = io.StringIO(newline="")
    if any(cell != "" for cell in cells):
        csv.writer(text).writerow(map(_spelled, cells))
    return text.getvalue() or "," * (len(cells) - 1) + "\n"


def _choose_sheet(book: CalamineWorkbook, wanted: str | None, path: str) -> str:
    if wanted is not None:
        return book.sheet_names[find(wanted, book.sheet_names, path, "sheet")]
    names = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    if len(names) > 1:
        names = [name for name in names if book.get_sheet_by_name(name).height > 1]
    if len(names) > 1:
        raise InputError(
            f"{path} has the sheets {listed(names)}: choose one with open_dataset(sheet=...)."
        )
    return names[0] if names else book.sheet_names[0]


class Workbook(DelimitedFile):
    def __init__(
        self, path: str, options: ReadOptions, is_header: Callable[..., bool] = names_features
    ) -> None:
        try:
            with fsspec.open(path, expand=False) as file:
                book = CalamineWorkbook.from_filelike(file)
            self._sheet = _choose_sheet(book, options.sheet, path)
            rows = book.get_sheet_by_name(self._sheet).to_python(skip_empty_area=False)
        except CalamineError as error:
            raise InputError(f"Cannot read {path} as a workbook: {error}") from None
        self._texts = list(map(_as_line, rows))
        super().__init__(path, replace(options, sep=",", quoting=True, encoding=None), is_header)

    def _lines(self, first: int) -> Iterator[Line]:
        return enumerate(self._texts[first - 1 :], first)

    def _at_line(self, number: int) -> str:
        return f"{self.path}, sheet {self._sheet!r}, row {number}"
