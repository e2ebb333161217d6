import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from rulekb.model.pixels import Window
from rulekb.regions.components import Regions, Runs

LABELS = arrays(
    np.uint8,
    array_shapes(min_dims=2, max_dims=2, max_side=12),
    elements=st.integers(0, 2),
    fill=st.nothing(),
)


@given(LABELS)
def test_regions_are_scipys_components_largest_first(labels):
    regions = Regions.from_labels(labels, no_data=labels == 2)
    numbers = regions.render_numbers(Window(0, 0, *labels.shape))
    expected = []
    for value in (0, 1):
        components, count = ndimage.label(labels == value)
        expected += [components == n for n in range(1, count + 1)]
    expected.sort(key=lambda mask: (-mask.sum(), mask.argmax()))
    assert regions.count == len(expected)
    for number, mask in enumerate(expected, 1):
        assert ((numbers == number) == mask).all()
        ys, xs = mask.nonzero()
        assert [list(coordinates) for coordinates in regions.sample_region(number, 1000)] == [
            list(xs),
            list(ys),
        ]
        assert mask[regions.sample_region(number, 3)[::-1]].all()
        assert regions.get_number_at(*regions.interior_points[number - 1]) == number
        assert list(regions.boxes[number - 1]) == [min(ys), min(xs), max(ys) + 1, max(xs) + 1]


@given(LABELS, st.integers(1, 5))
def test_tiles_change_no_region(labels, tile_size):
    window = Window(0, 0, *labels.shape)
    tiles = [
        Runs.from_codes(labels[w.slices], None, w, labels.shape[1])
        for w in window.iter_tiles(tile_size)
    ]
    tiled, untiled = Regions.from_tiles(labels.shape, tiles, ""), Regions.from_labels(labels)
    assert tiled.run_starts.tolist() == untiled.run_starts.tolist()
    assert (tiled.render_numbers(window) == untiled.render_numbers(window)).all()
