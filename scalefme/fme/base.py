"""What the family's estimators share: their parameters, and F for new rows."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from scalefme.core.estimator import GraphEstimator, PerRow
from scalefme.data.aliases import Array, Data
from scalefme.data.columns import Results, as_array
from scalefme.data.parameters import Stopping, check_choice
from scalefme.fme.migration import upgrade_model, upgrade_notes
from scalefme.fme.options import Options
from scalefme.fme.predictors.models import EmbeddingModel
from scalefme.prepare.recipe import Recipe


@dataclass(kw_only=True, eq=False, repr=False)
class ManifoldEstimator(ClassNamePrefixFeaturesOutMixin, TransformerMixin, GraphEstimator):
    """The parameters that classifiers and embedders share."""

    out_of_sample: str = "linear"
    tol: float = 1e-5
    max_iter: int = 1000

    embedding_ = PerRow("embedding")
    residual_ = PerRow("residual")

    if TYPE_CHECKING:  # or they would be parameters
        coef_: np.ndarray = field(init=False)
        _model: EmbeddingModel = field(init=False)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags

    def _has_units(self) -> bool:
        """Whether parameters were given that are in the units of X."""
        return not any(isinstance(getattr(self, name, "auto"), str) for name in ("mu", "gamma"))

    def _options(self) -> Options:
        return Options(
            self._graph_settings(),
            Stopping.checked(self.tol, self.max_iter),
            check_choice("out_of_sample", self.out_of_sample, "auto", "linear", "graph"),
            self._request(may_change=not self._has_units()),
            self._run_options(),
        )

    def _upgrade(self, format_version: int) -> None:
        if format_version < 3:
            self._model = upgrade_model(self._state, len(getattr(self, "label_issues_", ())))
            if hasattr(self, "label_issues_"):
                self.hints_: dict[str, dict[str, float]] = {}
            self._notes = upgrade_notes(self._notes, self._per_row)
            recipe = Recipe.from_state(self._state)
            self._state = recipe.to_state() if recipe else {}

    @property
    def _n_features_out(self) -> int:
        return len(self.coef_)

    def _embeddings(self, X: Data) -> Results:
        return self._apply(self._open_new(X), self._model.embed)

    def transform(self, X: Data) -> Array:
        """F for new rows, of shape (n, columns of `embedding_`). Lazy for out-of-core X."""
        return as_array(self._embeddings(X)["embedding"])
