"""The interface that tables and image sets share: a dataset that yields batches of samples.

A sample is a row or a pixel. Evaluation and queries are written once, against these protocols.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, Protocol

import numpy as np

from rulekb.model import Attribute, Match, RuleBase
from rulekb.model.pixels import Array
from rulekb.model.training import ProgressCallback, ignore_progress
from rulekb.prediction.inputs import (
    Data,
    LabelOptions,
    reject_options,
    require_images,
    require_table,
)
from rulekb.tiles import T


class Batch(Protocol):
    """A group of rows, or one tile of an image. Its members are computed on first use."""

    @property
    def engine(self) -> Any:
        """The `RowEngine` or `ImageEngine` that labels the batch."""

    @property
    def truth(self) -> Array | None:
        """The true classes as uint8: 1 + the index in `Dataset.classes`, or 0 if unlabelled."""

    @property
    def labels(self) -> Array:
        """The predicted class numbers as uint8, with 0 for unknown."""

    @property
    def no_data(self) -> Array | None:
        """A mask of the pixels that have no data, or None if there are none."""

    def classify_with(self, engine: Any) -> Array:
        """Return the labels from `engine`, which has the same classes and reads no other column."""

    def compute_values_at(self, attributes: Sequence[Attribute], positions: Array) -> Array:
        """Return values of shape (attributes, samples) at `positions` of the flattened labels."""

    def compute_values(self, attributes: Sequence[Attribute]) -> tuple[Array, Array | None]:
        """Return the values (attributes, samples) and the truth wherever rules are matched."""


SampleSelection = Sequence[tuple[Batch, Array]]
"""A row, pixel or region, as pairs of a batch and indices into its flattened labels."""


class Dataset(Protocol):
    """A table or a set of images, read with the attributes and classes of one rule base."""

    @property
    def rulebase(self) -> RuleBase: ...

    @property
    def unit(self) -> Literal["pixel", "row"]: ...

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes of the rules, followed by any other true classes read so far."""

    @property
    def notes(self) -> tuple[str, ...]:
        """Messages on how the data has been read so far."""

    @property
    def has_truth(self) -> bool: ...

    @property
    def advice(self) -> str | None:
        """How to specify the true classes, if the data may have them but none were found."""

    def map_batches(
        self,
        function: Callable[[Batch], T],
        progress: ProgressCallback = ignore_progress,
        only_labelled: bool = False,
    ) -> Iterator[T]:
        """Apply `function` to each batch in order, in bounded memory."""

    def require_truth(self, class_counts: Array) -> None:
        """Raise if `class_counts`, the samples of each true class, leave nothing to evaluate."""


def open_dataset(
    rulebase: RuleBase,
    data: Data,
    label_options: LabelOptions,
    *,
    truth_required: bool = False,
    match: Match | None = None,
    closed_set: bool = False,
    tile: int | None = None,
    threads: int | None = None,
    postprocess: bool = True,
) -> Dataset:
    """Open `data` for `rulebase`, with its true classes if it has any.

    With `truth_required`, data without true classes is an error. For images, `tile` is the side of
    a batch in pixels, and `postprocess=False` skips the region stage.
    """
    if rulebase.image:
        from rulekb.engine.images import ImageEngine
        from rulekb.prediction.pixels import ImageDataset

        require_images(data)
        reject_options("a table", target=label_options.target)
        engine = ImageEngine(rulebase, match, closed_set)
        return ImageDataset(engine, data, label_options, truth_required, tile, threads, postprocess)
    from rulekb.engine.rows import RowEngine
    from rulekb.prediction.rows import TableDataset

    require_table(data)
    label_options.reject_image_options()
    dataset = TableDataset(RowEngine(rulebase, match, closed_set), data, label_options.target)
    dataset.find_target_column(required=truth_required)
    return dataset


def count_pairs(first: Array, second: Array, no_data: Array | None = None) -> Array:
    """Return the (256, 256) contingency table of two uint8 arrays, without `no_data` positions.

    It counts runs of equal pairs, which is faster on label images than counting single elements.
    """
    pairs = first.astype(np.uint16) << 8 | second
    pairs = pairs.ravel() if no_data is None else pairs[~no_data]
    run_starts = np.flatnonzero(np.append(True, pairs[1:] != pairs[:-1]))[: len(pairs)]
    counts = np.bincount(pairs[run_starts], np.diff(run_starts, append=len(pairs)), 1 << 16)
    return counts.astype(np.int64).reshape(256, 256)
