from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import rulekb
from rulekb.language import parse

LEGEND = {1: "ground", 2: "cell"}


def make_disc_scene(seed):
    """Return an image of pairs of touching discs, and its object numbers."""
    rng, (ys, xs) = np.random.default_rng(seed), np.ogrid[:128, :128]
    objects, image = np.zeros((128, 128), np.uint16), np.full((128, 128), 40.0)
    for n in range(18):
        y, x = 18 + 42 * (n // 6), 14 + 42 * (n // 2 % 3) + 15 * (n % 2)
        objects[np.hypot(ys - y - rng.integers(2), xs - x) < 9] = n + 1
    image[objects > 0] = 200
    return np.uint8(image + rng.normal(0, 4, image.shape)), objects


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cells")
    for seed in range(3):
        image, objects = make_disc_scene(seed)
        arrays = {"images": image, "masks": np.uint8(1 + (objects > 0)), "objects": objects}
        for name, array in arrays.items():
            (directory / name).mkdir(exist_ok=True)
            Image.fromarray(array).save(directory / name / f"{seed}.png")
    return directory


def test_split_step_is_learned_from_object_masks(dataset):
    kb = rulekb.learn(dataset, classes=LEGEND, max_conditions=6)
    assert [step.name for step in kb.rulebase.regions.steps] == ["split"]
    assert any(
        note.startswith("Added a last stage over regions: split(") for note in kb.training.notes
    )
    assert kb.evaluate(dataset, classes=LEGEND).objects["cell"] == (54, 54, 54)
    assert kb.pixels_only.evaluate(dataset, classes=LEGEND).object_f1 < 0.7


def test_instance_masks_alone_teach_the_split(dataset):
    kb = rulekb.learn(dataset / "images", masks=dataset / "objects", max_conditions=6)
    assert kb.evaluate(dataset / "images", masks=dataset / "objects").object_f1 == 1


def test_no_stage_is_added_if_it_does_not_help(dataset):
    kb = rulekb.learn(dataset / "images", masks=dataset / "masks", classes=LEGEND, max_conditions=6)
    assert kb.rulebase.regions is None


def test_strokes_give_a_region_rule_against_specks():
    rng = np.random.default_rng(0)
    image, strokes = np.full((160, 160), 40), np.zeros((160, 160), np.uint8)
    image[10:70, 10:70] = image[90:150, 10:70] = 200
    for y in range(10, 150, 28):
        image[y : y + 7, 100:107] = 200
    strokes[12:68, 12:14] = strokes[118:120, 11:69] = 2
    strokes[72:74, 5:80] = strokes[20:140, 72:74] = strokes[20:140, 140:142] = 1
    image = np.uint8(image + rng.normal(0, 4, image.shape))
    kb = rulekb.learn(image, masks=strokes, classes=LEGEND)
    assert "region rule cell_speck:\n  if [class = cell] [pixels < " in kb.text
    assert [len(k.regions(image, class_name="cell")) for k in (kb.pixels_only, kb)] == [7, 2]


def test_user_stage_survives_relearning_but_learned_stage_does_not(dataset, tmp_path):
    path, masks = tmp_path / "kb.db", {"masks": dataset / "masks", "classes": LEGEND}
    rulekb.learn(dataset, path, classes=LEGEND, max_conditions=6)
    kb = rulekb.learn(dataset / "images", path, **masks)
    assert kb.rulebase.regions is None
    user_stage = parse(kb.text + "region rule noise: if [pixels < 20] then dissolve").regions
    rulekb.KnowledgeBase(replace(kb.rulebase, regions=user_stage)).save(path)
    kb = rulekb.learn(dataset, path, classes=LEGEND)
    assert kb.rulebase.regions == user_stage
    assert kb.rulebase.condition_count <= 6
