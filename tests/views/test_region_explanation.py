"""The clause that explains a decision of the region stage."""

import numpy as np
import pytest

import rulekb
from rulekb.features.region_schema import get_measurement_definitions
from rulekb.language import parse
from rulekb.views.region_explanation import _MEASUREMENT_PHRASES

RULES = """image bands grey range 0..255 grid 1
attribute light = brightness()
class dark prior 1
class bright
class square
rule lit: if [light > 128] then bright +3
"""


def test_every_measurement_has_a_phrase():
    assert _MEASUREMENT_PHRASES.keys() == get_measurement_definitions(()).keys()


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ("", "it looks like bright"),
        ("[diameter > 9] [roundness > 0.3]", "it is 11.3 px across and round"),
        ("[pixels < 200] [mean_grey > 150]", "it has only 100 px and is bright (200)"),
        ("any of ([area < 200] [width > 99])", "it covers 100 px²"),
    ],
)
def test_clause_lists_the_decisive_measurements(conditions, expected):
    pixels = np.zeros((40, 40), np.uint8)
    pixels[5:15, 5:15] = 200
    rulebase = parse(f"{RULES}region rule r: if [class = bright] {conditions} then square")
    explanation = rulekb.KnowledgeBase(rulebase).explain(pixels, region=2)
    assert explanation.summary.endswith(f"square, because {expected}.")
