"""The cursor, and the explanation of the label under it."""

from typing import NamedTuple

from rulekb.model import RuleBase
from rulekb.model.explanation import Explanation
from rulekb.views.layout import Layout, build_layout
from rulekb.workspace.browser import InputBrowser
from rulekb.workspace.events import Event
from rulekb.workspace.jobs import Job, JobRunner
from rulekb.workspace.labelling import CursorPosition, Labelling, Misclassification
from rulekb.workspace.live_labels import LiveLabels

_MAX_RULES_PER_LEVEL = 40


class Inspection(NamedTuple):
    """An explanation, the rules that produced it, and its layout for display."""

    explanation: Explanation
    rulebase: RuleBase
    layout: Layout

    @property
    def level_count(self) -> int:
        return max([1, *(section.level for section in self.layout.sections)])


class Inspector:
    """Explains the label at the cursor in the background, whenever the cursor or the labels change.

    Attributes:
        position: The cursor, or None if no input is open.
        misclassification: Set for as long as the cursor stays where the navigator put it.
        why_not: The class that the user has asked to contrast the label with, or None.
        inspection: The latest result, which lags behind the labels.
        cursor_changed: Emitted when `position` or `misclassification` changes.
        explanation_changed: Emitted after `inspection` is set.
    """

    def __init__(
        self, browser: InputBrowser, labels: LiveLabels[Labelling], jobs: JobRunner
    ) -> None:
        self._labels, self._jobs = labels, jobs
        self.position: CursorPosition | None = None
        self.misclassification: Misclassification | None = None
        self.why_not: str | None = None
        self.inspection: Inspection | None = None
        self.cursor_changed, self.explanation_changed = Event[()](), Event[()]()
        self._selects_regions = False
        for event in browser.loading_started, browser.loading_finished:
            event.connect(lambda: self.move_cursor(browser.initial_position))
        labels.changed.connect(lambda: jobs.call_after_drawing(self._update_explanation))

    @property
    def explanation(self) -> Explanation | None:
        return self.inspection.explanation if self.inspection else None

    @property
    def missed_class(self) -> str | None:
        """The true class at the cursor if it differs from the label, or else None."""
        labelling = self._labels.current
        return labelling.get_missed_class(self.position) if labelling and self.position else None

    def move_cursor(
        self, position: CursorPosition | None, misclassification: Misclassification | None = None
    ) -> None:
        self.position = position and position._replace(is_region=self._selects_regions)
        self.set_misclassification(misclassification)
        self.set_why_not(None)

    def set_misclassification(self, misclassification: Misclassification | None) -> None:
        self.misclassification = misclassification
        self.cursor_changed.emit()

    def set_why_not(self, class_name: str | None) -> None:
        """Contrast the label with `class_name`, or with `missed_class` if that is None."""
        self.why_not = class_name
        self._update_explanation()

    def toggle_region_mode(self) -> None:
        """Switch between explaining single pixels and whole regions."""
        self._selects_regions = not self._selects_regions
        self.move_cursor(self.position, self.misclassification)

    def _set_inspection(self, inspection: Inspection | None = None) -> None:
        self.inspection = inspection
        self.explanation_changed.emit()

    def _update_explanation(self) -> None:
        labelling, position = self._labels.current, self.position
        if labelling is None or position is None:
            self._jobs.cancel_job("explain")
            self._set_inspection(None)
            return
        rulebase = labelling.rulebase
        why_not = self.why_not if self.why_not in rulebase.class_names else self.missed_class

        def inspect_label(job: Job) -> Inspection:
            explanation = labelling.explain_label(position, why_not)
            layout = build_layout(explanation, rulebase, _MAX_RULES_PER_LEVEL)
            return Inspection(explanation, rulebase, layout)

        self._jobs.start_job("explain", inspect_label, self._set_inspection, self._set_inspection)
