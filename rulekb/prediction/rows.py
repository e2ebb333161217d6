"""A table as a `Dataset` whose samples are rows, and the predictions and explanations for them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl

from rulekb.engine.derived import compute_columns, match_chained_rules
from rulekb.engine.explanation import softmax
from rulekb.engine.rows import Decisions, RowEngine
from rulekb.errors import OptionError
from rulekb.io.tables.columns import RowErrors
from rulekb.io.tables.encoder import TableEncoder
from rulekb.io.tables.examples import (
    ClassColumn,
    find_class_column,
    open_table_for_rulebase,
    select_available_attributes,
)
from rulekb.io.tables.names import fold_name
from rulekb.io.tables.records import Value, decode_value
from rulekb.io.tables.sources import TableSource
from rulekb.model import Attribute, Match, Rule, RuleBase
from rulekb.model.explanation import Explanation
from rulekb.model.pixels import Array
from rulekb.model.training import ProgressCallback, ignore_progress
from rulekb.tiles import T


@dataclass(frozen=True)
class Predictions:
    """The predictions for a table. `index` is each row's index in `classes`, or -1 for unknown.

    `scores` has shape (rows, classes). `confidence` is the best class's probability under evidence
    matching, and otherwise its score. `drift` has the population stability index of each column
    that has drifted since training. `row_index` is the input's index if it is a pandas frame.
    """

    classes: tuple[str, ...]
    index: Array
    confidence: Array
    scores: Array
    match: Match
    notes: tuple[str, ...] = ()
    drift: dict[str, float] = field(default_factory=dict)
    reasons: pl.DataFrame | None = None
    row_index: Any = None

    def __len__(self) -> int:
        return len(self.index)

    @cached_property
    def labels(self) -> Array:
        """Each row's class name, or None for unknown."""
        return np.array([*self.classes, None], object).take(self.index)

    @cached_property
    def probabilities(self) -> Array | None:
        """An array of shape (rows, classes) under evidence matching, and otherwise None."""
        return softmax(self.scores.T).T if self.match is Match.EVIDENCE else None

    def to_frame(self, probabilities: bool = False) -> pl.DataFrame:
        """Return the columns that `rulekb classify` adds to a table, as a Polars frame.

        `probabilities` adds a column for each class, which holds its score if there are none.
        """
        names = pl.Series("predicted", [*self.classes, choose_unknown_label(self.classes)])
        columns = [names.gather(self.index), pl.Series("confidence", self.confidence.round(6))]
        if probabilities:
            prefix, values = "probability", self.probabilities
            if values is None:
                prefix, values = "score", self.scores
            for name, column in zip(self.classes, values.T, strict=True):
                columns.append(pl.Series(f"{prefix}_{name}", column.round(6)))
        return pl.DataFrame([*columns, *(() if self.reasons is None else self.reasons)])

    def to_pandas(self) -> Any:
        """Return `to_frame(probabilities=True)` with the input's index, and unknown as missing."""
        import pandas

        columns = {column.name: column.to_numpy() for column in self.to_frame(probabilities=True)}
        return pandas.DataFrame(columns | {"predicted": self.labels}, self.row_index)


def choose_unknown_label(classes: Sequence[str]) -> str:
    """Return the text for no class: `unknown`, in parentheses if one of `classes` has that name."""
    label, class_names = "unknown", set(map(fold_name, classes))
    while label in class_names:
        label = f"({label})"
    return label


def build_predictions(
    engine: RowEngine, decisions: Decisions, reasons: pl.DataFrame | None = None
) -> Predictions:
    """Convert the `decisions` of `engine` to the public result type."""
    index, _, confidence, scores = decisions
    classes = engine.rulebase.class_names
    return Predictions(classes, index, confidence, scores.T, engine.match, reasons=reasons)


