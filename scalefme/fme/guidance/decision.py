"""The final scores of a fit that has guides, and the account of them."""

from dataclasses import dataclass, replace

import numpy as np

from scalefme import constants
from scalefme.data.labels import UNLABELLED
from scalefme.engine.execution import map_reduce
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks, fuse_blocks
from scalefme.fme import rules
from scalefme.fme.assess.accuracy import Accuracy
from scalefme.fme.assess.assessment import Estimate
from scalefme.fme.blockwise import at_rows, map_once
from scalefme.fme.combine.result import Combined
from scalefme.fme.guidance.guidance import Guidance
from scalefme.fme.guidance.guides import hits
from scalefme.fme.guidance.weighing import beside_lone_labels, fused, weigh
from scalefme.fme.predictors.protocol import sum_predictors
from scalefme.fme.predictors.softmax import Softmax
from scalefme.fme.rules import Rule
from scalefme.fme.training.context import Training

_MOST_WEIGHED_ENTRIES = 30_000  # labels times classes
_Z_90 = 1.645
_MODEL_WORTH = 10  # in trusted labels, of the model's own opinion of a source


def _final(
    own: np.ndarray,
    codes: np.ndarray,
    softmax: Softmax,
    weights: np.ndarray,
    has_label: np.ndarray,
    *guides: np.ndarray,
) -> np.ndarray:
    """A labelled row is left to the labels."""
    logits = softmax.logits(own).astype(np.float32)
    scores = fused(logits, weights, has_label, *guides)
    return np.where((codes != UNLABELLED)[:, None], logits, scores)


def _shares(own: np.ndarray, final: np.ndarray, codes: np.ndarray) -> tuple:
    """The classes' sizes, and the rows whose class the guides changed."""
    classes = rules.clamped_classes(final, codes)
    n_changed = np.sum(classes != rules.clamped_classes(own, codes))
    return np.bincount(classes, minlength=own.shape[1]), n_changed


def _with_gain(own: Accuracy, changed: float, gains: np.ndarray, untested: float) -> Accuracy:
    """The labels' own accuracy, moved by what the guides gain on the rows that they `changed`.

    `gains` are 1, 0 or -1 for each left-out label. Nothing is known of the `untested` share of the
    rows, which went to classes without a label.
    """
    prior, deviation = constants.GUIDED_GAIN * changed, constants.GUIDED_GAIN_DEVIATION * changed
    trust = len(gains) * deviation**2 / (len(gains) * deviation**2 + changed or 1)
    middle = np.clip(
        own.estimate + (1 - trust) * prior + trust * gains.sum() / (len(gains) or 1), 0, 1
    )
    spread = _Z_90 * deviation * np.sqrt(1 - trust)
    low = max(0, middle - np.hypot(own.estimate - own.interval[0], spread)) * (1 - untested)
    high = min(1, middle + np.hypot(own.interval[1] - own.estimate, spread))
    estimate = middle + untested * (constants.UNTESTED_ACCURACY - middle)
    return Accuracy(float(estimate), (float(low), float(high + untested * (1 - high))))


