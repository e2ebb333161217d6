"""Opening a file or an array as a list of pages."""

import logging
import os
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from rulekb.errors import RulekbError
from rulekb.files import PathLike
from rulekb.io.images.decoding import translate_decode_errors
from rulekb.io.images.geometry import Geometry
from rulekb.io.images.options import DEFAULT_READ_OPTIONS, Reading
from rulekb.io.images.raster import Raster, raster_from_array
from rulekb.io.images.sidecars import apply_map_sidecars, find_sidecars
from rulekb.io.images.signatures import HEADER_BYTES, match_signature
from rulekb.io.images.units import parse_pixel_size
from rulekb.model.pixels import Array

ImageSource = PathLike | Array | Raster

_MAX_SIBLING_PAGES = 8

# Without a handler, the decoders' warnings about unusual but readable files go to standard error.
logging.getLogger("tifffile").addHandler(logging.NullHandler())
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())


def open_pages(source: ImageSource, name: str = "the image") -> list[Raster]:
    """Open the pages of `source` without decoding them. Messages call an array `name`."""
    if isinstance(source, Raster):
        return [source]
    if not isinstance(source, str | os.PathLike):
        return [raster_from_array(np.asanyarray(source), name)]
    path = Path(source)
    with translate_decode_errors(path):
        with path.open("rb") as file:
            header = file.read(HEADER_BYTES)
        image_format = match_signature(header)
        if image_format == "TIFF":
            from rulekb.io.images.tiff import open_tiff_pages

            pages = open_tiff_pages(path)
        elif image_format == "JPEG 2000":
            from rulekb.io.images.jpeg2000 import open_jpeg2000_page

            pages = [open_jpeg2000_page(path)]
        else:
            from rulekb.io.images.pillow_formats import open_pillow_page

            pages = [open_pillow_page(path, header)]
        if len(pages) > 1:
            return _link_pages(pages, path)
        if mask := find_sidecars(path).mask:
            from rulekb.io.images.tiff import open_tiff_pages

            pages[0] = pages[0].apply_mask(open_tiff_pages(mask)[0].read_stored)
        return [apply_map_sidecars(pages[0], path)]


def _link_pages(pages: list[Raster], path: Path) -> list[Raster]:
    """Give each page of a multi-page file its name, index and siblings; add it to its volume."""
    pages_by_format = defaultdict(list)
    for page in pages:
        pages_by_format[page.dtype, page.band_count].append(page)
    siblings = {
        page_format: tuple(group[:: 1 + len(group) // _MAX_SIBLING_PAGES])
        for page_format, group in pages_by_format.items()
    }
    linked_pages = [
        replace(
            page,
            name=f"{path}, page {index + 1}",
            sibling_pages=siblings[page.dtype, page.band_count],
            page_index=index,
        )
        for index, page in enumerate(pages)
    ]
    for page in linked_pages:
        if page.volume:
            page.volume.pages.append(page)
    return linked_pages


def select_page(pages: list[Raster], page: int | None) -> Raster:
    """Return the page with the number `page`, counted from 1, or the first if that is None."""
    if page is not None and not 1 <= page <= len(pages):
        raise RulekbError(
            f"has no page {page}: its pages run from 1 to {len(pages)}",
            pages[0].path or pages[0].name,
        )
    return pages[(page or 1) - 1]


def resolve_geometry(raster: Raster, reading: Reading = DEFAULT_READ_OPTIONS) -> Geometry:
    """Return the geometry of `raster`, with the pixel size of `reading` if it has one."""
    if reading.pixel_size is None:
        return raster.geometry
    return raster.geometry.with_pixel_size(parse_pixel_size(reading.pixel_size))
