"""Fit the members' weights and the gains, by gradient descent on a smoothed error.

`final_scores` is a differentiable twin of the product's average and refinement. A test compares
the two.
"""

from dataclasses import dataclass
from functools import cached_property

import autograd.numpy as anp
import numpy as np
from autograd import grad
from autograd.extend import defvjp, primitive
from autograd.misc import flatten
from autograd.tracer import getval
from scipy import sparse

from scalefme import constants
from scalefme.engine.tasks import map_blocks
from scalefme.fme.combine import refinement, weights
from scalefme.fme.combine.members import Evidence, gather_evidence, member_rules
from scalefme.fme.plans import Ensemble
from scalefme.fme.predictors.protocol import LinearPredictor
from scalefme.fme.rules import row_softmax
from scalefme.fme.sources.protocol import SourceScores, fit_sources
from scalefme.fme.training.methods import Flexible
from scripts import suite
from scripts.fitting.problems import label_sets, opened, training_of, whole

_MOST_ROWS = 1500
_NOISE_EVERY = 6
_STEPS, _BATCH, _RATE, _LONGEST_GRADIENT = 700, 16, 0.1, 0.6
_MOST_BEHIND = 0.08
# The terms that are fitted. Two start away from 0, since their scale converges slowly.
START = {
    "members": {
        "merit": 3.0,
        "cut": 0.0,
        "cut beyond the sample": 0.0,
        "cut by tested": 0.0,
        "divergence": 0.0,
        "separation": 0.0,
        "separation by classes": 0.0,
        "balanced": 0.0,
        "argmax": 0.0,
    },
    "average": {
        "constant": 0.0,
        "least cut": 0.0,
        "lead over the least cut": 0.0,
        "labels a class": 0.0,
    },
    "neighbors": {"constant": 2.0, "labels a class": 0.0},
    "means": {"constant": 0.0},
    "estimated_shares": {"constant": 0.0},
    "expected_shares": {"constant": 0.0},
}


class _Noise:
    """A source that knows nothing, so that the weights learn to ignore one."""

    name = "noise"

    def fit(self, training):
        def draw(rows):
            return np.random.default_rng(len(rows)).normal(size=(len(rows), len(training.shares)))

        rows = map_blocks(draw, training.labels.codes)
        mean = training.problem.statistics.mean
        zero = LinearPredictor(mean, np.zeros((len(mean) + 1, len(training.shares))))
        return SourceScores(rows, draw(training.sample.label_codes), zero)


@dataclass
class Observation:
    """One fit, up to where the constants come in. Of a large problem it holds a sample of rows."""

    evidence: Evidence
    sources: list  # each one's scores, about their mean over the unlabelled rows
    scales: np.ndarray  # sources x rules x classes
    means: np.ndarray  # of each member's scores, in the same shape
    covariances: np.ndarray  # classes x sources x sources
    shares: np.ndarray
    compact: np.ndarray
    variances: np.ndarray
    walk: sparse.csr_array  # the steps of a random walk
    labelled: np.ndarray
    targets: np.ndarray  # of those rows
    truth: np.ndarray  # each row's class, or -1 if that has no label

    @cached_property
    def best_alone(self):
        """The accuracy of the best source, by its highest score."""
        plain = zip(self.sources, self.scales[:, -1], self.means[:, -1], strict=True)
        return max(_share_right(F * scale + mean, self) for F, scale, mean in plain)


