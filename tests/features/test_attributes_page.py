"""The manual lists every recipe and step with its options."""

import re
from pathlib import Path

import pytest

from rulekb.features.catalogue import NOVELTY_STEPS, RECIPES, SPATIAL_STEPS
from rulekb.language import parse

PAGE = (Path(__file__).parents[2] / "docs" / "attributes.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "signature", [*RECIPES.values(), *SPATIAL_STEPS.values(), *NOVELTY_STEPS.values()]
)
def test_each_call_is_listed(signature):
    inputs = [[], ["x"], ["a", "b"]][signature.input_count]
    assert f"`{signature.name}({', '.join(inputs + [o.name for o in signature.options])})`" in PAGE


def test_the_example_parses():
    assert parse(re.search(r"```rules\n(.*?)```", PAGE, re.DOTALL)[1]).condition_count == 3
