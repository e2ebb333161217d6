"""A gigapixel image, scaling to ten times the pixels, and a cluster that loses a worker."""

import math
import statistics

import numpy as np
import tifffile

from rulekb import store
from tests.benchmarks.harness import Result, run_command, temporary_directory
from tests.io.images.helpers import load_image
from tests.prediction.test_cluster import classify_losing_a_worker

TILE_SIDE = 512


def run(data_directory):
    mosaic = load_image(next((data_directory / "mosaic5/test/images").iterdir()))
    with temporary_directory() as directory:
        kb_path, output_directory = directory / "kb.db", directory / "out"
        run_command("learn", data_directory / "mosaic5/train", "-o", kb_path)

        def measure_classify(side, run_count=3, tiled=False):
            """Return the median seconds and the peak MiB on an image of `side` pixels square."""
            path = write_mosaic(directory / f"{side}.tif", mosaic, side, tiled)
            commands = [
                run_command("classify", kb_path, path, "-o", output_directory)
                for _ in range(run_count)
            ]
            seconds = statistics.median(command.seconds for command in commands)
            return seconds, max(command.peak_mib for command in commands)

        seconds_1mp, seconds_16mp, seconds_64mp = (
            measure_classify(side)[0] for side in (1024, 4096, 8192)
        )
        seconds_160mp, _ = measure_classify(12953, run_count=1)
        seconds_1gp, peak_mib = measure_classify(32768, run_count=1, tiled=True)
        yield Result("1 gigapixel, tiled: memory", peak_mib, "MiB", at_most=1024)
        # Subtracting the run on 1 MP removes the start-up time from the rates.
        rate_1gp = (1024 - 1) / (seconds_1gp - seconds_1mp)
        rate_64mp = (64 - 1) / (seconds_64mp - seconds_1mp)
        yield Result(
            "1 gigapixel, tiled: rate against 64 MP",
            100 * rate_1gp / rate_64mp,
            "%",
            at_least=80,
            note=f"{rate_1gp:.0f} and {rate_64mp:.0f} MP/s",
        )
        command = run_command("explain", kb_path, directory / "32768.tif", "--at", "20000,30000")
        yield Result("explain --at on 1 gigapixel", command.seconds, "s", at_most=2)
        yield Result("160 MP against 16 MP", seconds_160mp / seconds_16mp, "times", at_most=12)
        command = run_command(
            "regions", kb_path, directory / "8192.tif", "-o", directory / "r.geojson"
        )
        yield Result("regions of 64 MP to GeoJSON", command.seconds, "s")
        difference_count = count_cluster_differences(directory)
        yield Result(
            "Dask, one of two workers killed: labels that differ", difference_count, "px", at_most=0
        )


def write_mosaic(path, mosaic, side, tiled):
    """Write an uncompressed TIFF, `side` pixels square, that repeats the array `mosaic`."""
    if tiled:
        tile = np.tile(mosaic, (TILE_SIDE // len(mosaic),) * 2)
        tiles = (tile for _ in range((side // TILE_SIDE) ** 2))
        tifffile.imwrite(path, tiles, shape=(side, side), dtype=np.uint8, tile=tile.shape)
    else:
        repeats = math.ceil(side / len(mosaic))
        tifffile.imwrite(path, np.tile(mosaic, (repeats, repeats))[:side, :side])
    return path


def count_cluster_differences(directory):
    """Count the pixels whose label on a cluster that loses a worker differs from the local one."""
    rulebase = store.load_rulebase(directory / "kb.db")
    path = classify_losing_a_worker(rulebase, directory / "8192.tif", directory / "dask", tile=1024)
    return np.count_nonzero(tifffile.imread(path) != tifffile.imread(directory / "out/8192.tif"))
