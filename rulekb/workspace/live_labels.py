"""Labels of the open input that are recomputed after each edit."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from rulekb.model import RuleBase
from rulekb.model.pixels import Array
from rulekb.workspace.browser import InputBrowser
from rulekb.workspace.draft import Draft
from rulekb.workspace.events import Event
from rulekb.workspace.jobs import Job, JobRunner
from rulekb.workspace.labelling import Labelling, build_class_lookup

LabellingT = TypeVar("LabellingT", bound=Labelling, covariant=True)


@dataclass(frozen=True)
class LabelComparison(Generic[LabellingT]):
    """The labels under the `current` rules and under the `saved` rules.

    `changed_mask` is true where they differ. It is None if both are the same rules.
    """

    current: LabellingT
    saved: LabellingT
    changed_mask: Array | None = None
    changed_count: int = 0


def _compare_labellings(current: Labelling, saved: Labelling) -> LabelComparison[Labelling]:
    if current is saved:
        return LabelComparison(current, saved)
    saved_labels, saved_rulebase = saved.labels, saved.rulebase
    if saved_rulebase.classes != current.rulebase.classes:
        names, numbers = saved_rulebase.class_names, saved_rulebase.class_numbers
        saved_labels = build_class_lookup(names, current.rulebase, numbers)[saved_labels]
    changed_mask = current.labels != saved_labels
    return LabelComparison(current, saved, changed_mask, int(np.count_nonzero(changed_mask)))


class LiveLabels(Generic[LabellingT]):
    """Classifies the open input in the background whenever it or the draft changes.

    Attributes:
        comparison: The latest result, which lags behind the draft while `is_running`. It is None
            if there is no input, there are no rules, or labelling failed.
        started: Emitted when a labelling job starts.
        changed: Emitted after `comparison` is set.
    """

    def __init__(self, draft: Draft, browser: InputBrowser, jobs: JobRunner) -> None:
        self._draft, self._browser, self._jobs = draft, browser, jobs
        self.comparison: LabelComparison[LabellingT] | None = None
        self.is_running = False
        self.started, self.changed = Event[()](), Event[()]()
        draft.changed.connect(self._update_labels)
        browser.loading_started.connect(self._clear_labels)
        browser.loading_finished.connect(self._on_loading_finished)

    @property
    def current(self) -> LabellingT | None:
        return self.comparison.current if self.comparison else None

    @property
    def has_truth(self) -> bool:
        """Whether the open input, or any other listed image, has true labels."""
        is_labelled = self.current is not None and self.current.truth is not None
        return is_labelled or self._browser.has_labelled_images

    def _on_loading_finished(self) -> None:
        if self._browser.data:
            self._jobs.call_after_drawing(self._update_labels)
        else:
            self._clear_labels()

    def _clear_labels(self) -> None:
        self._jobs.cancel_job("label")
        self._set_comparison(None)

    def _set_comparison(self, comparison: LabelComparison[Any] | None) -> None:
        self.comparison, self.is_running = comparison, False
        self.changed.emit()

    def _update_labels(self) -> None:
        """Start labelling, unless a job is running. That job starts the next when it finishes.

        Cancelling it instead would freeze the display for as long as a key is held down.
        """
        draft, data, previous = self._draft, self._browser.data, self.comparison
        if data is None or self.is_running:
            return
        rulebase, saved_rulebase = draft.rulebase, draft.saved_rulebase or draft.rulebase
        cached: list[Labelling] = [previous.current, previous.saved] if previous else []
        is_up_to_date = (
            previous
            and previous.current.rulebase is rulebase
            and previous.saved.rulebase is saved_rulebase
        )
        if draft.is_blank or is_up_to_date:
            self._set_comparison(None if draft.is_blank else previous)
            return

        def get_labelling(rules: RuleBase, job: Job) -> Labelling:
            if not any(labelling.rulebase is rules for labelling in cached):
                cached.append(data.compute_labelling(rules, job.raise_if_cancelled))
            return next(labelling for labelling in cached if labelling.rulebase is rules)

        def compute_comparison(job: Job) -> LabelComparison[Labelling]:
            saved = get_labelling(saved_rulebase, job)
            return _compare_labellings(get_labelling(rulebase, job), saved)

        def finish_labelling(comparison: LabelComparison[Labelling] | None = None) -> None:
            self._set_comparison(comparison)
            was_saved = (draft.saved_rulebase or rulebase) is not saved_rulebase
            if was_saved or draft.rulebase is not rulebase:
                self._update_labels()

        self.is_running = True
        self.started.emit()
        self._jobs.start_job("label", compute_comparison, finish_labelling, finish_labelling)
