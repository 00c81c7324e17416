"""What a fit of several labels, or of a number, has found, and its results."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from scalefme.core.inputs import Input
from scalefme.core.layout import PlacedLabels
from scalefme.core.results import Fitted
from scalefme.engine.tables import named
from scalefme.engine.tasks import Blocks, add, fuse_blocks
from scalefme.fme.assess.novelty import Novelty
from scalefme.fme.blockwise import map_once
from scalefme.fme.combine.result import Average
from scalefme.fme.predictors.models import EmbeddingModel
from scalefme.fme.predictors.neighbors import GraphExtension
from scalefme.fme.predictors.protocol import Predictor, Scorer, sum_predictors
from scalefme.fme.problem import Solution
from scalefme.fme.results import new_rows
from scalefme.fme.results.classifier import listed_rows
from scalefme.fme.results.embedding import collect_embedding
from scalefme.fme.rules import Rule
from scalefme.fme.sources.manifold import ManifoldScores
from scalefme.fme.sources.protocol import SourceScores
from scalefme.fme.targets.predictors import Readout, TargetModel, read_out
from scalefme.fme.training.context import Training

_RESAMPLES = 1000


def _sum_under(rules: tuple[Rule, ...], *blocks: np.ndarray) -> np.ndarray:
    return add(*(rule(scores) for rule, scores in zip(rules, blocks, strict=True)))


def average(
    training: Training, scores: Mapping[str, SourceScores], rules: Mapping[str, Rule], weights: dict
) -> Average:
    """The sum of the sources, each under its rule."""
    used = [name for name in scores if rules[name].scale.any() or rules[name].offset.any()]
    used = used or list(scores)[:1]
    rows = map_once(_sum_under, tuple(rules[n] for n in used), *(scores[n].rows for n in used))
    terms = [(scores[name].predictor, rules[name]) for name in used]
    total = sum(weights.values()) or 1
    shares = {name: float(weight / total) for name, weight in weights.items()}
    return Average(rows, sum_predictors(terms, training.problem.statistics.mean), shares)


def resampled_ratio(numerators: np.ndarray, denominators: np.ndarray) -> tuple[float, float]:
    """A 90% interval for the ratio of their sums over all rows, by the Bayesian bootstrap.

    Its nominal level is higher, since left-out errors share their labels, and so vary together.
    """
    weights = np.random.default_rng(0).exponential(size=(_RESAMPLES, len(numerators)))
    low, high = np.quantile(
        weights @ numerators / (weights @ denominators + 1e-300), [0.015, 0.985]
    )
    return float(low), float(high)


def _affine(values: np.ndarray, shift: float, unit: float) -> np.ndarray:
    return shift + unit * values


@dataclass(frozen=True, eq=False)
class Estimation:
    """What each step gave. It lasts as long as its job's scratch space."""

    training: Training
    scores: dict[str, SourceScores]
    labels: PlacedLabels  # as they were given
    combined: Average
    readout: Readout
    novelty: Novelty
    certainty: Blocks  # two columns, which are near each other for a row that is in doubt
    suspects: np.ndarray  # rows, worst first
    suggested: np.ndarray  # their rows of Y, as the other labels would have them
    attributes: dict[str, object]  # the account of how good the answers are
    notes: dict
    keeps_given: bool
    spread: Predictor | None = None
    spreads: Blocks | None = None
    units: tuple[float, float] = (0.0, 1.0)  # the shift and the unit of Y, where it was solved for
    guidance = None

    def rows(self) -> Blocks:
        """Each fitted row's answers."""
        given = self.labels.Y if self.keeps_given else None
        answers = fuse_blocks(read_out, self.readout, self.combined.rows, self.spreads, given)
        novelty = fuse_blocks(named, "novelty", self.novelty.values)
        return fuse_blocks(operator.or_, answers, novelty)

    def _solution(self) -> Solution:
        """That of the last source which solved FME's equations."""
        scores = [own for own in self.scores.values() if isinstance(own, ManifoldScores)][-1]
        solution = scores.solution
        coefficients = solution.coefficients * self.units[1]
        coefficients[-1] += self.units[0]
        F, linear = (
            fuse_blocks(_affine, own, *self.units) for own in (solution.F, solution.linear)
        )
        attributes = solution.attributes | scores.parameters
        return Solution(F, coefficients, linear, attributes, solution.beta)

    def _scorer(self, embedding: Scorer, out_of_sample: str, in_memory: bool) -> Scorer:
        training = self.training
        if out_of_sample == "linear":
            return self.combined.predictor
        if out_of_sample == "graph":
            index = cast(GraphExtension, embedding).index
            return new_rows.by_neighbors(training, self.combined, index, in_memory)
        sizes = np.full(training.labels.width, training.problem.n_rows)
        return new_rows.by_prototypes(training, self.combined, sizes)

    def collect(self, data: Input, out_of_sample: str) -> Fitted:
        """Add these results to those that every fit has."""
        job, problem = self.training.job, self.training.problem
        fitted = collect_embedding(
            job, data, problem, self.labels, self._solution(), out_of_sample, self.rows()
        )
        with job.progress.step("results"):
            embedding = cast(EmbeddingModel, fitted.model).embedding
            model = TargetModel(
                embedding=embedding,
                scores=self._scorer(embedding, out_of_sample, data.source.in_memory),
                spread=self.spread,
                readout=self.readout,
                novelty=self.novelty.predictor,
                suggested=self.suggested,
                columns=problem.columns,
            )
            notes = listed_rows(problem, self.labels, self.certainty, self.novelty, self.suspects)
        attributes = {**fitted.attributes, **self.attributes}
        attributes |= {"source_weights_": self.combined.weights, "label_issues_": self.suspects}
        if problem.columns:
            attributes["coef_"] = problem.columns.widen(cast(np.ndarray, attributes["coef_"]))
        notes |= self.notes | {"n_given": int(self.labels.counts.sum())}
        return replace(fitted, attributes=attributes, notes=fitted.notes | notes, model=model)
