"""Checks that saving rules destroys neither an input, a user's file nor a user's rules."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain

from rulekb import store
from rulekb.api.stale_exports import find_undone_subjects
from rulekb.errors import RulekbError
from rulekb.files import (
    EditedFile,
    OutputFile,
    PathLike,
    get_file_identity,
    require_distinct_from_inputs,
    require_writable,
)
from rulekb.language import format_rulebase, read_rules
from rulekb.language.changes import diff_rulebases
from rulekb.model import Rule, RuleBase
from rulekb.model.comments import NO_COMMENTS
from rulekb.names import join_names

EMPTY_RULEBASE = RuleBase("", (), ())
"""The expected contents of a knowledge base that does not exist yet."""


def load_replaced_rules(output: PathLike, inputs: Iterable[object], force: bool) -> RuleBase | None:
    """Return the rules that saving to `output` would replace, if there are any.

    Raises if `output` is one of `inputs` or cannot be written, so that no work is done in vain.
    """
    require_distinct_from_inputs(output, inputs)
    if store.is_rule_file(output):
        OutputFile(output, force=force)  # Raises for a file that a user wrote or edited.
    if force and not store.is_knowledge_base(output):
        require_writable(output)
        return None
    return store.load_existing(output)


def check_refit_output(
    output: PathLike,
    rulebase: RuleBase,
    rules_path: PathLike | None,
    inputs: Sequence[object],
    force: bool,
) -> bool:
    """Raise if a refit of `rulebase` may not be saved to `output`.

    Returns True if `output` is `rules_path`, the file from which `rulebase` was loaded.
    """
    require_distinct_from_inputs(output, inputs)
    identity = get_file_identity(rules_path) if rules_path else None
    if identity and identity == get_file_identity(output):
        store.load_existing(output)  # Raises if the file cannot be written.
        return True
    replaced = load_replaced_rules(output, inputs, force)
    if replaced and not force:
        require_no_lost_work(replaced, rulebase, output)
    return False


def prepare_rules_output(
    path: PathLike, rulebase: RuleBase, rules_path: PathLike | None, force: bool
) -> OutputFile:
    """Return `path` as the output for `rulebase`, which was loaded from `rules_path`.

    Unlike other outputs, an edited rule file may be replaced if none of its contents are lost.
    """
    try:
        return OutputFile(path, force=force)
    except RulekbError:
        if _is_recoverable(path, rulebase, rules_path):
            return OutputFile(EditedFile(path), force=True)
        raise


def _is_recoverable(path: PathLike, rulebase: RuleBase, kb: PathLike | None) -> bool:
    """Return whether `path` contains `rulebase`, a revision of `kb`, or the input of a refit."""
    try:
        file_rules = read_rules(path)
    except RulekbError:
        return False
    revisions = store.list_revisions(kb) if kb and store.is_database(kb) else []
    hashes = store.list_rule_text_hashes(file_rules)
    if any(revision.source and revision.source.rules in hashes for revision in revisions):
        return True
    same_size = (
        store.load_rulebase(kb or "", revision.number)
        for revision in reversed(revisions)
        if revision.conditions == file_rules.condition_count
    )
    return format_rulebase(file_rules) in map(format_rulebase, chain([rulebase], same_size))


def require_no_lost_work(stored: RuleBase, new: RuleBase, kb: PathLike) -> None:
    """Raise if `new` lacks a locked rule of `stored`, the rules in `kb`, or is a stale export."""
    revisions = store.list_revisions(kb) if store.is_database(kb) else []
    new_names, new_logic = {r.name for r in new.all_rules}, {*map(_strip_metadata, new.all_rules)}
    if lost := [
        repr(rule.name)
        for rule in stored.all_rules
        if rule.locked and rule.name not in new_names and _strip_metadata(rule) not in new_logic
    ]:
        loss, revisions = f"the locked rule(s) {', '.join(lost)}", revisions[-1:]
    elif revisions and (undone := find_undone_subjects(new, kb)):
        loss = f"the later changes to {join_names(undone)}"
        revisions = [revision for revision in revisions if revision in undone.values()]
    else:
        return
    authors = "".join(f" Revision {r.number} is by {r.author}." for r in revisions if r.author)
    raise RulekbError(
        f"would lose {loss}, so nothing was saved.{authors} Make your edit in a new export, or "
        "give `force=True`. The changes:\n" + "\n".join(map(str, diff_rulebases(stored, new))),
        kb,
    )


def _strip_metadata(rule: Rule) -> Rule:
    """Return `rule` without its name, statistics and comments."""
    return replace(rule, name="", stats=(), stamp=None, remarks=NO_COMMENTS)
