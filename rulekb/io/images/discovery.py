"""Finding images, masks and shape files by content, name and the layout of directories."""

import os
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path

from rulekb.errors import RulekbError, RulekbWarning
from rulekb.files import PathLike
from rulekb.io.images.decoding import translate_decode_errors
from rulekb.io.images.signatures import detect_format

TIFF_SUFFIXES = {".tif", ".tiff", ".btf", ".tf8", ".gtiff", ".svs", ".ndpi", ".lsm", ".qptiff"}
_PNM_SUFFIXES = {".pbm", ".pgm", ".ppm", ".pnm", ".pfm"}
_IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".webp", ".bmp", ".gif", *_PNM_SUFFIXES, *TIFF_SUFFIXES}
# These files have an image's signature, but what it decodes to is a mask or a preview.
_CONTAINER_SUFFIX = re.compile(
    r"\.(msk|ovr|thm|vsi|mrxs|dng|nef|nrw|cr2|arw|sr2|srw|pef|3fr)", re.I
)
_SIDECAR_SUFFIX = re.compile(r"\.(txt|hdr|msk|ovr|xml|wld|\w{2,4}w|prj|dbf|shx|cpg|qix)", re.I)
_RULEKB_FILE_NAME = re.compile(r"(classes|summary)\.csv|.*\.(rules|db)")
_MAX_LISTED_FILES = 20
_SHAPE_SUFFIXES = {".geojson", ".json", ".gpkg", ".shp", ".roi", ".zip", ".labeling"}

# The words that give a file or directory its role in a data set, in order of preference.
_IMAGE_WORDS = r"images?|imgs?|pictures?|photos?|frames?|inputs?|raw|originals?|scans?|rgb"
MASK_WORDS = (
    r"masks?|labels?|lbls?|annotations?|annots?|anns?|gt|ground[-_ ]?truths?|segs?|"
    r"segmentations?|segmented|targets?"
)
_ROLE_WORD = f"(?:{_IMAGE_WORDS}|{MASK_WORDS}|rois?|roiset|shapes)"
_ROLE_AFFIX = re.compile(rf"^{_ROLE_WORD}(?:[-_. ]|(?=\d))|[-_. ](?:{_ROLE_WORD}|l)$")


def is_image(path: PathLike) -> bool:
    """Return whether `path` has the suffix or the content of an image file.

    The suffix suffices, so that a damaged image causes an error instead of being skipped.
    """
    suffix = Path(path).suffix.lower()
    return suffix in _IMAGE_SUFFIXES or bool(
        not _CONTAINER_SUFFIX.fullmatch(suffix) and detect_format(path)
    )


def is_shape_file(source: object) -> bool:
    """Return whether `source` is a path with the suffix of a shape file."""
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in _SHAPE_SUFFIXES


def get_full_stem(path: Path) -> str:
    """Return the case-folded stem by which an image is paired with its labels.

    The name of a shape file may include the image's suffix: `a.png.json` has the stem `a`.
    """
    stem = Path(path.stem).stem if is_shape_file(path) and is_image(path.stem) else path.stem
    return unicodedata.normalize("NFC", stem).casefold().removesuffix(".ome")


def get_base_stem(path: Path) -> str:
    """Return the full stem of `path` without a prefix or suffix such as `img_` or `_mask`."""
    return _ROLE_AFFIX.sub("", get_full_stem(path))


def contains_word(name: str, word_pattern: str) -> bool:
    """Return whether `name` contains a match of `word_pattern` with no letter next to it."""
    return bool(re.search(f"(?<![a-z])(?:{word_pattern})(?![a-z])", name, re.I))


def find_images(paths: Iterable[PathLike]) -> list[Path]:
    """Expand each directory among `paths` to the images below it, and keep the other paths.

    A directory with subdirectories of images and of masks contributes only the images.
    """
    files = []
    for path in map(Path, paths):
        if not path.is_dir():
            files.append(path)
        elif images := list_images(find_dataset_directories(path)[0] or path):
            files += images
        else:
            raise RulekbError("contains no images", path)
    return files


