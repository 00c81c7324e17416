"""What differs between fits: how labels are encoded, their sources, and how those decide."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, TypeAlias, cast

from scalefme.core.layout import PlacedLabels
from scalefme.errors import InputError
from scalefme.fme.assess.assessment import assess, estimate
from scalefme.fme.combine.ensemble import combine_sources
from scalefme.fme.combine.result import Combined
from scalefme.fme.combine.single import apply_rule
from scalefme.fme.guidance.decision import follow_guides
from scalefme.fme.guidance.guidance import Guidance
from scalefme.fme.guidance.knowledge import Known
from scalefme.fme.results.classifier import Classification
from scalefme.fme.sources.forest import ForestSource
from scalefme.fme.sources.graph import GraphSource
from scalefme.fme.sources.linear import LinearSource
from scalefme.fme.sources.logistic import LogisticSource
from scalefme.fme.sources.protocol import ScoreSource, SourceScores
from scalefme.fme.sources.single import SingleScores, SingleSource
from scalefme.fme.targets.results import Estimation
from scalefme.fme.training.context import Training
from scalefme.fme.training.methods import Flexible, Method

Outcome: TypeAlias = Classification | Estimation


class Plan(Protocol):
    """An estimator's parameters, as the pipeline sees them."""

    task: ClassVar[str]  # "classes", "multilabel" or "regression"

    @property
    def method(self) -> Method:
        """The equations whose F is the fit's `embedding_`."""

    def encode(self, labels: PlacedLabels) -> PlacedLabels:
        """The labels that the sources learn from."""

    def sources(self, known: Known, /) -> Sequence[ScoreSource]:
        """In the order in which they are fitted."""

    def decide(
        self,
        training: Training,
        scores: Mapping[str, SourceScores],
        given: PlacedLabels,
        guidance: Guidance | None,
        /,
    ) -> Outcome:
        """Combine the scores of the sources, by their names, and assess the result."""


class _OneClass(ABC):
    task: ClassVar[str] = "classes"

    @abstractmethod
    def _combine(self, training: Training, scores: Mapping[str, SourceScores]) -> Combined: ...

    def encode(self, labels: PlacedLabels) -> PlacedLabels:
        """Classes are one-hot as they are solved for."""
        return labels

    def decide(
        self: Any,
        training: Training,
        scores: Mapping[str, SourceScores],
        given: PlacedLabels,
        guidance: Guidance | None,
    ) -> Classification:
        """Names and hints are weighed against what the labels alone decide."""
        combined = self._combine(training, scores)
        found = estimate(training, combined, scores_fade=self.decision == "argmax")
        if guidance:
            combined, found = follow_guides(training, guidance, combined, found)
        assessment = assess(training, combined, found)
        return Classification(training, dict(scores), combined, assessment, guidance, self.decision)


@dataclass(frozen=True)
class Ensemble(_OneClass):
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

    def sources(self, _: Known | None = None) -> list[ScoreSource]:
        """A new source that every fit should use gets a line here."""
        return [
            GraphSource(self.method),
            LinearSource(self.method),
            LogisticSource(),
            ForestSource(),
            *self.extra_sources,
        ]

    def _combine(self, training: Training, scores: Mapping[str, SourceScores]) -> Combined:
        """Average the sources, and refine that on the graph."""
        return combine_sources(training, scores)


@dataclass(frozen=True)
class OneSetting(_OneClass):
    """One F under one rule: FME with a parameter fixed, and its special cases."""

    method: Method
    decision: str

    def sources(self, _: Known | None = None) -> list[ScoreSource]:
        """The F."""
        return [SingleSource(self.method, self.decision)]

    def _combine(self, training: Training, scores: Mapping[str, SourceScores]) -> Combined:
        """Apply the rule."""
        ((name, only),) = scores.items()
        return apply_rule(training, name, cast(SingleScores, only), self.decision)
