"""Saving never loses a stroke, and never shows it on another image."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from rulekb.io.images.sources import open_pages
from rulekb.io.masks.dataset_files import open_dataset_files
from rulekb.model import ClassDefinition
from rulekb.model.pixels import Window, get_full_window
from rulekb.workspace.pages import Page
from rulekb.workspace.stroke_store import StrokeStore
from rulekb.workspace.strokes import Stroke


@pytest.fixture(autouse=True)
def project_directory(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")


def open_page(path):
    if not Path(path).exists():
        Image.new("L", (20, 10)).save(path)
    return Page(tuple(open_pages(path)), 0)


def save_columns(image_path, column_count):
    """Paint and save the first `column_count` columns of an image, each of which has 10 pixels."""
    window = Window(0, 0, 10, column_count)
    stroke = Stroke(
        open_page(image_path), window, np.ones(window.shape, bool), ClassDefinition("a")
    )
    StrokeStore(Path("kb.db")).save_strokes([stroke], ())


def count_saved_pixels(image_path, rules_path="kb.db"):
    mask = StrokeStore(Path(rules_path)).open_mask(open_page(image_path), (), {"a": 1})
    return mask.read(get_full_window(mask)).sum()


@pytest.mark.parametrize("other_path", ["a.jpg", "a.tif", "A.png", "../a.png"])
def test_images_with_similar_names_have_separate_masks(other_path):
    save_columns("a.png", 5)
    assert count_saved_pixels(other_path) == 0
    save_columns(other_path, 2)
    save_columns("a.png", 6)
    assert [count_saved_pixels(path) for path in ("a.png", other_path)] == [60, 20]
    pairs = open_dataset_files(["a.png", other_path], "kb-marks").mask_pairs
    counts = {page.name: np.count_nonzero(Image.open(mask.path)) for page, mask in pairs}
    assert counts == {"a.png": 60, other_path: 20}


def test_a_mask_that_an_older_index_shares_is_split_on_saving():
    save_columns("a.png", 5)
    Path("kb-marks/.images").write_text(json.dumps(["a.png", "a.jpg"]))
    save_columns("a.jpg", 7)
    assert [count_saved_pixels(path) for path in ("a.png", "a.jpg")] == [50, 70]


def test_a_mask_follows_an_image_that_was_moved_next_to_the_rules():
    save_columns("../a.png", 5)
    shutil.move("../a.png", "a.png")
    assert count_saved_pixels("a.png") == 50


def test_saved_strokes_are_copied_even_if_their_image_is_missing():
    save_columns("a.png", 5)
    Path("a.png").unlink()
    StrokeStore(Path("../copy.db")).save_strokes(
        list(StrokeStore(Path("kb.db")).read_strokes()), ()
    )
    assert count_saved_pixels("a.png", "../copy.db") == 50


def test_a_stroke_that_is_painted_while_the_mask_loads_is_kept(open_workspace):
    open_page("a.png")
    workspace = open_workspace(Path("a.png").resolve())
    workspace.brush.select_class("a")
    workspace.browser.select_input(0)
    workspace.brush.apply_mask(np.eye(10, 20, dtype=np.uint8))
    workspace.jobs.wait_until_idle()
    assert workspace.brush.pixel_counts == {"a": 10}
