"""Listing, comparing and restoring the revisions of the draft's database."""

from collections.abc import Callable

from rulekb import store
from rulekb.language.changes import Change, diff_rulebases
from rulekb.model import RuleBase
from rulekb.workspace.draft import BLANK_RULEBASE, Draft
from rulekb.workspace.events import Callback, noop
from rulekb.workspace.jobs import Job, JobRunner

UNSAVED_REVISION = 0
"""The revision number that denotes the draft. Stored revisions are numbered from 1."""


class RevisionLog:
    """Reads revisions in the background."""

    def __init__(self, draft: Draft, jobs: JobRunner) -> None:
        self._draft, self._jobs = draft, jobs

    def request_revisions(self, on_result: Callable[[list[store.Revision]], object]) -> None:
        """Pass the saved revisions, oldest first, to `on_result`. A rule file has none."""
        path = self._draft.path

        def list_revisions(job: Job) -> list[store.Revision]:
            return store.list_revisions(path) if path.is_file() and store.is_database(path) else []

        self._jobs.start_job("read the history", list_revisions, on_result)

    def request_diff(
        self, number: int, against_draft: bool, on_result: Callable[[str, list[Change]], object]
    ) -> None:
        """Pass a title and the changes that revision `number` made to `on_result`.

        With `against_draft`, pass the changes from that revision to the draft instead.
        """
        path, draft_rulebase = self._draft.path, self._draft.rulebase
        saved_rulebase = self._draft.saved_rulebase or BLANK_RULEBASE

        def compute_diff(job: Job) -> tuple[str, list[Change]]:
            if number == UNSAVED_REVISION:
                return "since the last save", diff_rulebases(saved_rulebase, draft_rulebase)
            rulebase = store.load_rulebase(path, number)
            if against_draft:
                return f"from rev {number} to now", diff_rulebases(rulebase, draft_rulebase)
            previous = store.load_rulebase(path, number - 1) if number > 1 else BLANK_RULEBASE
            return f"what rev {number} changed", diff_rulebases(previous, rulebase)

        self._jobs.start_job("compare the revisions", compute_diff, lambda diff: on_result(*diff))

    def restore_revision(self, number: int, on_restored: Callback = noop) -> None:
        """Put the rules of revision `number` into the draft, as an unsaved edit.

        `UNSAVED_REVISION` drops the unsaved edits at once, and does not call `on_restored`.
        """
        draft = self._draft

        def apply_revision(rulebase: RuleBase) -> None:
            draft.apply_edit(rulebase, f"Revert to revision {number}")
            on_restored()

        if number == UNSAVED_REVISION:
            draft.apply_edit(draft.saved_rulebase or BLANK_RULEBASE, "Drop the unsaved edits")
        else:
            self._jobs.start_job(
                "revert", lambda job: store.load_rulebase(draft.path, number), apply_revision
            )
