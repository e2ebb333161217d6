"""Joins the labelled tiles of a page into regions, and runs the region stage on them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from rulekb.engine.images import ImageEngine
from rulekb.features.graph import compute_sample_window
from rulekb.io.images.clipping import ClippedPixels
from rulekb.io.images.preprocessing import get_image_name, get_measurement_scale
from rulekb.model import RuleBase
from rulekb.model.pixels import Pixels, Window, get_full_window
from rulekb.model.rescaling import RescaledImage
from rulekb.tiles import LARGE_TILE_SIZE, TILE_SIZE, map_tiles

if TYPE_CHECKING:
    from rulekb.regions.components import Regions, Runs
    from rulekb.regions.postprocessing import RegionPostprocessor

_INITIAL_MARGIN = 64  # In pixels, around the pixel that is explained.
_MAX_WINDOW_FRACTION = 1 / 4  # Beyond this fraction of the page, labelling all of it is as fast.


def compute_tile_runs(engine: ImageEngine, pixels: Pixels, window: Window) -> Runs:
    """Label `window` and return the run-length encoding of its labels."""
    from rulekb.regions.components import Runs

    labels, no_data, _ = engine.label_window(pixels, window)
    return Runs.from_codes(labels, no_data, window, pixels.shape[1])


def get_clipped_source(image: Pixels) -> ClippedPixels | None:
    """Return the source of the preprocessed `image` if the option `within` clips it."""
    source = image.source_pixels if isinstance(image, RescaledImage) else None
    return source if isinstance(source, ClippedPixels) else None


def postprocess_page(
    engine: ImageEngine,
    image: Pixels,
    map_windows: Callable[[Callable[[Window], Runs]], Iterable[Runs]],
    threads: int | None,
    compute_runs: Callable[[Pixels, Window], Runs] | None = None,
) -> RegionPostprocessor:
    """Find the regions of the preprocessed `image`, and run the region stage on them.

    `map_windows` applies a function to every tile of the image, in order. `compute_runs` replaces
    `compute_tile_runs`, for example to run it on a cluster.
    """
    from rulekb.regions.components import Regions
    from rulekb.regions.postprocessing import RegionPostprocessor

    rulebase, name, clip_regions = engine.rulebase, get_image_name(image), None
    if rulebase.regions and (clipped := get_clipped_source(image)):
        clip_regions = _encode_clip_mask(clipped, name)
        image = _dilate_clip_mask(image)
    scale = get_measurement_scale(rulebase, image)
    compute_runs = compute_runs or partial(compute_tile_runs, engine)
    pixels = engine.prepare_image(image)
    tiles = map_windows(partial(compute_runs, pixels))
    regions = Regions.from_tiles(image.shape, tiles, name)
    always_labels = partial(engine.compute_always_labels, pixels)
    return RegionPostprocessor(
        rulebase, regions, image, scale, threads, clip_regions, always_labels
    )


def postprocess_around_pixel(
    engine: ImageEngine, image: Pixels, x: int, y: int, threads: int | None
) -> RegionPostprocessor | None:
    """Run the region stage on a window around `x`, `y`, enlarged until that pixel's label is final.

    Returns None if the window would exceed `_MAX_WINDOW_FRACTION` of the preprocessed `image`.
    """
    from rulekb.regions.components import Regions, Runs
    from rulekb.regions.postprocessing import RegionPostprocessor

    rulebase, (height, width) = engine.rulebase, image.shape
    image = _dilate_clip_mask(image)
    pixels = engine.prepare_image(image)
    compute_runs = partial(compute_tile_runs, engine, pixels)
    always_labels = partial(engine.compute_always_labels, pixels)
    scale = get_measurement_scale(rulebase, image)
    core, margin = _choose_initial_window(rulebase, image.shape, x, y)
    while True:
        window = compute_sample_window(core, 1, image.shape, margin)
        if math.prod(window.shape) >= _MAX_WINDOW_FRACTION * height * width:
            return None
        outside = (
            Window(0, 0, window.top, width),
            window._replace(left=0, right=window.left),
            window._replace(left=window.right, right=width),
            Window(window.bottom, 0, height, width),
        )
        tiles = [Runs.create_unlabelled(strip, width) for strip in outside if min(strip.shape)]
        tiles += map_tiles(compute_runs, window.iter_tiles(engine.tile_size), threads)
        # The tiles form no regular grid, so they are joined as a single row of tiles.
        single_row = (tile._replace(top=0) for tile in tiles)
        regions = Regions.from_tiles(image.shape, single_row, get_image_name(image))
        postprocessor = RegionPostprocessor(
            rulebase, regions, image, scale, threads, None, always_labels
        )
        if postprocessor.is_label_final(x, y):
            return postprocessor
        margin *= 2


def _choose_initial_window(
    rulebase: RuleBase, shape: tuple[int, int], x: int, y: int
) -> tuple[Window, int]:
    """Return the window that the region steps need for pixel `x`, `y`, and a margin around it."""
    core, margin = Window(y, x, y + 1, x + 1), _INITIAL_MARGIN
    steps = rulebase.regions.steps if rulebase.regions else ()
    if any(step.name == "split" for step in steps):
        top, left = y - y % TILE_SIZE, x - x % TILE_SIZE  # `split` works on whole tiles.
        core, margin = Window(top, left, top + TILE_SIZE, left + TILE_SIZE), TILE_SIZE // 4
    if any(step.name == "fill" and "pixels" not in dict(step.options) for step in steps):
        # Without a size limit, only a path to the page's border proves that a region is no hole.
        border_points = (0, x), (shape[0] - 1, x), (y, 0), (y, shape[1] - 1)
        top, left = min(border_points, key=partial(math.dist, (y, x)))
        core = core.union(Window(top, left, top + 1, left + 1))
    return core, margin


def _dilate_clip_mask(image: Pixels) -> Pixels:
    """Let the region stage see beyond the clip mask, so that the mask's border changes no label."""
    if isinstance(image, RescaledImage) and (clipped := get_clipped_source(image)):
        return replace(image, source_pixels=clipped.dilate_clip_mask())
    return image


def _encode_clip_mask(clipped: ClippedPixels, name: str) -> Regions:
    """Return the inside of the clip mask as run-length encoded regions."""
    from rulekb.regions.components import Regions, Runs

    def encode_window(window: Window) -> Runs:
        mask = clipped.read_clip_mask(window)[0].view(np.uint8)
        return Runs.from_codes(mask, mask == 0, window, clipped.shape[1])

    windows = get_full_window(clipped).iter_tiles(LARGE_TILE_SIZE)
    return Regions.from_tiles(clipped.shape, map(encode_window, windows), name)
