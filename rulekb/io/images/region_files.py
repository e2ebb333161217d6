"""Writing regions as GeoJSON, as CSV, as a TIFF of region numbers or as an annotated PNG."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from PIL import Image, ImageDraw

from rulekb.errors import OptionError
from rulekb.features.region_schema import get_measurement_definitions
from rulekb.files import PathLike, atomic_write
from rulekb.io.images.label_files import build_class_palette, open_tiff_writer, write_label_page
from rulekb.io.images.options import Reading
from rulekb.io.images.outlines import (
    build_geojson_geometry,
    georeference_polygons,
    trace_outlines,
)
from rulekb.io.images.preview import Preview, append_legend, load_font, subsample_tile
from rulekb.io.images.raster import Raster, get_hyperstack_axes
from rulekb.io.images.sources import resolve_geometry
from rulekb.io.images.units import round_significant
from rulekb.io.spreadsheets import encode_csv
from rulekb.model import RuleBase
from rulekb.model.pixels import Array, Pixels, Window, get_full_window
from rulekb.model.rulebase import PIXEL_UNIT
from rulekb.regions.components import Region, Regions
from rulekb.tiles import TILE_SIZE, map_tiles

_SUFFIXES = (".geojson", ".json", ".csv", ".png", ".tif", ".tiff")
_LEADING_COLUMNS = ("region", "class", "pixels", "area", "unit", "confidence", "x", "y", "rules")
_STACK_COLUMNS = ("volume", "centre_z", "page", "t", "z")
_MIN_OVERLAY_SIZE = 768
_TIFF_TILE_SIZE = 256


class LabelledPage(Protocol):
    """A page together with the regions that were found on it."""

    rulebase: RuleBase
    raster: Raster
    reading: Reading
    pixels: Pixels
    threads: int | None

    @property
    def regions(self) -> Regions: ...


def get_region_format(path: PathLike) -> str:
    """Return the lower-case suffix of `path`, or raise if regions cannot be written to it."""
    suffix = Path(path).suffix.lower()
    if suffix not in _SUFFIXES:
        raise OptionError(f"must have one of the suffixes {', '.join(_SUFFIXES)}", path)
    return suffix


def write_regions(
    page: LabelledPage, regions: Sequence[Region], path: PathLike, pixel_coordinates: bool = False
) -> None:
    """Write `regions` of `page` as PNG or GeoJSON, according to the suffix of `path`.

    With `pixel_coordinates`, GeoJSON is in pixels even if the page is georeferenced.
    """
    with atomic_write(path) as temporary_path:
        if get_region_format(path) == ".png":
            _render_numbered_overlay(page, regions).save(temporary_path, "PNG", compress_level=2)
        else:
            _write_geojson(page, regions, temporary_path, pixel_coordinates)


def build_region_lookup(region_count: int, numbers: Sequence[int] | Array) -> Array:
    """Return a table that maps each region number in `numbers` to itself, and the others to 0."""
    lookup = np.zeros(region_count + 1, np.uint16 if region_count < 2**16 else np.uint32)
    lookup[numbers] = numbers
    return lookup


def write_region_tiff(
    pages: Iterable[tuple[LabelledPage, Array]], path: PathLike, rasters: Sequence[Raster] = ()
) -> None:
    """Write a TIFF in which each pixel has the number of its region, mapped by a lookup table.

    `pages` yields each page with its table. If there are several, `rasters` lists them all.
    """
    axes = get_hyperstack_axes(rasters) if rasters else None
    stack_bytes = 4 * sum(math.prod(raster.shape) for raster in rasters)
    with atomic_write(path) as temporary_path, ExitStack() as stack:
        writer = None
        for page, lookup in pages:
            byte_count = stack_bytes or math.prod(page.regions.shape) * lookup.itemsize
            writer = writer or stack.enter_context(open_tiff_writer(temporary_path, byte_count))
            windows = get_full_window(page.pixels).iter_tiles(_TIFF_TILE_SIZE)
            tiles = ((window, page.regions.render_values(lookup, window)) for window in windows)
            layout = page.regions.shape, resolve_geometry(page.raster, page.reading)
            write_label_page(writer, tiles, layout, _TIFF_TILE_SIZE, lookup.dtype, axes)


def encode_region_csv(
    rulebase: RuleBase, regions: Iterable[Region], header: bool
) -> Iterator[bytes]:
    """Yield `regions` as chunks of CSV. Without a pixel size, areas are in square pixels."""
    assert rulebase.image
    measurements = get_measurement_definitions(rulebase.image.bands)
    columns = list(dict.fromkeys([*_LEADING_COLUMNS, "image", *measurements, *_STACK_COLUMNS]))

    def build_row(region: Region) -> Iterable[object]:
        cells = _flatten_region(region)
        if not region.unit:
            area = region.measurements.get("area", region.pixels)
            cells.update(area=area, unit=f"{PIXEL_UNIT}²")
        return map(cells.get, columns)

    yield encode_csv([columns] if header else [])
    yield encode_csv(map(build_row, regions))


def region_to_dict(region: Region) -> dict[str, Any]:
    """Return `region` as a JSON object, whose `class` is None if it is unknown."""
    return {
        "region": region.number,
        "class": region.class_name,
        "pixels": region.pixels,
        "area": region.area and round_significant(region.area, 9),
        "unit": region.unit or None,
        "confidence": region.confidence and round(region.confidence, 4),
        "x": region.point[0],
        "y": region.point[1],
        "rules": list(region.rules),
        "image": region.image,
    } | {
        name: _round_measurement(value) if isinstance(value, float) else value
        for name, value in region.measurements.items()
        if name != "area"
    }


@lru_cache(maxsize=2**14)  # Most regions are small, and small regions share their measurements.
def _round_measurement(value: float) -> float:
    return round_significant(value, 7) + 0  # Adding 0 turns -0.0 into 0.0.


def _flatten_region(region: Region) -> dict[str, Any]:
    return region_to_dict(region) | {"rules": ", ".join(region.rules)}


def _write_geojson(
    page: LabelledPage, regions: Sequence[Region], path: Path, pixel_coordinates: bool
) -> None:
    polygons = trace_outlines(page.regions, [region.number for region in regions])
    if pixel_coordinates:
        multipolygons = [[polygon] for polygon in polygons]
    else:
        multipolygons = georeference_polygons(polygons, page.raster)
    z, t = page.raster.plane
    qupath_plane = {"plane": {"c": -1, "z": z, "t": t}} if z or t else {}
    palette = build_class_palette(page.rulebase)
    with path.open("w", encoding="utf-8") as file:
        file.write('{"type":"FeatureCollection","features":[')
        for index, (region, multipolygon) in enumerate(zip(regions, multipolygons, strict=True)):
            colour = palette[page.regions.labels[region.number - 1]].tolist()
            feature = {
                "type": "Feature",
                "geometry": build_geojson_geometry(multipolygon) | qupath_plane,
                "properties": _build_feature_properties(region, colour),
            }
            file.write((",\n" if index else "\n") + json.dumps(feature, separators=(",", ":")))
        file.write("\n]}\n")


def _build_feature_properties(region: Region, colour: list[int]) -> dict[str, Any]:
    """Return the fields of `region`, and again under the keys that QuPath reads.

    QuPath takes numbers from `measurements`, and text from `metadata`.
    """
    fields = _flatten_region(region)
    properties = fields | {
        "objectType": "annotation",
        "name": f"region {region.number}",
        "measurements": {"area": region.pixels}
        | {name: value for name, value in fields.items() if isinstance(value, int | float)},
        "metadata": {name: value for name, value in fields.items() if isinstance(value, str)},
    }
    if region.class_name is not None:
        properties["classification"] = {"name": region.class_name, "color": colour}
    return properties


def _render_numbered_overlay(page: LabelledPage, regions: Sequence[Region]) -> Image.Image:
    """Render the page's labels, with a legend and the numbers of `regions`."""
    spec = page.rulebase.image
    assert spec
    labels_by_region = np.append(np.uint8(0), page.regions.labels)

    def render_tile(window: Window) -> tuple[Window, Array]:
        labels = page.regions.render_values(labels_by_region, window)
        return window, subsample_tile(page.pixels, spec, window, labels)

    preview = Preview(page.pixels.shape, _MIN_OVERLAY_SIZE)
    windows = get_full_window(page.pixels).iter_tiles(TILE_SIZE)
    for window, layers in map_tiles(render_tile, windows, page.threads):
        preview.add_tile(window, layers)
    palette = build_class_palette(page.rulebase)
    overlay = preview.render_overlay(palette)
    _draw_region_numbers(overlay, regions, preview)
    names = dict(zip(page.rulebase.class_numbers, page.rulebase.class_names, strict=True))
    labels = np.unique(page.regions.labels).tolist()
    return append_legend(
        overlay, palette, [(label, names.get(label, "unknown")) for label in labels]
    )


def _draw_region_numbers(overlay: Image.Image, regions: Sequence[Region], preview: Preview) -> None:
    """Draw the numbers in the order of `regions`, except those that would overlap another."""
    draw = ImageDraw.Draw(overlay)
    is_occupied = np.zeros((overlay.height, overlay.width), bool)
    half_height = 9
    for region in regions:
        text = str(region.number)
        half_width = 5 * len(text) + 2
        x, y = (int((value + 0.5) * preview.zoom / preview.stride) for value in region.point)
        x = min(max(x, half_width), overlay.width - half_width)
        y = min(max(y, half_height), overlay.height - half_height)
        box = is_occupied[
            max(0, y - half_height) : y + half_height, max(0, x - half_width) : x + half_width
        ]
        if not box.any():
            box[:] = True
            draw.text(
                (x, y), text, "white", load_font(15), "mm", stroke_width=2, stroke_fill="black"
            )
