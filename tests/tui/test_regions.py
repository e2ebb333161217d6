"""The display and editing of rules over regions."""

REGION_RULES = """image bands grey range 0..255 grid 1
attribute light = brightness()
class dark
class bright
rule shade: if [light < 120] then dark +2
rule glare: if [light >= 120] then bright +1
region rule narrow: if [class = bright] [pixels < 9000] then dissolve
"""


async def test_a_rule_over_regions_is_applied_listed_explained_and_edited(
    run_tui, write_stripe_rules
):
    async with run_tui(**write_stripe_rules(template=REGION_RULES), size=(120, 40)) as user:
        assert "(narrow)" in await user.press_keys("3")
        screen = await user.press_keys("1", "end")
        assert "regions · 1 rule" in screen
        assert "[class = bright] [pixels < 9000]" in screen
        assert "[pixels < 8900]" in await user.press_keys("right", "minus")
        assert "Edit narrow" in await user.press_keys("enter")
        screen = await user.press_keys("backspace", "backspace", "backspace", "enter")
        assert "(narrow)" not in screen
