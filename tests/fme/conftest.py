import pytest

from scalefme import knn_graph
from tests.samples import blobs, sparse_blobs


@pytest.fixture(params=["whole", "partitioned", "sparse", "wide"])
def data(request, configure):
    """X, y and S, under each layout that the solvers have."""
    if request.param != "whole":
        configure(partitions=3, shard_rows=50)
    if request.param == "wide":
        configure(wide=4)
    X, y, _ = (
        sparse_blobs(d=12, labels=12, spread=0.7)
        if request.param in ("sparse", "wide")
        else blobs(labels=12, spread=0.7)
    )
    return X, y, knn_graph(X).to_scipy()
