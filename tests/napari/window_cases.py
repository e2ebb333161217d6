"""Tests of the plug-in in a real window. `test_window.py` runs them under Xvfb."""

import gc
import json
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from qtpy.QtCore import Qt

from rulekb import store
from rulekb.workspace.workspace import Workspace
from tests.napari.driver import NapariDriver

SOOT_PATH, CHALK_PATH = [(8, 6), (14, 30), (22, 56)], [(42, 6), (48, 30), (56, 56)]


@pytest.fixture(scope="module")
def driver():
    driver = NapariDriver()
    gc.freeze()  # napari runs the garbage collector whenever it removes a layer.
    return driver


@pytest.fixture
def user(driver, tmp_path, monkeypatch):
    """A window takes seconds to open, so the tests share one, each with a new dock."""
    errors = []
    monkeypatch.setattr(sys, "excepthook", lambda *error: errors.append(error[1]))
    monkeypatch.chdir(tmp_path)
    driver.open_dock()
    yield driver
    if errors:
        raise errors[0]
    driver.viewer.window.remove_dock_widget(driver.dock_widget)
    driver.wait_until_idle()
    if driver.dialog:
        driver.click_button("Discard")
    assert not {"strokes", "labels"} & {layer.name for layer in driver.viewer.layers}
    driver.canvas.makeCurrent()  # See `Dock._remove_panel`.
    driver.viewer.layers.clear()


def create_two_class_image(seed=0):
    noise = np.random.default_rng(seed).normal(0, 4, (64, 64))
    return (np.repeat([40, 200], 32) + noise).astype("u1")


def test_from_an_unlabelled_image_to_saved_rules_and_a_labelled_directory(user):
    Path("scans").mkdir()
    Image.fromarray(create_two_class_image()).save("scans/a.png")
    user.viewer.open("scans/a.png", plugin="napari")
    user.wait_until_idle()
    panel, layers = user.panel, user.viewer.layers
    user.paint_stroke("<b>soot", *SOOT_PATH)
    assert panel.status_label.text().startswith("Only <b>soot is painted")
    assert panel.status_label.textFormat() == Qt.TextFormat.PlainText
    user.paint_stroke("chalk", *CHALK_PATH)
    assert layers["strokes"].data[30, [14, 31, 48]].tolist() == [1, 0, 2]
    assert layers["labels"].data[30, [20, 54]].tolist() == [1, 2]
    assert "held-out accuracy" in panel.status_label.text()

    user.click_button("Undo")
    assert (layers["strokes"].data.max(), layers["labels"].data.max()) == (1, 0)
    user.click_button("Redo")
    user.click_button("Show least sure")
    layers["probability"].visible = True
    user.wait_until_idle()
    probability, uncertainty = layers["probability"].data[30], layers["least sure"].data[30]
    assert probability[14] < 0.5 < probability[48]
    assert uncertainty[14] == pytest.approx(2 * probability[14], abs=0.01)

    user.click_button("Why?")
    user.drag_pointer((48, 30))
    assert panel.explanation_tab.toPlainText().startswith("Pixel 48,30: chalk")

    user.window.close()
    user.wait_until_idle()
    assert "2 strokes" in user.dialog.text()
    user.click_button("Cancel")
    assert user.window.isVisible()
    user.click_button("Save a.db")
    user.enter_file_path(Path("scans/a.db").absolute())
    assert store.load_rulebase("scans/a.db") == panel.workspace.draft.rulebase
    reopened = Workspace.open(["scans/a.db", "scans/a.png"])
    reopened.browser.load_inputs()
    reopened.jobs.wait_until_idle()
    assert np.array_equal(reopened.brush.mask, layers["strokes"].data)

    user.click_button("Label a directory")
    user.enter_file_path(Path("scans").absolute())
    assert "Labelled 1 image" in user.dock.message_label.text()
    assert np.array_equal(Image.open("scans-labels/a.png"), layers["labels"].data)


def test_a_rule_edit_updates_the_labels_of_a_stack_and_can_be_reverted(user):
    Path("kb.rules").write_text(
        "match evidence\nimage bands grey range 0..255 grid 1\n"
        "attribute light: number 0..255 = brightness()\nclass dark\nclass bright\n"
        "rule shade: if [light < 100] then dark +2\nrule glare: if [light > 90] then bright +1\n"
    )
    store.save_rulebase(Path("kb.db"), store.load_rulebase("kb.rules"), "First")
    pages = np.stack([create_two_class_image(), create_two_class_image()[:, ::-1]])
    user.viewer.add_image(pages, scale=(1, 2, 3), translate=(0, 50, 70))
    user.wait_until_idle()
    user.click_button("Open rules")
    user.enter_file_path(Path("kb.db").absolute())
    panel, layers = user.panel, user.viewer.layers
    user.viewer.dims.set_current_step(0, 1)
    user.wait_until_idle()
    assert layers["labels"].data[9, [9, 50]].tolist() == [2, 1]
    assert np.array_equal(layers["labels"].extent.world, layers[0].extent.world[:, 1:])
    user.click_list_row(panel.rules_tab.rule_list, 0)
    assert layers["selected rule"].visible
    assert layers["selected rule"].data[9, [9, 50]].tolist() == [0, 1]
    user.type_text(
        panel.rules_tab.text_editor, "rule shade: if [lihgt < 250] then dark +2", enter=False
    )
    assert "lihgt" in panel.rules_tab.problem_label.text()
    user.type_text(
        panel.rules_tab.text_editor, "rule shade: if [light < 250] then dark +2", enter=False
    )
    assert (layers["labels"].data == 1).all()
    user.click_button("Save")
    user.click_tab(2)
    user.click_list_row(panel.tabs.currentWidget().revision_list, 1)
    user.click_button("Bring back")
    assert layers["labels"].data[9, [9, 50]].tolist() == [2, 1]
    user.click_list_row(panel.class_list, 1)
    user.drag_pointer((5, 9), (15, 9))
    assert layers["strokes"].data[9, [10, 30]].tolist() == [2, 0]
    user.viewer.dims.set_current_step(0, 0)
    user.wait_until_idle()
    assert not layers["strokes"].data.any()


def test_shapes_become_strokes_that_can_be_erased(user):
    shape = {"label": "pore", "shape_type": "rectangle", "points": [[4, 4], [30, 30]]}
    Path("a.json").write_text(json.dumps({"shapes": [shape]}))
    user.viewer.add_image(create_two_class_image())
    user.wait_until_idle()
    user.click_button("Load shapes")
    user.enter_file_path(Path("a.json").absolute())
    assert user.panel.class_list.item(0).text().startswith("pore")
    user.click_button("Erase")
    user.drag_pointer((2, 10), (40, 10))
    assert user.panel.workspace.brush.mask[[10, 20, 40], 20].tolist() == [0, 1, 0]
