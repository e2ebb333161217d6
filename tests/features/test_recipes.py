"""Each recipe against SciPy or a surface whose answer is known."""

import numpy as np
import pytest
from scipy import ndimage

from rulekb.features.catalogue import RECIPES, describe_extreme_value, describe_feature
from rulekb.features.source import apply_equalisation
from rulekb.model import ImageSpec, Recipe
from rulekb.model.pixels import ArrayPixels, Window, get_full_window

GREY = Recipe.from_call("brightness")
Y, X = np.indices((128, 128), np.float32) - 64
REQUIRED_OPTIONS = {"window": 6, "size": 3, "wavelength": 8, "angle": 45, "cell": 4, "mask": "E5L5"}
REQUIRED_OPTIONS |= {"low": 0, "high": 255, "length": 12, "reach": 6, "band": "grey"}


def build_example_call(signature):
    options = {o.name: REQUIRED_OPTIONS[o.name] for o in signature.options if o.default is None}
    return Recipe.from_call(
        signature.name,
        *[GREY, Recipe.from_call("mean", GREY, window=8)][: signature.input_count],
        **options,
    )


def get_centre_value(feature_map):
    return feature_map.array[0, 64 // feature_map.stride, 64 // feature_map.stride]


@pytest.mark.parametrize(
    "name", [name for name, s in RECIPES.items() if not s.reads_previous_level]
)
def test_a_window_holds_the_same_bits_as_the_whole_image(compute_feature, image, name):
    recipe = build_example_call(RECIPES[name])
    full_map = compute_feature(recipe, image)
    assert np.isfinite(full_map.array).all()
    assert "{" not in describe_feature(recipe)
    assert describe_extreme_value(recipe, True) != describe_extreme_value(recipe, False)
    for window in Window(0, 0, *image.shape).iter_tiles(29):
        tile_map = compute_feature(recipe, image, window)
        rows, columns = tile_map.array.shape[1:]
        sample_window = Window(
            tile_map.top, tile_map.left, tile_map.top + rows, tile_map.left + columns
        )
        np.testing.assert_array_equal(tile_map.array, full_map.view(sample_window))


@pytest.mark.parametrize("window", [1, 2, 3, 4, 8, 12, 16])
def test_a_mean_is_a_gaussian_of_half_the_window(compute_feature, window):
    # The mean of x² under a kernel is the kernel's variance.
    sigma = np.sqrt(
        get_centre_value(compute_feature(Recipe.from_call("mean", GREY, window=window), X * X))
    )
    assert sigma == pytest.approx(window / 2, rel=0.04)


def test_spread_is_a_standard_deviation(compute_feature):
    assert get_centre_value(
        compute_feature(Recipe.from_call("spread", GREY, window=8), 3 * X)
    ) == pytest.approx(12, 0.01)


@pytest.mark.parametrize("size", [1, 2, 4, 8])
def test_derivatives_are_scaled_by_their_size(compute_feature, size):
    ramp, saddle = 3 * X + 4 * Y, (2 * (X + Y) ** 2 - (X - Y) ** 2) / 40
    edge, ridge, valley = (
        Recipe.from_call(name, GREY, size=size) for name in ("edge", "ridge", "valley")
    )
    assert get_centre_value(compute_feature(edge, ramp)) == pytest.approx(5 * size, 1e-3)
    assert get_centre_value(compute_feature(valley, saddle)) == pytest.approx(0.2 * size**2, 1e-3)
    assert get_centre_value(compute_feature(ridge, saddle)) == pytest.approx(0.1 * size**2, 1e-3)


@pytest.mark.parametrize("window", [1, 2, 5, 13])
def test_extremes(compute_feature, image, window):
    for name, reference in ("highest", ndimage.maximum_filter), ("lowest", ndimage.minimum_filter):
        actual = compute_feature(Recipe.from_call(name, GREY, window=window), image).array[0]
        np.testing.assert_array_equal(actual, reference(image, 2 * window + 1, mode="mirror"))


@pytest.mark.parametrize(
    ("bright", "dark"), [("highlights", "shadows"), ("crests", "furrows"), ("peaks", "pits")]
)
def test_bright_and_dark_measures(compute_feature, bright, dark):
    dome, bright_call, dark_call = (
        250 - np.hypot(X, Y) ** 1.2,
        build_example_call(RECIPES[bright]),
        build_example_call(RECIPES[dark]),
    )
    assert (
        get_centre_value(compute_feature(bright_call, dome))
        > get_centre_value(compute_feature(dark_call, dome))
        >= 0
    )
    np.testing.assert_allclose(
        compute_feature(bright_call, dome).array, compute_feature(dark_call, -dome).array, atol=1e-3
    )


def test_laws_energy(compute_feature, image):
    mask = np.outer([-1, -2, 0, 2, 1], [1, 4, 6, 4, 1])
    response = np.abs(ndimage.correlate(image.astype(float), mask, mode="mirror"))
    actual = compute_feature(Recipe.from_call("laws", mask="E5L5", window=10), image).array[0]
    np.testing.assert_allclose(
        actual, ndimage.uniform_filter(response, 10, mode="mirror"), atol=0.01
    )


def test_bands_ratios_and_levels(compute_feature):
    spec, colours = ImageSpec(("red", "green", "blue")), np.array([[[90, 5]], [[30, 0]], [[0, 1]]])
    red, green = (Recipe.from_call("brightness", band=band) for band in ("red", "green"))

    def compute_row(recipe):
        return compute_feature(recipe, colours.astype(np.uint8), spec=spec).array[0, 0].tolist()

    assert compute_row(GREY) == [40, 2]
    assert compute_row(Recipe.from_call("difference", green, red)) == [-60, -5]
    assert compute_row(Recipe.from_call("ratio", red, green)) == pytest.approx([3, 5e6])
    assert compute_row(Recipe.from_call("quantise", red, low=0, high=55, levels=55)) == [54, 5]


def test_nodata_acts_like_the_edge_of_the_image(compute_feature):
    texture = np.random.default_rng(2).uniform(0, 255, (80, 121)).astype(np.float32)
    padded = np.pad(texture, ((0, 0), (0, 80)), constant_values=np.nan)
    recipe = Recipe.from_call("mean", Recipe.from_call("roughness", wavelength=4), window=8)
    unpadded = compute_feature(recipe, texture).array
    np.testing.assert_allclose(
        compute_feature(recipe, padded).array[..., : unpadded.shape[2]], unpadded, 1e-5
    )


def test_equalisation_gives_each_value_its_rank():
    pixels = apply_equalisation(
        ArrayPixels(np.array([[[10, 10, 20, 200, np.nan]]])), ImageSpec(equalise=True)
    )
    np.testing.assert_array_equal(
        pixels.read(get_full_window(pixels)), [[[127.5, 127.5, 191.25, 255, np.nan]]]
    )


def test_a_shared_window_is_described_once():
    fine, coarse = (
        Recipe.from_call("mean", Recipe.from_call("roughness", wavelength=w), window=8)
        for w in (4, 16)
    )
    assert describe_feature(Recipe.from_call("ratio", fine, coarse)).count("within 8 px") == 1
