"""Matching the bands of an image to those of a rule base."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np

from rulekb.errors import OptionError, RulekbError
from rulekb.io.images.options import Bands
from rulekb.io.images.raster import Raster
from rulekb.model import ImageSpec
from rulekb.model.pixels import Array

BandSelection = tuple[int, ...] | Literal["grey"]
"""Band numbers counted from 1, or `"grey"` for the luminance of red, green and blue."""

_LUMA_WEIGHTS = (0.299, 0.587, 0.114)
_GREY_TOLERANCE = 4 / 255
"""How far lossy compression moves the bands of a grey image apart, relative to its maximum."""
_NUMBERED_BAND_NAME = re.compile(r"(?:channel|ch|c|band|layer)?[\W_]*(?:0:)?(\d+)", re.IGNORECASE)


def infer_band_names(rasters: Sequence[Raster], requested: Bands | None) -> tuple[str, ...]:
    """Return the band names for rules that are learned from `rasters`.

    These are the files' names for the `requested` bands if they agree, and else default names.
    """
    if requested:
        band_count = _count_bands(requested)
    elif all(map(_is_grey, rasters)):
        band_count = 1
    else:
        band_count = max(raster.band_count for raster in rasters)
    candidates = []
    for raster in filter(_has_descriptive_names, rasters):
        if not requested:
            candidates.append(_get_band_names(raster))
        elif (selection := _resolve_bands(raster, requested)) != "grey":
            candidates.append(tuple(_get_band_names(raster)[number - 1] for number in selection))
    # Several bands may differ in order or name between pages; select_bands handles that later.
    may_differ = not requested and band_count > 1
    is_consistent = may_differ or len({_normalise_names(names) for names in candidates}) == 1
    names = max(candidates, key=len, default=())
    if is_consistent and len(set(_normalise_names(names))) == band_count:
        return names
    return _get_default_names(band_count)


def select_bands(
    raster: Raster, spec: ImageSpec, requested: Bands | None, is_training: bool
) -> BandSelection:
    """Return the bands of `raster` that correspond to those of `spec`, or raise.

    In order of precedence, these are the `requested` bands, those with the names in `spec`,
    those that were chosen when the rules were learned, and all bands in the file's order.
    """
    band_count = len(spec.bands)
    if requested:
        return _resolve_bands(raster, requested, band_count)
    if _matches_by_name(raster, spec):
        return _resolve_bands(raster, spec.bands, band_count)
    if numbers := _match_partial_names(raster, spec):
        return numbers
    has_default_names = spec.bands == _get_default_names(band_count)
    if spec.value_type and not has_default_names and _has_descriptive_names(raster):
        raise RulekbError(
            f"has the bands {', '.join(_get_band_names(raster))}, but the rules are for "
            f"{', '.join(spec.bands)}; {_suggest_bands_option(band_count)}",
            raster.name,
        )
    if raster.band_count == band_count == 1:
        return (1,)
    if spec.chosen == ("grey",):
        return _resolve_bands(raster, "grey", band_count)
    numbers = _get_band_numbers(
        raster, [int(band) if band.isdecimal() else band for band in spec.chosen]
    )
    if numbers and min(numbers) > 0:
        if max(numbers) > raster.band_count:
            raise RulekbError(
                f"{_describe_band_count(raster)}, but the rules were learned with "
                f"`bands={numbers}`; {_suggest_bands_option(band_count)}",
                raster.name,
            )
        return _resolve_bands(raster, numbers, band_count)
    if is_training and (raster.band_count, band_count) == (1, 3) and has_default_names:
        return 1, 1, 1  # A grey image among colour images.
    if is_training and band_count not in (1, raster.band_count):
        raise RulekbError(
            f"{_describe_band_count(raster)}, but other images have {band_count}", raster.name
        )
    return _select_in_file_order(raster, band_count)


def extract_bands(values: Array, selection: BandSelection) -> Array:
    """Return the `selection` from `values`, whose first axis holds the bands."""
    if selection == "grey":
        red, green, blue = _LUMA_WEIGHTS
        grey: Array = red * values[:1] + green * values[1:2] + blue * values[2:]
        return (grey if values.dtype.kind == "f" else grey.round()).astype(values.dtype)
    is_identity = selection == tuple(range(1, len(values) + 1))
    return values if is_identity else values[np.subtract(selection, 1)]


def _matches_by_name(raster: Raster, spec: ImageSpec) -> bool:
    """Return whether each band name of `spec` identifies exactly one band of `raster`."""
    # Rules without a value type use the default names for any bands, in the file's order.
    if not spec.value_type and spec.bands == _get_default_names(len(spec.bands)):
        return False
    names = _normalise_names(_get_band_names(raster))
    is_photograph = raster.white_level == 255 and not (names or raster.geometry.geotiff_tags)
    if is_photograph and spec.value_type and not spec.chosen:
        names = _get_default_names(raster.band_count)
    return all(names.count(name) == 1 for name in _normalise_names(spec.bands))


def _match_partial_names(raster: Raster, spec: ImageSpec) -> tuple[int, ...]:
    """Match the bands by name, and pair the rest in order if one side has no name for them.

    Returns no numbers unless that pairs all bands, and at least one by a name in the file.
    """
    numbers = _get_band_numbers(raster, spec.bands)
    named = {number for number, name in enumerate(raster.band_names, 1) if name}
    unmatched = [number for number in range(1, raster.band_count + 1) if number not in numbers]
    missing = [name for name, number in zip(spec.bands, numbers, strict=True) if not number]
    is_compatible = len(missing) == len(unmatched) and all(
        number not in named or _NUMBERED_BAND_NAME.fullmatch(name)
        for name, number in zip(missing, unmatched, strict=True)
    )
    if not (spec.value_type and is_compatible and named & set(numbers)):
        return ()
    return tuple(number or unmatched.pop(0) for number in numbers)


def _resolve_bands(
    raster: Raster, bands: Bands, expected_count: int | None = None
) -> BandSelection:
    """Convert `bands` to a selection. Raise if `raster` lacks one or their count is wrong."""
    if expected_count and expected_count != _count_bands(bands):
        raise OptionError(
            f"`bands` lists {_count_bands(bands)} band(s), but the rules are for {expected_count}"
        )
    if bands == "grey":
        if raster.band_count not in (1, 3):
            raise RulekbError(
                f'{_describe_band_count(raster)}, but `bands="grey"` requires red, green and blue',
                raster.name,
            )
        return "grey" if raster.band_count == 3 else (1,)
    numbers = _get_band_numbers(raster, bands)
    if not all(1 <= number <= raster.band_count for number in numbers):
        names = (
            f" or the names {', '.join(_get_band_names(raster))}" if any(raster.band_names) else ""
        )
        raise RulekbError(
            f"{_describe_band_count(raster)}, so `bands` accepts numbers from 1 to "
            f"{raster.band_count}{names}, not {', '.join(map(str, bands))}",
            raster.name,
        )
    return numbers


def _get_band_numbers(raster: Raster, bands: Sequence[int | str]) -> tuple[int, ...]:
    """Replace each name in `bands` by its number, or by 0 if `raster` has no such band."""
    names = _get_band_names(raster) or _get_default_names(raster.band_count)
    numbers = {name: number for number, name in enumerate(_normalise_names(names), 1)}
    return tuple(
        numbers.get(_normalise_name(band), 0) if isinstance(band, str) else band for band in bands
    )


def _select_in_file_order(raster: Raster, band_count: int) -> BandSelection:
    if raster.band_count == band_count:
        return tuple(range(1, band_count + 1))
    if band_count == 1 and _is_grey(raster):
        return (2,)
    message = f"{_describe_band_count(raster)}, but the rules are for {band_count}"
    if (raster.band_count, band_count) == (3, 1):
        message = 'is in colour, but the rules are for grey; `bands="grey"` uses its luminance'
    elif (raster.band_count, band_count) == (1, 3):
        message = "is grey, but the rules are for colour; `bands=(1, 1, 1)` repeats its band"
    elif raster.band_count > band_count:
        message += f"; {_suggest_bands_option(band_count)}"
    raise RulekbError(message, raster.name)


def _is_grey(raster: Raster) -> bool:
    """Return whether `raster` has one band, or three that differ in at most 0.1% of pixels."""
    if raster.band_count != 3:
        return raster.band_count == 1
    if "is_grey" not in raster.cache:
        sample = raster.sample_pixels().astype(np.float32)
        is_coloured = np.ptp(sample, axis=0) > _GREY_TOLERANCE * np.abs(sample).max(initial=0)
        raster.cache["is_grey"] = np.count_nonzero(is_coloured) <= is_coloured.size / 1000
    return bool(raster.cache["is_grey"])


def _has_descriptive_names(raster: Raster) -> bool:
    """Return whether the bands have distinct names that do more than number them."""
    names = _get_band_names(raster)
    numbers = [int(match[1]) for match in map(_NUMBERED_BAND_NAME.fullmatch, names) if match]
    is_numbering = numbers in ([*range(raster.band_count)], [*range(1, raster.band_count + 1)])
    are_distinct = len(set(_normalise_names(names)) - {""}) == len(names) == raster.band_count
    return are_distinct and not is_numbering


def _get_band_names(raster: Raster) -> tuple[str, ...]:
    """Return the file's band names with `bandN` for unnamed bands, or none if it names no band."""
    names = raster.band_names if any(raster.band_names) else ()
    return tuple(name or f"band{number}" for number, name in enumerate(names, 1))


def _count_bands(bands: Bands) -> int:
    return 1 if bands == "grey" else len(bands)


def _get_default_names(band_count: int) -> tuple[str, ...]:
    names = {1: ("grey",), 3: ("red", "green", "blue")}.get(band_count)
    return names or tuple(f"band{index + 1}" for index in range(band_count))


def _normalise_name(name: str) -> str:
    return "".join(name.casefold().split())


def _normalise_names(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(map(_normalise_name, names))


def _describe_band_count(raster: Raster) -> str:
    return f"has {raster.band_count} band{'s' * (raster.band_count > 1)}"


def _suggest_bands_option(band_count: int) -> str:
    return f"select the bands to use, such as `bands={tuple(range(1, band_count + 1))}`"
