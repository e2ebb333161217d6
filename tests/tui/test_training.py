"""Painting strokes, learning from them, and the masks that they are saved as."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from rulekb import store


@pytest.fixture
def write_noisy_rules(write_stripe_rules):
    """Like `write_stripe_rules`, with noise that is three times as strong in the middle stripe."""
    noise = np.repeat([4, 12, 4], 32) * np.random.default_rng(0).normal(size=(64, 96))
    Image.fromarray((np.asarray(Image.open("stripes.png")) + noise).astype("u1")).save(
        "stripes.png"
    )
    return write_stripe_rules


async def paint_stripe(user, left, name):
    await user.press_keys("a")
    await user.type_text(name, "enter")
    return await user.drag_pointer((left + 8, 6), (left + 22, 56))


async def test_training_from_an_unlabelled_image_and_no_rules(run_tui, write_noisy_rules, cli):
    async with run_tui(["stripes.png"]) as user:
        assert "Only soot is painted" in await paint_stripe(user, 0, "soot")
        assert user.get_pixel_colour(15, 31).tolist() == [0xE6, 0x9F, 0]
        await user.press_keys("a")
        await user.type_text("chalk", "enter")
        await user.press_keys(*["shift+right"] * 4, "shift+up", "right_square_bracket", "space")
        screen = await user.press_keys(*["shift+down"] * 2, "space")
        assert "held-out" in screen
        labelling = user.workspace.labels.current
        assert labelling.rulebase.class_names == ("soot", "chalk")
        assert (labelling.labels[30, 15], labelling.labels[30, 80]) == (1, 2)
        assert "least sure: paint here next" in await user.press_keys("s")
        await user.press_keys("1", "x")
        await user.drag_pointer((2, 12), (30, 12))
        await user.press_keys("ctrl+s", "enter")
    assert store.load_rulebase("stripes.db").rules
    mask = np.asarray(Image.open("stripes-marks/stripes.png"))
    assert [np.unique(stripe).tolist() for stripe in np.hsplit(mask, 3)] == [[0, 1], [0], [0, 2]]
    assert not mask[12, :32].any()
    cli("learn", "stripes.png", "--masks", "stripes-marks", "-o", "again.db")
    assert store.load_rulebase("again.db").class_names == ("soot", "chalk")


async def test_a_new_class_is_added_and_locked_rules_are_preserved(
    run_tui, write_noisy_rules, match
):
    async with run_tui(**write_noisy_rules(match)) as user:
        await user.press_keys("l", "6", *["right_square_bracket"] * 3)
        assert "Learn replaces what you" in await paint_stripe(user, 32, "grey")
        await user.press_keys("L")
        labelling = user.workspace.labels.current
        assert labelling.labels[30, [15, 48, 80]].tolist() == [1, 3, 2]
        await user.press_keys("ctrl+s")
    saved = store.load_rulebase("kb.rules")
    assert (saved.class_names, saved.match) == (("dark", "bright", "grey"), match)
    (locked_rule,) = (rule for rule in saved.rules if rule.locked)
    assert (locked_rule.name, locked_rule.selectors[0].values) == ("shade", (100,))
    assert "Too strict" in Path("kb.rules").read_text()


async def test_learning_asks_before_it_drops_a_class(run_tui, write_noisy_rules):
    write_noisy_rules()
    async with run_tui(["kb.rules", "stripes.png"]) as user:
        await user.press_keys("6")
        await paint_stripe(user, 0, "dark")
        await paint_stripe(user, 32, "grey")
        assert "Nothing is painted as bright" in await user.press_keys("L")
        await user.press_keys("c")
        assert not user.workspace.draft.has_rule_changes
        await user.press_keys("u")
        assert "grey" not in user.workspace.brush.pixel_counts


async def test_strokes_are_added_to_the_data_that_the_file_was_learned_from(
    run_tui, write_noisy_rules, cli
):
    image = Image.open("stripes.png")
    for name, left in (("dark", 0), ("bright", 64)):
        Path("samples", name).mkdir(parents=True)
        image.crop((left, 0, left + 32, 64)).save(f"samples/{name}/a.png")
    cli("learn", "samples", "-o", "kb.db", "--method", "aq")
    async with run_tui(["kb.db", "stripes.png"]) as user:
        assert "[x] With the training" in await user.press_keys("6")
        await paint_stripe(user, 32, "grey")
        await user.press_keys("ctrl+s", "enter")
    saved = store.load_rulebase("kb.db")
    assert {rule.class_name for rule in saved.rules} == {"dark", "bright", "grey"}
    assert saved.match == "flexible"


async def test_quitting_with_unsaved_strokes_asks_first(run_tui, write_noisy_rules):
    async with run_tui(["stripes.png"]) as user:
        await paint_stripe(user, 0, "[b]soot")
        assert "■ [b]soot" in user.screen_text
        assert "1 stroke" in await user.press_keys("q")
        await user.press_keys("s", "enter")
    async with run_tui(["stripes.png"]) as user:
        assert user.get_pixel_colour(15, 31).tolist() == [0xE6, 0x9F, 0]


async def test_the_overlay_fades_and_the_contrast_stretches(run_tui, write_stripe_rules):
    async with run_tui(**write_stripe_rules()) as user:
        await user.press_keys("2", "O", "O")
        assert [user.get_pixel_colour(x, 8).tolist() for x in (10, 80)] == [[40] * 3, [200] * 3]
        await user.press_keys("C")
        assert [user.get_pixel_colour(x, 8).tolist() for x in (10, 80)] == [[0] * 3, [255] * 3]
