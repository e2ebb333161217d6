"""Decoding one segment, that is one strip or tile, of a TIFF page."""

import copy
import struct
from collections.abc import Callable
from functools import partial

import numpy as np
from tifffile import COMPRESSION, DATATYPE, TiffFrame, TiffPage

from rulekb.model.pixels import Array

SegmentDecoder = Callable[[bytes, int, int], Array]
"""Takes a segment's bytes, index and row count, and returns (rows, columns, samples per pixel)."""


def create_segment_decoder(page: TiffPage | TiffFrame, keyframe: TiffPage) -> SegmentDecoder:
    """Create a decoder for `page`, whose layout is that of `keyframe`."""
    layout = keyframe
    if keyframe.compression in (COMPRESSION.LZW, COMPRESSION.LERC):
        # These are decompressed below, so tifffile must treat the segments as uncompressed.
        layout = copy.copy(keyframe)
        vars(layout).pop("decode", None)
        vars(layout).pop("hash", None)
        layout.compression = COMPRESSION.NONE
        layout.fillorder = 1
    decode = partial(layout.decode, jpegtables=page.jpegtables, jpegheader=keyframe.jpegheader)
    columns = keyframe.tilewidth if keyframe.is_tiled else keyframe.imagewidth
    bits = keyframe.bitspersample
    pixel_bits = sum(bits) if isinstance(bits, tuple) else bits * keyframe.shaped[-1]

    def decode_segment(data: bytes, index: int, row_count: int) -> Array:
        if keyframe.compression == COMPRESSION.LZW:
            row_bytes = -(-columns * pixel_bits // 8)
            data = _decompress_lzw(data, row_bytes, row_count, keyframe.fillorder)
        elif keyframe.compression == COMPRESSION.LERC:
            data = _decompress_lerc(data)
        segment = decode(data, index)[0]
        assert segment is not None
        return np.asarray(segment[0])

    return decode_segment


def _decompress_lzw(data: bytes, row_bytes: int, row_count: int, fill_order: int) -> bytes:
    """Wrap `data` in a one-strip TIFF and decode that with libtiff.

    The LZW decoder of imagecodecs crashes the process on invalid codes; libtiff reports them.
    """
    import imagecodecs

    tags = {
        256: row_bytes,  # ImageWidth
        257: row_count,  # ImageLength
        258: 8,  # BitsPerSample
        259: COMPRESSION.LZW,  # Compression
        262: 1,  # PhotometricInterpretation
        266: fill_order,  # FillOrder
        273: 8,  # StripOffsets
        279: len(data),  # StripByteCounts
    }
    header = b"II*\0" + struct.pack("<I", 8 + len(data))
    entries = (struct.pack("<HHII", code, DATATYPE.LONG, 1, value) for code, value in tags.items())
    file = b"".join([header, data, struct.pack("<H", len(tags)), *entries, bytes(4)])
    return bytes(imagecodecs.tiff_decode(file).tobytes())


def _decompress_lerc(data: bytes) -> bytes:
    """Decode `data` and restore NaN, which LERC stores in a mask that tifffile discards."""
    import imagecodecs

    values, valid = imagecodecs.lerc_decode(data, masks=True)
    if valid is not None and values.dtype.kind == "f":
        values[~valid] = np.nan
    return bytes(values.tobytes())
