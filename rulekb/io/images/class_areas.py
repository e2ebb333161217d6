"""The area of each class in each page, and the CSV files that list classes and areas."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image

from rulekb.io.images.geometry import Geometry
from rulekb.io.images.raster import Raster
from rulekb.io.images.units import round_significant
from rulekb.io.spreadsheets import encode_csv
from rulekb.model import RuleBase
from rulekb.model.pixels import Array, Window

_SUMMARY_COLUMNS = (
    "image",
    "page",
    "value",
    "class",
    "kind",
    "pixels",
    "share",
    "area",
    "unit",
    "labels",
    "mapped_share",
    "t",
    "z",
)


class Area(NamedTuple):
    """The size of one class, or of the unknown or no-data pixels, in one page.

    Attributes:
        page: The page number, from 1.
        number: The class number. It is 0 for both unknown and no data; `kind` tells them apart.
        area: The area in `unit`, or None if the image has no pixel size.
        dissolved: The number of regions of this class that the region rules dissolved.
        t: The page's time point, from 1, if the file has such axes.
        z: The page's section, from 1, if the file has such axes.
    """

    page: int
    number: int
    name: str
    kind: Literal["class", "unknown", "no data"]
    pixels: int
    area: float | None
    unit: str
    dissolved: int = 0
    t: int | None = None
    z: int | None = None

    @property
    def extent(self) -> float:
        """The area or, if that is unknown, the pixel count."""
        return self.pixels if self.area is None else self.area


def measure_label_sizes(
    labels: Array, no_data: Array | None, window: Window, geometry: Geometry
) -> Array:
    """Return the pixel count and the area of each class number and then of no data, as (2, 257).

    `labels` and the boolean mask `no_data` cover `window` of a page with `geometry`.
    """
    nodata_count = 0 if no_data is None else np.count_nonzero(no_data)
    counts = np.append(count_byte_values(labels), nodata_count)
    counts[0] -= nodata_count
    rows, columns = np.ogrid[window.slices]
    pixel_area = geometry.compute_pixel_area(columns + 0.5, rows + 0.5)
    if not geometry.varies_with_latitude:
        return np.array([counts, counts * pixel_area], np.float64)
    bins = labels if no_data is None else np.where(no_data, np.uint16(256), labels)
    areas = np.bincount(bins.ravel(), np.broadcast_to(pixel_area, bins.shape).ravel(), 257)
    return np.array([counts, areas])


def count_byte_values(values: Array) -> Array:
    """Return the 256-bin histogram of uint8 `values`, three times as fast as `np.bincount`."""
    flat = values.ravel()
    split = flat.size // 4 * 4
    # As RGBA, the values go to four histograms, so runs of equal labels do not stall one counter.
    histograms = Image.fromarray(flat[:split].reshape(1, split // 4, 4)).histogram()
    return np.asarray(
        np.reshape(histograms, (4, 256)).sum(0) + np.bincount(flat[split:], minlength=256)
    )


def build_page_areas(rulebase: RuleBase, page: int, totals: Array, unit: str) -> list[Area]:
    """List the areas of `page`, where `totals` sums `measure_label_sizes` over its tiles."""

    def get_sizes(index: int) -> tuple[int, float | None, str]:
        pixel_count, area = totals[:, index]
        return int(pixel_count), round_significant(area, 10) if unit else None, unit

    classes = zip(rulebase.class_numbers, rulebase.class_names, strict=True)
    return [
        *(Area(page, number, name, "class", *get_sizes(number)) for number, name in classes),
        Area(page, 0, "unknown", "unknown", *get_sizes(0)),
        Area(page, 0, "no data", "no data", *get_sizes(-1)),
    ]


def add_dissolved_counts(areas: Iterable[Area], counts: Sequence[Array]) -> list[Area]:
    """Set `dissolved` from `counts`, which has an array by class number for each page."""
    return [area._replace(dissolved=int(counts[area.page - 1][area.number])) for area in areas]


def add_plane_indices(areas: Iterable[Area], pages: Sequence[Raster]) -> list[Area]:
    """Set the time point `t` and the section `z` of each area from its page."""
    planes = ((area, *pages[area.page - 1].plane) for area in areas)
    return [area._replace(t=t + 1, z=z + 1) for area, z, t in planes]


def zero_nodata_areas(areas: Iterable[Area]) -> list[Area]:
    """Set the no-data sizes to 0, because pixels outside a clip mask must not be counted."""
    return [
        area._replace(pixels=0, area=area.area and 0) if area.kind == "no data" else area
        for area in areas
    ]


def encode_summary_csv(results: Iterable[tuple[str, str, Sequence[Area]]]) -> bytes:
    """Encode `summary.csv` from the name, label file name and areas of each image."""
    rows: list[Sequence[object]] = [_SUMMARY_COLUMNS]
    for image, labels, areas in results:
        for _, group in groupby(areas, lambda area: area.page):
            page_areas = list(group)
            pixel_count = sum(area.pixels for area in page_areas) or 1
            mapped = sum(area.extent for area in page_areas if area.kind != "no data")
            rows += (
                (
                    image,
                    area.page,
                    area.number,
                    area.name,
                    area.kind,
                    area.pixels,
                    f"{area.pixels / pixel_count:.6f}",
                    area.area,
                    area.unit,
                    labels,
                    f"{area.extent / mapped:.6f}" if mapped and area.kind != "no data" else "",
                    area.t,
                    area.z,
                )
                for area in page_areas
            )
    return encode_csv(rows)


def encode_legend_csv(classes: Iterable[tuple[int, str]]) -> bytes:
    """Encode a legend file from the number and name of each of `classes`."""
    return encode_csv([("value", "name"), *classes])
