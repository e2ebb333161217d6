"""The index of a directory of saved brush strokes, which records the mask of each painted image."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from rulekb.errors import RulekbError
from rulekb.io.images.discovery import is_image

INDEX_FILE = ".images"
"""A JSON object that maps the path of each image to the name of its mask."""


def get_stroke_directory(rules_path: Path) -> Path:
    return rules_path.with_name(f"{rules_path.stem}-marks")


def get_default_mask_name(relative_path: str) -> str:
    """Return the `relative_path` of an image without its suffix and its `..` components."""
    return Path(*(p for p in Path(relative_path).with_suffix("").parts if p != "..")).as_posix()


def read_stroke_index(directory: Path) -> dict[str, str]:
    """Return the mask name of each painted image, or nothing if `directory` has no index.

    Image paths are relative to the parent of `directory`. Mask names are relative to `directory`,
    and have no suffix. An older index is a list of images, whose masks have the default names.
    """
    if not (path := directory / INDEX_FILE).is_file():
        return {}
    try:
        index = json.loads(path.read_bytes())
    except ValueError as error:
        message = "is not valid JSON; delete it to pair the masks with images by name"
        raise RulekbError(message, path) from error
    return index if isinstance(index, dict) else {p: get_default_mask_name(p) for p in index}


def list_painted_images(directory: Path) -> list[Path]:
    """List the images in the index of `directory` that still exist at their recorded paths."""
    paths = (directory.resolve().parent / image for image in read_stroke_index(directory))
    return [path for path in paths if is_image(path) and path.is_file()]


def pair_painted_images(
    images: Sequence[Path], masks: Sequence[Path], directory: Path
) -> dict[Path, Path]:
    """Return the mask among `masks` of each of `images` that `directory` has in its index."""
    index = read_stroke_index(directory)
    image_counts, root = Counter(index.values()), directory.resolve().parent
    masks_by_name = {mask.with_suffix(""): mask for mask in masks}
    masks_by_image = {
        (root / image).resolve(): masks_by_name.get(directory / name)
        for image, name in index.items()
        if image_counts[name] == 1
    }
    return {image: mask for image in images if (mask := masks_by_image.get(image.resolve()))}
