"""The display and editing of ramps, condition groups, reasons and example patches."""

RAMP_RULES = """image bands grey range 0..255 grid 1
attribute light: number 0..255 = brightness()
class dark
class bright
rule shade: if [light < 120 ± 40] then dark +2
rule glare: if [light > 100] then bright +0.6
rule shine: if [light > 110] then bright +0.4
rule gleam: if [light > 115] then bright +0.25
"""


async def test_a_ramps_threshold_and_width_are_nudged(run_tui, write_stripe_rules):
    async with run_tui(**write_stripe_rules(template=RAMP_RULES)) as user:
        assert "66.7%" in user.screen_text
        assert "[light < 130 ± 40]" in await user.press_keys("1", "home", "plus")
        assert "66.7%" in await user.press_keys("right", "plus", "2")
        assert "[light < 130 ± 10]" in await user.press_keys("1", *["minus"] * 6)
        assert "100.0%" in await user.press_keys("2")


async def test_the_verdict_and_three_reasons_fit_the_smallest_screen(run_tui, write_stripe_rules):
    async with run_tui(**write_stripe_rules(template=RAMP_RULES)) as user:
        screen = await user.press_keys("3")
        for expected in ("■ bright (56.2%)", "48%", "32%", "20%", "(gleam)"):
            assert expected in screen
        assert "Edit shine" in await user.press_keys("down", "enter")


async def test_an_attribute_is_shown_by_patches_of_the_image(run_tui, write_stripe_rules):
    async with run_tui(**write_stripe_rules(template=RAMP_RULES), size=(100, 40)) as user:
        screen = await user.press_keys("1", "home", "4")
        assert "╍▲╍" in screen
        strips = user.app.screen._compositor.render_strips()
        for title, grey in (("low (40)", 40), ("high (200)", 200)):
            row = next(n for n, strip in enumerate(strips) if title in strip.text)
            cells = [segment for segment in strips[row + 4] if "▀" in segment.text]
            assert (grey,) * 3 in [cell.style.color.triplet for cell in cells]


async def test_a_threshold_inside_a_group_is_nudged(run_tui, write_loan_rules):
    text = """attribute income: number 0..100 attribute housing: one of own, rent
    class approve class decline
    rule either: if any of ([housing = own] [income >= 40]) then approve +1"""
    async with run_tui(**write_loan_rules(template=text)) as user:
        screen = await user.press_keys("1", "home", "right", "minus")
        assert "any of ([housing = own] [income >= 38])" in screen
