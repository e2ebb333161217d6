"""Writing class probabilities into an uncompressed float32 TIFF, tile by tile."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np

from rulekb.io.images.georeferencing import GDAL_METADATA_TAG
from rulekb.io.images.imagej_metadata import build_imagej_fields, format_imagej_description
from rulekb.io.images.label_files import (
    MAX_CLASSIC_TIFF_BYTES,
    SOFTWARE_NAME,
    PageLayout,
    open_tiff_writer,
)
from rulekb.io.images.raster import HyperstackAxes
from rulekb.model.pixels import Array, Window

_BYTES_PER_VALUE = 4
_STRIP_ROWS = 16
_GAP_ROWS = 1
"""ImageJ follows the strip offsets of a page only if it has several, and a gap before the next."""


@contextmanager
def open_probability_file(
    path: Path, pages: Sequence[PageLayout], class_names: Sequence[str], axes: HyperstackAxes | None
) -> Iterator[Callable[[int, Window, Array], None]]:
    """Create a TIFF with a plane for each class and page, and yield a function that fills it.

    The function takes a page index, a window and probabilities of (classes, height, width). The
    planes are named as the channels of an ImageJ hyperstack if possible, or else as GDAL bands.
    """
    page_bytes = [_BYTES_PER_VALUE * len(class_names) * math.prod(shape) for shape, _ in pages]
    is_large = sum(page_bytes) >= MAX_CLASSIC_TIFF_BYTES
    is_uniform = all(page == pages[0] for page in pages)
    if is_uniform and not pages[0][1].geotiff_tags and (axes or not is_large):
        first_offset = _allocate_hyperstack(path, pages, class_names, axes, is_large)
        page_offsets = [first_offset + index * size for index, size in enumerate(page_bytes)]
        gap_rows = 0
    else:
        page_offsets = _allocate_gdal_pages(path, pages, class_names, sum(page_bytes))
        gap_rows = _GAP_ROWS

    def write_tile(page_index: int, window: Window, probabilities: Array) -> None:
        height, width = pages[page_index][0]
        for class_index, plane in enumerate(np.ascontiguousarray(probabilities, np.float32)):
            for y, row in enumerate(plane, class_index * (height + gap_rows) + window.top):
                file.seek(page_offsets[page_index] + _BYTES_PER_VALUE * (y * width + window.left))
                file.write(row)

    with path.open("r+b") as file:
        yield write_tile


def _allocate_hyperstack(
    path: Path,
    pages: Sequence[PageLayout],
    class_names: Sequence[str],
    axes: HyperstackAxes | None,
    is_large: bool,
) -> int:
    """Write an empty ImageJ hyperstack, and return the byte offset of its first pixel."""
    from tifffile import imwrite

    shape, geometry = pages[0]
    outer_shape = (axes.frames, axes.slices) if axes else (1, len(pages))
    byte_range = imwrite(
        path,
        shape=(*outer_shape, len(class_names), *shape),
        dtype=np.float32,
        imagej=True,
        truncate=is_large,  # ImageJ's convention for large files: only the first plane has tags.
        resolution=geometry.resolution,
        resolutionunit=geometry.resolution_unit,
        software=SOFTWARE_NAME,
        metadata={
            "axes": "TZCYX",
            "Labels": list(class_names) * len(pages),
            "mode": "grayscale",
            **build_imagej_fields(geometry, axes),
        },
        returnoffset=True,
    )
    assert byte_range
    return byte_range[0]


def _allocate_gdal_pages(
    path: Path, pages: Sequence[PageLayout], class_names: Sequence[str], byte_count: int
) -> list[int]:
    """Write empty pages with a named band for each class, and return their byte offsets.

    ImageJ reads only the first band of a float page. So each page is followed by a placeholder
    for every further band, marked as a reduced image so that other programs skip it.
    """
    items = "".join(
        f'<Item name="DESCRIPTION" sample="{band}" role="description">{escape(name)}</Item>'
        for band, name in enumerate(class_names)
    )
    metadata = f"<GDALMetadata>{items}</GDALMetadata>".encode("ascii", "xmlcharrefreplace")
    offsets = []
    with open_tiff_writer(path, byte_count) as writer:
        for (height, width), geometry in pages:
            byte_range = writer.write(
                shape=(len(class_names), height + _GAP_ROWS, width),
                dtype=np.float32,
                photometric="minisblack",
                planarconfig="separate" if len(class_names) > 1 else None,
                resolution=geometry.resolution,
                resolutionunit=geometry.resolution_unit,
                extratags=[*geometry.geotiff_tags, (GDAL_METADATA_TAG, "s", 0, metadata)],
                description=format_imagej_description(geometry),
                software=SOFTWARE_NAME,
                metadata=None,
                returnoffset=True,
            )
            assert byte_range
            offsets.append(byte_range[0])
            for _ in class_names[1:]:
                writer.write(np.zeros((1, 1), np.float32), subfiletype=1, metadata=None)
    _link_placeholders(path, len(class_names))
    return offsets


def _link_placeholders(path: Path, band_count: int) -> None:
    """Make the placeholders refer to the pixels of their bands, and the tags readable to ImageJ."""
    from tifffile import TiffFile

    with TiffFile(path, mode="r+") as tiff:
        pages = [page.aspage() for page in tiff.pages]
        offset_type = "Q" if tiff.is_bigtiff else "I"
        for index, page in enumerate(pages):
            band = index % band_count
            source = pages[index - band]
            height, width = source.imagelength - _GAP_ROWS, source.imagewidth
            strip_rows = max(1, min(_STRIP_ROWS, height // 2))
            tops = np.arange(0, height, strip_rows)
            bands = [band] if band else range(band_count)
            first_rows = np.add.outer(np.multiply(bands, source.imagelength), tops).ravel()
            row_counts = np.tile(np.minimum(strip_rows, height - tops), len(bands))
            row_bytes = _BYTES_PER_VALUE * width
            tag_values = {
                # ImageJ requires one value for all bands, which libtiff accepts too.
                "BitsPerSample": (32, "H"),
                "SampleFormat": (source.sampleformat, "H"),
                "ImageWidth": (width, "I"),
                "ImageLength": (height, "I"),
                "RowsPerStrip": (strip_rows, "I"),
                "StripOffsets": (source.dataoffsets[0] + first_rows * row_bytes, offset_type),
                "StripByteCounts": (row_counts * row_bytes, offset_type),
            }
            for name, (value, dtype) in tag_values.items():
                page.tags[name].overwrite(np.ravel(value).tolist(), dtype=dtype)
