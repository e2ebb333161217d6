"""Finding the pages of a TIFF file: ordinary, OME, ImageJ, LSM, STK, GeoTIFF or a whole slide."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element, fromstring

import numpy as np
from tifffile import PHOTOMETRIC, TiffFile, TiffPage, TiffPageSeries

from rulekb import limits
from rulekb.errors import RulekbError
from rulekb.io.images.decoding import check_decoded_size
from rulekb.io.images.instrument_metadata import METADATA_ERRORS, read_instrument_metadata
from rulekb.io.images.raster import Raster, Volume, WindowReader, raster_from_array
from rulekb.io.images.tiff_pages import apply_metadata, build_raster, convert_samples
from rulekb.io.images.tiff_windows import create_contiguous_reader, create_page_reader
from rulekb.model.pixels import Array, Window

_MAX_TRAILING_BANDS = 16
_AUXILIARY_SCENE_NAMES = ("label", "macro", "overview", "thumbnail", "preview")
_THUMBNAIL_SIZE = (16, 16)
_SERIES_FORMATS = {"ome", "imagej", "lsm", "qpi", "stk"}

_Scene = tuple[TiffPageSeries, Element | None]
"""A series of planes, and its `Image` element if the file has OME metadata."""


def open_tiff_pages(path: Path) -> list[Raster]:
    """Open the pages of the TIFF at `path`.

    Channels become bands. Thumbnails and the reduced levels of a pyramid are skipped.
    """
    # An OME file may refer to other files with further planes; each file is read on its own.
    with TiffFile(path, _multifile=False) as tiff:
        if not tiff.pages:
            raise RulekbError("is truncated or damaged: it contains no image", path)
        if tiff.flags & _SERIES_FORMATS or _is_array_series(tiff):
            pages = [page for scene in _list_scenes(tiff) for page in _iter_scene(path, *scene)]
        elif tiff.is_shaped and _has_page_per_row(tiff.series[0]):
            check_decoded_size(tiff.series[0].nbytes, f"the shape {tiff.series[0].shape}", path)
            rows = [page.read_stored(page.window)[0] for page in _iter_ordinary_pages(path, tiff)]
            pages = [replace(raster_from_array(np.stack(rows), str(path)), path=path)]
        else:
            pages = _remove_unmarked_previews(list(_iter_ordinary_pages(path, tiff)))
        _check_page_chain(path, tiff)
        return pages


def _is_array_series(tiff: TiffFile) -> bool:
    """Return whether tifffile saved one array with named axes, or with tags for one plane only."""
    if not (tiff.is_shaped and len(tiff.series) == 1):
        return False
    return tiff.series[0].is_truncated or bool(re.fullmatch("[CZT]+YXS?", tiff.series[0].axes))


def _has_page_per_row(series: TiffPageSeries) -> bool:
    """Return whether tifffile saved an array of (height, width, bands) with one page per row."""
    return series.axes == "QYX" and series.shape[2] <= _MAX_TRAILING_BANDS < min(series.shape[:2])


def _check_page_chain(path: Path, tiff: TiffFile) -> None:
    """Raise if the next page lies past the end of the file, where tifffile stops silently."""
    if (pointer_offset := tiff.pages.next_page_offset) is not None:
        tiff.filehandle.seek(pointer_offset)
        pointer = tiff.filehandle.read(tiff.tiff.offsetsize)
        page_offset = int.from_bytes(pointer, "little" if tiff.byteorder == "<" else "big")
        if page_offset >= tiff.filehandle.size:
            raise RulekbError(f"is truncated after page {len(tiff.pages)}", path)


def _iter_ordinary_pages(path: Path, tiff: TiffFile) -> Iterator[Raster]:
    """Yield the full-resolution pages of a file that has no axis metadata."""
    is_slide = tiff.is_svs or tiff.is_ndpi
    pages = [tiff.pages.first] if is_slide else [page.aspage() for page in tiff.pages]
    image_pages = [page for page in pages if not page.is_reduced and not page.is_mask] or pages[:1]
    masks = [page for page in pages if page.is_mask and page.shape == image_pages[0].shaped[2:4]]
    for page in _remove_display_copies(image_pages):
        raster = build_raster(path, page, create_page_reader(path, page))
        if masks and len(image_pages) == 1:  # GDAL marks no data in JPEG-compressed files this way.
            raster = raster.apply_mask(create_page_reader(path, masks[0]))
        yield apply_metadata(raster, page, read_instrument_metadata(path, page))


def _remove_display_copies(pages: list[TiffPage]) -> list[TiffPage]:
    """Remove the 8-bit renderings that a microscope saves together with its deeper data."""
    tagged = [page for page in pages if page.is_sis or page.is_fei or page.is_sem]
    deep = [page for page in pages if np.dtype(page.dtype).itemsize > 1]
    grey = [page for page in tagged if page.photometric == PHOTOMETRIC.MINISBLACK]
    return [page for page in pages if page in deep or page in grey] if tagged and deep else pages


def _remove_unmarked_previews(pages: list[Raster]) -> list[Raster]:
    """Remove reduced copies of the largest page, which some programs add without marking them."""
    largest = max(pages, key=lambda page: math.prod(page.shape))

    def is_preview(page: Raster) -> bool:
        height_ratio, width_ratio = np.divide(page.shape, largest.shape)
        if height_ratio > 0.51 or abs(width_ratio / height_ratio - 1) > 0.05:
            return False
        if math.prod(largest.shape) > limits.UNCHECKED_PIXELS:  # Too large to compare the content.
            return True
        with np.errstate(all="ignore"):
            return bool(np.corrcoef(_make_thumbnail(page), _make_thumbnail(largest))[0, 1] > 0.9)

    full_pages = [page for page in pages if not is_preview(page)]
    return [replace(page, plane=(index, 0)) for index, page in enumerate(full_pages)]


def _make_thumbnail(page: Raster) -> Array:
    from PIL import Image

    grey = Image.fromarray(page.read(page.window).values.mean(0, np.float32))
    return np.asarray(grey.resize(_THUMBNAIL_SIZE, Image.Resampling.BOX)).ravel()


def _list_scenes(tiff: TiffFile) -> list[_Scene]:
    """List the scenes, without a slide's label and overview images unless there is nothing else."""
    ome_images: list[Element] = []
    with suppress(*METADATA_ERRORS):
        ome_images = fromstring(tiff.ome_metadata or "").findall("{*}Image")
    if not ome_images:
        return [(tiff.series[0], None)]
    if len(ome_images) != len(tiff.series):  # Some images are stored in other files.
        images_by_name = {image.get("Name", ""): image for image in ome_images}
        ome_images = [images_by_name.get(series.name, ome_images[0]) for series in tiff.series]
    scenes: list[_Scene] = list(zip(tiff.series, ome_images, strict=True))
    return [
        (series, image)
        for series, image in scenes
        if series.name.lower().removesuffix(" image") not in _AUXILIARY_SCENE_NAMES
    ] or scenes


