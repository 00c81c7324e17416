"""Mixed tables: numbers on a common scale, dates as numbers, and a column for each category."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from scalefme import constants
from scalefme.data.messages import by_reason, listed
from scalefme.data.sources import DataSource
from scalefme.data.statistics import scan_rows
from scalefme.engine.execution import gather
from scalefme.engine.job import Job
from scalefme.engine.progress import warn
from scalefme.engine.shards import Sharded
from scalefme.engine.tables import Table, dense
from scalefme.errors import InputError
from scalefme.prepare.profiles import check_filled, profile_of
from scalefme.prepare.recipe import Recipe
from scalefme.prepare.tables.categories import check_levels, count_levels, is_filled, places_of
from scalefme.prepare.tables.numbers import Scale, apply_scale, learn_scale
from scalefme.schema.texts import filled
from scalefme.schema.types import ColumnType, option_for

# A column for each level: as many as keep a column of categories to about 2^29 entries.
_LEVELS_RANGE, _LEVEL_ENTRIES = (100, 1000), 2**29
_LEAST_DISTINCT_IDS = 50
_MOST_WORDS_AMONG_DATES = 0.2
_YEAR_300 = -610_000  # in days. Format 2 took the 24 of 1/2/24 for the year 24.


class NoUsableColumn(InputError):
    def __init__(self, where: str, left_out: dict[str, list[str]]) -> None:
        super().__init__(f"{where} has no column to learn from, only {by_reason(left_out)}.")
        self.left_out = left_out


def _extremes(table: Table) -> np.ndarray:
    X = table["X"]
    gaps = np.isnan(X).any(axis=0)
    return np.array([np.fmin.reduce(X, axis=0), np.fmax.reduce(X, axis=0), gaps], float)


def _are_ids(values: np.ndarray) -> bool:
    """All different whole numbers, of one length, spread too evenly for a measurement."""
    if len(values) < _LEAST_DISTINCT_IDS or not (values >= 1e5).all() or (values % 1).any():
        return False
    quartiles = (np.quantile(values, [0.25, 0.75]) - values.min()) / (np.ptp(values) or 1)
    is_even = abs(quartiles - [0.25, 0.75]).max() < 0.07
    return is_even and len(np.unique(values)) > 0.97 * len(values) and np.log10(values).std() < 0.3


def _read_text(
    name: str, cells: np.ndarray, column: ColumnType, most_levels: int
) -> tuple[str, object]:
    """What becomes of a column, with its form if "date", and its levels if "category"."""
    from scalefme.schema.dates import date_form

    counts = count_levels(cells)
    if len(counts) < 2:
        return "constant", None
    if column.kind == "date":
        return "date", column.order or date_form(name, cells)
    if column.kind != "category":
        return {"text": "free text", "picture": "pictures"}.get(
            column.kind, "beside the vector"
        ), None
    least = 1 + (len(cells) >= 50)
    levels = sorted((-count, level) for level, count in counts.items() if count >= least)
    levels = levels[:most_levels]
    if not levels or (len(counts) > max(20, len(cells) / 2) and not column.given):
        return "like ids", None
    return "category", [level for _, level in levels]


def _days(
    name: str, cells: np.ndarray, form: str, start: int | None, fill: float = 0
) -> np.ndarray:
    """Words among dates are gaps, but a date that cannot be read must not become one."""
    from scalefme.schema.dates import NUMBERS_ONLY, days

    values = days(cells, form, "%Y" if fill < _YEAR_300 else "%y")
    for row in np.flatnonzero(np.isnan(values)).tolist():
        if any(map(str.isdigit, cells[row])) and cells[row].strip("0-/.: "):
            place = "" if start is None else f"row {start + row} (counting from 0) of "
            orders = " or ".join(option_for(name, kind) for kind in ("date-dmy", "date-mdy"))
            remedy = f", or give the order with {orders}" if NUMBERS_ONLY.match(cells[row]) else ""
            raise InputError(
                f"X has {cells[row]!r} in {place}the column {name!r}, and that cannot be read as a "
                f"date. Write it as in 2024-03-31{remedy}."
            )
    return values


def _follows(cells: np.ndarray, dates: np.ndarray) -> bool:
    """As a season or a study's name does. Time would then count twice."""
    return len(cells) / 3 > len(set(dates)) == len(set(zip(dates, cells, strict=True)))


