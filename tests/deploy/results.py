from pathlib import Path

import numpy as np

from scalefme import load
from tests.oracles import assert_close

DEPLOY = Path(__file__).parents[2] / "deploy"


def assert_same_fit(path, expected):
    found = load(path)
    assert_close(np.asarray(found.embedding_), np.asarray(expected.embedding_), 1e-5)
    np.testing.assert_array_equal(found.labels_, expected.labels_)
