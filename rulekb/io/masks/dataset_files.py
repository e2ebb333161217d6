"""Finding the images of a data set, each with its mask, its shape file or its class."""

import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import permutations
from pathlib import Path

import numpy as np

from rulekb.errors import RulekbError
from rulekb.io.images.decoding import translate_decode_errors
from rulekb.io.images.discovery import (
    MASK_WORDS,
    contains_word,
    find_dataset_directories,
    find_images,
    get_base_stem,
    get_full_stem,
    is_image,
    is_shape_file,
    list_files,
    list_images,
    list_subdirectories,
)
from rulekb.io.images.raster import Raster
from rulekb.io.images.signatures import detect_format
from rulekb.io.images.sources import ImageSource, open_pages
from rulekb.io.masks.pairing import format_paths, pair_by_stem
from rulekb.io.masks.stroke_index import pair_painted_images

ImageSources = ImageSource | Sequence[ImageSource]
DatasetSource = ImageSources | Mapping[str, ImageSources]

_SPLIT_NAMES = r"train(?:ing)?|test(?:ing)?|val(?:id(?:ation)?)?"
_MAX_MASK_VALUES = 32
_SHAPE_SIGNATURE = rb'"(shapes|geometry|interval)"|\.(roi|shp)'
_COCO_SIGNATURE = rb'"(categories|category_id|licenses)"|"images"\s*:\s*\[\s*\{[^]]*"file_name"'
_SIGNATURE_BYTES = 4096


@dataclass
class DatasetFiles:
    """The opened pages of a data set, in exactly one of the first three collections.

    Attributes:
        source: Names the labels in messages.
        mask_pairs: Each page with its mask.
        pages_by_shape_file: The pages that each shape file annotates.
        pages_by_class: The pages that show only one class.
        instance_masks: By page name, the mask that gives each object a number.
        unlabelled_images: The files without labels, which may be sections of a labelled stack.
        messages: Explanations for the user of what was left out.
    """

    source: str
    mask_pairs: list[tuple[Raster, Raster]] = field(default_factory=list)
    pages_by_shape_file: dict[Path, list[Raster]] = field(default_factory=dict)
    pages_by_class: dict[str, list[Raster]] = field(default_factory=dict)
    instance_masks: dict[str, Raster] = field(default_factory=dict)
    unlabelled_images: list[Path] = field(default_factory=list)
    messages: list[str] = field(default_factory=list)

    def list_image_paths(self) -> list[Path]:
        """List each image file once, whether it has labels or not."""
        groups = *self.pages_by_shape_file.values(), *self.pages_by_class.values()
        pages = [page for page, _ in self.mask_pairs] + [page for group in groups for page in group]
        return [*dict.fromkeys(page.path for page in pages if page.path), *self.unlabelled_images]


def open_dataset_files(data: DatasetSource, masks: ImageSources | None) -> DatasetFiles:
    """Open every page that `data` and `masks` name, without decoding any.

    Without `masks`, `data` must include its labels: as a mapping from class to images, as
    directories of images and masks, as adjacent shape files, or as a directory for each class.
    """
    if isinstance(data, Mapping):
        pages_by_class = {
            str(name): [page for image in _list_sources(images) for page in open_pages(image)]
            for name, images in data.items()
        }
        return DatasetFiles("the images", pages_by_class=pages_by_class)
    if masks is None:
        return _open_without_masks(data)
    images = _list_sources(data)
    paths = [Path(image) for image in images if isinstance(image, str | os.PathLike)]
    if (mask_directory := _get_directory(masks)) and len(paths) == len(images):
        return _open_by_stem(paths, mask_directory, report_unused=bool(_get_directory(data)))
    mask_sources = _list_sources(masks)
    return _open_in_order(images, mask_sources * (len(images) if is_shape_file(masks) else 1))


def find_adjacent_shape_files(data: DatasetSource) -> list[Path]:
    """Find the shape files of the image `data`, or of the images directly in the directory."""
    if not isinstance(data, str | os.PathLike) or not (path := Path(data)).exists():
        return []
    files = sorted((path if path.is_dir() else path.parent).glob("[!.]*"))
    images = list(filter(is_image, files if path.is_dir() else [path]))
    image_stems = set(map(get_full_stem, images))
    shape_files = [
        file
        for file in filter(is_shape_file, files)
        if {get_full_stem(file), get_base_stem(file)} & image_stems and _contains_shapes(file)
    ]
    if not shape_files and path.is_dir():
        shape_files = list(filter(_is_coco_file, files))
    stems = {*map(get_full_stem, shape_files), *map(get_base_stem, shape_files)}
    # A TIFF with an overlay is its own shape file, unless it has another.
    return shape_files + [
        image for image in images if get_full_stem(image) not in stems and _has_overlay(image)
    ]


