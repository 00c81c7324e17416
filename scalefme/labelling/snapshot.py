"""What a `Labeller` knows at one moment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from scalefme.auditing.audit import Audit
from scalefme.auditing.population import Population
from scalefme.auditing.read_only import ReadOnlyMapping
from scalefme.data.aliases import Array
from scalefme.data.columns import Column
from scalefme.labelling.tasks import Classes, Task


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The labels that a `Labeller` had been taught, and its results for all rows.

    A snapshot never changes, so one thread may read it while another calls `teach`. Rows go by
    their number, counting from 0, even if X has ids. The arrays with an entry for each row are
    read-only NumPy arrays, or lazy Dask arrays for out-of-core X.

    Attributes
    ----------
    given_labels : mapping from row number to class
    classes : array of shape (classes,)
    suspects : mapping from row number to class
        The rows whose given label is probably wrong, worst first, each with a likelier class.
    estimated_interval : (float, float)
        A 90% interval for the accuracy that needs no audit, as in `FME`.
    audit : Audit
        The last audit, which has no rows if there has been none.
    account : mapping
        For several labels or a number: the attributes of a fit that say how good it is.
    """

    given_labels: Mapping[int, object] = field(repr=False)
    classes: np.ndarray
    suspects: Mapping[int, object] = field(repr=False)
    estimated_interval: tuple[float, float]
    audit: Audit = field(repr=False)
    _per_row: Mapping[str, Column | np.ndarray] = field(repr=False)  # by their properties' names
    task: Task = field(default=Classes(), repr=False)
    account: Mapping[str, object] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "classes", _read_only(self.classes))
        for name in ("given_labels", "suspects", "_per_row", "account"):
            object.__setattr__(self, name, ReadOnlyMapping(getattr(self, name)))

    def _array(self, name: str) -> Array:
        if (values := self._per_row.get(name)) is None:
            raise AttributeError(f"A loop of the task {self.task.name!r} has no {name}.")
        return values.to_dask() if isinstance(values, Column) else _read_only(values)

    @property
    def labels(self) -> Array:
        """Each row's class. A row that was taught keeps its label. With no labels, all are -1."""
        return self._array("labels")

    @property
    def values(self) -> Array:
        """Each row's number, in a regression. It is NaN until two rows are taught."""
        return self._array("values")

    @property
    def intervals(self) -> Array:
        """The 90% intervals of those."""
        return self._array("intervals")

    @property
    def probabilities(self) -> Array:
        """Of each of several labels."""
        return self._array("probabilities")

    @property
    def has_guesses(self) -> bool:
        """Whether the labels so far tell anything of the other rows."""
        return bool(len(self.classes) if self.task.name == "classes" else self.account)

    @property
    def confidence(self) -> Array:
        """The probability of each row's class, which is 1 for a row that was taught."""
        return self._array("confidence")

    @property
    def novelty(self) -> Array:
        """Each row's distance from the labels, where a typical row has 1."""
        return self._array("novelty")

    @property
    def guesses(self) -> Array:
        """Each row's likeliest classes, up to three and best first, as indexes into `classes`.

        With no labels, each row has the one guess -1.
        """
        return self._array("guesses")

    @property
    def guess_probabilities(self) -> Array:
        """The probability of each of the `guesses`."""
        return self._array("guess_probabilities")

    @property
    def accuracy_interval(self) -> tuple[float, float]:
        """The audit's interval if the audit has an answer, and otherwise the estimated one."""
        return self.audit.interval or self.estimated_interval

    def in_memory(self) -> dict[str, np.ndarray]:
        """Return all arrays with an entry for each row, by their names."""
        arrays = self._per_row.items()
        return {n: own.read() if isinstance(own, Column) else _read_only(own) for n, own in arrays}

    def population(self) -> Population:
        """The unlabelled rows with these predictions, for an audit to draw from."""
        return Population(dict(self._per_row), self.task.judge(self.classes))

    def labels_at(self, rows: Sequence[int]) -> list:
        """Return the answers for a few rows. Out of core, only their shards are read."""
        return self.task.guesses(self.population().at(rows), self.classes) if len(rows) else []
