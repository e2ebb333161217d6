"""Finding a misclassification, editing the rule that causes it, and saving the edit."""

from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image

from rulekb import store


async def test_a_misclassified_region_is_corrected_and_classify_agrees(
    run_tui, write_stripe_rules, match, cli
):
    async with run_tui(**write_stripe_rules(match)) as user:
        original_text = Path("kb.rules").read_text()
        assert "66.7% right" in user.screen_text
        screen = await user.press_keys("n")
        assert "■ bright ✗ ■ dark" in screen
        assert "✗ [light < 100]" in screen
        assert "is 120, off by 20" in screen

        assert "Edit shade" in await user.press_keys("end", "e")
        await user.type_text(["backspace", "backspace"], "5", "0")
        assert "100.0%" in user.screen_text  # The labels update while typing.
        screen = await user.press_keys("enter")
        assert "100.0% +33.33 · 2,048 changed" in screen
        assert user.get_pixel_colour(50, 8).min() > 150  # Changed pixels are white.
        assert user.get_pixel_colour(10, 8).min() < 100
        assert Path("kb.rules").read_text() == original_text

        screen = await user.press_keys("ctrl+s")
        assert "unsaved" not in screen
        assert "changed" not in screen
        displayed_labels = user.workspace.labels.current.labels
    assert Path("kb.rules").read_text() == original_text.replace("< 100", "< 150")
    cli("classify", "kb.rules", "stripes.png", "-o", "out")
    assert np.array_equal(displayed_labels, Image.open("out/stripes.png"))
    assert np.array_equal(displayed_labels, Image.open("truth.png"))


async def test_a_misclassified_row_is_corrected_by_nudges_and_saved(
    run_tui, write_loan_rules, match, cli
):
    write_loan_rules(match)
    cli("import", "kb.rules", "-o", "kb.db")
    async with run_tui(["kb.db", "rows.csv"]) as user:
        assert "75.0% right" in user.screen_text
        screen = await user.press_keys("n")
        assert "Why · row 3" in screen
        assert "mistake 1 of 1" in screen
        screen = await user.press_keys("1", "home", "minus", "minus", "minus")
        assert "[income >= 34]" in screen
        assert "100.0% right +25.00 · 1 changed" in screen
        assert "3●■ approve" in screen
        assert "0 mistakes left" in screen
        assert "[income >= 40]" in await user.press_keys("u")
        assert "[income >= 34]" in await user.press_keys("U")
        await user.press_keys("ctrl+s", "enter")
        assert "revision 2" in user.notification_text
    assert store.list_revisions("kb.db")[-1].message == "Nudge earner"
    cli("classify", "kb.db", "rows.csv", "-o", "out.csv")
    predictions = pl.read_csv("out.csv")
    assert predictions["predicted"].to_list() == predictions["outcome"].to_list()


async def test_rules_are_added_disabled_locked_and_deleted(run_tui, write_loan_rules, match):
    async with run_tui(**write_loan_rules(match)) as user:
        assert "earner ● lock" in await user.press_keys("l")
        assert "earner ● lock off" in await user.press_keys("d")
        assert "renter" not in await user.press_keys("down", "x")
        await user.press_keys("a")
        assert "New rule" in await user.type_text("decl", "enter")
        await user.press_keys("enter", "ctrl+s")
    earner, added = store.load_rulebase("kb.rules").rules
    assert (earner.locked, earner.disabled, earner.remarks.text) == (True, True, "Regular pay.")
    assert (added.name, added.class_name) == ("decline_1", "decline")
    assert added.conclusions[0].weight == (1 if match == "evidence" else None)


async def test_an_edit_hides_stale_statistics_and_keeps_its_rule_in_view(run_tui, write_loan_rules):
    arguments = write_loan_rules()
    text = Path("kb.rules").read_text().replace("+2", "+2 (coverage: 0.37, precision: 0.91)")
    Path("kb.rules").write_text(text)
    async with run_tui(**arguments) as user:
        assert "+2   37%   91%" in user.screen_text
        assert "+2.1   37%   91%" in await user.press_keys("right", "plus")
        screen = await user.press_keys("left", "3", "right_square_bracket", "right_square_bracket")
        assert "earner no longer counts here" in screen
        assert "[income >= 60]" in screen
        assert "37%" not in await user.press_keys("1")
        await user.press_keys("ctrl+s")
    assert store.load_rulebase("kb.rules").rules[0].stale


async def test_history_shows_diffs_and_reverts(run_tui, write_loan_rules, match, cli):
    write_loan_rules(match)
    cli("import", "kb.rules", "-o", "kb.db")
    async with run_tui(["kb.db", "rows.csv"]) as user:
        screen = await user.press_keys("plus", "5")
        assert "since the last save" in screen
        assert "[income >= 40] -> [income >= 42]" in screen
        assert "what rev 2 changed" in await user.press_keys("ctrl+s", "enter")
        assert "from rev 1 to now" in await user.press_keys("down", "d")
        assert "Revert to revision 1" in await user.press_keys("r")
        await user.press_keys("ctrl+s", "escape")
        assert len(store.list_revisions("kb.db")) == 2
        await user.press_keys("ctrl+s")
        await user.type_text("Too bold", "enter")
    assert [revision.message for revision in store.list_revisions("kb.db")[2:]] == ["Too bold"]
    assert (
        store.load_rulebase("kb.db")
        == store.load_rulebase("kb.db", 1)
        != store.load_rulebase("kb.db", 2)
    )
