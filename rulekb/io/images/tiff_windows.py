"""Reading a window of a TIFF page without decoding the rest, or the same segment twice.

tifffile's Zarr store can read the same windows, but is 2 to 30 times slower and takes 0.2 s to
import.
"""

from functools import partial
from pathlib import Path

import numpy as np
from tifffile import COMPRESSION, TiffFrame, TiffPage

from rulekb.errors import RulekbError
from rulekb.io.images.block_caches import strip_cache, tile_cache
from rulekb.io.images.decoding import check_decoded_size
from rulekb.io.images.georeferencing import GDAL_NODATA_TAG
from rulekb.io.images.raster import MAX_FLOAT_MAGNITUDE, WindowReader
from rulekb.io.images.tiff_segments import create_segment_decoder
from rulekb.model.pixels import Array, Window

_BLOCK_ROWS = 64  # Thinner strips are decoded and cached in groups of about this many rows.
_TRUNCATED_MESSAGE = "is truncated: it ends before its last pixels"


def get_nodata_value(page: TiffPage) -> float | None:
    """Return GDAL's no-data value of `page`, or None if it has none.

    tifffile's `page.nodata` is 0 both without the tag and for 32767 in signed 16-bit images.
    """
    try:
        value = float(page.tags.valueof(GDAL_NODATA_TAG).replace(",", "."))
    except (AttributeError, ValueError):
        return None
    return value if abs(value) < MAX_FLOAT_MAGNITUDE else np.nan


def create_page_reader(path: Path, page: TiffPage | TiffFrame) -> WindowReader:
    """Create a reader for `page` that outlives its `TiffFile` and keeps no file open."""
    keyframe = page.keyframe
    assert keyframe
    if keyframe.is_final and page.is_contiguous and sum(page.databytecounts) >= page.nbytes:
        return create_contiguous_reader(path, keyframe, page.dataoffsets[0])
    return _SegmentReader(path, page, keyframe).read


def create_contiguous_reader(path: Path, keyframe: TiffPage, offset: int) -> WindowReader:
    """Create a reader for uncompressed pixels at byte `offset`, laid out like `keyframe`."""
    if offset + keyframe.nbytes > keyframe.parent.filehandle.size:
        raise RulekbError(_TRUNCATED_MESSAGE, str(path))
    plane_count, _, height, width, interleaved_count = keyframe.shaped
    dtype = np.dtype(keyframe.dtype).newbyteorder(keyframe.parent.byteorder)

    def read(window: Window) -> Array:
        # The file is mapped for each window, so that memory pages do not stay resident.
        mapped = np.memmap(
            path, dtype, "r", offset, (plane_count, height, width, interleaved_count)
        )
        values = np.moveaxis(mapped[:, *window.slices], 3, 1)
        return np.array(values, dtype.newbyteorder("="), order="C").reshape(-1, *window.shape)

    return read


class _SegmentReader:
    """Reads a page of strips or tiles. A cached block is one segment or several thin strips."""

    def __init__(self, path: Path, page: TiffPage | TiffFrame, keyframe: TiffPage) -> None:
        self.path = path
        self.cache_key = object()
        self.is_tiled = keyframe.is_tiled
        self.cache = tile_cache if self.is_tiled else strip_cache
        self.plane_count, _, self.height, self.width, self.interleaved_count = keyframe.shaped
        self.dtype = np.dtype(keyframe.dtype)
        self.fill_value = get_nodata_value(keyframe) or 0
        self.segment_height = keyframe.tilelength if self.is_tiled else keyframe.rowsperstrip
        self.segment_width = keyframe.tilewidth if self.is_tiled else self.width
        self.segments_down = -(-self.height // self.segment_height)
        self.segments_across = -(-self.width // self.segment_width)
        self.block_height = self.segment_height * max(1, _BLOCK_ROWS // self.segment_height)
        self.offsets, self.byte_counts = page.dataoffsets, page.databytecounts
        self.decode = create_segment_decoder(page, keyframe)
        self._check_layout(keyframe)

    def _check_layout(self, keyframe: TiffPage) -> None:
        """Raise if a block is too large to decode, or if the file lacks some of its segments."""
        block_rows = min(self.block_height, max(self.segment_height, self.height))
        pixel_bytes = self.plane_count * self.interleaved_count * self.dtype.itemsize
        check_decoded_size(
            block_rows * self.segment_width * pixel_bytes,
            f"{'tiles' if self.is_tiled else 'strips'} of "
            f"{self.segment_width}×{self.segment_height} pixels",
            self.path,
        )
        segment_count = self.plane_count * self.segments_down * self.segments_across
        if min(len(self.offsets), len(self.byte_counts)) < segment_count:
            raise RulekbError(
                f"declares {self.width}×{self.height} pixels, but contains only some of them",
                str(self.path),
            )
        has_too_few_bits = (
            keyframe.compression == COMPRESSION.NONE
            and all(self.byte_counts)
            and sum(self.byte_counts) * 8 < keyframe.size
        )
        data_end = np.add(self.offsets, self.byte_counts).max()
        if has_too_few_bits or data_end > keyframe.parent.filehandle.size:
            raise RulekbError(_TRUNCATED_MESSAGE, str(self.path))

    def read(self, window: Window) -> Array:
        values = np.empty((self.plane_count * self.interleaved_count, *window.shape), self.dtype)
        first_top = window.top - window.top % self.block_height
        first_left = window.left - window.left % self.segment_width
        for top in range(first_top, window.bottom, self.block_height):
            for left in range(first_left, window.right, self.segment_width):
                block = self.cache(
                    (self.cache_key, top, left), partial(self._decode_block, top, left)
                )
                block_window = Window(top, left, top + block.shape[1], left + block.shape[2])
                overlap = window.intersection(block_window)
                values[:, *overlap.slices_within(window)] = block[
                    :, *overlap.slices_within(block_window)
                ]
        return values

    def _decode_block(self, top: int, left: int) -> Array:
        height = min(self.block_height, self.height - top)
        width = min(self.segment_width, self.width - left)
        block = np.empty((self.plane_count, self.interleaved_count, height, width), self.dtype)
        with self.path.open("rb") as file:
            for plane in range(self.plane_count):
                for y in range(0, height, self.segment_height):
                    segment_row = plane * self.segments_down + (top + y) // self.segment_height
                    index = segment_row * self.segments_across + left // self.segment_width
                    target = block[plane, :, y : y + self.segment_height]
                    if not self.byte_counts[index]:  # A sparse file omits empty segments.
                        target[:] = self.fill_value
                        continue
                    file.seek(self.offsets[index])
                    row_count = self.segment_height if self.is_tiled else target.shape[1]
                    segment = self.decode(file.read(self.byte_counts[index]), index, row_count)
                    target[:] = np.moveaxis(segment[: target.shape[1], :width], 2, 0)
        return block.reshape(-1, height, width)
