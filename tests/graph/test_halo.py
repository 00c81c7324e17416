"""What the halo exchange sends. Its values are tested through the products."""

import numpy as np
import pytest
from scipy import sparse

from scalefme.engine.execution import compute
from scalefme.engine.resources import even_bounds
from scalefme.engine.shards import Sharded
from scalefme.engine.tasks import Blocks, Node
from scalefme.solvers.sparse.matrix import GraphMatrix

N = 1920
# No locality: each partition has edges to nearly all others, and needs few rows of each.
S = sparse.random_array((N, N), density=2 / N, rng=0, format="csr")
S = S + S.T


def exchange(n_parts):
    """Each partition's halo of the row numbers, and the tasks that it reads packets from."""
    bounds = even_bounds(N, n_parts)
    matrix = GraphMatrix.partition(Sharded.of({"S": S}), bounds, laplacian=True)
    halos = matrix.halo(Blocks(np.split(np.arange(N), bounds[1:-1])))
    return halos, [
        [a for a in halo.args if isinstance(a, Node) and not a.cache_group] for halo in halos
    ]


def outside_neighbors(first, last):
    return np.setdiff1d(S[first:last].indices, np.arange(first, last))


@pytest.mark.parametrize(("n_parts", "n_workers"), [(4, 4), (12, 2), (24, 6), (64, 16)])
def test_workers_receive_at_most_twice_the_rows_that_they_need(configure, n_parts, n_workers):
    configure(workers=n_workers, relay_rows=0)
    _, packets = exchange(n_parts)
    each, rows = n_parts // n_workers, N // n_workers
    n_received = n_needed = 0
    for worker in range(n_workers):
        read = {p for own in packets[worker * each : (worker + 1) * each] for p in own}
        received = np.concatenate(compute(*(p for p in read if int(p.place * n_workers) != worker)))
        needed = outside_neighbors(worker * rows, (worker + 1) * rows)
        assert set(needed) <= set(received) and len(set(received)) == len(received)
        n_received, n_needed = n_received + len(received), n_needed + len(needed)
    assert n_received <= (1 if n_workers == 2 else 2) * n_needed


@pytest.mark.parametrize("n_parts", [16, 128])
def test_small_workers_send_one_packet_each(configure, n_parts):
    configure(workers=n_parts)
    halos, packets = exchange(n_parts)
    assert len({packet for own in packets for packet in own}) == n_parts
    rows = N // n_parts
    for index, halo in enumerate(compute(*halos.detached())):
        np.testing.assert_array_equal(halo, outside_neighbors(index * rows, (index + 1) * rows))
