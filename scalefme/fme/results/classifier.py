"""A classifier's results: its attributes, its model, and the notes for its report."""

import operator
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from scalefme.core.inputs import Input
from scalefme.core.layout import PlacedLabels
from scalefme.core.results import Fitted, State
from scalefme.data.columns import as_table
from scalefme.data.items import captions_at
from scalefme.engine.tables import Table
from scalefme.engine.tasks import Blocks, fuse_blocks
from scalefme.fme.assess.assessment import Assessment
from scalefme.fme.assess.novelty import Novelty
from scalefme.fme.assess.suggestions import REPORTED_ROWS, rows_to_label
from scalefme.fme.assess.suspects import confusions
from scalefme.fme.combine.result import Combined
from scalefme.fme.guidance.decision import account_for_hints
from scalefme.fme.guidance.guidance import Guidance
from scalefme.fme.predictors.models import ClassifierModel, EmbeddingModel
from scalefme.fme.predictors.neighbors import GraphExtension
from scalefme.fme.predictors.protocol import Scorer
from scalefme.fme.predictors.softmax import label_rows
from scalefme.fme.problem import Solution
from scalefme.fme.results import new_rows
from scalefme.fme.results.embedding import collect_embedding
from scalefme.fme.sources.manifold import ManifoldScores
from scalefme.fme.sources.protocol import SourceScores
from scalefme.fme.training.context import ClassificationProblem, Training
from scalefme.prepare.classes.marks import class_marks


@dataclass(frozen=True, eq=False)
class Classification:
    """What each step of `fit.classify` gave. It lasts as long as its job's scratch space."""

    training: Training
    scores: dict[str, SourceScores]
    combined: Combined
    assessment: Assessment
    guidance: Guidance | None
    decision: str

    @property
    def novelty(self) -> Novelty:
        """How far each row lies from the labels."""
        return self.assessment.novelty

    @property
    def certainty(self) -> Blocks:
        """Scores whose two highest are near each other for a row that is in doubt."""
        return self.combined.rows

    def collect(self, data: Input, out_of_sample: str) -> Fitted:
        """Add these results to those that every fit has."""
        return _collect(data, self, out_of_sample)

    @property
    def labels(self) -> PlacedLabels:
        """Those that a person gave."""
        return self.guidance.trusted if self.guidance else self.training.labels


def _reported_embedding(result: Classification) -> Solution:
    """Of the sources that solved FME's equations, the F that weighed most, to the user's `tol`."""
    candidates = {n: s for n, s in result.scores.items() if isinstance(s, ManifoldScores)}
    scores = candidates[max(candidates, key=result.combined.weights.__getitem__)]
    solution = scores.solution
    if not scores.is_exact:
        training = result.training
        # From zero, so that a fit which is given these parameters has the very same result.
        solution = scores.method.solve(
            training.job, training.problem, training.labels, scores.parameters, training.stopping
        )
    return replace(solution, attributes=solution.attributes | scores.parameters)


def _model(
    result: Classification,
    solution: Solution,
    embedding: Scorer,
    out_of_sample: str,
    in_memory: bool,
) -> ClassifierModel:
    training, combined, assessment = result.training, result.combined, result.assessment
    model = ClassifierModel(
        embedding=embedding,
        scores=None,
        softmax=assessment.softmax,
        agreement=1.0,
        novelty=assessment.novelty.predictor,
        batches=new_rows.batch_correction(training, combined),
        suggested=assessment.suspects["codes"],
        columns=training.problem.columns,
    )
    if out_of_sample == "linear":
        softmax, agreement = new_rows.softmax_for_map(
            solution, combined, model.softmax, result.decision
        )
        return replace(model, softmax=softmax, agreement=agreement)
    if out_of_sample == "auto":
        sizes = assessment.indicators.sizes
        return replace(model, scores=new_rows.by_prototypes(training, combined, sizes))
    if combined.rule:  # one F decided, and the graph extends that to new rows
        return replace(model, softmax=replace(model.softmax, rule=combined.rule))
    index = cast(GraphExtension, embedding).index
    return replace(model, scores=new_rows.by_neighbors(training, combined, index, in_memory))


def _attributes(result: Classification) -> dict[str, object]:
    assessment = result.assessment
    correct = assessment.indicators.correct
    return {
        "classes_": result.training.labels.classes,
        "source_weights_": result.combined.weights,
        "accuracy_interval_": assessment.accuracy.interval,
        "advice_": assessment.advice,
        "loo_accuracy_": float(correct.mean()) if len(correct) else np.nan,
        "baselines_": assessment.baselines,
        "label_issues_": assessment.suspects["rows"].astype(np.int64),
    }


def listed_rows(
    problem: ClassificationProblem,
    labels: PlacedLabels,
    certainty: Blocks,
    novelty: Novelty,
    suspects: np.ndarray,
) -> State:
    """What the report lists. It has only the model, so the rows' captions are kept too."""
    rows = rows_to_label(problem, labels, certainty, novelty, REPORTED_ROWS, pool_rows=800)
    listed = np.append(rows, suspects[:REPORTED_ROWS])
    captions = dict(zip(map(str, listed), captions_at(problem.source, listed), strict=True))
    return {"next_rows": rows.tolist(), "captions": captions}


def _predicted_counts(
    result: Classification, solution: Solution, model: ClassifierModel, out_of_sample: str
) -> list[int]:
    """The classes of some fitted rows, as the model for new ones would give them."""
    if out_of_sample == "linear":
        scores = model.softmax.logits(result.combined.typical.sample(solution.linear))
    else:
        scores = result.combined.typical.sample(result.combined.rows)
    return np.bincount(scores.argmax(axis=1), minlength=scores.shape[1]).tolist()


def _with_novelty(table: Table, novelty: np.ndarray) -> Table:
    return table | {"novelty": novelty}


def _collect(data: Input, result: Classification, out_of_sample: str) -> Fitted:
    training, combined, assessment = result.training, result.combined, result.assessment
    job = training.job
    solution = _reported_embedding(result)
    classes = training.labels.classes
    rows = fuse_blocks(
        label_rows, assessment.softmax, classes, combined.rows, combined.reached, True
    )
    rows = fuse_blocks(_with_novelty, rows, assessment.novelty.values)
    hints: dict[str, dict[str, float]] = {}
    if result.guidance and result.guidance.hints:
        account = account_for_hints(
            result.guidance, combined.rows, assessment.softmax, len(data.rows)
        )
        hints, rows = account.sources, fuse_blocks(operator.or_, rows, account.columns)
    fitted = collect_embedding(
        job, data, training.problem, result.labels, solution, out_of_sample, rows
    )
    with job.progress.step("results"):
        embedding = cast(EmbeddingModel, fitted.model).embedding
        model = _model(result, solution, embedding, out_of_sample, data.source.in_memory)
        notes = listed_rows(
            training.problem,
            result.labels,
            combined.rows,
            result.novelty,
            assessment.suspects["rows"],
        )
        notes["confusions"] = confusions(training, combined)
        notes["predicted"] = _predicted_counts(result, solution, model, out_of_sample)
        notes["marks"] = class_marks(
            data.source, as_table(fitted.per_row["labels"], "labels"), classes
        )
    attributes = {**fitted.attributes, **_attributes(result), "hints_": hints}
    if columns := training.problem.columns:
        attributes["coef_"] = columns.widen(cast(np.ndarray, attributes["coef_"]))
    return replace(fitted, attributes=attributes, notes=fitted.notes | notes, model=model)
