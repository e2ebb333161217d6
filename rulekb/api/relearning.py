"""What a revision records for the next `learn` or `refit`: its options and its authorship."""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from rulekb import store
from rulekb.api.methods import SETTING_NAMES, learns_covers, list_settings, resolve_learner_name
from rulekb.api.training_options import IMAGE_LABEL_OPTIONS, TrainingOptions
from rulekb.errors import OptionError
from rulekb.files import PathLike
from rulekb.io.images.options import Reading
from rulekb.learners.authorship import (
    PARAMETER_TYPES,
    AuthorshipRecord,
    build_authorship_record,
    find_edited_subjects,
    find_nearest_record,
    get_cost_subject,
    get_subject_type,
)
from rulekb.model import Cost, Match, RuleBase
from rulekb.prediction.inputs import Data, drop_defaults, is_path

if TYPE_CHECKING:
    from rulekb.api.training_data import ImageData, TableData


class PreviousRules(NamedTuple):
    """The rules that a fit starts from, with the record of how they were learned."""

    rulebase: RuleBase
    source: store.Source | None
    authorship: AuthorshipRecord

    def restore_options(self, target: str | None) -> TrainingOptions:
        """Return the options that learned these rules, with `target` if it is given."""
        options = TrainingOptions(**get_recorded_options(self.source))
        default_method = None if self.rulebase.match is Match.EVIDENCE else "aq"
        return replace(
            options, target=target or options.target, method=options.method or default_method
        )

    def select_costs(self, replace_costs: bool) -> tuple[Cost, ...]:
        """Return the costs, with `replace_costs` except those that `class_weight` generated."""
        if not replace_costs:
            return self.rulebase.costs
        edited = find_edited_subjects(self.rulebase, self.authorship)
        return tuple(c for c in self.rulebase.costs if c.called or get_cost_subject(c) in edited)

    def has_written_cover_mode(self) -> bool:
        """Return whether a user chose strict or flexible matching for rules that add to scores."""
        return (
            self.rulebase.match is not Match.EVIDENCE
            and any(rule.affects_scores for rule in self.rulebase.enabled_rules)
            and "match" in find_edited_subjects(self.rulebase, self.authorship)
        )


class MergedOptions(NamedTuple):
    """The explicit options of a call, completed with recorded ones.

    `notes` say which options were reused. `replace_costs` is True if the class weights were
    given anew or dropped, so that the costs that they generated no longer apply.
    """

    options: TrainingOptions
    notes: tuple[str, ...]
    replace_costs: bool


def load_authorship(rulebase: RuleBase, path: PathLike | None) -> AuthorshipRecord:
    """Find the authorship record of `rulebase` in the history of the knowledge base `path`."""
    if path is None or not store.is_knowledge_base(path):
        return {}
    records = store.iter_authorship_records(path, build_authorship_record)
    record = find_nearest_record(rulebase, records)
    if "match" not in record or "class" in map(get_subject_type, record):
        return record
    # An earlier release wrote the record, so the parameters are taken from the last fit.
    last_fit = max((r.number for r in store.list_revisions(path) if r.source), default=None)
    fitted = build_authorship_record(store.load_rulebase(path, last_fit))
    return {s: fitted[s] for s in fitted if get_subject_type(s) in PARAMETER_TYPES} | dict(record)


def get_recorded_options(source: store.Source | None) -> dict[str, Any]:
    """Return the options that `source` records, except those that describe its image files."""
    options = source.options if source else {}
    return {name: value for name, value in options.items() if name not in IMAGE_LABEL_OPTIONS}


def merge_learning_options(
    options: TrainingOptions,
    previous: PreviousRules | None,
    data: ImageData | TableData,
    fresh: bool,
) -> MergedOptions:
    """Call `merge_options` for `learn`, with a method that keeps a user's matching mode."""
    source = previous.source if previous else None
    merged = merge_options(options, source, data, () if fresh else vars(options))
    has_covers = learns_covers(merged.options.method, merged.options.preset)
    if fresh or has_covers or not (previous and previous.has_written_cover_mode()):
        return merged
    mode = f"'match {previous.rulebase.match}'"
    if options.method or options.preset:
        raise OptionError(
            f"the rules declare {mode}, and this method learns weighted rules; use "
            '`method="aq"`, give `fresh=True` to replace the mode, or learn into another file'
        )
    merged = merge_options(replace(options, method="aq"), source, data, vars(options))
    note = f'Learning with `method="aq"`, because the rules declare {mode}.'
    return merged._replace(notes=(note, *merged.notes))