@dataclass(frozen=True)
class RowBatch:
    """The `Batch` of some rows. `row_numbers` count from 1.

    `input_values` holds the encoded attributes of `engine`, with shape (attributes, rows).
    """

    engine: RowEngine
    cells: pl.DataFrame
    row_numbers: Array
    input_values: Array
    truth: Array | None = None
    no_data: None = None

    @cached_property
    def decisions(self) -> Decisions:
        return self.engine.classify(self.input_values)

    @property
    def labels(self) -> Array:
        return self._to_class_numbers(self.decisions)

    def classify_with(self, engine: RowEngine) -> Array:
        values, _ = self.compute_values(engine.attributes)
        return self._to_class_numbers(engine.classify(values))

    def compute_values(self, attributes: Sequence[Attribute]) -> tuple[Array, Array | None]:
        inputs = self.engine.attributes
        if all(attribute in inputs for attribute in attributes):
            values = self.input_values[[inputs.index(attribute) for attribute in attributes]]
        else:
            values = compute_columns(self.engine.rulebase, attributes, inputs, self.input_values)
        return values, self.truth

    def compute_values_at(self, attributes: Sequence[Attribute], positions: Array) -> Array:
        return self.compute_values(attributes)[0][:, positions]

    def compute_firing(self, rule: Rule) -> Array:
        """Return a mask of the rows on which `rule` fires."""
        engine = self.engine
        firing = match_chained_rules(engine.rulebase, [rule], engine.attributes, self.input_values)
        return np.asarray(firing[0])

    def select_rows(self, indices: Array) -> "RowBatch":
        """Return the batch of the rows at `indices`."""
        return RowBatch(
            self.engine,
            self.cells[indices],
            self.row_numbers[indices],
            self.input_values[:, indices],
            None if self.truth is None else self.truth[indices],
        )

    def _to_class_numbers(self, decisions: Decisions) -> Array:
        return np.array([*self.engine.rulebase.class_numbers, 0], np.uint8).take(decisions.index)


class TableDataset:
    """The `Dataset` of the table `source`, whose columns are bound to the attributes of `engine`.

    An unreadable row is an error unless `on_unreadable` is set. That callback receives the cells,
    the row numbers and the error messages of such rows, which are then left out of their batch.
    """

    unit: Literal["row"] = "row"

    def __init__(self, engine: RowEngine, source: TableSource, target: str | None = None) -> None:
        self.engine, self.rulebase = engine, engine.rulebase
        self.table = open_table_for_rulebase(engine.rulebase, source, target)
        self.encoder = TableEncoder(self.table, engine.attributes)
        self.advice: str | None = None
        self.on_unreadable: Callable[[pl.DataFrame, Array, list[str]], None] | None = None
        self._target = target
        self._class_column: ClassColumn | None = None

    def find_target_column(self, required: bool) -> None:
        """Use `target` for the true classes or, without it, the one column that has class names.

        If there is no such column, raise if it is `required`, and otherwise set `advice`.
        """
        try:
            self._class_column = find_class_column(self.table, self.rulebase, self._target)
        except OptionError as error:
            if required:
                raise
            self.advice = error.cause

    @property
    def has_truth(self) -> bool:
        return self._class_column is not None

    @property
    def classes(self) -> tuple[str, ...]:
        return self._class_column.classes if self._class_column else self.rulebase.class_names

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.encoder.notes, *(self._class_column.notes if self._class_column else ()))

    def require_truth(self, class_counts: Array) -> None:
        assert self._class_column
        self._class_column.require_known_class(class_counts)

    def read_row(self, row: int) -> RowBatch:
        """Return a batch with only `row`, which counts from 1."""
        cells, row_numbers = self.table.read_row(row), np.array([row])
        return RowBatch(
            self.engine, cells, row_numbers, self.encoder.encode_rows(cells, row_numbers)
        )

    def iter_batches(
        self, progress: ProgressCallback = ignore_progress, only_labelled: bool = False
    ) -> Iterator[RowBatch]:
        """Stream the table. `only_labelled` skips the rows whose true class is missing."""
        rows_read = 0
        for cells in self.table.iter_batches():
            row_numbers, truth = np.arange(cells.height) + rows_read + 1, None
            rows_read += cells.height
            if self._class_column:
                truth = (self._class_column.encode_labels(cells) + 1).astype(np.uint8)
                if only_labelled and not truth.all():
                    indices = np.flatnonzero(truth)
                    cells, row_numbers, truth = cells[indices], row_numbers[indices], truth[indices]
            errors: RowErrors | None = {} if self.on_unreadable else None
            values = self.encoder.encode_rows(cells, row_numbers, errors)
            batch = RowBatch(self.engine, cells, row_numbers, values, truth)
            if errors and self.on_unreadable:
                unreadable = sorted(errors)
                messages = [errors[index] for index in unreadable]
                self.on_unreadable(cells[unreadable], row_numbers[unreadable], messages)
                batch = batch.select_rows(np.delete(np.arange(cells.height), unreadable))
            yield batch
            progress("Labelling rows", self.table.fraction_read)

    def map_batches(
        self,
        function: Callable[[RowBatch], T],
        progress: ProgressCallback = ignore_progress,
        only_labelled: bool = False,
    ) -> Iterator[T]:
        return map(function, self.iter_batches(progress, only_labelled))


