"""Labels, explanations and tiles agree, whatever the grid, the levels and the steps."""

from collections import Counter

import numpy as np
import pytest
from scipy import ndimage, special

from rulekb.engine.images import ImageEngine
from rulekb.language import parse
from rulekb.model.pixels import ArrayPixels, Window, get_full_window

CLASSES = "class dark number 3 class light number 7 class rough number 9"
EVIDENCE = """
match evidence
image grid {grid}
{classes}
level 1
attribute tone = mean(brightness(), window=6)
attribute grain = ratio(mean(roughness(wavelength=4), window=8), mean(brightness(), window=32))
rule dark_1: if [tone < 110] then dark +1.5, light -0.3
rule light_1: if [tone > 140] then light +1.2
rule rough_1: if [grain > 0.05] then rough +1.4
step agree(window=12, strength=2, rounds=2)
final rough 2.9
level 2 carry 0.7
attribute around = mean(share(class=light), window=16)
attribute rim = valley(share(class=dark), size=2)
priors dark +0.1
rule light_2: if [around > 0.4] [tone > 100] then light +0.6
rule dark_2: if [rim > 0.02] then dark -0.4
step smooth(window=8)
step interpolate()
unknown unless light has [tone = 120..170] tolerance 0.2
unknown step vote(window=6)
"""
COVERS = """
match {match}
image grid {grid} equalise
{classes}
level 1
attribute energy: 0..9 = quantise(laws(mask=R5R5, window=5), low=0, high=900, levels=10)
attribute tone: 0..9 = quantise(brightness(), low=0, high=255, levels=10)
rule dark_1: if [tone <= 3] then dark (t: 2)
rule light_1: if [tone >= 7] then light (t: 1)
rule rough_1: if [energy >= 4] then rough (t: 3)
final dark 1
level 2
attribute left = neighbour(dx=-2)
rule light_2: if [left = light] then light
rule rough_2: if [left <> light] [energy >= 2] then rough
step majority(window=5)
"""
RULE_TEXTS = {f"evidence at grid {g}": EVIDENCE.format(grid=g, classes=CLASSES) for g in (1, 2, 8)}
RULE_TEXTS |= {m: COVERS.format(match=m, grid=1, classes=CLASSES) for m in ("strict", "flexible")}


def generate_image(shape, with_nodata=False):
    rng = np.random.default_rng(0)
    smooth = ndimage.gaussian_filter(rng.normal(size=(2, *shape)), (0, 6, 6)) * 20
    image = (128 + 50 * smooth[0] + (smooth[1] > 0.4) * rng.normal(0, 25, shape)).clip(0, 255)
    if with_nodata:
        image[30:45, 50:110] = np.nan
    return image.astype(np.float32)[None]


@pytest.fixture(scope="module", params=RULE_TEXTS)
def labelled_image(request):
    engine = ImageEngine(parse(RULE_TEXTS[request.param]))
    pixels = engine.prepare_image(ArrayPixels(generate_image((101, 139), with_nodata=True)))
    return engine, pixels, engine.label_window(pixels, get_full_window(pixels), probabilities=True)


def test_tiles_change_nothing(labelled_image):
    engine, pixels, full_result = labelled_image
    assert set(np.unique(full_result.labels)) == {0, 3, 7, 9}
    for window in get_full_window(pixels).iter_tiles(37):
        tile_result = engine.label_window(pixels, window, probabilities=True)
        np.testing.assert_array_equal(tile_result.labels, full_result.labels[window.slices])
        np.testing.assert_allclose(
            tile_result.probabilities, full_result.probabilities[:, *window.slices], 1e-5
        )


def test_no_data_gets_no_class(labelled_image):
    engine, pixels, full_result = labelled_image
    assert full_result.no_data.sum() == 15 * 60
    assert not full_result.labels[full_result.no_data].any()
    assert engine.explain(pixels, [60], [40]).unknown.reason == "no data"


def test_an_explanation_gives_the_label_and_adds_up(labelled_image):
    engine, pixels, full_result = labelled_image
    names = {0: None, 3: "dark", 7: "light", 9: "rough"}
    points = np.random.default_rng(1).integers(0, (101, 139), (25, 2)).tolist()
    for y, x in [(0, 0), (0, 138), (100, 0), (100, 138), *points]:
        explanation = engine.explain(pixels, [x], [y])
        assert explanation.label == names[full_result.labels[y, x]]
        assert explanation.scores[explanation.best] == max(explanation.scores.values())
        assert sum_contributions(explanation) == pytest.approx(explanation.scores, abs=1e-4)


def test_a_regions_explanation_is_the_mean_of_its_pixels(labelled_image):
    engine, pixels, full_result = labelled_image
    ys, xs = (axis[::97] for axis in np.nonzero(full_result.labels == 3))
    region = engine.explain(pixels, xs, ys, why_not="rough")
    pixel_scores = [
        engine.explain(pixels, [x], [y]).scores["dark"] for x, y in zip(xs, ys, strict=True)
    ]
    assert (region.label, region.scores["dark"]) == ("dark", pytest.approx(np.mean(pixel_scores)))
    assert {trace.rule.class_name for trace in region.failed_rules} == {"rough"}
    if region.match == "evidence":
        assert sum_contributions(region) == pytest.approx(region.scores, abs=1e-4)


