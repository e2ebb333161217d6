"""The public functions on revisions: `import_rules`, `log`, `diff` and `revert`."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rulekb import store
from rulekb.api.keywords import check_keywords
from rulekb.api.saving import EMPTY_RULEBASE, require_no_lost_work
from rulekb.errors import OptionError, RulekbError
from rulekb.files import PathLike, require_distinct_from_inputs
from rulekb.io.images.options import DEFAULT_READ_OPTIONS, Reading
from rulekb.language.changes import Change, diff_rulebases
from rulekb.model import RuleBase
from rulekb.model.training import ProgressCallback, ignore_progress
from rulekb.prediction.inputs import Data, LabelOptions

if TYPE_CHECKING:
    from rulekb.evaluation.comparison import EditEffect
    from rulekb.io.masks.legend import LegendSource
    from rulekb.io.masks.mask import ZeroMode

Version = int | PathLike
"""A revision number, or the path of another knowledge base or rule file."""


@dataclass(frozen=True, repr=False)
class Difference:
    """The `changes` from the version named `old` to `new`, and their `effect` on any given data."""

    old: str
    new: str
    changes: tuple[Change, ...]
    effect: EditEffect | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return what `rulekb diff --json` prints."""
        document = asdict(self)
        if self.effect:
            moves = [
                {"from": old_label, "to": new_label, "count": count}
                for (old_label, new_label), count in self.effect.moves.items()
            ]
            document["effect"] |= {"changed": self.effect.changed, "moves": moves}
        return document

    def __repr__(self) -> str:
        return "\n".join(map(str, self.changes)) or "No changes."


@check_keywords
def import_rules(
    path: PathLike, kb: PathLike, message: str | None = None, *, force: bool = False
) -> int:
    """Store the rule file `path` as the next revision of `kb`, and return the revision's number.

    `kb` is created if it does not exist. Dropping a locked rule requires `force`, and so does a
    stale export, which would undo the changes of later revisions.
    """
    require_distinct_from_inputs(kb, [path])
    if store.is_rule_file(kb):
        raise RulekbError("is the name of a rule file; a knowledge base ends in .db", kb)
    rulebase = store.load_rulebase(path)
    message = message or f"Import {Path(path).name}"
    while True:  # Repeats if another writer changes `kb` between the check and the save.
        stored = None if force else store.load_existing(kb)
        if stored:
            require_no_lost_work(stored, rulebase, kb)
        expected = None if force else stored or EMPTY_RULEBASE
        with suppress(store.ConcurrentModificationError):
            revision = store.save_rulebase(
                kb, rulebase, message, expected=expected, validated=True, force=force
            )
            return revision or 0


def log(kb: PathLike) -> list[store.Revision]:
    """List the revisions of `kb`, oldest first. A rule file has none."""
    if store.is_database(kb):
        return store.list_revisions(kb)
    store.load_rulebase(kb)  # Raises if the file is missing or invalid.
    return []


@check_keywords
def diff(
    kb: PathLike,
    old: Version | None = None,
    new: Version | None = None,
    data: Data = None,
    *,
    masks: Data = None,
    classes: LegendSource | None = None,
    zero: ZeroMode | None = None,
    reading: Reading = DEFAULT_READ_OPTIONS,
    target: str | None = None,
    closed_set: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> Difference:
    """List the changes from version `old` to version `new`; by default, those of the last revision.

    If only `old` is given, a revision number is compared with the last revision, and `kb` is
    compared with a file. With `data`, labelled as for `KnowledgeBase.evaluate`, the result also
    has the changes in the labels and in the accuracy.
    """
    current: Version = len(log(kb)) or kb
    if old is None:
        if new is not None and not isinstance(new, int):
            raise OptionError("give the old version too")
        new = new or current
        old = max(1, new - 1) if isinstance(new, int) else new
    elif new is None:
        old, new = (old, current) if isinstance(old, int) else (current, old)
    old_name, old_rules = _load_version(kb, old)
    new_name, new_rules = _load_version(kb, new)
    effect = None
    if data is not None:
        from rulekb.evaluation.comparison import measure_edit_effect

        label_options = LabelOptions(masks, classes, zero, reading, target)
        effect = measure_edit_effect(
            old_rules, new_rules, data, label_options, closed_set, progress
        )
    return Difference(old_name, new_name, tuple(diff_rulebases(old_rules, new_rules)), effect)


@check_keywords
def revert(kb: PathLike, revision: int, message: str | None = None) -> int:
    """Append a copy of `revision` to `kb`, and return the new revision's number."""
    rulebase = store.load_rulebase(kb, revision)
    source = next(entry.source for entry in store.list_revisions(kb) if entry.number == revision)
    message = message or f"Revert to revision {revision}"
    return store.save_rulebase(kb, rulebase, message, source=source, validated=True) or 0


def _load_version(kb: PathLike, version: Version) -> tuple[str, RuleBase]:
    """Return the display name and the rules of `version`."""
    if isinstance(version, int):
        return f"revision {version}", store.load_rulebase(kb, version)
    return str(version), store.load_rulebase(version)
