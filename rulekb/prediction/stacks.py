"""The regions of a z-stack, a time series or any other multi-page image, across its pages."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from rulekb.errors import RulekbError, RulekbWarning
from rulekb.io.images.raster import Raster, get_hyperstack_axes
from rulekb.io.images.sources import resolve_geometry
from rulekb.model.explanation import Explanation
from rulekb.model.pixels import Array
from rulekb.model.rulebase import PIXEL_UNIT
from rulekb.prediction.image_prediction import ImagePrediction
from rulekb.prediction.region_statistics import RegionSizes
from rulekb.prediction.regions import describe_regions
from rulekb.regions.components import Region
from rulekb.regions.volumes import SectionRegions, Volumes
from rulekb.tiles import TILE_SIZE, T, map_tiles

if TYPE_CHECKING:
    from rulekb.prediction.datasets import SampleSelection


class StackPrediction:
    """All pages of the image of `first_page`. Regions are joined in z within each time point.

    To bound memory, no page's labels are cached: each method labels the pages that it needs again.
    """

    def __init__(self, first_page: ImagePrediction) -> None:
        self._first_page, self.pages = first_page, first_page.pages
        self.name = os.path.commonpath([page.path or "" for page in self.pages]) or os.curdir
        pages_by_time: dict[object, list[Raster]] = {}
        for page in self.pages:
            pages_by_time.setdefault(page.volume or page, []).append(page)
        self._time_points = list(pages_by_time.values())
        self.is_3d = len(self._time_points) < len(self.pages)
        self._in_voxels = self.is_3d and not first_page.geometry.section_spacing
        self.unit = PIXEL_UNIT if self._in_voxels else first_page.scale.unit
        if self._in_voxels and first_page.geometry.pixel_size:
            advice = "so its regions are measured in voxels; give a `pixel_size` such as 5x5x50nm"
            warnings.warn(f"{self.name}: states no spacing, {advice}.", RulekbWarning, stacklevel=1)

    @classmethod
    def from_prediction(cls, prediction: ImagePrediction) -> StackPrediction | None:
        """Returns None if `prediction` is for a single page."""
        return cls(prediction) if prediction.pages else None

    @cached_property
    def regions(self) -> Volumes:
        """The regions of all pages, joined in z."""
        time_indices = {
            page: index for index, pages in enumerate(self._time_points) for page in pages
        }

        def summarise_page(prediction: ImagePrediction) -> SectionRegions:
            page = prediction.raster
            time_index, z = time_indices[page], page.plane[0]
            depth = len(self._time_points[time_index])
            spacing = (prediction.geometry.section_spacing or 1) if self.is_3d else 1
            return SectionRegions.from_measurements(
                time_index, page.page_index, prediction.measurements, z, depth, spacing
            )

        rulebase = self._first_page.rulebase
        class_numbers = dict(zip(rulebase.class_names, rulebase.class_numbers, strict=True))
        split_classes = [
            class_numbers[str(dict(step.options)["class"])]
            for step in (rulebase.regions.steps if rulebase.regions else ())
            if step.name == "split"
        ]
        sections = self._map_pages(summarise_page, time_indices, "Joining regions")
        return Volumes(sections, split_classes)

    def collect_sizes(self, numbers: Array) -> Iterator[RegionSizes]:
        """Yield the sizes of the regions `numbers` (from 1) for each time point."""
        volumes = self.regions
        for time_index, pages in enumerate(self._time_points):
            in_time_point = volumes.stacks == time_index
            indices = numbers[in_time_point[numbers - 1]] - 1
            unit = resolve_geometry(pages[0], self._first_page.reading).length_unit
            yield RegionSizes(
                image=pages[0].name if len(self._time_points) > 1 else self.name,
                unit=unit if unit and not self._in_voxels else PIXEL_UNIT,
                total_area=float(volumes.volume[in_time_point].sum()),
                total_pixels=int(volumes.pixels[in_time_point].sum()),
                labels=volumes.labels[indices],
                areas=volumes.volume[indices],
                pixels=volumes.pixels[indices],
                axes=3 if self.is_3d else 2,
            )

    def describe_regions(self, numbers: Array, with_measurements: bool) -> list[Region]:
        """Describe each region in `numbers` by its largest cross-section and 3D measurements."""
        volumes, bands = self.regions, self._first_page.engine.spec.bands
        measurements_3d = {
            name: dict(zip(numbers.tolist(), values[numbers - 1].tolist(), strict=True))
            for name, values in (volumes.iter_measurements(bands) if self.is_3d else ())
        }
        page_indices = volumes.pages[numbers - 1]
        has_axes = self.is_3d or get_hyperstack_axes(self.pages)

        def describe_page(prediction: ImagePrediction) -> list[Region]:
            page = prediction.raster
            page_numbers = numbers[page_indices == page.page_index]
            plane = {"t": page.plane[1] + 1, "z": page.plane[0] + 1} if has_axes else {}
            position = {"page": page.page_index + 1, **plane}
            section_numbers = volumes.region_numbers[page_numbers - 1]
            sections = describe_regions(prediction, section_numbers, with_measurements)
            return [
                replace(
                    section,
                    number=number,
                    pixels=int(volumes.pixels[number - 1]),
                    image=self.name,
                    measurements={
                        **section.measurements,
                        "area": section.area or section.pixels,
                        **position,
                        **{name: values[number] for name, values in measurements_3d.items()},
                    },
                )
                for number, section in zip(page_numbers.tolist(), sections, strict=True)
            ]

        pages = [self.pages[index] for index in np.unique(page_indices)]
        regions = chain.from_iterable(self._map_pages(describe_page, pages, "Measuring regions"))
        return sorted(regions, key=lambda region: region.number)

    def average_sections(self, measure: Callable[[ImagePrediction], Array]) -> Array:
        """Average `measure` over the cross-sections of each region, weighted by their pixels.

        `measure` returns shape (values, regions of a page). The result is (values, joined regions).
        """
        volumes = self.regions

        def weigh_page(page: ImagePrediction) -> tuple[Array, Array]:
            numbers = volumes.get_volume_numbers(page.raster.page_index)[1:]
            return numbers - 1, measure(page) * page.regions.pixels

        indices, sums = zip(*self._map_pages(weigh_page, self.pages, "Searching"), strict=True)
        totals = [np.bincount(np.hstack(indices), row, volumes.count) for row in np.hstack(sums)]
        return np.asarray(totals / volumes.pixels)

    def iter_page_lookups(self, lookup: Array) -> Iterator[tuple[ImagePrediction, Array]]:
        """Yield each page with `lookup`, reindexed from joined to per-page region numbers."""
        for page in self._map_pages(lambda page: page, self.pages, "Numbering regions"):
            yield page, lookup[self.regions.get_volume_numbers(page.raster.page_index)]

    def _map_pages(
        self, function: Callable[[ImagePrediction], T], pages: Iterable[Raster], stage: str
    ) -> Iterator[T]:
        """Apply `function` to `pages`. Small pages run in parallel; so do a large page's tiles."""
        first = self._first_page
        is_small = math.prod(first.raster.shape) <= 2 * TILE_SIZE**2
        page_threads, tile_threads = (first.threads, 1) if is_small else (1, first.threads)

        def process_page(page: Raster) -> T:
            return function(first.open_page(page, tile_threads, self._in_voxels))

        return map_tiles(process_page, pages, page_threads, first.progress, stage)


