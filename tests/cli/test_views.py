"""The text of explanations and summaries. Expected values are derived from the fruit rules."""

import json
import math

import numpy as np
import pytest

import rulekb
from rulekb.views import phrases


def split_lines(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_an_explanation_shows_each_rule_with_its_values_and_weights(cli, fruit):
    lines = split_lines(cli("explain", *fruit, "--row", 3, "--all").stdout)
    assert lines[0] == "Row 3: ■ [b]peach (73.1%), ahead of apple (26.9%), because of skin."
    assert 'fuzzy ✓ [skin = "[red] fuzz"] is [red] fuzz +1.50 -1.00' in lines
    assert "heavy ✓ [grams >= 150] is 160 +2.00" in lines
    assert lines[-2:] == ["prior -0.50", "Score +1.50 +0.50"]


def test_why_not_says_by_how_much_a_selector_fails(cli, fruit):
    lines = split_lines(cli("explain", *fruit, "--row", 4, "--why-not", "apple").stdout)
    assert "heavy ✗ [grams >= 150] is 140, off by 10 +2.00" in lines


def test_the_json_of_an_explanation(cli, fruit):
    explanation = json.loads(cli("explain", *fruit, "--row", 3, "--json").stdout)
    assert (explanation["label"], explanation["scores"]) == (
        "[b]peach",
        {"apple": 0.5, "[b]peach": 1.5},
    )
    assert explanation["probabilities"]["apple"] == pytest.approx(1 / (1 + math.e))
    terms = {
        (term["source"], term["class"]): term["amount"] for term in explanation["contributions"]
    }
    assert {key: amount for key, amount in terms.items() if amount} == {
        ("prior", "apple"): -0.5,
        ("heavy", "apple"): 2,
        ("fuzzy", "apple"): -1,
        ("fuzzy", "[b]peach"): 1.5,
    }


def test_an_unseen_category_is_reported(cli, fruit):
    rules, table = fruit
    table.write_text("grams,skin\n180,waxy\n")
    assert "skin = 'waxy' was never seen" in cli("explain", rules, table, "--row", 1).stdout


def test_weak_rules_are_summed_in_one_line_without_the_all_flag(cli, fruit):
    rules, table = fruit
    extra_rules = (f"rule r{n}: if [grams > {n}] then apple +0.25\n" for n in range(20))
    rules.write_text(rules.read_text() + "".join(extra_rules))
    summary_lines = split_lines(cli("explain", rules, table, "--row", 1).stdout)
    assert "64% 18 more reasons (--all shows the exact sum)" in summary_lines
    assert (
        cli("explain", rules, table, "--row", 1, "--all").stdout.split("Evidence")[1].count("✓")
        == 21
    )


def test_a_region_that_is_unlike_its_class_shows_the_worst_ranges_first(tmp_path):
    (tmp_path / "u.rules").write_text(
        "image bands grey range 0..255 grid 1\n"
        "attribute level = brightness() attribute same = brightness()\n"
        "class dark prior +1 class light\n"
        "unknown unless dark has [level = 90..110] [same = 0..2] tolerance 0\n"
    )
    image = np.uint8([[80, 120]] * 4)
    lines = split_lines(repr(rulekb.open(tmp_path / "u.rules").explain(image, region=1)))
    assert ": unknown, because it is unlike dark" in lines[0]
    assert [line for line in lines if line.startswith("✗")] == [
        "✗ [same = 0..2] holds on 0.0%",
        "✗ [level = 90..110] holds on 0.0%",
    ]


def test_covers_explain_degrees_ties_and_no_match(cli, tmp_path):
    (tmp_path / "c.rules").write_text(
        "match flexible attribute x: 0..9 class low class high\n"
        "rule l: if [x <= 2] then low (t: 1)\nrule h: if [x >= 6] then high (t: 5)\n"
    )
    (tmp_path / "c.csv").write_text("x\n4\n")
    arguments = "explain", tmp_path / "c.rules", tmp_path / "c.csv", "--row", 1
    flexible = cli(*arguments, "--all").stdout
    assert "A tie between low and high. high wins it" in flexible
    assert "is 4, off by 2, degree 0.8" in flexible
    assert "unknown, because no cover matched" in cli(*arguments, "--match", "strict").stdout


def test_info_counts_rules_and_conditions(cli, fruit):
    info = json.loads(cli("info", fruit[0], "--json").stdout)
    assert (info["classes"], info["rules"], info["conditions"]) == (["apple", "[b]peach"], 3, 4)
    assert "■ [b]peach 2 3" in split_lines(cli("info", fruit[0]).stdout)


def test_rules_are_filtered_by_class_and_attribute(cli, fruit):
    def list_rule_names(*options):
        lines = split_lines(cli("rules", fruit[0], *options).stdout)
        return [line[5:-1] for line in lines if line.startswith("rule ")]

    assert list_rule_names() == ["heavy", "fuzzy", "light_and_smooth"]
    assert list_rule_names("--class", "APPLE") == ["heavy"]
    assert list_rule_names("--class", "[b]peach", "--attribute", "grams") == ["light_and_smooth"]


def test_stale_statistics_are_not_shown(cli, fruit):
    rules, table = fruit
    edited = rulekb.open(rules).refit(table).text.replace("grams >= 150", "grams >= 170")
    rules.write_text(edited)
    heavy, fuzzy = cli("rules", rules).stdout.split("\n\n")
    assert "precision" not in heavy
    assert "refit" in heavy
    assert "precision" in fuzzy


def test_evaluate_shows_the_confusion_matrix(cli, fruit):
    lines = split_lines(cli("evaluate", *fruit).stdout)
    assert lines[0] == "Accuracy 75.0% on 4 rows"
    matrix = lines[lines.index("Confusion matrix") :]
    assert matrix[3:5] == ["apple 1 1", "[b]peach 0 2"]


def test_hints_and_notes_name_flags_in_the_cli_and_keywords_in_python(cli, tmp_path):
    rules, table = tmp_path / "many.rules", tmp_path / "many.csv"
    text = "".join(f"rule r{n}: if [x > {n}] then a +1\n" for n in range(9))
    rules.write_text(f"attribute x: number\nclass a\nclass b\n{text}")
    table.write_text("x,kind,town\n20,a,Besançon déjà\n0,b,Orléans été\n", "cp1252")
    assert "more reasons (--all shows" in cli("explain", rules, table, "--row", 1).stdout
    assert "more reasons (.reasons lists them)" in repr(rulekb.open(rules).explain(table, row=1))
    assert "with --encoding." in cli("evaluate", rules, table, "--json").stdout
    assert "with `encoding`." in rulekb.open(rules).evaluate(table).notes[0]


def test_learning_reports_on_rules_that_conclude_no_class(cli, tmp_path):
    rules, table, kb = (tmp_path / name for name in ("own.rules", "rows.csv", "own.db"))
    rules.write_text(
        "attribute x: number\nattribute points: total\nclass a\nclass b\n"
        "rule high: if [x > 5] then points +1\n"
    )
    table.write_text("x,kind\n" + "".join(f"{n % 10},{'ab'[n % 10 > 5]}\n" for n in range(60)))
    cli("import", rules, "-o", kb)
    assert "Learned" in cli("learn", table, "--target", "kind", "-o", kb, "--method", "aq").stdout


def test_predictions_display_their_reasons(fruit):
    rules, table = fruit
    lines = split_lines(repr(rulekb.open(rules).classify(table, reasons=2)))
    assert lines[0] == "Row Predicted Confidence Reason 1 Reason 2"
    assert "grams is" in " ".join(lines)


def test_names_are_escaped_in_a_notebook_and_a_terminal(cli, fruit):
    rules, table = fruit
    rules.write_text(rules.read_text().replace("[b]peach", "<script>"))
    knowledge_base = rulekb.open(rules)
    for result in (
        knowledge_base,
        knowledge_base.explain(table, row=2),
        knowledge_base.classify(table),
    ):
        assert "<script>" in repr(result)
        assert "&lt;script&gt;" in result._repr_html_()
        assert "<script>" not in result._repr_html_()
    assert "\\x1b[2J" in cli("info", "\x1b[2J", status=1).stderr


@pytest.mark.parametrize(
    ("fraction", "text"), [(1, "100.0%"), (0.99999, ">99.9%"), (1e-5, "<0.1%"), (0, "0.0%")]
)
def test_a_fraction_is_never_rounded_to_0_or_100_percent(fraction, text):
    assert phrases.format_percent(fraction) == text


def test_a_value_has_enough_digits_to_tell_it_from_the_threshold(fruit):
    answer = rulekb.open(fruit[0]).ask({"grams": 149.99999}, why_not="apple")
    assert "[grams >= 150] is 149.99999" in repr(answer)
