"""The one pipeline of all fits from labels: prepare, graph, guides, sources, combine, assess.

The estimators call `fit_rows`. `Labeller`, and through it the labelling page, call `prepare_input`
and `build_problem` once, and then `learn` for each set of labels.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from scalefme.core.inputs import Input, read_input
from scalefme.core.layout import place_labels
from scalefme.core.results import Fitted
from scalefme.data.aliases import Data
from scalefme.data.labels import Labels
from scalefme.data.parameters import Stopping
from scalefme.data.sources import DataSource
from scalefme.engine.job import Job
from scalefme.errors import InputError
from scalefme.fme.compact import compact_rows
from scalefme.fme.guidance.guidance import find_guidance
from scalefme.fme.guidance.knowledge import Knowledge, Known, check_enough
from scalefme.fme.options import ClassPrior, Options
from scalefme.fme.plans import Ensemble, Outcome, Plan
from scalefme.fme.problem import prepare_problem
from scalefme.fme.sources.protocol import fit_sources
from scalefme.fme.training.context import ClassificationProblem, start_training
from scalefme.fme.used_columns import UsedColumns
from scalefme.graph.build import build_graph
from scalefme.io.knowledge import open_classes
from scalefme.io.opening import open_batches, open_labels
from scalefme.io.targets import open_tags, open_values
from scalefme.prepare.recipe import Recipe
from scalefme.prepare.steps import prepared_job


class Given(NamedTuple):
    """The arguments of a fit, as the user gave them."""

    X: Data
    y: Data = None
    graph: Data = None
    batch: Data = None
    classes: Data = None
    hints: Data = None


def fit_rows(given: Given, plan: Plan, prior: ClassPrior, options: Options) -> Fitted:
    """Answers for every row, and a model for new ones."""
    is_guided = plan.task == "classes" and (given.classes is not None or given.hints is not None)
    if (given.classes is not None or is_guided) and not _weighs_guides(plan):
        raise InputError('classes and hints need mu, gamma and decision all to be "auto".')
    with prepare_input(given, options, 0 if is_guided else 2, plan.task) as (job, data):
        known = Known(data.labels)
        if _weighs_guides(plan):
            knowledge = Knowledge.read(
                job, data, given.classes, given.hints, options.request.encoder
            )
            known = knowledge.beside(data.labels)
        check_enough(known, given.classes is not None)
        data = replace(data, labels=known.labels)
        prior.shares(data.labels.classes)  # refuses a wrong prior before the long work
        job.identify(plan, prior, options, data.fingerprint, known.fingerprint)  # so it can resume
        problem = build_problem(job, data, given.batch, options, plan.method.least_width)
        outcome = learn(job, problem, known, plan, prior, options.stopping)
        return outcome.collect(data, options.out_of_sample)


def _weighs_guides(plan: Plan) -> bool:
    is_tuned = plan.task == "multilabel" and getattr(plan.method, "mu", 0) is None
    return is_tuned or isinstance(plan, Ensemble)


def label_reader(task: str, classes: Data, source: DataSource) -> Callable[..., Labels]:
    """What reads y. It takes the arguments of `open_labels`."""
    if task == "multilabel":
        return partial(open_tags, named=open_classes(classes, source.choices.get("encoding")))
    return open_values if task == "regression" else open_labels


@contextmanager
def prepare_input(
    given: Given, options: Options, least_classes: int, task: str = "classes"
) -> Iterator[tuple[Job, Input]]:
    """Prepare: raw rows become features, which one pass checks, and y becomes numbers.

    The job holds the fit's resources, its progress and its scratch space.
    """
    request = replace(options.request, has_names=given.classes is not None)
    with prepared_job(given.X, given.graph, request, options.run, given.batch) as (job, source):
        reader, seed = label_reader(task, given.classes, source), options.graph.seed
        yield job, read_input(job, source, given.y, given.graph, seed, least_classes, reader)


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
    width = max(data.labels.width, least_width)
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


def learn(
    job: Job,
    problem: ClassificationProblem,
    known: Known,
    plan: Plan,
    prior: ClassPrior,
    stopping: Stopping,
    previous: Outcome | None = None,
) -> Outcome:
    """The steps that depend on the labels. The solvers start from a `previous` result, if given."""
    labels = place_labels(job, problem.layout, known.labels)
    guidance, seeds = None, np.zeros(0, np.int64)
    if known.has_guides:
        # Guides: names and hints score every row, and find one for each class that has no label.
        guidance = find_guidance(
            job, problem, known, labels, previous.guidance if previous else None
        )
        labels, seeds = guidance.seeded, guidance.seeds
    starts = {name: scores.rows for name, scores in previous.scores.items()} if previous else {}
    shares = prior.shares(labels.classes)
    training = start_training(job, problem, plan.encode(labels), shares, stopping, starts, seeds)

    # Sources: each method scores every row, and each of the sample's labels without that label.
    scores = fit_sources(training, plan.sources(known))

    # Combine and assess: the evidence weighs the sources, and says how good the result is.
    with job.progress.step("decide"):
        outcome = plan.decide(training, scores, labels, guidance)
    training.forget()
    return outcome
