"""The labelled data on which proposed edits are evaluated."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from rulekb.errors import RulekbError
from rulekb.files import PathLike, compute_file_digest
from rulekb.io.images.options import Reading
from rulekb.io.masks.stroke_index import get_stroke_directory, list_painted_images
from rulekb.model.explanation import Explanation
from rulekb.model.training import ProgressCallback
from rulekb.prediction.datasets import Batch, Dataset, SampleSelection, open_dataset
from rulekb.prediction.inputs import Data, LabelOptions, is_path
from rulekb.prediction.labelled_pages import LabelledPage, map_labelled_tiles
from rulekb.queries.proposals import Proposals, propose_edits
from rulekb.store import Source
from rulekb.tiles import SMALL_TILE_SIZE, T


class LabelledData:
    """The union of several tables or sets of images with true classes, as read by `engine`.

    A table or page that is added again counts once, with the later labels. The region stage is
    skipped, because proposals edit only the rules for pixels. `notes` name what was left out.
    """

    def __init__(self, engine: Any, progress: ProgressCallback) -> None:
        self._engine, self._progress = engine, progress
        self._tables: dict[object, Dataset] = {}
        self.pages: list[LabelledPage] = []
        self.notes: tuple[str, ...] = ()

    @property
    def is_empty(self) -> bool:
        return not (self._tables or self.pages)

    def add_data(self, data: Data, label_options: LabelOptions) -> Dataset:
        """Open `data` and return it. It is added only if it has true classes."""
        dataset: Any = open_dataset(
            self._engine.rulebase,
            data,
            label_options,
            match=self._engine.match,
            closed_set=self._engine.closed_set,
            tile=SMALL_TILE_SIZE,
            postprocess=False,
        )
        if dataset.has_truth and dataset.unit == "pixel":
            self.pages += [(page, dataset.classes) for page in dataset.labelled_pages]
        elif dataset.has_truth:
            self._tables[compute_file_digest(data) if is_path(data) else id(data)] = dataset
        return dataset  # type: ignore[no-any-return]

    def add_training_data(self, source: Source | None) -> None:
        """Add the data of `source`, with the options that it records."""
        if source is None or not source.path:
            return
        options = {key: source.options.get(key) for key in ("masks", "classes", "zero", "target")}
        reading: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value
            for key, value in source.options.get("reading", {}).items()
        }
        with self.note_errors("the training data"):
            if not os.path.exists(source.path):
                raise RulekbError("no longer exists", source.path)
            self.add_data(source.path, LabelOptions(reading=Reading(**reading), **options))

    @contextmanager
    def note_errors(self, description: str) -> Iterator[None]:
        """Turn a `RulekbError` from adding the data called `description` into a note."""
        try:
            yield
        except RulekbError as error:
            self.notes += (f"Not evaluated on {description}: {error}",)

    def map_batches(self, function: Callable[[Batch], T]) -> Iterator[T]:
        """Apply `function` to each batch that has labelled samples."""
        yield from map_labelled_tiles(self._engine, self.pages, function, self._progress)
        for table in self._tables.values():
            yield from table.map_batches(function, self._progress, only_labelled=True)


def propose_on_labelled_data(
    explanation: Explanation,
    selection: SampleSelection,
    data: Data,
    label_options: LabelOptions,
    *,
    training_source: Source | None,
    rules_path: PathLike | None,
    progress: ProgressCallback,
) -> Proposals:
    """Propose edits for `selection`, and evaluate them on everything that has true classes.

    That is `data`, the data of `training_source`, and the strokes that are saved next to
    `rules_path`. If there are no true classes, the edits are evaluated on the labels of `data`.
    """
    engine = selection[0][0].engine
    labelled = LabelledData(engine, progress)
    labelled.add_training_data(training_source)
    dataset = labelled.add_data(data, label_options)
    if rules_path and engine.rulebase.image:
        directory = get_stroke_directory(Path(rules_path))
        with labelled.note_errors("the strokes"):
            if images := list_painted_images(directory):
                options = replace(label_options, masks=directory, classes=None, zero="unlabelled")
                labelled.add_data(images, options)
    map_batches = (dataset if labelled.is_empty else labelled).map_batches
    return replace(propose_edits(explanation, selection, map_batches), notes=labelled.notes)
