"""Inputs and outputs that the report command rejects."""

from pathlib import Path

import pytest
from PIL import Image

from rulekb import limits

RULES = """image bands grey range 0..255 grid 1
attribute light = brightness()
class dark
class bright
rule glare: if [light >= 100] then bright +1
"""


@pytest.mark.parametrize(
    ("source", "output", "message"),
    [
        ("small.png", "small.png", "is also an input"),
        ("small.png", "kb.rules", "is also an input"),
        ("small.png", "large.png", "did not write it"),
        ("small.png", "report.pdf", "must end in .html"),
        ("large.png", "report.html", "at most 100 pixels"),
        ("rows.csv", "report.html", "these rules are for images"),
    ],
)
def test_rejected_command_changes_no_file(cli, tmp_path, monkeypatch, source, output, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(limits, "MAX_REPORT_PIXELS", 100)
    Path("kb.rules").write_text(RULES)
    Path("rows.csv").write_text("light\n1\n")
    Image.new("L", (10, 10)).save("small.png")
    Image.new("L", (11, 10)).save("large.png")
    original_files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert message in cli("report", "kb.rules", source, "-o", output, status=1).stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == original_files
