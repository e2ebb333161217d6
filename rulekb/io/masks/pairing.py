"""Pairing image files with mask or shape files by their stems and directories."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from rulekb.errors import RulekbError
from rulekb.io.images.discovery import get_base_stem, get_full_stem

_MAX_PATHS_IN_MESSAGE = 3


def pair_by_stem(
    images: Sequence[Path], masks: Sequence[Path], mask_directory: Path, possible_masks: set[Path]
) -> dict[Path, Path]:
    """Return the mask of each of `images` that has one among `masks`; raise if ambiguous.

    An equal stem is preferred to one that matches without affixes such as `_mask`. Among equals,
    the mask whose subdirectories of `mask_directory` share most names with the image's path wins.
    `possible_masks` are those `images` that are also among `masks`; their affixes are kept,
    so that a mask is not paired with its own image.
    """
    by_full_stem, by_base_stem = defaultdict(list), defaultdict(list)
    for mask in masks:
        by_full_stem[get_full_stem(mask)].append(mask)
        by_base_stem[get_base_stem(mask)].append(mask)
    image_directory_names = {name for image in images for name in image.absolute().parent.parts}

    def score_directories(image: Path, mask: Path) -> int:
        """Count the shared directory names, or return -1 if `mask` is for another directory."""
        image_names = set(image.absolute().parent.parts)
        mask_names = set(mask.parent.relative_to(mask_directory).parts)
        is_for_other_directory = any(
            name in image_directory_names or (image.absolute().parent.parent / name).is_dir()
            for name in mask_names - image_names
        )
        return -1 if is_for_other_directory else len(mask_names & image_names)

    images_by_mask = defaultdict(list)
    for image in images:
        itself = image.resolve() if image in possible_masks else None
        stem = get_full_stem(image)
        base_stem = stem if itself else get_base_stem(image)
        for candidates in by_full_stem[stem], by_base_stem[stem], by_base_stem[base_stem]:
            best_masks = _select_best(
                {m: score_directories(image, m) for m in candidates if m.resolve() != itself}
            )
            if len(best_masks) > 1:
                raise RulekbError(f"has several masks: {format_paths(best_masks)}", image)
            if best_masks:
                images_by_mask[best_masks[0]].append(image)
                break
    pairs = {}
    for mask, candidates in images_by_mask.items():
        scores = {  # An equal stem only breaks ties.
            image: 2 * score_directories(image, mask)
            + (get_full_stem(image) == get_full_stem(mask))
            for image in candidates
        }
        if len(best_images := _select_best(scores)) > 1:
            raise RulekbError(
                f"could be the mask of several images: {format_paths(best_images)}", mask
            )
        pairs[best_images[0]] = mask
    return pairs


def format_paths(paths: Sequence[Path]) -> str:
    """Format the first few `paths` for a message, each with only its parent directory."""
    names = ", ".join(str(Path(*path.parts[-2:])) for path in paths[:_MAX_PATHS_IN_MESSAGE])
    omitted_count = len(paths) - _MAX_PATHS_IN_MESSAGE
    return f"{names} and {omitted_count:,} more" if omitted_count > 0 else names


def _select_best(scores: dict[Path, int]) -> list[Path]:
    """Return the paths with the highest score, unless that is negative."""
    max_score = max([0, *scores.values()])
    return [path for path, score in scores.items() if score == max_score]
