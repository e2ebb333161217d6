"""Example patches of an image where an attribute is low and high."""

import numpy as np

from rulekb.queries.patches import find_example_patches


def test_patches_are_disjoint_at_both_extremes_and_skip_outliers():
    values = np.tile(np.arange(200, dtype=np.float32), (100, 1))
    values[50, 100], values[:, 20] = 1e6, np.nan
    low, high = find_example_patches(values, np.dstack([values] * 3), radius=10)
    for patches, min_x, max_x in ((low, 10, 16), (high, 184, 190)):
        assert [patch.pixels.shape for patch in patches] == [(20, 20, 3)] * 3
        for patch in patches:
            assert min_x <= patch.x == patch.value == patch.pixels[10, 10, 0] <= max_x
        assert np.diff(sorted(patch.y for patch in patches)).min() >= 20


def test_patch_size_is_limited_by_a_tiny_image():
    values = np.float32([[0, 1, 2]])
    low, high = find_example_patches(values, values, radius=64)
    assert ([patch.x for patch in low], [patch.x for patch in high]) == ([0], [2])


def test_constant_attribute_has_no_patches():
    assert find_example_patches(np.ones((40, 40)), np.ones((40, 40)), radius=4) == ([], [])