def list_images(directory: Path) -> list[Path]:
    """Recursively list the images in `directory`, and warn about the other files.

    The warning omits shape files, sidecar files, and rulekb's own legends and rule bases.
    """
    files = list_files(directory, lambda _: True)
    images = list(filter(is_image, files))
    image_stems = set(map(get_base_stem, images))
    used_files = {*images, *(file for file in files if _may_hold_shapes(file, image_stems))}
    # A sidecar's name extends that of its file, as in `a.tif.aux.xml` and `a-png.hdr`.
    stems = {file.parent / file.stem for file in used_files}
    skipped = [
        str(file.relative_to(directory))
        for file in files
        if not (file in used_files or _RULEKB_FILE_NAME.fullmatch(file.name))
        and not (
            _SIDECAR_SUFFIX.fullmatch(file.suffix)
            and any(
                file.parent / file.name[: m.start()] in stems
                for m in re.finditer("[-.]", file.name)
            )
        )
    ]
    if skipped:
        names = ", ".join(skipped[:_MAX_LISTED_FILES]) + ", …" * (len(skipped) > _MAX_LISTED_FILES)
        message = f"skipped {len(skipped):,} file(s) in no supported image format: {names}"
        warnings.warn(f"{directory}: {message}", RulekbWarning, stacklevel=1)
    return images


def _may_hold_shapes(file: Path, image_stems: set[str]) -> bool:
    """A ZIP file is more likely to hold images, unless it is named after one or after ROIs."""
    if file.suffix.lower() == ".zip":
        return get_base_stem(file) in image_stems or contains_word(file.stem, "rois?|roiset")
    return is_shape_file(file)


def find_dataset_directories(directory: Path) -> tuple[Path, Path] | tuple[None, None]:
    """Return the subdirectories of images and of masks, if `directory` has both."""
    children = list_subdirectories(directory)
    images = _find_directory_by_role(children, _IMAGE_WORDS, excluded_words=MASK_WORDS)
    masks = _find_directory_by_role(children, MASK_WORDS, excluded_words="object")
    return (images, masks) if images and masks and images != masks else (None, None)


def _find_directory_by_role(
    directories: list[Path], words: str, excluded_words: str
) -> Path | None:
    """Return the directory whose name is one of `words`, or else the only one containing one."""
    for word in words.split("|"):
        for directory in directories:
            if re.fullmatch(word, directory.name, re.I):
                return directory
    # Split camel case, including the G of names such as JPEGImages.
    names = [re.sub(r"(?<=[a-zG])(?=[A-Z])", "_", directory.name) for directory in directories]
    matches = [
        directory
        for directory, name in zip(directories, names, strict=True)
        if contains_word(name, words) and not contains_word(name, excluded_words)
    ]
    return matches[0] if len(matches) == 1 else None


def list_subdirectories(directory: Path) -> list[Path]:
    """List the visible subdirectories of `directory` in natural order."""
    return [child for child in _list_visible_children(directory) if child.is_dir()]


def list_files(
    directory: Path, predicate: Callable[[Path], bool] = is_image, ancestors: tuple[Path, ...] = ()
) -> list[Path]:
    """Recursively list the files in `directory` that satisfy `predicate`, in natural order.

    Subdirectories of saved brush strokes are skipped. `ancestors` holds the resolved directories
    of the enclosing calls, to detect cycles of symbolic links.
    """
    resolved = directory.resolve()
    if resolved in ancestors:
        return []
    files = []
    for child in _list_visible_children(directory):
        if child.is_dir() and not find_strokes_legend(child):
            files += list_files(child, predicate, (*ancestors, resolved))
        elif not child.is_dir() and predicate(child):
            files.append(child)
    return files


def find_strokes_legend(directory: Path) -> Path | None:
    """Return the legend file of `directory` if it is one in which brush strokes were saved."""
    legend = directory / "classes.csv"
    return legend if directory.name.endswith("-marks") and legend.is_file() else None


def _list_visible_children(directory: Path) -> list[Path]:
    """List the entries that are not hidden, in natural order."""
    with translate_decode_errors(directory):
        children = [
            child for child in directory.iterdir() if not child.name.startswith((".", "__MACOSX"))
        ]
    return sorted(children, key=get_natural_sort_key)


def get_natural_sort_key(path: Path) -> tuple[str, Path]:
    """Return a key that sorts files by name, with `2` before `10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name), path
