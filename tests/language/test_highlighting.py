import json

import pytest
from babi.highlight import Grammars, highlight_line

from rulekb.language import highlight_tokens
from rulekb.language.tokens import GRAMMARS, KEYWORDS

TEXT = """\
attribute level = mean(brightness(), window=4)  # note
locked rule größe:
  if ["two words" >= 1.5] [kind = rule, ?]
  then approve +2, other -1 (t: 3)
"""


def test_each_token_has_its_role():
    roles = {(TEXT[start:end], role) for start, end, role in highlight_tokens(TEXT)}
    assert {(word, role) for word, role in roles if role not in ("punctuation", "operator")} == {
        *((word, "keyword") for word in ("attribute", "locked", "rule", "if", "then")),
        *((word, "attribute") for word in ("level", '"two words"', "kind")),
        *((word, "number") for word in ("4", "1.5", "+2", "-1", "3")),
        *((word, "function") for word in ("mean", "brightness")),
        *((word, "property") for word in ("window", "t")),
        *((word, "class") for word in ("approve", "other")),
        *(("# note", "comment"), ("größe", "rule"), ("rule", "value")),
    }


def test_token_roles_in_formulas_groups_and_tests():
    text = """attribute bmi = weight / max(height, 1) ^ 2 required
always rule r: if any of ([x > 1 ± 2]) then ward, grade = poor because "Why"
test t: given a = yes, b = 2 expect home, c = 1"""
    roles = {text[start:end]: role for start, end, role in highlight_tokens(text)}
    for role, words in {
        "attribute": "bmi weight height x grade a b c",
        "keyword": "required always any of because test given expect",
        "class": "ward home",
        "value": 'poor yes "Why"',
        "operator": "/ ^ ±",
        "function": "max",
    }.items():
        assert {roles[word] for word in words.split()} == {role}, role


@pytest.fixture
def get_textmate_scopes(tmp_path):
    """Returns a text's (token, TextMate scope) pairs, computed by an independent engine."""
    grammar = (GRAMMARS / "rules.tmLanguage.json").read_text("utf-8")
    (tmp_path / f"{json.loads(grammar)['scopeName']}.json").write_text(grammar)
    compiler = Grammars(str(tmp_path)).compiler_for_scope("source.rulekb")

    def get_scopes(text):
        state, scopes = compiler.root_state, set()
        for line in text.splitlines(keepends=True):
            state, regions = highlight_line(compiler, state, line, first_line=False)
            scopes |= {
                (line[r.start : r.end], r.scope[-1].removesuffix(".rulekb")) for r in regions
            }
        return scopes

    return get_scopes


def test_the_textmate_grammar_scopes_a_file(get_textmate_scopes):
    assert get_textmate_scopes(TEXT) >= {
        ("level", "variable.other"),
        ("mean", "support.function"),
        ("window", "variable.parameter"),
        ("# note", "comment.line.number-sign"),
        ("locked", "storage.modifier"),
        ("größe", "entity.name.function"),
        ('"two words"', "variable.other"),
        (">=", "keyword.operator"),
        ("1.5", "constant.numeric"),
        ("rule", "string.unquoted"),
        ("approve", "entity.name.type"),
    }


def test_the_textmate_grammar_covers_every_keyword(get_textmate_scopes):
    for keyword in KEYWORDS:
        assert dict(get_textmate_scopes(keyword))[keyword].startswith(("keyword", "storage")), (
            keyword
        )
