"""Writing label images as palette PNG, or as TIFF from a stream of tiles."""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rulekb.files import PathLike, atomic_write
from rulekb.io.images.geometry import Geometry
from rulekb.io.images.georeferencing import GDAL_NODATA_TAG
from rulekb.io.images.imagej_metadata import format_imagej_description
from rulekb.io.images.preview import render_palette_image
from rulekb.io.images.raster import HyperstackAxes
from rulekb.model import RuleBase
from rulekb.model.colours import get_class_colours
from rulekb.model.pixels import Array, Window

if TYPE_CHECKING:
    from tifffile import TiffWriter

SOFTWARE_NAME = "rulekb"
MAX_CLASSIC_TIFF_BYTES = 3 * 2**30
_TILE_SIZE_MULTIPLE = 16  # TIFF requires this of its tiles.
_STRIP_ROWS = _TILE_SIZE_MULTIPLE  # So no strip spans two rows of tiles.
_MAX_STRIPPED_PIXELS = 2**31
"""ImageJ reads only strips, and no page of more pixels. A larger page is written in tiles."""

PageLayout = tuple[tuple[int, int], Geometry]
"""The height and width of a page, and its geometry."""


def build_palette(colours: Mapping[int, str]) -> Array:
    """Return a (256, 3) palette from `#rrggbb` by class number. Other numbers are black."""
    palette = np.zeros((256, 3), np.uint8)
    for number, colour in colours.items():
        palette[number] = list(bytes.fromhex(colour[1:]))
    return palette


def build_class_palette(rulebase: RuleBase) -> Array:
    """Return the (256, 3) palette of the class colours of `rulebase`."""
    colours = get_class_colours(rulebase.classes)
    return build_palette(dict(zip(rulebase.class_numbers, colours, strict=True)))


def round_up_tile_size(tile_size: int) -> int:
    """Round `tile_size` up to the next size that TIFF allows for tiles."""
    return -(-tile_size // _TILE_SIZE_MULTIPLE) * _TILE_SIZE_MULTIPLE


def write_mask(path: PathLike, labels: Array, colours: Mapping[int, str]) -> None:
    """Atomically save `labels` as a PNG that displays in `colours` and is a valid mask."""
    with atomic_write(path) as temporary_path:
        write_label_png(temporary_path, labels, build_palette(colours), Geometry())


def write_label_png(path: Path, labels: Array, palette: Array, geometry: Geometry) -> None:
    """Save uint8 `labels` of (height, width) with a `palette` and `geometry`'s resolution."""
    render_palette_image(labels, palette).save(path, "PNG", compress_level=2, dpi=geometry.dpi)


def open_tiff_writer(path: Path, byte_count: int) -> "TiffWriter":
    """Open a TIFF for `byte_count` bytes of pixels. Fewer programs read BigTIFF, so avoid it."""
    from tifffile import TiffWriter

    return TiffWriter(path, bigtiff=byte_count > MAX_CLASSIC_TIFF_BYTES, ome=False)


def write_label_page(
    writer: "TiffWriter",
    tiles: Iterable[tuple[Window, Array]],
    page: PageLayout,
    tile_size: int,
    palette_or_dtype: Array | np.dtype[Any],
    axes: HyperstackAxes | None = None,
) -> None:
    """Append a compressed page to `writer`, holding at most one row of `tiles` in memory.

    Args:
        tiles: The windows and their labels, row by row.
        tile_size: The side of the tiles, as returned by `round_up_tile_size`.
        palette_or_dtype: A (256, 3) palette for uint8 labels, or the dtype of a greyscale page.
        axes: The hyperstack that the page belongs to.
    """
    from imagecodecs import zlibng_encode

    shape, geometry = page
    is_tiled = math.prod(shape) > _MAX_STRIPPED_PIXELS
    if is_tiled:
        segments: Iterable[Array] = (
            np.pad(labels, [(0, tile_size - side) for side in labels.shape]) for _, labels in tiles
        )
    else:
        segments = join_into_strips(tiles)
    if isinstance(palette_or_dtype, np.dtype):
        dtype, colormap = palette_or_dtype, None
    else:
        dtype, colormap = np.dtype(np.uint8), palette_or_dtype.T.astype(np.uint16) * 257
    nodata_tags = [(GDAL_NODATA_TAG, "s", 0, "0")] if geometry.geotiff_tags else []
    writer.write(
        (bytes(zlibng_encode(segment.tobytes(), level=2)) for segment in segments),
        shape=shape,
        dtype=dtype,
        photometric="minisblack" if colormap is None else "palette",
        colormap=colormap,
        compression="zlib",
        tile=(tile_size, tile_size) if is_tiled else None,
        rowsperstrip=None if is_tiled else _STRIP_ROWS,
        resolution=geometry.resolution,
        resolutionunit=geometry.resolution_unit,
        extratags=[*geometry.geotiff_tags, *nodata_tags],
        description=format_imagej_description(geometry, axes),
        software=SOFTWARE_NAME,
        metadata=None,
    )


def join_into_strips(tiles: Iterable[tuple[Window, Array]]) -> Iterator[Array]:
    """Regroup `tiles`, which come row by row, into strips of the page's full width."""
    for _, tile_row in groupby(tiles, lambda tile: tile[0].top):
        arrays = [labels for _, labels in tile_row]
        for top in range(0, len(arrays[0]), _STRIP_ROWS):
            yield np.hstack([labels[top : top + _STRIP_ROWS] for labels in arrays])
