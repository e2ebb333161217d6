"""The rules are relearned after each stroke, and the user's edits are preserved."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from rulekb import store
from rulekb.workspace.training import TrainingOption

SOOT_PATH, CHALK_PATH = [(10, 6), (20, 56)], [(44, 6), (54, 56)]


def paint_stroke(workspace, class_name, points, wait=True):
    workspace.brush.select_class(class_name)
    workspace.brush.paint_path(points, 9)
    if wait:
        workspace.jobs.wait_until_idle()


@pytest.fixture(autouse=True)
def scan_images(tmp_path):
    """Two noisy images, whose left half is dark and whose right half is bright."""
    for seed, name in enumerate(("scan.png", "other.png")):
        noise = np.random.default_rng(seed).normal(0, 4, (64, 64))
        Image.fromarray((np.repeat([40, 200], 32) + noise).astype("u1")).save(tmp_path / name)


@pytest.fixture
def workspace(open_workspace):
    """A workspace that has learned rules from one stroke on each half of `scan.png`."""
    workspace = open_workspace("scan.png")
    paint_stroke(workspace, "soot", SOOT_PATH)
    expected_status = "Only soot is painted; learning needs strokes of two classes."
    assert workspace.training.status == expected_status
    paint_stroke(workspace, "chalk", CHALK_PATH)
    return workspace


def test_a_stroke_and_its_rules_are_undone_together(workspace):
    assert workspace.labels.current.labels[30, [5, 60]].tolist() == [1, 2]
    assert "held-out accuracy 100" in workspace.training.status
    assert workspace.draft.undo_edit() == "Paint chalk"
    workspace.jobs.wait_until_idle()
    assert (workspace.labels.current, list(workspace.brush.pixel_counts)) == (None, ["soot"])
    workspace.draft.redo_edit()
    workspace.jobs.wait_until_idle()
    assert workspace.labels.current.labels[30, [5, 60]].tolist() == [1, 2]


def test_saving_waits_for_training_and_preserves_the_colours(open_workspace):
    workspace = open_workspace("scan.png")
    workspace.brush.select_class("chalk")
    paint_stroke(workspace, "soot", SOOT_PATH, wait=False)
    paint_stroke(workspace, " Chalk ", CHALK_PATH, wait=False)
    expected_colours = {c.name: c.colour for c in workspace.brush.classes}
    workspace.saver.save_draft()
    workspace.jobs.wait_until_idle()
    assert not workspace.draft.has_unsaved_work
    assert {c.name: c.colour for c in store.load_rulebase("scan.db").classes} == expected_colours
    assert np.asarray(Image.open("scan-marks/scan.png"))[30, [15, 31, 49]].tolist() == [1, 0, 2]


def test_strokes_on_an_image_that_is_not_open_are_still_used(workspace, open_workspace):
    workspace.saver.save_draft()
    workspace.jobs.wait_until_idle()
    reopened = open_workspace("scan.db", "other.png")
    assert reopened.brush.pixel_counts == workspace.brush.pixel_counts
    paint_stroke(reopened, "soot", SOOT_PATH)
    assert "held-out" in reopened.training.status
    assert reopened.draft.rulebase.class_names == ("soot", "chalk")


@pytest.mark.parametrize("parameter_index", [0, -1], ids=["threshold", "weight"])
def test_an_edited_rule_blocks_automatic_training_until_it_is_locked(workspace, parameter_index):
    draft, editor = workspace.draft, workspace.editor
    editor.select_rule(draft.rulebase.rules[0].name, parameter_index)
    editor.nudge_parameter(1)
    edited_rule = editor.rule
    paint_stroke(workspace, "soot", [(5, 5)])
    assert editor.rule == edited_rule
    assert edited_rule.name in workspace.training.status
    editor.toggle_locked()
    paint_stroke(workspace, "soot", [(5, 25)])
    assert not draft.snapshot.needs_training
    locked_rules = [rule for rule in draft.rulebase.rules if rule.locked]
    assert [rule.selectors for rule in locked_rules] == [edited_rule.selectors]


def test_changes_to_a_copy_of_the_mask_become_strokes(workspace):
    mask = workspace.brush.mask.copy()
    mask[:, :32], mask[0, 0], mask[0, 1], mask[63, 63] = 0, 1, 9, 2
    workspace.training.set_option(TrainingOption.TRAIN_ON_STROKE, False)
    workspace.brush.apply_mask(mask)
    workspace.jobs.wait_until_idle()
    mask[0, 1] = 0  # Code 9 belongs to no class.
    assert np.array_equal(workspace.brush.mask, mask)
    assert workspace.training.status == "The last strokes are not learned yet."


def test_labelling_a_directory_skips_the_saved_strokes(workspace, tmp_path):
    workspace.saver.save_draft()
    workspace.jobs.wait_until_idle()
    workspace.outputs.label_directory(Path())
    workspace.jobs.wait_until_idle()
    summary = Path(f"{tmp_path}-labels/summary.csv").read_text().splitlines()[1:]
    assert {Path(line.split(",")[0]).name for line in summary} == {"scan.png", "other.png"}
    assert "marks" not in "".join(summary)


def test_a_stroke_directory_without_an_image_list_opens(open_workspace):
    Path("scan-marks").mkdir()
    Path("scan-marks/classes.csv").write_text("value,name\n1,soot\n2,chalk\n")
    mask = Image.fromarray(np.tile(np.repeat(np.uint8([0, 1, 0, 2]), 16), (64, 1)))
    mask.putpalette([0, 0, 0, 255, 0, 0, 0, 0, 255])
    mask.save("scan-marks/scan.png")
    brush = open_workspace("scan.png").brush
    assert brush.pixel_counts == {"soot": 1024, "chalk": 1024}
    assert np.array_equal(brush.mask, mask)
