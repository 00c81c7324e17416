"""The one pipeline of the classifiers: prepare, graph, sources, combine, assess.

`FME` and its special cases call `fit_classifier`. `Labeller`, and through it the labelling page,
call `prepare_input` and `build_problem` once, and then `classify` for each set of labels.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from scalefme.core.inputs import Input, read_input
from scalefme.core.layout import place_labels
from scalefme.core.results import Fitted
from scalefme.data.hints import Data
from scalefme.data.labels import Labels
from scalefme.data.parameters import Stopping
from scalefme.engine.job import Job
from scalefme.fme.assess.assessment import assess
from scalefme.fme.compact import compact_rows
from scalefme.fme.options import ClassPrior, Options
from scalefme.fme.plans import Plan
from scalefme.fme.problem import prepare_problem
from scalefme.fme.results.classifier import Classification, collect_classifier
from scalefme.fme.sources.protocol import fit_sources
from scalefme.fme.training.context import ClassificationProblem, start_training
from scalefme.fme.used_columns import UsedColumns
from scalefme.graph.build import build_graph
from scalefme.io.opening import open_batches
from scalefme.prepare.recipe import Recipe
from scalefme.prepare.steps import prepared_job


def fit_classifier(
    X: Data, y: Data, graph: Data, batch: Data, plan: Plan, prior: ClassPrior, options: Options
) -> Fitted:
    """Labels for every row, and a model for new ones."""
    with prepare_input(X, y, graph, batch, options, least_classes=2) as (job, data):
        prior.shares(data.labels.classes)  # refuses a wrong prior before the long work
        job.identify(plan, prior, options, data.fingerprint)  # which lets a stopped job resume
        problem = build_problem(job, data, batch, options, plan.method.least_width)
        result = classify(job, problem, data.labels, plan, prior, options.stopping)
        return collect_classifier(data, result, plan.decision, options.out_of_sample)


@contextmanager
def prepare_input(
    X: Data, y: Data, graph: Data, batch: Data, options: Options, least_classes: int
) -> Iterator[tuple[Job, Input]]:
    """Prepare: raw rows become features, which one pass checks, and y becomes class numbers.

    The job holds the fit's resources, its progress and its scratch space.
    """
    with prepared_job(X, graph, options.request, options.run, batch) as (job, source):
        yield job, read_input(job, source, y, graph, options.graph.seed, least_classes)


def build_problem(
    job: Job, data: Input, batch: Data, options: Options, least_width: int
) -> ClassificationProblem:
    """Graph: find each row's neighbours, and put X in the graph's order. Labels change none of it.

    The rows are partitioned for a solve of at least `least_width` classes.
    """
    batches = open_batches(job, batch, data.source, len(data.rows))
    # A given graph's cells, which "graph" keeps for new rows, lie in all columns.
    columns = None if data.graph and options.out_of_sample == "graph" else UsedColumns.of(data)
    data = columns.narrow_input(data) if columns else data
    graph = data.graph or build_graph(job, data.rows, data.statistics, options.graph)
    width = max(len(data.labels.classes), least_width)
    problem = prepare_problem(job, data, graph, options.graph, width)
    recipe = Recipe.from_state(data.source.preparation)
    first = recipe and (recipe.parts or [recipe])[0]
    is_prepared = bool(first and first.kind == "table")
    return ClassificationProblem(
        **vars(problem),
        source=data.source,
        columns=columns,
        compact=compact_rows(job, problem),
        batches=place_labels(job, problem.layout, batches) if batches else None,
        is_table=is_prepared or (recipe is None and data.source.names is not None),
        is_prepared=is_prepared,
        n_columns=first.width if first and is_prepared and not columns else problem.n_features,
    )


def classify(
    job: Job,
    problem: ClassificationProblem,
    labels: Labels,
    plan: Plan,
    prior: ClassPrior,
    stopping: Stopping,
    previous: Classification | None = None,
) -> Classification:
    """The steps that depend on the labels. The solvers start from a `previous` result, if given."""
    starts = {name: scores.rows for name, scores in previous.scores.items()} if previous else {}
    training = start_training(job, problem, labels, prior.shares(labels.classes), stopping, starts)

    # Sources: each method scores every row, and each of the sample's labels without that label.
    scores = fit_sources(training, plan.sources())

    with job.progress.step("decide"):
        # Combine: the evidence weighs the sources, and neighbours' guesses refine their average.
        combined = plan.combine(training, scores)

        # Assess: the accuracy's interval, probabilities, suspect labels and novelty.
        assessment = assess(training, combined, scores_fade=plan.decision == "argmax")
    training.forget()
    return Classification(training, scores, combined, assessment)
