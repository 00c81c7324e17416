"""A graph's connected components, counted without gathering it."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from scalefme.data.labels import UNLABELLED
from scalefme.engine.execution import gather
from scalefme.engine.tables import Table, concatenate
from scalefme.engine.tasks import Blocks, map_blocks
from scalefme.graph.matrix import GraphMatrix


def _pieces(part: Table, start: int) -> np.ndarray:
    """Each row's component inside its partition, by a number that no other partition uses."""
    inner = part["inner"] if part["inner"].data.all() else part["inner"] > 0
    # The same for a symmetric matrix as weak components, and with no transpose.
    return start + connected_components(inner, connection="strong")[1].astype(np.int64)


def _summary(part: Table, pieces: np.ndarray, halo: np.ndarray, codes: np.ndarray | None) -> Table:
    outer, first = part["outer"].tocoo(), pieces.min()
    links = np.unique((pieces[outer.row] << 32 | halo[outer.col])[outer.data != 0])
    sizes = np.bincount(pieces - first)
    labelled = np.bincount(pieces - first, np.broadcast_to(codes != UNLABELLED, len(pieces)))
    return {"pieces": first + np.arange(len(sizes)), "sizes": sizes, "labelled": labelled} | {
        "links": links
    }


def count_components(matrix: GraphMatrix, codes: Blocks | None) -> dict[str, int]:
    """How many there are, the rows of the largest, and the rows of those that hold no label."""
    pieces = map_blocks(_pieces, matrix.parts, Blocks(matrix.bounds[:-1].tolist()))
    found = concatenate(gather(_summary, matrix.parts, pieces, matrix.halo(pieces), codes))
    ends = np.searchsorted(found["pieces"], np.divmod(found["links"], 2**32))
    links = sparse.coo_array((np.ones(ends.shape[1]), ends), shape=(len(found["pieces"]),) * 2)
    count, component = connected_components(links, directed=False)
    sizes, labelled = (np.bincount(component, found[name]) for name in ("sizes", "labelled"))
    health = {"components": int(count), "largest": int(sizes.max())}
    return health if codes is None else health | {"unreached": int(sizes[labelled == 0].sum())}
