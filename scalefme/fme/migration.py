"""Models of formats 1 and 2, as today's typed predictors. No other file knows of those formats.

They hold a flat "state", in which the keys that are present say what kind of model it is.
"""

import numpy as np

from scalefme.core.results import State
from scalefme.data.columns import Results, as_table
from scalefme.data.labels import UNLABELLED
from scalefme.engine import tables
from scalefme.engine.shards import side_by_side
from scalefme.fme.assess.suggestions import REPORTED_ROWS
from scalefme.fme.predictors.models import ClassifierModel, EmbeddingModel
from scalefme.fme.predictors.neighbors import GraphExtension, NeighborIndex, NeighborScorer
from scalefme.fme.predictors.novelty import NoveltyPredictor
from scalefme.fme.predictors.protocol import LinearPredictor, Scorer
from scalefme.fme.predictors.prototypes import PrototypePredictor
from scalefme.fme.predictors.softmax import Softmax
from scalefme.fme.rules import Rule

_CELLS = "cells_"


def _index(state: State) -> NeighborIndex:
    cells = {name.removeprefix(_CELLS): state[name] for name in state if name.startswith(_CELLS)}
    return NeighborIndex(state["X"], cells, state["n_neighbors"], state["metric"])


def _embedding(state: State) -> Scorer:
    linear = LinearPredictor(state["mean"], state["coefficients"])
    if "X" not in state:
        return linear
    settings = (state[name] for name in ("weights", "t", "beta", "beta_is_relative"))
    return GraphExtension(linear, _index(state), state["F"], *settings)


def _scores(state: State) -> Scorer | None:
    if "score_map" not in state:
        return None
    base = LinearPredictor(state["mean"], state["score_map"])
    if "residuals" in state:
        return NeighborScorer(base, _index(state), state["residuals"])
    projection = LinearPredictor(state["mean"], state["basis"])
    return PrototypePredictor(base, projection, state["prototypes"], state["prototype_residuals"])


def _novelty(state: State) -> NoveltyPredictor | None:
    if "labelled" not in state:  # as in format 1
        return None
    total, unit = state["novelty_units"].tolist()
    return NoveltyPredictor(state["mean"], state["basis"], total, state["labelled"], unit)


def upgrade_model(state: State, n_suspects: int) -> EmbeddingModel:
    """The model that predicts as that `state` did."""
    if "sharpness" not in state:
        return EmbeddingModel(_embedding(state))
    rule = Rule(state["scale"], state["offset"])
    return ClassifierModel(
        embedding=_embedding(state),
        scores=_scores(state),
        softmax=Softmax(rule, state["by_row"], state["sharpness"]),
        agreement=state["agreement"],
        novelty=_novelty(state),
        batches=None,
        suggested=state.get("suggested", np.full(n_suspects, UNLABELLED)),
    )


def _least_certain(per_row: Results) -> list[int]:
    """The unlabelled rows of the lowest confidence, read a shard at a time."""
    table = side_by_side(*(as_table(per_row[name], name) for name in ("confidence", "given")))
    kept: tables.Table = {"row": np.zeros(0, np.int64), "confidence": np.zeros(0)}
    for shard, start in zip(table.shards, table.starts, strict=True):
        block = shard.read()
        blank = "" if block["given"].dtype.kind in "OUT" else UNLABELLED
        free = np.flatnonzero(block["given"] == blank)
        own = {"row": start + free, "confidence": block["confidence"][free]}
        both = tables.concatenate([kept, own])
        kept = tables.take(both, np.argsort(both["confidence"], kind="stable")[:REPORTED_ROWS])
    return kept["row"].tolist()


def upgrade_notes(notes: State, per_row: Results) -> State:
    """With the rows to label next, which a classifier of format 1 did not keep."""
    if "next_rows" in notes or "confidence" not in per_row:
        return notes
    return notes | {"next_rows": _least_certain(per_row)}
