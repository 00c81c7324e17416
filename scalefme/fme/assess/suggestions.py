"""Which rows to label next: greedy facility location, in which uncertain rows count for more.

Most picks are typical rows, which bring the others nearest to a label. A few go to rows apart.
"""

import heapq

import numpy as np
from scipy.stats import rankdata

from scalefme import constants
from scalefme.core.layout import PlacedLabels
from scalefme.data.labels import UNLABELLED
from scalefme.data.statistics import random_keys
from scalefme.engine.execution import gather
from scalefme.engine.tables import Table, concatenate, take
from scalefme.engine.tasks import Blocks
from scalefme.fme.assess.novelty import Novelty
from scalefme.fme.training.context import ClassificationProblem
from scalefme.graph.search.metric import squared_norms

REPORTED_ROWS = 25  # that a fit keeps for its report
_FAR_ROWS = 200  # beside the sample, which would lose rare classes
_MOST_PICKS, _APART_EVERY = 500, 5


def _candidates(
    rows: np.ndarray,
    rest: np.ndarray,
    codes: np.ndarray,
    numbers: np.ndarray,
    scores: np.ndarray | None,
    novelty: np.ndarray | None,
    rate: float,
    seed: int,
) -> Table:
    keys = random_keys(numbers, seed)
    novelty = np.zeros(len(keys)) if novelty is None else novelty
    last_near = max(0, len(keys) - _FAR_ROWS - 1)
    is_far = novelty > np.partition(novelty, last_near)[last_near]
    kept = np.flatnonzero((codes == UNLABELLED) & ((keys < rate) | is_far))
    margins = np.zeros(len(kept))
    if scores is not None:
        margins = np.ptp(np.sort(scores[kept], axis=1)[:, -2:], axis=1)
    table = {"rows": rows, "rest": rest, "numbers": numbers, "keys": keys, "novelty": novelty}
    return take(table, kept) | {"margins": margins}


def _distances(first: Table, second: Table) -> np.ndarray:
    """What lies outside the components is taken to be unrelated between rows."""
    squares = first["rows"] @ (-2 * second["rows"].T)
    squares += (squared_norms(first["rows"]) + first["rest"])[:, None]
    squares += squared_norms(second["rows"]) + second["rest"]
    return np.sqrt(squares.clip(0, out=squares), out=squares)


def greedy_cover(
    distances: np.ndarray, nearest: np.ndarray, weights: np.ndarray, bonus: np.ndarray, count: int
) -> list[int]:
    """A gain only ever falls, so a stale one that is not the largest needs no new look."""
    gains = np.maximum(nearest - distances, 0) @ weights * bonus
    heap = sorted((-gain, at) for at, gain in enumerate(gains.tolist()))
    chosen: list[int] = []
    while heap and len(chosen) < count:
        at = heapq.heappop(heap)[1]
        gain = float(np.maximum(nearest - distances[at], 0) @ weights * bonus[at])
        if heap and gain < -heap[0][0]:
            heapq.heappush(heap, (-gain, at))
        else:
            chosen.append(at)
            nearest = np.minimum(nearest, distances[at])
    return chosen


def _pick(
    pool: Table, weights: np.ndarray, labels: PlacedLabels, novelty: Novelty | None, count: int
) -> list[int]:
    """Places in the `pool`, each of whose rows stands for its weight."""
    n_labels = labels.counts.sum()
    distances = _distances(pool, pool)
    np.fill_diagonal(distances, 0)
    nearest = np.full(len(weights), distances.max())
    if novelty:
        nearest = _distances(pool, novelty.labelled).min(axis=1)

    # Some questions go to rows that lie apart: a rare class, or only wild values.
    apart = np.flatnonzero(pool["novelty"] > constants.APART_FROM)
    turns = (n_labels + count) // _APART_EVERY - n_labels // _APART_EVERY
    among = distances[np.ix_(apart, apart)], nearest[apart], weights[apart], np.ones(len(apart))
    picks = apart[greedy_cover(*among, min(turns, -(-len(apart) // _APART_EVERY)))].tolist()
    nearest = np.minimum(nearest, distances[picks].min(axis=0, initial=np.inf))

    # For the others, all beyond a typical distance is equally far.
    typical = np.median(distances[::7, ::7]) or 1
    power = np.clip(n_labels / max(1, len(labels.counts)) - 1, 0, constants.MOST_DOUBT_POWER)
    uncertainty = (1 - rankdata(pool["margins"]) / (len(weights) + 1)) ** power
    others = greedy_cover(
        np.tanh(distances / typical),
        np.tanh(nearest / typical),
        (weights * uncertainty).astype(np.float32),
        uncertainty**0.25,
        count,
    )
    return list(dict.fromkeys(picks + others))[:count]


def rows_to_label(
    problem: ClassificationProblem,
    labels: PlacedLabels,
    scores: Blocks | None,
    novelty: Novelty | None,
    count: int,
    passed: np.ndarray | tuple = (),
    pool_rows: int = 2000,
) -> np.ndarray:
    """Up to `count` unlabelled rows, by their numbers in the input, and none of those `passed`."""
    wanted = pool_rows + 1.1 * count * (count > _MOST_PICKS) + len(passed)
    rate = wanted / max(1, problem.n_rows - labels.counts.sum())
    parts = gather(
        _candidates,
        problem.compact.rows,
        problem.compact.rest,
        labels.codes,
        problem.layout.row_numbers,
        scores,
        novelty and novelty.distances,
        rate,
        (problem.seed + 6) % 2**32,
    )
    found = concatenate(parts)
    found = take(found, np.argsort(found["keys"]))
    found = take(found, ~np.isin(found["numbers"], passed))
    if not len(found["keys"]):
        return np.zeros(0, np.int64)
    # The farthest rows are all here, and so stand only for themselves.
    far = found["novelty"] > np.sort(found["novelty"])[-_FAR_ROWS - 1 :][0]
    sampled = ~far & (found["keys"] < rate)
    kept = far | (sampled & (sampled.cumsum() <= 1.25 * pool_rows))
    pool = take(found, kept)
    weights = np.where(far[kept], min(1, rate), 1.0)
    chosen = pool["numbers"][_pick(pool, weights, labels, novelty, min(count, _MOST_PICKS))]
    others = found["numbers"][~np.isin(found["numbers"], chosen)]
    return np.append(chosen, others)[:count].astype(np.int64)
