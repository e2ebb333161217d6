"""Saving a draft without overwriting changes that another program made to its file."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from rulekb import store
from rulekb.files import EditedFile
from rulekb.io.masks.stroke_index import get_stroke_directory
from rulekb.learners.authorship import find_nearest_record
from rulekb.workspace.draft import BLANK_RULEBASE, Draft, find_unused_path
from rulekb.workspace.events import Callback, Event, Notifier, noop
from rulekb.workspace.jobs import Job, JobRunner
from rulekb.workspace.stroke_store import StrokeStore
from rulekb.workspace.training import InteractiveTraining


class DraftSaver:
    """Writes the rules and strokes in the background, after any `training` has finished.

    `changed` is emitted when `is_saving` changes.
    """

    def __init__(
        self,
        draft: Draft,
        jobs: JobRunner,
        notifier: Notifier,
        training: InteractiveTraining | None = None,
    ) -> None:
        self._draft, self._jobs, self._notifier, self._training = draft, jobs, notifier, training
        self.is_saving = False
        self.changed = Event[()]()

    @property
    def creates_revision(self) -> bool:
        """Whether saving adds a revision to a database, and can therefore take a message."""
        draft = self._draft
        return (
            draft.is_path_confirmed
            and draft.has_rule_changes
            and not store.is_rule_file(draft.path)
        )

    def save_draft(self, on_saved: Callback = noop, message: str = "") -> None:
        """Save the draft, and call `on_saved` only if no unsaved work remains.

        The revision's `message` defaults to the list of edits.
        """
        if self.is_saving:
            self._notifier.post_message("A save is under way.")
        elif self._training and self._training.progress:
            self._notifier.post_message("Saving once the rules are learned…")
            self._training.on_idle = partial(self.save_draft, on_saved, message)
        elif not self._draft.has_unsaved_work:
            self._notifier.post_message("There is nothing new to save.")
            on_saved()
        elif self._draft.is_path_confirmed:
            self._write_draft(self._draft.path, on_saved, message)
        else:
            self._ask_for_path(self._draft.path, on_saved, message)

    def confirm_close(
        self, close: Callback, save: Callable[[Callback], object] | None = None, warning: str = ""
    ) -> None:
        """Call `close`, but first offer to save if there is unsaved work or a `warning`.

        A front end passes `save` to use its own dialog instead of `save_draft`, and `warning` to
        describe unsaved work that is not in the draft.
        """
        if warning or self._draft.has_unsaved_work:
            self._notifier.choice_requested.emit(
                "Save your work first?",
                warning or self._draft.describe_unsaved_work(),
                {"Save": partial(save or self.save_draft, close), "Discard": close},
            )
        else:
            close()

    def _ask_for_path(self, default_path: Path, on_saved: Callback, message: str) -> None:
        def write_to_path(path: Path) -> None:
            path = path if path.suffix else path.with_name(f"{path.name}.db")
            self._write_draft(path, on_saved, message)

        self._notifier.path_requested.emit("Save as (.db or .rules)", default_path, write_to_path)

    def _write_draft(
        self, path: Path, on_saved: Callback, message: str, overwrite: bool = False
    ) -> None:
        draft = self._draft
        snapshot, message = draft.snapshot, message or draft.describe_rule_edits()
        rulebase, old_path = snapshot.rulebase, draft.path
        expected = draft.saved_rulebase if path == old_path else None

        def write_files(job: Job) -> str | None:
            """Return the notification text, or None if the file does not contain `expected`."""
            sentences = []
            if rulebase is not BLANK_RULEBASE and rulebase != expected:
                if not overwrite and expected is None and store.load_existing(path):
                    return None
                try:
                    revision = store.save_rulebase(
                        EditedFile(path) if store.is_rule_file(path) else path,
                        rulebase,
                        message,
                        source=store.find_last_source(old_path) if path != old_path else None,
                        expected=None if overwrite else expected,
                        learned=find_nearest_record(rulebase, draft.authorship_records),
                    )
                except store.ConcurrentModificationError:
                    return None
                suffix = f" as revision {revision}" if revision else ""
                sentences.append(f"Saved {path.name}{suffix}.")
            old_store, directory = StrokeStore(old_path), get_stroke_directory(path)
            has_moved = old_store.directory.resolve() != directory.resolve()
            old_strokes = list(old_store.read_strokes()) if has_moved else []
            for strokes in filter(None, (old_strokes, snapshot.strokes)):
                StrokeStore(path).save_strokes(strokes, rulebase.classes)
            if old_strokes or snapshot.strokes:
                sentences.append(f"The strokes are masks in {directory.name}.")
            return " ".join(sentences)

        def finish_save(notification: str | None) -> None:
            self._set_saving(False)
            if notification is None:
                self._ask_to_overwrite(path, expected is not None, on_saved, message)
                return
            draft.mark_saved(path, snapshot)
            self._notifier.post_message(notification)
            if not draft.has_unsaved_work:
                on_saved()

        self._set_saving(True)
        self._jobs.start_job("save", write_files, finish_save, partial(self._set_saving, False))

    def _set_saving(self, is_saving: bool) -> None:
        self.is_saving = is_saving
        self.changed.emit()

    def _ask_to_overwrite(
        self, path: Path, is_draft_file: bool, on_saved: Callback, message: str
    ) -> None:
        consequence = "are lost" if store.is_rule_file(path) else "stay in the history"
        self._notifier.choice_requested.emit(
            f"{path.name} has changed on disk" if is_draft_file else f"{path.name} exists",
            f"Nothing was saved. If you overwrite it, its rules {consequence}.",
            {
                "Save as": lambda: self._ask_for_path(find_unused_path(path), on_saved, message),
                "Overwrite": lambda: self._write_draft(path, on_saved, message, overwrite=True),
            },
        )