def _iter_scene(path: Path, series: TiffPageSeries, ome_image: Element | None) -> Iterator[Raster]:
    """Yield a page for each section and time point of `series`, with its channels as bands."""
    keyframe = series.keyframe
    outer_shape = series.shape[: len(series.shape) - len(keyframe.shape)]
    outer_axes = series.axes[: len(outer_shape)]
    if series.kind == "imagej" and outer_axes == "I":  # ImageJ's default axis.
        outer_axes = "Z"
    readers = _create_plane_readers(path, series, math.prod(outer_shape))
    # The index of each stored plane, in ImageJ's order whatever the stored order is.
    axes = "".join(sorted(outer_axes, key="TZC".find))
    plane_indices = np.arange(len(readers)).reshape(outer_shape)
    plane_indices = plane_indices.transpose(np.argsort([*map("TZC".find, outer_axes)], stable=True))
    if "C" not in axes:
        plane_indices = plane_indices[..., None]
    template = build_raster(path, keyframe, readers[0])
    metadata = read_instrument_metadata(path, keyframe, ome_image)
    volumes: dict[object, Volume] = defaultdict(Volume)
    for index in np.ndindex(plane_indices.shape[:-1]):
        position = dict(zip(axes.replace("C", "", 1), index, strict=True))
        page = replace(
            template,
            plane=(position.get("Z", position.get("I", 0)), position.get("T", 0)),
            volume=volumes[*(position | {"Z": 0}).values()] if "Z" in position else None,
        )
        channel_readers = [readers[plane] for plane in plane_indices[index]]
        if len(channel_readers) == 1:
            page = replace(page, read_stored=convert_samples(keyframe, channel_readers[0]))
        else:
            page = replace(
                page,
                read_stored=partial(_read_channels, channel_readers),
                samples_per_pixel=len(channel_readers) * keyframe.samplesperpixel,
                has_alpha=False,
                palette=None,
                black_level=None,
            )
        yield apply_metadata(page, keyframe, metadata)


def _create_plane_readers(
    path: Path, series: TiffPageSeries, plane_count: int
) -> list[WindowReader]:
    keyframe = series.keyframe
    if (offset := series.dataoffset) is not None and keyframe.is_final:
        return [
            create_contiguous_reader(path, keyframe, offset + plane * keyframe.nbytes)
            for plane in range(plane_count)
        ]
    readers = [create_page_reader(path, page) for page in series.pages if page is not None]
    if len(readers) != plane_count:
        raise RulekbError(
            f"contains {len(readers)} of its {plane_count} planes; save them all in one file", path
        )
    return readers


def _read_channels(readers: Sequence[WindowReader], window: Window) -> Array:
    return np.concatenate([read(window) for read in readers])
