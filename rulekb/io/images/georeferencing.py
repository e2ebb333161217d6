"""Reading a `Geometry` from GeoTIFF tags, which GDAL interprets, or from a world file."""

import math
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from rulekb.io.images.geometry import WEB_MERCATOR_EPSG, Geometry, TiffTag
from rulekb.io.images.units import DEGREE, find_length_unit

if TYPE_CHECKING:
    from tifffile import TiffPage

GDAL_METADATA_TAG = 42112
GDAL_NODATA_TAG = 42113

_PIXEL_SCALE_TAG = 33550
_TIE_POINTS_TAG = 33922
_TRANSFORMATION_TAG = 34264
_KEY_DIRECTORY_TAG = 34735
_RPC_TAG = 50844
_GEOTIFF_TAGS = (
    _PIXEL_SCALE_TAG,
    _TIE_POINTS_TAG,
    _TRANSFORMATION_TAG,
    _KEY_DIRECTORY_TAG,
    34736,  # The double parameters of the key directory.
    34737,  # Its ASCII parameters.
    _RPC_TAG,
)

_UNKNOWN_MAP_UNIT = "map unit"
_warning_filter_lock = threading.Lock()  # The filters of `warnings` are shared by all threads.


def parse_world_file(text: str) -> Geometry:
    """Parse the `text` of a world file, which locates the first pixel's centre and has no CRS."""
    a, d, b, e, x, y = map(float, text.replace(",", ".").split()[:6])
    c, f = x - (a + b) / 2, y - (d + e) / 2
    return Geometry(
        pixel_size=(math.hypot(a, d), math.hypot(b, e)),
        unit=_UNKNOWN_MAP_UNIT,
        transform=(a, b, c, d, e, f),
        geotiff_tags=((_TRANSFORMATION_TAG, "d", 16, (a, b, 0, c, d, e, 0, f, *[0] * 7, 1)),),
    )


@contextmanager
def open_dataset(source: Path | BytesIO) -> Iterator[Any]:
    """Open `source` with rasterio, without its warning about missing georeferencing."""
    import rasterio

    # A vertical datum is irrelevant to pixels, and would change the EPSG code.
    with rasterio.Env(GTIFF_REPORT_COMPD_CS=False), ExitStack() as stack:
        with _warning_filter_lock, warnings.catch_warnings():
            warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
            dataset = stack.enter_context(
                rasterio.open(source.absolute() if isinstance(source, Path) else source)
            )
        yield dataset


def encode_dataset_geometry(dataset: Any) -> Geometry | None:
    """Return the geometry of a rasterio `dataset`, with GeoTIFF tags for the outputs."""
    from rasterio import MemoryFile
    from tifffile import TiffFile

    if dataset.transform.is_identity:
        return None
    with MemoryFile() as memory:
        memory.open("GTiff", 1, 1, 1, dataset.crs, dataset.transform, "uint8").close()
        with TiffFile(BytesIO(memory.read())) as tiff:
            return read_geotiff_geometry(tiff.pages.first)


def read_geotiff_geometry(page: "TiffPage") -> Geometry | None:
    """Return the geometry that the GeoTIFF tags of `page` define, or None if it has none."""
    if not any(code in page.tags for code in (_TIE_POINTS_TAG, _TRANSFORMATION_TAG, _RPC_TAG)):
        return None
    tags = tuple(tag.astuple()[:4] for tag in map(page.tags.get, _GEOTIFF_TAGS) if tag)
    with open_dataset(_encode_tags(tags, page.parent.byteorder)) as dataset:
        crs, transform = dataset.crs, dataset.transform
    if transform.is_identity:  # Control points or polynomial coefficients define no transform.
        return Geometry(geotiff_tags=tags)
    unit, factor = _get_crs_unit(crs)
    a, b, _, d, e, _ = transform[:6]
    return Geometry(
        pixel_size=(factor * math.hypot(a, d), factor * math.hypot(b, e)),
        unit=unit,
        transform=tuple(transform[:6]),
        geotiff_tags=tags,
        epsg=_identify_epsg(crs) if crs else None,
    )


def _encode_tags(tags: tuple[TiffTag, ...], byte_order: Literal["<", ">"]) -> BytesIO:
    """Return a one-pixel TIFF with `tags`, so that GDAL reads no sidecar and no other page."""
    from tifffile import imwrite

    file = BytesIO()
    imwrite(file, shape=(1, 1), dtype="uint8", byteorder=byte_order, extratags=tags)
    file.seek(0)
    return file


def _identify_epsg(crs: Any) -> int | None:
    """Return the EPSG code of the rasterio `crs` if it is certain, or if it is Web Mercator.

    An approximate match can give two definitions of one CRS different codes.
    """
    code: int | None = crs.to_epsg()
    return code if code == WEB_MERCATOR_EPSG or crs.to_epsg(confidence_threshold=100) else None


def _get_crs_unit(crs: Any) -> tuple[str, float]:
    """Return the unit for pixel sizes in the rasterio `crs`, and the CRS's own unit in it."""
    if not crs or crs.units_factor[0] == "unknown":
        return _UNKNOWN_MAP_UNIT, 1
    factor = crs.units_factor[1]  # In radians or metres.
    if crs.is_geographic:
        return DEGREE, round(math.degrees(factor), 12)
    return (unit, 1) if (unit := find_length_unit(factor)) else ("m", factor)
