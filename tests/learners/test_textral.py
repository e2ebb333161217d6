from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from rulekb.engine.images import ImageEngine
from rulekb.learners.options import TextralOptions
from rulekb.learners.textral import learn_textral
from rulekb.model import AttributeType
from rulekb.model.pixels import ArrayPixels, get_full_window


def make_difficult_arrays(textures, seed):
    """Return one texture with little noise, and two with a low signal-to-noise ratio."""
    arrays = textures.make_arrays(seed, noise=55)
    return arrays | {
        "upright": textures.make_stripes(0, seed, noise=5),
        "flat": textures.make_stripes(135, seed, noise=55, wavelength=3),
    }


@pytest.fixture(scope="module")
def rule_matrix(textures):
    return learn_textral(textures.to_image_set(make_difficult_arrays(textures, 0))).rulebase


def truncate_levels(rule_matrix, count):
    return replace(rule_matrix, levels=rule_matrix.levels[:count])


def test_first_level_has_quantised_laws_masks_and_second_has_neighbours(rule_matrix):
    masks = {dict(a.recipe.inputs[0].options)["mask"] for a in rule_matrix.levels[0].attributes}
    assert masks == {"R5R5", "E5L5", "L5E5", "E5S5", "S5E5", "L5S5", "S5L5"}
    assert {attribute.extent for attribute in rule_matrix.levels[0].attributes} == {55}
    assert rule_matrix.image.equalise
    offsets = {tuple(dict(a.recipe.options).values()) for a in rule_matrix.levels[1].attributes}
    assert len(offsets) > 3
    assert offsets <= {(x, y) for x in (-2, 0, 2) for y in (-2, 0, 2)} - {(0, 0)}
    assert {attribute.kind for attribute in rule_matrix.levels[1].attributes} == {
        AttributeType.NOMINAL
    }


def test_class_gets_levels_until_its_recall_exceeds_the_finish_option(textures, rule_matrix):
    unfinished = set(rule_matrix.class_names)
    for number, level in enumerate(rule_matrix.levels[:-1], 1):
        assert {rule.class_name for rule in level.rules} == unfinished
        recalls = textures.compute_recalls(
            truncate_levels(rule_matrix, number), make_difficult_arrays(textures, 0)
        )
        finished = {
            name
            for name, recall in zip(rule_matrix.class_names, recalls, strict=True)
            if recall > 0.9
        }
        assert set(dict(level.final)) == finished & unfinished
        unfinished -= finished
    assert "upright" in dict(rule_matrix.levels[0].final)


def test_later_levels_improve_recall_without_changing_a_finished_class(textures, rule_matrix):
    first_recalls, final_recalls = (
        textures.compute_recalls(rules, make_difficult_arrays(textures, 1))
        for rules in (truncate_levels(rule_matrix, 1), rule_matrix)
    )
    assert final_recalls.mean() > first_recalls.mean()
    assert final_recalls[0] == pytest.approx(first_recalls[0], abs=0.01)


def test_easy_textures_need_one_level(textures):
    rulebase = learn_textral(textures.make_image_set(0, noise=5)).rulebase
    assert len(rulebase.levels) == 1
    assert textures.compute_recalls(rulebase, textures.make_arrays(1, noise=5)).min() > 0.95


def test_levels_option_limits_the_level_count(textures):
    options = TextralOptions(levels=2, finish=1)
    rulebase = learn_textral(textures.make_image_set(0, noise=5), options).rulebase
    assert [len({r.class_name for r in level.rules}) for level in rulebase.levels] == [3, 3]


def test_symbolic_image_is_the_majority_of_the_first_matches(textures, rule_matrix):
    array = make_difficult_arrays(textures, 1)["flat"]
    without_steps = replace(
        rule_matrix, levels=(replace(rule_matrix.levels[0], steps=(), final=()),)
    )
    matches = textures.label_image(without_steps, array).labels
    votes = [ndimage.convolve((matches == n).astype(int), np.ones((5, 5), int)) for n in (1, 2, 3)]
    symbolic = textures.label_image(truncate_levels(rule_matrix, 1), array).labels
    assert (symbolic == np.argmax(votes, axis=0) + 1)[2:-2, 2:-2].all()


def test_equalisation_makes_labels_independent_of_contrast(textures, rule_matrix):
    dim = make_difficult_arrays(textures, 1)["flat"] // 2
    assert (
        textures.label_image(rule_matrix, dim).labels
        == textures.label_image(rule_matrix, 2 * dim).labels
    ).all()


def test_explanation_traces_the_label_through_each_level(textures, rule_matrix):
    array, engine = make_difficult_arrays(textures, 1)["flat"], ImageEngine(rule_matrix)
    pixels = engine.prepare_image(ArrayPixels(array[None]))
    explanation = engine.explain(pixels, [30], [20])
    assert (
        explanation.label
        == rule_matrix.class_names[
            engine.label_window(pixels, get_full_window(pixels)).labels[20, 30] - 1
        ]
    )
    for trace in explanation.levels:
        label = textures.label_image(truncate_levels(rule_matrix, trace.number), array).labels[
            20, 30
        ]
        assert trace.best == rule_matrix.class_names[label - 1]
        assert trace.rules
    assert len(explanation.levels) > 1
