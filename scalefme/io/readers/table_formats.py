"""The reader of each format of table. They are imported on use, since they load slowly."""

from collections.abc import Callable

from scalefme.io.readers.formats import format_of
from scalefme.io.readers.options import ReadOptions
from scalefme.io.readers.tables.headers import names_features
from scalefme.io.readers.tables.table_file import TableFile

TABLE_OPTIONS = ("features", "labels", "ids", "batch", "text", "columns", "decimal")
_GRID_OPTIONS = ("skip_rows", "header", "empty_rows")


def open_table_file(
    path: str, options: ReadOptions, is_header: Callable[..., bool] = names_features
) -> TableFile:
    kind = format_of(path)
    if kind == "text":
        from scalefme.io.readers.tables.delimited import DelimitedFile

        options.refuse(path, *TABLE_OPTIONS, *_GRID_OPTIONS, "sep", "quoting")
        return DelimitedFile(path, options, is_header)
    if kind == "workbook":
        from scalefme.io.readers.tables.workbooks import Workbook

        options.refuse(path, *TABLE_OPTIONS, *_GRID_OPTIONS, "sheet")
        return Workbook(path, options, is_header)
    options.refuse(path, *TABLE_OPTIONS, "empty_rows")
    if kind == "parquet":
        from scalefme.io.readers.tables.parquet import ParquetFile

        return ParquetFile(path)
    from scalefme.io.readers.tables.json_files import JsonFile

    return JsonFile(path, options, has_lines=kind == "jsonl")
