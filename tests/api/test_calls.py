"""The public calls: their keywords, their history, and what they write."""

import json
from dataclasses import fields
from inspect import signature

import numpy as np
import pytest

import rulekb
from rulekb.api.methods import SETTING_NAMES
from rulekb.api.training_options import TrainingOptions
from rulekb.errors import convert_keywords_to_flags
from rulekb.language import parse

RULES = """\
attribute grams: number
class plum prior 1
class apple
rule heavy: if [grams > 150] then apple +3
"""
IMAGE_RULES = """\
image bands grey range 0..255
attribute light = brightness()
class dark prior 1
class bright
rule lit: if [light > 100] then bright +3
"""
TABLE = {"grams": [80, 140, 200], "kind": ["plum", "apple", "apple"]}


@pytest.fixture
def kb():
    return rulekb.KnowledgeBase(parse(RULES))


@pytest.mark.parametrize(
    ("call", "expected_keyword"),
    [
        (lambda kb: kb.classify(TABLE, probabilitys=True), "probabilities"),
        (lambda kb: kb.classify_files("a.csv", "b.csv", thread=2), "threads"),
        (lambda kb: kb.explain(TABLE, row=1, whynot="plum"), "why_not"),
        (lambda kb: kb.refit(TABLE, targets="kind"), "target"),
        (lambda kb: kb.check(TABLE, mask=None), "masks"),
        (lambda kb: kb.export("sql", closedset=True), "closed_set"),
        (lambda kb: rulekb.learn(TABLE, target="kind", max_condition=3), "max_conditions"),
        (lambda kb: rulekb.cross_validate(TABLE, "kind", fold=3), "folds"),
        (lambda kb: kb.evaluate(TABLE, fold=3), "folds"),
        (lambda kb: kb.ask({}, whynot="plum"), "why_not"),
        (lambda kb: rulekb.diff("a.db", taget="kind"), "target"),
    ],
)
def test_a_misspelt_keyword_raises_with_the_closest_name(kb, call, expected_keyword):
    with pytest.raises(
        rulekb.OptionError, match=f"has no keyword .*the nearest is '{expected_keyword}'"
    ):
        call(kb)


def test_python_names_the_keyword_and_the_command_line_the_flag(kb, cli, tmp_path):
    with pytest.raises(rulekb.OptionError, match="`closed_set` is only for `format='sql'`"):
        kb.export("json", closed_set=True)
    kb.save(tmp_path / "a.rules")
    result = cli("export", tmp_path / "a.rules", "--closed-set", status=2)
    assert "--closed-set is only for --format sql" in result.stderr


def test_backticks_in_user_text_are_not_converted_to_flags(cli, tmp_path):
    assert (
        convert_keywords_to_flags("no column '`seed`'; see `seed=1`")
        == "no column '`seed`'; see --seed 1"
    )
    (tmp_path / "a.rules").write_text(RULES.replace("[grams", "[`grams`"))
    assert "[`grams` > 150]" in cli("rules", tmp_path / "a.rules", status=1).stderr


def test_rules_are_formatted_imported_compared_and_reverted(tmp_path):
    text, database = tmp_path / "a.rules", tmp_path / "a.db"
    for threshold in ("150", "100"):
        text.write_text(RULES.replace("150", threshold))
        assert not rulekb.check(text).errors
        assert rulekb.format_file(text)
        rulekb.import_rules(text, database, f"Cut at {threshold}")
    difference = rulekb.diff(database, data=TABLE, target="kind")
    assert [change.subject for change in difference.changes] == ["rule heavy"]
    assert difference.to_dict()["effect"]["moves"] == [{"from": "plum", "to": "apple", "count": 1}]
    assert rulekb.revert(database, 1, "Undo") == 3
    assert [r.message for r in rulekb.log(database)] == ["Cut at 150", "Cut at 100", "Undo"]
    assert not rulekb.diff(database, 1).changes


def test_a_row_becomes_a_case(kb):
    assert kb.ask(kb.case(TABLE, 3)).label == "apple"
    assert kb.ask(kb.case(TABLE, 3, {"grams": 10})).label == "plum"


def test_regions_are_selected_and_saved(tmp_path):
    image = np.zeros((32, 32), np.uint8)
    image[2:6, 2:6] = image[10:20, 10:20] = 200
    kb = rulekb.KnowledgeBase(parse(IMAGE_RULES))
    regions = kb.regions(image, tmp_path / "r.geojson", class_name="bright", top=1)
    assert ([region.pixels for region in regions], regions.total) == ([100], 2)
    (feature,) = json.loads((tmp_path / "r.geojson").read_text())["features"]
    assert feature["properties"]["pixels"] == 100


def test_itrule_is_a_separate_method_that_relearning_reuses(tmp_path):
    table = {"grams": np.arange(60, 260), "kind": ["plum"] * 90 + ["apple"] * 110}
    itrule = rulekb.learn(table, tmp_path / "a.db", target="kind", method="itrule", order=1)
    assert itrule.text != rulekb.learn(table, target="kind").text
    assert itrule.evaluate(table).accuracy > 0.9
    assert rulekb.learn(table, tmp_path / "a.db").text == itrule.text
    assert [revision.message for revision in rulekb.log(tmp_path / "a.db")] == [
        "Learn with itrule"
    ] * 2
    with pytest.raises(rulekb.OptionError, match="`smooth` is for images"):
        rulekb.learn(table, target="kind", method="itrule", smooth=8)


def test_every_recorded_option_is_a_keyword_of_learn():
    option_names = {field.name for field in fields(TrainingOptions)}
    assert SETTING_NAMES <= option_names <= signature(rulekb.learn).parameters.keys()


def test_rules_for_one_input_type_reject_the_calls_and_options_of_the_other(kb):
    image, image_kb = np.zeros((4, 4), np.uint8), rulekb.KnowledgeBase(parse(IMAGE_RULES))
    for call, message in [
        (lambda: kb.classify(TABLE, page=2), "`page` is only for images"),
        (lambda: kb.explain(TABLE, row=1, tile=64), "`tile` is only for images"),
        (lambda: kb.regions(image), "for a table, not for images"),
        (lambda: image_kb.classify(image, reasons=2), "`reasons` is only for a table"),
        (lambda: image_kb.evaluate(image, folds=3), "`folds` is only for a table"),
        (lambda: image_kb.ask({"light": 3}), "this question is for a table"),
    ]:
        with pytest.raises(rulekb.RulekbError, match=message):
            call()


def test_results_display_themselves_in_a_shell_and_a_notebook(kb, tmp_path):
    (tmp_path / "in.csv").write_text("grams\n80\n200\n")
    results = [
        kb,
        kb.classify(TABLE),
        kb.classify_files(tmp_path / "in.csv", tmp_path / "out.csv"),
        kb.explain(TABLE, row=3),
        kb.evaluate(TABLE, target="kind"),
        kb.find(TABLE, "heavy"),
        kb.ask({"grams": 200}),
        kb.what_if({"grams": 80}, {"grams": 200}),
        kb.counterfactual({"grams": 80}),
        kb.counterfactual({"grams": 80}).after,
        kb.evaluate(TABLE, target="kind", by="kind").groups["apple"],
        kb.propose(TABLE, "apple", row=2),
    ]
    for result in results:
        assert "apple" in repr(result)
        assert "apple" in result._repr_html_()
