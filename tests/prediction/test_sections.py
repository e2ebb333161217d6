"""Pages without axes and directories of sections, which a spacing makes one stack."""

import csv
import os

import numpy as np
import pytest
import tifffile
from PIL import Image

from rulekb import Reading, RulekbError
from rulekb.errors import RulekbWarning
from rulekb.io.masks.dataset import read_labelled_images
from tests.prediction import test_stacks
from tests.prediction.test_stacks import compute_expected_probabilities, make_blobs, write_stack
from tests.prediction.test_volumes import make_rod, open_rules

SPACING = Reading(pixel_size="5x5x50nm")


def write_pages(path, volume):
    tifffile.imwrite(path := path.with_suffix(".tif"), volume, photometric="minisblack")
    return path


def write_directory(path, volume):
    """The numbers start at 8, so that the natural order differs from the alphabetical one."""
    path.mkdir()
    for number, section in enumerate(volume, 8):
        Image.fromarray(section).save(path / f"z{number}.png")
    return path


def test_without_a_spacing_each_page_has_its_own_regions(tmp_path):
    volume, kb = make_rod(3), open_rules(tmp_path)
    volume[0] = 0
    path = write_pages(tmp_path / "s", volume)
    regions = kb.regions(path, class_name="light").to_dicts()
    assert [(row["page"], row["pixels"], "z" in row) for row in regions] == [
        (2, 20, False),
        (3, 20, False),
    ]
    assert kb.explain(path, region=regions[1]["region"]).location.endswith("on page 3)")
    assert kb.explain(path, at=(0, 0)).location.endswith("on page 1 of 3")
    with pytest.warns(RulekbWarning, match="page 1 of 3 is labelled"):
        kb.classify(path)


@pytest.mark.parametrize("write", [write_pages, write_directory])
def test_regions_equal_those_of_a_stack_with_a_z_axis(tmp_path, write):
    volume, kb = make_blobs(4, 24, 40), open_rules(tmp_path)
    expected = kb.regions(write_stack(tmp_path / "z.tif", volume), tmp_path / "expected.tif")
    source = write(tmp_path / "s", volume)
    regions = kb.regions(source, tmp_path / "actual.tif", reading=SPACING)
    assert regions.to_dicts() == [row | {"image": str(source)} for row in expected.to_dicts()]
    np.testing.assert_array_equal(
        tifffile.imread(tmp_path / "actual.tif"), tifffile.imread(tmp_path / "expected.tif")
    )
    assert f"{regions[1].pixels} px" in kb.explain(source, region=2, reading=SPACING).location


@pytest.mark.parametrize("write", [write_pages, write_directory])
def test_classify_reads_the_neighbouring_sections(tmp_path, write):
    volume, kb = make_blobs(4, 24, 40), test_stacks.open_rules(tmp_path)
    source = write(tmp_path / "s", volume)
    batch = kb.classify_files(source, tmp_path / "out", probabilities=True, reading=SPACING)
    maps = np.reshape([tifffile.imread(file.probabilities) for file in batch.done], (4, 2, 24, 40))
    np.testing.assert_allclose(maps[:, 1], compute_expected_probabilities(volume), atol=1e-4)
    rows = csv.DictReader(batch.summary.read_text("utf-8").splitlines())
    assert [row["z"] for row in rows if row["class"] == "light"] == ["1", "2", "3", "4"]


def test_a_changed_section_invalidates_the_labels_of_the_others(tmp_path):
    source, kb = write_directory(tmp_path / "s", make_rod(3)), test_stacks.open_rules(tmp_path)

    def count_resumed():
        batch = kb.classify_files(source, tmp_path / "out", reading=SPACING)
        return sum(file.resumed for file in batch.done)

    assert (count_resumed(), count_resumed()) == (0, 3)
    Image.new("L", (20, 20)).save(source / "z9.png")
    os.utime(source / "z9.png", (0, 0))
    assert count_resumed() == 0


@pytest.mark.parametrize(("size", "message"), [(0, "is empty"), (9, "other sections are 20×20")])
def test_a_bad_section_fails_only_what_depends_on_it(tmp_path, size, message):
    source, kb = write_directory(tmp_path / "s", make_rod(3)), open_rules(tmp_path)
    (source / "z9.png").write_bytes(b"")
    if size:
        Image.new("L", (size, size)).save(source / "z9.png")
    with pytest.raises(RulekbError, match=f"z9.png: .*{message}"):
        kb.regions(source, reading=SPACING)
    batch = kb.classify_files(source, tmp_path / "out", reading=SPACING)
    assert (len(batch.done), [str(error.file)[-6:] for error in batch.failed]) == (2, ["z9.png"])


def test_labelled_sections_keep_their_unlabelled_neighbours(tmp_path):
    images = write_directory(tmp_path / "images", make_blobs(4, 20, 20))
    masks = write_directory(tmp_path / "masks", make_rod(4))
    (masks / "z9.png").unlink()
    labelled = read_labelled_images(images, masks, reading=SPACING).images
    assert [(page.pixels.z, page.pixels.stack.depth) for page in labelled.images] == [
        (0, 4),
        (2, 4),
        (3, 4),
    ]
