"""The module that the manual shows is all that a new family of attributes needs."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text(encoding="utf-8")

SCRIPT = """
import sys
from rulekb.features import families

families.__path__.append(sys.argv[1])
from rulekb.features import catalogue
from rulekb.language import parse

rulebase = parse('''
image bands grey range 0..255
attribute busy = span(brightness(), window=2)
class flat
class rough
rule r: if [busy > 100] then rough +1
''')
description = catalogue.describe_feature(rulebase.attributes[0].recipe)
assert description == "the range within 2 px of brightness"
candidates = catalogue.filter_by_radius(catalogue.list_structure_features(rulebase.image, []), 4)
assert "span_2px" in candidates and "span_8px" not in candidates
assert not {"numpy", "numba"} & set(sys.modules)

import numpy as np
from rulekb.engine.images import ImageEngine
from rulekb.model.pixels import ArrayPixels, get_full_window

image = np.zeros((1, 11, 11), np.uint8)
image[0, 5, 5] = 200
expected = np.ones((11, 11))
expected[3:8, 3:8] = 2
pixels = ArrayPixels(image)
labels = ImageEngine(rulebase).label_window(pixels, get_full_window(pixels)).labels
assert (labels == expected).all()
"""


def test_the_manuals_family_is_parsed_described_listed_and_computed(tmp_path):
    module = re.search(r"## Adding an attribute.*?```python\n(.*?) *```", PAGE, re.DOTALL)[1]
    (tmp_path / "span.py").write_text(textwrap.dedent(module))
    process = subprocess.run(
        [sys.executable, "-c", SCRIPT, tmp_path], capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
