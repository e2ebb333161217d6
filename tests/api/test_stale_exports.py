"""An import that would undo a later revision requires `force`."""

import pytest

import rulekb

BASE = """attribute x: number
class hi
class lo
rule big: if [x > 50] then hi +1
rule small: if [x < 20] then lo +1
"""
ALWAYS_RULE = "always rule limit: if [x > 99] then lo\n"
NEW_RULE = "rule tiny: if [x < 5] then lo +1\n"
EDITED_TEXTS = {
    "always": BASE + ALWAYS_RULE,
    "cost": BASE + "cost 5 when hi is missed\n",
    "test": BASE + "test high:\n  given x = 60\n  expect hi\n",
    "threshold": BASE.replace("50", "55"),
    "disabled": BASE.replace("rule big", "disabled rule big"),
    "deletion": BASE.replace("rule big: if [x > 50] then hi +1\n", ""),
}


@pytest.fixture
def import_text(tmp_path, monkeypatch):
    def import_as_author(text, author, **options):
        monkeypatch.setenv("RULEKB_AUTHOR", author)
        (tmp_path / "edit.rules").write_text(text)
        return rulekb.import_rules(tmp_path / "edit.rules", tmp_path / "kb.db", **options)

    import_as_author(BASE, "Bob")
    return import_as_author


@pytest.mark.parametrize("edited", EDITED_TEXTS.values(), ids=EDITED_TEXTS)
def test_a_stale_export_is_refused_and_a_current_one_accepted(import_text, edited):
    import_text(edited, "Ann")
    for text, author in (BASE, "Bob"), (BASE + NEW_RULE, "Bob"), (BASE + NEW_RULE, "Ann"):
        with pytest.raises(rulekb.RulekbError, match=r"later changes to .* Revision 2 is by Ann"):
            import_text(text, author)
    assert import_text(edited + NEW_RULE, "Bob") == 3
    assert import_text(BASE, "Bob", force=True) == 4


def test_an_author_can_undo_an_edit_unless_it_added_an_always_rule(import_text):
    for text in BASE + NEW_RULE, BASE, BASE + ALWAYS_RULE:
        import_text(text, "Bob")
    with pytest.raises(rulekb.RulekbError, match="later changes to rule limit"):
        import_text(BASE, "Bob")


def test_a_colleagues_new_rule_can_be_rewritten(import_text):
    import_text(BASE + NEW_RULE, "Ann")
    assert import_text(BASE + "locked rule tiny: if [x < 9] then lo +2\n", "Bob") == 3


def test_only_its_author_can_replace_a_fit(import_text, tmp_path):
    kb = tmp_path / "kb.db"
    rulekb.open(kb).refit({"x": [10, 60], "y": ["lo", "hi"]}, kb, target="y")
    with pytest.raises(rulekb.RulekbError, match="Revision 2 is by Bob"):
        import_text(BASE + NEW_RULE, "Ann")
    assert import_text(BASE + NEW_RULE, "Bob") == 3
