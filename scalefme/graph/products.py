"""The sparse product at the heart of every iteration."""

import numpy as np

from scalefme.engine.tables import Table


def edge_sums(part: Table, x: np.ndarray, halo: np.ndarray) -> np.ndarray:
    """For each row of a partition, the weighted sum of its neighbours' rows, as a new array."""
    product = part["inner"] @ x
    if len(halo):
        product += part["outer"] @ halo
    return product
