"""The size, shape, location and brightness of regions, as in scikit-image's `regionprops`.

Everything is computed from the runs or from tiles of a fixed size, so no setting changes a result.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from rulekb.model import Attribute, RuleBase
from rulekb.model.pixels import Array, Pixels, Scale, Window
from rulekb.regions.components import Regions
from rulekb.regions.grouping import argmax_by_group, sum_by_pair
from rulekb.tiles import TILE_SIZE, map_tiles

_OUTLINE_WEIGHTS = np.zeros((5, 5, 2))
"""The straight and diagonal length of an outline pixel, by its straight and diagonal neighbours.

Benkrid, Crookes and Benkrid (2000), "Design and FPGA implementation of a perimeter estimator".
"""
_OUTLINE_WEIGHTS[2:4, :3] = 1, 0
_OUTLINE_WEIGHTS[0, 2] = _OUTLINE_WEIGHTS[1, 3] = 0, 1
_OUTLINE_WEIGHTS[1, 1:3] = 0.5


class Measurements:
    """Measures `regions` of `image` on demand, in the unit of `scale`.

    Indexing by a name from `features.region_schema` gives a value for each region, encoded as a
    column of a table. Most of those names are also properties.
    """

    def __init__(
        self,
        regions: Regions,
        rulebase: RuleBase,
        image: Pixels,
        scale: Scale,
        threads: int | None = None,
    ) -> None:
        assert rulebase.image
        self.regions, self.scale, self._image, self._threads = regions, scale, image, threads
        self._mean_names = [f"mean_{band}" for band in rulebase.image.bands]
        self._class_indices = np.full(256, np.nan)
        self._class_indices[list(rulebase.class_numbers)] = range(len(rulebase.classes))

    def __getitem__(self, name: str) -> Array:
        if name in self._mean_names:
            return np.asarray(self.band_means[self._mean_names.index(name)])
        return self._class_indices[self.regions.labels] if name == "class" else getattr(self, name)

    def build_table(self, attributes: Sequence[Attribute]) -> Array:
        """Return the measurements for `attributes`, as (attributes, regions)."""
        values = np.array([self[attribute.name] for attribute in attributes], np.float64)
        return values.reshape(len(attributes), self.regions.count)

    @property
    def pixels(self) -> Array:
        return self.regions.pixels * self.scale.zoom

    @cached_property
    def area(self) -> Array:
        """It is summed over the runs if the size of a pixel varies, as it does with latitude."""
        regions, spacing = self.regions, self.scale.spacing
        if np.ndim(pixel_area := math.prod(spacing(*np.zeros((2, 1))))):
            run_areas = regions.run_lengths * math.prod(spacing(*regions.run_centres))
            return regions.sum_by_region(run_areas)
        return np.asarray(regions.pixels * pixel_area)

    @property
    def diameter(self) -> Array:
        return np.asarray(np.sqrt(4 * self.area / np.pi))

    @property
    def length(self) -> Array:
        return np.asarray(self._axis_lengths[:, 1])

    @property
    def width(self) -> Array:
        return np.asarray(self._axis_lengths[:, 0])

    @property
    def orientation(self) -> Array:
        (yy, xy), (_, xx) = self.covariances
        return np.asarray(np.degrees(np.arctan2(2 * xy, yy - xx) / 2))

    @property
    def centre_x(self) -> Array:
        return np.asarray(self.regions.centroids[1] * self._spacing[1])

    @property
    def centre_y(self) -> Array:
        return np.asarray(self.regions.centroids[0] * self._spacing[0])

    @cached_property
    def perimeter(self) -> Array:
        dy, dx = self._spacing
        vertical, horizontal, diagonal = self._sum_over_tiles(self._measure_outline, 3)
        return np.asarray(vertical * dy + horizontal * dx + diagonal * np.hypot(dy, dx))

    @property
    def roundness(self) -> Array:
        squared_circumference = 4 * np.pi * self.area
        return np.asarray(
            squared_circumference / np.maximum(self.perimeter**2, squared_circumference)
        )

    @property
    def solidity(self) -> Array:
        return np.asarray(self.regions.pixels / self.regions.hull_areas)

    @property
    def touches_border(self) -> Array:
        return self.regions.touches_border

    @cached_property
    def surroundings(self) -> Array:
        regions, class_indices = self.regions, np.full(self.regions.count, np.nan)
        numbers, neighbours, lengths = regions.find_contacts(np.ones(regions.count, bool))
        numbers, labels, lengths = sum_by_pair(numbers, regions.labels[neighbours - 1], lengths)
        longest = argmax_by_group(numbers, lengths)
        class_indices[numbers[longest] - 1] = self._class_indices[labels[longest]]
        return class_indices

    @cached_property
    def nearest(self) -> Array:
        spacing = self.scale.spacing(*np.divide(self.regions.shape, 2))
        return compute_nearest_distances(self.regions.centroids.T * spacing, self.regions.labels)

    @cached_property
    def covariances(self) -> Array:
        """The covariance of the ys and xs of each region's pixels, as (2, 2, regions)."""
        regions, lengths = self.regions, self.regions.run_lengths.astype(np.float64)
        offsets = [
            centres - regions.broadcast_to_runs(centroids)
            for centres, centroids in zip(regions.run_centres, regions.centroids, strict=True)
        ]
        sums = np.array(
            [[regions.sum_by_region(a * b * lengths) for a in offsets] for b in offsets]
        )
        sums[1, 1] += regions.sum_by_region(lengths * (lengths**2 - 1) / 12)  # Within the runs.
        spacing = np.reshape(self._spacing, (2, -1))
        return np.asarray(sums / regions.pixels * spacing * spacing[:, None])

    @cached_property
    def band_means(self) -> Array:
        """The mean of each band in each region, as (bands, regions)."""
        sums = self._sum_over_tiles(self._sum_bands, len(self._mean_names))
        return np.asarray(sums / self.regions.pixels)

    @cached_property
    def _spacing(self) -> Sequence[Any]:
        return self.scale.spacing(*self.regions.centroids)

    @cached_property
    def _axis_lengths(self) -> Array:
        return np.asarray(4 * np.sqrt(np.linalg.eigvalsh(self.covariances.T).clip(0)))

    def _sum_bands(self, window: Window) -> tuple[Array, Array]:
        numbers = self.regions.render_numbers(window).ravel()
        starts = np.flatnonzero(np.append(True, numbers[1:] != numbers[:-1]))
        bands = self._image.read(window).reshape(len(self._mean_names), -1)
        return numbers[starts], np.add.reduceat(bands, starts, 1, np.float64)

    def _measure_outline(self, window: Window) -> tuple[Array, Array]:
        """Return each outline pixel's region, and its vertical, horizontal and diagonal length."""
        halo_window = Window(*np.add(window, (-2, -2, 2, 2)))
        clipped = halo_window.intersection(Window(0, 0, *self.regions.shape))
        numbers = np.zeros(halo_window.shape, np.int32)
        numbers[clipped.slices_within(halo_window)] = self.regions.render_numbers(clipped)
        centre = numbers[1:-1, 1:-1]
        is_interior = (centre == numbers[:-2, 1:-1]) & (centre == numbers[2:, 1:-1])
        is_interior &= (centre == numbers[1:-1, :-2]) & (centre == numbers[1:-1, 2:])
        outline, width = np.where(is_interior, 0, centre).ravel(), centre.shape[1]
        is_interior[[0, -1]] = is_interior[:, [0, -1]] = True  # The halo belongs to other tiles.
        indices = np.flatnonzero(~is_interior)
        owners = outline[indices]
        vertical, horizontal, diagonal = (
            np.sum(
                [outline[indices + sign * step] == owners for step in steps for sign in (-1, 1)], 0
            )
            for steps in ([width], [1], [width - 1, width + 1])
        )
        straight_length, diagonal_length = _OUTLINE_WEIGHTS[vertical + horizontal, diagonal].T
        unit_length = straight_length / np.maximum(vertical + horizontal, 1)
        return owners, np.array([unit_length * vertical, unit_length * horizontal, diagonal_length])

    def _sum_over_tiles(
        self, measure: Callable[[Window], tuple[Array, Array]], row_count: int
    ) -> Array:
        """Return (row_count, regions). `measure` gives region numbers, and amounts for each."""
        sums = np.zeros((row_count, self.regions.count + 1))
        tiles = (tile for tile, is_labelled in self.regions.list_tiles(TILE_SIZE) if is_labelled)
        for numbers, amounts in map_tiles(measure, tiles, self._threads):
            for row_sums, row_amounts in zip(sums, amounts, strict=True):
                np.add.at(row_sums, numbers, row_amounts)
        return sums[:, 1:]


def compute_nearest_distances(points: Array, groups: Array) -> Array:
    """Return the distance from each of `points` to the nearest other in its group, or NaN."""
    from scipy.spatial import KDTree

    distances = np.full(len(groups), np.nan)
    for group in np.flatnonzero(np.bincount(groups) > 1):
        members = points[groups == group]
        distances[groups == group] = KDTree(members).query(members, [2])[0][:, 0]
    return distances
