"""An audit as a sheet: rows with no guess on them, and the answers that come back."""

import re

import numpy as np

from scalefme.auditing.audit import Audit
from scalefme.errors import InputError
from scalefme.io.export.sheets import write_sheet
from scalefme.io.readers.options import ReadOptions
from scalefme.io.readers.table_formats import open_table_file
from scalefme.io.spreadsheets import unescaped
from scalefme.schema.texts import folded


def write_audit_sheet(
    path: str, audit: Audit, fields: dict[str, list[str]], overwrite: bool
) -> None:
    """Of the unanswered rows, whose content is in `fields`. Each line says whose row it is."""
    rows, ids = audit.unanswered, dict(zip(audit.rows, audit.ids, strict=True))
    mark = audit.record()["mark"]
    more = {"labels": [""] * len(rows), "audit": [f"fit-{mark}-row-{row}" for row in rows]}
    write_sheet(path, [ids[row] for row in rows], fields, more, overwrite)


def _is_header(first: list[str], *_: object) -> bool:
    return "audit" in map(folded, first)


def read_audit_sheet(path: str, audit: Audit, encoding: str | None) -> dict[int, str]:
    """The answers by their row's number."""
    file = open_table_file(path, ReadOptions(encoding=encoding, empty_rows="skip"), _is_header)
    names = [folded(field.name) for field in file.fields]
    if not {"audit", "label"} <= set(names):
        raise InputError(f"{path} is no sheet of an audit: it needs its columns label and audit.")
    mark, answers = audit.record()["mark"], dict[int, str]()
    columns = [names.index("audit"), names.index("label")]
    batches = [[file.text(c).to_numpy() for c in b] for b in file.batches(columns)]
    for line, (cell, label) in enumerate(np.hstack(batches).T if batches else ()):
        found = re.fullmatch(r"fit-(\w+)-row-(\d+)", cell.strip().lower())
        if not found and not (cell + label).strip():
            continue
        if found and found[1] != mark:
            raise InputError(f"{path} is the audit of another fit, so it says nothing of this one.")
        if not found or (row := int(found[2])) not in audit.predictions:
            raise InputError(f"{file.place(line)}: the audit of this result drew no such row.")
        if label.strip() and answers.setdefault(row, unescaped(label)) != unescaped(label):
            raise InputError(f"{file.place(line)}: this row has another answer further up.")
    return answers
