"""Labels image files into a directory. A run is parallel and resumable, and survives bad files."""

from __future__ import annotations

import hashlib
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rulekb.engine.images import ImageEngine
from rulekb.errors import RulekbError
from rulekb.files import PathLike, get_stat_signature
from rulekb.io.images.class_areas import (
    Area,
    add_dissolved_counts,
    add_plane_indices,
    zero_nodata_areas,
)
from rulekb.io.images.clipping import list_clip_files
from rulekb.io.images.geometry import Geometry
from rulekb.io.images.options import DEFAULT_READ_OPTIONS, Reading
from rulekb.io.images.output_directory import (
    LEGEND_FILE_NAME,
    SUMMARY_FILE_NAME,
    OutputDirectory,
    OutputPaths,
    find_input_images,
)
from rulekb.io.images.output_writer import (
    OutputTile,
    WriteTargets,
    build_output_tile,
    write_outputs,
)
from rulekb.io.images.preprocessing import preprocess_page
from rulekb.io.images.raster import Raster, get_hyperstack_axes
from rulekb.io.images.sources import open_pages, resolve_geometry
from rulekb.io.images.stacking import has_spacing, open_stacks
from rulekb.model import Match, RuleBase
from rulekb.model.pixels import Array, Pixels, Window, get_full_window
from rulekb.model.training import ProgressCallback, ignore_progress
from rulekb.names import pluralize
from rulekb.prediction.image_prediction import describe_resampling
from rulekb.prediction.pixels import resolve_tile_size
from rulekb.prediction.postprocessing import compute_tile_runs, postprocess_page
from rulekb.tiles import WorkerPool, choose_tile_size, map_tiles

if TYPE_CHECKING:
    from rulekb.regions.postprocessing import RegionPostprocessor

TileRunner = Callable[[Callable[[ImageEngine, Pixels, Window], Any], Pixels, Window], Any]
"""Calls a function on one tile, in the current thread or on a cluster."""

# Larger images are labelled one at a time: each uses all threads, and may be decoded in one piece.
_LARGE_IMAGE_PIXELS = 2**25


@dataclass(frozen=True)
class LabelledFile:
    """The outputs for `image`. `resumed` is True if an earlier run with these rules wrote them."""

    image: Path
    labels: Path
    overlay: Path
    probabilities: Path | None
    areas: tuple[Area, ...]
    resumed: bool


@dataclass(frozen=True)
class LabelledFiles:
    """The outcome of each input, and the paths of the legend and the summary."""

    done: tuple[LabelledFile, ...]
    failed: tuple[RulekbError, ...]
    notes: tuple[str, ...]
    legend: Path
    summary: Path


