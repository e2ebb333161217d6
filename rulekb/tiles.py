"""Applies a function to many tiles on threads, with results in order and in bounded memory."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, Self, TypeVar

import numpy as np
from cachetools import LRUCache, cached

from rulekb import limits
from rulekb.errors import OptionError
from rulekb.model.pixels import Array, Window
from rulekb.model.training import ProgressCallback, ignore_progress

T = TypeVar("T")
Job = TypeVar("Job")

# These sides, in pixels, are large compared with a halo, and keep a thread to a few hundred MiB.
SMALL_TILE_SIZE = 512
"""For work that holds a map for every class or attribute."""
TILE_SIZE = 1024
"""For labelling."""
LARGE_TILE_SIZE = 2048
"""For work on a coarse grid, and for reading alone."""
_MAX_TILE_SIZE = 4096
_MAX_TILE_ROW_PIXELS = 2**26  # A file's strips stay decoded while a row of tiles is labelled.
_MIN_CACHED_BLOCKS = 4

MAX_PARALLEL_FILES = 8
"""Each file may be decoded whole."""
_MAX_PARALLEL_IMAGES = 4
"""Each thread holds all feature maps of its image."""


class Tile(NamedTuple):
    """A window in one of several pages: the sections of a stack, or the images of a set."""

    page: int
    window: Window


def list_tiles(pages: Iterable[Window], size: int) -> list[Tile]:
    """Return tiles of `size` pixels that cover `pages`, page by page and then row by row."""
    return [
        Tile(page, tile) for page, window in enumerate(pages) for tile in window.iter_tiles(size)
    ]


def choose_tile_size(size: int, shapes: Sequence[tuple[int, int]], threads: int | None) -> int:
    """Double `size` for pages of `shapes`, as long as each thread still gets two tiles.

    A tile is labelled in bands of rows, so a larger one saves halo and takes little more memory.
    """
    min_tile_count = 2 * (threads or count_usable_cores())
    pixel_count, max_width = sum(map(math.prod, shapes)), max(width for _, width in shapes)
    while (
        size < _MAX_TILE_SIZE
        and min_tile_count * (2 * size) ** 2 <= pixel_count
        and 2 * size * max_width <= _MAX_TILE_ROW_PIXELS
    ):
        size *= 2
    return size


def group_points_by_tile(ys: Array, xs: Array, size: int) -> list[tuple[Window, Array]]:
    """Return the bounding window and the indices of the points in each tile of `size` pixels."""
    keys = (ys.astype(np.int64) // size << 32) + xs // size
    order = np.argsort(keys, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(order) else []
    return [
        (Window(int(ys[g].min()), int(xs[g].min()), int(ys[g].max()) + 1, int(xs[g].max()) + 1), g)
        for g in groups
    ]


def map_tiles(
    function: Callable[[Job], T],
    tiles: Iterable[Job],
    threads: int | None = None,
    progress: ProgressCallback = ignore_progress,
    stage: str = "Labelling",
) -> Iterator[T]:
    """Yield `function(tile)` in order from a new pool, and report `progress` as `stage`."""
    jobs = list(tiles)
    with WorkerPool(threads) as pool:
        for finished_count, result in enumerate(pool.map(function, jobs), 1):
            progress(stage, finished_count / len(jobs))
            yield result


class WorkerPool:
    """A pool of `threads` that several images can share: by default, one for each usable core."""

    def __init__(self, threads: int | None = None) -> None:
        if threads is not None and not 1 <= threads <= limits.MAX_THREADS:
            raise OptionError(f"`threads` must be from 1 to {limits.MAX_THREADS}, not {threads}")
        self.threads = threads or count_usable_cores()
        self._executor = ThreadPoolExecutor(self.threads, "rulekb-tile")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Cancel the jobs that have not started, and wait for the others."""
        self._executor.shutdown(cancel_futures=True)

    def map(self, function: Callable[[Job], T], jobs: Iterable[Job]) -> Iterator[T]:
        """Yield `function(job)` in the order of `jobs`, computing only a few results ahead."""
        pending: deque[Future[T]] = deque()
        try:
            for job in jobs:
                pending.append(self._executor.submit(function, job))
                if len(pending) > 2 * self.threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()


def map_parallel(
    function: Callable[[Job], T], jobs: Iterable[Job], max_threads: int = _MAX_PARALLEL_IMAGES
) -> list[T]:
    """Return `function(job)` for `jobs` as large as whole images, on up to `max_threads`."""
    with ThreadPoolExecutor(min(count_usable_cores(), max_threads)) as executor:
        return list(executor.map(function, jobs))


def create_block_cache(max_bytes: int) -> Callable[[Hashable, Callable[[], Array]], Array]:
    """Return `get_block(key, compute)`, which caches read-only arrays up to `max_bytes`.

    The latest few arrays are kept however large they are. Threads that request the same key wait
    for the one that computes it.
    """
    max_charge = max_bytes // _MIN_CACHED_BLOCKS
    blocks = LRUCache[Hashable, Array](max_bytes, lambda array: min(array.nbytes, max_charge))

    @cached(blocks, key=lambda key, compute: key, condition=threading.Condition())
    def get_block(key: Hashable, compute: Callable[[], Array]) -> Array:
        array = compute()
        array.flags.writeable = False
        return array

    return get_block


def count_usable_cores() -> int:
    """Return the number of cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
