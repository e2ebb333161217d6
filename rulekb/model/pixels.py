"""The image interface that the engine and the learners use, independent of the file format."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from rulekb.model.rulebase import PIXEL_UNIT, ClassDefinition, ImageSpec

Array = NDArray[Any]


class Window(NamedTuple):
    """The rectangle of rows `top:bottom` and columns `left:right`."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def union(self, other: "Window") -> "Window":
        """Return the smallest window that contains this one and `other`."""
        top, left = min(self.top, other.top), min(self.left, other.left)
        return Window(top, left, max(self.bottom, other.bottom), max(self.right, other.right))

    def intersection(self, other: "Window") -> "Window":
        """Return the overlap with `other`. If there is none, a side is zero or negative."""
        top, left = max(self.top, other.top), max(self.left, other.left)
        return Window(top, left, min(self.bottom, other.bottom), min(self.right, other.right))

    def slices_within(self, outer: "Window") -> tuple[slice, slice]:
        """Return the slices that select this window from an array that covers `outer`."""
        top, left = outer.top, outer.left
        return Window(self.top - top, self.left - left, self.bottom - top, self.right - left).slices

    def iter_tiles(self, size: int) -> Iterator["Window"]:
        """Yield tiles of at most `size` by `size` pixels that cover the window, row by row."""
        for top in range(self.top, self.bottom, size):
            for left in range(self.left, self.right, size):
                yield Window(top, left, min(top + size, self.bottom), min(left + size, self.right))


class Scale(NamedTuple):
    """The physical size of an image's pixels.

    `spacing` takes one coordinate for each axis, and returns the pixel size in `unit` along
    each axis at that location. Each pixel counts as `zoom` pixels at the rules' scale.
    """

    unit: str = PIXEL_UNIT
    spacing: Callable[..., Sequence[Any]] = lambda *coordinates: [1.0] * len(coordinates)
    zoom: float = 1


class Pixels(Protocol):
    """An image that can be read window by window, from any thread."""

    @property
    def shape(self) -> tuple[int, int]:
        """The height and width in pixels."""

    def read(self, window: Window) -> Array:
        """Return `window` as an array of shape (bands, height, width).

        The bands and the value range are those of the rule base. NaN marks no-data pixels.
        """


@dataclass(frozen=True)
class ArrayPixels:
    """An in-memory image. `array` has shape (bands, height, width)."""

    array: Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.array.shape[1], self.array.shape[2]

    def read(self, window: Window) -> Array:
        return self.array[(slice(None), *window.slices)]


@dataclass(frozen=True)
class LabelledImage:
    """An image with its ground truth.

    `labels` has one uint8 band, which holds the class index plus 1, or 0 if unlabelled.
    `objects` has one band, which holds an object ID, or 0 for the background.
    """

    name: str
    pixels: Pixels
    labels: Pixels
    objects: Pixels | None = None


@dataclass(frozen=True)
class ImageSet:
    """Labelled images that share the bands and the value range of `spec`."""

    images: tuple[LabelledImage, ...]
    classes: tuple[ClassDefinition, ...]
    spec: ImageSpec


def get_full_window(pixels: Pixels) -> Window:
    """Return the window that covers all of `pixels`."""
    return Window(0, 0, *pixels.shape)


def make_uniform_labels(shape: tuple[int, int], class_index: int) -> Pixels:
    """Return labels of `shape` (height, width) in which every pixel has `class_index`."""
    return ArrayPixels(np.broadcast_to(np.uint8(class_index + 1), (1, *shape)))
