"""Filtering and sorting rows, what-if queries, refitting, and manually written rule files."""

import re
from pathlib import Path

from textual.events import Paste

from rulekb import store

PEOPLE_CSV = """name,income,housing,loan size,town,outcome
Ann,52,own,900,St Ives,approve
Bob,15,rent,,Leeds,decline
Cy,35,rent,1000,St Ives,approve
Di,20,rent,80,Leeds,decline
Ed,45,own,70,<none>,decline
Flo,30,rent,200,Leeds,approve
"""

WARD_RULES = """match strict
attribute age: number 0..120 required
attribute weight: number
attribute height: number
attribute oxygen: number
attribute bmi = weight / height ^ 2
attribute points: total
class home
class ward
rule old: if [age >= 65] then points +1
rule thin: if any of ([bmi < 18.5] [weight < 40]) then points +1
always rule gasping: if [oxygen < 85] then ward because "Short of oxygen"
rule frail: if [points >= 2] then ward
otherwise home
"""


def list_row_numbers(screen):
    return [int(number) for number in re.findall(r"(\d+)[ ●][■?] \w+ +\d\.\d\d", screen)]


def write_people_table(write_loan_rules):
    Path("rows.csv").write_text(PEOPLE_CSV)
    return write_loan_rules()


async def apply_filter(user, text):
    await user.press_keys("escape", "slash")
    user.app.post_message(Paste(text[:-1]))
    await user.wait_until_idle()
    return await user.type_text(text[-1], "enter")


async def test_rows_are_filtered_by_selectors_on_any_column(run_tui, write_loan_rules):
    async with run_tui(**write_people_table(write_loan_rules)) as user:
        await user.press_keys("2")
        for text, expected in {
            "income>30": [1, 3, 5],
            "Income <= 35 and housing=RENT town != leeds": [3],
            "loan size>100, town=St Ives": [1, 3],
            "loan size=?": [2],
            "town=<none>": [5],
            "any of ([income = 15..20] [name = Flo])": [2, 4, 6],
            "predicted=approve true=decline": [5],
            "ives": [1, 3],
        }.items():
            assert list_row_numbers(await apply_filter(user, text)) == expected, text


async def test_an_invalid_filter_shows_its_error(run_tui, write_loan_rules):
    async with run_tui(**write_people_table(write_loan_rules)) as user:
        await user.press_keys("2")
        for text, expected in {
            "incme>3": "did you mean income",
            "income>": "needs a value",
            "income>high": "income is a number, and high is not",
            "housing>own": "have no order",
            "[income > 3": "unfinished",
        }.items():
            assert expected in await apply_filter(user, text), text
        assert list_row_numbers(await user.press_keys("escape")) == [1, 2, 3, 4, 5, 6]


async def test_rows_are_sorted_by_a_click_or_by_keys(run_tui, write_loan_rules):
    async with run_tui(**write_people_table(write_loan_rules), size=(100, 24)) as user:
        assert list_row_numbers(await user.click_text("loan size")) == [5, 4, 6, 1, 3, 2]
        assert list_row_numbers(await user.press_keys("s", "enter")) == [3, 1, 6, 4, 5, 2]
        assert "by loan size ↓" in user.screen_text
        assert "Why · row 6" in await user.press_keys("down", "down", "enter")
        for row in (3, 6, 5, 3):
            assert f"Why · row {row}" in await user.press_keys("n")


async def test_errors_are_counted_by_class_and_updated_after_an_edit(run_tui, write_loan_rules):
    async with run_tui(**write_people_table(write_loan_rules)) as user:
        assert "wrong: approve 2 of 3, decline 1 of 3" in user.screen_text
        assert list_row_numbers(await user.press_keys("2", "m", "enter")) == [3, 6]
        assert "mistake 1 of 2" in await user.press_keys("n")
        screen = await user.press_keys("1", "home", "minus", "minus", "minus")
        assert "wrong: approve 1 of 3, decline 1 of 3" in screen
        assert "1 mistake left" in screen
        assert list_row_numbers(screen) == [6]
        assert "2 mistakes left" in await user.press_keys("2", "escape")


async def test_a_what_if_query_shows_the_new_label_without_editing(run_tui, write_loan_rules):
    async with run_tui(**write_people_table(write_loan_rules)) as user:
        assert "income=15, housing=rent" in await user.press_keys("2", "down", "W")
        assert "is not a number" in await user.type_text("income=x")
        await user.press_keys("backspace")
        screen = await user.type_text("41")
        assert "Before: ■ decline" in screen
        assert "After:  ■ approve" in screen
        assert re.search("earner +now fires", screen)
        assert "unsaved" not in await user.press_keys("escape")


async def test_a_refit_is_one_edit_with_the_weights_of_the_command(run_tui, write_loan_rules, cli):
    arguments = write_people_table(write_loan_rules)
    cli("refit", "kb.rules", "rows.csv", "-o", "fitted.db")
    async with run_tui(**arguments) as user:
        assert "unsaved" in await user.press_keys("L")
        assert user.workspace.draft.rulebase == store.load_rulebase("fitted.db")
        assert "unsaved" not in await user.press_keys("u")
    Path("test.csv").write_text(PEOPLE_CSV.replace("Ann,52", "Ann,5"))
    async with run_tui(["fitted.db", "test.csv"]) as user:
        assert "learned from rows.csv" in await user.press_keys("plus", "u", "L")
        await user.press_keys("t")
        assert "Refitted on rows.csv" in user.notification_text


async def test_a_manually_written_file_is_read_explained_tested_and_edited(
    run_tui, write_loan_rules
):
    Path("rows.csv").write_text(
        "age,weight,height,oxygen\n70,45,1.7,98\n30,70,1.7,80\n70,70,1.7,98\n"
    )
    async with run_tui(**write_loan_rules(template=WARD_RULES), size=(160, 48)) as user:
        for expected in (
            "gasping always",
            "“Short of oxygen”",
            "then points +1",
            "otherwise ■ home",
        ):
            assert expected in user.screen_text
        assert "points is 2: +1 as age is 70 (old)" in user.screen_text
        await user.press_keys("2")
        assert list_row_numbers(await apply_filter(user, "points=1")) == [3]
        assert "passes 1 test" in await user.press_keys("c")
        screen = await user.press_keys("1", "end", "minus")
        assert "[points >= 1]" in screen
        assert "fails row_3" in screen
        assert "attribute points: total" in screen
        await user.press_keys("u", "home", "down", "e")
        assert "any of ([bmi < 18.5]" in user.app.screen.editor_pane.text_area.text
        await user.press_keys("enter", "ctrl+s")
    saved = store.load_rulebase("kb.rules")
    assert (len(saved.tests), saved.otherwise) == (1, "home")
