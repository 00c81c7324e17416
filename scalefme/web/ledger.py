"""The labels and the audit as they are on disk. Every change goes through here."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from scalefme.auditing.audit import Audit
from scalefme.web.offers import Offers
from scalefme.web.saving.label_file import LabelFile
from scalefme.web.saving.page_audit import AuditFile, PageAudit
from scalefme.web.tabs import Step


class Ledger:
    """`on_change` is called after each change of the labels."""

    def __init__(
        self, file: LabelFile, audit_file: AuditFile, offers: Offers, on_change: Callable[[], None]
    ) -> None:
        self.file = file
        self._audit_file, self._offers, self._on_change = audit_file, offers, on_change
        self.page_audit = audit_file.load()
        offers.skipped |= set(self.page_audit.skipped if self.page_audit else ())
        self._take_answers()

    @property
    def audit(self) -> Audit:
        """With no rows, if there has been none."""
        return self.page_audit.audit if self.page_audit else Audit()

    def waiting_for_audit(self) -> list[int]:
        """The audit's rows that can still be asked about."""
        passed = self._offers.skipped | self.file.disputed
        return [row for row in self.audit.unanswered if row not in passed]

    def _take_answers(self) -> None:
        self.page_audit = self.page_audit and self.page_audit.answered(self.file.labels)

    def keep_audit(self, page_audit: PageAudit) -> None:
        """A row that was skipped before it is asked again, or it would lack the hard ones."""
        self._audit_file.save(page_audit)
        self._offers.skipped -= set(page_audit.audit.rows) - set(page_audit.skipped)
        self.page_audit = page_audit
        self._take_answers()

    def _rename_in_audit(self, names: Mapping[str, str]) -> None:
        if self.page_audit:
            self.keep_audit(self.page_audit.under(names))

    def apply(self, step: Step) -> None:
        """It is on disk when this returns."""
        if step.skip:
            row, is_skipped = step.skip
            if self.page_audit and row in self.audit.predictions:
                rows = {*self.page_audit.skipped} - {row} | ({row} if is_skipped else set())
                self.keep_audit(replace(self.page_audit, skipped=tuple(sorted(rows))))
            (self._offers.skipped.add if is_skipped else self._offers.skipped.discard)(row)
        if not step.after:
            return
        self.file.write(step.after)
        self._on_change()
        if step.names:
            self._rename_in_audit(step.names[1])
        if not self.audit.predictions.keys().isdisjoint(step.after):
            self._take_answers()

    def reload_if_edited(self) -> bool:
        """Take over an edit of the labels that was made outside."""
        if is_edited := self.file.reload_if_edited():
            self._take_answers()
            self._on_change()
        return is_edited
