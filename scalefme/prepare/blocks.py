"""How much each block of a row's features counts: its text, say, beside its numbers.

A block's plain share is the one at which it varies the distances between rows as much as any other.
The labels judge multiples of those, by the evidence of a Gaussian process whose kernel falls with
the weighted distance. An idle block that is narrow, as one of a few numbers or categories is, cuts
the graph apart, where a wide one only blurs it. So a narrow block must earn its share.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import linalg, sparse
from scipy.stats import rankdata

from scalefme import constants
from scalefme.data.columns import Column
from scalefme.data.labels import UNLABELLED, Labels
from scalefme.data.sources import DataSource
from scalefme.data.statistics import random_keys
from scalefme.data.targets.cells import known_cells
from scalefme.engine import tables
from scalefme.engine.execution import gather
from scalefme.engine.job import Job
from scalefme.engine.progress import logger
from scalefme.engine.resources import Resources
from scalefme.engine.shards import Sharded, side_by_side
from scalefme.engine.tables import Matrix, Table
from scalefme.prepare.recipe import Recipe
from scalefme.prepare.sampling import sample_of

_JUDGED_ROWS = 400
_SWEEPS = 6
_LEAST_SHARE = 1e-4  # so that stored features can be weighed anew


def _distances(X: Matrix, edges: list[int]) -> np.ndarray:
    """For each block, the squared distances between all rows."""
    found = []
    for start, stop in pairwise(edges):
        block = X[:, start:stop].astype(float)
        products = tables.dense(block @ block.T)
        lengths = products.diagonal()
        found.append((lengths[:, None] + lengths - 2 * products).clip(0))
    return np.array(found)


def _are_narrow(plain: np.ndarray) -> np.ndarray:
    return plain < constants.NARROW_BLOCK * plain.max()


def _as_shares(weights: np.ndarray) -> list[float]:
    return np.maximum(weights / (weights.sum() or 1), _LEAST_SHARE).round(6).tolist()


def plain_weights(features: Sharded, edges: list[int]) -> dict[str, list[float]]:
    """Each block's "variances", its "plain" share, and its "shares" before any label is seen."""
    X = sample_of(features, _JUDGED_ROWS)["X"]
    pairs = _distances(X, edges)[:, ~np.eye(X.shape[0], dtype=bool)]
    if not pairs.size:
        pairs = np.ones((len(edges) - 1, 1))
    means = pairs.mean(axis=1)
    varies = means > 1e-12
    plain = np.where(varies, means / np.maximum(pairs.std(axis=1), 0.05 * means + 1e-30), 0)
    return {
        "variances": np.where(varies, means / 2, 1).tolist(),
        "plain": _as_shares(plain),
        "shares": _as_shares(np.where(_are_narrow(plain), constants.UNEARNED_LEVEL, 1) * plain),
    }


def _evidence(squares: np.ndarray, Y: np.ndarray) -> float:
    """The log marginal likelihood of centred indicators, at the best noise and amplitude."""
    kernel = np.exp(-squares / 2)
    kernel += kernel.mean() - kernel.mean(axis=0) - kernel.mean(axis=1)[:, None]
    kernel /= max(kernel.diagonal().mean(), 1e-12)
    found = []
    for noise in constants.BLOCK_NOISES:
        root = linalg.cholesky(kernel + noise * np.eye(len(Y)), lower=True, check_finite=False)
        misfit = np.sum(linalg.solve_triangular(root, Y, lower=True, check_finite=False) ** 2)
        # The centred rows have one dimension less, in which the kernel is only the noise.
        volume = np.log(root.diagonal()).sum() - np.log(noise) / 2
        found.append(-(len(Y) - 1) * np.log(misfit) / 2 - volume)
    return max(1, Y.shape[1] - 1) * max(found)


def _centered_targets(known: Table) -> np.ndarray | None:
    """None if the labels can say nothing of the blocks."""
    if "Y" not in known:
        Y = (known["code"][:, None] == np.unique(known["code"])).astype(float)
        return Y - Y.mean(axis=0) if 1 < Y.shape[1] < len(Y) else None
    Y = known["Y"]
    # Ranks, since one wild number would otherwise decide.
    masked = np.ma.array(rankdata(Y, axis=0) if Y.dtype.kind == "f" else Y, mask=~known_cells(Y))
    Y = (masked - masked.mean(axis=0)).filled(0)
    return Y[:, Y.any(axis=0)] if Y.any() and len(Y) > 2 else None


