"""Generation of synthetic micrographs of round particles, many of which touch."""

from io import BytesIO

import numpy as np
import tifffile
from scipy.ndimage import gaussian_filter

from rulekb.model.pixels import Array

PARTICLES_PER_IMAGE = 60
_PIXEL_SIZE_NM = 5
_IMAGE_SIDE = 320
_MEDIAN_RADIUS, _LOG_RADIUS_SIGMA = 10, 0.25  # A log-normal distribution, in pixels.
_MIN_DISTANCE_RATIO = 0.9  # Of the sum of two radii, so neighbours may overlap slightly.


def generate_micrograph(seed: int) -> tuple[Array, Array]:
    """Return an 8-bit image, and a label image of particle numbers with 0 for the background."""
    rng = np.random.default_rng(seed)
    discs = np.empty((0, 3))  # x, y and radius.
    while len(discs) < PARTICLES_PER_IMAGE:
        radius = _MEDIAN_RADIUS * rng.lognormal(0, _LOG_RADIUS_SIGMA)
        centre = rng.uniform(radius, _IMAGE_SIDE - radius, 2)
        if len(discs) % 3 == 2:  # Every third particle touches the previous one.
            direction = rng.normal(size=2)
            offset = (
                direction / np.hypot(*direction) * _MIN_DISTANCE_RATIO * (radius + discs[-1, 2])
            )
            centre = (discs[-1, :2] + offset).clip(radius, _IMAGE_SIDE - radius)
        distances = np.hypot(*(discs[:, :2] - centre).T) + 0.01
        if (distances > _MIN_DISTANCE_RATIO * (radius + discs[:, 2])).all():
            discs = np.vstack([discs, [*centre, radius]])
    y, x = np.indices((_IMAGE_SIDE, _IMAGE_SIDE))
    edge_distances = np.array([np.hypot(x - x0, y - y0) - radius for x0, y0, radius in discs])
    labels = np.where(edge_distances.min(axis=0) < 0, edge_distances.argmin(axis=0) + 1, 0)
    illumination = 300 * gaussian_filter(rng.normal(size=x.shape), 12)
    image = gaussian_filter(np.where(labels, 160.0, 80), 1) + illumination
    return rng.normal(image, 14).clip(0, 255).astype(np.uint8), labels.astype(np.uint8)


def encode_tiff(image: Array) -> bytes:
    """Encode `image` as a TIFF that states its pixel size as ImageJ does."""
    file, metadata = BytesIO(), {"unit": "nm", "Info": "Synthetic: drawn by rulekb demo"}
    resolution = (1 / _PIXEL_SIZE_NM, 1 / _PIXEL_SIZE_NM)
    tifffile.imwrite(file, image, imagej=True, resolution=resolution, metadata=metadata)
    return file.getvalue()
