"""The pixel size, band names and info bar that microscopes and their software record."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from xml.etree.ElementTree import Element, ParseError

import numpy as np

from rulekb.io.images.info_bars import find_info_bar
from rulekb.io.images.raster import Raster
from rulekb.io.images.sidecars import find_sidecars
from rulekb.io.images.units import get_conversion_factor, normalise_unit, round_significant
from rulekb.model import PixelSize

if TYPE_CHECKING:
    from tifffile import TiffPage

METADATA_ERRORS = (ArithmeticError, AttributeError, LookupError, ParseError, TypeError, ValueError)
"""Raised by missing or malformed metadata, which is ignored because the pixels are still usable."""

_OLYMPUS_TAG = 33560
_ZEISS_TAG = 34118
_TESCAN_TAG = 50431
_PHENOM_TAG = 34683
_DIGITAL_MICROGRAPH_UNIT_TAGS = (65003, 65004)
_DIGITAL_MICROGRAPH_SCALE_TAGS = (65009, 65010)
_RESOLUTION_UNIT_CM = 3
_MAX_TEXT_FILE_BYTES = 2**16
_SECONDS_PER_UNIT = {"ms": 1e-3, "msec": 1e-3, "s": 1, "sec": 1, "min": 60, "h": 3600, "hr": 3600}


class InstrumentMetadata(NamedTuple):
    """`specimen_rows` is the number of rows above the info bar, if there may be one.

    Like the end of a slice, it counts from the bottom if it is negative.
    `frame_interval` is the time between time points in seconds. `has_unrecorded_bar` means
    that there may be an info bar which no field records, so that it must be found in the pixels.
    """

    pixel_size: PixelSize | None = None
    specimen_rows: int | None = None
    band_names: tuple[str, ...] = ()
    frame_interval: float | None = None
    has_unrecorded_bar: bool = False

    def apply_to(self, raster: Raster) -> Raster:
        """Return `raster` with this metadata, and with no data in its info bar."""
        geometry = replace(raster.geometry, frame_interval=self.frame_interval)
        raster = replace(
            raster,
            geometry=geometry.with_pixel_size(self.pixel_size) if self.pixel_size else geometry,
            band_names=self.band_names,
        )
        end = find_info_bar(raster) if self.has_unrecorded_bar else self.specimen_rows
        rows = len(range(raster.shape[0])[: end or None])
        if not 0.5 < rows / raster.shape[0] < 1:
            return raster
        return raster.apply_mask(
            lambda window: np.broadcast_to(
                np.arange(window.top, window.bottom)[:, None] < rows, (1, *window.shape)
            )
        )


def read_instrument_metadata(
    path: Path, page: TiffPage, ome_image: Element | None = None
) -> InstrumentMetadata:
    """Read the metadata of `page` in the file `path`, with the first reader that applies.

    `ome_image` is the page's `Image` element, if the file is an OME-TIFF.
    """
    if ome_image is not None:
        return _read_ome(ome_image)
    for read in _TAG_READERS:
        with suppress(*METADATA_ERRORS):
            if metadata := read(page):
                return metadata
    return read_text_sidecar(path)


def read_text_sidecar(path: Path) -> InstrumentMetadata:
    """Read the text file that Hitachi, JEOL and Tescan microscopes write next to an image."""
    if sidecar := find_sidecars(path).text:
        with suppress(OSError, *METADATA_ERRORS), sidecar.open("rb") as file:
            # The fields are ASCII, so dropping NUL bytes also makes UTF-16 files readable.
            text = file.read(_MAX_TEXT_FILE_BYTES).replace(b"\0", b"").decode("latin-1")
            return _parse_tescan(text) if sidecar.suffix == ".hdr" else _parse_hitachi_or_jeol(text)
    return InstrumentMetadata()


def _build_pixel_size(
    width: float, height: float, unit: str, height_unit: str = ""
) -> PixelSize | None:
    """Return None if the unit is no length or a side is implausible."""
    unit = normalise_unit(unit)
    height *= get_conversion_factor(normalise_unit(height_unit or unit), unit) or 0
    if unit in ("pixel", "pixels", "") or not (2**-31 < width < 2**31 and 2**-31 < height < 2**31):
        return None
    return PixelSize(round_significant(width, 12), round_significant(height, 12), unit)


def _build_pixel_size_from_metres(width: float | str, height: float | str) -> PixelSize | None:
    return _build_pixel_size(float(width) * 1e6, float(height) * 1e6, "µm")


def _add_section_spacing(
    size: PixelSize | None, spacing: float | str | None, unit: str
) -> PixelSize | None:
    """Return `size` with a section `spacing` that is given in `unit`, if that is valid."""
    with suppress(*METADATA_ERRORS):
        if size and spacing:
            factor = get_conversion_factor(normalise_unit(unit), size.unit) or 0
            if 0 < (distance := abs(float(spacing)) * factor) < 2**31:
                return replace(size, spacing=round_significant(distance, 12))
    return size


def _convert_to_seconds(duration: float | str | None, unit: str) -> float | None:
    with suppress(*METADATA_ERRORS):
        return float(duration or 0) * _SECONDS_PER_UNIT[unit] or None
    return None


def _get_tag_text(page: TiffPage, code: int) -> str:
    value = page.tags[code].value
    return value.decode("latin-1").rstrip("\0") if isinstance(value, bytes) else str(value)


def _read_ome(image: Element) -> InstrumentMetadata:
    names = tuple(channel.get("Name", "") for channel in image.iterfind("{*}Pixels/{*}Channel"))
    with suppress(*METADATA_ERRORS):
        fields = image.findall("{*}Pixels")[0].attrib
        size = _build_pixel_size(
            width=float(fields["PhysicalSizeX"]),
            height=float(fields["PhysicalSizeY"]),
            unit=fields.get("PhysicalSizeXUnit", "µm"),
            height_unit=fields.get("PhysicalSizeYUnit", "µm"),
        )
        return InstrumentMetadata(
            pixel_size=_add_section_spacing(
                size, fields.get("PhysicalSizeZ"), fields.get("PhysicalSizeZUnit", "µm")
            ),
            band_names=names,
            frame_interval=_convert_to_seconds(
                fields.get("TimeIncrement"), fields.get("TimeIncrementUnit", "s")
            ),
        )
    return InstrumentMetadata(band_names=names)


def _read_imagej(page: TiffPage) -> InstrumentMetadata | None:
    if not (fields := page.parent.imagej_metadata):
        return None
    unit = str(fields.get("unit", ""))
    size = None
    if unit != "inch":  # ImageJ uses inches for a printer's resolution.
        x_resolution, y_resolution = page.resolution
        scale = 1e4 if unit == "um" and page.resolutionunit == _RESOLUTION_UNIT_CM else 1
        size = _build_pixel_size(
            scale / x_resolution, scale / y_resolution, unit, fields.get("yunit", "")
        )
    # ImageJ omits a spacing of 1.
    spacing = fields.get(
        "spacing", int(fields.get("slices", 1) > 1 or page.parent.series[0].axes[0] == "I")
    )
    labels = fields.get("Labels", [])
    channel_count = fields.get("channels", 0)
    names = tuple(labels[:channel_count]) if 1 < channel_count == len(set(labels)) else ()
    # ImageJ's importers label planes with their position or file name, which is no band name.
    is_generated = any(re.search(r"^[czt]:\d|\.[a-z]\w{1,3}\b|\n", name) for name in names)
    return InstrumentMetadata(
        pixel_size=_add_section_spacing(size, spacing, fields.get("zunit", unit)),
        band_names=() if is_generated else names,
        frame_interval=_convert_to_seconds(fields.get("finterval"), fields.get("tunit", "s")),
    )


def _read_phenom(page: TiffPage) -> InstrumentMetadata:
    text = _get_tag_text(page, _PHENOM_TAG)
    unit, width = re.findall(r'<pixelWidth unit="(.+?)">(.+?)<', text)[0]
    return InstrumentMetadata(
        pixel_size=_build_pixel_size(float(width), float(width), unit),
        specimen_rows=page.imagelength - int(re.findall(r"<databarHeight>(\d+)", text)[0]),
    )


def _read_fei(page: TiffPage) -> InstrumentMetadata | None:
    if not (fields := page.parent.fei_metadata):
        return None
    scan = fields.get("Scan", {})
    bar_rows = int(fields.get("PrivateFei", {}).get("DatabarHeight") or 0)
    return InstrumentMetadata(
        _build_pixel_size_from_metres(scan.get("PixelWidth") or 0, scan.get("PixelHeight") or 0),
        int(fields.get("Image", {}).get("ResolutionY") or page.imagelength - bar_rows),
    )


def _read_zeiss(page: TiffPage) -> InstrumentMetadata:
    """`ap_pixel_size` is not used: it refers to the screen, not to the stored image."""
    fields = page.tags.valueof(_ZEISS_TAG) or page.parent.sem_metadata or {}
    _, length, unit = fields.get("ap_image_pixel_size") or fields["ap_width"]
    width = float(length) / (1 if "ap_image_pixel_size" in fields else page.imagewidth)
    return InstrumentMetadata(_build_pixel_size(width, width, unit), has_unrecorded_bar=True)


def _read_tescan(page: TiffPage) -> InstrumentMetadata:
    return _parse_tescan(_get_tag_text(page, _TESCAN_TAG))


def _parse_tescan(text: str) -> InstrumentMetadata:
    fields = dict(re.findall(r"(PixelSize[XY]|ImageStripSize)=([-+.\deE]+)", text))
    return InstrumentMetadata(
        pixel_size=_build_pixel_size_from_metres(fields["PixelSizeX"], fields["PixelSizeY"]),
        specimen_rows=-int(fields.get("ImageStripSize", 0)),
    )


def _read_digital_micrograph(page: TiffPage) -> InstrumentMetadata:
    width, height = (float(page.tags[code].value) for code in _DIGITAL_MICROGRAPH_SCALE_TAGS)
    units = (_get_tag_text(page, code) for code in _DIGITAL_MICROGRAPH_UNIT_TAGS)
    return InstrumentMetadata(_build_pixel_size(width, height, *units))


def _read_lsm(page: TiffPage) -> InstrumentMetadata:
    fields = page.parent.lsm_metadata or {}
    size = _build_pixel_size_from_metres(fields["VoxelSizeX"], fields["VoxelSizeY"])
    return InstrumentMetadata(
        pixel_size=_add_section_spacing(size, fields.get("VoxelSizeZ"), "m"),
        band_names=tuple((fields.get("ChannelColors") or {}).get("ColorNames", ())),
    )


def _read_metamorph(page: TiffPage) -> InstrumentMetadata | None:
    fields = page.parent.stk_metadata or {}
    if not fields["SpatialCalibration"]:
        return None
    unit = fields["CalibrationUnits"]
    size = _build_pixel_size(fields["XCalibration"], fields["YCalibration"], unit)
    return InstrumentMetadata(_add_section_spacing(size, fields["ZDistance"][0], "µm"))


def _read_olympus(page: TiffPage) -> InstrumentMetadata:
    fields = page.tags.valueof(_OLYMPUS_TAG) or page.parent.sis_metadata or {}
    return InstrumentMetadata(
        _build_pixel_size_from_metres(fields["pixelsizex"], fields["pixelsizey"])
    )


def _read_aperio(page: TiffPage) -> InstrumentMetadata:
    width = float(re.findall(r"\|MPP = ([\d.]+)", page.parent.pages.first.description)[0])
    return InstrumentMetadata(_build_pixel_size(width, width, "µm"))


# On another vendor's file, a reader returns None or raises one of METADATA_ERRORS.
_TAG_READERS: tuple[Callable[[TiffPage], InstrumentMetadata | None], ...] = (
    _read_imagej,
    _read_phenom,
    _read_fei,
    _read_zeiss,
    _read_tescan,
    _read_digital_micrograph,
    _read_lsm,
    _read_metamorph,
    _read_olympus,
    _read_aperio,
)


def _parse_hitachi_or_jeol(text: str) -> InstrumentMetadata:
    if hitachi_rows := re.search(r"^DataSize=\d+x(\d+)", text, re.M):
        width = float(re.findall(r"^PixelSize=([\d.]+)", text, re.M)[0])
        return InstrumentMetadata(_build_pixel_size(width, width, "nm"), int(hitachi_rows[1]))
    jeol_rows = int(re.findall(r"^\$CM_FULL_SIZE \d+ (\d+)", text, re.M)[0])
    bar_length, unit = re.findall(r"^\$\$SM_MICRON_MARKER ([\d.]+)(\w+)", text, re.M)[0]
    width = float(bar_length) / float(re.findall(r"^\$\$SM_MICRON_BAR (\d+)", text, re.M)[0])
    return InstrumentMetadata(_build_pixel_size(width, width, unit), jeol_rows)
