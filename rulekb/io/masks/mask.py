"""A mask aligned with its image, and the numbers or colours that it contains."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from rulekb.errors import RulekbError
from rulekb.io.images.alignment import align_mask
from rulekb.io.images.class_areas import count_byte_values
from rulekb.io.images.raster import Patch, Raster, WindowReader
from rulekb.io.masks.jpeg_masks import find_flat_pixels, snap_to_palette
from rulekb.model.pixels import Array, Window
from rulekb.tiles import LARGE_TILE_SIZE

ZeroMode = Literal["unlabelled", "background"]
"""What the value 0, or black, means in a mask."""

_MAX_DISTINCT_KEYS = 2**16
_MAX_PAINT_COLOURS = 24
"""A mask with more colours may show the photograph under its paint."""
_UNPAINTED_KEY = -1
_MIN_INSTANCE_COUNT = 13
"""Fewer patches with a value each could just as well be classes."""


class MaskValue(NamedTuple):
    """The content of a mask pixel. A palette entry or a grey has both a number and a colour."""

    number: int | None
    colour: str | None

    @property
    def grey_level(self) -> int | None:
        """The level from 0 to 255, if the colour is a grey."""
        if self.colour and self.colour[1:] == 3 * self.colour[1:3]:
            return int(self.colour[1:3], 16)
        return None


class Mask:
    """The `mask` of an `image`, read as integer keys.

    A key is a number, a palette index, or a colour packed into 24 bits. The pixels of a lossy mask
    are snapped to `jpeg_palette`. Pixels where `read_clip_mask` gives 0 are unlabelled.

    Attributes:
        is_painted_over: Whether the mask is a copy of its image with paint on it.
        key_counts: For each key, in ascending order, its pixels where the image has data.
        nodata_key_counts: For each key, its pixels where the image has no data.
    """

    def __init__(
        self,
        image: Raster,
        mask: Raster,
        jpeg_palette: Array | None = None,
        read_clip_mask: WindowReader | None = None,
    ) -> None:
        image.check_compression_ratio()
        mask = align_mask(mask, image)
        if mask.samples_per_pixel not in (1, 3):
            raise RulekbError(
                f"has {mask.samples_per_pixel} bands, but a mask must have one number or one RGB "
                "colour for each pixel",
                mask.name,
            )
        self.image = image
        self.raster = mask.apply_mask(read_clip_mask) if read_clip_mask else mask
        self._jpeg_palette = jpeg_palette if mask.is_lossy else None
        self.is_painted_over = not mask.is_lossy and self._detect_painted_over()
        self.key_counts, self.nodata_key_counts = self._count_keys()

    def read_keys(self, window: Window) -> Patch:
        """Read the keys in `window` as (height, width), and where the mask is unlabelled."""
        if self._jpeg_palette is not None:
            colours = self.raster.read(window).values
            colours, is_ambiguous = snap_to_palette(colours, self._jpeg_palette)
            keys = colours[0] if len(colours) == 1 else _pack_rgb(colours, self.raster)
            return Patch(keys, is_ambiguous)
        if self.raster.samples_per_pixel == 1 and not self.is_painted_over:
            numbers, nodata_mask = self.raster.read_raw(window)
            return Patch(numbers[0], nodata_mask)
        colours, nodata_mask = self.raster.read(window)
        keys = _pack_rgb(colours, self.raster)
        if self.is_painted_over:
            keys[keys == _read_packed_rgb(self.image, window)] = _UNPAINTED_KEY
        return Patch(keys, nodata_mask)

    @cached_property
    def values(self) -> list[MaskValue]:
        """The number and colour of each key, in the order of `key_counts`."""
        return list(map(self._decode_key, self.key_counts))

    @property
    def is_indexed(self) -> bool:
        """Whether its numbers differ from its colours: it has a palette or fewer than 8 bits."""
        has_palette = self.raster.palette is not None or (self.raster.white_level or 255) < 255
        return has_palette and self.raster.samples_per_pixel == 1 and not self.is_painted_over

    @cached_property
    def has_display_colours(self) -> bool:
        """Whether its colours only visualise its numbers: by a lookup table, or at 2 to 7 bits."""
        if (palette := self.raster.palette) is None:
            return self.raster.white_level != 1
        return self.raster.palette_is_lut or np.array_equal(palette[::-1, :3].T, [range(256)] * 3)

    @property
    def is_instance_mask(self) -> bool:
        """Whether each object has its own value, so that nearly every value is a compact patch."""
        counts = self.key_counts
        if len(counts) <= _MIN_INSTANCE_COUNT or counts.get(0, 0) < max(counts.values()):
            return False
        flat_fractions, box_fractions = self._key_compactness
        return bool(np.mean((box_fractions > 0.15) & (flat_fractions > 0)) > 0.8)

    @property
    def is_antialiased(self) -> bool:
        """Whether most values occur only along edges, as after a soft brush or resizing."""
        if len(self.key_counts) < 5:
            return False
        is_edge_value = self._key_compactness[0] < 0.1
        return bool(is_edge_value.mean() > 0.5 and np.count_nonzero(~is_edge_value) > 1)

    @cached_property
    def _key_compactness(self) -> tuple[Array, Array]:
        """For each central key, the fractions of its pixels in flat areas and of its box filled."""
        from scipy.ndimage import find_objects

        keys = np.nan_to_num(self.read_keys(self._central_window).values)
        _, indices, counts = np.unique(keys, return_inverse=True, return_counts=True)
        flat_counts = np.bincount(indices[find_flat_pixels(keys, 2)], minlength=len(counts))
        return flat_counts / counts, counts / [keys[box].size for box in find_objects(indices + 1)]

    @property
    def _central_window(self) -> Window:
        top, left = ((side - LARGE_TILE_SIZE) // 2 for side in self.raster.shape)
        window = Window(top, left, top + LARGE_TILE_SIZE, left + LARGE_TILE_SIZE)
        return window.intersection(self.raster.window)

    def _detect_painted_over(self) -> bool:
        if self.raster.band_count != 3 or self.image.band_count not in (1, 3):
            return False
        colours = _read_packed_rgb(self.raster, self._central_window)
        if len(np.unique(colours[::3, ::3])) <= _MAX_PAINT_COLOURS:
            return False
        unpainted = colours[colours == _read_packed_rgb(self.image, self._central_window)]
        return len(np.unique(unpainted)) > _MAX_PAINT_COLOURS

    def _count_keys(self) -> tuple[dict[int, int], Counter[int]]:
        totals, nodata_counts = Counter[int](), Counter[int]()
        image = self.image
        may_lack_data = image.has_alpha or image.nodata_value is not None or image.dtype.kind == "f"
        for window in self.raster.window.iter_tiles(LARGE_TILE_SIZE):
            keys, unlabelled = self.read_keys(window)
            totals.update(self._build_histogram(keys if unlabelled is None else keys[~unlabelled]))
            if may_lack_data and (nodata := image.read_raw(window).nodata_mask) is not None:
                lost_keys = keys[nodata if unlabelled is None else nodata & ~unlabelled]
                nodata_counts.update(self._build_histogram(lost_keys))
            if len(totals) > _MAX_DISTINCT_KEYS:
                raise RulekbError(
                    f"has over {_MAX_DISTINCT_KEYS:,} different values: it is an image, not a mask",
                    self.raster.name,
                )
        return {key: totals[key] - nodata_counts[key] for key in sorted(totals)}, nodata_counts

    def _build_histogram(self, keys: Array) -> dict[int, int]:
        if keys.dtype == np.uint8:
            histogram = count_byte_values(keys).tolist()
            return {key: count for key, count in enumerate(histogram) if count}
        distinct, counts = np.unique(keys, return_counts=True)
        if (non_integers := distinct[distinct % 1 != 0]).size:
            raise RulekbError(
                f"contains {non_integers[0]:g}, but a mask requires integers or colours",
                self.raster.name,
            )
        return dict(zip(map(int, distinct), counts.tolist(), strict=True))

    def _decode_key(self, key: int) -> MaskValue:
        if self.is_indexed:
            palette = self.raster.palette
            grey_level = 255 * key // (self.raster.white_level or 255)
            rgb = bytes([grey_level] * 3 if palette is None else palette[key, :3])
            return MaskValue(key, f"#{rgb.hex()}")
        if self.raster.band_count == 1:
            return MaskValue(key, "#" + f"{key:02x}" * 3 if 0 <= key <= 255 else None)
        colour = f"#{max(key, 0):06x}"  # Unpainted pixels count as black.
        return MaskValue(MaskValue(None, colour).grey_level, colour)


@dataclass(frozen=True)
class MaskPixels:
    """A `mask` as `Pixels` of one band, which is 0 where the mask is unlabelled.

    `labels` has the class label of each key in the mask's `key_counts`. Without it the keys
    themselves are read, which are the object numbers of an instance mask.
    """

    mask: Mask
    labels: Array | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.mask.raster.shape

    def read(self, window: Window) -> Array:
        keys, unlabelled = self.mask.read_keys(window)
        if self.labels is None:
            numbers = keys if unlabelled is None else np.where(unlabelled, 0, keys)
            return numbers.astype(np.uint32)[None]
        sorted_keys = np.array(list(self.mask.key_counts), keys.dtype)
        if keys.dtype == np.uint8:
            lookup = np.zeros(256, np.uint8)
            lookup[sorted_keys] = self.labels
            labels = lookup[keys]
        else:
            labels = np.append(self.labels, np.uint8(0))[np.searchsorted(sorted_keys, keys)]
        if unlabelled is not None:
            labels[unlabelled] = 0
        return labels[None]


def _read_packed_rgb(raster: Raster, window: Window) -> Array:
    return _pack_rgb(raster.read(window).values, raster)


def _pack_rgb(values: Array, raster: Raster) -> Array:
    """Pack one or three bands of `values`, read from `raster`, into integers 0xRRGGBB."""
    if values.dtype != np.uint8:
        values = np.nan_to_num(values * (255 / _get_white_level(raster))).round().clip(0, 255)
    red, green, blue = np.broadcast_to(values, (3, *values.shape[1:])).astype(np.int32)
    return np.asarray(red << 16 | green << 8 | blue)


def _get_white_level(raster: Raster) -> int:
    """Return the declared white level, or else the least of 1, 255 and 65535 that fits."""
    if raster.white_level:
        return raster.white_level
    if "max_value" not in raster.cache:  # All pixels are read, as a sample would miss thin strokes.
        patches = map(raster.read, raster.window.iter_tiles(LARGE_TILE_SIZE))
        raster.cache["max_value"] = max(float(np.nan_to_num(values).max()) for values, _ in patches)
    max_value = raster.cache["max_value"]
    return 1 if raster.dtype.kind == "f" and max_value <= 1 else 255 if max_value <= 255 else 65535
