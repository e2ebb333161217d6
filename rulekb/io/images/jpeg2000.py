"""JPEG 2000, which GDAL decodes with all its bands, bits and georeferencing."""

from pathlib import Path

import numpy as np

from rulekb.io.images.block_caches import strip_cache
from rulekb.io.images.decoding import check_decoded_size
from rulekb.io.images.gdal_metadata import apply_dataset_metadata
from rulekb.io.images.georeferencing import open_dataset
from rulekb.io.images.raster import Raster
from rulekb.model.pixels import Array


def open_jpeg2000_page(path: Path) -> Raster:
    """Open the only page of the file `path`, which is decoded whole on the first read."""
    cache_key = object()

    def decode_bands() -> Array:
        with open_dataset(path) as dataset:
            return np.asarray(dataset.read())

    with open_dataset(path) as dataset:
        dtype, (height, width) = np.dtype(dataset.dtypes[0]), dataset.shape
        byte_count = dataset.count * height * width * dtype.itemsize
        check_decoded_size(byte_count, f"{width}×{height} pixels", path)
        bits = int(dataset.tags(1, "IMAGE_STRUCTURE").get("NBITS", 8 * dtype.itemsize))
        last_band = dataset.colorinterp[-1].name
        raster = Raster(
            name=str(path),
            shape=(height, width),
            dtype=dtype,
            samples_per_pixel=dataset.count - (last_band == "alpha"),
            read_stored=lambda window: strip_cache(cache_key, decode_bands)[:, *window.slices],
            path=path,
            white_level=2**bits - 1 if dtype.kind == "u" and bits < 15 else None,
            has_alpha=last_band == "alpha",
            palette=np.array([*dataset.colormap(1).values()], np.uint8)
            if last_band == "palette"
            else None,
        )
        return apply_dataset_metadata(raster, dataset)
