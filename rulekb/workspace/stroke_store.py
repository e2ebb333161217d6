"""The directory `NAME-marks`, in which the strokes of a knowledge base are saved as masks."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, count
from pathlib import Path

import numpy as np

from rulekb import limits
from rulekb.errors import RulekbError
from rulekb.files import EditedFile, atomic_write
from rulekb.io.images import label_files
from rulekb.io.images.discovery import is_image, list_files
from rulekb.io.images.raster import Raster
from rulekb.io.images.sources import open_pages
from rulekb.io.masks.legend import read_legend, write_legend
from rulekb.io.masks.stroke_index import (
    INDEX_FILE,
    get_default_mask_name,
    get_stroke_directory,
    list_painted_images,
    read_stroke_index,
)
from rulekb.model import ClassDefinition
from rulekb.model.colours import get_class_colours
from rulekb.model.pixels import Array, Window, get_full_window
from rulekb.tiles import LARGE_TILE_SIZE, TILE_SIZE
from rulekb.workspace.pages import ImageSection, Page
from rulekb.workspace.strokes import Stroke, diff_masks

_LEGEND_FILE = "classes.csv"
_MAX_PNG_PIXELS = 2**26


def assign_class_codes(class_names: Iterable[str]) -> dict[str, int]:
    """Number the distinct `class_names` from 1, in the order of their first occurrence."""
    return {name: code for code, name in enumerate(dict.fromkeys(class_names), 1)}


@dataclass(frozen=True)
class StrokeMask:
    """A page's saved mask with the unsaved strokes drawn over it, as a lazy `Pixels` source.

    Attributes:
        shape: The page's (height, width).
        saved_mask: The mask on disk, or None.
        code_lookup: Maps the values of `saved_mask` to class codes, and has shape (256,).
        strokes: Each unsaved stroke with its class code, oldest first.
    """

    shape: tuple[int, int]
    saved_mask: Raster | None
    code_lookup: Array
    strokes: tuple[tuple[Stroke, int], ...]

    @property
    def is_empty(self) -> bool:
        return self.saved_mask is None and not self.strokes

    def read(self, window: Window) -> Array:
        """Return the class codes in `window`, with shape (1, height, width)."""
        if self.saved_mask is None:
            labels = np.zeros((1, *window.shape), np.uint8)
        else:
            labels = self.code_lookup[self.saved_mask.read_raw(window).values]
        for stroke, code in self.strokes:
            overlap = stroke.window.intersection(window)
            if min(overlap.shape) > 0:
                mask = stroke.mask[overlap.slices_within(stroke.window)]
                labels[0][overlap.slices_within(window)][mask] = code
        return labels


class StrokeStore:
    """The masks next to `rules_path`, which mirror the images' paths and share one legend.

    An instance caches the masks that it opens. Create one for each job, so that saving does not
    overwrite what another program has saved in the meantime.
    """

    def __init__(self, rules_path: Path) -> None:
        self.directory, self._open_pages = get_stroke_directory(rules_path), cache(open_pages)
        self._root, self._index = self.directory.resolve().parent, read_stroke_index(self.directory)

    def read_legend(self) -> dict[int, str]:
        """Return the class name of each mask value."""
        if not (path := self.directory / _LEGEND_FILE).exists():
            return {}
        return {
            value: name
            for value, name in read_legend(path).names.items()
            if name and isinstance(value, int) and 0 < value < 256
        }

    def list_classes(
        self,
        declared: Iterable[ClassDefinition],
        strokes: Iterable[Stroke],
        extra_names: Iterable[str] = (),
    ) -> tuple[ClassDefinition, ...]:
        """Return the distinct classes of `declared`, the legend, `strokes` and `extra_names`."""
        painted = {
            s.class_definition.name: s.class_definition for s in strokes if s.class_definition
        }
        by_name = {definition.name: definition for definition in declared}
        names = dict.fromkeys((*by_name, *self.read_legend().values(), *painted, *extra_names))
        return tuple(by_name.get(n) or painted.get(n) or ClassDefinition(n) for n in names)

    def iter_painted_pages(self) -> Iterator[Page]:
        """Yield the pages of the painted images that still exist at their recorded paths."""
        for path in list_painted_images(self.directory):
            rasters = tuple(open_pages(path))
            yield from (Page(rasters, index) for index in range(len(rasters)))

    def read_strokes(self) -> Iterator[Stroke]:
        """Yield the content of all masks as strokes, even if their images no longer exist."""
        names = self.read_legend()
        classes = [ClassDefinition(name) for name in dict.fromkeys(names.values())]
        code_lookup = self._build_code_lookup(assign_class_codes(names.values()))
        for mask_path in list_files(self.directory) if names else ():
            relative_path = mask_path.relative_to(self.directory)
            mask_name = relative_path.with_suffix("").as_posix()
            images = [image for image, name in self._index.items() if name == mask_name]
            masks = self._open_pages(mask_path)
            for image in images or [relative_path.as_posix()]:
                # The masks stand in for the image's pages, whose shapes and geometry they have.
                rasters = tuple(replace(mask, path=self._root / image) for mask in masks)
                for index, mask in enumerate(masks):
                    for window in mask.window.iter_tiles(LARGE_TILE_SIZE):
                        labels = code_lookup[mask.read_raw(window).values[0]]
                        section = ImageSection(Page(rasters, index), window, None)
                        yield from diff_masks(np.zeros_like(labels), labels, classes, section)

    def open_mask(self, page: Page, strokes: Iterable[Stroke], codes: dict[str, int]) -> StrokeMask:
        """Return the saved mask of `page` with those of `strokes` that are on that page.

        `codes` maps class names to the values in the result. Other classes become 0.
        """
        coded_strokes = tuple(
            (stroke, codes.get(stroke.class_definition.name, 0) if stroke.class_definition else 0)
            for stroke in strokes
            if stroke.page.key == page.key
        )
        return StrokeMask(
            page.raster.shape,
            self._open_saved_mask(page),
            self._build_code_lookup(codes),
            coded_strokes,
        )

    def save_strokes(self, strokes: Sequence[Stroke], classes: tuple[ClassDefinition, ...]) -> None:
        """Draw `strokes` into the saved masks. `classes` provides the colours of the palette."""
        legend = self.read_legend()
        new_names = [
            c.name for c in self.list_classes((), strokes) if c.name not in legend.values()
        ]
        unused_values = [value for value in range(1, limits.MAX_CLASSES + 1) if value not in legend]
        if len(new_names) > len(unused_values):
            raise RulekbError(f"would have more than {limits.MAX_CLASSES} classes", self.directory)
        legend |= dict(zip(unused_values, new_names, strict=False))
        if not legend:
            return
        codes = {name: value for value, name in legend.items()}
        classes = self.list_classes(classes, strokes)
        colours = {
            codes[definition.name]: colour
            for definition, colour in zip(classes, get_class_colours(classes), strict=True)
            if definition.name in codes
        }
        write_legend(EditedFile(self.directory / _LEGEND_FILE), legend.items())
        for page in {stroke.page.path: stroke.page for stroke in strokes}.values():
            masks = [
                self.open_mask(Page(page.rasters, index), strokes, codes)
                for index in range(len(page.rasters))
            ]
            mask_name = self._choose_mask_name(page)
            if (path := self._get_mask_path(page, mask_name)).suffix == ".png":
                labels = masks[0].read(page.raster.window)[0]
                label_files.write_mask(EditedFile(path), labels, colours)
            else:
                _write_tiff_masks(path, masks, page.rasters, label_files.build_palette(colours))
            self._index = {image: name for image, name in self._index.items() if name != mask_name}
            self._index[self._get_relative_path(page)] = mask_name
            with atomic_write(EditedFile(self.directory / INDEX_FILE)) as temporary_path:
                temporary_path.write_text(json.dumps(self._index), "utf-8")

    def _build_code_lookup(self, codes: dict[str, int]) -> Array:
        code_lookup = np.zeros(256, np.uint8)
        for value, name in self.read_legend().items():
            code_lookup[value] = codes.get(name, 0)
        return code_lookup

    def _get_relative_path(self, page: Page) -> str:
        return Path(os.path.relpath(page.path, self._root)).as_posix()

    def _get_mask_path(self, page: Page, mask_name: str) -> Path:
        fits_png = len(page.rasters) == 1 and np.prod(page.raster.shape) <= _MAX_PNG_PIXELS
        return self.directory / f"{mask_name}{'.png' if fits_png else '.tif'}"

    def _is_name_in_use(self, mask_name: str, image: str) -> bool:
        """Return whether `mask_name`, in any letter case, is that of an image other than `image`.

        An image that no longer exists gives up its mask, which thus follows a moved image.
        """
        return any(
            name.casefold() == mask_name.casefold() and (self._root / other).exists()
            for other, name in self._index.items()
            if other != image
        )

    def _find_mask_name(self, page: Page) -> str | None:
        """Return the name of the existing mask of `page`, if there is one."""
        image = self._get_relative_path(page)
        name = self._index.get(image, get_default_mask_name(image))
        is_owner = image in self._index or not self._is_name_in_use(name, image)
        return name if is_owner and self._get_mask_path(page, name).exists() else None

    def _choose_mask_name(self, page: Page) -> str:
        """Return a mask name that no other image uses, preferably the one that `page` has.

        If two images differ only in their suffixes, both names include the suffix.
        """
        image, path = self._get_relative_path(page), page.path
        name = get_default_mask_name(image)
        if any(is_image(f) and f.stem == path.stem and f != path for f in path.parent.glob("*")):
            name += path.suffix
        names = chain([self._find_mask_name(page) or name, name], (f"{name}-{n}" for n in count(2)))
        return next(candidate for candidate in names if not self._is_name_in_use(candidate, image))

    def _open_saved_mask(self, page: Page) -> Raster | None:
        if (mask_name := self._find_mask_name(page)) is None:
            return None
        masks = self._open_pages(path := self._get_mask_path(page, mask_name))
        formats = [(mask.shape, mask.samples_per_pixel, mask.dtype) for mask in masks]
        if formats != [(raster.shape, 1, np.dtype("u1")) for raster in page.rasters]:
            raise RulekbError(f"is not a palette mask of the size of {page.path.name}", path)
        return masks[page.index]


def _write_tiff_masks(
    path: Path, masks: Sequence[StrokeMask], rasters: Sequence[Raster], palette: Array
) -> None:
    """Write one TIFF page for each of `masks`, georeferenced like the corresponding raster."""
    byte_count = sum(int(np.prod(mask.shape)) for mask in masks)
    with (
        atomic_write(EditedFile(path)) as temporary_path,
        label_files.open_tiff_writer(temporary_path, byte_count) as writer,
    ):
        for mask, raster in zip(masks, rasters, strict=True):
            tiles = ((w, mask.read(w)[0]) for w in get_full_window(mask).iter_tiles(TILE_SIZE))
            label_files.write_label_page(
                writer, tiles, (mask.shape, raster.geometry), TILE_SIZE, palette
            )
