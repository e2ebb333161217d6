"""ImageJ's calibration of integer pixels, which is also how it stores signed values."""

from collections.abc import Callable
from dataclasses import replace
from itertools import takewhile

import numpy as np
from numpy.polynomial.polynomial import polyval
from tifffile import PHOTOMETRIC, TiffPage

from rulekb.io.images.raster import Raster
from rulekb.model.pixels import Array

_SIGNED_COEFFICIENTS = [-32768, 1]
_OPTICAL_DENSITY = 21

# The functions of Analyze > Calibrate by their number in the field `cf`.
_FUNCTIONS: dict[int, Callable[..., Array]] = {
    0: lambda x, *coefficients: polyval(x, coefficients[:2]),
    1: lambda x, *coefficients: polyval(x, coefficients[:3]),
    2: lambda x, *coefficients: polyval(x, coefficients[:4]),
    3: lambda x, *coefficients: polyval(x, coefficients),
    4: lambda x, a, b, *_: a * np.exp(b * x),
    5: lambda x, a, b, *_: a * x**b,
    6: lambda x, a, b, *_: np.where(x > 0, a * np.log(b * x), -1000 * a),
    7: lambda x, a, b, c, d, *_: d + (a - d) / (1 + (x / c) ** b),
    8: lambda x, a, b, c, d, *_: np.where(x > a, b * (x - a) ** c * np.exp((a - x) / d), 0),
    9: lambda x, a, b, c, *_: a + b * np.log(x - c),
    10: lambda x, a, b, c, d, *_: np.where(
        (a <= x) & (x < d), c * ((x - a) / (d - x)) ** (1 / b), 0
    ),
    11: lambda x, a, b, c, *_: a * np.exp(-b * x) + c,
    12: lambda x, a, b, c, d, *_: a + (b - a) * np.exp(-((x - c) ** 2) / (2 * d**2)),
    13: lambda x, a, b, c, *_: a * (1 - np.exp(-b * x)) + c,
    _OPTICAL_DENSITY: lambda x, *_: np.log10(255 / np.maximum(x, 0.5)),
}


def apply_calibration(raster: Raster, page: TiffPage) -> Raster:
    """Return `raster` with the values that ImageJ measures on `page`."""
    fields = page.parent.imagej_metadata or {}
    number = fields.get("cf")
    coefficients = [
        fields[key] for key in takewhile(fields.__contains__, ["c0", "c1", "c2", "c3", "c4"])
    ]
    is_defined = number == _OPTICAL_DENSITY or (number in _FUNCTIONS and len(coefficients) > 1)
    if not (is_defined and "vunit" in fields and raster.dtype in (np.uint8, np.uint16)):
        return raster
    if number == 0 and coefficients[:2] == _SIGNED_COEFFICIENTS and raster.dtype == np.uint16:
        return replace(
            raster,
            dtype=np.dtype(np.int16),
            read_stored=lambda window: (raster.read_stored(window) ^ 0x8000).view(np.int16),
        )
    is_inverted = number == _OPTICAL_DENSITY and page.photometric == PHOTOMETRIC.MINISWHITE

    def calibrate_values(stored: Array) -> Array:
        values = _FUNCTIONS[fields["cf"]](
            255.0 - stored if is_inverted else stored * 1.0, *coefficients
        )
        return np.maximum(values, 0) if fields.get("zeroclip") else values

    return replace(raster, scaling=calibrate_values, is_calibrated=True)
