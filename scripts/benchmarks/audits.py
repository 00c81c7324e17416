"""Simulated audits, in which the true classes stand in for a person's answers."""

import warnings

import click
import dask
import numpy as np
from sklearn.metrics import roc_auc_score

from scalefme import FME
from scripts.benchmarks import names
from scripts.benchmarks.common import header, in_parallel, row

SETS = (*names.SIX[:3], "text_finance_sentiment", "trec", "mnist5k", "fashion_r18", "satimage")
LABELS, AUDITED, AUDITS, PRECISION = 500, 300, 200, 0.9


def fitted(X, truth, seed=0):
    y = np.where(np.random.default_rng(seed).permutation(len(truth)) < LABELS, truth, -1)
    with warnings.catch_warnings(action="ignore"), dask.config.set(num_workers=1):
        return FME(tol=1e-3).fit(X, y), y < 0


def in_hindsight(is_right, confidence):
    precisions = np.cumsum(is_right[np.argsort(-confidence)]) / np.arange(1, len(is_right) + 1)
    return 1 + np.flatnonzero(precisions >= PRECISION).max(initial=0)


def until_it_looks_good(model, truth, seed):
    """In sittings of 100 rows, until half of the rows are accepted."""
    audit = model.audit(100, seed)
    for _ in range(5):
        result = audit.certify({row: truth[row] for row in audit.rows}, PRECISION)
        if 2 * result.n_accepted > result.n_unlabelled:
            break
        audit = audit.extend(100)
    return result


def peer_widths(model, truth, rows, others):
    """Of the shares among the unlabelled rows: by ppi-python, and by the audit alone."""
    from ppi_py import classical_mean_ci, ppi_mean_ci

    estimates, answers = model._per_row["probabilities"], truth[rows, None] == model.classes_
    pairs = zip(1.0 * answers.T, estimates[rows].T, estimates[others].T, strict=True)
    powered = [np.ptp(ppi_mean_ci(*own, alpha=0.1)) for own in pairs]
    return np.nanmean(powered), np.mean(
        [np.ptp(classical_mean_ci(1.0 * a, alpha=0.1)) for a in answers.T]
    )


def simulate(name):
    X, truth, _, _ = names.problem(name)
    model, is_open = fitted(X, truth)
    is_right = model.labels_ == truth
    shares = np.mean(truth[:, None] == model.classes_, axis=0)

    def is_broken(result):
        return bool(result.n_accepted) and is_right[result.accepted].mean() < PRECISION

    runs, peers = [], []
    for seed in range(AUDITS):
        audit = model.audit(AUDITED, seed)
        result = audit.certify({row: truth[row] for row in audit.rows}, PRECISION)
        low, high = result.share_intervals.T
        covered = np.mean((low <= shares) & (shares <= high))
        runs.append([result.n_accepted, is_broken(result), covered, np.mean(high - low)])
        if seed < 10:
            peers.append(peer_widths(model, truth, audit.rows, is_open))
    accepted, broken, covered, width = np.mean(runs, axis=0)
    stopped = np.mean([is_broken(until_it_looks_good(model, truth, s)) for s in range(AUDITS // 2)])
    best = in_hindsight(is_right[is_open], model.confidence_[is_open])
    powered, alone = np.mean(peers, axis=0)
    shares = [
        accepted / is_open.sum(),
        best / is_open.sum(),
        accepted / best,
        broken,
        stopped,
        covered,
    ]
    return *(100 * np.array(shares)), width / is_open.mean() / alone, powered / alone


@click.group()
def main():
    """Figures are percentages, but for widths and areas."""


@main.command()
def promise():
    """200 audits of 300 rows, after a fit on 500 random labels."""
    titles = (
        "Accepted",
        "With hindsight",
        "Their ratio",
        "Broken",
        "Broken, stopping when it looks good",
    )
    header("Set", *titles, "Shares covered", "Their width", "ppi-python's")
    runs = np.array(in_parallel(simulate, SETS))
    for name, own in zip((*SETS, "**Mean**"), (*runs, runs.mean(axis=0)), strict=True):
        row(name, *own[:-2], *(f"{width:.2f}" for width in own[-2:]))


def watch_new_rows(name):
    """Half of the rows are new. In a second fit, the first half lacks the class 0."""
    X, truth, _, _ = names.problem(name)
    old = np.arange(len(truth)) % 2 == 0
    model, _ = fitted(X[old], truth[old])
    audit = model.audit(AUDITED)
    audit.certify({row: truth[old][row] for row in audit.rows}, PRECISION)
    watch = model.watch(X[~old])
    right = (watch.labels == truth[~old])[watch.accepted]
    without, _ = fitted(X[old & (truth > 0)], truth[old & (truth > 0)])
    measures = without.novelty(X[~old]), without._model.novelty.plain(X[~old])
    areas = [roc_auc_score(truth[~old] == 0, own) for own in measures]
    skewed = ~old & (truth % 2 == 0)
    shares = [watch.novel_share, watch.accepted.mean(), right.mean() if len(right) else np.nan]
    noticed = not model.watch(X[skewed]).like_the_fit
    return *(100 * np.array([*shares, not watch.like_the_fit, noticed])), *areas


@main.command()
def watch():
    """New rows beside a certified fit."""
    titles = "Marked novel", "Accepted", "Their precision", "Drift seen", "With half of the classes"
    header("Set", *titles, "Area for an unseen class", "By distance")
    runs = np.array(in_parallel(watch_new_rows, SETS))
    for name, own in zip((*SETS, "**Mean**"), (*runs, np.nanmean(runs, axis=0)), strict=True):
        row(name, *own[:-2], *(f"{area:.2f}" for area in own[-2:]))


if __name__ == "__main__":
    main()
