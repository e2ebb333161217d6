"""Invalid input loses no work, and users' text is never interpreted as markup."""

from pathlib import Path

import pytest

from rulekb import store
from rulekb.files import EditedFile

MARKUP_RULES = """rulebase "[bold]"
match evidence
attribute "[red]": number
class "[/x]"
class "<script>"
rule "[b]r\\u001b[2J": if ["[red]" > 1] then "[/x]" +1
"""


async def test_an_invalid_edit_stays_in_the_editor_and_changes_nothing(
    run_tui, write_loan_rules, match
):
    async with run_tui(**write_loan_rules(match)) as user:
        saved = user.workspace.draft.rulebase
        await user.press_keys("e")
        screen = await user.type_text("0] [incme > 1")
        assert "✗ 3:" in screen
        assert user.workspace.draft.rulebase is saved
        assert "[incme > 1]" in await user.press_keys("enter", "ctrl+s")
        assert store.load_rulebase("kb.rules") == saved
        assert "has an error" in await user.press_keys("ctrl+q")
        await user.press_keys("escape")
        assert "[income >= 400] [income > 1]" in await user.press_keys("tab")
        assert user.workspace.draft.rulebase != saved
        assert "[income >= 40]" in await user.press_keys("escape")
        assert user.workspace.draft.rulebase is saved


@pytest.mark.parametrize(("answer", "rule_count"), [("s", 1), ("d", 2)])
async def test_quitting_with_unsaved_work_asks(run_tui, write_loan_rules, answer, rule_count):
    async with run_tui(**write_loan_rules()) as user:
        assert "Delete earner" in await user.press_keys("x", "q")
        await user.press_keys("c")
        assert not user.app._exit
        await user.press_keys("q", answer)
        assert user.app._exit
    assert len(store.load_rulebase("kb.rules").rules) == rule_count


@pytest.mark.parametrize("kb", ["kb.rules", "kb.db"])
async def test_a_file_that_changed_on_disk_is_not_overwritten_silently(
    run_tui, write_loan_rules, cli, kb
):
    write_loan_rules()
    cli("import", "kb.rules", "-o", "kb.db")
    async with run_tui([kb]) as user:
        Path("kb.rules").write_text(Path("kb.rules").read_text().replace("Regular", "Their"))
        cli("import", "kb.rules", "-o", "kb.db")
        save_keys = ["ctrl+s", "enter"] if kb == "kb.db" else ["ctrl+s"]
        assert f"{kb} has changed on disk" in await user.press_keys("x", *save_keys)
        await user.press_keys("s", "enter")
        assert store.load_rulebase(kb).rules[0].remarks.text == "Their pay."
        assert len(store.load_rulebase(kb.replace("kb", "kb-2")).rules) == 1
        store.save_rulebase(EditedFile(kb.replace("kb", "kb-2")), store.load_rulebase(kb), "Theirs")
        await user.press_keys("l", *save_keys, "o")
    assert [rule.locked for rule in store.load_rulebase(kb.replace("kb", "kb-2")).rules] == [True]


async def test_a_failed_job_shows_a_message_and_the_app_keeps_running(run_tui, write_stripe_rules):
    write_stripe_rules()
    Path("cut.png").write_bytes(Path("stripes.png").read_bytes()[:60])
    async with run_tui(["kb.rules", "cut.png", "stripes.png"], expected_error_count=2) as user:
        assert "cut.png: is truncated" in user.notification_text
        assert "■ dark  ■ bright" in await user.press_keys("n", "full_stop")
        Path("kb.rules").unlink()
        Path("kb.rules").mkdir()
        assert "unsaved" in await user.press_keys("x", "ctrl+s")
        assert "is a directory" in user.notification_text


async def test_names_are_displayed_literally(run_tui, write_loan_rules):
    Path("[i].csv").write_text('[red],[u]note\n2,"[b]two\nlines"\n')
    write_loan_rules(template=MARKUP_RULES)
    async with run_tui(["kb.rules", "[i].csv"], size=(200, 50)) as user:
        for expected in (
            '["[red]" > 1] is 2',
            "■ <script>",
            "■ [/x]",
            "in [b]r\\x1b[2J",
            "[i].csv",
            "[u]note",
            "[b]two\\nlines",
        ):
            assert expected in user.screen_text
        assert "Edit [b]r\\x1b[2J" in await user.press_keys("e")
        assert "■ <script>" in await user.press_keys("escape", "a")
        assert "Delete [b]r\\x1b[2J" in await user.press_keys("escape", "x", "5")
        assert "Delete [b]r\\x1b[2J" in await user.press_keys("q")
        assert "\x1b" not in user.screen_text + user.notification_text


def test_invalid_files_are_rejected_before_the_screen_opens(
    cli, write_stripe_rules, write_loan_rules
):
    write_loan_rules()
    assert "gone.db: there is no such file" in cli("tui", "gone.db", status=1).stderr
    assert "these rules are for a table" in cli("tui", "kb.rules", "stripes.png", status=1).stderr
    assert "needs a terminal" in cli("tui", "kb.rules", status=2).stderr
    assert "needs rules" in cli("tui", "rows.csv", status=1).stderr
