import json

import numpy as np
import pandas as pd
import pytest

import rulekb
from rulekb import store
from rulekb.demo import walkthrough


def test_learn_reports_the_rows_read_and_the_held_out_accuracy(cli, orchard, tmp_path):
    result = cli("learn", orchard, "--target", "kind", "-o", tmp_path / "new" / "o.db")
    assert "200 rows" in result.stderr
    assert "Held-out accuracy" in result.stdout
    knowledge_base = rulekb.open(tmp_path / "new" / "o.db")
    assert [knowledge_base.ask({"grams": grams}).label for grams in (60, 240)] == ["plum", "apple"]


def test_the_summary_reports_that_no_rule_was_found():
    table = {"grams": [1, 1, 1, 1], "kind": ["a", "b", "a", "b"], "crate": [1, 1, 2, 2]}
    assert "found nothing" in repr(rulekb.learn(table, target="kind").training)


def test_the_same_seed_gives_the_same_rules_from_files_and_from_arrays(samples):
    arrays = {name: walkthrough.load_photograph(name)[:96, :96] for name in ("brick", "grass")}
    from_files = rulekb.learn(samples, seed=3, max_conditions=6)
    assert from_files.text == rulekb.learn(arrays, seed=3, max_conditions=6).text
    assert 0 < from_files.info()["conditions"] <= 6


def test_learning_again_adds_a_revision_and_keeps_locked_rules_and_the_title(
    cli, orchard, tmp_path
):
    (tmp_path / "mine.rules").write_text(
        'rulebase "Mine" attribute grams: number class apple class plum\n'
        "locked rule tiny: if [grams < 60] then plum +0.125\n"
        "rule loose: if [grams > 1] then apple +1\n"
    )
    cli("import", tmp_path / "mine.rules", "-o", tmp_path / "o.db")
    knowledge_base = rulekb.learn(orchard, tmp_path / "o.db", target="kind")
    rules = {rule.name: rule for rule in rulekb.open(tmp_path / "o.db").rules()}
    assert rules["tiny"].conclusions[0].weight == 0.125
    assert "loose" not in rules
    assert (knowledge_base.info()["title"], knowledge_base.info()["revisions"]) == ("Mine", 2)
    assert rulekb.open(tmp_path / "o.db", revision=1).rules()[1].name == "loose"


def test_a_frame_learns_and_saves_without_a_path(orchard, tmp_path):
    frame = pd.read_csv(orchard)
    knowledge_base = rulekb.learn(frame, tmp_path / "o.db", target="kind", method="aq")
    assert list(knowledge_base.classify(frame).labels) == list(frame["kind"])
    assert rulekb.open(tmp_path / "o.db").text == knowledge_base.text


def test_itrule_is_a_learner_of_its_own_on_a_table(cli, orchard, tmp_path):
    options = "--target", "kind", "--method", "itrule", "--order", 1
    cli("learn", orchard, *options, "-o", tmp_path / "o.db")
    knowledge_base = rulekb.open(tmp_path / "o.db")
    assert knowledge_base.text != rulekb.learn(orchard, target="kind").text
    assert {len(rule.selectors) for rule in knowledge_base.rules()} == {1}
    assert knowledge_base.evaluate(orchard).accuracy > 0.85


def test_itrule_learns_from_images_without_a_preset(cli, samples, tmp_path):
    cli("learn", samples, "--method", "itrule", "--smooth", 0, "-o", tmp_path / "t.db")
    knowledge_base = rulekb.open(tmp_path / "t.db")
    assert knowledge_base.source.options["method"] == "itrule"
    assert knowledge_base.evaluate(samples, closed_set=True).accuracy > 0.7


def test_cross_validation_repeats_the_options_that_the_rules_were_learned_with(
    cli, orchard, tmp_path
):
    cli("learn", orchard, "--target", "kind", "-o", tmp_path / "all.db")
    cli(
        "learn",
        orchard,
        "--target",
        "kind",
        "-o",
        tmp_path / "without_grams.db",
        "--ignore",
        "grams",
    )
    with_grams, without_grams = (
        json.loads(cli("evaluate", tmp_path / name, orchard, "--folds", 3, "--json").stdout)
        for name in ("all.db", "without_grams.db")
    )
    assert (len(with_grams["folds"]), with_grams["total"]) == (3, 200)
    assert with_grams["accuracy"] > 0.95
    assert without_grams["accuracy"] < 0.65


def test_refit_keeps_the_conditions_and_adds_a_revision(cli, fruit, tmp_path):
    rules, table = fruit
    cli("import", rules, "-o", tmp_path / "f.db")
    assert "revision 2" in cli("refit", tmp_path / "f.db", table).stderr
    original, refitted = rulekb.open(rules), rulekb.open(tmp_path / "f.db")
    assert [rule.selectors for rule in refitted.rules()] == [
        rule.selectors for rule in original.rules()
    ]
    assert refitted.rules()[1].get_statistic("precision") == 1
    assert (original.evaluate(table).accuracy, refitted.evaluate(table).accuracy) == (0.75, 1)


def test_refit_replaces_a_rule_file_only_on_request(cli, fruit, orchard):
    rules, table = fruit
    original_text = rules.read_text()
    assert "keeps no history" in cli("refit", rules, table, status=2).stderr
    result = cli("learn", orchard, "--target", "kind", "-o", rules, status=1)
    assert "did not write it" in result.stderr
    assert rules.read_text() == original_text
    cli("refit", rules, table, "-o", rules)
    assert "precision" in rules.read_text()


def test_a_revision_records_the_data_path_and_options(orchard, tmp_path):
    rulekb.learn(orchard, tmp_path / "o.db", target="kind", seed=7)
    (revision,) = store.list_revisions(tmp_path / "o.db")
    assert revision.source.path == str(orchard)
    assert revision.source.options == {"target": "kind", "seed": 7}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "forest"}, "boosting, aq or itrule"),
        ({"maxstar": 3}, 'goes with `method="aq"` or `preset="textral"`'),
        ({"preset": "greenspan", "method": "aq"}, 'learns with `method="itrule"`'),
        ({"preset": "textral"}, "is for images"),
        ({"rotation": True}, "is for images"),
        ({"method": "itrule", "smooth": 3}, "is for images"),
        ({"method": "itrule", "crisp": True}, 'goes with `method="boosting"`'),
        ({"masks": np.zeros((2, 2))}, "`masks` is only for images"),
        ({"output": np.zeros(200)}, "labels go in masks= or target="),
        ({"max_conditions": 0}, "at least 1"),
        ({"maxstars": 3}, "no keyword 'maxstars'; the nearest is 'maxstar'"),
    ],
)
def test_an_invalid_option_is_reported_with_alternatives(orchard, options, message):
    with pytest.raises(rulekb.OptionError, match=message):
        rulekb.learn(orchard, target="kind", **options)
