"""A faster search of long rows: find spare candidates in principal components, and re-rank them."""

import numpy as np
from scipy import linalg, sparse

from scalefme.engine.tables import Matrix
from scalefme.graph.search.exact import search_scaled
from scalefme.graph.search.metric import Scaling, squared_norms
from scalefme.graph.search.quantized import can_quantize, quantized_candidates
from scalefme.kernels.lanes import HAS_WORD_PRODUCTS

SPARE_AXES, _POWER_STEPS = 16, 3
_WIDTHS, _LENGTHS = (16, 32, 48, 64, 96, 128, 192), (1.2, 1.6, 2.0, 2.6)  # those in neighbours
TRIED_LENGTH = 4  # of the probes' true lists, on which those are tried
_WANTED_RECALL = 0.99
_TILE_ROWS = 512


def leading_axes(X: Matrix, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Axes and variances, by subspace iteration. Sparse X is centred only inside the products."""
    scaling = Scaling.around(X)
    X = scaling.apply(X, np.float64 if sparse.issparse(X) else np.float32)
    mean = X.mean(axis=0)
    axes = rng.standard_normal((X.shape[1], min(count + SPARE_AXES, *X.shape))).astype(X.dtype)
    for _ in range(_POWER_STEPS):
        scores = linalg.lu(X @ axes - mean @ axes, permute_l=True, check_finite=False)[0]
        axes = X.T @ scores - np.outer(mean, scores.sum(axis=0))
    axes = np.linalg.qr(axes)[0]
    scores = (X @ axes - mean @ axes).astype(np.float64)
    squares, rotation = (part[..., ::-1][..., :count] for part in np.linalg.eigh(scores.T @ scores))
    return axes @ rotation, squares.clip(0) * scaling.scale**2 / X.shape[0]


def long_axes(rows: np.ndarray) -> np.ndarray | None:
    """As many as could pay, or None if the rows are short or sparse."""
    widths = [width for width in _WIDTHS if 3 * width <= min(rows.shape)]
    if sparse.issparse(rows) or len(widths) < 2:
        return None
    return leading_axes(rows, widths[-1], np.random.default_rng(0))[0].astype(np.float32)


def reduce_rows(X: np.ndarray, scaling: Scaling, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows' components, and their whole squared lengths."""
    tiles = (scaling.apply(X[at : at + _TILE_ROWS]) for at in range(0, max(1, len(X)), _TILE_ROWS))
    with np.errstate(over="ignore", invalid="ignore"):
        points, norms = zip(*((tile @ axes, squared_norms(tile)) for tile in tiles), strict=True)
    return np.concatenate(points), np.concatenate(norms)


def usable_reductions(
    points: np.ndarray, norms: np.ndarray, k: int
) -> list[tuple[int, int, float]]:
    """Widths that find nearly all true neighbours, each with the candidates and the share it needs.

    `points` holds each probe and then its true list. A row's length outside the components adds to
    its distances, though near rows share some of it.
    """
    squares, inside = (
        np.cumsum(np.square(v).reshape(*v.shape[:2], -1, 16).sum(axis=3), axis=2)
        for v in (points[:, 1:] - points[:, :1], points[:, 1:])
    )
    found = []
    for width in (width for width in _WIDTHS if width <= points.shape[2]):
        rest = norms[:, 1:] - inside[:, :, width // 16 - 1]
        ranks = {
            share: (squares[:, :, width // 16 - 1] + share * rest)
            .argsort(axis=1)
            .argsort(axis=1)[:, :k]
            for share in (0.0, 0.4, 0.7, 1.0)
        }
        needed = {share: np.quantile(rank, _WANTED_RECALL) + 1 for share, rank in ranks.items()}
        share = min(needed, key=needed.__getitem__)
        counts = (int(np.ceil(length * k)) + 1 for length in _LENGTHS)
        if count := next((count for count in counts if count > needed[share]), None):
            found.append((width, count, share))
    return found


def reduced_candidates(
    points: np.ndarray, norms: np.ndarray, count: int, share: float
) -> np.ndarray | None:
    """Or None, if float32 cannot tell these rows apart."""
    rest = np.float32(share) * (norms - squared_norms(points)).clip(0)
    # Bytes would be too coarse for the later components.
    may_round = HAS_WORD_PRODUCTS and can_quantize(points) and np.isfinite(norms).all()
    if may_round and (ids := quantized_candidates(points, count, count, rest)) is not None:
        return ids
    points = points - points[len(points) // 2]
    ids, is_sharp = search_scaled(points, points, count, rest)
    return ids if is_sharp else None