def _without_offset(scale: Scale, low: float) -> Scale:
    """So that no value is negative, and 0 stays 0."""
    low = min(0, low)
    return scale._replace(
        shift=np.arcsinh((low - scale.center) / scale.width) if scale.width else low
    )


def _learn_sparse(job: Job, source: DataSource) -> Recipe:
    statistics = scan_rows(source.rows(job), 0)
    units = np.sqrt(statistics.squares / statistics.n_rows)
    arrays = {"shifts": np.zeros(len(units)), "units": np.where(units > 0, units, 1)}
    names = None if source.names is None else source.names.tolist()
    summary = "Prepared as a sparse table: each column divided by its deviation."
    return Recipe("table", names, len(units), [], len(units), summary, {"sparse": True}, arrays)


def learn_table(
    job: Job, source: DataSource, table: Sharded, sample: Table, non_negative: bool
) -> Recipe:
    if source.sparse:
        return _learn_sparse(job, source)
    raw = source.raw
    X = sample["X"]
    names = list(map(str, range(X.shape[1]) if source.names is None else source.names))
    parts = np.array(gather(_extremes, table.blocks))
    lows = np.fmin.reduce(parts[:, 0])
    highs = np.fmax.reduce(parts[:, 1])
    has_gaps = parts[:, 2].max(axis=0)
    done = defaultdict(list)
    left_out = defaultdict(list)
    scales = []
    for name, values, low, high, gappy in zip(names, X.T, lows, highs, has_gaps, strict=True):
        if np.isinf([low, high]).any():
            raise InputError(f"X contains infinity in the column {name!r}.")
        is_given = name in raw.schema and raw.schema[name].given
        are_ids = _are_ids(values) and X.shape[1] > 2 and not is_given
        scale = learn_scale(values, low, low if are_ids else high)
        scales.append(_without_offset(scale, low) if non_negative and low < high else scale)
        if scale.unit == np.inf:
            left_out["like ids" if are_ids else "constant"].append(name)
        else:
            done["Tails compressed, and standardised" if scale.width else "Standardised"].append(
                name
            )
            done["Gaps filled with the median"] += [name] * bool(gappy)
    dates = dict[str, str]()
    categories = {}
    texts = {name: sample["texts"][:, raw.names.index(name)] for name in raw.usable}
    most_levels = int(np.clip(_LEVEL_ENTRIES / len(table), *_LEVELS_RANGE))
    read = {n: _read_text(n, cells, raw.schema[n], most_levels) for n, cells in texts.items()}
    date_cells = [texts[name] for name in texts if read[name][0] == "date"]
    for name, (kind, detail) in read.items():
        cells = texts[name]
        is_guessed = kind == "category" and not raw.schema[name].given
        if is_guessed and any(_follows(cells, other) for other in date_cells):
            kind = "follows from a date"
        if kind == "date":
            values = _days(name, cells, dates.setdefault(name, str(detail)), None)
            if np.isnan(values).all():
                raise InputError(f"X has no date in the column {name!r}, only {cells[0]!r} or so.")
            scale = learn_scale(values, low := np.nanmin(values), np.nanmax(values))
            scale = scale._replace(unit=scale.unit / constants.DATE_WEIGHT)
            scales.append(
                scale._replace(width=0, shift=low, unit=np.nanstd(values) or np.inf)
                if non_negative
                else scale
            )
            done[f"Dates, read as {detail}"].append(name)
        elif kind == "category":
            categories[name] = detail
            done["A column for each category"].append(name)
        else:
            left_out[kind].append(name)
    where = source.path or "X"
    if not any(done.values()):
        raise NoUsableColumn(where, dict(left_out))
    if unexpected := {reason: own for reason, own in left_out.items() if reason != "constant"}:
        remedy = ' To use all columns, leave out prepare="table".' * ("free text" in unexpected)
        warn(f"{where}: not features: {by_reason(unexpected)}.{remedy}")
    for reason, own in raw.left_out.items():
        left_out[reason] += own
    lines = [f"{step}: {listed(own, 30)}." for step, own in done.items() if own]
    lines += [f"Left out: {by_reason(left_out)}."] * bool(left_out)
    n_levels = sum(map(len, categories.values()))  # type: ignore[arg-type]
    steps = np.array(scales, float).reshape(-1, len(Scale._fields))
    arrays = {
        "scales": steps,
        "shifts": np.append(steps[:, 3], np.zeros(n_levels)),
        "units": np.append(steps[:, 4], np.full(n_levels, 1 / constants.CATEGORY_WEIGHT)),
    }
    plan = {"dates": dates, "categories": categories, "non_negative": non_negative}
    numbers = None if source.names is None else names
    summary = "\n".join(["Prepared as a table.", *lines])
    return Recipe(
        "table",
        numbers,
        len(names),
        [*dates, *categories],
        len(steps) + n_levels,
        summary,
        plan,
        arrays,
        profile_of(X, True, False) | {"texts": _shares(texts, [*dates, *categories], categories)},
    )


