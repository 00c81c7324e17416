"""Each column's type: as the user gives it, or as a model was fitted, or else as it looks."""

from dataclasses import replace

from scalefme.errors import InputError
from scalefme.io.readers.options import ReadOptions, find
from scalefme.io.readers.tables.roles import LABEL_NAMES
from scalefme.io.readers.tables.table_file import Field, TableFile
from scalefme.schema.inference import infer_type
from scalefme.schema.texts import filled, folded
from scalefme.schema.types import KINDS, ColumnType, given_schema

_LEAST_FILLED = 5  # of the first rows, to tell a column's type by them


def _given(file: TableFile, options: ReadOptions) -> dict[int, ColumnType]:
    names = [field.name for field in file.fields]
    schema = given_schema(options.columns or {})
    given = {find(name, names, file.path): column for name, column in schema.items()}
    if options.text is not None:
        at = find(options.text, names, file.path)
        given.setdefault(at, KINDS["picture" if file.fields[at].kind == "picture" else "text"])
    return given


def with_given_roles(file: TableFile, options: ReadOptions) -> ReadOptions:
    """The kinds "id" and "label" say what the options ids and labels do."""
    for at, column in _given(file, options).items():
        if role := {"id": "ids", "label": "labels"}.get(column.kind):
            name = file.fields[at].name
            if folded(other := getattr(options, role) or name) != folded(name):
                raise InputError(f"Only one column can hold the {role}: {other!r} or {name!r}.")
            options = replace(options, **{role: name})  # type: ignore[arg-type]
    return options


def _type_of(field: Field, given: ColumnType | None, fitted: ColumnType | None) -> ColumnType:
    if fitted and given and given.kind not in (fitted.kind, "id"):
        raise InputError(
            f"The column {field.name!r} was fitted as a {fitted.kind}, so new rows need it as one. "
            f"To read it as {given.kind!r}, fit again."
        )
    if fitted:  # whatever these rows make it look like
        return fitted._replace(
            order=given.order if given else "", given=bool(given or fitted.given)
        )
    if given and given.kind == field.kind == "number":
        return given._replace(unit=field.type.unit)
    return given or field.type


def settle_types(file: TableFile, options: ReadOptions) -> None:
    """Overrule the guesses of `file.fields`."""
    given = _given(file, options)
    names = () if options.fitted_names is None else options.fitted_names
    schema = dict.fromkeys(names, ColumnType("number")) | options.fitted_schema
    fitted = {folded(name): column for name, column in schema.items()}
    for at, field in enumerate(file.fields):
        if field.name == options.fitted_key and field.kind == "empty":
            raise InputError(f"{file.path} has no vector at all in the column {field.name!r}.")
        column = _type_of(field, given.get(at), fitted.get(folded(field.name)))
        file.fields[at] = field._replace(type=column)


def infer_again(file: TableFile, odd_cells: dict[int, list[str]]) -> None:
    """Type these columns by cells from all over the file, and by some that must not be missed."""
    for at, sample in zip(odd_cells, file.sample_throughout(list(odd_cells)), strict=True):
        field = file.fields[at]
        sample += odd_cells[at]
        file.fields[at] = field._replace(type=infer_type(field.name, sample), sample=sample)


def type_late_columns(file: TableFile, options: ReadOptions) -> None:
    """A column may be blank in the first rows, as one is that was added to a form later."""
    not_features = {"", folded(options.labels or ""), *LABEL_NAMES}

    def is_late(field: Field) -> bool:
        if field.is_typed or folded(field.name) in not_features:
            return False
        is_thin_at_first = len(filled(field.sample[:20])) < _LEAST_FILLED  # which is quick to see
        return is_thin_at_first and len(filled(field.sample)) < _LEAST_FILLED

    late = {at: list[str]() for at, field in enumerate(file.fields) if is_late(field)}
    if late and not file.is_sampled_whole:
        infer_again(file, late)
