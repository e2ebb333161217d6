"""The demo's files and rules: textures from three photographs, and synthetic particles."""

import subprocess
import sys
from dataclasses import dataclass
from importlib.resources import files
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from rulekb.api.knowledge_base import KnowledgeBase
from rulekb.api.learning import learn
from rulekb.demo.particles import encode_tiff, generate_micrograph
from rulekb.errors import RulekbError
from rulekb.files import PathLike, atomic_replace
from rulekb.io.images.class_areas import encode_legend_csv
from rulekb.model.pixels import Array
from rulekb.model.training import ProgressCallback, ignore_progress

TEXTURES = ("brick", "gravel", "grass")
_MOSAIC_ROWS = slice(128, 384)  # Of each photograph. The other rows are the training samples.
_TRAINING_SEEDS, _TEST_SEEDS = (1, 2), (3, 4, 5)  # Also the file names of the micrographs.
_MAX_TEXTURE_CONDITIONS, _MAX_PARTICLE_CONDITIONS = 15, 4  # Small enough to read at a glance.


@dataclass(frozen=True)
class Demo:
    """The two knowledge bases, and paths in the demo's directory.

    `database` stores `textures`. `mask` and `legend` are the true labels of `mosaic`.
    `micrographs` is the directory of test images for `particles`.
    """

    textures: KnowledgeBase
    database: Path
    mosaic: Path
    mask: Path
    legend: Path
    particles: KnowledgeBase
    micrographs: Path


def load_photograph(name: str) -> Array:
    """Load the bundled photograph of `name`, one of `TEXTURES`."""
    with files("rulekb.demo").joinpath("photographs", f"{name}.jpg").open("rb") as file:
        return np.asarray(Image.open(file))


def build_labelled_mosaic() -> tuple[Array, Array]:
    """Return an image of a brick path between grass and gravel, and its class numbers from 1."""
    images = [load_photograph(name)[_MOSAIC_ROWS] for name in TEXTURES]
    y, x = np.indices(images[0].shape)
    path_centre = 250 + 30 * np.sin(y / 45)
    class_indices = np.select([abs(x - path_centre) < 65, x < path_centre], [0, 2], 1)
    return np.choose(class_indices, images), (class_indices + 1).astype(np.uint8)


def prepare_demo(directory: PathLike, progress: ProgressCallback = ignore_progress) -> Demo:
    """Write the demo's data to `directory` and learn from it.

    A second run adds revisions. It raises an error rather than replace a modified file.
    """
    directory = Path(directory)
    samples, database = directory / "samples", directory / "textures.db"
    mosaic, mask, legend = (directory / name for name in ("mosaic.png", "truth.png", "legend.csv"))
    training, test = directory / "micrographs" / "labelled", directory / "micrographs" / "new"
    contents = _encode_micrographs(training, test) | _encode_texture_samples(samples)
    contents[mosaic], contents[mask] = map(_encode_png, build_labelled_mosaic())
    contents[legend] = encode_legend_csv(enumerate(TEXTURES, 1))
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise RulekbError("differs from the demo's file; give the demo a new directory", path)
    for path, content in contents.items():
        with atomic_replace(path) as temporary_path:
            temporary_path.write_bytes(content)
    warm_up_command = [sys.executable, "-P", "-m", "rulekb.demo.warm_up"]
    with subprocess.Popen(warm_up_command, stderr=subprocess.DEVNULL):
        textures = learn(
            samples,
            database,
            classes=legend,
            max_conditions=_MAX_TEXTURE_CONDITIONS,
            title="Brick, grass and gravel",
            progress=progress,
        )
    particles = learn(
        training,
        directory / "particles.db",
        classes=training / "classes.csv",
        max_conditions=_MAX_PARTICLE_CONDITIONS,
        title="Synthetic particles",
        progress=progress,
    )
    return Demo(textures, database, mosaic, mask, legend, particles, test)


def _encode_texture_samples(directory: Path) -> dict[Path, bytes]:
    """Return the files of the strips above and below the mosaic's rows, by their paths."""
    strips = {"top": slice(_MOSAIC_ROWS.start), "bottom": slice(_MOSAIC_ROWS.stop, None)}
    return {
        directory / texture / f"{name}.png": _encode_png(load_photograph(texture)[rows])
        for texture in TEXTURES
        for name, rows in strips.items()
    }


def _encode_micrographs(training: Path, test: Path) -> dict[Path, bytes]:
    """Return the files for the directories `training` and `test`, by their paths."""
    contents = {
        test / f"{seed}.tif": encode_tiff(generate_micrograph(seed)[0]) for seed in _TEST_SEEDS
    }
    for seed in _TRAINING_SEEDS:
        image, objects = generate_micrograph(seed)
        contents[training / "images" / f"{seed}.tif"] = encode_tiff(image)
        contents[training / "masks" / f"{seed}.png"] = _encode_png(objects.clip(0, 1) + 1)
        contents[training / "objects" / f"{seed}.png"] = _encode_png(objects)
    contents[training / "classes.csv"] = encode_legend_csv(enumerate(("matrix", "particle"), 1))
    return contents


def _encode_png(image: Array) -> bytes:
    file = BytesIO()
    Image.fromarray(image).save(file, "PNG")
    return file.getvalue()