def _contains_shapes(path: Path) -> bool:
    """Images are also accompanied by JSON and ZIP files that are not annotations."""
    is_generic = path.suffix.lower() in (".json", ".zip")
    return not is_generic or _has_signature(path, _SHAPE_SIGNATURE) or _is_coco_file(path)


def _is_coco_file(path: Path) -> bool:
    return path.suffix.lower() == ".json" and _has_signature(path, _COCO_SIGNATURE)


def _has_signature(path: Path, pattern: bytes) -> bool:
    with translate_decode_errors(path), path.open("rb") as file:
        return bool(re.search(pattern, file.read(_SIGNATURE_BYTES)))


def _has_overlay(image: Path) -> bool:
    """Return whether `image` is a readable TIFF whose ImageJ overlay has shapes."""
    if detect_format(image) == "TIFF":
        from rulekb.io.images.imagej_rois import read_overlay

        with suppress(RulekbError), translate_decode_errors(image):
            return bool(read_overlay(image).shapes)
    return False


def _get_directory(source: object) -> Path | None:
    return Path(source) if isinstance(source, str | os.PathLike) and os.path.isdir(source) else None


def _list_sources(images: ImageSources) -> list[ImageSource]:
    if isinstance(images, str | os.PathLike):
        return list(find_images([images]))
    return list(images) if isinstance(images, Sequence) else [images]


def _open_without_masks(data: ImageSources) -> DatasetFiles:
    directory = _get_directory(data)
    image_directory, mask_directory = (
        find_dataset_directories(directory) if directory else (None, None)
    )
    if image_directory and mask_directory:
        images = find_images([image_directory])
        dataset = _open_by_stem(images, mask_directory, report_unused=True)
        for child in list_subdirectories(mask_directory.parent):
            if child.name.lower() == "objects":
                pairs = _open_by_stem(images, child).mask_pairs
                dataset.instance_masks = {page.name: mask for page, mask in pairs}
        return dataset
    if shape_files := find_adjacent_shape_files(data):
        assert isinstance(data, str | os.PathLike)
        return _open_by_stem(find_images([data]), shape_files[0].parent, shape_files)
    if directory:
        return _open_class_directories(directory)
    sources = _list_sources(data)
    name = open_pages(sources[0])[0].name if sources else "the images"
    raise RulekbError("has no labels: specify its mask with `masks`", name)


def _open_class_directories(directory: Path) -> DatasetFiles:
    dataset = DatasetFiles(str(directory))
    children = list_subdirectories(directory)
    splits = [child for child in children if re.fullmatch(_SPLIT_NAMES, child.name, re.IGNORECASE)]
    for child in children:
        is_split = child in splits and (len(splits) > 1 or list_subdirectories(child))
        if is_split or find_dataset_directories(child)[0]:
            raise RulekbError(
                f"contains data sets, not classes; specify one of them, such as {child}", directory
            )
        if images := list_images(child):
            pages = [page for image in images for page in open_pages(image)]
            dataset.pages_by_class[unicodedata.normalize("NFC", child.name)] = pages
        else:
            dataset.messages.append(f"Left out, because it holds no images: {child}.")
    if not dataset.pages_by_class:
        raise RulekbError(
            "requires a subdirectory of images for each class, or images/ and masks/, or `masks`",
            directory,
        )
    if len(dataset.pages_by_class) <= 4:  # More directories are unlikely to be images and masks.
        for (mask_name, masks), (name, pages) in permutations(dataset.pages_by_class.items(), 2):
            if _looks_like_mask(masks[0], pages[0], contains_word(mask_name, MASK_WORDS)):
                raise RulekbError(
                    f"contains images and their masks, not classes: learn from {directory / name}, "
                    f"and specify {directory / mask_name} as `masks`",
                    directory,
                )
    if unclassified := [image for image in list_files(directory) if image.parent == directory]:
        dataset.messages.append(
            f"Left out, because they are in no class directory: {format_paths(unclassified)}."
        )
    return dataset