def explain_region(
    prediction: ImagePrediction, number: int, why_not: str | None
) -> tuple[Explanation, Callable[[], SampleSelection]]:
    """Return the explanation of region `number`, and a function that selects its pixels.

    In a stack, a region is represented by its largest cross-section.
    """
    stack = StackPrediction.from_prediction(prediction)
    if stack is None:
        return prediction.explain_region(number, why_not), partial(prediction.select_region, number)
    volumes = stack.regions
    if not 1 <= number <= volumes.count:
        raise RulekbError(f"has no region {number}: it has {volumes.count:,}", stack.name)
    page_index = int(volumes.pages[number - 1])
    section_number = int(volumes.region_numbers[number - 1])
    page = prediction.open_page(stack.pages[page_index], prediction.threads)
    x, y = page.regions.interior_points[section_number - 1]
    size = f"{volumes.pixels[number - 1]:,} px"
    if stack.unit != PIXEL_UNIT:
        diameter = (
            volumes.diameter[number - 1]
            if stack.is_3d
            else page.measurements.diameter[section_number - 1]
        )
        size = f"{diameter:.3g} {stack.unit} across, {size}"
    location = f"region {number} ({size}, largest at {x},{y} on page {page_index + 1})"
    explanation = replace(page.explain_region(section_number, why_not), location=location)
    return explanation, partial(page.select_region, section_number)
