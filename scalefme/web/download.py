"""The table of all labels that the page offers for download."""

import csv
import io

from scalefme.io.spreadsheets import escaped
from scalefme.web.view import View


def all_labels_csv(ids: list[str], view: View) -> str:
    """Return every row's label as CSV, with the column names of an export."""
    text = io.StringIO(newline="")
    writer = csv.writer(text)
    writer.writerow(["id", "label", "confidence", "given_label", "novelty"])
    for row, name in enumerate(ids):
        given = view.labels.get(row, "")
        label = given or view.guess(row) or ""
        confidence = 1 if given else round(float(view.probabilities[row, 0]), 4)
        novelty = round(float(view.novelty[row]), 4)
        writer.writerow([escaped(name), escaped(label), confidence, escaped(given), novelty])
    return text.getvalue()
