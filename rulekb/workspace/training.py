"""Interactive training, which relearns the rules in the background after each stroke."""

from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rulekb import store
from rulekb.errors import RulekbError
from rulekb.learners.authorship import AuthorshipRecord
from rulekb.model.pixels import ImageSet
from rulekb.model.training import TrainingResult
from rulekb.names import join_names, pluralize
from rulekb.views.phrases import format_percent
from rulekb.workspace.browser import ImageBrowser
from rulekb.workspace.brush import Brush
from rulekb.workspace.draft import Draft
from rulekb.workspace.events import Callback, Event, Notifier, noop
from rulekb.workspace.jobs import Job, JobRunner
from rulekb.workspace.relearning import list_user_edited_rules, relearn_draft
from rulekb.workspace.training_data import build_training_set, find_training_source
from rulekb.workspace.undo import Snapshot


class TrainingOption(Enum):
    """The check boxes that control training."""

    TRAIN_ON_STROKE = auto()
    USE_MASKS = auto()
    USE_SOURCE = auto()


class InteractiveTraining:
    """Relearns the draft's rules around its locked rules.

    Attributes:
        progress: The name of the stage and the completed fraction, or None if it is not running.
        on_idle: Called once when all strokes are processed, unless training is cancelled first.
        changed: Emitted when the progress, the status or the options may have changed.
    """

    def __init__(
        self, draft: Draft, browser: ImageBrowser, brush: Brush, jobs: JobRunner, notifier: Notifier
    ) -> None:
        self._draft, self._browser, self._brush = draft, browser, brush
        self._jobs, self._notifier = jobs, notifier
        self.progress: tuple[str, float] | None = None
        self.on_idle: Callback = noop
        self.changed = Event[()]()
        self._source: store.Source | None = None
        self._explicit_options: dict[TrainingOption, bool] = {}
        self._learner_cache: dict[object, Any] = {}
        self._attempted_snapshot: Snapshot | None = None
        self._refusal_message = ""
        draft.changed.connect(self._on_draft_changed)
        brush.changed.connect(self._update_source)

    @property
    def option_labels(self) -> dict[TrainingOption, str]:
        """The label of each option that applies to the present inputs."""
        labels = {TrainingOption.TRAIN_ON_STROKE: "Learn at each stroke"}
        if self._browser.has_labelled_images:
            labels[TrainingOption.USE_MASKS] = "With the images' masks"
        if self._source:
            source_name = Path(self._source.path).name
            labels[TrainingOption.USE_SOURCE] = f"With the training data, {source_name}"
        return labels

    def is_enabled(self, option: TrainingOption) -> bool:
        return self._resolve_option(option, self._source)

    def set_option(self, option: TrainingOption, is_enabled: bool) -> None:
        self._explicit_options[option], self._attempted_snapshot = is_enabled, None
        self._on_draft_changed()

    @property
    def status(self) -> str:
        """One sentence on the state of training, or on what it is waiting for."""
        snapshot = self._draft.snapshot
        if self.progress:
            return f"{self.progress[0]}…"
        if self._refusal_message and snapshot is self._attempted_snapshot:
            return self._refusal_message
        if snapshot.needs_training:
            return "The last strokes are not learned yet."
        if self._draft.is_blank:
            return (
                "Paint a stroke on each class." if self._brush.classes else "Add a class to begin."
            )
        rules = pluralize(len(snapshot.rulebase.all_rules), "rule")
        if snapshot.validation_accuracy is None:
            return f"{rules}."
        return f"{rules}, held-out accuracy {format_percent(snapshot.validation_accuracy)}."

    def start_training(self, is_automatic: bool = False) -> None:
        """Relearn the rules, unless training is already running.

        If a class has no examples, the user must confirm that it is dropped. An automatic run never
        asks, drops a class or replaces a rule that the user edited: it sets `status` instead.
        """
        if self.progress:
            return
        sections, snapshot, path = self._browser.sections, self._draft.snapshot, self._draft.path
        records, read_options = list(self._draft.authorship_records), self._browser.options.reading
        self._attempted_snapshot, self._refusal_message = snapshot, ""

        def collect_images(job: Job) -> ImageSet | str:
            """Return the training set, or the reason why an automatic run is refused."""
            if is_automatic and (rule_names := list_user_edited_rules(snapshot, path, records)):
                names = join_names(rule_names, 3)
                return f"Learn replaces what you wrote, unless it is locked: {names}."
            source = find_training_source(path) if snapshot.rulebase.classes else None
            use_masks = self._resolve_option(TrainingOption.USE_MASKS, source)
            source = source if self._resolve_option(TrainingOption.USE_SOURCE, source) else None
            try:
                return build_training_set(sections, snapshot, path, read_options, source, use_masks)
            except RulekbError as error:
                if not is_automatic:
                    raise
                return f"{str(error)[:1].upper()}{str(error)[1:]}."

        def check_classes(images: ImageSet | str) -> None:
            if isinstance(images, str):
                self._finish_without_rules(images)
                return
            present_names = {definition.name for definition in images.classes}
            missing_names = [n for n in snapshot.rulebase.class_names if n not in present_names]
            if not missing_names:
                self._learn_rules(images, snapshot)
                return
            names = join_names(missing_names)
            message = f"Nothing is painted as {names}, so the rules would lose that."
            if not is_automatic:
                self._notifier.choice_requested.emit(
                    "Learn without some classes?",
                    message,
                    {"Learn": partial(self._learn_rules, images, snapshot)},
                )
            self._finish_without_rules(message)

        self._set_progress("Learning", 0)
        self._jobs.start_job("learn", collect_images, check_classes, self._finish_without_rules)

    def cancel_training(self) -> None:
        self._jobs.cancel_job("learn")
        self.progress, self.on_idle = None, noop
        self.changed.emit()

    def _resolve_option(self, option: TrainingOption, source: store.Source | None) -> bool:
        # Masks are usually opened for evaluation, so they are only used if there is no `source`.
        default = option is not TrainingOption.USE_MASKS or source is None
        return self._explicit_options.get(option, default)

    def _update_source(self) -> None:
        def set_source(source: store.Source | None) -> None:
            self._source = source
            self.changed.emit()

        path = self._draft.path
        self._jobs.start_job(
            "find the training data", lambda job: find_training_source(path), set_source
        )

    def _on_draft_changed(self) -> None:
        """Let a run continue while strokes are added, but cancel it after any other change."""
        snapshot, attempted = self._draft.snapshot, self._attempted_snapshot
        if snapshot is not attempted:
            has_same_rules = attempted and snapshot.rulebase is attempted.rulebase
            if self.progress and not (snapshot.needs_training and has_same_rules):
                self.cancel_training()
            if snapshot.needs_training and self.is_enabled(TrainingOption.TRAIN_ON_STROKE):
                self.start_training(is_automatic=True)
        self.changed.emit()

    def _learn_rules(self, images: ImageSet, snapshot: Snapshot) -> None:
        draft, path, records = self._draft, self._draft.path, list(self._draft.authorship_records)

        def run_learner(job: Job) -> tuple[TrainingResult, AuthorshipRecord]:
            progress = job.wrap_progress(self._set_progress)
            return relearn_draft(
                images, snapshot.rulebase, path, records, progress, self._learner_cache
            )

        def apply_rules(output: tuple[TrainingResult, AuthorshipRecord]) -> None:
            result, record = output
            confusion, accuracy = result.validation_confusion, None
            if confusion is not None and confusion.sum():
                accuracy = float(np.trace(confusion) / confusion.sum())
            self.progress = None
            draft.authorship_records.insert(0, record)
            draft.apply_training_result(result.rulebase, accuracy, snapshot)
            self._notify_if_idle()

        self._set_progress("Learning", 0)
        self._jobs.start_job("learn", run_learner, apply_rules, self._finish_without_rules)

    def _finish_without_rules(self, refusal_message: str = "") -> None:
        self.progress, self._refusal_message = None, refusal_message
        self._on_draft_changed()
        self._notify_if_idle()

    def _notify_if_idle(self) -> None:
        """Call `on_idle`, unless newer strokes have started another run."""
        if not self.progress:
            on_idle, self.on_idle = self.on_idle, noop
            on_idle()

    def _set_progress(self, stage: str, fraction: float) -> None:
        self.progress = stage, fraction
        self.changed.emit()
