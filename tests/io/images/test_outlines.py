import numpy as np
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from rasterio.features import rasterize

from rulekb.io.images.outlines import trace_outlines
from rulekb.model.pixels import Window
from rulekb.regions.components import Regions


def compute_signed_area(ring):
    x, y = np.transpose(ring)
    return (x[:-1] * y[1:] - x[1:] * y[:-1]).sum() / 2


@given(
    arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=12), elements=st.integers(0, 2))
)
def test_outlines_are_simple_rings_that_fill_their_regions(labels):
    regions = Regions.from_labels(labels.clip(0, 1))
    numbers = range(1, regions.count + 1)
    for number, rings in zip(numbers, trace_outlines(regions, numbers), strict=True):
        shape = {"type": "Polygon", "coordinates": [ring.tolist() for ring in rings]}
        rasterised = rasterize([shape], (40, 40), transform=rasterio.Affine.translation(-1, -1))
        assert (
            rasterised[1:, 1:][: len(labels), : labels.shape[1]]
            == regions.render_mask(number, Window(0, 0, *labels.shape))
        ).all()
        shell, *holes = rings
        assert compute_signed_area(shell) > 0
        assert all(compute_signed_area(hole) < 0 for hole in holes)
        assert sum(map(compute_signed_area, rings)) == regions.pixels[number - 1]
        assert all(len(np.unique(ring, axis=0)) == len(ring) - 1 for ring in rings)
