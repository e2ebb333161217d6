"""Restricting an image to the mask or shapes that `Reading.within` names."""

import os
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from rulekb.errors import RulekbError
from rulekb.files import get_stat_signature
from rulekb.io.images.alignment import align_mask
from rulekb.io.images.discovery import get_base_stem, is_image, is_shape_file, list_files
from rulekb.io.images.raster import Raster, WindowReader
from rulekb.io.images.sources import open_pages
from rulekb.model.pixels import Array, Pixels, Window, get_full_window
from rulekb.model.rescaling import read_at_indices
from rulekb.tiles import LARGE_TILE_SIZE

_BLOCK_SIZE = 512


@dataclass(frozen=True)
class ClippedPixels:
    """`pixels` that read as `fill_value` wherever `read_clip_mask` gives 0.

    `fill_value` has one entry per band, and must broadcast to (bands, height, width).
    """

    pixels: Pixels
    read_clip_mask: WindowReader
    fill_value: Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape

    def read(self, window: Window) -> Array:
        clip_mask = self.read_clip_mask(window)
        if not clip_mask.any():
            return np.broadcast_to(self.fill_value, (len(self.fill_value), *window.shape))
        values = self.pixels.read(window)
        return values if clip_mask.all() else np.where(clip_mask, values, self.fill_value)

    def dilate_clip_mask(self) -> "ClippedPixels":
        """Extend the clip mask to each 512-pixel block that it touches, and their neighbours."""
        is_touched = cache(lambda block: self.read_clip_mask(block).any())

        def is_block_included(row: int, column: int) -> bool:
            corners = (row - 1, column - 1, row + 2, column + 2)
            neighbourhood = Window(*(index * _BLOCK_SIZE for index in corners))
            blocks = neighbourhood.intersection(get_full_window(self)).iter_tiles(_BLOCK_SIZE)
            return any(map(is_touched, blocks))

        def read_blocks(blocks: Window) -> Array:
            rows, columns = range(blocks.top, blocks.bottom), range(blocks.left, blocks.right)
            return np.array([[[is_block_included(y, x) for x in columns] for y in rows]])

        def read_dilated(window: Window) -> Array:
            block_indices = (np.r_[axis] // _BLOCK_SIZE for axis in window.slices)
            return read_at_indices(read_blocks, *block_indices)

        return replace(self, read_clip_mask=read_dilated)


def list_clip_files(within: str | None) -> list[Path]:
    """List the file `within`, or the masks and shape files below it if it is a directory."""
    if within and os.path.isdir(within):
        return list_files(Path(within), lambda path: is_image(path) or is_shape_file(path))
    return [Path(within)] if within else []


def create_clip_reader(page: Raster, within: str | None) -> WindowReader | None:
    """Create a reader of (1, height, width) that is 0 outside the mask or shapes `within`.

    In a directory, the file is chosen by the stem of `page`. Without `within`, return None.
    """
    if within is None:
        return None
    files = list_clip_files(within)
    if os.path.isdir(within):
        stem = get_base_stem(Path(page.path or ""))
        files = [
            file
            for file in files
            if get_base_stem(file) == stem and not (page.path and file.samefile(page.path))
        ]
        if len(files) != 1:
            raise RulekbError(
                f"contains {len(files)} masks with the name of {page.name}; expected 1", within
            )
    create_reader = _create_shape_reader if is_shape_file(files[0]) else _create_mask_reader
    return create_reader(page, files[0])


@lru_cache(maxsize=1)
def _open_clip_file(path: Path, stat_signature: str) -> Any:
    """Open `path` once for all pages and images; `stat_signature` invalidates the cache."""
    if not is_shape_file(path):
        return open_pages(path)
    from rulekb.io.images.shape_files import read_shape_file

    return read_shape_file(path)


def _create_shape_reader(page: Raster, path: Path) -> WindowReader:
    from rulekb.io.images import shape_placement
    from rulekb.io.images.rasterisation import rasterise_shapes

    shape_file = _open_clip_file(path, get_stat_signature(path)).select_image(page)
    if shape_file is None:
        raise RulekbError(f"does not list the image {page.path}", path)
    image_shapes = shape_placement.project_shapes(shape_file, page)
    page_shapes = image_shapes
    # GeoJSON that names no plane but the first applies to every page.
    if any(shape.plane != (0, 0) for shape in shape_file.shapes):
        page_shapes = shape_placement.filter_by_page(image_shapes, page)
    if not (image_shapes if page.sibling_pages else page_shapes):
        raise shape_placement.build_no_overlap_error(shape_file, page)
    return rasterise_shapes(page_shapes, np.ones(len(page_shapes), np.uint8))


def _create_mask_reader(page: Raster, path: Path) -> WindowReader:
    masks = _open_clip_file(path, get_stat_signature(path))
    if len(masks) > 1 and not (page.sibling_pages and page.page_index < len(masks)):
        raise RulekbError(f"has {len(masks)} pages, which do not match those of {page.name}", path)
    mask = align_mask(masks[page.page_index if len(masks) > 1 else 0], page)

    def read(window: Window) -> Array:
        values, nodata_mask = mask.read(window)
        is_inside = np.asarray((values > 127 if mask.is_lossy else values != 0).any(0))[None]
        return is_inside if nodata_mask is None else is_inside & ~nodata_mask

    tiles = page.window.iter_tiles(LARGE_TILE_SIZE)
    if len(masks) == 1 and not any(read(tile).any() for tile in tiles):
        raise RulekbError("is 0 (or black) everywhere, so nothing lies within it", path)
    return read
