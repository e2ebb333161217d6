"""The number and the size distribution of each class's regions, over one or more images."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from rulekb.io.images.units import get_conversion_factor
from rulekb.model import RuleBase
from rulekb.model.pixels import Array
from rulekb.model.rulebase import PIXEL_UNIT

_HISTOGRAM_BINS = 16


class RegionSizes(NamedTuple):
    """The class numbers, areas and pixel counts of the selected regions of one image.

    Areas are in the square of the length `unit`, or are volumes if `axes` is 3. The totals cover
    all pixels of the image that have data.
    """

    image: str
    unit: str
    total_area: float
    total_pixels: int
    labels: Array
    areas: Array
    pixels: Array
    axes: int = 2


class SummaryStatistics(NamedTuple):
    """`density` is regions per unit of area, and `share` is their fraction of the area with data.

    `quartiles` are those of the equivalent diameter, and are empty if there is no region.
    """

    count: int  # type: ignore[assignment]
    density: float
    share: float
    quartiles: tuple[float, ...]


class ClassStatistics(NamedTuple):
    """The regions of one class: a `summary` over all images, and one for each image.

    `histogram` counts the equivalent diameters between the evenly spaced `edges`.
    """

    summary: SummaryStatistics
    by_image: tuple[SummaryStatistics, ...]
    histogram: tuple[int, ...]
    edges: tuple[float, ...]

    @property
    def spread(self) -> dict[str, tuple[float, float]]:
        """The mean and standard deviation over images, of each statistic that two or more have."""
        values_by_name: dict[str, list[float]] = {
            "count": [image.count for image in self.by_image],
            "density": [image.density for image in self.by_image],
            "share": [image.share for image in self.by_image],
            "median": [image.quartiles[1] for image in self.by_image if image.count],
        }
        return {
            name: (float(np.mean(values)), float(np.std(values, ddof=1)))
            for name, values in values_by_name.items()
            if len(values) > 1
        }


@dataclass(frozen=True)
class RegionStatistics:
    """Statistics by class name, with the key None for unknown.

    Lengths are in `unit`, which is pixels unless all images have compatible pixel sizes. If `axes`
    is 3, volumes replace areas, and diameters are those of spheres.
    """

    rulebase: RuleBase
    images: tuple[str, ...]
    unit: str
    classes: dict[str | None, ClassStatistics]
    axes: int = 2

    @classmethod
    def from_images(
        cls, rulebase: RuleBase, images: Sequence[RegionSizes], class_numbers: Sequence[int]
    ) -> Self:
        """Summarise `images` for each of `class_numbers`.

        Unknown (0) is omitted if it has no regions, unless it is the only one requested.
        """
        images = _convert_to_common_unit(images)
        axes, total_areas = images[0].axes, [image.total_area for image in images]
        names = dict(zip(rulebase.class_numbers, rulebase.class_names, strict=True))
        classes = {}
        for number in class_numbers:
            areas_by_image = [image.areas[image.labels == number] for image in images]
            areas = np.concatenate(areas_by_image)
            if len(areas) or number or len(class_numbers) == 1:
                diameters = _compute_diameters(areas, axes)
                bounds = 0, diameters.max(initial=0) or 1
                counts, edges = np.histogram(diameters, _HISTOGRAM_BINS, bounds)
                classes[names.get(number)] = ClassStatistics(
                    _summarise_areas(axes, areas, sum(total_areas)),
                    tuple(map(partial(_summarise_areas, axes), areas_by_image, total_areas)),
                    tuple(counts.tolist()),
                    tuple(edges.tolist()),
                )
        return cls(rulebase, tuple(image.image for image in images), images[0].unit, classes, axes)

    def to_dict(self) -> dict[str, Any]:
        """Return the statistics in a form that can be serialised as JSON."""
        return {
            "images": list(self.images),
            "unit": self.unit,
            "axes": self.axes,
            "classes": [
                {
                    "class": name,
                    **statistics.summary._asdict(),
                    "histogram": statistics.histogram,
                    "edges": statistics.edges,
                    "by_image": [summary._asdict() for summary in statistics.by_image],
                    "spread": statistics.spread,
                }
                for name, statistics in self.classes.items()
            ],
        }


def _convert_to_common_unit(images: Sequence[RegionSizes]) -> list[RegionSizes]:
    """Convert all areas to the first image's unit or, if that is impossible, to pixels."""
    unit, axes = images[0].unit, images[0].axes
    length_factors = [get_conversion_factor(image.unit, unit) or 0 for image in images]
    if not all(length_factors):
        return [
            image._replace(unit=PIXEL_UNIT, total_area=image.total_pixels, areas=image.pixels)
            for image in images
        ]
    return [
        image._replace(
            unit=unit, total_area=image.total_area * factor**axes, areas=image.areas * factor**axes
        )
        for image, factor in zip(images, length_factors, strict=True)
    ]


def _compute_diameters(areas: Array, axes: int) -> Array:
    """Return the diameters of circles with these `areas`, or of spheres if `axes` is 3."""
    return np.asarray(np.sqrt(4 * areas / np.pi)) if axes == 2 else np.cbrt(6 * areas / np.pi)


def _summarise_areas(axes: int, areas: Array, total_area: float) -> SummaryStatistics:
    diameters = _compute_diameters(areas, axes)
    quartiles = np.quantile(diameters, [0.25, 0.5, 0.75]).tolist() if len(areas) else ()
    total_area = total_area or 1
    return SummaryStatistics(
        len(areas), len(areas) / total_area, float(areas.sum() / total_area), tuple(quartiles)
    )
