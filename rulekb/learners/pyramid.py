"""The 15 attributes of Greenspan et al. (1994), with one value for each window of 8×8 pixels."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from rulekb.features.families.texture import STRIPE_ANGLES
from rulekb.learners.examples import bind_classes
from rulekb.learners.sampling import sample_level
from rulekb.model import Attribute, ImageSpec, Level, Recipe, RuleBase
from rulekb.model.pixels import ImageSet
from rulekb.model.training import Examples

_WAVELENGTHS = {"fine": 4, "medium": 8, "coarse": 16}
_WINDOW_SIZE = 8


def build_pyramid_level(spec: ImageSpec, include_ratios: bool = False) -> tuple[ImageSpec, Level]:
    """Return `spec` on the grid of the windows, and a level that declares the attributes.

    `include_ratios` adds the ratio of each oriented power to its scale's roughness, and the ratios
    between the roughnesses of adjacent scales.
    """
    recipes = {}
    for scale, wavelength in _WAVELENGTHS.items():
        recipes[f"{scale}_roughness"] = Recipe.from_call("roughness", wavelength=wavelength)
        for direction, angle in STRIPE_ANGLES.items():
            power = Recipe.from_call("power", wavelength=wavelength, angle=angle)
            recipes[f"{scale}_{direction}"] = power
    recipes = {
        name: Recipe.from_call("pooled", recipe, cell=_WINDOW_SIZE)
        for name, recipe in recipes.items()
    }
    if include_ratios:
        pairs = [
            (f"{scale}_{direction}", f"{scale}_roughness")
            for scale in _WAVELENGTHS
            for direction in STRIPE_ANGLES
        ]
        pairs += pairwise(f"{scale}_roughness" for scale in _WAVELENGTHS)
        recipes |= {
            f"{a}_to_{b}": Recipe.from_call("ratio", recipes[a], recipes[b]) for a, b in pairs
        }
    attributes = tuple(Attribute(name, recipe=recipe) for name, recipe in recipes.items())
    return replace(spec, grid=_WINDOW_SIZE), Level(attributes)


def sample_windows(rulebase: RuleBase, images: ImageSet, per_class: int, seed: int) -> Examples:
    """Sample about `per_class` examples of each class for the first level of `rulebase`.

    If all labels of a class fall between the grid points, a finer grid is sampled instead.
    """
    assert rulebase.image
    examples = sample_level(rulebase, 0, images, per_class, seed).examples
    if len(np.unique(examples.target)) < len(images.classes) and rulebase.image.grid > 1:
        finer_spec = replace(rulebase.image, grid=rulebase.image.grid // 2)
        return sample_windows(replace(rulebase, image=finer_spec), images, per_class, seed)
    return bind_classes(examples, rulebase.class_names)
