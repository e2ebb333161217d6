"""The scale of an image's values, and how it maps to the value range of a rule base.

Values of the type that the rules were learned on are used unchanged. Another type is converted if
the conversion is exact, or if its format declares a white level, as types of up to 15 bits do. If
the rules record no type, a sample of the values decides. An ambiguous scale is an error.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rulekb.errors import RulekbError
from rulekb.io.images.bands import BandSelection, extract_bands
from rulekb.io.images.options import Range
from rulekb.io.images.raster import Raster
from rulekb.io.images.units import round_significant
from rulekb.model import ImageSpec
from rulekb.model.pixels import Array
from rulekb.tiles import MAX_PARALLEL_FILES, map_parallel

_STANDARD_WHITE_LEVELS = (1, 255, 65535)
_BIT_DEPTH_MAXIMA = (255, 1023, 4095, 16383, 65535)
_OVERSHOOT_FACTOR = 1.25
"""Resampling and sharpening push some values this far past white."""
_STRETCHED_TYPE_SEPARATOR = "_to_"
"""The value type `uint16_to_65535` means 8-bit data stored as uint16 with white at 65535."""
_RESCALED_TYPE = re.compile(r"(\w+)_from_({0})_to_({0})".format(r"-?\d+(?:\.\d+)?(?:e[+-]\d+)?"))
"""The value type `float_from_0_to_4e-25` means that these values map to the ends of the range."""
_RESCALED_RANGE = (0, 100)
_MAX_MAGNITUDE = 1e12
"""Attributes square the values in single precision, which this and its reciprocal allow."""
_MAX_OFFSET_RATIO = 4096
"""A range that is this many times its length from 0 keeps half the bits of single precision."""


@dataclass(frozen=True)
class ValueStatistics:
    """What an image's format, or else a sample of its values, shows about their scale.

    The defaults describe an image that is 0 everywhere.

    Attributes:
        low: The 0.1th percentile, which excludes dead pixels.
        high: The 99.9th percentile, which excludes hot pixels.
        peak: The largest magnitude.
        is_declared: Whether the format declares the range, so that no sample was taken.
        is_integral: Whether all values are integers, whatever their dtype.
        stretched_white: The white level, if 8-bit data was stretched to 16 bits or to 0..1.
        upper_decile: The 90th percentile.
    """

    low: float = 0
    high: float = 0
    peak: float = 0
    is_declared: bool = False
    is_float: bool = False
    is_integral: bool = True
    stretched_white: int | None = None
    upper_decile: float = 0

    @classmethod
    def from_sample(cls, sample: Array) -> "ValueStatistics":
        if not sample.any():
            return cls()
        values = np.sort(sample, axis=None).astype(np.float64)
        tail_length = len(values) // 1000
        return cls(
            low=float(values[tail_length]),
            high=float(values[-1 - tail_length]),
            peak=float(max(-values[0], values[-1])),
            is_float=sample.dtype.kind == "f",
            is_integral=not (values % 1).any(),
            stretched_white=_detect_stretched_white(sample),
            upper_decile=float(values[len(values) * 9 // 10]),
        )

    @property
    def is_8_bit(self) -> bool:
        """Whether the data has at most 8 bits, whichever type it is stored in."""
        return bool(self.stretched_white) or (self.is_declared and self.high <= 255)

    @property
    def evident_white(self) -> float | None:
        """The white level, if it is unambiguous; that of a dim image with a bright spot is not."""
        if self.is_float:
            return 1 if self.lies_within(0, 1, _OVERSHOOT_FACTOR) else None
        fills_16_bits = self.upper_decile > 255 * _OVERSHOOT_FACTOR and 16383 < self.high <= 65535
        return 65535 if fills_16_bits and self.low >= 0 else None

    def fits_range(self, spec: ImageSpec) -> bool:
        """Return whether the values are neither too large nor too small for `spec`'s range."""
        slack = _OVERSHOOT_FACTOR if _has_standard_range(spec) and spec.high != 1 else 2
        return self.lies_within(spec.low, spec.high, slack) and not self.is_too_dim(
            spec.low, spec.high
        )

    def lies_within(self, low: float, high: float, slack: float) -> bool:
        """Return whether the percentiles lie in the range, scaled by `slack` from each end."""
        margin = (high - low) * (slack - 1)
        return low - margin <= self.low and self.high <= high + margin

    def is_too_dim(self, low: float, high: float) -> bool:
        """Return whether the values are so small for the range that they suggest another scale."""
        if (low, high) == (0, 255):
            return 0 < self.peak < 64
        if low == 0 and high in _BIT_DEPTH_MAXIMA:
            return 0 < self.peak < (high + 1) / 16
        return (low, high) != (0, 1) and 0 < self.peak < max(-low, high) / 128