def _shares(texts: Table, names: list[str], categories: dict) -> dict[str, list[float]]:
    """For each column, the share of its cells that are filled, and of those that have a level."""
    shares = {}
    for name in names:
        has_value = is_filled(texts[name])
        known = places_of(texts[name][has_value], categories.get(name, [])) >= 0
        shares[name] = [float(has_value.mean()), float(known.mean())]
    return shares


def check_texts(sample: Table, recipe: Recipe, text_names: Sequence[str]) -> None:
    """Refuse new rows in which a column of categories or dates has been lost."""
    for name, (share, known) in recipe.profile.get("texts", {}).items():
        cells = sample["texts"][:, text_names.index(name)]
        check_filled(name, is_filled(cells), share)
        if name in recipe.plan["categories"]:
            check_levels(name, cells, recipe.plan["categories"][name], known)


def with_date_forms(recipe: Recipe, source: DataSource, sample: Table) -> Recipe:
    """For new rows, which may write their dates in another way than the fitted ones."""
    if not recipe.plan.get("dates"):
        return recipe
    from scalefme.schema.dates import date_form

    forms = {}
    for name, fitted in recipe.plan["dates"].items():
        cells = sample["texts"][:, source.raw.names.index(name)]
        forms[name] = source.raw.schema[name].order or date_form(name, cells, fitted)
        written = np.array(filled(cells), object)
        words = (
            written[np.isnan(_days(name, written, forms[name], None))] if len(written) else written
        )
        if len(words) > max(2, _MOST_WORDS_AMONG_DATES * len(written)):
            raise InputError(f"X has {words[0]!r} in the column {name!r}, which held dates.")
    return replace(recipe, plan=recipe.plan | {"dates": forms})


def apply_table(table: Table, start: int, recipe: Recipe, text_names: tuple[str, ...]) -> Table:
    plan = recipe.plan
    X = table["X"]
    if plan.get("sparse"):
        return {"X": sparse.csr_array(sparse.csr_array(X) / recipe.arrays["units"])}

    def cells(name: str) -> np.ndarray:
        return table["texts"][:, text_names.index(name)]

    columns = list(np.ascontiguousarray(dense(X).T))
    scales = [Scale(*row) for row in recipe.arrays["scales"].reshape(-1, len(Scale._fields))]
    for name, form in plan["dates"].items():
        columns.append(_days(name, cells(name), form, start, scales[len(columns)].fill))
    features = np.zeros((recipe.width, X.shape[0]), np.float32 if X.dtype == np.float32 else float)
    for own, values, scale in zip(features, columns, scales, strict=False):
        own[:] = apply_scale(values, scale)
    first = len(columns)
    for name, levels in plan["categories"].items():
        places = places_of(cells(name), levels)
        is_seen = places >= 0
        features[first + places[is_seen], is_seen] = 1 / recipe.arrays["units"][first]
        first += len(levels)
    return {"X": np.ascontiguousarray(features.T.clip(0) if plan["non_negative"] else features.T)}
