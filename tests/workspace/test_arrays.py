"""An array from a viewer uses the pages of its file if they match, and is read directly if not."""

import numpy as np
import tifffile

from rulekb.workspace.arrays import open_array_pages

VALUES = np.random.default_rng(0).integers(0, 4000, (3, 2, 20, 20), "u2")


def test_the_channels_of_a_hyperstack_are_bands_of_one_page(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", VALUES, imagej=True, metadata={"axes": "ZCYX"})
    pages = open_array_pages(VALUES, False, path, "a")
    assert [(page.path, page.band_count) for page in pages.rasters] == [(path, 2)] * 3
    assert [pages.get_page_index(index) for index in ((0, 1), (2, 0), (2, 1))] == [0, 2, 2]


def test_an_array_that_differs_from_its_file_is_read_directly_under_another_name(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", VALUES[0, 0])
    (page,) = open_array_pages(VALUES[0, 0, ::-1], False, path, "a").rasters
    assert page.path.stem != path.stem
    assert np.array_equal(page.read(page.window).values[0], VALUES[0, 0, ::-1])
