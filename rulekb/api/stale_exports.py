"""Detection of a rule file that was exported before the last revisions of its knowledge base.

A rule file does not record its origin, so its base is taken to be the most similar revision.
"""

from rulekb import store
from rulekb.files import PathLike
from rulekb.language.changes import diff_rulebases
from rulekb.model import RuleBase

_MAX_COMPARED_REVISIONS = 51  # Each one is loaded and compared.


def find_undone_subjects(new: RuleBase, kb: PathLike) -> dict[str, store.Revision]:
    """Return the subjects whose changes since its base `new` would undo, each with its revision.

    An author may undo their own fits. They may also undo their own edits if `new` has no other
    changes and keeps the `always` rules.
    """
    revisions = store.list_revisions(kb)[-_MAX_COMPARED_REVISIONS:]
    versions = [store.load_rulebase(kb, revision.number) for revision in revisions]
    edits = [_list_edits(version, new) for version in versions]
    base = min(reversed(range(len(edits))), key=lambda index: len(edits[index]))
    undone = {subject for subject, _ in edits[-1] - edits[base]}
    undone -= {subject for subject, action in edits[base] if action == "added"}
    always_rules = [{rule.name for rule in v.rules if rule.always} for v in (versions[-1], new)]
    is_deliberate = not edits[base] and always_rules[0] <= always_rules[1]
    return {
        change.subject: revision
        for revision, before, after in zip(
            revisions[base + 1 :], versions[base:-1], versions[base + 1 :], strict=True
        )
        if revision.author not in (None, store.get_author())
        or not (revision.source or is_deliberate)
        for change in diff_rulebases(before, after)
        if change.subject in undone
    }


def _list_edits(old: RuleBase, new: RuleBase) -> set[tuple[str, str]]:
    """Return the changes as (subject, action). A changed rule has an action for each aspect."""
    return {
        (change.subject, action.partition(":")[0])
        for change in diff_rulebases(old, new)
        for action in (
            change.details
            if change.verb == "changed" and change.subject.startswith("rule ")
            else [change.verb]
        )
    }