def infer_source_range(raster: Raster, bands: BandSelection, spec: ImageSpec) -> Range:
    """Return the values in `bands` of `raster` that map to the ends of `spec`'s range."""
    rescaled = _RESCALED_TYPE.fullmatch(spec.value_type or "")
    if rescaled and rescaled[1] == raster.value_type:
        return float(rescaled[2]), float(rescaled[3])
    trained_type, _, stretched_white = (spec.value_type or "").partition(_STRETCHED_TYPE_SEPARATOR)
    uses_declared_white = raster.white_level not in (None, 255) and _has_standard_range(spec)
    if raster.value_type == re.sub(r"float\d+", "float", trained_type) and not uses_declared_white:
        return (0, int(stretched_white)) if stretched_white.isdigit() else (spec.low, spec.high)
    statistics = _get_statistics(raster, bands)
    if not rescaled and (source_range := _find_exact_range(statistics, spec)):
        return source_range
    if not trained_type and not statistics.is_declared:
        if statistics.fits_range(spec):
            return spec.low, spec.high
        if _has_standard_range(spec) and statistics.evident_white:
            return 0, statistics.evident_white
    raise RulekbError(_describe_ambiguous_scale(statistics, raster, spec), raster.name)


def should_ignore_scaling(raster: Raster, bands: BandSelection, spec: ImageSpec) -> bool:
    """Return whether rules without a value type refer to the numbers before `raster.scaling`."""
    if raster.scaling is None or spec.value_type:
        return False
    unscaled = _get_statistics(replace(raster, scaling=None, sibling_pages=()), bands)
    is_deep_integer_range = spec.low == 0 and spec.high in _BIT_DEPTH_MAXIMA[1:]
    return unscaled.fits_range(spec) and (
        is_deep_integer_range or not _get_statistics(raster, bands).fits_range(spec)
    )


def infer_training_scale(
    pages: Sequence[tuple[Raster, BandSelection]], requested_range: Range | None
) -> tuple[Range, str]:
    """Return the value range and value type to record in rules that are learned from `pages`."""
    page_statistics = map_parallel(lambda page: _get_statistics(*page), pages, MAX_PARALLEL_FILES)
    typed = [
        (statistics, raster.value_type)
        for statistics, (raster, _) in zip(page_statistics, pages, strict=True)
    ]
    # An image that is 0 everywhere fits any scale.
    typed = [entry for entry in typed if entry[0] != ValueStatistics()] or typed
    if deciding := [entry for entry in typed if requested_range or not entry[0].is_8_bit]:
        _, brightest_type = max(deciding, key=lambda entry: entry[0].high)
        low, high = requested_range or _find_common_range(page_statistics)
        if not _fits_single_precision(low, high):
            return _RESCALED_RANGE, f"{brightest_type}_from_{low:.15g}_to_{high:.15g}"
        return (low, high), brightest_type
    value_types = {
        f"{value_type}{_STRETCHED_TYPE_SEPARATOR}{statistics.stretched_white}"
        if statistics.stretched_white
        else "uint8"
        for statistics, value_type in typed
    }
    return (0, 255), value_types.pop() if len(value_types) == 1 else "uint8"


def _fits_single_precision(low: float, high: float) -> bool:
    magnitude = max(abs(low), abs(high))
    return (
        1 / _MAX_MAGNITUDE <= magnitude <= min(_MAX_MAGNITUDE, _MAX_OFFSET_RATIO * abs(high - low))
    )


def _has_standard_range(spec: ImageSpec) -> bool:
    return spec.low == 0 and spec.high in _STANDARD_WHITE_LEVELS


