"""`always` rules on images, and the runner-up of a region."""

import numpy as np
import pytest

from rulekb import KnowledgeBase
from rulekb.language import parse

RULES = """match evidence image attribute shade = brightness()
    class dark prior +1 class bright class hot
    rule lit: if [shade > 120] then bright +3
"""
DARK, BRIGHT, HOT = 1, 2, 3


def build_spot_image():
    image = np.full((300, 300), 50, np.uint8)
    image[10:13, 10:13], image[30:33, 30:33] = 250, 150
    return image


@pytest.mark.parametrize(
    "stage",
    [
        "region rule noise: if [pixels < 20] then dissolve",
        "region rule noise: if [pixels < 20] then dark",
        "region step fill(class=dark, pixels=20)",
    ],
)
def test_the_region_stage_keeps_the_pixels_of_an_always_rule(stage):
    kb = KnowledgeBase(parse(f"{RULES}always rule burn: if [shade > 240] then hot\n{stage}"))
    image = build_spot_image()
    assert (kb.classify(image).labels == np.where(image > 240, HOT, DARK)).all()
    explanation = kb.explain(image, at=(11, 11))
    assert (explanation.label, explanation.region) == ("hot", None)


def test_a_region_rule_applies_to_the_other_pixels_of_the_region():
    stage = "region rule noise: if [pixels < 20] then dissolve"
    kb = KnowledgeBase(parse(f"{RULES}always rule burn: if [shade > 240] then bright\n{stage}"))
    image = build_spot_image()
    image[31, 31] = 250
    assert (kb.classify(image).labels == np.where(image > 240, BRIGHT, DARK)).all()


def test_an_always_rule_keeps_the_probabilities_of_its_pixels():
    kb = KnowledgeBase(parse(f"{RULES}always rule burn: if [shade > 240] then hot"))
    result, odds = kb.classify(build_spot_image(), probabilities=True), np.exp([1, 3, 0])
    assert result.labels[11, 11] == HOT
    assert result.probabilities[:, 11, 11] == pytest.approx(odds / odds.sum(), abs=1e-3)


def test_the_runner_up_has_the_second_highest_mean_probability():
    """`patchy` has a mean score of -6 and probability of 13%, and `steady` has -5 and 0.6%."""
    kb = KnowledgeBase(
        parse("""match evidence image attribute shade = brightness()
            class main class steady prior -5 class patchy prior -11
            rule lit: if [shade > 120] then patchy +10""")
    )
    image = np.tile(np.uint8([0, 255]), (8, 4))
    assert kb.explain(image, region=1).runner_up == "patchy"
