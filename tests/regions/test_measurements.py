import numpy as np
import pytest
from scipy import ndimage
from skimage.measure import regionprops_table

from rulekb.model.pixels import ArrayPixels, Scale, Window
from rulekb.regions.components import Regions
from rulekb.regions.measurements import Measurements
from tests.io.images.helpers import make_threshold_rules

REFERENCE = {
    "area": "area",
    "diameter": "equivalent_diameter_area",
    "length": "axis_major_length",
    "width": "axis_minor_length",
    "centre_y": "centroid-0",
    "centre_x": "centroid-1",
    "solidity": "solidity",
    "mean_grey": "intensity_mean",
    "perimeter": "perimeter",
}


def measure_labels(labels, spacing=(1, 1), image=None):
    scale = Scale("nm", lambda *coordinates: spacing)
    pixels = None if image is None else ArrayPixels(image[None])
    rules = make_threshold_rules()
    numbers = np.uint8([0, *rules.class_numbers])[np.uint8(labels)]
    return Measurements(Regions.from_labels(numbers), rules, pixels, scale)


@pytest.mark.parametrize(
    ("shape", "blur", "spacing"),
    [((30, 40), 0, (1, 1)), ((20, 1100), 3, (2.5, 2.5)), ((60, 70), 2, (2, 3))],
)
def test_measurements_are_those_of_regionprops(shape, blur, spacing):
    image = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), blur)
    measurements = measure_labels(1 + (image > 0), spacing, image)
    names = {k: v for k, v in REFERENCE.items() if k != "perimeter" or spacing[0] == spacing[1]}
    properties = {"orientation", *(name.partition("-")[0] for name in names.values())}
    numbers = measurements.regions.render_numbers(Window(0, 0, *shape))
    table = regionprops_table(numbers, image, properties, spacing=spacing)
    for name, reference_name in names.items():
        assert measurements[name] == pytest.approx(table[reference_name], abs=1e-5), name
    is_elongated = measurements["length"] > 1.001 * measurements["width"]
    angle_errors = np.radians(measurements["orientation"]) - table["orientation"]
    assert np.sin(angle_errors[is_elongated]) == pytest.approx(0, abs=1e-6)


def test_location_and_neighbours():
    labels = np.ones((20, 30))
    labels[5:10, 5:14] = labels[0:3, 20:23] = 2
    measurements = measure_labels(labels, (1, 2))
    assert measurements["touches_border"].tolist() == [True, False, True]
    assert measurements["surroundings"].tolist() == [1, 0, 0]
    distance = np.hypot(7 - 1, 2 * (21 - 9))
    assert measurements["nearest"] == pytest.approx([np.nan, distance, distance], nan_ok=True)
    assert measurements["perimeter"][1] == pytest.approx(2 * 4 * 1 + 2 * 8 * 2, rel=0.03)


def test_a_disc_is_round_and_a_bar_is_not():
    ys, xs = np.ogrid[:60, :100]
    shapes = (np.hypot(ys - 30, xs - 30) < 20) | ((abs(ys - 30) < 25) & (abs(xs - 80) < 3))
    _, disc, bar = measure_labels(1 + shapes)["roundness"]
    assert disc > 0.9
    assert bar == pytest.approx(4 * np.pi * 49 * 5 / (2 * 48 + 2 * 4) ** 2)
