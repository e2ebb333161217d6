"""Encoding of a table's rows as attribute values, in the representation of `model.intervals`."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import compress

import numpy as np
import polars as pl

from rulekb.io.tables.cells import format_cell
from rulekb.io.tables.columns import (
    ColumnParser,
    RowErrors,
    RowNumbers,
    cast_to_text,
    encode_categories,
)
from rulekb.io.tables.names import NameIndex, quote_names, strip_name
from rulekb.io.tables.records import decode_value
from rulekb.io.tables.sources import TableSource
from rulekb.io.tables.table import Table, open_table
from rulekb.model import Attribute, AttributeType
from rulekb.model.intervals import UNSEEN_CODE, get_upper_bound
from rulekb.model.pixels import Array

_MAX_UNSEEN_EXAMPLES = 5


class TableEncoder:
    """Binds `attributes` to the columns of `table` by name. A missing column raises at once."""

    def __init__(self, table: Table, attributes: Sequence[Attribute]) -> None:
        self.table, self.attributes = table, tuple(attributes)
        self.columns = table.require_columns([attribute.name for attribute in attributes])
        self.parser = ColumnParser(table)
        self._categories = {a.name: NameIndex(a.values) for a in attributes if a.is_categorical}
        self._row_count, self._is_empty = 0, np.ones(len(attributes), bool)
        self._unseen_counts: Counter[str] = Counter()
        self._unseen_examples: dict[str, dict[str, None]] = defaultdict(dict)
        self._invalid_counts: Counter[str] = Counter()
        self._invalid_examples: dict[Attribute, float] = {}

    @property
    def notes(self) -> tuple[str, ...]:
        """The table's notes, then messages on empty columns and unexpected values so far."""
        notes = [*self.table.notes, *self.parser.notes]
        if self._row_count > 1 and self._is_empty.any():
            empty = quote_names(compress(self.columns, self._is_empty))
            notes.append(f"There are no values in {empty}, so every row counts as missing there.")
        for name, count in self._unseen_counts.items():
            examples = list(self._unseen_examples[name])
            notes.append(
                f"In {name!r}, {count:,} {'row has' if count == 1 else 'rows have'} a value never "
                f"seen in training{', such as' if len(examples) > _MAX_UNSEEN_EXAMPLES else ':'} "
                f"{quote_names(examples[:_MAX_UNSEEN_EXAMPLES])}."
            )
        for attribute, example in self._invalid_examples.items():
            count = self._invalid_counts[attribute.name]
            problem = "a value outside the declared range"
            if attribute.kind is AttributeType.INTEGER:
                problem = "a fraction" if attribute.low is None else f"a fraction or {problem}"
            notes.append(
                f"In {attribute.name!r}, {count:,} {'row has' if count == 1 else 'rows have'} "
                f"{problem}, such as {format_cell(decode_value(attribute, example))}."
            )
        return tuple(notes)

    def encode_rows(
        self,
        frame: pl.DataFrame,
        row_numbers: RowNumbers | None = None,
        errors: RowErrors | None = None,
    ) -> Array:
        """Encode `frame` as an array of shape (attributes, rows).

        An invalid cell raises an error with its entry in `row_numbers`, unless `errors` is
        passed to collect the messages.
        """
        values = np.empty((len(self.attributes), frame.height))
        for codes, attribute, column in zip(values, self.attributes, self.columns, strict=True):
            cells = frame[column]
            if attribute.is_categorical:
                codes[:] = encode_categories(cells, self._categories[attribute.name]).to_numpy()
                self._record_unseen(attribute.name, cells, codes == UNSEEN_CODE)
            else:
                codes[:] = self.parser.parse_column(cells, attribute, row_numbers, errors)
                self._record_invalid(attribute, codes)
        self._row_count += frame.height
        self._is_empty[self._is_empty] = np.isnan(values[self._is_empty]).all(axis=1)
        return values

    def find_unseen_categories(self, frame: pl.DataFrame, index: int) -> dict[str, str]:
        """Return the undeclared categories in row `index` of `frame`, by attribute name."""
        unseen = {}
        for attribute, column in zip(self.attributes, self.columns, strict=True):
            cell, categories = frame[column].slice(index, 1), self._categories.get(attribute.name)
            if categories and encode_categories(cell, categories)[0] == UNSEEN_CODE:
                unseen[attribute.name] = strip_name(cast_to_text(cell)[0])
        return unseen

    def _record_invalid(self, attribute: Attribute, codes: Array) -> None:
        if len(invalid := codes[_find_invalid_values(attribute, codes)]):
            self._invalid_counts[attribute.name] += len(invalid)
            self._invalid_examples.setdefault(attribute, float(invalid[0]))

    def _record_unseen(self, name: str, cells: pl.Series, is_unseen: Array) -> None:
        if count := int(is_unseen.sum()):
            self._unseen_counts[name] += count
            if len(self._unseen_examples[name]) <= _MAX_UNSEEN_EXAMPLES:
                distinct = cast_to_text(cells.filter(is_unseen).unique(maintain_order=True))
                examples = map(strip_name, distinct[: _MAX_UNSEEN_EXAMPLES + 1])
                self._unseen_examples[name] |= dict.fromkeys(examples)


def encode_table(source: TableSource, attributes: Sequence[Attribute]) -> Array:
    """Encode all rows of `source` as an array of shape (attributes, rows)."""
    table = open_table(source, [attribute.name for attribute in attributes])
    return TableEncoder(table, attributes).encode_rows(table.read())


def _find_invalid_values(attribute: Attribute, codes: Array) -> Array:
    """Return where `codes` are outside the range of `attribute`, or fractions for an integer."""
    is_invalid = (np.floor(codes) < codes) & (attribute.kind is AttributeType.INTEGER)
    if attribute.low is not None and attribute.high is not None:
        is_invalid |= (codes < attribute.low) | (codes > get_upper_bound(attribute.high, attribute))
    return np.asarray(is_invalid)
