"""The stacks that a section spacing declares: pages without axes, or the files of a directory."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NoReturn

from rulekb.errors import RulekbError
from rulekb.io.images.discovery import get_natural_sort_key
from rulekb.io.images.options import Reading
from rulekb.io.images.output_directory import find_input_images
from rulekb.io.images.raster import Raster, Volume
from rulekb.io.images.sources import ImageSource, open_pages
from rulekb.io.images.units import parse_pixel_size
from rulekb.model.pixels import Window

_MAX_SIBLING_SECTIONS = 8


def has_spacing(reading: Reading) -> bool:
    """Return whether the `pixel_size` of `reading` includes a section spacing."""
    return bool(reading.pixel_size and parse_pixel_size(reading.pixel_size).spacing)


def open_stacks(paths: Iterable[Path], reading: Reading) -> dict[Path, list[Raster]]:
    """Return the pages of each file in `paths` that the spacing of `reading` makes sections.

    The pages of a file without axes are one stack, and so are the single-page files of one
    directory, in natural order. Without a spacing, the result is empty and no file is opened.
    """
    stacks: dict[Path, list[Raster]] = {}
    sections_by_directory: dict[Path, dict[Path, Raster | RulekbError]] = defaultdict(dict)
    for path in paths if has_spacing(reading) else ():
        try:
            pages = open_pages(path)
        except RulekbError as error:
            sections_by_directory[path.parent][path] = error
            continue
        if len(pages) == 1:
            sections_by_directory[path.parent][path] = pages[0]
        elif all(page.plane == (z, 0) and not page.volume for z, page in enumerate(pages)):
            stacks[path] = _link_sections(pages)
    for sections in sections_by_directory.values():
        if len(sections) > 1 and any(isinstance(section, Raster) for section in sections.values()):
            files = sorted(sections, key=get_natural_sort_key)
            linked = _link_sections([sections[file] for file in files])
            stacks |= {file: [page] for file, page in zip(files, linked, strict=True)}
    return stacks


def get_section(stacks: Mapping[Path, list[Raster]], page: Raster) -> Raster:
    """Return the section in `stacks` for a `page` from `open_pages`, or else `page` itself."""
    sections = stacks.get(page.path) if page.path and not page.volume else None
    return sections[page.page_index] if sections else page


def group_sections(paths: Sequence[Path], reading: Reading) -> list[Path | Volume]:
    """Return `paths`, with the files of each stack that the spacing declares as one `Volume`."""
    volumes = {path: pages[0].volume for path, pages in open_stacks(paths, reading).items()}
    return list(dict.fromkeys(volumes.get(path) or path for path in paths))


def open_image(source: ImageSource | Volume, reading: Reading) -> list[Raster]:
    """Open the pages of one image. With a spacing, `source` may be a directory of sections."""
    if isinstance(source, str | os.PathLike) and has_spacing(reading):
        images = group_sections(find_input_images([source]), reading)
        if len(images) > 1:
            raise RulekbError(f"contains {len(images):,} images or stacks; specify one", source)
        source = images[0]
    return source.pages if isinstance(source, Volume) else open_pages(source)


def _link_sections(sections: Sequence[Raster | RulekbError]) -> list[Raster]:
    """Return `sections` as the pages of one `Volume`.

    A section that could not be opened, or has another size than most, keeps its z index and raises
    its error when it is read. Only the results that depend on that section then fail.
    """
    pages = [section for section in sections if isinstance(section, Raster)]
    [(shape, _)] = Counter(page.shape for page in pages).most_common(1)
    pages = [page for page in pages if page.shape == shape]
    volume, template = Volume(), pages[0]
    sample = pages[:: 1 + len(pages) // _MAX_SIBLING_SECTIONS]
    for z, section in enumerate(sections):
        if isinstance(section, Raster) and section.shape != shape:
            message = f"is {section.size_text}, but the other sections are {template.size_text}"
            section = RulekbError(message, section.name)
        if isinstance(section, RulekbError):
            reader = partial(_raise_read_error, section)
            section = replace(template, name=str(section.file), read_stored=reader)
        page_format = section.dtype, section.band_count
        siblings = tuple(page for page in sample if (page.dtype, page.band_count) == page_format)
        volume.pages.append(
            replace(section, plane=(z, 0), page_index=z, volume=volume, sibling_pages=siblings)
        )
    return volume.pages


def _raise_read_error(error: RulekbError, window: Window) -> NoReturn:
    raise error