def explain_row(
    engine: RowEngine, source: TableSource, row: int, why_not: str | None = None
) -> Explanation:
    """Explain the label of `row`, which counts the data rows of `source` from 1."""
    dataset = TableDataset(engine, source)
    return _explain_cells(engine, dataset.encoder, dataset.table.read_row(row), row, why_not)


def select_row_sample(
    engine: RowEngine, source: TableSource, row: int
) -> list[tuple[RowBatch, Array]]:
    """Return `row` (from 1) of `source` as a `SampleSelection`."""
    return [(TableDataset(engine, source).read_row(row), np.zeros(1, np.intp))]


def read_row_as_case(engine: RowEngine, source: TableSource, row: int) -> dict[str, Value]:
    """Return the values of `row` (from 1) of `source` by attribute name."""
    dataset = TableDataset(engine, source)
    batch = dataset.read_row(row)
    case = {
        attribute.name: decode_value(attribute, code)
        for attribute, (code,) in zip(engine.attributes, batch.input_values.tolist(), strict=True)
    }
    return {**case, **dataset.encoder.find_unseen_categories(batch.cells, 0)}


@dataclass(frozen=True)
class LoadedTable:
    """A whole table in memory, for browsing. `values` has shape (attributes, rows).

    `truth` has each row's index in the rule base's classes, or -1 if it has none of them.
    """

    cells: pl.DataFrame
    values: Array
    truth: Array | None
    notes: tuple[str, ...]
    encoder: TableEncoder

    def encode_attributes(self, attributes: Sequence[Attribute]) -> Array:
        """Return values of shape (attributes, rows), encoding the cells again if necessary."""
        loaded = self.encoder.attributes
        if all(attribute in loaded for attribute in attributes):
            return self.values[[loaded.index(attribute) for attribute in attributes]]
        return TableEncoder(self.encoder.table, attributes).encode_rows(self.cells)

    def explain_row(self, engine: RowEngine, index: int, why_not: str | None = None) -> Explanation:
        """Explain the label of the row at `index`, which counts from 0."""
        encoder = TableEncoder(self.encoder.table, engine.attributes)
        encoder.parser = self.encoder.parser  # It has already inferred the table's formats.
        return _explain_cells(engine, encoder, self.cells.slice(index, 1), index + 1, why_not)


def load_table(rulebase: RuleBase, source: TableSource, target: str | None = None) -> LoadedTable:
    """Read all of `source`. Without `target`, a single column of class names is the truth."""
    table = open_table_for_rulebase(rulebase, source, target)
    encoder = TableEncoder(table, select_available_attributes(rulebase, table))
    cells = table.read()
    try:
        class_indices = find_class_column(table, rulebase, target).encode_labels(cells)
    except OptionError:
        truth = None
    else:
        truth = np.where(class_indices < len(rulebase.classes), class_indices, -1)
    return LoadedTable(cells, encoder.encode_rows(cells), truth, encoder.notes, encoder)


def _explain_cells(
    engine: RowEngine, encoder: TableEncoder, cells: pl.DataFrame, row: int, why_not: str | None
) -> Explanation:
    values = encoder.encode_rows(cells, range(row, row + 1))
    explanation = engine.explain(values, why_not, encoder.find_unseen_categories(cells, 0))
    return replace(explanation, location=f"row {row}")
