"""The summary of an explanation: its sentence, and its reasons with their shares."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

import rulekb
from rulekb.language import parse
from rulekb.views.phrases import format_against_bounds

LOAN_RULES = """attribute income: number
attribute years_employed: number
attribute housing: one of own, rent, free
class approve
class decline prior +0.25
rule owner: if [housing = own, free] then approve +0.5
rule earner: if [income >= 40000] [years_employed = 2..40] then approve +2, decline +0.5
rule newcomer: if [years_employed < 4] then decline +0.5
"""
IMAGE_RULES = """image bands grey range 0..255 grid 1
class dark
class bright
level 1
attribute light = brightness()
rule shade: if [light < 100] then dark +1
rule glare: if [light >= 150] then bright +1
rule grey: if [light = 110..130] then bright +0.25
"""


def build_kb(rule_text):
    return rulekb.KnowledgeBase(parse(rule_text))


def make_striped_image(*stripes):
    """Return an image of 40 rows. Each of `stripes` is a pair of a grey value and a width."""
    return np.tile(np.repeat(*zip(*stripes, strict=True)).astype(np.uint8), (40, 1))


def get_shares(explanation):
    return {reason["rule"]: reason["share"] for reason in explanation.reasons}


def test_row_gets_a_sentence_and_described_reasons():
    answer = build_kb(LOAN_RULES).ask({"income": 52000, "years_employed": 3, "housing": "own"})
    assert answer.summary == (
        "approve (77.7%), ahead of decline (22.3%), mainly because of income and years employed."
    )
    earner = "income is at least 40000 and years employed is from 2 to 40"
    assert answer.reasons == [
        {"rule": "earner", "share": 0.75, "text": earner},
        {"rule": "owner", "share": 0.25, "text": "housing is own or free"},
    ]
    assert "Against, for decline: years employed is under 4 (newcomer)" in repr(answer)


def test_label_without_supporting_rules_names_the_prior():
    answer = build_kb(LOAN_RULES).ask({"income": 1, "years_employed": 9, "housing": "rent"})
    assert answer.summary.endswith("by its prior: no rule speaks for it.")
    assert answer.reasons == []


def test_spatial_step_is_attributed_to_the_rules_in_its_window():
    kb = build_kb(IMAGE_RULES + "step agree(window=8, strength=8)")
    near_glare = kb.explain(
        make_striped_image((200, 20), (120, 1), (200, 40), (40, 20)), at=(20, 20)
    )
    assert list(get_shares(near_glare)) == ["glare", "grey"]
    assert get_shares(near_glare)["glare"] > 0.9
    assert sum(get_shares(near_glare).values()) == pytest.approx(1)
    assert near_glare.reasons[0]["text"].startswith("around it: ")
    assert {term.source for term in near_glare.contributions} == {"grey", "agree"}
    far_from_glare = kb.explain(make_striped_image((120, 40), (200, 40)), at=(20, 20))
    assert get_shares(far_from_glare) == {"grey": 1}


def test_carried_score_is_attributed_to_the_rules_of_its_level():
    kb = build_kb(
        IMAGE_RULES + "level 2 carry 0.5\nrule second: if [light > 0] then bright +1.5\n"
        "step agree(window=4, strength=8)"
    )
    shares = get_shares(kb.explain(make_striped_image((200, 40)), at=(20, 20)))
    assert shares == pytest.approx({"second": 0.75, "glare": 0.25})


def test_region_gives_the_fraction_on_which_a_selector_holds():
    text = repr(build_kb(IMAGE_RULES).explain(make_striped_image((150, 30), (110, 10)), region=1))
    assert "✓ [light >= 150] holds on 75.0%" in text  # the mean, 140, fails
    assert "~ [light = 110..130] holds on 25.0%" in text


@pytest.mark.parametrize("match", ["evidence", "strict", "flexible"])
@pytest.mark.parametrize("value", [5, 0])
def test_any_explanation_fits_fifteen_lines(match, value):
    names = [f'"{"長い名前 " * 6}{n}"' for n in range(12)]
    selectors = " ".join(f"[{name} > 1]" for name in names)
    weight = " +1" * (match == "evidence")
    kb = build_kb(
        f"match {match}\nclass {'a' * 90} class b\n"
        + "".join(f"attribute {name}: 0..9\n" for name in names)
        + "".join(
            f"rule r{n}: if {selectors} then {'a' * 90 if n else 'b'}{weight}\n" for n in range(9)
        )
    )
    text = repr(kb.ask({name.strip('"'): value for name in names[: 12 if value else 2]}))
    assert len(text.splitlines()) <= 15
    assert max(map(cell_len, text.splitlines())) <= 80


def test_unknown_label_names_the_missed_range():
    kb = build_kb(LOAN_RULES + "unknown unless approve has [income = 0..90000] tolerance 0.5")
    answer = kb.ask({"income": 135001, "years_employed": 9, "housing": "own"})
    assert answer.summary == "unknown, because it is unlike approve, which scores highest."
    assert "unusual for approve: income is high" in repr(answer)
    assert "is 0.50001, and the tolerance is 0.5." in " ".join(repr(answer).split())


def test_spatial_vote_is_not_reported_as_local_excess():
    kb = build_kb(
        IMAGE_RULES + "unknown unless bright has [light = 150..160] tolerance 0.5\n"
        "unknown step vote(window=8)"
    )
    notes = kb.explain(make_striped_image((200, 40)), at=(20, 20)).to_dict()["notes"]
    assert "is 4, and the tolerance is 0.5. Its neighbourhood decides" in notes[-1]


def test_value_is_printed_on_its_side_of_the_threshold():
    kb = build_kb("attribute x: number class a class b rule r: if [x > 47.6042] then b +3")
    assert re.search(r"47.6042\] is (\S+)", repr(kb.ask({"x": 47.6046})))[1] == "47.605"


def test_time_of_day_is_printed():
    kb = build_kb("attribute d: date class a class b rule r: if [d >= 2024-03-01] then b +3")
    assert "is 2024-03-01T06:00" in repr(kb.ask({"d": "2024-03-01 06:00"}))


@given(st.floats(-1e20, 1e20), st.floats(-1e-3, 1e-3))
def test_formatted_number_compares_with_a_bound_like_the_exact_one(bound, relative_offset):
    value = bound * (1 + relative_offset)
    printed = float(format_against_bounds(value, [bound]))
    assert (printed > bound, printed < bound) == (value > bound, value < bound)


@pytest.mark.parametrize(
    ("conditions", "text"),
    [
        ("[income > 60 ± 40]", "in part: income is high"),
        ("[income > 20 ± 10] [income < 80 ± 10]", "income is moderate"),
        ("[housing <> rent, free]", "housing is neither rent nor free"),
        ("[years_employed < 1, ?]", "years employed is under 1 or missing"),
    ],
)
def test_conditions_are_described_in_words(conditions, text):
    kb = build_kb(LOAN_RULES.split("rule")[0] + f"rule r: if {conditions} then approve +4")
    assert [reason["text"] for reason in kb.ask({"income": 50, "housing": "own"}).reasons] == [text]


def test_because_text_replaces_the_generated_description():
    kb = build_kb(
        LOAN_RULES.replace("+0.5\nrule earner", '+0.5 because "Has a home."\nrule earner')
    )
    answer = kb.ask({"housing": "own"})
    assert answer.summary.endswith(", because “Has a home”.")
    assert answer.reasons == [{"rule": "owner", "share": 1, "text": "Has a home."}]
