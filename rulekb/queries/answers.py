"""Queries about one case: its label, a what-if, and the smallest change to another class."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from rulekb.engine.rows import RowEngine
from rulekb.errors import RulekbError
from rulekb.evaluation.missing_inputs import find_needed_inputs
from rulekb.io.tables.names import NameIndex
from rulekb.io.tables.records import EncodedRecord, RecordEncoder, Value, decode_value
from rulekb.model import RuleBase
from rulekb.model.explanation import Explanation
from rulekb.model.pixels import Array
from rulekb.names import format_suggestion
from rulekb.queries.counterfactual import MAX_ALTERNATIVES, CounterfactualSearch


@dataclass(frozen=True)
class Answer(Explanation):
    """The explanation of one case, with what the case omits or has in excess."""

    rulebase: RuleBase = field(kw_only=True)
    _engine: RowEngine = field(kw_only=True, compare=False)
    _record: EncodedRecord = field(kw_only=True, compare=False)

    @property
    def not_given(self) -> tuple[str, ...]:
        """The tested attributes that the case omits. They count as missing."""
        return self._record.omitted

    @property
    def ignored(self) -> tuple[str, ...]:
        """The names in the case that the rule base does not declare."""
        return self._record.ignored

    @cached_property
    def could_change(self) -> tuple[str, ...]:
        """The attributes in `not_given` for which some value alone would give another class."""
        target_mask = _mask_other_classes(self.rulebase, self.label)
        supplied = {attribute.name for attribute in self._engine.attributes} - set(self.not_given)
        search = CounterfactualSearch(
            self._engine, self._record.values, target_mask, supplied, obey_mutability=False
        )
        return tuple(search.find_decisive_attributes()) if target_mask.any() else ()

    @cached_property
    def needed(self) -> tuple[str, ...]:
        """If the label is unknown, the missing inputs that together settle it."""
        if self.label is not None:
            return ()
        return tuple(find_needed_inputs(self._engine, self._record.values))


class Change(NamedTuple):
    """An attribute's old and new value: a number, a category, an ISO date, or None if missing."""

    attribute: str
    before: Value
    after: Value


@dataclass(frozen=True)
class WhatIf:
    """The answers for a case `before` and `after` the `changes`."""

    before: Answer
    after: Answer
    changes: tuple[Change, ...]

    @property
    def moved(self) -> dict[str, float]:
        """The change in each class's score."""
        return {
            name: round(score - self.before.scores[name], 9)
            for name, score in self.after.scores.items()
        }


@dataclass(frozen=True)
class Counterfactual(WhatIf):
    """The smallest change that was found to give another class.

    `proven` is True if no change of fewer attributes gives the class. Each of the
    `alternatives` leaves unchanged at least one attribute of every earlier solution.
    """

    proven: bool
    alternatives: tuple["Counterfactual", ...] = ()


def explain_case(
    engine: RowEngine, case: Mapping[str, object], why_not: str | None = None
) -> Answer:
    """Classify and explain `case`. The failed rules of the class `why_not` are traced too."""
    return _explain_record(engine, _get_encoder(engine).encode_record(case), why_not)


def evaluate_what_if(
    engine: RowEngine, case: Mapping[str, object], changes: Mapping[str, object]
) -> WhatIf:
    """Explain `case` before and after replacing the values in `changes`."""
    encoder = _get_encoder(engine)
    old_record = encoder.encode_record(case)
    new_record = encoder.apply_changes(old_record, changes)
    new_values = {encoder.get_attribute(str(name)): value for name, value in changes.items()}
    decoded_changes = tuple(
        Change(
            attribute.name,
            encoder.get_value(old_record, attribute),
            # A record has no value for an attribute that no rule tests.
            encoder.get_value(new_record, attribute)
            if attribute in encoder.tested_attributes
            else decode_value(attribute, encoder.encode_value(attribute, value)),
        )
        for attribute, value in new_values.items()
    )
    return WhatIf(
        _explain_record(engine, old_record), _explain_record(engine, new_record), decoded_changes
    )


def find_counterfactual(
    engine: RowEngine,
    case: Mapping[str, object],
    to: str | None = None,
    fixed: Collection[str] = (),
) -> Counterfactual | None:
    """Search for the smallest change to `case` that gives the class `to`, or any other class.

    The attributes in `fixed` are not changed, and the rule file's limits on changes are obeyed.
    Each solution is encoded and classified again from its printed values. Returns None if no
    solution is found.
    """
    encoder = _get_encoder(engine)
    before = explain_case(engine, case)
    fixed_names = _resolve_fixed_inputs(engine, [fixed] if isinstance(fixed, str) else fixed)
    classes = NameIndex(engine.rulebase.class_names)
    target_mask = _mask_other_classes(engine.rulebase, before.label)
    if to is not None:
        if (class_index := classes.find_index(str(to))) is None:
            suggestion = format_suggestion(str(to), classes.names)
            raise RulekbError(f"there is no class {to!r}{suggestion}")
        if not target_mask[class_index]:
            return Counterfactual(before, before, (), proven=True)
        target_mask = np.arange(len(target_mask)) == class_index
    if not target_mask.any():
        return None
    record, verified = before._record, []
    search = CounterfactualSearch(engine, record.values, target_mask, fixed_names)
    for values, proven in islice(search.iter_solutions(), 1 + MAX_ALTERNATIVES):
        changes = tuple(
            Change(
                attribute.name, encoder.get_value(record, attribute), decode_value(attribute, new)
            )
            for attribute, old, new in zip(
                encoder.tested_attributes, record.values, values.tolist(), strict=True
            )
            if new != old and not np.isnan(new)
        )
        new_values = {change.attribute: change.after for change in changes}
        after = _explain_record(engine, encoder.apply_changes(record, new_values))
        if after.label is not None and target_mask[classes.names.index(after.label)]:
            verified.append(Counterfactual(before, after, changes, proven))
    return replace(verified[0], alternatives=tuple(verified[1:])) if verified else None


def apply_case_changes(
    engine: RowEngine, case: Mapping[str, object], changes: Mapping[str, object]
) -> dict[str, object]:
    """Return `case` updated with `changes`, keyed by the declared attribute names."""
    return {
        _get_encoder(engine).get_attribute(name).name: value
        for name, value in (*case.items(), *changes.items())
    }


@lru_cache(maxsize=8)
def _get_encoder(engine: RowEngine) -> RecordEncoder:
    return RecordEncoder(engine.rulebase.attributes, engine.attributes)


def _explain_record(engine: RowEngine, record: EncodedRecord, why_not: str | None = None) -> Answer:
    explanation = engine.explain(record.values, why_not, record.unseen)
    field_values = (getattr(explanation, member.name) for member in fields(Explanation))
    return Answer(*field_values, rulebase=engine.rulebase, _engine=engine, _record=record)


def _resolve_fixed_inputs(engine: RowEngine, fixed: Collection[str]) -> set[str]:
    """Return the declared names of the attributes in `fixed`, which must not be derived."""
    names = {_get_encoder(engine).get_attribute(name).name for name in fixed}
    for attribute in engine.rulebase.attributes:
        if attribute.is_derived and attribute.name in names:
            raise RulekbError(
                f"{attribute.name!r} is a derived attribute; fix the inputs that it depends on"
            )
    return names


def _mask_other_classes(rulebase: RuleBase, label: str | None) -> Array:
    return np.array([name != label for name in rulebase.class_names])
