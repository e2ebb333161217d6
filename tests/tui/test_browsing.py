"""Browsing the rules, seeing the labels and asking why."""

from pathlib import Path

import numpy as np
from PIL import Image

from rulekb.model.pixels import Window

ORANGE, BLUE = np.array([0xE6, 0x9F, 0x00]), np.array([0x56, 0xB4, 0xE9])

TWO_LEVEL_RULES = """match evidence
image bands grey range 0..255 grid 1
class dark
class bright
level 1
attribute light = brightness()
rule glare: if [light >= 110] then bright +1
level 2 carry 0.5
attribute bright_near = mean(share(class=bright), window=2)
rule follower: if [bright_near > 0.6] then bright +3
"""


def identify_class(colour):
    """Return the class whose colour is closest in hue to the RGB `colour`."""
    return (
        "dark"
        if colour @ ORANGE / np.linalg.norm(ORANGE) > colour @ BLUE / np.linalg.norm(BLUE)
        else "bright"
    )


def get_visible_window(user):
    viewport = user.image_view.viewport
    xs, ys = viewport.get_pixel_coordinates()
    return Window(ys[0], xs[0], ys[-1] + 1, xs[-1] + 1).intersection(viewport.window)


async def test_rules_are_listed_searched_filtered_and_sorted(run_tui, write_loan_rules, match):
    write_loan_rules(match)
    async with run_tui(["kb.rules"]) as user:
        for expected in (
            "■ approve",
            "earner",
            "[housing = rent] [income < 36]",
            "No table is open",
        ):
            assert expected in user.screen_text
        screen = await user.type_text(
            "/HOUS"
        )  # These arrive together, and none may trigger a binding.
        assert "1 of 2" in screen
        assert "earner" not in screen
        assert "earner" in await user.press_keys("escape")
        await user.press_keys("f")
        screen = await user.type_text("appr", "enter")
        assert "class:approve" in screen
        assert "renter" not in screen
        await user.press_keys("escape", "s")
        screen = await user.type_text("name", "enter")
        assert "by name" in screen
        assert "then ■ decline" in screen
        assert not user.workspace.draft.has_unsaved_work


async def test_each_view_matches_its_legend(run_tui, write_stripe_rules, match):
    async with run_tui(**write_stripe_rules(match)) as user:
        assert [identify_class(user.get_pixel_colour(x, 8)) for x in (10, 50, 80)] == [
            "dark",
            "bright",
            "bright",
        ]
        assert "wrongly given" in await user.press_keys("v")
        assert user.get_pixel_colour(50, 8).tolist() == BLUE.tolist()
        assert np.ptp(user.get_pixel_colour(80, 8)) == 0
        screen = await user.press_keys("v")
        assert "shade fires" in screen
        assert "here: cover 33.3%, prec 100.0%" in screen
        assert np.ptp(user.get_pixel_colour(10, 8)) > 100 > np.ptp(user.get_pixel_colour(80, 8))
        screen = await user.press_keys("v")
        # The probability of dark is 1 / (1 + e). Its cover misses by 20 of 255.
        assert ("0.269" if match == "evidence" else "0.922") in screen
        screen = await user.press_keys("4")
        assert "brightness" in screen
        assert "▲" in screen
        assert [
            line.split("│")[1].split()[-1] for line in screen.split("\n") if "█" in line[:40]
        ] == ["50%", "0%"]
        assert user.get_pixel_colour(80, 8).tolist() == [0xFD, 0xE7, 0x25]
        await user.press_keys("v")
        assert user.get_pixel_colour(80, 8).tolist() == [200, 200, 200]


async def test_zoom_and_pan_keep_clicks_on_their_pixels(run_tui, write_stripe_rules):
    async with run_tui(**write_stripe_rules()) as user:
        await user.press_keys("2", "plus", "plus")
        left = get_visible_window(user).left
        assert get_visible_window(user).shape[1] <= 25
        await user.drag_pointer((52, 32), (42, 32))
        assert abs(get_visible_window(user).left - left - 10) <= 1
        assert "is 200" in await user.click_pixel(66, 30)
        assert abs(user.workspace.inspector.position.x - 66) <= 1
        await user.press_keys("2", "0")
        assert get_visible_window(user).shape[1] >= 93


