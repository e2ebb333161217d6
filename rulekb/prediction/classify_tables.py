"""Labels the rows of tables, either in memory or streamed into one CSV file."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import polars as pl

from rulekb.engine.rows import Decisions, RowEngine, concatenate_decisions
from rulekb.errors import OptionError, RulekbError, convert_keywords_to_flags
from rulekb.files import PathLike, require_distinct_from_inputs
from rulekb.io.tables.output import OutputSchema, open_csv_writer
from rulekb.io.tables.sources import TableSource, is_table
from rulekb.limits import MAX_REASONS
from rulekb.model.pixels import Array
from rulekb.model.training import ProgressCallback, ignore_progress
from rulekb.names import pluralize
from rulekb.prediction.drift import DriftMonitor
from rulekb.prediction.reasons import ReasonColumns
from rulekb.prediction.rows import (
    Predictions,
    TableDataset,
    build_predictions,
    choose_unknown_label,
)


@dataclass(frozen=True)
class ClassCounts:
    """The numbers of rows that got each class, that are `unknown`, and that were `set_aside`.

    `drift` has the population stability index of each column that has drifted since training.
    """

    counts: dict[str, int]
    unknown: int
    notes: tuple[str, ...] = ()
    drift: dict[str, float] = field(default_factory=dict)
    set_aside: int = 0

    @property
    def rows(self) -> int:
        """The number of rows that were written."""
        return sum(self.counts.values()) + self.unknown


class _Predictor:
    """Labels batches with `reason_count` reasons for each row, and monitors them for drift."""

    def __init__(self, engine: RowEngine, reason_count: int) -> None:
        if not 0 <= reason_count <= MAX_REASONS:
            raise OptionError(f"`reasons` must be from 0 to {MAX_REASONS}, not {reason_count}")
        self._engine = engine
        self._reasons = ReasonColumns(engine, reason_count) if reason_count else None
        self.drift = DriftMonitor(engine.attributes)

    def predict(self, values: Array) -> tuple[Decisions, pl.DataFrame]:
        """Return the decisions and reason columns for `values` of shape (attributes, rows)."""
        self.drift.add_batch(values)
        decisions = self._engine.classify(values)
        reasons = self._reasons.build_frame(values, decisions) if self._reasons else pl.DataFrame()
        return decisions, reasons

    def predict_no_rows(self) -> tuple[Decisions, pl.DataFrame]:
        return self.predict(np.empty((len(self._engine.attributes), 0)))


def classify_rows(engine: RowEngine, source: TableSource, reasons: int = 0) -> Predictions:
    """Label the table `source` in memory, with that many `reasons` for each row."""
    predictor, dataset = _Predictor(engine, reasons), TableDataset(engine, source)
    batches = [predictor.predict(batch.input_values) for batch in dataset.iter_batches()]
    decisions, reason_frames = zip(*batches or [predictor.predict_no_rows()], strict=True)
    drift, drift_notes = predictor.drift.find_drifted_columns()
    return replace(
        build_predictions(engine, concatenate_decisions(decisions), pl.concat(reason_frames)),
        notes=(*dataset.notes, *drift_notes),
        drift=drift,
        row_index=source.index if hasattr(source, "iloc") else None,
    )


def classify_to_csv(
    engine: RowEngine,
    sources: TableSource | Sequence[TableSource],
    output: PathLike,
    *,
    probabilities: bool = False,
    reasons: int = 0,
    set_aside: PathLike | None = None,
    progress: ProgressCallback = ignore_progress,
) -> ClassCounts:
    """Write the rows of one or more tables to `output`, each with `predicted` and `confidence`.

    If `set_aside` is given, unreadable rows are written to that file instead of raising an error.
    """
    if not isinstance(sources, list | tuple) or is_table(sources):
        sources = [sources]
    require_distinct_from_inputs(output, sources)
    datasets = [TableDataset(engine, source) for source in sources]
    classes, predictor = engine.rulebase.class_names, _Predictor(engine, reasons)
    empty_frame = build_predictions(engine, *predictor.predict_no_rows()).to_frame(probabilities)
    schema = OutputSchema([dataset.table for dataset in datasets], empty_frame.columns)
    counts = np.zeros(len(classes) + 1, np.int64)  # Unknown comes first.
    with (
        open_csv_writer(output, schema.header) as write,
        _divert_unreadable_rows(datasets, set_aside) as diverted_counts,
    ):
        for index, dataset in enumerate(datasets):
            for batch in dataset.iter_batches():
                predictions = build_predictions(engine, *predictor.predict(batch.input_values))
                added_columns = predictions.to_frame(probabilities)
                schema.write_rows(write, dataset.encoder, batch.cells, added_columns)
                counts += np.bincount(predictions.index + 1, minlength=len(counts))
                progress("Labelling rows", (index + dataset.table.fraction_read) / len(datasets))

    notes = [
        f"{dataset.table.name}: {note}" if len(datasets) > 1 and dataset.table.name else note
        for dataset in datasets
        for note in dataset.notes
    ]
    unknown_count, *class_counts = counts.tolist()
    if unknown_count and (label := choose_unknown_label(classes)) != "unknown":
        notes.append(f"A class is named 'unknown', so rows with no class say {label!r}.")
    if diverted_count := sum(diverted_counts):
        notes.append(f"Set aside {pluralize(diverted_count, 'unreadable row')} in {set_aside}.")
    drift, drift_notes = predictor.drift.find_drifted_columns()
    return ClassCounts(
        dict(zip(classes, class_counts, strict=True)),
        unknown_count,
        (*notes, *drift_notes, *schema.notes),
        drift,
        diverted_count,
    )


@contextmanager
def _divert_unreadable_rows(
    datasets: Sequence[TableDataset], path: PathLike | None
) -> Iterator[list[int]]:
    """Write the rows of `datasets` that are unreadable within the block to `path`, if it is given.

    Yields a list of row counts, which is complete only after the block.
    """
    row_counts: list[int] = []
    if path is None:
        yield row_counts
        return
    schema = OutputSchema([dataset.table for dataset in datasets], ["problem"])

    def write_problems(
        dataset: TableDataset,
        cells: pl.DataFrame,
        locations: Iterable[str],
        messages: Sequence[str],
    ) -> None:
        problems = [
            convert_keywords_to_flags(str(RulekbError(message, dataset.table.name, location)))
            for message, location in zip(messages, locations, strict=True)
        ]
        added_columns = pl.DataFrame({"problem": problems})
        schema.write_rows(write, dataset.encoder, cells, added_columns, parsed=False)
        row_counts.append(len(problems))

    def write_invalid_rows(
        dataset: TableDataset, cells: pl.DataFrame, row_numbers: Array, messages: list[str]
    ) -> None:
        write_problems(dataset, cells, (f"row {row}" for row in row_numbers), messages)

    with open_csv_writer(path, schema.header) as write:
        for dataset in datasets:
            dataset.on_unreadable = partial(write_invalid_rows, dataset)
            dataset.table.contents.skipped.rejected = {}  # Collects lines of the wrong length.
        yield row_counts
        for dataset in datasets:
            if rejected := dataset.table.contents.skipped.rejected:
                messages, rows = zip(*rejected.values(), strict=True)
                cells = dataset.table.build_frame(rows)
                write_problems(dataset, cells, map(str, rejected), messages)
