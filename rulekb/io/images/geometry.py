"""The physical size of an image's pixels and their position on a map."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rulekb.io.images.units import DEGREE, get_conversion_factor
from rulekb.model import PixelSize

TiffTag = tuple[Any, ...]
"""The code, data type, count and value of a TIFF tag."""

WEB_MERCATOR_EPSG = 3857

# TIFF's codes for the unit of a resolution.
RESOLUTION_UNIT_NONE = 1
RESOLUTION_UNIT_INCH = 2
_METRES_PER_RESOLUTION_UNIT = {RESOLUTION_UNIT_INCH: 0.0254, 3: 1e-2, 4: 1e-3, 5: 1e-6}
_MAX_PRINTER_DPI = 1201

# The WGS 84 ellipsoid.
EARTH_RADIUS = 6378137.0
_ECCENTRICITY_SQUARED = 6.69437999014e-3


@dataclass(frozen=True)
class Geometry:
    """The spatial metadata of a page. Fields that the file does not state keep their defaults.

    Attributes:
        pixel_size: The width and height of a pixel in `unit`.
        unit: A unit of length, or `degree` for longitude and latitude.
        transform: The coefficients a to f of x = a·column + b·row + c and
            y = d·column + e·row + f, which give the map coordinates of pixel corners.
        geotiff_tags: The GeoTIFF tags, which are copied to the outputs.
        resolution: The pixels per `resolution_unit` along x and y, also copied to the outputs.
        resolution_unit: A TIFF unit code.
        epsg: The EPSG code of the coordinate reference system (CRS).
        section_spacing: The distance between the sections of a stack in `unit`.
        frame_interval: The seconds between the time points of a stack.
    """

    pixel_size: tuple[float, float] | None = None
    unit: str = ""
    transform: tuple[float, ...] | None = None
    geotiff_tags: tuple[TiffTag, ...] = ()
    resolution: tuple[float, float] | None = None
    resolution_unit: int | None = None
    epsg: int | None = None
    section_spacing: float | None = None
    frame_interval: float | None = None

    @classmethod
    def from_resolution(cls, x_resolution: float, y_resolution: float, unit: int) -> "Geometry":
        """Build a geometry from the pixels per TIFF `unit` along x and y.

        A resolution for screens or printers says nothing about the scene, so only one that is finer
        than any printer's gives a pixel size.
        """
        if not (0 < x_resolution < 2**32 and 0 < y_resolution < 2**32):
            return cls()
        geometry = cls(
            resolution=(float(x_resolution), float(y_resolution)), resolution_unit=int(unit)
        )
        if geometry.dpi is None or min(geometry.dpi) <= _MAX_PRINTER_DPI:
            return geometry
        micrometres = _METRES_PER_RESOLUTION_UNIT[unit] * 1e6
        return replace(
            geometry, pixel_size=(micrometres / x_resolution, micrometres / y_resolution), unit="µm"
        )

    @property
    def dpi(self) -> tuple[float, float] | None:
        metres = _METRES_PER_RESOLUTION_UNIT.get(self.resolution_unit or RESOLUTION_UNIT_NONE)
        if self.resolution is None or metres is None:
            return None
        inch = _METRES_PER_RESOLUTION_UNIT[RESOLUTION_UNIT_INCH]
        return self.resolution[0] * inch / metres, self.resolution[1] * inch / metres

    @property
    def area_unit(self) -> str:
        """The unit of measured areas, or an empty string if the pixel size is unknown."""
        if self.pixel_size is None:
            return ""
        return "m²" if self.unit == DEGREE else f"{self.unit}²"

    @property
    def length_unit(self) -> str:
        """The unit of measured lengths, or an empty string if the pixel size is unknown."""
        return self.area_unit.removesuffix("²")

    @property
    def varies_with_latitude(self) -> bool:
        """Whether the size of a pixel on the ground depends on its latitude."""
        return self.unit == DEGREE or self.epsg == WEB_MERCATOR_EPSG

    def compute_pixel_area(self, xs: Any, ys: Any) -> Any:
        """Return the area in `area_unit` of the pixels centred at `xs`, `ys`; 0 if unknown.

        The coordinates are in pixels, and may be numbers or arrays that broadcast.
        """
        if self.pixel_size is None or self.transform is None:
            return math.prod(self.pixel_size or [0])
        a, b, _, d, e, _ = self.transform
        area = abs(a * e - b * d) * math.prod(self.pixel_size) / math.hypot(a, d) / math.hypot(b, e)
        if not self.varies_with_latitude:
            return area
        latitude = self.compute_latitude(xs, ys)
        # The product of the ellipsoid's two radii of curvature, relative to the equatorial radius.
        radii = (1 - _ECCENTRICITY_SQUARED) / (
            1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2
        ) ** 2
        scale = EARTH_RADIUS * math.radians(1) if self.unit == DEGREE else np.sqrt(np.cos(latitude))
        return area * scale**2 * radii * np.abs(np.cos(latitude))

    def compute_spacing(self, rows: Any, columns: Any) -> tuple[Any, Any]:
        """Return the height and width in `length_unit` of the pixels at `rows`, `columns`.

        Their product is the pixel area. Both are 1 if the pixel size is unknown.
        """
        if self.pixel_size is None:
            return 1.0, 1.0
        area = self.compute_pixel_area(columns + 0.5, rows + 0.5)
        aspect_ratio = self.pixel_size[0] / self.pixel_size[1]
        if self.unit == DEGREE:
            aspect_ratio *= np.abs(np.cos(self.compute_latitude(columns + 0.5, rows + 0.5)))
        return np.sqrt(area / aspect_ratio), np.sqrt(area * aspect_ratio)

    def compute_latitude(self, xs: Any, ys: Any) -> Any:
        """Return the latitude in radians at pixel coordinates, if `varies_with_latitude`."""
        assert self.transform
        assert self.pixel_size
        d, e, f = self.transform[3:]
        map_y = e * ys + f + (d * xs if d else 0)
        if self.unit == DEGREE:
            # The pixel size is in degrees even if the transform is in another angle, such as grads.
            return np.radians(map_y * self.pixel_size[1] / math.hypot(self.transform[1], e))
        return np.arctan(np.sinh(map_y / EARTH_RADIUS))

    def with_pixel_size(self, size: PixelSize) -> "Geometry":
        """Return a copy with another pixel `size`. The position on the map is unchanged."""
        spacing = (self.section_spacing or 0) * (get_conversion_factor(self.unit, size.unit) or 0)
        return replace(
            self,
            pixel_size=(size.width, size.height),
            unit=size.unit,
            resolution=None if self.geotiff_tags else (1 / size.width, 1 / size.height),
            resolution_unit=None if self.geotiff_tags else RESOLUTION_UNIT_NONE,
            epsg=None,
            section_spacing=size.spacing or spacing or None,
        )

    def swap_axes(self) -> "Geometry":
        """Return the geometry of the transposed page."""
        return replace(
            self,
            pixel_size=self.pixel_size and self.pixel_size[::-1],
            resolution=self.resolution and self.resolution[::-1],
        )
