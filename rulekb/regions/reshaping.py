"""Operations that change regions: filling holes, splitting at necks, and dissolving."""

import numpy as np

from rulekb.features.graph import compute_sample_window
from rulekb.model.pixels import Array, Pixels, Window
from rulekb.regions import runs
from rulekb.regions.components import INSTANCE_SHIFT, NODATA_CODE, UNLABELLED_CODE, Regions, Runs
from rulekb.regions.grouping import argmax_by_group
from rulekb.tiles import TILE_SIZE, map_tiles

_MAX_DEPTH = 128  # The distance from the outline is capped at this, so it is also a tile's halo.
_DEPTH_SIGMA = 1.0  # In pixels: enough to smooth the staircase of a digital outline.
_NOISE_SIGMA_RATIO = 0.375  # This fraction of the line radius keeps noise from passing for a line.
_MIN_LINE_CONTRAST = 0.3  # A line must stand out by this fraction of the local contrast.
_OUTLINE_DEPTH_WEIGHT = (
    0.1  # The depth that ignores lines assigns the lines' own pixels to a basin.
)


def fill_holes(regions: Regions, label: int, max_size: float) -> Regions:
    """Fill the holes of at most `max_size` pixels in the class with the number `label`."""
    codes = regions.broadcast_to_runs(regions.codes, NODATA_CODE)
    class_mask = regions.broadcast_to_runs(regions.labels == label)
    binary = Regions(
        regions.shape, regions.run_starts, np.where(codes == UNLABELLED_CODE, codes, class_mask)
    )
    is_hole = (binary.codes == 0) & ~binary.touches_border & (binary.pixels <= max_size)
    binary_indices = binary.lookup_numbers(regions.run_starts) - 1
    if (is_unlabelled := binary.codes == UNLABELLED_CODE).any():
        is_uncertain = is_hole & binary.find_neighbours(is_unlabelled)
        codes = np.where(is_uncertain[binary_indices], UNLABELLED_CODE, codes)
        is_hole &= ~is_uncertain
    fill_mask = is_hole[binary_indices] & (codes != NODATA_CODE)
    del binary, binary_indices
    # A hole takes the code of the last run of the class before it, which identifies the object.
    enclosing_runs = np.maximum.accumulate(np.arange(len(class_mask), dtype=np.int32) * class_mask)
    codes[fill_mask] = codes[enclosing_runs[fill_mask]]
    return Regions(regions.shape, regions.run_starts, codes)


def split_by_watershed(
    regions: Regions,
    label: int,
    neck_ratio: float,
    line_radius: float,
    image: Pixels,
    threads: int | None,
) -> Regions:
    """Split the regions of class number `label` by a watershed on the distance from the outline.

    They are cut at necks that are under `neck_ratio` times as wide as the parts on both sides.
    Unless `line_radius` is 0, what is darker in `image` than its surroundings within that many
    pixels counts as outline too, or what is brighter if it is negative.

    Tiles of a fixed size are split independently, and report which basins cross their seams.
    """
    shape, seam_pairs = regions.shape, []
    codes_by_number = np.append(NODATA_CODE, regions.codes).astype(np.int64)

    def split_tile(job: tuple[int, tuple[Window, bool]]) -> Runs:
        tile_index, (window, is_labelled) = job
        if not is_labelled:
            return Runs.create_unlabelled(window, shape[1])
        halo_window = compute_sample_window(window, 1, shape, _MAX_DEPTH)
        codes = regions.render_values(codes_by_number, halo_window)
        class_mask, tile_slices = codes.astype(np.uint8) == label, window.slices_within(halo_window)
        if UNLABELLED_CODE in codes:
            codes[class_mask] = UNLABELLED_CODE
        elif class_mask[tile_slices].any():
            bands = image.read(halo_window) if line_radius else None
            peaks = _find_peaks(
                _compute_heights(class_mask, line_radius, bands), class_mask, neck_ratio
            )
            instances = tile_index * 4 * TILE_SIZE**2 + peaks[class_mask] + 1
            codes[class_mask] = label | instances << INSTANCE_SHIFT
            rows, columns = np.ogrid[halo_window.slices]
            for axis, stride in enumerate((shape[1], 1)):
                on_seam = (rows, columns)[axis] == (window[axis] or -1)
                crosses_seam = (class_mask & on_seam & (codes == np.roll(codes, 1, axis)))[
                    tile_slices
                ]
                flat_indices = (rows * shape[1] + columns)[tile_slices][crosses_seam]
                seam_pairs.append(np.array([flat_indices, flat_indices - stride]))
        return Runs.from_codes(codes[tile_slices], None, window, shape[1])

    tiles = map_tiles(split_tile, enumerate(regions.list_tiles(TILE_SIZE)), threads)
    basins = Regions.from_tiles(shape, tiles, "the image")
    objects = np.arange(basins.count + 1, dtype=np.int32)
    labels = np.append(0, basins.labels).astype(np.uint16)
    for pairs in seam_pairs:
        runs.merge_sets(objects, basins.lookup_numbers(pairs).astype(np.int64), labels)
    runs.enumerate_sets(objects)
    object_codes = label | objects[1:].astype(np.int64) << INSTANCE_SHIFT
    return recode_regions(basins, np.where(basins.labels == label, object_codes, basins.codes))


