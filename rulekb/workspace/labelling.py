"""The interface that images and tables share: an open input, and its labels under a rule base."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from rulekb.model import Rule, RuleBase
from rulekb.model.explanation import Explanation
from rulekb.model.pixels import Array
from rulekb.workspace.events import Callback

if TYPE_CHECKING:
    from rulekb.prediction.datasets import Batch, SampleSelection

T = TypeVar("T")

UNDECLARED_CLASS = 256
"""The class number of a true class that the rule base does not declare."""


class CursorPosition(NamedTuple):
    """A pixel of the page, or with `is_region` the region around it. A row is `y`, from 0."""

    x: int
    y: int
    is_region: bool = False


class Misclassification(NamedTuple):
    """A misclassified row, or a connected component of misclassified pixels.

    Attributes:
        position: The row, or a pixel inside the component.
        rank: Its rank from 1 to `total`, or 0 if an edit has changed the ranking since.
        total: The number of misclassifications in the input.
        side_length: The square root of the component's area, in pixels.
    """

    position: CursorPosition
    rank: int
    total: int
    side_length: float = 1


class Labelling(ABC):
    """The result of classifying the open input with one rule base.

    All arrays have the shape of `labels`: (rows,) for a table and (height, width) for an image.

    Attributes:
        labels: The predicted class numbers, with 0 for unknown.
        truth: The true class numbers, with 0 for unlabelled, or None if there are none.
        accuracy: The fraction of labelled samples that are predicted correctly, or None.
    """

    def __init__(self, rulebase: RuleBase, labels: Array, truth: Array | None) -> None:
        self.rulebase, self.labels, self.truth = rulebase, labels, truth
        self.accuracy: float | None = None
        if truth is not None and (labelled_count := np.count_nonzero(truth)):
            self.accuracy = np.count_nonzero((labels == truth) & (labels > 0)) / labelled_count

    @abstractmethod
    def get_array_index(self, position: CursorPosition) -> tuple[int, ...]:
        """Return the index of `position` in `labels`."""

    @abstractmethod
    def explain_label(self, position: CursorPosition, why_not: str | None) -> Explanation:
        """Explain the label at `position`, in contrast to the class `why_not` if it is given."""

    @abstractmethod
    def select_samples(self, position: CursorPosition) -> SampleSelection:
        """Return the row, the pixel, or a sample of the region's pixels at `position`."""

    @abstractmethod
    def map_batches(self, function: Callable[[Batch], T]) -> Iterator[T]:
        """Apply `function` to each batch of samples of the input."""

    @abstractmethod
    def compute_firing(self, rule: Rule) -> Array:
        """Return a boolean array that is true where all conditions of `rule` hold."""

    @abstractmethod
    def compute_attribute(self, name: str) -> Array:
        """Return the values of the attribute called `name`."""

    @abstractmethod
    def find_misclassification(
        self, after: CursorPosition | None, direction: int
    ) -> Misclassification | None:
        """Return the next misclassification, or the previous one if `direction` is -1.

        If `after` is None, the search starts at the first or the last. It does not wrap around.
        """

    @property
    def error_mask(self) -> Array:
        """A boolean array that is true where a labelled sample is misclassified."""
        if self.truth is None:
            return np.zeros(self.labels.shape, bool)
        return np.asarray((self.labels != self.truth) & (self.truth > 0))

    def get_missed_class(self, position: CursorPosition) -> str | None:
        """Return the true class at `position` if it differs from the label, or else None."""
        index, rulebase = self.get_array_index(position), self.rulebase
        if self.truth is None or self.truth[index] == self.labels[index]:
            return None
        names = dict(zip(rulebase.class_numbers, rulebase.class_names, strict=True))
        return names.get(int(self.truth[index]))

    def measure_rule(self, rule: Rule) -> tuple[float, float | None]:
        """Return the coverage of `rule` on this input and, if it can be measured, its precision."""
        firing = self.compute_firing(rule)
        coverage = np.count_nonzero(firing) / max(firing.size, 1)
        if self.truth is None or not rule.conclusions or rule.regional:
            return coverage, None
        if not (labelled_count := np.count_nonzero(firing & (self.truth > 0))):
            return coverage, None
        number = self.rulebase.class_numbers[self.rulebase.class_names.index(rule.class_name)]
        return coverage, np.count_nonzero(firing & (self.truth == number)) / labelled_count

    def _to_class_positions(self, class_numbers: Array) -> Array:
        """Convert class numbers to the encoding of `Batch.truth`.

        That is the class's position from 1, with 0 for none and 255 for an undeclared class.
        """
        lookup = np.full(UNDECLARED_CLASS + 1, 255, np.uint8)
        lookup[[0, *self.rulebase.class_numbers]] = range(len(self.rulebase.classes) + 1)
        return np.asarray(lookup[class_numbers])


class OpenInput(ABC):
    """An image section or a table in memory.

    Attributes:
        initial_position: Where the cursor starts, or None for an empty table.
        messages: Notes about how the input was read.
    """

    initial_position: CursorPosition | None
    messages: Sequence[str] = ()

    @abstractmethod
    def compute_labelling(self, rulebase: RuleBase, raise_if_cancelled: Callback) -> Labelling:
        """Classify the input. Calls run in background threads, but never concurrently."""


def build_class_lookup(
    class_names: Sequence[str], rulebase: RuleBase, codes: Sequence[int] = ()
) -> Array:
    """Return an array that maps the code of each of `class_names` to its number in `rulebase`.

    `codes` defaults to 1, 2, 3 and so on. Code 0 maps to 0.
    """
    numbers = dict(zip(rulebase.class_names, rulebase.class_numbers, strict=True))
    codes = codes or range(1, len(class_names) + 1)
    lookup = np.zeros(max(codes, default=0) + 1, np.uint16)
    lookup[list(codes)] = [numbers.get(name, UNDECLARED_CLASS) for name in class_names]
    return lookup
