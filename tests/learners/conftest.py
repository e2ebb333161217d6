import numpy as np
import pytest

from rulekb.engine.images import ImageEngine
from rulekb.engine.rows import RowEngine
from rulekb.model import Attribute, AttributeType, ClassDefinition, ImageSpec
from rulekb.model.pixels import (
    ArrayPixels,
    ImageSet,
    LabelledImage,
    get_full_window,
    make_uniform_labels,
)
from rulekb.model.training import Examples


@pytest.fixture(scope="session")
def build_examples():
    """Build examples from a target and columns. Text columns are nominal, and "" is missing."""

    def build_from_columns(target, weights=None, **columns):
        attributes, values = [], []
        for name, cells in columns.items():
            cells = np.asarray(cells)
            if cells.dtype.kind == "U":
                names = sorted(set(cells.tolist()) - {""})
                attributes.append(Attribute(name, AttributeType.NOMINAL, tuple(names)))
                values.append([names.index(cell) if cell else np.nan for cell in cells])
            else:
                attributes.append(Attribute(name))
                values.append(cells)
        classes, indices = np.unique(target, return_inverse=True)
        values = np.array(values, float)
        return Examples(tuple(attributes), values, tuple(map(str, classes)), indices, weights)

    return build_from_columns


@pytest.fixture(scope="session")
def classify_examples():
    """Return the engine's decisions on examples whose attributes the rule base declares."""

    def run_engine(rulebase, examples, match=None):
        engine, names = RowEngine(rulebase, match), [a.name for a in examples.attributes]
        return engine.classify(examples.values[[names.index(a.name) for a in engine.attributes]])

    return run_engine


@pytest.fixture(scope="session")
def compute_accuracy(classify_examples):
    def compare_labels(rulebase, examples):
        predicted = np.array(rulebase.class_names)[classify_examples(rulebase, examples).best]
        return (predicted == np.array(examples.classes)[examples.target]).mean()

    return compare_labels


@pytest.fixture
def rng():
    return np.random.default_rng(0)


class StripeTextures:
    """Images of noisy stripes, with helpers to train on them and to label them."""

    ANGLES = (("upright", 0), ("flat", 90), ("slanted", 45))

    @staticmethod
    def make_stripes(angle, seed, size=64, noise=20, wavelength=5):
        y, x = np.indices((size, size))
        phase = x * np.cos(np.radians(angle)) + y * np.sin(np.radians(angle))
        grain = np.random.default_rng([seed, angle]).normal(0, noise, x.shape)
        return (128 + 30 * np.sin(2 * np.pi * phase / wavelength) + grain).clip(0, 255).astype("u1")

    def make_arrays(self, seed, noise=20):
        """Return one image for each of the three classes, by class name."""
        return {name: self.make_stripes(angle, seed, noise=noise) for name, angle in self.ANGLES}

    def make_image_set(self, seed, noise=20):
        return self.to_image_set(self.make_arrays(seed, noise))

    @staticmethod
    def to_image_set(arrays):
        images = tuple(
            LabelledImage(name, ArrayPixels(array[None]), make_uniform_labels(array.shape, index))
            for index, (name, array) in enumerate(arrays.items())
        )
        return ImageSet(images, tuple(map(ClassDefinition, arrays)), ImageSpec())

    @staticmethod
    def label_image(rulebase, array, **engine_options):
        engine = ImageEngine(rulebase, **engine_options)
        pixels = engine.prepare_image(ArrayPixels(array[None]))
        return engine.label_window(pixels, get_full_window(pixels), probabilities=True)

    def compute_recalls(self, rulebase, arrays, **engine_options):
        """Return the fraction of each of `arrays` that is labelled with its class."""
        return np.array(
            [
                (self.label_image(rulebase, array, **engine_options).labels == number).mean()
                for number, array in enumerate(arrays.values(), 1)
            ]
        )


@pytest.fixture(scope="session")
def textures():
    return StripeTextures()
