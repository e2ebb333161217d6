"""Encoding of a single record, a mapping from attribute names to values, for the engine.

This module does not import Polars, so that a single query starts quickly.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rulekb.errors import RulekbError
from rulekb.io.tables.cells import (
    NumberFormat,
    encode_category,
    find_date_orders,
    find_decimal_marks,
    format_cell,
    format_date,
    parse_date,
    parse_number,
)
from rulekb.io.tables.names import NameIndex, quote_names, strip_name
from rulekb.model import Attribute, AttributeType
from rulekb.model.explanation import Value as Value
from rulekb.model.intervals import UNSEEN_CODE
from rulekb.model.pixels import Array
from rulekb.names import format_suggestion


class EncodedRecord(NamedTuple):
    """A record as the engine reads it.

    `values` has one number for each tested attribute. `unseen` maps an attribute to the text of
    a category that it does not declare. `omitted` names the tested attributes that the input
    lacked, and `ignored` the keys of the input that are not attributes.
    """

    values: Array
    unseen: dict[str, str]
    omitted: tuple[str, ...]
    ignored: tuple[str, ...] = ()


class RecordEncoder:
    """Accepts all `declared` attributes, and encodes the `tested` ones for the engine."""

    def __init__(self, declared: Sequence[Attribute], tested: Sequence[Attribute]) -> None:
        self.tested_attributes = tuple(tested)
        self._inputs = [attribute for attribute in declared if not attribute.is_derived]
        self._input_names = NameIndex([attribute.name for attribute in self._inputs])
        self._derived_names = NameIndex([a.name for a in declared if a.is_derived])
        self._categories = {a.name: NameIndex(a.values) for a in declared if a.is_categorical}
        self._indices = {attribute.name: index for index, attribute in enumerate(tested)}

    def get_attribute(self, name: str) -> Attribute:
        """Return the input attribute that `name` matches, or raise `RulekbError`."""
        if (index := self._input_names.find_index(name)) is not None:
            return self._inputs[index]
        if self._derived_names.find_index(name) is not None:
            raise RulekbError(f"the rules derive {name!r}; give the inputs that it depends on")
        message = f"the rules have no attribute {name!r}"
        raise RulekbError(message + format_suggestion(name, self._input_names.names))

    def encode_record(self, record: Mapping[str, object]) -> EncodedRecord:
        """Encode `record`. The attributes that it omits are missing values.

        An unknown name is reported as a misspelling, unless every tested attribute is present: a
        complete row may also have an identifier and a class.
        """
        if not hasattr(record, "items"):
            raise RulekbError(f"a case is a dict of names and values, not {type(record).__name__}")
        # items() of a pandas row widens a float32 and so adds digits, whereas indexing does not.
        values = {str(name): record[name] for name, _ in record.items()}
        ignored = tuple(name for name in values if self._input_names.find_index(name) is None)
        missing_values = np.full(len(self.tested_attributes), np.nan)
        empty = EncodedRecord(missing_values, {}, tuple(self._indices), ignored)
        encoded = self.apply_changes(empty, {n: v for n, v in values.items() if n not in ignored})
        if ignored and (encoded.omitted or len(ignored) == len(values)):
            self.get_attribute(ignored[0])  # Raises the error for an unknown name.
        return encoded

    def apply_changes(self, record: EncodedRecord, changes: Mapping[str, object]) -> EncodedRecord:
        """Return a copy of `record` with the attribute values in `changes`."""
        values, unseen, changed_names = record.values.copy(), dict(record.unseen), set()
        for name, value in changes.items():
            attribute = self.get_attribute(name)
            if attribute.name in changed_names:
                raise RulekbError(f"{attribute.name!r} is given twice")
            changed_names.add(attribute.name)
            code = self.encode_value(attribute, value)
            if attribute.name in self._indices:
                values[self._indices[attribute.name]] = code
                unseen.pop(attribute.name, None)
                if attribute.is_categorical and code == UNSEEN_CODE:
                    unseen[attribute.name] = strip_name(format_cell(value) or "")
        omitted = tuple(name for name in record.omitted if name not in changed_names)
        return EncodedRecord(values, unseen, omitted, record.ignored)

    def encode_value(self, attribute: Attribute, value: object) -> float:
        """Encode `value` as a number, days since 1970 or a category index; NaN if missing."""
        is_number = not attribute.is_categorical and attribute.kind is not AttributeType.DATE
        if is_number and type(value) in (int, float):
            return float(value)  # type: ignore[arg-type]
        text = "" if type(value).__name__ == "NAType" else format_cell(value) or ""
        if attribute.is_categorical:
            return encode_category(text, self._categories[attribute.name])
        code = (
            parse_number(text, NumberFormat(certain=False))
            if is_number
            else parse_date(text, attribute=attribute)
        )
        if code is None:
            is_ambiguous = find_decimal_marks(text) if is_number else find_date_orders(text)
            noun, example = ("number", "1234.5") if is_number else ("date", "2024-01-31")
            problem = "is ambiguous" if is_ambiguous else f"is not a {noun}"
            raise RulekbError(
                f"{quote_names([text])} for {attribute.name!r} {problem}; "
                f"write it like {example}, or ? if it is missing"
            )
        return code

    def get_value(self, record: EncodedRecord, attribute: Attribute) -> Value:
        """Return the decoded value of `attribute` in `record`, or None if no rule tests it."""
        if attribute.name not in self._indices:
            return None
        code = float(record.values[self._indices[attribute.name]])
        return record.unseen.get(attribute.name) or decode_value(attribute, code)


def decode_value(attribute: Attribute, code: float) -> Value:
    """Decode `code` as `attribute` does, but format a date as ISO 8601 text."""
    is_date = attribute.kind is AttributeType.DATE and not math.isnan(code)
    return format_date(code) if is_date else attribute.decode_value(code)
