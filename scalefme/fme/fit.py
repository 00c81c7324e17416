"""The two fits of the family, step by step. Start reading here."""

from dataclasses import dataclass, replace

import numpy as np

from scalefme.core.inputs import Input, read_input
from scalefme.core.layout import PlacedLabels, diagnose, place_labels, restore_order
from scalefme.core.results import Fitted, State
from scalefme.data.hints import Data
from scalefme.data.items import captions_at
from scalefme.data.labels import Labels
from scalefme.engine.job import Job
from scalefme.engine.tasks import Blocks, fuse_blocks
from scalefme.fme.compact import Compact, compact_rows
from scalefme.fme.coverage import rows_to_label
from scalefme.fme.decision.batches import Batches, place_batches
from scalefme.fme.decision.decide import Decision, decide
from scalefme.fme.decision.evidence import Tuning
from scalefme.fme.decision.suspects import confusions
from scalefme.fme.embedding.criteria import Criterion
from scalefme.fme.methods import Method, solve_settings
from scalefme.fme.options import DecisionOptions, Options
from scalefme.fme.prediction.scores import prediction_state
from scalefme.fme.prediction.state import classifier_state
from scalefme.fme.problem import Problem, Solution, prepare_problem, row_results
from scalefme.fme.tuning.tune import tune
from scalefme.fme.tuning.whole_graph import retest_on_whole_graph
from scalefme.graph.build import build_graph
from scalefme.io.opening import open_batches
from scalefme.prepare.steps import prepared_job

_REVIEWED_ROWS = 25


def fit_classifier(
    X: Data,
    y: Data,
    graph: Data,
    batch: Data,
    method: Method,
    rule: DecisionOptions,
    options: Options,
) -> Fitted:
    """Labels for every row: FME, LGC, GFHF and LapRLS."""
    with prepared_job(X, graph, options.request, options.run, batch) as (job, source):
        data = read_input(job, source, y, graph, options.graph.seed, least_classes=2)
        named_batches = open_batches(job, batch, source, len(data.rows))
        job.identify(method, rule, options, data.fingerprint)
        width = max(len(data.labels.classes), method.least_width)
        ground = lay_ground(job, data, named_batches, options, width)
        return classify(job, data, ground, method, rule, options)


@dataclass(frozen=True, eq=False)
class Ground:
    """All that labels do not change."""

    problem: Problem
    compact: Compact
    batches: Batches | None


def lay_ground(
    job: Job, data: Input, batches: Labels | None, options: Options, width: int
) -> Ground:
    ordered = data.graph or build_graph(job, data.rows, data.statistics, options.graph)
    problem = prepare_problem(job, data, ordered, options.graph, width)
    return Ground(problem, compact_rows(job, problem), place_batches(job, problem.layout, batches))


def classify(
    job: Job, data: Input, ground: Ground, method: Method, rule: DecisionOptions, options: Options
) -> Fitted:
    problem, compact = ground.problem, ground.compact
    labels = place_labels(job, problem.layout, data.labels)
    tuning = tune(job, problem, labels, method, rule)
    solutions = solve_settings(job, problem, labels, method, tuning.settings, options.stopping)
    tuning = retest_on_whole_graph(
        job, problem, labels, method, tuning, solutions[0].F, rule, options.stopping
    )
    decision = decide(job, problem, compact, ground.batches, labels, tuning, solutions, rule)
    solution, chosen = solutions[0], tuning.settings[decision.scores.solution]
    if decision.scores.solution:  # the F that is reported must meet tol
        solution.F.release()
        # From zero, so that a fit which is given these parameters has the very same result.
        solution = method.solve(job, problem, labels, chosen, options.stopping)
    fitted = _collect(job, data, problem, labels, solution, options, decision.rows)
    with job.progress.step("results"):
        state = classifier_state(
            job,
            problem,
            compact,
            solution,
            decision,
            rule,
            options.out_of_sample,
            data.source.in_memory,
        )
        state["suggested"] = decision.suspects["codes"]
        notes = _for_review(data, ground, labels, tuning, decision)
    attributes = {**fitted.attributes, **chosen, **decision.attributes}
    return replace(
        fitted, attributes=attributes, state=fitted.state | state, notes=fitted.notes | notes
    )


def _for_review(
    data: Input, ground: Ground, labels: PlacedLabels, tuning: Tuning, decision: Decision
) -> State:
    """What the report lists. It has only the model, so the rows' captions are kept too."""
    scores, suspects = decision.scores, decision.suspects["rows"][:_REVIEWED_ROWS]
    rows = rows_to_label(
        ground.problem,
        labels,
        ground.compact,
        scores.values,
        decision.novelty,
        _REVIEWED_ROWS,
        pool_rows=800,
    )
    listed = np.append(rows, suspects)
    return {
        "next_rows": rows.tolist(),
        "captions": dict(zip(map(str, listed), captions_at(data.source, listed), strict=True)),
        "confusions": confusions(scores, tuning.left_out),
        "chosen_labels": not labels.are_typical,
    }


def fit_embedder(
    X: Data, y: Data, graph: Data, criterion: Criterion, n_components: int | None, options: Options
) -> Fitted:
    """An embedding: FME/U, and the classical ones that are its special cases."""
    with prepared_job(X, graph, options.request, options.run) as (job, source):
        least_classes = 2 if criterion.supervised else None
        data = read_input(job, source, y, graph, options.graph.seed, least_classes)
        count = criterion.count(n_components, data)
        job.identify(criterion, count, options, data.fingerprint)
        ordered = None
        if criterion.uses_graph:
            ordered = data.graph or build_graph(job, data.rows, data.statistics, options.graph)
        width = criterion.width(count, len(data.rows))
        problem = prepare_problem(job, data, ordered, options.graph, width)
        labels = place_labels(job, problem.layout, data.labels)
        solution = criterion.solve(job, problem, labels, count, options.stopping)
        return _collect(job, data, problem, labels, solution, options)


def _collect(
    job: Job,
    data: Input,
    problem: Problem,
    labels: PlacedLabels,
    solution: Solution,
    options: Options,
    more_columns: Blocks | None = None,
) -> Fitted:
    """Bring the results back into the input's order, and out of the job's scratch space."""
    layout, coefficients = problem.layout, solution.coefficients
    with job.progress.step("results"):
        tables = fuse_blocks(row_results, solution.F, solution.linear, more_columns)
        per_row = restore_order(job, data, layout, tables)
        notes = diagnose(data, layout, labels)
        state = prediction_state(
            job, problem, solution, options.out_of_sample, data.source.in_memory
        )
    attributes = solution.attributes | {
        "coef_": coefficients[:-1].T.copy(),
        "intercept_": coefficients[-1] - problem.statistics.mean @ coefficients[:-1],
        "recall_": layout.graph.recall if layout.graph else np.nan,
    }
    return Fitted(data.source, job.progress, attributes, per_row, state, notes)
