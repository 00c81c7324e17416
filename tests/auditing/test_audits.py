"""The promise of an audit, what people do to it, and the watch on new rows."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from scalefme import FME, Labeller, load
from scalefme.auditing import bounds
from scalefme.errors import InputError
from tests.samples import blobs, store

X, y, truth = blobs(2000, 6, 4, labels=15, spread=1.1)


@pytest.fixture(scope="module")
def fitted():
    return FME().fit(X, y)


@pytest.fixture
def model(fitted):
    fitted._notes.pop("audit", None)
    return fitted


def answers(audit):
    return {row: truth[row] for row in audit.rows}


@pytest.mark.parametrize("first_wrong", [0, 300, 700])
def test_the_risk_is_kept_where_it_is_greatest(first_wrong):
    """Every set from `first_wrong` rows on is just too poor, and all smaller ones are flawless."""
    is_wrong = np.zeros(1000, bool)
    is_wrong[first_wrong : first_wrong + first_wrong // 9 + 2] = True
    is_wrong[first_wrong + first_wrong // 9 + 2 :: 10] = True
    sizes, random, broken = np.arange(50, 1001, 50), np.random.default_rng(0), 0
    for _ in range(400):
        rows = np.sort(random.choice(1000, 200, replace=False))
        tallies = (np.searchsorted(own, sizes) for own in (rows, rows[is_wrong[rows]]))
        last = bounds.last_certified(sizes, *tallies, 0.9, 0.1, random.random())
        broken += last is not None and is_wrong[: sizes[last]].mean() > 0.1
    assert broken > 4 and binomtest(broken, 400, 0.1, "greater").pvalue > 0.05


def test_all_sittings_together_spend_the_risk_once():
    assert sum(bounds.risk_of(sitting, 0.9) for sitting in range(60)) == pytest.approx(0.1)


@given(st.integers(0, 50), st.integers(1, 50))
def test_exact_intervals(right, wrong):
    expected = binomtest(right, right + wrong).proportion_ci(0.9)
    assert bounds.exact_interval(right, wrong, 0, 0.9) == pytest.approx(expected)


def test_the_promise_and_the_intervals_hold(model):
    is_right, shares = model.labels_ == truth, np.bincount(truth) / len(truth)
    audits = (model.audit(300, seed) for seed in range(30))
    results = [audit.certify(answers(audit)) for audit in audits]
    assert np.mean([r.n_accepted for r in results]) > 0.3 * len(X)
    assert sum(r.n_accepted and is_right[r.accepted].mean() < 0.9 for r in results) <= 5
    assert all(r.accepted.sum() == r.n_accepted and not r.accepted[y >= 0].any() for r in results)
    low, high = np.moveaxis([r.share_intervals for r in results], -1, 0)
    assert np.mean((low <= shares) & (shares <= high)) > 0.85
    assert np.mean(high - low) < 0.8 * 2 * 1.645 * np.sqrt(0.25 * 0.75 / 300)
    low, high = np.transpose([r.accuracy_interval for r in results])
    assert np.mean((low <= is_right[y < 0].mean()) & (is_right[y < 0].mean() <= high)) > 0.85
    low, high = np.moveaxis([r.recall_intervals for r in results], -1, 0)
    recalls = [is_right[(truth == c) & (y < 0)].mean() for c in range(4)]
    assert np.mean((low <= recalls) & (recalls <= high)) > 0.85


def test_skipped_rows_and_unknown_classes_count_against_it(model):
    audit = model.audit(300)
    is_right = model.labels_ == truth
    honest = audit.certify(answers(audit))
    skipped = audit.certify({row: truth[row] for row in audit.rows if is_right[row]})
    other = audit.certify({row: truth[row] if is_right[row] else 99 for row in audit.rows})
    assert skipped.threshold == other.threshold == honest.threshold
    assert "'99'" in str(other) and not audit.answered({audit.rows[0]: "?"}).answers
    assert skipped.accuracy_interval == (honest.accuracy_interval[0], 1)
    with pytest.raises(InputError, match="did not draw"):
        audit.certify({int(np.argmax(y >= 0)): 0})


def test_a_small_audit_says_how_many_more_rows_would_help(model):
    audit = model.audit(10)
    result = audit.certify(answers(audit), 0.85)
    assert result.n_accepted == 0 and f"{result.more_rows} more" in str(result)
    more = result.audit.extend(400)
    assert more.rows[:10] == audit.rows and more.certify(answers(more), 0.85).n_accepted > 0


@pytest.mark.usefixtures("anywhere")
@pytest.mark.slow
def test_a_lazy_result_gives_the_same_certificate(model, configure, tmp_path):
    audit = model.audit(200)
    expected = audit.certify(answers(audit))
    configure(shard_rows=300)
    lazy = FME().fit(store(tmp_path / "rows.zarr", X=X, y=y))
    other = lazy.audit(200)
    assert other.rows == audit.rows
    other.certify(answers(other))
    lazy.save(tmp_path / "m")
    found = load(tmp_path / "m").certificate()
    assert np.mean(found.accepted.compute() == expected.accepted) > 0.99
    np.testing.assert_allclose(found.share_intervals, expected.share_intervals, atol=1e-3)
    assert lazy.fit(X, y).certificate() is None


def test_sheets_in_two_sittings(command):
    pd.DataFrame(X).add_prefix("x").assign(label=y).to_csv("rows.csv", index=False)
    command("fit fme rows.csv -o m.zarr")
    command("fit fme rows.csv -o other.zarr --n-neighbors 7")
    for name, count in ("a.csv", 100), ("b.csv", 300):
        command(f"audit m.zarr -n {count} -o {name}")
        sheet = pd.read_csv(name)
        assert "no answers yet" in command("audit m.zarr -n 7 -o again.csv --overwrite").out
        assert pd.read_csv("again.csv").equals(sheet)
        assert len(sheet) == count and "guess" not in sheet and sheet["label"].isna().all()
        sheet.assign(label=truth[sheet["id"]])[::-1].to_csv(name, index=False, sep=";")
        summary = json.loads(command(f"certify m.zarr {name} --precision 0.85 --json").out)
    assert summary["n_audited"] == 400
    command("export m.zarr -o out.csv")
    out = pd.read_csv("out.csv")
    assert out["accepted"].sum() == summary["n_accepted"] > 500
    assert (out["label"] == truth)[out["accepted"]].mean() > 0.85
    command("report m.zarr -o report.html")
    assert "Audited classes" in Path("report.html").read_text()
    command("audit other.zarr -o c.csv")
    assert "another fit" in command("certify other.zarr a.csv", 2).err
    assert "drawn like the audited" in command("predict m.zarr rows.csv -o new.csv").out
    assert pd.read_csv("new.csv")["accepted"].any()


def test_a_loops_audit_certifies_the_labels_that_it_drew():
    loop = Labeller(X, y)
    before = loop.labels_
    loop.teach({row: truth[row] for row in loop.audit(300)})
    result = loop.snapshot().audit.certify(precision=0.85)
    assert result.n_accepted > 500 and (before == truth)[result.accepted].mean() > 0.85
    assert loop.fit().certificate() is None


def test_new_rows_are_accepted_only_while_they_look_like_the_fit():
    rows, labels, classes = blobs(3000, 6, 5, labels=15, spread=2.5)
    is_old = (np.arange(3000) < 1500) & (classes < 4)
    model = FME().fit(rows[is_old], labels[is_old])
    audit = model.audit(200)
    audit.certify({row: classes[is_old][row] for row in audit.rows})
    rows, classes = rows[1500:], classes[1500:]
    usual = model.watch(rows[classes < 4])
    assert usual.like_the_fit and 0.02 < usual.novel_share < 0.09 and usual.accepted.mean() > 0.8
    unseen = model.watch(rows)
    assert unseen.novel[classes == 4].mean() > 0.8
    for watch in unseen, model.watch(rows[classes < 2]):
        assert not watch.like_the_fit and not watch.accepted.any()
