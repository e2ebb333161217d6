"""Giving each input image an output stem that no other image uses."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, count
from pathlib import Path

from rulekb.files import get_file_identity
from rulekb.io.images.discovery import TIFF_SUFFIXES
from rulekb.io.images.manifest import LabelRecord
from rulekb.io.images.sidecars import has_map_sidecar
from rulekb.io.images.signatures import detect_format

_MAX_STEM_BYTES = 230  # A file name has at most 255 bytes, including a number and the suffix.


def get_label_name(image: Path, stem: str) -> str:
    """Return the name of the label file for `image`.

    It is a TIFF if `image` may have pages or georeferencing, which a PNG cannot hold.
    """
    image_format = detect_format(image)
    if image_format is None:  # A damaged image keeps the name of its earlier labels.
        return stem + (".tif" if image.suffix.lower() in TIFF_SUFFIXES else ".png")
    as_tiff = image_format in ("TIFF", "JPEG 2000") or has_map_sidecar(image)
    return stem + (".tif" if as_tiff else ".png")


def assign_output_stems(
    images: Sequence[Path],
    directory: Path,
    records: Mapping[str, LabelRecord],
    reservations: Mapping[str, str],
) -> dict[Path, str]:
    """Return the stem of each image's outputs in `directory`.

    An image keeps the stem that it had in an earlier run. Images that share a stem get their
    directory's name or their suffix added, or else a number. Stems are compared without case, as
    many file systems do. `records` and `reservations` come from the directory's manifest.
    """
    existing = {
        Path(name).stem: record for name, record in records.items() if (directory / name).exists()
    }
    records_by_stem = {stem.casefold(): record for stem, record in existing.items()}
    previous_stems = {record.real_path: stem for stem, record in existing.items()}

    def belongs_to_other_image(stem: str, image: Path) -> bool:
        """A deleted image still owns its stem, unless `image` is that image after a move."""
        real_path = os.path.realpath(image)
        if reservations.get(stem.casefold(), real_path) != real_path:
            return True
        record = records_by_stem.get(stem.casefold())
        label_path = os.path.realpath(directory / get_label_name(image, stem))
        if record is None or real_path in (record.real_path, label_path):
            return False
        if owner_identity := get_file_identity(record.real_path):
            return owner_identity != get_file_identity(image)
        return not record.matches_image(image)

    groups = defaultdict(list)
    for image in images:
        groups[image.stem.casefold()].append(image)
    used_stems: set[str] = set()
    stems: dict[Path, str] = {}
    for group in sorted(groups.values(), key=len):  # Images with a unique stem choose first.
        for image, preferred in zip(group, _propose_stems(group), strict=True):
            previous = previous_stems.get(os.path.realpath(image), preferred)
            for stem in chain([previous, preferred], (f"{preferred}-{n}" for n in count(2))):
                required = {stem.casefold(), f"{stem}.probabilities".casefold()}
                if used_stems.isdisjoint(required) and not belongs_to_other_image(stem, image):
                    break
            used_stems |= required
            stems[image] = stem
    return stems


def _propose_stems(images: Sequence[Path]) -> list[str]:
    """Return the preferred output stem for each of `images`, which all have the same stem."""
    if len(images) == 1:
        stems = [images[0].stem]
    elif len({image.absolute().parent.name for image in images}) > 1:
        stems = [f"{image.absolute().parent.name}_{image.stem}" for image in images]
    else:
        stems = [f"{image.stem}_{image.suffix[1:]}" for image in images]
    return list(map(_truncate_stem, stems))


def _truncate_stem(stem: str) -> str:
    while len(os.fsencode(stem)) > _MAX_STEM_BYTES:
        stem = stem[:-1]
    return stem
