"""Learning from the sections of a stack."""

import numpy as np
import pytest
from scipy import ndimage

import rulekb
from rulekb.features.catalogue import get_section_radius
from tests.prediction.test_stacks import write_stack

LABELLED_SECTIONS = [2, 5, 8, 11]


def make_rod_stack(seed, flakes):
    """Return a stack of bright discs, and a mask of those that extend through all sections."""
    rng = np.random.default_rng(seed)

    def make_discs():
        return ndimage.distance_transform_edt(rng.random((128, 128)) > 0.0012) < 7

    rods = np.array([make_discs()] * 14)
    bright = rods | np.array([make_discs() & flakes for _ in rods])
    return rng.normal(70 + 100 * bright, 10).astype(np.uint8), rods.astype(np.uint8)


@pytest.mark.parametrize("flakes", [True, False])
def test_adjacent_sections_are_used_only_if_they_help(tmp_path, flakes):
    image, rods = make_rod_stack(0, flakes)
    rods[np.delete(np.arange(len(rods)), LABELLED_SECTIONS)] = 0
    paths = write_stack(tmp_path / "a.tif", image), write_stack(tmp_path / "masks.tif", rods)
    kb = rulekb.learn(paths[0], masks=paths[1])
    assert any(map(get_section_radius, kb.rulebase.levels)) == flakes
    assert "spacing 50 nm" in kb.text
    image, rods = make_rod_stack(1, flakes)
    paths = write_stack(tmp_path / "b.tif", image), write_stack(tmp_path / "true.tif", rods)
    assert kb.evaluate(paths[0], masks=paths[1], closed_set=True).mean_iou > 0.85
