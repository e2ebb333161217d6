"""Units of length, and pixel sizes as text."""

import math
import re

from rulekb.errors import OptionError
from rulekb.model import PixelSize

DEGREE = "degree"
_METRES_PER_UNIT = {
    "pm": 1e-12,
    "Å": 1e-10,
    "nm": 1e-9,
    "µm": 1e-6,
    "mm": 1e-3,
    "cm": 1e-2,
    "m": 1.0,
    "km": 1e3,
    "in": 0.0254,
    "ft": 0.3048,
    "US ft": 1200 / 3937,
    DEGREE: 111_319.49,  # Measured along the equator.
}
_UNIT_PATTERNS = {
    "µm": r"[uµμ]m|micron|micro(?:meter|metre)",
    "nm": r"nm|nano(?:meter|metre)",
    "mm": r"mm|milli(?:meter|metre)",
    "m": r"m|meter|metre",
    "Å": r"å|a|angstrom",
    "in": r"inch",
}
_NUMBER = r"\s*((?:\d+[.,]?\d*|\.\d+)(?:e[+-]?\d+)?)\s*"
_PIXEL_SIZE = rf"{_NUMBER}(?:[x×]{_NUMBER})?(?:[x×]{_NUMBER})?(\D+?)\s*"


def normalise_unit(unit: str) -> str:
    """Return the standard symbol of `unit`, or `unit` itself if it is not recognised."""
    unit = re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), unit)  # By ImageJ.
    for symbol, pattern in _UNIT_PATTERNS.items():
        if re.fullmatch(f"(?:{pattern})s?", unit, re.I):
            return symbol
    return unit.lower() if unit.lower() in _METRES_PER_UNIT else unit


def find_length_unit(metres: float) -> str | None:
    """Return the symbol of the unit that is `metres` long, if there is one."""
    return next(
        (unit for unit, size in _METRES_PER_UNIT.items() if math.isclose(size, metres)), None
    )


def get_conversion_factor(unit: str, target_unit: str) -> float | None:
    """Return the length of one `unit` in `target_unit`, or None if they are not comparable."""
    if unit == target_unit:
        return 1
    if unit in _METRES_PER_UNIT and target_unit in _METRES_PER_UNIT:
        return _METRES_PER_UNIT[unit] / _METRES_PER_UNIT[target_unit]
    return None


def round_significant(value: float, digits: int) -> float:
    """Round `value` to a number of significant decimal `digits`."""
    return float(f"{value:.{digits}g}")


def parse_pixel_size(text: str) -> PixelSize:
    """Parse `10nm`, `10x20 nm` (width and height) or `5x5x50nm` (with section spacing)."""
    match = re.fullmatch(_PIXEL_SIZE, text, re.I)
    if match and (unit := normalise_unit(match[4])) in _METRES_PER_UNIT.keys() - {DEGREE}:
        lengths = [float(length.replace(",", ".")) for length in match.groups()[:3] if length]
        if all(2**-31 < length < 2**31 for length in lengths):
            return PixelSize(lengths[0], lengths[:2][-1], unit, *lengths[2:])
    raise OptionError(f"`pixel_size` must be a length such as 10nm, 0.5um or 30m, not {text!r}")


def format_pixel_size(size: PixelSize) -> str:
    """Format `size` for display, such as `5×8 nm, sections 50 nm apart`."""
    width, height = f"{size.width:.4g}", f"{size.height:.4g}"
    spacing = f", sections {size.spacing:.4g} {size.unit} apart" if size.spacing else ""
    return f"{width if width == height else f'{width}×{height}'} {size.unit}{spacing}"
