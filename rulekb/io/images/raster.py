"""`Raster`: one page of an image in any format, decoded on demand."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rulekb import limits
from rulekb.errors import RulekbError
from rulekb.io.images.decoding import translate_decode_errors
from rulekb.io.images.geometry import Geometry
from rulekb.model.pixels import Array, Window
from rulekb.model.stacks import Stack

WindowReader = Callable[[Window], Array]
"""Returns the pixels of a window as (samples per pixel, height, width)."""

Scaling = Callable[[Array], Array]
"""Converts the stored numbers of (bands, height, width) to values."""

MAX_FLOAT_MAGNITUDE = 1e38
"""Larger floats count as no data, which many programs mark with the extreme float values."""

_SAMPLE_GRID_SIZE = 5  # A large page is sampled in a square grid of this many patches a side.
_SAMPLE_PATCH_SIZE = 96


class Patch(NamedTuple):
    """The pixels of a window.

    `values` is (bands, height, width). `nodata_mask` is (height, width) and True where a pixel
    is transparent or has no data; it is None if no pixel is.
    """

    values: Array
    nodata_mask: Array | None


@dataclass(frozen=True)
class HyperstackAxes:
    """The numbers of sections (`slices`) and time points (`frames`) of an ImageJ hyperstack."""

    slices: int
    frames: int


@dataclass(frozen=True, eq=False, repr=False)
class Volume:
    """The sections of one scene at one time point.

    `stacks` caches the preprocessed sections, keyed by the preprocessing settings.
    """

    pages: list["Raster"] = field(default_factory=list)
    stacks: dict[object, Stack] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Raster:
    """A page that any thread can read window by window, in its display orientation.

    Attributes:
        name: Identifies the page in messages.
        shape: The height and width in pixels.
        samples_per_pixel: The number of leading planes of `read_stored` that hold the image.
        white_level: The largest value, if the format declares a depth below 16 bits.
        has_alpha: Whether the last plane of `read_stored` is 0 at transparent pixels.
        palette: (entries, 4) with red, green, blue and alpha.
        is_windowed: Whether reading a window costs less than decoding the whole page.
        sibling_pages: A few pages of the same type and band count from all through a multi-page
            file, which share one value scale. It is empty for a single page.
        palette_is_lut: Whether the palette is a lookup table that only affects the display.
        black_level: The stored value of black, if 0 is white.
        is_lossy: Whether compression has altered the values.
        scaling: The conversion of stored numbers to values, if they differ.
        is_calibrated: Whether `scaling` is a calibration that was added to a camera's numbers.
        band_names: The names in the file, which are empty for unnamed bands.
        plane: The indices of the page's section and time point, from 0.
        page_index: The position of the page in its file, from 0.
        volume: The stack that the page belongs to, if the file declares its pages to be sections.
        cache: Statistics that have been computed from the pixels.
    """

    name: str
    shape: tuple[int, int]
    dtype: np.dtype[Any]
    samples_per_pixel: int
    read_stored: WindowReader
    path: Path | None = None
    white_level: int | None = None
    has_alpha: bool = False
    palette: Array | None = None
    nodata_value: float | None = None
    is_windowed: bool = False
    geometry: Geometry = field(default_factory=Geometry)
    sibling_pages: tuple["Raster", ...] = ()
    palette_is_lut: bool = False
    black_level: int | None = None
    is_lossy: bool = False
    scaling: Scaling | None = None
    is_calibrated: bool = False
    band_names: tuple[str, ...] = ()
    plane: tuple[int, int] = (0, 0)
    page_index: int = 0
    volume: Volume | None = None
    cache: dict[object, Any] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        if min(*self.shape, self.samples_per_pixel) < 1:
            raise RulekbError("has no pixels", self.name)
        if self.dtype.kind not in "uif":
            raise RulekbError(f"has {self.dtype} values, but real numbers are required", self.name)
        if self.samples_per_pixel > limits.MAX_BANDS:
            raise RulekbError(
                f"has {self.samples_per_pixel:,} bands; the limit is {limits.MAX_BANDS:,}",
                self.name,
            )
        if max(self.shape) > limits.MAX_IMAGE_SIDE:
            raise RulekbError(
                f"declares {self.size_text} pixels; the limit is {limits.MAX_IMAGE_SIDE:,} a side",
                self.name,
            )

    @property
    def window(self) -> Window:
        return Window(0, 0, *self.shape)

    @property
    def size_text(self) -> str:
        """The width and height for messages, such as `640×480`."""
        return f"{self.shape[1]}×{self.shape[0]}"

    @property
    def band_count(self) -> int:
        """The number of bands that `read` returns."""
        return self.samples_per_pixel if self.palette is None or self.palette_is_lut else 3

    @property
    def value_type(self) -> str:
        """The name of the type that `read` returns. Floats of every width are `float`."""
        if self.dtype.kind == "f" or self.scaling is not None:
            return "float"
        return self.dtype.name if self.band_count == self.samples_per_pixel else "uint8"

    def apply_mask(self, read_mask: WindowReader) -> "Raster":
        """Return a copy that has no data where the first plane of `read_mask` is 0."""

        def read_masked(window: Window) -> Array:
            values = self.read_stored(window)
            valid = read_mask(window)[:1] != 0
            return np.concatenate([values, valid & (values[-1] != 0) if self.has_alpha else valid])

        return replace(self, read_stored=read_masked, has_alpha=True)

    def read_raw(self, window: Window) -> Patch:
        """Read the stored numbers in `window`, which are indices if there is a palette."""
        with translate_decode_errors(self.name):
            stored = self.read_stored(window)
        values = stored[: self.samples_per_pixel]
        masks = [stored[-1] == 0] if self.has_alpha else []
        if self.palette is not None and not self.palette[:, 3].all():
            masks.append(self.palette[values[0], 3] == 0)
        if self.dtype.kind == "f":
            masks.append(~(np.abs(values) < np.float32(MAX_FLOAT_MAGNITUDE)).all(0))
        if self.nodata_value is not None:
            # Below 16 bits all bands must match: pure red has two bands at 0 and is still valid.
            matches = values == self.nodata_value
            masks.append(matches.all(0) if self.white_level else matches.any(0))
        masks = [mask for mask in masks if mask.any()]
        return Patch(values, np.logical_or.reduce(masks) if masks else None)

    def read(self, window: Window) -> Patch:
        """Read the values in `window`, with the palette, scaling or inversion applied."""
        values, nodata_mask = self.read_raw(window)
        if self.palette is not None and not self.palette_is_lut:
            values = self.palette.T[:3].take(values[0], axis=1)
        elif self.scaling is not None:
            with np.errstate(all="ignore"):  # The no-data value may be the lowest float64.
                values = self.scaling(values).astype(np.float32)
            if self.is_calibrated and (is_undefined := ~np.isfinite(values[0])).any():
                nodata_mask = is_undefined if nodata_mask is None else is_undefined | nodata_mask
        elif self.black_level:
            values = np.concatenate([self.black_level - values[:1], values[1:]])
        return Patch(values, nodata_mask)

    def sample_pixels(self) -> Array:
        """Return a deterministic sample of valid pixels from all over the page, as (bands, n)."""
        chunks = [
            values.reshape(len(values), -1) if nodata_mask is None else values[:, ~nodata_mask]
            for values, nodata_mask in map(self.read, self._choose_sample_windows())
        ]
        pixels = np.concatenate(chunks, axis=1)
        return pixels[:, :: 1 + pixels.size // 2**16 // 2 * 2]

    def _choose_sample_windows(self) -> list[Window]:
        """Return the whole page, evenly spaced rows or a grid of patches, by the page's size."""
        height, width = self.shape
        sample_area = (_SAMPLE_GRID_SIZE * _SAMPLE_PATCH_SIZE) ** 2
        if height * width <= sample_area:
            return [self.window]
        if not self.is_windowed or height * width <= 16 * sample_area:
            rows = range(0, height, max(1, height // _SAMPLE_PATCH_SIZE))
            return [Window(y, 0, y + 1, width) for y in rows]
        tops, lefts = (
            np.linspace(0, length, _SAMPLE_GRID_SIZE + 2)[1:-1].astype(int).tolist()
            for length in self.shape
        )
        return [
            Window(y, x, y + _SAMPLE_PATCH_SIZE, x + _SAMPLE_PATCH_SIZE).intersection(self.window)
            for y in tops
            for x in lefts
        ]

    def check_compression_ratio(self) -> None:
        """Raise if the file is far too small to hold a real image of the declared size."""
        pixel_count = math.prod(self.shape)
        threshold = limits.UNCHECKED_TIFF_PIXELS if self.is_windowed else limits.UNCHECKED_PIXELS
        if self.path and pixel_count > threshold:
            byte_count = self.path.stat().st_size
            if pixel_count > limits.MAX_PIXELS_PER_BYTE * byte_count:
                raise RulekbError(
                    f"declares {self.size_text} pixels in only {byte_count:,} bytes; "
                    f"the limit is {limits.MAX_PIXELS_PER_BYTE:,} pixels for each byte",
                    self.name,
                )


def get_hyperstack_axes(pages: Sequence[Raster]) -> HyperstackAxes | None:
    """Return the axes of a file's `pages`, or None if it has no axes or several scenes."""
    slices, frames = (np.max([page.plane for page in pages], 0) + 1).tolist()
    if len(pages) != slices * frames or not (pages[0].volume or frames > 1):
        return None
    return HyperstackAxes(slices, frames)


def build_scaling(factors: Sequence[float], offsets: Sequence[float]) -> Scaling | None:
    """Return a `Raster.scaling`, or None if it would be the identity or is not finite."""
    scaling = np.array([factors, offsets], np.float64)
    if (scaling == [[1], [0]]).all() or not np.isfinite(scaling).all():
        return None
    factor, offset = scaling[:, :, None, None]
    return lambda values: values * factor + offset


def raster_from_array(array: Array, name: str) -> Raster:
    """Wrap an `array` of (height, width) or (height, width, bands), called `name` in messages.

    The masked pixels of a masked array have no data. The last of two or four bands is alpha if
    nearly all of it is either transparent or opaque.
    """
    if array.ndim not in (2, 3):
        raise RulekbError(
            f"has the shape {array.shape}; expected (height, width) or (height, width, bands)", name
        )
    bands = np.moveaxis(np.atleast_3d(np.ma.getdata(array)), 2, 0)
    dtype = np.dtype(np.uint8) if bands.dtype == bool else bands.dtype.newbyteorder("=")
    has_alpha = len(bands) in (2, 4) and _is_alpha(bands[-1])
    raster = Raster(
        name,
        (array.shape[0], array.shape[1]),
        dtype,
        samples_per_pixel=len(bands) - has_alpha,
        read_stored=lambda window: bands[:, *window.slices].astype(dtype, copy=False),
        white_level=1 if array.dtype == bool else 255 if dtype == np.uint8 else None,
        has_alpha=has_alpha,
    )
    if not np.ma.is_masked(array):
        return raster
    masks = np.moveaxis(np.atleast_3d(np.ma.getmaskarray(array)), 2, 0)
    return raster.apply_mask(lambda window: np.asarray(~masks[:, *window.slices].any(0))[None])


def _is_alpha(band: Array) -> bool:
    opaque = np.iinfo(band.dtype).max if band.dtype.kind == "u" else 1
    return bool(np.count_nonzero((band == 0) | (band == opaque)) > 0.9 * band.size)