def _looks_like_mask(mask: Raster, image: Raster, has_mask_name: bool) -> bool:
    """Return whether `mask` has few values, and is named like a mask or segments `image`.

    It segments the image if its values explain enough of the variance of the image's brightness.
    """
    if mask.shape != image.shape:
        return False
    mask_values = mask.sample_pixels().sum(0)
    brightness = image.sample_pixels().mean(0)
    _, groups, counts = np.unique(mask_values, return_inverse=True, return_counts=True)
    if not 1 < len(counts) <= min(_MAX_MASK_VALUES, len(np.unique(brightness)) / 2):
        return False
    if has_mask_name or len(groups) != len(brightness):
        return has_mask_name
    group_means = np.bincount(groups, brightness) / counts
    min_explained_fraction = 0.1 + 3 * len(counts) / len(brightness)
    return bool(group_means[groups].var() > min_explained_fraction * brightness.var())


def _open_by_stem(
    images: list[Path],
    directory: Path,
    shape_files: Sequence[Path] = (),
    report_unused: bool = False,
) -> DatasetFiles:
    """Pair `images` with `shape_files`, or else with the masks or shape files in `directory`.

    With `report_unused`, masks without an image get a message.
    """
    masks = shape_files or list_files(directory)
    real_directory = directory.resolve()
    possible_masks = {
        image
        for image in images
        if not shape_files and image.resolve().is_relative_to(real_directory)
    }
    pairs = pair_painted_images(images, masks, directory)
    pairs |= pair_by_stem(
        [image for image in images if image not in pairs],
        sorted(set(masks) - set(pairs.values())),
        directory,
        possible_masks,
    )
    if not (pairs or shape_files) and (
        shape_files := list_files(directory, is_shape_file)
        or list(filter(_has_overlay, sorted(possible_masks)))
    ):
        return _open_by_stem(images, directory, shape_files, report_unused)
    if len(pairs) < len(images) and len(coco_files := list(filter(_is_coco_file, masks))) == 1:
        pairs = dict.fromkeys(images, coco_files[0]) | pairs
    if not masks:
        raise RulekbError("contains no images or shape files", directory)
    if not pairs:
        raise RulekbError(
            f"contains no mask with the name of an image: the masks are {format_paths(masks)}, "
            f"and the images are {format_paths(images)}",
            directory,
        )
    dataset = _open_in_order(list(pairs), list(pairs.values()))
    dataset.source = str(directory)
    if unpaired := [path for path in images if path not in pairs and path not in possible_masks]:
        dataset.unlabelled_images = unpaired
        dataset.messages.append(f"Left out, because they have no mask: {format_paths(unpaired)}.")
    if report_unused and (unused := sorted(set(masks) - {*pairs.values(), *pairs})):
        dataset.messages.append(f"Left out, because they have no image: {format_paths(unused)}.")
    return dataset


def _open_in_order(images: Sequence[ImageSource], masks: Sequence[ImageSource]) -> DatasetFiles:
    if len(images) != len(masks) or not images:
        raise RulekbError(
            f"each image requires a mask, but there are {len(images)} image(s) and "
            f"{len(masks)} mask(s)"
        )
    dataset = DatasetFiles("the masks")
    for number, (image, mask) in enumerate(zip(images, masks, strict=True), 1):
        pages = open_pages(image, f"image {number}")
        if isinstance(mask, str | os.PathLike) and (
            is_shape_file(mask) or (Path(mask) == pages[0].path and _has_overlay(Path(mask)))
        ):
            dataset.pages_by_shape_file.setdefault(Path(mask), []).extend(pages)
            dataset.source = str(mask) if len(dataset.pages_by_shape_file) == 1 else "the shapes"
            continue
        mask_pages = open_pages(mask, f"mask {number}")
        mask_name = str(mask_pages[0].path or mask_pages[0].name)
        if len(pages) != len(mask_pages):
            raise RulekbError(
                f"has {len(mask_pages)} page(s), but its image has {len(pages)}", mask_name
            )
        dataset.mask_pairs += zip(pages, mask_pages, strict=True)
        if len(masks) == 1:
            dataset.source = mask_name
    if dataset.mask_pairs and dataset.pages_by_shape_file:
        raise RulekbError("the labels must be either all masks or all shape files")
    return dataset
