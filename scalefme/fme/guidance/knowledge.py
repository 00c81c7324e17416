"""Labels, names and hints, brought to one list of classes."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from scalefme.core.inputs import Input
from scalefme.data.aliases import Data
from scalefme.data.class_names import common_spellings
from scalefme.data.labels import Labels, in_classes
from scalefme.data.messages import listed
from scalefme.data.named_classes import Entry, NamedClasses, find_classes
from scalefme.data.sources import DataSource
from scalefme.engine.job import Job
from scalefme.engine.progress import logger, warn
from scalefme.errors import InputError, ScalefmeError
from scalefme.io.knowledge import open_classes, open_hints
from scalefme.prepare.classes.directions import as_words, class_directions
from scalefme.prepare.classes.keywords import keyword_hints
from scalefme.prepare.encoders.objects import Encoder

_LEAST_HINTED, _LEAST_HINTED_SHARE = 3, 0.005  # of a source, for a class that only hints name
USELESS_NAMES = (
    "The names of the classes say nothing of these rows. They need text, pictures under an encoder "
    "that reads text too, such as CLIP, cells with the classes' marker genes, or vectors beside "
    "the encoder that made them."
)


@dataclass(frozen=True, eq=False)
class Known:
    """All on the same classes, of which some may have no label."""

    labels: Labels
    directions: np.ndarray | None = None  # of each class's name, among the features
    hints: dict[str, Labels] = field(default_factory=dict)

    @property
    def has_guides(self) -> bool:
        """Whether there is more than the labels. For several labels, names are a plain source."""
        return not self.labels.targets and (self.directions is not None or bool(self.hints))

    @property
    def fingerprint(self) -> tuple:
        """Of the guides, on which a fit's stages depend through the rows that they seed."""
        return self.directions, [own.fingerprint for own in self.hints.values()]


def _hinted_classes(labels: Labels, hints: dict[str, Labels]) -> np.ndarray:
    """Those of the labels, and any others that a source names often enough to mean it."""
    counts: dict = {}
    for name, own in hints.items():
        is_new = find_classes(own.classes.tolist(), labels.classes) < 0
        if len(labels.classes) > 1 and len(own.classes) > 1 and is_new.all():
            raise InputError(
                f"{name} has none of the labels' classes: it has {listed(own.classes.tolist())}, "
                f"and they are {listed(labels.classes.tolist())}."
            )
        is_common = own.counts >= max(_LEAST_HINTED, _LEAST_HINTED_SHARE * own.counts.sum())
        counts |= dict(
            zip(
                own.classes[is_new & is_common].tolist(),
                own.counts[is_new & is_common],
                strict=True,
            )
        )
    names = [*labels.classes.tolist(), *counts]
    if any(isinstance(name, str) for name in names):
        repeats = common_spellings({str(name): count for name, count in counts.items()})
        names = [str(name) for name in names if str(name) not in repeats]
    return np.unique(names) if counts else labels.classes


def _hints_in(classes: np.ndarray, hints: dict[str, Labels]) -> dict[str, Labels]:
    found = {}
    for name, own in hints.items():
        codes = find_classes(own.classes.tolist(), classes)
        if (codes < 0).any():
            warn(
                f"{name}: {own.counts[codes < 0].sum():,} hints are left out, since they name no "
                f"class: {listed(own.classes[codes < 0].tolist())}."
            )
        if (codes >= 0).any():
            found[name] = in_classes(own, classes, codes)
        else:
            warn(f"{name} gives no row a hint.")
    return found


@dataclass(frozen=True, eq=False)
class Knowledge:
    """What was said beside the labels. It serves any number of sets of those."""

    source: DataSource
    encoder: str | Encoder | None
    classes: NamedClasses | None
    hints: dict[str, Labels]
    _directions: dict[tuple, np.ndarray | None] = field(default_factory=dict)

    @classmethod
    def read(
        cls, job: Job, data: Input, classes: Data, hints: Data, encoder: str | Encoder | None
    ) -> Self:
        """From the arguments of a fit."""
        source = data.source
        named = open_classes(classes, source.choices.get("encoding"))
        with job.progress.step("read and check"):
            found = open_hints(job, hints, source, len(data.rows))
            if (
                named
                and not data.labels.targets
                and (by_keywords := keyword_hints(job, source, named))
            ):
                found["keywords"] = by_keywords
        return cls(source, encoder, named, found)

    def _directions_of(self, classes: NamedClasses) -> np.ndarray | None:
        if (key := tuple(classes.names.tolist())) not in self._directions:
            self._directions.clear()
            self._directions[key] = class_directions(self.source, classes, self.encoder)
        return self._directions[key]

    def _of_own_names(self, names: np.ndarray) -> np.ndarray | None:
        """Nobody asked for these, so an encoder that is out of reach stops no fit."""
        if sum(bool(as_words(name)) for name in names.tolist()) < max(2, len(names) / 2):
            return None
        try:
            return self._directions_of(NamedClasses(names, (Entry(),) * len(names)))
        except ScalefmeError as error:
            logger.info(f"The names of the classes are not used. {error}")
            return None

    def beside(self, labels: Labels, where: str = "y") -> Known:
        """With these trusted labels. A class of which nothing is known is left out."""
        if targets := labels.targets:
            if not self.classes:
                return Known(labels, self._of_own_names(targets.names))
            directions = self._directions_of(self.classes)
            codes = self.classes.codes_of(targets.names.tolist(), where)
            return Known(labels, None if directions is None else directions[codes])
        if self.classes:
            classes, directions = self.classes.names, self._directions_of(self.classes)
            codes = self.classes.codes_of(labels.classes.tolist(), where)
        else:
            classes = _hinted_classes(labels, self.hints)
            directions = self._of_own_names(classes)
            codes = find_classes(labels.classes.tolist(), classes)
        known = Known(
            in_classes(labels, classes, codes), directions, _hints_in(classes, self.hints)
        )
        return _without_unknown(known)


def _without_unknown(known: Known) -> Known:
    labels, directions = known.labels, known.directions
    is_known = np.array([own.counts for own in (labels, *known.hints.values())]).sum(axis=0) > 0
    if directions is not None:
        is_known |= directions.any(axis=1)
    if is_known.all():
        return known
    if is_known.sum() >= 2:
        warn(
            f"No row can get {listed(labels.classes[~is_known].tolist())}, since no label, hint or "
            "usable name tells of those. Label a row of each."
        )
    classes, codes = labels.classes[is_known], np.where(is_known, is_known.cumsum() - 1, -1)
    return replace(
        known,
        labels=in_classes(labels, classes, codes),
        directions=None if directions is None else directions[is_known],
        hints={name: in_classes(own, classes, codes) for name, own in known.hints.items()},
    )


def has_enough(labels: Labels) -> bool:
    """Whether a fit could tell anything apart."""
    if labels.targets:
        return bool(labels.width and labels.counts.sum() >= 2)
    return len(labels.classes) >= 2


def check_enough(known: Known, has_names: bool) -> None:
    """Refuse a fit that could tell no two classes apart."""
    if has_enough(known.labels):
        return
    if known.labels.targets:
        raise InputError("A fit needs at least two labelled rows, and at least one label.")
    cause = USELESS_NAMES if has_names else "The labels and hints name under two classes."
    raise InputError(f"{cause} Label rows of at least two classes, or give hints.")
