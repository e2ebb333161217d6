"""The region stage on a window around a pixel agrees with the stage on the whole page."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from rulekb.language import parse
from rulekb.prediction import postprocessing
from rulekb.prediction.image_prediction import ImagePrediction
from rulekb.regions import reshaping

PIXEL_RULES = """match evidence
image
attribute shade = brightness()
class dark
class grey
class light
rule low: if [shade < 110] then dark +2
rule middle: if [shade >= 110] [shade < 150] then grey +2
rule high: if [shade >= 150] then light +2
"""
POINT_COUNT = 12
SPECKS = "region rule speck: if [pixels < 30] then dissolve\n"
SHAPES = """region rule long: if [class = light] [length > 12] [surroundings = grey] then dark
region rule dull: if [class = dark] [mean_grey > 95] [roundness > 0.5] then dissolve
"""
FILL = "region step fill(class=grey, pixels=40)\n"
STAGES = {
    "specks": SPECKS,
    "shapes": FILL + SHAPES + SPECKS,
    "split": "region step split(class=light)\n" + FILL + SPECKS,
    "far": "region rule lone: if [class = light] [nearest > 12] then dissolve\n",
    "holes": "region step fill(class=light)\n",
}


def make_blobs(seed, shape):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.5)
    return (128 + 40 * noise / noise.std()).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("stage", STAGES)
def test_a_pixel_is_explained_from_a_window_as_from_the_whole_page(stage, monkeypatch):
    for module, name, value in (
        (postprocessing, "_INITIAL_MARGIN", 2),
        (postprocessing, "TILE_SIZE", 32),
        (reshaping, "TILE_SIZE", 32),
        (reshaping, "_MAX_DEPTH", 6),
    ):
        monkeypatch.setattr(module, name, value)
    rulebase, image, local_count = parse(PIXEL_RULES + STAGES[stage]), make_blobs(0, (190, 210)), 0
    page = ImagePrediction(rulebase, image, threads=1)
    changed = np.argwhere(page.label_page().labels != 1 + np.digitize(image, [110, 150]))
    rng = np.random.default_rng(1)
    for y, x in [
        *rng.integers(image.shape, size=(POINT_COUNT, 2)),
        *rng.choice(changed, POINT_COUNT),
    ]:
        prediction = ImagePrediction(rulebase, image, threads=1)
        actual, (xs, ys) = prediction.explain_at(x, y), np.array([[x], [y]])
        pixel_explanation = page.engine.explain(page.pixels, xs, ys)
        expected = page.postprocessor.extend_explanation(pixel_explanation, xs, ys, page.scale)
        assert repr(actual) == repr(replace(expected, location=actual.location))
        local_count += "postprocessor" not in vars(prediction)
    assert local_count >= (1 if stage in ("far", "holes") else POINT_COUNT)
