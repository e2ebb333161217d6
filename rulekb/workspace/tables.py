"""A table in memory, and its labels. This module imports Polars, so others import it lazily."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from rulekb.engine.derived import compute_columns, match_chained_rules
from rulekb.engine.rows import RowEngine
from rulekb.errors import RulekbError
from rulekb.files import PathLike
from rulekb.io.tables.cells import format_cell
from rulekb.io.tables.columns import cast_to_text
from rulekb.io.tables.inference import AttributeInference, ColumnRoles
from rulekb.io.tables.names import NameIndex
from rulekb.io.tables.records import decode_value
from rulekb.model import Attribute, AttributeType, Rule, RuleBase, RuleTest
from rulekb.model.dependencies import find_input_attributes, resolve_dependencies
from rulekb.model.explanation import Explanation
from rulekb.model.pixels import Array
from rulekb.prediction.datasets import Batch, SampleSelection
from rulekb.prediction.rows import LoadedTable, RowBatch, load_table
from rulekb.queries.answers import WhatIf, evaluate_what_if
from rulekb.workspace.events import Callback
from rulekb.workspace.filters import Column, evaluate_filter, is_filter, parse_assignments
from rulekb.workspace.inputs import InputOptions
from rulekb.workspace.labelling import (
    UNDECLARED_CLASS,
    CursorPosition,
    Labelling,
    Misclassification,
    OpenInput,
    T,
    build_class_lookup,
)


class OpenTable(OpenInput):
    def __init__(self, path: PathLike, rulebase: RuleBase, options: InputOptions) -> None:
        self._table = load_table(rulebase, path, options.target)
        self._class_names, self._options = rulebase.class_names, options
        self.initial_position = CursorPosition(0, 0) if self._table.cells.height else None
        self.messages = self._table.notes

    def compute_labelling(
        self, rulebase: RuleBase, raise_if_cancelled: Callback
    ) -> "TableLabelling":
        truth = self._table.truth
        if truth is not None:
            truth = build_class_lookup(self._class_names, rulebase)[truth + 1]
        engine = RowEngine(rulebase, self._options.match, self._options.closed_set)
        return TableLabelling(self._table, engine, truth)


class TableLabelling(Labelling):
    """The label and the `confidence` of each row of the data frame `cells`."""

    def __init__(self, table: LoadedTable, engine: RowEngine, truth: Array | None) -> None:
        self._table, self._engine, self.cells = table, engine, table.cells
        row_numbers = np.arange(table.cells.height) + 1
        input_values = table.encode_attributes(engine.attributes)
        self._batch = RowBatch(engine, table.cells, row_numbers, input_values)
        self.confidence = self._batch.decisions.confidence
        super().__init__(engine.rulebase, self._batch.labels, truth)

    def get_array_index(self, position: CursorPosition) -> tuple[int]:
        return (position.y,)

    def explain_label(self, position: CursorPosition, why_not: str | None) -> Explanation:
        return self._table.explain_row(self._engine, position.y, why_not)

    def select_samples(self, position: CursorPosition) -> SampleSelection:
        return [(self._batch.select_rows(np.array([position.y])), np.zeros(1, np.intp))]

    def map_batches(self, function: Callable[[Batch], T]) -> Iterator[T]:
        truth = None if self.truth is None else self._to_class_positions(self.truth)
        yield function(replace(self._batch, truth=truth))

    def compute_firing(self, rule: Rule) -> Array:
        inputs = find_input_attributes(self.rulebase, [rule])
        input_values = self._table.encode_attributes(inputs)
        return np.asarray(match_chained_rules(self.rulebase, [rule], inputs, input_values)[0])

    def compute_attribute(self, name: str) -> Array:
        inputs = [a for a in resolve_dependencies(self.rulebase, [name]) if not a.is_derived]
        input_values = self._table.encode_attributes(inputs)
        outputs = [self.rulebase.attributes_by_name[name]]
        return np.asarray(compute_columns(self.rulebase, outputs, inputs, input_values)[0])

    def find_misclassification(
        self, after: CursorPosition | None, direction: int, row_indices: Array | None = None
    ) -> Misclassification | None:
        """Step through the misclassified rows among `row_indices`, which defaults to all rows."""
        rows = np.arange(len(self.labels)) if row_indices is None else row_indices
        error_offsets = np.flatnonzero(self.error_mask[rows])
        index = 0 if direction > 0 else len(error_offsets) - 1
        if after and len(offsets := np.flatnonzero(rows == after.y)):
            if direction > 0:
                index = int(np.searchsorted(error_offsets, offsets[0], "right"))
            else:
                index = int(np.searchsorted(error_offsets, offsets[0], "left")) - 1
        if not 0 <= index < len(error_offsets):
            return None
        position = CursorPosition(0, int(rows[error_offsets[index]]))
        return Misclassification(position, index + 1, len(error_offsets))

    def create_rule_test(self, position: CursorPosition, name: str) -> RuleTest:
        """Return a test that expects the row's true class, or else its label.

        Raises:
            LookupError: The row has a value that the rules cannot represent.
        """
        explanation, inputs = self.explain_label(position, None), []
        for attribute, code in self._get_input_codes(position):
            if attribute.name in explanation.unseen or math.isinf(code):
                raise LookupError(f"the rules do not know its value of {attribute.name}")
            inputs.append((attribute.name, attribute.decode_value(code)))
        expected = self.get_missed_class(position) or explanation.label or "unknown"
        return RuleTest(name, tuple(inputs), expected)

    def evaluate_changes(self, position: CursorPosition, text: str) -> WhatIf | str:
        """Compare the row before and after the assignments in `text`, such as `age=30`.

        If `text` is empty, the row's present values are returned in that syntax instead.
        """
        case = {a.name: decode_value(a, code) for a, code in self._get_input_codes(position)}
        case |= self.explain_label(position, None).unseen
        if changes := parse_assignments(text, list(self.rulebase.attributes_by_name)):
            return evaluate_what_if(self._engine, case, changes)
        return ", ".join(f"{name}={format_cell(value) or '?'}" for name, value in case.items())

    def _get_input_codes(self, position: CursorPosition) -> Iterator[tuple[Attribute, float]]:
        codes = self._batch.input_values[:, position.y].tolist()
        return zip(self._engine.attributes, codes, strict=True)

    @cached_property
    def column_names(self) -> list[str]:
        """The names that rows can be filtered and sorted by.

        A table column takes precedence over the virtual columns `predicted`, `confidence`, `true`.
        """
        source, attributes = self._table.encoder.table, self.rulebase.attributes
        attribute_names = {
            source.find_column(a.name): a.name for a in attributes if not a.is_derived
        }
        names = [attribute_names.get(column, column) for column in source.columns]
        names += [attribute.name for attribute in attributes if attribute.is_derived]
        names += ["predicted", "confidence"] + ([] if self.truth is None else ["true"])
        return list(dict.fromkeys(names))

    def _encode_column(self, name: str) -> Column:
        """Encode one of `column_names` as the rules declare it, or else as `learn` would."""
        source = self._table.encoder.table
        if declared := self.rulebase.attributes_by_name.get(name):
            return Attribute(name, declared.kind, declared.values), self.compute_attribute(name)
        if name in source.columns:
            cells = self.cells.select(name)
            try:
                inference = AttributeInference(source, ColumnRoles())
                (attribute,), (values,) = inference.infer_columns(cells)
            except RulekbError:  # Inference rejects text with many distinct values, such as names.
                text = cast_to_text(cells[name])
                categories = tuple(text.drop_nulls().unique().sort())
                attribute = Attribute(name, AttributeType.NOMINAL, categories)
                values = (text.rank("dense") - 1.0).to_numpy()
            return attribute, values
        if name == "confidence":
            return Attribute(name), self.confidence
        numbers = self.truth if name == "true" and self.truth is not None else self.labels
        class_indices = np.where(numbers, self._to_class_positions(numbers) - 1.0, np.nan)
        return Attribute(name, AttributeType.NOMINAL, self.rulebase.class_names), class_indices

    def query_rows(self, row_mask: Array, query: str, sort_column: str, descending: bool) -> Array:
        """Return the indices of the rows in the boolean `row_mask` that match `query`.

        `query` is a filter, or else text to find in any cell. The rows are sorted by `sort_column`
        with missing values last, or by their index if there is no such column.
        """
        if is_filter(query):
            row_mask = row_mask & evaluate_filter(query, self.column_names, self._encode_column)
        elif query:
            cell_text = pl.all().cast(pl.String, strict=False).str.to_lowercase()
            matches = pl.any_horizontal(cell_text.str.contains(query.lower(), literal=True))
            row_mask = row_mask & self.cells.select(matches.fill_null(False)).to_series().to_numpy()
        rows = np.flatnonzero(row_mask)
        index = NameIndex(self.column_names).find_index(sort_column)
        keys = rows if index is None else self._encode_column(self.column_names[index])[1][rows]
        return rows[np.argsort(-keys if descending else keys, kind="stable")]

    @cached_property
    def class_errors(self) -> list[tuple[str, int, int]]:
        """The name, error count and row count of each true class, highest error rate first."""
        if self.truth is None:
            return []
        error_counts = np.bincount(self.truth[self.error_mask], minlength=UNDECLARED_CLASS).tolist()
        row_counts = np.bincount(self.truth, minlength=UNDECLARED_CLASS).tolist()
        classes = zip(self.rulebase.class_names, self.rulebase.class_numbers, strict=True)
        errors = [(name, error_counts[n], row_counts[n]) for name, n in classes if row_counts[n]]
        return sorted(errors, key=lambda entry: -entry[1] / entry[2])