def sum_contributions(explanation):
    sums = Counter(dict.fromkeys(explanation.scores, 0))
    for contribution in explanation.contributions:
        sums[contribution.class_name] += contribution.amount
    return dict(sums)


def test_nothing_is_read_beyond_the_halo():
    engine, image, reads = (
        ImageEngine(parse(RULE_TEXTS["evidence at grid 8"])),
        generate_image((900, 60)),
        [],
    )
    image[0, 451, 5] = np.nan

    class RecordingPixels(ArrayPixels):
        def read(self, window):
            reads.append(window)
            return super().read(window)

    engine.label_window(RecordingPixels(image), Window(451, 0, 453, 60))
    assert all(451 - engine.halo <= w.top and w.bottom <= 453 + engine.halo for w in reads)
    assert max(w.bottom for w in reads) < 900


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (3, 2), (17, 5)])
def test_tiny_and_flat_images_get_finite_probabilities(shape):
    pixels = ArrayPixels(np.zeros((1, *shape), np.uint8))
    result = ImageEngine(parse(RULE_TEXTS["evidence at grid 8"])).label_window(
        pixels, get_full_window(pixels), True
    )
    assert (result.labels == 3).all()
    np.testing.assert_allclose(result.probabilities.sum(axis=0), 1, 1e-5)


@pytest.mark.parametrize("step", ["smooth(window=2)", "agree(window=2, strength=3, rounds=2)"])
def test_steps_follow_their_formulas(step):
    text = f"""image {CLASSES} attribute tone = brightness()
    rule d: if [tone < 110] then dark +1.5
    rule l: if [tone > 140] then light +2
    step {step}"""
    image, taps = generate_image((40, 50)), np.array([1, 4, 6, 4, 1]) / 16
    scores = np.concatenate([1.5 * (image < 110), 2.0 * (image > 140), 0 * image])

    def smooth_binomial(probabilities):
        rows = ndimage.correlate1d(probabilities, taps, 1, mode="mirror")
        return ndimage.correlate1d(rows, taps, 2, mode="mirror")

    expected = special.softmax(scores, 0)
    if step.startswith("smooth"):
        expected = smooth_binomial(expected)
    else:
        for _ in range(2):
            expected = special.softmax(scores + 3 * smooth_binomial(expected), 0)
    result = ImageEngine(parse(text)).label_window(ArrayPixels(image), Window(0, 0, 40, 50), True)
    np.testing.assert_allclose(result.probabilities, expected, atol=1e-4)


def test_interpolation_puts_a_border_between_grid_points():
    text = f"""image grid 8 {CLASSES} attribute tone = brightness()
    rule d: if [tone < 100] then dark +7
    rule l: if [tone > 100] then light +2"""
    pixels = ArrayPixels(np.repeat([[[0, 200]]], 8, 2).astype(np.uint8))
    for steps, dark in ("", 4), ("step interpolate()", 7):  # 7 (1 - x/8) > 2 x/8 up to x = 6
        labels = (
            ImageEngine(parse(f"{text} {steps}"))
            .label_window(pixels, get_full_window(pixels))
            .labels
        )
        assert labels[0].tolist() == [3] * dark + [7] * (16 - dark)


def test_the_cache_gives_no_stale_maps_after_an_edit():
    pixels, cache, text = (
        ArrayPixels(generate_image((64, 64))),
        {},
        RULE_TEXTS["evidence at grid 2"],
    )
    probability_maps = []
    for edited in (
        text,
        text.replace("light -0.3", "light -2"),
        text.replace("window=6)", "window=9)"),
    ):
        engine = ImageEngine(parse(edited))
        probability_maps.append(
            engine.label_window(pixels, get_full_window(pixels), True, cache).probabilities
        )
        np.testing.assert_array_equal(
            probability_maps[-1],
            engine.label_window(pixels, get_full_window(pixels), True).probabilities,
        )
        assert engine.explain(pixels, [9], [9], cache=cache) == engine.explain(pixels, [9], [9])
    assert len({probabilities.tobytes() for probabilities in probability_maps}) == 3


def test_maps_of_an_attribute_and_a_rule():
    engine, pixels = (
        ImageEngine(parse(RULE_TEXTS["evidence at grid 2"])),
        ArrayPixels(generate_image((33, 47))),
    )
    tone = engine.compute_attribute_map(pixels, get_full_window(pixels), "tone")
    np.testing.assert_array_equal(
        engine.compute_rule_map(pixels, get_full_window(pixels), "dark_1"), tone < 110
    )
    expected = ndimage.gaussian_filter(pixels.array[0], 3, mode="mirror")
    np.testing.assert_allclose(tone[::2, ::2], expected[::2, ::2], atol=3)


def test_a_rule_without_selectors_and_a_long_chain_of_steps():
    steps = "step agree(window=2, strength=1, rounds=8) " * 50
    engine = ImageEngine(parse(f"image {CLASSES} rule all: if true then light +1 {steps}"))
    pixels = ArrayPixels(generate_image((6, 5)))
    assert (engine.label_window(pixels, get_full_window(pixels)).labels == 7).all()
    assert engine.compute_rule_map(pixels, get_full_window(pixels), "all").all()
