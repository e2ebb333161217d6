"""Keeps the region stage from changing the class of pixels on which an `always` rule fires."""

from collections.abc import Callable

import numpy as np

from rulekb.model.pixels import Array, Window
from rulekb.regions.components import NODATA_CODE, Regions, Runs
from rulekb.tiles import TILE_SIZE, map_tiles


def find_protected_pixels(
    regions: Regions, compute_always_labels: Callable[[Window], Array], threads: int | None
) -> Regions:
    """Return the parts of `regions` that have their class from an `always` rule."""
    labels_by_number = np.append(np.uint8(0), regions.labels)

    def encode_tile(job: tuple[Window, bool]) -> Runs:
        window, is_labelled = job
        if not is_labelled:
            return Runs.create_unlabelled(window, regions.shape[1])
        labels = regions.render_values(labels_by_number, window)
        labels *= labels == compute_always_labels(window)
        return Runs.from_codes(labels, None, window, regions.shape[1])

    tiles = map_tiles(encode_tile, regions.list_tiles(TILE_SIZE), threads)
    return Regions.from_tiles(regions.shape, tiles, "the image")


def find_covered_regions(regions: Regions, protected: Regions | None) -> Array:
    """Return, for each of `regions`, whether all its pixels have a class in `protected`."""
    if protected is None:
        return np.zeros(regions.count, bool)
    starts = np.union1d(regions.run_starts, protected.run_starts)
    is_unprotected = protected.labels[protected.lookup_numbers(starts) - 1] == 0
    return ~regions.build_region_mask(regions.lookup_numbers(starts[is_unprotected]))


def restore_labels(regions: Regions, protected: Regions | None) -> Regions:
    """Give the pixels of `regions` their class in `protected`, wherever that has one."""
    if protected is None:
        return regions
    starts = np.union1d(regions.run_starts, protected.run_starts)
    codes = np.insert(regions.codes, 0, NODATA_CODE)[regions.lookup_numbers(starts)]
    labels = np.insert(protected.labels, 0, 0)[protected.lookup_numbers(starts)]
    is_changed = (labels > 0) & (labels != codes.astype(np.uint8))
    return Regions(regions.shape, starts, np.where(is_changed, labels, codes))
