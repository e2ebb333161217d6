"""A threshold rule base, whose expected labels are easy to compute, and image file helpers."""

import numpy as np
from PIL import Image

from rulekb.io.images.options import DEFAULT_READ_OPTIONS
from rulekb.io.images.preprocessing import preprocess_page
from rulekb.io.images.sources import open_pages, select_page
from rulekb.model import (
    Attribute,
    ClassDefinition,
    Conclusion,
    ImageSpec,
    Level,
    Op,
    Recipe,
    Rule,
    RuleBase,
    Selector,
)
from rulekb.model.pixels import get_full_window

GREY = ImageSpec()
COLOUR = ImageSpec(("red", "green", "blue"))
DARK, LIGHT = 3, 7


def make_threshold_rules(threshold=128, window=0, spec=GREY, names=("dark", "light")):
    """Build rules that give `names[1]` above `threshold`, after a mean over `window`."""
    recipe = Recipe.from_call("brightness")
    recipe = Recipe.from_call("mean", recipe, window=window) if window else recipe
    rules = (
        Rule("dim", (Selector("shade", Op.LE, (threshold,)),), (Conclusion(names[0], 1.0),)),
        Rule("lit", (Selector("shade", Op.GT, (threshold,)),), (Conclusion(names[1], 2.0),)),
    )
    classes = (
        ClassDefinition(names[0], DARK, "#102030"),
        ClassDefinition(names[1], LIGHT, "#f0e0d0"),
    )
    level = Level((Attribute("shade", recipe=recipe),), rules)
    return RuleBase("shades", classes, (level,), image=spec)


def make_noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def compute_expected_labels(pixels, threshold=128):
    return np.where(pixels > threshold, LIGHT, DARK)


def save_image(path, array, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).save(path, **options)
    return path


def save_geotiff(path, values, crs, transform, **profile):
    import rasterio  # Optional for the benchmarks that import this module.

    height, width = values.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, 1, crs, transform, "uint8", **profile
    ) as file:
        file.write(values, 1)
    return path


def load_image(path):
    with Image.open(path) as image:
        return np.asarray(image)


def open_page(source, page=None):
    """Open the page with the number `page`, counted from 1, or else the first."""
    return select_page(open_pages(source), page)


def read_page(source, page=None):
    """Return a page's values as (height, width, bands), and its no-data mask."""
    raster = open_page(source, page)
    values, nodata_mask = raster.read(raster.window)
    return np.moveaxis(values, 0, 2), nodata_mask


def read_preprocessed(source, spec=GREY, reading=DEFAULT_READ_OPTIONS):
    pixels = preprocess_page(open_page(source), spec, reading)
    return pixels.read(get_full_window(pixels))
