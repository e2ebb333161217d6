"""The sidecar files of an image: `.msk`, a world file, `.aux.xml` and a microscope's text file."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from rulekb.io.images.decoding import translate_decode_errors
from rulekb.io.images.gdal_metadata import apply_dataset_metadata
from rulekb.io.images.georeferencing import open_dataset, parse_world_file
from rulekb.io.images.raster import Raster

_RELEVANT_AUX_ELEMENTS = rb"<(SRS|GeoTransform|NoDataValue|Scale|Offset|Description)\b"
"""Viewers write `.aux.xml` files with only statistics, which do not require GDAL."""


class Sidecars(NamedTuple):
    """The paths of an image's sidecar files, each None if it does not exist."""

    mask: Path | None
    world_file: Path | None
    aux_xml: Path | None
    text: Path | None


def find_sidecars(path: Path) -> Sidecars:
    """Find the sidecar files of the image at `path`."""

    def find_first(*suffixes: str) -> Path | None:
        candidates = (path.parent / (path.stem + suffix) for suffix in suffixes)
        return next(filter(os.path.isfile, candidates), None)

    extension = path.suffix[1:].lower()
    world_suffix = f".{extension[:1]}{extension[-1:]}w"
    return Sidecars(
        mask=find_first(f"{path.suffix}.msk"),
        world_file=find_first(world_suffix, f".{extension}w", ".wld", world_suffix.upper()),
        aux_xml=find_first(f"{path.suffix}.aux.xml"),
        text=find_first(f"-{extension}.hdr", ".txt", ".TXT"),
    )


def has_map_sidecar(path: Path) -> bool:
    """Return whether a sidecar file georeferences the image at `path`."""
    _, world_file, aux_xml, _ = find_sidecars(path)
    with suppress(OSError):
        return bool(world_file or (aux_xml and b"<GeoTransform" in aux_xml.read_bytes()))
    return False


def apply_map_sidecars(raster: Raster, path: Path) -> Raster:
    """Return `raster` with the metadata from the `.aux.xml` or world file of its file `path`."""
    _, world_file, aux_xml, _ = find_sidecars(path)
    if aux_xml and re.search(_RELEVANT_AUX_ELEMENTS, aux_xml.read_bytes()):
        with open_dataset(path) as dataset:  # GDAL merges `aux_xml` with the file's metadata.
            return apply_dataset_metadata(raster, dataset)
    if world_file and not raster.geometry.transform:
        with translate_decode_errors(world_file):
            return replace(raster, geometry=parse_world_file(world_file.read_text("latin-1")))
    return raster


def get_georeferenced_crs(raster: Raster) -> Any:
    """Return the rasterio CRS of `raster`, or None if it has none or only a local grid."""
    assert raster.path
    with open_dataset(raster.path) as dataset:
        crs = dataset.crs
    return crs if crs and (crs.is_projected or crs.is_geographic) else None
