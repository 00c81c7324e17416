"""What an estimator that labels its rows offers of audits."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING

from sklearn.utils.validation import check_is_fitted

from scalefme.auditing.audit import Audit
from scalefme.auditing.certificate import Certificate
from scalefme.auditing.population import Judge, Population
from scalefme.core.results import State
from scalefme.data.aliases import Seed
from scalefme.data.columns import Results
from scalefme.errors import InputError


class Audited(ABC):
    """A certificate lives in the notes of one fit, so a new fit has none."""

    if TYPE_CHECKING:
        _per_row: Results
        _notes: State

    @abstractmethod
    def _judge(self) -> Judge: ...

    def _population(self) -> Population:
        check_is_fitted(self)
        return Population(self._per_row, self._judge())

    def audit(self, n: int = 300, random_state: Seed = 0) -> Audit:
        """Draw `n` random unlabelled rows. `certify` on the result takes a person's answers."""
        audit = Audit.draw(self._population(), n, random_state, self._notes)
        if not audit.rows:
            raise InputError("Every row was given a label, so there is none to audit.")
        return audit

    def _kept_audit(self) -> Audit | None:
        record = self._notes.get("audit")
        return record and Audit.restored(record, self._population(), self._notes)

    def certificate(self) -> Certificate | None:
        """The last certificate of this fit, which `save` keeps too. None if it has none."""
        check_is_fitted(self)
        record = self._notes.get("audit", {})
        if not (kept := record.get("certificate")):
            return None
        # A later sitting may have been drawn, and not yet been answered.
        sittings = [count for count in record["sittings"] if count <= kept["n_audited"]]
        audit = Audit.restored(record | {"sittings": sittings}, self._population())
        found = audit.certify(None, kept["precision"], kept["confidence"])
        return replace(found, audit=replace(found.audit, _notes=self._notes))
