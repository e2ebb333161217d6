import json

import numpy as np
import pytest
import tifffile
from hypothesis import given
from scipy import ndimage

import rulekb
from rulekb import KnowledgeBase, Reading, RulekbError
from rulekb.language import format_rulebase, list_problems, parse
from rulekb.language.changes import diff_rulebases
from rulekb.model.pixels import Window
from rulekb.regions import reshaping
from rulekb.regions.components import Regions
from rulekb.views.labels import render_regions
from tests.regions.test_regions import LABELS

PIXEL_RULES = """match evidence
image
attribute shade = brightness()
class matrix
class primary
class secondary
rule dim: if [shade < 128] then matrix +2
rule lit: if [shade >= 128] then primary +3
"""
REGION_RULES = """region lengths in nm
region step fill(class=primary)  # pores
region attribute aspect = length / width
region rule noise: if [pixels < 20] then dissolve
region rule round: if [class = primary] [diameter < 300] [roundness > 0.8] then secondary
locked region rule long: if [aspect > 3] [class = primary] then primary
"""
KB, NM = KnowledgeBase(parse(PIXEL_RULES + REGION_RULES)), Reading(pixel_size="10nm")


def draw_disc(y, x, radius, shape=(60, 100)):
    return np.hypot(*(np.indices(shape) - [[[y]], [[x]]])) < radius


DISC, BAR = draw_disc(20, 20, 10), np.zeros((60, 100), bool)
BAR[45:50, 10:90] = True
IMAGE = np.uint8(255) * ((DISC & ~draw_disc(20, 20, 3)) | BAR | draw_disc(10, 70, 2))
EXPECTED_LABELS = 1 + BAR + 2 * DISC


@pytest.mark.parametrize("tile", [16, None])
def test_the_stage_fills_relabels_and_dissolves(tile):
    result = KB.classify(IMAGE, reading=NM, tile=tile, probabilities=True)
    assert (result.labels == EXPECTED_LABELS).all()
    assert (result.probabilities.argmax(0) + 1 == EXPECTED_LABELS).all()
    assert "Dissolved 1 region: 1 primary" in repr(result)
    assert (KB.pixels_only.classify(IMAGE).labels == 1 + (IMAGE > 0)).all()


def test_files_and_evaluation_go_through_the_stage(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.array([IMAGE, IMAGE[::-1]]), photometric="minisblack")
    (labelled_file,) = KB.classify_files(
        tmp_path / "a.tif", tmp_path / "out", reading=NM, tile=32
    ).done
    assert (tifffile.imread(labelled_file.labels) == [EXPECTED_LABELS, EXPECTED_LABELS[::-1]]).all()
    assert sum(area.dissolved for area in labelled_file.areas) == 2
    legend = dict(enumerate(KB.classes, 1))
    assert (
        KB.evaluate(IMAGE, masks=np.uint8(EXPECTED_LABELS), classes=legend, reading=NM).accuracy
        == 1
    )


def test_a_region_is_explained_by_its_measurements_and_then_by_its_pixels():
    explanation = KB.explain(IMAGE, region=3, reading=NM)
    assert explanation.summary.endswith("secondary, because it is 197 nm across and round.")
    assert explanation.reasons[0]["rule"] == "round"
    assert "By the pixels alone: primary" in repr(explanation)
    assert explanation.to_dict()["region"]["rule"]["name"] == "round"
    assert [r.number for r, _ in KB.find(IMAGE, "round", reading=NM)] == [3]


@pytest.mark.parametrize(("at", "label"), [((70, 10), "matrix"), ((20, 20), "secondary")])
def test_the_stage_is_a_term_of_a_pixels_sum(at, label):
    explanation = KB.explain(IMAGE, at=at, reading=NM)
    assert explanation.label == label == max(explanation.scores, key=explanation.scores.get)
    assert any(term.source == "regions" for term in explanation.contributions)
    for name, score in explanation.scores.items():
        terms = [term.amount for term in explanation.contributions if term.class_name == name]
        assert sum(terms) == pytest.approx(score)


def test_lengths_need_the_size_of_a_pixel():
    with pytest.raises(RulekbError, match=r"pixel( size)? in nm"):
        KB.classify(IMAGE)
    micrometres = Reading(pixel_size="0.01um")
    assert (KB.classify(IMAGE, reading=micrometres).labels == EXPECTED_LABELS).all()
    assert "0.197 µm across" in KB.explain(IMAGE, region=3, reading=micrometres).summary