def observe_fit(training, sources, truth):
    """`truth` holds each row's class in the input's order."""
    problem = training.problem
    described = training.typical.describe(*(source.rows for source in sources))
    members = [member_rules(training, *own) for own in described]
    evidence = gather_evidence(training, sources, members, problem.compact)
    codes = whole(training.labels.codes)
    kept = np.arange(len(codes))
    if len(codes) <= _MOST_ROWS:
        S = problem.graph.weights.read()["S"]
        walk = sparse.diags_array(1 / np.maximum(S.sum(axis=1), 1e-30)) @ S
    else:  # on a dense graph, a row's neighbours are much like itself
        kept = np.random.default_rng(0).permutation(len(codes))[:_MOST_ROWS]
        walk = sparse.eye_array(_MOST_ROWS)
    codes = codes[kept]
    scores = np.array([whole(source.rows)[kept] for source in sources])
    centers = scores[:, codes < 0].mean(axis=1)
    scores -= centers[:, None]
    free = scores[:, codes < 0]
    places = {name: code for code, name in enumerate(training.labels.classes.tolist())}
    truth = truth[whole(problem.layout.row_numbers)[kept]]
    return Observation(
        evidence=evidence,
        sources=list(scores.astype(np.float32)),
        scales=np.array([[rule.scale for rule in own] for own in members]),
        means=np.array([[r(at) for r in own] for own, at in zip(members, centers, strict=True)]),
        covariances=np.einsum("aic,bic->cab", free, free) / free.shape[1],
        shares=training.shares,
        compact=whole(problem.compact.rows)[kept],
        variances=problem.compact.variances,
        walk=sparse.csr_array(walk, dtype=np.float32),
        labelled=np.flatnonzero(codes >= 0),
        targets=np.eye(len(places), dtype=np.float32)[codes[codes >= 0]],
        truth=np.array([places.get(name, -1) for name in truth.tolist()]),
    )


def observe(name):
    """An `Observation` for each of a problem's label sets."""
    X, truth = suite.problem(name)
    seen = []
    with opened(X, name in suite.FITTED_TABLES) as (problem, encode):
        for number, y in enumerate(label_sets(name, truth)):
            job, labels = encode(y)
            training = training_of(job, problem, labels)
            noise = (_Noise(),) * (number % _NOISE_EVERY == _NOISE_EVERY - 1)
            scores = fit_sources(training, Ensemble(Flexible(None, None, None), noise).sources())
            seen.append(observe_fit(training, list(scores.values()), truth))
    return seen


@primitive
def _mix(scales, sources):
    return sum(F * scale.astype(np.float32) for F, scale in zip(sources, scales, strict=True))


def _mix_gradient(_, scales, sources):
    return lambda g: np.array([np.einsum("ij,ij->j", F, g) for F in sources], float)


@primitive
def _probabilities(scores, seen):
    probabilities = row_softmax(scores.astype(np.float32)) + np.float32(1e-20)
    probabilities[seen.labelled] = seen.targets
    return probabilities


def _probabilities_gradient(P, scores, seen):
    return lambda g: P * (g - np.einsum("ij,ij->i", g, P)[:, None])


@primitive
def _walk(values, seen):
    for move in refinement.MOVES:
        values = (1 - move) * values + move * (seen.walk @ values)
        values[seen.labelled] = seen.targets
    return values


def _walk_gradient(_, values, seen):
    def backward(g):
        g, reverse = g.astype(np.float32), seen.walk.T
        for move in reversed(refinement.MOVES):
            g[seen.labelled] = 0
            g = (1 - move) * g + move * (reverse @ g)
        return g

    return backward


defvjp(_mix, _mix_gradient)
defvjp(_probabilities, _probabilities_gradient)
defvjp(_walk, _walk_gradient)


def _single(values):
    """Small values as float32, or they would turn the rows' scores into the slower float64."""
    return anp.array(values).astype(np.float32)


def _nearest_mean(probabilities, sizes, gain, seen):
    means = anp.dot(probabilities.T, seen.compact) / (sizes[:, None] + 1)
    metric = 1 / (seen.variances + constants.MEANS_RIDGE)
    slopes = (means * metric).T
    slopes = slopes - anp.mean(slopes, axis=1, keepdims=True)
    levels = -anp.dot(means**2, metric) / 2
    levels = levels - anp.mean(levels)
    deviation = anp.sqrt(anp.mean(anp.dot(seen.variances, slopes**2) + levels**2) + 1e-12)
    return gain / deviation * slopes, gain / deviation * levels


