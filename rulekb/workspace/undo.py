"""The undo history: a stack of immutable snapshots of the rules and the strokes."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import pairwise

from rulekb.model import RuleBase
from rulekb.workspace.strokes import Stroke


@dataclass(frozen=True)
class Snapshot:
    """The state of a draft after one undoable edit.

    Attributes:
        rulebase: The rules as edited.
        learned_rulebase: The rules as they were last learned, or else as they were opened.
        strokes: The strokes that are not saved yet.
        description: The edit that produced this state.
        group: Consecutive edits with an equal group, other than None, are undone together.
        needs_training: Whether some strokes are newer than the learned rules.
        validation_accuracy: The held-out accuracy, if training produced this state.
    """

    rulebase: RuleBase
    learned_rulebase: RuleBase
    strokes: tuple[Stroke, ...] = ()
    description: str = ""
    group: object = None
    needs_training: bool = False
    validation_accuracy: float | None = None


class UndoHistory:
    """The undo and redo stacks. The initial snapshot cannot be undone."""

    def __init__(self, initial: Snapshot) -> None:
        self._undo_stack = [initial]
        self._redo_stack: list[Snapshot] = []

    @property
    def current(self) -> Snapshot:
        return self._undo_stack[-1]

    def push_snapshot(self, snapshot: Snapshot) -> None:
        self._undo_stack.append(snapshot)
        self._redo_stack.clear()

    def replace_current(self, snapshot: Snapshot) -> None:
        self._undo_stack[-1] = snapshot

    def get_snapshot_before(self, group: object) -> Snapshot:
        """Return the current snapshot, or its predecessor if the current one is in `group`."""
        return self._undo_stack[-2 if group is not None and self.current.group == group else -1]

    def discard_group(self, group: object) -> None:
        """Remove the current snapshot if it is in `group`. It cannot be redone."""
        if self.get_snapshot_before(group) is not self.current:
            self._undo_stack.pop()

    def undo_edit(self) -> str | None:
        """Undo the last edit and return its description, or None if there is no edit."""
        if len(self._undo_stack) == 1:
            return None
        self._redo_stack.append(self._undo_stack.pop())
        self.replace_current(replace(self.current, group=None))
        return self._redo_stack[-1].description

    def redo_edit(self) -> str | None:
        """Redo the last undone edit and return its description, or None if there is none."""
        if not self._redo_stack:
            return None
        self._undo_stack.append(replace(self._redo_stack.pop(), group=None))
        return self.current.description

    def list_rule_edits(self, since: RuleBase | None) -> list[str]:
        """Return the distinct descriptions of the rule edits after `since`, oldest first."""
        descriptions: list[str] = []
        for previous, snapshot in pairwise(self._undo_stack):
            if snapshot.rulebase is since:
                descriptions.clear()
            elif snapshot.rulebase is not previous.rulebase:
                descriptions.append(snapshot.description)
        return list(dict.fromkeys(descriptions))

    def remove_strokes(self, removed: Collection[Stroke]) -> None:
        """Remove strokes from all snapshots, and merge the snapshots that then do not differ."""

        def filter_strokes(snapshot: Snapshot) -> Snapshot:
            strokes = tuple(stroke for stroke in snapshot.strokes if stroke not in removed)
            return replace(snapshot, strokes=strokes, group=None)

        initial, *later_snapshots = map(filter_strokes, self._undo_stack)
        self._undo_stack = [initial]
        for snapshot in later_snapshots:
            previous = self.current
            if snapshot.rulebase is previous.rulebase and snapshot.strokes == previous.strokes:
                self.replace_current(replace(previous, needs_training=snapshot.needs_training))
            else:
                self._undo_stack.append(snapshot)
        self._redo_stack = list(map(filter_strokes, self._redo_stack))
