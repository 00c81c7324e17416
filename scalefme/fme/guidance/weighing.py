"""How much the labels' own decision and each guide count, as the trusted labels bear them out."""

import numpy as np
from scipy.special import log_softmax, logsumexp, ndtri, softmax
from scipy.stats import qmc

from scalefme import constants
from scalefme.engine.tasks import add

_DRAWS = 512


def fused(
    own: np.ndarray, weights: np.ndarray, has_label: np.ndarray, *guides: np.ndarray
) -> np.ndarray:
    """The weighted sum of the labels' `own` log probabilities and of the guides.

    Labels only share out among their classes what the guides give to all of those.
    """
    weights = weights.astype(np.float32)
    prior = add(*(weight * guide for weight, guide in zip(weights[1:], guides, strict=True)))
    if not has_label.any():
        return prior
    scores = prior + weights[0] * own
    if has_label.all() or not weights[1:].any():
        return scores
    before, after = (logsumexp(values[:, has_label], axis=1) for values in (prior, scores))
    return np.where(has_label, scores + (before - after)[:, None], prior)


def _prior_draws(names: list[str]) -> np.ndarray:
    """Weights for the labels and for those guides, each of which may well be useless."""
    uniform = qmc.Sobol(1 + len(names), rng=0).random(_DRAWS)
    useless, means = np.array([constants.GUIDE_PRIORS[name] for name in ("labels", *names)]).T
    places = ((uniform - useless) / (1 - useless)).clip(1e-3, 1 - 1e-3)
    draws = abs(means + constants.GUIDE_PRIOR_DEVIATION * ndtri(places)) * (uniform >= useless)
    draws[:, 0] += 0.5 * ~draws[:, 1:].any(axis=1)  # alone, the labels' scores are calibrated
    if "names" in names and "hints" in names:  # the second holds the first
        draws[:, 1 + names.index("names")] /= 1 + (draws[:, 1 + names.index("hints")] > 0)
    return draws


def weigh(
    left_out: np.ndarray, guides: dict[str, np.ndarray], codes: np.ndarray, has_label: np.ndarray
) -> np.ndarray:
    """The posterior mean of the weights. A guide that is more likely useless than not gets 0.

    The arrays have a row for each tested label, whose classes are `codes`.
    """
    draws, rows = _prior_draws(list(guides)), np.arange(len(codes))
    scores = (fused(left_out, draw, has_label, *guides.values()) for draw in draws)
    # The labels' classes are no sample of all, if some have none.
    columns = np.searchsorted(np.flatnonzero(has_label), codes)
    posterior = softmax([log_softmax(own[:, has_label], 1)[rows, columns].sum() for own in scores])
    return (posterior @ draws) * (posterior @ (draws == 0) < 0.5)


def beside_lone_labels(
    weights: np.ndarray, right: np.ndarray, own: float, chance: float
) -> np.ndarray:
    """Where no label can be left out, guides must not be clearly worse than the labels alone.

    `right` says which labels the guides predict, and `own` is the labels' estimated accuracy.
    """
    count = len(right)
    best = right.mean() + 1.3 * np.sqrt(own * (1 - own) / count) + 0.5 / count
    trust = np.clip((best - chance) / max(own - chance, 0.02), 0, 1)
    return np.append(weights[0] + (1 - weights[0]) * (1 - trust), weights[1:] * trust**3)