def final_scores(coefficients, seen):
    """What `combine_sources` would give under these coefficients."""
    logits = weights.linear(coefficients["members"], weights.member_terms(seen.evidence))
    members = anp.exp(logits - getval(logits).max())
    members = members / anp.sum(members)
    terms = weights.gain_terms(seen.evidence, members)
    gains = {name: weights.linear(coefficients[name], terms) for name in weights.Gains._fields}
    scales = anp.einsum("sr,src->sc", members, seen.scales)
    mean = anp.einsum("sr,src->c", members, seen.means)
    variance = anp.einsum("ac,cab,bc->", scales, seen.covariances, scales) / len(seen.shares)
    gain = anp.exp(gains["average"]) / anp.sqrt(variance + anp.var(mean))
    scores = first = _mix(gain * scales, seen.sources) + _single(gain * mean)
    for _ in range(refinement.ROUNDS):
        probabilities = _probabilities(scores, seen)
        sizes = anp.sum(probabilities, axis=0)
        by_size = gains["estimated_shares"] * anp.log(sizes / anp.sum(sizes) + 1e-4)
        by_size = by_size + gains["expected_shares"] * np.log(seen.shares)
        slopes, levels = _nearest_mean(probabilities, sizes, anp.exp(gains["means"]), seen)
        by_neighbors = _walk(probabilities, seen) * _single(anp.exp(gains["neighbors"]))
        by_means = anp.dot(seen.compact, _single(slopes))
        scores = first + by_neighbors + by_means + _single(levels + by_size)
    return scores


@primitive
def _error(scores, seen):
    return _error_and_gradient(scores, seen)[0]


def _error_and_gradient(scores, seen):
    rows = np.setdiff1d(np.flatnonzero(seen.truth >= 0), seen.labelled, assume_unique=True)
    truth = seen.truth[rows]
    others = scores[rows]
    others[np.arange(len(rows)), truth] = -np.inf
    rivals = others.argmax(axis=1)
    centered = scores - scores.mean(axis=1, keepdims=True)
    deviation = np.sqrt(np.mean(centered**2))
    leads = (scores[rows, truth] - scores[rows, rivals]) / deviation
    rightness = np.tanh(2 * leads)
    slopes = (rightness**2 - 1) / len(rows) / deviation
    gradient = centered * (-(slopes @ leads) / deviation / scores.size)
    gradient[rows, truth] += slopes
    gradient[rows, rivals] -= slopes
    return float(np.mean(1 - rightness) / 2), gradient


defvjp(_error, lambda _, scores, seen: lambda g: float(g) * _error_and_gradient(scores, seen)[1])


def smoothed_error(coefficients, seen):
    """The share of unlabelled rows that are wrong, with near misses counting in part."""
    return _error(final_scores(coefficients, seen), seen)


def _share_right(scores, seen):
    return np.delete(scores.argmax(axis=1) == seen.truth, seen.labelled).mean()


def _loss(coefficients, seen):
    """The smoothed error, which counts for more as far as the fit is behind one of its sources."""
    scores = final_scores(coefficients, seen)
    behind = seen.best_alone - _share_right(getval(scores), seen)
    return _error(scores, seen) * (0.5 + 2 * np.clip(behind / _MOST_BEHIND, 0, 1))


def fit(problems, start=START, steps=_STEPS):
    """By Adam, on draws in which each problem is equally likely. Gives the last steps' mean."""
    rng = np.random.default_rng(0)
    values, unflatten = flatten(start)
    gradient = grad(lambda values, seen: _loss(unflatten(values), seen))
    velocity, square, path = 0, 0, []
    for step in range(1, steps + 1):
        drawn = [problems[at] for at in rng.integers(len(problems), size=_BATCH)]
        found = np.array([gradient(values, fits[rng.integers(len(fits))]) for fits in drawn])
        lengths = np.linalg.norm(found, axis=1, keepdims=True)
        mean = (found / np.maximum(1, lengths / _LONGEST_GRADIENT)).mean(axis=0)
        velocity = 0.9 * velocity + 0.1 * mean
        square = 0.99 * square + 0.01 * mean**2
        direction = velocity / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.99**step)) + 1e-4)
        values = values - _RATE * (1 - 0.8 * step / steps) * direction
        path.append(values)
    best = unflatten(np.mean(path[steps * 3 // 5 :], axis=0))
    return {part: {name: float(best[part][name]) for name in own} for part, own in start.items()}


def mean_error(coefficients, problems):
    """The smoothed error, with each problem counting equally."""
    return np.mean([np.mean([smoothed_error(coefficients, s) for s in own]) for own in problems])