def merge_options(
    options: TrainingOptions,
    source: store.Source | None,
    data: ImageData | TableData,
    reusable_names: Collection[str],
) -> MergedOptions:
    """Complete `options` with the `reusable_names` that `source` records, if they fit `data`."""
    reused = {}
    if source is not None and reusable_names:
        reused = _find_reusable_options(source, data, drop_defaults(vars(options)), reusable_names)
    notes = []
    if options.method or options.preset:
        learner_name = resolve_learner_name(options.method, options.preset)
        unsupported = SETTING_NAMES - list_settings(learner_name)
        if dropped := {name: reused.pop(name) for name in sorted(unsupported & reused.keys())}:
            listing = " ".join(_format_options(dropped))
            notes.append(f"Dropped the recorded options {listing}, which {learner_name} lacks.")
    if reused:
        listing = " ".join(_format_options(reused))
        notes.append(f"Reusing the recorded options {listing}; `fresh=True` leaves them out.")
    has_class_weight = options.class_weight is not None or "class_weight" in get_recorded_options(
        source
    )
    replace_costs = has_class_weight and "class_weight" not in reused
    return MergedOptions(replace(options, **reused), tuple(notes), replace_costs)


def _find_reusable_options(
    source: store.Source,
    data: ImageData | TableData,
    explicit: Mapping[str, Any],
    reusable_names: Collection[str],
) -> dict[str, Any]:
    is_same_data = is_path(data.source) and os.path.abspath(data.source) == source.path
    excluded = {*explicit} if is_same_data else {*explicit, "masks", "classes", "zero"}
    if "method" in explicit or "preset" in explicit:
        excluded |= {"method", "preset"}
    reusable = {
        name: value
        for name, value in data.select_reusable(source.options, explicit).items()
        if name in reusable_names and name not in excluded and (name, value) != ("seed", 0)
    }
    if "reading" in reusable:
        arguments: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in reusable["reading"].items()
            if is_same_data or name != "within"
        }
        reusable["reading"] = Reading(**arguments)
    return drop_defaults(reusable)


def _format_options(options: Mapping[str, Any]) -> Iterator[str]:
    """Yield `options` as keywords in backticks, which the command line prints as flags."""
    for name, value in options.items():
        if isinstance(value, Reading):
            yield from (f"`{key}={item!r}`" for key, item in drop_defaults(vars(value)).items())
        elif isinstance(value, dict):
            for key, item in value.items():
                yield f"`{name}` {key}={','.join(item) if isinstance(item, list) else item}"
        else:
            for item in value if isinstance(value, tuple) else [value]:
                yield f"`{name}` {item!r}" if isinstance(item, str) else f"`{name}={item}`"


def build_source(data: Data, files: tuple[Any, ...], options: Mapping[str, Any]) -> store.Source:
    """Build the record of a fit to `data`, for which `files` were read.

    `options` has the fields of `TrainingOptions`. For data in memory, the path and hash are empty.
    """
    recorded = {name: value for name, value in options.items() if name not in IMAGE_LABEL_OPTIONS}
    recorded["reading"] = drop_defaults(vars(options["reading"])) or None
    recorded = json.loads(json.dumps(drop_defaults(recorded), default=_convert_for_json))
    if not is_path(data):
        return store.Source("", "", recorded)
    paths = {name: Path(options[name]) for name in ("masks", "classes") if is_path(options[name])}
    source = store.Source.from_path(data, files, zero=options["zero"], **paths)
    return replace(source, options=source.options | recorded)


def _convert_for_json(value: Any) -> Any:
    """Convert a NumPy value or a set to a type that JSON can represent."""
    return value.tolist() if hasattr(value, "tolist") else sorted(value)
