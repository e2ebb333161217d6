"""Matches predicted regions to true objects."""

from typing import NamedTuple

import numpy as np

from rulekb.model.pixels import Array, Pixels, Window, get_full_window
from rulekb.regions.components import INSTANCE_SHIFT, Regions, Runs
from rulekb.regions.grouping import sum_by_pair
from rulekb.tiles import TILE_SIZE


class GroundTruth:
    """The true objects in the image `name`. `class_numbers` is a lookup table for `labels`.

    Pixels with the same entry in `object_numbers` are one object, even if they are not connected.
    Every other labelled region is an object of its own.

    For each of `regions`, `object_indices` has its object, and `is_representative` marks one
    region of each object. `object_sizes` and `object_labels` have an entry for each object.
    """

    def __init__(
        self, labels: Pixels, object_numbers: Pixels | None, class_numbers: Array, name: str
    ) -> None:
        def encode_tile(window: Window) -> Runs:
            codes = class_numbers[labels.read(window)[0]].astype(np.int64)
            if object_numbers is not None:
                codes |= object_numbers.read(window)[0].astype(np.int64) << INSTANCE_SHIFT
            return Runs.from_codes(codes, None, window, labels.shape[1])

        tiles = map(encode_tile, get_full_window(labels).iter_tiles(TILE_SIZE))
        self.regions = regions = Regions.from_tiles(labels.shape, tiles, name)
        self.is_numbered = (regions.codes >> INSTANCE_SHIFT != 0) & (regions.labels > 0)
        keys = np.where(self.is_numbered, regions.codes, -1 - np.arange(regions.count))
        _, first, self.object_indices = np.unique(keys, return_index=True, return_inverse=True)
        self.is_representative = np.isin(np.arange(regions.count), first) & (regions.labels > 0)
        self.object_sizes = np.bincount(self.object_indices, regions.pixels)
        self.object_labels = regions.labels[first]


class ObjectMatches(NamedTuple):
    """Arrays with an entry for each predicted region.

    A region `is_evaluated` if most of its pixels have a true label. `matched_labels` has the
    class number of the object with which its IoU is over 0.5, or 0. `correct_pixels` counts its
    pixels whose true class is the predicted one.
    """

    is_evaluated: Array
    matched_labels: Array
    correct_pixels: Array


def match_objects(predicted: Regions, truth: GroundTruth) -> ObjectMatches:
    """Match the `predicted` regions to the objects of `truth`, ignoring unlabelled pixels."""
    starts = np.union1d(predicted.run_starts, truth.regions.run_starts)
    lengths = np.diff(starts, append=np.prod(predicted.shape))
    regions = predicted.lookup_numbers(starts) - 1
    objects = truth.object_indices[truth.regions.lookup_numbers(starts) - 1]
    is_valid = (regions >= 0) & (truth.object_labels[objects] > 0)
    regions, objects, overlaps = sum_by_pair(
        regions[is_valid], objects[is_valid], lengths[is_valid]
    )
    sizes, true_labels = (
        np.bincount(regions, overlaps, predicted.count),
        truth.object_labels[objects],
    )
    is_match = 3 * overlaps > sizes[regions] + truth.object_sizes[objects]
    matched_labels = np.zeros(predicted.count, np.uint8)
    matched_labels[regions[is_match]] = true_labels[is_match]
    correct_overlaps = overlaps * (predicted.labels[regions] == true_labels)
    correct_pixels = np.bincount(regions, correct_overlaps, predicted.count)
    return ObjectMatches(2 * sizes > predicted.pixels, matched_labels, correct_pixels)


def count_matches(
    predicted: Regions,
    matches: ObjectMatches,
    truth: GroundTruth,
    predicted_mask: Array,
    truth_mask: Array,
) -> Array:
    """Return (3, 256): the true positives, predicted regions and true objects by class number.

    `predicted_mask` and `truth_mask` select the regions to count on each side.
    """
    is_counted = predicted_mask & matches.is_evaluated
    true_positives = predicted.labels[is_counted & (matches.matched_labels == predicted.labels)]
    true_objects = truth.regions.labels[truth_mask & truth.is_representative]
    groups = true_positives, predicted.labels[is_counted], true_objects
    return np.array([np.bincount(labels, minlength=256) for labels in groups])
