"""The metadata of an image as GDAL reads it."""

from dataclasses import replace
from typing import Any

from rulekb.io.images.georeferencing import encode_dataset_geometry
from rulekb.io.images.raster import Raster, build_scaling


def apply_dataset_metadata(raster: Raster, dataset: Any) -> Raster:
    """Return `raster` with the metadata of the rasterio `dataset` for the same file."""
    bands = slice(raster.samples_per_pixel)
    names = tuple(name or "" for name in dataset.descriptions[bands])
    return replace(
        raster,
        geometry=encode_dataset_geometry(dataset) or raster.geometry,
        nodata_value=raster.nodata_value if dataset.nodata is None else dataset.nodata,
        scaling=build_scaling(dataset.scales[bands], dataset.offsets[bands]) or raster.scaling,
        band_names=names if any(names) else raster.band_names,
    )
