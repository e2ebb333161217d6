import json

import pytest

from rulekb.language import parse
from rulekb.language.changes import diff_rulebases
from tests.language.models import generate_rulebase

ORIGINAL_RULES = """attribute x: number attribute k: one of p, q class a class b
rule r: if [x > 1] [k = p] then a +1
rule s: if [x = 2..3] then b +1"""


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("> 1", ">= 2", "changed rule r|threshold moved: [x > 1] -> [x >= 2]"),
        ("2..3", "2..4", "changed rule s|threshold moved: [x = 2..3] -> [x = 2..4]"),
        ("> 1", "< 1", "changed rule r|selector changed: [x > 1] -> [x < 1]"),
        (" [k = p]", "", "changed rule r|selector removed: [k = p]"),
        ("[k = p]", "[k = p] [x < 9]", "changed rule r|selector added: [x < 9]"),
        ("a +1", "a +2, b -1", "changed rule r|weight for a: +1 -> +2|weight for b: none -> -1"),
        ("rule r", "locked disabled rule r", "changed rule r|locked|disabled"),
        ("rule r", "rule t", "changed rule t|renamed from r"),
        ("rule r", "# Why.\nrule r", "changed rule r|comments changed"),
        ("a +1", "a +1 (j: 0.5) @00000", "changed rule r|statistics: none -> stale"),
        ("\nrule s: if [x = 2..3] then b +1", "", "removed rule s|if [x = 2..3]|then b +1"),
        ("b +1", "b +1 locked rule n: if true then a +1", "added rule n|if true|then a +1|locked"),
        ("class b", "class b prior -1", "added prior of b|-1"),
        ("p, q", "p, q, z", "changed attribute k|one of p, q -> one of p, q, z"),
        ("class a", "# Note.\nclass a", "changed comments or the order of statements"),
    ],
)
def test_each_change_is_described(old, new, expected):
    (change,) = diff_rulebases(parse(ORIGINAL_RULES), parse(ORIGINAL_RULES.replace(old, new)))
    assert str(change) == expected.replace("|", "\n    ")


def test_renumbered_rules_are_paired_by_their_conditions():
    renumbered_rules = (
        ORIGINAL_RULES.replace("rule r", "rule t")
        .replace("rule s", "rule r")
        .replace("rule t", "rule s")
    )
    details = [
        change.details for change in diff_rulebases(parse(ORIGINAL_RULES), parse(renumbered_rules))
    ]
    assert details == [("renamed from r",), ("renamed from s",)]


def test_only_equal_rulebases_have_no_changes():
    for seed in range(50):
        assert diff_rulebases(generate_rulebase(seed), generate_rulebase(seed)) == []
        assert diff_rulebases(generate_rulebase(seed), generate_rulebase(seed + 1))


def test_log_diff_and_revert(cli, rules_path, database_path):
    original_text = rules_path.read_text()
    assert "Nothing to compare" in cli("diff", database_path).stdout
    rules_path.write_text(original_text.replace("> 80", "> 90"))
    assert "From revision 1 to a.rules: 1 change" in cli("diff", database_path, rules_path).stdout
    cli("import", rules_path, "-o", database_path, "-m", "[red]Wetter")
    assert '["soil moisture" > 80] -> ["soil moisture" > 90]' in cli("diff", database_path).stdout
    cli("revert", database_path, 1)
    assert cli("export", database_path).stdout == original_text
    assert cli("export", database_path, "--revision", 2).stdout == rules_path.read_text()
    assert "From revision 1 to revision 3: no changes" in cli("diff", database_path, 1).stdout
    assert "> 90] -> " in cli("diff", database_path, 2, 1).stdout
    assert "[red]Wetter" in cli("log", database_path).stdout
    revisions = json.loads(cli("log", database_path, "--json").stdout)
    assert [(revision["number"], revision["message"]) for revision in revisions] == [
        (3, "Revert to revision 1"),
        (2, "[red]Wetter"),
        (1, "Import a.rules"),
    ]


@pytest.mark.parametrize("number", [0, 2, 10**19 - 1])
def test_a_nonexistent_revision_is_rejected(cli, database_path, number):
    for command in ("revert", "diff"):
        assert "it has only revision 1" in cli(command, database_path, number, status=1).stderr


def test_a_rule_file_has_no_history(cli, rules_path):
    assert "no revisions" in cli("log", rules_path).stderr
    assert "Nothing to compare" in cli("diff", rules_path).stdout
    assert "'rulekb import' makes one" in cli("revert", rules_path, 1, status=1).stderr
