"""Empty columns of sparse rows change no result."""

import numpy as np
import pytest
from scipy import sparse

from scalefme import FME, knn_graph, load
from scalefme.errors import InputError
from tests.oracles import assert_close

truth = np.arange(400) % 4
X = sparse.random_array((400, 200), density=0.05, rng=0, format="lil")
X[np.arange(400), truth] = 1
X = X.tocsr()
WIDE = sparse.csr_array((X.data, X.indices * 600, X.indptr), (400, 2**17))
y = np.where(np.arange(400) < 20, truth, -1)


@pytest.mark.parametrize("out_of_sample", ["auto", "linear", "graph"])
@pytest.mark.parametrize("is_given", [False, True])
@pytest.mark.slow
def test_the_fit_is_that_of_the_used_columns(anywhere, tmp_path, out_of_sample, is_given):
    options = {"mu": 1, "gamma": 1, "tol": 1e-9, "out_of_sample": out_of_sample}
    narrow = FME(**options).fit(X, y)
    FME(**options).fit(WIDE, y, knn_graph(WIDE) if is_given else None).save(tmp_path / "m.zarr")
    wide = load(tmp_path / "m.zarr")
    assert_close(wide.embedding_, narrow.embedding_, 1e-6)
    assert wide.coef_.shape == (4, 2**17)
    assert_close(wide.coef_[:, : 200 * 600 : 600], narrow.coef_, 1e-6)
    assert_close(wide.transform(WIDE[:30]), narrow.transform(X[:30]), 1e-6)
    np.testing.assert_array_equal(wide.predict(WIDE[:3].toarray()), narrow.predict(X[:3]))


def test_a_new_row_in_unused_columns_is_novel_and_its_faults_are_placed():
    model = FME().fit(WIDE, y)
    assert model._model.embedding.coefficients.shape == (202, 4)
    other = WIDE[:2].tolil()
    other[1, 7] = 9
    assert model.novelty(other)[1] > 3 * model.novelty(WIDE[:2])[1]
    other[1, 7] = np.nan
    with pytest.raises(InputError, match="row 1, column 7"):
        model.predict(other)
