"""The first nodes of the graph, which read the bands and the no-data mask, and equalisation."""

from dataclasses import dataclass

import numpy as np

from rulekb.features.compiled import kernel
from rulekb.features.graph import FeatureMap, Node, OutputRequest, compute_sample_window
from rulekb.model import ImageSpec
from rulekb.model.pixels import Array, Pixels, Window, get_full_window
from rulekb.model.stacks import Section
from rulekb.tiles import LARGE_TILE_SIZE

_MAX_FILL_DISTANCE = 48
"""No-data is filled this many pixels deep with mirrored data, to act like the edge of the image."""
NODATA_FILL_RADIUS = 4 * _MAX_FILL_DISTANCE
"""How far the fill reads: each of its two passes mirrors from up to twice its depth."""
_HISTOGRAM_BINS = 4096


def _build_image_node(spec: ImageSpec) -> Node:
    """Its planes are the bands, followed by a no-data mask if the window has any no-data."""
    return Node(_read_image, [], (spec.low + spec.high) / 2, stride=1)


def build_band_node(spec: ImageSpec, name: str = "") -> Node:
    """Return a node for the band `name`, or for the mean of all bands if `name` is empty."""
    band_indices = (spec.bands.index(name),) if name else tuple(range(len(spec.bands)))
    return Node(_average_bands, [_build_image_node(spec)], band_indices)


def build_nodata_node(spec: ImageSpec) -> Node:
    """Return a node that is true at no-data pixels. Its map has no plane if there are none."""
    return Node(_extract_nodata_mask, [_build_image_node(spec)], len(spec.bands))


def _read_image(request: OutputRequest, fill_value: float) -> Array:
    bands = request.pixels.read(request.window)
    if bands.dtype.kind != "f" or np.isfinite(bands).all():
        return bands
    halo_window = compute_sample_window(request.window, 1, request.pixels.shape, NODATA_FILL_RADIUS)
    bands = request.pixels.read(halo_window)
    mask = np.asarray(~np.isfinite(bands).all(axis=0))
    planes = np.concatenate([np.where(mask, fill_value, bands), mask[None]], dtype=np.float32)
    for _ in range(2):  # The second pass fills the corners.
        mask = _fill_nodata(planes[:-1], mask)
    return FeatureMap(planes, 1, halo_window.top, halo_window.left).view(request.window)


@kernel
def _fill_nodata(bands: Array, nodata_mask: Array) -> Array:
    """Mirror the nearest data in the row or column into no-data pixels, in place.

    Returns the mask of the pixels that are too far from any data.
    """
    height, width = nodata_mask.shape
    too_far = _MAX_FILL_DISTANCE + 1
    min_distances = np.full((height, width), too_far, np.uint8)
    distances = np.empty((height, width), np.uint8)  # To the data, in the current direction.
    for dy, dx in ((0, 1), (0, -1), (1, 0), (-1, 0)):
        for row in range(height):
            y = height - 1 - row if dy > 0 else row
            for column in range(width):
                x = width - 1 - column if dx > 0 else column
                if not nodata_mask[y, x]:
                    distances[y, x] = 0
                    continue
                is_inside = 0 <= y + dy < height and 0 <= x + dx < width
                distance = min(distances[y + dy, x + dx] + 1, too_far) if is_inside else too_far
                distances[y, x] = distance
                if distance < min_distances[y, x]:
                    min_distances[y, x] = distance
                    source_y, source_x = y + 2 * distance * dy, x + 2 * distance * dx
                    is_inside = 0 <= source_y < height and 0 <= source_x < width
                    if not is_inside or nodata_mask[source_y, source_x]:
                        source_y, source_x = y + distance * dy, x + distance * dx
                    for k in range(len(bands)):
                        bands[k, y, x] = bands[k, source_y, source_x]
    return nodata_mask & (min_distances == too_far)  # type: ignore[no-any-return]


def _average_bands(
    request: OutputRequest, image: FeatureMap, band_indices: tuple[int, ...]
) -> Array:
    bands, out = image.view(request.window), request.allocate_output()
    out[0] = bands[band_indices[0]]
    for index in band_indices[1:]:
        out[0] += bands[index]
    if len(band_indices) > 1:
        out /= len(band_indices)
    return out


def _extract_nodata_mask(request: OutputRequest, image: FeatureMap, band_count: int) -> Array:
    return image.view(request.window)[band_count:] > 0


@dataclass(frozen=True)
class EqualisedPixels:
    """An image in which every band has a flat histogram over the range of `spec`.

    `lookup_tables` has the shape (bands, bins), and gives the new value for each bin.
    """

    pixels: Pixels
    spec: ImageSpec
    lookup_tables: Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape

    def read(self, window: Window) -> Array:
        bands = _assign_bins(self.pixels.read(window), self.spec)
        return np.stack([*map(np.take, self.lookup_tables, bands)])


def apply_equalisation(pixels: Pixels, spec: ImageSpec) -> Pixels:
    """Return `pixels` equalised over the whole image if `spec` says so, or else unchanged."""
    if not spec.equalise or isinstance(pixels, EqualisedPixels):
        return pixels
    if isinstance(pixels, Section):
        return pixels.map_pages(spec, lambda page: apply_equalisation(page, spec))
    histograms = np.zeros((len(spec.bands), _HISTOGRAM_BINS + 1))
    for window in get_full_window(pixels).iter_tiles(LARGE_TILE_SIZE):
        bands = _assign_bins(pixels.read(window), spec)
        for histogram, bins in zip(histograms, bands, strict=True):
            histogram += np.bincount(bins.ravel(), minlength=len(histogram))
    cumulative = histograms.cumsum(axis=1)
    tables = spec.low + (spec.high - spec.low) * cumulative / np.maximum(cumulative[:, -2:-1], 1)
    tables[:, -1] = np.nan
    return EqualisedPixels(pixels, spec, tables.astype(np.float32))


def _assign_bins(bands: Array, spec: ImageSpec) -> Array:
    """Return the histogram bin of each value. No-data has an extra bin after the others."""
    scaled = (bands.astype(np.float32) - spec.low) * (_HISTOGRAM_BINS / (spec.high - spec.low))
    bins = np.where(np.isfinite(scaled), np.clip(scaled, 0, _HISTOGRAM_BINS - 1), _HISTOGRAM_BINS)
    return bins.astype(np.intp)
