"""Learning from images whose values are very small, very large, or far from 0."""

import numpy as np
import pytest

import rulekb


@pytest.mark.parametrize(
    ("factor", "offset", "dtype", "expected_high"),
    [(1e-8, 0, "f4", 4.1e-8), (1e25, 0, "f4", 100), (1e-60, 0, "f8", 100), (1, 1e9, "f8", 100)],
)
def test_classes_are_learned_at_any_magnitude(factor, offset, dtype, expected_high, tmp_path):
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:48, :48]
    mask = np.uint8((y // 4 + x // 4) % 2)
    image = ((1.05 + 2 * mask + rng.random(mask.shape)) * factor + offset).astype(dtype)
    rulekb.learn(image, tmp_path / "kb.rules", masks=mask)
    kb = rulekb.open(tmp_path / "kb.rules")
    assert kb.rulebase.image.high == expected_high
    assert kb.evaluate(image.T, masks=mask.T).accuracy > 0.95
