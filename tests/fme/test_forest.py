"""The source of trees: its arrays against scikit-learn's own trees, and what it gains."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from scalefme import FME, load
from scalefme.fme.sources import forest as source
from scripts.datasets import accuracy
from tests.oracles import assert_close
from tests.samples import blobs


def thresholds(n=900, seed=0):
    """Two of twelve columns decide the class, by rules that no line can draw."""
    X = np.random.default_rng(seed).normal(size=(n, 12))
    return X, (abs(X[:, 0]) > 0.7) + 2 * (abs(X[:, 1]) > 0.7)


@given(st.integers(0, 1000), st.integers(2, 40), st.integers(1, 5))
def test_the_arrays_vote_as_scikit_learns_trees_do(seed, n, width):
    rng = np.random.default_rng(seed)
    X = rng.integers(4, size=(n, width)).astype(np.float32)  # with copies, so leaves are mixed
    codes, new = 2 * rng.integers(3, size=n), rng.uniform(-1, 4, (21, width)).astype(np.float32)
    trees = [DecisionTreeClassifier(max_features=1, random_state=s).fit(X, codes) for s in range(3)]
    means = [source._leaf_means(tree.tree_, X, np.ones(n), np.eye(5)[codes]) for tree in trees]
    arrays = source._as_arrays([tree.tree_ for tree in trees]) | {
        "shares": sparse.vstack(means, "csr")
    }
    forest = source.ForestPredictor(np.zeros(width), np.ones(width), **arrays)
    expected = np.zeros((21, 5))
    expected[:, np.unique(codes)] = np.mean([tree.predict_proba(new) for tree in trees], axis=0)
    assert_close(forest(new), expected, 1e-6)


def test_out_of_bag_scores_do_not_know_their_label():
    X = np.random.default_rng(0).normal(size=(300, 5))
    codes = np.arange(300) % 2
    forest, unseen = source.grow_forest(X, codes, 2, 0)
    assert np.mean(forest(X).argmax(axis=1) == codes) == 1
    assert np.mean(forest.votes(X, unseen).argmax(axis=1) == codes) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-12, 0), (1, 1e9)])
def test_it_keeps_up_with_a_forest_in_any_units(unit, offset):
    X, truth = thresholds()
    y = np.where(np.arange(900) < 200, truth, -1)
    peer = RandomForestClassifier(random_state=0, oob_score=True).fit(X[:200], y[:200])
    model = FME().fit(unit * X + offset, y)
    assert accuracy(model.labels_, truth, y) > accuracy(peer.predict(X), truth, y) - 3 > 80
    assert model.source_weights_["forest"] > 0.9
    assert model.baselines_["random forest"] == pytest.approx(peer.oob_score_, abs=0.05)


@pytest.mark.slow
def test_it_is_the_same_on_a_cluster_and_after_saving(configure, request, tmp_path):
    X, truth = thresholds(2700)
    y = np.where(np.arange(2700) < 1200, truth, -1)  # more labels than the sample holds
    new, classes = thresholds(500, 1)
    expected = FME().fit(X, y).predict_proba(new)
    request.getfixturevalue("client")
    configure(partitions=3, shard_rows=700)
    FME().fit(X, y).save(tmp_path / "model.zarr")
    found = load(tmp_path / "model.zarr").predict_proba(new)
    assert_close(found, expected, 1e-3)
    assert np.mean(found.argmax(axis=1) == classes) > 0.97


def test_wide_rows_get_trees_only_if_they_are_a_table():
    X, y, _ = blobs(d=150)
    assert "forest" not in FME().fit(X, y).source_weights_
    assert "random forest" not in FME().fit(pd.DataFrame(X).add_prefix("e"), y).baselines_
    assert "forest" in FME().fit(pd.DataFrame(1 * (X > 0)).add_prefix("has_"), y).source_weights_


def test_a_category_of_400_values_is_learnt_from():
    rng = np.random.default_rng(0)
    shop = rng.integers(400, size=2400)
    frame = pd.DataFrame(rng.normal(size=(2400, 3)), columns=list("abc"))
    frame["shop"] = [f"shop {number}" for number in shop]
    y = np.where(np.arange(2400) < 900, shop % 4, -1)
    # A tenth of the other rows are from shops that have no label.
    assert accuracy(FME().fit(frame, y).labels_, shop % 4, y) > 85
