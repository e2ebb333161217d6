"""The region stage in combination with proposals, explanations, refitting and relearning."""

import numpy as np
import pytest

from rulekb import KnowledgeBase, learn
from rulekb.language import parse
from rulekb.learners.images import learner
from rulekb.model import Recipe, RegionStage
from rulekb.views.layout import build_layout

TEXT = """
image bands grey range 0..255 grid 1
attribute b = brightness()
class matrix prior +1
class large
class small number 7
rule dark: if [b < 128] then large +4
region rule little: if [class = large] [pixels < 150] then small
"""
KB = KnowledgeBase(parse(TEXT))
TRUTH = np.ones((64, 64), np.uint8)
TRUTH[4:18, 4:18], TRUTH[30:42, 4:16], TRUTH[30:42, 30:42] = 2, 3, 3
IMAGE = np.where(TRUTH > 1, 60, 190).astype(np.uint8)
LEGEND = {1: "matrix", 2: "large", 3: "small"}


def test_a_proposal_uses_the_label_after_the_region_stage():
    overruled = KB.propose(IMAGE, "large", at=(35, 35))
    assert (overruled.label, overruled.edits) == ("small", ())
    unchanged = KB.propose(IMAGE, "small", at=(35, 35))
    assert (unchanged.label, unchanged.edits) == ("small", ())


def test_why_not_names_the_region_stage_if_the_pixel_rules_gave_the_class():
    explanation = KB.explain(IMAGE, at=(35, 35), why_not="large")
    assert "The pixels give large, but" in repr(build_layout(explanation, KB.rulebase, None))


@pytest.mark.parametrize("masks", [TRUTH, np.minimum(TRUTH, 2)])
def test_refit_maps_a_region_class_to_its_source_class(masks):
    refitted = KB.refit(IMAGE, masks=masks, classes=LEGEND)
    assert refitted.evaluate(IMAGE, masks=TRUTH, classes=LEGEND).accuracy == 1


def test_relearning_reports_no_new_stage_if_the_user_stage_is_preserved(tmp_path, monkeypatch):
    learned_stage = RegionStage(steps=(Recipe("fill", options=(("class", "large"),)),))
    monkeypatch.setattr(learner, "learn_stage", lambda *_: learned_stage)
    KB.save(tmp_path / "kb.db")
    kb = learn(IMAGE, tmp_path / "kb.db", masks=np.minimum(TRUTH, 2), classes=LEGEND)
    notes = " ".join(kb.training.notes)
    assert "Kept as written" in notes
    assert "Added a last stage" not in notes
    assert not kb.rulebase.regions.steps
    assert kb.rulebase.class_numbers == (1, 2, 7)


def test_refit_keeps_the_background_separate_although_a_region_rule_concludes_it():
    text = """
    image bands grey range 0..255 grid 1
    match evidence
    attribute b = brightness()
    class large
    class matrix
    rule dark: if [b < 128] then large +1
    region rule speck: if [class = large] [pixels < 5] then matrix
    """
    labels = {"masks": np.minimum(TRUTH, 2), "classes": LEGEND}
    refitted = KnowledgeBase(parse(text)).refit(IMAGE, **labels)
    assert refitted.evaluate(IMAGE, **labels).accuracy == 1
