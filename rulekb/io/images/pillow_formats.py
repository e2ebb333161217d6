"""The formats that Pillow opens and that are decoded whole: PNG, JPEG, WebP, BMP, GIF and PNM."""

import struct
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, UnidentifiedImageError
from PIL.ImageFile import ImageFile

from rulekb.errors import RulekbError
from rulekb.io.images.block_caches import strip_cache
from rulekb.io.images.decoding import check_decoded_size
from rulekb.io.images.geometry import RESOLUTION_UNIT_INCH, Geometry
from rulekb.io.images.instrument_metadata import read_text_sidecar
from rulekb.io.images.orientation import ORIENTATION_TAG, apply_orientation
from rulekb.io.images.raster import Raster
from rulekb.model.pixels import Array

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "WEBP")
_BINARY_PNM_SIGNATURES = (b"P5", b"P6")
_PNG_BIT_DEPTH_OFFSET = 24  # The colour type follows in the next byte.
_pixel_limit_lock = threading.Lock()


def open_pillow_page(path: Path, header: bytes) -> Raster:
    """Open the only page of the file `path`, whose first 32 bytes are `header`."""
    with _open_image(path) as image:
        # A phone's JPEG (MPO) has further frames too, but those are depth maps and previews.
        if image.format != "MPO" and getattr(image, "is_animated", False):
            raise RulekbError("is an animation; save its frames as the pages of a TIFF", path)
        orientation = None
        with suppress(SyntaxError, struct.error):  # Viewers ignore malformed EXIF too.
            # The base class's method is used because PNG's override decodes all the pixels.
            orientation = Image.Image.getexif(image).get(ORIENTATION_TAG)
        raster = read_text_sidecar(path).apply_to(_build_raster(path, header, image))
        return apply_orientation(raster, orientation)


def _open_image(path: Path) -> ImageFile:
    """Open `path` without Pillow's pixel limit, which is too low for large phone photographs.

    Our own limits apply instead. Pillow's is global, so it is lifted only to read the header.
    """
    with _pixel_limit_lock:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return Image.open(path, formats=_FORMATS)
        except UnidentifiedImageError:
            message = (
                "is not a PNG, JPEG, JPEG 2000, WebP, BMP, GIF, PNM or TIFF image, "
                "or has a bad header"
            )
            raise RulekbError(message if path.stat().st_size else "is empty", path) from None
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _build_raster(path: Path, header: bytes, image: ImageFile) -> Raster:
    mode, dtype = _get_decoded_format(header, image)
    byte_count = image.width * image.height * len(mode) * np.dtype(dtype).itemsize
    check_decoded_size(byte_count, f"{image.width}×{image.height} pixels", path)
    cache_key = object()
    decode = partial(_decode_image, path, header, mode, dtype)
    white_level = 1 if mode == "1" else 255 if dtype == "uint8" else None
    if header.startswith(_BINARY_PNM_SIGNATURES) and _get_pnm_max_value(image) < 2**15:
        white_level = _get_pnm_max_value(image)
    dpi = image.info.get("dpi") or (0, 0)
    return Raster(
        name=str(path),
        shape=(image.height, image.width),
        dtype=np.dtype(dtype),
        samples_per_pixel=len(mode.rstrip("A")),
        read_stored=lambda window: strip_cache(cache_key, decode)[:, *window.slices],
        path=path,
        white_level=_get_low_depth_png_max_value(header, image) or white_level,
        has_alpha=mode.endswith("A"),
        palette=_read_palette(image) if mode == "P" else None,
        is_lossy=image.format in ("JPEG", "MPO") or header[8:16] == b"WEBPVP8 ",
        geometry=Geometry.from_resolution(dpi[0], dpi[1], RESOLUTION_UNIT_INCH),
    )


def _get_decoded_format(header: bytes, image: ImageFile) -> tuple[str, str]:
    """Return the mode to decode to, with one letter per sample as in Pillow, and the dtype."""
    alpha = "A" if image.has_transparency_data else ""
    if image.format == "PNG" and header[_PNG_BIT_DEPTH_OFFSET] == 16:
        return ("RGB" if header[_PNG_BIT_DEPTH_OFFSET + 1] & 2 else "L") + alpha, "uint16"
    if header.startswith(_BINARY_PNM_SIGNATURES) or image.mode == "I":
        dtype = "uint8" if _get_pnm_max_value(image) < 256 else "uint16"
        return "RGB" if image.mode == "RGB" else "L", dtype
    if image.mode == "F":
        return "L", "float32"
    if image.mode == "P" or (image.mode == "1" and not alpha):
        return image.mode, "uint8"
    return ("L" if image.mode in ("1", "L", "LA") else "RGB") + alpha, "uint8"


def _get_low_depth_png_max_value(header: bytes, image: ImageFile) -> int | None:
    """Return the largest value of a grey PNG with 2 or 4 bits, which Pillow stretches to 8."""
    is_low_depth = image.format == "PNG" and image.mode == "L" and header[_PNG_BIT_DEPTH_OFFSET] < 8
    return 2 ** header[_PNG_BIT_DEPTH_OFFSET] - 1 if is_low_depth else None


def _get_pnm_max_value(image: ImageFile) -> int:
    decoder_arguments = image.tile[0].args
    if isinstance(decoder_arguments, tuple):
        return int(decoder_arguments[-1])
    return 65535 if image.mode == "I" else 255


def _read_palette(image: ImageFile) -> Array:
    """Return the palette as (256, 4) RGBA, without decoding the pixels of `image`."""
    assert image.palette is not None
    swatches = Image.frombytes("P", (256, 1), bytes(range(256)))
    swatches.putpalette(image.palette.palette, image.palette.rawmode or image.palette.mode)
    swatches.info = image.info
    return np.asarray(swatches.convert("RGBA")).reshape(256, 4)


def _decode_image(path: Path, header: bytes, mode: str, dtype: str) -> Array:
    """Decode the whole file to (samples per pixel, height, width)."""
    with _open_image(path) as image:
        if dtype == "uint16" and image.format == "PNG":  # Pillow reduces colour to 8 bits.
            import imagecodecs

            values = imagecodecs.png_decode(path.read_bytes())
        elif header.startswith(_BINARY_PNM_SIGNATURES):  # Pillow stretches a mask's numbers.
            shape = image.height, image.width, len(mode)
            stored_dtype = np.dtype(dtype).newbyteorder(">")
            values = np.memmap(path, stored_dtype, "r", image.tile[0].offset, shape).astype(dtype)
        else:
            values = np.asarray(image if image.mode in (mode, "I", "F") else image.convert(mode))
        if max_value := _get_low_depth_png_max_value(header, image):
            values = values // (255 // max_value)
    # Pillow returns a set bit as a boolean whose byte is 255, not 1.
    values = values != 0 if mode == "1" else values
    return np.ascontiguousarray(np.moveaxis(np.atleast_3d(values), 2, 0), dtype)
