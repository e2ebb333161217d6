"""Lines, rays and edge-preserving means against their definitions, written with SciPy."""

import numpy as np
import pytest
from scipy import ndimage

from rulekb.model import Recipe

GREY, RELATIVE_GREY = Recipe.from_call("brightness"), Recipe.from_call("relative_brightness")


def sample_paths(image, distances, angles):
    """Return the values along each path, as (directions, samples, rows, columns)."""
    margin = max(distances)
    padded = np.pad(image.astype(float), margin, "reflect")

    def shift_image(distance, angle):
        y, x = (margin + round(distance * f(angle)) for f in (np.sin, np.cos))
        return padded[y : y + len(image), x : x + len(image.T)]

    return np.array([[shift_image(d, angle) for d in distances] for angle in angles])


@pytest.mark.parametrize("radius", [1, 3, 8])
def test_lines(compute_feature, image, radius):
    distances = [d for d in range(-radius, radius + 1) if d]
    means = sample_paths(image, distances, np.arange(8) * np.pi / 8).mean(axis=1)
    line, trench = (Recipe.from_call(name, GREY, length=2 * radius) for name in ("line", "trench"))
    np.testing.assert_allclose(
        compute_feature(line, image).array[0], means.max(0) - means.mean(0), 0, 1e-3
    )
    np.testing.assert_allclose(
        compute_feature(trench, image).array[0], means.mean(0) - means.min(0), 0, 1e-3
    )


@pytest.mark.parametrize("reach", [1, 5, 8])
def test_enclosure_along_rays(compute_feature, image, reach):
    rays = sample_paths(image, range(1, reach + 1), np.arange(8) * np.pi / 4)
    rise, fall = rays.max(axis=1) - image, image - rays.min(axis=1)
    expected = {"wall": rise.min(0), "moat": fall.min(0), "all_round": rise.min(0) + image}
    for name, values in expected.items():
        actual = compute_feature(Recipe.from_call(name, GREY, reach=reach), image).array[0]
        np.testing.assert_allclose(actual, values, 0, 1e-3)


def test_a_patch_averages_noise_away_and_keeps_its_edge(compute_feature):
    bands = np.tile(np.repeat([50.0, 150.0], 32), (128, 2))
    noisy = (bands + np.random.default_rng(0).normal(0, 8, bands.shape)).astype(np.float32)
    actual = compute_feature(
        Recipe.from_call("patch", Recipe.from_call("pooled", GREY, cell=2), window=16), noisy
    )
    errors = np.abs(actual.array[0] - bands[::2, ::2])
    assert errors[:, 38:42].max() < 2
    assert errors[:, 35:45].max() < 8  # An ordinary mean has an error of 25 there.


def test_hysteresis_lifts_a_faint_line_only_where_it_joins_a_clear_one(compute_feature):
    faint = np.zeros((9, 20), np.float32)
    faint[2], faint[6], faint[2, 0] = 0.4, 0.4, 1
    actual = compute_feature(Recipe.from_call("linked", GREY, reach=10), faint).array[0]
    np.testing.assert_allclose(actual[2], [1] + [0.7] * 10 + [0.4] * 9, 1e-6)
    np.testing.assert_allclose(actual[6], 0.4)


def test_top_hats_and_the_distances_to_the_extremes(compute_feature, image):
    image, square = image.astype(np.float32), {"size": 5, "mode": "mirror"}
    high, low = ndimage.maximum_filter(image, **square), ndimage.minimum_filter(image, **square)
    for name, expected in {
        "gap": ndimage.black_tophat(image, **square),
        "spot": ndimage.white_tophat(image, **square),
        "below_highest": high - image,
        "above_lowest": image - low,
        "between": (image - low) / np.maximum(high - low, 1e-6),
    }.items():
        np.testing.assert_allclose(
            compute_feature(Recipe.from_call(name, GREY, window=2), image).array[0], expected
        )


@pytest.fixture
def blobs():
    noise = np.random.default_rng(0).normal(size=(256, 256))
    return (120 + 200 * ndimage.gaussian_filter(noise, 3)).astype(np.float32)


def test_relative_brightness_is_a_standard_score_at_any_exposure(compute_feature, blobs):
    actual = compute_feature(RELATIVE_GREY, blobs).array[0]
    grey = ndimage.gaussian_filter(blobs, 1)[::2, ::2]
    level = ndimage.gaussian_filter(grey, 16)
    score = (grey - level) / np.sqrt(ndimage.gaussian_filter(grey**2, 16) - level**2)
    assert np.abs(actual - score / (1 + np.abs(score) / 10)).mean() < 0.04
    np.testing.assert_allclose(
        compute_feature(RELATIVE_GREY, 0.6 * blobs + 90).array[0], actual, atol=2e-3
    )
    assert (
        np.abs(compute_feature(RELATIVE_GREY, np.full((9, 9), 201.3, np.float32)).array).max()
        < 1e-3
    )


def test_a_bright_speck_leaves_the_relative_brightness_around_it(compute_feature, blobs):
    undisturbed = compute_feature(RELATIVE_GREY, blobs).array[0]
    blobs[60:66, 60:66] = 50_000
    assert np.abs(compute_feature(RELATIVE_GREY, blobs).array[0] - undisturbed)[50:].max() < 0.15
