"""Moving the cursor from one misclassification to the next."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from rulekb.model.pixels import Array
from rulekb.workspace.browser import InputBrowser
from rulekb.workspace.events import Callback, Event, Notifier, noop
from rulekb.workspace.inspector import Inspector
from rulekb.workspace.jobs import JobRunner
from rulekb.workspace.labelling import CursorPosition, Labelling, Misclassification
from rulekb.workspace.live_labels import LiveLabels

if TYPE_CHECKING:
    from rulekb.workspace.tables import TableLabelling


class MisclassificationNavigator:
    """Searches all inputs in the background. `jumped` emits each visited misclassification."""

    def __init__(
        self,
        browser: InputBrowser,
        labels: LiveLabels[Labelling],
        inspector: Inspector,
        jobs: JobRunner,
        notifier: Notifier,
    ) -> None:
        self._browser, self._labels, self._inspector = browser, labels, inspector
        self._jobs, self._notifier = jobs, notifier
        self.jumped = Event[Misclassification]()
        self._resume_search: Callback = noop
        browser.loading_started.connect(lambda: jobs.cancel_job("find a mistake"))
        labels.changed.connect(self._on_labels_changed)

    def jump_to_next(self, direction: int = 1) -> None:
        """Move to the next misclassification, or to the previous one if `direction` is -1.

        After the last one, the search continues in the next input, and it wraps around.
        """
        self._search_inputs(self._start_position, direction, len(self._browser.names))

    @property
    def _start_position(self) -> CursorPosition | None:
        return self._inspector.position if self._inspector.misclassification else None

    def _find_next(self, after: CursorPosition | None, direction: int) -> Misclassification | None:
        labelling = self._labels.current
        return labelling.find_misclassification(after, direction) if labelling else None

    def _jump_to(self, misclassification: Misclassification) -> None:
        self._inspector.move_cursor(misclassification.position, misclassification)
        self.jumped.emit(misclassification)

    def _search_inputs(
        self, after: CursorPosition | None, direction: int, remaining_input_count: int
    ) -> None:
        search_next_input = partial(self._search_inputs, None, direction, remaining_input_count - 1)

        def handle_result(misclassification: Misclassification | None) -> None:
            if misclassification:
                self._jump_to(misclassification)
            elif not remaining_input_count:
                self._notifier.post_message("There are no mistakes.")
            elif len(self._browser.names) == 1:
                search_next_input()
            else:
                self._resume_search = search_next_input
                self._browser.select_input(self._browser.index + direction)

        self._jobs.start_job(
            "find a mistake", lambda job: self._find_next(after, direction), handle_result
        )

    def _on_labels_changed(self) -> None:
        self._update_total()
        if not self._browser.is_loading:
            resume_search, self._resume_search = self._resume_search, noop
            resume_search()

    def _update_total(self) -> None:
        """Recount the misclassifications. The current one loses its rank, and may be gone."""
        inspector, previous = self._inspector, self._inspector.misclassification
        if self._labels.current is None or previous is None:
            return

        def set_total(first: Misclassification | None) -> None:
            current = inspector.misclassification
            if current and current.position == previous.position:
                total = first.total if first else 0
                inspector.set_misclassification(previous._replace(rank=0, total=total))

        self._jobs.start_job("count the mistakes", lambda job: self._find_next(None, 1), set_total)


class RowNavigator(MisclassificationNavigator):
    """A navigator that can be restricted to the rows that a filtered or sorted table displays."""

    _labels: LiveLabels[TableLabelling]
    _row_indices: Array | None = None

    def restrict_to_rows(self, row_indices: Array | None) -> None:
        """Visit and count only `row_indices`, in their order. None removes the restriction."""
        self._row_indices = row_indices
        self._update_total()

    def jump_to_next(self, direction: int = 1) -> None:
        if self._row_indices is None or self._labels.current is None:
            super().jump_to_next(direction)
        elif misclassification := (
            self._find_next(self._start_position, direction) or self._find_next(None, direction)
        ):
            self._jump_to(misclassification)
        else:
            self._notifier.post_message("There are no mistakes among these rows.")

    def _find_next(self, after: CursorPosition | None, direction: int) -> Misclassification | None:
        labelling, row_indices = self._labels.current, self._row_indices
        return (
            labelling.find_misclassification(after, direction, row_indices) if labelling else None
        )
