"""Proposed edits, and rows that are added as rule tests."""

import shutil
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image

import rulekb


async def test_one_key_applies_an_edit_to_a_misclassified_row(run_tui, write_loan_rules, match):
    async with run_tui(**write_loan_rules(match)) as user:
        text = await user.press_keys("n", "p")
        assert "Edits that make it approve" in text
        assert "mends 1 and breaks 0 of 4 labelled rows" in text
        assert "100.0%" in await user.press_keys("1")
        assert "75.0%" in await user.press_keys("u")


async def test_a_click_applies_an_edit_to_a_misclassified_region(run_tui, write_stripe_rules):
    async with run_tui(**write_stripe_rules()) as user:
        assert "mends 2,048 and breaks 0" in await user.press_keys("n", "p")
        await user.pilot.click("NumberedOptionsDialog Button")
        assert "100.0%" in await user.wait_until_idle()


async def test_without_true_classes_the_user_names_one(run_tui, write_stripe_rules):
    async with run_tui(write_stripe_rules()["paths"]) as user:
        await user.click_pixel(48, 30)
        assert "Which class should it be?" in await user.press_keys("p")
        assert "changes 2,048 of 6,144 pixels" in await user.press_keys("enter")
        await user.press_keys("escape")
        assert not user.workspace.draft.has_unsaved_work


async def test_one_key_adds_a_row_as_a_test(run_tui, write_loan_rules):
    async with run_tui(**write_loan_rules()) as user:
        await user.press_keys("2", "c", "c", "down", "down", "c", "ctrl+s")
        assert "has these values already" in user.notification_text
        assert "The rules fail it now" in user.notification_text
    text = rulekb.open("kb.rules").text
    assert "test row_1:\n  given income = 52, housing = own\n  expect approve" in text
    assert "test row_3:\n  given income = 35, housing = rent\n  expect approve" in text


async def test_edits_are_evaluated_on_the_images_that_are_not_open(run_tui, write_stripe_rules):
    """The grey stripe should be dark in the open image, and is rightly bright in the other one."""
    write_stripe_rules()
    for directory, name in product(("images", "masks"), ("a.png", "b.png")):
        Path(directory).mkdir(exist_ok=True)
        shutil.copy("stripes.png" if directory == "images" else "truth.png", Path(directory, name))
    Image.fromarray(np.tile(np.repeat(np.uint8([1, 2, 2]), 32), (64, 1))).save("masks/b.png")
    async with run_tui(["kb.rules", "images"], masks="masks", classes="legend.csv") as user:
        text = await user.press_keys("n", "p")
        assert "mends 2,048 and breaks 2,048 of 12,288 labelled pixels" in text
