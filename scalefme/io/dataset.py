"""Users' files, opened once and passed to any estimator."""

import codecs
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from scalefme.data.aliases import Data, PathLike
from scalefme.data.columns import Column, column_of
from scalefme.data.parameters import check_choice, check_integer
from scalefme.data.sources import DataSource
from scalefme.engine.resources import Resources
from scalefme.errors import InputError
from scalefme.io.readers.dispatch import open_any
from scalefme.io.readers.options import ReadOptions
from scalefme.schema.types import given_schema

if TYPE_CHECKING:
    import dask.array as da


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """What `open_dataset` gives. Pass it as X: its labels, ids and graph go with it.

    Attributes
    ----------
    X : Dask array
        The numbers, as they are. An estimator may `prepare` them, with the other columns.
    y, ids : Dask arrays, or None
        Unlabelled rows are -1, or "" among text.
    feature_names : array of str, or None

    Examples
    --------
    >>> import numpy as np, scalefme
    >>> np.savez("rows.npz", X=np.eye(3), y=[0, 1, -1])
    >>> scalefme.open_dataset("rows.npz").save("rows.zarr")
    >>> scalefme.open_dataset("rows.zarr")
    Dataset(shape=(3, 3))
    """

    _source: DataSource

    def __repr__(self) -> str:
        return f"Dataset(shape={self.shape})"

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def shape(self) -> tuple[int, ...]:
        return self._source.shape

    def _columns(self) -> dict[str, Column]:
        source = self._source
        table = source.shards(Resources.available())
        X = Column(table, "X", source.dtype, source.shape[1:], source.sparse)
        columns = {"X": X, "y": source.y, "ids": source.ids, "batch": source.batch}
        columns |= {"texts": source.raw.texts, "answers": source.answers}
        return {name: column for name, column in columns.items() if column is not None}

    def _summary(self) -> str:
        """What was read, so that a wrong guess shows."""
        source = self._source
        origin = {role: repr(name) for role, name in source.origin.items()}
        names = [*(() if source.names is None else source.names), *source.raw.usable]
        features = (
            origin.get("features")
            if not names
            else " to ".join(map(repr, dict.fromkeys([names[0], names[-1]])))
        )
        shape = " x ".join(
            f"{size:,}" for size in ((len(self), len(names)) if names else self.shape)
        )
        parts = [
            f"{shape} from {features}" if features else shape,
            source.y and f"labels from {origin.get('labels', 'y')}",
            f"ids from {origin.get('ids', 'the index')}" if source.ids else "no ids",
            source.titles and f"{source.titles} title row(s) skipped",
        ]
        return ", ".join(str(part) for part in parts if part)

    @property
    def X(self) -> "da.Array":
        self._source.unprepared()
        return self._columns()["X"].to_dask()

    @property
    def y(self) -> "da.Array | None":
        return y.to_dask() if (y := self._source.class_column()) else None

    @property
    def ids(self) -> "da.Array | None":
        return self._source.ids.to_dask() if self._source.ids else None

    @property
    def feature_names(self) -> np.ndarray | None:
        return self._source.names

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a zarr group, which workers read in parallel and nobody has to parse again."""
        from scalefme.io.store.writing import new_store, write_array

        columns = self._columns()
        names = self.feature_names
        if names is not None:
            columns["feature_names"] = column_of(names, "names")
        preparation = self._source.preparation or {}
        arrays = {key: value for key, value in preparation.items() if not isinstance(value, str)}
        columns |= {name: column_of(values, name) for name, values in arrays.items()}
        description = {
            "origin": self._source.origin,
            "raw": {
                key: value
                for key, value in vars(self._source.raw).items()
                if key not in ("texts", "original")
            },
            "preparation": {key: preparation[key] for key in preparation.keys() - arrays} or None,
        }
        with new_store(path, overwrite, "dataset", description) as group:
            for name, column in columns.items():
                write_array(group, name, column)
            if self._source.graph is not None:
                write_array(group, "graph", self._source.graph)


def _texts(value: str | int | Sequence[str] | None) -> list[str] | None:
    if value is None:
        return None
    return [str(value)] if isinstance(value, str | int) else [str(item) for item in value]


def _one_line(names: list[str] | None) -> str | None:
    """Several names as the command line takes them."""
    if not names or len(names) == 1:
        return names[0] if names else None
    return ",".join('"' + name.replace('"', '""') + '"' for name in names)


def _checked(options: ReadOptions) -> ReadOptions:
    sep = "\t" if options.sep in ("tab", r"\t") else options.sep
    if sep is not None and not (len(sep) == 1 and sep.isascii() and sep not in '"\r\n'):
        raise InputError(f"sep must be one character, or the word tab; got {sep!r}.")
    if options.decimal is not None:
        check_choice("decimal", options.decimal, ".", ",")
    if options.empty_rows is not None:
        check_choice("empty_rows", options.empty_rows, "keep", "skip")
    if options.columns is not None:
        given_schema(options.columns)
    if options.skip_rows is not None:
        check_integer("skip_rows", options.skip_rows, 0)
    try:
        "".encode(options.encoding or "ascii")
        is_utf8 = options.encoding and codecs.lookup(options.encoding).name == "utf-8"
    except LookupError:
        raise InputError(f"There is no encoding {options.encoding!r}.") from None
    return replace(
        options,
        sep=sep,
        encoding=None if is_utf8 else options.encoding,
        features=_texts(options.features),
        unlabelled=_texts(options.unlabelled) or None,
        labels=_one_line(_texts(options.labels)),
        columns={str(name): kind for name, kind in (options.columns or {}).items()} or None,
    )


def open_with_options(source: Data, options: ReadOptions) -> Dataset:
    """`open_dataset`, whose `options` may also say what a fitted model expects."""
    return Dataset(open_any(source, _checked(options)))


def open_dataset(
    source: Data,
    *,
    features: str | Sequence[str] | None = None,
    labels: str | Sequence[str] | None = None,
    ids: str | None = None,
    graph: str | None = None,
    unlabelled: str | Sequence[str] | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    skip_rows: int | None = None,
    header: bool | None = None,
    batch: str | None = None,
    text: str | None = None,
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
    quoting: bool | None = None,
    empty_rows: str | None = None,
    exact_labels: bool = False,
    check: bool = True,
) -> Dataset:
    """Open a file of rows, with their labels and ids.

    Parameters
    ----------
    source : path, fsspec URL, frame or AnnData
        CSV, TSV, one text a line, a workbook, JSON Lines, JSON, a Parquet file or folder, zarr,
        AnnData (zarr or .h5ad), .npy, .npz, or a folder of pictures.
    features : str or list of str, optional
        Of a table: columns, or patterns such as "pixel*". By default, its list column, or else its
        columns that do not look like ids. "!age" leaves one out. Of other files: the
        array, by default "X", such as "layers/counts" or "obsm/X_pca".
    labels, ids : str, optional
        The columns or arrays. By default, those with a usual name, such as "label" and "id". In a
        folder of pictures, labels is the depth of the subfolders that are the classes, from 1. In a
        table with a column for each label, it is a list of those, or a pattern such as "tag*".
    columns : mapping from name to kind, optional
        Overrules what a column is taken for. The kinds are "number", "category", "date",
        "date-dmy", "date-mdy", "text", "picture", "vector", "id", "label" and "ignore".
    batch : str, optional
        The column or array that names each row's batch, for `FME`.
    text : str, optional
        The column of text to embed. By default the one named "text".
    graph : str, optional
        An entry of AnnData's obsp, whose weights fits then use.
    unlabelled : str or list of str, optional
        Labels that mean none, such as "Unknown". Blanks and -1 always do.
    sep, decimal, skip_rows, header : optional
        Of a text file: the separator, the decimal mark, the lines above the table, and whether its
        first row holds names. Each is found from the file, and asked for if the file is ambiguous.
    quoting : bool, optional
        Whether quotes in a text file enclose cells, or are only text. It is asked for likewise.
    empty_rows : {"keep", "skip"}, optional
        Whether a line of empty cells is a row. It is asked for where row numbers depend on it.
    encoding : str, optional
        Of whichever is not UTF-8: a text file, its file of labels, or both.
    sheet : str, optional
        Of a workbook that has several.
    exact_labels : bool
        Take each label as it is typed, so that "Cat", "cat", "nan" and "a;b" are four classes.
    check : bool
        False accepts what is refused as a likely mistake: new rows that are unlike the fitted
        ones, labels whose file disagrees with these rows, and rows that cannot be read.

    Returns
    -------
    Dataset

    Examples
    --------
    >>> from pathlib import Path
    >>> import scalefme
    >>> _ = Path("trees.csv").write_text("tag;height;kind\\nA1;2,5;oak\\nA2;9,0;\\n")
    >>> data = scalefme.open_dataset("trees.csv", labels="kind", ids="tag")
    >>> data.X.compute().tolist(), data.y.compute().tolist()
    ([[2.5], [9.0]], ['oak', ''])
    """
    options = {name: value for name, value in locals().items() if name != "source"}
    return open_with_options(source, ReadOptions(**options))
