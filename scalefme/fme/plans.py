"""The two ways to classify: which sources are fitted, and how their scores are combined."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Protocol, cast

from scalefme.errors import InputError
from scalefme.fme.combine.ensemble import combine_sources
from scalefme.fme.combine.result import Combined
from scalefme.fme.combine.single import apply_rule
from scalefme.fme.sources.forest import ForestSource
from scalefme.fme.sources.graph import GraphSource
from scalefme.fme.sources.linear import LinearSource
from scalefme.fme.sources.logistic import LogisticSource
from scalefme.fme.sources.protocol import ScoreSource, SourceScores
from scalefme.fme.sources.single import SingleScores, SingleSource
from scalefme.fme.training.context import Training
from scalefme.fme.training.methods import Flexible, Method


class Plan(Protocol):
    """An estimator's parameters, as the pipeline sees them."""

    @property
    def method(self) -> Method:
        """The equations whose F is the fit's `embedding_`."""

    @property
    def decision(self) -> str:
        """The name of the rule that turns scores into classes."""

    def sources(self) -> Sequence[ScoreSource]:
        """In the order in which they are fitted."""

    def combine(self, training: Training, scores: Mapping[str, SourceScores]) -> Combined:
        """One table of scores, from those of the sources by their names."""


@dataclass(frozen=True)
class Ensemble:
    """The default: several sources, weighed by the evidence."""

    method: Flexible
    # No stage that a stopped job keeps depends on these, so they are not in its name.
    extra_sources: tuple[ScoreSource, ...] = field(default=(), repr=False)
    decision: ClassVar[str] = "auto"

    def __post_init__(self) -> None:
        if not all(hasattr(s, "name") and hasattr(s, "fit") for s in self.extra_sources):
            raise InputError("Each of extra_sources needs a name and a method fit.")
        names = [source.name for source in self.sources()]
        if len(set(names)) < len(names):
            raise InputError(f"Each source needs a name of its own; got {names}.")

    def sources(self) -> list[ScoreSource]:
        """A new source that every fit should use gets a line here."""
        return [
            GraphSource(self.method),
            LinearSource(self.method),
            LogisticSource(),
            ForestSource(),
            *self.extra_sources,
        ]

    def combine(self, training: Training, scores: Mapping[str, SourceScores]) -> Combined:
        """Average the sources, and refine that on the graph."""
        return combine_sources(training, scores)


@dataclass(frozen=True)
class OneSetting:
    """One F under one rule: FME with a parameter fixed, and its special cases."""

    method: Method
    decision: str

    def sources(self) -> list[ScoreSource]:
        """The F."""
        return [SingleSource(self.method, self.decision)]

    def combine(self, training: Training, scores: Mapping[str, SourceScores]) -> Combined:
        """Apply the rule."""
        ((name, only),) = scores.items()
        return apply_rule(training, name, cast(SingleScores, only), self.decision)