def _weights(
    training: Training, guidance: Guidance, own: Estimate, left_out: np.ndarray, at_labels: dict
) -> np.ndarray:
    """Of the labels' own decision, and then of each guide."""
    sample, has_label = training.sample, guidance.trusted.counts > 0
    codes, tested = sample.label_codes, sample.tested
    is_trusted = ~np.isin(sample.rows[sample.labelled], guidance.seeds)
    if not is_trusted.any():
        best = "hints" if "hints" in at_labels else "names"
        return np.array([0.0, *(name == best for name in at_labels)])
    scores = np.zeros((len(codes), len(has_label)), np.float32)
    scores[tested] = left_out
    kept = np.flatnonzero(tested if tested.any() else is_trusted)
    kept = np.random.default_rng(0).permutation(kept)[
        : max(50, _MOST_WEIGHED_ENTRIES // len(has_label))
    ]
    guides = {name: values[kept] for name, values in at_labels.items()}
    weights = weigh(scores[kept], guides, codes[kept], has_label)
    if tested.any():
        return weights
    guessed = fused(scores[kept], weights, has_label, *guides.values())
    right = np.where(has_label, guessed, -np.inf).argmax(axis=1) == codes[kept]
    return beside_lone_labels(weights, right, own.accuracy.estimate, 1 / len(has_label))


def _source_weights(combined: Combined, weights: np.ndarray, names: list[str]) -> dict[str, float]:
    shares = dict(zip(["labels", *names], (weights / weights.sum()).tolist(), strict=True))
    own = shares.pop("labels")
    if "hints" in shares:
        shares["hints"] += shares.pop("own hints")
    return {name: own * weight for name, weight in combined.weights.items()} | shares


def follow_guides(
    training: Training, guidance: Guidance, combined: Combined, own: Estimate
) -> tuple[Combined, Estimate]:
    """`combined` and `own` are the labels' decision, and the estimate of how good that is."""
    sample, problem, trusted = training.sample, training.problem, guidance.trusted
    guides, has_label = guidance.guides, trusted.counts > 0
    numbers, labelled = problem.layout.row_numbers, sample.rows[sample.labelled]
    at_labels = {name: at_rows(guide.rows, numbers, labelled) for name, guide in guides.items()}
    left_out = own.softmax.logits(combined.left_out)
    weights = _weights(training, guidance, own, left_out, at_labels)
    at_tested = [values[sample.tested] for values in at_labels.values()]
    left_out = fused(left_out, weights, has_label, *at_tested)

    arguments = combined.rows, trusted.codes, own.softmax, weights, has_label
    rows = map_once(_final, *arguments, *(guide.rows for guide in guides.values()))
    if training.prior is not None:
        offset = rules.offset_for_shares(combined.typical.sample(rows), training.prior)
        rows, left_out = map_once(np.add, rows, offset), left_out + offset
    sizes, n_changed = map_reduce(_shares, combined.rows, rows, trusted.codes)

    zeros = np.zeros(len(has_label))
    predictors = [(combined.predictor, weights[0] * own.softmax.inverse_temperature * has_label)]
    predictors += [
        (g.predictor, w) for g, w in zip(guides.values(), weights[1:], strict=True) if g.predictor
    ]
    terms = [(predictor, Rule(zeros + weight, zeros)) for predictor, weight in predictors]
    guided = replace(
        combined,
        rows=rows,
        predictor=sum_predictors(terms, problem.statistics.mean),
        weights=_source_weights(combined, weights, list(guides)),
        left_out=left_out,
        fair=fused(own.softmax.logits(combined.fair), weights, has_label, *at_tested),
    )

    correct = left_out.argmax(axis=1) == sample.tested_codes
    n_others = max(1, problem.n_rows - trusted.counts.sum())
    untested = min(1.0, sizes[~has_label].sum() / n_others)
    gains = correct.astype(float) - own.indicators.correct
    accuracy = _with_gain(own.accuracy, n_changed / n_others, gains, untested)
    indicators = replace(own.indicators, correct=correct, sizes=sizes)
    return guided, Estimate.calibrated(guided, accuracy, indicators, False)


def _opinions(scores: np.ndarray, hints: np.ndarray, softmax: Softmax) -> np.ndarray:
    """For each source: its hints that the fit agrees with, and the sum of their probabilities."""
    padded = np.pad(softmax(scores), ((0, 0), (0, 1)))
    agreed = (hints == scores.argmax(axis=1)[:, None]).sum(axis=0)
    return np.array([agreed, np.take_along_axis(padded, hints.astype(np.intp), 1).sum(axis=0)])


@dataclass(frozen=True, eq=False)
class HintAccount:
    """How each source of hints fared, and the rows on which the fit disagrees with one."""

    sources: dict[str, dict[str, float]]
    columns: Blocks


def _disagreements(scores: np.ndarray, hints: np.ndarray) -> Table:
    differs = (hints != UNLABELLED) & (hints != scores.argmax(axis=1)[:, None])
    return {"disagrees_with_hint": differs.any(axis=1)}


def account_for_hints(
    guidance: Guidance, scores: Blocks, softmax: Softmax, n_rows: int
) -> HintAccount:
    """Without a trusted label, no accuracy can be backed."""
    agreed, likely = map_reduce(_opinions, scores, guidance.hints, softmax)
    right, tested = map_reduce(hits, guidance.hints, guidance.trusted.codes)
    counts = np.array([own.counts.sum() for own in guidance.known.hints.values()])
    accuracies = (right + _MODEL_WORTH * likely / counts) / (tested + _MODEL_WORTH)
    columns = {
        "coverage": counts / n_rows,
        "accuracy": accuracies if guidance.trusted.counts.any() else np.nan * accuracies,
        "agreement": agreed / counts,
    }
    sources = {
        name: {key: float(values[at]) for key, values in columns.items()}
        for at, name in enumerate(guidance.known.hints)
    }
    return HintAccount(sources, fuse_blocks(_disagreements, scores, guidance.hints))
