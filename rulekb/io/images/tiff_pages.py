"""Building a `Raster` from the tags of one TIFF page."""

import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element, fromstring

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffPage

from rulekb import limits
from rulekb.errors import RulekbError
from rulekb.io.images.geometry import Geometry
from rulekb.io.images.georeferencing import GDAL_METADATA_TAG, read_geotiff_geometry
from rulekb.io.images.imagej_calibration import apply_calibration
from rulekb.io.images.instrument_metadata import METADATA_ERRORS, InstrumentMetadata
from rulekb.io.images.orientation import ORIENTATION_TAG, apply_orientation
from rulekb.io.images.raster import Raster, WindowReader, build_scaling
from rulekb.io.images.tiff_windows import get_nodata_value
from rulekb.model.pixels import Array, Window

_ALPHA_SAMPLES = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_COLOUR_MODELS = (
    PHOTOMETRIC.MINISWHITE,
    PHOTOMETRIC.MINISBLACK,
    PHOTOMETRIC.RGB,
    PHOTOMETRIC.PALETTE,
    PHOTOMETRIC.SEPARATED,
)
_MAX_LUT_STEP = 32
"""Consecutive entries of a display lookup table differ by less than this, unlike a palette's."""


def build_raster(path: Path, page: TiffPage, reader: WindowReader) -> Raster:
    """Build the raster for `page` of the file `path`, whose stored samples `reader` reads."""
    is_jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)
    decodes_to_rgb = is_jpeg and page.photometric == PHOTOMETRIC.YCBCR
    if not (page.photometric in _COLOUR_MODELS or decodes_to_rgb or page.samplesperpixel == 1):
        model = getattr(page.photometric, "name", page.photometric)
        raise RulekbError(f"has the unsupported colour model {model}; save it as grey or RGB", path)
    if page.dtype is None or page.imagedepth > 1:
        raise RulekbError("has an unsupported sample type or image depth", path)
    dtype = np.dtype(np.uint8) if page.dtype == bool else page.dtype
    bits = page.bitspersample
    white_level = 2**bits - 1 if dtype.kind == "u" and isinstance(bits, int) and bits < 16 else None
    has_alpha = bool(page.extrasamples) and page.extrasamples[-1] in _ALPHA_SAMPLES
    palette = _read_palette(page)
    tiff = page.parent
    is_lut = palette is not None and (tiff.is_imagej or tiff.is_ome) and _is_smooth(palette)
    # ImageJ sets MINISWHITE to mean an inverting lookup table, which only affects the display.
    is_inverted = page.photometric == PHOTOMETRIC.MINISWHITE and not tiff.is_imagej
    return Raster(
        name=str(path),
        shape=(page.imagelength, page.imagewidth),
        dtype=dtype,
        samples_per_pixel=(
            3 if page.photometric == PHOTOMETRIC.SEPARATED else page.samplesperpixel - has_alpha
        ),
        read_stored=convert_samples(page, reader),
        path=path,
        white_level=white_level if palette is None or is_lut else 255,
        has_alpha=has_alpha,
        palette=palette,
        nodata_value=get_nodata_value(page),
        is_windowed=page.is_final or math.prod(page.chunks) <= limits.UNCHECKED_PIXELS,
        palette_is_lut=is_lut,
        black_level=(
            2**bits - 1 if is_inverted and dtype.kind == "u" and not _is_fax(page) else None
        ),
        is_lossy=is_jpeg and bits == 8 and page.samplesperpixel in (1, 3),
    )


def convert_samples(page: TiffPage, reader: WindowReader) -> WindowReader:
    """Wrap `reader` so that it returns bits as bytes with 1 for white, and CMYK as RGB."""
    is_fax = _is_fax(page)
    is_cmyk = page.photometric == PHOTOMETRIC.SEPARATED
    bits = page.bitspersample

    def read(window: Window) -> Array:
        values = reader(window)
        values = values.view(np.uint8) if values.dtype == bool else values
        if is_fax:
            values[0] = 1 - values[0]
        if is_cmyk:
            maximum = np.float32(2**bits - 1 if values.dtype.kind == "u" else 1)
            rgb = (maximum - values[:3]) * (maximum - values[3]) / maximum
            values[:3] = rgb.round() if values.dtype.kind == "u" else rgb
        return values

    return read


def apply_metadata(raster: Raster, page: TiffPage, metadata: InstrumentMetadata) -> Raster:
    """Add the geometry, band names, calibration, info bar mask and orientation of `page`."""
    geometry = Geometry()
    with suppress(*METADATA_ERRORS):
        geometry = Geometry.from_resolution(*page.resolution, page.resolutionunit)
    raster = apply_calibration(metadata.apply_to(replace(raster, geometry=geometry)), page)
    if map_geometry := read_geotiff_geometry(page):
        raster = replace(raster, geometry=map_geometry)
    with suppress(*METADATA_ERRORS):
        raster = _apply_gdal_metadata(raster, fromstring(page.tags[GDAL_METADATA_TAG].value))
    if map_geometry:  # The transform refers to the stored rows and columns.
        return raster
    return apply_orientation(raster, page.tags.valueof(ORIENTATION_TAG))


def _apply_gdal_metadata(raster: Raster, metadata: Element) -> Raster:
    items = {(item.get("role"), item.get("sample")): item.text or "" for item in metadata}

    def list_items(role: str, default: str = "") -> list[str]:
        return [items.get((role, str(band)), default) for band in range(raster.samples_per_pixel)]

    names = list_items("description")
    colours = [colour.lower() for colour in list_items("colorinterp")]
    if {"red", "green", "blue"} <= set(colours):
        names = [
            name or colour.replace("undefined", "")
            for name, colour in zip(names, colours, strict=True)
        ]
    return replace(
        raster,
        scaling=build_scaling(
            factors=[float(factor) for factor in list_items("scale", "1")],
            offsets=[float(offset) for offset in list_items("offset", "0")],
        ),
        band_names=tuple(names) if any(names) else raster.band_names,
    )


def _read_palette(page: TiffPage) -> Array | None:
    if page.photometric != PHOTOMETRIC.PALETTE or page.colormap is None:
        return None
    colours = page.colormap >> 8 if page.colormap.max() > 255 else page.colormap
    return np.column_stack([*colours, np.full(colours.shape[1], 255)]).astype(np.uint8)


def _is_smooth(palette: Array) -> bool:
    # Tables such as HiLo highlight the first and last entries.
    steps = np.abs(np.diff(palette[1:-1].astype(int), axis=0)).max(1)
    return bool(steps.max() < _MAX_LUT_STEP and np.count_nonzero(steps) > 128)


def _is_fax(page: TiffPage) -> bool:
    """Return whether a set bit is black. tifffile tags boolean arrays alike, but means True."""
    is_bilevel = page.photometric == PHOTOMETRIC.MINISWHITE and page.bitspersample == 1
    return is_bilevel and not page.parent.is_shaped
