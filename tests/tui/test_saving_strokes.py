"""Strokes that are painted with the mouse and saved with the keyboard."""

from pathlib import Path

import numpy as np
from PIL import Image

from rulekb import store


def count_mask_pixels(directory):
    return {path.name: np.count_nonzero(Image.open(path)) for path in Path(directory).glob("*.png")}


async def test_images_that_differ_in_their_suffix_have_two_masks(run_tui, write_stripe_rules):
    write_stripe_rules()
    Image.open("stripes.png").save("stripes.jpg")
    async with run_tui(["kb.rules", "stripes.png", "stripes.jpg"]) as user:
        await user.press_keys("6")
        await user.drag_pointer((8, 6), (8, 56))
        png_count = np.count_nonzero(user.workspace.brush.mask)
        await user.press_keys("full_stop")
        await user.drag_pointer((20, 6), (20, 26))
        jpg_count = np.count_nonzero(user.workspace.brush.mask)
        await user.press_keys("ctrl+s")
        assert np.count_nonzero(user.workspace.brush.mask) == jpg_count
    assert png_count > jpg_count > 0
    expected_counts = {"stripes.png.png": png_count, "stripes.jpg.png": jpg_count}
    assert count_mask_pixels("kb-marks") == expected_counts


async def test_save_as_keeps_the_strokes_that_were_saved_before(run_tui, write_stripe_rules, cli):
    write_stripe_rules()
    cli("import", "kb.rules", "-o", "kb.db")
    async with run_tui(["kb.db", "stripes.png"]) as user:
        await user.press_keys("6")
        await user.drag_pointer((8, 6), (8, 56))
        await user.press_keys("ctrl+s")
        first_counts = count_mask_pixels("kb-marks")
        Path("kb.rules").write_text(Path("kb.rules").read_text().replace("110", "111"))
        cli("import", "kb.rules", "-o", "kb.db")
        await user.drag_pointer((20, 6), (20, 26))
        expected_mask = user.workspace.brush.mask.copy()
        text = await user.press_keys("escape", "1", "l", "ctrl+s", "enter")
        assert "kb.db has changed on disk" in text
        await user.press_keys("s", "enter")
        assert np.array_equal(user.workspace.brush.mask, expected_mask)
    assert store.load_rulebase("kb-2.db").rules
    assert np.array_equal(Image.open("kb-2-marks/stripes.png"), expected_mask)
    assert count_mask_pixels("kb-marks") == first_counts
    assert np.count_nonzero(expected_mask) > first_counts["stripes.png"] > 0
