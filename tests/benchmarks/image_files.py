"""Unmodified third-party files against independent readers, and files with false dimensions."""

import struct
import warnings
import zlib

import numpy as np
import rasterio
import tifffile
from PIL import Image, ImageOps

from rulekb import RulekbError, store
from rulekb.io.images.discovery import find_images
from rulekb.io.images.sources import open_pages
from rulekb.io.masks.dataset import read_labelled_images
from rulekb.model.pixels import Window
from tests.benchmarks.harness import Result, run_command, temporary_directory
from tests.benchmarks.image_helpers import read_mask
from tests.io.images.helpers import load_image, make_threshold_rules


def run(data_directory):
    paths, misread, rejected = find_images([data_directory / "as-found"]), [], []
    for path in paths:
        try:
            if not matches_reference_reader(path):
                misread.append(path.name)
        except RulekbError as error:
            rejected.append(f"{path.name}: {error.cause}")
    yield Result(
        f"Misread, of {len(paths)} images", len(misread), at_most=0, note=", ".join(misread)
    )
    yield Result("Refused", len(rejected), at_most=0, note="; ".join(rejected))
    masks = dict(check_masks(data_directory))
    misread = [name for name, is_correct in masks.items() if not is_correct]
    yield Result(
        f"Misread, of {len(masks)} masks", len(misread), at_most=0, note=", ".join(misread)
    )
    yield from measure_false_dimensions()


def matches_reference_reader(path):
    """The reference is Pillow for 8 bits, and GDAL for types that Pillow truncates or rejects."""
    for page_index, page in enumerate(open_pages(path)):
        values, nodata = page.read(Window(0, 0, *page.shape))
        nodata = np.zeros(page.shape, bool) if nodata is None else nodata
        if page.dtype == np.uint8:
            expected, expected_nodata = read_with_pillow(path, page_index)
            values, tolerance = values * (255 / page.white_level), 1
        else:
            expected, expected_nodata = read_with_gdal(path, page.band_count, page_index)
            tolerance = 0
        difference = np.abs(values.astype(float) - expected)
        if (nodata != expected_nodata).any() or difference[:, ~nodata].max(initial=0) > tolerance:
            return False
    return True


def read_with_pillow(path, page_index):
    """Return the RGB values, of shape (3, height, width), and the no-data mask."""
    with Image.open(path) as image:
        image.seek(page_index)
        rgba = np.moveaxis(np.asarray(ImageOps.exif_transpose(image).convert("RGBA")), 2, 0)
    nodata = read_with_gdal(path, 1)[1] if path.suffix == ".png" else rgba[3] == 0
    return rgba[:3], nodata


def read_with_gdal(path, band_count, page_index=0):
    """Return the values, of shape (bands, height, width), and the no-data mask."""
    path = f"GTIFF_DIR:{page_index + 1}:{path}" if page_index else path
    with warnings.catch_warnings(action="ignore"), rasterio.open(path) as dataset:
        values = dataset.read()
        if dataset.colorinterp[0].name == "palette":
            alphas = np.array([colour[3] for colour in dataset.colormap(1).values()])
            return values, alphas[values[0]] == 0
        if dataset.colorinterp[-1].name == "alpha":
            return values[:band_count], values[-1] == 0
        return values, dataset.dataset_mask() == 0


def read_labels(image_path, mask_path, **options):
    return read_mask(read_labelled_images(image_path, masks=mask_path, **options).images.images[0])


def check_masks(data_directory):
    """Yield the name of each third-party mask, and whether it gives the expected labels."""
    directory, aerial = data_directory / "as-found", data_directory / "aerial/train"
    legend = directory / "colour-masks/classes.csv"
    for mask_path in legend.parent.glob("*.png"):
        labels = read_labels(aerial / f"images/{mask_path.stem}.jpg", mask_path, classes=legend)
        yield mask_path.name, (labels == load_image(aerial / "masks" / mask_path.name)).all()

    landsat = directory / "landsat"
    labels = read_labels(
        landsat / "scene.tif", landsat / "labels.tif", classes=landsat / "classes.csv"
    )
    yield "landsat", (labels == read_with_gdal(landsat / "labels.tif", 1)[0][0].clip(0)).all()

    mosaic = directory / "scribbles/randen15B.png"
    mask_path = directory / "scribbles/randen_labels_indexed.png"
    labels = read_labels(mosaic, mask_path, zero="unlabelled")
    yield mask_path.name, (labels == load_image(mask_path)).all()

    mask_path = directory / "scribbles/randen_labels_rgb.png"
    colour_ranks = np.unique(load_image(mask_path).reshape(-1, 4), axis=0, return_inverse=True)[1]
    yield mask_path.name, (read_labels(mosaic, mask_path).ravel() == colour_ranks.ravel()).all()

    mask_path = directory / "painted-over/spot2_0d_0_mask.tif"
    superalloy = data_directory / "superalloy/test"
    labels = read_labels(superalloy / "images/spot2_0d_0.png", mask_path, zero="background")
    yield mask_path.name, (labels == load_image(superalloy / "masks/spot2_0d_0.png")).all()


def measure_false_dimensions():
    """Measure the time and memory that it takes to reject a tiny file with a huge declared size."""
    with temporary_directory() as directory:
        store.save_rulebase(directory / "kb.db", make_threshold_rules(), "benchmark")
        commands = [
            run_command("classify", directory / "kb.db", path, "-o", directory / "out", check=False)
            for path in write_false_dimensions(directory)
        ]
    assert all(command.status == 1 for command in commands)
    name = f"Refusing an enormous claim, worst of {len(commands)}"
    yield Result(name, max(command.seconds for command in commands), "s", at_most=2)
    yield Result(name, max(command.peak_mib for command in commands), "MiB", at_most=200)


def write_false_dimensions(directory):
    """Yield the paths of 16×16 images whose headers declare a far larger size."""
    for side in (20_000, 60_000):
        for suffix in ("png", "jpg", "tif"):
            path = directory / f"{side}.{suffix}"
            Image.new("L", (16, 16)).save(path)
            content = bytearray(path.read_bytes())
            if suffix == "png":
                content[16:24] = struct.pack(">II", side, side)
                content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
            if suffix == "jpg":
                struct.pack_into(">HH", content, content.index(b"\xff\xc0") + 5, side, side)
            path.write_bytes(content)
            if suffix == "tif":
                with tifffile.TiffFile(path, mode="r+") as tiff:
                    for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
                        tiff.pages.first.tags[tag].overwrite(side)
            yield path
