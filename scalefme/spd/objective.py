"""One evaluation of the cost and its gradient, summed over partitions. It reads X once."""

import uuid
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from scalefme.engine.execution import map_reduce
from scalefme.engine.shards import Joined, Shard, read
from scalefme.engine.storage.scratch import Scratch
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks, fuse_blocks, map_blocks
from scalefme.solvers.sparse.slices import halo_slices, send_halos
from scalefme.spd.forms import Form, Scatter
from scalefme.spd.geometry.algebra import times
from scalefme.spd.geometry.space import Space
from scalefme.spd.geometry.stack import Stack, stack_batches


def project(
    part: list, space: Space, P: np.ndarray, form: Form, scratch: Scratch
) -> tuple[Shard, list[Shard]]:
    """The features, and X P by batches. The gradient needs only that of X."""
    features = []
    products = []
    for _, X in stack_batches(part):
        products.append(times(space.clean(X), P))
        features.append(form.features(products[-1], P))
    groups = [products[start : start + 64] for start in range(0, len(products), 64)]
    written = [scratch.write({"XP": np.concatenate(group)}) for group in groups]
    return scratch.write({"features": np.concatenate(features)}), written


def edge_terms(
    projected: tuple[Shard, list[Shard]], links: Table, halo: Joined, form: Form
) -> tuple[float, np.ndarray]:
    """An edge that leaves the partition is worked out at both ends, so no derivative travels."""
    own = projected[0].read()["features"]
    cost, G, other_ends = form.compare(own, own, links["inner"])
    G += other_ends
    for others, edges in halo_slices(halo, links):
        shared_cost, derivative, _ = form.compare(own, others, edges)
        cost = cost + shared_cost / 2
        G = G + derivative
    start = 0
    shares = []
    for shard in projected[1]:
        XP = shard.read()["XP"]
        at = slice(start, start + len(XP))
        start = start + len(XP)
        shares.append(form.total(XP, own[at], G[at]))
    return cost, np.sum(shares, axis=0)


def variance_terms(
    part: list, space: Space, P: np.ndarray, MP: np.ndarray, form: Form
) -> tuple[float, Any]:
    """Every matrix has one edge, of weight -1, to the mean M."""
    center = form.features(MP[None], P)
    cost = 0.0
    total = 0
    of_center = np.zeros_like(center)
    for _, X in stack_batches(part):
        XP = times(space.clean(X), P)
        own = form.features(XP, P)
        own_cost, G, G_center = form.compare(own, center, sparse.csc_array(-np.ones((len(X), 1))))
        cost = cost + own_cost
        of_center = of_center + G_center
        total += form.total(XP, own, G)  # type: ignore[assignment]
    return cost, total + form.total(MP[None], center, of_center)


@dataclass(frozen=True, eq=False)
class Objective:
    """As a function of W, where P = `basis` W. It has either `links` or a `mean`."""

    stack: Stack
    basis: np.ndarray
    form: Form
    links: Blocks | None = None
    mean: np.ndarray | None = None  # in the stack's own coordinates

    def _sum(self, W: np.ndarray, form: Form) -> tuple[float, np.ndarray]:
        stack = self.stack
        P = self.basis @ W
        if self.links is None:
            return map_reduce(variance_terms, stack.parts, stack.space, P, self.mean @ P, form)
        scratch = stack.job.scratch.child(uuid.uuid4().hex)
        projected = map_blocks(project, stack.parts, stack.space, P, form, scratch).cached()
        halos = send_halos(scratch, fuse_blocks(read, projected[0])["features"], self.links)
        terms = map_reduce(edge_terms, projected, self.links, halos, form)
        scratch.remove()
        return terms

    def __call__(self, W: np.ndarray) -> tuple[float, np.ndarray]:
        try:
            cost, gradient = self._sum(W, self.form)
        except np.linalg.LinAlgError:  # rounding made a reduced matrix indefinite
            return np.inf, np.zeros_like(W)
        return (float(cost) if np.isfinite(cost) else np.inf), self.basis.T @ gradient

    def scatter(self, W: np.ndarray) -> np.ndarray:
        """F(W), for a Frobenius form."""
        return self.basis.T @ self._sum(W, Scatter())[1] @ self.basis