def _detect_stretched_white(sample: Array) -> int | None:
    """Return the white level if `sample` is 8-bit data stretched to 0..1 or to 16 bits."""
    is_float = sample.dtype.kind == "f"
    if sample.min() < 0 or sample.max() > (1 if is_float else 65535):
        return None
    if is_float:
        levels = sample.astype(np.float64) * 255
        # Values far below the first level, such as heights in metres, are all near level 0.
        return 1 if levels.max() > 0.5 and np.abs(levels - levels.round()).max() < 1e-3 else None
    step = np.gcd.reduce(sample, axis=None).item()
    return 65535 if step % 257 == 0 else 65280 if step % 256 == 0 else None


def _get_statistics(raster: Raster, bands: BandSelection) -> ValueStatistics:
    """The pages of a stack share a scale, so a dim page is sampled together with its siblings."""
    if (white_level := raster.white_level) and raster.scaling is None:
        return ValueStatistics(high=white_level, peak=white_level, is_declared=True)
    pages = raster.sibling_pages or (raster,)
    cache: dict[object, ValueStatistics] = pages[0].cache
    if bands not in cache:
        sample = np.concatenate([page.sample_pixels() for page in pages], axis=1)
        cache[bands] = ValueStatistics.from_sample(
            sample if bands == "grey" else extract_bands(sample, bands)
        )
    return cache[bands]


def _find_exact_range(statistics: ValueStatistics, spec: ImageSpec) -> Range | None:
    """Return the source range if the values convert to the range of `spec` without guessing."""
    rule_range = (spec.low, spec.high)
    if statistics.is_declared:
        declared_range = (0, statistics.high)
        return declared_range if _has_standard_range(spec) or rule_range == declared_range else None
    if _has_standard_range(spec) and statistics.stretched_white:
        return 0, statistics.stretched_white
    if not statistics.is_integral:
        return None
    if statistics.fits_range(spec) and statistics.peak <= max(-spec.low, spec.high):
        return rule_range
    fits_in_byte = statistics.low >= 0 and statistics.peak <= 255
    return (0, 255) if rule_range == (0, 1) and fits_in_byte else None


def _find_common_range(images: Sequence[ValueStatistics]) -> Range:
    """Return a range for all training `images`: 0..255 for 8-bit data, however it is stored."""
    deep_images = {image for image in images if not image.is_8_bit} - {ValueStatistics()}
    if not deep_images:
        return 0, 255
    low = min(image.low for image in deep_images)
    high = max(image.high for image in deep_images)
    if all(image.is_declared for image in deep_images):
        return (0, high) if len(set(images)) == 1 else (0, 65535)
    if low >= 1 - _OVERSHOOT_FACTOR and 0.1 < high <= 1:
        return 0, 1
    if low >= 0 and (all(image.is_integral for image in deep_images) or 64 < high <= 255):
        maximum = next((maximum for maximum in _BIT_DEPTH_MAXIMA if high <= maximum), None)
        if maximum and not any(image.is_too_dim(0, maximum) for image in deep_images):
            return 0, maximum
    # No bit depth suits physical measurements or images of very different brightness, so the range
    # is rounded outwards to two significant digits of its length.
    low = min(low, 0) if low < high / 2 else low
    step = 10.0 ** (math.floor(math.log10(high - low or abs(high) or 1)) - 1)
    return (
        round_significant(math.floor(low / step) * step, 12),
        round_significant((math.floor(high / step) + 1) * step, 12),
    )


def _describe_ambiguous_scale(statistics: ValueStatistics, raster: Raster, spec: ImageSpec) -> str:
    low, high = statistics.low, statistics.high
    if low >= 0 and (statistics.is_integral or high > 16):
        bits = max(8, (int(high).bit_length() + 1) // 2 * 2)
        example = f"`range=(0, {2**bits - 1})` for {bits} bits"
    elif low >= 0 and high <= 1:
        example = "`range=(0, 1)` if 1 is white"
    else:
        example = f"`range=({low:.3g}, {high:.3g})` to stretch them"
    rule_type = f" of type {spec.value_type}" if spec.value_type else ""
    return (
        f"has {raster.value_type} values from {low:g} to {high:g}, but the rules are for "
        f"{spec.low:g} to {spec.high:g}{rule_type}, and its scale cannot be inferred. "
        "Specify the values that correspond to the ends of that range: "
        f"{example}, or `range=({spec.low:g}, {spec.high:g})` to use them unchanged"
    )
