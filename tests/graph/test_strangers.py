"""Very sparse rows, some of which share no column with any other."""

import numpy as np
import pytest
from scipy import sparse

from scalefme import FME, knn_graph


def documents(n_lone, n_empty, is_scaled, n=900):
    """Three topics of 40 words each, then rows with words of their own, then empty ones."""
    rng = np.random.default_rng(0)
    words = np.vstack(
        [
            rng.random((n, 40)).argsort(axis=1)[:, :3] + 40 * (np.arange(n)[:, None] % 3),
            120 + np.arange(3 * n_lone).reshape(-1, 3),
        ]
    )
    values = rng.uniform(1, 3, words.shape)
    values /= np.linalg.norm(values, axis=1, keepdims=True) if is_scaled else 1
    starts = np.minimum(3 * np.arange(len(words) + n_empty + 1), words.size)
    return sparse.csr_array((values.ravel(), words.ravel(), starts))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("cell_rows", [None, 700])
@pytest.mark.parametrize(
    ("n_lone", "n_empty", "is_scaled"),
    [(800, 0, True), (800, 0, False), (800, 3, True), (700, 600, False), (0, 2, True)],
)
def test_no_row_is_a_hub_and_topics_stay_apart(
    configure, n_lone, n_empty, is_scaled, cell_rows, metric
):
    configure(cell_rows=cell_rows)
    S = knn_graph(documents(n_lone, n_empty, is_scaled), metric=metric).to_scipy()
    assert np.diff(S.indptr).max() < 150
    edges = S[:900].tocoo()
    is_own = (edges.col < 900) & (edges.col % 3 == edges.row % 3)
    assert edges.data[is_own].sum() > 0.95 * edges.data.sum()


def test_the_same_holds_for_a_dense_array_and_with_no_shared_column_at_all():
    for X in (documents(700, 0, True).toarray(), np.eye(700), sparse.eye_array(700, format="csr")):
        assert np.diff(knn_graph(X).to_scipy().indptr).max() < 150


def test_strangers_do_not_spoil_the_labels():
    model = FME().fit(documents(800, 3, True), {row: row % 3 for row in range(9)})
    assert np.mean(model.labels_[:900] == np.arange(900) % 3) > 0.99