def learn_shares(distances: np.ndarray, Y: np.ndarray, plain: np.ndarray) -> list[float]:
    """`distances` are each block's squares between labelled rows, in its own variances."""
    evidence: dict[tuple, float] = {}

    def shares(levels: tuple) -> np.ndarray:
        return plain * levels / (plain @ levels)

    def judge(levels: np.ndarray) -> float:
        if not levels.any():
            return -np.inf
        if (key := tuple(levels / levels.max())) not in evidence:
            evidence[key] = _evidence(np.tensordot(shares(key), distances, 1), Y)
        return evidence[key]

    # A Gibbs sampler visits the likely levels, of which there are too many to try all.
    random = np.random.default_rng(0)
    for start in np.eye(len(plain)):
        judge(start)
    now = np.ones(len(plain))
    for block in list(range(len(plain))) * _SWEEPS:
        tried = np.tile(now, (len(constants.BLOCK_LEVELS), 1))
        tried[:, block] = constants.BLOCK_LEVELS
        now = tried[np.argmax(list(map(judge, tried)) + random.gumbel(size=len(tried)))]
        now = now / now.max()
    odds = np.exp(np.array(list(evidence.values())) - max(evidence.values()))
    odds /= odds.sum()
    visited = np.array(list(map(shares, evidence)))
    means = odds @ visited
    medians = np.quantile(visited, 0.5, axis=0, weights=odds, method="inverted_cdf")
    return _as_shares(np.where(_are_narrow(plain), np.minimum(means, medians), means))


def _factors(recipe: Recipe) -> np.ndarray:
    """Of each column."""
    if not recipe.weights:
        return np.ones(recipe.width)
    squares = np.divide(recipe.weights["shares"], recipe.weights["variances"])
    return np.repeat(np.sqrt(squares), np.diff(recipe.plan["edges"]))


def _scaled(table: Table, factors: np.ndarray) -> Table:
    X = table["X"]
    factors = factors.astype(X.dtype)
    return {"X": sparse.csr_array(X.multiply(factors)) if sparse.issparse(X) else X * factors}


def reweighed(source: DataSource, recipe: Recipe) -> DataSource:
    """Prepared rows, with the weights of `recipe` in place of those that they have."""
    own = Recipe.from_state(source.preparation)
    if own is not None and own.weights != recipe.weights:
        table = source.shards(Resources.available()).map(_scaled, _factors(recipe) / _factors(own))
        source = replace(
            source, data=Column(table, "X", source.dtype, source.shape[1:], source.sparse)
        )
    return replace(source, preparation=recipe.to_state())


def _labelled(table: Table, start: int, rate: float) -> Table:
    keys = random_keys(start + np.arange(len(table["code"])), 9)
    return tables.take(table, np.flatnonzero((table["code"] != UNLABELLED) & (keys < rate)))


def weighed_by_labels(
    job: Job, source: DataSource, labels: Labels, tolerance: float = 0
) -> DataSource:
    """Rows of several blocks, weighed anew, unless no share's root moves by the `tolerance`."""
    recipe = Recipe.from_state(source.preparation)
    if not recipe or len(recipe.weights.get("shares", ())) < 2 or labels.counts.sum() < 3:
        return source
    with job.progress.step("weigh blocks"):
        targets = [labels.targets.table] if labels.targets else []
        table = side_by_side(source.rows(job).table, labels.table, *targets)
        rate = _JUDGED_ROWS / labels.counts.sum()
        known = tables.concatenate(gather(_labelled, table.blocks, table.starts, rate))
        if (Y := _centered_targets(known)) is None:
            return source
        now = np.array(recipe.weights["shares"])
        distances = _distances(known["X"], recipe.plan["edges"]) / now[:, None, None]
        shares = learn_shares(distances, Y, np.array(recipe.weights["plain"]))
    if (abs(np.sqrt(shares) - np.sqrt(now)) < tolerance).all():
        return source
    weights = recipe.weights | {"shares": shares, "by_labels": True}
    recipe = replace(recipe, weights=weights)
    logger.info(recipe.description.rpartition("\n")[2])
    return reweighed(source, recipe)
