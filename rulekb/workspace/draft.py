"""The edited rules and strokes, and how they differ from the saved file."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from itertools import chain, count
from pathlib import Path

from rulekb import store
from rulekb.io.masks.stroke_index import get_stroke_directory
from rulekb.learners.authorship import AuthorshipRecord
from rulekb.model import Level, RuleBase
from rulekb.names import join_names, pluralize
from rulekb.workspace.events import Event
from rulekb.workspace.strokes import Stroke
from rulekb.workspace.undo import Snapshot, UndoHistory

BLANK_RULEBASE = RuleBase("", (), (Level(),))
"""The placeholder for a draft's rules until the first ones are learned."""

_MAX_EDITS_IN_MESSAGE = 4


class Draft:
    """The user's working copy of a rule file or knowledge base.

    Attributes:
        path: The file to save to. It is only a suggestion until `is_path_confirmed`.
        saved_rulebase: The content of `path` when it was last read or written, or None.
        authorship_records: The record of each training result of this session, newest first.
        changed: Emitted after each edit, undo, redo and save.
    """

    def __init__(self, path: Path, saved_rulebase: RuleBase | None = None) -> None:
        self.changed = Event[()]()
        self.reset_to_file(path, saved_rulebase)

    @classmethod
    def load_file(cls, path: Path) -> Draft:
        return cls(path, store.load_rulebase(path))

    def reset_to_file(self, path: Path, saved_rulebase: RuleBase | None = None) -> None:
        """Drop all edits and start again from `saved_rulebase`, without emitting `changed`."""
        self.path, self.saved_rulebase = path, saved_rulebase
        self.is_path_confirmed = saved_rulebase is not None or get_stroke_directory(path).is_dir()
        self.authorship_records: list[AuthorshipRecord] = []
        rulebase = saved_rulebase or BLANK_RULEBASE
        self.history = UndoHistory(Snapshot(rulebase, learned_rulebase=rulebase))

    def copy_without_listeners(self) -> Draft:
        """Return a shallow copy, with which a new workspace can continue the work."""
        draft = copy(self)
        draft.changed = Event[()]()
        return draft

    @property
    def snapshot(self) -> Snapshot:
        return self.history.current

    @property
    def rulebase(self) -> RuleBase:
        return self.snapshot.rulebase

    @property
    def strokes(self) -> tuple[Stroke, ...]:
        return self.snapshot.strokes

    @property
    def is_blank(self) -> bool:
        return self.rulebase is BLANK_RULEBASE

    @property
    def has_rule_changes(self) -> bool:
        return not self.is_blank and self.rulebase != self.saved_rulebase

    @property
    def has_unsaved_work(self) -> bool:
        return bool(self.strokes) or self.has_rule_changes

    def apply_edit(self, rulebase: RuleBase, description: str, group: object = None) -> None:
        """Replace the rules. Consecutive edits with an equal `group` are undone together."""
        previous = self.snapshot
        self.history.discard_group(group)
        if rulebase != self.rulebase:
            self.history.push_snapshot(
                Snapshot(rulebase, self.snapshot.learned_rulebase, self.strokes, description, group)
            )
        if self.snapshot is not previous:
            self.changed.emit()

    def discard_edit(self, group: object) -> None:
        """Revert the last edit if it is in `group`. It cannot be redone."""
        self.apply_edit(self.history.get_snapshot_before(group).rulebase, "", group)

    def add_strokes(self, strokes: Sequence[Stroke]) -> None:
        names = [stroke.class_definition.name for stroke in strokes if stroke.class_definition]
        snapshot = Snapshot(
            self.rulebase,
            self.snapshot.learned_rulebase,
            strokes=(*self.strokes, *strokes),
            description=f"Paint {join_names(names)}" if names else "Erase",
            needs_training=True,
        )
        self.history.push_snapshot(snapshot)
        self.changed.emit()

    def apply_training_result(
        self, rulebase: RuleBase, validation_accuracy: float | None, trained_on: Snapshot
    ) -> None:
        """Adopt the rules learned from the snapshot `trained_on`.

        If a stroke triggered the training, the rules are undone together with that stroke.
        """
        previous = self.snapshot
        snapshot = replace(
            previous,
            rulebase=rulebase,
            learned_rulebase=rulebase,
            group=None,
            needs_training=previous.needs_training and self.strokes is not trained_on.strokes,
            validation_accuracy=validation_accuracy,
        )
        if previous.needs_training:
            self.history.replace_current(snapshot)
        else:
            self.history.push_snapshot(replace(snapshot, description="Learn from strokes"))
        self.changed.emit()

    def undo_edit(self) -> str | None:
        """Undo the last edit and return its description, or None if there is no edit."""
        description = self.history.undo_edit()
        self.changed.emit()
        return description

    def redo_edit(self) -> str | None:
        """Redo the last undone edit and return its description, or None if there is none."""
        description = self.history.redo_edit()
        self.changed.emit()
        return description

    def mark_saved(self, path: Path, snapshot: Snapshot) -> None:
        """Record that `snapshot` was written to `path`. Its strokes can no longer be undone."""
        self.path, self.is_path_confirmed = path, True
        if snapshot.rulebase is not BLANK_RULEBASE:
            self.saved_rulebase = snapshot.rulebase
        self.history.remove_strokes(snapshot.strokes)
        self.changed.emit()

    def describe_rule_edits(self) -> str:
        """Return the default revision message, which lists the edits since the last save."""
        edits = self.history.list_rule_edits(since=self.saved_rulebase) or ["Undo saved edits"]
        if len(edits) > _MAX_EDITS_IN_MESSAGE:
            edits[_MAX_EDITS_IN_MESSAGE:] = [f"{len(edits) - _MAX_EDITS_IN_MESSAGE} more"]
        return "; ".join(edits)

    def describe_unsaved_work(self) -> str:
        edits = [self.describe_rule_edits()] if self.has_rule_changes else []
        strokes = [pluralize(len(self.strokes), "stroke")] if self.strokes else []
        return "; ".join(edits + strokes)


def find_unused_path(path: Path) -> Path:
    """Return `path`, with `-2`, `-3` and so on appended to its stem if it exists."""
    numbered_paths = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    return next(candidate for candidate in chain([path], numbered_paths) if not candidate.exists())
