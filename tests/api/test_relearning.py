"""A user's statements and options survive relearning and refitting."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import rulekb
from rulekb.errors import RulekbWarning

DECLARATIONS = "attribute b: number\nclass fine\nclass fraud\n"


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 800)).round(2)
    kind = np.where(rng.random(800) < 1 / (1 + np.exp(3 - 2 * a)), "fraud", "fine")
    rows = (f"{p},{q},{n % 7},{k}\n" for n, (p, q, k) in enumerate(zip(a, b, kind, strict=True)))
    Path("t.csv").write_text("a,b,c,kind\n" + "".join(rows))
    return {"a": a, "b": b, "kind": kind}


def import_text(text, **options):
    Path("edit.rules").write_text(text)
    return rulekb.import_rules("edit.rules", "kb.db", **options)


def learn_table(**options):
    return rulekb.learn("t.csv", "kb.db", **{"target": "kind", "max_conditions": 8} | options)


def count_flagged_rows():
    return sum(label == "fraud" for label in rulekb.open("kb.db").classify("t.csv").labels)


def test_recorded_options_are_reused_unless_overridden(cli):
    learn_table(class_weight="balanced", ignore=["c"], max_conditions=3)
    initial_count = count_flagged_rows()
    stderr = cli("learn", "t.csv", "-o", "kb.db", "--max-conditions", 2).stderr
    assert "--target 'kind' --class-weight 'balanced' --ignore 'c';" in stderr
    assert rulekb.open("kb.db").rulebase.condition_count <= 2
    assert "--class-weight 'balanced'" in cli("refit", "kb.db", "t.csv").stderr
    assert count_flagged_rows() == pytest.approx(initial_count, rel=0.2)
    cli("refit", "kb.db", "t.csv", "--fresh")
    assert count_flagged_rows() < 0.6 * initial_count
    assert "class_weight" not in learn_table().source.options


def test_recorded_options_that_no_longer_apply_are_dropped(table):
    learn_table(method="aq", maxstar=2, ignore=["c"], max_conditions=None)
    relearned = rulekb.learn(table, "kb.db", method="boosting")
    assert relearned.source.options == {"target": "kind", "method": "boosting", "seed": 0}


USER_STATEMENTS = [
    "attribute a: number -9..9 required",
    "attribute spare: one of x, y",
    "attribute ratio = a / b",
    "attribute points: total",
    "rule sign:\n  if [a > 1]\n  then points +1",
    'always rule veto:\n  if [b > 7]\n  then fraud\n  because "Policy"',
    "# Never seen beyond 8.\nunknown unless fine\n  has [a = -8..8]\n  tolerance 0",
    "cost 5 when fraud is called fine",
    "test big:\n  given a = 0, b = 8\n  expect fraud",
]


def test_user_statements_survive_learning_and_refitting():
    text = learn_table().text.replace("attribute a: number\n", "")
    import_text(
        text
        + "\n"
        + "\n".join(USER_STATEMENTS)
        + "\n# Why not?\nrule idea: if [b < -2] then fine +1\n"
    )
    assert "not locked: idea" in learn_table().training.notes[-1]
    learn_table()
    kb = rulekb.open("kb.db").refit("t.csv", "kb.db")
    assert [statement for statement in USER_STATEMENTS if statement not in kb.text] == []
    assert kb.text.count("# On the former rule idea:\n# Why not?") == 1
    assert "idea" not in [rule.name for rule in kb.rules()]


def test_user_steps_and_recipes_survive_and_learned_ones_are_replaced():
    rng = np.random.default_rng(0)
    mask = np.repeat(np.uint8([[1, 2]]), 32, axis=1).repeat(64, axis=0)
    Image.fromarray(mask).save("m.png")

    def learn_image(light):
        image = np.where(mask == 1, 40, light) + rng.integers(20, size=mask.shape)
        return rulekb.learn(image.astype("u1"), "kb.db", masks="m.png", method="aq", fresh=True)

    first = learn_image(200)
    name = first.rulebase.attributes[0].name
    text = re.sub(
        rf"attribute {name}\b.*(\n .*)*",
        f"attribute {name}: number 0..255 = brightness()",
        first.text,
    )
    import_text(text.replace("majority(window=24)", "majority(window=16)  # finer"))
    for _ in range(2):
        kb = learn_image(120)
        assert "step majority(window=16)  # finer" in kb.text
        assert f"attribute {name}: number 0..255 = brightness()" in kb.text
        assert len(kb.rulebase.levels[0].steps) == 1
        assert len(kb.rulebase.attributes) <= kb.rulebase.condition_count + 1


@pytest.mark.parametrize("then", ["fraud +10", "fraud +3", "fine -4"])
def test_a_locked_rule_prevails_over_the_data(table, then):
    import_text(f"{DECLARATIONS}locked rule policy: if [b > 1] then {then}\n")
    covered = table["b"] > 1
    disagreement_count = np.sum(covered & (table["kind"] == "fine"))
    for fit in learn_table, lambda: rulekb.open("kb.db").refit("t.csv", "kb.db"), learn_table:
        kb = fit()
        assert set(np.array(kb.classify("t.csv").labels)[covered]) == {"fraud"}
        assert f"'policy' on {disagreement_count} of the {covered.sum()} rows" in " ".join(
            kb.training.notes
        )
        assert f"locked rule policy:\n  if [b > 1]\n  then {then}" in kb.text


def test_a_weak_locked_rule_is_neither_cancelled_nor_amplified():
    import_text(f"{DECLARATIONS}locked rule hint: if [b > 0] then fraud +1.5\n")
    kb = learn_table()
    scores = kb.classify({"a": [-1, -1], "b": [-0.5, 0.5]})
    log_odds = np.log(
        np.asarray(scores.probabilities)[:, 1] / np.asarray(scores.probabilities)[:, 0]
    )
    assert log_odds[1] - log_odds[0] == pytest.approx(1.5, abs=0.3)
    assert list(scores.labels) == ["fine", "fine"]


def test_new_covers_do_not_overlap_a_locked_cover(table):
    import_text(f"{DECLARATIONS}locked rule policy: if [b > 1] then fraud\n")
    labels = np.array(learn_table(method="aq", max_conditions=None).classify("t.csv").labels)
    assert set(labels[table["b"] > 1]) == {"fraud"}


def test_a_rule_imported_while_learning_is_kept():
    text, first_call = learn_table().text, iter([True])

    def import_during_save(stage, done):
        if stage == "Saving" and next(first_call, False):
            import_text(text + "locked rule late: if [b > 2] then fraud +1\n")

    learn_table(progress=import_during_save)
    assert "late" in [rule.name for rule in rulekb.open("kb.db").rules()]
    assert len(rulekb.log("kb.db")) == 3


@pytest.mark.parametrize(
    "first",
    [
        "rule r: if [b > 1] then fraud +1\nlocked rule ann: if [b > 2] then fraud +1",
        "locked rule r: if [b > 1] then fraud +1",
    ],
)
def test_the_second_of_two_edits_does_not_undo_a_lock(cli, monkeypatch, first):
    common = f"{DECLARATIONS}rule r: if [b > 1] then fraud +1\n"
    import_text(common)
    monkeypatch.setenv("RULEKB_AUTHOR", "Ann")
    import_text(DECLARATIONS + first)
    Path("bob.rules").write_text(common + "rule bob: if [b < 0] then fine +1\n")
    stderr = cli("import", "bob.rules", "-o", "kb.db", status=1).stderr
    assert "would lose the" in stderr
    assert "Revision 2 is by Ann" in stderr
    assert "added rule bob" in cli("import", "bob.rules", "-o", "kb.db", "--force").stdout
    assert "by Ann" in cli("log", "kb.db").stdout


def test_a_rule_can_be_unlocked_and_a_locked_one_edited():
    rule = "rule r: if [b > 1] then fraud +1\n"
    for text in (
        rule,
        f"locked {rule}",
        rule,
        f"locked {rule}",
        f"locked {rule}".replace("+1", "+2"),
    ):
        import_text(DECLARATIONS + text)
    assert len(rulekb.log("kb.db")) == 5


def test_an_external_change_to_the_database_gives_a_warning(cli):
    import_text(f"{DECLARATIONS}rule r: if [b > 1] then fraud +1\n")
    with closing(sqlite3.connect("kb.db")) as db, db:
        db.execute("UPDATE conclusions SET weight = -1")
    assert "Warning: kb.db: revision 1 is not as it was saved" in cli("ask", "kb.db", "b=2").stderr
    with pytest.warns(RulekbWarning):
        rulekb.open("kb.db")


def test_a_learned_rule_file_can_be_relearned_until_it_is_edited():
    for _ in range(2):
        text = rulekb.learn("t.csv", "out.rules", target="kind", max_conditions=4).text
    Path("out.rules").write_text(text + "# mine\n")
    with pytest.raises(rulekb.RulekbError, match="edited since"):
        rulekb.learn("t.csv", "out.rules", target="kind", progress=pytest.fail)
    assert (
        rulekb.learn("t.csv", "out.rules", target="kind", max_conditions=4, force=True).text == text
    )


def test_a_read_only_directory_is_rejected_before_learning(monkeypatch):
    monkeypatch.setattr("os.access", lambda path, mode: False)
    with pytest.raises(rulekb.RulekbError, match="is read-only"):
        learn_table(progress=pytest.fail)


def test_the_learner_can_use_a_user_formula(table):
    import_text(
        "attribute a: number\nattribute b: number\nattribute both = a * b\nclass no\nclass yes\n"
    )
    table["kind"] = np.where(table["a"] * table["b"] > 0.2, "yes", "no")
    kb = rulekb.learn(table, "kb.db", target="kind", max_conditions=1)
    assert [selector.attribute for rule in kb.rules() for selector in rule.leaf_selectors] == [
        "both"
    ]
    assert kb.refit(table).evaluate(table).accuracy > 0.98


def test_a_user_formula_does_not_bypass_a_constraint():
    import_text(f"attribute a: number\nattribute twice = 2 * a\n{DECLARATIONS}")
    kb = learn_table(lowers={"a": "fraud"}, max_conditions=2)
    assert not rulekb.check(kb.rulebase).errors


def test_a_fit_reports_the_constraint_that_a_locked_rule_breaks():
    import_text(
        f"attribute a: number raises fraud\n{DECLARATIONS}locked rule r: if [a > 2.9] then fine +1"
    )
    note = "The rules break the constraint that a raises fraud; 'rulekb check' shows how."
    kb = learn_table(max_conditions=2)
    assert note in kb.training.notes
    assert note in kb.refit("t.csv").training.notes


def test_authorship_is_recovered_from_a_format_1_history():
    import_text(
        learn_table(method="aq", max_conditions=4).text
        + "unknown unless fine has [a = -8..8] tolerance 0\n"
    )
    with closing(sqlite3.connect("kb.db")) as db, db:
        db.execute("UPDATE revisions SET author = NULL, learned = NULL")
    preservation_notes = [note for note in learn_table().training.notes if note.startswith("Kept")]
    assert preservation_notes == ["Kept as written: the tests for unknown of fine."]


def test_rows_that_otherwise_gets_wrong_are_counted(table):
    import_text(f"match evidence\n{DECLARATIONS}otherwise fraud\n")
    kb = learn_table(max_conditions=1)
    rule_fired = [not kb.ask({"a": a, "b": 0}).otherwise for a in table["a"][:20]]
    assert not all(rule_fired)
    assert any("disagrees with 'otherwise'" in note for note in kb.training.notes)


def test_user_levels_survive_a_learner_that_creates_fewer():
    mask = np.repeat(np.uint8([[1, 2]]), 32, axis=1).repeat(64, axis=0)
    image = (60 * mask + np.random.default_rng(0).integers(20, size=mask.shape)).astype("u1")
    import_text(
        "image\nclass a\nclass b\nlevel 1\nattribute mine = brightness()\nlevel 2 carry 1\n"
        "level 3 carry 1\nlocked rule glare: if [mine > 135] then a +6\n"
    )
    kb = rulekb.learn(image, "kb.db", masks=mask, classes={1: "a", 2: "b"}, max_conditions=6)
    assert "glare" in [rule.name for rule in kb.rulebase.levels[2].rules]
    assert any("disagrees with the locked rule 'glare'" in note for note in kb.training.notes)