async def test_a_region_is_explained_under_the_number_that_the_command_gives_it(
    run_tui, write_stripe_rules, cli
):
    async with run_tui(**write_stripe_rules(), size=(200, 50)) as user:
        await user.click_pixel(10, 8)
        screen = await user.press_keys("2", "g")
        assert "region 2 (2,048 px)" in screen
        assert "88.1%" in screen  # 1 / (1 + e ** -2)
        assert "✓ [light < 100] holds on 100.0%" in screen
        assert "Attribute · in shade" in screen
    assert "2,048 px" in cli("explain", "kb.rules", "stripes.png", "--region", 2).stdout


async def test_an_explanation_steps_down_to_the_earlier_level(run_tui, write_stripe_rules):
    async with run_tui(**write_stripe_rules(template=TWO_LEVEL_RULES)) as user:
        screen = await user.click_pixel(80, 30)
        for expected in ("Level 2", "+3.50", "follower", "▾ level 1", "+0.50", "is 0.7311"):
            assert expected in screen
        screen = await user.press_keys("b")
        assert "✓ [light >= 110] is 200" in screen
        assert "Edit glare" in await user.press_keys("enter")


async def test_covers_show_degrees_and_report_when_none_matches(run_tui, write_loan_rules):
    Path("rows.csv").write_text("income,housing\n38,rent\n")
    async with run_tui(**write_loan_rules("flexible"), size=(140, 30)) as user:
        assert "Nearest covers" in user.screen_text
        assert "off by 2, degree 0.98" in user.screen_text
        assert "0.990" in user.screen_text  # (0.98 + 1) / 2
    async with run_tui(**write_loan_rules("strict"), size=(140, 30)) as user:
        assert "unknown, because no cover matched" in user.screen_text
        await user.press_keys("w")
        screen = await user.type_text("decl", "enter")
        assert "Why not decline?" in screen
        assert "✓ [housing = rent] is rent" in screen


async def test_rows_are_filtered_searched_and_reached_by_number(run_tui, write_loan_rules):
    rows = "".join(f"{n % 100},rent,id{n}\n" for n in range(1, 5001))
    Path("rows.csv").write_text(f"income,housing,name\n{rows}")
    async with run_tui(**write_loan_rules()) as user:
        assert "id5000" in await user.press_keys("2", "end")
        assert "3,000 of 5,000 rows" in await user.press_keys("v", "v")
        await user.press_keys("V", "V")
        assert "11 of 5,000 rows" in await user.type_text("/ID499")
        await user.press_keys("escape")
        await user.type_text("/#1234", "enter")
        assert "Why · row 1234" in await user.press_keys("enter")


async def test_misclassifications_are_found_across_a_directory(run_tui, write_stripe_rules):
    write_stripe_rules()
    for name, value in (("bright/a", 200), ("dark/b", 40), ("dark/c", 120)):
        Path(f"set/{name}").parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (16, 16), value).save(f"set/{name}.png")
    async with run_tui(["kb.rules", "set"]) as user:
        screen = await user.press_keys("n")
        assert "dark/c.png 3/3" in screen
        assert "0.0% right" in screen
        assert "bright/a.png 1/3" in await user.press_keys("full_stop")


async def test_the_mouse_command_palette_help_theme_and_report_work(run_tui, write_loan_rules):
    async with run_tui(**write_loan_rules()) as user:
        await user.click_text("[income < 36]")
        assert "[income < 38]" in await user.click_text("+ Up")
        assert "by true class" in await user.click_text("Attribute")
        await user.press_keys("ctrl+p")
        await user.type_text("Lock or unl")
        await user.press_keys("enter")
        assert user.workspace.editor.rule.locked
        assert "Jump to the next mistake" in await user.press_keys("question_mark")
        await user.press_keys("escape", "T")
        assert not user.app.current_theme.dark
        await user.press_keys("R")
        await user.press_keys("enter")
    assert "Loans: rows.csv" in Path("rows-report.html").read_text("utf-8")


async def test_the_welcome_screen_offers_the_demo_or_a_file(run_tui, write_stripe_rules):
    write_stripe_rules()
    async with run_tui() as user:
        assert "Try the demo" in user.screen_text
        assert "kb.rules" in await user.press_keys("o")
        assert "[light < 100]" in await user.press_keys("enter")
        await user.press_keys("o")
        assert "■ dark  ■ bright" in await user.type_text("stri", "enter")
        await user.press_keys("q")
        assert user.app._exit
