"""A report covers every page of every file, and names those that it cannot read."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

RULES = """image bands grey range 0..255 grid 1
attribute light = brightness()
class dark prior +0.5
class bright
rule glare: if [light >= 100] then bright +1
"""


@pytest.fixture(autouse=True)
def scans(tmp_path, monkeypatch):
    """The pages of `scans/pages.tif` have 0, 1 and 2 bright squares, of which two touch in z."""
    monkeypatch.chdir(tmp_path)
    Path("kb.rules").write_text(RULES)
    Path("scans").mkdir()
    pages = np.zeros((3, 40, 40), np.uint8)
    pages[1:, 5:10, 5:10] = pages[2, 20:25, 20:25] = 200
    tifffile.imwrite("scans/pages.tif", pages, photometric="minisblack", metadata=None)


def read_report():
    """Return the report's data, and its number of bright regions."""
    html = Path("report.html").read_text()
    content = json.loads(re.search(r'application/json">(.*?)</script>', html)[1])
    return content, content["regionStatistics"]["classes"][1]["count"]


@pytest.mark.parametrize(
    ("options", "page_numbers", "expected_count"), [((), (1, 2, 3), 3), (("--page", 3), (3,), 2)]
)
def test_report_covers_all_pages_or_the_selected_one(cli, options, page_numbers, expected_count):
    cli("report", "kb.rules", "scans/pages.tif", "-o", "report.html", *options)
    content, bright_count = read_report()
    expected_names = [f"pages.tif, page {number}" for number in page_numbers]
    assert [image["name"] for image in content["images"]] == expected_names
    assert bright_count == expected_count


@pytest.mark.parametrize("byte_count", [0, 20, 800])
def test_report_names_a_truncated_image_and_covers_the_others(cli, byte_count):
    path = Path("scans/broken.png")
    Image.fromarray(np.random.default_rng(0).integers(256, size=(40, 40), dtype="u1")).save(path)
    path.write_bytes(path.read_bytes()[:byte_count])
    result = cli("report", "kb.rules", "scans", "-o", "report.html", status=1)
    content, bright_count = read_report()
    assert str(path) in result.stderr
    assert (content["unreadableImages"], bright_count) == (["broken.png"], 3)


@pytest.mark.parametrize("source", ["scans/pages.tif", "sections"])
def test_report_counts_the_regions_of_a_stack_in_3d(cli, source):
    Path("sections").mkdir()
    for index, page in enumerate(tifffile.imread("scans/pages.tif")):
        Image.fromarray(page).save(f"sections/{index}.png")
    cli("report", "kb.rules", source, "-o", "report.html", "--pixel-size", "1x1x1um")
    content, _ = read_report()
    assert len(content["images"]) == 3
    assert content["volumeStatistics"]["classes"][1]["count"] == 2
