"""An estimator's checked parameters, apart from those of its method."""

import numbers
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from scalefme.data.parameters import Stopping
from scalefme.engine.job import RunOptions
from scalefme.errors import InputError
from scalefme.graph.settings import GraphSettings
from scalefme.prepare.recipe import Request


@dataclass(frozen=True)
class Options:
    """The parameters that classifiers and embedders share."""

    graph: GraphSettings
    stopping: Stopping
    out_of_sample: str
    request: Request
    run: RunOptions


@dataclass(frozen=True)
class ClassPrior:
    """The classes' shares, if the user gave them."""

    prior: tuple[float, ...] | dict | None = None  # in the order of the classes, or by their names

    @classmethod
    def checked(cls, prior: Any, decision: str) -> Self:
        """`class_prior` as plain values. It is refused beside a rule that would ignore it."""
        if prior is not None and decision in ("centered", "argmax"):
            raise InputError(
                f'class_prior has no effect with decision="{decision}": use "auto" or "rescaled".'
            )
        if hasattr(prior, "items"):  # a mapping or a pandas Series
            return cls(dict(prior.items()))
        return cls(prior if prior is None else tuple(np.atleast_1d(prior).tolist()))

    def shares(self, classes: np.ndarray) -> np.ndarray | None:
        """The share of each of the `classes`, adding up to 1."""
        if self.prior is None:
            return None
        prior = list(self.prior)
        if isinstance(self.prior, dict):
            if set(prior) != set(classes.tolist()):
                raise InputError(f"class_prior must name exactly the classes {classes.tolist()}.")
            prior = [self.prior[name] for name in classes.tolist()]
        shares = np.array([p if isinstance(p, numbers.Real) else np.nan for p in prior], float)
        if shares.shape != classes.shape or not (np.isfinite(shares) & (shares > 0)).all():
            raise InputError(
                f"class_prior must hold one positive number for each of the {len(classes)} "
                f"classes; got {prior!r}."
            )
        return shares / shares.sum()
