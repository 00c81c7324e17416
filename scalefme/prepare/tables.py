"""Mixed tables: numbers on a common scale, dates as numbers, and a column for each category."""

from collections import Counter, defaultdict

import numpy as np
from scipy import sparse

from scalefme import constants
from scalefme.data.messages import by_reason, listed
from scalefme.data.sources import DataSource
from scalefme.data.statistics import scan_rows
from scalefme.data.texts import NO_VALUE, is_prose
from scalefme.engine.execution import gather
from scalefme.engine.job import Job
from scalefme.engine.progress import warn
from scalefme.engine.shards import Sharded
from scalefme.engine.tables import Table, dense
from scalefme.errors import InputError
from scalefme.prepare.numbers import Scale, apply_scale, learn_scale
from scalefme.prepare.recipe import Recipe

# A column for each level: as many as keep a column of categories to about 2^29 entries.
_LEVELS_RANGE, _LEVEL_ENTRIES = (100, 1000), 2**29
_LEAST_DISTINCT_IDS = 50


def _level(cell: str) -> str:
    plain = " ".join(cell.split()).casefold()
    return "" if plain in NO_VALUE - {"none"} else plain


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


def _read_text(cells: np.ndarray, most_levels: int) -> tuple[str, object]:
    """What a column is, with its format if "date", and its levels if "category"."""
    from scalefme.prepare.dates import format_of_dates

    counts: Counter = Counter()
    for cell, count in Counter(cells.tolist()).items():
        counts[_level(cell)] += count
    filled = [cell for cell in cells[:1000].tolist() if _level(cell)]
    if len(counts) < 2:
        return "constant", None
    if filled and (form := format_of_dates(filled)):
        return "date", form
    if len(filled) > 20 and is_prose(filled):
        return "free text", None
    least = 1 + (len(cells) >= 50)
    levels = sorted((-count, level) for level, count in counts.items() if count >= least)
    levels = levels[:most_levels]
    if len(counts) > max(20, len(cells) / 2) or not levels:
        return "like ids", None
    return "category", [level for _, level in levels]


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
    from scalefme.prepare.dates import days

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
        are_ids = _are_ids(values) and X.shape[1] > 2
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
    read = {name: _read_text(cells, most_levels) for name, cells in texts.items()}
    date_cells = [texts[name] for name in texts if read[name][0] == "date"]
    for name, (kind, detail) in read.items():
        cells = texts[name]
        if kind == "category" and any(_follows(cells, other) for other in date_cells):
            kind = "follows from a date"
        if kind == "date":
            values = days(cells, dates.setdefault(name, str(detail)))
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
        raise InputError(f"{where} has no column to learn from, only {by_reason(left_out)}.")
    if unexpected := {reason: own for reason, own in left_out.items() if reason != "constant"}:
        remedy = " To embed text, use open_dataset(text=...)." * ("free text" in unexpected)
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
    )


def apply_table(table: Table, start: int, recipe: Recipe, text_names: tuple[str, ...]) -> Table:
    plan = recipe.plan
    X = table["X"]
    if plan.get("sparse"):
        return {"X": sparse.csr_array(sparse.csr_array(X) / recipe.arrays["units"])}

    def cells(name: str) -> np.ndarray:
        return table["texts"][:, text_names.index(name)]

    columns = list(np.ascontiguousarray(dense(X).T))
    if plan["dates"]:
        from scalefme.prepare.dates import days

        columns += [days(cells(name), form) for name, form in plan["dates"].items()]
    features = np.zeros((recipe.width, X.shape[0]), np.float32 if X.dtype == np.float32 else float)
    for own, values, scale in zip(
        features, columns, recipe.arrays["scales"].reshape(-1, 5), strict=False
    ):
        own[:] = apply_scale(values, Scale(*scale))
    first = len(columns)
    for name, levels in plan["categories"].items():
        places = {level: at for at, level in enumerate(levels, first)}
        values = cells(name).tolist()
        place_of = {cell: places.get(_level(cell), -1) for cell in set(values)}
        found = np.fromiter(map(place_of.__getitem__, values), np.int64, len(values))
        features[found[found >= 0], found >= 0] = 1 / recipe.arrays["units"][first]  # unseen stay 0
        first += len(levels)
    return {"X": np.ascontiguousarray(features.T.clip(0) if plan["non_negative"] else features.T)}
