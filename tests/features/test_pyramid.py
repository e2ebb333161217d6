"""The pyramid against equations 1 to 3 of Greenspan et al., written literally with SciPy."""

import numpy as np
import pytest
from scipy import ndimage

from rulekb.learners.pyramid import build_pyramid_level
from rulekb.model import ImageSpec, Recipe

W = np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1]) / 256


def apply_low_pass(image):
    return ndimage.convolve(image, W, mode="mirror")


def compute_laplacian(image, n):
    gaussian = image.astype(float)
    for _ in range(n):
        gaussian = apply_low_pass(gaussian)[::2, ::2]
    return gaussian - apply_low_pass(gaussian)


def compute_power(image, n, degrees):
    """The image, not the filter, is modulated. It is padded first, as the wave is not mirrored."""
    level = np.pad(compute_laplacian(image, n), 2, "reflect")
    y, x = np.indices(level.shape)
    theta = np.radians(degrees)
    wave = np.exp(1j * np.pi / 2 * (np.cos(theta) * x + np.sin(theta) * y))
    return np.abs(apply_low_pass(wave * level))[2:-2:2, 2:-2:2]


@pytest.mark.parametrize("n", range(3))
@pytest.mark.parametrize("degrees", [0, 45, 90, 135])
def test_power_follows_the_papers_equations(compute_feature, image, n, degrees):
    feature_map = compute_feature(
        Recipe.from_call("power", wavelength=4 << n, angle=degrees), image
    )
    assert feature_map.stride == 2 << n
    np.testing.assert_allclose(feature_map.array[0], compute_power(image, n, degrees), atol=2e-4)


@pytest.mark.parametrize("n", range(3))
def test_roughness_is_the_reduced_magnitude_of_the_laplacian(compute_feature, image, n):
    feature_map = compute_feature(Recipe.from_call("roughness", wavelength=4 << n), image)
    expected = apply_low_pass(np.abs(compute_laplacian(image, n)))[::2, ::2]
    np.testing.assert_allclose(feature_map.array[0], expected, atol=2e-4)


def test_the_fifteen_attributes_have_one_value_for_each_window(compute_feature):
    spec, level = build_pyramid_level(ImageSpec())
    shapes = [
        compute_feature(a.recipe, np.zeros((64, 32), np.uint8)).array.shape
        for a in level.attributes
    ]
    assert (spec.grid, shapes) == (8, [(1, 8, 4)] * 15)


@pytest.mark.parametrize(
    ("name", "dx", "dy"),
    [("vertical", 1, 0), ("horizontal", 0, 1), ("rising", 1, 1), ("falling", 1, -1)],
)
def test_stripes_are_named_as_they_look(compute_feature, name, dx, dy):
    y, x = np.indices((64, 64))
    stripes = 128 + 100 * np.sin(2 * np.pi / 8 * (dx * x + dy * y) / np.hypot(dx, dy))
    oriented = [a for a in build_pyramid_level(ImageSpec())[1].attributes if "rough" not in a.name]
    strongest = max(oriented, key=lambda a: compute_feature(a.recipe, stripes).array[0, 4, 4])
    assert strongest.name == f"medium_{name}"
