"""Runs tile functions on a Dask cluster. Tiles are sent to the workers, which need no files."""

import logging
import pickle
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from importlib.metadata import version
from typing import cast

from rulekb.engine.images import ImageEngine
from rulekb.errors import RulekbError
from rulekb.features.catalogue import get_section_radius
from rulekb.features.graph import compute_sample_window
from rulekb.features.source import NODATA_FILL_RADIUS
from rulekb.model.pixels import Array, Pixels, Window
from rulekb.model.rescaling import RescaledImage, get_bounding_window
from rulekb.model.stacks import Section
from rulekb.tiles import T, WorkerPool

TileFunction = Callable[[ImageEngine, Pixels, Window], T]

_CONNECT_TIMEOUT_SECONDS = 10
_WORKER_TIMEOUT_SECONDS = 60
_MAX_PENDING_TILES = 128


class Cluster(WorkerPool):
    """A pool of local threads that read tiles and wait for the scheduler at `address`.

    Dask reruns the tasks of a lost worker. After any other error, every later tile fails with
    the same error, because another image would not succeed either.
    """

    def __init__(self, engine: ImageEngine, address: str, threads: int | None = None) -> None:
        try:
            from dask import config
            from distributed import Client
            from distributed.comm.addressing import get_address_host_port
        except ImportError as error:
            raise RulekbError('`scheduler` needs Dask: pip install "rulekb[dask]"') from error
        self._engine, self._address = engine, address
        self._failure: RulekbError | None = None
        self._closing = threading.Event()
        self._pickled_engine = pickle.dumps(engine)
        self._version = version("rulekb")
        with ExitStack() as cleanup:
            # Tasks contain pixels, which Dask would report as an oversized graph.
            threshold = {"distributed.admin.large-graph-warning-threshold": "1 TB"}
            cleanup.enter_context(config.set(threshold))
            # The client's logger would repeat each failure as a traceback.
            logger = logging.getLogger("distributed.client")
            cleanup.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
            try:
                get_address_host_port(address)  # A client with a bad address hangs on closing.
                self._client = Client(
                    address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False
                )
            except (OSError, ValueError) as error:
                raise RulekbError(f"no Dask scheduler answers there ({error})", address) from error
            cleanup.callback(self._client.close)
            super().__init__(threads or min(2 * self._wait_for_workers(), _MAX_PENDING_TILES))
            self._cleanup = cleanup.pop_all()

    def close(self) -> None:
        self._closing.set()
        super().close()
        self._cleanup.close()

    def run_tile(self, function: TileFunction[T], pixels: Pixels, window: Window) -> T:
        """Call `function` on `window` of `pixels` on a worker, and wait for the result."""
        if self._failure:
            raise self._failure
        call = _TileCall(
            function, _crop_pixels(pixels, window, self._engine.halo, self._engine), window
        )
        try:
            task = self._client.submit(
                _run_on_worker, self._version, self._pickled_engine, call, pure=False
            )
            finished = threading.Event()
            task.add_done_callback(lambda _: finished.set())
            while not self._closing.is_set():
                if finished.wait(1):
                    with suppress(TimeoutError):  # The worker may have died with the result.
                        return cast("T", task.result(timeout=_WORKER_TIMEOUT_SECONDS))
                self._wait_for_workers()
            raise RulekbError("the run was stopped", self._address)
        except Exception as error:
            self._failure = self._failure or self._convert_error(error)
            raise self._failure from error

    def _convert_error(self, error: Exception) -> RulekbError:
        if isinstance(error, RulekbError):
            return error
        if isinstance(error, OSError | CancelledError):
            message = "the connection to the scheduler was lost; run the command again to resume"
        else:
            message = f"a worker failed ({error!r}); each needs rulekb {self._version} and memory"
        return RulekbError(message, self._address)

    def _wait_for_workers(self) -> int:
        """Wait until the cluster has a worker, and return the workers' total number of threads."""
        deadline = time.monotonic() + _WORKER_TIMEOUT_SECONDS
        while not (thread_count := sum(self._client.nthreads().values())):
            if self._closing.wait(0.2) or time.monotonic() > deadline:
                message = f"has no workers; start some with: dask worker {self._address}"
                raise RulekbError(message, self._address)
        return int(thread_count)


@dataclass(frozen=True)
class _CroppedPixels:
    """An image of `shape`, of which `array` holds only the window `bounds`."""

    shape: tuple[int, int]
    bounds: Window
    array: Array

    def read(self, window: Window) -> Array:
        assert self.bounds.union(window) == self.bounds, "the engine read beyond its halo"
        return self.array[:, *window.slices_within(self.bounds)]


def _crop_pixels(pixels: Pixels, window: Window, halo: int, engine: ImageEngine) -> Pixels:
    """Return a picklable copy of `pixels` with only `window` and `halo` pixels around it.

    For a section of a stack, it includes the neighbouring sections that the rules read.
    """
    if isinstance(pixels, RescaledImage):
        scaled_window = get_bounding_window(*pixels.get_scaled_indices(window))
        scaled = _crop_pixels(pixels.scaled_pixels, scaled_window, halo, engine)
        return RescaledImage(_crop_pixels(pixels.source_pixels, window, 0, engine), scaled)
    if isinstance(pixels, Section):
        radii = [get_section_radius(level) for level in engine.rulebase.levels]
        if any(radii):
            stack = pixels.stack
            z_radius = sum(map(stack.get_page_offset, radii))
            z_range = range(max(0, pixels.z - z_radius), min(pixels.z + z_radius + 1, stack.depth))
            pages = {
                z: _crop_pixels(stack.get_section(z).source_pixels, window, halo, engine)
                for z in z_range
            }
            loaded_area = window, halo - NODATA_FILL_RADIUS - engine.spec.grid
            cropped = replace(stack, open_page=pages.__getitem__, loaded_area=loaded_area)
            return cropped.get_section(pixels.z)
    bounds = compute_sample_window(window, 1, pixels.shape, halo)
    return _CroppedPixels(pixels.shape, bounds, pixels.read(bounds))


class _TileCall:
    """Not a tuple or dataclass, because Dask traverses those in search of other tasks."""

    def __init__(self, function: TileFunction[object], pixels: Pixels, window: Window) -> None:
        self.function, self.pixels, self.window = function, pixels, window


def _run_on_worker(client_version: str, pickled_engine: bytes, call: _TileCall) -> object:
    return call.function(_load_engine(client_version, pickled_engine), call.pixels, call.window)


@lru_cache(maxsize=4)
def _load_engine(client_version: str, pickled_engine: bytes) -> ImageEngine:
    if version("rulekb") != client_version:
        raise RulekbError(f"a worker has rulekb {version('rulekb')}, but this is {client_version}")
    return cast("ImageEngine", pickle.loads(pickled_engine))
