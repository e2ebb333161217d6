"""Recovering the original colours of masks that lossy compression has blurred."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from rulekb.errors import RulekbError
from rulekb.io.images.raster import Raster
from rulekb.io.masks.legend_formats import LegendValue
from rulekb.model.pixels import Array
from rulekb.tiles import LARGE_TILE_SIZE

_Colour = tuple[int, ...]

# How far compression moves any band of a colour, in a flat area and next to an edge.
_MAX_FLAT_ERROR = 12
_MAX_EDGE_ERROR = 100

_FLAT_SQUARE_SIZE = 5
_MIN_COLOUR_PIXELS = 16


def recover_palette(masks: Sequence[Raster], legend_values: Iterable[LegendValue]) -> Array:
    """Return the colours that `masks` had before compression, as (colours, 3).

    These are the colours of flat areas, and of thin lines with high contrast. A colour that is
    close to one of `legend_values` is replaced by that one.
    """
    legend_colours = {
        tuple(bytes.fromhex(value[1:])) if isinstance(value, str) else (value,) * 3
        for value in legend_values
        if isinstance(value, str) or 0 <= value < 256
    }
    distances = (_compute_distance(a, b) for a in legend_colours for b in legend_colours)
    if any(0 < distance <= _MAX_FLAT_ERROR for distance in distances):
        raise RulekbError(
            "is a JPEG, whose compression mixes values as close as the legend's; use PNG",
            masks[0].name,
        )
    flat_counts, all_counts = Counter[_Colour](), Counter[_Colour]()
    for mask in masks:
        for window in mask.window.iter_tiles(LARGE_TILE_SIZE):
            rgb = np.broadcast_to(mask.read(window).values, (3, *window.shape))
            packed = np.tensordot([2**16, 2**8, 1], rgb, 1)
            flat_counts.update(_count_colours(packed[find_flat_pixels(packed, _FLAT_SQUARE_SIZE)]))
            all_counts.update(_count_colours(packed))
    palette: list[_Colour] = []
    for counts, is_new in (flat_counts, _is_new_flat_colour), (all_counts, _is_new_line_colour):
        for colour, count in counts.most_common():
            if count >= _MIN_COLOUR_PIXELS and is_new(colour, palette):
                palette.append(_round_colour(colour, legend_colours))
    if len(set(palette)) < 2:
        raise RulekbError(
            "is a JPEG, whose compression has left no two distinguishable values; use PNG",
            masks[0].name,
        )
    return np.array(sorted(set(palette)), np.int16)


def snap_to_palette(values: Array, palette: Array) -> tuple[Array, Array]:
    """Replace each pixel of `values`, as (bands, height, width), by its nearest palette colour.

    Also returns a mask of the ambiguous pixels, whose second nearest colour is almost as near.
    """
    best, runner_up = np.full((2, *values.shape[1:]), np.inf, np.float32)
    nearest = np.zeros(values.shape[1:], np.intp)
    for index, colour in enumerate(palette):
        distance = np.square(values - colour[:, None, None], dtype=np.float32).sum(0)
        nearest[distance < best] = index
        runner_up = np.minimum(runner_up, np.maximum(best, distance))
        best = np.minimum(best, distance)
    return palette.T[: len(values)].take(nearest, 1).astype(np.uint8), 2 * best > runner_up


def find_flat_pixels(values: Array, size: int) -> Array:
    """Mark the top-left corner of each `size`×`size` square of equal 2-D `values`."""
    is_flat = np.ones(values.shape, bool)
    for _ in range(size - 1):
        is_flat[:-1] &= is_flat[1:] & (values[1:] == values[:-1])
        is_flat[:, :-1] &= is_flat[:, 1:] & (values[:, 1:] == values[:, :-1])
    return is_flat


def _is_new_flat_colour(colour: _Colour, palette: list[_Colour]) -> bool:
    return all(_compute_distance(colour, entry) > _MAX_FLAT_ERROR for entry in palette)


def _is_new_line_colour(colour: _Colour, palette: list[_Colour]) -> bool:
    """A colour without flat areas must also be far from every blend of two palette colours."""
    blends = (tuple(np.add(a, b) // 2) for a in palette for b in palette)
    return all(_compute_distance(colour, blend) > _MAX_EDGE_ERROR for blend in blends)


def _round_colour(colour: _Colour, legend_colours: set[_Colour]) -> _Colour:
    """Return the nearest legend colour if it is close, or else round extreme bands to 0 and 255."""
    nearest = min(
        sorted(legend_colours), key=lambda entry: _compute_distance(colour, entry), default=None
    )
    if nearest and _compute_distance(colour, nearest) <= 2 * _MAX_FLAT_ERROR:
        return nearest
    return tuple(0 if band < 4 else 255 if band > 251 else band for band in colour)


def _compute_distance(first: _Colour, second: _Colour) -> int:
    return max(abs(a - b) for a, b in zip(first, second, strict=True))


def _count_colours(packed: Array) -> dict[_Colour, int]:
    keys, counts = np.unique(packed, return_counts=True)
    colours = (tuple(key.to_bytes(3)) for key in keys.tolist())
    return dict(zip(colours, counts.tolist(), strict=True))
