"""Commands that only apply to tables: what-if queries, rule tests and refitting."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING

from rulekb.api.knowledge_base import KnowledgeBase
from rulekb.errors import RulekbError
from rulekb.files import PathLike, get_file_identity
from rulekb.workspace.browser import TableBrowser
from rulekb.workspace.draft import Draft
from rulekb.workspace.events import Notifier
from rulekb.workspace.inspector import Inspector
from rulekb.workspace.jobs import Job, JobRunner
from rulekb.workspace.live_labels import LiveLabels
from rulekb.workspace.training_data import find_training_source

if TYPE_CHECKING:
    from rulekb.queries.answers import WhatIf
    from rulekb.workspace.tables import TableLabelling


class TableActions:
    """Commands on the open table and on the row at the cursor."""

    def __init__(
        self,
        draft: Draft,
        browser: TableBrowser,
        labels: LiveLabels[TableLabelling],
        inspector: Inspector,
        jobs: JobRunner,
        notifier: Notifier,
    ) -> None:
        self._draft, self._browser, self._labels = draft, browser, labels
        self._inspector, self._jobs, self._notifier = inspector, jobs, notifier

    def request_what_if(self, text: str, on_result: Callable[[WhatIf | str], object]) -> None:
        """Pass the effect of assignments such as `age=30 job=none` on the row to `on_result`.

        For invalid `text` the result is an error message, and for empty `text` the row's values.
        """
        labelling, position = self._labels.current, self._inspector.position
        if labelling is None or position is None:
            return

        def evaluate_changes(job: Job) -> WhatIf | str:
            try:
                return labelling.evaluate_changes(position, text)
            except RulekbError as error:
                return str(error)

        self._jobs.start_job("evaluate the change", evaluate_changes, on_result)

    def add_row_as_test(self) -> None:
        """Add a rule test that expects the row's true class, or else its label."""
        labelling, position = self._labels.current, self._inspector.position
        if labelling is None or position is None:
            return
        rulebase, post_message = self._draft.rulebase, self._notifier.post_message
        used_names, stem = {test.name for test in rulebase.tests}, f"row_{position.y + 1}"
        names = chain([stem], (f"{stem}_{number}" for number in count(2)))
        try:
            test = labelling.create_rule_test(
                position, next(n for n in names if n not in used_names)
            )
        except LookupError as error:
            post_message(f"A test cannot represent this row: {error}.")
            return
        if duplicates := [
            old.name for old in rulebase.tests if dict(old.given) == dict(test.given)
        ]:
            post_message(f"The test {duplicates[0]} has these values already.")
            return
        self._draft.apply_edit(replace(rulebase, tests=(*rulebase.tests, test)), f"Add {test.name}")
        warning = " The rules fail it now." if self._inspector.missed_class else ""
        post_message(f"Added the test {test.name}, which expects {test.label}.{warning}")

    def refit_weights(self) -> None:
        """Refit the weights on the open table.

        If the rules were learned from another table, the open one may be a test set, so the user
        is asked which to use.
        """
        if not self._labels.has_truth:
            self._notifier.post_message(
                "Refitting needs an open table with true classes; `target` names them."
            )
            return
        table_path, _ = self._browser.get_source()
        source = find_training_source(self._draft.path)
        refit_on_open_table = partial(
            self._refit_on_table, table_path, self._browser.options.target
        )
        if source is None or get_file_identity(source.path) == get_file_identity(table_path):
            refit_on_open_table()
        else:
            self._notifier.choice_requested.emit(
                "Refit on which rows?",
                f"The rules were learned from {Path(source.path).name}. Once they are fitted to "
                f"{Path(table_path).name}, that table no longer tests them.",
                {
                    "Training data": partial(self._refit_on_table, source.path, None),
                    "Open table": refit_on_open_table,
                },
            )

    def _refit_on_table(self, table_path: PathLike, target: str | None) -> None:
        draft, post_message = self._draft, self._notifier.post_message
        original, table_name = KnowledgeBase(draft.rulebase, path=draft.path), Path(table_path).name

        def apply_weights(refitted: KnowledgeBase) -> None:
            if draft.rulebase != original.rulebase:
                post_message("The rules have changed meanwhile, so refit again.")
                return
            draft.apply_edit(refitted.rulebase, f"Refit on {table_name}")
            # Backticks are the markup for an option, which the user could not set from here.
            notes = (
                [n for n in refitted.training.notes if "`" not in n] if refitted.training else []
            )
            post_message(" ".join([f"Refitted on {table_name}.", *notes]))

        post_message(f"Refitting on {table_name}…")
        self._jobs.start_job(
            "refit",
            lambda job: original.refit(table_path, target=target, progress=job.wrap_progress()),
            apply_weights,
        )
