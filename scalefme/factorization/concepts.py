"""The concepts U for given codes. These steps see sums over all rows, and never the rows."""

from contextlib import suppress

import numpy as np
from scipy.optimize import nnls

from scalefme.engine.tables import Table
from scalefme.factorization.codes import SWEEPS, descend, rescale
from scalefme.factorization.model import Model

_MOST_CANDIDATES = 96


def unit_rows(A: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A's rows at length 1, and what each was divided by. A zero row stays zero."""
    lengths = np.linalg.norm(A, axis=1)
    lengths[lengths == 0] = 1
    return A / lengths[:, None], lengths


def free_concepts(model: Model, U: np.ndarray, sums: Table) -> Table:
    H = sums["H"]
    targets = (1 + model.alpha) * sums["B"]
    if model.multiplicative:
        return {"U": rescale(U, targets, H @ U, model.dtype)}
    new = descend(U.T, H, targets.T, model.stride).T
    # A concept that no row uses is kept, since a later step may use it.
    return {"U": np.where(np.diag(H)[:, None] > 0, new, U)}


def _best_mixture(points: np.ndarray, mixture: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Weights >= 0 that bring the rows of `points` at least as near `target` as `mixture` does."""
    miss = target - mixture @ points
    # Among many candidates, only those in use and those that point toward the target.
    chosen = mixture > 0
    chosen[np.argsort(points @ miss)[-_MOST_CANDIDATES:]] = True
    new = np.zeros_like(mixture)
    with suppress(RuntimeError):  # nnls can cycle on degenerate candidates
        new[chosen] = nnls(points[chosen].T, target)[0]
    return new if np.linalg.norm(target - new @ points) < np.linalg.norm(miss) else mixture


def mixed_concepts(model: Model, U: np.ndarray, sums: Table) -> Table:
    """The best non-negative mixture C of the candidates [W, V, N], whose products with X we know.

    Also D, the direction in which the new U would like to move: the next N is max(XD', 0).
    """
    k = len(U)
    H = sums["H"]
    B = sums["B"]
    T, lengths = unit_rows(np.vstack([U, B, sums["NX"]]))
    # The candidates' coordinates in their own span, so that the sweeps do not depend on d.
    values, vectors = np.linalg.eigh(T @ T.T)
    spanning = values >= 1e-13 * values[-1]
    points = vectors[:, spanning] * np.sqrt(values[spanning])
    targets = (1 + model.alpha) * lengths[k : 2 * k, None] * points[k : 2 * k]
    unchanged = np.eye(k, 3 * k) * lengths
    mixtures = unchanged.copy()
    concepts = mixtures @ points
    for c in np.tile(np.flatnonzero(np.diag(H) > 0), SWEEPS):
        target = concepts[c] + (targets[c] - H[c] @ concepts) / H[c, c]
        mixtures[c] = _best_mixture(points, mixtures[c], target)
        concepts[c] = mixtures[c] @ points
    new = mixtures @ T
    if model.concept_cost(new, B, H) > model.concept_cost(U, B, H):  # by what the span left out
        new = U
        mixtures = unchanged
    directions, _ = unit_rows((1 + model.alpha) * B - H @ new)
    return {"U": new, "C": (mixtures / lengths).T, "D": directions}