def classify_images(
    rulebase: RuleBase,
    inputs: Sequence[PathLike],
    output_directory: PathLike,
    *,
    match: Match | None = None,
    closed_set: bool = False,
    probabilities: bool = False,
    tile: int | None = None,
    threads: int | None = None,
    scheduler: str | None = None,
    reading: Reading = DEFAULT_READ_OPTIONS,
    force: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> LabelledFiles:
    """Label the files and directories `inputs` into `output_directory`.

    A file that fails does not stop the others. The keywords are those of
    `KnowledgeBase.classify_files`.
    """
    engine = ImageEngine(rulebase, match, closed_set)
    tile_size = resolve_tile_size(engine, tile, probabilities)
    stacks = open_stacks(find_input_images(inputs), reading) if has_spacing(reading) else {}
    # The labels of a file that is one section also depend on the files of the other sections.
    section_files = [path for path, pages in stacks.items() if len(pages) == 1]
    signatures = [*map(get_stat_signature, list_clip_files(reading.within) + section_files)]
    settings = version("rulekb"), rulebase, engine.match, closed_set, reading, signatures
    settings_hash = hashlib.sha256(repr(settings).encode()).hexdigest()
    if scheduler:
        from rulekb.prediction.cluster import Cluster

        cluster = Cluster(engine, scheduler, threads)
        workers: WorkerPool = cluster
        run_tile: TileRunner = cluster.run_tile
    else:
        workers, run_tile = WorkerPool(threads), lambda function, *tile: function(engine, *tile)
    with workers, OutputDirectory(Path(output_directory), rulebase, settings_hash, force) as output:
        plans, notes = output.plan_outputs(inputs, probabilities)
        batch = _BatchRun(
            engine,
            workers,
            run_tile,
            tile_size,
            adapt_tile_size=not (tile or probabilities or scheduler),
            output=output,
            reading=reading,
            progress=progress,
            file_count=len(plans),
            stacks=stacks,
        )
        # Two extra file threads hide disk latency. `workers` is entered again so that, on an
        # interrupt, the tile threads stop first, which ends the file threads immediately.
        with ThreadPoolExecutor(workers.threads + 2, "rulekb-file") as file_threads, workers:
            outcomes = list(file_threads.map(batch.label_file, plans))
        for message, files in sorted(batch.resampled_files.items()):
            others = f" and {pluralize(len(files) - 1, 'other image')}" if len(files) > 1 else ""
            notes.append(f"{min(files)}{others}: {message}")
        done = tuple(outcome for outcome in outcomes if isinstance(outcome, LabelledFile))
        failures = [
            (paths, outcome)
            for paths, outcome in zip(plans, outcomes, strict=True)
            if isinstance(outcome, RulekbError)
        ]
        errors = list(dict.fromkeys(error for _, error in failures))  # A cluster error repeats.
        try:
            notes += output.write_summary(plans, [paths for paths, _ in failures])
        except RulekbError as error:
            if done:
                errors.append(error)
    legend, summary = output.path / LEGEND_FILE_NAME, output.path / SUMMARY_FILE_NAME
    return LabelledFiles(done, tuple(errors), tuple(notes), legend, summary)


@dataclass
class _BatchRun:
    """The state that the file threads share. `adapt_tile_size` enlarges a large image's tiles.

    `stacks` comes from `open_stacks`. `resampled_files` is keyed by the message for its files.
    """

    engine: ImageEngine
    workers: WorkerPool
    run_tile: TileRunner
    tile_size: int
    adapt_tile_size: bool
    output: OutputDirectory
    reading: Reading
    progress: ProgressCallback
    file_count: int
    stacks: dict[Path, list[Raster]]
    resampled_files: dict[str, set[Path]] = field(default_factory=dict)
    _files_done: float = 0
    _progress_lock: threading.Lock = field(default_factory=threading.Lock)
    _large_image_lock: threading.Lock = field(default_factory=threading.Lock)

    def label_file(self, paths: OutputPaths) -> LabelledFile | RulekbError:
        """Label one file unless an earlier run did. An error is returned, not raised."""
        try:
            areas = self.output.find_completed_areas(paths) if self.file_count > 1 else None
            if resumed := areas is not None:
                self._report_progress(paths, 1)
            areas = areas or self._write_outputs(paths)
        except RulekbError as error:
            return error
        probabilities = paths.probabilities if paths.with_probabilities else None
        return LabelledFile(
            paths.image, paths.labels, paths.overlay, probabilities, tuple(areas), resumed
        )

    def _write_outputs(self, paths: OutputPaths) -> list[Area]:
        rulebase = self.engine.rulebase
        rasters = self.stacks.get(paths.image) or open_pages(paths.image)
        shapes, tile_size = [raster.shape for raster in rasters], self.tile_size
        if self.adapt_tile_size:
            tile_size = choose_tile_size(tile_size, shapes, self.workers.threads)
        is_large = sum(map(math.prod, shapes)) > _LARGE_IMAGE_PIXELS
        with self._large_image_lock if is_large else nullcontext():
            pages = [preprocess_page(raster, self.engine.spec, self.reading) for raster in rasters]
            for message in filter(None, (describe_resampling(self.engine.spec, p) for p in pages)):
                self.resampled_files.setdefault(message, set()).add(paths.image)
            geometries = [resolve_geometry(raster, self.reading) for raster in rasters]
            dissolved_counts: list[Array] = []  # Filled as `tiles` is consumed.
            if rulebase.regions:
                tiles = self._iter_postprocessed_tiles(
                    paths, pages, geometries, tile_size, dissolved_counts
                )
            else:
                tiles = self._iter_tiles(paths, pages, geometries, tile_size)
            recorded_areas: list[Area] = []  # `stage_outputs` reads it when the block ends.
            with self.output.stage_outputs(paths, recorded_areas) as (labels, overlay, *maps):
                targets = WriteTargets(labels, overlay, maps[0] if maps else None, paths.as_tiff)
                page_layouts = list(zip(shapes, geometries, strict=True))
                is_section = paths.image in self.stacks and len(rasters) == 1
                axes = None if is_section else get_hyperstack_axes(rasters)
                areas = write_outputs(rulebase, page_layouts, tiles, tile_size, targets, axes)
                if axes or is_section:
                    areas = add_plane_indices(areas, rasters)
                if self.reading.within:
                    areas = zero_nodata_areas(areas)
                if dissolved_counts:
                    areas = add_dissolved_counts(areas, dissolved_counts)
                recorded_areas += areas
        return recorded_areas

    def _iter_tiles(
        self,
        paths: OutputPaths,
        pages: Sequence[Pixels],
        geometries: Sequence[Geometry],
        tile_size: int,
    ) -> Iterator[OutputTile]:
        """Label the tiles of all pages in one stream, so that small pages use every thread."""
        pixel_count = sum(math.prod(page.shape) for page in pages)
        jobs = (
            (
                partial(_label_tile, paths.with_probabilities, geometries[index], index == 0),
                pixels,
                window,
            )
            for index, pixels in enumerate(map(self.engine.prepare_image, pages))
            for window in get_full_window(pixels).iter_tiles(tile_size)
        )
        for tile in self.workers.map(lambda job: self.run_tile(*job), jobs):
            self._report_progress(paths, math.prod(tile.window.shape) / pixel_count)
            yield tile

    def _iter_postprocessed_tiles(
        self,
        paths: OutputPaths,
        pages: Sequence[Pixels],
        geometries: Sequence[Geometry],
        tile_size: int,
        dissolved_counts: list[Array],
    ) -> Iterator[OutputTile]:
        """Run the region stage on each page, append to `dissolved_counts`, and yield its tiles.

        The labels are painted from the regions. Only probabilities need a second pass of the rules.
        """
        engine, workers = self.engine, self.workers
        pixel_count = sum(math.prod(page.shape) for page in pages)

        def compute_runs(pixels: Pixels, window: Window) -> Any:
            self._report_progress(paths, math.prod(window.shape) / pixel_count)
            return self.run_tile(compute_tile_runs, pixels, window)

        def run_region_stage(page: Pixels) -> RegionPostprocessor:
            map_windows = partial(workers.map, jobs=get_full_window(page).iter_tiles(tile_size))
            return postprocess_page(engine, page, map_windows, workers.threads, compute_runs)

        def paint_tile(window: Window) -> OutputTile:
            """Paints a tile of the current page of the loop below."""
            score_tile = partial(ImageEngine.label_window, probabilities=True)
            scored = self.run_tile(score_tile, pixels, window) if paths.with_probabilities else None
            labels = postprocessor.label_window(window, scored)
            return build_output_tile(
                engine.spec,
                pixels,
                window,
                labels,
                geometry=geometries[index],
                in_preview=index == 0,
            )

        # Pages that fit in one tile are processed in parallel, or they would leave threads idle.
        if len(pages) > 1 and all(max(page.shape) <= tile_size for page in pages):
            postprocessors = map_tiles(run_region_stage, pages, workers.threads)
        else:
            postprocessors = map(run_region_stage, pages)
        for index, postprocessor in enumerate(postprocessors):
            pixels = engine.prepare_image(pages[index])
            dissolved_counts.append(postprocessor.dissolved_counts)
            yield from workers.map(paint_tile, get_full_window(pixels).iter_tiles(tile_size))

    def _report_progress(self, paths: OutputPaths, file_fraction: float) -> None:
        with self._progress_lock:
            self._files_done += file_fraction
            fraction = min(1, self._files_done / self.file_count)
            self.progress(f"Labelling {paths.image.name}", fraction)


def _label_tile(
    probabilities: bool,
    geometry: Geometry,
    in_preview: bool,
    engine: ImageEngine,
    pixels: Pixels,
    window: Window,
) -> OutputTile:
    """Label and encode one tile: all the work that threads or cluster workers can share."""
    labels = engine.label_window(pixels, window, probabilities)
    return build_output_tile(
        engine.spec, pixels, window, labels, geometry=geometry, in_preview=in_preview
    )
