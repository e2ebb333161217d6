"""Joins regions through a stack into volumes, from sums over their cross-sections.

Only two sections are in memory at a time, so memory grows with the cross-sections, not the voxels.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from rulekb.model.pixels import Array
from rulekb.regions import runs
from rulekb.regions.components import Regions
from rulekb.regions.grouping import argmax_by_group, sum_by_pair
from rulekb.regions.measurements import Measurements, compute_nearest_distances

_BORDER_ROW = 2  # In `SectionRegions.sums`.


class SectionRegions(NamedTuple):
    """The `regions` of one `page`, which belongs to the stack `stack_index`.

    `sums` has a column for each region. Its rows add up, over the region's voxels: 1, the volume,
    whether the region touches the border, the 3 coordinates, their 9 products, and each band.
    """

    stack_index: int
    page: int
    regions: Regions
    sums: Array

    @classmethod
    def from_measurements(
        cls,
        stack_index: int,
        page: int,
        measurements: Measurements,
        z: int,
        depth: int,
        spacing: float,
    ) -> "SectionRegions":
        """Sum up section `z` of a stack of `depth` sections that are `spacing` apart."""
        regions = measurements.regions
        centre_z = np.full(regions.count, z * spacing)
        centroids = np.array([centre_z, measurements.centre_y, measurements.centre_x])
        products = centroids * centroids[:, None]
        products[1:, 1:] += measurements.covariances
        touches_border = regions.touches_border | (depth > 1 and z in (0, depth - 1))
        means = np.vstack([touches_border, centroids, *products, measurements.band_means])
        sums = np.vstack([regions.pixels, measurements.area * spacing, means * regions.pixels])
        return cls(stack_index, page, regions, sums)


class Volumes:
    """The volumes in consecutive `sections`, numbered from 1 by descending size.

    Cross-sections are joined if they have the same label and overlap. For the class numbers in
    `split_labels`, each must also be the other's largest overlap. `pages` and
    `region_numbers` identify the largest cross-section of each volume.
    """

    def __init__(self, sections: Iterable[SectionRegions], split_labels: Collection[int]) -> None:
        sums, identifiers, pairs, self._page_slices = [], [], [], dict[int, slice]()
        previous, count = None, 0
        for section in sections:
            regions = section.regions
            if previous and previous.stack_index == section.stack_index:
                offsets = [[count - previous.regions.count], [count]]
                joined, cut_above, cut_below = _find_overlaps(
                    previous.regions, regions, split_labels
                )
                pairs.append(joined - 1 + offsets)
                previous.sums[_BORDER_ROW, cut_above - 1] = section.sums[
                    _BORDER_ROW, cut_below - 1
                ] = 1
            self._page_slices[section.page] = slice(count, count + regions.count)
            rows = (
                section.stack_index,
                section.page,
                np.arange(1, regions.count + 1),
                regions.labels,
            )
            identifiers.append(np.array(np.broadcast_arrays(*rows), np.int32))
            sums.append(section.sums)
            previous, count = section, count + regions.count
        components = np.arange(count, dtype=np.int32)
        for section_pairs in pairs:
            runs.merge_sets(components, section_pairs, np.zeros(count, np.uint16))
        self.count = len(runs.enumerate_sets(components))
        sum_rows = (np.concatenate(row) for row in zip(*sums, strict=True))
        totals = np.array([np.bincount(components, row, self.count) for row in sum_rows])
        order = np.argsort(-totals[0], kind="stable")
        self._volume_numbers = (np.argsort(order) + 1)[components]
        largest = argmax_by_group(self._volume_numbers, np.concatenate([rows[0] for rows in sums]))
        self.stacks, self.pages, self.region_numbers, self.labels = np.hstack(identifiers)[
            :, largest
        ]
        self.pixels, self.volume = totals[0, order].astype(np.int64), totals[1, order]
        self.diameter = np.cbrt(6 * self.volume / np.pi)
        self._means = totals[2:, order] / self.pixels

    def get_volume_numbers(self, page: int) -> Array:
        """Return a lookup table from the region numbers of `page`, or 0, to volume numbers."""
        return np.append(0, self._volume_numbers[self._page_slices[page]])

    def iter_measurements(self, bands: Collection[str]) -> Iterator[tuple[str, Array]]:
        """Yield the name and values of each measurement of whole volumes, given the band names."""
        (border_fraction,), centroids, products, band_means = np.split(self._means, [1, 4, 13])
        covariances = products.reshape(3, 3, -1) - centroids * centroids[:, None]
        axis_lengths = np.sqrt(20 * np.linalg.eigvalsh(covariances.T).clip(0))
        yield from {"volume": self.volume, "diameter": self.diameter}.items()
        yield from {"length": axis_lengths[:, -1], "width": axis_lengths[:, 0]}.items()
        yield from zip(("centre_z", "centre_y", "centre_x"), centroids, strict=True)
        yield from zip((f"mean_{band}" for band in bands), band_means, strict=True)
        yield "touches_border", np.where(border_fraction > 0, "yes", "no")
        distances = compute_nearest_distances(centroids.T, self.stacks << 8 | self.labels)
        yield "nearest", np.ma.masked_invalid(distances)


def _find_overlaps(
    above: Regions, below: Regions, split_labels: Collection[int]
) -> tuple[Array, Array, Array]:
    """Return (2, pairs) with the numbers of the regions in two sections that belong to one volume.

    It is followed by the numbers of the regions of `above`, and of `below`, that overlap no-data.
    """
    starts = np.sort(np.concatenate([above.run_starts, below.run_starts]), kind="stable")
    lengths = np.diff(starts, append=np.prod(above.shape))
    upper, lower, overlaps = sum_by_pair(
        above.lookup_numbers(starts), below.lookup_numbers(starts), lengths
    )
    cut_above, cut_below = upper[(upper > 0) & (lower == 0)], lower[(lower > 0) & (upper == 0)]
    labels = np.append(-1, above.labels)[upper]
    has_same_label = labels == np.append(-2, below.labels)[lower]
    upper, lower, overlaps, labels = (a[has_same_label] for a in (upper, lower, overlaps, labels))
    is_joined = ~np.isin(labels, list(split_labels))
    is_joined[
        np.intersect1d(argmax_by_group(upper, overlaps), argmax_by_group(lower, overlaps))
    ] = True
    return np.array([upper[is_joined], lower[is_joined]]), cut_above, cut_below
