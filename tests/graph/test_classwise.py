import numpy as np
import pytest
from scipy.spatial.distance import cdist

from scalefme.engine.job import Job
from scalefme.engine.resources import even_bounds
from scalefme.graph.classwise import class_affinities
from scalefme.graph.settings import GraphSettings
from scalefme.io.opening import open_labels, open_source
from tests.samples import sheet
from tests.spd.oracles import affinities


def found(X, y, n_within, n_between, method="auto"):
    settings = GraphSettings.checked(n_within, "euclidean", "binary", None, method, 0)
    source = open_source(X)
    with Job(source.n_bytes) as job:
        labels, bounds = open_labels(job, y, source, len(X)), even_bounds(len(X), 3)
        rows = source.rows(job)
        matrix = class_affinities(job, job.scratch, rows, labels, settings, n_between, bounds)
        return matrix.read()["S"].toarray()


@pytest.mark.parametrize("sizes", [(60, 40, 1, 2), (100, 3)])
def test_small_data_is_exact(anywhere, configure, sizes):
    configure(shard_rows=25)
    y = np.random.default_rng(0).permutation(np.repeat(np.arange(-1, len(sizes)), [17, *sizes]))
    X = sheet(120)
    np.testing.assert_array_equal(found(X, y, 4, 6), affinities(cdist(X, X), y, 4, 6))


@pytest.mark.parametrize("method", ["auto", "nndescent"])
@pytest.mark.slow
def test_cells_find_other_classes_however_far_they_are(configure, method):
    configure(shard_rows=700, cell_rows=60 if method == "auto" else 600)
    y = np.arange(2100) % 3
    X = sheet(2100) + 5 * (y == 2)[:, None]
    ours, exact = found(X, y, 5, 5, method), affinities(cdist(X, X), y, 5, 5)
    for sign in (1, -1):
        assert np.mean(ours[exact == sign] == sign) > 0.97
    assert ((ours == -1).sum(axis=1) >= 5).all()
