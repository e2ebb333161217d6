"""Converting a page to the bands, value range and pixel size that a rule base expects."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rulekb import limits
from rulekb.errors import RulekbError
from rulekb.io.images.bands import BandSelection, extract_bands, infer_band_names, select_bands
from rulekb.io.images.clipping import ClippedPixels, create_clip_reader
from rulekb.io.images.geometry import Geometry
from rulekb.io.images.options import DEFAULT_READ_OPTIONS, Range, Reading
from rulekb.io.images.raster import Raster
from rulekb.io.images.sources import resolve_geometry
from rulekb.io.images.units import (
    DEGREE,
    format_pixel_size,
    get_conversion_factor,
    round_significant,
)
from rulekb.io.images.value_ranges import (
    infer_source_range,
    infer_training_scale,
    should_ignore_scaling,
)
from rulekb.model import ImageSpec, PixelSize, RuleBase
from rulekb.model.pixels import Array, Pixels, Scale, Window
from rulekb.model.rescaling import ResampledPixels, RescaledImage
from rulekb.model.rulebase import PIXEL_UNIT
from rulekb.model.stacks import Section, Stack

_PIXEL_SIZE_TOLERANCE = 0.1
"""Up to this relative difference in pixel size, rules are more accurate without resampling."""


@dataclass(frozen=True)
class _ConvertedPixels:
    """The selected `bands` of a raster, with `source_range` mapped to `target_range`."""

    raster: Raster
    bands: BandSelection
    source_range: Range
    target_range: Range
    geometry: Geometry

    @property
    def shape(self) -> tuple[int, int]:
        return self.raster.shape

    def read(self, window: Window) -> Array:
        values, nodata_mask = self.raster.read(window)
        values = extract_bands(values, self.bands)
        if self.source_range != self.target_range:
            start, end = self.source_range
            low, high = self.target_range
            values = (values - np.float64(start)) * (high - low) / (end - start) + low
            if high == 255 and self.raster.dtype.kind == "f":
                # Floats only approximate multiples of 1/255; rounding restores exact 8-bit values.
                values = np.round(values * 1024) / 1024
        if nodata_mask is None and values.dtype in (np.uint8, np.uint16):
            return np.ascontiguousarray(values)
        with np.errstate(over="ignore"):  # The no-data value may be the lowest float64.
            values = values.astype(np.float32, order="C")
        if nodata_mask is not None:
            values[:, nodata_mask] = np.nan
        return values


def preprocess_page(
    raster: Raster,
    spec: ImageSpec,
    reading: Reading = DEFAULT_READ_OPTIONS,
    is_training: bool = False,
) -> Pixels:
    """Return `raster` in the bands and value range of `spec`, with its shape unchanged.

    `is_training` means that `spec` was inferred from this page, among others.

    If the pixel size differs from that of `spec`, the result is a `RescaledImage`. It is one
    with `reading.within` too: its source pixels have no data outside the clip mask, while its
    scaled pixels, which the rules read, are complete.
    """
    if volume := raster.volume:
        stack = Stack(
            lambda z: _convert_page(volume.pages[z], spec, reading, is_training),
            len(volume.pages),
            _compute_section_stride(resolve_geometry(raster, reading), spec.pixel_size),
        )
        stack = volume.stacks.setdefault((spec, reading, is_training), stack)
        scaled: Pixels = stack.get_section(raster.plane[0])
    else:
        scaled = _convert_page(raster, spec, reading, is_training)
    unscaled = _unwrap_pixels(scaled)
    if read_clip_mask := create_clip_reader(raster, reading.within):
        no_data = np.full((len(spec.bands), 1, 1), np.nan, np.float32)
        return RescaledImage(ClippedPixels(unscaled, read_clip_mask, no_data), scaled)
    return scaled if scaled.shape == raster.shape else RescaledImage(unscaled, scaled)


def get_measurement_scale(rulebase: RuleBase, image: Pixels) -> Scale:
    """Return the scale at which the region rules of `rulebase` measure a preprocessed `image`.

    Lengths are in the unit of the region rules, which may be pixels of the rules' size.
    """
    unscaled = _unwrap_pixels(image)
    assert rulebase.image
    scaled = image.scaled_pixels if isinstance(image, RescaledImage) else image
    zoom = tuple(np.divide(scaled.shape, unscaled.shape))
    unit = rulebase.regions.unit if rulebase.regions else PIXEL_UNIT
    if unit == PIXEL_UNIT:
        return Scale(unit, lambda *coordinates: zoom, math.prod(zoom))
    geometry = unscaled.geometry
    if geometry.pixel_size is None and rulebase.image.pixel_size:
        geometry = Geometry().with_pixel_size(rulebase.image.pixel_size)
    if (factor := get_conversion_factor(geometry.length_unit, unit)) is None:
        raise RulekbError(
            f"has no pixel size in {unit}, the unit of the region rules; specify `pixel_size`",
            unscaled.raster.name,
        )
    return Scale(
        unit,
        lambda *coordinates: [factor * side for side in geometry.compute_spacing(*coordinates)],
        math.prod(zoom),
    )


def get_image_name(image: Pixels) -> str:
    """Return the name of a preprocessed `image` for messages."""
    return _unwrap_pixels(image).raster.name


def infer_image_spec(
    rasters: Sequence[Raster],
    reading: Reading = DEFAULT_READ_OPTIONS,
    previous_rulebase: RuleBase | None = None,
) -> ImageSpec:
    """Return the bands, value range and pixel size for rules that are learned from `rasters`.

    The band selection of `previous_rulebase` still applies, and so do the bands and pixel size
    that its locked rules were written for.
    """
    for raster in rasters:
        raster.check_compression_ratio()
    previous = (previous_rulebase and previous_rulebase.image) or ImageSpec()
    has_locked_rules = (
        previous_rulebase
        and previous_rulebase.image
        and any(rule.locked for rule in previous_rulebase.rules)
    )
    spec = ImageSpec(
        infer_band_names(rasters, reading.bands),
        chosen=("grey",) if reading.bands == "grey" else tuple(map(str, reading.bands or ())),
        value_type="uint8",
    )
    has_same_bands = set(previous.bands) == set(spec.bands) or (
        has_locked_rules and len(previous.bands) == len(spec.bands)
    )
    if not spec.chosen and (previous.chosen or has_same_bands):
        spec = replace(spec, bands=previous.bands, chosen=previous.chosen)
    pages = [
        (raster, select_bands(raster, spec, reading.bands, is_training=True)) for raster in rasters
    ]
    (low, high), value_type = infer_training_scale(pages, reading.range)
    sizes = [size for raster in rasters if (size := _compute_ground_pixel_size(raster, reading))]
    sizes.sort(key=lambda size: size.width * (get_conversion_factor(size.unit, "m") or 1))
    keeps_size = not sizes or (has_locked_rules and previous.pixel_size)
    pixel_size = previous.pixel_size if keeps_size else sizes[len(sizes) // 2]
    return replace(spec, low=low, high=high, value_type=value_type, pixel_size=pixel_size)


def _convert_page(raster: Raster, spec: ImageSpec, reading: Reading, is_training: bool) -> Pixels:
    """Return `raster` in the bands, value range and pixel size of `spec`."""
    raster.check_compression_ratio()
    if raster.palette_is_lut and len(spec.bands) == 3 and not spec.value_type:
        # Colour rules without a value type refer to the displayed colours.
        raster = replace(raster, palette_is_lut=False, white_level=255)
    bands = select_bands(raster, spec, reading.bands, is_training)
    is_learned_uncalibrated = raster.is_calibrated and spec.value_type == raster.dtype.name
    if is_learned_uncalibrated or should_ignore_scaling(raster, bands, spec):
        raster = replace(raster, scaling=None, sibling_pages=())
    pixels = _ConvertedPixels(
        raster,
        bands,
        source_range=reading.range or infer_source_range(raster, bands, spec),
        target_range=(spec.low, spec.high),
        geometry=resolve_geometry(raster, reading),
    )
    shape = _compute_scaled_shape(raster, spec.pixel_size, reading)
    return pixels if shape == raster.shape else ResampledPixels(pixels, shape)


def _unwrap_pixels(image: Pixels) -> _ConvertedPixels:
    """Return the page that underlies any resampling, clipping and stacking."""
    match image:
        case RescaledImage(inner) | Section(inner) | ResampledPixels(inner) | ClippedPixels(inner):
            return _unwrap_pixels(inner)
    assert isinstance(image, _ConvertedPixels)
    return image


def _compute_section_stride(geometry: Geometry, target: PixelSize | None) -> float:
    """Return the file's sections per section of the rules, or 1 if either spacing is unknown."""
    if not (target and target.spacing and geometry.section_spacing):
        return 1
    factor = get_conversion_factor(target.unit, geometry.unit) or 0
    return round(target.spacing * factor / geometry.section_spacing, 6) or 1