def _compute_heights(mask: Array, line_radius: float, bands: Array | None) -> Array:
    from scipy.ndimage import binary_fill_holes, distance_transform_edt, gaussian_filter

    def compute_depth(foreground: Array) -> Array:
        distances = np.minimum(distance_transform_edt(foreground), _MAX_DEPTH)
        return np.asarray(gaussian_filter(distances, _DEPTH_SIGMA))

    if bands is None:
        return compute_depth(mask)
    grey, sigma = np.sign(line_radius) * np.nan_to_num(bands).mean(0, np.float64), abs(line_radius)
    detail = gaussian_filter(grey, _NOISE_SIGMA_RATIO * sigma) - gaussian_filter(grey, sigma)
    contrast = np.sqrt(gaussian_filter(detail**2, 2 * sigma))
    cores = binary_fill_holes(mask & (detail > -_MIN_LINE_CONTRAST * contrast))
    return compute_depth(cores) + _OUTLINE_DEPTH_WEIGHT * compute_depth(mask)


def _find_peaks(heights: Array, mask: Array, neck_ratio: float) -> Array:
    """Return, at each pixel in `mask`, a number that identifies its basin."""
    heights, indices = np.pad(heights, 1), np.flatnonzero(np.pad(mask, 1))
    order = indices[np.argsort(-heights.ravel()[indices], kind="stable")]
    peaks = runs.flood_watershed(heights.ravel(), order, heights.shape[1], float(neck_ratio))
    return np.asarray(peaks.reshape(heights.shape)[1:-1, 1:-1], np.int64)


def dissolve_regions(regions: Regions, codes: Array, region_mask: Array) -> tuple[Array, Array]:
    """Return `codes` after dissolving the regions in `region_mask`, and which ones dissolved.

    Each takes the code of the neighbour with the longest shared border, among those that remain and
    have a class. A region without such a neighbour waits until one of its neighbours has dissolved.
    """
    if not region_mask.any():
        return codes, region_mask
    codes, is_pending = codes.copy(), region_mask.copy()
    numbers, neighbour_numbers, lengths = regions.find_contacts(region_mask)
    indices, neighbours = numbers - 1, neighbour_numbers - 1
    while len(ready := np.flatnonzero(~is_pending[neighbours] & (regions.labels[neighbours] > 0))):
        longest = ready[argmax_by_group(indices[ready], lengths[ready])]
        codes[indices[longest]], is_pending[indices[longest]] = codes[neighbours[longest]], False
        indices, neighbours, lengths = (
            a[is_pending[indices]] for a in (indices, neighbours, lengths)
        )
    return codes, region_mask & ~is_pending


def recode_regions(regions: Regions, codes: Array) -> Regions:
    """Give each region its entry in `codes`. Neighbours that then have equal codes are merged."""
    if np.array_equal(codes, regions.codes):
        return regions
    return Regions(regions.shape, regions.run_starts, regions.broadcast_to_runs(codes, NODATA_CODE))
