"""The counts and sizes of objects against the truth, and the speed of measuring them."""

import numpy as np
from skimage.measure import label, regionprops_table

from rulekb.model.pixels import ArrayPixels, Scale
from rulekb.regions.components import Regions
from rulekb.regions.measurements import Measurements
from tests.benchmarks.harness import Result, time_call
from tests.benchmarks.image_helpers import learn_job, read_mask, read_split
from tests.io.images.helpers import LIGHT, make_threshold_rules
from tests.regions.test_measurements import REFERENCE


def run(data_directory):
    job = data_directory / "nuclei"
    kb = learn_job(job)
    f1, pixels_only_f1 = (
        100 * variant.evaluate(job / "test", classes=job / "classes.csv").object_f1
        for variant in (kb, kb.pixels_only)
    )
    note = f"{pixels_only_f1:.1f} without the stage"
    yield Result("nuclei: F1 of single nuclei", f1, "%", at_least=86, note=note)
    for split in ("train", "strokes"):
        yield from compare_precipitates(data_directory / "superalloy", split)
    yield compare_measurement_speed()


def compare_precipitates(job, split):
    """Compare each precipitate class's count and median diameter with those of the test masks."""
    kb = learn_job(job, split)
    statistics = kb.regions(job / "test/images", max_listed=0).census.classes
    masks = [read_mask(image) for image in read_split(job, "test", kb.rulebase).images]
    for number, name in enumerate(kb.classes[1:], 2):
        areas = np.hstack(
            [np.bincount(label(mask == number, connectivity=1).flat)[1:] for mask in masks]
        )
        summary = statistics[name].summary
        for quantity, measured, expected in (
            ("count", summary.count, len(areas)),
            ("median diameter", summary.quartiles[1], np.median(np.sqrt(4 * areas / np.pi))),
        ):
            yield Result(
                f"superalloy {split}: {quantity} of {name}",
                100 * abs(measured / expected - 1),
                "% off",
                at_most=15,
                note=f"{measured:.4g} against {expected:.4g}",
            )


def compare_measurement_speed(side=8192, cell_side=26):
    """Time about 100,000 ellipses. Only rulekb's time includes finding the connected components."""
    rng, cell_count = np.random.default_rng(0), side // cell_side + 1
    radii = rng.uniform(3, 12, (2, cell_count, cell_count))
    x_radii, y_radii = radii.repeat(cell_side, 1).repeat(cell_side, 2).astype("f4")
    offsets = np.arange(cell_count * cell_side, dtype="f4") % cell_side - cell_side / 2
    mask = (np.hypot(offsets / x_radii, offsets[:, None] / y_radii) < 1)[:side, :side]
    image, region_numbers = rng.integers(256, size=mask.shape, dtype=np.uint8), label(mask)

    def measure_regions(window):
        regions = Regions.from_labels(np.uint8(LIGHT) * mask[window], no_data=~mask[window])
        pixels = ArrayPixels(image[None, *window])
        measurements = Measurements(regions, make_threshold_rules(), pixels, Scale())
        return [measurements[name] for name in (*REFERENCE, "orientation")]

    measure_regions(np.s_[:99, :99])  # This compiles the kernels.
    seconds = time_call(measure_regions, np.s_[:, :])
    properties = {"orientation", *(name.split("-")[0] for name in REFERENCE.values())}
    peer_seconds = time_call(regionprops_table, region_numbers, image, properties)
    return Result(
        f"Measuring {region_numbers.max():,} regions on 64 MP",
        peer_seconds / seconds,
        "× regionprops_table",
        at_least=2,
        note=f"{seconds:.1f} and {peer_seconds:.0f} s",
    )