def _compute_ground_pixel_size(
    raster: Raster, reading: Reading, target_unit: str = DEGREE
) -> PixelSize | None:
    """Return the pixel size at the centre of `raster`, or None if it is unknown.

    The size is corrected for latitude, unless both the page and `target_unit` are in degrees.
    """
    geometry = resolve_geometry(raster, reading)
    if geometry.pixel_size is None:
        return None
    width, height = geometry.pixel_size
    if geometry.varies_with_latitude and not geometry.unit == target_unit == DEGREE:
        factor = abs(math.cos(geometry.compute_latitude(raster.shape[1] / 2, raster.shape[0] / 2)))
        width *= factor
        height *= 1 if geometry.unit == DEGREE else factor
    spacing = geometry.section_spacing
    return PixelSize(
        round_significant(width, 6),
        round_significant(height, 6),
        geometry.unit,
        round_significant(spacing, 6) if raster.volume and spacing else None,
    )


def _compute_scaled_shape(
    raster: Raster, target: PixelSize | None, reading: Reading
) -> tuple[int, int]:
    """Return the shape of `raster` at the `target` pixel size, if both sizes are known."""
    size = target and _compute_ground_pixel_size(raster, reading, target.unit)
    if not (target and size and (factor := get_conversion_factor(size.unit, target.unit))):
        return raster.shape
    zoom_y = size.height * factor / target.height
    zoom_x = size.width * factor / target.width
    if round(max(abs(zoom_y - 1), abs(zoom_x - 1)), 4) <= _PIXEL_SIZE_TOLERANCE:
        return raster.shape
    if (
        min(zoom_y, zoom_x) <= 0
        or round(max(zoom_y, zoom_x, 1 / zoom_y, 1 / zoom_x), 3) > limits.MAX_ZOOM
    ):
        raise RulekbError(
            f"has a pixel size of {format_pixel_size(size)}, but the rules are for "
            f"{format_pixel_size(target)}; they differ by more than a factor of {limits.MAX_ZOOM}. "
            "If the file's metadata is wrong, specify the true `pixel_size`",
            raster.name,
        )
    return max(1, round(raster.shape[0] * zoom_y)), max(1, round(raster.shape[1] * zoom_x))