@given(LABELS)
def test_filling_is_scipys(labels):
    regions = reshaping.fill_holes(Regions.from_labels(labels), 1, 1000)
    filled_labels = regions.render_values(np.append(0, regions.labels), Window(0, 0, *labels.shape))
    assert (filled_labels == np.where(ndimage.binary_fill_holes(labels == 1), 1, labels)).all()


@pytest.mark.parametrize("x", [100, 1000, 1012, 1024])
def test_touching_discs_are_split_wherever_the_seams_lie(x):
    shape = 50, 1100
    pair = (
        draw_disc(25, x, 14, shape)
        | draw_disc(25, x + 24, 14, shape)
        | draw_disc(25, 40, 12, shape)
    )
    kb = KnowledgeBase(parse(PIXEL_RULES + "region step split(class=primary)"))
    regions = kb.regions(np.uint8(255) * pair, class_name="primary")
    centres = sorted(region.measurements["centre_x"] for region in regions)
    assert centres == pytest.approx([40, x, x + 24], abs=1)


@pytest.mark.parametrize("shade", ["dark", "bright"])
def test_a_line_splits_objects_that_have_no_neck(shade):
    image = np.where(draw_disc(30, 50, 15), 220, 120).astype(np.uint8)
    image[:, 49:52] = np.minimum(image[:, 49:52], 135)
    image, name = (image, "primary") if shade == "dark" else (255 - image, "matrix")
    steps = (f"region step split(class={name}{option})" for option in ("", f", {shade}=4"))
    region_lists = (
        KnowledgeBase(parse(PIXEL_RULES + step)).regions(image, class_name=name) for step in steps
    )
    assert [*map(len, region_lists)] == [1, 2]


def test_specks_among_specks_dissolve_and_a_whole_image_stays():
    kb = KnowledgeBase(parse(PIXEL_RULES + "region rule noise: if [pixels < 20] then dissolve"))
    board = np.uint8(255) * (np.indices((40, 40)).sum(0) % 2).astype(np.uint8)
    assert kb.classify(board).dissolved == 0
    board[:2] = 0
    assert (kb.classify(board).labels == 1).all()


def test_the_stage_is_printed_stored_exported_and_compared(tmp_path):
    assert (KB.rulebase.condition_count, KB.info()["rules"]) == (8, 5)
    assert parse(KB.text) == KB.rulebase
    assert "# pores" in KB.text
    KnowledgeBase(KB.rulebase).save(tmp_path / "kb.db")
    assert format_rulebase(rulekb.open(tmp_path / "kb.db").rulebase) == KB.text
    assert json.loads(KB.export("json"))["regions"]["unit"] == "nm"
    (change,) = diff_rulebases(KB.rulebase, parse(KB.text.replace("< 20", "< 30")))
    assert "threshold moved: [pixels < 20] -> [pixels < 30]" in str(change)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("region rule a: if [shade < 3] then dissolve", "regions have no shade"),
        ("region rule a: if [pixels < 3] then matrix +1", "the first that fires decides"),
        ("region rule a: if [class = primry] then dissolve", "undeclared value primry"),
        ("region step smooth(window=3)", "there is no step smooth"),
        ("region attribute area = length * width", "area is measured already"),
        ("region attribute a: number", "needs a formula"),
        ("rule a: if [shade < 3] then dissolve +1", "undeclared class dissolve"),
        (REGION_RULES + "region rule a: if [pixels < 9] then matrix", "never decides: noise"),
    ],
)
def test_errors_in_the_stage_are_reported(line, message):
    assert message in " ".join(problem.message for problem in list_problems(PIXEL_RULES + line))


def test_rules_over_regions_are_found_by_their_measurements():
    assert [rule.name for rule in KB.rules(attribute="diameter")] == ["round"]


def test_a_region_that_no_rule_decides_reports_its_diameter():
    pixel_kb = KB.pixels_only
    table = render_regions(pixel_kb.rulebase, pixel_kb.regions(IMAGE, reading=NM))
    (column,) = (column for column in table.columns if str(column.header) == "Across (nm)")
    assert [*column.cells][1] == "225.7"  # the bar has 400 px
    assert "(226 nm across, 400 px" in pixel_kb.explain(IMAGE, region=2, reading=NM).summary
