"""Strokes, and the masks in which they are saved."""

import numpy as np
import pytest
import tifffile

from rulekb.io.images.sources import open_pages
from rulekb.io.masks.dataset import read_labelled_images
from rulekb.model import ClassDefinition
from rulekb.model.pixels import Window, get_full_window
from rulekb.workspace.pages import Page
from rulekb.workspace.stroke_store import StrokeStore
from rulekb.workspace.strokes import Stroke, rasterize_path


def create_rectangle(page, window, class_name):
    definition = class_name and ClassDefinition(class_name)
    return Stroke(page, window, np.ones(window.shape, bool), definition)


@pytest.mark.parametrize("size", [1, 3, 9])
def test_a_brush_is_as_wide_as_its_size_and_leaves_no_gaps(size):
    mask = rasterize_path([(10, 10), (40, 10)], size, Window(0, 0, 30, 50))
    assert mask[:, 10:41].sum(0).tolist() == [size] * 31
    assert mask[10].sum() == 30 + size


def test_saved_strokes_are_extended_and_erased_page_by_page(tmp_path):
    image_path, rules_path = tmp_path / "stack.tif", tmp_path / "kb.db"
    tifffile.imwrite(image_path, np.zeros((2, 20, 30), "u1"), photometric="minisblack")
    rasters = tuple(open_pages(image_path))
    first_page, second_page = Page(rasters, 0), Page(rasters, 1)
    first_strokes = [create_rectangle(first_page, Window(0, 0, 10, 10), "=a")]
    later_strokes = [
        create_rectangle(second_page, Window(5, 5, 7, 8), "b"),
        create_rectangle(first_page, Window(0, 0, 10, 4), None),
    ]
    StrokeStore(rules_path).save_strokes(first_strokes, ())
    StrokeStore(rules_path).save_strokes(later_strokes, ())
    directory = tmp_path / "kb-marks"
    image_set = read_labelled_images(image_path, directory, directory / "classes.csv").images
    assert [definition.name for definition in image_set.classes] == ["=a", "b"]
    masks = [image.labels.read(get_full_window(image.labels)) for image in image_set.images]
    assert [np.bincount(mask.ravel()).tolist() for mask in masks] == [[540, 60], [594, 0, 6]]
