"""Writing the labels, preview and probabilities of one image from a stream of tiles."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rulekb.io.images.class_areas import Area, build_page_areas, measure_label_sizes
from rulekb.io.images.geometry import Geometry
from rulekb.io.images.label_files import (
    PageLayout,
    build_class_palette,
    join_into_strips,
    open_tiff_writer,
    write_label_page,
    write_label_png,
)
from rulekb.io.images.preview import Preview, append_legend, subsample_tile
from rulekb.io.images.probability_files import open_probability_file
from rulekb.io.images.raster import HyperstackAxes
from rulekb.model import ImageSpec, RuleBase
from rulekb.model.pixels import Array, Pixels, Window


class WriteTargets(NamedTuple):
    """The files to write. The labels are a TIFF if `as_tiff` is set, and otherwise a PNG."""

    labels: Path
    overlay: Path
    probabilities: Path | None
    as_tiff: bool


class OutputTile(NamedTuple):
    """One tile's part of each output.

    `label_sizes` comes from `measure_label_sizes`, and `preview` from `subsample_tile`.
    """

    window: Window
    labels: Array
    probabilities: Array | None
    label_sizes: Array
    preview: Array | None


def build_output_tile(
    spec: ImageSpec,
    pixels: Pixels,
    window: Window,
    prediction: tuple[Array, Array | None, Array | None],
    *,
    geometry: Geometry,
    in_preview: bool,
) -> OutputTile:
    """Do the per-tile work for `write_outputs`, which any thread or machine can do.

    `prediction` holds the labels, no-data mask and probabilities for `window` of `pixels`.
    `in_preview` says whether the tile belongs to the page that the preview shows.
    """
    labels, nodata_mask, probabilities = prediction
    return OutputTile(
        window,
        labels,
        probabilities,
        label_sizes=measure_label_sizes(labels, nodata_mask, window, geometry),
        preview=subsample_tile(pixels, spec, window, labels) if in_preview else None,
    )


def write_outputs(
    rulebase: RuleBase,
    pages: Sequence[PageLayout],
    stream: Iterator[OutputTile],
    tile_size: int,
    targets: WriteTargets,
    axes: HyperstackAxes | None,
) -> list[Area]:
    """Write the files of `targets`, and return the class areas of all `pages`.

    `stream` yields the tiles of `tile_size` page by page and row by row. The preview shows the
    first page.
    """
    palette = build_class_palette(rulebase)
    preview = Preview(pages[0][0])
    areas: list[Area] = []

    def consume_page(page_index: int, totals: Array) -> Iterator[tuple[Window, Array]]:
        """Yield one page's labels, and pass the rest of each tile to the other outputs."""
        height, width = pages[page_index][0]
        for tile in islice(stream, -(-height // tile_size) * -(-width // tile_size)):
            totals += tile.label_sizes
            if tile.preview is not None:
                preview.add_tile(tile.window, tile.preview)
            if write_probabilities and tile.probabilities is not None:
                write_probabilities(page_index, tile.window, tile.probabilities)
            yield tile.window, tile.labels

    with ExitStack() as stack:
        label_writer = targets.as_tiff and stack.enter_context(
            open_tiff_writer(targets.labels, sum(math.prod(shape) for shape, _ in pages))
        )
        write_probabilities = targets.probabilities and stack.enter_context(
            open_probability_file(targets.probabilities, pages, rulebase.class_names, axes)
        )
        for page_index, (shape, geometry) in enumerate(pages):
            totals = np.zeros((2, 257))
            tiles = consume_page(page_index, totals)
            if label_writer:
                write_label_page(label_writer, tiles, (shape, geometry), tile_size, palette, axes)
            else:
                write_label_png(
                    targets.labels, np.vstack([*join_into_strips(tiles)]), palette, geometry
                )
            areas += build_page_areas(rulebase, page_index + 1, totals, geometry.area_unit)
    captions = [
        (area.number, f"{area.name}  {area.pixels / math.prod(pages[0][0]):.1%}")
        for area in areas
        if area.page == 1 and area.pixels
    ]
    overlay = append_legend(preview.render_overlay(palette), palette, captions)
    overlay.save(targets.overlay, "JPEG", quality=88)
    return areas
