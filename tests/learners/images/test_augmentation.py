import numpy as np

from rulekb.learners.images.augmentation import add_blur_and_noise
from rulekb.learners.images.crops import TrainingCrop


def test_degradation_clips_at_black_only_for_unsigned_pixels():
    rng, labels = np.random.default_rng(0), np.ones((256, 256), np.uint8)
    pixels = rng.integers(0, 20, (3, 256, 256), np.uint8)
    degraded = add_blur_and_noise(TrainingCrop(pixels, labels, 0), rng).pixels
    assert degraded.min() == 0
    assert (degraded != pixels).mean() > 0.3
    signed = add_blur_and_noise(TrainingCrop(pixels - 100.0, labels, 0), rng).pixels
    assert abs(signed.mean() - (pixels.mean() - 100)) < 0.5
